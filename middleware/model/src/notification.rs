//! How people are notified of a request's alarms.

use crate::{Duration, Name};

/// The clauses `severity`, `summary` and `remind`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Notification {
    pub severity: Severity,
    /// A template.
    pub summary: Option<Name>,
    /// The interval at which an alarm is repeated until it is acknowledged.
    pub remind: Option<Duration>,
}

/// The least severe is the smallest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Info,
    Warning,
    Minor,
    #[default]
    Major,
    Critical,
}

impl Severity {
    pub const ALL: [Self; 5] = [Self::Critical, Self::Major, Self::Minor, Self::Warning, Self::Info];

    pub fn name(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::Major => "major",
            Self::Minor => "minor",
            Self::Warning => "warning",
            Self::Info => "info",
        }
    }

    /// Parses a severity, ignoring letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|one| one.name().eq_ignore_ascii_case(name))
    }
}
