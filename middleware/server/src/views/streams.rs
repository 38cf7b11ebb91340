//! Lists the streams, and reads them a page at a time.

use std::io;
use std::sync::Arc;

use eventloom_model::Name;
use eventloom_runtime::Node;
use tokio::sync::watch;

use super::period::visit_entries;
use super::{ALL_TIME, Period};
use crate::cluster::Gateway;
use crate::views::Readings;
use crate::worker::Driver;
use crate::{Page, Stream};

const OF_MATCHES: &str = "id revision withdrawn request key start end state plan recovered uncertain_time";

const OF_NOTICES: &str = "type time subject detail request key state was plan decided cause step micros";

const OF_READINGS: &str = "service time start uncertain_time";

const OF_ALARMS: &str = "id alarm type time request key state severity summary raised last count silenced reminders \
                         acknowledged.by acknowledged.time cleared.cause cleared.time";
/// The most entries that are scanned in a search for the latest ones that pass a filter.
const DEEPEST_SEARCH: u64 = 50_000;

const LARGEST_STEP: u64 = 2_000;
/// The most readings in a page, since compaction waits while a page is read.
const READINGS_PAGE: usize = 10_000;

pub(crate) struct Streams {
    driver: Arc<Driver>,
    readings: Readings,
}

fn named(stream: &Stream, values: Vec<Name>) -> Vec<String> {
    let fixed = match stream {
        Stream::Readings(_) => OF_READINGS,
        Stream::Matches(_) => OF_MATCHES,
        Stream::Alarms(_) | Stream::AllAlarms | Stream::Health => OF_ALARMS,
        Stream::Notices => OF_NOTICES,
    };
    fixed
        .split_whitespace()
        .map(str::to_owned)
        .chain(values.iter().map(|name| format!("values.{name}")))
        .collect()
}

impl Streams {
    pub fn new(driver: Arc<Driver>, gateway: Option<Arc<Gateway>>) -> Arc<Self> {
        Arc::new(Self { readings: Readings::new(driver.clone(), gateway), driver })
    }

    pub fn readings(&self) -> &Readings {
        &self.readings
    }

    /// Returns a receiver whose value changes whenever a stream may have grown or ended.
    pub fn watch(&self) -> watch::Receiver<u64> {
        self.driver.watch_commits()
    }

    pub fn list(&self) -> Vec<Stream> {
        let mut streams = vec![Stream::AllAlarms, Stream::Health, Stream::Notices];
        self.driver.scan_services(|_, _, service| streams.push(Stream::Readings(service.id.clone())));
        for request in self.driver.requests() {
            streams.push(Stream::Matches(request.name.clone()));
            streams.extend(request.clear.as_ref().map(|_| Stream::Alarms(request.name.clone())));
        }
        streams.sort();
        streams
    }

    /// Whether [`Self::list`] includes the stream.
    pub fn is_listed(&self, stream: &Stream) -> bool {
        Self::fields_in(self.driver.core().node(), stream).is_some()
    }

    /// The stream's fields that a filter can test.
    pub fn fields(&self, stream: &Stream) -> Vec<String> {
        let core = self.driver.core();
        Self::fields_in(core.node(), stream).unwrap_or_else(|| named(stream, Vec::new()))
    }

    /// The present unit of each of a service's values that has one. Empty for other streams.
    pub fn units(&self, stream: &Stream) -> serde_json::Map<String, serde_json::Value> {
        let (Stream::Readings(id), core) = (stream, self.driver.core()) else { return Default::default() };
        let catalog = core.node().catalog();
        let Some(service) = catalog.find(id).and_then(|id| catalog.entry(id).service.as_ref()) else {
            return Default::default();
        };
        let units = service.columns().into_iter().zip(service.observed());
        units
            .filter_map(|(column, one)| Some((column.to_string(), one.unit.as_ref()?.code().into())))
            .collect()
    }

    /// The fields of a stream in the given node. None if that node has no such stream.
    pub fn fields_in(node: &Node, stream: &Stream) -> Option<Vec<String>> {
        let values = match stream {
            Stream::Readings(id) => {
                let service = node.catalog().entry(node.catalog().find(id)?).service.as_ref();
                service.filter(|service| service.id == *id)?.columns()
            }
            Stream::Matches(name) => node.request(name)?.pattern.values(),
            Stream::Alarms(name) => {
                node.request(name).filter(|request| request.clear.is_some())?.pattern.values()
            }
            // Any field is allowed, since the stream also covers requests that are added later.
            Stream::AllAlarms => vec!["*".into()],
            Stream::Health | Stream::Notices => Vec::new(),
        };
        Some(named(stream, values))
    }

    /// The cursor of its last entry. None if its service or request does not exist.
    pub fn latest(&self, stream: &Stream) -> Option<u64> {
        self.read(stream, u64::MAX, 0).map(|page| page.next)
    }

    /// The last `count` entries after a cursor that `view` accepts, as `view` renders them. None if the stream's
    /// service or request does not exist.
    pub fn read_latest(
        &self,
        stream: &Stream,
        after: u64,
        count: usize,
        view: impl Fn(u64, &Arc<str>) -> Option<Arc<str>>,
    ) -> Option<Page> {
        let next = self.latest(stream)?;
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
            Stream::Readings(id) => self.readings.page(id, &ALL_TIME, after, limit)?,
            _ => self.is_stored(stream).then(|| self.entries(&stream.to_string(), after, limit))?,
        };
        // The cursor does not advance, so the reader loses nothing by retrying.
        Some(page.unwrap_or_else(|error| {
            tracing::error!(%stream, "cannot be read: {error}");
            Page { entries: Vec::new(), next: after, missed: 0 }
        }))
    }

    /// A page of the entries of a period. A match is in its current revision, and left out if it is withdrawn. None if
    /// the stream's service or request does not exist.
    pub fn read_period(
        &self,
        stream: &Stream,
        period: &Period,
        after: u64,
        limit: usize,
    ) -> Option<io::Result<Page>> {
        if let Stream::Readings(id) = stream {
            return self.readings.page(id, period, after, limit);
        }
        let mut entries = Vec::new();
        let last = self.visit(stream, period, after, |cursor, entry| {
            entries.extend((limit > 0).then(|| (cursor, entry.into())));
            entries.len() < limit
        })?;
        Some(last.map(|last| {
            let next = if entries.len() < limit {
                last
            } else {
                entries.last().map_or(after.min(last), |(own, _)| *own)
            };
            Page { entries, next, missed: 0 }
        }))
    }

    /// Calls `visit` for each entry that [`Self::read_period`] would return, while it returns true. If it always does,
    /// returns the cursor that was reached.
    pub fn visit(
        &self,
        stream: &Stream,
        period: &Period,
        mut after: u64,
        mut visit: impl FnMut(u64, &str) -> bool,
    ) -> Option<io::Result<u64>> {
        let Stream::Readings(id) = stream else {
            let storage = self.is_stored(stream).then(|| self.driver.storage().folder())?;
            return Some(storage.and_then(|storage| visit_entries(storage, stream, period, after, visit)));
        };
        // Fix the end now, or the loop would never finish while readings keep arriving.
        let last = self.latest(stream)?;
        loop {
            let page = match self.readings.page(id, period, after, READINGS_PAGE)? {
                Ok(page) => page,
                Err(error) => return Some(Err(error)),
            };
            if !page.entries.iter().all(|(cursor, entry)| visit(*cursor, entry))
                || page.next >= last
                || page.next == after
            {
                return Some(Ok(page.next));
            }
            after = page.next;
        }
    }

    /// Whether the stream exists and consists of stored entries. Does not wait for the core.
    fn is_stored(&self, stream: &Stream) -> bool {
        !matches!(stream, Stream::Readings(_))
            && stream.request().is_none_or(|name| self.driver.has_request(name))
    }

    /// Whether [`Self::read`] would return an empty page, as far as that is known without blocking.
    pub fn surely_ends_at(&self, stream: &Stream, cursor: u64) -> bool {
        self.is_stored(stream) && self.driver.storage().last(&stream.to_string()) == cursor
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
