//! Reports about a source, other than readings: from the source itself, an operator, a link or the driver.
//!
//! A silence behind a lost link, or in an outage of the node, is no fault of the source, and is not reported for it. A
//! lost link still counts in plans: requests move to stand-ins or go blind, as they would if the sensors had died.

use eventloom_model::{Duration, Figure, Origin, QualityUpdate, ServiceId, Status, Timestamp};
use eventloom_planner::{Mode, Standing};

use super::SourceEvent;
use super::downtimes::StatusReport;
use super::monitor::Monitor;
use super::postdated::MOST_POSTDATED;
use super::progress::{Import, Pacing, Progress};
use crate::output::{Cause, NoticeKind};
use crate::settings::Pace;

/// A sender that backs off tries again within about as long as it has been failing. So the node waits
/// for as long as it was away, within these limits.
const LEAST_PATIENCE: Duration = Duration::seconds(2);
const MOST_PATIENCE: Duration = Duration::seconds(60);
/// A driver that watches for stalls calls well within this, so a longer gap between its calls is a stall.
pub const LONGEST_GAP: Duration = Duration(500);

impl Monitor<'_> {
    /// Applies an update's figures and status.
    pub fn apply(&mut self, id: ServiceId, update: &QualityUpdate) {
        let time = update.time.unwrap_or(self.now);
        for (metric, value) in update.figures.iter().filter_map(|(metric, value)| Some((metric, (*value)?))) {
            let reported = &mut self.sources[id].reported;
            if reported.get(metric).is_none_or(|known| known.time <= Some(time)) {
                reported.set(metric, Some(Figure { value, origin: Origin::Reported, time: Some(time) }));
                self.quality().publish(id, metric, update.time);
            }
        }
        if let Some(status) = update.status.filter(|_| time >= self.sources[id].status_time) {
            self.sources[id].status_time = time;
            self.set_status(id, status, update.time);
        }
    }

    pub fn postpone(&mut self, time: Timestamp, id: ServiceId, update: QualityUpdate) {
        if let Err(dropped) = self.sources.postdated.push(time, id, update)
            && dropped.is_power_of_two()
        {
            let detail = format!(
                "its quality update for {time} is dropped, as {MOST_POSTDATED} future-dated updates are already waiting \
                 ({dropped} dropped so far). Check the senders' clocks."
            );
            self.notify(NoticeKind::Gap, self.catalog.entry(id).id.clone(), detail);
        }
    }

    pub fn set_status(&mut self, id: ServiceId, status: Status, from: Option<Timestamp>) {
        let (source, is_down) = (&self.sources[id], status == Status::Down);
        if is_down != source.health.down && !source.is_complex() {
            // Its own clock may be off, or its readings recorded.
            let is_timed = self.settings.pace == Pace::Live && source.latest != Timestamp::MIN;
            let present =
                if is_timed { source.last_word() + (self.now - source.health.heard) } else { self.now };
            // A reading of that very instant was sent before it.
            let time = from.unwrap_or(present);
            let time = if is_down && time == source.latest { time.next() } else { time };
            self.note_status(id, StatusReport { time, column: None, is_down });
        }
        let source = &mut self.sources[id];
        match status {
            Status::Down => (source.health.down, source.interrupted) = (true, true),
            Status::Up if source.health.standing() == Standing::Down => source.health.announce_up(self.now),
            Status::Up => {}
        }
        self.update_standing(id, Cause::Down, from);
    }

    /// Sets a source's mode. `earliest` and `latest` bound the event time of this moment.
    pub fn set_mode(&mut self, id: ServiceId, mode: Mode, (earliest, latest): (Timestamp, Timestamp)) {
        let before = self.catalog.mode(id);
        self.catalog.set_mode(id, mode);

        let source = &mut self.sources[id];
        if mode == Mode::Maintenance && mode != before {
            source.unobserved.begin_maintenance(earliest.next());
        }
        source.interrupted |= matches!(mode, Mode::Excluded | Mode::Maintenance);
        if before == Mode::Maintenance && mode != before {
            let kept = source.retention.lookback.time + source.retention.lateness.max(self.settings.lateness);
            source.unobserved.end_maintenance(latest.next(), kept);
            source.health.heard = self.now;
            source.estimator = Default::default();
            self.set_timer(id);
        }
        if (before == Mode::Maintenance) != (mode == Mode::Maintenance) {
            let from = if mode == Mode::Maintenance { earliest } else { latest };
            self.sources.events.push_back(SourceEvent::Lapsed { service: id, from: from.next() });
        }
        self.resume_complex(id);
    }

    pub fn lose_link(&mut self, services: &[ServiceId]) {
        for &id in services {
            // A source that was reported down must still be reported up.
            if !matches!(self.catalog.standing(id), Standing::Down | Standing::Removed) {
                self.sources[id].health.cut_off = Some(self.now);
                self.set_timer(id);
            }
        }
    }

    /// Records that a link is back. A service that then sends nothing for three periods is reported individually.
    pub fn restore_link(&mut self, services: &[ServiceId]) {
        for &id in services {
            let source = &mut self.sources[id];
            let health = &mut source.health;
            if !health.is_cut_off() || self.catalog.standing(id) == Standing::Removed {
                continue;
            }
            health.silent = false;
            source.estimator.excused = true;
            self.update_standing(id, Cause::Recovery, None);
            let health = &mut self.sources[id].health;
            (health.heard, health.cut_off) = (self.now, None);
            // An alarm may be waiting to clear.
            self.sources.events.push_back(SourceEvent::Relinked(id));
        }
    }

    /// Updates an existing imported service. Call it each time its server is reached.
    pub fn set_import(&mut self, id: ServiceId, import: Import) {
        let source = &mut self.sources[id];
        // The matches that have been waiting for us say nothing of its latency.
        source.excused = self.now;
        let progress = source.pacing.as_ref().map_or(Progress::NONE, |pacing| pacing.progress);
        self.set_pacing(id, Pacing { progress, import: Some(import) });
    }

    /// Sets an import's status. `is_news` is false if its whole server went down or came back, which is one incident.
    pub fn set_import_status(&mut self, id: ServiceId, status: Status, is_news: bool) {
        if self.sources[id].health.down == (status == Status::Down) {
            return;
        }
        let said = self.outputs.len();
        self.set_status(id, status, None);
        if !is_news {
            self.outputs.truncate(said);
        }
        self.sources.events.push_back(SourceEvent::Relinked(id));
    }

    pub fn set_pacing(&mut self, id: ServiceId, pacing: Pacing) {
        let source = &mut self.sources[id];
        (source.pacing, source.health.posts_progress) = (Some(Box::new(pacing)), pacing.import.is_none());
        self.catalog.set_seniority(id, pacing.import.and_then(Import::bar));
        self.sources.import_seniority =
            self.sources.import_seniority.max(pacing.import.map_or(0, |import| import.seniority));
        self.sources.events.push_back(SourceEvent::Paced(id));
    }

    /// Postpones the sources' deadlines for a stall of this length that begins now.
    pub fn postpone_deadlines(&mut self, stall: Duration) {
        let (resumed, is_patient) = (self.now + stall + LONGEST_GAP, self.now < self.sources.patient_until);
        if is_patient {
            self.sources.patient_until = self.sources.patient_until + stall;
        } else {
            self.sources.stalling_since = Some(resumed);
        }
        // Otherwise repeated stalls would hold an absence back for ever.
        if self.sources.stalling_since.is_some_and(|since| resumed - since < MOST_PATIENCE) {
            self.sources.patient_until = self.sources.patient_until.max(resumed + stall.min(LEAST_PATIENCE));
        }

        for source in self.sources.sources.iter_mut().filter(|source| !source.health.silent) {
            if source.latest != Timestamp::MIN {
                source.excused = source.last_word() + stall + LONGEST_GAP;
            }
            source.health.heard = source.health.heard + stall;
            source.delay.doubt();
        }
    }

    /// Every source gets three periods from now, and the gap in its readings is not measured.
    pub fn excuse_sources(&mut self, outage: Duration) {
        let now = self.now;
        self.sources.stalling_since = None;
        self.sources.patient_until =
            self.sources.patient_until.max(now + outage.clamp(LEAST_PATIENCE, MOST_PATIENCE));
        for id in self.sources.ids() {
            let source = &mut self.sources[id];
            if source.latest != Timestamp::MIN && !source.health.silent {
                source.excused = source.last_word() + (now - source.health.heard);
            }
            source.delay.doubt();
            // A link that was lost before is still lost.
            source.health.cut_off =
                Some(now).filter(|_| source.health.is_cut_off()).or(source.health.cut_off);
            source.health.heard = now;
            self.set_timer(id);
        }
    }

    /// Takes a report of progress as a sign of life, and gives the instant that was confirmed before it.
    pub fn hear_progress(&mut self, id: ServiceId) -> Timestamp {
        let source = &mut self.sources[id];
        let known = source.pacing.as_ref().map_or(Timestamp::MIN, |pacing| pacing.progress.confirmed);
        source.health.heard = self.now;
        if std::mem::take(&mut source.health.silent) {
            source.health.distrust();
        }
        if source.health.probation > 0 {
            source.health.prove(Duration::ZERO);
        }
        self.update_standing(id, Cause::Silence, None);
        known
    }

    /// Takes a deferred reading as a sign of life.
    pub fn hear_deferred(&mut self, id: ServiceId, time: Timestamp) {
        let source = &mut self.sources[id];
        // This node caused its delay, so that is not measured.
        (source.excused, source.health.heard) = (source.excused.max(time), self.now);
        if source.health.silent && time > source.latest {
            source.health.silent = false;
            source.health.distrust();
            self.update_standing(id, Cause::Recovery, Some(time));
        }
    }

    /// Counts every source as heard at the first instant of a replay.
    pub fn begin(&mut self) {
        self.sources.timers.clear();
        for id in self.sources.ids() {
            let source = &mut self.sources[id];
            (source.health.heard, source.timer) = (self.now, Timestamp::MAX);
            self.set_timer(id);
        }
    }
}
