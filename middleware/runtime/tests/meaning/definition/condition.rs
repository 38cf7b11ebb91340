//! The events of a condition.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Condition, Expr, Signal, Value, Weighting, Window};

use super::aggregate::{Sample, apply, current, samples, weigh};
use super::values::{is_of, lifetime, period_of, turning_points, value};
use super::{Event, Row, expression};

/// Beyond the last reading, time is followed for so long.
const AFTERWARDS: i64 = 60;

struct Definition<'a> {
    condition: &'a Condition,
    signals: Vec<&'a Signal>,
    trace: &'a [Row],
    /// The readings of its signals.
    rows: Vec<Row>,
    /// The instants at which anything can happen to it, from the first at which something does.
    points: Vec<i64>,
    until: i64,
}

pub fn events(condition: &Condition, trace: &[Row]) -> Vec<Event> {
    let (signals, until) = (condition.signals(), trace[trace.len() - 1].time + AFTERWARDS);
    let is_read = |row: &&Row| !row.is_down() && signals.iter().any(|signal| is_of(row, signal));
    let mut rows: Vec<Row> = trace.iter().filter(is_read).copied().collect();
    rows.sort_by_key(|row| (row.time, row.feature));
    let mut points = turning_points(&signals, trace, until);
    if !condition.expr.has(|term| matches!(term, Expr::Silent(_))) {
        let first = trace.iter().find(|row| signals.iter().any(|signal| is_of(row, signal)));
        points.retain(|point| first.is_some_and(|first| *point >= first.time));
    }
    let own = Definition { condition, signals, trace, rows, points, until };
    let found = match condition.closing_window() {
        _ if own.points.is_empty() => Vec::new(),
        Some(window) => own.at_closings(window),
        None => own.at_instants(),
    };
    // They come in the order of their starts and arrivals, so of those with one end the last counts.
    let by_end: BTreeMap<i64, Event> = found.into_iter().map(|event| (event.end, event)).collect();
    by_end.into_values().collect()
}

impl Definition<'_> {
    fn test(&self, start: i64, end: i64, terms: &dyn Fn(&Expr) -> Value) -> Option<Event> {
        let label = self
            .condition
            .label
            .iter()
            .map(|label| (label.name.clone(), expression::value(&label.term, terms)));
        let labels = label.filter(|(_, value)| value.is_known()).collect();
        expression::holds(&self.condition.expr, terms).then_some(Event { start, end, labels })
    }

    /// When it is tested, each time with how many readings have come.
    fn tests(&self) -> Vec<(i64, usize)> {
        let (expr, rows) = (&self.condition.expr, &self.rows);
        if self.signals.len() == 1 && !expr.reads_current_values() {
            return rows.iter().zip(1..).map(|(row, count)| (row.time, count)).collect();
        }
        let changes = |time: i64| {
            let has_changed = |term: &Expr| match term {
                Expr::During(_) if time == self.points[0] => false,
                Expr::Signal(_) | Expr::Silent(_) | Expr::During(_) => {
                    current(term, self.trace, time) != current(term, self.trace, time - 1)
                }
                _ => false,
            };
            expr.has(has_changed) || rows.iter().any(|row| row.time == time)
        };
        let times = self.points.iter().copied().filter(|time| changes(*time));
        times.map(|time| (time, rows.partition_point(|row| row.time <= time))).collect()
    }

    /// The further tests by the clock, while a value that it reads is unknown or comes on change.
    fn retests(&self, tests: &[(i64, usize)]) -> Vec<(i64, usize)> {
        let (Some(interval), mut read) = (self.condition.test_interval(), Vec::new()) else {
            return Vec::new();
        };
        self.condition.expr.visit(&mut |node| {
            read.extend(matches!(node, Expr::Signal(_)).then(|| node.own_signals()[0].clone()))
        });
        let is_due = |time: &i64| {
            read.iter().any(|signal| lifetime(signal).is_none() || value(signal, self.trace, *time).is_none())
                && tests.iter().all(|(other, _)| other != time)
        };
        let first = tests.first().map_or(i64::MAX, |(time, _)| *time);
        let times = (first..=self.until).filter(|time| time % interval.0 == 0).filter(is_due);
        times.map(|time| (time, self.rows.partition_point(|row| row.time <= time))).collect()
    }

    fn at_instants(&self) -> Vec<Event> {
        let (expr, hold) = (&self.condition.expr, self.condition.hold.map_or(0, |hold| hold.0));
        let has_current_values = expr.reads_current_values();
        let test = |(now, count): (i64, usize)| {
            let rows = &self.rows[..count];
            let terms = |term: &Expr| match term {
                Expr::Aggregate(_) | Expr::Weighted(_) => self.so_far(term, rows, now),
                Expr::Prev(signal, back) => {
                    let mut own = rows.iter().rev().filter(|row| is_of(row, signal));
                    own.nth(*back as usize).map_or(Value::Unknown, |row| Value::number(row.value))
                }
                _ if has_current_values => current(term, self.trace, now),
                _ => Value::number(rows[count - 1].value),
            };
            (now, self.test(now, now + hold, &terms))
        };
        let tests = self.tests();
        let by_clock = self.retests(&tests).into_iter().map(|one| (one, true));
        let mut all: Vec<_> = tests.into_iter().map(|one| (one, false)).chain(by_clock).collect();
        all.sort();
        let (mut steps, mut has_passed) = (Vec::new(), false);
        for (one, is_by_clock) in all {
            let step = test(one);
            let repeats = std::mem::replace(&mut has_passed, step.1.is_some()) && step.1.is_some();
            steps.extend((!is_by_clock || !repeats).then_some(step));
        }
        let needs_no_value = expr.has(|term| {
            matches!(term, Expr::Silent(_) | Expr::During(_))
                || matches!(term, Expr::Weighted(one) if one.function == Weighting::Coverage)
        });
        let has_no_value =
            |time: &i64| self.signals.iter().all(|signal| value(signal, self.trace, *time).is_none());
        let outages: Vec<_> =
            self.points.iter().copied().filter(|time| !needs_no_value && has_no_value(time)).collect();
        let lasting = steps.iter().enumerate().filter_map(|(at, (_, event))| {
            let event = event.clone()?;
            let is_broken = steps[at..].iter().any(|(time, later)| *time <= event.end && later.is_none())
                || outages.iter().any(|time| (event.start..=event.end).contains(time));
            (hold == 0 || !is_broken).then_some(event)
        });
        lasting.collect()
    }

    /// An aggregate whose window follows the readings, of which `rows` have come.
    fn so_far(&self, term: &Expr, rows: &[Row], now: i64) -> Value {
        let mut samples = self.samples(term, rows);
        let (start, first) = match term.window().unwrap() {
            Window::Sliding(length) => (now - length.0, now - length.0 + 1),
            Window::SinceStartOf(period) => (period_of(period, now).0, period_of(period, now).0),
            Window::Since(start) if now < start.0 => return Value::Unknown,
            Window::Since(start) => (start.0, start.0),
            Window::Last(count) if samples.len() < count as usize => return Value::Unknown,
            Window::Last(count) => {
                return self.over_last(term, &samples.split_off(samples.len() - count as usize), now);
            }
            closing => panic!("{closing} does not fire at readings"),
        };
        samples.retain(|sample| sample.time >= first);
        self.over(term, &samples, start, now).0
    }

    /// For a time-weighted aggregate, only the times of its signal's readings matter.
    fn samples(&self, term: &Expr, rows: &[Row]) -> Vec<Sample> {
        if let Expr::Aggregate(aggregate) = term {
            return samples(aggregate, rows);
        }
        let (signals, window) = (term.signals().into_iter().cloned().collect(), term.window().unwrap());
        let function = eventloom_model::Function::Count;
        samples(&eventloom_model::Aggregate { function, signals, window, result: None }, rows)
    }

    /// With whether the window has anything for it.
    fn over(&self, term: &Expr, samples: &[Sample], start: i64, end: i64) -> (Value, bool) {
        match term {
            Expr::Aggregate(aggregate) => {
                (apply(aggregate.function, samples, end - start), !samples.is_empty())
            }
            Expr::Weighted(weighted) => {
                let (value, known) = weigh(weighted, self.trace, &self.points, start..end);
                (value, known > 0)
            }
            other => panic!("{other} stands beside a window that closes"),
        }
    }

    /// In a window that counts readings.
    fn over_last(&self, term: &Expr, samples: &[Sample], now: i64) -> Value {
        match term {
            Expr::Aggregate(_) => {
                self.over(term, samples, samples[0].since, samples[samples.len() - 1].time).0
            }
            _ => self.over(term, samples, samples[0].time, now).0,
        }
    }

    fn at_closings(&self, window: Window) -> Vec<Event> {
        let first = self.points[0];
        let intervals: BTreeSet<(i64, i64)> = match window {
            Window::Hopping { length, step } => {
                let steps = (first - length.0).div_euclid(step.0)..=self.until.div_euclid(step.0);
                steps.map(|number| (number * step.0, number * step.0 + length.0)).collect()
            }
            Window::Calendar(period) => {
                let all = std::iter::successors(Some(period_of(period, first)), |(_, end)| {
                    Some(period_of(period, *end))
                });
                all.take_while(|(start, _)| *start <= self.until).collect()
            }
            Window::Fixed { from, to } => [(from.0, to.0)].into(),
            Window::Blocks(size) => {
                let block = |number: usize| {
                    let places = number * size as usize..(number + 1) * size as usize;
                    let (start, end) = (self.rows[places.start].time, self.rows[places.end - 1].time);
                    self.test(start, end, &|term| {
                        self.over_last(term, &self.samples(term, &self.rows)[places.clone()], end)
                    })
                };
                return (0..self.rows.len() / size as usize).filter_map(block).collect();
            }
            open => panic!("{open} does not close"),
        };
        let terms: Vec<_> = self
            .condition
            .expr
            .terms()
            .into_iter()
            .map(|term| (term, self.samples(term, &self.rows)))
            .collect();
        let interval = |(start, end): (i64, i64)| {
            let over = |(term, all): &(&Expr, Vec<Sample>)| {
                let inside: Vec<_> =
                    all.iter().copied().filter(|one| (start..end).contains(&one.time)).collect();
                self.over(term, &inside, start, end)
            };
            let values: Vec<_> = terms.iter().map(over).collect();
            let is_filled = if self.condition.expr.reads_current_values() {
                values.iter().any(|(_, has_any)| *has_any)
            } else {
                self.rows.iter().any(|row| (start..end).contains(&row.time))
            };
            let of_term =
                |term: &Expr| values[terms.iter().position(|(own, _)| *own == term).unwrap()].0.clone();
            self.test(start, end, &of_term).filter(|_| is_filled)
        };
        intervals.into_iter().filter_map(interval).collect()
    }
}
