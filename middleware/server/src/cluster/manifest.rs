//! The list of snapshots, in one value that changes only by compare-and-swap. The journal is complete from the first
//! snapshot on.

use std::io;

use eventloom_storage::broker::Broker;
use serde::{Deserialize, Serialize};

const KEY: &str = "snapshots";
/// This many snapshots fit in the smallest value that a broker may take.
const MOST_LISTED: usize = 128;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SnapshotManifest {
    /// The revision in the store. It is 0 before the first manifest.
    #[serde(skip)]
    pub revision: u64,
    /// Oldest first, and never empty.
    pub listed: Vec<Listed>,
    /// No worker needs an entry up to this position.
    pub spent: u64,
    /// Whether a restore has begun, and not ended.
    pub is_restoring: bool,
}

/// A snapshot in the manifest. The default describes the empty journal.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Listed {
    pub position: u64,
    /// The time of its last entry.
    pub time: i64,
    /// The size of all entries up to it, in bytes.
    pub weight: u64,
    /// Its own bytes, and those of the ones before it that are still stored but no longer listed.
    pub size: u64,
    /// Where it is in the stream of parts: the first number of each run of chunks, and the run's length.
    pub runs: Vec<(u64, u64)>,
}

impl Listed {
    pub fn chunks(&self) -> impl Iterator<Item = u64> {
        self.runs.iter().flat_map(|(first, length)| *first..first + length)
    }
}

impl SnapshotManifest {
    /// Reads the manifest. Its revision is 0 if there is none.
    pub async fn read(broker: &Broker) -> io::Result<Self> {
        let Some((revision, bytes)) = broker.get(KEY).await? else {
            return Ok(Self { revision: 0, listed: vec![Listed::default()], spent: 0, is_restoring: false });
        };
        let manifest =
            serde_json::from_slice(&bytes).ok().filter(|manifest: &Self| !manifest.listed.is_empty());
        let damaged = || io::Error::new(io::ErrorKind::InvalidData, "the list of snapshots is damaged");
        Ok(Self { revision, ..manifest.ok_or_else(damaged)? })
    }

    /// Opens the manifest for a process that is to serve. Once there is a manifest, no restore can begin.
    pub async fn open(broker: &Broker) -> io::Result<Self> {
        let mut manifest = Self::read(broker).await?;
        if manifest.revision == 0 {
            manifest = match manifest.write(broker).await? {
                Some(written) => written,
                None => Self::read(broker).await?,
            };
        }
        if manifest.is_restoring {
            Err(io::Error::new(io::ErrorKind::ResourceBusy, "a restore into the cluster has not finished"))
        } else {
            Ok(manifest)
        }
    }

    /// Replaces the manifest of this `revision`. None if another process has replaced that first.
    pub async fn write(self, broker: &Broker) -> io::Result<Option<Self>> {
        let written = broker.swap(KEY, self.revision, serde_json::to_vec(&self)?.into()).await?;
        Ok(written.map(|revision| Self { revision, ..self }))
    }

    pub fn oldest(&self) -> &Listed {
        &self.listed[0]
    }

    pub fn newest(&self) -> &Listed {
        &self.listed[self.listed.len() - 1]
    }

    /// The newest snapshot from which a worker can take any partition over or, failing that, the oldest.
    pub fn for_a_worker(&self) -> &Listed {
        self.listed.iter().rfind(|one| one.position <= self.spent).unwrap_or(self.oldest())
    }

    /// Adds a snapshot. A full list drops the one whose neighbours are closest.
    pub fn add(&mut self, listed: Listed) {
        self.listed.push(listed);
        if self.listed.len() > MOST_LISTED {
            let apart = |at: &usize| self.listed[at + 1].weight - self.listed[at - 1].weight;
            let at = (1..MOST_LISTED).min_by_key(apart).expect("there are several");
            let size = self.listed.remove(at).size;
            self.listed[at].size += size;
        }
    }

    /// The bytes stored from the oldest snapshot on, if all entries so far have this `weight`.
    pub fn bytes(&self, weight: u64) -> u64 {
        weight.saturating_sub(self.oldest().weight) + self.listed.iter().map(|one| one.size).sum::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use super::{Listed, MOST_LISTED, SnapshotManifest};

    #[test]
    fn a_long_list_is_thinned_evenly_and_still_counts_every_byte() {
        let mut manifest =
            SnapshotManifest { revision: 0, listed: vec![Listed::default()], spent: 0, is_restoring: false };
        (1..=1_000)
            .for_each(|n| manifest.add(Listed { position: n, weight: n, size: 3, ..Listed::default() }));
        assert_eq!((manifest.listed.len(), manifest.bytes(1_000)), (MOST_LISTED, 4_000));
        assert_eq!((manifest.oldest().position, manifest.newest().position), (0, 1_000));
        assert!(manifest.listed.windows(2).all(|pair| pair[1].position - pair[0].position <= 16));
    }
}
