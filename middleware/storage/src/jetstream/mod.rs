//! A cluster's [`broker`](crate::broker) on NATS: three JetStream streams for its store, and core NATS for its bus.
//!
//! It uses no JetStream consumers, which depend on the meta leader and are slow to recover.

mod follower;
mod retry;
mod setup;
mod stream;
mod values;

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_nats::connection::State;
use async_nats::header::NATS_MESSAGE_ID;
use async_nats::{Client, HeaderMap, Request, RequestErrorKind};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::{BoxStream, iter};
use futures_util::{StreamExt, TryStreamExt};
use tokio::time::Instant;

use crate::broker::{Bus, Follower, Message, Span, Store, check_size};
use stream::Stream;
use values::Values;

/// How long the broker remembers an entry's id.
const DUPLICATE_WINDOW: Duration = Duration::from_secs(120);
/// A retry of an append that arrived after that window would be stored a second time.
const MOST_PATIENCE: Duration = Duration::from_secs(90);
/// Entries and heartbeats share the connection, and wait behind the chunks that are under way.
const CHUNK: usize = 256 << 10;
const CHUNKS_AT_ONCE: usize = 8;

pub struct JetStream {
    client: Client,
    /// The cluster's name.
    name: String,
    journal: Stream,
    parts: Stream,
    values: Values,
    largest: usize,
    /// Combined with the count of appends to form an entry's id.
    author: String,
    appends: AtomicU64,
}

impl JetStream {
    /// A topic's subject, which is outside every stream.
    fn subject(&self, topic: &str) -> String {
        format!("{}.{topic}", subject(&self.name, "core"))
    }
}

#[async_trait]
impl Store for JetStream {
    fn largest(&self) -> usize {
        self.largest
    }

    async fn append(&self, entry: Bytes, patience: Duration) -> io::Result<u64> {
        check_size(&entry, self.largest)?;
        let mut headers = HeaderMap::new();
        let count = self.appends.fetch_add(1, Ordering::Relaxed);
        headers.insert(NATS_MESSAGE_ID, format!("{}.{count:x}", self.author));
        self.journal.add(Some(headers), entry, patience.min(MOST_PATIENCE)).await
    }

    fn follow(&self, after: u64) -> Follower {
        follower::start(self.client.clone(), subject(&self.name, "pushed"), self.journal.clone(), after)
    }

    async fn span(&self) -> io::Result<Span> {
        self.journal.span().await
    }

    async fn entry(&self, position: u64, patience: Duration) -> io::Result<Bytes> {
        self.journal.message(position, patience).await
    }

    async fn store(&self, part: Bytes, patience: Duration) -> io::Result<Vec<u64>> {
        let (size, began) = (CHUNK.min(self.largest), Instant::now());
        let storing = iter((0..part.len()).step_by(size)).map(|start| {
            let chunk = part.slice(start..part.len().min(start + size));
            self.parts.add(None, chunk, patience.saturating_sub(began.elapsed()))
        });
        storing.buffered(CHUNKS_AT_ONCE).try_collect().await
    }

    async fn load(&self, chunks: &[u64], patience: Duration) -> io::Result<Bytes> {
        if let [only] = chunks {
            return self.parts.message(*only, patience).await;
        }
        let began = Instant::now();
        let loading = iter(0..chunks.len())
            .map(|at| self.parts.message(chunks[at], patience.saturating_sub(began.elapsed())));
        let loaded: Vec<Bytes> = loading.buffered(CHUNKS_AT_ONCE).try_collect().await?;
        Ok(loaded.concat().into())
    }

    async fn parts_span(&self) -> io::Result<Span> {
        self.parts.span().await
    }

    async fn get(&self, key: &str) -> io::Result<Option<(u64, Bytes)>> {
        self.values.get(key).await
    }

    async fn swap(&self, key: &str, revision: u64, value: Bytes) -> io::Result<Option<u64>> {
        check_size(&value, self.largest)?;
        self.values.swap(key, revision, value).await
    }

    async fn purge(&self, entries_before: u64, parts_before: u64) -> io::Result<()> {
        // In this order, no entry outlives its parts.
        self.journal.purge(entries_before).await?;
        self.parts.purge(parts_before).await
    }
}

#[async_trait]
impl Bus for JetStream {
    fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    fn server(&self) -> (String, String) {
        let server = self.client.server_info();
        (server.server_name, server.version)
    }

    async fn publish(&self, topic: &str, payload: Bytes) -> io::Result<()> {
        self.client.publish(self.subject(topic), payload).await.map_err(io::Error::other)
    }

    async fn flush(&self) -> io::Result<()> {
        self.client.flush().await.map_err(io::Error::other)
    }

    async fn subscribe(&self, topic: &str) -> io::Result<BoxStream<'static, Message>> {
        let messages = self.client.subscribe(self.subject(topic)).await.map_err(io::Error::other)?;
        let convert = |one: async_nats::Message| Message {
            payload: one.payload,
            inbox: one.reply.map(|inbox| inbox.to_string()),
        };
        Ok(messages.map(convert).boxed())
    }

    async fn request(&self, topic: &str, payload: Bytes, patience: Duration) -> io::Result<Bytes> {
        let request = Request::new().payload(payload).timeout(Some(patience));
        match self.client.send_request(self.subject(topic), request).await {
            Ok(reply) => Ok(reply.payload),
            Err(error) if error.kind() == RequestErrorKind::NoResponders => {
                Err(io::Error::new(io::ErrorKind::NotFound, error))
            }
            Err(error) => Err(io::Error::other(error)),
        }
    }

    async fn reply(&self, to: Message, payload: Bytes) -> io::Result<()> {
        let Some(inbox) = to.inbox else { return Ok(()) };
        self.client.publish(inbox, payload).await.map_err(io::Error::other)
    }
}

/// The first token keeps clear of the subjects that sensors and outputs use on the same broker.
fn subject(cluster: &str, purpose: &str) -> String {
    format!("_EVENTLOOM.{cluster}.{purpose}")
}
