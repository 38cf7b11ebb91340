//! The constants of services, as signals that have always had their values.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Binary, Condition, Expr, Name, Service, ServiceId, Signal, Value, local_name};

use crate::catalog::Catalog;
use crate::refusal::Reason;

/// The services that have constants, by each feature that they observe.
#[derive(Default)]
pub(crate) struct ConstantIndex(pub BTreeSet<(Name, ServiceId)>);

/// The value of a property at a feature, if no service observes it there, with the service that states it. Of
/// several, the one that was registered last counts.
pub(crate) fn constant<'a>(
    catalog: &'a Catalog,
    property: &Name,
    feature: &Name,
) -> Option<(&'a Value, &'a Service)> {
    let all = (feature.clone(), ServiceId(0))..=(feature.clone(), ServiceId(u32::MAX));
    let stated = catalog.constants.0.range(all).filter_map(|(_, id)| {
        let entry = catalog.entry(*id);
        let service: &Service = entry.service.as_ref()?;
        Some((entry.order, (service.constant(local_name(property))?, service)))
    });
    let last = stated.max_by_key(|(order, _)| *order);
    last.filter(|_| !catalog.is_observed(property, feature)).map(|(_, stated)| stated)
}

/// The services that state constants and observe a feature, in the order of their registration.
pub(crate) fn stating_at<'a>(catalog: &'a Catalog, feature: &Name) -> Vec<&'a Service> {
    let all = (feature.clone(), ServiceId(0))..=(feature.clone(), ServiceId(u32::MAX));
    let mut entries: Vec<_> = catalog.constants.0.range(all).map(|(_, id)| catalog.entry(*id)).collect();
    entries.sort_by_key(|entry| entry.order);
    entries.into_iter().filter_map(|entry| entry.service.as_deref()).collect()
}

/// Makes signals that are compared with a constant use the unit in which the constant's service reports them. A
/// constant itself is never converted, as it may be a level or a difference. `feature_of` gives the one feature that a
/// signal means.
pub(crate) fn adopt_units(
    catalog: &Catalog,
    condition: &mut Condition,
    feature_of: impl Fn(&Signal, &Name) -> Option<Name>,
) -> Result<(), Reason> {
    if catalog.constants.0.is_empty() || condition.query().is_some() || condition.signals().len() < 2 {
        return Ok(());
    }
    let key = |signal: &Signal| {
        let property = catalog.names.terms.resolve(&signal.property);
        feature_of(signal, &property).map(|feature| (property, feature))
    };
    let stated = |term: &Expr| {
        let Expr::Signal(signal) = term else { return None };
        key(signal).and_then(|(property, feature)| constant(catalog, &property, &feature))
    };
    let shown = condition.expr.to_string();
    let refuse = |why| Err(Reason::Condition { condition: shown.clone(), why });
    let is_text = |term: &Expr| matches!(stated(term), Some((Value::Text(_), _)));
    let needs_numbers = |node: &Expr| {
        !node.is_connective()
            && matches!(node, Expr::Binary(operator, ..) if !matches!(operator, Binary::Equal | Binary::NotEqual))
    };
    if condition.expr.has(|node| needs_numbers(node) && node.operands().into_iter().any(is_text)) {
        return refuse(
            "needs a number where its constant is text. Write the constant as a plain number, such as -18.5.",
        );
    }
    let mut units = BTreeMap::new();
    for group in condition.expr.clauses_by_signal() {
        let terms = group.iter().flat_map(|clause| clause.terms());
        let services: Vec<_> = terms
            .filter_map(stated)
            .filter(|(value, _)| value.as_number().is_some())
            .map(|(_, service)| service)
            .collect();
        for signal in group.iter().flat_map(|clause| clause.signals()).filter(|_| !services.is_empty()) {
            let Some(key) = key(signal) else { continue };
            let observed = services.iter().flat_map(|service| service.observed());
            let own = observed.filter(|one| catalog.names.terms.resolve(&one.property) == key.0);
            for unit in own.filter_map(|one| one.unit.as_ref()) {
                let fixed = signal.unit.as_ref().or(units.get(signal));
                match fixed.or(catalog.usual_unit(&key)).and_then(|other| unit.conversion_to(other)) {
                    Some(conversion) if fixed.is_some() && !conversion.is_none() => {
                        return refuse(
                            "uses a different unit from the service that states its constant, and constants \
                             are never converted. Write the condition's numbers in that service's unit.",
                        );
                    }
                    Some(_) if fixed.is_none() => _ = units.insert(signal.clone(), unit.clone()),
                    _ => {}
                }
            }
        }
    }
    condition.visit_terms_mut(&mut |term| {
        for signal in term.own_signals_mut() {
            signal.unit = units.get(signal).or(signal.unit.as_ref()).cloned();
        }
    });
    Ok(())
}

/// Encodes a value as text that [`decode`] reads back.
pub(crate) fn encode(value: &Value) -> Name {
    if let Value::Text(text) = value { format!("\"{text}") } else { value.to_string() }.into()
}

pub(crate) fn decode(text: &str) -> Value {
    match (text.strip_prefix('"'), text.parse()) {
        (Some(text), _) => Value::text(text),
        (_, Ok(truth)) => Value::Bool(truth),
        _ => text.parse().map_or(Value::Unknown, Value::number),
    }
}
