//! What becomes of a reading.

use std::fmt;

use eventloom_engine::Prefiltered;
use eventloom_model::{Duration, Name, Reading, ServiceId, Timestamp, Value};
use eventloom_planner::{Mode, Standing};

use crate::node::Node;

/// A sensor's clock may be this far ahead of ours.
pub(crate) const MOST_AHEAD: Duration = Duration::seconds(300);

/// Each use of a reading in a pattern waits in the engine until it is evaluated.
const MOST_UNSWEPT_INPUTS: usize = 250_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Accepted,
    Duplicate,
    /// Its service has been removed.
    Unrouted,
    SetAside(Box<Rejection>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Rejection {
    NotANumber {
        field: Name,
        value: Value,
    },
    /// The sensor shows that it is broken.
    Fault {
        field: Name,
        why: String,
    },
    Ahead {
        time: Timestamp,
        by: Duration,
    },
    TooLate {
        time: Timestamp,
        limit: Duration,
    },
}

impl Node {
    /// In a replay, `now` is the reading's own time.
    #[inline]
    pub fn handle_reading(&mut self, now: Timestamp, id: ServiceId, reading: Reading) -> Fate {
        let sample = self.load_monitor.as_mut().and_then(|monitor| monitor.count(id));
        let fate = self.take_reading(now, id, reading);
        if let Some(sample) = sample
            && let Some(monitor) = &mut self.load_monitor
        {
            monitor.end_sample(id, sample);
        }
        fate
    }

    /// Starts the count of [`Prefiltered::in_batch`] anew.
    pub fn begin_batch(&mut self) {
        self.engine.begin_batch();
    }

    /// How many accepted readings the pre-filters have kept from the engine for good.
    pub fn prefiltered(&self) -> u64 {
        self.prefilter_counts().dropped
    }

    pub(crate) fn stream_prefiltered(&self, service: ServiceId) -> u64 {
        self.engine.prefiltered_of(service)
    }

    pub fn prefilter_counts(&self) -> Prefiltered {
        self.engine.prefiltered()
    }

    #[inline]
    fn take_reading(&mut self, now: Timestamp, id: ServiceId, mut reading: Reading) -> Fate {
        // Only between instants: a late one would be matched on its first readings, and never again.
        if let Some(time) = self.unswept.take_if(|time| *time != reading.time) {
            self.sweep(time);
        }
        if self.catalog.standing(id) == Standing::Removed {
            return Fate::Unrouted;
        }
        if let Err(rejection) = self.check(now, id, &mut reading) {
            return Fate::SetAside(rejection);
        }
        if !self.sources[id.index()].log.first_sight(&reading) {
            return Fate::Duplicate;
        }
        self.move_to(now);
        let (time, mode) = (reading.time, self.catalog.mode(id));
        let mut fault = None;
        if mode == Mode::Maintenance {
            self.sources[id.index()].unobserved.note_reading(time);
            reading.values.clear();
        } else {
            fault = self.monitor(id, &mut reading);
        }
        // A row of empty fields says nothing, not even that time has passed at its source.
        let has_values = reading.values.iter().any(Value::is_known);
        let counts = has_values || (self.sources[id.index()].checks.is_empty() && mode != Mode::Maintenance);
        if counts {
            if self.is_live() {
                self.observe(id, &reading);
            }
            if mode != Mode::Excluded && !(self.overload.is_selective && self.withholds(id, &reading)) {
                self.engine.handle_reading(id, &reading);
            }
        }
        self.log(id, reading, counts && mode != Mode::Excluded);
        if self.is_live() {
            self.unswept = Some(time);
        }
        match fault {
            Some(rejection) if !has_values => Fate::SetAside(rejection),
            _ => {
                self.latest = self.latest.max(time);
                Fate::Accepted
            }
        }
    }

    /// Whether a reading's values and time would be taken. It does not count as heard.
    #[inline]
    pub fn check(
        &mut self,
        now: Timestamp,
        id: ServiceId,
        reading: &mut Reading,
    ) -> Result<(), Box<Rejection>> {
        let (mut refused, mut usable) = (None, false);
        let checks = self.sources[id.index()].checks.iter().zip(reading.values.as_mut_slice());
        for (column, (check, value)) in checks.enumerate() {
            check.coerce(value);
            match check.refuses(value) {
                true => refused = refused.or(Some(column)),
                false => usable |= value.is_known(),
            }
        }
        // Beside good fields it is that field's fault alone, or one request could cost another its matches.
        if let Some(column) = refused.filter(|_| !usable) {
            let (field, value) = (self.field(id, column), reading.values[column].clone());
            return Err(Box::new(Rejection::NotANumber { field, value }));
        }
        // The time of a deferred reading was judged when it came.
        if self.is_live() && !self.overload.is_resuming {
            self.check_time(now, id, reading.time)
        } else {
            Ok(())
        }
    }

    fn check_time(&mut self, now: Timestamp, id: ServiceId, time: Timestamp) -> Result<(), Box<Rejection>> {
        self.move_to(now);
        if time > self.now + MOST_AHEAD {
            return Err(Box::new(Rejection::Ahead { time, by: time - self.now }));
        }
        let source = &self.sources[id.index()];
        // A stand-in that has never spoken has no time of its own to compare with.
        let others =
            source.watchers.iter().take(if source.latest == Timestamp::MIN { usize::MAX } else { 0 });
        let mut reached = source.latest;
        for instance in source.readers.iter().chain(others) {
            let instance = &mut self.instances[*instance];
            reached = reached
                .max(instance.clock.newest)
                .max(instance.watermark)
                .max(instance.clock.watermark(self.now));
        }
        let limit = self.settings.lateness;
        match time >= reached - limit && source.log.reaches(time) {
            true => Ok(()),
            false => Err(Box::new(Rejection::TooLate { time, limit })),
        }
    }

    #[inline]
    fn log(&mut self, id: ServiceId, reading: Reading, counts: bool) {
        let source = &mut self.sources[id.index()];
        if !counts {
            return source.log.forget(source.latest.max(reading.time), &source.retention);
        }
        if source.interrupted && reading.time >= source.latest && !source.checks.is_empty() {
            self.resume_simple(id, reading.time);
        }
        let source = &mut self.sources[id.index()];
        if self.forwarding.is_in_use() {
            source.log.append(reading.clone(), source.latest, &source.retention);
            self.forward_reading(id, &reading);
        } else {
            source.log.append(reading, source.latest, &source.retention);
        }
        if std::mem::take(&mut self.sources[id.index()].awaited) {
            self.wake_readers(id);
        }
    }

    /// A batch can span more than the logs keep, or fill the engine's memory, so it is evaluated as it goes in.
    fn sweep(&mut self, time: Timestamp) {
        let moved = (time - self.swept).0.saturating_abs() > self.settings.lateness.0 / 8;
        if moved || !self.triggered.is_empty() || self.unswept_inputs > MOST_UNSWEPT_INPUTS {
            (self.swept, self.unswept_inputs) = (time, 0);
            self.settle(false);
        }
    }

    pub(crate) fn field(&self, id: ServiceId, column: usize) -> Name {
        self.catalog
            .entry(id)
            .service
            .as_ref()
            .map(|service| service.columns().swap_remove(column))
            .unwrap_or_default()
    }
}

impl Rejection {
    /// The same for all rejections of one kind, for grouping them.
    pub fn topic(&self) -> &'static str {
        match self {
            Self::NotANumber { .. } => "not a number",
            Self::Fault { .. } => "sensor fault",
            Self::Ahead { .. } => "dated in the future",
            Self::TooLate { .. } => "too late",
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotANumber { field, value } => {
                write!(
                    f,
                    "field `{field}` holds {value}, where a number is needed; correct it or leave it empty"
                )
            }
            Self::Fault { field, why } => write!(f, "field `{field}` is not valid: {why}; check the sensor"),
            Self::Ahead { time, by } => {
                write!(
                    f,
                    "its time {time} is {} s in the future; check the source's clock and time zone",
                    by.0 / 1_000
                )
            }
            Self::TooLate { time, limit } => write!(
                f,
                "its time {time} is too far in the past to be evaluated (the limit is {limit}, or what the log holds); \
                 check the source's clock, or post recorded data in the order of time"
            ),
        }
    }
}
