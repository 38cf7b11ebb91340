//! A single server's documents, and how they must change to mean the same in a cluster.

use std::collections::BTreeMap;
use std::io;

use eventloom_model::Name;
use eventloom_storage::{Change, Logged};
use serde_json::{Value, json};

use crate::delivery::SUBSCRIPTIONS;
use crate::durability::stored::{
    self, BACKLOG, INSTANCES, SOURCES, Stamp, StoredInstance, StoredSource, instance_key, parse,
};
use crate::peers::{PEER_CURSORS, PEERS, prefix_of_imports};
use crate::{Stream, wall_clock};

pub(super) struct Migration {
    /// Each a table, a key and a text.
    documents: Vec<(String, String, String)>,
    pub had_backlog: bool,
    peers: Vec<String>,
    /// By instance, how many matches its request had emitted when its checkpoint was taken.
    stamps: BTreeMap<String, u64>,
    /// By service: the time of its latest reading, and by column how many values have counted.
    extents: BTreeMap<String, (i64, Vec<u64>)>,
    /// By service and subscription: its cursor in the server's log, and in the journal.
    cursors: BTreeMap<String, BTreeMap<String, (u64, u64)>>,
}

impl Migration {
    /// `start` is the cursor before the journal's first reading.
    pub fn new(puts: Vec<Change>, start: u64) -> io::Result<Self> {
        let (documents, had_backlog, peers, stamps, extents, cursors) = Default::default();
        let mut own = Self { documents, had_backlog, peers, stamps, extents, cursors };
        for put in puts {
            let Change::Put { table, key, text: Some(text) } = put else { continue };
            match &*table {
                BACKLOG => own.had_backlog = true,
                PEERS => own.peers.push(key.clone()),
                INSTANCES => _ = own.stamps.insert(key.clone(), StoredInstance::parse(&key, &text)?.1.given),
                SUBSCRIPTIONS => {
                    let stored: Value = parse(&key, &text)?;
                    let stream = stored["subscription"]["stream"].as_str().and_then(Stream::parse);
                    if let (Some(Stream::Readings(id)), Some(cursor)) = (stream, stored["cursor"].as_u64()) {
                        own.cursors.entry(id.to_string()).or_default().insert(key.clone(), (cursor, start));
                    }
                }
                _ => {}
            }
            if ![BACKLOG, PEERS, PEER_CURSORS].contains(&&*table) {
                own.documents.push((table, key, text));
            }
        }
        Ok(own)
    }

    pub fn remark_on_peers(&self) -> Option<String> {
        (!self.peers.is_empty()).then(|| {
            format!(
                "a cluster has no peers, so these are left out, and the services imported from them are down: {}",
                self.peers.join(", ")
            )
        })
    }

    /// Records the log's readings in their order, each with its position there and its cursor in the journal.
    pub fn note(&mut self, logged: &Logged, position: u64, cursor: u64) {
        let subscriptions = self.cursors.get_mut(logged.service).into_iter().flat_map(BTreeMap::values_mut);
        subscriptions.filter(|(old, _)| position <= *old).for_each(|(_, new)| *new = cursor);
    }

    /// Counts a reading in its service's present shape.
    pub fn note_extent(&mut self, logged: &Logged) {
        if !self.extents.contains_key(logged.service) {
            self.extents.insert(logged.service.into(), (i64::MIN, vec![0; logged.places.len()]));
        }
        let (latest, counts) = self.extents.get_mut(logged.service).expect("it has just been added");
        if counts.iter().zip(logged.places).any(|(count, place)| (1..=*count).contains(place)) {
            // The service had been deleted, and was registered again.
            (*latest, *counts) = (i64::MIN, vec![0; counts.len()]);
        }
        *latest = logged.reading.time.0.max(*latest);
        counts.iter_mut().zip(logged.places).for_each(|(count, place)| *count = (*count).max(*place));
    }

    /// Renumbers a match for the cluster. A worker's numbers must be higher than all of these. So every stamp becomes
    /// 0, and a match's number only says whether it came after that.
    pub fn renumber(&self, request: &str, key: Option<&str>, number: u64) -> u64 {
        let stamp = self.stamps.get(&instance_key(request, &key.map(Name::from)));
        stamp.is_none_or(|given| number > *given).into()
    }

    /// Returns the migrated documents. `through` is the position of the log's last entry.
    pub fn documents(mut self, through: u64) -> io::Result<Vec<Change>> {
        let documents = std::mem::take(&mut self.documents).into_iter();
        let put = |(table, key, text): (String, String, String)| {
            let text = match &*table {
                SOURCES => format!("{}\n{through}", self.source(&key, &text)?),
                INSTANCES => {
                    let (instance, stamp) = StoredInstance::parse(&key, &text)?;
                    format!("{}\n{}", stored::text(&instance), stored::text(&Stamp { given: 0, ..stamp }))
                }
                SUBSCRIPTIONS => self.subscription(&key, &text)?,
                _ => text,
            };
            Ok(Change::Put { table, key, text: Some(text) })
        };
        documents.map(put).collect()
    }

    fn source(&self, name: &str, text: &str) -> io::Result<String> {
        let (mut source, _) = StoredSource::parse(name, text)?;
        source.extent = self.extents.get(name).cloned();
        if self.peers.iter().any(|peer| name.starts_with(&prefix_of_imports(peer))) {
            source.take_down(wall_clock());
        }
        Ok(stored::text(&source))
    }

    fn subscription(&self, name: &str, text: &str) -> io::Result<String> {
        let mut stored: Value = parse(name, text)?;
        if let Some((_, cursor)) = self.cursors.values().find_map(|subscriptions| subscriptions.get(name)) {
            stored["cursor"] = json!(cursor);
        }
        Ok(stored.to_string())
    }
}
