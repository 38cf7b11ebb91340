//! Lists the streams, and reads them a page at a time.

use std::io::{self};
use std::ops::Range;
use std::sync::Arc;

use eventloom_model::{Name, Timestamp};
use tokio::sync::watch;

use super::current::current_matches;
use crate::cluster::Gateway;
use crate::views::Readings;
use crate::worker::Driver;
use crate::{Page, Stream};

const OF_MATCHES: &str = "id revision withdrawn request key start end state plan recovered uncertain_time";

const OF_NOTICES: &str = "type time subject detail request key state plan decided cause step micros";

const OF_READINGS: &str = "service time start uncertain_time";

const OF_ALARMS: &str = "id alarm type time request key state raised last count \
                         acknowledged.by acknowledged.time cleared.cause cleared.time";
/// The search for the latest entries that pass a test looks at no more than so many.
const DEEPEST_SEARCH: u64 = 50_000;

const LARGEST_STEP: u64 = 2_000;

pub(crate) struct Streams {
    driver: Arc<Driver>,
    readings: Readings,
}

impl Streams {
    pub fn new(driver: Arc<Driver>, gateway: Option<Arc<Gateway>>) -> Arc<Self> {
        Arc::new(Self { readings: Readings::new(driver.clone(), gateway), driver })
    }

    pub fn readings(&self) -> &Readings {
        &self.readings
    }

    /// It changes whenever a stream may have grown or ended.
    pub fn watch(&self) -> watch::Receiver<u64> {
        self.driver.watch_commits()
    }

    pub fn list(&self) -> Vec<Stream> {
        let mut streams = vec![Stream::Notices];
        self.driver.scan_services(|_, _, service| streams.push(Stream::Readings(service.id.clone())));
        for request in self.driver.requests() {
            streams.push(Stream::Matches(request.name.clone()));
            streams.extend(request.clear.as_ref().map(|_| Stream::Alarms(request.name.clone())));
        }
        streams.sort();
        streams
    }

    /// Those that a filter can test.
    pub fn fields(&self, stream: &Stream) -> Vec<String> {
        let core = self.driver.core();
        let labels = |name: &str| core.node().request(name).map(|request| request.pattern.values());
        let catalog = core.node().catalog();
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

    /// The last `count` entries after a cursor that `view` passes, as it shows them. None if the stream's
    /// service or request does not exist.
    pub fn read_latest(
        &self,
        stream: &Stream,
        after: u64,
        count: usize,
        view: impl Fn(u64, &Arc<str>) -> Option<Arc<str>>,
    ) -> Option<Page> {
        let next = self.read(stream, u64::MAX, 0)?.next;
        let seen = |(cursor, entry): (u64, Arc<str>)| Some((cursor, view(cursor, &entry)?));
        if let Stream::Readings(id) = stream {
            let entries = self.readings.latest(id, count)?.into_iter().map(|entry| (next, entry));
            return Some(Page { entries: entries.filter_map(seen).collect(), next, missed: 0 });
        }
        let floor = after.max(next.saturating_sub(DEEPEST_SEARCH));
        let (mut entries, mut end, mut step) = (Vec::new(), next, count as u64);
        while end > floor && entries.len() < count {
            let (start, mut found) = (end.saturating_sub(step).max(floor), Vec::new());
            // A page of large entries ends early, and one of trimmed entries begins late.
            let mut cursor = start;
            while cursor < end {
                let page = self.read(stream, cursor, (end - cursor) as usize)?;
                found.extend(page.entries.into_iter().filter(|(own, _)| *own <= end));
                cursor = if page.next > cursor { page.next } else { end };
            }
            end = if found.is_empty() { floor } else { start };
            entries.extend(found.into_iter().rev().filter_map(seen).take(count - entries.len()));
            step = (step * 4).min(LARGEST_STEP);
        }
        entries.reverse();
        Some(Page { entries, next, missed: 0 })
    }

    /// The stored entries after a cursor: 0 for all, `u64::MAX` to learn the latest. None if the
    /// stream's service or request does not exist.
    pub fn read(&self, stream: &Stream, after: u64, limit: usize) -> Option<Page> {
        let page = match stream {
            Stream::Readings(id) => self.readings.page(id, after, limit)?,
            Stream::Matches(name) | Stream::Alarms(name) => {
                self.driver.has_request(name).then_some(())?;
                self.entries(&stream.to_string(), after, limit)
            }
            Stream::Notices => self.entries(&stream.to_string(), after, limit),
        };
        // The cursor stays, so the reader loses nothing by trying again.
        Some(page.unwrap_or_else(|error| {
            tracing::error!(%stream, "cannot be read: {error}");
            Page { entries: Vec::new(), next: after, missed: 0 }
        }))
    }

    /// A page of the matches that end at these times, each in its current revision. None if the request does not exist.
    pub fn read_current(
        &self,
        request: &Name,
        ends: Range<Timestamp>,
        after: u64,
        limit: usize,
    ) -> Option<io::Result<Page>> {
        let stream = self.driver.has_request(request).then(|| Stream::Matches(request.clone()))?;
        Some(
            self.driver
                .storage()
                .folder()
                .and_then(|storage| current_matches(storage, &stream, ends, (after, limit))),
        )
    }

    /// Whether [`Self::read`] would give an empty page, as far as that can be told without blocking.
    pub fn surely_ends_at(&self, stream: &Stream, cursor: u64) -> bool {
        let is_known = match stream {
            Stream::Readings(_) => false,
            Stream::Matches(name) | Stream::Alarms(name) => self.driver.has_request(name),
            Stream::Notices => true,
        };
        is_known && self.driver.storage().last(&stream.to_string()) == cursor
    }

    fn entries(&self, stream: &str, after: u64, limit: usize) -> io::Result<Page> {
        let last = self.driver.storage().last(stream);
        let mut entries = self.driver.storage().entries(stream, after, last, limit.max(1))?;
        let start = entries.first().map_or(last, |(first, _)| first - 1);
        entries.truncate(limit);
        // Damage can leave holes within a page, and retention one before it.
        let next = entries.last().map_or(start, |(last, _)| *last);
        Ok(Page { next, missed: next.saturating_sub(after) - entries.len() as u64, entries })
    }
}
