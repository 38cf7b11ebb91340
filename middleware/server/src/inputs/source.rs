//! One source while it runs: its status, its incidents, and the storing of what it receives.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use eventloom_connectors::Message;
use eventloom_model::{Name, ServiceId, Timestamp, Timing};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::block_in_place;

use super::continuity::Continuity;
use super::devices::Fleet;
use super::received::{Delivery, Received};
use super::{DELIVERED, Definition};
use crate::caller::Caller;
use crate::cluster::Order;
use crate::ingest::{Origin, Posting, assign_ids};
use crate::inputs::Inputs;
use crate::{Denied, lock, wall_clock};

/// How many messages go to disk together, at most.
pub(super) const BATCH: usize = 100;

pub(super) struct Source {
    pub name: String,
    pub definition: Definition,
    /// Names its session at an MQTT broker, which queues messages while we are away.
    pub session: String,
    pub continuity: Continuity,
    pub fleet: Fleet,
    status: Mutex<Status>,
    is_stopped: watch::Sender<bool>,
}

#[derive(Default)]
struct Status {
    state: State,
    detail: Option<String>,
    since: Option<Timestamp>,
    last_message: Option<Timestamp>,
    /// The latest arrival that a stored reading has taken as its time.
    last_stamp: Timestamp,
    messages: u64,
    /// Accepted, duplicate, invalid and unrouted.
    rows: [u64; 4],
    /// The services that it has delivered for, which are cut off when it fails.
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
    /// A failure of the broker, shared by all of its sources.
    Broker(String),
    Own(String),
}

impl Source {
    /// Creates a source. If it replaces `earlier` and asks for the same messages, it keeps the same session.
    pub fn new(name: &str, definition: Definition, earlier: Option<&Self>) -> Self {
        let asks = |one: &Definition| (one.broker.clone(), one.topic.clone());
        let earlier = earlier.filter(|earlier| asks(&earlier.definition) == asks(&definition));
        let session = earlier.map_or_else(new_session, |earlier| earlier.session.clone());
        let services = earlier.map(|earlier| lock(&earlier.status).services.clone()).unwrap_or_default();
        let record = earlier.map(|earlier| earlier.continuity.to_stored());
        Self::assemble(name, definition, session, record.as_ref(), Status { services, ..Status::default() })
    }

    /// Restores a stored source. `services` and `record` are its other stored documents.
    pub fn restore(
        name: &str,
        stored: &Value,
        services: Option<&Value>,
        record: Option<&Value>,
    ) -> serde_json::Result<Self> {
        let services = services.map(BTreeSet::deserialize).transpose()?.unwrap_or_default();
        let (definition, session) =
            (Definition::deserialize(&stored["definition"])?, String::deserialize(&stored["session"])?);
        Ok(Self::assemble(
            name,
            definition,
            session,
            record,
            Status { services, is_saved: true, ..Status::default() },
        ))
    }

    fn assemble(
        name: &str,
        definition: Definition,
        session: String,
        record: Option<&Value>,
        status: Status,
    ) -> Self {
        Self {
            name: name.to_owned(),
            definition,
            continuity: Continuity::new(name, &session, record),
            fleet: Fleet::default(),
            session,
            status: status.into(),
            is_stopped: watch::Sender::new(false),
        }
    }

    /// Asks its task to finish.
    pub fn stop(&self) {
        self.is_stopped.send_replace(true);
    }

    pub async fn stopped(&self) {
        _ = self.is_stopped.subscribe().wait_for(|is_stopped| *is_stopped).await;
    }

    /// Runs `work`. None if the source is stopped first.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.stopped() => None,
            outcome = work => Some(outcome),
        }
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

    /// Stores messages, and returns once they are on disk. Returns the cause if a message could not be read at all.
    /// Under overload it waits, which pauses its link, unless `cannot_wait` is set.
    pub async fn store(
        &self,
        inputs: &Inputs,
        batch: &[Received],
        mut cannot_wait: bool,
    ) -> Result<Option<String>, Trouble> {
        // A refused call may still ingest some readings, which the next attempt must recognise as duplicates.
        let first_id = crate::random();
        let earliest = self.next_instant().await;
        loop {
            let pause = match self.offer(inputs, batch, first_id, earliest, cannot_wait) {
                Ok(unreadable) => return Ok(unreadable),
                Err(Denied::Busy(pause)) => pause,
                Err(Denied::Unstored(error)) => return Err(Trouble::Own(error.to_string())),
                Err(Denied::Bad(error)) => return Err(Trouble::Own(error.cause)),
                Err(other) => unreachable!("readings are never denied as {other:?}"),
            };
            let services: Vec<_> = lock(&self.status).seen.iter().copied().collect();
            let is_critical = |id: &_| match &inputs.gateway {
                Some(_) => inputs.driver.core().node().accounts().is_vital(*id),
                None => inputs.driver.core().node().accounts().is_critical(*id),
            };
            // A critical reading may be next in line at the broker.
            if block_in_place(|| services.iter().any(is_critical))
                && !std::mem::replace(&mut cannot_wait, true)
            {
                continue;
            }
            block_in_place(|| match &inputs.gateway {
                Some(gateway) => gateway
                    .intake()
                    .post_pause(&inputs.driver, &services)
                    .map_err(|why| Trouble::Own(why.to_string())),
                None => {
                    let pause = eventloom_model::Duration(pause.as_millis() as i64);
                    inputs.driver.drive(|core, now| core.node_mut().handle_pause(now, &services, pause));
                    Ok(())
                }
            })?;
            tokio::time::sleep(pause).await;
        }
    }

    /// The earliest arrival time for the next batch. An instant is evaluated once, so a reading that joined one
    /// of the last batch would miss its match.
    async fn next_instant(&self) -> Timestamp {
        let last = lock(&self.status).last_stamp;
        if last == wall_clock() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        // The clock may have been set back.
        last.next().min(wall_clock())
    }

    fn offer(
        &self,
        inputs: &Inputs,
        batch: &[Received],
        first_id: u64,
        earliest: Timestamp,
        cannot_wait: bool,
    ) -> Result<Option<String>, Denied> {
        block_in_place(|| {
            let mapping = self.definition.mapping.as_deref().map(|name| inputs.mapping(name)).transpose();
            let mapping = mapping?.unwrap_or_default();
            let origin = Origin::new(format!("sources/{}", self.name), Caller::local());
            let attempt = |may_register: bool| {
                inputs.ingest.routing().route(&origin.caller, |router, hold| {
                    let (mut posting, mut unreadable, mut ends) =
                        (Posting::new(router, &mapping), None, vec![0]);
                    for Received { body, refusal, topic, media_type, headers, arrival, .. } in batch {
                        let arrival = arrival.map(|arrival| arrival.max(earliest));
                        let media_type = self.definition.content_type.as_ref().unwrap_or(media_type);
                        let message = Message { body, media_type, topic: topic.as_deref(), headers, arrival };
                        match refusal {
                            Some((kind, reason)) => posting.refuse(message, kind, reason.clone()),
                            None => {
                                unreadable =
                                    posting.add(message).err().map(|error| error.cause).or(unreadable)
                            }
                        }
                        ends.push(posting.rows().len());
                    }
                    hold.check(posting.rows().iter().map(|row| row.0))?;
                    if may_register && !posting.unknown_ids().is_empty() {
                        return Ok(Err(posting.unknown_ids().clone()));
                    }
                    for (received, rows) in
                        batch.iter().zip(ends.windows(2)).filter(|(one, _)| one.topic.is_some())
                    {
                        self.continuity.check_delivery(
                            &inputs.driver,
                            received.delivery,
                            &mut posting.rows()[rows[0]..rows[1]],
                        );
                    }
                    assign_ids(posting.rows(), first_id);
                    let stamped =
                        posting.rows().iter().filter(|(_, reading, _)| reading.timing != Timing::Stated);
                    let last_stamp = stamped.map(|(_, reading, _)| reading.time).max();
                    self.learn(inputs, posting.rows().iter().map(|row| row.0));
                    let tally =
                        inputs.ingest.post(posting, &origin, cannot_wait).and_then(|posted| posted.wait());
                    Ok(Ok((tally, unreadable, last_stamp)))
                })
            };
            let (tally, unreadable, last_stamp) = inputs.devices.registering(self, attempt)?;
            let tally = tally?;
            if let Some(Received { arrival: Some(arrival), delivery: Delivery::Live, .. }) = batch.last() {
                self.continuity.handle_live_message(*arrival);
            }
            metrics::counter!("eventloom_source_messages_total", "source" => self.name.clone())
                .increment(batch.len() as u64);
            let mut status = lock(&self.status);
            (status.messages, status.last_message) =
                (status.messages + batch.len() as u64, Some(wall_clock()));
            status.last_stamp = last_stamp.unwrap_or(status.last_stamp);
            let counts = [tally.accepted, tally.duplicate, tally.invalid, tally.unrouted];
            status.rows.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
            Ok(unreadable)
        })
    }

    /// Records that it delivers for these services.
    pub fn learn(&self, inputs: &Inputs, services: impl Iterator<Item = ServiceId>) {
        let mut status = lock(&self.status);
        for id in services {
            if status.seen.insert(id)
                && status.services.insert(inputs.driver.core().node().catalog().entry(id).id.clone())
            {
                status.is_saved = false;
            }
        }
    }

    /// Stores what a restart needs to know. That includes its services, so that they are not blamed if the broker is
    /// still down then.
    pub fn save(&self, inputs: &Inputs, is_last: bool) {
        self.continuity.save(&inputs.driver, is_last);
        let mut status = lock(&self.status);
        if !std::mem::replace(&mut status.is_saved, true) {
            let services = json!(status.services);
            drop(status);
            inputs.driver.drive(|core, _| core.keep(DELIVERED, &self.name, Some(&services)));
        }
    }

    /// Whether the source is up. None until this process has tried it.
    pub fn is_up(&self) -> Option<bool> {
        let state = lock(&self.status).state;
        (state != State::Connecting).then_some(state == State::Up)
    }

    pub fn pause(&self, why: &str) {
        self.enter(State::Paused, Some(why));
    }

    /// Sets the state, and returns the previous one.
    fn enter(&self, state: State, detail: Option<&str>) -> State {
        let mut status = lock(&self.status);
        if status.state != state {
            status.since = Some(wall_clock());
        }
        status.detail = detail.map(str::to_owned);
        std::mem::replace(&mut status.state, state)
    }

    /// Marks the source as down. An incident is announced once, however many sources share it and however often they
    /// try again.
    pub fn fail(&self, inputs: &Inputs, trouble: Trouble) {
        let (subject, why) = match (trouble, &self.definition.broker) {
            (Trouble::Broker(why), Some(broker)) => (format!("brokers/{broker}"), why),
            (Trouble::Broker(why) | Trouble::Own(why), _) => (format!("sources/{}", self.name), why),
        };
        block_in_place(|| {
            let mut outages = lock(&inputs.outages);
            if !outages.contains_key(&subject) {
                inputs.driver.announce("source_down", &subject, &format!("no readings come from it: {why}"));
            }
            outages.entry(subject).or_default().insert(self.name.clone());
            drop(outages);
            if self.enter(State::Down, Some(&why)) != State::Down {
                self.tell_node(inputs, false);
            }
        })
    }

    /// Marks the source as `up`. `caveat` says what it still cannot receive.
    pub fn work(&self, inputs: &Inputs, caveat: Option<&str>) {
        if lock(&self.status).state != State::Up {
            self.end_incidents(inputs, "it delivers again");
        }
        self.enter(State::Up, caveat);
    }

    pub fn end_incidents(&self, inputs: &Inputs, detail: &str) {
        block_in_place(|| {
            self.tell_node(inputs, true);
            let mut outages = lock(&inputs.outages);
            let ended = outages.extract_if(.., |_, sources| sources.remove(&self.name) && sources.is_empty());
            ended.for_each(|(subject, _)| inputs.driver.announce("source_up", &subject, detail));
        })
    }

    fn tell_node(&self, inputs: &Inputs, up: bool) {
        let names = lock(&self.status).services.clone();
        let order = || Order::Link { services: names.iter().cloned().collect(), up };
        inputs.driver.drive(|core, now| {
            core.order(|_| order());
            order().apply(core, now, |_| true);
        });
    }
}

/// A new session id: 23 letters and digits, which every MQTT broker must accept as an id.
fn new_session() -> String {
    format!("eventloom{:014x}", crate::random() >> 8)
}
