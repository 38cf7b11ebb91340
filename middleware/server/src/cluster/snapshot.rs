//! The cluster's state at one journal position, so that the entries up to there can be purged.
//!
//! It is stored deflated, as a line of JSON and then the documents. Of the streams it has only the cursors.

use std::collections::BTreeMap;
use std::io::{self, Write};

use eventloom_storage::{Batch, Change};
use flate2::Compression;
use flate2::write::DeflateEncoder;
use serde::{Deserialize, Serialize};

use super::entry::{Section, Topic};
use super::fences::Fences;
use super::journal::{Journal, LARGEST_INFLATED, PATIENCE};
use super::ledger::Totals;
use super::manifest::Listed;
use crate::block_in_place;
use crate::worker::LocalStore;

#[derive(Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub fences: Fences,
    pub totals: Totals,
    /// Each stream's last cursor.
    pub cursors: BTreeMap<String, u64>,
    #[serde(skip)]
    pub documents: Vec<Change>,
}

impl Snapshot {
    /// Takes a snapshot. The storage must be as of the fences' position, and stay so meanwhile.
    pub fn take(fences: Fences, totals: Totals, storage: &dyn LocalStore) -> io::Result<Self> {
        Ok(Self { fences, totals, cursors: storage.lasts(), documents: storage.all_documents()? })
    }

    /// Fills an empty storage.
    pub fn put_into(&mut self, storage: &dyn LocalStore) -> io::Result<()> {
        let mut batch = Batch::default();
        self.documents.drain(..).for_each(|change| batch.change(change));
        storage.commit(&batch)?;
        storage.begin_streams(&self.cursors)
    }

    pub async fn store(self, journal: &Journal) -> io::Result<Listed> {
        let bytes = block_in_place(|| {
            let (mut encoder, mut record) =
                (DeflateEncoder::new(Vec::new(), Compression::fast()), Vec::new());
            encoder.write_all(&[&serde_json::to_vec(&self)?[..], b"\n"].concat())?;
            for change in &self.documents {
                record.clear();
                change.write(&mut record);
                encoder.write_all(&record)?;
            }
            if encoder.total_in() > LARGEST_INFLATED {
                return Err(io::Error::other("a snapshot holds 1 GiB at most: delete services or requests"));
            }
            encoder.finish()
        })?;
        let (size, chunks) = (bytes.len() as u64, journal.broker.store(bytes.into(), PATIENCE).await?);
        let runs = chunks.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run.len() as u64)).collect();
        let Totals { time, weight, .. } = self.totals;
        Ok(Listed { position: self.fences.position, time, weight, size, runs })
    }

    pub async fn load(journal: &Journal, listed: &Listed) -> io::Result<Self> {
        if listed.runs.is_empty() {
            let (fences, totals) = (Fences::new(journal.partitions), Totals::new(journal.partitions));
            return Ok(Self { fences, totals, cursors: BTreeMap::new(), documents: Vec::new() });
        }
        let section = Section {
            deflated: true,
            chunks: listed.chunks().collect(),
            ..Section::new(Topic::Documents, Vec::new())
        };
        let read = async {
            let bytes = journal.load(&section).await?;
            let end = memchr::memchr(b'\n', &bytes).ok_or(io::ErrorKind::InvalidData)?;
            let head: Self = serde_json::from_slice(&bytes[..end])?;
            Ok(Self { documents: Change::read_all(&bytes[end + 1..])?, ..head })
        };
        read.await.map_err(|error| journal.explain(&format!("the snapshot at {}", listed.position), error))
    }
}
