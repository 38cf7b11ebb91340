//! Why a call has not been carried out.

use eventloom_model::{BadInput, Name};
use eventloom_planner::Refusal;

use crate::{BrokenReader, Unstored};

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
    /// The change would void so many deferred readings of this service.
    Backlogged(Name, u64),
    Unstored(Unstored),
    /// Input outruns capacity. Send the same again after so long.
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
                write!(f, "\"{service}\" has {readings} deferred readings, which this change would void")
            }
            Self::Unstored(error) => error.fmt(f),
            Self::Busy(_) => f.write_str("input outruns capacity"),
        }
    }
}
