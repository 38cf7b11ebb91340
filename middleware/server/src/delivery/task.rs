//! Delivering one subscription: in order, and again until it is accepted.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use eventloom_model::Timestamp;
use eventloom_retry::Policy;
use metrics::counter;
use tokio::task::{block_in_place, spawn_blocking};

use super::encoder::Message;
use super::sink::{Destination, Sink};
use super::{EntryEncoder, Subscription};
use crate::brokers::{BrokerUser, configured_client_id};
use crate::delivery::OutputSwitch;
use crate::outbound::Failure;
use crate::views::Streams;
use crate::worker::Driver;
use crate::{Config, Stream, lock, wall_clock};

const PAGE: usize = 256;
const RETRYING: Policy = Policy { first: Duration::from_millis(200), longest: Duration::from_secs(30) };
/// So many failures in a row cause a notice.
const TOLERATED: u32 = 5;
pub(super) const FAILING: &str = "subscription_failing";

#[derive(Clone, Default)]
pub(super) struct Progress {
    /// All up to here has been delivered, filtered out or missed.
    pub cursor: u64,
    /// How many entries were dropped by retention before their turn.
    pub missed: u64,
    /// How many messages of the page in hand are still to be sent.
    pub waiting: usize,
    /// Whether anything has been sent since the cursor was last stored.
    pub has_sent: bool,
    /// In a row.
    pub failures: u32,
    pub last_error: Option<(Timestamp, String)>,
}

pub(super) struct DeliveryTask {
    pub name: String,
    pub instance: u64,
    pub subscription: Subscription,
    pub driver: Arc<Driver>,
    pub streams: Arc<Streams>,
    pub switch: Arc<OutputSwitch>,
    pub config: Arc<Config>,
    pub progress: Arc<Mutex<Progress>>,
}

/// What has been announced since the last delivery. Each trouble is announced once.
#[derive(Default)]
struct Told {
    failing: bool,
    behind: bool,
    no_stream: bool,
}

struct Batch {
    messages: Vec<Message>,
    next: u64,
    missed: u64,
}

impl DeliveryTask {
    pub async fn run(self) {
        let encoder = match self.subscription.encoder() {
            Ok(encoder) => Arc::new(encoder),
            Err(error) => return self.announce(FAILING, &format!("nothing is sent: {error}")),
        };
        let (mut news, mut sink, mut told) = (self.streams.watch(), None, Told::default());
        loop {
            news.mark_unchanged();
            let before = self.progress().cursor;
            if self.switch.is_on()
                && let Some(batch) = self.fetch(&encoder, before, &mut told).await
            {
                match self.deliver(&batch, &mut sink, &mut told).await {
                    Ok(()) if self.progress().cursor == before => {}
                    Ok(()) => continue,
                    Err(failure) => {
                        sink = None;
                        tokio::time::sleep(self.fail(&batch, failure, &mut told)).await;
                        continue;
                    }
                }
            }
            _ = news.changed().await;
        }
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        lock(&self.progress)
    }

    fn announce(&self, kind: &str, detail: &str) {
        block_in_place(|| self.driver.announce(kind, &self.name, detail));
    }

    async fn fetch(&self, encoder: &Arc<EntryEncoder>, after: u64, told: &mut Told) -> Option<Batch> {
        let (streams, encoder, stream) =
            (self.streams.clone(), encoder.clone(), self.subscription.stream.clone());
        let read = spawn_blocking(move || {
            let page = streams.read(&stream, after, PAGE)?;
            let messages = page.entries.iter().filter_map(|(cursor, entry)| encoder.message(*cursor, entry));
            Some(Batch { messages: messages.collect(), next: page.next, missed: page.missed })
        });
        let stream = &self.subscription.stream;
        let Some(batch) = read.await.ok()? else {
            // A later request of this name counts from the start. Readings have places in the one log.
            if !matches!(stream, Stream::Readings(_)) {
                self.progress().cursor = 0;
            }
            if !std::mem::replace(&mut told.no_stream, true) {
                self.announce(
                    "subscription_idle",
                    &format!("its stream {stream} is gone; it waits for it to return"),
                );
            }
            return None;
        };
        told.no_stream = false;
        self.progress().waiting = batch.messages.len();
        if batch.missed > 0 {
            let mut progress = self.progress();
            progress.cursor = batch.messages.first().map_or(batch.next, |first| first.cursor - 1);
            progress.missed += batch.missed;
            drop(progress);
            counter!("eventloom_deliveries_missed_total").increment(batch.missed);
            if !std::mem::replace(&mut told.behind, true) {
                let detail = format!("retention has dropped a stretch of {stream} before it was sent");
                self.announce("subscription_behind", &detail);
            }
        }
        Some(batch)
    }

    async fn deliver(&self, batch: &Batch, sink: &mut Option<Sink>, told: &mut Told) -> Result<(), Failure> {
        let mut rest = &batch.messages[..];
        while !rest.is_empty() {
            if !self.switch.is_on() {
                return Ok(());
            }
            let sink = match sink {
                Some(sink) => sink,
                None => sink.insert(self.connect().await?),
            };
            let count = sink.send(rest).await?;
            let mut progress = self.progress();
            (progress.cursor, progress.failures) = (rest[count - 1].cursor, 0);
            rest = &rest[count..];
            (progress.waiting, progress.has_sent) = (rest.len(), true);
            drop(progress);
            counter!("eventloom_deliveries_total").increment(count as u64);
            if std::mem::take(told).failing {
                self.announce("subscription_recovered", "its deliveries are accepted again");
            }
        }
        self.progress().cursor = batch.next;
        Ok(())
    }

    async fn connect(&self) -> Result<Sink, String> {
        let destination =
            Destination::of(&self.subscription, &self.config).map_err(|error| error.to_string())?;
        let (broker, user) = (self.subscription.broker.as_deref(), BrokerUser::Subscription(&self.name));
        let client_id = block_in_place(|| configured_client_id(&self.driver, &self.config, broker, user));
        let sender = format!("{}\0{}", self.name, self.instance);
        destination.connect(&self.config, client_id.map_err(|error| error.to_string())?, sender).await
    }

    /// Gives the pause before the next attempt.
    fn fail(&self, batch: &Batch, Failure { why, retry_after }: Failure, told: &mut Told) -> Duration {
        let mut progress = self.progress();
        progress.failures = progress.failures.saturating_add(1);
        progress.last_error = Some((wall_clock(), why.clone()));
        let Progress { failures, cursor, .. } = *progress;
        drop(progress);
        counter!("eventloom_delivery_failures_total").increment(1);
        tracing::debug!(subscription = self.name, failures, "a delivery failed: {why}");
        // A notice about a subscription never causes another, so notices cannot feed on themselves.
        let waits =
            batch.messages.iter().any(|message| message.cursor > cursor && !message.is_about_a_subscription);
        let is_put_off = retry_after > RETRYING.longest;
        if (failures >= TOLERATED || is_put_off) && waits && !std::mem::replace(&mut told.failing, true) {
            let detail = if is_put_off {
                format!("its receiver has asked it to wait for {} s: {why}", retry_after.as_secs())
            } else {
                format!("{failures} deliveries in a row have failed, and it keeps trying: {why}")
            };
            self.announce(FAILING, &detail);
        }
        RETRYING.delay_after(failures as usize).max(retry_after)
    }
}
