//! Subscriptions: streams that are pushed to webhooks and brokers.
//!
//! The stored stream is the queue, and a subscription is only a cursor into it. Each has a task and
//! a connection of its own, so a slow one delays nobody else.

mod calls;
mod encoder;
mod filter;
mod lag;
mod mqtt;
mod nats;
mod schedule;
mod sink;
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
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::task::{AbortHandle, spawn_blocking};

use crate::brokers::{BrokerUser, configured_client_id};
use crate::control::Control;
use crate::views::Streams;
use crate::worker::Driver;
use crate::{Config, Denied, Stream, Unstored, lock};
use lag::{LONGEST_WAIT, Lag};
use schedule::Ahead;
use task::{DeliveryTask, Progress};

pub(crate) use encoder::{EntryEncoder, Envelope};
pub(crate) use filter::Filter;
pub(crate) use subscription::Subscription;
pub(crate) use switch::OutputSwitch;
pub use webhook::SigningKey;

pub(crate) const SUBSCRIPTIONS: &str = "subscriptions";
const MOST_SUBSCRIPTIONS: usize = 256;
const LONGEST_NAME: usize = 100;
/// After a crash, what was delivered in about this long is delivered again.
const SAVING_PERIOD: Duration = Duration::from_millis(250);
/// A cursor that has only passed over entries is stored once in so many periods.
const ROUNDS: u32 = 240;
/// Backlogs are looked at once in so many periods.
const LAG_ROUNDS: u32 = 4;

/// What is said of a subscription whose status is `lagging`.
pub(crate) fn lagging() -> String {
    format!(
        "entries wait over {} s to be sent, as they come faster than its receiver takes them; \
         speed up the receiver, or give the subscription a `filter`, or a webhook a `batch`",
        LONGEST_WAIT.as_secs()
    )
}

pub(crate) struct Outbox {
    driver: Arc<Driver>,
    streams: Arc<Streams>,
    control: Arc<Control>,
    switch: Arc<OutputSwitch>,
    config: Arc<Config>,
    running: Mutex<BTreeMap<String, Running>>,
    runtime: Handle,
}

struct Running {
    stored: Stored,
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
    /// Random. Tells its messages from those of any other subscription of this name, here or on another server.
    #[serde(default)]
    instance: u64,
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
    pub fn new(
        driver: Arc<Driver>,
        streams: Arc<Streams>,
        control: Arc<Control>,
        switch: Arc<OutputSwitch>,
        config: Arc<Config>,
    ) -> Arc<Self> {
        Arc::new(Self {
            driver,
            streams,
            control,
            switch,
            config,
            running: Mutex::default(),
            runtime: Handle::current(),
        })
    }

    /// Takes up the stored subscriptions where they left off. In a cluster, only the leader does.
    pub fn start(&self) {
        for (name, document) in self.driver.kept(SUBSCRIPTIONS) {
            match serde_json::from_value(document) {
                Ok(stored) => _ = self.running().insert(name.clone(), self.launch(&name, stored)),
                Err(error) => {
                    let detail = format!("it cannot be read, and nothing is sent: {error}; put it again");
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
        let delivery = DeliveryTask {
            name: name.to_owned(),
            instance: stored.instance,
            subscription: stored.subscription.clone(),
            driver: self.driver.clone(),
            streams: self.streams.clone(),
            switch: self.switch.clone(),
            config: self.config.clone(),
            progress: progress.clone(),
        };
        Running {
            stored,
            progress,
            lag: Lag::default(),
            task: self.runtime.spawn(delivery.run()).abort_handle(),
        }
    }

    /// With no `after`, an edited subscription keeps its place in its stream, and a new one starts at
    /// the end. True if it is new.
    pub fn put(&self, name: &str, subscription: Subscription, after: Option<u64>) -> Result<bool, Denied> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if name.len() > LONGEST_NAME || !name.chars().all(is_plain) {
            let remedy = format!("use up to {LONGEST_NAME} ASCII letters, digits, `-`, `_` and `.`");
            return Err(BadInput::new("this is not a name for a subscription", remedy).into());
        }
        // Or an edit could take away a field between the check and the storing.
        let _changing = self.control.lock();
        let latest = subscription.check(&self.streams, &self.config)?;
        let mut running = self.running();
        let (broker, user) = (subscription.broker.as_deref(), BrokerUser::Subscription(name));
        configured_client_id(&self.driver, &self.config, broker, user)?;
        let former = running.get(name);
        if former.is_none() && running.len() >= MOST_SUBSCRIPTIONS {
            let cause = format!("there are {MOST_SUBSCRIPTIONS} subscriptions already");
            return Err(BadInput::new(cause, "delete one, or let a broker fan a stream out").into());
        }
        let place = former.filter(|former| former.stored.subscription.stream == subscription.stream);
        let place = place.map(Running::progress);
        let cursor = after.or(place.as_ref().map(|place| place.cursor)).unwrap_or(latest).min(latest);
        let instance = former.map_or_else(crate::random, |former| former.stored.instance);
        let Progress { ahead, missed, .. } = place.unwrap_or_default();
        let ahead = if after.is_some() { Ahead::default() } else { ahead };
        let stored = Stored { subscription, cursor, ahead, missed, instance };
        self.driver.keep(SUBSCRIPTIONS, name, Some(&json!(stored)))?;
        let is_new = running.remove(name).is_none();
        running.insert(name.to_owned(), self.launch(name, stored));
        Ok(is_new)
    }

    /// False if there is no such subscription.
    pub fn delete(&self, name: &str) -> Result<bool, Unstored> {
        let mut running = self.running();
        if running.contains_key(name) {
            self.driver.keep(SUBSCRIPTIONS, name, None)?;
        }
        Ok(running.remove(name).is_some())
    }

    /// Call it when a request has been deleted: the cursors of a later one of that name start again.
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

    pub fn list(&self) -> Vec<Value> {
        self.running().iter().map(|(name, running)| self.describe(name, running)).collect()
    }

    pub fn show(&self, name: &str) -> Option<Value> {
        self.running().get(name).map(|running| self.describe(name, running))
    }

    fn describe(&self, name: &str, running: &Running) -> Value {
        let (progress, subscription) = (running.progress(), &running.stored.subscription);
        let backlog = self.backlog(running);
        let status = match backlog {
            _ if !self.switch.is_on() => "paused",
            None => "no_stream",
            _ if progress.failures > 0 => "failing",
            _ if running.lag.is_lagging() => "lagging",
            _ => "ok",
        };
        let error =
            progress.last_error.map(|(time, detail)| json!({"time": time.to_string(), "detail": detail}));
        let mut shown = json!(subscription);
        shown["name"] = name.into();
        shown["live"] = json!({
            "status": status,
            "cursor": progress.cursor.to_string(),
            "backlog": backlog.unwrap_or(0),
            "missed": progress.missed,
            "failures": progress.failures,
            "last_error": error,
        });
        shown
    }

    fn backlog(&self, running: &Running) -> Option<u64> {
        let (stream, progress) = (&running.stored.subscription.stream, running.progress());
        let latest = self.streams.read(stream, u64::MAX, 0)?.next;
        Some(match stream {
            // To count them would mean reading the log of all services.
            Stream::Readings(_) => progress.waiting as u64,
            _ => latest.saturating_sub(progress.read) + progress.waiting as u64,
        })
    }

    /// Stores the cursors that have moved, in one commit. Unless `all`, only those that have sent
    /// something: a cursor into the log moves with every commit, this one too.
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
                moved.push((name, Stored { cursor, ahead, missed, ..one.stored.clone() }, &mut one.stored));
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
            let latest = self.streams.read(&running.stored.subscription.stream, u64::MAX, 0);
            match latest.filter(|_| self.switch.is_on() && progress.failures == 0) {
                None => running.lag.suspend(),
                Some(page) if running.lag.sample(Instant::now(), progress.cursor, page.next) => {
                    changes.push((name.clone(), running.lag.is_lagging()));
                }
                Some(_) => {}
            }
        }
        for (name, is_lagging) in changes {
            if is_lagging {
                self.driver.announce("subscription_lagging", &name, &lagging());
            } else {
                self.driver.announce("subscription_caught_up", &name, "it keeps up with its stream again");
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
