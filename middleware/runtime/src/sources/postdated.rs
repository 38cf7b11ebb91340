//! The quality updates that are dated ahead of the clock, and wait for their time.

use std::collections::BTreeMap;

use eventloom_model::{QualityUpdate, ServiceId, Timestamp};

/// The most updates that may wait.
pub(super) const MOST_POSTDATED: usize = 100_000;

/// An update's time, and its number in the order of arrival.
type Turn = (Timestamp, u64);

#[derive(Default)]
pub(crate) struct Postdated {
    by_time: BTreeMap<Turn, ServiceId>,
    by_service: BTreeMap<(ServiceId, Turn), QualityUpdate>,
    arrived: u64,
    dropped: u64,
}

impl Postdated {
    /// Queues an update. If the queue is full, returns how many updates have been turned away.
    pub fn push(&mut self, time: Timestamp, id: ServiceId, update: QualityUpdate) -> Result<(), u64> {
        if self.by_time.len() >= MOST_POSTDATED {
            self.dropped += 1;
            return Err(self.dropped);
        }
        self.arrived += 1;
        self.by_time.insert((time, self.arrived), id);
        self.by_service.insert((id, (time, self.arrived)), update);
        Ok(())
    }

    #[inline]
    pub fn next_time(&self) -> Option<Timestamp> {
        self.by_time.first_key_value().map(|((time, _), _)| *time)
    }

    #[inline]
    pub fn pop_due(&mut self, now: Timestamp) -> Option<(ServiceId, QualityUpdate)> {
        let (turn, id) = self.by_time.first_entry().filter(|first| first.key().0 <= now)?.remove_entry();
        Some((id, self.by_service.remove(&(id, turn))?))
    }

    /// A service's waiting updates, in the order in which they will apply.
    pub fn of(&self, id: ServiceId) -> impl Iterator<Item = &QualityUpdate> {
        let all = (id, (Timestamp::MIN, 0))..=(id, (Timestamp::MAX, u64::MAX));
        self.by_service.range(all).map(|(_, update)| update)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn updates_are_listed_by_service_and_apply_by_time_and_then_by_arrival() {
        let mut postdated = Postdated::default();
        for (time, id) in [(9, 1), (5, 2), (5, 1), (7, 0)] {
            let update = QualityUpdate { time: Some(Timestamp(time)), ..QualityUpdate::default() };
            postdated.push(Timestamp(time), ServiceId(id), update).unwrap();
        }
        let times: Vec<_> = postdated.of(ServiceId(1)).filter_map(|update| update.time).collect();
        assert_eq!(times, [Timestamp(5), Timestamp(9)]);
        let due: Vec<_> =
            std::iter::from_fn(|| postdated.pop_due(Timestamp(7))).map(|(id, _)| id.0).collect();
        assert_eq!((due, postdated.next_time()), (vec![2, 1, 0], Some(Timestamp(9))));
        assert_eq!(postdated.of(ServiceId(1)).count(), 1);
    }
}
