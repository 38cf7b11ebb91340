//! `all`, `any` and `atleast`: one event from each of a given number of operands.
//!
//! Only the start of a match has to be chosen, so each operand needs only its latest-starting event. The operands that
//! a `where` reads keep every event in the window, and are tried in turn.

use std::collections::VecDeque;

use eventloom_model::{Duration, Timestamp};

use super::{Effort, Filter, Tries};
use crate::event::{Arrival, Event, Trace};

pub(crate) struct Quorum {
    needed: usize,
    window: Duration,
    /// By operand, oldest first. For a free operand each event starts earlier than the one before it.
    events: Vec<VecDeque<Event>>,
    /// By operand, the latest start. `MIN` for one with no event, or one that the filter reads.
    starts: Vec<Timestamp>,
    filter: Option<Box<Filter>>,
    filtered: Vec<usize>,
    /// With a filter.
    pub effort: Option<Box<Effort>>,
}

/// The search among the filtered operands.
struct Attempt<'a> {
    now: Timestamp,
    /// The latest start of a free operand's event that ends now.
    fresh: Timestamp,
    chosen: Vec<Option<&'a Event>>,
    best: Option<(Timestamp, Vec<Option<&'a Event>>)>,
    tries: Tries,
}

impl Quorum {
    pub fn new(needed: usize, operands: usize, window: Duration, filter: Option<Filter>) -> Self {
        let filtered = filter.as_ref().map(Filter::ports).unwrap_or_default();
        let (events, starts) = (vec![VecDeque::new(); operands], vec![Timestamp::MIN; operands]);
        let effort = filter.as_ref().map(|filter| Box::new(filter.effort(operands)));
        Self { needed, window, events, starts, filter: filter.map(Box::new), filtered, effort }
    }

    #[inline]
    pub fn step(&mut self, now: Timestamp, arrivals: &mut Vec<Arrival>) -> Option<Event> {
        let earliest = (now - self.window).max(Timestamp::MIN.next());
        if self.needed == 1 && self.filter.is_none() {
            let events = arrivals.drain(..).map(|arrival| arrival.event);
            return events.filter(|event| event.start >= earliest).max_by_key(|event| event.start);
        }
        let mut fresh = Timestamp::MIN;
        for Arrival { port, event } in arrivals.drain(..).filter(|arrival| arrival.event.start >= earliest) {
            let events = &mut self.events[port];
            if self.filtered.binary_search(&port).is_err() {
                while events.pop_back_if(|old| old.start <= event.start || old.start < earliest).is_some() {}
                self.starts[port] = self.starts[port].max(event.start);
                fresh = fresh.max(event.start);
            }
            events.push_back(event);
        }
        if self.filter.is_none() {
            let start = fresh.min(self.start_with(self.needed));
            return (start >= earliest).then(|| self.complete(start, now, &[]));
        }
        for port in &self.filtered {
            // With nothing to join, an event is of no use after its own instant.
            let useless = |old: &mut Event| old.start < earliest || (self.needed == 1 && old.end < now);
            while self.events[*port].pop_front_if(useless).is_some() {}
        }
        let held = self.filtered.iter().map(|port| self.events[*port].len() + 1).sum();
        let tries = self.effort.as_ref()?.grant(held);
        let mut attempt = Attempt { now, fresh, chosen: vec![None; self.events.len()], best: None, tries };
        self.search(&self.filtered, self.needed, Timestamp::MAX, &mut attempt);
        let Attempt { best, tries, .. } = attempt;
        let best = best.filter(|(start, _)| *start >= earliest);
        let found = best.map(|(start, chosen)| self.complete(start, now, &chosen));
        self.effort.as_mut()?.settle(now, tries).then_some(found)?
    }

    /// The latest start that this many free operands can reach together.
    #[inline]
    fn start_with(&self, count: usize) -> Timestamp {
        match count {
            0 => Timestamp::MAX,
            _ if count == self.starts.len() => self.starts.iter().copied().min().unwrap_or(Timestamp::MIN),
            _ => *self.starts.clone().select_nth_unstable_by(count - 1, |a, b| b.cmp(a)).1,
        }
    }

    /// Tries later events first, last operand first.
    fn search<'a>(&'a self, ports: &[usize], missing: usize, start: Timestamp, attempt: &mut Attempt<'a>) {
        // Of choices with one start the first is best, unless leaving an operand out lets a later, free one in.
        let ties = self.needed < self.events.len() && self.filtered.len() < self.events.len();
        let beats = |start, attempt: &Attempt| {
            attempt.best.as_ref().is_none_or(|(best, _)| start > *best || (ties && start == *best))
        };
        if missing > ports.len() + self.events.len() - self.filtered.len() || attempt.tries.are_spent() {
            return;
        }
        let Some((&port, rest)) = ports.split_last().filter(|_| missing > 0) else {
            let start = match attempt.chosen.iter().flatten().any(|event| event.end == attempt.now) {
                true => start.min(self.start_with(missing)),
                false if missing > 0 => start.min(self.start_with(missing)).min(attempt.fresh),
                false => return,
            };
            if start > Timestamp::MIN
                && beats(start, attempt)
                && self.filter.as_ref().is_some_and(|filter| filter.holds(&attempt.chosen))
                && self.improves(start, attempt)
            {
                attempt.best = Some((start, attempt.chosen.clone()));
            }
            return;
        };
        // Once no other operand can end the match, only this one's newest event can.
        let ends_now = |port: &usize| self.events[*port].back().is_some_and(|event| event.end == attempt.now);
        let ended = attempt.fresh > Timestamp::MIN
            || rest.iter().any(ends_now)
            || attempt.chosen.iter().flatten().any(|event| event.end == attempt.now);
        for event in self.events[port].iter().rev().take(if ended { usize::MAX } else { 1 }) {
            if !beats(start.min(event.start), attempt) || !attempt.tries.spend() {
                break;
            }
            attempt.chosen[port] = Some(event);
            if rest.is_empty() || !self.filter.as_ref().is_some_and(|filter| filter.fails(&attempt.chosen)) {
                self.search(rest, missing - 1, start.min(event.start), attempt);
            }
        }
        attempt.chosen[port] = None;
        self.search(rest, missing, start, attempt);
    }

    fn complete(&self, start: Timestamp, now: Timestamp, chosen: &[Option<&Event>]) -> Event {
        let parts = if self.needed == self.events.len() {
            let latest = |port| self.latest(port, start, chosen).expect("every operand has an event");
            (0..self.needed).map(|port| latest(port).trace.clone()).collect()
        } else {
            self.fill(start, now, chosen).iter().map(|(_, event)| event.trace.clone()).collect()
        };
        Event { start, end: now, trace: Trace::Joined(parts) }
    }

    fn latest<'a>(
        &'a self,
        port: usize,
        start: Timestamp,
        chosen: &[Option<&'a Event>],
    ) -> Option<&'a Event> {
        if self.starts[port] >= start {
            self.events[port].iter().rev().find(|event| event.start >= start)
        } else {
            chosen.get(port).copied().flatten()
        }
    }

    /// Fills a match up with the latest event of free operands, last operand first. Sorted by operand.
    fn fill<'a>(
        &'a self,
        start: Timestamp,
        now: Timestamp,
        chosen: &[Option<&'a Event>],
    ) -> Vec<(usize, &'a Event)> {
        let is_chosen = |port: usize| chosen.get(port).is_some_and(Option::is_some);
        let ports = 0..self.events.len();
        let mut events: Vec<_> =
            ports.filter_map(|port| Some((port, self.latest(port, start, chosen)?))).collect();
        let ender = events
            .iter()
            .filter(|(_, event)| event.end == now)
            .map(|(port, _)| (is_chosen(*port), *port))
            .max();
        events.sort_by_key(|(port, _)| {
            std::cmp::Reverse((is_chosen(*port), ender == Some((false, *port)), *port))
        });
        events.truncate(self.needed);
        events.sort_by_key(|(port, _)| *port);
        events
    }

    /// Whether the choice in hand is better than the best so far.
    fn improves<'a>(&'a self, start: Timestamp, attempt: &Attempt<'a>) -> bool {
        let rank = |chosen: &[Option<&'a Event>]| {
            self.fill(start, attempt.now, chosen).into_iter().rev().map(|(port, event)| (port, event.end))
        };
        let best = attempt.best.as_ref();
        best.is_none_or(|(best, chosen)| start > *best || rank(&attempt.chosen).gt(rank(chosen)))
    }
}
