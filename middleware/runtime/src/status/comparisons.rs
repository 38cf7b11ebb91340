//! How a service's properties compare with their equivalents.

use eventloom_model::{Conversion, Feed, Figure, Name, Observed, ServiceId};
use eventloom_planner::combined_accuracy;
use itertools::{Itertools, izip};

use super::Status;
use crate::sources::check::Adjustments;
use crate::sources::compared::Comparison;
use crate::sources::comparer::MOST_CONSIDERED;

/// One property that has equivalents, has had some, or is to be calibrated.
pub struct PropertyReport {
    pub observed: Observed,
    /// Its name in readings.
    pub field: Name,
    /// References first.
    pub equivalents: Vec<Equivalent>,
    pub comparison: Comparison,
    pub adjustments: Adjustments,
    /// How far a reading may be from its reference's or, with none, from an equivalent's. None until that is known.
    pub tolerance: Option<f64>,
    /// As measured against the reference.
    pub accuracy: Option<f64>,
}

pub struct Equivalent {
    pub service: Name,
    pub field: Name,
    /// Converts to the unit of the property that it is equivalent to.
    pub conversion: Conversion,
    pub is_reference: bool,
}

impl Status<'_> {
    /// Whether any of its readings have been compared with an equivalent's.
    pub fn is_compared(self, id: ServiceId) -> bool {
        self.cx.sources[id].comparison(0).is_some()
    }

    /// The distinct medians that a service leads in running plans: each with its property, the other members and
    /// its accuracy.
    pub fn medians_led_by(self, id: ServiceId) -> Vec<(Name, Vec<Name>, Figure)> {
        let plans = self.cx.usage.holders(id).iter().map(|holder| &self.cx.instances[*holder].plan);
        let feeds =
            plans.filter(|plan| plan.brief.combine.is_some()).flat_map(|plan| plan.circuit.leading_feeds());
        let median = |feed: &Feed| {
            let others: Vec<_> = feed.members().skip(1).map(|other| other.service).collect();
            (feed.signal.property.clone(), self.cx.names(&others), combined_accuracy(&self.cx.catalog, feed))
        };
        feeds.filter(|feed| feed.service == id && feed.others.is_some()).unique().map(median).collect()
    }

    pub fn comparisons(self, id: ServiceId) -> Vec<PropertyReport> {
        let (catalog, source) = (&self.cx.catalog, &self.cx.sources[id]);
        let Some(service) = &catalog.entry(id).service else { return Vec::new() };
        let report = |(column, observed, field): (usize, &Observed, Name)| {
            let mut feeds = catalog.equivalents(id, column);
            feeds.sort_by_key(|feed| !catalog.is_reference(feed.service));
            let equivalents = feeds.iter().take(MOST_CONSIDERED).filter_map(|feed| {
                let other = catalog.entry(feed.service).service.as_ref()?;
                let (service, field) = (other.id.clone(), other.columns().swap_remove(feed.column));
                Some(Equivalent {
                    service,
                    field,
                    conversion: feed.conversion,
                    is_reference: other.reference,
                })
            });
            let comparison = source.comparison(column).cloned().unwrap_or_default();
            let is_worth_telling =
                !feeds.is_empty() || observed.calibrate || comparison != Comparison::default();
            let is_word = source.log().columns[column]
                .entries
                .back()
                .is_some_and(|(_, value)| value.as_number().is_none());
            let learnt = match (comparison.pairs.count, comparison.vote.usual.count) {
                _ if is_word => None,
                (0, 0) => None,
                (0, _) => Some(comparison.vote.limit(None, false)),
                _ => Some(comparison.pairs.tolerance(None)),
            };
            is_worth_telling.then(|| PropertyReport {
                tolerance: observed.validity.tolerance.or(learnt),
                accuracy: source.measured_accuracy(column),
                observed: observed.clone(),
                field,
                equivalents: equivalents.collect(),
                comparison,
                adjustments: source.adjustments(column).clone(),
            })
        };
        izip!(0.., service.observed(), service.columns()).filter_map(report).collect()
    }
}
