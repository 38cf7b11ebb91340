//! Parses the arguments of an aggregate: its signals and its window.

use eventloom_model::{Aggregate, Expr, Feature, Function, Weighted, Weighting, Window};

use crate::cursor::{Cursor, Parsed};
use crate::signal::{Scope, signal_or_set};
use crate::{limits, quantity};

const WINDOW_FORM: &str = "give a window: over 5m, over 10, over 1h every 5m, per 1h, per 10, \
    since start of 1d, since \"TIME\" or from \"TIME\" to \"TIME\"";

/// Whether the `min` or `max` that comes next is an aggregate, and no function of values. One signal alone is
/// taken for an aggregate that lacks its window.
pub fn is_next(cursor: &Cursor, scope: &Scope) -> bool {
    if !cursor.sees("min") && !cursor.sees("max") {
        return false;
    }
    let (mut ahead, mut scope) =
        (cursor.clone(), Scope { variable: scope.variable.clone(), ..Scope::default() });
    ahead.take(ahead.word().len());
    ahead.take(1);
    let mut count = 0;
    while count == 0 || ahead.eat(",") {
        if signal_or_set(&mut ahead, &mut scope).is_err() {
            return quantity::is_at_time(&ahead) || ahead.sees("over") || ahead.sees("per");
        }
        count += 1;
    }
    let goes_on = ahead.word().is_empty() && !(count == 1 && ahead.sees(")"));
    !goes_on
}

pub fn aggregate(cursor: &mut Cursor, scope: &mut Scope, function: Function) -> Parsed<Aggregate> {
    let start = cursor.position();
    let function = if matches!(function, Function::Percentile(_)) { percentile(cursor)? } else { function };
    let mut signals = vec![signal_or_set(cursor, scope)?];
    while cursor.eat(",") {
        if quantity::is_at_number(cursor) {
            return Err(
                cursor.expected("a signal", "no comma comes before a window: avg(speed@ring over 5m)")
            );
        }
        signals.push(signal_or_set(cursor, scope)?);
    }
    let has_set = signals.iter().any(|signal| matches!(signal.feature, Feature::Among(_)));
    if function.is_paired() && (signals.len() != 2 || has_set) {
        let cause = "`cov` and `corr` take exactly two signals, each of one feature";
        return Err(cursor.refuse(start, cause, "write corr(speed@a, speed@b over 1h)"));
    }
    let window = window(cursor)?;
    if matches!(window, Window::Blocks(_)) && (signals.len() > 1 || has_set) {
        let remedy = "use a window of time, such as `per 10m`";
        return Err(cursor.refuse(start, "`per N` counts the readings of one signal", remedy));
    }
    Ok(Aggregate { function, signals, window, result: None })
}

fn percentile(cursor: &mut Cursor) -> Parsed<Function> {
    const FORM: &str = "write a number from 0 to 100 first, as in percentile(95, delay@gate over 1h)";
    let (start, rank) = (cursor.position(), quantity::number(cursor, FORM)?);
    cursor.eat("%");
    if !(0.0..=100.0).contains(&rank) {
        return Err(cursor.refuse(start, "a percentile lies from 0 to 100", FORM));
    }
    cursor.expect(",", FORM)?;
    Ok(Function::Percentile(rank.into()))
}

/// Validates a time-weighted aggregate. Fails with a cause and a remedy.
pub fn check_weighted(weighted: &Weighted) -> Result<(), (&'static str, &'static str)> {
    let Weighted { function, operand, window, .. } = weighted;
    let signals = operand.signals().len();
    Err(match function {
        _ if operand.has(|node| node.window().is_some() || matches!(node, Expr::Prev(..))) => (
            "a time-weighted aggregate reads current values, and no `prev` or other aggregate",
            "write the inner part as a request of its own, or leave it out",
        ),
        _ if signals == 0 => {
            ("this aggregate reads no signal", "write one such as twavg(power@kettle per 1h)")
        }
        _ if signals > 1 && window.counts_readings() => {
            ("this window counts the readings of one signal", "use a window of time, such as `per 10m`")
        }
        Weighting::Duration if !operand.is_test() => {
            ("`duration` takes a test", "compare the signal, as in duration(running@pump == true per 1d)")
        }
        Weighting::Integral | Weighting::Average if operand.is_test() => (
            "a test is true or false, so it cannot be integrated or averaged",
            "write duration(TEST per 1d) for the seconds in which it is true",
        ),
        _ => return Ok(()),
    })
}

pub fn window(cursor: &mut Cursor) -> Parsed<Window> {
    let start = cursor.position();
    if cursor.eat("over") {
        over(cursor, start)
    } else if cursor.eat("per") {
        if !quantity::is_at_duration(cursor) {
            return readings(cursor).map(Window::Blocks);
        }
        quantity::period(cursor).map(Window::per)
    } else if cursor.eat("since") {
        if !cursor.eat("start") {
            return quantity::time(cursor).map(Window::Since);
        }
        cursor.expect("of", "write `since start of 1d`")?;
        quantity::period(cursor).map(Window::SinceStartOf)
    } else if cursor.eat("from") {
        fixed(cursor, start)
    } else {
        Err(cursor.expected("a window", WINDOW_FORM))
    }
}

pub fn readings(cursor: &mut Cursor) -> Parsed<u32> {
    quantity::count(cursor, limits::COUNT, "a number of readings")
}

fn over(cursor: &mut Cursor, start: usize) -> Parsed<Window> {
    if !quantity::is_at_duration(cursor) {
        let count = readings(cursor)?;
        if cursor.sees("every") {
            let remedy = "write `over 1h every 5m`, or `per 10` for blocks of readings";
            return Err(cursor.refuse_next("`every` needs a window of time", remedy));
        }
        return Ok(Window::Last(count));
    }
    let length = quantity::positive_duration(cursor)?;
    if !cursor.eat("every") {
        return Ok(Window::Sliding(length));
    }
    let step = quantity::positive_duration(cursor)?;
    if length > step * limits::OVERLAP {
        let cause = format!("this window is more than {} steps long", limits::OVERLAP);
        return Err(cursor.refuse(
            start,
            cause,
            "take longer steps, or drop `every` to fire at each reading",
        ));
    }
    Ok(Window::Hopping { length, step })
}

fn fixed(cursor: &mut Cursor, start: usize) -> Parsed<Window> {
    let from = quantity::time(cursor)?;
    cursor.expect("to", "write `from \"TIME\" to \"TIME\"`, or `since \"TIME\"` for a window with no end")?;
    let to = quantity::time(cursor)?;
    if to <= from {
        return Err(cursor.refuse(
            start,
            "this window does not end after it starts",
            "put the earlier time first",
        ));
    }
    if to - from > limits::DURATION {
        return Err(cursor.refuse(start, format!("this is longer than {}", limits::DURATION), "shorten it"));
    }
    Ok(Window::Fixed { from, to })
}
