//! Monitors whether the sources are usable: their status, mode, silence and faults.

use std::cmp::Reverse;
use std::collections::VecDeque;

use eventloom_model::{Duration, Metric, Name, Reading, ServiceId, Timestamp, Value};
use eventloom_planner::{Catalog, Entry, Mode, Standing};

use super::comparer::Comparer;
use super::delay::{ASSUMED_DELAY, Timeliness};
use super::downtimes::StatusReport;
use super::health::PATIENCE;
use super::intake::{MOST_AHEAD, Rejection};
use super::quality::QualityMonitor;
use super::source::Source;
use super::{SourceEvent, SourceTable};
use crate::holds::awaited::Awaited;
use crate::output::{Cause, NoticeKind, Output};
use crate::settings::{Pace, Settings};
use crate::stale::Stale;
use crate::usage::Usage;

/// A property that came in this many readings in a row is expected in every one.
pub(super) const REGULAR: u8 = 10;
/// A clock is off once its offset is this much more than its service's declared latency.
const CLOCK_TOLERANCE: Duration = Duration::seconds(2);

/// Keeps each source's status in the catalog in line with what is received from it.
pub(crate) struct Monitor<'a> {
    pub settings: &'a Settings,
    pub now: Timestamp,
    /// Where a replay's readings ended.
    pub end: Timestamp,
    pub catalog: &'a mut Catalog,
    pub sources: &'a mut SourceTable,
    pub usage: &'a Usage,
    pub awaited: &'a Awaited,
    pub outputs: &'a mut VecDeque<Output>,
    pub stale: &'a mut Stale,
}

impl<'a> Monitor<'a> {
    pub fn comparer(&mut self) -> Comparer<'_, 'a> {
        Comparer { monitor: self }
    }

    pub fn quality(&mut self) -> QualityMonitor<'_> {
        QualityMonitor { now: self.now, catalog: self.catalog, sources: self.sources }
    }

    #[inline]
    fn is_live(&self) -> bool {
        self.settings.pace == Pace::Live
    }

    pub(super) fn notify(&mut self, kind: NoticeKind, subject: Name, detail: String) {
        self.outputs.push_back(Output::notice(self.now, kind, subject, detail));
    }

    /// Declares a source dead without waiting for its timer.
    pub fn give_up(&mut self, id: ServiceId) {
        self.sources[id].health.silent = true;
        self.update_standing(id, Cause::Silence, None);
    }

    /// Updates a source's status in the catalog, and notifies the plans and the user if it has changed. `failure` is
    /// the cause to name if it has gone down.
    pub fn update_standing(&mut self, id: ServiceId, failure: Cause, from: Option<Timestamp>) {
        self.set_timer(id);
        let source = &mut self.sources[id];
        let (before, standing) = (self.catalog.standing(id), source.health.standing());
        if before == standing {
            return;
        }
        self.catalog.set_standing(id, standing);
        let name = self.catalog.entry(id).id.clone();
        // A lost link is one incident, which is not reported again for each service behind it.
        let is_news = !source.health.is_cut_off();
        if standing == Standing::Down {
            source.interrupted = true;
            let detail = match failure {
                Cause::Down => "it says that it is down".to_owned(),
                _ if source.latest == Timestamp::MIN => {
                    format!("it has not been heard from in {}", source.health.limit().unwrap_or(PATIENCE))
                }
                _ => format!("it has been silent since {}", source.latest),
            };
            if is_news {
                self.notify(NoticeKind::Down, name, detail);
            }
            return self.sources.note_change(id, failure, false, from);
        }
        if before == Standing::Down {
            if is_news {
                self.notify(NoticeKind::Up, name, "it is back".to_owned());
            }
            self.resume_complex(id);
        }
        self.sources.note_change(id, Cause::Recovery, true, from);
    }

    pub fn set_timer(&mut self, id: ServiceId) {
        let source = &mut self.sources[id];
        let time = source.health.timer();
        if time < source.timer {
            source.timer = time;
            self.sources.timers.push(Reverse((time, id)));
        }
    }

    /// Fires the timers that are due. A reading does not move its source's timer: the timer fires, finds the source
    /// alive, and is set again.
    pub fn fire_timers(&mut self) {
        let mut fired = 0;
        while let Some(&Reverse((time, id))) = self.sources.timers.peek()
            && time <= self.now
        {
            self.sources.timers.pop();
            if self.sources[id].timer != time {
                continue;
            }
            fired += 1;
            if fired <= self.settings.inline_timers {
                self.fire_timer(id);
            } else {
                self.sources.overdue.push_back(id);
            }
        }
    }

    pub fn fire_overdue_timer(&mut self) {
        if let Some(id) = self.sources.overdue.pop_front() {
            self.fire_timer(id);
        }
    }

    fn fire_timer(&mut self, id: ServiceId) {
        let source = &mut self.sources[id];
        let time = std::mem::replace(&mut source.timer, Timestamp::MAX);
        if self.awaited.contains(id) {
            source.health.heard = self.now;
        }
        let unwatched = source.is_remote
            || self.catalog.standing(id) == Standing::Removed
            || self.catalog.mode(id) == Mode::Maintenance;
        if !unwatched && time <= self.end {
            source.health.silent |= source.health.silence_limit() <= self.now;
            source.health.steady_at.take_if(|steady| *steady <= self.now);
            self.update_standing(id, Cause::Silence, None);
        }
    }

    /// Measures a live reading's delay. A deferred reading's delay is caused by this node.
    #[inline]
    pub fn measure_delay(&mut self, id: ServiceId, reading: &Reading) -> Timeliness {
        let (is_resuming, source) = (self.sources.is_resuming, &mut self.sources[id]);
        if is_resuming || !(source.is_complex() || reading.values.iter().any(Value::is_known)) {
            return Timeliness::InTime;
        }
        let is_excused = reading.time <= source.excused || source.health.silent;
        let timeliness = source.delay.observe(reading.time, source.latest, self.now, is_excused);
        source.health.slack = source.delay.jitter();
        if let Some(offset) = source.delay.offset()
            && offset.0.abs_diff(source.told_offset.0)
                > CLOCK_TOLERANCE.0.max(source.told_offset.0.abs() / 2) as u64
        {
            self.report_clock(id, offset);
        }
        timeliness
    }

    #[cold]
    fn report_clock(&mut self, id: ServiceId, offset: Duration) {
        let declared =
            self.catalog.entry(id).service.as_ref().map(|one| Entry::declared(one, Metric::Latency));
        let latency = declared.map_or(0, |figure| figure.value as i64);
        let is_off =
            |offset: Duration| !(-CLOCK_TOLERANCE.0..=CLOCK_TOLERANCE.0 + latency).contains(&offset.0);
        let was_off = is_off(std::mem::replace(&mut self.sources[id].told_offset, offset));
        let seconds = offset.0.abs() as f64 / 1_000.0;
        let remedy = r#"set its clock, or give it "time": "arrival""#;
        let detail = match (is_off(offset), was_off) {
            (true, _) if offset < Duration::ZERO => {
                format!("its clock is {seconds:.1} s ahead of the server's; {remedy}")
            }
            (true, _) => format!(
                "its clock is {seconds:.1} s behind the server's, or its link is that slow, and matches wait for it; {remedy}"
            ),
            (false, true) => "its clock agrees with the server's again".to_owned(),
            (false, false) => return,
        };
        self.notify(NoticeKind::Clock, self.catalog.entry(id).id.clone(), detail);
    }

    /// Takes a reading as a sign of life, and blanks its values that cannot be true.
    #[inline]
    pub fn inspect(
        &mut self,
        id: ServiceId,
        reading: &mut Reading,
        timeliness: Timeliness,
    ) -> Option<Box<Rejection>> {
        let (time, mut fault, mut heard) = (reading.time, None, self.sources[id].checks.is_empty());
        for column in 0..self.sources[id].checks.len().min(reading.values.len()) {
            let (source, value) = (&mut self.sources[id], &mut reading.values[column]);
            if !value.is_known() {
                continue;
            }
            heard = true;
            let why = source.checks[column].fault(value, time);
            if why.is_some() != source.checks[column].faulty && time >= source.latest {
                self.set_faulty(id, column, why.as_deref(), time);
            }
            if let Some(why) = why {
                *value = Value::Unknown;
                fault = Some(Box::new(Rejection::Fault { field: field(self.catalog, id, column), why }));
            } else {
                self.sources[id].checks[column].calibrate(value, time);
            }
        }
        let source = &mut self.sources[id];
        if heard && time >= source.latest && timeliness != Timeliness::Ahead {
            self.hear(id, time, fault.is_none());
            if reading.values.len() > 1 {
                self.watch_columns(id, reading);
            }
        } else if heard && time >= self.now - ASSUMED_DELAY {
            // Its clock has jumped, and it is alive all the same.
            source.health.heard = self.now;
        }
        fault
    }

    /// Takes a reading that is set aside for having text in place of all its numbers.
    #[cold]
    pub fn note_words(&mut self, id: ServiceId, reading: &Reading) {
        let (source, time) = (&self.sources[id], reading.time);
        if time < source.latest || time > self.now + MOST_AHEAD || self.catalog.mode(id) == Mode::Maintenance
        {
            return;
        }
        for (column, value) in reading.values.iter().enumerate() {
            if self.sources[id].checks.get(column).is_some_and(|check| check.refuses(value) && !check.faulty)
            {
                self.set_faulty(id, column, Some(&format!("{value} is not a number")), time);
            }
        }
    }

    pub fn set_faulty(&mut self, id: ServiceId, column: usize, why: Option<&str>, time: Timestamp) {
        let source = &mut self.sources[id];
        source.checks[column].faulty = why.is_some();
        source.interrupted |= why.is_some() && source.checks.len() == 1;
        self.catalog.set_faulty(id, column, why.is_some());
        let (name, field) = (self.catalog.entry(id).id.clone(), field(self.catalog, id, column));
        if let Some(why) = why {
            self.notify(NoticeKind::Fault, name, format!("`{field}` is not valid: {why}"));
            self.sources.note_change(id, Cause::Fault, false, Some(time));
            // For any other, a reading that is not valid is one that is missing.
            if self.sources[id].health.lifetime.is_none() {
                self.note_status(id, StatusReport { time, column: Some(column as u32), is_down: true });
            }
        } else {
            self.sources[id].health.distrust();
            self.notify(NoticeKind::Up, name, format!("`{field}` is valid again"));
            self.sources.note_change(id, Cause::Recovery, true, Some(time));
        }
    }

    pub(super) fn note_status(&mut self, id: ServiceId, report: StatusReport) {
        self.sources[id].downtimes.add(report);
        self.stale.sources.insert(id);
        self.sources.events.push_back(SourceEvent::Lapsed { service: id, from: report.time });
    }

    /// Detects properties that have gone missing. Some properties are only sent now and then. So one that has been
    /// missing for the silence limit has failed only if it used to be regular, or if a stand-in has sent it meanwhile.
    #[inline]
    pub fn watch_columns(&mut self, id: ServiceId, reading: &Reading) {
        let health = &self.sources[id].health;
        let Some((period, limit)) = health.period.zip(health.limit()) else { return };
        for (column, value) in reading.values.iter().enumerate() {
            let source = &mut self.sources[id];
            let Some(check) = source.checks.get_mut(column) else { return };
            if value.is_known() {
                let streak = if check.missing.take().is_some() { 1 } else { check.streak.saturating_add(1) };
                if (std::mem::replace(&mut check.streak, streak) >= REGULAR) != (streak >= REGULAR) {
                    self.stale.sources.insert(id);
                }
                continue;
            }
            let since = *check.missing.get_or_insert(reading.time);
            if check.faulty || reading.time - since + period < limit {
                continue;
            }
            if check.streak >= REGULAR || self.sources.is_column_overtaken(self.catalog, id, column) {
                self.set_faulty(
                    id,
                    column,
                    Some(&format!("it has been missing since {since}")),
                    reading.time,
                );
            }
        }
    }

    #[inline]
    fn hear(&mut self, id: ServiceId, time: Timestamp, valid: bool) {
        let (now, live) = (self.now, self.is_live());
        let source = &mut self.sources[id];
        let before = std::mem::replace(&mut source.latest, time).max(source.excused);
        let elapsed = now - std::mem::replace(&mut source.health.heard, now);
        let is_recorded =
            source.delay.offset().is_none() && before != Timestamp::MIN && time - before > elapsed * 2;
        // Where readings are delayed or recorded, their own times can show a silence that our clock did not.
        let limit = source.health.limit().map_or(Timestamp::MAX, |limit| before + limit);
        source.interrupted |= time > limit && before != Timestamp::MIN && !source.checks.is_empty();
        // A source that is still far behind its stand-ins would be declared dead again at their next reading.
        if source.health.silent && !(live && self.is_far_behind(id)) {
            let health = &mut self.sources[id].health;
            health.silent = false;
            health.distrust();
        }
        let source = &mut self.sources[id];
        if source.health.probation > 0 {
            if time > before {
                source.health.prove(time - before);
            }
            self.update_standing(id, Cause::Silence, Some(time));
        }
        let source = &mut self.sources[id];
        // Readings older than that are recorded data, and say nothing about latency.
        let delay = (now - time).max(Duration::ZERO);
        let delay = (live && delay <= self.settings.cached()).then_some(delay);
        let is_new = before != Timestamp::MIN
            && time > source.excused
            && (time > before || source.health.period.is_none());
        let lifetime = source.health.period.and(source.health.lifetime);
        if is_new && source.estimator.count(time - before, lifetime, valid, delay) {
            // Latency and bandwidth move with nearly every block, and can wait for the next sweep.
            let shares = |source: &Source| {
                let shares = [Metric::Accuracy, Metric::Availability, Metric::Completeness];
                (
                    source.estimator.is_new(),
                    shares.map(|metric| source.measured.get(metric).map(|one| one.value)),
                )
            };
            let before = shares(source);
            self.quality().measure(id, time);
            if shares(&self.sources[id]) != before {
                self.stale.sources.insert(id);
            }
        }
        if live && is_recorded && !self.usage.stands_in_for(id).is_empty() {
            self.outlive(id, time);
        }
    }

    /// Declares dead the sources that a stand-in's event times show to be silent. This is needed since recorded data
    /// come faster than the wall clock.
    fn outlive(&mut self, stand_in: ServiceId, time: Timestamp) {
        for &id in self.usage.stands_in_for(stand_in) {
            if self.sources[id].health.period.is_some()
                && !self.usage.readers(id).is_empty()
                && time > self.overdue(id)
                && self.catalog.can_serve(id, None)
                && !self.awaited.contains(id)
            {
                self.give_up(id);
            }
        }
    }

    /// Whether a stand-in's next reading would show a source to be silent, each by its own clock.
    fn is_far_behind(&self, id: ServiceId) -> bool {
        let offset = |id: ServiceId| self.sources[id].delay.offset().unwrap_or_default();
        let period = self.sources[id].health.period.or(self.sources[id].measured_period());
        let limit = self.overdue(id) - period.unwrap_or_default() + offset(id);
        let mut others =
            (0..self.sources[id].checks.len()).flat_map(|column| self.catalog.equivalents(id, column));
        others.any(|other| {
            let last = self.sources[other.service].log.columns[other.column].last();
            last.is_some_and(|last| last + offset(other.service) > limit)
        })
    }

    /// A stand-in's reading of a later time than this shows that the source is past its silence limit.
    pub(super) fn overdue(&self, id: ServiceId) -> Timestamp {
        let source = &self.sources[id];
        let latency = Duration(self.catalog.quality(id)[Metric::Latency] as i64);
        let limit =
            source.expected_lifetime().map(|one| one.limit).filter(|_| source.latest != Timestamp::MIN);
        limit.map_or(Timestamp::MAX, |limit| source.last_word() + limit + latency)
    }

    /// Handles a simple service's first reading after an interruption. Circuits that ran on it meanwhile get what it
    /// missed.
    pub fn resume_simple(&mut self, id: ServiceId, back: Timestamp) {
        // Deferred readings are not a gap, even if later updates were applied first.
        if self.sources[id].health.down && self.sources.is_resuming {
            return;
        }
        let source = &mut self.sources[id];
        // A reading that was under way when its source went down does not end the interruption.
        source.interrupted = source.health.down;
        source.note_return(back);
        self.stale.sources.insert(id);
        let last = source.log.last();
        self.sources.last_return = self.sources.last_return.max(back);
        if !self.usage.readers(id).is_empty() && self.sources.is_overtaken(self.catalog, id, last) {
            self.sources.events.push_back(SourceEvent::Returned { service: id, last });
        }
    }

    /// Ends a complex service's interruption. It may be quiet for long, so it counts as back as soon as it is usable.
    pub fn resume_complex(&mut self, id: ServiceId) {
        let back = self.sources.event_time(self.settings, self.now);
        let source = &mut self.sources[id];
        if source.checks.is_empty() && source.interrupted && self.catalog.can_serve(id, None) {
            source.interrupted = false;
            source.note_return(back);
            self.stale.sources.insert(id);
        }
    }
}

/// The name of a service's column.
pub(super) fn field(catalog: &Catalog, id: ServiceId, column: usize) -> Name {
    catalog
        .entry(id)
        .service
        .as_ref()
        .map(|service| service.columns().swap_remove(column))
        .unwrap_or_default()
}
