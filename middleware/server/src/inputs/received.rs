//! A message that a source has received, before it is read.

use axum::body::Bytes;
use eventloom_connectors::gzip;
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
        // Damaged gzip stays as it is, and is then set aside as no text.
        let content = gzip::is_packed(&body).then(|| gzip::unpack(&body, LARGEST_MESSAGE).ok()).flatten();
        let body = content.map_or(body, Bytes::from);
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

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::{LARGEST_MESSAGE, Received};

    #[test]
    fn a_message_in_gzip_is_unpacked_up_to_the_limit() {
        let received = |content: &[u8]| {
            let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            packer.write_all(content).unwrap();
            Received::from_broker("in", packer.finish().unwrap().into())
        };
        assert_eq!(received(b"21.5").body, "21.5");
        assert_eq!(received(&vec![b' '; 8 * LARGEST_MESSAGE]).oversize, Some(LARGEST_MESSAGE + 1));
    }
}
