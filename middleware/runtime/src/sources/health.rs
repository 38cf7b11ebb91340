//! Whether a source is alive, and whether it can be trusted to stay so.

use eventloom_model::{Duration, Lifetime, Service, Timestamp};
use eventloom_planner::Standing;

/// A service with no period counts as unavailable once its link has been lost for this long.
pub(super) const PATIENCE: Duration = Duration::seconds(30);

/// A source that has failed is steady again after this many good readings in a row.
const STEADY_READINGS: u8 = 3;
/// A source with no period that says it is up again is steady after this long.
const STEADY_TIME: Duration = Duration::seconds(60);

pub(crate) struct Health {
    pub period: Option<Duration>,
    pub lifetime: Option<Lifetime>,
    /// When, by the node's clock, it last sent something new, or was registered.
    pub heard: Timestamp,
    /// How much later than usual a reading may come, by its measured jitter.
    pub slack: Duration,
    pub silent: bool,
    /// Whether it has reported itself down.
    pub down: bool,
    /// How many more good readings it must send to count as steady.
    pub probation: u8,
    /// When it becomes steady, after saying that it is up.
    pub steady_at: Option<Timestamp>,
    /// Since when the link by which its readings come has been lost.
    pub cut_off: Option<Timestamp>,
    /// Whether it posts its progress, and so is expected to send even with no period.
    pub posts_progress: bool,
}

impl Health {
    pub fn new(service: Option<&Service>, now: Timestamp) -> Self {
        Self {
            period: service.and_then(|service| service.period),
            lifetime: service.and_then(Service::lifetime),
            heard: now,
            slack: Duration::ZERO,
            silent: false,
            down: false,
            probation: 0,
            steady_at: None,
            cut_off: None,
            posts_progress: false,
        }
    }

    pub fn standing(&self) -> Standing {
        match self {
            _ if self.silent || self.down => Standing::Down,
            Self { probation: 1.., .. } => Standing::Probation,
            Self { steady_at: Some(_), .. } => Standing::Recovered,
            _ => Standing::Steady,
        }
    }

    /// Whether its link is lost. A source that has been heard since then has another route.
    pub fn is_cut_off(&self) -> bool {
        self.cut_off.is_some_and(|since| self.heard <= since) && !self.down
    }

    /// How long a silence counts as failure.
    #[inline]
    pub fn limit(&self) -> Option<Duration> {
        self.lifetime.map(|lifetime| lifetime.limit)
    }

    /// When its silence limit runs out. A reading at that very instant is still in time.
    pub fn silence_limit(&self) -> Timestamp {
        match (self.limit(), self.cut_off.filter(|_| self.is_cut_off())) {
            _ if self.silent => Timestamp::MAX,
            (Some(limit), _) => self.heard + limit + self.slack.min(limit),
            (None, Some(since)) => since + PATIENCE,
            (None, None) if self.posts_progress => self.heard + PATIENCE,
            (None, None) => Timestamp::MAX,
        }
    }

    /// When its status next changes if nothing is heard.
    pub fn timer(&self) -> Timestamp {
        self.silence_limit().min(self.steady_at.unwrap_or(Timestamp::MAX))
    }

    pub fn distrust(&mut self) {
        self.probation = STEADY_READINGS;
    }

    /// Counts a good reading that came `gap` after the one before.
    pub fn prove(&mut self, gap: Duration) {
        let skipped = self.period.is_some_and(|period| gap >= period * 2);
        self.probation = if skipped { STEADY_READINGS - 1 } else { self.probation - 1 };
    }

    /// Records that the source has reported itself up, which ends a probation and restarts its silence limit.
    pub fn announce_up(&mut self, now: Timestamp) {
        let steady_at = Some(now + self.period.and(self.limit()).unwrap_or(STEADY_TIME));
        let Self { period, lifetime, posts_progress, .. } = *self;
        *self = Self { steady_at, period, lifetime, posts_progress, ..Self::new(None, now) };
    }
}
