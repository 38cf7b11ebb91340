//! A request's priority and policy for when input exceeds capacity.

use std::fmt;

/// Under overload, lower priorities are degraded first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Low,
    #[default]
    Normal,
    High,
    /// Never degraded.
    Critical,
}

/// How a request is degraded under overload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overload {
    Refuse,
    Forward,
    Defer { newest_first: bool },
    Shed { semantic: bool },
}

impl Priority {
    pub const ALL: [Self; 4] = [Self::Critical, Self::High, Self::Normal, Self::Low];

    pub fn name(self) -> &'static str {
        ["low", "normal", "high", "critical"][self as usize]
    }
}

/// As it is written after `overload`.
impl fmt::Display for Overload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Refuse => "refuse",
            Self::Forward => "forward",
            Self::Defer { newest_first: false } => "defer",
            Self::Defer { newest_first: true } => "defer newest first",
            Self::Shed { semantic: true } => "shed semantic",
            Self::Shed { semantic: false } => "shed random",
        })
    }
}
