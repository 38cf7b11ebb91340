//! A backup is one file: a first line with the format, then checksummed records that hold the database's
//! rows and the log's bytes as of one moment, and a last record that shows that it is whole.

use std::fs::{self, File};
use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use eventloom_model::BadInput;
use redb::{ReadTransaction, ReadableTable};

use crate::batch::Change;
use crate::folder::{self, FORMAT, LOG_FOLDER, SNAPSHOT_FILE, STATE_FILE};
use crate::log::segment_path;
use crate::record::{self, Fields, Writer};
use crate::state::{DOCUMENTS, ENTRIES, HEADS, MARKS, State, Tables, plain};
use crate::storage::{Retention, Storage};

const TITLE: &str = "eventloom backup, format ";

// The kinds of record. These numbers are the stored format.
const DOCUMENT: u8 = 1;
const ENTRY: u8 = 2;
const HEAD: u8 = 3;
const MARK: u8 = 4;
const LOG_BYTES: u8 = 5;
const END: u8 = 6;

const CHUNK: u64 = 256 << 10;

struct Output<W> {
    out: W,
    buffer: Vec<u8>,
}

impl<W: Write> Output<W> {
    fn record(&mut self, kind: u8, fields: impl FnOnce(&mut Writer)) -> io::Result<()> {
        record::write(&mut self.buffer, kind, fields);
        if self.buffer.len() as u64 >= CHUNK || kind == END {
            self.out.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    fn rows(&mut self, all: &ReadTransaction) -> Result<(), redb::Error> {
        for row in all.open_table(DOCUMENTS)?.iter()? {
            let (key, text) = row?;
            self.record(DOCUMENT, |to| _ = to.text(key.value().0).text(key.value().1).text(text.value()))?;
        }
        for row in all.open_table(ENTRIES)?.iter()? {
            let (key, entry) = row?;
            let ((stream, cursor), (time, text)) = (key.value(), entry.value());
            self.record(ENTRY, |to| _ = to.text(stream).number(cursor).number(time as u64).text(text))?;
        }
        for row in all.open_table(HEADS)?.iter()? {
            let (stream, head) = row?;
            self.record(HEAD, |to| {
                _ = to.text(stream.value()).number(head.value().0).number(head.value().1)
            })?;
        }
        for row in all.open_table(MARKS)?.iter()? {
            let (name, mark) = row?;
            self.record(MARK, |to| _ = to.text(name.value()).number(mark.value()))?;
        }
        Ok(())
    }
}

impl Storage {
    /// Writes all that has been committed so far. Commits go on meanwhile.
    pub fn back_up(&self, out: impl Write) -> io::Result<()> {
        // While the list is held, the log neither grows nor shrinks. Open files outlive their deletion.
        let (files, snapshot) = self.with_state(|state| {
            let segments = self.log.segments();
            let files = segments.iter().map(|segment| Ok((segment.clone(), self.log.file(segment)?)));
            Ok((files.collect::<io::Result<Vec<_>>>()?, state.snapshot()?))
        })?;
        let mut output = Output { out, buffer: format!("{TITLE}{FORMAT}\n").into_bytes() };
        output.rows(&snapshot).map_err(plain)?;
        drop(snapshot);
        for (segment, mut file) in files {
            let mut left = segment.end - segment.start;
            loop {
                let mut chunk = vec![0; left.min(CHUNK) as usize];
                file.read_exact(&mut chunk)?;
                output.record(LOG_BYTES, |to| _ = to.number(segment.start).bytes(&chunk))?;
                left -= chunk.len() as u64;
                if left == 0 {
                    break;
                }
            }
        }
        output.record(END, |_| ())
    }
}

/// Makes a new data folder from a backup, and then applies `changes` to it.
pub fn restore(mut backup: impl BufRead, folder: &Path, changes: &[Change]) -> Result<(), BadInput> {
    let mut title = Vec::new();
    let read = backup.by_ref().take(64).read_until(b'\n', &mut title);
    let format =
        read.ok().and_then(|_| str::from_utf8(&title).ok()?.strip_prefix(TITLE)?.trim().parse().ok());
    let unknown = || BadInput::new("the file is not an Eventloom backup", "make one with `eventloom backup`");
    folder::refuse_newer("the backup", format.ok_or_else(unknown)?)?;
    let _held = folder::lock(folder)?;
    if folder::holds_data(folder) {
        let cause = format!("the folder {} already holds data", folder.display());
        return Err(BadInput::new(cause, "name a new folder with --data"));
    }
    fill(backup, folder, changes).map_err(|error| {
        _ = fs::remove_dir_all(folder.join(LOG_FOLDER));
        _ = fs::remove_file(folder.join(STATE_FILE));
        _ = fs::remove_file(folder.join(SNAPSHOT_FILE));
        match error.kind() {
            io::ErrorKind::InvalidData => {
                BadInput::new(format!("the backup is damaged: {error}"), "use another copy of it")
            }
            _ => folder::unusable(folder, &error),
        }
    })
}

fn fill(mut backup: impl Read, folder: &Path, changes: &[Change]) -> io::Result<()> {
    let (log, mut body) = (folder.join(LOG_FOLDER), Vec::new());
    fs::create_dir(&log)?;
    State::open(folder)?.write(true, |tables| {
        while record::read(&mut backup, &mut body).map(|_| body != [END])? {
            take(&body, tables, &log)?;
        }
        Ok(())
    })?;
    for entry in fs::read_dir(&log)? {
        File::options().append(true).open(entry?.path())?.sync_all()?;
    }
    let keep_all = Retention { age: std::time::Duration::MAX, log_bytes: u64::MAX, stream_bytes: u64::MAX };
    let (storage, mut batch) = (Storage::open_held(folder, keep_all, None)?, crate::Batch::default());
    changes.iter().for_each(|change| batch.change(change.clone()));
    storage.commit(&batch)?;
    // Last, so that no server starts on half of it.
    folder::mark(folder)
}

fn take(body: &[u8], tables: &mut Tables, log: &Path) -> Result<(), redb::Error> {
    let mut from = Fields(body);
    match from.byte()? {
        DOCUMENT => _ = tables.documents.insert((from.text()?, from.text()?), from.text()?)?,
        ENTRY => {
            tables.entries.insert((from.text()?, from.number()?), (from.number()? as i64, from.text()?))?;
        }
        HEAD => _ = tables.heads.insert(from.text()?, (from.number()?, from.number()?))?,
        MARK => _ = tables.marks.insert(from.text()?, from.number()?)?,
        LOG_BYTES => {
            let mut file =
                File::options().append(true).create(true).open(segment_path(log, from.number()?))?;
            file.write_all(from.bytes()?)?;
        }
        _ => return Err(Fields::malformed().into()),
    }
    Ok(())
}
