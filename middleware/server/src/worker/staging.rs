//! Storing more documents than one commit should hold, all or none.
//!
//! The documents are first stored in parts, in a table of their own. One more commit seals them, and with that the
//! write has happened. Then each part is moved to its place. A start moves what is sealed, and drops what is not.

use std::io;
use std::time::{Duration, Instant};

use eventloom_storage::{Batch, Change};

use super::Driver;
use crate::Unstored;
use crate::durability::stored::{self, STAGED};
use crate::worker::{Core, LocalStore};

/// A commit of about so many bytes delays the readings behind it by a few milliseconds.
const PART_BYTES: usize = 128 << 10;
/// A part whose commit takes longer is followed by a pause of the same length.
const SLOW_COMMIT: Duration = Duration::from_millis(5);
/// The key of the seal. Those of the parts are their numbers.
const SEAL: &str = "sealed";

/// Its table, its key, and its text unless it is to be deleted.
pub(crate) type Document = (String, String, Option<String>);

/// A write that is committed, but cannot be read until it is finished. There is at most one at a time.
#[must_use]
pub(crate) struct StagedWrite {
    /// Empty if it took a single commit.
    parts: Vec<Vec<Document>>,
}

impl StagedWrite {
    /// Stores the documents. `seal` is added to the deciding commit. After an error none of the write has happened, or
    /// ever will.
    pub fn store(
        driver: &Driver,
        documents: Vec<Document>,
        seal: impl FnOnce(&mut Core),
    ) -> Result<Self, Unstored> {
        // A cluster's readings do not pass through its commits.
        let is_clustered = driver.core().node().assignment().is_some();
        let mut parts = split(documents, if is_clustered { usize::MAX } else { PART_BYTES });
        if parts.len() < 2 {
            return propose(driver, parts.pop().unwrap_or_default(), seal).map(|()| Self { parts });
        }
        let stage = |(number, part): (usize, &Vec<Document>)| {
            paced(|| propose(driver, vec![staged(number, part)], |_| ()))
        };
        let outcome = parts.iter().enumerate().try_for_each(stage);
        if let Err(why) = outcome.and_then(|()| propose(driver, vec![sealed()], seal)) {
            queue(driver, (0..parts.len()).map(|number| deleted(number.to_string())));
            return Err(why);
        }
        Ok(Self { parts })
    }

    /// Moves the documents to their places. While the disk fails, that stays pending ahead of all later writes.
    pub fn finish(self, driver: &Driver) {
        let count = self.parts.len();
        for (number, part) in self.parts.into_iter().enumerate() {
            let unseal = (number + 1 == count).then(|| deleted(SEAL.into()));
            queue(driver, part.into_iter().chain([deleted(number.to_string())]).chain(unseal));
            _ = paced(|| driver.flush());
        }
    }
}

/// Runs a commit, and pauses after a slow one. A sender that makes one call at a time gets one call into each commit,
/// and would fall ever further behind a run of slow ones.
fn paced<T>(commit: impl FnOnce() -> T) -> T {
    let (began, result) = (Instant::now(), commit());
    if began.elapsed() > SLOW_COMMIT {
        std::thread::sleep(began.elapsed());
    }
    result
}

/// Finishes or drops the write that was under way when the folder was last used.
pub(crate) fn recover_staged(storage: &dyn LocalStore) -> io::Result<()> {
    let is_sealed = storage.document(STAGED, SEAL)?.is_some();
    let mut batch = Batch::default();
    storage.visit_documents(STAGED, &mut |key, text| {
        if is_sealed && key != SEAL {
            stored::parse::<Vec<Document>>(key, text)?.into_iter().for_each(|one| batch.change(change(one)));
        }
        batch.change(change(deleted(key.into())));
        Ok(())
    })?;
    if batch.is_empty() { Ok(()) } else { storage.commit(&batch) }
}

fn split(documents: Vec<Document>, most_bytes: usize) -> Vec<Vec<Document>> {
    let (mut parts, mut part, mut bytes) = (Vec::new(), Vec::new(), 0);
    for document in documents {
        bytes += document.1.len() + document.2.as_ref().map_or(0, String::len);
        part.push(document);
        if bytes >= most_bytes {
            parts.push(std::mem::take(&mut part));
            bytes = 0;
        }
    }
    parts.extend((!part.is_empty()).then_some(part));
    parts
}

fn staged(number: usize, part: &Vec<Document>) -> Document {
    (STAGED.into(), number.to_string(), Some(stored::text(part)))
}

fn sealed() -> Document {
    (STAGED.into(), SEAL.into(), Some(String::new()))
}

fn deleted(key: String) -> Document {
    (STAGED.into(), key, None)
}

fn change((table, key, text): Document) -> Change {
    Change::Put { table, key, text }
}

fn propose(driver: &Driver, documents: Vec<Document>, also: impl FnOnce(&mut Core)) -> Result<(), Unstored> {
    driver.commit(|core, _| {
        also(core);
        documents.into_iter().for_each(|document| core.pending().batch().propose(change(document)));
    })
}

fn queue(driver: &Driver, documents: impl Iterator<Item = Document>) {
    driver.core().pending().extend(documents.map(change));
}

#[cfg(test)]
mod tests {
    use eventloom_storage::Storage;

    use std::sync::Arc;
    use std::time::Duration;

    use super::*;
    use crate::Config;
    use crate::clock::Clock;
    use crate::jobs::Jobs;
    use crate::worker::Committer;

    const TABLE: &str = "things";
    const DOCUMENTS: usize = 40;

    /// Replaces every document, and stops storing after `commits` commits. Returns whether the write was acknowledged,
    /// and what a start then finds.
    fn crash_after(commits: usize) -> (bool, Vec<(String, String)>) {
        let (folder, config, clock) = (tempfile::tempdir().unwrap(), Config::default(), Clock::new(None));
        let open = || Arc::new(Storage::open(folder.path(), config.storage.limits()).unwrap());
        let documents = |text: &str| {
            let document = |number| (TABLE.into(), format!("{number}"), Some(text.repeat(PART_BYTES / 10)));
            (0..DOCUMENTS).map(document).collect::<Vec<Document>>()
        };
        let storage = open();
        let recovered = crate::durability::recover(&*storage, &config, None, &clock).unwrap();
        let driver = Driver::new(storage, recovered, None, clock, Jobs::new(0));
        let mut committer = Committer::new(driver.clone());
        queue(&driver, documents("a").into_iter());
        committer.round();
        let is_acknowledged = std::thread::scope(|threads| {
            let writer = threads.spawn(|| {
                StagedWrite::store(&driver, documents("b"), |_| ()).map(|write| write.finish(&driver))
            });
            for _ in 0..commits {
                while !driver.until_pending(Duration::from_millis(10)).has_pending() && !writer.is_finished()
                {
                }
                committer.round();
            }
            driver.retire(Unstored::Disk("it has crashed".into()));
            writer.join().unwrap().is_ok()
        });
        drop((committer, driver));
        let storage = open();
        crate::durability::recover(&*storage, &config, None, &Clock::new(None)).unwrap();
        assert_eq!(storage.documents(STAGED).unwrap(), []);
        (is_acknowledged, storage.documents(TABLE).unwrap())
    }

    #[test]
    fn a_write_in_parts_is_whole_or_absent_after_a_crash_at_any_commit() {
        // Four parts are staged, the fifth commit seals them, and four more move them.
        for commits in 0..=9 {
            let (is_acknowledged, found) = crash_after(commits);
            assert_eq!((is_acknowledged, found.len()), (commits >= 5, DOCUMENTS), "after {commits}");
            let expected = if is_acknowledged { 'b' } else { 'a' };
            assert!(found.iter().all(|(_, text)| text.starts_with(expected)), "after {commits}");
        }
    }
}
