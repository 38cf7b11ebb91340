//! A message that a source has received, before it is read.

use axum::body::Bytes;
use eventloom_connectors::gzip;
use eventloom_model::Timestamp;

use crate::wall_clock;

/// The size limit of a message from a broker, in bytes.
const LARGEST_MESSAGE: usize = 1 << 20;

/// How a message was delivered.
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
    /// The kind of fault and the reason, if it cannot be read at all. Its body is then only its start.
    pub refusal: Option<(&'static str, String)>,
    pub topic: Option<String>,
    pub media_type: String,
    pub headers: Vec<(String, String)>,
    /// None for a retained message, which may be of any age.
    pub arrival: Option<Timestamp>,
    pub delivery: Delivery,
}

impl Received {
    pub fn from_broker(topic: &str, body: Bytes) -> Self {
        let content = if gzip::is_packed(&body) {
            gzip::unpack(&body, LARGEST_MESSAGE).map(Bytes::from)
        } else {
            Ok(body.clone())
        };
        let start = |bytes: &[u8]| Bytes::copy_from_slice(&bytes[..bytes.len().min(1_024)]);
        let (body, refusal) = match content {
            Ok(content) if content.len() <= LARGEST_MESSAGE => (content, None),
            Ok(content) => {
                let reason = format!("the message has over {LARGEST_MESSAGE} bytes; send it in parts");
                (start(&content), Some(("message too large", reason)))
            }
            Err(error) => (start(&body), Some(("unreadable message", error.cause))),
        };
        Self { body, refusal, topic: Some(topic.to_owned()), arrival: Some(wall_clock()), ..Self::default() }
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        let headers: usize = self.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        self.body.len() + self.topic.as_ref().map_or(0, String::len) + self.media_type.len() + headers
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::{LARGEST_MESSAGE, Received};

    #[test]
    fn a_message_in_gzip_is_unpacked_up_to_the_limit() {
        let packed = |content: &[u8]| {
            let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            packer.write_all(content).unwrap();
            packer.finish().unwrap()
        };
        let received = |body: &[u8]| Received::from_broker("in", body.to_vec().into());
        assert_eq!(received(&packed(b"21.5")).body, "21.5");
        let bomb = packed(&vec![b' '; 8 * LARGEST_MESSAGE]);
        assert_eq!(received(&bomb).refusal.unwrap().0, "message too large");
        assert!(received(&packed(b"21.5")[..12]).refusal.unwrap().1.contains("cut off"));
    }
}
