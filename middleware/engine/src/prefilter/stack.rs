//! Heuristic event filtering (Govindasamy and Thambidurai), for a condition that must hold for a time.
//!
//! A sample that passes starts a stack. A sample that fails before the time is up purges it, since
//! no reading in it can then start a match. The paper takes one sample in each half of the time, and
//! misses what starts between two. If every reading is a sample, nothing is missed.

use std::collections::VecDeque;

use eventloom_model::{Duration, Reading, ServiceId, Timestamp, Value};

use super::ledger::{Ledger, Ticket};
use super::screen::Verdict;

/// A stack is handed to the operator once it has this many readings.
const TALLEST: usize = 65_536;

pub(super) struct Stack {
    duration: Duration,
    /// No earlier reading can be taken.
    newest: Timestamp,
    readings: Vec<(Timestamp, Value, Ticket)>,
    /// Whether the operator has been given a run that no sample has ended. It then gets every reading,
    /// as one that was kept from it could be the one that contradicts a match.
    is_open: bool,
    /// Up to this instant the operator may wake for its last run. It could then not take an older stack.
    busy_until: Timestamp,
    /// None if every reading is a sample.
    sampler: Option<Box<Sampler>>,
}

struct Sampler {
    /// The first reading from this time on is the next sample.
    next: Timestamp,
    /// To measure what sampling costs: when the intervals that the present run has begun will end,
    /// and whether their first readings were skipped.
    begun: VecDeque<(Timestamp, bool)>,
}

impl Stack {
    pub fn new(duration: Duration, is_sampled: bool) -> Self {
        let sampler = is_sampled.then(|| Box::new(Sampler { next: Timestamp::MIN, begun: VecDeque::new() }));
        Self {
            duration,
            newest: Timestamp::MIN,
            readings: Vec::new(),
            is_open: false,
            busy_until: Timestamp::MIN,
            sampler,
        }
    }

    #[inline]
    pub fn timer(&self) -> Timestamp {
        self.readings.first().map_or(Timestamp::MAX, |(time, ..)| *time + self.duration)
    }

    #[inline]
    pub fn judge(
        &mut self,
        service: ServiceId,
        (time, value): (Timestamp, &Value),
        holds: bool,
        ledger: &mut Ledger,
    ) -> Verdict {
        if time < self.newest {
            return Verdict::Late;
        }
        self.newest = time;
        let (is_empty, mut is_sample, mut is_confirmed) = (self.readings.is_empty(), true, false);
        if let Some(sampler) = &mut self.sampler {
            is_sample = sampler.picks(time, self.duration);
            is_confirmed = is_sample && holds && !is_empty;
            let is_skipped = !is_sample && is_empty && !self.is_open;
            sampler.measure(time, holds.then_some((time + self.duration, is_skipped)), ledger);
            if is_skipped {
                return Verdict::Dropped;
            }
        }
        let ends_the_run = is_sample && !holds;
        let is_due = is_confirmed || time > self.timer() || self.readings.len() >= TALLEST;
        if self.is_open || is_due || (holds && time <= self.busy_until) {
            (self.is_open, self.busy_until) = (!ends_the_run, time + self.duration);
            return if is_empty { Verdict::Passed } else { Verdict::PassedWithStack };
        }
        if ends_the_run {
            self.readings.drain(..).for_each(|(.., ticket)| ledger.settle(ticket, false));
            return Verdict::Dropped;
        }
        self.readings.push((time, value.clone(), ledger.ticket(service)));
        Verdict::Stacked { until: self.timer() }
    }

    /// Keeps the runs that lasted, each with the reading that ended it, and the run that is under way.
    pub fn sift(&mut self, readings: &mut Vec<(ServiceId, Reading)>, holds: impl Fn(&Reading) -> bool) {
        // Where the run starts among those kept, and when it will have lasted.
        let mut run: Option<(usize, Timestamp)> = None;
        for (service, reading) in std::mem::take(readings) {
            self.newest = reading.time;
            if holds(&reading) {
                run.get_or_insert((readings.len(), reading.time + self.duration));
                readings.push((service, reading));
                continue;
            }
            match run.take() {
                Some((_, lasts)) if reading.time > lasts => readings.push((service, reading)),
                Some((start, _)) => readings.truncate(start),
                None => {}
            }
        }
        self.is_open = run.is_some();
        self.busy_until = readings.last().map_or(Timestamp::MIN, |(_, last)| last.time + self.duration);
    }

    pub fn pass(&mut self, time: Timestamp) {
        self.newest = self.newest.max(time.next());
    }

    pub fn give_way(&mut self) -> bool {
        self.is_open |= !self.readings.is_empty();
        !self.readings.is_empty()
    }

    pub fn release(&mut self, ledger: &mut Ledger, mut take: impl FnMut(Timestamp, Value)) {
        for (time, value, ticket) in self.readings.drain(..) {
            ledger.settle(ticket, true);
            take(time, value);
        }
    }
}

impl Sampler {
    fn picks(&mut self, time: Timestamp, duration: Duration) -> bool {
        let is_due = time >= self.next;
        if is_due {
            self.next = time + Duration(duration.0 / 2);
        }
        is_due
    }

    /// `begins` is None for a reading that fails.
    fn measure(&mut self, time: Timestamp, begins: Option<(Timestamp, bool)>, ledger: &mut Ledger) {
        while let Some((_, was_skipped)) = self.begun.pop_front_if(|(end, _)| *end < time) {
            ledger.intervals_missed += u64::from(was_skipped);
            ledger.intervals_found += u64::from(!was_skipped);
        }
        match begins {
            Some(interval) => self.begun.push_back(interval),
            None => self.begun.clear(),
        }
    }
}
