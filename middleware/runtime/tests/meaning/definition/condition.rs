//! The events of a condition. Every aggregate is computed afresh from the readings that it covers.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Aggregate, Condition, Expr, Feature, Function, Signal, Value, Window};

use super::{Event, Row, expression};

/// A time with a reading or, for `cov` and `corr`, with a pair of them.
type Sample = (i64, f64, f64);

fn is_of(row: &Row, signal: &Signal) -> bool {
    matches!(&signal.feature, Feature::Named(name) if **name == *row.feature)
}

pub fn events(condition: &Condition, trace: &[Row]) -> Vec<Event> {
    let signals = condition.signals();
    let mut rows: Vec<Row> = trace.iter().filter(|r| signals.iter().any(|s| is_of(r, s))).copied().collect();
    rows.sort_by_key(|row| (row.time, row.feature));
    let found = match condition.closing_window() {
        Some(window) => at_closings(condition, window, &rows),
        None => at_readings(condition, &rows),
    };
    // They come in the order of their starts and arrivals, so of those with one end the last counts.
    let by_end: BTreeMap<i64, Event> = found.into_iter().map(|event| (event.end, event)).collect();
    by_end.into_values().collect()
}

fn test(condition: &Condition, start: i64, end: i64, terms: &dyn Fn(&Expr) -> Value) -> Option<Event> {
    let label =
        condition.label.iter().map(|label| (label.name.clone(), expression::value(&label.term, terms)));
    let labels = label.filter(|(_, value)| value.is_known()).collect();
    expression::holds(&condition.expr, terms).then_some(Event { start, end, labels })
}

fn at_readings(condition: &Condition, rows: &[Row]) -> Vec<Event> {
    let (pooled, hold) = (condition.signals().len() > 1, condition.hold.map(|hold| hold.0));
    let is_step = |at: &usize| !pooled || rows.get(at + 1).is_none_or(|next| next.time > rows[*at].time);
    let step = |at: usize| {
        let now = rows[at].time;
        let terms = |term: &Expr| match term {
            Expr::Aggregate(aggregate) => so_far(aggregate, &rows[..=at], now),
            Expr::Prev(_, back) => {
                at.checked_sub(*back as usize).map_or(Value::Unknown, |at| Value::number(rows[at].value))
            }
            _ => Value::number(rows[at].value),
        };
        (now, test(condition, now, now + hold.unwrap_or(0), &terms))
    };
    let steps: Vec<_> = (0..rows.len()).filter(is_step).map(step).collect();
    let lasting = steps.iter().enumerate().filter_map(|(at, (_, event))| {
        let event = event.clone()?;
        let broken = steps[at..].iter().any(|(time, later)| *time <= event.end && later.is_none());
        (hold.is_none() || !broken).then_some(event)
    });
    lasting.collect()
}

fn so_far(aggregate: &Aggregate, rows: &[Row], now: i64) -> Value {
    let mut samples = samples(aggregate, rows);
    match aggregate.window {
        Window::Sliding(length) => samples.retain(|sample| sample.0 > now - length.0),
        Window::SinceStartOf(period) => samples.retain(|sample| sample.0 >= now - now.rem_euclid(period.0)),
        Window::Since(start) if now < start.0 => return Value::Unknown,
        Window::Since(start) => samples.retain(|sample| sample.0 >= start.0),
        Window::Last(count) if samples.len() < count as usize => return Value::Unknown,
        Window::Last(count) => samples = samples.split_off(samples.len() - count as usize),
        closing => panic!("{closing} does not fire at readings"),
    }
    apply(aggregate.function, &samples)
}

fn at_closings(condition: &Condition, window: Window, rows: &[Row]) -> Vec<Event> {
    let over = |start, end, samples: &dyn Fn(&Aggregate) -> Vec<Sample>| {
        test(condition, start, end, &|term| match term {
            Expr::Aggregate(aggregate) => apply(aggregate.function, &samples(aggregate)),
            other => panic!("{other} stands beside a window that closes"),
        })
    };
    let holding = |row: &Row, length: i64| row.time - length + 1..=row.time;
    let intervals: BTreeSet<(i64, i64)> = match window {
        Window::Hopping { length, step } => (rows.iter().flat_map(|row| holding(row, length.0)))
            .filter(|start| start % step.0 == 0)
            .map(|start| (start, start + length.0))
            .collect(),
        Window::Fixed { from, to } => {
            rows.iter().filter(|row| (from.0..to.0).contains(&row.time)).map(|_| (from.0, to.0)).collect()
        }
        Window::Blocks(size) => {
            let block = |rows: &[Row]| over(rows[0].time, rows[rows.len() - 1].time, &|a| samples(a, rows));
            return rows.chunks_exact(size as usize).filter_map(block).collect();
        }
        open => panic!("{open} does not close"),
    };
    let interval = |(start, end): (i64, i64)| {
        over(start, end, &|a| samples(a, rows).into_iter().filter(|s| (start..end).contains(&s.0)).collect())
    };
    intervals.into_iter().filter_map(interval).collect()
}

fn samples(aggregate: &Aggregate, rows: &[Row]) -> Vec<Sample> {
    let own = rows.iter().filter(|row| aggregate.signals.iter().any(|signal| is_of(row, signal)));
    if !aggregate.function.is_paired() {
        return own.map(|row| (row.time, row.value, 0.0)).collect();
    }
    let latest = |signal, time| rows.iter().rfind(|row| row.time <= time && is_of(row, signal));
    let instants: BTreeSet<i64> = own.map(|row| row.time).collect();
    let pair =
        |t| Some((t, latest(&aggregate.signals[0], t)?.value, latest(&aggregate.signals[1], t)?.value));
    instants.into_iter().filter_map(pair).collect()
}

/// Readings are small whole numbers, so these sums are exact.
fn apply(function: Function, samples: &[Sample]) -> Value {
    let (mut xs, ys): (Vec<f64>, Vec<f64>) = samples.iter().map(|sample| (sample.1, sample.2)).unzip();
    let (count, sum) = (xs.len() as f64, |values: &[f64]| values.iter().sum::<f64>());
    let covariance = |a: &[f64], b: &[f64]| {
        (count * a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>() - sum(a) * sum(b)) / (count * count)
    };
    Value::number(match function {
        Function::Count => count,
        _ if xs.is_empty() => return Value::Unknown,
        Function::Sum => sum(&xs),
        Function::Avg => sum(&xs) / count,
        Function::Min => xs.iter().copied().fold(f64::MAX, f64::min),
        Function::Max => xs.iter().copied().fold(f64::MIN, f64::max),
        Function::Median => {
            xs.sort_by(f64::total_cmp);
            (xs[(xs.len() - 1) / 2] + xs[xs.len() / 2]) / 2.0
        }
        Function::Variance => covariance(&xs, &xs),
        Function::Stddev => covariance(&xs, &xs).sqrt(),
        Function::Covariance => covariance(&xs, &ys),
        Function::Correlation => (covariance(&xs, &ys)
            / (covariance(&xs, &xs).sqrt() * covariance(&ys, &ys).sqrt()))
        .clamp(-1.0, 1.0),
    })
}
