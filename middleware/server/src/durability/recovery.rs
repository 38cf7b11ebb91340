//! Reading a data folder back into a registry and a node.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use eventloom_model::{Name, Request, Timestamp, Unit};
use eventloom_node::{Node, Restart, Settings};
use eventloom_semantic::{Continuous, Registry};
use eventloom_storage::{Fact, Storage};
use serde::de::DeserializeOwned;

use super::stored::{
    ALIVE, INSTANCES, OUTPUTS_OFF, REGISTRY, REQUESTS, SERVER, SOURCES, Stamp, StoredInstance, StoredRequest,
    StoredSource, UNITS, instance_key, plans_stream,
};
use super::{Checkpoints, Shapes};
use crate::Stream;
use crate::clock::Clock;
use crate::driver::{History, PLANS_KEPT};

pub(crate) struct Recovered {
    pub registry: Arc<Registry>,
    pub node: Node,
    pub histories: BTreeMap<Name, History>,
    pub checkpoints: Checkpoints,
    pub outputs_enabled: bool,
    /// Each a notice's type and its detail.
    pub news: Vec<(&'static str, String)>,
}

fn damaged(key: &str, why: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the record of \"{key}\" cannot be read: {why}"))
}

fn parse<T: DeserializeOwned>(key: &str, text: &str) -> io::Result<T> {
    serde_json::from_str(text).map_err(|error| damaged(key, error))
}

pub(crate) fn recover(storage: &Storage, settings: Settings, clock: &Clock) -> io::Result<Recovered> {
    let (registry, warnings) =
        Registry::restore(storage.documents(REGISTRY)?).map_err(|error| damaged(REGISTRY, error.cause))?;
    let (registry, mut news) = (Arc::new(registry), Vec::new());
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let units =
        storage.documents(UNITS)?.into_iter().map(|(key, code)| Ok((parse(&key, &key)?, Unit::new(&code))));
    let units = units.collect::<io::Result<Vec<_>>>()?;
    let mut restart = Restart::new(settings, clock.now(), units, &registry.descriptions());
    restart.evaluator(Arc::new(Continuous::live(registry.clone())));

    let (sources, instances) = (storage.documents(SOURCES)?, storage.documents(INSTANCES)?);
    let addresses = [(SOURCES, &sources), (INSTANCES, &instances)].into_iter();
    let checkpoints = Checkpoints::of(
        addresses.flat_map(|(table, all)| all.iter().map(move |(key, _)| (table, key.clone()))),
    );
    let mut shapes = Shapes::default();
    for (name, text) in &sources {
        let Some(id) = restart.catalog().find(name) else { continue };
        let source: StoredSource = parse(name, text)?;
        if source.shape == shapes.of(restart.catalog(), id) {
            restart.source(id, source.checkpoint());
        }
    }

    let (mut histories, mut instances) = (BTreeMap::new(), parse_instances(instances)?);
    for (seniority, request) in requests(storage)? {
        for (variable, pattern) in request.sparql_selections() {
            match registry.select_features(&variable, &pattern) {
                Ok(features) => restart.selection(variable, pattern, features),
                Err(error) => {
                    news.push(("restart", format!("{} selects no features: {error}", request.name)))
                }
            }
        }
        histories.insert(request.name.clone(), history(storage, &request.name)?);
        restart.request(request, seniority, &mut |name, key| {
            let (instance, stamp) = instances.remove(&instance_key(name, key))?;
            Some((instance.checkpoint(name, key), stamp.taken()))
        });
    }

    let server: BTreeMap<_, _> = storage.documents(SERVER)?.into_iter().collect();
    let alive = server.get(ALIVE).map(|time| parse(ALIVE, time).map(Timestamp)).transpose()?;
    let stopped = replay(storage, &mut restart, &mut shapes)?.max(alive);
    super::backlog::recover(storage, &mut restart, &mut shapes)?;
    let (now, outputs_enabled) = (clock.now(), !server.contains_key(OUTPUTS_OFF));
    let outage = stopped.map(|stopped| now - stopped);
    news.extend(
        stopped.map(|stopped| ("restart", format!("the server is back; it last ran at about {stopped}"))),
    );
    if !outputs_enabled {
        let detail = r#"outputs are off; turn them on with PUT /api/v1/outputs and {"enabled": true}"#;
        news.push(("outputs", detail.to_owned()));
    }
    // With nothing to go on from, it is a new server, and has not been away.
    let outage = outage.or((!histories.is_empty()).then(Default::default));
    let mut node = restart.finish(now, outage);
    super::escalations::recover(storage, &mut node)?;
    Ok(Recovered { registry, node, histories, checkpoints, outputs_enabled, news })
}

fn parse_instances(stored: Vec<(String, String)>) -> io::Result<BTreeMap<String, (StoredInstance, Stamp)>> {
    let one = |(key, text): (String, String)| {
        let (instance, stamp) = text.split_once('\n').unwrap_or_default();
        let parsed = (parse(&key, instance)?, parse(&key, stamp)?);
        Ok((key, parsed))
    };
    stored.into_iter().map(one).collect()
}

/// Oldest first.
fn requests(storage: &Storage) -> io::Result<Vec<(u32, Request)>> {
    let mut requests = Vec::new();
    for (name, text) in storage.documents(REQUESTS)? {
        let stored: StoredRequest = parse(&name, &text)?;
        let parsed =
            eventloom_language::parse_requests(&stored.text).map_err(|error| damaged(&name, error))?;
        requests.extend(parsed.into_iter().map(|request| (stored.seniority, request)));
    }
    requests.sort_by_key(|(seniority, _)| *seniority);
    Ok(requests)
}

fn history(storage: &Storage, request: &Name) -> io::Result<History> {
    let stream = plans_stream(request);
    let last = storage.last(&stream);
    let plans = storage.entries(&stream, last.saturating_sub(PLANS_KEPT as u64), last, PLANS_KEPT)?;
    Ok(History {
        matches: storage.last(&Stream::Matches(request.clone()).to_string()),
        plans: plans.iter().map(|(_, plan)| parse(&stream, plan)).collect::<io::Result<_>>()?,
    })
}

/// Puts the whole log back, and gives the time of its last arrival.
fn replay(storage: &Storage, restart: &mut Restart, shapes: &mut Shapes) -> io::Result<Option<Timestamp>> {
    let mut arrival = None;
    restart.begin_log();
    storage.facts(storage.span().start, |_, fact| {
        match fact {
            Fact::Arrival(time) => arrival = Some(time),
            Fact::Reading(logged) => {
                let id = restart.catalog().find(logged.service);
                if let Some((id, arrival)) =
                    id.filter(|id| shapes.of(restart.catalog(), *id) == logged.shape).zip(arrival)
                {
                    restart.reading(arrival, id, logged.reading.clone(), logged.places);
                }
            }
            Fact::Given { request, key, end, number, row } => {
                restart.given(request, &key.map(Name::from), end, number, row)
            }
            Fact::Deleted { request } => restart.forget_given(request),
        }
        true
    })?;
    Ok(arrival)
}
