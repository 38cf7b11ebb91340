//! Which streams there are, where each is read, and what its entries hold.

use eventloom_model::Name;

use crate::{Driver, Stream};

const OF_MATCHES: &str = "id request key start end state plan recovered";
const OF_ALARMS: &str = "id alarm type time request key state raised last count \
                         acknowledged.by acknowledged.time cleared.cause cleared.time";
const OF_NOTICES: &str = "type time subject detail request key state plan decided cause step micros";
const OF_READINGS: &str = "service time start";

impl Stream {
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Readings(_) => "readings",
            Self::Matches(_) => "matches",
            Self::Alarms(_) => "alarms",
            Self::Notices => "notices",
        }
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
        let labels = |name: &str| core.node.request(name).map(|request| request.pattern.labels());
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
