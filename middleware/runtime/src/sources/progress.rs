//! The event-time progress of a complex service.
//!
//! Its matches are rare, so they do not show that time has passed at its engine. One that reports its progress is
//! waited for: an instant closes once the service has passed it, has failed, or has timed out.

use eventloom_model::{Duration, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Every match that ends up to this instant has been delivered, unless a reading comes late.
    pub through: Timestamp,
    /// Up to this instant no reading will come late, as each of its sensors has sent something later. After a failure,
    /// the next plan takes over from here.
    pub confirmed: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pacing {
    pub progress: Progress,
    /// None for an engine that posts its progress.
    pub import: Option<Import>,
}

impl Progress {
    pub(crate) const NONE: Self = Self { through: Timestamp::MIN, confirmed: Timestamp::MIN };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Import {
    /// The seniority of its request. Our own later requests are junior to it.
    pub seniority: u32,
    /// Whether its server imports in turn, so that it could come to depend on one of ours.
    pub imports: bool,
    /// How long its server can hang before that is detected.
    pub timeout: Duration,
}

impl Import {
    /// The seniority by which it is kept from our older requests.
    pub(crate) fn bar(self) -> Option<u32> {
        self.imports.then_some(self.seniority)
    }
}
