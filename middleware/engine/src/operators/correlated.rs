//! `seq` with a `where`. Any earlier event may be the one that passes the test, so every event in
//! the window is kept, and a match is searched backwards from its last step.

use std::collections::VecDeque;

use eventloom_model::{Duration, Role, Timestamp};

use super::{Effort, Filter, Steps, Tries};
use crate::event::{Arrival, Event, Trace};

pub(crate) struct Correlated {
    steps: Steps,
    window: Duration,
    filter: Filter,
    pub effort: Effort,
    /// The operands that the filter reads, sorted.
    filtered: Vec<usize>,
    /// By step, oldest first.
    events: Vec<VecDeque<Event>>,
    /// By step, when the `no`s after it fired.
    blocks: Vec<VecDeque<Timestamp>>,
}

struct Attempt<'a> {
    /// A match must start at this time or later, to fit the window and to beat the best so far.
    earliest: Timestamp,
    chosen: Vec<Option<&'a Event>>,
    best: Option<Vec<Option<&'a Event>>>,
    tries: Tries,
}

impl Correlated {
    pub fn new(steps: Steps, window: Duration, filter: Filter) -> Self {
        let count = steps.list.len();
        let (events, blocks) = (vec![VecDeque::new(); count], vec![VecDeque::new(); count]);
        let effort = filter.effort(count);
        Self { steps, window, filtered: filter.ports(), filter, effort, events, blocks }
    }

    pub fn step(&mut self, now: Timestamp, arrivals: &mut Vec<Arrival>) -> Option<Event> {
        let (earliest, last) = (now - self.window, self.events.len() - 1);
        let mut ending = None;
        for Arrival { port, event } in arrivals.drain(..) {
            match self.steps.of_port[port] {
                (Role::Present, step) if step == last => ending = Some(event),
                (Role::Present, step) => {
                    while self.events[step].pop_front_if(|old| old.end < earliest).is_some() {}
                    self.events[step].push_back(event);
                }
                (_, step) => {
                    while self.blocks[step].pop_front_if(|old| *old < earliest).is_some() {}
                    self.blocks[step].push_back(now);
                }
            }
        }
        let ending = ending.filter(|event| event.start >= earliest)?;
        let tries = self.effort.grant(self.events.iter().map(VecDeque::len).sum::<usize>() + last);
        let mut attempt =
            Attempt { earliest, chosen: vec![None; self.steps.of_port.len()], best: None, tries };
        self.choose(last, &ending, &mut attempt);
        let Attempt { best, tries, .. } = attempt;
        let events = best.map(|best| best.into_iter().flatten().cloned().collect::<Vec<Event>>());
        let is_finished = self.effort.settle(now, tries);
        let events = events.filter(|_| is_finished)?;
        let parts = (events.iter().zip(&self.steps.list))
            .map(|(event, step)| event.trace.clone().with_silence(&step.silent, event.start.previous()));
        Some(Event { start: events[0].start, end: now, trace: Trace::Joined(parts.collect()) })
    }

    /// Takes `event` for `step`, and tries the step before it, latest event first.
    fn choose<'a>(&'a self, step: usize, event: &'a Event, attempt: &mut Attempt<'a>) {
        let port = self.steps.list[step].port;
        attempt.chosen[port] = Some(event);
        let all_known = port == self.filtered.first().copied().unwrap_or(0);
        let viable =
            if all_known { self.filter.holds(&attempt.chosen) } else { !self.filter.fails(&attempt.chosen) };
        if viable {
            self.go_back(step, event, attempt);
        }
        attempt.chosen[port] = None;
    }

    fn go_back<'a>(&'a self, step: usize, event: &'a Event, attempt: &mut Attempt<'a>) {
        let Some(before) = step.checked_sub(1) else {
            attempt.earliest = event.start.next();
            attempt.best = Some(attempt.chosen.clone());
            return;
        };
        let (events, blocks) = (&self.events[before], &self.blocks[before]);
        let blocked = blocks.range(..blocks.partition_point(|time| *time < event.start)).next_back();
        // If neither the filter nor a `no` looks at this step, an earlier start cannot help.
        let earlier_step = &self.steps.list[before];
        let plain =
            earlier_step.silent.is_empty() && self.filtered.binary_search(&earlier_step.port).is_err();
        let mut tried = Timestamp::MIN;
        for earlier in events.range(..events.partition_point(|e| e.end < event.start)).rev() {
            if earlier.end < attempt.earliest
                || earlier.end <= tried
                || blocked.is_some_and(|b| earlier.end < *b)
                || !attempt.tries.spend()
            {
                break;
            }
            if earlier.start >= attempt.earliest && earlier.start > tried {
                self.choose(before, earlier, attempt);
                if plain {
                    tried = earlier.start;
                }
            }
        }
    }
}
