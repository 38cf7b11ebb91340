//! A request: its heading, its pattern and its clauses.

use std::collections::BTreeSet;

use eventloom_model::{
    Bound, Clear, Combine, Condition, Duration, Each, EngineKind, Expr, Metric, Metrics, Name, Notation,
    Pattern, Priority, Request, Severity, Strategy, Unary,
};

use crate::cursor::{Cursor, Parsed};
use crate::local_time::ZoneClause;
use crate::signal::{self, Scope};
use crate::{Escape, Template, hint, limits, name, overload, pattern, quantity};

const FORM: &str = "write a request as `detect NAME: PATTERN`, as in `detect jam: speed@ring < 20`";
const CLAUSES: &[&str] = &[
    "require", "prefer", "combine", "adapt", "improve", "wait", "clear", "engine", "priority", "overload",
    "zone", "severity", "summary", "remind",
];

/// Parses one request. `names` holds the names of the requests before it.
pub fn request(cursor: &mut Cursor, names: &mut BTreeSet<Name>) -> Parsed<Request> {
    cursor.expect("detect", FORM)?;
    let start = cursor.position();
    let name = name::name(cursor, "the request's name", FORM)?;
    if name.contains('\0') {
        return Err(cursor.refuse(start, "a request's name cannot hold a NUL character", "remove it"));
    }
    if !names.insert(name.clone()) {
        let cause = format!("an earlier request is also named {}", hint::shown(&name));
        return Err(cursor.refuse(start, cause, "give each request a name of its own"));
    }
    let start = cursor.position();
    let each = cursor.eat("for").then(|| each(cursor)).transpose()?;
    let declaration = cursor.since(start);
    cursor.expect(":", if each.is_some() { EACH_FORM } else { FORM })?;
    let mut scope = Scope { variable: each.as_ref().map(|each| each.variable.clone()), ..Scope::default() };
    let mut request = Request { each, ..Request::new(&name, pattern::pattern(cursor, &mut scope)?) };
    clauses(cursor, &mut request, |cursor| cursor.sees("detect"))?;
    let local = || Some((declaration.clone(), ("`zone`".into(), "its windows count in UTC")));
    let obstacle = scope.obstacle.or_else(|| request.pattern.zone().and_then(|_| local()));
    if let Some((span, (what, why))) = obstacle.filter(|_| request.engine == EngineKind::Sparql) {
        let cause = format!("`engine sparql` cannot translate {what}: {why}");
        return Err(cursor.refuse_span(span, cause, "drop `engine sparql` to run the pattern natively"));
    }
    if let Some(variable) = scope.variable.filter(|_| !scope.is_used) {
        let remedy = format!("use it in a signal, as in speed@${variable}, or drop `for each`");
        return Err(cursor.refuse_span(declaration, format!("no signal uses ${variable}"), &remedy));
    }
    Ok(request)
}

const EACH_FORM: &str = "write `for each $road in CLASS within 50 m of (56.15, 10.2), (56.16, 10.2) either way matching { ... }:`, \
     with any of these tests in that order";

pub fn each(cursor: &mut Cursor) -> Parsed<Each> {
    cursor.expect("each", EACH_FORM)?;
    let variable = name::variable(cursor)?;
    Ok(Each { selection: signal::selection(cursor, &variable)?, variable })
}

pub fn is_clause(word: &str) -> bool {
    CLAUSES.iter().any(|clause| clause.eq_ignore_ascii_case(word))
}

/// Parses a request's clauses, up to the end of the text, or to where `begins_another` sees the next request.
pub fn clauses(
    cursor: &mut Cursor,
    request: &mut Request,
    begins_another: fn(&Cursor) -> bool,
) -> Parsed<()> {
    let (mut seen, mut zone, mut of_alarms) = (BTreeSet::new(), None, None);
    while !cursor.is_done() && !begins_another(cursor) {
        let start = cursor.position();
        let Some(clause) = CLAUSES.iter().copied().find(|clause| cursor.eat(clause)) else {
            cursor.note("detect");
            let remedy = format!("after the pattern come {}, or the next `detect`", CLAUSES.join(", "));
            return Err(cursor.expected("a clause or the end of the request", &remedy));
        };
        if !seen.insert(clause) && !matches!(clause, "require" | "prefer") {
            return Err(cursor.refuse(start, format!("`{clause}` is given twice"), "keep one"));
        }
        match clause {
            "require" => bounds(cursor, &mut request.bounds)?,
            "prefer" => weights(cursor, start, &mut request.weights)?,
            "combine" => {
                request.combine = Some(choice(cursor, "a way to combine", &Combine::ALL, Combine::name)?)
            }
            "adapt" => request.strategy = choice(cursor, "a way to adapt", &Strategy::ALL, Strategy::name)?,
            "engine" if request.pattern.query().is_some() => {
                return Err(cursor.refuse(
                    start,
                    "a continuous query always runs on the semantic engine",
                    "remove the clause",
                ));
            }
            "engine" => request.engine = choice(cursor, "an engine", &EngineKind::ALL, EngineKind::name)?,
            "improve" => request.margin = Some(margin(cursor)?),
            "clear" if cursor.is_done() || begins_another(cursor) || is_clause(cursor.word()) => {
                request.clear = Some(opposite(cursor, start, &request.pattern)?);
            }
            "clear" => request.clear = Some(clear(cursor, request.each.as_ref())?),
            "zone" if request.pattern.query().is_some() => {
                let cause = "the windows of a continuous query count in UTC";
                return Err(cursor.refuse(start, cause, "remove `zone`, or write the request as a pattern"));
            }
            "zone" => zone = Some(ZoneClause::parse(cursor, start)?),
            "priority" => request.priority = choice(cursor, "a priority", &Priority::ALL, Priority::name)?,
            "overload" => request.overload = Some(overload::clause(cursor)?),
            "severity" => {
                request.notification.severity = choice(cursor, "a severity", &Severity::ALL, Severity::name)?
            }
            "summary" => request.notification.summary = Some(summary(cursor)?),
            "remind" => request.notification.remind = Some(reminders(cursor)?),
            _ => request.wait = Some(wait(cursor)?),
        }
        if matches!(clause, "severity" | "summary" | "remind") {
            of_alarms.get_or_insert((clause, cursor.since(start)));
        }
        if request.priority == Priority::Critical && request.overload.is_some() {
            let remedy = "drop `overload`, or write `priority high`";
            return Err(cursor.refuse(start, "a critical request cannot have an `overload` clause", remedy));
        }
    }
    if let Some((clause, span)) = of_alarms.filter(|_| request.clear.is_none()) {
        let cause = format!("`{clause}` is for alarms, and only a request with a `clear` clause raises them");
        return Err(cursor.refuse_span(
            span,
            cause,
            "add `clear`, `clear after 10m` or `clear when PATTERN`",
        ));
    }
    let clearing = if let Some(Clear::When(pattern)) = &mut request.clear { Some(pattern) } else { None };
    let mut patterns = [&mut request.pattern].into_iter().chain(clearing);
    zone.map_or(Ok(()), |zone| patterns.try_for_each(|pattern| zone.apply(cursor, pattern)))
}

/// Takes the keyword of one of `choices`.
fn choice<T: Copy>(cursor: &mut Cursor, what: &str, choices: &[T], name: fn(T) -> &'static str) -> Parsed<T> {
    choices.iter().copied().find(|choice| cursor.eat(name(*choice))).ok_or_else(|| {
        let names: Vec<_> = choices.iter().copied().map(name).collect();
        cursor.expected(what, &hint::near_or_all(cursor.word(), &names))
    })
}

fn metric(cursor: &mut Cursor) -> Parsed<Metric> {
    if cursor.eat(Metric::Latency.field()) {
        return Ok(Metric::Latency);
    }
    choice(cursor, "a metric", &Metric::ALL, Metric::name)
}

fn bounds(cursor: &mut Cursor, bounds: &mut Vec<Bound>) -> Parsed<()> {
    loop {
        if bounds.len() == limits::BOUNDS {
            let cause = format!("the request has more than {} bounds", limits::BOUNDS);
            return Err(cursor.refuse_next(cause, "keep the strictest for each metric"));
        }
        bounds.push(bound(cursor)?);
        if cursor.sees("and") {
            return Err(cursor.expected("`,`", "put commas between bounds"));
        }
        if !cursor.eat(",") {
            return Ok(());
        }
    }
}

fn bound(cursor: &mut Cursor) -> Parsed<Bound> {
    let metric = metric(cursor)?;
    let (name, start) = (metric.name(), cursor.position());
    let (right, better) = if metric.higher_is_better() { (">", "higher") } else { ("<", "lower") };
    let remedy = format!("write `{name} {right}= VALUE` with the worst value that you accept");
    let Some(sign) = [">=", "<=", ">", "<"].into_iter().find(|sign| cursor.eat(sign)) else {
        return Err(cursor.expected(&format!("`{right}=` or `{right}`"), &remedy));
    };
    if !sign.starts_with(right) {
        let cause = format!("{better} {name} is better, so `{sign}` would ask for a worse answer");
        return Err(cursor.refuse(start, cause, &remedy));
    }
    let start = cursor.position();
    let mut limit = quantity::number(cursor, &remedy)?;
    let mut notation = Notation::Plain;
    if metric == Metric::Latency {
        let size = quantity::eat_time_unit(cursor);
        notation = Notation::Time(size.unwrap_or(1));
        limit = match size {
            Some(1) => limit,
            Some(1_000) => quantity::shifted(Bound::scalable(limit), 3),
            Some(size) => Bound::scalable(limit) * size as f64,
            None if cursor.is_adjacent() && !cursor.word().is_empty() => {
                return Err(cursor.expected("a unit of time", "write ms, s, m, h or d, as in 250ms"));
            }
            None => limit,
        };
    }
    if cursor.eat("%") {
        if !metric.is_probability() {
            return Err(cursor.refuse(start, format!("{name} is not a percentage"), "write a plain number"));
        }
        (limit, notation) = (quantity::shifted(Bound::scalable(limit), -2), Notation::Percent);
    }
    let limit = metric.check(limit).map_err(|range| {
        cursor.refuse(start, format!("{name} cannot have this value"), &format!("write {range}"))
    })?;
    Ok(Bound { metric, limit, strict: sign == right, notation })
}

/// `clause` is where the keyword starts.
fn weights(cursor: &mut Cursor, clause: usize, weights: &mut Metrics<f64>) -> Parsed<()> {
    const FORM: &str = "give each metric a weight of 0 or more, as in `prefer price 2, accuracy 1`";
    loop {
        let start = cursor.position();
        let metric = metric(cursor)?;
        if weights[metric] > 0.0 {
            return Err(cursor.refuse(
                start,
                format!("{} is given a weight twice", metric.name()),
                "keep one",
            ));
        }
        weights[metric] = quantity::number(cursor, FORM)?;
        if weights[metric] < 0.0 || !weights.0.iter().sum::<f64>().is_finite() {
            return Err(cursor.refuse(start, "this weight is negative or too large", FORM));
        }
        if !cursor.eat(",") {
            break;
        }
    }
    if weights.0.iter().all(|weight| *weight == 0.0) {
        let remedy = "raise one, or drop `prefer` to weigh all metrics the same";
        return Err(cursor.refuse(clause, "all the weights are zero", remedy));
    }
    Ok(())
}

fn margin(cursor: &mut Cursor) -> Parsed<f64> {
    const FORM: &str = "write `improve by 10%`";
    cursor.expect("by", FORM)?;
    let start = cursor.position();
    let percent = quantity::number(cursor, FORM)?;
    cursor.expect("%", FORM)?;
    if percent <= 0.0 || percent >= 100.0 {
        return Err(cursor.refuse(start, "the margin must be above 0% and below 100%", FORM));
    }
    Ok(quantity::shifted(percent, -2))
}

fn wait(cursor: &mut Cursor) -> Parsed<Duration> {
    let start = cursor.position();
    let wait = quantity::duration(cursor)?;
    if wait > limits::WAIT {
        let remedy = "shorten it: a late reading is still evaluated, and its matches are marked `recovered`";
        return Err(cursor.refuse(start, format!("`wait` is at most {}", limits::WAIT), remedy));
    }
    Ok(wait)
}

fn summary(cursor: &mut Cursor) -> Parsed<Name> {
    if !name::is_at_quote(cursor) {
        return Err(
            cursor.expected("text in quotes", r#"write it like summary "{{ key }} is at {{ t }} °C""#)
        );
    }
    let start = cursor.position();
    let text = name::quoted(cursor)?;
    Template::parse(&text, Escape::Prose)
        .map_err(|error| cursor.refuse(start, error.cause, &error.remedy))?;
    Ok(text.into())
}

fn reminders(cursor: &mut Cursor) -> Parsed<Duration> {
    const FORM: &str = "write it like `remind every 30m`";
    cursor.expect("every", FORM)?;
    let start = cursor.position();
    let period = quantity::positive_duration(cursor)?;
    if period < limits::REMINDERS {
        return Err(cursor.refuse(
            start,
            format!("reminders are at least {} apart", limits::REMINDERS),
            FORM,
        ));
    }
    Ok(period)
}

/// A bare `clear`, which begins at `start`: the alarm ends when the request's condition turns false.
fn opposite(cursor: &Cursor, start: usize, pattern: &Pattern) -> Parsed<Clear> {
    let Some(condition) = pattern.as_condition().filter(|condition| condition.expr.is_test()) else {
        let cause = "a bare `clear` needs a pattern that is one test, which can turn false";
        return Err(cursor.refuse(start, cause, "write `clear after 10m` or `clear when PATTERN`"));
    };
    let negated = Expr::Unary(Unary::Not, Box::new(condition.expr.clone()));
    Ok(Clear::When(Pattern::Condition(Condition::new(negated))))
}

fn clear(cursor: &mut Cursor, each: Option<&Each>) -> Parsed<Clear> {
    if cursor.eat("after") {
        return quantity::positive_duration(cursor).map(Clear::After);
    }
    if !cursor.eat("when") {
        return Err(
            cursor.expected("`after` or `when`", "write `clear`, `clear after 10m` or `clear when PATTERN`")
        );
    }
    let mut scope = Scope { variable: each.map(|each| each.variable.clone()), ..Scope::default() };
    pattern::pattern(cursor, &mut scope).map(Clear::When)
}
