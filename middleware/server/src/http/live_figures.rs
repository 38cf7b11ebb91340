//! The live figures that a SPARQL query sees.

use std::collections::BTreeSet;
use std::sync::Arc;

use eventloom_model::{Name, Service, ServiceId, Timestamp};
use eventloom_runtime::{Finding, Node, PropertyReport};
use eventloom_semantic::{ComparisonFigure, ServiceFigures};

use crate::caller::Caller;
use crate::worker::Driver;

/// The figures of the service with the id `only`, or of all services if it is None.
pub(super) fn of(driver: &Driver, caller: &Caller, only: Option<&str>) -> Vec<ServiceFigures> {
    let mut figures = Vec::new();
    // Comparisons reveal other services' readings.
    let sees_comparisons = caller.may_use("services/*");
    let mut add = |node: &Node, id, service: &Arc<Service>| {
        if caller.may_use_service(&service.id) && only.is_none_or(|only| *only == *service.id) {
            figures.push(ServiceFigures {
                id: service.id.clone(),
                status: node.status().condition(id),
                figures: node.catalog().entry(id).figures,
                comparisons: if sees_comparisons { comparisons(node, id) } else { Vec::new() },
            });
        }
    };
    match only {
        None => driver.scan_services(add),
        Some(name) => {
            let core = driver.core();
            if let Some(id) = core.node().catalog().find(name)
                && let Some(service) = &core.node().catalog().entry(id).service
            {
                add(core.node(), id, service);
            }
        }
    }
    figures
}

fn comparisons(node: &Node, id: ServiceId) -> Vec<ComparisonFigure> {
    let reports = if node.status().is_compared(id) { node.status().comparisons(id) } else { Vec::new() };
    let medians =
        node.status().medians_led_by(id).into_iter().map(|(property, others, accuracy)| ComparisonFigure {
            metric: "el:combinedAccuracy",
            property,
            value: accuracy.value,
            time: accuracy.time,
            others,
        });
    reports.iter().flat_map(of_property).chain(medians).collect()
}

fn of_property(
    PropertyReport { observed, comparison, adjustments, .. }: &PropertyReport,
) -> Vec<ComparisonFigure> {
    let mut figures = Vec::new();
    let mut add = |metric, value: f64, time: Option<Timestamp>, others: &[Name]| {
        figures.push(ComparisonFigure {
            metric,
            property: observed.property.clone(),
            value,
            time,
            others: others.into(),
        });
    };
    if let Some(found) = comparison.pairs.assessment {
        let (time, reference) = (Some(found.time), comparison.reference.as_slice());
        add("el:referenceCorrelation", found.correlation, time, reference);
        add("el:referenceError", found.error, time, reference);
        if found.finding != Finding::Undecided {
            add("el:useless", f64::from(found.finding == Finding::Useless), time, reference);
        }
        if let Some(fit) = adjustments.fits.current() {
            add("el:calibrationGain", fit.gain, time, reference);
            add("el:calibrationOffset", fit.offset, time, reference);
        }
    }
    if let Some(outvote) = adjustments.outvotes.back().filter(|_| comparison.vote.is_outvoted) {
        add("el:outvotedBy", outvote.difference.unwrap_or(1.0), Some(outvote.times.start), &outvote.by);
    }
    if let Some(latest) = comparison.fills.back() {
        let stand_ins: BTreeSet<_> = comparison.fills.iter().map(|fill| fill.service.clone()).collect();
        add("el:filledReadings", comparison.filled as f64, Some(latest.last), &Vec::from_iter(stand_ins));
    }
    if let Some(period) = comparison.period {
        add("el:measuredPeriod", period.0 as f64 / 1_000.0, None, &[]);
    }
    figures
}
