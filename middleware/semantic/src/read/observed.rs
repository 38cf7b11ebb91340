//! Which property of which feature a service observes, in our words, in ACEIS's or in SOSA's.

use eventloom_model::{Name, Observed, Unit, Validity, local_name};
use oxigraph::model::Term;

use super::feature::{self, feature_name, specific_classes};
use super::{Flaw, mapping, value};
use crate::walk::Node;

/// The terms that belong on what is observed, and not on its service.
pub const KEYS: [&str; 10] = [
    "el:property",
    "el:field",
    "el:formula",
    "el:unit",
    "el:min",
    "el:max",
    "el:fault",
    "el:stuck",
    "el:tolerance",
    "el:calibrate",
];

/// The nodes of what a service observes, itself or through its physical sources, each with its observer.
pub fn properties<'a>(service: &Node<'a>) -> Vec<(Node<'a>, Node<'a>)> {
    let mut found = Vec::new();
    for observer in std::iter::once(service.clone()).chain(service.all("ces:hasPhysicalEventSource")) {
        let properties = observer.all("el:observes").chain(observer.referrers("sosa:isObservedBy"));
        found.extend(properties.map(|property| (property, observer.clone())));
    }
    found
}

/// The name that is given, else that of its narrowest class, else its own.
pub fn property_name(node: &Node) -> Result<Name, Flaw> {
    if let Some(name) = node.get("el:property", value::name)? {
        return Ok(name);
    }
    let classes = specific_classes(node);
    let is_wider =
        |class: &Node| classes.iter().any(|(_, other)| other.all("el:kindOf").any(|up| up == *class));
    let narrowest: Vec<_> = classes.iter().filter(|(_, class)| !is_wider(class)).collect();
    if let [(_, first), (_, second), ..] = narrowest[..] {
        node.warn(format!("a property that is both a {first} and a {second} is treated as the first"));
    }
    let name = narrowest.first().copied().or(classes.first()).map(|(name, _)| name.clone());
    name.or_else(|| value::name(node).ok())
        .ok_or_else(|| Flaw::new("it observes a property that has no name", "add el:property \"name\""))
}

/// The features that an observer sees a property of, from the most explicit statement there is.
pub fn features<'a>(property: &Node<'a>, observer: &Node<'a>) -> Result<Vec<Node<'a>>, Flaw> {
    let observations = observer.all("sosa:madeObservation").chain(observer.referrers("sosa:madeBySensor"));
    let seen = observations
        .filter(|observation| observation.all("sosa:observedProperty").all(|other| other == *property))
        .flat_map(|observation| observation.all("el:feature"));
    let mut stated: Vec<_> = property.all("el:feature").collect();
    if stated.is_empty() {
        stated.extend(observer.all("el:feature"));
    }
    if stated.is_empty() {
        stated.extend(seen);
    }
    if !stated.is_empty() {
        return Ok(stated);
    }
    // A property that several features have does not say which of them this observer sees.
    let mut owners = property.all("ssn:isPropertyOf").chain(property.referrers("ssn:hasProperty"));
    let first = owners.next();
    let is_shared = owners.any(|other| Some(other) != first);
    if let Some(only) = first.filter(|_| !is_shared) {
        return Ok(vec![only]);
    }
    let hosts: Vec<_> = observer.all("sosa:isHostedBy").chain(observer.referrers("sosa:hosts")).collect();
    if !hosts.is_empty() {
        return Ok(hosts);
    }
    if feature::place(observer)?.is_some() {
        return Ok(vec![observer.clone()]);
    }
    let name = property_name(property)?;
    let cause = if is_shared {
        format!("{name} is a property of several features, and nothing says which one is observed")
    } else {
        format!("nothing says which feature {name} is a property of")
    };
    Err(Flaw::new(cause, "add el:feature, or ssn:isPropertyOf on the property, or sosa:isHostedBy"))
}

pub fn named_feature(node: &Node) -> Result<Name, Flaw> {
    let nameless = || Flaw::new("a feature has no name", "give it an IRI or an el:name");
    // A place that is wrong explains more than the name that it fails to give.
    feature_name(node).ok_or_else(|| feature::place(node).err().unwrap_or_else(nameless))
}

pub fn read(node: &Node, observer: &Node, feature: &Node) -> Result<Observed, Flaw> {
    let mut unit = node.get("el:unit", value::unit)?;
    // In SOSA the unit often stands on a sensor, which is clear only if it observes one property.
    if unit.is_none() && observer.all("el:observes").nth(1).is_none() {
        unit = observer.get("el:unit", value::unit)?;
    }
    if let Some(unit) = unit.as_ref().filter(|unit| Unit::known(unit.code()).is_none()) {
        node.warn(format!("the unit {unit} is not known, and cannot be converted"));
    }
    let property = property_name(node)?;
    let (field, formula) = mapping::source(node, &property)?;
    Ok(Observed {
        property,
        feature: named_feature(feature)?,
        field,
        formula,
        unit,
        validity: validity(node)?,
        calibrate: node.get("el:calibrate", value::boolean)?.unwrap_or_default(),
    })
}

/// The nodes by which a service's description knows the property and the feature of one column. None for
/// one that it only names.
pub fn observed_nodes(service: &Node, column: &Observed) -> Option<(Option<Term>, Option<Term>)> {
    let mut found = Vec::new();
    for (property, observer) in properties(service) {
        for feature in features(&property, &observer).ok()? {
            let one = read(&property, &observer, &feature).ok()?;
            if (&one.property, &one.feature) == (&column.property, &column.feature) {
                let own_name = || value::name(&property).ok().map(|name| local_name(&name).into());
                let is_other = one.field != column.field && one.field.or_else(own_name) != column.field;
                let node =
                    property.subject().filter(|_| property.iri().is_some() || !property.has("el:property"));
                found.push((is_other, node.map(Term::from), feature.subject().map(Term::from)));
            }
        }
    }
    found.into_iter().min_by_key(|(is_other, ..)| *is_other).map(|(_, property, feature)| (property, feature))
}

fn validity(node: &Node) -> Result<Validity, Flaw> {
    let (mut faults, mut fault_words) = (Vec::new(), Vec::new());
    for fault in node.all("el:fault") {
        match (value::number(&fault), value::text(&fault)) {
            (Ok(number), _) => faults.push(number),
            (_, Ok(word)) if Validity::is_word(&word) => fault_words.push(word),
            _ => return Err(node.misfit("el:fault", &fault, "a number or a word")),
        }
    }
    fault_words.sort();
    fault_words.dedup();
    faults.sort_by(f64::total_cmp);
    faults.dedup();
    let (min, max) = (node.get("el:min", value::number)?, node.get("el:max", value::number)?);
    if let Some((min, max)) = min.zip(max).filter(|(min, max)| min > max) {
        return Err(Flaw::new(format!("el:min {min} is above el:max {max}"), "swap them"));
    }
    let tolerance = node.get("el:tolerance", |tolerance| {
        value::number(tolerance).ok().filter(|number| *number >= 0.0).ok_or("a number from 0 up")
    })?;
    Ok(Validity { min, max, faults, fault_words, stuck: node.get("el:stuck", value::duration)?, tolerance })
}
