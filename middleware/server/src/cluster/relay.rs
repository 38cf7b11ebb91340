//! Carrying a call from any gateway to the leader, and its reply back, through the broker.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Request};
use axum::response::Response;
use eventloom_storage::broker::Broker;
use futures_util::StreamExt;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::journal::PATIENCE;
use super::mirror::Mirror;
use crate::caller::Caller;

const RETRY_EVERY: Duration = Duration::from_millis(100);
/// Longer than the leader takes for any change.
const LONGEST_CALL: Duration = Duration::from_secs(300);

/// A line of JSON before the body. A body that is too large for one message is in the stream of parts.
#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    head: T,
    headers: Vec<(String, Vec<u8>)>,
    chunks: Vec<u64>,
}

/// The gateway that was called has checked the token, which does not travel.
#[derive(Serialize, Deserialize)]
struct Call {
    method: String,
    uri: String,
    caller: Caller,
}

#[derive(Clone)]
pub(crate) struct Relay {
    broker: Broker,
    mirror: Arc<Mirror>,
}

impl Relay {
    pub(super) fn new(broker: Broker, mirror: Arc<Mirror>) -> Self {
        Self { broker, mirror }
    }

    fn address(&self, claim: u64) -> String {
        format!("steward.{claim}")
    }

    async fn seal(&self, head: impl Serialize, headers: &HeaderMap, body: Bytes) -> io::Result<Bytes> {
        let (broker, headers) = (&self.broker, headers.iter().filter(|(name, _)| *name != AUTHORIZATION));
        let headers = headers.map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect();
        let mut envelope = Envelope { head, headers, chunks: Vec::new() };
        let mut bytes = serde_json::to_vec(&envelope)?;
        if bytes.len() + body.len() < broker.largest() {
            return Ok([&bytes[..], b"\n", &body].concat().into());
        }
        envelope.chunks = broker.store(body, PATIENCE).await?;
        bytes = serde_json::to_vec(&envelope)?;
        bytes.push(b'\n');
        Ok(bytes.into())
    }

    async fn unseal<T: DeserializeOwned>(&self, bytes: Bytes) -> io::Result<(T, HeaderMap, Body)> {
        let end = memchr::memchr(b'\n', &bytes).ok_or(io::ErrorKind::InvalidData)?;
        let Envelope { head, headers, chunks } = serde_json::from_slice(&bytes[..end])?;
        let body = if chunks.is_empty() {
            bytes.slice(end + 1..)
        } else {
            self.broker.load(&chunks, PATIENCE).await?
        };
        let header = |(name, value): (String, Vec<u8>)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
        };
        Ok((head, headers.into_iter().filter_map(header).collect(), body.into()))
    }

    /// Relays a call to the leader. While there is none it waits, for as long as its `patience` lasts. A call that may
    /// have been delivered is never sent again.
    pub async fn send(
        &self,
        call: &Parts,
        caller: Caller,
        body: Bytes,
        patience: Duration,
    ) -> io::Result<Response> {
        let head = Call { method: call.method.to_string(), uri: call.uri.to_string(), caller };
        let (sealed, began) = (self.seal(head, &call.headers, body).await?, Instant::now());
        loop {
            let claim = self.mirror.progress.borrow().leader;
            let address = self.address(claim);
            let reply = tokio::select! {
                reply = self.broker.request(&address, sealed.clone(), LONGEST_CALL) => reply,
                why = self.abandoned(claim, patience) => return Err(io::Error::other(why)),
            };
            match reply {
                Ok(reply) => {
                    let (status, headers, body) = self.unseal::<u16>(reply).await?;
                    let mut response =
                        Response::builder().status(status).body(body).map_err(io::Error::other)?;
                    *response.headers_mut() = headers;
                    return Ok(response);
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                Err(_) if began.elapsed() >= patience => {
                    return Err(io::Error::other("no gateway is the leader"));
                }
                Err(_) => sleep(RETRY_EVERY).await,
            }
        }
    }

    /// Completes once no reply is to be expected from the leader with this claim.
    async fn abandoned(&self, claim: u64, patience: Duration) -> &'static str {
        let mut answered = Instant::now();
        loop {
            if timeout(RETRY_EVERY * 5, self.mirror.until(|progress| progress.leader != claim)).await.is_ok()
            {
                // One that has handed over may still be replying.
                sleep(RETRY_EVERY * 10).await;
                return "the leader changed during the call";
            }
            if self.broker.span().await.is_ok() {
                answered = Instant::now();
            } else if answered.elapsed() >= patience {
                return "the broker does not answer";
            }
        }
    }

    /// Answers the calls that are relayed to the leader with this claim, in a loop.
    pub(super) async fn keep_answering(self, claim: u64, routes: Router) {
        // It fails only if the connection has been closed, and then the lease ends too.
        let Ok(mut calls) = self.broker.subscribe(&self.address(claim)).await else { return };
        while let Some(message) = calls.next().await {
            let (relay, routes) = (self.clone(), routes.clone());
            tokio::spawn(async move {
                let reply = relay.answer(routes, message.payload.clone()).await.unwrap_or_else(|error| {
                    tracing::warn!("a relayed call cannot be answered: {error}");
                    Bytes::new()
                });
                _ = relay.broker.reply(message, reply).await;
            });
        }
    }

    async fn answer(&self, routes: Router, sealed: Bytes) -> io::Result<Bytes> {
        let (Call { method, uri, caller }, headers, body) = self.unseal(sealed).await?;
        let request = Request::builder().method(&*method).uri(uri).extension(caller).body(body);
        let mut request = request.map_err(io::Error::other)?;
        *request.headers_mut() = headers;
        self.mirror.catch_up().await;
        let Ok(response) = TowerToHyperService::new(routes).call(request).await;
        let (head, body) = response.into_parts();
        let body = to_bytes(body, usize::MAX).await.map_err(io::Error::other)?;
        self.seal(head.status.as_u16(), &head.headers, body).await
    }
}
