//! What a worker has decided about a reading. It is stored, so that a successor does not decide again.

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
    /// Whether no part of the reading counts.
    pub fn is_rejection(&self) -> bool {
        matches!(self, Self::Faulty | Self::Duplicate | Self::SetAside)
    }

    /// Whether the value in this column counts. None if the verdict leaves that open.
    pub(crate) fn keeps(&self, column: usize) -> Option<bool> {
        match self {
            Self::Deferred => None,
            Self::Partial(dropped) => Some(!dropped.contains(&column)),
            _ => Some(!self.is_rejection()),
        }
    }
}
