//! The measures against overload, and their targets.

use std::fmt;

use eventloom_model::{Duration, Name, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// A service's readings.
    Stream(Name),
    Request(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Measure {
    Shed(Shedding),
    /// Defers readings. `rate` limits how many a second are resumed.
    Defer {
        newest_first: bool,
        rate: Option<u32>,
    },
    /// Runs this share of its instances on a peer: this one, or any.
    Forward {
        peer: Option<Name>,
        share: f64,
    },
    /// Moves to the plan with the least bandwidth that keeps the bounds.
    Replan,
    Refuse,
}

/// How readings are chosen for shedding. Each stream is counted separately.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shedding {
    /// Keeps the first `most` readings that come in each interval.
    Interval { length: Duration, most: u32 },
    /// Keeps `after` readings, and then sheds one.
    Count { after: u32 },
    /// Sheds each reading with this chance.
    Probability(f64),
    /// Sheds this share: the readings that are least likely to complete a match.
    Semantic(f64),
}

/// A measure on one target.
#[derive(Clone, Debug, PartialEq)]
pub struct Escalation {
    pub id: u64,
    pub target: Target,
    pub measure: Measure,
    pub is_paused: bool,
    /// Whether it is the controller's, and not an operator's.
    pub is_automatic: bool,
    /// When it was last changed.
    pub since: Timestamp,
    /// Why the controller chose it.
    pub detail: String,
}

impl Target {
    pub fn name(&self) -> &Name {
        let (Self::Stream(name) | Self::Request(name)) = self;
        name
    }
}

impl Measure {
    /// The share that it keeps, if it sheds by a share.
    pub(super) fn kept(&self) -> Option<f64> {
        match self {
            Self::Shed(Shedding::Probability(share) | Shedding::Semantic(share)) => Some(1.0 - share),
            _ => None,
        }
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = |share: f64| (share * 1e3).round() / 10.0;
        match *self {
            Self::Shed(Shedding::Interval { length, most }) => {
                write!(f, "shedding all but {most} readings in {length}")
            }
            Self::Shed(Shedding::Count { after }) => write!(f, "shedding one reading after every {after}"),
            Self::Shed(Shedding::Probability(share)) => write!(f, "shedding {}% at random", percent(share)),
            Self::Shed(Shedding::Semantic(share)) => {
                write!(f, "shedding the {}% least likely to match", percent(share))
            }
            Self::Defer { newest_first: false, .. } => f.write_str("deferral"),
            Self::Defer { newest_first: true, .. } => f.write_str("deferral with the newest first"),
            Self::Forward { .. } => f.write_str("forwarding"),
            Self::Replan => f.write_str("a plan with less bandwidth"),
            Self::Refuse => f.write_str("back-pressure"),
        }
    }
}
