//! A time range of some sources' logs, detached from the node: copied from memory, or loaded from the store.

use std::collections::BTreeMap;
use std::ops::{Index, RangeInclusive};
use std::sync::Arc;

use eventloom_model::{Duration, Reading, Service, ServiceId, Timestamp, Value};
use eventloom_planner::{Catalog, Mode};

use super::SourceTable;
use super::log::{Log, Places, Series};
use super::refill::places_by_verdict;
use super::source::Source;
use super::verdict::Verdict;

/// Which of a source's readings are wanted.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    pub since: Timestamp,
    /// How many more readings are wanted before that, and how many there have been before those.
    pub earlier: usize,
    pub until: Timestamp,
}

#[derive(Default)]
pub(crate) struct Excerpt {
    sources: BTreeMap<ServiceId, Source>,
    loads: BTreeMap<ServiceId, LogLoad>,
    loaded: Vec<(ServiceId, Stretch)>,
}

/// Takes one service's stored readings, in the order of their arrival.
pub struct LogLoad {
    id: ServiceId,
    service: Arc<Service>,
    source: Source,
    stretch: Stretch,
    /// By column, how many values have ever counted.
    totals: Places,
    columns: Vec<Column>,
    matches: Vec<Reading>,
    lost_through: Timestamp,
}

#[derive(Default)]
struct Column {
    values: Vec<(Timestamp, Value)>,
    /// Those before the stretch, of which only the latest are kept.
    before: Vec<(Timestamp, Value)>,
    /// The time of the latest value that was not kept.
    dropped: Option<Timestamp>,
    /// The time up to which retention has dropped values.
    lost_through: Option<Timestamp>,
    /// How many lie after the stretch.
    later: u64,
}

impl Excerpt {
    pub fn copy(&mut self, sources: &SourceTable, id: ServiceId, stretch: Stretch) {
        let source = &sources[id];
        self.sources.insert(id, source.with_log(source.log().excerpt(stretch)));
    }

    /// Asks the driver to load a service's readings. A running request's offer has nothing stored.
    pub fn load(&mut self, sources: &SourceTable, catalog: &Catalog, id: ServiceId, stretch: Stretch) {
        let Some(service) = catalog.entry(id).service.clone() else { return self.copy(sources, id, stretch) };
        let (own, columns) = (&sources[id], service.observed().len());
        let load = LogLoad {
            id,
            service,
            source: own.with_log(Log::new(columns)),
            stretch,
            totals: own.places(),
            columns: (0..columns).map(|_| Column::default()).collect(),
            matches: Vec::new(),
            lost_through: Timestamp::MIN,
        };
        self.loads.insert(id, load);
        self.loaded.push((id, stretch));
    }

    pub fn loads(&mut self) -> impl Iterator<Item = &mut LogLoad> {
        self.loads.values_mut()
    }

    pub fn has_loads(&self) -> bool {
        !self.loads.is_empty()
    }

    /// How many values have been copied.
    pub fn size(&self) -> usize {
        self.sources.values().map(|source| source.log().size()).sum()
    }

    /// Completes the excerpt. Call it once all has been loaded, and before it is read.
    pub fn finish(&mut self) {
        self.sources
            .extend(std::mem::take(&mut self.loads).into_iter().map(|(id, load)| (id, load.finish())));
    }

    /// Puts what has been loaded in front of the sources' own logs.
    pub fn prepend_to(mut self, sources: &mut SourceTable) {
        for (id, stretch) in self.loaded {
            if let Some(older) = self.sources.remove(&id) {
                sources[id].log.prepend(older.log, stretch);
            }
        }
    }
}

impl Index<ServiceId> for Excerpt {
    type Output = Source;

    fn index(&self, id: ServiceId) -> &Source {
        &self.sources[&id]
    }
}

impl LogLoad {
    pub fn id(&self) -> ServiceId {
        self.id
    }

    pub fn service(&self) -> &Service {
        &self.service
    }

    pub fn partition(&self) -> u16 {
        self.source.partition
    }

    /// The event times to load. It may be handed others too.
    pub fn times(&self) -> RangeInclusive<Timestamp> {
        let Stretch { since, earlier, until } = self.stretch;
        if earlier > 0 { Timestamp::MIN..=Timestamp::MAX } else { since..=until }
    }

    /// Notes that retention may have dropped readings up to this event time.
    pub fn note_lost(&mut self, through: Timestamp) {
        self.lost_through = self.lost_through.max(through);
    }

    /// Takes the latest value that retention has dropped of a column, once all that is kept has been added.
    pub fn note_last_dropped(
        &mut self,
        column: usize,
        arrival: Timestamp,
        time: Timestamp,
        mut value: Value,
    ) {
        let Stretch { since, earlier, .. } = self.stretch;
        if arrival < self.source.registered {
            return;
        }
        let Some(own) = self.columns.get_mut(column) else { return self.note_lost(time) };
        self.source.checks[column].coerce(&mut value);
        self.source.checks[column].calibrate(&mut value, time);
        let last = (time, value);
        let is_wanted = earlier > 0 && time < since;
        own.lost_through = Some(if is_wanted { time.previous() } else { time });
        if is_wanted && !own.before.contains(&last) {
            own.before.insert(0, last);
        }
    }

    /// Takes a reading with the places that [`Node::handle_stored_reading`](crate::Node::handle_stored_reading) gave.
    pub fn add(&mut self, arrival: Timestamp, reading: &Reading, places: &[u64]) {
        let (Stretch { since, earlier, until }, time) = (self.stretch, reading.time);
        if arrival < self.source.registered || !self.times().contains(&time) {
            return;
        }
        if self.columns.is_empty() && (since..=until).contains(&time) && places.iter().any(|place| *place > 0)
        {
            self.matches.push(reading.clone());
        }
        let values = self.columns.iter_mut().zip(&reading.values).zip(places).enumerate();
        for (number, ((column, value), place)) in values.filter(|(_, (_, place))| **place > 0) {
            self.totals[number] = self.totals[number].max(*place);
            let mut value = value.clone();
            self.source.checks[number].coerce(&mut value);
            self.source.checks[number].calibrate(&mut value, time);
            if time > until {
                column.later += 1;
            } else if time >= since {
                column.values.push((time, value));
            } else {
                column.before.push((time, value));
                if column.before.len() > 2 * earlier + 1_024 {
                    column.keep_before(earlier);
                }
            }
        }
    }

    /// Takes a reading from a cluster's journal, with the mode that its service was in, and its verdict.
    pub fn add_sent(&mut self, mut reading: Reading, mode: Mode, verdict: Option<Verdict>) {
        if !matches!(verdict, Some(Verdict::SetAside | Verdict::Duplicate))
            && let Some(places) =
                places_by_verdict(&mut self.source, &mut reading, mode, verdict, Duration::MAX)
        {
            self.add(Timestamp::MAX, &reading, &places);
        }
    }

    fn finish(mut self) -> Source {
        let Stretch { since, earlier, .. } = self.stretch;
        let mut log = Log::new(0);
        for (mut column, total) in self.columns.into_iter().zip(self.totals) {
            column.keep_before(earlier);
            column.values.sort_by_key(|(time, _)| *time);
            column.before.append(&mut column.values);
            let count = total.saturating_sub(column.later + column.before.len() as u64);
            let skipped =
                if earlier > 0 { column.dropped.unwrap_or(Timestamp::MIN) } else { since.previous() };
            let lost = column.lost_through.unwrap_or(self.lost_through);
            log.columns.push(Series::of((count, skipped.max(lost)), column.before));
        }
        if log.columns.is_empty() {
            log.matches.dropped.1 = since.previous().max(self.lost_through);
            self.matches.sort_by_key(|reading| reading.time);
            self.matches.into_iter().for_each(|reading| log.add_match(reading));
        }
        Source { log, ..self.source }
    }
}

impl Column {
    fn keep_before(&mut self, count: usize) {
        self.before.sort_by_key(|(time, _)| *time);
        let spare = self.before.drain(..self.before.len().saturating_sub(count));
        self.dropped = self.dropped.max(spare.map(|(time, _)| time).next_back());
    }
}
