//! Subscriptions: streams that are pushed to webhooks and brokers.
//!
//! The stored stream is the queue, and a subscription is only a cursor into it. Each has a task and
//! a connection of its own, so a slow one delays nobody else.

mod alert;
mod alertmanager;
mod body;
mod calls;
mod chat;
mod destination;
mod digest;
mod email;
mod encoder;
mod endpoint;
mod example;
mod filter;
mod grouping;
mod lag;
mod mqtt;
mod nats;
mod pagerduty;
mod refused;
mod schedule;
mod sink;
mod status;
mod subscription;
mod switch;
mod task;
mod webhook;
mod window;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use eventloom_model::BadInput;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::runtime::Handle;
use tokio::task::{AbortHandle, spawn_blocking};

use crate::control::Control;
use crate::parts::Parts;
use crate::worker::Driver;
use crate::{Config, Denied, Stream, Unstored, lock};
use endpoint::Surroundings;
use lag::Lag;
use pagerduty::Incidents;
use refused::Refused;
use schedule::Ahead;
use task::{DeliveryTask, Progress};

pub(crate) use encoder::{EntryEncoder, Envelope};
pub(crate) use endpoint::{Endpoint, Resent};
pub(crate) use filter::Filter;
pub(crate) use refused::RefusedEntry;
pub(crate) use status::{DeliveryState, SubscriptionStatus};
pub(crate) use subscription::{Subscription, severity};
pub(crate) use switch::OutputSwitch;
pub use webhook::SigningKey;

pub(crate) const SUBSCRIPTIONS: &str = "subscriptions";
const MOST_SUBSCRIPTIONS: usize = 256;
const LONGEST_NAME: usize = 100;
/// How often cursors are saved. After a crash, about this much is delivered again.
const SAVING_PERIOD: Duration = Duration::from_millis(250);
/// A cursor that has only skipped entries is saved once in this many periods.
const ROUNDS: u32 = 240;
/// Backlogs are checked once in this many periods.
const LAG_ROUNDS: u32 = 4;

pub(crate) struct Outbox {
    driver: Arc<Driver>,
    server: Arc<Surroundings>,
    control: Arc<Control>,
    switch: Arc<OutputSwitch>,
    running: Mutex<BTreeMap<String, Running>>,
    runtime: Handle,
}

struct Running {
    stored: Stored,
    endpoint: Arc<Endpoint>,
    progress: Arc<Mutex<Progress>>,
    lag: Lag,
    task: AbortHandle,
}

#[derive(Clone, Serialize, Deserialize)]
struct Stored {
    subscription: Subscription,
    cursor: u64,
    #[serde(default, skip_serializing_if = "Ahead::is_empty")]
    ahead: Ahead,
    missed: u64,
    #[serde(default)]
    instance: u64,
    #[serde(default, skip_serializing_if = "Incidents::is_empty")]
    incidents: Incidents,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Running {
    fn progress(&self) -> Progress {
        lock(&self.progress).clone()
    }
}

/// Its methods block.
impl Outbox {
    pub fn new(parts: &Parts, config: Arc<Config>) -> Arc<Self> {
        let Parts { driver, streams, brokers, control, switch, .. } = parts.clone();
        let server = Arc::new(Surroundings { driver: driver.clone(), streams, brokers, config });
        Arc::new(Self {
            driver,
            server,
            control,
            switch,
            running: Mutex::default(),
            runtime: Handle::current(),
        })
    }

    /// Resumes the stored subscriptions where they left off. In a cluster, only the leader does.
    pub fn start(&self) {
        for (name, document) in self.driver.kept(SUBSCRIPTIONS) {
            match serde_json::from_value(document) {
                Ok(stored) => _ = self.running().insert(name.clone(), self.launch(&name, stored)),
                Err(error) => {
                    let detail = format!(
                        "the stored subscription cannot be read, so nothing is sent: \
                        {error}; create it again"
                    );
                    self.driver.announce(task::FAILING, &name, &detail);
                }
            }
        }
    }

    fn running(&self) -> MutexGuard<'_, BTreeMap<String, Running>> {
        lock(&self.running)
    }

    fn launch(&self, name: &str, stored: Stored) -> Running {
        let Stored { cursor, missed, .. } = stored;
        let progress =
            Progress { cursor, read: cursor, ahead: stored.ahead.clone(), missed, ..Progress::default() };
        let progress = Arc::new(Mutex::new(progress));
        let endpoint = Arc::new(Endpoint {
            name: name.to_owned(),
            instance: stored.instance,
            subscription: stored.subscription.clone(),
            server: self.server.clone(),
            incidents: Mutex::new(stored.incidents.clone()).into(),
            refused: Refused::load(self.driver.clone(), name),
        });
        let delivery = DeliveryTask {
            endpoint: endpoint.clone(),
            switch: self.switch.clone(),
            progress: progress.clone(),
        };
        let task = self.runtime.spawn(delivery.run()).abort_handle();
        Running { stored, endpoint, progress, lag: Lag::default(), task }
    }

    /// Refuses a subscription that could not work. `fields` are those of its stream, or None if there is no such stream.
    pub fn check(
        &self,
        name: &str,
        subscription: &Subscription,
        fields: Option<Vec<String>>,
    ) -> Result<(), BadInput> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if name.len() > LONGEST_NAME || !name.chars().all(is_plain) {
            let remedy = format!("use up to {LONGEST_NAME} ASCII letters, digits, `-`, `_` and `.`");
            return Err(BadInput::new("this is not a valid subscription name", remedy));
        }
        let fields = fields.ok_or_else(|| {
            BadInput::new(
                format!("there is no stream \"{}\"", subscription.stream),
                "list them at /api/v1/streams",
            )
        })?;
        self.server.check(name, subscription, &fields)
    }

    /// Creates or edits a subscription, and returns true if it is new. With no `after`, an edited one keeps its cursor,
    /// and a new one starts at the end of its stream.
    pub fn put(&self, name: &str, subscription: Subscription, after: Option<u64>) -> Result<bool, Denied> {
        // Without the lock, an edit could remove a field between the check and the write.
        let _changing = self.control.lock();
        let (streams, stream) = (&self.server.streams, &subscription.stream);
        self.check(name, &subscription, streams.is_listed(stream).then(|| streams.fields(stream)))?;
        let (latest, mut running) = (streams.latest(stream).unwrap_or(0), self.running());
        let former = running.get(name);
        if former.is_none() && running.len() >= MOST_SUBSCRIPTIONS {
            let cause = format!("there are {MOST_SUBSCRIPTIONS} subscriptions already");
            return Err(BadInput::new(
                cause,
                "delete one, or publish the stream to a broker that serves many receivers",
            )
            .into());
        }
        let place = former.filter(|former| former.stored.subscription.stream == subscription.stream);
        let place = place.map(Running::progress);
        let cursor = after.or(place.as_ref().map(|place| place.cursor)).unwrap_or(latest).min(latest);
        let instance = former.map_or_else(crate::random, |former| former.stored.instance);
        let Progress { ahead, missed, .. } = place.unwrap_or_default();
        let ahead = if after.is_some() { Ahead::default() } else { ahead };
        let incidents = former.map(|former| lock(&former.endpoint.incidents).clone()).unwrap_or_default();
        let stored = Stored { subscription, cursor, ahead, missed, instance, incidents };
        self.driver.keep(SUBSCRIPTIONS, name, Some(&json!(stored)))?;
        let is_new = running.remove(name).is_none();
        running.insert(name.to_owned(), self.launch(name, stored));
        Ok(is_new)
    }

    /// Deletes a subscription. Returns false if there is none of that name.
    pub fn delete(&self, name: &str) -> Result<bool, Unstored> {
        let mut running = self.running();
        if let Some(one) = running.get(name) {
            one.endpoint.discard(None)?;
            self.driver.keep(SUBSCRIPTIONS, name, None)?;
        }
        Ok(running.remove(name).is_some())
    }

    /// Resets the cursors into a deleted request's streams, since those of a later request of that name start again.
    pub fn rewind(&self, request: &str) {
        let streams = [Stream::Matches(request.into()), Stream::Alarms(request.into())];
        for (name, running) in self.running().iter_mut() {
            if streams.contains(&running.stored.subscription.stream) {
                let saved = running.stored.clone();
                *running = self.launch(name, Stored { cursor: 0, ahead: Ahead::default(), ..saved.clone() });
                running.stored = saved;
            }
        }
        self.save(true);
    }

    /// Reconnects a broker's subscriptions, after its settings have changed.
    pub fn reconnect(&self, broker: &str) {
        self.save(true);
        for (name, running) in self.running().iter_mut() {
            if running.stored.subscription.broker.as_deref() == Some(broker) {
                *running = self.launch(name, running.stored.clone());
            }
        }
    }

    pub fn definitions(&self) -> BTreeMap<String, Subscription> {
        self.running()
            .iter()
            .map(|(name, running)| (name.clone(), running.stored.subscription.clone()))
            .collect()
    }

    pub fn endpoint(&self, name: &str) -> Option<Arc<Endpoint>> {
        self.running().get(name).map(|running| running.endpoint.clone())
    }

    pub fn list(&self) -> Vec<SubscriptionStatus> {
        self.running().values().map(|running| SubscriptionStatus::of(running, self.switch.is_on())).collect()
    }

    pub fn show(&self, name: &str) -> Option<SubscriptionStatus> {
        self.running().get(name).map(|running| SubscriptionStatus::of(running, self.switch.is_on()))
    }

    /// Saves the cursors that have moved, in one commit. Unless `all` is set, only those that have sent something are
    /// saved, because a cursor into the log moves with every commit, including this one.
    fn save(&self, all: bool) {
        let mut running = self.running();
        let mut moved = Vec::new();
        for (name, one) in running.iter_mut() {
            let mut progress = lock(&one.progress);
            let (Progress { cursor, ahead, missed, .. }, has_sent) =
                (progress.clone(), std::mem::take(&mut progress.has_sent));
            if (all || has_sent)
                && (cursor, &ahead, missed) != (one.stored.cursor, &one.stored.ahead, one.stored.missed)
            {
                let incidents = lock(&one.endpoint.incidents).clone();
                moved.push((
                    name,
                    Stored { cursor, ahead, missed, incidents, ..one.stored.clone() },
                    &mut one.stored,
                ));
            }
        }
        if moved.is_empty() {
            return;
        }
        let saved = self.driver.commit(|core, _| {
            moved.iter().for_each(|(name, stored, _)| core.keep(SUBSCRIPTIONS, name, Some(&json!(stored))));
        });
        // A full disk is reported elsewhere. Here it costs only repeats after a restart.
        if saved.is_ok() {
            moved.into_iter().for_each(|(_, stored, old)| *old = stored);
        }
    }

    /// Announces the subscriptions that have begun or ceased to lag.
    fn watch_lag(&self) {
        let mut changes = Vec::new();
        for (name, running) in self.running().iter_mut() {
            let progress = running.progress();
            let subscription = &running.stored.subscription;
            let latest = self.server.streams.latest(&subscription.stream);
            // Entries that are being grouped into one message for people are delayed on purpose.
            match latest
                .filter(|_| self.switch.is_on() && progress.failures == 0 && !subscription.format.is_worded())
            {
                None => running.lag.suspend(),
                Some(latest) if running.lag.sample(Instant::now(), progress.cursor, latest) => {
                    changes.push((name.clone(), running.lag.is_lagging()));
                }
                Some(_) => {}
            }
        }
        for (name, is_lagging) in changes {
            if is_lagging {
                self.driver.announce("subscription_lagging", &name, &status::lagging());
            } else {
                self.driver.announce(
                    "subscription_caught_up",
                    &name,
                    "the subscription has caught up with its stream",
                );
            }
        }
    }

    /// Saves the cursors and watches the backlogs, for ever.
    pub async fn keep_saving(self: Arc<Self>) {
        for round in (0..ROUNDS).cycle() {
            tokio::time::sleep(SAVING_PERIOD).await;
            let outbox = self.clone();
            _ = spawn_blocking(move || {
                outbox.save(round == 0);
                if round % LAG_ROUNDS == 0 {
                    outbox.watch_lag();
                }
            })
            .await;
        }
    }

    /// Sends nothing more, and saves the cursors.
    pub fn stop(&self) {
        self.running().values().for_each(|running| running.task.abort());
        self.save(true);
    }
}
