//! A plan as a query for another engine: what all targets have in common.

use std::collections::BTreeMap;

use eventloom_model::{
    BadInput, Circuit, Condition, Duration, Feed, Name, Observed, Operation, Pattern, Request, Service,
    ServiceId, Signal,
};

use crate::{cqels, flink, rsp};
use eventloom_language::translation::expression::{Dialect, Kind, Typed, double, fits};
use eventloom_language::translation::form::Join;
use eventloom_language::translation::native_only;

/// A join tries every row of this many events.
const WIDEST_JOIN: usize = 8;
pub const MOST_BYTES: usize = 1 << 20;
/// A result's own columns begin with this.
const RESERVED: &str = "match_";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    RspQl,
    CSparql,
    Cqels,
    Flink,
}

/// The plan of one instance of a request.
pub struct Export<'a> {
    pub request: &'a Request,
    pub key: Option<&'a str>,
    /// That of the instance: it has no variable.
    pub pattern: &'a Pattern,
    pub circuit: &'a Circuit,
    /// The circuit's sources.
    pub services: BTreeMap<ServiceId, &'a Service>,
    /// The catalog's names for what a column delivers.
    pub signal_of: &'a dyn Fn(&Observed) -> Signal,
    /// The RDF term, in angle brackets, for the name of a `service`, a `request`, a label's `value` or any other `name`.
    pub node: fn(&str, &str) -> String,
}

/// What a target cannot express, and why not.
pub(super) struct Gap {
    what: String,
    why: &'static str,
}

pub(super) type Written<T = String> = Result<T, Gap>;

pub(super) fn refuse<T>(what: impl Into<String>, why: &'static str) -> Written<T> {
    Err(Gap { what: what.into(), why })
}

pub(super) fn too_large<T>() -> Written<T> {
    refuse("this pattern", "the query would be longer than 1 MB")
}

pub(super) fn check_width(join: &Join) -> Written<()> {
    if join.needed > WIDEST_JOIN {
        return refuse(named(join.source), "it would join more than 8 events at once");
    }
    Ok(())
}

/// The operator as the request has it, without its operands.
pub(super) fn named(operation: &Operation<Circuit>) -> String {
    format!("`{}`", operation.around("..."))
}

impl Target {
    fn title(self) -> &'static str {
        match self {
            Self::RspQl => "RSP-QL",
            Self::CSparql => "C-SPARQL",
            Self::Cqels => "CQELS",
            Self::Flink => "Flink SQL",
        }
    }

    /// A query for each plan, or the first thing that this target cannot express.
    pub fn write(self, plans: &[Export]) -> Result<String, BadInput> {
        let mut parts = Vec::from_iter((self == Self::Flink).then(|| flink::PREAMBLE.to_owned()));
        for plan in plans {
            let query = plan.check().and_then(|()| match self {
                Self::RspQl | Self::CSparql => rsp::write(plan, self),
                Self::Cqels => cqels::write(plan),
                Self::Flink => flink::write(plan),
            });
            let query = query.and_then(|text| if text.len() > MOST_BYTES { too_large() } else { Ok(text) });
            let query = query.map_err(|Gap { what, why }| {
                let cause =
                    format!("{} cannot express {what:.300} in \"{}\": {why}", self.title(), plan.name());
                BadInput::new(
                    cause,
                    "change the request or the target; docs/export.md lists what each can express",
                )
            })?;
            let mark = if self == Self::Flink { "--" } else { "#" };
            parts.push(format!("{mark} {}\n{query}", comment(&format!("{}: {}", plan.name(), plan.pattern))));
        }
        Ok(parts.join("\n\n") + "\n")
    }
}

/// Sanitises text so that nothing can end the comment: some parsers replace `\u000A` before they look for its end.
fn comment(text: &str) -> String {
    let breaks = |c: char| c.is_control() || (c.is_whitespace() && c != ' ');
    text.replace(breaks, " ").replace("\\u", "\\ u").replace("\\U", "\\ U")
}

impl Export<'_> {
    pub(super) fn name(&self) -> String {
        let name = &self.request.name;
        self.key.map_or_else(|| name.to_string(), |key| format!("{name}@{key}"))
    }

    fn check(&self) -> Written<()> {
        if self.pattern.query().is_some() {
            return refuse("a continuous query", "only a pattern is exported");
        }
        let mut feeds = self.conditions().into_iter().flat_map(|(_, feeds)| feeds);
        if let Some(feed) = feeds.find(|feed| feed.through.is_some()) {
            return refuse(format!("`{}`", feed.signal), "it reads the values of matches as a signal");
        }
        if self.request.clear.is_some() {
            return refuse("the clause `clear`", "a query gives matches, and keeps no alarms");
        }
        if let Some(label) = self.labels().iter().find(|label| label.starts_with(RESERVED)) {
            return refuse(
                format!("the label `{label}`"),
                "that prefix is reserved for the result's own columns",
            );
        }
        for feed in self.circuit.feeds() {
            let signal = &feed.signal;
            if self.observed(feed).validity.stuck.is_some() {
                return refuse(
                    format!("the `stuck` limit on `{signal}`"),
                    "detecting a stuck sensor needs state that only Eventloom keeps",
                );
            }
            if feed.others.is_some() {
                return refuse(
                    format!("the combined signal `{signal}`"),
                    "a query reads one stream for each signal",
                );
            }
            if self.observed(feed).calibrate {
                return refuse(
                    format!("the calibration of `{signal}`"),
                    "Eventloom learns it as readings arrive",
                );
            }
            if !self.observed(feed).validity.fault_words.is_empty() && !self.is_numeric(feed) {
                return refuse(
                    format!("the fault words of `{signal}`"),
                    "only numbers are tested for faults",
                );
            }
            if !feed.conversion.is_none() && !self.is_numeric(feed) {
                return refuse(format!("the unit conversion of `{signal}`"), "it is also compared with text");
            }
        }
        let expires = |feed: &Feed| self.services[&feed.service].lifetime().is_some();
        let mut held = self.conditions().into_iter().filter(|(condition, _)| condition.hold.is_some());
        if let Some((condition, _)) = held.find(|(_, feeds)| feeds.iter().any(expires)) {
            let why = "its sensor has a period, so an outage breaks `for`, and a query cannot see one";
            return refuse(format!("`{condition}`"), why);
        }
        let mut rest = vec![self.circuit];
        while let Some(circuit) = rest.pop() {
            let expr = match circuit {
                Circuit::Condition(condition, _) => Some(&condition.expr),
                Circuit::Operation(operation) => {
                    rest.extend(operation.operands.iter().map(|operand| &operand.pattern));
                    operation.filter.as_ref()
                }
                _ => None,
            };
            if let Some((what, why)) = expr.and_then(native_only) {
                return refuse(what, why);
            }
            if let Some(expr) = expr.filter(|expr| !fits(expr)) {
                return refuse(format!("`{expr}`"), "it is nested too deep");
            }
        }
        Ok(())
    }

    pub(super) fn labels(&self) -> Vec<Name> {
        self.pattern.labels()
    }

    pub(super) fn observed(&self, feed: &Feed) -> &Observed {
        &self.services[&feed.service].observed()[feed.column]
    }

    pub(super) fn conditions(&self) -> Vec<(&Condition, &[Feed])> {
        let mut found = Vec::new();
        self.circuit.visit_leaves(&mut |leaf| {
            if let Circuit::Condition(condition, feeds) = leaf {
                found.push((condition, &feeds[..]));
            }
        });
        found
    }

    /// Whether a node would take only numbers from this column, and true and false as 1 and 0.
    pub(super) fn is_numeric(&self, feed: &Feed) -> bool {
        let Observed { unit, validity, .. } = self.observed(feed);
        let mut calculated = unit.is_some() || validity.min.is_some() || validity.max.is_some();
        let mut worded = false;
        for (condition, feeds) in self.conditions() {
            let is_own = |other: &Feed| (other.service, other.column) == (feed.service, feed.column);
            for (signal, is_number) in condition.typed_signals() {
                if feeds.iter().any(|other| is_own(other) && other.signal == *signal) {
                    *(if is_number { &mut calculated } else { &mut worded }) = true;
                }
            }
        }
        calculated && !worded
    }

    /// The reading in a field that holds `raw`.
    pub(super) fn reading<D: Dialect>(&self, feed: &Feed, raw: &str) -> Typed {
        if self.is_numeric(feed) {
            Typed::new(D::as_number(raw), Kind::Number)
        } else {
            Typed::new(raw, Kind::Any)
        }
    }

    /// The test that a field has a reading, and that its service does not declare this one a fault.
    pub(super) fn is_valid<D: Dialect>(&self, feed: &Feed, reading: &Typed) -> String {
        let (validity, number) = (&self.observed(feed).validity, reading.number::<D>());
        let limits =
            [("<", validity.min), (">", validity.max)].into_iter().filter_map(|(sign, n)| Some((sign, n?)));
        let faults = limits.chain(validity.faults.iter().map(|fault| ("=", *fault)));
        let faults: Vec<_> =
            faults.map(|(sign, limit)| format!("{number} {sign} {}", double(limit))).collect();
        let known = D::is_known(&reading.text);
        if faults.is_empty() {
            return known;
        }
        let is_fault = format!("COALESCE({}, false)", faults.join(&format!(" {} ", D::OR)));
        format!("{known} {} {}", D::AND, D::not(&is_fault))
    }

    /// The shortest time between readings that a member declares.
    pub(super) fn period(&self) -> Option<Duration> {
        self.services.values().filter_map(|service| service.period).min()
    }
}
