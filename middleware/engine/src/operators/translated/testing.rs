//! A condition, with a window of readings for each of its terms.

use eventloom_model::{
    Condition, Duration, Evaluator, Expr, Function, ServiceId, Stage, Timestamp, Value, Window,
};

use super::{Failures, Waiting, Windows};
use crate::detector::{Step, evidence};
use crate::event::{Arrival, Event, Word, Words};
use crate::presence::Known;
use crate::window::summarise;

pub(crate) struct Testing {
    windows: Windows,
    terms: Vec<Term>,
    label: Option<Word>,
    services: Vec<ServiceId>,
    hold: Option<Waiting>,
    known: Known,
    closing: Option<Window>,
    /// The window that closes next, once it has a reading, with its newest reading as evidence.
    open: Option<Event>,
}

struct Term {
    window: Window,
    ports: Vec<usize>,
    takes_words: bool,
}

impl Testing {
    pub fn new(
        evaluator: Option<&dyn Evaluator>,
        condition: &Condition,
        services: Vec<ServiceId>,
        words: &mut Words,
    ) -> Self {
        let signals = condition.signals();
        let terms = condition.expr.terms().into_iter().map(|term| {
            let ports =
                term.own_signals().iter().filter_map(|signal| signals.binary_search(&signal).ok()).collect();
            let (window, takes_words) = match term {
                Expr::Aggregate(aggregate) => (aggregate.window, aggregate.function == Function::Count),
                Expr::Prev(_, back) => (Window::Last(back + 1), true),
                _ => (Window::Last(1), true),
            };
            Term { window, ports, takes_words }
        });
        let terms: Vec<Term> = terms.collect();
        Self {
            windows: Windows::new(evaluator, &Stage::Test { condition, summarise }, terms.len()),
            terms,
            label: condition.label.as_ref().map(|label| words.word(&label.name)),
            hold: condition.hold.map(|duration| Waiting::new(evaluator, duration, None, services.clone())),
            services,
            known: Known::new(signals.len()),
            closing: condition.closing_window(),
            open: None,
        }
    }

    pub(super) fn timer(&self) -> Timestamp {
        let closes = self.open.as_ref().map_or(Timestamp::MAX, |open| open.end);
        self.hold.as_ref().map_or(closes, Waiting::timer)
    }

    pub(super) fn step(
        &mut self,
        now: Timestamp,
        arrivals: &mut Vec<Arrival>,
        out: &mut Vec<Event>,
        failures: &mut Failures,
    ) {
        if self.open.as_ref().is_some_and(|open| open.end == now) {
            self.close(out, failures);
        }
        arrivals.iter().for_each(|arrival| arrival.event.trace.tell(arrival.port, &mut self.known));
        if let Some(hold) = self.hold.as_mut().filter(|_| self.known.is_empty()) {
            hold.take(now, None);
        }
        let readings: Vec<_> = arrivals.drain(..).filter_map(Arrival::into_reading).collect();
        // A condition on one signal takes one reading at a time, and one on several takes them all together.
        for step in readings.chunks(if self.services.len() == 1 { 1 } else { usize::MAX }) {
            if let Some(window) = self.closing {
                self.gather(window, now, step, out, failures);
                continue;
            }
            self.add(now, step);
            let event = self.test(Event { start: now, end: now, trace: evidence(step) }, failures);
            match &mut self.hold {
                Some(hold) => hold.take(now, event),
                None => out.extend(event),
            }
        }
        out.extend(self.hold.as_mut().and_then(|hold| hold.fire(now, failures)));
    }

    fn add(&mut self, now: Timestamp, step: Step<'_>) {
        for (number, term) in self.terms.iter().enumerate() {
            for (port, witness) in step {
                if term.ports.contains(port)
                    && (term.takes_words || matches!(witness.value, Value::Number(_)))
                {
                    self.windows.push(number, now, now, witness.value.clone(), None);
                }
            }
            match term.window {
                Window::Sliding(length) => self.windows.drop_before(number, (now - length).next()),
                Window::SinceStartOf(period) => self.windows.drop_before(number, period.start(now)),
                Window::Last(count) => self.windows.keep_last(number, count as usize),
                _ => {}
            }
        }
    }

    /// The event with its label, if the condition holds.
    fn test(&self, event: Event, failures: &mut Failures) -> Option<Event> {
        let value = self.windows.ask(event.end, failures).pop()?.pop()?;
        let Some(word) = self.label else { return Some(event) };
        Some(Event { trace: event.trace.with_label(word, value), ..event })
    }

    fn gather(
        &mut self,
        window: Window,
        now: Timestamp,
        step: Step<'_>,
        out: &mut Vec<Event>,
        failures: &mut Failures,
    ) {
        let (start, end) =
            self.open.as_ref().map_or_else(|| window.first_to_close(now), |open| (open.start, open.end));
        if (start..end).contains(&now) {
            self.add(now, step);
            let is_full = matches!(window, Window::Blocks(size) if self.fullest() >= size as usize);
            self.open = Some(Event { start, end: if is_full { now } else { end }, trace: evidence(step) });
            if is_full {
                self.close(out, failures);
            }
        }
    }

    fn close(&mut self, out: &mut Vec<Event>, failures: &mut Failures) {
        let Some(Event { start, end, trace }) = self.open.take() else { return };
        let silent = if matches!(self.closing, Some(Window::Blocks(_))) { &[][..] } else { &self.services };
        let event = self.test(Event { start, end, trace: trace.clone() }, failures);
        out.extend(
            event.map(|event| Event { trace: event.trace.with_silence(silent, end.previous()), ..event }),
        );
        let step = if let Some(Window::Hopping { step, .. }) = self.closing { step } else { Duration::MAX };
        (0..self.terms.len()).for_each(|number| self.windows.drop_before(number, start + step));
        self.open = (self.fullest() > 0).then(|| Event { start: start + step, end: end + step, trace });
    }

    fn fullest(&self) -> usize {
        self.windows.entries.iter().map(|entries| entries.len()).max().unwrap_or_default()
    }
}
