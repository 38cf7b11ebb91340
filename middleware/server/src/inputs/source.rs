//! One source while it runs: its status, its incidents, and the storing of what it receives.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use eventloom_connectors::Message;
use eventloom_model::{Name, ServiceId, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::{DELIVERED, Definition, Posting};
use crate::caller::Caller;
use crate::cluster::Order;
use crate::{Denied, Driver, lock, wall_clock};

/// Of a message from a broker, in bytes.
pub(super) const LARGEST_MESSAGE: usize = 1 << 20;
/// How many messages go to disk together, at most.
pub(super) const BATCH: usize = 100;

pub(super) struct Source {
    pub name: String,
    pub definition: Definition,
    /// Names its session at an MQTT broker, which queues messages while we are away.
    pub session: String,
    status: Mutex<Status>,
}

#[derive(Default)]
struct Status {
    state: State,
    detail: Option<String>,
    since: Option<Timestamp>,
    last_message: Option<Timestamp>,
    messages: u64,
    /// Accepted, duplicate, invalid and unrouted.
    rows: [u64; 4],
    /// Those that it has delivered for, and so cuts off when it fails.
    services: BTreeSet<Name>,
    seen: BTreeSet<ServiceId>,
    is_saved: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Connecting,
    Up,
    Down,
    Paused,
}

/// Why a source has stopped receiving.
pub(super) enum Trouble {
    /// It is shared by all sources of the broker.
    Broker(String),
    Own(String),
}

#[derive(Default)]
pub(super) struct Received {
    pub body: Bytes,
    /// Of a message that is too large. Its body is then only its start.
    pub oversize: Option<usize>,
    pub topic: Option<String>,
    pub media_type: String,
    pub headers: Vec<(String, String)>,
    /// None for a retained message, which may be of any age.
    pub arrival: Option<Timestamp>,
}

impl Received {
    pub fn from_broker(topic: &str, body: Bytes) -> Self {
        let oversize = Some(body.len()).filter(|size| *size > LARGEST_MESSAGE);
        let body = if oversize.is_some() { Bytes::copy_from_slice(&body[..1_024]) } else { body };
        Self { body, oversize, topic: Some(topic.to_owned()), arrival: Some(wall_clock()), ..Self::default() }
    }
}

impl Source {
    /// In place of `earlier`, it goes on with the same session if it asks for the same messages.
    pub fn new(name: &str, definition: Definition, earlier: Option<&Self>) -> Self {
        let asks = |one: &Definition| (one.broker.clone(), one.topic.clone());
        let earlier = earlier.filter(|earlier| asks(&earlier.definition) == asks(&definition));
        let session = earlier.map_or_else(new_session, |earlier| earlier.session.clone());
        let services = earlier.map(|earlier| lock(&earlier.status).services.clone()).unwrap_or_default();
        Self {
            name: name.to_owned(),
            definition,
            session,
            status: Status { services, ..Status::default() }.into(),
        }
    }

    pub fn restore(name: &str, stored: &Value, services: Option<&Value>) -> serde_json::Result<Self> {
        let services = services.map(BTreeSet::deserialize).transpose()?.unwrap_or_default();
        Ok(Self {
            name: name.to_owned(),
            definition: Definition::deserialize(&stored["definition"])?,
            session: String::deserialize(&stored["session"])?,
            status: Status { services, is_saved: true, ..Status::default() }.into(),
        })
    }

    pub fn to_stored(&self) -> Value {
        json!({"definition": self.definition, "session": self.session})
    }

    pub fn to_json(&self) -> Value {
        let (status, mut json) = (lock(&self.status), json!(self.definition));
        let [accepted, duplicate, invalid, unrouted] = status.rows;
        json["name"] = self.name.as_str().into();
        json["live"] = json!({
            "status": match status.state {
                State::Connecting => "connecting",
                State::Up => "up",
                State::Down => "down",
                State::Paused => "paused",
            },
            "detail": status.detail,
            "since": status.since.map(|time| time.to_string()),
            "last_message": status.last_message.map(|time| time.to_string()),
            "services": status.services.len(),
            "messages": status.messages,
            "accepted": accepted,
            "duplicate": duplicate,
            "invalid": invalid,
            "unrouted": unrouted,
        });
        json
    }

    /// On disk when it returns. It gives the cause if a message could not be read at all.
    /// While input outruns capacity it waits, and so pauses its link, unless that `cannot_wait`.
    pub async fn store(
        &self,
        driver: &Arc<Driver>,
        batch: &[Received],
        mut cannot_wait: bool,
    ) -> Result<Option<String>, Trouble> {
        loop {
            let pause = match self.offer(driver, batch, cannot_wait) {
                Ok(unreadable) => return Ok(unreadable),
                Err(Denied::Busy(pause)) => pause,
                Err(Denied::Unstored(error)) => return Err(Trouble::Own(error.to_string())),
                Err(Denied::Bad(error)) => return Err(Trouble::Own(error.cause)),
                Err(other) => unreachable!("readings are never denied as {other:?}"),
            };
            let services: Vec<_> = lock(&self.status).seen.iter().copied().collect();
            let is_critical = |id: &_| match driver.gateway() {
                Some(_) => driver.core().node.is_vital(*id),
                None => driver.core().node.is_critical(*id),
            };
            // A critical reading may be next in line at the broker.
            if block_in_place(|| services.iter().any(is_critical))
                && !std::mem::replace(&mut cannot_wait, true)
            {
                continue;
            }
            block_in_place(|| match driver.gateway() {
                Some(gateway) => {
                    gateway.post_pause(driver, &services).map_err(|why| Trouble::Own(why.to_string()))
                }
                None => {
                    let pause = eventloom_model::Duration(pause.as_millis() as i64);
                    driver.drive(|core, now| core.node.handle_pause(now, &services, pause));
                    Ok(())
                }
            })?;
            tokio::time::sleep(pause).await;
        }
    }

    fn offer(
        &self,
        driver: &Arc<Driver>,
        batch: &[Received],
        cannot_wait: bool,
    ) -> Result<Option<String>, Denied> {
        block_in_place(|| {
            let mapping = self.definition.mapping.as_deref().map(|name| driver.mapping(name)).transpose();
            let mapping = mapping?.unwrap_or_default();
            let router = driver.router(&Caller::local());
            let (mut posting, mut unreadable) = (Posting::new(&router, &mapping), None);
            for Received { body, oversize, topic, media_type, headers, arrival } in batch {
                let media_type = self.definition.content_type.as_ref().unwrap_or(media_type);
                let message =
                    Message { body, media_type, topic: topic.as_deref(), headers, arrival: *arrival };
                match oversize {
                    Some(size) => {
                        let reason = format!(
                            "it has {size} bytes, and the limit is {LARGEST_MESSAGE}; send it in parts"
                        );
                        posting.refuse(message, "message too large", reason)
                    }
                    None => unreadable = posting.add(message).err().map(|error| error.cause).or(unreadable),
                }
            }
            self.learn(driver, posting.services());
            let tally = posting.store(driver, &format!("sources/{}", self.name), cannot_wait)?;
            metrics::counter!("eventloom_source_messages_total", "source" => self.name.clone())
                .increment(batch.len() as u64);
            let mut status = lock(&self.status);
            (status.messages, status.last_message) =
                (status.messages + batch.len() as u64, Some(wall_clock()));
            let counts = [tally.accepted, tally.duplicate, tally.invalid, tally.unrouted];
            status.rows.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
            Ok(unreadable)
        })
    }

    fn learn(&self, driver: &Driver, services: impl Iterator<Item = ServiceId>) {
        let mut status = lock(&self.status);
        for id in services {
            if status.seen.insert(id)
                && status.services.insert(driver.core().node.catalog().entry(id).id.clone())
            {
                status.is_saved = false;
            }
        }
    }

    /// So that a broker that is still away after our restart is not charged to its sensors either.
    pub fn save_services(&self, driver: &Arc<Driver>) {
        let mut status = lock(&self.status);
        if !std::mem::replace(&mut status.is_saved, true) {
            let services = json!(status.services);
            drop(status);
            driver.drive(|core, _| core.keep(DELIVERED, &self.name, Some(&services)));
        }
    }

    /// None until this process has tried it.
    pub fn is_up(&self) -> Option<bool> {
        let state = lock(&self.status).state;
        (state != State::Connecting).then_some(state == State::Up)
    }

    pub fn pause(&self, why: &str) {
        self.enter(State::Paused, Some(why));
    }

    /// The state that it leaves.
    fn enter(&self, state: State, detail: Option<&str>) -> State {
        let mut status = lock(&self.status);
        if status.state != state {
            status.since = Some(wall_clock());
        }
        status.detail = detail.map(str::to_owned);
        std::mem::replace(&mut status.state, state)
    }

    /// An incident is announced once, however many sources share it and however often they try again.
    pub fn fail(&self, driver: &Arc<Driver>, trouble: Trouble) {
        let (subject, why) = match (trouble, &self.definition.broker) {
            (Trouble::Broker(why), Some(broker)) => (format!("brokers/{broker}"), why),
            (Trouble::Broker(why) | Trouble::Own(why), _) => (format!("sources/{}", self.name), why),
        };
        block_in_place(|| {
            let mut outages = lock(&driver.inputs().outages);
            if !outages.contains_key(&subject) {
                driver.announce("source_down", &subject, &format!("no readings come from it: {why}"));
            }
            outages.entry(subject).or_default().insert(self.name.clone());
            drop(outages);
            if self.enter(State::Down, Some(&why)) != State::Down {
                self.tell_node(driver, false);
            }
        })
    }

    pub fn work(&self, driver: &Arc<Driver>) {
        if lock(&self.status).state != State::Up {
            self.end_incidents(driver, "it delivers again");
            self.enter(State::Up, None);
        }
    }

    pub fn end_incidents(&self, driver: &Arc<Driver>, detail: &str) {
        block_in_place(|| {
            self.tell_node(driver, true);
            let mut outages = lock(&driver.inputs().outages);
            let ended = outages.extract_if(.., |_, sources| sources.remove(&self.name) && sources.is_empty());
            ended.for_each(|(subject, _)| driver.announce("source_up", &subject, detail));
        })
    }

    fn tell_node(&self, driver: &Arc<Driver>, up: bool) {
        let names = lock(&self.status).services.clone();
        let order = || Order::Link { services: names.iter().cloned().collect(), up };
        driver.drive(|core, now| {
            core.order(|_| order());
            core.obey(now, order(), |_| true);
        });
    }
}

/// 23 letters and digits, which every MQTT broker must take as an id.
fn new_session() -> String {
    let mut bytes = [0; 8];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has randomness");
    format!("eventloom{:014x}", u64::from_le_bytes(bytes) >> 8)
}
