//! One client for MQTT 3.1.1 and MQTT 5, for which the library has a crate each.

use std::sync::Arc;

use axum::body::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use {rumqttc as v3, rumqttc_v5 as v5};

use super::KEEP_ALIVE;
use crate::advice::with_advice;
use crate::config::{Broker, MqttVersion};

/// The protocol's own limit. A packet over the client's limit would break the connection on every attempt.
const LARGEST_PACKET: usize = 268_435_460;
/// How many messages an MQTT 5 broker may send before one is acknowledged. These take no room in its queue.
const RECEIVE_MAXIMUM: u16 = 4_096;
/// By default each acknowledgement would cost a system call and a TCP segment.
const PACKETS_PER_WRITE: usize = 256;
/// A filter that is never subscribed to.
const UNUSED_FILTER: &str = "eventloom/probe";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Session {
    /// A clean session. It replaces any that the broker has for the id, and ends with the connection.
    Clean,
    /// The broker queues its messages between connections.
    Persistent,
}

/// Makes requests. The caller bounds how many are under way.
#[derive(Clone)]
pub(crate) enum Client {
    V3(v3::AsyncClient),
    V5(v5::AsyncClient),
}

/// Does the work of a [`Client`], and answers pings, for as long as it is polled. Drop it after an error.
pub(crate) enum Connection {
    V3(Box<v3::EventLoop>),
    V5(Box<v5::EventLoop>),
}

/// What has been read or written, in that order.
pub(crate) enum Event {
    Connected { has_session: bool },
    Subscribed { is_at_least_once: bool },
    SubscriptionRefused(String),
    Message(Publish),
    AcknowledgementSent,
    ProbeSent,
    ProbeAnswered,
}

pub(crate) struct Publish {
    pub topic: Bytes,
    pub payload: Bytes,
    pub is_retained: bool,
    /// The id with which to acknowledge the message. None at QoS 0.
    pub packet_id: Option<u16>,
    /// MQTT 5 only, like the properties.
    pub content_type: Option<String>,
    pub user_properties: Vec<(String, String)>,
}

/// Evaluates the same expression for either version, with `$api` as that version's crate.
macro_rules! either {
    ($value:expr, $inner:ident $(, $api:ident)? => $body:expr) => {
        match $value {
            Self::V3($inner) => {
                $(use v3 as $api;)?
                $body
            }
            Self::V5($inner) => {
                $(use v5 as $api;)?
                $body
            }
        }
    };
}

/// The options that both versions have.
macro_rules! options {
    ($api:ident, $broker:expr, $id:expr, $session:expr) => {{
        let tls = $broker.tls.clone().map($api::TlsConfiguration::Rustls);
        let tcp = || $api::MqttOptions::new($id, $api::Broker::tcp($broker.host.as_str(), $broker.port));
        let options = match (&$broker.websocket, tls) {
            (Some(url), Some(tls)) => $api::MqttOptions::websocket_with_tls_config($id, url, tls),
            (Some(url), None) => $api::Broker::websocket(url).map(|at| $api::MqttOptions::new($id, at)),
            (None, Some(tls)) => Ok(tcp().set_transport($api::Transport::tls_with_config(tls)).clone()),
            (None, None) => Ok(tcp()),
        };
        let mut options = options.map_err(|error| error.to_string())?;
        options.set_keep_alive(KEEP_ALIVE).set_ack_mode($api::AckMode::Manual);
        options.set_max_request_batch(PACKETS_PER_WRITE);
        if $session == Session::Persistent {
            options.set_session_mode($api::SessionMode::Persistent);
        }
        match ($broker.username.as_deref(), &$broker.password) {
            (None, None) => {}
            (Some(name), None) => _ = options.set_username(name),
            (name, Some(password)) => {
                options.set_credentials(name.unwrap_or_default(), password.expose().to_owned());
            }
        }
        options
    }};
}

/// A random client id for a clean session. A broker need not take an id of more than 23 bytes.
pub(crate) fn random_id() -> String {
    format!("evloom{:016x}", crate::random())
}

/// Prepares a connection, which is made when it is first polled. The broker ends any other with the same id.
pub(crate) fn open(broker: &Broker, id: &str, session: Session) -> Result<(Client, Connection), String> {
    // The broker sends more only once it has our acknowledgements, so they must not wait to fill a segment.
    let mut network = v3::NetworkOptions::new();
    network.set_tcp_nodelay(true);
    match broker.version {
        MqttVersion::V3 => {
            let mut options = options!(v3, broker, id, session);
            options.set_max_packet_size(LARGEST_PACKET, LARGEST_PACKET);
            let (client, mut events) = v3::AsyncClient::builder(options).unbounded().build();
            events.set_network_options(network);
            Ok((Client::V3(client), Connection::V3(events.into())))
        }
        MqttVersion::V5 => {
            let mut options = options!(v5, broker, id, session);
            options.set_unlimited_incoming_packet_size().set_receive_maximum(Some(RECEIVE_MAXIMUM));
            options.set_network_options(network);
            if session == Session::Persistent {
                options.set_session_store_arc(Arc::new(NothingInFlight));
            }
            let (client, events) = v5::AsyncClient::builder(options).unbounded().build();
            Ok((Client::V5(client), Connection::V5(events.into())))
        }
    }
}

/// A request fails only once the connection has ended, which [`Connection::next`] reports.
impl Client {
    /// Subscribes at QoS 1.
    pub fn subscribe(&self, filter: &str) -> Result<(), String> {
        either!(self, client, api => {
            client.try_subscribe(filter, api::QoS::AtLeastOnce).map_err(|error| error.to_string())
        })
    }

    /// Acknowledges a message. False if the connection has ended, so that the broker will send the message again.
    pub fn acknowledge(&self, packet_id: u16) -> bool {
        match self {
            Self::V3(client) => {
                client.try_manual_ack(v3::ManualAck::PubAck(v3::PubAck::new(packet_id))).is_ok()
            }
            Self::V5(client) => {
                client.try_manual_ack(v5::ManualAck::PubAck(v5::PubAck::new(packet_id, None))).is_ok()
            }
        }
    }

    /// Sends a request that changes nothing. Its answer shows that the broker has handled all before it, and
    /// can be awaited. A ping would do, but the library sends those only by its own timer.
    pub fn probe(&self) -> BoxFuture<'static, ()> {
        either!(self, client => {
            let answer = client.try_unsubscribe_tracked(UNUSED_FILTER);
            async move {
                if let Ok(answer) = answer {
                    _ = answer.wait_async().await;
                }
            }
            .boxed()
        })
    }

    /// Sends a message at QoS 1. The future gives the broker's verdict, or None if the connection has ended.
    pub fn publish(
        &self,
        topic: &str,
        body: String,
        media_type: &str,
    ) -> BoxFuture<'static, Option<Result<(), String>>> {
        match self {
            Self::V3(client) => {
                let receipt = client.try_publish_tracked(topic, body, v3::PublishOptions::at_least_once());
                async move { receipt.ok()?.wait_completion_async().await.ok().map(Ok) }.boxed()
            }
            Self::V5(client) => {
                let properties =
                    v5::PublishProperties { content_type: Some(media_type.to_owned()), ..Default::default() };
                let options = v5::PublishOptions::at_least_once().properties(properties);
                let receipt = client.try_publish_tracked(topic, body, options);
                async move {
                    match receipt.ok()?.wait_completion_async().await {
                        Err(v5::PublishNoticeError::V5PubAck(why)) => {
                            Some(Err(format!("the broker refuses the message: {why:?}")))
                        }
                        outcome => outcome.ok().map(Ok),
                    }
                }
                .boxed()
            }
        }
    }

    pub fn disconnect(&self) {
        either!(self, client => _ = client.try_disconnect())
    }
}

impl Connection {
    /// Waits for the next event. The first event is [`Event::Connected`].
    pub async fn next(&mut self) -> Result<Event, String> {
        loop {
            return Ok(either!(&mut *self, events, api => {
                match events.poll().await.map_err(with_advice)? {
                    api::Event::Incoming(api::Packet::ConnAck(answer)) => {
                        Event::Connected { has_session: answer.session_present }
                    }
                    api::Event::Incoming(api::Packet::SubAck(answer)) => match answer.return_codes[..] {
                        [api::SubscribeReasonCode::Success(qos)] => {
                            Event::Subscribed { is_at_least_once: qos != api::QoS::AtMostOnce }
                        }
                        _ => Event::SubscriptionRefused(format!("{:?}", answer.return_codes)),
                    },
                    api::Event::Incoming(api::Packet::Publish(publish)) => Event::Message(publish.into()),
                    api::Event::Incoming(api::Packet::UnsubAck(_)) => Event::ProbeAnswered,
                    api::Event::Outgoing(api::Outgoing::Unsubscribe(_)) => Event::ProbeSent,
                    api::Event::Outgoing(api::Outgoing::PubAck(_)) => Event::AcknowledgementSent,
                    _ => continue,
                }
            }));
        }
    }
}

impl From<v3::Publish> for Publish {
    fn from(v3::Publish { topic, payload, retain, qos, pkid, .. }: v3::Publish) -> Self {
        let packet_id = (qos != v3::QoS::AtMostOnce).then_some(pkid);
        Self {
            topic,
            payload,
            is_retained: retain,
            packet_id,
            content_type: None,
            user_properties: Vec::new(),
        }
    }
}

impl From<v5::Publish> for Publish {
    fn from(v5::Publish { topic, payload, retain, qos, pkid, properties, .. }: v5::Publish) -> Self {
        let v5::PublishProperties { content_type, user_properties, .. } = properties.unwrap_or_default();
        let packet_id = (qos != v5::QoS::AtMostOnce).then_some(pkid);
        Self { topic, payload, is_retained: retain, packet_id, content_type, user_properties }
    }
}

/// Our side of a persistent MQTT 5 session, without which the library would not resume one. That side holds
/// only what was published, or received at QoS 2, so for a source it is always empty.
#[derive(Debug)]
struct NothingInFlight;

type Stored<'a, T> = BoxFuture<'a, Result<T, v5::SessionStoreError>>;

impl v5::SessionStore for NothingInFlight {
    fn load<'a>(&'a self, key: &'a v5::SessionStoreKey) -> Stored<'a, Option<v5::PersistedSession>> {
        let session = v5::PersistedSession {
            format_version: 1,
            client_id: key.client_id().to_owned(),
            clean_start: false,
            session_expiry_interval: Some(u32::MAX),
            outgoing_inflight_upper_limit: None,
            ack_mode: v5::PersistedAckMode::Manual,
            last_pkid: 0,
            last_puback: 0,
            replay: Vec::new(),
            incoming_qos2: Vec::new(),
        };
        async { Ok(Some(session)) }.boxed()
    }

    fn save<'a>(&'a self, _: &'a v5::SessionStoreKey, _: &'a v5::PersistedSession) -> Stored<'a, ()> {
        async { Ok(()) }.boxed()
    }

    fn clear<'a>(&'a self, _: &'a v5::SessionStoreKey) -> Stored<'a, ()> {
        async { Ok(()) }.boxed()
    }
}
