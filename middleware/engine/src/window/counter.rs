//! The rises of a counter, which may be reset, and may be read from one service after another.

use eventloom_model::ServiceId;
use smallvec::SmallVec;

#[derive(Default)]
pub(crate) struct Counter(SmallVec<[Level; 1]>);

/// Each service counts from a start of its own, so a rise is never taken between two of them.
struct Level {
    service: ServiceId,
    value: f64,
    /// What other services have counted since. Its next rise covers that time too.
    credited: f64,
}

impl Counter {
    /// Takes a reading, and gives its rise. A fall is a reset, and a service's first reading is no rise.
    #[inline]
    pub fn rise(&mut self, service: ServiceId, value: f64) -> f64 {
        let rise = self.set(service, value).map_or(0.0, |before| {
            let whole = if value < before.value { value } else { value - before.value };
            (whole - before.credited).max(0.0)
        });
        self.0.iter_mut().filter(|other| other.service != service).for_each(|other| other.credited += rise);
        rise
    }

    /// Sets the value from which a service's next rise is measured.
    pub fn rebase(&mut self, service: ServiceId, value: f64) {
        self.set(service, value);
    }

    #[inline]
    fn set(&mut self, service: ServiceId, value: f64) -> Option<Level> {
        let level = Level { service, value, credited: 0.0 };
        match self.0.iter_mut().find(|known| known.service == service) {
            Some(known) => return Some(std::mem::replace(known, level)),
            None => self.0.push(level),
        }
        None
    }
}
