//! Tracks whether a source has received every message from its broker, and emits notices when it may not have.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use eventloom_model::{Reading, ServiceId, Timestamp, Timing};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::holes::{HISTORY, HoleDetector, Known};
use super::loss::Loss;
use super::received::Delivery;
use super::source::Trouble;
use crate::worker::Driver;
use crate::{lock, wall_clock};

/// By the source's name, a [`Record`].
pub(super) const CONTINUITY: &str = "input_continuity";
/// Within one connection, a loss of one kind is announced no more often than this.
const QUIET: Duration = Duration::from_secs(60);
/// A record that has only moved on in time is stored no more often than this.
const SAVING_PERIOD: Duration = Duration::from_secs(10);

/// What must outlast a restart. It exists once the source has subscribed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    session: String,
    /// In Unix milliseconds. What was published before this has reached us, or its loss has been announced.
    complete_until: i64,
    has_qos_0: bool,
}

pub(super) struct Continuity {
    source: String,
    session: String,
    state: Mutex<State>,
    holes: Mutex<HoleDetector>,
}

#[derive(Default)]
struct State {
    record: Option<Record>,
    saved: Option<(Record, Instant)>,
    /// The time without a connection before this one, until a loss in it has been announced.
    absence: Option<(Timestamp, Timestamp)>,
    announced: HashMap<Discriminant<Loss>, Instant>,
    has_announced_gap: bool,
}

impl Continuity {
    /// `stored` is used only if it belongs to this session.
    pub fn new(source: &str, session: &str, stored: Option<&Value>) -> Self {
        let record = stored.and_then(|stored| Record::deserialize(stored).ok());
        let record = record.filter(|record| record.session == session);
        let saved = record.clone().map(|record| (record, Instant::now()));
        let state = Mutex::new(State { record, saved, ..State::default() });
        Self { source: source.to_owned(), session: session.to_owned(), state, holes: Mutex::default() }
    }

    pub fn to_stored(&self) -> Value {
        json!(lock(&self.state).record)
    }

    pub fn has_subscribed(&self) -> bool {
        lock(&self.state).record.is_some()
    }

    /// Begins a connection. `loss` is what became of the messages since the last one, if the broker has none.
    pub fn handle_connected(&self, driver: &Driver, loss: Option<Loss>) {
        let mut state = lock(&self.state);
        let Some(Record { complete_until, has_qos_0, .. }) = state.record else { return };
        state.absence = Some((Timestamp(complete_until), wall_clock()));
        (state.announced, state.has_announced_gap) = Default::default();
        drop(state);
        let is_empty = loss.is_some();
        if let Some(loss) = loss.or(has_qos_0.then_some(Loss::PublishedAtQos0)) {
            self.report(driver, &loss);
        }
        if is_empty {
            self.handle_caught_up();
        } else {
            lock(&self.holes).handle_interruption();
        }
    }

    /// Stores that the source has subscribed, and so can lose messages. Announces `weakness`, and returns its
    /// description.
    pub fn handle_subscribed(
        &self,
        driver: &Driver,
        weakness: Option<Loss>,
    ) -> Result<Option<String>, Trouble> {
        let detail = weakness.as_ref().and_then(|loss| self.describe(loss));
        if let Some(detail) = &detail {
            self.announce_loss(driver, detail);
        }
        let mut record = self.record();
        record.has_qos_0 |= weakness.is_some();
        // This also waits until the notices so far are on disk.
        let stored = driver.keep(CONTINUITY, &self.source, Some(&json!(record)));
        stored.map_err(|error| Trouble::Own(error.to_string()))?;
        let mut state = lock(&self.state);
        (state.saved, state.record) = (Some((record.clone(), Instant::now())), Some(record));
        Ok(detail)
    }

    fn record(&self) -> Record {
        let new =
            || Record { session: self.session.clone(), complete_until: wall_clock().0, has_qos_0: false };
        lock(&self.state).record.clone().unwrap_or_else(new)
    }

    /// Notes that some publisher uses QoS 0.
    pub fn handle_qos_0(&self, driver: &Driver) {
        let record = self.record();
        if !record.has_qos_0 {
            lock(&self.state).record = Some(Record { has_qos_0: true, ..record });
            self.report(driver, &Loss::PublishedAtQos0);
            self.save(driver, true);
        }
    }

    /// Notes that a message which came at this time had not waited at the broker.
    pub fn handle_live_message(&self, arrival: Timestamp) {
        if let Some(record) = &mut lock(&self.state).record {
            record.complete_until = record.complete_until.max(arrival.0);
        }
    }

    /// Notes that the broker has nothing more from the time in which we were away.
    pub fn handle_caught_up(&self) {
        self.handle_live_message(wall_clock());
        lock(&self.state).has_announced_gap = false;
    }

    /// Marks those of a broker's readings whose times are unknown, and looks for holes before the others.
    pub fn check_delivery(
        &self,
        driver: &Driver,
        delivery: Delivery,
        rows: &mut [(ServiceId, Reading, usize)],
    ) {
        // A full queue drops the messages either before or after those that it keeps.
        let interrupt = || {
            if delivery != Delivery::Live {
                lock(&self.holes).handle_interruption();
            }
        };
        interrupt();
        for (id, reading, _) in rows {
            let known = || {
                let core = driver.core();
                let period =
                    core.node().catalog().entry(*id).service.as_ref().and_then(|service| service.period);
                let stored =
                    core.node().status().recent_readings(*id, HISTORY).into_iter().map(|one| one.time);
                Known { period, history: stored.chain(core.node().status().last_reading(*id)).collect() }
            };
            if reading.timing == Timing::Stated {
                let hole = lock(&self.holes).handle_reading(*id, reading.time, known);
                if let Some(from) = hole {
                    let service = driver.core().node().catalog().entry(*id).id.clone();
                    self.report(driver, &Loss::Hole { service, from, to: reading.time });
                }
            } else if delivery == Delivery::Stale {
                reading.timing = Timing::Uncertain;
                self.report_uncertain_times(driver);
            }
        }
        interrupt();
    }

    /// Announces readings whose times are unknown, once until the source has caught up.
    fn report_uncertain_times(&self, driver: &Driver) {
        let mut state = lock(&self.state);
        if std::mem::replace(&mut state.has_announced_gap, true) {
            return;
        }
        let now = wall_clock();
        let stretch = match &state.record {
            Some(record) => format!("from {} to {now}", Timestamp(record.complete_until)),
            None => format!("until {now}"),
        };
        drop(state);
        let detail = format!(
            "the broker has queued readings without timestamps {stretch}: they get their arrival time, a \
             match that uses them has `uncertain_time`, and any that a broken connection left \
             unacknowledged may count twice; have the devices send a time"
        );
        driver.announce("gap", &self.subject(), &detail);
    }

    pub fn report(&self, driver: &Driver, loss: &Loss) {
        if let Some(detail) = self.describe(loss) {
            self.announce_loss(driver, &detail);
        }
    }

    /// The detail of a loss's notice, or None if there is nothing new to report. It does not block.
    pub fn describe(&self, loss: &Loss) -> Option<String> {
        let mut state = lock(&self.state);
        if state.announced.get(&discriminant(loss)).is_some_and(|last| last.elapsed() < QUIET) {
            return None;
        }
        let detail = loss.describe(&mut state.absence)?;
        state.announced.insert(discriminant(loss), Instant::now());
        Some(detail)
    }

    pub fn announce_loss(&self, driver: &Driver, detail: &str) {
        driver.announce("source_loss", &self.subject(), detail);
    }

    fn subject(&self) -> String {
        format!("sources/{}", self.source)
    }

    /// Stores the record if it has changed, without waiting for the disk. A stale record only widens the period that a
    /// notice reports.
    pub fn save(&self, driver: &Driver, at_once: bool) {
        let mut state = lock(&self.state);
        let (Some(record), Some((saved, when))) = (state.record.clone(), &state.saved) else { return };
        if record != *saved && (at_once || when.elapsed() >= SAVING_PERIOD) {
            state.saved = Some((record.clone(), Instant::now()));
            drop(state);
            driver.drive(|core, _| core.keep(CONTINUITY, &self.source, Some(&json!(record))));
        }
    }
}
