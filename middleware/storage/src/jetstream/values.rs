//! Values that change only by compare-and-swap, in a key-value bucket.

use std::io;
use std::time::Duration;

use async_nats::HeaderMap;
use async_nats::header::{NATS_EXPECTED_LAST_SEQUENCE, NATS_EXPECTED_LAST_SUBJECT_SEQUENCE};
use async_nats::jetstream::ErrorCode;
use bytes::Bytes;
use serde_json::json;

use super::retry::once;
use super::stream::{BRIEFLY, Stream};

const SWAPPING: Duration = Duration::from_secs(1);
/// The error codes of a lost compare-and-swap. Newer brokers return the second while the winning write is still being
/// replicated.
const OVERTAKEN: [ErrorCode; 2] =
    [ErrorCode::STREAM_WRONG_LAST_SEQUENCE, ErrorCode::STREAM_WRONG_LAST_SEQUENCE_CONSTANT];

pub struct Values(pub Stream);

impl Values {
    /// Reads a key's revision and value from the leader, in one brief attempt.
    pub async fn get(&self, key: &str) -> io::Result<Option<(u64, Bytes)>> {
        once(BRIEFLY, self.0.leaders_message(&json!({"last_by_subj": self.key_subject(key)}))).await
    }

    /// Compare-and-swap. Returns the new revision, or None if the key is no longer at `revision`. With 0, it must not
    /// exist. It does not wait for an election, and after an error the value may or may not have been stored.
    pub async fn swap(&self, key: &str, revision: u64, value: Bytes) -> io::Result<Option<u64>> {
        let (values, subject) = (&self.0, self.key_subject(key));
        // A clustered 2.9 compares a key's revision before it replicates, so two rivals can both pass. The
        // bucket's last revision is compared after. Hence: look, and write only if no key has changed since.
        let swapping = async {
            loop {
                let last = values.leaders_span().await?.last;
                let current = values.leaders_message(&json!({"last_by_subj": subject})).await?;
                if current.map_or(0, |(current, _)| current) != revision {
                    return Ok(None);
                }
                let mut headers = HeaderMap::new();
                headers.insert(NATS_EXPECTED_LAST_SEQUENCE, last.to_string());
                headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, revision.to_string());
                match values.publish(subject.as_str().into(), Some(headers), value.clone()).await? {
                    Ok(revision) => return Ok(Some(revision)),
                    Err(error) if OVERTAKEN.contains(&error.error_code()) => {}
                    Err(error) => return Err(io::Error::other(error)),
                }
            }
        };
        once(SWAPPING, swapping).await
    }

    fn key_subject(&self, key: &str) -> String {
        self.0.subject.replace('>', key)
    }
}
