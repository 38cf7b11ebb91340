//! What a service's columns were called when each of its readings was logged.
//!
//! A logged reading holds only values and two checksums. An edit stores the layout that it replaces, so that
//! the readings from before it can still be listed.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use eventloom_model::{Name, Reading, Service, Unit};
use eventloom_runtime::Node;
use eventloom_storage::Logged;
use serde::{Deserialize, Serialize};

use super::shapes::{naming, shape};
use super::stored::{self, LAYOUTS};
use crate::wire;
use crate::worker::LocalStore;

/// A service keeps this many former layouts. Going back to an earlier one adds none.
const MOST_LAYOUTS: usize = 1_000;

/// A service's columns at one time. Part of the stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    shape: u32,
    naming: u32,
    columns: Vec<Name>,
    /// By column. Empty for a complex service.
    units: Vec<Option<String>>,
    /// In a cluster, where its readings went.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    partition: Option<u16>,
}

/// All the layouts that a service has had.
pub(crate) struct Layouts {
    service: Name,
    /// Oldest first.
    former: Vec<Layout>,
    present: Layout,
}

/// A logged reading, with the layout that it was logged in.
pub(crate) struct Listed<'a> {
    pub reading: Reading,
    layout: &'a Layout,
}

impl Layout {
    pub fn of(service: &Service, partition: Option<u16>) -> Self {
        let units = service.observed().iter().map(|one| one.unit.as_ref().map(Unit::code).map(str::to_owned));
        let (shape, naming) = (shape(service), naming(service));
        Self { shape, naming, columns: service.columns(), units: units.collect(), partition }
    }

    /// The layout that a service has now, if this description would give it another.
    pub fn replaced_by(node: &Node, new: &Service) -> Option<Self> {
        let id = node.catalog().find(&new.id)?;
        let old = node.catalog().entry(id).service.as_deref().filter(|old| old.id == new.id)?;
        let differs = old.offer != new.offer && (shape(old), naming(old)) != (shape(new), naming(new));
        differs.then(|| Self::of(old, node.assignment().map(|_| node.partition(id))))
    }

    fn unit(&self, column: &Name) -> Option<&Option<String>> {
        self.units.get(self.columns.iter().position(|own| own == column)?)
    }
}

fn load(storage: &dyn LocalStore, service: &str) -> io::Result<Vec<Layout>> {
    storage.document(LAYOUTS, service)?.map_or(Ok(Vec::new()), |text| stored::parse(service, &text))
}

/// The documents of [`LAYOUTS`] to store for a write to the registry. None deletes one.
pub(crate) fn layout_documents(
    storage: &dyn LocalStore,
    replaced: Vec<(Name, Layout)>,
    removed: &[Name],
) -> io::Result<Vec<(Name, Option<String>)>> {
    let mut documents = Vec::new();
    for service in removed {
        if storage.document(LAYOUTS, service)?.is_some() {
            documents.push((service.clone(), None));
        }
    }
    for (service, layout) in replaced {
        let mut former = load(storage, &service)?;
        if !former.contains(&layout) {
            former.drain(..former.len().saturating_sub(MOST_LAYOUTS - 1));
            former.push(layout);
        }
        documents.push((service, Some(stored::text(&former))));
    }
    Ok(documents)
}

impl Layouts {
    pub fn load(storage: &dyn LocalStore, service: Name, present: Layout) -> io::Result<Self> {
        Ok(Self { former: load(storage, &service)?, service, present })
    }

    fn all(&self) -> impl Iterator<Item = &Layout> {
        self.former.iter().chain([&self.present])
    }

    pub fn service(&self) -> &str {
        &self.service
    }

    /// In a cluster, the partitions that hold the service's readings.
    pub fn partitions(&self) -> BTreeSet<u16> {
        self.all().filter_map(|layout| layout.partition).collect()
    }

    fn has_changed(&self) -> bool {
        !self.former.is_empty()
    }

    /// Finds a logged reading's layout. None unless it is an accepted reading of this service.
    pub fn find(&self, logged: &Logged) -> Option<Listed<'_>> {
        if !logged.accepted || logged.service != &*self.service {
            return None;
        }
        let alike = || self.all().filter(|layout| layout.shape == logged.shape);
        // Format 1 logged no naming, and its readings are older than any other.
        let layout = alike().find(|layout| layout.naming == logged.naming).or_else(|| alike().next())?;
        Some(Listed { reading: logged.reading.clone(), layout })
    }

    /// Formats a reading as JSON. It states each unit that the column of that name no longer has.
    pub fn show(&self, Listed { reading, layout }: &Listed) -> Arc<str> {
        let has_changed = |column, unit| self.present.unit(column).is_some_and(|present| present != unit);
        let units = layout.columns.iter().zip(&layout.units);
        let units = units.filter(|(column, unit)| self.has_changed() && has_changed(column, *unit));
        let units = units.filter_map(|(column, unit)| Some((&**column, unit.as_deref()?))).collect();
        wire::reading(&self.service, layout.units.is_empty(), &layout.columns, units, reading).into()
    }
}
