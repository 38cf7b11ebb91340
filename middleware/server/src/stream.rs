//! The streams that can be read: their names, their routes, and what their entries hold.

use std::fmt;
use std::sync::Arc;

use eventloom_model::Name;

use crate::Driver;

const OF_MATCHES: &str = "id request key start end state plan recovered uncertain_time";
const OF_ALARMS: &str = "id alarm type time request key state raised last count \
                         acknowledged.by acknowledged.time cleared.cause cleared.time";
const OF_NOTICES: &str = "type time subject detail request key state plan decided cause step micros";
const OF_READINGS: &str = "service time start uncertain_time";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stream {
    /// The accepted readings of the service with this id.
    Readings(Name),
    /// By the name of their request.
    Matches(Name),
    Alarms(Name),
    Notices,
}

/// A stretch of a stream. Cursors rise within a stream, survive restarts, and are never 0.
pub(crate) struct Page {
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

    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Readings(_) => "readings",
            Self::Matches(_) => "matches",
            Self::Alarms(_) => "alarms",
            Self::Notices => "notices",
        }
    }

    /// Whether this field of its entries is a time.
    pub(crate) fn is_time(&self, field: &str) -> bool {
        let times: &[&str] = match self {
            Self::Readings(_) => &["time", "start"],
            Self::Matches(_) => &["start", "end"],
            Self::Alarms(_) => &["time", "raised", "last", "acknowledged.time", "cleared.time"],
            Self::Notices => &["time", "decided"],
        };
        times.contains(&field)
    }

    /// The route that reads it.
    pub(crate) fn path(&self) -> String {
        let (family, name) = match self {
            Self::Readings(id) => ("services", id),
            Self::Matches(name) | Self::Alarms(name) => ("requests", name),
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
            Self::Notices => f.write_str("notices"),
        }
    }
}

impl Driver {
    pub(crate) fn streams(&self) -> Vec<Stream> {
        let (core, mut streams) = (self.core(), vec![Stream::Notices]);
        streams
            .extend(core.node.catalog().services().map(|(_, service)| Stream::Readings(service.id.clone())));
        for request in core.node.requests() {
            streams.push(Stream::Matches(request.name.clone()));
            streams.extend(request.clear.as_ref().map(|_| Stream::Alarms(request.name.clone())));
        }
        streams.sort();
        streams
    }

    /// Those that a filter can test.
    pub(crate) fn fields(&self, stream: &Stream) -> Vec<String> {
        let core = self.core();
        let labels = |name: &str| core.node.request(name).map(|request| request.pattern.values());
        let catalog = core.node.catalog();
        let (fixed, values): (&str, Option<Vec<Name>>) = match stream {
            Stream::Readings(id) => {
                let service = catalog.find(id).and_then(|id| catalog.entry(id).service.as_ref());
                (OF_READINGS, service.map(|service| service.columns()))
            }
            Stream::Matches(name) => (OF_MATCHES, labels(name)),
            Stream::Alarms(name) => (OF_ALARMS, labels(name)),
            Stream::Notices => (OF_NOTICES, None),
        };
        let values = values.into_iter().flatten().map(|name| format!("values.{name}"));
        fixed.split_whitespace().map(str::to_owned).chain(values).collect()
    }
}
