//! An entry of the journal: a line of JSON, and then the bytes of its small sections.
//!
//! Every name here is part of the stored format. Times are milliseconds since 1970.

use std::collections::BTreeMap;
use std::io;

use axum::body::Bytes;
use serde::{Deserialize, Serialize};

/// Distinguishes a gateway's process from all others, and from its own earlier runs.
pub(super) type GatewayId = u64;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    /// When it was written, by its author's clock.
    pub time: i64,
    /// Whether its author has just been unable to append, or has had its clock stepped forward. The gap before it is
    /// then no evidence of sensor silence.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stalled: bool,
    /// Of a batch: the [`GatewayId`] of its author.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gateway: Option<GatewayId>,
    pub deed: Deed,
    pub sections: Vec<Section>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Deed {
    /// A batch, with a section for each partition that it has readings of, and orders on those that were refused.
    Readings,
    /// Readings from a single server's log, with their arrivals and places. Only a warm-up reads them.
    Restored,
    /// From a gateway. The leader's counts only while the `steward` entry at this position is the latest.
    Write {
        #[serde(rename = "steward")]
        leader: Option<u64>,
    },
    /// A gateway begins to make the changes, under the lease with this token.
    #[serde(rename = "steward")]
    Leader {
        token: u64,
    },
    /// A worker begins to run these partitions, each under the lease with that token.
    Claim {
        leases: Vec<(u16, u64)>,
    },
    Commit(Commit),
    /// The parts before this number are about to be purged. Any later entry that names one of them is void.
    Purge {
        before: u64,
    },
    /// What readers put in place of such an entry. It is never stored.
    #[serde(skip)]
    Expired,
}

/// A worker's results from the journal since its last commit.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Commit {
    /// It counts only while the claim at this position is the latest for all of its partitions.
    pub claim: u64,
    pub partitions: Vec<u16>,
    /// The position of the last entry that the node had been handed, and the node's time.
    pub through: u64,
    pub clock: i64,
    /// Whether some of the readings up to there were still deferred.
    pub backlog: bool,
    /// For each partition that it reads. Only with a sweep of all checkpoints.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marks: Option<BTreeMap<u16, Mark>>,
    /// Stored with the marks: no window needs a reading up to this position. Earlier readings are read only for late
    /// ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needed: Option<u64>,
    /// None if it has no verdicts, as in format 1 and in a restored backup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judged: Option<Judged>,
}

/// The readings that a commit has verdicts on. Each was accepted, unless its [`Topic::Verdicts`] says otherwise.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Judged {
    /// They are those after this position, up to the commit's `through`.
    pub after: u64,
    /// The partitions that were read beside the commit's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub foreign: Vec<u16>,
}

/// The point in a partition's readings at which a warm-up begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Mark {
    /// The readings after this position are to be read.
    pub after: u64,
    /// The latest time among those before.
    pub floor: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Topic {
    /// The facts of one partition.
    Readings(u16),
    /// A JSON array of [`Order`](super::Order)s, for every worker.
    Orders,
    /// Changes to documents, and the clearing of streams, for everyone.
    Documents,
    /// What is appended to streams, for the gateways.
    Streams,
    /// Facts on the matches that have been emitted, for a worker that takes over.
    Given,
    /// A JSON array of [`Run`](super::verdicts::Run)s, for the gateways and for a worker that takes over.
    Verdicts,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Section {
    pub topic: Topic,
    /// Of readings: how many, and the latest of their times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<(u64, i64)>,
    /// The earliest of their times. Format 1 does not have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest: Option<i64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deflated: bool,
    pub size: usize,
    /// Where it is in the stream of parts. Empty if it is in the entry.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chunks: Vec<u64>,
    #[serde(skip)]
    pub inline: Bytes,
}

impl Mark {
    pub const START: Self = Self { after: 0, floor: i64::MIN };
}

impl Entry {
    pub fn encode(&self) -> Bytes {
        let mut bytes = serde_json::to_vec(self).expect("an entry is plain data");
        bytes.push(b'\n');
        self.sections.iter().for_each(|section| bytes.extend_from_slice(&section.inline));
        bytes.into()
    }

    pub fn decode(bytes: &Bytes) -> io::Result<Self> {
        let damaged = |why: String| io::Error::new(io::ErrorKind::InvalidData, why);
        let cut = || damaged("the journal entry is truncated".into());
        let end = memchr::memchr(b'\n', bytes).ok_or_else(cut)?;
        let mut entry: Self =
            serde_json::from_slice(&bytes[..end]).map_err(|why| damaged(why.to_string()))?;
        let mut rest = bytes.slice(end + 1..);
        for section in entry.sections.iter_mut().filter(|section| section.chunks.is_empty()) {
            section.inline =
                (section.size <= rest.len()).then(|| rest.split_to(section.size)).ok_or_else(cut)?;
        }
        Ok(entry)
    }

    /// Whether the entry brings the workers input from a gateway, and so moves their clocks. A notice alone does not:
    /// it may come from any process, or get ahead of readings that have been kept waiting.
    pub fn is_input(&self) -> bool {
        match self.deed {
            Deed::Readings => true,
            Deed::Write { .. } => self.sections.iter().any(|section| section.topic != Topic::Streams),
            _ => false,
        }
    }

    /// The lowest number among the parts that it names.
    pub fn lowest_chunk(&self) -> Option<u64> {
        self.sections.iter().flat_map(|section| &section.chunks).min().copied()
    }

    /// Its sections of readings, each with its partition.
    pub fn parts(&self) -> impl Iterator<Item = (u16, &Section)> {
        self.sections.iter().filter_map(|section| match section.topic {
            Topic::Readings(partition) => Some((partition, section)),
            _ => None,
        })
    }
}
