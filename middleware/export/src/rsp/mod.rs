//! RSP-QL and C-SPARQL. Both step their windows on a grid, and a pattern's window follows the readings.
//!
//! So the query tests the readings' own times. Its windows reach back far enough for every match that
//! ends in their last step, and it gives only those: each match comes once, whatever the step.

mod condition;
mod join;

use std::collections::BTreeMap;

use eventloom_model::{
    Circuit, Duration, Expr, Feed, Member, Name, Observed, ServiceId, Window, is_iri, local_name,
};

use crate::plan::{Export, MOST_BYTES, Target, Written, refuse, too_large};
use eventloom_language::translation::expression::{Dialect, Kind, Typed};
use eventloom_language::translation::form::Form;
use eventloom_language::translation::sparql::{PREFIXES, Sparql, block, duration, seconds, subselect};

/// The step for members that declare no period.
const STEP: Duration = Duration::seconds(1);
/// A reading is in no more windows than this.
const MOST_STEPS: i64 = 60;

struct RspWriter<'a> {
    plan: &'a Export<'a>,
    target: Target,
    variables: usize,
}

/// A graph pattern with at most one solution for each end.
struct Events {
    text: String,
    start: String,
    labels: BTreeMap<Name, Typed>,
}

pub fn write(plan: &Export, target: Target) -> Written {
    if let Some(label) = plan.labels().iter().find(|label| !is_variable(label)) {
        return refuse(format!("the label `{label}`"), "a variable cannot have this name");
    }
    let (mut writer, end) = (RspWriter { plan, target, variables: 0 }, "?match_end");
    let closing = match plan.circuit {
        Circuit::Condition(condition, feeds) => Some((condition, feeds)).zip(condition.closing_window()),
        _ => None,
    };
    let (range, step, events, recent) = match closing {
        Some(((condition, feeds), Window::Hopping { length, step })) => {
            (length, step, writer.whole_window(condition, feeds, length, end)?, None)
        }
        _ => {
            let reach = reach(plan.circuit);
            let step = plan.period().unwrap_or(STEP).max(Duration(reach.0 / MOST_STEPS));
            let recent = format!("FILTER({end} >= NOW() - {} && {end} < NOW())", duration(step));
            // Some engines need a range that is a whole number of steps.
            let range = step * ((reach.0 + step.0 - 1) / step.0 + 1);
            (range, step, writer.events(&Form::of(plan.circuit, false), end)?, Some(recent))
        }
    };
    // The subquery hides our variables, which could be named like a label.
    let (mut inner, mut outer) =
        (format!("({} AS ?match_start) {end}", events.start), format!("?match_start {end}"));
    for (name, value) in &events.labels {
        inner += &format!(" ({} AS ?match_of_{name})", value.text);
        outer += &format!(" (?match_of_{name} AS ?{name})");
    }
    let body = subselect(inner, &Vec::from_iter([Some(events.text), recent].into_iter().flatten()), "");
    let streams = plan.circuit.sources().into_iter().map(|id| match target {
        Target::RspQl => {
            let (window, stream) = (writer.window(id), writer.stream(id));
            format!(
                "FROM NAMED WINDOW {window} ON {stream} [RANGE {} STEP {}]\n",
                seconds(range),
                seconds(step)
            )
        }
        _ => format!("FROM STREAM {} [RANGE {}ms STEP {}ms]\n", writer.stream(id), range.0, step.0),
    });
    let query = block(&format!("SELECT {outer}\n{}WHERE", streams.collect::<String>()), &[body], "");
    let head = match target {
        Target::RspQl => format!("{PREFIXES}\nREGISTER RSTREAM {} AS", (plan.node)("request", &plan.name())),
        _ => format!("REGISTER QUERY {} AS\n{PREFIXES}", identifier(&plan.name())),
    };
    Ok(format!("# NOW() must be the end of the window.\n{head}\n{query}"))
}

/// By SPARQL's grammar. Our labels are words, so only a few letters are left out.
fn is_variable(label: &str) -> bool {
    label.chars().all(|c| {
        matches!(c, '0'..='z' | '\u{c0}'..='\u{37d}' | '\u{37f}'..='\u{1fff}' | '\u{2070}'..='\u{218f}')
            || matches!(c, '\u{2c00}'..='\u{2fef}' | '\u{3001}'..='\u{d7ff}' | '\u{f900}'..='\u{fdcf}')
    })
}

/// Letters, digits and `_`. Distinct names stay distinct.
fn identifier(name: &str) -> String {
    let spelled = name.bytes().enumerate().map(|(at, byte)| match byte {
        _ if byte.is_ascii_alphabetic() || (at > 0 && byte.is_ascii_digit()) => char::from(byte).to_string(),
        _ => format!("_{byte:02X}"),
    });
    spelled.collect()
}

/// How long before a match's end a reading that it depends on can lie.
fn reach(circuit: &Circuit) -> Duration {
    match circuit {
        Circuit::Condition(condition, _) => {
            let lengths = condition.expr.terms().into_iter().filter_map(|term| match term {
                Expr::Aggregate(aggregate) => condition::sliding(aggregate).ok(),
                _ => None,
            });
            lengths.max().unwrap_or_default() + condition.hold.unwrap_or_default()
        }
        Circuit::Member(_) => Duration::ZERO,
        Circuit::Operation(operation) => {
            let own = if operation.joins() { operation.within } else { operation.trailing() };
            let inner = operation.operands.iter().map(|operand| reach(&operand.pattern)).max();
            inner.unwrap_or_default() + own.unwrap_or_default()
        }
    }
}

/// The triples of one reading.
pub fn observation(
    plan: &Export,
    feed: &Feed,
    number: usize,
    time: &str,
    value: &str,
    arrival: Option<&str>,
) -> Written {
    let (observed, service) = (plan.observed(feed), plan.services[&feed.service]);
    let mut triples =
        vec![format!("?observation{number} sosa:madeBySensor {}", (plan.node)("service", &service.id))];
    // A description may give a property a node of its own, even a blank one. Its local name is always there.
    let terms = |observed: &Observed| {
        let signal = (plan.signal_of)(observed);
        let term = |own: &Name, resolved: &Name, by_node: &str, by_name: &str| {
            if is_iri(own) {
                format!("{by_name} {}", Sparql::quote(local_name(resolved)))
            } else {
                format!("{by_node} {}", (plan.node)("name", own))
            }
        };
        let feature = signal.feature.name().unwrap_or(&observed.feature);
        [
            term(&observed.property, &signal.property, "sosa:observedProperty", "el:property"),
            term(&observed.feature, feature, "sosa:hasFeatureOfInterest", "el:feature"),
        ]
    };
    let own = terms(observed);
    if service.observed().iter().filter(|other| terms(other) == own).count() > 1 {
        return refuse(
            format!("`{}`", feed.signal),
            "its service delivers another signal under the same names",
        );
    }
    let has_other_features = service.observed().iter().any(|other| other.feature != observed.feature);
    triples.extend(own.into_iter().take(1 + usize::from(has_other_features)));
    triples.push(format!("sosa:resultTime {time} ; sosa:hasSimpleResult {value}"));
    triples.extend(arrival.map(|arrival| format!("el:arrival {arrival}")));
    Ok(triples.join(" ;\n  ") + " .")
}

/// Keeps the solutions for which `rival` has none that passes `test`. It binds `witness`.
fn unless(rival: Vec<String>, test: &str, witness: &str) -> [String; 2] {
    let lines = [rival, vec![format!("FILTER({test})")]].concat();
    [block("OPTIONAL", &lines, ""), format!("FILTER(!BOUND({witness}))")]
}

impl Events {
    /// The solutions of `lines`, with nothing bound but their start, end and labels.
    fn select(lines: &[String], start: String, end: &str, labels: BTreeMap<Name, Typed>) -> Self {
        let mut columns = vec![&*start, end];
        columns.extend(labels.values().map(|label| &*label.text));
        columns.sort_unstable();
        columns.dedup();
        Self { text: subselect(format!("DISTINCT {}", columns.join(" ")), lines, ""), start, labels }
    }
}

impl RspWriter<'_> {
    fn fresh(&mut self, name: &str) -> String {
        self.variables += 1;
        format!("?{name}{}", self.variables)
    }

    fn stream(&self, id: ServiceId) -> String {
        (self.plan.node)("service", &self.plan.services[&id].id)
    }

    fn window(&self, id: ServiceId) -> String {
        format!("el:window{}", self.plan.circuit.sources().partition_point(|other| *other <= id))
    }

    /// C-SPARQL merges all its windows into the default graph.
    fn in_window(&self, id: ServiceId, triples: String) -> String {
        let head =
            if self.target == Target::RspQl { format!("WINDOW {}", self.window(id)) } else { String::new() };
        block(&head, &[triples], "")
    }

    /// Binds the variable `end`.
    fn events(&mut self, form: &Form, end: &str) -> Written<Events> {
        let events = match form {
            Form::Condition(condition, feeds, pick) => self.condition(condition, feeds, *pick, end)?,
            Form::Member(member) => self.member(member, end),
            Form::Join(join) => self.join(join, end)?,
            Form::Absence { events, blockers, duration: length, window } => {
                let (last, blocked) = (self.fresh("end"), self.fresh("end"));
                let (events, blockers) = (self.events(events, &last)?, self.events(blockers, &blocked)?);
                let mut lines =
                    vec![events.text, format!("BIND({last} - {} AS {end})", duration(*length * -1))];
                lines.extend(unless(
                    vec![blockers.text],
                    &format!("{last} < {blocked} && {blocked} <= {end}"),
                    &blocked,
                ));
                lines.extend(
                    window.map(|window| format!("FILTER({end} - {} <= {})", duration(window), events.start)),
                );
                Events::select(&lines, events.start, end, events.labels)
            }
        };
        if events.text.len() > MOST_BYTES { too_large() } else { Ok(events) }
    }

    /// Of a complex service's matches with one end, the one that starts last counts, and of those the last to come.
    fn member(&mut self, member: &Member, end: &str) -> Events {
        let [(mut lines, node, start, arrival), (rival, _, later, after)] = [(); 2].map(|()| {
            let [node, start, arrival] = ["match", "start", "arrival"].map(|name| self.fresh(name));
            let triples = format!(
                "{node} sosa:madeBySensor {} ;\n  el:start {start} ; sosa:resultTime {end} ; el:arrival {arrival} .",
                self.stream(member.service)
            );
            let mut lines = vec![self.in_window(member.service, triples)];
            if member.span < Duration::MAX {
                lines.push(format!("FILTER({end} - {} <= {start})", duration(member.span)));
            }
            (lines, node, start, arrival)
        });
        lines.extend(unless(
            rival,
            &format!("{later} > {start} || ({later} = {start} && {after} > {arrival})"),
            &after,
        ));
        let mut labels = BTreeMap::new();
        for label in &member.labels {
            let value = self.fresh("label");
            let triple = format!("{node} {} {value} .", (self.plan.node)("value", &label.theirs));
            lines.push(block("OPTIONAL", &[self.in_window(member.service, triple)], ""));
            labels.insert(label.ours.clone(), Typed::new(value, Kind::Any));
        }
        Events::select(&lines, start, end, labels)
    }
}
