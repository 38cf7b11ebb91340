//! Which triples make up a service's description: to replace it, remove it or show it.

use eventloom_model::Metric;
use indexmap::IndexSet;
use oxigraph::model::{NamedOrBlankNode, Quad};
use rustc_hash::FxHashSet;

use crate::aliases::key;
use crate::index::Index;
use crate::read::{self, metric_key};
use crate::syntax::Document;
use crate::terms;
use crate::view::{View, as_subject};
use crate::walk::Walk;

/// Edges to nodes that exist only for their service. Blank nodes always do.
const PARTS: [&str; 6] = [
    "owls:presents",
    "owls:supports",
    "ces:hasPhysicalEventSource",
    "ces:hasPattern",
    "ces:hasNFP",
    "rdf:value",
];
/// A place is given whole, so any of these replaces all of them.
const PLACE: [&str; 8] = [
    "geo:lat",
    "geo:long",
    "el:endLatitude",
    "el:endLongitude",
    "geo:location",
    "sao:beginsAtLocation",
    "sao:endsAtLocation",
    "gsp:asWKT",
];
/// Besides the metrics, these are given whole, so that a new value replaces the old.
const SINGLE: [&str; 13] = [
    "el:field",
    "el:formula",
    "el:constant",
    "el:name",
    "el:unit",
    "el:period",
    "el:silentAfter",
    "el:timeField",
    "el:timeFormat",
    "el:zone",
    "el:dateOrder",
    "el:decimalMark",
    "rdf:value",
];
/// Edges from a service to what it shares with others.
const SHARED: [&str; 4] = ["el:observes", "el:feature", "ssn:isPropertyOf", "sosa:isHostedBy"];

fn key_of(triple: &Quad) -> std::borrow::Cow<'static, str> {
    key(triple.predicate.as_str())
}

fn is_metric(key: &str) -> bool {
    Metric::ALL.into_iter().any(|metric| metric_key(metric) == key)
}

fn part(triple: &Quad) -> Option<NamedOrBlankNode> {
    as_subject(&triple.object).filter(|object| {
        object.is_blank_node() || PARTS.contains(&&*key_of(triple)) || is_metric(&key_of(triple))
    })
}

/// Where the triples of a part that has come loose are removed.
#[derive(Clone, Copy, PartialEq)]
enum Lookback {
    AllGraphs,
    /// Only in the graph that referred to it: a change to one graph leaves the others alone.
    SameGraph,
}

/// Removes quads, and then the parts that nothing refers to any more, except those to `keep`.
fn cut(draft: &mut View, mut quads: Vec<Quad>, reach: Lookback, keep: impl Fn(&NamedOrBlankNode) -> bool) {
    while !quads.is_empty() {
        let within = |quad: &Quad| (reach == Lookback::SameGraph).then(|| quad.graph_name.clone());
        let parts: IndexSet<_> = quads.iter().filter_map(|quad| Some((part(quad)?, within(quad)))).collect();
        quads.into_iter().for_each(|quad| draft.set(quad, false));
        let loose = parts.iter().filter(|(part, _)| !keep(part) && !draft.is_object(part));
        quads = loose
            .flat_map(|(part, graph)| {
                draft.quads(Some(part.as_ref()), None, None, graph.as_ref().map(Into::into))
            })
            .collect();
    }
}

pub fn remove(draft: &mut View, index: &Index, service: &NamedOrBlankNode) {
    cut(draft, draft.about(service), Lookback::AllGraphs, |part| index.is_service(part));
}

pub fn forget_feature(draft: &mut View, feature: &str) {
    let mut facts = draft.about(&terms::node("name", feature).into());
    facts.retain(|triple| PLACE.iter().chain(&["el:class", "el:sameAs"]).any(|key| *key == key_of(triple)));
    cut(draft, facts, Lookback::AllGraphs, |_| false);
}

/// After an update: removes the blank nodes that it cut loose, and the parts of what it deleted whole.
pub fn tidy(draft: &mut View, earlier: &View, index: &Index) {
    let changes = draft.changes_since(earlier).into_iter();
    let mut removed: Vec<_> = changes.filter(|(_, added)| !added).map(|(triple, _)| triple.clone()).collect();
    let mut gone: FxHashSet<_> = removed.iter().map(|triple| triple.subject.clone()).collect();
    gone.retain(|subject| !draft.is_subject(subject));
    removed.retain(|triple| triple.object.is_blank_node() || gone.contains(&triple.subject));
    cut(draft, removed, Lookback::SameGraph, |part| index.is_service(part));
}

/// Takes the requests out of a document, with their leaves, which only pose as services.
pub fn drop_requests(document: &mut Document) {
    let walk = Walk::new(&document.triples);
    let (mut rest, mut nodes) = (walk.instances("ces:EventRequest"), IndexSet::new());
    for request in &rest {
        (document.warnings)
            .push(format!("{request} is a request: neither it nor its leaves are registered as services"));
    }
    while let Some(node) = rest.pop() {
        if node.subject().is_some_and(|subject| nodes.insert(subject)) {
            let leads_on = |key: &str| {
                key.starts_with("rdf:_")
                    || PARTS.contains(&key)
                    || ["ces:hasService", "ces:hasSubPattern"].contains(&key)
            };
            rest.extend(node.keys().iter().filter(|key| leads_on(key)).flat_map(|key| node.all(key)));
        }
    }
    let triples = nodes.iter().flat_map(|node| document.triples.about(node)).collect();
    cut(&mut document.triples, triples, Lookback::AllGraphs, |_| false);
}

/// Adds a document's triples, in place of what they say again.
pub fn merge(draft: &mut View, index: &Index, document: &View) {
    let subjects: IndexSet<_> = document.added().map(|triple| &triple.subject).collect();
    let walk = Walk::new(document);
    let mut old = Vec::new();
    for triple in document.added().filter(|triple| key_of(triple) == "el:id") {
        let id = walk.node(triple.object.clone()).name();
        old.extend(id.and_then(|id| index.node(&id)).map(|node| draft.about(node)).unwrap_or_default());
    }
    let mut properties = Vec::new();
    for subject in subjects {
        let known = draft.about(subject);
        if known.is_empty() {
            continue;
        }
        let node = walk.node(subject.clone());
        if read::poses_as_service(&node) {
            old.extend(known);
            continue;
        }
        let gives_place = PLACE.iter().any(|key| node.has(key));
        if node.has("ssn:isPropertyOf") {
            properties.push(subject);
        }
        old.extend(known.into_iter().filter(|triple| {
            let key = &*key_of(triple);
            let is_given = (gives_place && PLACE.contains(&key))
                || ((SINGLE.contains(&key) || is_metric(key)) && node.has(key));
            // Another graph may keep a value with which the document agrees.
            let (predicate, object) = (triple.predicate.as_ref(), triple.object.as_ref());
            let agrees =
                || document.quads(Some(subject.as_ref()), Some(predicate), Some(object), None).next();
            is_given && !(object.is_literal() && agrees().is_some())
        }));
    }
    // A part that the document refers to without describing it is described elsewhere.
    cut(draft, old, Lookback::AllGraphs, |part| {
        index.is_service(part) || (document.is_object(part) && !document.is_subject(part))
    });
    // A property that no other service observes may move to another feature, or change its class.
    properties.retain(|property| document.is_object(property) && !draft.is_object(property));
    let mut moved: Vec<_> = properties.into_iter().flat_map(|property| draft.about(property)).collect();
    moved.retain(|triple| walk.node(triple.subject.clone()).has(&key_of(triple)));
    cut(draft, moved, Lookback::AllGraphs, |_| false);
    document.added().for_each(|triple| draft.set(triple.clone(), true));
}

/// A service's quads, with those of its properties and features, and with no mention of a hidden node.
pub fn description(
    view: &View,
    index: &Index,
    id: &str,
    is_hidden: impl Fn(&NamedOrBlankNode) -> bool,
) -> Vec<Quad> {
    let observed = index.service(id).map_or(&[][..], |service| service.observed());
    let features: Vec<NamedOrBlankNode> =
        observed.iter().map(|one| terms::node("name", &one.feature).into()).collect();
    let mut nodes: IndexSet<_> = index.node(id).into_iter().chain(&features).cloned().collect();
    nodes.retain(|node| !is_hidden(node));
    let (mut found, mut next) = (Vec::new(), 0);
    let ours: FxHashSet<_> = features.iter().collect();
    while let Some(node) = nodes.get_index(next) {
        let mut triples = view.about(node);
        triples.retain(|triple| !as_subject(&triple.object).is_some_and(|object| is_hidden(&object)));
        // A property that many features have would bring in the whole city.
        triples.retain(|triple| {
            key_of(triple) != "ssn:isPropertyOf"
                || as_subject(&triple.object).is_none_or(|f| f.is_blank_node() || ours.contains(&f))
        });
        triples.sort_by_cached_key(|triple| (key_of(triple) != "rdf:type", triple.to_string()));
        for triple in &triples {
            let leads_on = SHARED.contains(&&*key_of(triple)) || PLACE.contains(&&*key_of(triple));
            nodes.extend(part(triple).or_else(|| as_subject(&triple.object).filter(|_| leads_on)));
        }
        found.extend(triples);
        next += 1;
    }
    found
}
