//! The trailing `no c for D` of a `seq`. Operand 0 is the rest of the sequence, and operand 1 is `c`.

use std::collections::VecDeque;

use eventloom_model::{Duration, ServiceId, Timestamp};

use crate::event::{Arrival, Event};

pub(crate) struct Absence {
    duration: Duration,
    window: Duration,
    silent: Vec<ServiceId>,
    /// The pending matches, each with the end time that it will have.
    pending: VecDeque<Event>,
}

impl Absence {
    pub fn new(duration: Duration, window: Duration, silent: Vec<ServiceId>) -> Self {
        Self { duration, window, silent, pending: VecDeque::new() }
    }

    pub fn timer(&self) -> Timestamp {
        self.pending.front().map_or(Timestamp::MAX, |event| event.end)
    }

    pub fn step(&mut self, now: Timestamp, arrivals: &mut Vec<Arrival>) -> Option<Event> {
        while let Some(Arrival { port, event }) = arrivals.pop() {
            let end = now + self.duration;
            if port == 1 {
                self.pending.clear();
            } else if end - event.start <= self.window {
                self.pending.push_back(Event { end, ..event });
            }
        }
        let event = self.pending.pop_front_if(|event| event.end == now)?;
        Some(Event { trace: event.trace.with_silence(&self.silent, now), ..event })
    }
}
