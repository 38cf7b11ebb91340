//! Declared quality, and a request's bounds and weights.

use eventloom_model::{Bound, Metric, Metrics};

use super::Flaw;
use super::service::with_profiles;
use super::value::{self, Quantity};
use crate::walk::Node;

/// Each metric's class and weight in CES. Its property is `has` and the class.
pub const CES_METRICS: Metrics<(&str, &str)> = Metrics([
    ("Accuracy", "ces:accuracyWeight"),
    ("Availability", "ces:availabilityWeight"),
    ("Reliability", "ces:reliabilityWeight"),
    ("Security", "ces:securityWeight"),
    ("Latency", "ces:latencyWeight"),
    ("Price", "ces:priceWeight"),
    ("EnergyConsumption", "ces:energyConsumptionWeight"),
    ("BandWidthConsumption", "ces:bandwidthConsumptionWeight"),
]);

pub fn metric_key(metric: Metric) -> &'static str {
    Metrics([
        "el:accuracy",
        "el:availability",
        "el:completeness",
        "el:security",
        "el:latency",
        "el:price",
        "el:energy",
        "el:bandwidth",
    ])[metric]
}

fn metric_of(class: &Node) -> Option<Metric> {
    let key = class.key()?;
    Metric::ALL.into_iter().find(|metric| metric_key(*metric) == key)
}

/// In the metric's own unit.
fn figure(metric: Metric, quantity: &Quantity) -> Result<f64, Flaw> {
    let (name, given) = (metric.name(), &quantity.value);
    let percent = || given.text()?.trim().strip_suffix('%')?.trim().parse::<f64>().ok().map(|p| p / 100.0);
    let converted = match metric {
        Metric::Latency => quantity.milliseconds(),
        Metric::Bandwidth => quantity.in_unit("Hz"),
        _ if metric.is_probability() => quantity.in_unit("%").map(|p| p / 100.0).or_else(percent),
        _ => None,
    };
    if let Some(unit) = quantity.unit.as_ref().filter(|_| converted.is_none()) {
        if metric == Metric::Latency {
            let cause = format!("latency cannot be {given} in {unit}");
            return Err(Flaw::new(cause, "give a number of milliseconds").about(unit));
        }
        unit.warn(format!("the unit {unit} of {name} is not understood: the number is used unconverted"));
    }
    (converted.map_or_else(|| value::number(given), Ok).and_then(|number| metric.check(number)))
        .map_err(|form| Flaw::new(format!("{name} cannot be {given}"), format!("give {form}")).about(given))
}

pub fn declared(service: &Node) -> Result<Metrics<Option<f64>>, Flaw> {
    let (mut figures, mut rates) = (Vec::new(), Vec::new());
    for holder in with_profiles(service) {
        for metric in Metric::ALL {
            for given in holder.all(metric_key(metric)) {
                figures.push((metric, figure(metric, &Quantity::read(&given)?)?));
            }
        }
        for given in holder.all("ces:hasFrequency") {
            rates.extend(rate(&Quantity::read(&given)?, true));
        }
        for given in holder.all("ces:hasNFP") {
            let quantity = Quantity::read(&given)?;
            if given.is_a("ces:hasFrequency") {
                rates.extend(rate(&quantity, false));
            } else {
                figures.extend(typed_figure(&given, &quantity)?);
            }
        }
    }
    let mut declared = Metrics::<Option<f64>>::default();
    for (metric, figure) in figures {
        if let Some(other) = declared[metric].replace(figure).filter(|other| *other != figure) {
            let cause = format!("{} has two values, {other} and {figure}", metric.name());
            return Err(Flaw::new(cause, "keep one; in an update, DELETE the old value"));
        }
    }
    declared[Metric::Bandwidth] = declared[Metric::Bandwidth].or(rates.into_iter().reduce(f64::max));
    Ok(declared)
}

/// Events a second. A frequency never becomes a period: it may be a mean or a limit, and with a
/// wrong period a live sensor looks dead.
fn rate(quantity: &Quantity, may_be_bare: bool) -> Option<f64> {
    let bare = || value::number(&quantity.value).ok().filter(|_| may_be_bare && quantity.unit.is_none());
    let rate = quantity.in_unit("Hz").or_else(|| Some(1_000.0 / quantity.milliseconds()?)).or_else(bare);
    let rate = rate.and_then(|rate| Metric::Bandwidth.check(rate).ok());
    if rate.is_none() {
        quantity.value.warn("a Frequency without a value and a unit of time or rate has no effect".into());
    }
    rate
}

/// A figure that its class names, as in SSN's system capabilities.
fn typed_figure(given: &Node, quantity: &Quantity) -> Result<Option<(Metric, f64)>, Flaw> {
    for class in given.all("rdf:type") {
        // In SSN, accuracy is as a rule an error such as ±2%, and a latency has no default unit.
        let share = quantity.in_unit("%").filter(|percent| (50.0..=100.0).contains(percent));
        let is_ssn = class.to_string().starts_with("ssn-system:");
        match (metric_of(&class), share) {
            (Some(metric), _) if !is_ssn || quantity.milliseconds().is_some() => {
                return Ok(Some((metric, figure(metric, quantity)?)));
            }
            (None, Some(percent)) if class.key().is_some_and(|key| key == "ssn-system:Accuracy") => {
                return Ok(Some((Metric::Accuracy, percent / 100.0)));
            }
            _ => {}
        }
    }
    let class =
        given.all("rdf:type").map(|class| class.to_string()).min().unwrap_or_else(|| given.to_string());
    given.warn(format!("{class} is not understood as a quality metric here, and has no effect"));
    Ok(None)
}

pub fn bounds(request: &Node) -> Result<Vec<Bound>, Flaw> {
    let mut bounds = Vec::new();
    for constraint in with_profiles(request).iter().flat_map(|holder| holder.all("ces:hasConstraint")) {
        let on = constraint.one("ces:onProperty")?;
        let Some(metric) = on.as_ref().and_then(metric_of) else {
            let on = on.unwrap_or(constraint);
            on.warn(format!("{on} is not a quality metric, so the constraint on it is not enforced"));
            continue;
        };
        let (right, wrong) = if metric.higher_is_better() {
            ("emvo:greaterThan", "emvo:lessThan")
        } else {
            ("emvo:lessThan", "emvo:greaterThan")
        };
        let remedy = format!("give it ces:hasExpression [ {right} NUMBER ]");
        let expressions: Vec<_> = constraint.all("ces:hasExpression").collect();
        if expressions.is_empty() || expressions.iter().any(|e| e.has(wrong) || !e.has(right)) {
            let cause = format!("the constraint on {} does not state a limit", metric.name());
            return Err(Flaw::new(cause, remedy).about(on.as_ref().unwrap_or(&constraint)));
        }
        let strict = constraint.get("el:strict", value::boolean)?.unwrap_or_default();
        for expression in expressions {
            for limit in expression.all(right) {
                let mut limit = Quantity::read(&limit)?;
                limit.unit = limit.unit.or(expression.one("el:unit")?);
                bounds.push(Bound::new(metric, figure(metric, &limit)?, strict));
            }
        }
    }
    Ok(bounds)
}

/// Overrides the weights that the request's preferences give.
pub fn weigh(request: &Node, weights: &mut Metrics<f64>) -> Result<(), Flaw> {
    let weight =
        |node: &Node| value::number(node).ok().filter(|weight| *weight >= 0.0).ok_or("a number from 0 up");
    for preference in with_profiles(request).iter().flat_map(|holder| holder.all("ces:hasPreference")) {
        for (metric, (_, key)) in CES_METRICS.iter() {
            weights[metric] = preference.get(key, weight)?.unwrap_or(weights[metric]);
        }
    }
    Ok(())
}
