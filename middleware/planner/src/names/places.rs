//! Finding a feature that is at the same place as another.

use eventloom_model::{Name, Place, Point};
use rustc_hash::FxHashMap;

/// A fine grid, so that a place is compared only with those whose start is in its cell or the next.
#[derive(Default)]
pub(super) struct Places(FxHashMap<(i64, i64), Vec<(Place, Name)>>);

fn cell(place: Place) -> (i64, i64) {
    let index = |degrees: f64| (degrees / (2.0 * Point::TOLERANCE)).floor() as i64;
    (index(place.start.latitude.0), index(place.start.longitude.0))
}

impl Places {
    pub fn insert(&mut self, place: Place, feature: Name) {
        self.0.entry(cell(place)).or_default().push((place, feature));
    }

    pub fn twin(&self, place: Place) -> Option<&(Place, Name)> {
        let (row, column) = cell(place);
        let around = (-1..=1).flat_map(|up| (-1..=1).map(move |right| (row + up, column + right)));
        around.filter_map(|key| self.0.get(&key)).flatten().find(|(other, _)| other.is_same(place))
    }
}
