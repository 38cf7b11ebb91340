//! Watching whether the sources can serve: their status, their mode, their silence and their faults.

use std::cmp::Reverse;

use eventloom_model::{Duration, Metric, Reading, ServiceId, Status, Timestamp, Value};
use eventloom_planner::{Mode, Standing};

use crate::health::SILENT_PERIODS;
use crate::intake::Rejection;
use crate::node::Node;
use crate::output::{Cause, NoticeKind};
use crate::source::Source;

impl Node {
    pub fn handle_mode(&mut self, now: Timestamp, id: ServiceId, mode: Mode) {
        self.move_to(now);
        let before = self.catalog.mode(id);
        self.catalog.set_mode(id, mode);
        let (earliest, latest) = self.event_times(id);
        let source = &mut self.sources[id.index()];
        if mode == Mode::Maintenance && mode != before {
            source.unobserved.begin_maintenance(earliest.next());
        }
        source.interrupted |= matches!(mode, Mode::Excluded | Mode::Maintenance);
        if before == Mode::Maintenance && mode != before {
            let kept = source.retention.lookback.time + source.retention.lateness;
            source.unobserved.end_maintenance(latest.next(), kept);
            source.health.heard = self.now;
            source.estimator = Default::default();
            self.set_alarm(id);
        }
        self.resume_complex(id);
        let source = &self.sources[id.index()];
        let watchers: Vec<usize> = source.watchers.iter().chain(&source.readers).copied().collect();
        watchers.into_iter().for_each(|watcher| self.trigger(watcher, Cause::Operator, None));
        self.settle(false);
    }

    /// The earliest and the latest event time that this moment has for a source and its readers. Neither is
    /// the node's own time if the data are delayed or recorded.
    fn event_times(&mut self, id: ServiceId) -> (Timestamp, Timestamp) {
        let source = &self.sources[id.index()];
        if !self.is_live() {
            return (self.now, self.now);
        }
        let own = if source.latest == Timestamp::MIN {
            self.event_time()
        } else {
            source.last_word() + (self.now - source.health.heard)
        };
        let (mut earliest, mut latest) = (own, own);
        for reader in &source.readers {
            let instance = &mut self.instances[*reader];
            let closed = instance.clock.watermark(self.now).max(instance.watermark);
            if closed.max(instance.clock.newest) != Timestamp::MIN {
                earliest = earliest.min(closed.max(instance.clock.newest));
                latest = latest.max(instance.clock.newest).max(closed + instance.clock.wait);
            }
        }
        (earliest.max(source.latest), latest)
    }

    /// Whether a service may have sent readings after this time that were stored, but kept from its log.
    pub fn has_unlogged_readings(&self, id: ServiceId, after: Timestamp) -> bool {
        !self.catalog.mode(id).is_evaluated() || self.sources[id.index()].unobserved.ends_after(after)
    }

    pub(crate) fn set_status(&mut self, id: ServiceId, status: Status, from: Option<Timestamp>) {
        let source = &mut self.sources[id.index()];
        match status {
            Status::Down => (source.health.down, source.interrupted) = (true, true),
            Status::Up if source.health.standing() == Standing::Down => source.health.announce_up(self.now),
            Status::Up => {}
        }
        self.restand(id, Cause::Down, from);
    }

    /// Tells the catalog a source's standing, and the plans and the user if that has changed.
    /// `failure` is the cause to name if it has gone down.
    pub(crate) fn restand(&mut self, id: ServiceId, failure: Cause, from: Option<Timestamp>) {
        self.set_alarm(id);
        let source = &mut self.sources[id.index()];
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
                    "it has not been heard from in three periods".to_owned()
                }
                _ => format!("it has been silent since {}", source.latest),
            };
            if is_news {
                self.notify(NoticeKind::Down, name, detail);
            }
            return self.spread(id, failure, false, from);
        }
        if before == Standing::Down {
            if is_news {
                self.notify(NoticeKind::Up, name, "it is back".to_owned());
            }
            self.resume_complex(id);
        }
        self.spread(id, Cause::Recovery, true, from);
    }

    pub(crate) fn set_alarm(&mut self, id: ServiceId) {
        let source = &mut self.sources[id.index()];
        if source.health.timer() < source.alarm {
            source.alarm = source.health.timer();
            self.alarms.push(Reverse((source.alarm, id)));
        }
    }

    /// A reading does not move its source's alarm. The alarm sounds, finds all well, and is set again.
    pub(crate) fn sound_alarms(&mut self) {
        while let Some(&Reverse((time, id))) = self.alarms.peek()
            && time <= self.now
        {
            self.alarms.pop();
            let source = &mut self.sources[id.index()];
            if source.alarm != time {
                continue;
            }
            source.alarm = Timestamp::MAX;
            if self.overload.is_owed(id) {
                source.health.heard = self.now;
            }
            let unwatched = source.is_remote
                || self.catalog.standing(id) == Standing::Removed
                || self.catalog.mode(id) == Mode::Maintenance;
            if !unwatched && time <= self.end {
                source.health.silent |= source.health.silence_limit() <= self.now;
                source.health.steady_at.take_if(|steady| *steady <= self.now);
                self.restand(id, Cause::Silence, None);
            }
        }
    }

    /// At the end of a replay, a source that holds matches back will never speak again.
    pub(crate) fn give_up_waiting(&mut self) {
        self.settle(true);
        for id in (0..self.sources.len() as u32).map(ServiceId) {
            let source = &mut self.sources[id.index()];
            if source.awaited && source.readers.iter().any(|reader| !self.instances[*reader].held.is_empty())
            {
                source.health.silent = true;
                self.restand(id, Cause::Silence, None);
            }
        }
    }

    /// Takes a reading as a sign of life, and blanks its values that cannot be true.
    #[inline]
    pub(crate) fn monitor(&mut self, id: ServiceId, reading: &mut Reading) -> Option<Box<Rejection>> {
        let (time, mut fault, mut heard) = (reading.time, None, self.sources[id.index()].checks.is_empty());
        for column in 0..self.sources[id.index()].checks.len().min(reading.values.len()) {
            let (source, value) = (&mut self.sources[id.index()], &mut reading.values[column]);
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
                fault = Some(Box::new(Rejection::Fault { field: self.field(id, column), why }));
            }
        }
        if heard && time >= self.sources[id.index()].latest {
            self.hear(id, time, fault.is_none());
            if reading.values.len() > 1 {
                self.watch_columns(id, reading);
            }
        }
        fault
    }

    pub(crate) fn set_faulty(&mut self, id: ServiceId, column: usize, why: Option<&str>, time: Timestamp) {
        let source = &mut self.sources[id.index()];
        source.checks[column].faulty = why.is_some();
        source.interrupted |= why.is_some() && source.checks.len() == 1;
        self.catalog.set_faulty(id, column, why.is_some());
        let (name, field) = (self.catalog.entry(id).id.clone(), self.field(id, column));
        if let Some(why) = why {
            self.notify(NoticeKind::Fault, name, format!("`{field}` is not valid: {why}"));
            self.spread(id, Cause::Fault, false, Some(time));
        } else {
            self.sources[id.index()].health.distrust();
            self.notify(NoticeKind::Up, name, format!("`{field}` is valid again"));
            self.spread(id, Cause::Recovery, true, Some(time));
        }
    }

    #[inline]
    fn hear(&mut self, id: ServiceId, time: Timestamp, valid: bool) {
        let (now, live) = (self.now, self.is_live());
        let source = &mut self.sources[id.index()];
        let before = std::mem::replace(&mut source.latest, time).max(source.excused);
        source.health.heard = now;
        // Where readings are delayed or recorded, their own times can show a silence that our clock did not.
        let limit = source.health.period.map_or(Timestamp::MAX, |period| before + period * SILENT_PERIODS);
        source.interrupted |= time > limit && before != Timestamp::MIN && !source.checks.is_empty();
        // One that is still far behind its stand-ins would be given up again at their next reading.
        if source.health.silent && !(live && self.is_overtaken(id, self.overdue(id, SILENT_PERIODS - 1))) {
            let health = &mut self.sources[id.index()].health;
            health.silent = false;
            health.distrust();
        }
        let source = &mut self.sources[id.index()];
        if source.health.probation > 0 {
            if time > before {
                source.health.prove(time - before);
            }
            self.restand(id, Cause::Silence, Some(time));
        }
        let source = &mut self.sources[id.index()];
        // Readings older than that are recorded data, and say nothing about latency.
        let delay = (now - time).max(Duration::ZERO);
        let delay = (live && delay <= self.settings.lateness).then_some(delay);
        let is_new = before != Timestamp::MIN
            && time > source.excused
            && (time > before || source.health.period.is_none());
        if is_new && source.estimator.count(time - before, source.health.period, valid, delay) {
            // Latency and bandwidth move with nearly every block, and can wait for the next sweep.
            let shares = |source: &Source| {
                let shares = [Metric::Accuracy, Metric::Availability, Metric::Completeness];
                (source.estimator.is_new(), shares.map(|metric| source.measured[metric].map(|one| one.value)))
            };
            let before = shares(source);
            self.measure(id, time);
            if shares(&self.sources[id.index()]) != before {
                self.stale.sources.insert(id);
            }
        }
        if live && !self.sources[id.index()].understudies.is_empty() {
            self.outlive(id, time);
        }
    }

    /// Recorded data come faster than the wall clock, so a stand-in's times can show a silence too.
    fn outlive(&mut self, stand_in: ServiceId, time: Timestamp) {
        let mut members = std::mem::take(&mut self.sources[stand_in.index()].understudies);
        members.retain(|id| !self.sources[id.index()].readers.is_empty());
        for &id in &members {
            if time > self.overdue(id, SILENT_PERIODS)
                && self.catalog.can_serve(id, None)
                && !self.overload.is_owed(id)
            {
                self.sources[id.index()].health.silent = true;
                self.restand(id, Cause::Silence, None);
            }
        }
        self.sources[stand_in.index()].understudies = members;
    }

    /// A stand-in's reading of a later time than this shows that the source is so many periods behind.
    fn overdue(&self, id: ServiceId, periods: i64) -> Timestamp {
        let source = &self.sources[id.index()];
        let latency = Duration(self.catalog.quality(id)[Metric::Latency] as i64);
        let period = source.health.period.filter(|_| source.latest != Timestamp::MIN);
        period.map_or(Timestamp::MAX, |period| source.last_word() + period * periods + latency)
    }
}
