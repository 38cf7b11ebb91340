//! The data folder's lock and format version.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use eventloom_history::sync_folder;
use eventloom_model::BadInput;

/// The format version of the folder, of the documents that the server keeps in it, and of backups. A cluster has a
/// number of its own and the same records and documents, so a change to those raises both.
pub(crate) const FORMAT: u32 = 2;
pub(crate) const FORMAT_FILE: &str = "format";
pub(crate) const LOG_FOLDER: &str = "log";
pub(crate) const HISTORY_FOLDER: &str = "history";
pub(crate) const STATE_FILE: &str = "state.redb";
pub(crate) const DRAFT_STATE_FILE: &str = "state.new";
pub(crate) const DAMAGED_STATE_FILE: &str = "state.damaged";
pub(crate) const SNAPSHOT_FILE: &str = "snapshot";

/// A server that has just been killed may take a moment to release the lock.
const LOCK_ATTEMPTS: u32 = 40;
const LOCK_PAUSE: Duration = Duration::from_millis(50);

pub(crate) fn unusable(folder: &Path, error: &io::Error) -> BadInput {
    let folder = folder.display();
    match error.kind() {
        io::ErrorKind::InvalidData => BadInput::new(
            format!("the data folder {folder} is damaged: {error}"),
            "restore a backup into a new folder with `eventloom restore`",
        ),
        _ => BadInput::new(
            format!("cannot use the data folder {folder}: {error}"),
            "check its permissions and free space, or choose another with --data",
        ),
    }
}

/// Locks the folder, and creates it if needed. The lock lasts for as long as the file is open.
pub(crate) fn lock(folder: &Path) -> Result<File, BadInput> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let file = (builder.recursive(true).create(folder))
        .and_then(|()| File::create(folder.join("lock")))
        .map_err(|error| unusable(folder, &error))?;
    for _ in 0..LOCK_ATTEMPTS {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
            Err(TryLockError::Error(error)) => return Err(unusable(folder, &error)),
        }
    }
    let cause = format!("the data folder {} is in use by another server", folder.display());
    Err(BadInput::new(cause, "stop that one, or choose another folder with --data"))
}

pub(crate) fn holds_data(folder: &Path) -> bool {
    [FORMAT_FILE, LOG_FOLDER, HISTORY_FOLDER, STATE_FILE].iter().any(|name| folder.join(name).exists())
}

pub(crate) fn refuse_newer(what: &str, format: u32) -> Result<(), BadInput> {
    if format <= FORMAT {
        return Ok(());
    }
    let cause =
        format!("{what} has format {format}, and this version of Eventloom reads only up to {FORMAT}");
    Err(BadInput::new(cause, "use the newer version that wrote it"))
}

/// Writes a new folder's format marker, or returns an existing folder's format. None if the marker was damaged and has
/// been rewritten.
pub(crate) fn check_format(folder: &Path) -> Result<Option<u32>, BadInput> {
    let renew = || mark(folder, FORMAT).map_err(|error| unusable(folder, &error));
    if !holds_data(folder) {
        return renew().map(|()| Some(FORMAT));
    }
    let what = format!("the data folder {}", folder.display());
    let format = fs::read_to_string(folder.join(FORMAT_FILE)).ok().and_then(|text| text.trim().parse().ok());
    let has_size_of_mark = fs::metadata(folder.join(FORMAT_FILE)).is_ok_and(|file| file.len() == 2);
    if format.is_none() && has_size_of_mark && folder.join(STATE_FILE).exists() {
        return renew().map(|()| None);
    }
    let format = format.ok_or_else(|| {
        let cause = format!(
            "{what} has no readable `format` file: it was not made by Eventloom, or its restore did \
                not finish"
        );
        BadInput::new(cause, "choose a new folder with --data")
    })?;
    refuse_newer(&what, format).map(|()| Some(format))
}

pub(crate) fn mark(folder: &Path, format: u32) -> io::Result<()> {
    let draft = folder.join("format.new");
    let mut file = File::create(&draft)?;
    writeln!(file, "{format}")?;
    file.sync_all()?;
    fs::rename(draft, folder.join(FORMAT_FILE))?;
    sync_folder(folder)
}
