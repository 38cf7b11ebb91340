//! Patterns: as text in the request language, or as a CES tree.

use eventloom_language::parse_pattern;
use eventloom_model::{
    Binary, Condition, Duration, Expr, Feature, Operation, Operator, Pattern, Signal, Value,
};

use super::service::with_profiles;
use super::value::{self, Quantity};
use super::{Flaw, feature, observed};
use crate::walk::Node;

/// ACEIS's window, where a pattern gives none.
const DEFAULT_WINDOW: Duration = Duration::seconds(30);
const MAX_DEPTH: usize = 40;
/// Shared parts count once for each use.
const MAX_NODES: usize = 10_000;

const COMPARISONS: [(&str, Binary); 3] =
    [("emvo:greaterThan", Binary::Greater), ("emvo:lessThan", Binary::Less), ("emvo:equalTo", Binary::Equal)];

/// One reading of a tree.
struct Tree<'a> {
    /// The nodes above the present one.
    path: Vec<Node<'a>>,
    /// Where on the path the service begins whose selections and filters apply.
    scope: usize,
    nodes: usize,
    /// What would narrow the matches, and is not understood.
    unapplied: Vec<Node<'a>>,
}

/// None for a simple service.
pub fn of_service(service: &Node) -> Result<Option<Pattern>, Flaw> {
    let (pattern, unapplied) = read(service)?;
    match unapplied.first() {
        // Its matches are not those of the pattern without the filter, so it cannot stand in for that.
        Some(_) => {
            Err(Flaw::new("a filter or aggregation of its pattern is not understood", "give an el:pattern")
                .waiting())
        }
        None => Ok(pattern),
    }
}

pub fn of_request(request: &Node) -> Result<Pattern, Flaw> {
    let (pattern, unapplied) = read(request)?;
    for filter in unapplied {
        let on = filter.all("ces:onProperty").next().map(|on| format!(" on {on}")).unwrap_or_default();
        request
            .warn(format!("a ces:hasFilter or ces:hasAggregation{on} is not understood, and is not applied"));
    }
    pattern.ok_or_else(|| Flaw::new("it has no pattern", "give its profile a ces:hasPattern"))
}

fn read<'a>(owner: &Node<'a>) -> Result<(Option<Pattern>, Vec<Node<'a>>), Flaw> {
    let mut tree = Tree { path: Vec::new(), scope: 0, nodes: 0, unapplied: Vec::new() };
    let pattern = tree.of_owner(owner)?;
    // The language's parser does the final validation of a pattern.
    let checked = pattern.map(|pattern| {
        if owner.has("el:pattern") {
            Ok(pattern)
        } else {
            parse_pattern(&pattern.to_string()).map_err(|error| Flaw::of_language("its pattern", error))
        }
    });
    Ok((checked.transpose()?, tree.unapplied))
}

impl<'a> Tree<'a> {
    fn of_owner(&mut self, owner: &Node<'a>) -> Result<Option<Pattern>, Flaw> {
        if let Some(text) = owner.get("el:pattern", value::exact_text)? {
            if owner.has("el:observes") {
                return Err(Flaw::new("it has both el:pattern and el:observes", "make it two services"));
            }
            return parse_pattern(&text).map(Some).map_err(|error| Flaw::of_language("el:pattern", error));
        }
        let holders = with_profiles(owner);
        let mut roots = holders.iter().flat_map(|holder| holder.all("ces:hasPattern"));
        let Some(root) = roots.next() else { return Ok(None) };
        if roots.any(|other| other != root) {
            return Err(Flaw::new("it has two patterns", "join them under a ces:And or a ces:Or"));
        }
        let (outer_scope, depth) = (self.scope, self.path.len());
        self.scope = depth;
        let mut given = None;
        for holder in &holders {
            given = given.or(window(holder)?);
            self.enter(holder)?;
        }
        let mut pattern = joined(self.part(&root)?);
        if let Pattern::Operation(operation) = &mut pattern {
            operation.within = operation.within.into_iter().chain(given).min();
        }
        self.path.truncate(depth);
        self.scope = outer_scope;
        give_default_window(&mut pattern);
        Ok(Some(pattern))
    }

    fn enter(&mut self, node: &Node<'a>) -> Result<(), Flaw> {
        self.nodes += 1;
        if self.path.contains(node) {
            return Err(Flaw::new(format!("its pattern contains itself, through {node}"), "break the cycle"));
        }
        if self.path.len() >= MAX_DEPTH || self.nodes > MAX_NODES {
            let cause = format!("its pattern is deeper than {MAX_DEPTH} or has more than {MAX_NODES} parts");
            return Err(Flaw::new(cause, "split it into several"));
        }
        self.path.push(node.clone());
        // A filter is struck off when a leaf takes it up.
        self.unapplied.extend(node.all("ces:hasFilter").chain(node.all("ces:hasAggregation")));
        Ok(())
    }

    /// One pattern, or one for each property of a leaf.
    fn part(&mut self, node: &Node<'a>) -> Result<Vec<Pattern>, Flaw> {
        let operands = operands(node)?;
        let operator = match () {
            () if node.is_a("ces:And") => Operator::All,
            () if node.is_a("ces:Or") => Operator::Any,
            () if node.is_a("ces:Sequence") => Operator::Seq,
            () if node.is_a("ces:Repetition") => Operator::Repeat(cardinality(node)?),
            () if operands.is_empty() => return self.leaf(node),
            () => {
                let remedy = "type it as ces:And, ces:Or, ces:Sequence or ces:Repetition";
                return Err(Flaw::new("a part of its pattern has operands but no operator", remedy));
            }
        };
        let is_ordered = matches!(operator, Operator::Seq | Operator::Repeat(_));
        if operands.is_empty() || (is_ordered && operands.len() > 1 && node.has("ces:hasSubPattern")) {
            let cause = "an operator of its pattern has no operands, or no order for its steps";
            return Err(Flaw::new(cause, "list them as rdf:_1, rdf:_2 and so on"));
        }
        self.enter(node)?;
        let mut parts = Vec::new();
        for operand in &operands {
            let part = self.part(operand)?;
            if operator == Operator::All { parts.extend(part) } else { parts.push(joined(part)) }
        }
        self.path.pop();
        if node.has("ces:hasSubPattern") {
            parts.sort();
        }
        if matches!(operator, Operator::Repeat(_)) && parts.len() > 1 {
            parts = vec![Pattern::Operation(Operation::new(Operator::Seq, parts, None))];
        }
        Ok(vec![Pattern::Operation(Operation::new(operator, parts, window(node)?))])
    }

    /// A service node, or a service that stands in the pattern itself.
    fn leaf(&mut self, node: &Node<'a>) -> Result<Vec<Pattern>, Flaw> {
        let service = node.one("ces:hasService")?.unwrap_or_else(|| node.clone());
        if let Some(pattern) = self.of_owner(&service)? {
            return Ok(vec![pattern]);
        }
        self.enter(node)?;
        let id = node.get("ces:hasNodeId", value::text)?;
        let names_leaf = |other: &Node| {
            other.all("ces:hasNodeId").any(|other| id.is_some() && value::text(&other).ok() == id)
                || other.all("ces:onEvent").any(|event| event == service || event == *node)
        };
        let applying = |key: &str| -> Vec<Node<'a>> {
            let found =
                self.path[self.scope..].iter().flat_map(|holder| holder.all(key).map(move |n| (holder, n)));
            let names_none = |other: &Node| !other.has("ces:hasNodeId") && !other.has("ces:onEvent");
            let applies = |holder: &Node, other: &Node| {
                holder == node || names_leaf(other) || (key == "ces:hasFilter" && names_none(other))
            };
            found.filter(|(holder, other)| applies(holder, other)).map(|(_, other)| other).collect()
        };
        let (selections, filters) = (applying("ces:hasSelection"), applying("ces:hasFilter"));
        self.path.pop();

        let offered = observed::properties(&service);
        let mut wanted: Vec<_> = selections.iter().flat_map(|s| s.all("ces:selectedProperty")).collect();
        if wanted.is_empty() {
            wanted.extend(offered.iter().map(|(property, _)| property.clone()));
        }
        let mut tests = Vec::new();
        for filter in filters {
            let on = filter.one("ces:onProperty")?;
            let is_meant =
                |p: &&Node| on.as_ref().is_some_and(|on| *p == on || p.all("rdf:type").any(|c| c == *on));
            let meant =
                wanted.iter().chain(offered.iter().map(|(property, _)| property)).find(is_meant).cloned();
            if let Some((property, comparisons)) = meant.zip(comparisons(&filter)) {
                self.unapplied.retain(|other| *other != filter);
                wanted.push(property.clone());
                tests.extend(comparisons.into_iter().map(|comparison| (property.clone(), comparison)));
            }
        }
        let mut conditions = Vec::new();
        for property in &wanted {
            let observer =
                offered.iter().find(|(other, _)| other == property).map_or(&service, |pair| &pair.1);
            let mut own: Vec<_> =
                tests.iter().filter(|test| test.0 == *property).map(|test| &test.1).collect();
            own.sort();
            for signal in signals(property, observer)? {
                let test =
                    |(sign, limit): &&(Binary, Expr)| Expr::binary(*sign, signal.clone(), limit.clone());
                let all = own.iter().map(test).reduce(|left, right| Expr::binary(Binary::And, left, right));
                conditions.push(Pattern::Condition(Condition::new(all.unwrap_or(signal))));
            }
        }
        conditions.sort();
        conditions.dedup();
        self.nodes += conditions.len();
        if conditions.is_empty() {
            let cause = format!("nothing says what the leaf {service} of its pattern observes");
            return Err(Flaw::new(cause, "describe that service, with ssn:observes")
                .about(&service)
                .waiting());
        }
        Ok(conditions)
    }
}

fn signals(property: &Node, observer: &Node) -> Result<Vec<Expr>, Flaw> {
    let name = observed::property_name(property)?;
    let signal = |node: &Node| {
        let feature = match feature::place(node)? {
            Some(place) => Feature::At { place: place.into(), metres: None },
            None => Feature::Named(observed::named_feature(node)?),
        };
        Ok(Expr::Signal(Signal { property: name.clone(), feature, unit: None }))
    };
    observed::features(property, observer)
        .map_err(|flaw| flaw.about(property).waiting())?
        .iter()
        .map(signal)
        .collect()
}

/// None unless all of the filter is understood.
fn comparisons(filter: &Node) -> Option<Vec<(Binary, Expr)>> {
    let mut found = Vec::new();
    for expression in filter.all("ces:hasExpression") {
        for key in expression.keys().iter().filter(|key| *key != "rdf:type") {
            let (_, sign) = COMPARISONS.iter().find(|(known, _)| known == key)?;
            for limit in expression.all(key) {
                let word = || Some(Expr::Constant(Value::Text(limit.text()?.to_owned().into())));
                found.push((*sign, value::number(&limit).ok().map(Expr::number).or_else(word)?));
            }
        }
    }
    (1..=MAX_DEPTH).contains(&found.len()).then_some(found)
}

fn operands<'a>(node: &Node<'a>) -> Result<Vec<Node<'a>>, Flaw> {
    let keys = node.keys();
    let mut numbered: Vec<(u64, _)> =
        keys.iter().filter_map(|key| Some((key.strip_prefix("rdf:_")?.parse().ok()?, key))).collect();
    numbered.sort();
    let listed = numbered.into_iter().filter_map(|(_, key)| node.one(key).transpose());
    listed.chain(node.all("ces:hasSubPattern").map(Ok)).collect()
}

fn cardinality(node: &Node) -> Result<u32, Flaw> {
    let count = |node: &Node| node.text().and_then(|text| text.trim().parse().ok()).ok_or("a whole number");
    (node.get("ces:hasCardinality", count)?)
        .ok_or_else(|| Flaw::new("a ces:Repetition does not say how often", "add ces:hasCardinality"))
}

/// A bare number counts seconds, as ACEIS's default does.
fn window(node: &Node) -> Result<Option<Duration>, Flaw> {
    let Some(given) = node.one("ces:hasWindow")? else { return Ok(None) };
    let quantity = Quantity::read(&given)?;
    let seconds = value::number(&quantity.value).ok().filter(|_| quantity.unit.is_none());
    if seconds.is_some() {
        node.warn("a ces:hasWindow without a unit is taken to count seconds".into());
    }
    match quantity.milliseconds().or(seconds.map(|seconds| seconds * 1_000.0)) {
        Some(length) if length >= 0.0 => Ok(Some(Duration(length.round() as i64))),
        _ => Err(node.misfit("ces:hasWindow", &quantity.value, "a duration such as \"PT5M\"^^xsd:duration")),
    }
}

fn joined(mut parts: Vec<Pattern>) -> Pattern {
    match parts.len() {
        1 => parts.remove(0),
        _ => Pattern::Operation(Operation::new(Operator::All, parts, None)),
    }
}

/// To the outermost operators that join events and stand under no window.
fn give_default_window(pattern: &mut Pattern) {
    match pattern {
        Pattern::Operation(operation) if operation.within.is_none() && operation.joins() => {
            operation.within = Some(DEFAULT_WINDOW);
        }
        Pattern::Operation(operation) if operation.within.is_none() => {
            operation.operands.iter_mut().for_each(|operand| give_default_window(&mut operand.pattern));
        }
        _ => {}
    }
}
