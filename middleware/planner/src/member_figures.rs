//! The figures of services as one request sees them. A reference measures each property by itself, so a service's
//! accuracy is that of the worst property that the request can read from it.

use eventloom_model::{Feed, Figure, Metric, Metrics, Quality, ServiceId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::brief::Brief;
use crate::catalog::Catalog;
use crate::combination::Deviation;

pub(crate) struct MemberFigures<'a> {
    pub catalog: &'a Catalog,
    /// Only of the services whose columns have an accuracy each.
    columns: FxHashMap<ServiceId, SmallVec<[usize; 2]>>,
}

impl<'a> MemberFigures<'a> {
    pub fn of(catalog: &'a Catalog, brief: &Brief) -> Self {
        let signals = brief.signals().take_while(|_| catalog.has_column_accuracies());
        Self::of_columns(
            catalog,
            signals.flat_map(|signal| catalog.providers_of(signal)).map(|one| (one.service, one.column)),
        )
    }

    pub fn of_feed(catalog: &'a Catalog, feed: &Feed) -> Self {
        Self::of_columns(catalog, feed.members().map(|one| (one.service, one.column)))
    }

    fn of_columns(catalog: &'a Catalog, read: impl Iterator<Item = (ServiceId, usize)>) -> Self {
        let mut columns: FxHashMap<_, SmallVec<_>> = FxHashMap::default();
        for (id, column) in read.filter(|(id, _)| !catalog.column_accuracies(*id).is_empty()) {
            columns.entry(id).or_default().push(column);
        }
        Self { catalog, columns }
    }

    /// None if it is the service's own.
    pub fn accuracy(&self, id: ServiceId) -> Option<Figure> {
        let own = self
            .columns
            .get(&id)?
            .iter()
            .filter_map(|column| self.catalog.column_accuracies(id).get(*column));
        own.copied().min_by(|a, b| a.value.total_cmp(&b.value))
    }

    pub fn figure(&self, id: ServiceId, metric: Metric) -> Figure {
        let own = if metric == Metric::Accuracy { self.accuracy(id) } else { None };
        own.unwrap_or(self.catalog.entry(id).figures[metric])
    }

    pub fn figures(&self, id: ServiceId) -> Metrics<Figure> {
        Metrics::from_fn(|metric| self.figure(id, metric))
    }

    pub fn quality(&self, id: ServiceId) -> Quality {
        let mut quality = *self.catalog.quality(id);
        quality[Metric::Accuracy] = self.accuracy(id).map_or(quality[Metric::Accuracy], |own| own.value);
        quality
    }

    pub fn deviations(&self, id: ServiceId) -> impl Iterator<Item = &Deviation> {
        let columns = self.columns.get(&id);
        self.catalog
            .deviations(id)
            .iter()
            .filter(move |one| columns.is_none_or(|columns| columns.contains(&one.column)))
    }
}
