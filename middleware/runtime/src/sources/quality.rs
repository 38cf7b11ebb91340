//! The sources' quality: what their updates report, what we measure, and which of the two plans go by.

use eventloom_model::{Duration, Figure, Metric, Origin, ServiceId, Timestamp};
use eventloom_planner::{Catalog, Entry};

use super::SourceTable;
use super::estimator::agreement;
use crate::output::Cause;

/// Accuracy is published once this many readings have been compared with a reference.
const FEWEST_COMPARED: u32 = 10;
/// A measured figure that moves by less than this share is not worth a review of any plan.
const NOTICEABLE: f64 = 0.005;

/// Keeps the catalog's figures in line with what is reported and measured.
pub(crate) struct QualityMonitor<'a> {
    pub(super) now: Timestamp,
    pub(super) catalog: &'a mut Catalog,
    pub(super) sources: &'a mut SourceTable,
}

impl QualityMonitor<'_> {
    /// Sets the figure that plans go by: the worse of what is said and what we have measured.
    pub fn publish(&mut self, id: ServiceId, metric: Metric, from: Option<Timestamp>) {
        let (entry, source) = (self.catalog.entry(id), &self.sources[id]);
        let Some(service) = &entry.service else { return };
        let stated = source.reported[metric].unwrap_or_else(|| Entry::declared(service, metric));
        let overrides = |measured: &Figure| {
            stated.origin == Origin::Assumed || metric.is_worse(measured.value, stated.value)
        };
        let (figure, before) =
            (source.measured[metric].filter(overrides).unwrap_or(stated), entry.figures[metric].value);
        let figure = if metric == Metric::Completeness {
            after_shedding(figure, source.shed, self.now)
        } else {
            figure
        };
        self.catalog.set_figure(id, metric, figure);
        if figure.value != before {
            self.sources.note_change(id, Cause::Quality, metric.is_worse(before, figure.value), from);
        }
    }

    pub fn measure(&mut self, id: ServiceId, time: Timestamp) {
        let source = &mut self.sources[id];
        let mut figures = source.estimator.figures(source.health.period.is_some());
        if source.pacing.is_some() {
            // Its period is that of its reports. Matches come when they come.
            (figures[Metric::Availability], figures[Metric::Completeness]) = (None, None);
        }
        if self.sources.has_references {
            figures[Metric::Accuracy] = agreement_of(self.sources, self.catalog, id, true);
        }
        for (metric, value) in figures.iter().filter_map(|(metric, value)| Some((metric, (*value)?))) {
            let measured = &mut self.sources[id].measured[metric];
            let steady = measured
                .map(|old| old.value)
                .filter(|old| (value - old).abs() < NOTICEABLE * old && value != 1.0);
            *measured = Some(Figure {
                value: steady.unwrap_or(value),
                origin: Origin::Measured,
                time: Some(self.now),
            });
            self.publish(id, metric, Some(time));
        }
    }

    /// Lowers a source's completeness by the share that is shed for all its readers. Plans go by it, and so may move away.
    pub fn set_shed(&mut self, id: ServiceId, share: f64) {
        self.sources[id].shed = share;
        self.publish(id, Metric::Completeness, None);
    }
}

/// A figure of completeness, less a share that is shed.
pub(crate) fn after_shedding(completeness: Figure, shed: f64, now: Timestamp) -> Figure {
    let known = match completeness.origin {
        _ if shed == 0.0 => return completeness,
        // What else is missing is not known, but this certainly is.
        Origin::Assumed if completeness.value == 0.0 => 1.0,
        _ => completeness.value,
    };
    Figure { value: known * (1.0 - shed), origin: Origin::Measured, time: Some(now) }
}

/// The share of a service's latest readings that agree with its equivalents', or with its references'.
pub(crate) fn agreement_of(
    sources: &SourceTable,
    catalog: &Catalog,
    id: ServiceId,
    only_references: bool,
) -> Option<f64> {
    let service = catalog.entry(id).service.as_ref().filter(|s| !(only_references && s.reference))?;
    let slack = service.period.map_or(Duration::seconds(1), |period| Duration(period.0 / 2));
    let (mut compared, mut agreeing) = (0, 0);
    for (column, observed) in service.observed().iter().enumerate() {
        for other in catalog.equivalents(id, column) {
            if only_references && !catalog.entry(other.service).service.as_ref().is_some_and(|s| s.reference)
            {
                continue;
            }
            let series = |id: ServiceId, column: usize| &sources[id].log.columns[column];
            let (ours, theirs) = (series(id, column), series(other.service, other.column));
            let counts = agreement(ours, theirs, other.conversion, slack, observed.validity.tolerance);
            (compared, agreeing) = (compared + counts.0, agreeing + counts.1);
        }
    }
    (compared >= FEWEST_COMPARED).then(|| f64::from(agreeing) / f64::from(compared))
}
