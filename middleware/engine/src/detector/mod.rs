//! Evaluates a condition, turning readings into events.

mod aggregate;
mod current;
mod retest;
mod terms;

use std::collections::VecDeque;

use eventloom_model::{
    Code, Condition, Duration, Expr, Scalar, ServiceId, Timestamp, Value, Weighting, Window,
};
use smallvec::SmallVec;

use self::retest::Retest;
use self::terms::{Terms, TermsBuilder};
use crate::event::{Arrival, Event, Trace, Witness, Word, Words};
use crate::presence::{Change, Known, Onset};

pub(crate) struct Detector {
    test: Code,
    label: Option<(Word, Code)>,
    terms: Terms,
    timing: Timing,
    retest: Option<Box<Retest>>,
    services: Vec<ServiceId>,
}

enum Timing {
    AtReadings,
    /// `for D`: the tests that have passed and have not been contradicted since.
    Held {
        duration: Duration,
        pending: VecDeque<Event>,
        /// It ends once no signal has a value. None if the condition can be true even then.
        known: Option<Known>,
    },
    /// The window that closes next, once it has anything, with its newest reading as evidence.
    Closing {
        window: Window,
        open: Option<Event>,
    },
}

/// The readings of one step, each with the number of its signal. A condition on one signal takes one
/// reading at a time; one on several takes all those of an instant together.
pub(crate) type Step<'a> = &'a [(usize, Witness)];

impl Detector {
    /// Creates a detector. `begins` is the first instant that matters to it.
    pub fn new(
        condition: &Condition,
        services: Vec<ServiceId>,
        begins: Timestamp,
        words: &mut Words,
    ) -> Self {
        let mut terms = TermsBuilder::new(condition, begins);
        let test = terms.compile(&condition.expr);
        let label =
            condition.label.as_ref().map(|label| (words.word(&label.name), terms.compile(&label.term)));
        let timing = match (condition.closing_window(), condition.hold) {
            (Some(window), _) => Timing::Closing { window, open: None },
            (None, Some(duration)) => {
                let needs_no_value = condition.expr.has(|node| match node {
                    Expr::Weighted(weighted) => weighted.function == Weighting::Coverage,
                    _ => matches!(node, Expr::Silent(_) | Expr::During(_)),
                });
                let known = (!needs_no_value).then(|| Known::new(condition.signals().len()));
                Timing::Held { duration, pending: VecDeque::new(), known }
            }
            (None, None) => Timing::AtReadings,
        };
        let retest = condition.test_interval().map(|interval| Retest::new(interval, begins).into());
        Self { test, label, terms: terms.finish(), timing, retest, services }
    }

    /// Whether each reading is judged alone, so that their order does not matter.
    #[inline]
    pub fn is_stateless(&self) -> bool {
        matches!(self.timing, Timing::AtReadings) && self.terms.are_stateless()
    }

    /// The fast path for one aggregate of one signal: adds the number, and returns whether the condition holds. For any
    /// other condition, does nothing and returns None.
    #[inline]
    pub fn weigh(&mut self, now: Timestamp, number: f64) -> Option<bool> {
        let state = self.terms.only_window().filter(|_| matches!(self.timing, Timing::AtReadings))?;
        state.move_to(now);
        state.add(now, (number, 0.0));
        let value = Scalar::number(state.value());
        Some(self.test.holds(&|_| value))
    }

    /// The fast path for a time window that closes. Does nothing and returns false unless the window is open at the
    /// reading's time.
    #[inline]
    pub fn gather_number(&mut self, number: f64, witness: impl FnOnce() -> Witness, now: Timestamp) -> bool {
        let Timing::Closing { window, open: Some(open) } = &mut self.timing else { return false };
        let is_inside = !window.counts_readings() && (open.start..open.end).contains(&now);
        let Some(state) = self.terms.only_window().filter(|_| is_inside) else { return false };
        state.add(now, (number, 0.0));
        open.trace = Trace::Reading(witness());
        true
    }

    /// The event of a reading that [`Self::weigh`] has passed.
    pub fn event(&self, witness: Witness) -> Event {
        Event {
            start: witness.time,
            end: witness.time,
            trace: self.labelled(Trace::Reading(witness), &Value::Unknown),
        }
    }

    /// When it next fires if no reading comes.
    #[inline]
    fn next_event(&self) -> Timestamp {
        match &self.timing {
            Timing::AtReadings => None,
            Timing::Held { pending, .. } => pending.front(),
            Timing::Closing { open, .. } => open.as_ref(),
        }
        .map_or(Timestamp::MAX, |event| event.end)
    }

    /// When it next has something to do if no reading comes.
    #[inline]
    pub fn timer(&self) -> Timestamp {
        let retest = || self.retest.as_ref().map_or(Timestamp::MAX, |retest| retest.timer());
        let current = self.terms.current.as_ref();
        current.map_or(Timestamp::MAX, |current| current.timer().min(retest())).min(self.next_event())
    }

    /// Tests the condition, or adds to its window. Only one that reads current values can have no readings here.
    #[inline]
    pub fn take(&mut self, now: Timestamp, step: Step<'_>, out: &mut Vec<Event>) {
        if let Timing::Closing { window, .. } = self.timing {
            return self.gather(window, now, step, out);
        }
        self.judge(now, step, false, out);
    }

    /// Tests a condition whose window does not close. A test that only the clock has triggered gives an event only if
    /// the condition has turned true.
    #[inline]
    fn judge(&mut self, now: Timestamp, step: Step<'_>, is_by_clock: bool, out: &mut Vec<Event>) {
        if self.next_event() < now {
            self.fire(now.previous(), out);
        }
        self.terms.add(now, step, true);
        let reading = step.first().map_or(&Value::Unknown, |(_, witness)| &witness.value);
        let passed = self.test.holds(&|term| self.terms.value(term, reading));
        let is_new = self.retest.as_mut().is_some_and(|retest| retest.turns_true(passed));
        if is_by_clock && passed && !is_new {
            return;
        }
        let trace = passed.then(|| self.labelled(self.evidence(now, step), reading));
        match (&mut self.timing, trace) {
            (Timing::Held { duration, pending, .. }, Some(trace)) => {
                pending.push_back(Event { start: now, end: now + *duration, trace });
            }
            (Timing::Held { pending, .. }, None) => pending.clear(),
            (_, Some(trace)) => out.push(Event { start: now, end: now, trace }),
            (_, None) => {}
        }
        self.terms.remember(reading);
    }

    /// For a condition that takes one reading at a time.
    pub fn change(&mut self, now: Timestamp, change: &Change, out: &mut Vec<Event>) {
        self.terms.change(0, change);
        if matches!((change, &self.timing), (Change::Lapse(_), Timing::Held { .. })) {
            self.fire(now.previous(), out);
            self.break_hold();
        }
    }

    /// Takes all that happens to its signals at an instant, and fires its timers.
    pub fn take_instant(&mut self, now: Timestamp, arrivals: &mut Vec<Arrival>, out: &mut Vec<Event>) {
        let has_current_values = self.terms.current.is_some();
        let mut has_changed = has_current_values && self.take_expiries(now, arrivals);
        if matches!(self.timing, Timing::Closing { .. }) {
            self.fire(now, out);
        }
        if has_current_values {
            self.terms.weighted().for_each(|weighted| weighted.move_to(now));
            has_changed |= self.terms.current.as_mut().is_some_and(|current| current.move_to(now));
        }
        let (mut step, mut has_no_value) = (SmallVec::<[_; 4]>::new(), false);
        for Arrival { port, event } in arrivals.drain(..) {
            if let Timing::Held { known: Some(known), .. } = &mut self.timing {
                event.trace.tell(port, known);
                has_no_value = known.is_empty();
            }
            match event.trace {
                Trace::Reading(witness) => {
                    self.terms.current.iter_mut().for_each(|current| current.take(port, &witness));
                    step.push((port, witness));
                }
                Trace::Change(change) => has_changed |= self.terms.change(port, &change),
                _ => {}
            }
        }
        if has_changed || !step.is_empty() {
            if has_current_values {
                self.terms.renew_operands();
            }
            match self.timing {
                Timing::Closing { window: Window::Blocks(_), .. } => {
                    step.chunks(1).for_each(|one| self.take(now, one, out))
                }
                _ => self.take(now, &step, out),
            }
        } else if self.retest.as_ref().is_some_and(|retest| retest.timer() == now) {
            self.judge(now, &[], true, out);
        }
        if let Some(retest) = &mut self.retest {
            retest.schedule(now, self.terms.steady_until(now));
        }
        if has_no_value {
            self.break_hold();
        }
        self.fire(now, out);
    }

    /// Takes the changes that lie right after the instant before. True if any term changes by them.
    fn take_expiries(&mut self, now: Timestamp, arrivals: &[Arrival]) -> bool {
        let mut has_changed = false;
        for Arrival { port, event } in arrivals {
            if let Trace::Change(change) = &event.trace
                && change.onset() == Onset::AfterPrevious
            {
                self.terms.weighted().for_each(|weighted| weighted.move_to(now.previous()));
                has_changed |= self.terms.change(*port, change);
                self.terms.renew_operands();
            }
        }
        has_changed
    }

    fn break_hold(&mut self) {
        if let Timing::Held { pending, .. } = &mut self.timing {
            pending.clear();
        }
    }

    /// Fires the timers up to and including `until`.
    pub fn fire(&mut self, until: Timestamp, out: &mut Vec<Event>) {
        while self.next_event() <= until && self.next_event() != Timestamp::MAX {
            match &mut self.timing {
                Timing::Held { pending, .. } => out.extend(pending.pop_front().map(|event| Event {
                    trace: event.trace.with_silence(&self.services, event.end),
                    ..event
                })),
                _ => self.close(out),
            }
        }
    }

    /// Adds readings to a window that yields when it closes. A current value opens one too.
    fn gather(&mut self, window: Window, now: Timestamp, step: Step<'_>, out: &mut Vec<Event>) {
        self.fire(now, out);
        let has_value =
            self.terms.current.is_some() && self.terms.weighted().any(|weighted| weighted.is_known());
        let begins = self
            .terms
            .current
            .as_ref()
            .filter(|_| !window.counts_readings())
            .map_or(now, |current| current.begins.max(now));
        let trace = self.evidence(now, step);
        let Timing::Closing { open, .. } = &mut self.timing else { return };
        let (start, end) =
            open.as_ref().map_or_else(|| window.first_to_close(begins), |open| (open.start, open.end));
        let inside = (start..end).contains(&now);
        if (inside && !step.is_empty()) || (has_value && begins < end) {
            *open = Some(Event { start, end, trace });
            self.terms.weighted().for_each(|weighted| weighted.drop_before(start));
        }
        self.terms.add(now, step, inside);
        if let (Window::Blocks(size), Some(open)) = (window, open)
            && (self.terms.aggregates().any(|one| one.state.count() >= u64::from(size))
                || self.terms.weighted().any(|weighted| weighted.is_full()))
        {
            open.end = now;
            self.close(out);
        }
    }

    fn close(&mut self, out: &mut Vec<Event>) {
        let Timing::Closing { window, open } = &mut self.timing else { return };
        let (window, Some(event)) = (*window, open.take()) else { return };
        let is_block = window.counts_readings();
        if !is_block {
            self.terms.weighted().for_each(|weighted| weighted.move_to(event.end));
            self.terms.aggregates().for_each(|aggregate| aggregate.set_length(event.end - event.start));
        }
        let is_empty = self.terms.current.is_some() && !is_block && !self.has_contents();
        if !is_empty && self.test.holds(&|term| self.terms.value(term, &Value::Unknown)) {
            let silent = if is_block { &[][..] } else { &self.services };
            let trace = self.labelled(event.trace.clone(), &Value::Unknown);
            out.push(Event { trace: trace.with_silence(silent, event.end.previous()), ..event });
        }
        let next = window.after(event.start, event.end);
        let kept = next.map_or(Timestamp::MAX, |(start, _)| start);
        self.terms.aggregates().for_each(|aggregate| aggregate.state.drop_before(kept));
        let Some((start, end)) = next else { return };
        self.terms.weighted().for_each(|weighted| weighted.drop_before(start));
        if self.has_contents() || self.terms.weighted().any(|weighted| weighted.is_known()) {
            self.timing = Timing::Closing { window, open: Some(Event { start, end, trace: event.trace }) };
        }
    }

    /// Whether the window that closes next has a sample, or a time in which a value was known.
    fn has_contents(&mut self) -> bool {
        self.terms.aggregates().any(|aggregate| aggregate.state.count() > 0)
            || self.terms.weighted().any(|weighted| weighted.has_past())
    }

    #[inline]
    fn evidence(&self, now: Timestamp, step: Step<'_>) -> Trace {
        match &self.terms.current {
            None => evidence(step),
            // No reading triggered the event, so it depends on the absence of readings.
            Some(current) if step.is_empty() => current.evidence().with_silence(&self.services, now),
            Some(current) => current.evidence(),
        }
    }

    #[inline]
    fn labelled(&self, trace: Trace, reading: &Value) -> Trace {
        let Some((word, code)) = &self.label else { return trace };
        trace.with_label(*word, code.value(&|term| self.terms.value(term, reading)).to_value())
    }
}

#[inline]
pub(crate) fn evidence(step: Step<'_>) -> Trace {
    match step {
        [(_, only)] => Trace::Reading(only.clone()),
        _ => Trace::Joined(step.iter().map(|(_, witness)| Trace::Reading(witness.clone())).collect()),
    }
}
