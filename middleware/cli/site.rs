//! The files of a site's folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use eventloom_model::BadInput;
use eventloom_server::SITE_FOLDERS;
use eventloom_text::Charset;

use crate::files::{self, unreadable};

/// Notes, and what editors and merges leave behind.
const IGNORED: [&str; 5] = ["md", "bak", "orig", "swp", "tmp"];
/// The limit on folder depth, since symbolic links can form a loop.
const DEEPEST: usize = 16;

/// A folder's files and folders, sorted, without the hidden ones. Empty if it is not there.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>, BadInput> {
    let listed = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        listed => listed.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
    };
    let mut paths: Vec<PathBuf> = listed.map_err(|error| unreadable(folder, &error))?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !name.starts_with(['.', '~', '#'])
            && !name.ends_with('~')
            && !IGNORED.contains(&&*files::extension(path))
    });
    paths.sort();
    Ok(paths)
}

/// The files of one of a site's folders, such as `requests`, at any depth. Its name may be in any letter case.
pub fn files_of(site: &Path, kind: &str) -> Result<Vec<PathBuf>, BadInput> {
    let is_named = |path: &PathBuf| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(kind));
    let (mut level, mut found): (Vec<_>, _) =
        (entries(site)?.into_iter().filter(is_named).collect(), Vec::new());
    for _ in 0..DEEPEST {
        let inner = level.iter().map(|folder| entries(folder)).collect::<Result<Vec<_>, _>>()?;
        let (folders, files): (Vec<_>, Vec<_>) = inner.into_iter().flatten().partition(|path| path.is_dir());
        found.extend(files);
        level = folders;
    }
    found.sort();
    Ok(found)
}

/// Each text by its path within the site, with `/` between the folders.
pub fn read(site: &Path) -> Result<BTreeMap<String, String>, BadInput> {
    // With `--prune`, silently skipping a folder would delete everything that it defines.
    for path in entries(site)?.into_iter().filter(|path| path.is_dir()) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if let Some(guess) =
            eventloom_language::near(&name, SITE_FOLDERS).filter(|_| !SITE_FOLDERS.contains(&&*name))
        {
            return Err(BadInput::new("this is not one of a site's folders", format!("{guess} Rename it"))
                .in_file(path.display()));
        }
    }
    let mut texts = BTreeMap::new();
    for kind in SITE_FOLDERS {
        for path in files_of(site, kind)? {
            let bytes = files::read(&path)?;
            let charset =
                if files::media_type(&path) == "text/csv" { Charset::DETECTED } else { Charset::UTF_8 };
            let text = charset.decode(&bytes).map_err(|error| error.in_file(path.display()))?;
            let parts =
                path.strip_prefix(site).unwrap_or(&path).iter().skip(1).map(|part| part.to_string_lossy());
            texts.insert(format!("{kind}/{}", Vec::from_iter(parts).join("/")), text.into_owned());
        }
    }
    if texts.is_empty() {
        let remedy = format!(
            "give a folder that has files in {}",
            SITE_FOLDERS.map(|name| format!("{name}/")).join(", ")
        );
        return Err(BadInput::new("this folder holds no site files", remedy).in_file(site.display()));
    }
    Ok(texts)
}
