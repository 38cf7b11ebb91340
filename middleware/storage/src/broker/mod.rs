//! What a cluster needs of its broker: a [`Store`] for durable data, and a [`Bus`] for transient messages. Neither
//! knows what the bytes mean.
//!
//! The back ends are [`JetStream`](crate::jetstream::JetStream) and, for tests, [`memory`].

pub mod memory;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub use bytes::Bytes;
use futures_util::stream::BoxStream;

/// One process's connection.
pub type Broker = Arc<dyn Backend>;

pub trait Backend: Store + Bus {}

impl<T: Store + Bus> Backend for T {}

/// The positions that a stream holds. If it is empty, `first` is `last + 1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub first: u64,
    pub last: u64,
    pub bytes: u64,
}

/// Entries with their positions, in order and with no gap, through any outage. `NotFound` means that the next entry
/// has been purged, and `UnexpectedEof` that the broker has lost entries which it had given out.
pub type Follower = BoxStream<'static, io::Result<(u64, Bytes)>>;

/// A journal of small entries, numbered from 1 with no gap; the parts that they name, of any size; and a few values
/// that change by compare-and-swap.
///
/// A call with a `patience` tries for at most that long, and any other makes one brief attempt. After an error a write
/// may have been stored, or may be stored at any later time.
#[async_trait]
pub trait Store: Send + Sync {
    /// The most bytes of one entry, value or message.
    fn largest(&self) -> usize;

    /// Stores an entry at most once, and gives its position.
    async fn append(&self, entry: Bytes, patience: Duration) -> io::Result<u64>;

    /// Gives every entry after a position.
    fn follow(&self, after: u64) -> Follower;

    /// The journal's span, as of some time after the call began.
    async fn span(&self) -> io::Result<Span>;

    /// Fetches one entry. `NotFound` if it has been purged. One that is still to come is waited for.
    async fn entry(&self, position: u64, patience: Duration) -> io::Result<Bytes>;

    /// Stores a part, and gives the numbers of its chunks, which need not rise. It may leave other chunks behind.
    async fn store(&self, part: Bytes, patience: Duration) -> io::Result<Vec<u64>>;

    /// Fetches a part. `NotFound` only if a chunk has been purged.
    async fn load(&self, chunks: &[u64], patience: Duration) -> io::Result<Bytes>;

    /// The span of the chunks' numbers.
    async fn parts_span(&self) -> io::Result<Span>;

    /// Gives a key's revision and its value.
    async fn get(&self, key: &str) -> io::Result<Option<(u64, Bytes)>>;

    /// Compare-and-swap. Returns the new revision, or None if the key is no longer at `revision`. With 0, it must not
    /// exist.
    async fn swap(&self, key: &str, revision: u64, value: Bytes) -> io::Result<Option<u64>>;

    /// Drops the entries and chunks before these positions. After an error, some of them may be left.
    async fn purge(&self, entries_before: u64, parts_before: u64) -> io::Result<()>;
}

/// Messages between the processes of one cluster. Each arrives at most once, and only at those who are subscribed.
#[async_trait]
pub trait Bus: Send + Sync {
    /// Whether the broker is connected. While it is not, messages may be queued and arrive stale.
    fn is_connected(&self) -> bool;

    /// The name and the version of the server that it last connected to.
    fn server(&self) -> (String, String);

    async fn publish(&self, topic: &str, payload: Bytes) -> io::Result<()>;

    /// Waits until all that has been published has left this process.
    async fn flush(&self) -> io::Result<()>;

    /// Subscribes to a topic. The subscription outlasts any outage. It fails only if the connection has been closed for
    /// good.
    async fn subscribe(&self, topic: &str) -> io::Result<BoxStream<'static, Message>>;

    /// Publishes once, and waits for a reply. `NotFound` if nobody is subscribed.
    async fn request(&self, topic: &str, payload: Bytes, patience: Duration) -> io::Result<Bytes>;

    /// Answers a message, if its sender is waiting for that.
    async fn reply(&self, to: Message, payload: Bytes) -> io::Result<()>;
}

pub struct Message {
    pub payload: Bytes,
    pub(crate) inbox: Option<String>,
}

/// `InvalidInput` if the bytes are more than a [`Store`] takes in one message.
pub(crate) fn check_size(bytes: &Bytes, largest: usize) -> io::Result<()> {
    if bytes.len() <= largest {
        return Ok(());
    }
    let cause = format!("{} bytes do not fit in one message, which holds {largest}", bytes.len());
    Err(io::Error::new(io::ErrorKind::InvalidInput, cause))
}
