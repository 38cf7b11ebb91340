//! Finding the features that are at the same place as another.

use std::collections::BTreeMap;

use eventloom_model::{Name, Place, Point};
use smallvec::SmallVec;

type Cell = (i64, i64);

/// A fine grid, so that a place is compared only with those whose start is in its cell or the next.
#[derive(Default)]
pub(super) struct Places(BTreeMap<Cell, SmallVec<[(Place, Name); 1]>>);

fn cell(place: Place) -> Cell {
    let index = |degrees: f64| (degrees / (2.0 * Point::TOLERANCE)).floor() as i64;
    (index(place.start.latitude.0), index(place.start.longitude.0))
}

impl Places {
    pub fn insert(&mut self, place: Place, feature: Name) {
        self.0.entry(cell(place)).or_default().push((place, feature));
    }

    pub fn remove(&mut self, place: Place, feature: &Name) {
        let Some(features) = self.0.get_mut(&cell(place)) else { return };
        features.retain(|(_, other)| other != feature);
        if features.is_empty() {
            self.0.remove(&cell(place));
        }
    }

    /// The features at the same place.
    pub fn twins(&self, place: Place) -> impl Iterator<Item = &Name> {
        let (row, column) = cell(place);
        let around =
            (row - 1..=row + 1).flat_map(move |row| self.0.range((row, column - 1)..=(row, column + 1)));
        let features = around.flat_map(|(_, features)| features);
        features.filter(move |(other, _)| other.is_same(place)).map(|(_, feature)| feature)
    }
}
