//! The examples that are mutated.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The texts of a folder's files with this extension, in the order of their names.
fn texts(folder: &str, extension: &str) -> Vec<String> {
    let paths = fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect();
    paths.sort();
    paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

/// The example files with this extension, and the manual's code blocks in this language.
pub fn published(extension: &str, language: &str) -> Vec<Vec<u8>> {
    let mut found = [texts("services", extension), texts("services/stocks", extension)].concat();
    for page in texts("docs", "md") {
        let blocks = page.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
        found.extend(blocks.map(str::to_owned));
    }
    found.into_iter().map(String::into_bytes).collect()
}

/// The paragraphs under a heading of `examples.txt`.
pub fn own(heading: &str) -> Vec<Vec<u8>> {
    let mut sections = include_str!("examples.txt").split("\n== ");
    let section = sections.find_map(|section| section.strip_prefix(heading)?.strip_prefix('\n')).unwrap();
    section.trim().split("\n\n").map(Into::into).collect()
}
