//! Webhooks, in the form of the Standard Webhooks specification.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use eventloom_model::fingerprint;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Url};
use serde::{Deserialize, Deserializer, de};
use tokio::time::{Instant, timeout_at};

use super::Envelope;
use super::schedule::Call;
use crate::config::{OutboundSection, Secret};
use crate::outbound::{self, Failure};
use crate::wall_clock;

const SHORTEST_KEY: usize = 24;
/// A reply is read so far and for so long, so that its connection can be used again.
const LONGEST_REPLY: usize = 1 << 16;
const REPLY_PATIENCE: Duration = Duration::from_millis(500);

/// A `[signing.NAME]` section.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SigningKey {
    #[serde(deserialize_with = "key")]
    secret: Box<hmac::Key>,
}

pub(super) struct Webhook {
    /// With this, each body is an array of entries in that envelope.
    batches: Option<Envelope>,
    client: Client,
    url: Url,
    key: Option<SigningKey>,
}

fn key<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Box<hmac::Key>, D::Error> {
    let secret = Secret::deserialize(deserializer)?;
    let text = secret.expose().trim();
    match STANDARD.decode(text.strip_prefix("whsec_").unwrap_or(text)) {
        Ok(bytes) if bytes.len() >= SHORTEST_KEY => Ok(Box::new(hmac::Key::new(hmac::HMAC_SHA256, &bytes))),
        _ => Err(de::Error::custom(format!(
            "a signing secret is {SHORTEST_KEY} or more bytes in base64; make one with `openssl rand -base64 32`"
        ))),
    }
}

impl SigningKey {
    fn sign(&self, id: &str, seconds: i64, body: &str) -> String {
        format!(
            "v1,{}",
            STANDARD.encode(hmac::sign(&self.secret, format!("{id}.{seconds}.{body}").as_bytes()))
        )
    }
}

impl Webhook {
    pub fn new(
        url: Url,
        key: Option<SigningKey>,
        batches: Option<Envelope>,
        trusted: &OutboundSection,
    ) -> Result<Self, String> {
        let client = tokio::task::block_in_place(|| outbound::client(&url, trusted).build());
        Ok(Self { batches, client: client.map_err(outbound::cause)?, url, key })
    }

    /// The id, the media type and the body of a call.
    fn content(&self, call: &Call) -> (String, &'static str, String) {
        let Some(envelope) = self.batches else {
            return (call[0].id.clone(), call[0].media_type, call[0].body.clone());
        };
        let (ids, bodies): (Vec<_>, Vec<_>) = call.iter().map(|one| (&*one.id, &*one.body)).unzip();
        let id = format!("{:032x}", fingerprint(ids.join(" ").as_bytes()));
        (id, envelope.media_type(true), format!("[{}]", bodies.join(",")))
    }

    pub async fn send(&self, call: &Call) -> Result<(), Failure> {
        let (id, media_type, body) = self.content(call);
        let seconds = wall_clock().0 / 1_000;
        let mut request = (self.client.post(self.url.clone()))
            .header(CONTENT_TYPE, media_type)
            .header("webhook-id", &id)
            .header("webhook-timestamp", seconds);
        if let Some(key) = &self.key {
            request = request.header("webhook-signature", key.sign(&id, seconds, &body));
        }
        let mut response = request.body(body).send().await.map_err(outbound::cause)?;
        match response.status() {
            status if status.is_success() => {}
            status if status.is_redirection() => {
                return Err(Failure::refused(
                    &response,
                    format!("it answers {status}, which is never followed"),
                ));
            }
            status => return Err(Failure::refused(&response, format!("it answers {status}"))),
        }
        let mut read = 0;
        let deadline = Instant::now() + REPLY_PATIENCE;
        while read < LONGEST_REPLY
            && let Ok(Ok(Some(chunk))) = timeout_at(deadline, response.chunk()).await
        {
            read += chunk.len();
        }
        Ok(())
    }
}
