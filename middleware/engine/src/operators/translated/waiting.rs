//! `c for D` and a trailing `no c for D`: events that no blocker follows for so long.

use eventloom_model::{Duration, Evaluator, ServiceId, Stage, Timestamp, Value};

use super::{Failures, Windows};
use crate::event::Event;

const EVENTS: usize = 0;
const BLOCKERS: usize = 1;

pub(crate) struct Waiting {
    windows: Windows,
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
        Self { windows: Windows::new(evaluator, &Stage::Absence { duration, within }, 2), duration, silent }
    }

    pub(super) fn timer(&self) -> Timestamp {
        self.windows.entries[EVENTS].front().map_or(Timestamp::MAX, |entry| entry.end + self.duration)
    }

    /// An event, or else a blocker.
    pub(super) fn take(&mut self, now: Timestamp, event: Option<Event>) {
        self.windows.drop_before(BLOCKERS, now - self.duration);
        match event {
            Some(Event { start, trace, .. }) => {
                self.windows.push(EVENTS, start, now, Value::Unknown, Some(trace))
            }
            None => self.windows.push(BLOCKERS, now, now, Value::Unknown, None),
        }
    }

    pub(super) fn fire(&mut self, now: Timestamp, failures: &mut Failures) -> Option<Event> {
        if self.timer() > now {
            return None;
        }
        let found = self.windows.ask(now, failures).first().and_then(|row| self.windows.event(&row[0]));
        self.windows.drop_before(EVENTS, (now - self.duration).next());
        found.map(|(_, event)| Event {
            end: now,
            trace: event.trace.with_silence(&self.silent, now),
            ..event
        })
    }
}
