//! The events of a condition.

use std::collections::BTreeMap;

use eventloom_model::{Aggregate, Condition, Duration, Expr, Feed, Function, Name, Window};

use super::{Events, RspWriter, observation, unless};
use crate::plan::{Written, refuse};
use crate::threshold::unconverted;
use eventloom_language::translation::expression::{Kind, Typed, truth, value};
use eventloom_language::translation::form::Pick;
use eventloom_language::translation::sparql::{Sparql, block, duration, subselect, union};

/// Where a condition is tested: at each reading of its one signal, or at each instant of several.
struct Steps {
    lines: Vec<String>,
    /// With the order of its arrival, if that was asked for.
    reading: Option<(Typed, Option<String>)>,
}

struct Verdicts {
    lines: Vec<String>,
    test: String,
    labels: BTreeMap<Name, Typed>,
}

/// The length of a window that follows the readings.
pub fn sliding(aggregate: &Aggregate) -> Written<Duration> {
    let why = match aggregate.window {
        Window::Sliding(length) => return Ok(length),
        Window::Last(_) | Window::Blocks(_) => BY_COUNT,
        Window::Since(_) => "it has no window that grows without limit",
        Window::SinceStartOf(_) | Window::Calendar(_) => "it cannot round a time down to a period",
        Window::Hopping { .. } => "such a window can only be the whole query, and not an operand",
        Window::Fixed { .. } => "it has only repeating windows",
    };
    refuse(format!("`{aggregate}`"), why)
}

const BY_COUNT: &str =
    "this needs the last N readings, however old they are, and the query has only windows of time";

impl RspWriter<'_> {
    pub(super) fn condition(
        &mut self,
        condition: &Condition,
        feeds: &[Feed],
        pick: Pick,
        end: &str,
    ) -> Written<Events> {
        let condition = &unconverted(condition, feeds)?;
        let has_rivals = pick == Pick::LastPasses || (pick == Pick::Passing && condition.label.is_some());
        let (Verdicts { mut lines, test, mut labels }, arrival) =
            self.at_readings(condition, feeds, end, has_rivals)?;
        if pick == Pick::Failing {
            labels.clear();
            lines.push(format!("FILTER(!COALESCE({test}, false))"));
        } else {
            lines.push(format!("FILTER({test})"));
        }
        if let Some(arrival) = arrival.filter(|_| has_rivals) {
            let (rival, later) = self.at_readings(condition, feeds, end, true)?;
            let later = later.expect("it has the same feeds");
            let passes = if pick == Pick::Passing { format!(" && {}", rival.test) } else { String::new() };
            lines.extend(unless(rival.lines, &format!("{later} > {arrival}{passes}"), &later));
        }
        Ok(Events::select(&lines, end.into(), end, labels))
    }

    /// A condition whose window is the query's own.
    pub(super) fn whole_window(
        &mut self,
        condition: &Condition,
        feeds: &[Feed],
        length: Duration,
        end: &str,
    ) -> Written<Events> {
        let (condition, start, time) =
            (&unconverted(condition, feeds)?, self.fresh("start"), self.fresh("time"));
        let columns = format!("DISTINCT (NOW() - {} AS {start}) (NOW() AS {end})", duration(length));
        let lines = vec![subselect(columns, &self.steps(feeds, &time, false)?.lines, "")];
        let Verdicts { mut lines, test, labels } =
            self.verdicts(condition, lines, |writer, term, lines| {
                let Expr::Aggregate(aggregate) = term else { unreachable!("beside a window that closes") };
                let [pool, _, _, value] = writer.pool(aggregate, feeds, false)?;
                writer.aggregate(aggregate, &[pool], &value, "", lines)
            })?;
        lines.push(format!("FILTER({test})"));
        Ok(Events::select(&lines, start, end, labels))
    }

    /// With the variable for the order of arrival, if there is one.
    fn at_readings(
        &mut self,
        condition: &Condition,
        feeds: &[Feed],
        time: &str,
        ordered: bool,
    ) -> Written<(Verdicts, Option<String>)> {
        let remembers = condition.expr.terms().iter().any(|term| !matches!(term, Expr::Signal(_)));
        let steps = self.steps(feeds, time, ordered || remembers)?;
        let (current, arrival) = steps.reading.unzip();
        let arrival = arrival.flatten();
        let verdicts = self.verdicts(condition, steps.lines.clone(), |writer, term, lines| match term {
            Expr::Aggregate(aggregate) => {
                let [pool, then, before, value] = writer.pool(aggregate, feeds, arrival.is_some())?;
                let so_far = match &arrival {
                    Some(arrival) => {
                        format!("({then} < {time} || ({then} = {time} && {before} <= {arrival}))")
                    }
                    None => format!("{then} <= {time}"),
                };
                let recent =
                    format!("FILTER({then} > {time} - {} && {so_far})", duration(sliding(aggregate)?));
                let step = format!("{time} {}", arrival.as_deref().unwrap_or_default());
                writer.aggregate(
                    aggregate,
                    &[block("", &steps.lines, ""), pool, recent],
                    &value,
                    &step,
                    lines,
                )
            }
            Expr::Signal(_) => {
                Ok(current.clone().expect("a condition on several signals has only aggregates"))
            }
            _ => refuse(format!("`{term}`"), BY_COUNT),
        })?;
        Ok((verdicts, arrival))
    }

    /// `term` gives a term's value, and adds the lines that bind it.
    fn verdicts(
        &mut self,
        condition: &Condition,
        mut lines: Vec<String>,
        term: impl Fn(&mut Self, &Expr, &mut Vec<String>) -> Written<Typed>,
    ) -> Written<Verdicts> {
        let mut values = BTreeMap::new();
        for one in condition.expr.terms() {
            values.insert(one, term(self, one, &mut lines)?);
        }
        let terms = |term: &Expr| values[term].clone();
        let labels = condition.label.iter().map(|label| {
            let (Typed { text, kind }, variable) =
                (value::<Sparql>(&label.term, &terms), self.fresh("label"));
            lines.push(format!("BIND({text} AS {variable})"));
            (label.name.clone(), Typed::new(variable, kind))
        });
        let labels = labels.collect();
        Ok(Verdicts { lines, test: truth::<Sparql>(&condition.expr, &terms), labels })
    }

    fn steps(&mut self, feeds: &[Feed], time: &str, ordered: bool) -> Written<Steps> {
        let variable = self.fresh("value");
        if let [feed] = feeds {
            let arrival = ordered.then(|| self.fresh("arrival"));
            let (lines, reading) = self.readings(feed, time, arrival.as_deref(), &variable)?;
            return Ok(Steps { lines, reading: Some((reading, arrival)) });
        }
        let all = feeds.iter().map(|feed| Ok(self.readings(feed, time, None, &variable)?.0));
        let all = union(all.collect::<Written<_>>()?);
        Ok(Steps { lines: vec![subselect(format!("DISTINCT {time}"), &[all], "")], reading: None })
    }

    fn readings(
        &mut self,
        feed: &Feed,
        time: &str,
        arrival: Option<&str>,
        variable: &str,
    ) -> Written<(Vec<String>, Typed)> {
        let raw = self.fresh("result");
        let triples = observation(self.plan, feed, self.variables, time, &raw, arrival)?;
        let Typed { text, kind } = self.plan.reading::<Sparql>(feed, &raw);
        let reading = Typed::new(variable, kind);
        let valid = format!("FILTER({})", self.plan.is_valid::<Sparql>(feed, &reading));
        Ok((
            vec![self.in_window(feed.service, triples), format!("BIND({text} AS {variable})"), valid],
            reading,
        ))
    }

    /// The readings that an aggregate takes, with the variables for their time, arrival and value.
    fn pool(&mut self, aggregate: &Aggregate, feeds: &[Feed], ordered: bool) -> Written<[String; 4]> {
        let [time, arrival, value] = ["time", "arrival", "value"].map(|name| self.fresh(name));
        let branches = feeds.iter().filter(|feed| aggregate.signals.contains(&feed.signal)).map(|feed| {
            let (mut lines, reading) = self.readings(feed, &time, ordered.then_some(&*arrival), &value)?;
            if reading.kind == Kind::Any && aggregate.function != Function::Count {
                lines.push(format!("FILTER(isNumeric({value}))"));
            }
            Ok(lines)
        });
        Ok([union(branches.collect::<Written<_>>()?), time, arrival, value])
    }

    /// Binds the aggregate of `value` for each solution of the variables in `step`.
    fn aggregate(
        &mut self,
        aggregate: &Aggregate,
        pool: &[String],
        value: &str,
        step: &str,
        lines: &mut Vec<String>,
    ) -> Written<Typed> {
        let function = match aggregate.function {
            Function::Count => format!("COUNT({value})"),
            Function::Sum | Function::Avg | Function::Min | Function::Max => {
                format!("{}(xsd:double({value}))", aggregate.function.name().to_uppercase())
            }
            _ => return refuse(format!("`{aggregate}`"), "it has no such aggregate"),
        };
        let (result, group) = (self.fresh("aggregate"), if step.is_empty() { "" } else { "GROUP BY " });
        let tail = format!("{group}{step} HAVING(COUNT({value}) > 0)");
        lines.push(block(
            "OPTIONAL",
            &[subselect(format!("{step} ({function} AS {result})"), pool, &tail)],
            "",
        ));
        let counts = aggregate.function == Function::Count;
        Ok(Typed::new(
            if counts { format!("xsd:double(COALESCE({result}, 0))") } else { result },
            Kind::Number,
        ))
    }
}
