//! A message that a source has received, before it is read.

use axum::body::Bytes;
use eventloom_model::Timestamp;

use crate::wall_clock;

/// Of a message from a broker, in bytes.
pub(super) const LARGEST_MESSAGE: usize = 1 << 20;

/// How a message has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Delivery {
    #[default]
    Live,
    /// Through the broker's queue, while we were taking messages.
    Delayed,
    /// It has waited for an unknown time, as we were away or paused.
    Stale,
}

#[derive(Default)]
pub(super) struct Received {
    pub body: Bytes,
    /// Of a message that is too large. Its body is then only its start.
    pub oversize: Option<usize>,
    pub topic: Option<String>,
    pub media_type: String,
    pub headers: Vec<(String, String)>,
    /// None for a retained message, which may be of any age.
    pub arrival: Option<Timestamp>,
    pub delivery: Delivery,
}

impl Received {
    pub fn from_broker(topic: &str, body: Bytes) -> Self {
        let oversize = Some(body.len()).filter(|size| *size > LARGEST_MESSAGE);
        let body = if oversize.is_some() { Bytes::copy_from_slice(&body[..1_024]) } else { body };
        Self { body, oversize, topic: Some(topic.to_owned()), arrival: Some(wall_clock()), ..Self::default() }
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        let headers: usize = self.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        self.body.len() + self.topic.as_ref().map_or(0, String::len) + self.media_type.len() + headers
    }
}
