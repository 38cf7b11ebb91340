//! An alarm, and what can happen to it.

use eventloom_model::{Name, Timestamp, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct Alarm {
    /// That of the match that raised it.
    pub id: u128,
    pub request: Name,
    pub key: Option<Name>,
    /// The end of the match that raised it.
    pub raised: Timestamp,
    /// The labels of that match.
    pub values: Vec<(Name, Value)>,
    /// The end of its latest match.
    pub last: Timestamp,
    pub count: u64,
    /// By whom, and when by the node's clock.
    pub acknowledged: Option<(Name, Timestamp)>,
    /// In event time.
    pub cleared: Option<(Timestamp, Ending)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// By `clear after`.
    Quiet,
    /// By `clear when`.
    Pattern,
    /// The request has lost its `clear` clause.
    Edited,
    /// The request or the instance is gone.
    Removed,
    /// Late readings have withdrawn all its matches.
    Withdrawn,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AlarmChange {
    pub transition: Transition,
    /// As it is after the change.
    pub alarm: Alarm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transition {
    Raised,
    Acknowledged,
    Cleared,
    /// Its count, its last match or its values have changed.
    Counted,
    /// It is cleared, and the node no longer keeps it.
    Forgotten,
}

impl Alarm {
    /// `raised`, `acknowledged` or `cleared`.
    pub fn state(&self) -> &'static str {
        match self {
            Self { cleared: Some(_), .. } => "cleared",
            Self { acknowledged: Some(_), .. } => "acknowledged",
            _ => "raised",
        }
    }

    pub(super) fn after(&self, transition: Transition) -> AlarmChange {
        AlarmChange { transition, alarm: self.clone() }
    }
}

impl Ending {
    pub const ALL: [Self; 5] = [Self::Quiet, Self::Pattern, Self::Edited, Self::Removed, Self::Withdrawn];

    pub fn name(self) -> &'static str {
        match self {
            Self::Quiet => "quiet",
            Self::Pattern => "pattern",
            Self::Edited => "edited",
            Self::Removed => "removed",
            Self::Withdrawn => "withdrawn",
        }
    }
}
