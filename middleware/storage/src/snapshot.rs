//! A second copy of the database. Together with the later log it can rebuild the database, so the earlier log can be
//! dropped.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::Path;

use eventloom_history::record::{self, Fields};
use eventloom_history::sync_folder;
use redb::{ReadTransaction, ReadableTable};

use crate::folder::SNAPSHOT_FILE;
use crate::rows::{END, RecordOutput};
use crate::state::{APPLIED, MARKS, State, plain};

/// Writes a snapshot, and returns the log position that it covers.
pub(crate) fn write(folder: &Path, state: &State) -> io::Result<u64> {
    let draft = folder.join("snapshot.new");
    let written = fill(&draft, &state.snapshot()?).map_err(plain);
    let position = written.inspect_err(|_| _ = fs::remove_file(&draft))?;
    fs::rename(draft, folder.join(SNAPSHOT_FILE))?;
    sync_folder(folder).map(|()| position)
}

fn fill(path: &Path, all: &ReadTransaction) -> Result<u64, redb::Error> {
    let position = all.open_table(MARKS)?.get(APPLIED)?.map_or(0, |mark| mark.value());
    let file = File::create(path)?;
    let mut output = RecordOutput::new(&file, String::new());
    output.rows(all)?;
    output.record(END, |to| _ = to.number(position))?;
    file.sync_all()?;
    Ok(position)
}

/// The snapshot's size, or zero if there is none.
pub(crate) fn size(folder: &Path) -> u64 {
    fs::metadata(folder.join(SNAPSHOT_FILE)).map_or(0, |file| file.len())
}

/// Visits the record of each row, and gives its position. None if there is no snapshot.
pub(crate) fn read(folder: &Path, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<Option<u64>> {
    let file = match File::open(folder.join(SNAPSHOT_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let (mut input, mut body) = (BufReader::new(file), Vec::new());
    loop {
        record::read(&mut input, &mut body)?;
        match body.split_first() {
            Some((&END, position)) => return Fields(position).number().map(Some),
            _ => visit(&body)?,
        }
    }
}
