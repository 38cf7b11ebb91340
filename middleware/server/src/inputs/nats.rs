//! Receiving from core NATS, which neither queues nor repeats a message.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_nats::{ConnectOptions, Event, Message};
use futures_util::StreamExt;
use tokio::sync::mpsc;
use tokio::task::block_in_place;

use super::loss::Loss;
use super::received::Received;
use super::source::{BATCH, Source, Trouble};
use crate::brokers;
use crate::config::Broker;
use crate::inputs::Inputs;

/// How many messages may wait for the disk. The client drops any more, and says so.
const WAITING: usize = 65_536;

/// How long the broker gets to refuse the subscription.
const PATIENCE: Duration = Duration::from_secs(2);

/// Receives on one connection, until it fails.
pub(super) async fn receive(
    inputs: &Arc<Inputs>,
    source: &Source,
    broker: &Broker,
    subject: &str,
) -> Result<Infallible, Trouble> {
    let (sender, mut events) = mpsc::channel(16);
    let (dropper, mut drops) = mpsc::channel(1);
    let options = ConnectOptions::new().no_echo().subscription_capacity(WAITING).max_reconnects(1);
    let options = options.request_timeout(Some(PATIENCE)).event_callback(move |event| {
        match event {
            Event::SlowConsumer(_) => _ = dropper.try_send(()),
            Event::Disconnected | Event::Closed => {
                _ = sender.try_send(Trouble::Broker("the connection was lost".to_owned()))
            }
            Event::ServerError(error) if refuses_source(&error.to_string()) => {
                _ = sender.try_send(Trouble::Own(format!("the broker refuses the subscription: {error}")))
            }
            _ => {}
        }
        async {}
    });
    let client = brokers::nats::connect(broker, options).await.map_err(Trouble::Broker)?;
    let messages =
        client.subscribe(subject.to_owned()).await.map_err(|error| Trouble::Own(error.to_string()))?;
    let mut batches = messages.map(received).ready_chunks(BATCH);
    // Nothing confirms a subscription. But a refusal comes before the answer to a later request, even
    // if that is only that nobody listens.
    tokio::select! {
        _ = client.request(client.new_inbox(), "".into()) => {}
        Some(trouble) = events.recv() => return Err(trouble),
    }
    tokio::task::yield_now().await;
    if let Ok(trouble) = events.try_recv() {
        return Err(trouble);
    }
    block_in_place(|| {
        source.continuity.handle_connected(&inputs.driver, Some(Loss::CoreNats));
        source.continuity.handle_subscribed(&inputs.driver, None)
    })?;
    source.work(inputs, None);
    loop {
        tokio::select! {
            biased;
            Some(()) = drops.recv() => block_in_place(|| source.continuity.report(&inputs.driver, &Loss::BufferFull)),
            Some(batch) = batches.next() => drop(source.store(inputs, &batch, true).await?),
            trouble = events.recv() => return Err(trouble.unwrap_or(Trouble::Broker("the connection has closed".to_owned()))),
        }
    }
}

/// Whether an error refuses the source's subscription. A user who may read only the source's subjects is also refused
/// the inbox for our request, which does no harm.
fn refuses_source(error: &str) -> bool {
    error.contains("ubscription") && !error.contains("\"_INBOX.")
}

fn received(message: Message) -> Received {
    let headers = message.headers.iter().flat_map(|headers| headers.iter());
    let headers = headers
        .filter_map(|(name, values)| Some((name.to_string().to_lowercase(), values.first()?.to_string())));
    let headers: Vec<_> = headers.collect();
    let declared = headers.iter().find(|(name, _)| name == "content-type" || name == "ce-datacontenttype");
    let media_type = declared.map(|(_, value)| value.clone()).unwrap_or_default();
    Received { media_type, headers, ..Received::from_broker(&message.subject, message.payload) }
}
