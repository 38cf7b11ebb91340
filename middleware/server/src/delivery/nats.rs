//! Publishing to NATS.
//!
//! Core NATS acknowledges nothing. But it answers a message that has a reply subject and no
//! listener, and it handles one connection's messages in order. So if a marker that we send to
//! ourselves comes back before any such answer, the message was handed to a listener.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use async_nats::client::PublishErrorKind;
use async_nats::{Client, ConnectOptions, Event, HeaderMap, StatusCode, Subscriber};
use eventloom_model::fingerprint;
use serde_json::Value;
use tokio_stream::StreamExt;

use super::encoder::Message;
use crate::config::Broker;
use crate::outbound::Failure;
use crate::{brokers, lock};

pub(super) struct Nats {
    client: Client,
    subject: String,
    jetstream: bool,
    /// Distinguishes this subscription from all others.
    sender: String,
    inbox: String,
    answers: Subscriber,
    /// The error that the NATS server has reported, such as a subject that we may not use.
    objection: Arc<Mutex<Option<String>>>,
}

impl Nats {
    pub async fn connect(
        broker: &Broker,
        subject: &str,
        jetstream: bool,
        sender: String,
    ) -> Result<Self, String> {
        let objection = Arc::<Mutex<_>>::default();
        let noted = objection.clone();
        let options = ConnectOptions::new().event_callback(move |event| {
            if let Event::ServerError(error) = event {
                *lock(&noted) = Some(error.to_string());
            }
            async {}
        });
        let client = brokers::nats::connect(broker, options).await?;
        let inbox = client.new_inbox();
        let answers = client.subscribe(format!("{inbox}.>")).await.map_err(|error| error.to_string())?;
        Ok(Self { client, subject: subject.to_owned(), jetstream, sender, inbox, answers, objection })
    }

    /// The id for JetStream's deduplication, which drops an id recently seen on any subject, from any sender. So the id
    /// repeats only when the same subscription resends the same body to the same subject.
    fn message_id(&self, message: &Message) -> String {
        let delivery = format!("{}\0{}\0{}", self.sender, self.subject, message.body);
        format!("{}-{:016x}", message.id, fingerprint(delivery.as_bytes()) as u64)
    }

    pub async fn send(&mut self, message: &Message) -> Result<(), Failure> {
        let connections = |client: &Client| client.statistics().connects.load(Ordering::Relaxed);
        let before = connections(&self.client);
        let (reply, marker) = (format!("{}.{}", self.inbox, message.id), format!("{}.marker", self.inbox));
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Msg-Id", self.message_id(message));
        headers.insert("Content-Type", message.media_type);
        let body = message.body.clone().into();
        let sent =
            self.client.publish_with_reply_and_headers(self.subject.clone(), reply.clone(), headers, body);
        sent.await.map_err(|error| Failure {
            is_final: error.kind() == PublishErrorKind::MaxPayloadExceeded,
            ..error.to_string().into()
        })?;
        if !self.jetstream {
            self.client.publish(marker.clone(), "".into()).await.map_err(|error| error.to_string())?;
        }
        loop {
            let answer = self.answers.next().await.ok_or("the connection has closed")?;
            if answer.status == Some(StatusCode::NO_RESPONDERS) {
                return Err(format!("nothing listens on {}", self.subject).into());
            }
            if *answer.subject == *marker {
                break;
            }
            let receipt: Value = serde_json::from_slice(&answer.payload).unwrap_or_default();
            match &receipt["error"]["description"] {
                _ if !self.jetstream || *answer.subject != *reply => {}
                Value::String(why) => return Err(format!("JetStream refuses the message: {why}").into()),
                _ if receipt["seq"].is_u64() => return Ok(()),
                _ => {}
            }
        }
        tokio::task::yield_now().await;
        match lock(&self.objection).take() {
            Some(objection) => Err(objection.into()),
            None if connections(&self.client) != before => Err("the connection was lost".into()),
            None => Ok(()),
        }
    }
}
