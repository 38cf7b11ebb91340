//! What a worker has decided about a reading. It is stored, so that a successor does not decide again.

use eventloom_model::{Reading, ServiceId, Timestamp, Value};
use smallvec::SmallVec;

use crate::intake::{Fate, Rejection};
use crate::node::Node;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Accepted,
    /// Accepted, but for the values in these columns, which could not be true.
    Partial(Vec<usize>),
    /// It was in time, and went into the backlog. Its values are checked when it comes out.
    Deferred,
    /// None of its values could be true. It still shows that its sensor is alive.
    Faulty,
    Duplicate,
    /// Too late, dated in the future, not a number, or for a service that was gone. It has left no trace.
    SetAside,
}

impl Verdict {
    /// Hands a reading to the node, and gives its fate with the verdict to store.
    #[inline]
    pub fn decide(node: &mut Node, now: Timestamp, id: ServiceId, reading: Reading) -> (Fate, Self) {
        let known: SmallVec<[bool; 16]> = reading.values.iter().map(Value::is_known).collect();
        let (fate, places) = node.handle_stored_reading(now, id, reading);
        let verdict = match &fate {
            Fate::Duplicate => Self::Duplicate,
            Fate::SetAside(why) if matches!(**why, Rejection::Fault { .. }) => Self::Faulty,
            Fate::SetAside(_) | Fate::Unrouted => Self::SetAside,
            // Modes are in the journal by themselves.
            Fate::Accepted if !node.catalog.mode(id).is_evaluated() => Self::Accepted,
            Fate::Accepted => {
                let columns = known.iter().zip(&places).enumerate();
                let dropped = columns.filter(|(_, (is_known, place))| **is_known && **place == 0);
                let dropped: Vec<_> = dropped.map(|(column, _)| column).collect();
                if dropped.is_empty() { Self::Accepted } else { Self::Partial(dropped) }
            }
        };
        (fate, verdict)
    }

    /// Whether no part of the reading counts.
    pub fn is_rejection(&self) -> bool {
        matches!(self, Self::Faulty | Self::Duplicate | Self::SetAside)
    }

    /// Whether the value in this column counts. None if the verdict leaves that open.
    pub(super) fn keeps(&self, column: usize) -> Option<bool> {
        match self {
            Self::Deferred => None,
            Self::Partial(dropped) => Some(!dropped.contains(&column)),
            _ => Some(!self.is_rejection()),
        }
    }
}
