//! A signal that several sensors give together.

use eventloom_model::{Duration, Timestamp, Value};
use smallvec::SmallVec;

use crate::event::{Arrival, Event, Trace};

/// Passes on each reading of its first operand, the leading member, with the median of all members' current values.
pub(crate) struct Median {
    /// By operand, after the first.
    others: Vec<Current>,
}

#[derive(Clone)]
struct Current {
    value: Value,
    time: Timestamp,
    lasts: Duration,
}

impl Median {
    pub fn new(others: usize) -> Self {
        let none = Current { value: Value::Unknown, time: Timestamp::MIN, lasts: Duration::MAX };
        Self { others: vec![none; others] }
    }

    /// Limits how long an operand's values stay valid.
    pub fn limit(&mut self, port: usize, lasts: Duration) {
        self.others[port - 1].lasts = lasts;
    }

    /// Processes one instant. `arrivals` are sorted by operand.
    pub fn step(&mut self, now: Timestamp, arrivals: &mut Vec<Arrival>, out: &mut Vec<Event>) {
        let leading = arrivals.partition_point(|arrival| arrival.port == 0);
        for (port, witness) in arrivals.drain(leading..).filter_map(Arrival::into_reading) {
            let current = &mut self.others[port - 1];
            (current.value, current.time) = (witness.value, now);
        }
        for Arrival { mut event, .. } in arrivals.drain(..) {
            if let Trace::Reading(witness) = &mut event.trace {
                let is_live = |other: &&Current| other.value.is_known() && now - other.time <= other.lasts;
                let others = self.others.iter().filter(is_live).map(|other| &other.value);
                witness.value = median([&witness.value].into_iter().chain(others).collect());
            }
            out.push(event);
        }
    }
}

/// Of an even count of numbers, the mean of the middle two. Of words or truth values, the most frequent, and among
/// those the first.
fn median(mut values: SmallVec<[&Value; 8]>) -> Value {
    if values.iter().any(|value| value.as_number().is_none()) {
        let count = |value: &&&Value| values.iter().filter(|other| *other == *value).count();
        return values.iter().rev().max_by_key(count).map(|value| Value::clone(value)).unwrap_or_default();
    }
    values.sort_unstable();
    let middle = values[(values.len() - 1) / 2].as_number().zip(values[values.len() / 2].as_number());
    middle.map(|(low, high)| Value::number(low.midpoint(high))).unwrap_or_default()
}
