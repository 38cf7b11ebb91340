//! Receiving from MQTT 3.1.1, at QoS 1 and in a session that outlasts the connection.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use rumqttc::{AckMode, AsyncClient, Event, EventLoop, ManualAck, Packet, QoS, SubscribeReasonCode};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::source::{BATCH, Received, Source, Trouble};
use crate::Driver;
use crate::config::Broker;

/// How long a broker gets to confirm the subscription.
const PATIENCE: Duration = Duration::from_secs(15);

enum News {
    Subscribed,
    Message(Received, Option<ManualAck>),
}

/// One connection, until it fails. The next has a client of its own, so no acknowledgement crosses over.
pub(super) async fn receive(
    driver: &Arc<Driver>,
    source: &Source,
    broker: &Broker,
    topic: &str,
) -> Result<Infallible, Trouble> {
    let mut options = broker.mqtt_options(&source.session).map_err(Trouble::Broker)?;
    options.set_clean_session(false).set_ack_mode(AckMode::Manual);
    // Acknowledgements must not wait for a connection that is itself waiting for us.
    let (client, events) = AsyncClient::builder(options).unbounded().build();
    // Even a broker that still has the session may have lost the subscription.
    client.try_subscribe(topic, QoS::AtLeastOnce).map_err(|error| Trouble::Own(error.to_string()))?;
    let (sender, mut receiver) = mpsc::channel(BATCH);
    let mut connection = JoinSet::new();
    connection.spawn(listen(events, client.clone(), sender));
    let mut news = Vec::new();
    while receiver.recv_many(&mut news, BATCH).await > 0 {
        let (mut batch, mut acks, mut subscribed) = (Vec::new(), Vec::new(), false);
        for one in news.drain(..) {
            match one {
                News::Subscribed => subscribed = true,
                News::Message(message, ack) => {
                    batch.push(message);
                    acks.extend(ack);
                }
            }
        }
        if !batch.is_empty() {
            source.store(driver, &batch, false).await?;
        }
        if subscribed {
            source.work(driver);
        }
        // If one cannot be sent, the connection has ended and the broker will repeat the message.
        acks.into_iter().for_each(|ack| _ = client.try_manual_ack(ack));
    }
    match connection.join_next().await {
        Some(Ok(ended)) => ended,
        _ => Err(Trouble::Own("its connection has failed".to_owned())),
    }
}

/// A task of its own, so that pings are answered while the disk is slow.
async fn listen(
    mut events: EventLoop,
    client: AsyncClient,
    sender: mpsc::Sender<News>,
) -> Result<Infallible, Trouble> {
    let mut deadline = Some(Instant::now() + PATIENCE);
    loop {
        let event = match deadline {
            Some(deadline) => (timeout_at(deadline, events.poll()).await)
                .map_err(|_| Trouble::Broker("it does not confirm the subscription".to_owned()))?,
            None => events.poll().await,
        };
        let news = match event.map_err(|error| Trouble::Broker(error.to_string()))? {
            Event::Incoming(Packet::SubAck(answer))
                if answer.return_codes.contains(&SubscribeReasonCode::Failure) =>
            {
                return Err(Trouble::Own(
                    "the broker refuses the subscription; check its access rules".to_owned(),
                ));
            }
            Event::Incoming(Packet::SubAck(_)) => {
                deadline = None;
                News::Subscribed
            }
            Event::Incoming(Packet::Publish(publish)) => {
                let ack = client.prepare_ack(&publish);
                let mut message =
                    Received::from_broker(&String::from_utf8_lossy(&publish.topic), publish.payload);
                message.arrival.take_if(|_| publish.retain);
                News::Message(message, ack)
            }
            _ => continue,
        };
        _ = sender.send(news).await;
    }
}

/// Else the broker would queue messages for a source that is gone. A clean session replaces the stored one.
pub(super) async fn end_session(broker: &Broker, session: &str) {
    let Ok(options) = broker.mqtt_options(session) else { return };
    let (_client, mut events) = AsyncClient::builder(options).build();
    if !matches!(timeout(PATIENCE, events.poll()).await, Ok(Ok(_))) {
        tracing::warn!(
            session,
            "the session of a deleted source stays at its broker, which cannot be reached"
        );
    }
}
