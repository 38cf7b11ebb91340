//! Messages with rows that were set aside, kept in full so that they can be retried.

use std::collections::BTreeMap;
use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use eventloom_connectors::{Message, gzip};
use eventloom_model::Timestamp;
use flate2::Compression;
use flate2::read::GzEncoder;
use serde::{Deserialize, Serialize};

use super::posting::Unused;
use crate::caller::Caller;

/// The table of kept messages, by ids that sort by age.
pub(crate) const KEPT_MESSAGES: &str = "set_aside_messages";
/// Limits on the stored documents, whose bodies are compressed. Past either limit, the oldest go.
const MOST_BYTES: usize = 128 << 20;
const MOST_MESSAGES: usize = 10_000;
/// The largest message that is kept, in bytes, before compression.
const LARGEST_MESSAGE: usize = 16 << 20;

/// How a message arrived, and so how to read it again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// `http`, `sources/NAME` or `qos`.
    pub name: String,
    /// The sender. A retry has only the sender's permissions.
    pub caller: Caller,
    /// The name of the mapping. For a source's message, a retry falls back on the source's current mapping.
    pub mapping: Option<String>,
    pub service_id: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct KeptMessage {
    pub origin: Origin,
    pub unused: Unused,
    media_type: String,
    topic: Option<String>,
    headers: Vec<(String, String)>,
    arrival: Option<i64>,
    /// Gzip, in base64.
    body: String,
}

/// The size of each stored message, by its id.
#[derive(Default)]
pub(super) struct Budget {
    sizes: BTreeMap<String, usize>,
    bytes: usize,
}

impl Origin {
    pub fn new(name: impl Into<String>, caller: Caller) -> Self {
        Self { name: name.into(), caller, mapping: None, service_id: None }
    }
}

impl KeptMessage {
    /// Prepares a message for keeping. None if it is too large.
    pub(super) fn of(origin: &Origin, message: &Message, unused: Unused) -> Option<Self> {
        let mut packed = Vec::new();
        let body = Some(message.body).filter(|body| body.len() <= LARGEST_MESSAGE)?;
        GzEncoder::new(body, Compression::fast()).read_to_end(&mut packed).ok()?;
        Some(Self {
            origin: origin.clone(),
            unused,
            media_type: message.media_type.to_owned(),
            topic: message.topic.map(str::to_owned),
            headers: message.headers.to_vec(),
            arrival: message.arrival.map(|time| time.0),
            body: STANDARD.encode(packed),
        })
    }

    pub fn body(&self) -> Vec<u8> {
        STANDARD
            .decode(&self.body)
            .ok()
            .and_then(|packed| gzip::unpack(&packed, LARGEST_MESSAGE).ok())
            .unwrap_or_default()
    }

    /// The message as it arrived, with its [`Self::body`].
    pub fn message<'a>(&'a self, body: &'a [u8]) -> Message<'a> {
        let Self { media_type, topic, headers, arrival, .. } = self;
        Message { body, media_type, topic: topic.as_deref(), headers, arrival: arrival.map(Timestamp) }
    }
}

impl Budget {
    /// Notes a message that is stored or, with None, deleted.
    pub fn note(&mut self, id: &str, size: Option<usize>) {
        let former = match size {
            Some(size) => self.sizes.insert(id.to_owned(), size),
            None => self.sizes.remove(id),
        };
        self.bytes = self.bytes + size.unwrap_or(0) - former.unwrap_or(0);
    }

    pub fn has(&self, id: &str) -> bool {
        self.sizes.contains_key(id)
    }

    /// Oldest first.
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.sizes.keys()
    }

    /// Removes the oldest message, if a limit is exceeded.
    pub fn pop_surplus(&mut self) -> Option<String> {
        let is_over = self.bytes > MOST_BYTES || self.sizes.len() > MOST_MESSAGES;
        let oldest = self.ids().next().filter(|_| is_over)?.clone();
        self.note(&oldest, None);
        Some(oldest)
    }
}
