//! Converts (*lifts*) readings to RDF observations, and matches to RDF nodes.

use std::rc::Rc;

use eventloom_model::{
    Content, Item, Marked, Name, Observed, Shape, Signal, Timestamp, VALUE_PREFIX, Value, local_name,
    offered_request,
};
use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, NamedNode, Term};
use rustc_hash::FxHashMap;

use super::dialect::{Dialect, Fact};
use super::nodes::{Atom, LIFTED, Node};
use super::recent::Recent;
use crate::read::observed_nodes;
use crate::registry::Snapshot;
use crate::terms::{self, EL, canonical, escaped};
use crate::walk::Walk;

/// What all the items of one column have in common.
struct Origin {
    service: String,
    column: String,
    facts: Vec<(Fact, Atom)>,
}

/// A cache of lifted items, valid for one state of the registry. An item is lifted once, however many windows and
/// queries see it.
#[derive(Default)]
pub struct Lifter {
    origins: FxHashMap<(Name, Signal, Option<usize>), Origin>,
    pub lifted: Recent<(Shape, Shape), Rc<[Rc<Node>]>>,
}

impl Lifter {
    pub fn lift(&mut self, snapshot: &Snapshot, dialect: &Dialect, marked: &Marked) -> Rc<[Rc<Node>]> {
        let key = (marked.shape, dialect.shape);
        self.lifted.get(&key).unwrap_or_else(|| {
            let item = &marked.item;
            let column = if let Content::Value { column, .. } = item.content { column } else { None };
            let origin = self.origins.entry((item.service.clone(), item.signal.clone(), column));
            let nodes = nodes(origin.or_insert_with(|| Origin::of(snapshot, item, column)), dialect, item);
            let nodes: Rc<[_]> = nodes.into_iter().map(Rc::new).collect();
            self.lifted.put(key, nodes.clone(), 1);
            nodes
        })
    }
}

impl Origin {
    fn of(snapshot: &Snapshot, item: &Item, column: Option<usize>) -> Self {
        let (node, signal) = (snapshot.index.node(&item.service), &item.signal);
        let sensor: Term = match (node, offered_request(&item.service)) {
            (Some(node), _) => node.clone().into(),
            (None, Some((request, key))) => {
                let key = key.map(|key| format!("/{}", escaped(key, "/"))).unwrap_or_default();
                NamedNode::new_unchecked(format!("{EL}request:{}{key}", escaped(&request, ""))).into()
            }
            (None, None) => terms::node("service", &item.service).into(),
        };
        let (service, mut facts) = (escaped(&item.service, ":/"), vec![(Fact::Sensor, Atom::new(sensor))]);
        let Some(feature) = signal.feature.name() else {
            return Self { service, column: "match".into(), facts };
        };
        let all = snapshot.index.service(&item.service).map_or(&[][..], |service| service.observed());
        let is_namesake =
            |observed: &&Observed| local_name(&observed.property) == local_name(&signal.property);
        let only = || all.first().filter(|_| all.len() == 1);
        let observed =
            column.map_or_else(|| all.iter().find(is_namesake).or_else(only), |column| all.get(column));
        let described = node.zip(observed).and_then(|(node, observed)| {
            observed_nodes(&Walk::new(&snapshot.view).node(node.clone()), observed)
        });
        let (own_property, own_feature) = described.unwrap_or_default();
        let names =
            observed.map_or((&signal.property, feature), |observed| (&observed.property, &observed.feature));
        let term =
            |own: Option<Term>, name| Atom::new(own.unwrap_or_else(|| terms::node("name", name).into()));
        facts.extend([
            (Fact::Property, term(own_property, names.0)),
            (Fact::Feature, term(own_feature, names.1)),
            (Fact::PropertyName, Atom::new(Literal::from(local_name(&signal.property)))),
            (Fact::FeatureName, Atom::new(Literal::from(local_name(feature)))),
        ]);
        let name = escaped(local_name(&signal.property), "");
        let column = match column.filter(|_| all.iter().filter(is_namesake).count() > 1) {
            Some(column) => format!("{name}~{column}"),
            None => name,
        };
        Self { service, column, facts }
    }
}

pub fn date_time(time: Timestamp) -> Term {
    canonical(Literal::new_typed_literal(time.to_string(), xsd::DATE_TIME).into())
}

/// Numbers are doubles, so that a query calculates as a pattern does.
fn literal(value: &Value) -> Option<Atom> {
    Some(Atom::new(match value {
        Value::Unknown => return None,
        Value::Bool(truth) => Literal::from(*truth).into(),
        Value::Number(number) => canonical(Literal::from(number.0).into()),
        Value::Text(text) => Literal::from(text.as_str()).into(),
    }))
}

/// `56.15,10.2`, or `POINT(10.2 56.15)`. Latitude first.
fn place(value: &Value) -> Option<[f64; 2]> {
    let Value::Text(text) = value else { return None };
    let point =
        || text.strip_prefix("POINT")?.trim().strip_prefix('(')?.strip_suffix(')')?.trim().split_once(' ');
    let (north, east) = text.split_once(',').or_else(|| point().map(|(east, north)| (north, east)))?;
    let degrees =
        |text: &str, most: f64| text.trim().parse().ok().filter(|degrees: &f64| degrees.abs() <= most);
    Some([degrees(north, 90.0)?, degrees(east, 180.0)?])
}

fn nodes(origin: &Origin, dialect: &Dialect, item: &Item) -> Vec<Node> {
    let (Origin { service, column, .. }, millis, arrival) = (origin, item.time.0, item.arrival);
    let iri = format!("{LIFTED}{service}:{column}:{millis}:{arrival}");
    let mut facts = origin.facts.clone();
    facts.extend([
        (Fact::Time, Atom::new(date_time(item.time))),
        (Fact::Millis, Atom::new(Literal::from(millis))),
        (Fact::Arrival, Atom::new(Literal::from(i64::from(arrival)))),
    ]);
    let value = match &item.content {
        Content::Value { value, .. } => value,
        Content::Match { start, values } => {
            facts.push((Fact::Start, Atom::new(date_time(*start))));
            facts.push((Fact::StartMillis, Atom::new(Literal::from(start.0))));
            let mut node = dialect.node(Atom::iri(iri), std::slice::from_ref(&dialect.of_match), &facts);
            let said = |(name, value): &(Name, Value)| {
                Some((Atom::iri(format!("{VALUE_PREFIX}{name}")), literal(value)?))
            };
            node.says.extend(values.iter().filter_map(said));
            return vec![node];
        }
    };
    let place = place(value).map(|degrees| {
        let both = [Fact::Latitude, Fact::Longitude].into_iter().zip(degrees);
        let facts: Vec<_> =
            both.filter_map(|(fact, angle)| Some((fact, literal(&Value::number(angle))?))).collect();
        dialect.node(Atom::iri(format!("{iri}:place")), &[], &facts)
    });
    facts.push((Fact::Reading, Atom::iri(format!("{EL}reading:{service}:{millis}:{arrival}"))));
    // Of two facts of a kind, the first counts.
    facts.extend(
        place.iter().flat_map(|place| [Fact::Place, Fact::Value].map(|fact| (fact, place.subject.clone()))),
    );
    facts
        .extend(literal(value).into_iter().flat_map(|own| [(Fact::Simple, own.clone()), (Fact::Value, own)]));
    [dialect.node(Atom::iri(iri), &dialect.classes, &facts)].into_iter().chain(place).collect()
}
