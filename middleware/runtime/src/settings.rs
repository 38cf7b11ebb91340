//! How a node is set up.

use std::num::NonZeroU32;

use eventloom_engine::Prefilter;
use eventloom_model::Duration;

use crate::load::sampling::Sampling;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// The node's clock is the wall clock, and each instance has an event time of its own.
    Live,
    /// Readings and updates come in the order of their times, and the node's clock is that time.
    Replay,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub pace: Pace,
    /// How late a reading may come and still be evaluated.
    pub lateness: Duration,
    /// Whether the driver stores readings and matches, and runs the jobs from
    /// [`Node::poll_history_job`](crate::Node::poll_history_job). Memory is then only a cache.
    pub has_history: bool,
    /// How many readings all logs together may keep for lateness alone.
    pub log_budget: usize,
    /// How many readings a second may be evaluated. If None, it is estimated from the driver's measured effort.
    pub capacity: Option<NonZeroU32>,
    /// How many bytes of readings may be deferred.
    pub backlog_size: u64,
    /// An adaptation that takes more search steps than this is handed out as an [`Output::Search`].
    pub inline_steps: Option<u64>,
    /// If more instances than this are due at once, the continuous queries among them are queued for
    /// [`Node::run_queued`].
    pub inline_queries: usize,
    /// If more timers of sources, or of instances, than this are due at once, the rest are queued too.
    pub inline_timers: usize,
    /// Whether continuous queries are answered by jobs from [`Node::poll_query_job`](crate::Node::poll_query_job).
    pub query_jobs: bool,
    /// How many operator graphs share the circuits, and so how many cores costly ones can use.
    pub shards: usize,
    /// Microseconds since any fixed moment. Used only in reports, never in decisions.
    pub stopwatch: fn() -> u64,
    pub prefilter: Prefilter,
    /// None if the load is not to be monitored.
    pub sampling: Option<Sampling>,
}

/// With a store, how long memory holds readings, and how many of each instance's matches.
const LONGEST_CACHED: Duration = Duration::seconds(3_600);
const MOST_REMEMBERED: usize = 256;

impl Settings {
    /// How late a reading may come and still be evaluated from memory.
    #[inline]
    pub fn cached(&self) -> Duration {
        if self.has_history { self.lateness.min(LONGEST_CACHED) } else { self.lateness }
    }

    /// How many of its matches an instance remembers.
    #[inline]
    pub(crate) fn most_remembered(&self) -> usize {
        if self.has_history { MOST_REMEMBERED } else { usize::MAX }
    }

    pub fn new(pace: Pace) -> Self {
        Self {
            pace,
            lateness: Duration::seconds(3_600),
            has_history: false,
            log_budget: 2_000_000,
            capacity: None,
            backlog_size: 1 << 30,
            inline_steps: None,
            inline_queries: usize::MAX,
            inline_timers: usize::MAX,
            query_jobs: false,
            shards: 1,
            stopwatch: || 0,
            prefilter: Prefilter::default(),
            sampling: None,
        }
    }
}
