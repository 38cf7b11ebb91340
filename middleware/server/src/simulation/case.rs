//! What one simulation is made of: sensors, requests, what their operator does, and the faults.
//!
//! Each feature has two sensors that send the same values at the same times, and at most one of them dies. So the
//! matches depend neither on which of them a plan uses, nor on when it changes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use eventloom_model::Timestamp;
use eventloom_storage::broker::memory::Link;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::config::Role::{self, Both, Gateway, Worker};

/// Simulated time, in steps of [`TICK`] since the start.
pub(crate) type Tick = u32;

pub(crate) const TICK: Duration = Duration::from_millis(100);
/// The time between two readings of a sensor.
pub(super) const PERIOD: Tick = 5;
/// No pattern looks back further.
pub(super) const LONGEST_WINDOW: Tick = 20;
/// By then the deployment has started, and has its services and requests. The sensors begin to send.
pub(super) const START: Tick = 10;
/// Faults and the operator's acts begin before this.
const LAST_EVENT: Tick = 60;
const LONGEST_FAULT: Tick = 40;

/// A sensor's feature is the first letter of its name.
pub(super) const SENSORS: [&str; 4] = ["a1", "a2", "b1", "b2"];

/// The request that raises alarms.
pub(super) const ALARM: &str = "alarm";

/// Each a name, and what follows it in a request. An edit puts another number for `#`.
const REQUESTS: [(&str, &str); 10] = [
    ("threshold", ": v@a > #"),
    ("sequence", ": seq(v@a > #, v@b < 5) within 2s"),
    ("both", ": all(v@b > #, v@a > 3) within 1s"),
    ("absence", ": seq(v@a > #, no v@b > 6 for 1s) within 2s"),
    ("held", ": v@b > # - 3 for 1200ms"),
    ("sliding", ": sum(v@a over 2s) + # as total"),
    ("tumbling", ": sum(v@b per 1s) + # as total"),
    ("counted", ": v@b - prev(v@b, 2) + # as rise"),
    ("each", " for each $f: seq(v@$f > #, no v@$f < 3 for 1s) within 2s"),
    (ALARM, " for each $f: v@$f > # + 1 clear after 1200ms"),
];

pub(crate) fn time_of(tick: Tick) -> Timestamp {
    // 2026-01-01T00:00:00Z
    Timestamp(1_767_225_600_000 + (TICK * tick).as_millis() as i64)
}

#[derive(Clone, Debug, Default)]
pub(super) struct Case {
    /// The processes of a cluster. None for a single server.
    pub roles: &'static [Role],
    /// Whether a cluster drops entries as soon as it may.
    pub has_short_retention: bool,
    /// It decides the readings' values.
    pub values: u8,
    pub requests: Vec<&'static str>,
    /// A sensor, and the tick from which it sends nothing.
    pub death: Option<(&'static str, Tick)>,
    pub acts: Vec<(Tick, Act)>,
    /// Each with the number of a process, and for how long it lasts.
    pub faults: Vec<(Tick, usize, Fault, Tick)>,
}

/// What is sent beside the sensors' regular readings. A request is given by its place in the case.
#[derive(Clone, Copy, Debug)]
pub(super) enum Act {
    /// A quality update, with the sensor's accuracy in percent.
    Report(&'static str, u8),
    /// An edit of the sensor's description, with its accuracy in percent.
    Describe(&'static str, u8),
    Edit(usize),
    /// The request is deleted, and made again.
    Replace(usize),
    Invalid(&'static str, Flaw),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Flaw {
    NotANumber,
    OutOfRange,
    TooLate,
    Ahead,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// The process ends, and is started again after the fault. A single server first completes this many writes.
    Crash(u8),
    /// The process is told to stop, and is started again after the fault.
    Stop,
    /// The process does not run.
    Stall,
    /// Its wall clock is stepped by this many milliseconds, and back after the fault.
    ClockExcursion(i64),
    /// Its wall clock is stepped permanently.
    ClockStep(i64),
    /// Its data folder refuses writes.
    FullDisk,
    /// Its link to the broker is in this state.
    Link(Link),
    /// The leases are reassigned according to these bits, without asking their holders.
    Takeover(u8),
}

impl Case {
    /// What both sensors of a feature read at a tick: a digit.
    pub fn value(&self, feature: &str, tick: Tick) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.values, feature, tick).hash(&mut hasher);
        hasher.finish() % 10
    }

    /// By how much all steps together move clocks.
    pub fn clock_steps(&self) -> Duration {
        let steps = self.faults.iter().map(|(_, _, fault, _)| match fault {
            Fault::ClockStep(step) | Fault::ClockExcursion(step) => step.unsigned_abs(),
            _ => 0,
        });
        Duration::from_millis(steps.sum())
    }

    pub fn request(&self, place: usize) -> &'static str {
        self.requests[place % self.requests.len()]
    }

    pub fn of_single_server() -> impl Strategy<Value = Self> {
        Self::with(Just(Fault::FullDisk))
    }

    pub fn of_cluster() -> impl Strategy<Value = Self> {
        let slow = (1..300_u64).prop_map(|delay| Link::Slow(Duration::from_millis(delay)));
        let link = prop_oneof![
            slow,
            Just(Link::LosingReplies),
            Just(Link::Stalled),
            Just(Link::StalledOneWay),
            Just(Link::Cut)
        ];
        let faults = prop_oneof![3 => link.prop_map(Fault::Link), 1 => any::<u8>().prop_map(Fault::Takeover)];
        let layouts: &[&[Role]] =
            &[&[Both], &[Both, Both], &[Gateway, Worker, Worker], &[Gateway, Both, Worker]];
        (Self::with(faults), select(layouts), proptest::bool::weighted(0.2))
            .prop_map(|(case, roles, has_short_retention)| Self { roles, has_short_retention, ..case })
    }

    /// Cases with these faults, and with those that any process can have.
    fn with(faults: impl Strategy<Value = Fault>) -> impl Strategy<Value = Self> {
        let (sensor, tick) = (|| select(&SENSORS[..]), || START + PERIOD..LAST_EVENT);
        let flaws = select(&[Flaw::NotANumber, Flaw::OutOfRange, Flaw::TooLate, Flaw::Ahead][..]);
        let act = prop_oneof![
            3 => (sensor(), 50..100_u8).prop_map(|(sensor, accuracy)| Act::Report(sensor, accuracy)),
            1 => (sensor(), 50..100_u8).prop_map(|(sensor, accuracy)| Act::Describe(sensor, accuracy)),
            1 => (0..4_usize).prop_map(Act::Edit),
            1 => (0..4_usize).prop_map(Act::Replace),
            2 => (sensor(), flaws).prop_map(|(sensor, flaw)| Act::Invalid(sensor, flaw)),
        ];
        let fault = prop_oneof![
            3 => (0..4_u8).prop_map(Fault::Crash),
            1 => Just(Fault::Stop),
            2 => Just(Fault::Stall),
            1 => (-5_000..5_000_i64).prop_map(Fault::ClockExcursion),
            1 => (-5_000..5_000_i64).prop_map(Fault::ClockStep),
            4 => faults,
        ];
        let requests = subsequence(REQUESTS.map(|(name, _)| name).to_vec(), 1..=3);
        let death = proptest::option::weighted(0.3, (sensor(), tick()));
        let faults = vec((tick(), 0..12_usize, fault, 1..LONGEST_FAULT), 1..=4);
        (any::<u8>(), requests, death, vec((tick(), act), 0..=3), faults).prop_map(
            |(values, requests, death, acts, faults)| Self {
                values,
                requests,
                death,
                acts,
                faults,
                ..Self::default()
            },
        )
    }
}

pub(super) fn sensor_text(name: &str, accuracy: u8) -> String {
    let (feature, period) = (&name[..1], (TICK * PERIOD).as_millis());
    format!(
        r#"{{"id": "{name}", "feature": "{feature}", "period": "{period}ms",
            "observes": {{"v": {{"range": [0, 9]}}}}, "qos": {{"accuracy": "{accuracy}%"}}}}"#
    )
}

pub(super) fn request_text(name: &str, is_edited: bool) -> String {
    // By the time of an edit the bound may be out of reach, and the edit would be refused.
    let (threshold, bound) = if is_edited { ("3", "") } else { ("5", "require accuracy >= 80%") };
    let (_, text) = REQUESTS.iter().find(|(own, _)| *own == name).expect("there is such a request");
    format!("detect {name}{} {bound}", text.replace('#', threshold))
}
