//! Requests and plans as CES, in Turtle that people can read.
//!
//! CES has no words for thresholds on aggregates, absence, labels and much else. So the tree gives
//! the outline, `el:text` what each part means, and `el:request` or `el:pattern` the exact whole.

use eventloom_model::{
    Bound, Circuit, Feature, Metrics, Name, Operation, Operator, Pattern, Quality, Request, Role, ServiceId,
    Signal,
};
use oxigraph::model::Literal;

use crate::read::CES_METRICS;
use crate::secrets;
use crate::terms::{self, PREFIXES};

const USED_PREFIXES: [&str; 9] = ["el", "rdf", "xsd", "geo", "oldssn", "ces", "owls", "owlssp", "emvo"];

/// CES Turtle that [`crate::read_requests`] reads back as the same request.
pub fn write_request(request: &Request) -> String {
    let mut profile = vec![format!("ces:hasPattern {}", block(&of_pattern(&request.pattern)))];
    profile.extend(demands(request));
    let head = vec!["a ces:EventRequest".into(), exact_request(request)];
    document(&terms::mint("request", &request.name).to_string(), head, profile)
}

/// CES Turtle that loads as a complex service with this pattern and quality, and reads as the request.
/// `pattern` is that of the instance: it has no variable. The members are named, not described.
pub fn write_plan(
    request: &Request,
    key: Option<&str>,
    pattern: &Pattern,
    circuit: &Circuit,
    name_of: impl Fn(ServiceId) -> Name,
    quality: &Quality,
) -> String {
    let mut head = vec![
        "a ces:ComplexEventService, ces:CompositionPlan".into(),
        format!("el:pattern {}", quoted(pattern)),
        exact_request(request),
    ];
    head.extend(key.map(|key| format!("el:key {}", terms::name(key))));
    let mut profile = vec![format!("ces:hasPattern {}", block(&of_circuit(circuit, &name_of)))];
    for (metric, (class, _)) in CES_METRICS.iter() {
        let value = format!("owlssp:sParameter [ emvo:hasQuantityValue {} ]", number(quality[metric]));
        profile.push(format!("ces:has{class} [ a ces:{class} ; {value} ]"));
    }
    profile.extend(demands(request));
    let name = key.map_or_else(|| request.name.to_string(), |key| format!("{}@{key}", request.name));
    document(&terms::mint("plan", &name).to_string(), head, profile)
}

fn document(subject: &str, mut head: Vec<String>, mut profile: Vec<String>) -> String {
    let prefixes = PREFIXES.iter().filter(|(prefix, _)| USED_PREFIXES.contains(prefix));
    let prefixes: String = prefixes.map(|(prefix, iri)| format!("@prefix {prefix}: <{iri}> .\n")).collect();
    profile.insert(0, "a ces:EventProfile".into());
    head.push(format!("owls:presents {}", block(&profile)));
    secrets::strip(&format!("{prefixes}\n{subject}\n{} .\n", indented(&head))).into()
}

fn indented(statements: &[String]) -> String {
    format!("  {}", statements.join(" ;\n").replace('\n', "\n  "))
}

fn block(statements: &[String]) -> String {
    format!("[\n{}\n]", indented(statements))
}

fn quoted(text: impl ToString) -> String {
    Literal::from(text.to_string()).to_string()
}

fn number(value: f64) -> String {
    format!("\"{value}\"^^xsd:double")
}

/// Without the bounds and weights, which CES can say, so that editing those has its effect.
fn exact_request(request: &Request) -> String {
    let rest = Request { bounds: Vec::new(), weights: Metrics::default(), ..request.unwritten() };
    format!("el:request {}", quoted(rest))
}

fn demands(request: &Request) -> Vec<String> {
    let constraint = |bound: &Bound| {
        let sign = if bound.metric.higher_is_better() { "greaterThan" } else { "lessThan" };
        let mut statements = vec![
            "a ces:NFPConstraint".into(),
            format!("ces:onProperty ces:{}", CES_METRICS[bound.metric].0),
            format!("ces:hasExpression [ emvo:{sign} {} ]", number(bound.limit)),
        ];
        statements.extend(bound.strict.then(|| "el:strict true".into()));
        format!("ces:hasConstraint {}", block(&statements))
    };
    let mut statements: Vec<String> = request.bounds.iter().map(constraint).collect();
    let mut preference = vec!["a ces:QosWeightPreference".into()];
    let weighed = request.weights.iter().filter(|(_, weight)| **weight > 0.0);
    preference
        .extend(weighed.map(|(metric, weight)| format!("{} {}", CES_METRICS[metric].1, number(*weight))));
    statements.extend((preference.len() > 1).then(|| format!("ces:hasPreference {}", block(&preference))));
    statements
}

fn of_pattern(pattern: &Pattern) -> Vec<String> {
    match pattern {
        Pattern::Operation(operation) => of_operation(operation, of_pattern),
        Pattern::Condition(condition) => {
            let mut placeholder = vec!["a ces:PrimitiveEventService".into()];
            placeholder
                .extend(condition.signals().iter().map(|s| format!("oldssn:observes {}", property(s))));
            let mut statements = service_node(&block(&placeholder));
            statements.push(format!("el:text {}", quoted(pattern)));
            statements
        }
    }
}

fn of_circuit(circuit: &Circuit, name_of: &impl Fn(ServiceId) -> Name) -> Vec<String> {
    let member = |service| service_node(&terms::node("service", &name_of(service)).to_string());
    let (mut statements, text) = match circuit {
        Circuit::Operation(operation) => return of_operation(operation, |part| of_circuit(part, name_of)),
        Circuit::Member(complex) => (member(complex.service), quoted(&complex.covers)),
        Circuit::Condition(condition, feeds) => {
            let node = |feed: &eventloom_model::Feed| {
                let selection =
                    ["a ces:Selection".into(), format!("ces:selectedProperty {}", property(&feed.signal))];
                [member(feed.service), vec![format!("ces:hasSelection {}", block(&selection))]].concat()
            };
            let statements = match &feeds[..] {
                [feed] => node(feed),
                _ => bag("Or", feeds.iter().map(node)),
            };
            (statements, quoted(condition))
        }
    };
    statements.push(format!("el:text {text}"));
    statements
}

fn service_node(service: &str) -> Vec<String> {
    vec!["a ces:ServiceNode".into(), format!("ces:hasService {service}")]
}

fn bag(class: &str, operands: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let numbered = (1..).zip(operands).map(|(number, operand)| format!("rdf:_{number} {}", block(&operand)));
    std::iter::once(format!("a rdf:Bag, ces:{class}")).chain(numbered).collect()
}

fn of_operation<P>(operation: &Operation<P>, of_part: impl Fn(&P) -> Vec<String>) -> Vec<String> {
    let class = match operation.operator {
        Operator::All => "And",
        Operator::Any => "Or",
        Operator::Seq => "Sequence",
        Operator::Repeat(_) => "Repetition",
        Operator::AtLeast(_) => "EventPattern",
    };
    let operands = operation.operands.iter().map(|operand| match operand.role {
        Role::Present => of_part(&operand.pattern),
        // Not a step that another reader could take for one that must happen.
        role => vec![
            "a ces:EventPattern".into(),
            format!("el:text {}", quoted(role.around("..."))),
            format!("ces:hasSubPattern {}", block(&of_part(&operand.pattern))),
        ],
    });
    let mut statements = bag(class, operands);
    if let Operator::Repeat(count) = operation.operator {
        statements.push(format!("ces:hasCardinality {count}"));
    }
    statements.extend(operation.within.map(|window| {
        let seconds = window.0 as f64 / 1_000.0;
        format!("ces:hasWindow [ a ces:SlidingWindow ; rdf:value \"PT{seconds}S\"^^xsd:duration ]")
    }));
    if operation.filter.is_some() || class == "EventPattern" {
        statements.push(format!("el:text {}", quoted(operation.around("..."))));
    }
    statements
}

/// It says nothing about a named feature, so that loading it changes no description.
fn property(signal: &Signal) -> String {
    let name = terms::name(&signal.property);
    let kind = if name.is_literal() { "el:property" } else { "a" };
    let feature = match &signal.feature {
        Feature::Named(name) => terms::name(name).to_string(),
        Feature::At { place, metres: None } => {
            let end = (place.end.iter()).map(|end| {
                format!(" ; el:endLatitude {:e} ; el:endLongitude {:e}", end.latitude.0, end.longitude.0)
            });
            let start = place.start;
            format!(
                "[ geo:lat {:e} ; geo:long {:e}{} ]",
                start.latitude.0,
                start.longitude.0,
                end.collect::<String>()
            )
        }
        other => format!("[ el:text {} ]", quoted(other)),
    };
    format!("[ {kind} {name} ; oldssn:isPropertyOf {feature} ]")
}
