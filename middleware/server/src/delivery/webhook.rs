//! Webhooks, in the form of the Standard Webhooks specification.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Client, Response, Url};
use serde::{Deserialize, Deserializer, de};
use tokio::time::{Instant, timeout_at};

use super::alert::one_line;
use crate::config::{OutboundSection, Secret};
use crate::outbound::{self, Failure, patiently};
use crate::wall_clock;

const SHORTEST_KEY: usize = 24;
/// The size and time limits for draining a reply, so that its connection can be reused.
const LONGEST_REPLY: usize = 1 << 16;
const REPLY_PATIENCE: Duration = Duration::from_millis(500);

/// A `[signing.NAME]` section.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SigningKey {
    #[serde(deserialize_with = "key")]
    secret: Box<hmac::Key>,
}

/// A webhook's URL, and what is sent with each call.
pub(super) struct Address {
    pub url: Url,
    pub headers: HeaderMap,
    pub key: Option<SigningKey>,
    /// The secrets in the address, the headers or the body. A reply may quote them.
    pub secrets: Vec<String>,
}

pub(super) struct Webhook {
    client: Client,
    address: Address,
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
    pub fn new(address: Address, trusted: &OutboundSection) -> Result<Self, String> {
        let client = tokio::task::block_in_place(|| outbound::client(&address.url, trusted).build());
        Ok(Self { client: client.map_err(outbound::cause)?, address })
    }

    pub async fn post(&self, id: &str, media_type: &str, body: String) -> Result<(), Failure> {
        let seconds = wall_clock().0 / 1_000;
        let mut request = (self.client.post(self.address.url.clone()))
            .header(CONTENT_TYPE, media_type)
            .headers(self.address.headers.clone())
            .header("webhook-id", id)
            .header("webhook-timestamp", seconds);
        if let Some(key) = &self.address.key {
            request = request.header("webhook-signature", key.sign(id, seconds, &body));
        }
        let mut response =
            patiently(async { request.body(body).send().await.map_err(outbound::cause) }).await?;
        let (status, reply) = (response.status(), read_reply(&mut response).await);
        if status.is_success() {
            return Ok(());
        }
        let mut failure = Failure::refused(&response, format!("the receiver answers {status}"));
        if status.is_redirection() {
            failure.why += ", and redirects are not followed";
        } else if failure.is_final && !reply.is_empty() {
            let reply = String::from_utf8_lossy(&reply).into_owned();
            let reply =
                self.address.secrets.iter().fold(reply, |reply, secret| reply.replace(secret, "(hidden)"));
            failure.why = format!("{}: {}", failure.why, one_line(reply.trim()));
        }
        Err(failure)
    }
}

async fn read_reply(response: &mut Response) -> Vec<u8> {
    let (mut reply, deadline) = (Vec::new(), Instant::now() + REPLY_PATIENCE);
    while reply.len() < LONGEST_REPLY
        && let Ok(Ok(Some(chunk))) = timeout_at(deadline, response.chunk()).await
    {
        reply.extend_from_slice(&chunk);
    }
    reply
}
