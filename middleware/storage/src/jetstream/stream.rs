//! The calls on one JetStream stream.
//!
//! They are plain requests with async-nats's types. Its own calls bring their own time limits, and go on
//! holding a permit for each publication that was given up.

use std::io::{self, ErrorKind};
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::{ClusterInfo, Info, RawMessage};
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{Client, HeaderMap, Message, Request, RequestErrorKind, StatusCode, Subject};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::StreamExt;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::retry::{once, persist};
use crate::broker::Span;

/// The timeout of a call that is not retried.
pub const BRIEFLY: Duration = Duration::from_millis(500);
const PURGING: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Stream {
    client: Client,
    pub name: String,
    /// The subject that the stream stores. It may end in a wildcard.
    pub subject: Subject,
    direct: Subject,
}

/// JetStream's own refusal, where the caller must tell one from another.
pub type Answer<T> = Result<T, jetstream::Error>;

impl Stream {
    pub fn new(client: &Client, name: String, subject: String) -> Self {
        let direct = format!("$JS.API.DIRECT.GET.{name}").into();
        Self { client: client.clone(), name, subject: subject.into(), direct }
    }

    /// Fails while disconnected. Otherwise the client would queue requests, and deliver many stale ones on
    /// reconnecting.
    fn check_connection(&self) -> io::Result<()> {
        match self.client.connection_state() {
            State::Connected => Ok(()),
            _ => Err(io::Error::new(ErrorKind::NotConnected, "there is no connection to the broker")),
        }
    }

    fn leaderless(&self) -> io::Error {
        io::Error::other(format!("the stream {} has no leader", self.name))
    }

    fn api(&self, verb: &str) -> Subject {
        format!("$JS.API.STREAM.{verb}.{}", self.name).into()
    }

    async fn request(&self, subject: Subject, request: Request) -> io::Result<Message> {
        self.check_connection()?;
        self.client.send_request(subject, request.timeout(None)).await.map_err(|error| match error.kind() {
            RequestErrorKind::NoResponders => self.leaderless(),
            RequestErrorKind::InvalidSubject | RequestErrorKind::MaxPayloadExceeded => {
                io::Error::new(ErrorKind::InvalidInput, error)
            }
            _ => io::Error::other(error),
        })
    }

    /// A call of JetStream's API.
    pub async fn call<T: DeserializeOwned>(&self, verb: &str, body: &Value) -> io::Result<Answer<T>> {
        answer(&self.request(self.api(verb), Request::new().payload(body.to_string().into())).await?)
    }

    pub async fn publish(
        &self,
        subject: Subject,
        headers: Option<HeaderMap>,
        payload: Bytes,
    ) -> io::Result<Answer<u64>> {
        #[derive(Deserialize)]
        struct Acknowledgement {
            #[serde(default)]
            seq: u64,
            error: Option<jetstream::Error>,
        }
        let request = Request { headers, payload: Some(payload), ..Request::new() };
        match serde_json::from_slice(&self.request(subject, request).await?.payload)? {
            Acknowledgement { error: Some(error), .. } => Ok(Err(error)),
            Acknowledgement { seq: 0, .. } => {
                Err(io::Error::other("the broker gave the message no position"))
            }
            Acknowledgement { seq, .. } => Ok(Ok(seq)),
        }
    }

    /// Appends a message. Without an id among the headers, it may be stored more than once.
    pub async fn add(
        &self,
        headers: Option<HeaderMap>,
        payload: Bytes,
        patience: Duration,
    ) -> io::Result<u64> {
        persist(patience, |_| async {
            let answer = self.publish(self.subject.clone(), headers.clone(), payload.clone()).await?;
            answer.map_err(io::Error::other)
        })
        .await
    }

    pub async fn span(&self) -> io::Result<Span> {
        once(BRIEFLY, self.leaders_span()).await
    }

    /// Asks the leader for the stream's span. A replica answers too, with what it has, if there is no leader or if it
    /// has just been restarted. So this listens past the first answer.
    pub async fn leaders_span(&self) -> io::Result<Span> {
        self.check_connection()?;
        let inbox = self.client.new_inbox();
        let mut replies = self.client.subscribe(inbox.clone()).await.map_err(io::Error::other)?;
        let asking = self.client.publish_with_reply(self.api("INFO"), inbox, Bytes::new());
        asking.await.map_err(io::Error::other)?;
        while let Some(reply) = replies.next().await.filter(|reply| reply.status.is_none()) {
            let Info { config, cluster, state, .. } = answer(&reply)?.map_err(io::Error::other)?;
            if config.num_replicas == 1 || cluster.is_some_and(|group| is_from_leader(&group)) {
                let (last, bytes) = (state.last_sequence, state.bytes);
                return Ok(Span {
                    first: if state.messages == 0 { last + 1 } else { state.first_sequence },
                    last,
                    bytes,
                });
            }
        }
        Err(self.leaderless())
    }

    /// Fetches a message from any replica, so None may only mean that the replica lags.
    pub async fn replicas_message(&self, position: u64) -> io::Result<Option<Bytes>> {
        let request = Request::new().payload(format!(r#"{{"seq":{position}}}"#).into());
        let reply = self.request(self.direct.clone(), request).await?;
        match reply.status {
            None | Some(StatusCode::OK) => Ok(Some(reply.payload)),
            Some(StatusCode::NOT_FOUND) => Ok(None),
            Some(status) => Err(io::Error::other(format!(
                "the broker says {status} {}",
                reply.description.unwrap_or_default()
            ))),
        }
    }

    pub async fn leaders_message(&self, which: &Value) -> io::Result<Option<(u64, Bytes)>> {
        #[derive(Deserialize)]
        struct Found {
            message: RawMessage,
        }
        match self.call("MSG.GET", which).await? {
            Ok(Found { message }) => {
                let payload = BASE64_STANDARD.decode(message.payload).map_err(io::Error::other)?;
                Ok(Some((message.sequence, payload.into())))
            }
            Err(error) if error.error_code() == ErrorCode::NO_MESSAGE_FOUND => Ok(None),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    /// Fetches a message. `NotFound` only if the leader's span begins after its position.
    pub async fn message(&self, position: u64, patience: Duration) -> io::Result<Bytes> {
        persist(patience, |earlier| async move {
            // A replica is seldom more than a moment behind, and its answer is far cheaper than the leader's.
            let found = match earlier % 3 {
                0 | 1 => self.replicas_message(position).await?,
                _ => Box::pin(self.unless_purged(position)).await?,
            };
            found.ok_or_else(|| {
                io::Error::other(format!("{} does not yet hold message {position}", self.name))
            })
        })
        .await
    }

    async fn unless_purged(&self, position: u64) -> io::Result<Option<Bytes>> {
        if position < self.leaders_span().await?.first {
            let cause = format!("message {position} of {} has been purged", self.name);
            return Err(io::Error::new(ErrorKind::NotFound, cause));
        }
        Ok(self.leaders_message(&json!({"seq": position})).await?.map(|(_, payload)| payload))
    }

    pub async fn purge(&self, before: u64) -> io::Result<()> {
        persist(PURGING, |_| async {
            // The broker takes 0 and 1 to mean everything, and would skip ahead to a position past the end.
            let span = self.leaders_span().await?;
            let before = before.min(span.last + 1);
            if before > span.first {
                self.call::<IgnoredAny>("PURGE", &json!({"seq": before})).await?.map_err(io::Error::other)?;
            }
            Ok(())
        })
        .await
    }
}

fn answer<T: DeserializeOwned>(reply: &Message) -> io::Result<Answer<T>> {
    Ok(match serde_json::from_slice(&reply.payload)? {
        Response::Ok(value) => Ok(value),
        Response::Err { error } => Err(error),
    })
}

/// A server lists every replica but itself.
fn is_from_leader(group: &ClusterInfo) -> bool {
    group.leader.as_ref().is_some_and(|leader| group.replicas.iter().all(|other| other.name != *leader))
}
