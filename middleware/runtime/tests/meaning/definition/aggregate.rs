//! Aggregates, each computed afresh from the readings or the time that it covers.

use std::collections::BTreeSet;
use std::ops::Range;

use eventloom_model::{Aggregate, Expr, Function, Value, Weighted, Weighting};

use super::values::{self, is_of};
use super::{Row, expression};

/// A reading or, for `cov` and `corr`, a pair of them.
#[derive(Clone, Copy)]
pub struct Sample {
    pub time: i64,
    value: f64,
    other: f64,
    /// For a counter, the time of the reading before it.
    pub since: i64,
}

/// In the order in which an engine takes them.
pub fn samples(aggregate: &Aggregate, rows: &[Row]) -> Vec<Sample> {
    let own =
        rows.iter().enumerate().filter(|(_, row)| aggregate.signals.iter().any(|signal| is_of(row, signal)));
    if aggregate.function.is_paired() {
        let latest = |side: usize, time| {
            rows.iter().rfind(|row| row.time <= time && is_of(row, &aggregate.signals[side]))
        };
        let instants: BTreeSet<i64> = own.map(|(_, row)| row.time).collect();
        let pair = |time| {
            Some(Sample { time, value: latest(0, time)?.value, other: latest(1, time)?.value, since: time })
        };
        return instants.into_iter().filter_map(pair).collect();
    }
    let sample = |(at, row): (usize, &Row)| {
        let before = rows[..at].iter().rfind(|other| other.feature == row.feature).unwrap_or(row);
        let rise = if row.value < before.value { row.value } else { row.value - before.value };
        let value = if aggregate.function.reads_rises() { rise } else { row.value };
        Sample { time: row.time, value, other: 0.0, since: before.time }
    };
    own.map(sample).collect()
}

/// Readings are small whole numbers, so these sums are exact. The window is `millis` long.
pub fn apply(function: Function, samples: &[Sample], millis: i64) -> Value {
    let (mut xs, ys): (Vec<f64>, Vec<f64>) =
        samples.iter().map(|sample| (sample.value, sample.other)).unzip();
    let (count, sum) = (xs.len() as f64, |values: &[f64]| values.iter().sum::<f64>());
    let covariance = |a: &[f64], b: &[f64]| {
        (count * a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>() - sum(a) * sum(b)) / (count * count)
    };
    let percentile = |xs: &mut [f64], rank: f64| {
        xs.sort_by(f64::total_cmp);
        let place = (count - 1.0) * rank / 100.0;
        xs[place as usize] + place.fract() * (xs[place.ceil() as usize] - xs[place as usize])
    };
    Value::number(match function {
        Function::Count => count,
        _ if xs.is_empty() => return Value::Unknown,
        Function::Sum | Function::Increase => sum(&xs),
        Function::Rate => sum(&xs) / (millis as f64 / 1e3),
        Function::Avg => sum(&xs) / count,
        Function::Min => xs.iter().copied().fold(f64::MAX, f64::min),
        Function::Max => xs.iter().copied().fold(f64::MIN, f64::max),
        Function::First => xs[0],
        Function::Last => xs[xs.len() - 1],
        Function::Median => percentile(&mut xs, 50.0),
        Function::Percentile(rank) => percentile(&mut xs, rank.0),
        Function::Variance => covariance(&xs, &xs),
        Function::Stddev => covariance(&xs, &xs).sqrt(),
        Function::Covariance => covariance(&xs, &ys),
        Function::Correlation => (covariance(&xs, &ys)
            / (covariance(&xs, &xs).sqrt() * covariance(&ys, &ys).sqrt()))
        .clamp(-1.0, 1.0),
    })
}

/// A term that has a value at every instant.
pub fn current(term: &Expr, trace: &[Row], time: i64) -> Value {
    match term {
        Expr::Signal(signal) => values::value(signal, trace, time).map(Value::number),
        Expr::Silent(signal) => values::is_silent(signal, trace, time).map(Value::Bool),
        Expr::During(schedule) => Some(Value::Bool(values::is_during(schedule, time))),
        other => panic!("{other} has no current value"),
    }
    .unwrap_or_default()
}

/// A value whose period ends at an instant holds at it, and for no time after it.
fn right_after(term: &Expr, trace: &[Row], time: i64) -> Value {
    let has_lapsed =
        |signal| values::lifetime(signal).is_some() && values::value(signal, trace, time + 1).is_none();
    if matches!(term, Expr::Signal(signal) if has_lapsed(signal)) {
        Value::Unknown
    } else {
        current(term, trace, time)
    }
}

/// Its value over these times, and for how long its operand was known. That can change only at the `points`.
pub fn weigh(weighted: &Weighted, trace: &[Row], points: &[i64], times: Range<i64>) -> (Value, i64) {
    let inner: BTreeSet<_> =
        points.iter().flat_map(|point| [point - 1, *point]).filter(|point| times.contains(point)).collect();
    let edges: Vec<_> = [times.start].into_iter().chain(inner).chain([times.end]).collect();
    let (mut sum, mut known) = (0.0, 0);
    for pair in edges.windows(2).filter(|pair| pair[0] < pair[1] && pair[0] >= points[0]) {
        let value = match expression::value(&weighted.operand, &|term| right_after(term, trace, pair[0])) {
            Value::Bool(truth) => f64::from(truth),
            Value::Number(number) => number.0,
            _ => continue,
        };
        (sum, known) = (sum + value * (pair[1] - pair[0]) as f64, known + pair[1] - pair[0]);
    }
    let value = match weighted.function {
        Weighting::Coverage if times.start < times.end => known as f64 / (times.end - times.start) as f64,
        _ if known == 0 => f64::NAN,
        Weighting::Average => sum / known as f64,
        _ => sum / 1e3,
    };
    (Value::number(value), known)
}
