//! `c for D` and a trailing `no c for D`: events that no blocker follows for so long.

use std::collections::VecDeque;

use eventloom_model::{Duration, Entry, Evaluator, ServiceId, Stage, Timestamp, Value};

use super::{Failures, Windows};
use crate::event::{Event, Trace};

const EVENTS: usize = 0;
const BLOCKERS: usize = 1;

pub(crate) struct Waiting {
    /// The query sees only the events that are due and the last blocker, or each would cost as much as all.
    windows: Windows,
    not_due: VecDeque<(Entry, Trace)>,
    duration: Duration,
    silent: Vec<ServiceId>,
}

impl Waiting {
    pub fn new(
        evaluator: Option<&dyn Evaluator>,
        duration: Duration,
        within: Option<Duration>,
        silent: Vec<ServiceId>,
    ) -> Self {
        let windows = Windows::new(evaluator, &Stage::Absence { duration, within }, 2);
        Self { windows, not_due: VecDeque::new(), duration, silent }
    }

    pub(super) fn timer(&self) -> Timestamp {
        self.not_due.front().map_or(Timestamp::MAX, |(entry, _)| entry.end + self.duration)
    }

    /// An event, or else a blocker.
    pub(super) fn take(&mut self, now: Timestamp, event: Option<Event>) {
        match event {
            Some(Event { start, trace, .. }) => {
                self.windows.taken += 1;
                let entry = Entry { number: self.windows.taken, start, end: now, value: Value::Unknown };
                self.not_due.push_back((entry, trace));
            }
            None => {
                self.windows.push(BLOCKERS, now, now, Value::Unknown, None);
                self.windows.keep_last(BLOCKERS, 1);
            }
        }
    }

    pub(super) fn fire(&mut self, now: Timestamp, failures: &mut Failures) -> Option<Event> {
        if self.timer() > now {
            return None;
        }
        while let Some((entry, trace)) =
            self.not_due.pop_front_if(|(entry, _)| entry.end + self.duration <= now)
        {
            self.windows.entries[EVENTS].push_back(entry);
            self.windows.traces[EVENTS].push_back(Some(trace));
        }
        let found = self.windows.ask(now, failures).first().and_then(|row| self.windows.event(&row[0]));
        self.windows.keep_last(EVENTS, 0);
        found.map(|(_, event)| Event {
            end: now,
            trace: event.trace.with_silence(&self.silent, now),
            ..event
        })
    }
}
