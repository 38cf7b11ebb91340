//! What the node keeps for each service.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use eventloom_model::{Figure, Metrics, Observed, Service, ServiceId, Timestamp, Validity, Value};
use smallvec::SmallVec;

use crate::estimator::QualityEstimator;
use crate::health::Health;
use crate::log::{FEWEST_KEPT, Log, Retention};
use crate::progress::Pacing;
use crate::unobserved::Unobserved;

/// In this order, so that what every reading touches lies together.
#[repr(C)]
pub(crate) struct Source {
    /// The time of its latest reading, valid or not.
    pub latest: Timestamp,
    /// For a complex service that reports its progress.
    pub pacing: Option<Box<Pacing>>,
    /// Up to this time of its own, any silence may have been an outage of ours.
    pub excused: Timestamp,
    /// Whether its next good reading comes after a stretch in which it was known to be away.
    pub interrupted: bool,
    /// Whether a match is held back until it speaks.
    pub awaited: bool,
    /// Whether its readings go only to other nodes.
    pub is_remote: bool,
    pub partition: u16,
    pub health: Health,
    /// By column. Empty for a complex service.
    pub checks: SmallVec<[Check; 1]>,
    pub estimator: QualityEstimator,
    pub log: Log,
    pub retention: Retention,
    /// The instances that have, or lately had, a circuit that takes its readings.
    pub readers: Vec<usize>,
    /// The instances that have it as a member.
    pub holders: BTreeSet<usize>,
    /// The instances that could use it.
    pub watchers: BTreeSet<usize>,
    /// The members with a period that it is a stand-in for.
    pub understudies: Vec<ServiceId>,
    /// Its interruptions, oldest first: from just after its last word to its return.
    pub absences: VecDeque<Range<Timestamp>>,
    pub unobserved: Unobserved,
    /// When its timer is set for.
    pub alarm: Timestamp,
    /// The time of the last update that gave a status.
    pub status_time: Timestamp,
    pub reported: Box<Metrics<Option<Figure>>>,
    pub measured: Box<Metrics<Option<Figure>>>,
    /// Any reading under its name that came before this was another service's.
    pub registered: Timestamp,
    /// Once it has been removed, that of its [`RemovedLog`](crate::RemovedLog).
    pub mark: Option<u64>,
}

/// What one column's values must be.
#[derive(Default)]
pub(crate) struct Check {
    /// Whether its description says that it holds numbers.
    declared_numeric: bool,
    /// Whether some request calculates with it.
    pub calculated: bool,
    /// Whether some request compares it with text.
    pub worded: bool,
    /// Whether its latest value could not be true.
    pub faulty: bool,
    /// In how many of the service's readings in a row it had a value, when it last had one.
    pub streak: u8,
    /// Since when it has been missing from them.
    pub missing: Option<Timestamp>,
    limits: Option<Box<Limits>>,
}

struct Limits {
    validity: Validity,
    /// The present value, and since when it has had it.
    unchanged: Option<(f64, Timestamp)>,
}

impl Source {
    pub fn new(service: Option<&Service>, retention: Retention, now: Timestamp) -> Self {
        let observed = service.map_or(&[][..], Service::observed);
        Self {
            latest: Timestamp::MIN,
            pacing: None,
            excused: Timestamp::MIN,
            health: Health::new(service.and_then(|service| service.period), now),
            log: Log::new(observed.len()),
            retention,
            estimator: QualityEstimator::default(),
            checks: observed.iter().map(Check::new).collect(),
            interrupted: false,
            awaited: false,
            is_remote: false,
            partition: 0,
            readers: Vec::new(),
            holders: BTreeSet::new(),
            watchers: BTreeSet::new(),
            understudies: Vec::new(),
            absences: VecDeque::new(),
            unobserved: Unobserved::default(),
            alarm: Timestamp::MAX,
            status_time: Timestamp::MIN,
            reported: Box::default(),
            measured: Box::default(),
            registered: Timestamp::MIN,
            mark: None,
        }
    }

    /// The time from which its silence is its own.
    #[inline]
    pub fn last_word(&self) -> Timestamp {
        self.latest.max(self.excused)
    }

    /// A standby that has said nothing before it takes over was away until then, so others' readings warm it.
    /// False if that is no news.
    pub fn note_cold_start(&mut self, column: usize, from: Timestamp) -> bool {
        let last = self.log.columns[column].last_before(from);
        let is_cold = last == Timestamp::MIN && last < from && self.absences.is_empty() && !self.interrupted;
        self.absences.extend(is_cold.then_some(Timestamp::MIN..from));
        is_cold
    }

    pub fn note_return(&mut self, back: Timestamp) {
        let oldest = back - self.retention.lookback.time - self.retention.lateness;
        while self.absences.len() > FEWEST_KEPT
            && self.absences.pop_front_if(|old| old.end < oldest).is_some()
        {}
        self.absences.push_back(self.answered().next()..back);
    }
}

impl Check {
    pub fn new(observed: &Observed) -> Self {
        let validity = &observed.validity;
        let has_range = validity.min.is_some() || validity.max.is_some();
        let limited = has_range || validity.stuck.is_some() || !validity.faults.is_empty();
        let limits = limited.then(|| Box::new(Limits { validity: validity.clone(), unchanged: None }));
        Self { declared_numeric: has_range || observed.unit.is_some(), limits, ..Self::default() }
    }

    #[inline]
    pub fn needs_number(&self) -> bool {
        (self.declared_numeric || self.calculated) && !self.worded
    }

    /// Where a number is needed, true and false are 1 and 0, and a very long integer is rounded.
    #[inline]
    pub fn coerce(&self, value: &mut Value) {
        let number = match value {
            Value::Bool(truth) if self.needs_number() => Some(f64::from(*truth)),
            Value::Text(text) if self.needs_number() => text.parse::<i128>().ok().map(|whole| whole as f64),
            _ => None,
        };
        number.into_iter().for_each(|number| *value = Value::number(number));
    }

    #[inline]
    pub fn refuses(&self, value: &Value) -> bool {
        matches!(value, Value::Text(_)) && self.needs_number()
    }

    /// Why the value shows that the sensor is broken, if it does.
    #[inline]
    pub fn fault(&mut self, value: &Value, time: Timestamp) -> Option<String> {
        if self.refuses(value) {
            return Some(format!("{value} is no number"));
        }
        self.limits.as_mut()?.fault(value.as_number()?, time)
    }
}

impl Limits {
    fn fault(&mut self, value: f64, time: Timestamp) -> Option<String> {
        let validity = &self.validity;
        if validity.faults.contains(&value) {
            return Some(format!("{value} is a declared fault value"));
        }
        if validity.min.is_some_and(|min| value < min) || validity.max.is_some_and(|max| value > max) {
            return Some(format!("{value} is outside its declared range"));
        }
        match self.unchanged {
            Some((same, since)) if same == value => validity
                .stuck
                .filter(|limit| time - since >= *limit)
                .map(|_| format!("it is stuck at {value} since {since}")),
            Some((_, since)) if time < since => None,
            _ => {
                self.unchanged = Some((value, time));
                None
            }
        }
    }
}
