//! The lanes that get a stream's readings later than the others.

use std::collections::BTreeMap;

use eventloom_engine::Lane;
use eventloom_model::{Duration, Name, Priority, ServiceId, Timestamp};

use super::queue::RateLimiter;

#[derive(Default)]
pub(crate) struct Lag {
    pub request: Name,
    pub priority: Priority,
    pub patience: Duration,
    /// The rate that an operator has set. With one, the lane lags even if there is capacity.
    pub rate: Option<u32>,
    pub pace: RateLimiter,
    pub behind: BTreeMap<ServiceId, Behind>,
}

pub(crate) struct Behind {
    /// The lane has had every reading up to this time, and no later one.
    pub fed: Timestamp,
    /// Roughly when the first reading that the lane lacks arrived.
    pub since: Timestamp,
    /// How many it lacked when it was last fed, and how many have come since.
    pub readings: usize,
}

impl Lag {
    pub fn age(&self, now: Timestamp) -> Duration {
        self.behind.values().map(|behind| now - behind.since).max().unwrap_or_default()
    }
}

#[derive(Default)]
pub(crate) struct Lags(BTreeMap<Lane, Lag>);

impl Lags {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, lane: Lane) -> Option<&Lag> {
        self.0.get(&lane)
    }

    pub fn get_mut(&mut self, lane: Lane) -> Option<&mut Lag> {
        self.0.get_mut(&lane)
    }

    pub fn insert(&mut self, lane: Lane, lag: Lag) {
        self.0.insert(lane, lag);
    }

    pub fn remove(&mut self, lane: Lane) -> Option<Lag> {
        self.0.remove(&lane)
    }

    pub fn requests(&self) -> impl Iterator<Item = &Name> {
        self.0.values().map(|lag| &lag.request)
    }

    /// The lanes that are behind on some stream.
    pub fn lagging(&self) -> impl Iterator<Item = (&Lane, &Lag)> {
        self.0.iter().filter(|(_, lag)| !lag.behind.is_empty())
    }

    pub fn behind(&self, lane: Lane, stream: ServiceId) -> Option<&Behind> {
        self.get(lane)?.behind.get(&stream)
    }

    /// The time up to which a lane has had a stream's readings.
    pub fn fed(&self, lane: Lane, stream: ServiceId) -> Timestamp {
        self.behind(lane, stream).map_or(Timestamp::MAX, |behind| behind.fed)
    }

    pub fn is_lagging(&self, lane: Lane) -> bool {
        self.get(lane).is_some_and(|lag| !lag.behind.is_empty())
    }
}
