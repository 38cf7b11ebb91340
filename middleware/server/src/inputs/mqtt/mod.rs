//! Receiving from MQTT, at QoS 1 and in a session that outlasts the connection.

mod queue;
mod reader;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::mpsc;
use tokio::task::{JoinSet, block_in_place, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::loss::Loss;
use super::source::{BATCH, Source, Trouble};
use crate::brokers::mqtt::{self, Client, Event, Session};
use crate::config::Broker;
use crate::inputs::Inputs;
use queue::{BrokerQueue, GRACE};
use reader::{News, PATIENCE, Reader, Receipt};

/// One source's subscription, across its connections.
pub(super) struct Subscriber<'a> {
    inputs: &'a Arc<Inputs>,
    source: &'a Arc<Source>,
    broker: &'a Broker,
    topic: &'a str,
    /// The messages that were stored after their connection had ended. The broker sends them again.
    /// It holds no more than there are packet ids.
    unacknowledged: HashSet<Receipt>,
}

impl<'a> Subscriber<'a> {
    pub fn new(inputs: &'a Arc<Inputs>, source: &'a Arc<Source>, broker: &'a Broker, topic: &'a str) -> Self {
        Self { inputs, source, broker, topic, unacknowledged: HashSet::new() }
    }

    /// Runs one connection, until it fails or the source is stopped.
    pub async fn receive(&mut self, configured_id: Option<&str>) -> Result<(), Trouble> {
        let (inputs, source) = (self.inputs.clone(), self.source.clone());
        // Under an id that is not ours alone, the broker may have a session with other subscriptions.
        if let Some(id) = configured_id.filter(|_| !source.continuity.has_subscribed()) {
            end_session(self.broker, id).await.map_err(Trouble::Broker)?;
        }
        let id = configured_id.unwrap_or(&source.session);
        let (client, mut connection) =
            mqtt::open(self.broker, id, Session::Persistent).map_err(Trouble::Broker)?;
        // Even a broker that still has the session may have lost the subscription.
        client.subscribe(self.topic).map_err(Trouble::Own)?;
        let answer = connection.next().await.map_err(Trouble::Broker)?;
        let has_session = matches!(answer, Event::Connected { has_session: true });
        if !has_session {
            self.unacknowledged.clear();
        }
        block_in_place(|| {
            source.continuity.handle_connected(&inputs.driver, (!has_session).then_some(Loss::Session))
        });

        let report = move |loss| {
            if let Some(detail) = source.continuity.describe(&loss) {
                let (inputs, source) = (inputs.clone(), source.clone());
                spawn_blocking(move || source.continuity.announce_loss(&inputs.driver, &detail));
            }
        };
        let queue = BrokerQueue::new(self.broker.queue_size, has_session, Instant::now());
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let mut reader = JoinSet::new();
        reader.spawn(Reader::new(client.clone(), queue, sender, report).run(connection));

        let (mut news, mut is_stopping) = (Vec::new(), false);
        loop {
            tokio::select! {
                biased;
                () = self.source.stopped(), if !is_stopping => {
                    is_stopping = true;
                    receiver.close();
                }
                count = receiver.recv_many(&mut news, BATCH) => match count {
                    0 => break,
                    _ => self.take(&client, std::mem::take(&mut news)).await?,
                },
            }
        }
        if is_stopping {
            // An acknowledgement that the broker has not read would make it repeat a stored message.
            client.probe().await;
            client.disconnect();
        }
        match reader.join_next().await {
            _ if is_stopping => Ok(()),
            Some(Ok(trouble)) => Err(trouble),
            _ => Err(Trouble::Own("its connection has failed".to_owned())),
        }
    }

    /// Stores the messages among `news`, and then acknowledges them.
    async fn take(&mut self, client: &Client, news: Vec<News>) -> Result<(), Trouble> {
        let (inputs, source) = (self.inputs, self.source);
        let (mut batch, mut receipts, mut room) = (Vec::new(), Vec::new(), Vec::new());
        let (mut subscribed, mut has_caught_up, mut has_qos_0) = (None, false, false);
        for one in news {
            match one {
                News::Subscribed { is_at_least_once, may_have_queue } => {
                    subscribed = Some((is_at_least_once, may_have_queue));
                }
                News::CaughtUp => has_caught_up = true,
                News::Message(message, receipt, taken) => {
                    has_qos_0 |= receipt.is_none() && message.arrival.is_some();
                    if !receipt.is_some_and(|receipt| self.unacknowledged.remove(&receipt)) {
                        batch.push(*message);
                    }
                    receipts.extend(receipt);
                    room.push(taken);
                }
            }
        }
        if has_qos_0 {
            block_in_place(|| source.continuity.handle_qos_0(&inputs.driver));
        }
        if !batch.is_empty() {
            // A pause does not slow QoS 0 messages, and only fills our buffer.
            source.store(inputs, &batch, has_qos_0).await?;
        }
        self.unacknowledged.extend(receipts.into_iter().filter(|one| !client.acknowledge(one.packet_id)));
        if let Some((is_at_least_once, may_have_queue)) = subscribed {
            let weakness = (!is_at_least_once).then_some(Loss::GrantedQos0);
            let detail = block_in_place(|| source.continuity.handle_subscribed(&inputs.driver, weakness))?;
            // What is published once the source is up must not be taken for the queue.
            if may_have_queue {
                sleep(GRACE).await;
            }
            source.work(inputs, detail.as_deref());
        }
        if has_caught_up {
            source.continuity.handle_caught_up();
        }
        Ok(())
    }
}

/// Makes the broker forget a session, by replacing it with a clean one.
pub(super) async fn end_session(broker: &Broker, client_id: &str) -> Result<(), String> {
    let (client, mut connection) = mqtt::open(broker, client_id, Session::Clean)?;
    let ending = async {
        connection.next().await?;
        client.disconnect();
        while connection.next().await.is_ok() {}
        Ok(())
    };
    timeout(PATIENCE, ending).await.unwrap_or_else(|_| Err("the broker does not answer".to_owned()))
}
