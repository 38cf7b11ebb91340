//! Several equivalent services as one candidate for a signal, and the quality of their median.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_model::{Duration, Feed, Figure, Metric, Metrics, Origin, ServiceId, Timestamp, Utility};
use itertools::Itertools;

use crate::brief::Brief;
use crate::catalog::{Catalog, Entry};
use crate::member_figures::MemberFigures;

/// The maximum number of a signal's services among which `combine auto` tries every group of three and of five.
const MOST_COMBINED: usize = 9;
/// An accuracy is measured once this many readings have been compared with a reference.
pub const FEWEST_COMPARED: usize = 10;

/// Two or more services, the leading one first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Combination(Arc<[ServiceId]>);

/// How one reading of a service has compared with its reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deviation {
    /// The reference's.
    pub time: Timestamp,
    pub reference: (ServiceId, usize),
    /// The service's own.
    pub column: usize,
    /// `Equal` within the tolerance, and `Greater` if it read too high.
    pub side: Ordering,
}

impl Combination {
    /// Orders the members. The most frequent sender leads, unless it is a reference, which is often temporary. The
    /// order depends on descriptions alone, so that it is the same after a restart.
    pub fn new(catalog: &Catalog, mut members: Vec<ServiceId>) -> Self {
        members.sort_by_key(|id| {
            let service = catalog.entry(*id).service.as_deref();
            let accuracy = service.map_or(0.0, |service| Entry::declared(service, Metric::Accuracy).value);
            let period = service.and_then(|service| service.period);
            (
                catalog.is_reference(*id),
                period.unwrap_or(Duration::MAX),
                Reverse(accuracy.to_bits()),
                &catalog.entry(*id).id,
            )
        });
        Self(members.into())
    }

    /// Leaves out the references that send less often than all the others, as their readings are means.
    pub fn retain_fit(catalog: &Catalog, services: &mut Vec<ServiceId>) {
        let period = |id: &ServiceId| catalog.entry(*id).service.as_ref()?.period;
        let others = services.iter().filter(|id| !catalog.is_reference(**id));
        if let Some(longest) = others.map(|id| period(id).unwrap_or_default()).max() {
            services.retain(|id| {
                !catalog.is_reference(*id) || period(id).is_none_or(|own| own * 2 <= longest * 3)
            });
        }
    }

    pub fn of(members: impl Iterator<Item = ServiceId>) -> Self {
        Self(members.collect())
    }

    pub fn members(&self) -> &[ServiceId] {
        &self.0
    }

    /// Every three and every five of these services or, of many, of the most promising. False if some are left out.
    pub fn all_of(catalog: &Catalog, brief: &Brief, services: &[ServiceId]) -> (Vec<Self>, bool) {
        let shortlist = shortlist(catalog, brief, services);
        let groups = [3, 5].into_iter().flat_map(|size| shortlist.iter().copied().combinations(size));
        (groups.map(|members| Self::new(catalog, members)).collect(), shortlist.len() == services.len())
    }

    pub fn figures(&self, members: &MemberFigures) -> Metrics<Figure> {
        Metrics::from_fn(|metric| {
            let figures = || self.0.iter().map(|id| members.figure(*id, metric));
            let folded = |value| Figure { value, ..least_certain(figures()) };
            match metric {
                Metric::Accuracy => {
                    let independent = folded(majority(figures().map(|figure| figure.value)));
                    let is_stated =
                        figures().all(|one| matches!(one.origin, Origin::Declared | Origin::Reported));
                    let measured = self.measured_accuracy(members);
                    measured.filter(|one| !is_stated || one.value < independent.value).unwrap_or(independent)
                }
                // It has a reading whenever its leading member has one.
                Metric::Availability | Metric::Completeness => members.figure(self.0[0], metric),
                _ => folded(
                    figures().map(|one| one.value).reduce(|a, b| metric.fold(a, b)).unwrap_or_default(),
                ),
            }
        })
    }

    /// The median is within the tolerance unless half of the members err on the same side.
    fn measured_accuracy(&self, members: &MemberFigures) -> Option<Figure> {
        let compared: Vec<_> = self.0.iter().filter(|id| !members.catalog.is_reference(**id)).collect();
        let mut sides: BTreeMap<_, [usize; 3]> = BTreeMap::new();
        for one in compared.iter().flat_map(|id| members.deviations(**id)) {
            sides.entry((one.time, one.reference)).or_default()[(one.side as i8 + 1) as usize] += 1;
        }
        sides.retain(|_, counts| counts.iter().sum::<usize>() >= compared.len());
        let right = sides.values().filter(|[low, _, high]| 2 * low.max(high) < self.0.len()).count();
        let time = compared.iter().filter_map(|id| members.figure(**id, Metric::Accuracy).time).max();
        let value = right as f64 / sides.len() as f64;
        (sides.len() >= FEWEST_COMPARED).then_some(Figure { value, origin: Origin::Measured, time })
    }
}

/// The accuracy of the median that a feed leads.
pub fn combined_accuracy(catalog: &Catalog, feed: &Feed) -> Figure {
    Combination::of(feed.members().map(|member| member.service))
        .figures(&MemberFigures::of_feed(catalog, feed))[Metric::Accuracy]
}

/// The figure whose origin and time a fold of these takes.
pub(crate) fn least_certain(figures: impl Iterator<Item = Figure>) -> Figure {
    let certainty = |figure: &Figure| match figure.origin {
        Origin::Assumed => (0, None),
        Origin::Declared => (1, None),
        Origin::Reported | Origin::Measured => (2, figure.time),
    };
    figures.min_by_key(certainty).expect("a fold has a member")
}

/// The chance that more than half are right, if each is right independently with its own chance.
fn majority(chances: impl Iterator<Item = f64>) -> f64 {
    let mut by_count = vec![1.0];
    for chance in chances {
        by_count.push(0.0);
        for count in (0..by_count.len()).rev() {
            let one_fewer = count.checked_sub(1).map_or(0.0, |fewer| by_count[fewer]);
            by_count[count] = by_count[count] * (1.0 - chance) + one_fewer * chance;
        }
    }
    by_count[by_count.len().div_ceil(2)..].iter().sum::<f64>().min(1.0)
}

/// The best on each metric that the request bounds or weighs, in turns.
fn shortlist(catalog: &Catalog, brief: &Brief, services: &[ServiceId]) -> Vec<ServiceId> {
    if services.len() <= MOST_COMBINED {
        return services.to_vec();
    }
    let loss = |id: &ServiceId, metric| Utility::loss(metric, catalog.quality(*id)[metric]);
    let matters = |metric: &Metric| {
        let differs = !services.iter().map(|id| loss(id, *metric)).all_equal();
        differs && (brief.weights[*metric] > 0.0 || brief.bounds.iter().any(|bound| bound.metric == *metric))
    };
    let metrics = [Metric::Accuracy].into_iter().chain(Metric::ALL.into_iter().filter(matters)).unique();
    let best = |metric| {
        let order = |a: &&ServiceId, b: &&ServiceId| {
            let by = |metric| loss(a, metric).total_cmp(&loss(b, metric));
            by(metric).then(by(Metric::Accuracy)).then(a.cmp(b))
        };
        services.iter().k_smallest_by(MOST_COMBINED, order).copied().enumerate()
    };
    let in_turns = metrics.flat_map(best).sorted_by_key(|(place, _)| *place);
    in_turns.map(|(_, id)| id).unique().take(MOST_COMBINED).collect()
}

#[cfg(test)]
mod tests {
    use super::majority;

    #[test]
    fn a_majority_needs_more_than_half() {
        let chance = |chances: &[f64]| (majority(chances.iter().copied()) * 1e6).round() / 1e6;
        assert_eq!(chance(&[0.9; 3]), 0.972);
        assert_eq!(chance(&[0.9; 5]), 0.99144);
        assert_eq!(chance(&[0.9; 2]), 0.81);
        assert_eq!(chance(&[1.0, 0.0, 0.6]), 0.6);
    }
}
