//! A backup is one file: a first line with the format, then checksummed records that hold the database's rows and the
//! bytes of the log and the history as of one moment, and a last record that shows that it is complete.

use std::fs::{self, File};
use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use eventloom_history::record::{self, Fields, Writer};
use eventloom_history::sync_folder;
use eventloom_model::BadInput;

use crate::batch::{Batch, Change};
use crate::database::Database;
use crate::facts::Facts;
use crate::folder::{self, FORMAT, HISTORY_FOLDER, LOG_FOLDER, STATE_FILE};
use crate::log::segment_path;
use crate::rows::{self, CHUNK, END, HISTORY_BYTES, LOG_BYTES, RecordOutput};
use crate::state::{State, Tables, plain};
use crate::stream_files::StreamFiles;
use crate::{Retention, Storage};

const TITLE: &str = "eventloom backup, format ";
const LONGEST_FILE_NAME: usize = 64;

pub(crate) fn write(
    facts: &Facts,
    database: &Database,
    streams: &StreamFiles,
    out: impl Write,
) -> io::Result<()> {
    // While the list is held, the log neither grows nor shrinks. Files that are held outlive their deletion.
    let (segments, snapshot, files) = database.read(|state| {
        let list = facts.log().segments();
        let segments = list.iter().map(|segment| Ok((segment.clone(), facts.log().file(segment)?)));
        let (snapshot, mut files) = streams.snapshot(state)?;
        files.extend(facts.history().stretches().iter().map(|stretch| stretch.file().clone()));
        Ok((segments.collect::<io::Result<Vec<_>>>()?, snapshot, files))
    })?;
    let mut output = RecordOutput::new(out, format!("{TITLE}{FORMAT}\n"));
    output.rows(&snapshot).map_err(plain)?;
    drop(snapshot);
    for (segment, file) in segments {
        copy(file, segment.end - segment.start, &mut output, LOG_BYTES, |to| _ = to.number(segment.start))?;
    }
    for file in files {
        let Some(contents) = file.contents()? else { continue };
        copy(contents, file.summary().bytes, &mut output, HISTORY_BYTES, |to| _ = to.text(&file.name()))?;
    }
    output.record(END, |_| ())
}

/// Writes the given number of bytes of a file as at least one record, each of which begins with the file's name.
fn copy(
    mut file: File,
    mut size: u64,
    output: &mut RecordOutput<impl Write>,
    kind: u8,
    name: impl Fn(&mut Writer),
) -> io::Result<()> {
    loop {
        let mut chunk = vec![0; size.min(CHUNK) as usize];
        file.read_exact(&mut chunk)?;
        output.record(kind, |to| {
            name(to);
            to.bytes(&chunk);
        })?;
        size -= chunk.len() as u64;
        if size == 0 {
            return Ok(());
        }
    }
}

/// Makes a new data folder in the format of a backup, and then applies `changes` to it.
pub fn restore(mut backup: impl BufRead, folder: &Path, changes: &[Change]) -> Result<(), BadInput> {
    let mut title = Vec::new();
    let read = backup.by_ref().take(64).read_until(b'\n', &mut title);
    let format =
        read.ok().and_then(|_| str::from_utf8(&title).ok()?.strip_prefix(TITLE)?.trim().parse().ok());
    let unknown = || BadInput::new("the file is not an Eventloom backup", "make one with `eventloom backup`");
    let format = format.ok_or_else(unknown)?;
    folder::refuse_newer("the backup", format)?;
    let _held = folder::lock(folder)?;
    if folder::holds_data(folder) {
        let cause = format!("the folder {} already holds data", folder.display());
        return Err(BadInput::new(cause, "name a new folder with --data"));
    }
    // The format marker is written last, so that no server starts on a partial restore.
    fill(backup, folder, changes).and_then(|()| folder::mark(folder, format)).map_err(|error| {
        _ = fs::remove_dir_all(folder.join(LOG_FOLDER));
        _ = fs::remove_file(folder.join(STATE_FILE));
        _ = fs::remove_dir_all(folder.join(HISTORY_FOLDER));
        match error.kind() {
            io::ErrorKind::InvalidData => {
                BadInput::new(format!("the backup is damaged: {error}"), "use another copy of it")
            }
            _ => folder::unusable(folder, &error),
        }
    })
}

fn fill(mut backup: impl Read, folder: &Path, changes: &[Change]) -> io::Result<()> {
    let (parts, mut body) = ([LOG_FOLDER, HISTORY_FOLDER].map(|name| folder.join(name)), Vec::new());
    parts.iter().try_for_each(fs::create_dir)?;
    State::open(folder)?.write(true, |tables| {
        while record::read(&mut backup, &mut body).map(|_| body != [END])? {
            take(&body, tables, folder)?;
        }
        Ok(())
    })?;
    for part in parts {
        for entry in fs::read_dir(&part)? {
            File::options().append(true).open(entry?.path())?.sync_all()?;
        }
        sync_folder(&part)?;
    }
    let keep_all = Retention { age: std::time::Duration::MAX, log_bytes: u64::MAX, stream_bytes: u64::MAX };
    let (storage, mut batch) = (Storage::open_held(folder, keep_all, None)?, Batch::default());
    for change in changes {
        batch.change(change.clone());
    }
    storage.commit(&batch)
}

fn take(body: &[u8], tables: &mut Tables, folder: &Path) -> Result<(), redb::Error> {
    let mut from = Fields(body);
    let path = match from.byte()? {
        LOG_BYTES => segment_path(&folder.join(LOG_FOLDER), from.number()?),
        HISTORY_BYTES => folder.join(HISTORY_FOLDER).join(plain_name(from.text()?)?),
        _ => return rows::insert(body, tables),
    };
    Ok(File::options().append(true).create(true).open(path)?.write_all(from.bytes()?)?)
}

/// Refuses a name that could lead out of its folder.
fn plain_name(name: &str) -> io::Result<&str> {
    let is_plain = name.len() <= LONGEST_FILE_NAME
        && name.starts_with(|first: char| first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
    if is_plain { Ok(name) } else { Err(Fields::malformed()) }
}
