//! The streams that can be read: their names, their routes, and what their entries hold.

use std::fmt;
use std::sync::Arc;

use eventloom_model::Name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stream {
    /// The accepted readings of the service with this id.
    Readings(Name),
    /// The matches of the request with this name.
    Matches(Name),
    Alarms(Name),
    /// The alarms of every request.
    AllAlarms,
    /// The alarms about sensors, requests and connections that have failed.
    Health,
    Notices,
}

/// A page of a stream. Cursors increase within a stream, survive restarts, and are never 0.
pub(crate) struct Page {
    /// Each a line of JSON, with its cursor.
    pub entries: Vec<(u64, Arc<str>)>,
    /// The cursor to continue from.
    pub next: u64,
    /// How many entries after the cursor are no longer kept.
    pub missed: u64,
}

impl Stream {
    /// What comes before the slash in the name of a stream of matches.
    pub(crate) const MATCHES: &str = "requests";

    /// Parses a stream's name, as `Display` writes it. Does not check that the stream exists.
    pub fn parse(name: &str) -> Option<Self> {
        match name.split_once('/') {
            Some((_, "")) => None,
            Some(("services", id)) => Some(Self::Readings(id.into())),
            Some((Self::MATCHES, name)) => Some(Self::Matches(name.into())),
            Some(("alarms", name)) => Some(Self::of_alarms(name)),
            None if name == "health" => Some(Self::Health),
            _ => (name == "notices").then_some(Self::Notices),
        }
    }

    /// The alarm stream of the named request, or of all requests for `*`.
    pub fn of_alarms(request: &str) -> Self {
        if request == "*" { Self::AllAlarms } else { Self::Alarms(request.into()) }
    }

    /// Whether its entries are transitions of alarms.
    pub fn has_alarms(&self) -> bool {
        self.kind() == "alarms"
    }

    /// The request that the stream belongs to, and ends with.
    pub fn request(&self) -> Option<&Name> {
        if let Self::Matches(name) | Self::Alarms(name) = self { Some(name) } else { None }
    }

    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Readings(_) => "readings",
            Self::Matches(_) => "matches",
            Self::Alarms(_) | Self::AllAlarms | Self::Health => "alarms",
            Self::Notices => "notices",
        }
    }

    /// Whether this field of its entries is a time.
    pub(crate) fn is_time(&self, field: &str) -> bool {
        let times: &[&str] = match self {
            Self::Readings(_) => &["time", "start"],
            Self::Matches(_) => &["start", "end"],
            Self::Alarms(_) | Self::AllAlarms | Self::Health => {
                &["time", "raised", "last", "acknowledged.time", "cleared.time"]
            }
            Self::Notices => &["time", "decided"],
        };
        times.contains(&field)
    }

    /// The route that reads it.
    pub(crate) fn path(&self) -> String {
        let (family, name) = match self {
            Self::Readings(id) => ("services", id),
            Self::Matches(name) | Self::Alarms(name) => ("requests", name),
            Self::AllAlarms => return "/api/v1/requests/*/alarms".to_owned(),
            Self::Health => return "/api/v1/health".to_owned(),
            Self::Notices => return "/api/v1/notices".to_owned(),
        };
        let name: String = form_urlencoded::byte_serialize(name.as_bytes()).collect();
        format!("/api/v1/{family}/{}/{}", name.replace('+', "%20"), self.kind())
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Readings(id) => write!(f, "services/{id}"),
            Self::Matches(name) => write!(f, "requests/{name}"),
            Self::Alarms(name) => write!(f, "alarms/{name}"),
            Self::AllAlarms => f.write_str("alarms/*"),
            Self::Health => f.write_str("health"),
            Self::Notices => f.write_str("notices"),
        }
    }
}
