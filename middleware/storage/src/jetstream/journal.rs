//! The journal: small entries, numbered from 1 with no gap.

use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_nats::HeaderMap;
use async_nats::header::NATS_MESSAGE_ID;
use bytes::Bytes;

use super::{Broker, Span};

/// How long the broker remembers an entry's id.
pub const DUPLICATE_WINDOW: Duration = Duration::from_secs(120);
/// A retry that arrived after the window would be stored a second time.
const MOST_PATIENCE: Duration = Duration::from_secs(90);

impl Broker {
    /// Stores it at most once, and gives its position. It tries for `patience`, but no longer than 90 s.
    /// After an error it may or may not have been stored.
    pub async fn append(&self, entry: Bytes, patience: Duration) -> io::Result<u64> {
        self.check_size(&entry)?;
        let mut headers = HeaderMap::new();
        let count = self.0.appends.fetch_add(1, Ordering::Relaxed);
        headers.insert(NATS_MESSAGE_ID, format!("{}.{count:x}", self.0.author));
        self.0.journal.add(Some(headers), entry, patience.min(MOST_PATIENCE)).await
    }

    /// From the journal's leader, in one brief attempt.
    pub async fn span(&self) -> io::Result<Span> {
        self.0.journal.span().await
    }

    /// `NotFound` if it has been purged. One that is still to come is waited for.
    pub async fn entry(&self, position: u64, patience: Duration) -> io::Result<Bytes> {
        self.0.journal.message(position, patience).await
    }
}
