//! The outcome of reading one row of input.

use eventloom_model::{BadInput, ServiceId};

#[derive(Clone, Debug, PartialEq)]
pub enum Row<T> {
    Routed { service: ServiceId, item: T, line: usize },
    SetAside(SetAside),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetAside {
    pub kind: SetAsideKind,
    /// Where the row starts, from 1.
    pub line: usize,
    /// One of a few short phrases, by which rows can be grouped.
    pub topic: &'static str,
    /// The field, the value, the cause and the remedy.
    pub reason: String,
    /// The id that it names, if no service has that.
    pub unknown_id: Option<String>,
}

impl SetAside {
    pub fn invalid(line: usize, topic: &'static str, reason: String) -> Self {
        Self { kind: SetAsideKind::Invalid, line, topic, reason, unknown_id: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetAsideKind {
    Invalid,
    /// It names a service that is not registered.
    Unrouted,
}

impl<T> Row<T> {
    /// The same row, with `lines` added to its line number.
    #[inline]
    pub(crate) fn below(mut self, lines: usize) -> Self {
        let (Self::Routed { line, .. } | Self::SetAside(SetAside { line, .. })) = &mut self;
        *line += lines;
        self
    }

    /// The same row, said to be on another line.
    pub(crate) fn on_line(mut self, other: usize) -> Self {
        let (Self::Routed { line, .. } | Self::SetAside(SetAside { line, .. })) = &mut self;
        *line = other;
        self
    }
}

const UNKNOWN_SERVICE: &str = "unknown service";

/// Why a row is set aside: a topic and a reason. Boxed, so that the results of good rows stay small.
#[derive(Clone, Debug)]
pub(crate) struct Flaw(Box<(&'static str, String)>);

impl Flaw {
    #[cold]
    pub(crate) fn new(topic: &'static str, reason: impl Into<String>) -> Self {
        Self(Box::new((topic, reason.into())))
    }

    /// The row names a service that is not registered.
    pub(crate) fn unrouted(reason: String) -> Self {
        Self::new(UNKNOWN_SERVICE, reason)
    }

    pub(crate) fn on_line<T>(self, line: usize) -> Row<T> {
        let (topic, reason) = *self.0;
        let kind = if topic == UNKNOWN_SERVICE { SetAsideKind::Unrouted } else { SetAsideKind::Invalid };
        Row::SetAside(SetAside { kind, ..SetAside::invalid(line, topic, reason) })
    }
}

impl From<Flaw> for BadInput {
    /// The reason holds the remedy.
    fn from(flaw: Flaw) -> Self {
        Self::new(flaw.0.1, "")
    }
}
