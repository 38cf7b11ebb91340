//! Downsamples entries for a chart. It keeps the extremes of each time bucket, so that no spike is lost.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_model::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Deserialize)]
struct Point<'a> {
    #[serde(alias = "end")]
    time: &'a str,
    values: Map<String, Value>,
}

/// An entry, by its time and its cursor.
type Kept = ((Timestamp, u64), Arc<str>);

#[derive(Default)]
struct Stretch {
    /// By value: the entries with its lowest and its highest number.
    extremes: BTreeMap<String, [(f64, Kept); 2]>,
    latest: Option<Kept>,
}

pub(crate) struct Downsampler {
    most: usize,
    /// The length of a bucket, as a power of two of milliseconds.
    scale: u32,
    stretches: BTreeMap<i64, Stretch>,
    total: u64,
}

impl Stretch {
    fn note_number(&mut self, name: &str, number: f64, mut entry: impl FnMut() -> Kept) {
        match self.extremes.get_mut(name) {
            None => _ = self.extremes.insert(name.to_owned(), [(number, entry()), (number, entry())]),
            Some([lowest, _]) if number < lowest.0 => *lowest = (number, entry()),
            Some([_, highest]) if number > highest.0 => *highest = (number, entry()),
            Some(_) => {}
        }
    }

    fn absorb(&mut self, later: Self) {
        for (name, extremes) in later.extremes {
            extremes.iter().for_each(|(number, kept)| self.note_number(&name, *number, || kept.clone()));
        }
        self.latest = later.latest;
    }
}

impl Downsampler {
    /// Creates a downsampler with up to `most` buckets of equal length.
    pub fn new(most: usize) -> Self {
        Self { most: most.max(2), scale: 0, stretches: BTreeMap::new(), total: 0 }
    }

    /// Adds a reading or a match. Entries may be added in any order.
    pub fn add(&mut self, cursor: u64, entry: &str) {
        let Ok(Point { time, values }) = serde_json::from_str(entry) else { return };
        let Some(time) = Timestamp::parse(time) else { return };
        self.total += 1;
        let (stretch, text) =
            (self.stretches.entry(time.0 >> self.scale).or_default(), Arc::<str>::from(entry));
        let kept = || ((time, cursor), text.clone());
        for (name, value) in &values {
            if let Some(number) = value.as_f64().or(value.as_bool().map(f64::from)) {
                stretch.note_number(name, number, kept);
            }
        }
        if stretch.latest.as_ref().is_none_or(|(place, _)| *place < (time, cursor)) {
            stretch.latest = Some(kept());
        }
        while self.stretches.len() > self.most {
            self.scale += 1;
            for (place, stretch) in std::mem::take(&mut self.stretches) {
                self.stretches.entry(place >> 1).or_default().absorb(stretch);
            }
        }
    }

    /// Returns the kept entries with their cursors, sorted by time, and the number of entries that were added.
    pub fn finish(self) -> (Vec<(u64, Arc<str>)>, u64) {
        let kept = self.stretches.into_values().flat_map(|stretch| {
            stretch.extremes.into_values().flatten().map(|(_, kept)| kept).chain(stretch.latest)
        });
        (
            BTreeMap::from_iter(kept).into_iter().map(|((_, cursor), entry)| (cursor, entry)).collect(),
            self.total,
        )
    }
}
