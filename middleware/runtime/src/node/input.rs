//! The node's input: readings, and status reports about the sources.

use eventloom_model::{Duration, QualityUpdate, Reading, ServiceId, Timestamp, Value};
use eventloom_planner::{Mode, Standing};
use smallvec::SmallVec;

use super::Node;
use crate::adaptation::candidates::find_candidates;
use crate::evaluation::filling;
use crate::evaluation::watermark::{check_reading, handle_progress, handle_refusal, handle_stall};
use crate::instances::fan_out::first_part;
use crate::load::timing::Timer;
use crate::settings::Settings;
use crate::sources::delay::Timeliness;
use crate::sources::intake::{
    Fate, Rejection, append, compare, first_sight, note_accepted, pass_over, screen,
};
use crate::sources::log::Places;
use crate::sources::progress::{Import, Pacing, Progress};
use crate::sources::verdict::Verdict;

/// Each use of a reading in a pattern waits in the engine until it is evaluated.
const MOST_WAITING_INPUTS: usize = 250_000;

/// A batch can span more than the logs keep, or fill the engine's memory, so it is evaluated as it goes in.
pub(crate) struct Batch {
    /// The time of the reading at which it was last evaluated.
    evaluated: Timestamp,
    /// The time of its last reading so far.
    last: Option<Timestamp>,
    /// The readings since it was last evaluated, each times the signals of the instances that read it.
    inputs: usize,
}

impl Batch {
    pub fn new() -> Self {
        Self { evaluated: Timestamp::MIN, last: None, inputs: 0 }
    }

    pub fn end(&mut self) {
        (self.last, self.inputs) = (None, 0);
    }

    /// Whether to evaluate before a reading of this time goes in.
    #[inline]
    fn is_due(&mut self, next: Timestamp, settings: &Settings, has_triggers: bool) -> bool {
        let Some(time) = self.last.take_if(|time| *time != next) else { return false };
        let has_moved = (time - self.evaluated).0.saturating_abs() > settings.cached().0 / 8;
        let is_due = has_moved || has_triggers || self.inputs > MOST_WAITING_INPUTS;
        if is_due {
            (self.evaluated, self.inputs) = (time, 0);
        }
        is_due
    }
}

impl Node {
    /// How many of these rows, which are sorted by time, to pass in before the output is stored.
    pub fn first_part<T>(&self, rows: &[(ServiceId, Reading, T)]) -> usize {
        first_part(&self.cx, rows)
    }

    /// Resets the count that [`Node::end_batch`] returns.
    pub fn begin_batch(&mut self) {
        self.evaluator.engine_mut().begin_batch();
    }

    /// Returns how many of the readings since [`Node::begin_batch`] the pre-filters have dropped.
    pub fn end_batch(&mut self) -> u64 {
        self.evaluator.engine_mut().flush();
        self.evaluator.engine().prefiltered().in_batch
    }

    /// Processes a reading. In a replay, `now` is the reading's own time.
    #[inline]
    pub fn handle_reading(&mut self, now: Timestamp, id: ServiceId, reading: Reading) -> Fate {
        let sample = self.load.begin_intake(id);
        let fate = self.take_reading(now, id, reading);
        self.load.end_intake(id, sample);
        fate
    }

    /// [`Node::handle_reading`], for a driver that stores the reading.
    #[inline]
    pub fn handle_stored_reading(
        &mut self,
        now: Timestamp,
        id: ServiceId,
        reading: Reading,
    ) -> (Fate, Places) {
        let mut places = self.cx.sources[id].places();
        let fate = self.handle_reading(now, id, reading);
        for (place, after) in places.iter_mut().zip(self.cx.sources[id].places()) {
            *place = if after > *place { after } else { 0 };
        }
        (fate, places)
    }

    #[inline]
    fn take_reading(&mut self, now: Timestamp, id: ServiceId, mut reading: Reading) -> Fate {
        // Only between instants: a late one would be matched on its first readings, and never again.
        if self.batch.is_due(reading.time, &self.cx.settings, !self.cx.agenda.triggered.is_empty()) {
            self.settle(false);
        }
        if self.cx.catalog.standing(id) == Standing::Removed {
            return Fate::Unrouted;
        }
        if let Err(rejection) = self.check(now, id, &mut reading) {
            if let Rejection::NotANumber { .. } = *rejection {
                self.move_to(now);
                self.cx.monitor(|monitor| monitor.note_words(id, &reading));
            }
            return Fate::SetAside(rejection);
        }
        if !first_sight(&mut self.cx.sources, id, &reading) {
            return Fate::Duplicate;
        }
        self.move_to(now);
        let (time, mode) = (reading.time, self.cx.catalog.mode(id));
        let timeliness = self.measure_delay(id, &reading);
        let fault = self.cx.monitor(|monitor| screen(monitor, id, &mut reading, timeliness));
        // A row of empty fields carries no information, not even that time has passed at its source.
        let has_values = reading.values.iter().any(Value::is_known);
        let counts = has_values || (self.cx.sources[id].is_complex() && mode != Mode::Maintenance);
        if counts {
            self.batch.inputs += self.evaluator.observe(&mut self.cx, id, &reading, timeliness);
            let source = &self.cx.sources[id];
            if source.is_complex() && (reading.is_withdrawal() || source.log().has_revision_of(&reading)) {
                self.evaluator.observe_revision(&mut self.cx, id, time);
            } else if mode != Mode::Excluded && !self.overload().filters_out(id, &reading) {
                self.evaluator.push_reading(id, &reading);
            }
        }
        if counts && mode != Mode::Excluded {
            self.log_reading(id, reading);
        } else {
            pass_over(&mut self.cx.sources, id, time);
        }
        if self.cx.is_live() {
            self.cx.sources.note_forgotten(id);
            self.batch.last = Some(time);
        }
        match fault {
            Some(rejection) if !has_values => Fate::SetAside(rejection),
            _ => {
                note_accepted(&mut self.cx.sources, if timeliness == Timeliness::Ahead { now } else { time });
                Fate::Accepted
            }
        }
    }

    #[inline]
    fn measure_delay(&mut self, id: ServiceId, reading: &Reading) -> Timeliness {
        if !self.cx.is_live() {
            return Timeliness::InTime;
        }
        let timeliness = self.cx.monitor(|monitor| monitor.measure_delay(id, reading));
        if timeliness == Timeliness::Late || self.cx.sources[id].delay().offset().is_none() {
            self.evaluator.expect_late(&mut self.cx, id, reading.time);
        }
        timeliness
    }

    #[inline]
    fn log_reading(&mut self, id: ServiceId, reading: Reading) {
        let forwarded = self.evaluator.has_stays().then(|| reading.clone());
        if self.cx.sources[id].may_have_peers(&self.cx.catalog) {
            self.log_and_compare(id, reading);
        } else {
            self.cx.monitor(|monitor| append(monitor, id, reading));
        }
        for overrun in forwarded
            .map(|reading| self.evaluator.forward_reading(&mut self.cx, id, &reading))
            .unwrap_or_default()
        {
            let request = self.cx.instances[overrun].request.clone();
            self.forwarder.hinder(&mut self.cx, &request, "its peer does not keep up");
        }
        if self.cx.usage.take_awaited(id) {
            self.cx.wake_readers(id);
        }
    }

    #[inline(never)]
    fn log_and_compare(&mut self, id: ServiceId, reading: Reading) {
        let time = reading.time;
        filling::note_reading(&mut self.cx, id, &reading);
        self.cx.monitor(|monitor| append(monitor, id, reading));
        if self.cx.monitor(|monitor| compare(monitor, id, time)) {
            for watcher in self.cx.usage.watchers(id).clone() {
                find_candidates(&mut self.cx, watcher);
            }
        }
    }

    /// Validates a reading's values and time, without counting it as a sign of life.
    #[inline]
    pub fn check(
        &mut self,
        now: Timestamp,
        id: ServiceId,
        reading: &mut Reading,
    ) -> Result<(), Box<Rejection>> {
        if self.cx.is_live() {
            self.move_to(now);
        }
        check_reading(&mut self.cx, id, reading)
    }

    /// Applies a quality update. One that is dated ahead of the clock waits until its time.
    pub fn handle_update(&mut self, now: Timestamp, id: ServiceId, update: QualityUpdate) {
        self.move_to(now);
        match update.time {
            Some(time) if time > self.cx.now => self.cx.monitor(|monitor| monitor.postpone(time, id, update)),
            _ => self.apply_update(id, &update),
        }
    }

    pub(super) fn apply_update(&mut self, id: ServiceId, update: &QualityUpdate) {
        if self.cx.catalog.standing(id) == Standing::Removed {
            return;
        }
        // The updates of one instant apply together, and apart from those of any other.
        let time = update.time.unwrap_or(self.cx.now);
        if self.update_time.is_some_and(|earlier| earlier != time) {
            self.settle(false);
        }
        self.update_time = Some(time);
        self.cx.monitor(|monitor| monitor.apply(id, update));
        // A replay needs no progress reports, as it has all its input in order.
        if let Some(through) = update.progress.filter(|_| self.cx.is_live()) {
            self.take_posted_progress(id, through);
        }
    }

    fn take_posted_progress(&mut self, id: ServiceId, through: Timestamp) {
        if self.cx.sources[id].pacing().is_none() {
            self.cx
                .monitor(|monitor| monitor.set_pacing(id, Pacing { progress: Progress::NONE, import: None }));
            for watcher in self.cx.usage.watchers(id).clone() {
                find_candidates(&mut self.cx, watcher);
            }
        }
        let known = self.cx.monitor(|monitor| monitor.hear_progress(id));
        handle_progress(&mut self.cx, id, Progress { through, confirmed: through.max(known) });
    }

    /// Records a service's progress. Pass in the matches that it covers first. Ignored if the service is down.
    pub fn handle_progress(&mut self, now: Timestamp, id: ServiceId, progress: Progress) {
        self.move_to(now);
        handle_progress(&mut self.cx, id, progress)
    }

    /// The link by which these services' readings come, such as a broker, has been lost.
    pub fn handle_link_lost(&mut self, now: Timestamp, services: &[ServiceId]) {
        self.move_to(now);
        self.cx.monitor(|monitor| monitor.lose_link(services));
    }

    /// Records that a link is back. A service that then sends nothing for three periods is reported individually.
    pub fn handle_link_restored(&mut self, now: Timestamp, services: &[ServiceId]) {
        self.move_to(now);
        self.cx.monitor(|monitor| monitor.restore_link(services));
        self.settle(false);
    }

    /// Updates an existing imported service. Call it each time its server is reached.
    pub fn handle_import(&mut self, id: ServiceId, import: Import) {
        self.cx.monitor(|monitor| monitor.set_import(id, import));
    }

    /// Sets an import's status. `is_news` is false if its whole server went down or came back, which is one incident.
    pub fn handle_import_status(
        &mut self,
        now: Timestamp,
        id: ServiceId,
        status: eventloom_model::Status,
        is_news: bool,
    ) {
        self.move_to(now);
        self.cx.monitor(|monitor| monitor.set_import_status(id, status, is_news));
    }

    /// Records that a gateway has refused these services' readings, each from the given time or else from its next
    /// reading.
    pub fn handle_refusal(
        &mut self,
        now: Timestamp,
        refused: &[(ServiceId, Option<Timestamp>)],
        pause: Duration,
    ) {
        self.move_to(now);
        handle_refusal(&mut self.cx, refused, pause)
    }

    /// Records that the link that carries these services' readings is not being read for the length of `pause`.
    pub fn handle_pause(&mut self, now: Timestamp, services: &[ServiceId], pause: Duration) {
        self.move_to(now);
        handle_refusal(&mut self.cx, &services.iter().map(|id| (*id, None)).collect::<Vec<_>>(), pause);
    }

    /// Readings of these services may be waiting at a gateway that has stalled. Call it before the clock moves on to
    /// `now`. Up to `until` their silence proves no absence, and does not count as a failure.
    pub fn handle_stall(&mut self, now: Timestamp, services: &[ServiceId], until: Timestamp) {
        handle_stall(&mut self.cx, now, services, until)
    }

    /// Tells the load monitor of readings that have reached the driver, whether or not they are then processed.
    pub fn handle_arrivals(&mut self, now: Timestamp, service: ServiceId, count: u64) {
        self.move_to(now);
        self.load.handle_arrivals(service, count)
    }

    /// Tells the monitor how many of a stream's readings now wait in the driver.
    pub fn handle_backlog(&mut self, service: ServiceId, readings: u64) {
        self.load.handle_backlog(service, readings)
    }

    /// Starts timing the driver's work on the reading that it has just passed in, if that reading was sampled.
    #[inline]
    pub fn time_reading(&self) -> Option<Timer> {
        self.load.time_reading()
    }

    /// Starts timing the driver's work on the pending outputs, if a sampled reading contributed to them.
    #[inline]
    pub fn time_outputs(&self) -> Option<Timer> {
        self.load.time_outputs(&self.cx)
    }

    #[inline]
    pub fn handle_timer(&mut self, timer: Option<Timer>) {
        self.load.handle_timer(timer)
    }

    /// Records the time that the driver has spent on the node and its outputs since it last read the clock.
    pub fn handle_effort(&mut self, micros: u64) {
        self.overload.handle_effort(&self.cx, micros)
    }

    /// The seconds of work since the last call: the greater of the measured time and that implied by the stated
    /// capacity.
    pub fn take_work(&mut self) -> f64 {
        self.overload.take_work()
    }
}

impl Verdict {
    /// Hands a reading to the node, and gives its fate with the verdict to store.
    #[inline]
    pub fn decide(node: &mut Node, now: Timestamp, id: ServiceId, reading: Reading) -> (Fate, Self) {
        let known: SmallVec<[bool; 16]> = reading.values.iter().map(Value::is_known).collect();
        let (fate, places) = node.handle_stored_reading(now, id, reading);
        let verdict = match &fate {
            Fate::Duplicate => Self::Duplicate,
            Fate::SetAside(why) if matches!(**why, Rejection::Fault { .. }) => Self::Faulty,
            Fate::SetAside(_) | Fate::Unrouted => Self::SetAside,
            // Modes are recorded separately in the journal.
            Fate::Accepted if !node.catalog().mode(id).is_evaluated() => Self::Accepted,
            Fate::Accepted => {
                let columns = known.iter().zip(&places).enumerate();
                let dropped = columns.filter(|(_, (is_known, place))| **is_known && **place == 0);
                let dropped: Vec<_> = dropped.map(|(column, _)| column).collect();
                if dropped.is_empty() { Self::Accepted } else { Self::Partial(dropped) }
            }
        };
        (fate, verdict)
    }
}
