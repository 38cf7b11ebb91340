//! Streams that are asked for by name: a service, or the matches of a request.

use std::sync::Arc;

use eventloom_model::{
    EVERYTHING, Expr, Extent, Feature, Name, Pattern, ServiceId, Signal, Window, composed, is_iri,
    local_name, offer_id,
};

use crate::catalog::{Catalog, FIRST_REQUEST_RANK};
use crate::diagnosis::{ALIKE, similarity};
use crate::refusal::Reason;

const SERVICE_PREFIX: &str = "urn:eventloom:service:";

fn refuse(name: &str, why: impl Into<String>) -> Reason {
    Reason::Stream { name: name.into(), why: why.into() }
}

/// Undoes the escapes of an IRI that was made up for a plain name.
fn unescaped(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    while let Some((&first, after)) = rest.split_first() {
        let code = after.get(..2).and_then(|code| u8::from_str_radix(str::from_utf8(code).ok()?, 16).ok());
        let code = code.filter(|_| first == b'%');
        bytes.push(code.unwrap_or(first));
        rest = &after[if code.is_some() { 2 } else { 0 }..];
    }
    String::from_utf8_lossy(&bytes).into()
}

/// What the name of a stream stands for.
pub(crate) enum Named {
    Service(ServiceId),
    /// `NAME` or `NAME/KEY`, whether or not such a request runs.
    Request(String),
    Nothing,
}

/// The local name that a service must have for this stream to be its own.
pub(crate) fn service_name(stream: &str) -> String {
    let id = stream.strip_prefix(SERVICE_PREFIX).map_or_else(|| stream.to_owned(), unescaped);
    local_name(&id).to_owned()
}

/// The reason for reading a value that is not among the `known`.
pub(crate) fn no_value(stream: &str, value: &str, known: &[Name]) -> Reason {
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    refuse(stream, format!("has no value named {value}. It has {known}."))
}

/// Resolves a stream's name. A service takes precedence over a request of the same name.
pub(crate) fn stream_named(catalog: &Catalog, name: &str) -> Named {
    if let Some(request) = name.strip_prefix("urn:eventloom:request:") {
        return Named::Request(unescaped(request));
    }
    if let Some(id) = name.strip_prefix(SERVICE_PREFIX) {
        return catalog.find(&unescaped(id)).map_or(Named::Nothing, Named::Service);
    }
    let plain = || catalog.find(local_name(name)).filter(|id| !is_iri(&catalog.entry(*id).id));
    catalog.find(name).or_else(plain).map_or_else(|| Named::Request(local_name(name).into()), Named::Service)
}

/// A service, or else each instance of a request.
fn streams_named(catalog: &Catalog, name: &str) -> Vec<ServiceId> {
    match stream_named(catalog, name) {
        Named::Service(id) => vec![id],
        Named::Request(name) => instances_named(catalog, &name),
        Named::Nothing => Vec::new(),
    }
}

/// Those of the request of that name, or else the one that is called `NAME/KEY`.
fn instances_named(catalog: &Catalog, name: &str) -> Vec<ServiceId> {
    let one = |request, key| catalog.outputs.get(&*offer_id(request, key)).map(|provider| provider.service);
    let keyed = offer_id(name, Some(""));
    let own = catalog.outputs.range(Name::from(&*keyed)..).take_while(|(id, _)| id.starts_with(&keyed));
    let mut found: Vec<_> = own.map(|(_, provider)| provider.service).chain(one(name, None)).collect();
    if found.is_empty() {
        found.extend(name.match_indices('/').find_map(|(at, _)| one(&name[..at], Some(&name[at + 1..]))));
    }
    found
}

/// The signals that a property of a stream stands for.
pub(crate) fn resolve_stream(catalog: &Catalog, name: &str, signal: &Signal) -> Result<Vec<Signal>, Reason> {
    let streams = streams_named(catalog, name);
    if streams.is_empty() {
        let likely = catalog.memos.likely_services.get_or(&name.into(), || {
            let ids = catalog.services().map(|(_, service)| (similarity(name, &service.id), &service.id));
            let nearest = ids.filter(|(alike, _)| *alike >= ALIKE).max_by(|a, b| a.0.total_cmp(&b.0));
            nearest.map(|(_, id)| id.clone())
        });
        let guess = likely.map(|id| format!(" Did you mean {id}?")).unwrap_or_default();
        return Err(refuse(
            name,
            format!("is neither a service nor a request that was started earlier.{guess}"),
        ));
    }
    let mut found = Vec::new();
    for id in streams {
        found.extend(match &catalog.entry(id).pattern {
            Some(pattern) => vec![matches_of(catalog, id, pattern, signal)?],
            None => columns_of(catalog, id, signal)?,
        });
    }
    Ok(found)
}

fn matches_of(
    catalog: &Catalog,
    id: ServiceId,
    pattern: &Pattern,
    signal: &Signal,
) -> Result<Signal, Reason> {
    let service = catalog.entry(id).id.clone();
    let values = pattern.values();
    // A query's variables stay as SPARQL has them.
    let value = values.iter().find(|value| **value == signal.property || composed(value) == *signal.property);
    if *signal.property != *EVERYTHING && value.is_none() {
        return Err(no_value(&service, &signal.property, &values));
    }
    if signal.unit.is_some() {
        return Err(refuse(&service, "gives values that have no unit. Leave the unit out."));
    }
    Ok(Signal {
        property: value.unwrap_or(&signal.property).clone(),
        feature: Feature::Matches { service, pattern: Arc::new(pattern.clone()) },
        unit: None,
    })
}

pub(crate) fn columns_of(catalog: &Catalog, id: ServiceId, signal: &Signal) -> Result<Vec<Signal>, Reason> {
    let (entry, wanted) = (catalog.entry(id), catalog.names.terms.resolve(&signal.property));
    let observed = entry.service.as_ref().map_or(&[][..], |service| service.observed());
    let columns = observed.iter().enumerate().filter(|(_, observed)| {
        *signal.property == *EVERYTHING || catalog.names.with_wider(&observed.property).contains(&wanted)
    });
    let fixed: Vec<Signal> = columns
        .map(|(column, observed)| {
            let (service, feature) = (entry.id.clone(), catalog.names.features.resolve(&observed.feature));
            Signal {
                property: catalog.names.terms.resolve(&observed.property),
                feature: Feature::Fixed { service, feature, column },
                unit: signal.unit.clone().or_else(|| observed.unit.clone()),
            }
        })
        .collect();
    if fixed.is_empty() {
        let known: Vec<&str> = observed.iter().map(|observed| local_name(&observed.property)).collect();
        let why = format!("does not observe {}. It has {}.", signal.property, known.join(", "));
        return Err(refuse(&entry.id, why));
    }
    Ok(fixed)
}

/// Checks that a request reads only earlier ones, so that none can come to depend on itself.
pub(crate) fn check_seniority(catalog: &Catalog, signal: &Signal, seniority: u32) -> Result<(), Reason> {
    let is_junior = |id: ServiceId| catalog.summaries[id.index()].rank >= FIRST_REQUEST_RANK + seniority;
    match (&signal.feature, catalog.providers_of(signal)) {
        (Feature::Matches { service, .. }, [provider]) if is_junior(provider.service) => Err(refuse(
            service,
            "was not started before this request. Remove this request, and start it again.",
        )),
        _ => Ok(()),
    }
}

/// The services that the requests which a pattern reads could depend on.
pub(crate) fn upstream(catalog: &Catalog, pattern: &Pattern, found: &mut Vec<ServiceId>) {
    for signal in pattern.signals() {
        let Feature::Matches { pattern, .. } = &signal.feature else { continue };
        for provider in catalog.providers_of(signal) {
            let Some(circuit) = &catalog.entry(provider.service).circuit else { continue };
            found.extend(circuit.sources());
            found.extend(pattern.signals().flat_map(|inner| catalog.providers_of(inner)).map(|p| p.service));
            upstream(catalog, pattern, found);
        }
    }
}

/// Refuses terms that reach back over a number of matches, since matches are recovered from the log by time and not by
/// count.
pub(crate) fn check_counts(term: &Expr) -> Result<(), Reason> {
    let counted: Vec<&Signal> = match term {
        Expr::Prev(signal, _) => vec![signal],
        Expr::Aggregate(aggregate)
            if aggregate.function.is_paired()
                || aggregate.function.reads_rises()
                || matches!(aggregate.window, Window::Last(_) | Window::Blocks(_)) =>
        {
            aggregate.signals.iter().collect()
        }
        Expr::Query(query) => (query.windows.iter())
            .filter(|window| matches!(window.extent, Extent::Rows { .. }))
            .flat_map(|window| window.signals.iter().map(|place| &query.signals[*place]))
            .collect(),
        _ => Vec::new(),
    };
    counted.into_iter().try_for_each(|signal| match &signal.feature {
        Feature::Matches { service, .. } => Err(refuse(
            service,
            "gives matches, which cannot be used in a window of N readings, paired with another signal or \
             read as a counter. Use a window of time.",
        )),
        _ => Ok(()),
    })
}
