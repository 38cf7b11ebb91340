//! Checksums of what a service delivers, which tell whether a stored reading still fits it.

use std::sync::Arc;

use eventloom_model::{Service, ServiceId};
use eventloom_planner::Catalog;

/// By service number. A service that delivers something else gets a new number.
#[derive(Default)]
pub(crate) struct Shapes {
    shapes: Vec<Option<u32>>,
    /// Each with the description that it is of, since a service keeps its number when a field is renamed.
    namings: Vec<Option<(Arc<Service>, u32)>>,
}

/// A checksum of what a service's columns mean. Readings of another shape are listed, but not evaluated.
pub(crate) fn shape(service: &Service) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    let mut add = |text: &str| [text.as_bytes(), &[0]].into_iter().for_each(|bytes| hasher.update(bytes));
    for observed in service.observed() {
        [&observed.property, &observed.feature].into_iter().for_each(|name| add(name));
        add(observed.unit.as_ref().map_or("", |unit| unit.code()));
    }
    if service.observed().is_empty() {
        service.columns().iter().for_each(|label| add(label));
    }
    hasher.finalize()
}

/// A checksum of what a service's columns are called, in three bytes. Never zero.
pub(super) fn naming(service: &Service) -> u32 {
    (crc32fast::hash(service.columns().join("\0").as_bytes()) >> 8).max(1)
}

impl Shapes {
    #[inline]
    pub fn naming(&mut self, catalog: &Catalog, id: ServiceId) -> u32 {
        let Some(service) = &catalog.entry(id).service else { return 0 };
        if self.namings.len() <= id.index() {
            self.namings.resize(id.index() + 1, None);
        }
        let known = &mut self.namings[id.index()];
        known.take_if(|(described, _)| !Arc::ptr_eq(described, service));
        known.get_or_insert_with(|| (service.clone(), naming(service))).1
    }

    #[inline]
    pub fn of(&mut self, catalog: &Catalog, id: ServiceId) -> u32 {
        if self.shapes.len() <= id.index() {
            self.shapes.resize(id.index() + 1, None);
        }
        *self.shapes[id.index()].get_or_insert_with(|| catalog.entry(id).service.as_deref().map_or(0, shape))
    }
}
