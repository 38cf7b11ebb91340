//! A condition at work: it turns readings into events.

use std::collections::VecDeque;

use eventloom_model::{Condition, Duration, Expr, ServiceId, Timestamp, Value, Window};

use smallvec::SmallVec;

use crate::code::{Code, Scalar};
use crate::event::{Event, Trace, Witness, Word, Words};
use crate::window::Windowed;

pub(crate) struct Detector {
    test: Code,
    label: Option<(Word, Code)>,
    terms: Terms,
    timing: Timing,
    services: Vec<ServiceId>,
}

/// What the expression reads.
#[derive(Default)]
struct Terms {
    list: SmallVec<[Term; 1]>,
    /// The readings before the current one, newest first, as many as `prev` needs.
    earlier: VecDeque<Value>,
    depth: usize,
    /// The newest number of each signal, for pairing. Empty if nothing is paired.
    newest: Vec<Option<f64>>,
    has_aggregates: bool,
}

enum Term {
    Current,
    Prev(usize),
    Aggregate { ports: Vec<usize>, paired: bool, state: Windowed },
}

enum Timing {
    AtReadings,
    /// `for D`: the readings that have passed and have not been contradicted since.
    Held {
        duration: Duration,
        pending: VecDeque<Event>,
    },
    /// The window that closes next, once it has a reading, with its newest reading as evidence.
    Closing {
        window: Window,
        open: Option<Event>,
    },
}

/// The readings of one step, each with the number of its signal. A condition on one signal takes one
/// reading at a time; one on several takes all those of an instant together.
pub(crate) type Step<'a> = &'a [(usize, Witness)];

impl Detector {
    pub fn new(condition: &Condition, services: Vec<ServiceId>, words: &mut Words) -> Self {
        let signals = condition.signals();
        let (mut terms, mut known) = (Terms::default(), Vec::<Expr>::new());
        let mut number = |expr: &Expr| {
            known.iter().position(|term| term == expr).unwrap_or_else(|| {
                known.push(expr.clone());
                terms.list.push(match expr {
                    Expr::Prev(_, back) => {
                        terms.depth = terms.depth.max(*back as usize);
                        Term::Prev(*back as usize)
                    }
                    Expr::Aggregate(aggregate) => {
                        let paired = aggregate.function.is_paired();
                        terms.has_aggregates = true;
                        if paired {
                            terms.newest.resize(signals.len(), None);
                        }
                        let ports =
                            aggregate.signals.iter().filter_map(|s| signals.binary_search(&s).ok()).collect();
                        Term::Aggregate {
                            ports,
                            paired,
                            state: Windowed::new(aggregate.function, aggregate.window),
                        }
                    }
                    _ => Term::Current,
                });
                known.len() - 1
            })
        };
        let test = Code::compile(&condition.expr, &mut number);
        let label =
            condition.label.as_ref().map(|l| (words.word(&l.name), Code::compile(&l.term, &mut number)));
        let timing = match (condition.closing_window(), condition.hold) {
            (Some(window), _) => Timing::Closing { window, open: None },
            (None, Some(duration)) => Timing::Held { duration, pending: VecDeque::new() },
            (None, None) => Timing::AtReadings,
        };
        Self { test, label, terms, timing, services }
    }

    /// Whether each reading is judged alone, so that their order does not matter.
    #[inline]
    pub fn is_stateless(&self) -> bool {
        matches!(self.timing, Timing::AtReadings) && self.terms.depth == 0 && !self.terms.has_aggregates
    }

    /// The short way for one aggregate of one signal, which mostly ends here: adds the number, and
    /// says whether the condition holds. None, having done nothing, for any other condition.
    #[inline]
    pub fn weigh(&mut self, now: Timestamp, number: f64) -> Option<bool> {
        let ([Term::Aggregate { state, paired: false, .. }], Timing::AtReadings) =
            (&mut self.terms.list[..], &self.timing)
        else {
            return None;
        };
        state.move_to(now);
        state.add(now, (number, 0.0));
        let value = Scalar::number(state.value());
        Some(self.test.holds(&|_| value))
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
    pub fn timer(&self) -> Timestamp {
        match &self.timing {
            Timing::AtReadings => None,
            Timing::Held { pending, .. } => pending.front(),
            Timing::Closing { open, .. } => open.as_ref(),
        }
        .map_or(Timestamp::MAX, |event| event.end)
    }

    #[inline]
    pub fn take(&mut self, now: Timestamp, step: Step<'_>, out: &mut Vec<Event>) {
        if let Timing::Closing { window, .. } = self.timing {
            return self.gather(window, now, step, out);
        }
        if self.timer() < now {
            self.fire(now.previous(), out);
        }
        if self.terms.has_aggregates {
            self.terms.add(now, step);
        }
        let current = &step[0].1.value;
        let passed = self.test.holds(&|term| self.terms.value(term, current));
        let trace = passed.then(|| self.labelled(evidence(step), current));
        match (&mut self.timing, trace) {
            (Timing::Held { duration, pending }, Some(trace)) => {
                pending.push_back(Event { start: now, end: now + *duration, trace });
            }
            (Timing::Held { pending, .. }, None) => pending.clear(),
            (_, Some(trace)) => out.push(Event { start: now, end: now, trace }),
            (_, None) => {}
        }
        if self.terms.depth > 0 {
            self.terms.earlier.truncate(self.terms.depth - 1);
            self.terms.earlier.push_front(current.clone());
        }
    }

    /// Fires the timers up to and including `until`.
    pub fn fire(&mut self, until: Timestamp, out: &mut Vec<Event>) {
        while self.timer() <= until && self.timer() != Timestamp::MAX {
            match &mut self.timing {
                Timing::Held { pending, .. } => out.extend(pending.pop_front().map(|event| Event {
                    trace: event.trace.with_silence(&self.services, event.end),
                    ..event
                })),
                _ => self.close(out),
            }
        }
    }

    /// Adds readings to a window that yields when it closes.
    fn gather(&mut self, window: Window, now: Timestamp, step: Step<'_>, out: &mut Vec<Event>) {
        self.fire(now, out);
        let Timing::Closing { open, .. } = &mut self.timing else { return };
        let (start, end) =
            open.as_ref().map_or_else(|| window.first_to_close(now), |open| (open.start, open.end));
        if !(start..end).contains(&now) {
            return self.terms.remember(step);
        }
        let event = open.insert(Event { start, end, trace: evidence(step) });
        self.terms.add(now, step);
        if matches!(window, Window::Blocks(size) if self.terms.windows().any(|w| w.count() >= u64::from(size)))
        {
            event.end = now;
            self.close(out);
        }
    }

    fn close(&mut self, out: &mut Vec<Event>) {
        let Timing::Closing { window, open } = &mut self.timing else { return };
        let (window, Some(event)) = (*window, open.take()) else { return };
        if self.test.holds(&|term| self.terms.value(term, &Value::Unknown)) {
            let silent = if matches!(window, Window::Blocks(_)) { &[][..] } else { &self.services };
            let trace = self.labelled(event.trace.clone(), &Value::Unknown);
            out.push(Event { trace: trace.with_silence(silent, event.end.previous()), ..event });
        }
        let step = if let Window::Hopping { step, .. } = window { step } else { Duration::MAX };
        self.terms.windows().for_each(|state| state.drop_before(event.start + step));
        if self.terms.windows().any(|state| state.count() > 0) {
            let open = Some(Event { start: event.start + step, end: event.end + step, trace: event.trace });
            self.timing = Timing::Closing { window, open };
        }
    }

    #[inline]
    fn labelled(&self, trace: Trace, current: &Value) -> Trace {
        let Some((word, code)) = &self.label else { return trace };
        trace.with_label(*word, code.value(&|term| self.terms.value(term, current)).to_value())
    }
}

#[inline]
pub(crate) fn evidence(step: Step<'_>) -> Trace {
    match step {
        [(_, only)] => Trace::Reading(only.clone()),
        _ => Trace::Joined(step.iter().map(|(_, witness)| Trace::Reading(witness.clone())).collect()),
    }
}

impl Terms {
    #[inline]
    fn value<'a>(&'a self, term: usize, current: &'a Value) -> Scalar<'a> {
        match &self.list[term] {
            Term::Current => Scalar::of(current),
            Term::Prev(back) => self.earlier.get(back - 1).map_or(Scalar::Unknown, Scalar::of),
            Term::Aggregate { state, .. } => Scalar::number(state.value()),
        }
    }

    fn windows(&mut self) -> impl Iterator<Item = &mut Windowed> {
        self.list.iter_mut().filter_map(|term| match term {
            Term::Aggregate { state, .. } => Some(state),
            _ => None,
        })
    }

    #[inline]
    fn remember(&mut self, step: Step<'_>) {
        if !self.newest.is_empty() {
            step.iter().for_each(|(port, witness)| self.newest[*port] = witness.value.as_number());
        }
    }

    #[inline]
    fn add(&mut self, now: Timestamp, step: Step<'_>) {
        self.remember(step);
        for term in &mut self.list {
            let Term::Aggregate { ports, paired, state } = term else { continue };
            state.move_to(now);
            let mut ours = step.iter().filter(|(port, _)| ports.binary_search(port).is_ok());
            if !*paired {
                // Only `count` takes what is no number.
                let otherwise = state.only_counts().then_some(0.0);
                let numbers = ours.filter_map(|(_, witness)| witness.value.as_number().or(otherwise));
                numbers.for_each(|number| state.add(now, (number, 0.0)));
            } else if let (Some(_), Some(x), Some(y)) =
                (ours.next(), self.newest[ports[0]], self.newest[ports[1]])
            {
                state.add(now, (x, y));
            }
        }
    }
}
