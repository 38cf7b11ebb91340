//! One aggregate of a condition: which samples the readings give it.

use std::collections::VecDeque;

use eventloom_model::{Aggregate, Conversion, Duration, Function, Scalar, Signal, Timestamp, Value, Window};

use super::Step;
use crate::presence::Baseline;
use crate::window::{Counter, Windowed};

pub(super) struct Aggregated {
    /// Sorted.
    ports: Vec<usize>,
    sampling: Sampling,
    pub state: Windowed,
}

enum Sampling {
    Numbers,
    /// With the newest number of each of its two signals.
    Pairs([Option<f64>; 2]),
    Rises(Box<Rises>),
    /// For `first` and `last`. The window only counts them, and they are dropped a step later than it does.
    Values {
        values: VecDeque<Value>,
        is_first: bool,
    },
}

struct Rises {
    /// By place among the ports.
    counters: Vec<Counter>,
    /// For a rate.
    rate: Option<Conversion>,
    /// The time that the rises in the window have taken.
    span: Duration,
    /// In a window that counts: the times of its readings, and of the one before them.
    times: VecDeque<Timestamp>,
}

impl Aggregated {
    /// Creates the aggregate's state. `signals` are those of the condition, by port.
    pub fn new(aggregate: &Aggregate, signals: &[&Signal]) -> Self {
        let ports: Vec<_> =
            aggregate.signals.iter().filter_map(|one| signals.binary_search(&one).ok()).collect();
        let (function, sampling) = match aggregate.function {
            function if function.is_paired() => (function, Sampling::Pairs([None; 2])),
            function if function.picks() => (
                Function::Count,
                Sampling::Values { values: VecDeque::new(), is_first: function == Function::First },
            ),
            function if function.reads_rises() => {
                let conversion =
                    aggregate.result.as_deref().map_or(Conversion::NONE, |(_, conversion)| *conversion);
                let rises = Rises {
                    counters: ports.iter().map(|_| Counter::default()).collect(),
                    rate: (function == Function::Rate).then_some(conversion),
                    span: Duration::ZERO,
                    times: VecDeque::new(),
                };
                (Function::Sum, Sampling::Rises(rises.into()))
            }
            function => (function, Sampling::Numbers),
        };
        Self { ports, sampling, state: Windowed::new(function, aggregate.window) }
    }

    /// Its window, if each number that is read is a sample of that.
    #[inline]
    pub fn of_numbers(&mut self) -> Option<&mut Windowed> {
        matches!(self.sampling, Sampling::Numbers).then_some(&mut self.state)
    }

    /// Takes the readings of an instant. Unless they are `inside` the window, they are only remembered.
    #[inline]
    pub fn take(&mut self, now: Timestamp, step: Step<'_>, inside: bool) {
        let Self { ports, sampling, state } = self;
        state.move_to(now);
        let ours = step.iter().filter_map(|(port, witness)| Some((ports.binary_search(port).ok()?, witness)));
        match sampling {
            Sampling::Numbers if inside => {
                // Only `count` takes what is no number.
                let otherwise = state.only_counts().then_some(0.0);
                let numbers = ours.filter_map(|(_, witness)| witness.value.as_number().or(otherwise));
                numbers.for_each(|number| state.add(now, (number, 0.0)));
            }
            Sampling::Pairs(newest) => {
                let mut is_new = false;
                for (port, witness) in step {
                    for side in (0..2).filter(|side| ports[*side] == *port) {
                        (newest[side], is_new) = (witness.value.as_number(), true);
                    }
                }
                if let ([Some(x), Some(y)], true) = (*newest, is_new && inside) {
                    state.add(now, (x, y));
                }
            }
            Sampling::Rises(rises) => {
                for (place, witness) in ours {
                    let Some(value) = witness.value.as_number() else { continue };
                    let rise = rises.counters[place].rise(witness.service, value);
                    rises.note_time(now, state.window());
                    if inside {
                        state.add(now, (rise, 0.0));
                    }
                }
                rises.span = state.start(now).map_or(rises.span, |start| now - start);
            }
            Sampling::Values { values, .. } if inside => {
                for (_, witness) in ours {
                    let kept = if state.window().slides() { state.count() } else { state.count().min(1) };
                    values.drain(..values.len().saturating_sub(state.count() as usize));
                    values.truncate(kept as usize);
                    values.push_back(witness.value.clone());
                    state.add(now, (0.0, 0.0));
                }
            }
            Sampling::Numbers | Sampling::Values { .. } => {}
        }
    }

    pub fn rebase(&mut self, port: usize, baseline: &Baseline) {
        if let (Sampling::Rises(rises), Ok(place)) = (&mut self.sampling, self.ports.binary_search(&port)) {
            rises.counters[place].rebase(baseline.service, baseline.value);
            if rises.times.is_empty() {
                rises.note_time(baseline.time, self.state.window());
            }
        }
    }

    /// The time before which its value stays the same, unless a reading comes.
    pub fn steady_until(&self, now: Timestamp) -> Timestamp {
        let is_rate = matches!(&self.sampling, Sampling::Rises(rises) if rises.rate.is_some());
        if is_rate && !self.state.window().slides() { now } else { self.state.steady_until() }
    }

    /// Notes the length of the window of time that is closing.
    pub fn set_length(&mut self, length: Duration) {
        if let Sampling::Rises(rises) = &mut self.sampling {
            rises.span = length;
        }
    }

    #[inline]
    pub fn value(&self) -> Scalar<'_> {
        let value = self.state.value();
        match &self.sampling {
            Sampling::Numbers | Sampling::Pairs(_) => Scalar::number(value),
            Sampling::Rises(rises) => Scalar::number(
                rises.rate.map_or(value, |unit| unit.apply(value / (rises.span.0 as f64 / 1e3))),
            ),
            Sampling::Values { values, is_first } if value > 0.0 => {
                let place = values.len().saturating_sub(if *is_first { value as usize } else { 1 });
                Scalar::of(&values[place])
            }
            Sampling::Values { .. } => Scalar::Unknown,
        }
    }
}

impl Rises {
    fn note_time(&mut self, time: Timestamp, window: Window) {
        if let Window::Last(count) | Window::Blocks(count) = window {
            self.times.drain(..self.times.len().saturating_sub(count as usize));
            self.times.push_back(time);
            self.span = time - self.times[0];
        }
    }
}
