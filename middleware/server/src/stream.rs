//! The streams that can be read, and their names.

use std::fmt;
use std::sync::Arc;

use eventloom_model::Name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    /// The accepted readings of the service with this id.
    Readings(Name),
    /// By the name of their request.
    Matches(Name),
    Alarms(Name),
    Notices,
}

/// A stretch of a stream. Cursors rise within a stream, survive restarts, and are never 0.
pub struct Page {
    /// Each a line of JSON, with its cursor.
    pub entries: Vec<(u64, Arc<str>)>,
    /// The cursor to go on from.
    pub next: u64,
    /// How many entries after the cursor are no longer kept.
    pub missed: u64,
}

impl Stream {
    /// What comes before the slash in the name of a stream of matches.
    pub(crate) const MATCHES: &str = "requests";

    /// The reverse of its `Display`. It says nothing on whether the stream exists.
    pub fn parse(name: &str) -> Option<Self> {
        match name.split_once('/') {
            Some((_, "")) => None,
            Some(("services", id)) => Some(Self::Readings(id.into())),
            Some((Self::MATCHES, name)) => Some(Self::Matches(name.into())),
            Some(("alarms", name)) => Some(Self::Alarms(name.into())),
            _ => (name == "notices").then_some(Self::Notices),
        }
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Readings(id) => write!(f, "services/{id}"),
            Self::Matches(name) => write!(f, "requests/{name}"),
            Self::Alarms(name) => write!(f, "alarms/{name}"),
            Self::Notices => f.write_str("notices"),
        }
    }
}
