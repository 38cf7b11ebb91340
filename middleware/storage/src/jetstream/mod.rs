//! A cluster's storage on NATS JetStream: a journal in one total order, the parts that its entries name,
//! and a few values that change by compare-and-swap. It knows nothing of what any of them mean.
//!
//! It uses no JetStream consumers, which depend on the meta leader and are slow to recover.

mod follower;
mod journal;
mod parts;
mod retry;
mod setup;
mod stream;
mod values;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use async_nats::Client;
pub use bytes::Bytes;

pub use follower::Follower;
pub use stream::Span;
use stream::Stream;

/// Its clones share one connection.
#[derive(Clone)]
pub struct Broker(Arc<Shared>);

struct Shared {
    client: Client,
    name: String,
    journal: Stream,
    parts: Stream,
    values: Stream,
    largest: usize,
    /// With the count of appends, it makes an entry's id.
    author: String,
    appends: AtomicU64,
}

impl Broker {
    /// The cluster's.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn client(&self) -> &Client {
        &self.0.client
    }

    /// A core subject of this cluster, outside every stream.
    pub fn subject(&self, tail: &str) -> String {
        format!("{}.{tail}", subject(&self.0.name, "core"))
    }

    /// The most bytes of one entry, value or core message.
    pub fn largest(&self) -> usize {
        self.0.largest
    }

    /// Drops what lies before these positions. After an error, some of it may be left.
    pub async fn purge(&self, entries_before: u64, parts_before: u64) -> io::Result<()> {
        // In this order, no entry outlives its parts.
        self.0.journal.purge(entries_before).await?;
        self.0.parts.purge(parts_before).await
    }

    fn check_size(&self, bytes: &Bytes) -> io::Result<()> {
        let (size, largest) = (bytes.len(), self.largest());
        if size <= largest {
            return Ok(());
        }
        let cause = format!("{size} bytes do not fit in one message, which holds {largest}");
        Err(io::Error::new(io::ErrorKind::InvalidInput, cause))
    }
}

/// The first token keeps clear of the subjects that sensors and outputs use on the same broker.
fn subject(cluster: &str, purpose: &str) -> String {
    format!("_EVENTLOOM.{cluster}.{purpose}")
}
