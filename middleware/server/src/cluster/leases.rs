//! The lease table: who may run each partition, and who is the leader.

use std::io;

use eventloom_storage::broker::Broker;
use serde::{Deserialize, Serialize};

const KEY: &str = "leases";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lease {
    /// The holder's session.
    pub holder: String,
    /// The fencing token, greater than that of any earlier holder.
    pub token: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Leases {
    pub partitions: Vec<Option<Lease>>,
    #[serde(rename = "steward")]
    pub leader: Option<Lease>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Table {
    /// The revision in the store. It is 0 before the first table.
    #[serde(skip)]
    pub revision: u64,
    pub leases: Leases,
    /// The token of the leases that this table grants. It outlives a lease that falls vacant.
    pub token: u64,
    /// The session that wrote the table. It may learn that its write succeeded only by reading the table.
    pub author: String,
    /// What it changed, and why.
    pub news: String,
}

impl Leases {
    pub(super) fn holders(&self) -> impl Iterator<Item = &str> {
        self.partitions.iter().chain([&self.leader]).flatten().map(|lease| &*lease.holder)
    }
}

impl Table {
    pub fn vacant(partitions: u16) -> Self {
        Self { leases: Leases { partitions: vec![None; partitions.into()], leader: None }, ..Self::default() }
    }

    pub async fn read(broker: &Broker, partitions: usize) -> io::Result<Option<Self>> {
        let Some((revision, bytes)) = broker.get(KEY).await? else { return Ok(None) };
        let table: Self = serde_json::from_slice(&bytes)?;
        match table.leases.partitions.len() {
            found if found == partitions => Ok(Some(Self { revision, ..table })),
            found => Err(io::Error::other(format!(
                "the lease table has {found} partitions instead of {partitions}"
            ))),
        }
    }

    /// Replaces the table of this `revision`. None if another process has replaced that first.
    pub async fn write(self, broker: &Broker) -> io::Result<Option<Self>> {
        let written = broker.swap(KEY, self.revision, serde_json::to_vec(&self)?.into()).await?;
        Ok(written.map(|revision| Self { revision, ..self }))
    }
}
