//! Why a call has not been carried out.

use eventloom_model::{BadInput, Name};
use eventloom_planner::Refusal;
use std::fmt;

use crate::BrokenReader;

#[derive(Debug)]
pub enum Denied {
    Bad(BadInput),
    NoPlan(Refusal),
    /// A different request has this name.
    Taken(Name),
    /// These requests read the matches of the one that was to be deleted.
    Followed(Vec<Name>),
    /// The change would break these readers of a stream.
    Breaks(Vec<BrokenReader>),
    /// The change would invalidate this many deferred readings of this service.
    Backlogged(Name, u64),
    /// The item to delete is still used by this, such as `source acme`.
    InUse(String),
    Unstored(Unstored),
    /// Input exceeds capacity. Retry after this delay.
    Busy(std::time::Duration),
}

impl From<BadInput> for Denied {
    fn from(error: BadInput) -> Self {
        Self::Bad(error)
    }
}

impl From<Unstored> for Denied {
    fn from(error: Unstored) -> Self {
        Self::Unstored(error)
    }
}

impl std::fmt::Display for Denied {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Bad(error) => error.fmt(f),
            Self::NoPlan(refusal) => refusal.fmt(f),
            Self::Taken(name) => write!(f, "a different request is running as \"{name}\""),
            Self::Followed(_) => f.write_str("other requests read this one's matches"),
            Self::Breaks(readers) => write!(f, "this would break {}", BrokenReader::listed(readers)),
            Self::Backlogged(service, readings) => {
                write!(
                    f,
                    "\"{service}\" has {readings} deferred readings, which this change would invalidate"
                )
            }
            Self::InUse(user) => write!(f, "the {user} uses it"),
            Self::Unstored(error) => error.fmt(f),
            Self::Busy(_) => f.write_str("input exceeds capacity"),
        }
    }
}

/// Why a write could not be stored. The call may be retried.
#[derive(Clone, Debug)]
pub enum Unstored {
    Disk(String),
    /// A failure in the cluster. The write may still have been stored.
    Cluster(String),
}

impl fmt::Display for Unstored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(why) => write!(f, "the data folder cannot be written: {why}"),
            Self::Cluster(why) => write!(f, "the cluster has not confirmed the call: {why}"),
        }
    }
}
