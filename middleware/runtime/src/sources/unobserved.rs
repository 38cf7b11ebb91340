//! Ranges of event time in which a service's silence proves nothing: it was in maintenance, or a stored reading of it
//! was lost.

use std::ops::Range;

use eventloom_model::{Duration, Timestamp};

/// Beyond this, the two oldest stretches of a service are joined.
const MOST_STRETCHES: usize = 64;

/// One service's unobserved stretches, sorted by their starts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unobserved {
    stretches: Vec<Range<Timestamp>>,
    /// The maintenance that is under way: from its start to just after its latest reading.
    maintenance: Option<Range<Timestamp>>,
}

impl Unobserved {
    pub fn new(stretches: Vec<Range<Timestamp>>, maintenance: Option<Range<Timestamp>>) -> Self {
        Self { stretches, maintenance }
    }

    pub fn stretches(&self) -> &[Range<Timestamp>] {
        &self.stretches
    }

    pub fn maintenance(&self) -> Option<&Range<Timestamp>> {
        self.maintenance.as_ref()
    }

    pub(crate) fn begin_maintenance(&mut self, time: Timestamp) {
        self.maintenance = Some(time..time);
    }

    /// Extends the maintenance over a reading that came during it.
    pub(crate) fn note_reading(&mut self, time: Timestamp) {
        let maintenance = self.maintenance.get_or_insert(Timestamp::MIN..time);
        maintenance.end = maintenance.end.max(time.next());
    }

    /// Ends the maintenance, and forgets the stretches that ended more than `kept` before it began.
    pub(crate) fn end_maintenance(&mut self, time: Timestamp, kept: Duration) {
        // A service that was edited during its maintenance has been in maintenance all its life.
        let Range { start, end } = self.maintenance.take().unwrap_or(Timestamp::MIN..time);
        self.stretches.retain(|old| old.end + kept >= start);
        self.add(start..end.max(time));
    }

    pub(crate) fn add(&mut self, stretch: Range<Timestamp>) {
        if stretch.is_empty() || self.stretches.contains(&stretch) {
            return;
        }
        self.stretches.insert(self.stretches.partition_point(|old| old.start <= stretch.start), stretch);
        if self.stretches.len() > MOST_STRETCHES {
            let second = self.stretches.remove(1);
            self.stretches[0].end = self.stretches[0].end.max(second.end);
        }
    }

    /// Whether it has no stretch that is over.
    pub(crate) fn is_empty(&self) -> bool {
        self.stretches.is_empty()
    }

    /// The parts of these times that it has not observed.
    pub(crate) fn within(
        &self,
        is_in_maintenance: bool,
        times: &[Range<Timestamp>],
    ) -> Vec<Range<Timestamp>> {
        let began = self.maintenance.as_ref().map_or(Timestamp::MIN, |maintenance| maintenance.start);
        let open = is_in_maintenance.then_some(began..Timestamp::MAX);
        let overlaps = self
            .stretches
            .iter()
            .chain(&open)
            .flat_map(|own| times.iter().map(|other| own.start.max(other.start)..own.end.min(other.end)));
        overlaps.filter(|overlap| !overlap.is_empty()).collect()
    }
}
