//! A second copy of the documents and the streams' last cursors. With the log after it, it can replace the
//! database. It is renewed only when retention is about to drop a part of that log.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::Path;

use redb::{ReadTransaction, ReadableTable};

use crate::batch::{COMMIT, Change, Step};
use crate::folder::{self, SNAPSHOT_FILE};
use crate::record::{self, Fields};
use crate::state::{APPLIED, DOCUMENTS, HEADS, MARKS, State, plain};

/// Gives the position in the log as of which it is written.
pub(crate) fn write(folder: &Path, state: &State) -> io::Result<u64> {
    let draft = folder.join("snapshot.new");
    let written = fill(&draft, &state.snapshot()?).map_err(plain);
    let position = written.inspect_err(|_| _ = fs::remove_file(&draft))?;
    fs::rename(draft, folder.join(SNAPSHOT_FILE))?;
    folder::sync(folder).map(|()| position)
}

fn fill(path: &Path, all: &ReadTransaction) -> Result<u64, redb::Error> {
    let position = all.open_table(MARKS)?.get(APPLIED)?.map_or(0, |mark| mark.value());
    let (mut out, mut bytes) = (BufWriter::new(File::create(path)?), Vec::new());
    for row in all.open_table(DOCUMENTS)?.iter()? {
        let (address, text) = row?;
        let (table, key) = address.value();
        Change::Put { table: table.into(), key: key.into(), text: Some(text.value().into()) }
            .write(&mut bytes);
        out.write_all(&bytes)?;
        bytes.clear();
    }
    for row in all.open_table(HEADS)?.iter()? {
        let (stream, head) = row?;
        Step::write_head(&mut bytes, stream.value(), head.value().0);
    }
    record::write(&mut bytes, COMMIT, |to| _ = to.number(position));
    out.write_all(&bytes)?;
    out.flush()?;
    out.get_ref().sync_all()?;
    Ok(position)
}

/// Shows what it holds, and gives its position. None if there is no snapshot.
pub(crate) fn read(folder: &Path, mut visit: impl FnMut(Step) -> io::Result<()>) -> io::Result<Option<u64>> {
    let file = match File::open(folder.join(SNAPSHOT_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let (mut input, mut body) = (BufReader::new(file), Vec::new());
    loop {
        record::read(&mut input, &mut body)?;
        match body.split_first() {
            Some((&COMMIT, position)) => return Fields(position).number().map(Some),
            _ => visit(Step::read(&body)?.ok_or_else(Fields::malformed)?)?,
        }
    }
}
