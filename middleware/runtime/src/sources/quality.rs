//! The sources' quality: the reported figures, the measured ones, and which of the two planning uses.

use eventloom_model::{Duration, Figure, Metric, Origin, ServiceId, Timestamp, Value};
use eventloom_planner::{Catalog, Deviation, Entry, FEWEST_COMPARED};

use super::SourceTable;
use crate::comparison::spread::Spread;
use crate::output::Cause;

/// The number of readings that agreement is measured over.
const COMPARED: usize = 100;
/// A measured figure that moves by less than this share is not worth a review of any plan.
const NOTICEABLE: f64 = 0.005;

/// Keeps the catalog's figures in line with what is reported and measured.
pub(crate) struct QualityMonitor<'a> {
    pub(super) now: Timestamp,
    pub(super) catalog: &'a mut Catalog,
    pub(super) sources: &'a mut SourceTable,
}

impl QualityMonitor<'_> {
    /// Sets the figure that planning uses: the worse of the reported and the measured one.
    pub fn publish(&mut self, id: ServiceId, metric: Metric, from: Option<Timestamp>) {
        let (entry, source) = (self.catalog.entry(id), &self.sources[id]);
        let Some(service) = &entry.service else { return };
        let stated = source.reported.get(metric).unwrap_or_else(|| Entry::declared(service, metric));
        let overrides = |measured: &Figure| {
            stated.origin == Origin::Assumed || metric.is_worse(measured.value, stated.value)
        };
        let (figure, before) =
            (source.measured.get(metric).filter(overrides).unwrap_or(stated), entry.figures[metric].value);
        let figure = if metric == Metric::Completeness {
            after_shedding(figure, source.shed, self.now)
        } else {
            figure
        };
        if metric == Metric::Accuracy && source.compared.len() > 1 {
            let of_column = |column| {
                let value = source.measured_accuracy(column)?;
                Some(Figure {
                    value,
                    origin: Origin::Measured,
                    time: source.measured.get(metric).map_or(Some(self.now), |one| one.time),
                })
            };
            let measured: Vec<_> = (0..source.compared.len()).map(of_column).collect();
            if measured.iter().any(Option::is_some) {
                let figures = measured.into_iter().map(|one| one.filter(overrides).unwrap_or(stated));
                self.publish_columns(id, figures.collect(), from);
            }
        }
        self.catalog.set_figure(id, metric, figure);
        if figure.value != before {
            self.sources.note_change(id, Cause::Quality, metric.is_worse(before, figure.value), from);
        }
    }

    fn publish_columns(&mut self, id: ServiceId, accuracies: Vec<Figure>, from: Option<Timestamp>) {
        let before = self.catalog.column_accuracies(id).iter().map(|figure| figure.value);
        if before.ne(accuracies.iter().map(|figure| figure.value)) {
            self.sources.note_change(id, Cause::Quality, true, from);
        }
        self.catalog.set_column_accuracies(id, accuracies);
    }

    pub fn measure(&mut self, id: ServiceId, time: Timestamp) {
        let source = &mut self.sources[id];
        let mut figures = source.estimator.figures(source.health.period.is_some());
        if source.pacing.is_some() {
            // Its period is that of its progress reports. Matches are irregular.
            (figures[Metric::Availability], figures[Metric::Completeness]) = (None, None);
        }
        for (metric, value) in figures.iter().filter_map(|(metric, value)| Some((metric, (*value)?))) {
            self.set_measured(id, metric, value, time);
        }
        self.measure_accuracy(id, time);
    }

    /// Renews the share of a source's recent pairs in which it agrees with its reference.
    pub fn measure_accuracy(&mut self, id: ServiceId, time: Timestamp) {
        let Some(accuracy) = self.note_deviations(id) else { return };
        self.set_measured(id, Metric::Accuracy, accuracy, time);
        // The accuracy of a median may have changed even if no member's has.
        if self.sources[id].compared.iter().any(|one| one.peers.len() > 1) {
            self.sources.note_change(id, Cause::Quality, true, Some(time));
        }
    }

    /// Tells the catalog how a source has compared with its references. Returns its accuracy, if there are enough
    /// pairs.
    pub(super) fn note_deviations(&mut self, id: ServiceId) -> Option<f64> {
        let (source, mut deviations) = (&self.sources[id], Vec::new());
        for (column, (check, own)) in source.checks.iter().zip(&source.compared).enumerate() {
            let Some(peer) = own.peers.first().filter(|peer| peer.is_reference) else { continue };
            let (sides, reference) =
                (own.kept.pairs.sides(check.fits(), own.tolerance), (peer.service, peer.column));
            deviations.extend(sides.map(|(time, side)| Deviation { time, reference, column, side }));
        }
        let (compared, agreeing) =
            (deviations.len(), deviations.iter().filter(|one| one.side.is_eq()).count());
        (compared >= FEWEST_COMPARED).then(|| {
            self.catalog.set_deviations(id, deviations);
            agreeing as f64 / compared as f64
        })
    }

    fn set_measured(&mut self, id: ServiceId, metric: Metric, value: f64, time: Timestamp) {
        let measured = &mut self.sources[id].measured;
        let steady = measured
            .get(metric)
            .map(|old| old.value)
            .filter(|old| (value - old).abs() < NOTICEABLE * old && value != 1.0);
        let figure =
            Figure { value: steady.unwrap_or(value), origin: Origin::Measured, time: Some(self.now) };
        measured.set(metric, Some(figure));
        self.publish(id, metric, Some(time));
    }

    /// Lowers a source's completeness by the share that is shed for all its readers. Planning uses that figure, so
    /// plans may switch to other sources.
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

/// The share of a service's latest readings that agree with its equivalents'.
pub(crate) fn agreement_of(sources: &SourceTable, catalog: &Catalog, id: ServiceId) -> Option<f64> {
    let (service, source) = (catalog.entry(id).service.as_ref()?, &sources[id]);
    let (mut compared, mut agreeing) = (0, 0);
    for (column, observed) in service.observed().iter().enumerate() {
        let slack = source.period(column).map_or(Duration::seconds(1), |period| Duration(period.0 / 2));
        for other in catalog.equivalents(id, column) {
            let theirs = &sources[other.service].log.columns[other.column];
            let latest = source.log.columns[column].entries.iter().rev().take(COMPARED);
            let pairs: Vec<_> =
                latest.filter_map(|(time, own)| Some((own, &theirs.nearest(*time, slack)?.1))).collect();
            let number = |theirs: &Value| theirs.as_number().map(|number| other.conversion.apply(number));
            let learnt =
                source.comparison(column).map(|kept| kept.vote.spread).filter(|one| one.mean.count > 0);
            let spread =
                learnt.unwrap_or_else(|| Spread::of(pairs.iter().filter_map(|(_, theirs)| number(theirs))));
            let tolerance = observed.validity.tolerance.unwrap_or(spread.tolerance());
            let agrees = |(own, theirs): &&(&Value, &Value)| {
                own.as_number().zip(number(theirs)).map_or(own == theirs, |(a, b)| (a - b).abs() <= tolerance)
            };
            (compared, agreeing) = (compared + pairs.len(), agreeing + pairs.iter().filter(agrees).count());
        }
    }
    (compared >= FEWEST_COMPARED).then(|| agreeing as f64 / compared as f64)
}
