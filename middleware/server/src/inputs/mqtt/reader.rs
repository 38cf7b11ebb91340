//! Reading a connection without ever waiting for the disk, so that its pings are answered.

use std::sync::Arc;
use std::time::{Duration, Instant};

use eventloom_model::fingerprint;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout_at;

use super::queue::BrokerQueue;
use crate::brokers::mqtt::{Client, Connection, Event, Publish};
use crate::inputs::loss::Loss;
use crate::inputs::received::Received;
use crate::inputs::source::Trouble;

/// How long a broker gets to confirm the subscription.
pub(super) const PATIENCE: Duration = Duration::from_secs(15);
/// The buffer for messages that wait to be stored, in bytes. QoS 0 and QoS 1 each have this much.
const BUFFER: usize = 32 << 20;
/// What a waiting message takes beside its topic and payload.
const OVERHEAD: usize = 256;

pub(super) enum News {
    Subscribed {
        is_at_least_once: bool,
        may_have_queue: bool,
    },
    /// A message, with the buffer space that it holds.
    Message(Box<Received>, Option<Receipt>, OwnedSemaphorePermit),
    /// The messages that had waited at the broker have all come.
    CaughtUp,
}

/// Identifies a QoS 1 message until it is acknowledged.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Receipt {
    pub packet_id: u16,
    payload: u64,
}

pub(super) struct Reader<F> {
    client: Client,
    queue: BrokerQueue,
    news: UnboundedSender<News>,
    at_most_once: Arc<Semaphore>,
    at_least_once: Arc<Semaphore>,
    /// It must not block.
    report: F,
}

impl<F: FnMut(Loss)> Reader<F> {
    pub fn new(client: Client, queue: BrokerQueue, news: UnboundedSender<News>, report: F) -> Self {
        let room = || Arc::new(Semaphore::new(BUFFER));
        Self { client, queue, news, at_most_once: room(), at_least_once: room(), report }
    }

    /// Reads until the connection ends, and returns the reason.
    pub async fn run(mut self, mut connection: Connection) -> Trouble {
        let mut deadline = Some(tokio::time::Instant::now() + PATIENCE);
        loop {
            let event = match deadline {
                Some(deadline) => (timeout_at(deadline, connection.next()).await)
                    .unwrap_or_else(|_| Err("the broker does not confirm the subscription".to_owned())),
                None => connection.next().await,
            };
            match event {
                Err(why) => return Trouble::Broker(why),
                Ok(Event::SubscriptionRefused(code)) => {
                    return Trouble::Own(format!(
                        "the broker refuses the subscription {code}; check its access rules"
                    ));
                }
                Ok(Event::Subscribed { is_at_least_once }) => {
                    deadline = None;
                    let may_have_queue = self.queue.handle_subscribed(Instant::now());
                    _ = self.news.send(News::Subscribed { is_at_least_once, may_have_queue });
                    self.take_answer();
                }
                Ok(Event::Message(publish)) => self.take_message(publish).await,
                Ok(Event::AcknowledgementSent) => self.queue.handle_acknowledgement(Instant::now()),
                Ok(Event::ProbeSent) => self.queue.handle_probe_sent(),
                Ok(Event::ProbeAnswered) => self.take_answer(),
                Ok(Event::Connected { .. }) => {}
            }
            if self.queue.poll_probe() {
                drop(self.client.probe());
            }
        }
    }

    fn take_answer(&mut self) {
        let findings = self.queue.handle_answer();
        if findings.may_have_overflowed {
            (self.report)(Loss::QueueFull);
        }
        if findings.has_caught_up {
            _ = self.news.send(News::CaughtUp);
        }
    }

    async fn take_message(&mut self, publish: Publish) {
        let receipt = (publish.packet_id)
            .map(|packet_id| Receipt { packet_id, payload: fingerprint(&publish.payload) as u64 });
        let delivery = match receipt {
            Some(_) => self.queue.handle_message(Instant::now(), publish.is_retained),
            None => self.queue.unacknowledged_delivery(),
        };
        let message = Received { delivery, ..received(publish) };
        let size = (message.size() + OVERHEAD).min(BUFFER) as u32;
        let room = match receipt {
            // The broker's window usually keeps these within the buffer. If not, it sends them again.
            Some(_) => self.at_least_once.clone().acquire_many_owned(size).await.ok(),
            None => self.at_most_once.clone().try_acquire_many_owned(size).ok(),
        };
        match room {
            Some(room) => _ = self.news.send(News::Message(message.into(), receipt, room)),
            None => (self.report)(Loss::BufferFull),
        }
    }
}

fn received(publish: Publish) -> Received {
    // A CloudEvent in binary mode has its attributes as properties, with no prefix.
    let is_event = publish.user_properties.iter().any(|(name, _)| name == "specversion");
    let attribute = |(name, value): (String, String)| (format!("ce-{name}"), value.replace('%', "%25"));
    let mut message = Received {
        media_type: publish.content_type.unwrap_or_default(),
        headers: publish.user_properties.into_iter().filter(|_| is_event).map(attribute).collect(),
        ..Received::from_broker(&String::from_utf8_lossy(&publish.topic), publish.payload)
    };
    message.arrival.take_if(|_| publish.is_retained);
    message
}
