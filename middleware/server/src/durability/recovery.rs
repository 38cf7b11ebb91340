//! Reading what is stored back into a registry and a node.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::sync::Arc;

use eventloom_model::{Duration, Name, Request, ServiceId, Timestamp, Unit};
use eventloom_runtime::{Extent, Mark, Node, Pace, PartitionAssignment, RemovedLog, Restart, Settings};
use eventloom_semantic::{Continuous, Registry};
use eventloom_storage::{Fact, read_facts};
use serde::Deserialize;

use super::stored::{
    ALARMS, ALIVE, INSTANCES, OUTPUTS_OFF, REGISTRY, REQUESTS, SERVER, SOURCES, StoredInstance,
    StoredRequest, StoredSource, UNITS, damaged, instance_key, parse, plans_stream, source_key,
    split_instance_key, split_removed_log_key,
};
use super::{Documents, Shapes};
use crate::clock::Clock;
use crate::worker::LocalStore;
use crate::worker::{Checkpoints, History, INLINE_QUERIES, PLANS_KEPT, mark};
use crate::{Config, INLINE_STEPS, Stream, stopwatch};

/// How many readings are kept in memory for lateness alone, at some 40 bytes each.
const LOG_BUDGET: usize = 1_000_000;

/// If more timers are due at once, the rest take turns with other work.
const INLINE_TIMERS: usize = 256;
/// After damage to the log, this many of each request's stored matches are protected from being emitted again.
const RECALLED_MATCHES: u64 = 100_000;
/// How many entries of a stream are read at a time.
const PAGE: usize = 1_000;

/// What distinguishes a pattern's stored match from the others of its request.
#[derive(Deserialize)]
struct GivenMatch {
    key: Option<Name>,
    end: String,
}

/// A node that has its services and requests, and is yet to be handed the log.
pub(crate) struct Recovery {
    pub restart: Restart,
    pub shapes: Shapes,
    registry: Arc<Registry>,
    histories: BTreeMap<Name, History>,
    /// The checkpoints that are this node's to keep up to date.
    own: Vec<(&'static str, String)>,
    /// Each with the journal's position at which it was taken, the latest first.
    extents: Vec<(u64, ServiceId, Extent)>,
    alarms: Vec<(String, String)>,
    news: Vec<(&'static str, String)>,
}

pub(crate) struct Recovered {
    pub registry: Arc<Registry>,
    pub node: Node,
    pub histories: BTreeMap<Name, History>,
    pub checkpoints: Checkpoints,
    pub outputs_enabled: bool,
    /// Their ids and documents.
    pub alarms: Vec<(String, String)>,
    /// Notices to emit, each as a type and a detail.
    pub news: Vec<(&'static str, String)>,
}

/// How a `restart` notice begins. The time at which the downtime began follows.
pub(crate) const BACK_SINCE: &str = "the server is back; it last ran at about ";

fn settings(config: &Config, is_alone: bool) -> Settings {
    Settings {
        // A worker has no timer that would answer them.
        inline_queries: if is_alone { INLINE_QUERIES } else { usize::MAX },
        inline_timers: if is_alone { INLINE_TIMERS } else { usize::MAX },
        shards: std::thread::available_parallelism().map_or(1, usize::from),
        query_jobs: is_alone,
        inline_steps: Some(INLINE_STEPS),
        stopwatch,
        lateness: config.lateness(),
        has_history: true,
        log_budget: LOG_BUDGET,
        prefilter: config.node.prefilter,
        sampling: Some(config.monitor.sampling),
        capacity: config.overload.capacity,
        backlog_size: config.overload.backlog_size,
        ..Settings::new(Pace::Live)
    }
}

/// Recovers from a store: a single server from its data folder, or a gateway, with a `share`, from its mirror.
pub(crate) fn recover(
    storage: &dyn LocalStore,
    config: &Config,
    share: Option<PartitionAssignment>,
    clock: &Clock,
) -> io::Result<Recovered> {
    let is_alone = share.is_none();
    if is_alone {
        crate::worker::recover_staged(storage)?;
    }
    let documents = Documents::load(storage)?;
    let mut recovery = Recovery::begin(config, share, clock.now(), &documents, &documents)?;
    recovery.read_histories(storage)?;
    let stopped = if is_alone { read_log(storage, &documents, &mut recovery)? } else { None };
    recovery.note_extents(u64::MAX);
    let now = clock.now();
    // With nothing to recover, this is a new server, so there was no downtime.
    let has_run = is_alone && !recovery.histories.is_empty();
    let outage = stopped.map(|stopped| now - stopped).or(has_run.then(Default::default));
    let mut recovered = recovery.finish(now, outage, &documents)?;
    super::restore_timelines(storage, &mut recovered.node)?;
    if is_alone {
        super::alarms::restore_archived(storage, &mut recovered.node)?;
    }
    Ok(recovered)
}

/// Replays a single server's log and backlog, and returns the time at which it last ran.
fn read_log(
    storage: &dyn LocalStore,
    documents: &Documents,
    recovery: &mut Recovery,
) -> io::Result<Option<Timestamp>> {
    let alive = documents.get(SERVER, ALIVE).map(|time| parse(ALIVE, time).map(Timestamp)).transpose()?;
    let stopped = replay(storage, &mut recovery.restart, &mut recovery.shapes)?.max(alive);
    if storage.has_lost_records() {
        recovery.recall_matches(storage)?;
    }
    recovery.news.extend(storage.take_damage().iter().map(|damage| ("storage_damage", damage.to_string())));
    super::backlog::recover(storage, &mut recovery.restart, &mut recovery.shapes)?;
    recovery.news.extend(stopped.map(|stopped| ("restart", format!("{BACK_SINCE}{stopped}"))));
    if documents.get(SERVER, OUTPUTS_OFF).is_some() {
        let detail = r#"outputs are off; turn them on with PUT /api/v1/outputs and {"enabled": true}"#;
        recovery.news.push(("outputs", detail.to_owned()));
    }
    Ok(stopped)
}

impl Recovery {
    /// Starts a recovery. The checkpoints and alarms of what the node holds are taken from `own`, and all else from
    /// `documents`.
    pub fn begin(
        config: &Config,
        share: Option<PartitionAssignment>,
        now: Timestamp,
        documents: &Documents,
        own: &Documents,
    ) -> io::Result<Self> {
        let records = documents.table(REGISTRY).map(|(key, text)| (key.to_owned(), text.to_owned()));
        let (registry, warnings) =
            Registry::restore(records).map_err(|error| damaged(REGISTRY, error.cause))?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let units = documents.table(UNITS).map(|(key, code)| Ok((parse(key, key)?, Unit::new(code))));
        let (units, is_alone) = (units.collect::<io::Result<Vec<_>>>()?, share.is_none());
        let is_own = |key: &&str| {
            let partition = split_removed_log_key(key).and_then(|(_, partition)| partition);
            share.as_ref().zip(partition).is_some_and(|(share, partition)| share.holds(partition))
        };
        let own_removed_log = own.table(SOURCES).map(|(key, _)| key).filter(is_own);
        let own_removed_log = own_removed_log.map(|key| (SOURCES, key.to_owned())).collect();
        let removed_log = removed_log([own, documents])?;
        let mut recovery = Self {
            restart: Restart::new(
                settings(config, share.is_none()),
                share,
                now,
                units,
                removed_log,
                &registry.descriptions(),
            ),
            shapes: Shapes::default(),
            registry: registry.into(),
            histories: BTreeMap::new(),
            own: own_removed_log,
            extents: Vec::new(),
            alarms: own.table(ALARMS).map(|(id, text)| (id.to_owned(), text.to_owned())).collect(),
            news: Vec::new(),
        };
        recovery.restart.evaluator(Arc::new(Continuous::live(recovery.registry.clone())));
        let pick = |is_held| if is_held { own } else { documents };
        recovery.restore_sources(pick)?;
        recovery.restore_requests(documents, pick)?;
        recovery.report_unselected(own);
        // So that any that have become stale are deleted.
        for table in [SOURCES, INSTANCES].into_iter().filter(|_| is_alone) {
            recovery.own.extend(own.table(table).map(|(key, _)| (table, key.to_owned())));
        }
        Ok(recovery)
    }

    fn restore_sources<'a>(&mut self, pick: impl Fn(bool) -> &'a Documents) -> io::Result<()> {
        let services = self.restart.catalog().services().map(|(id, service)| (id, service.id.clone()));
        for (id, name) in services.collect::<Vec<_>>() {
            let is_held = self.restart.node().speaks_for(id);
            // A checkpoint restored from a single server is keyed by the name alone.
            let mut keys = [source_key(self.restart.node(), id), name.to_string()].into_iter();
            let found = keys.find_map(|key| Some((pick(is_held).get(SOURCES, &key)?, key)));
            let Some((text, key)) = found else { continue };
            self.own.extend(is_held.then_some((SOURCES, key)));
            let (source, position) = StoredSource::parse(&name, text)?;
            if source.shape == self.shapes.of(self.restart.catalog(), id) {
                let checkpoint = source.checkpoint();
                self.extents.extend(checkpoint.extent.clone().map(|extent| (position, id, extent)));
                self.restart.source(id, checkpoint);
            }
        }
        self.extents.sort_by_key(|(position, ..)| std::cmp::Reverse(*position));
        Ok(())
    }

    fn restore_requests<'a>(
        &mut self,
        documents: &Documents,
        pick: impl Fn(bool) -> &'a Documents,
    ) -> io::Result<()> {
        let mut failure = None;
        for (seniority, anchor, request) in requests(documents)? {
            for (variable, pattern) in request.sparql_selections() {
                match self.registry.select_features(&variable, &pattern) {
                    Ok(features) => self.restart.selection(variable, pattern, features),
                    Err(error) => {
                        self.news.push(("restart", format!("{} selects no features: {error}", request.name)))
                    }
                }
            }
            self.histories.insert(request.name.clone(), History::default());
            self.restart.request(request, seniority, anchor, &mut |name, key, is_held| {
                let address = instance_key(name, key);
                let parsed = StoredInstance::parse(&address, pick(is_held).get(INSTANCES, &address)?);
                self.own.extend(is_held.then_some((INSTANCES, address)));
                let (instance, stamp) = parsed.map_err(|error| failure = Some(error)).ok()?;
                Some((instance.checkpoint(name, key), stamp.taken()))
            });
        }
        failure.map_or(Ok(()), Err)
    }

    /// Announces each stored instance of a `for each` whose feature the request no longer selects.
    fn report_unselected(&mut self, documents: &Documents) {
        let node = self.restart.node();
        let mut selected = BTreeMap::new();
        for (address, _) in documents.table(INSTANCES) {
            let (name, key) = split_instance_key(address);
            let Some(request) = node.request(&name).filter(|_| node.holds(&name, &key)) else { continue };
            let keys: &BTreeSet<_> = selected.entry(name.clone()).or_insert_with(|| {
                node.catalog().instances(request).into_iter().filter_map(|(key, _)| key).collect()
            });
            if let Some(key) = key.filter(|key| !keys.contains(key)) {
                self.news.push(("no_instance", format!("{name} no longer selects {key}")));
            }
        }
    }

    fn read_histories(&mut self, storage: &dyn LocalStore) -> io::Result<()> {
        for (request, history) in &mut self.histories {
            let stream = plans_stream(request);
            let last = storage.last(&stream);
            let plans = storage.entries(&stream, last.saturating_sub(PLANS_KEPT as u64), last, PLANS_KEPT)?;
            let matches = storage.last(&Stream::Matches(request.clone()).to_string());
            let plans = plans.iter().map(|(_, plan)| parse(&stream, plan)).collect::<io::Result<_>>()?;
            *history = History::new(matches, plans);
        }
        Ok(())
    }

    /// Marks the latest stored matches as emitted, in case the log has lost the mark of one.
    fn recall_matches(&mut self, storage: &dyn LocalStore) -> io::Result<()> {
        for request in self.histories.keys() {
            let stream = Stream::Matches(request.clone()).to_string();
            let last = storage.last(&stream);
            visit_entries(storage, &stream, last.saturating_sub(RECALLED_MATCHES), |text| {
                let GivenMatch { key, end } = parse(&stream, text)?;
                let end: jiff::Timestamp = end.parse().map_err(|error| damaged(&stream, error))?;
                // With no revision it is never corrected, as an evaluation without the lost readings would be wrong.
                let mark = Mark { end: Timestamp(end.as_millisecond()), row: 0, revision: 0, digest: 0 };
                self.restart.given(request, &key, mark, 0);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Replays a stretch of a single server's log that a restore has moved into a cluster.
    pub fn put_back(&mut self, facts: &[u8]) -> io::Result<()> {
        let mut arrival = None;
        read_facts(facts, |fact| take_fact(fact, &mut arrival, &mut self.restart, &mut self.shapes))
    }

    /// Sets where match numbers start, for a worker, which does not know how many matches there have been.
    pub fn number_matches_from(&mut self, number: u64) {
        self.histories.values_mut().for_each(|history| *history = History::new(number, VecDeque::new()));
    }

    /// Records the services' extents. Call it when the readings up to this journal position have been replayed.
    pub fn note_extents(&mut self, through: u64) {
        while let Some((_, id, extent)) = self.extents.pop_if(|(position, ..)| *position <= through) {
            self.restart.extent(id, &extent);
        }
    }

    pub fn finish(
        self,
        now: Timestamp,
        outage: Option<Duration>,
        documents: &Documents,
    ) -> io::Result<Recovered> {
        let Self { restart, registry, histories, own, alarms, news, .. } = self;
        let mut node = restart.finish(now, outage);
        super::escalations::recover(documents, &mut node)?;
        super::silences::recover(documents, &mut node)?;
        let (checkpoints, outputs_enabled) =
            (Checkpoints::of(own.into_iter()), documents.get(SERVER, OUTPUTS_OFF).is_none());
        Ok(Recovered { registry, node, histories, checkpoints, outputs_enabled, alarms, news })
    }
}

/// Visits the entries of a stream that are kept after a cursor.
pub(super) fn visit_entries(
    storage: &dyn LocalStore,
    stream: &str,
    mut after: u64,
    mut visit: impl FnMut(&str) -> io::Result<()>,
) -> io::Result<()> {
    loop {
        let page = storage.entries(stream, after, storage.last(stream), PAGE)?;
        let Some((last, _)) = page.last() else { return Ok(()) };
        after = *last;
        page.iter().try_for_each(|(_, text)| visit(text))?;
    }
}

/// The logs of removed services, each once. The node drops those that its instances do not need.
fn removed_log(documents: [&Documents; 2]) -> io::Result<Vec<RemovedLog>> {
    let all = documents.into_iter().flat_map(|one| one.table(SOURCES));
    let texts: BTreeMap<_, _> =
        all.filter_map(|(key, text)| Some((split_removed_log_key(key)?.0, (key, text)))).collect();
    let parsed =
        texts.into_values().map(|(key, text)| Ok(StoredSource::parse(key.trim(), text)?.0.removed_log()));
    parsed.filter_map(Result::transpose).collect()
}

/// The stored requests, oldest first, each with its seniority and its anchor.
fn requests(documents: &Documents) -> io::Result<Vec<(u32, Option<Name>, Request)>> {
    let mut requests = Vec::new();
    for (name, text) in documents.table(REQUESTS) {
        let StoredRequest { text, seniority, anchor } = parse(name, text)?;
        let parsed = eventloom_language::parse_requests(&text).map_err(|error| damaged(name, error))?;
        requests.extend(parsed.into_iter().map(|request| (seniority, anchor.clone(), request)));
    }
    requests.sort_by_key(|(seniority, ..)| *seniority);
    Ok(requests)
}

/// Replays the recent readings and all that a window needs, and returns the time of the last arrival.
fn replay(
    storage: &dyn LocalStore,
    restart: &mut Restart,
    shapes: &mut Shapes,
) -> io::Result<Option<Timestamp>> {
    let (mut arrival, mut first) = (None, None);
    restart.begin_log();
    storage.needed_facts(&mut |fact| {
        take_fact(fact, &mut arrival, restart, shapes);
        first = first.or(arrival);
    })?;
    if storage.has_older_facts() {
        restart.note_unread(first.unwrap_or(restart.node().now()));
    }
    Ok(arrival)
}

fn take_fact(fact: Fact, arrival: &mut Option<Timestamp>, restart: &mut Restart, shapes: &mut Shapes) {
    match fact {
        Fact::Arrival(time) => *arrival = Some(time),
        Fact::Interleaving(_) => {}
        Fact::Reading(logged) => {
            let id = restart.catalog().find(logged.service);
            if let Some(id) = id.filter(|id| shapes.of(restart.catalog(), *id) == logged.shape) {
                // Only damage leaves a reading without an arrival.
                let arrival = arrival.unwrap_or(logged.reading.time);
                restart.reading(arrival, id, logged.reading.clone(), logged.places);
            }
        }
        Fact::Given(given) => {
            restart.given(given.request, &given.key.map(Name::from), mark(&given), given.number)
        }
        Fact::Deleted { request } => restart.forget_given(request),
    }
}
