//! Parts: bytes of any size, kept in chunks outside the journal, so that only those who need them fetch them.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::{Broker, Span};

/// Entries and heartbeats share the connection, and wait behind the chunks that are under way.
const CHUNK: usize = 256 << 10;
const CHUNKS_AT_ONCE: usize = 8;

impl Broker {
    /// Gives the numbers of its chunks, which need not rise. A retry may leave a chunk that nothing names.
    pub async fn store(&self, bytes: Bytes, patience: Duration) -> io::Result<Vec<u64>> {
        let (size, began) = (CHUNK.min(self.largest()), Instant::now());
        let storing = stream::iter((0..bytes.len()).step_by(size)).map(|start| {
            let chunk = bytes.slice(start..bytes.len().min(start + size));
            self.0.parts.add(None, chunk, patience.saturating_sub(began.elapsed()))
        });
        storing.buffered(CHUNKS_AT_ONCE).try_collect().await
    }

    /// `NotFound` only if the leader says that a chunk has been purged.
    pub async fn load(&self, chunks: &[u64], patience: Duration) -> io::Result<Bytes> {
        if let [only] = chunks {
            return self.0.parts.message(*only, patience).await;
        }
        let began = Instant::now();
        let loading = stream::iter(0..chunks.len())
            .map(|at| self.0.parts.message(chunks[at], patience.saturating_sub(began.elapsed())));
        let loaded: Vec<Bytes> = loading.buffered(CHUNKS_AT_ONCE).try_collect().await?;
        Ok(loaded.concat().into())
    }

    /// From the leader of the parts, in one brief attempt.
    pub async fn parts_span(&self) -> io::Result<Span> {
        self.0.parts.span().await
    }
}
