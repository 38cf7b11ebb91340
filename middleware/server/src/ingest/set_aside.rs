//! The stored list of the latest rows that were set aside, with their messages.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Mutex};

use eventloom_connectors::excerpt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::kept_messages::{Budget, KEPT_MESSAGES, KeptMessage, Origin};
use super::posting::Added;
use crate::durability::stored;
use crate::worker::Driver;
use crate::{Tally, Unstored, lock};

pub(crate) const SET_ASIDE: &str = "set_aside";
/// How many entries are kept. Each replaces the one that came this many before it.
const KEPT: u64 = 10_000;
/// The longest reason or broker topic, in bytes.
const LONGEST: usize = 1_000;

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = SetAside)]
pub(crate) struct Entry {
    /// Counts up from 1.
    pub number: u64,
    pub time: String,
    /// `http`, `sources/NAME` or `qos`.
    pub origin: String,
    /// The MQTT topic or NATS subject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    line: Option<usize>,
    /// A short phrase by which entries can be grouped.
    pub cause: String,
    pub reason: String,
    excerpt: String,
    /// The number of rows that the entry covers, if more than one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// The id that the row names, if no service had that id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// The id of the original message, while that is kept and can be retried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST)].to_owned()
}

/// Its table, its key, and its text unless it is to be deleted.
type Document = (&'static str, String, Option<String>);

/// What is stored, except for the messages' texts.
#[derive(Default)]
struct Contents {
    /// The number of the latest entry.
    latest: u64,
    /// By key.
    entries: BTreeMap<String, Arc<Entry>>,
    messages: Budget,
}

pub(crate) struct SetAsideList {
    driver: Arc<Driver>,
    contents: Mutex<Contents>,
}

impl Contents {
    fn note(&mut self, table: &str, key: &str, text: Option<&str>) {
        if table == KEPT_MESSAGES {
            return self.messages.note(key, text.map(str::len));
        }
        match text.and_then(|text| serde_json::from_str::<Entry>(text).ok()) {
            Some(entry) => {
                self.latest = self.latest.max(entry.number);
                self.entries.insert(key.to_owned(), entry.into())
            }
            None => self.entries.remove(key),
        };
    }
}

impl SetAsideList {
    pub fn load(driver: Arc<Driver>) -> Self {
        let mut contents = Contents::default();
        for table in [SET_ASIDE, KEPT_MESSAGES] {
            let read = driver.storage().visit_documents(table, &mut |key, text| {
                contents.note(table, key, Some(text));
                Ok(())
            });
            if let Err(error) = read {
                driver.announce(
                    "storage_failing",
                    "storage",
                    &format!("the stored {table} cannot be read: {error}"),
                );
            }
        }
        Self { driver, contents: contents.into() }
    }

    /// Applies an entry or a message that another gateway has stored or, with None, deleted.
    pub fn follow(&self, table: &str, key: &str, text: Option<&str>) {
        lock(&self.contents).note(table, key, text);
    }

    /// Lists the rows that the tally has set aside, and keeps their messages.
    pub(super) fn add(&self, origin: &Origin, tally: &Tally, messages: Vec<Added>) {
        if tally.topics().next().is_none() {
            return;
        }
        let (now, mut rejected) = (self.driver.clock().now(), BTreeMap::<usize, BTreeSet<usize>>::new());
        let place = |line: usize| messages.partition_point(|one| one.before < line).saturating_sub(1);
        for line in tally.rejected_lines() {
            rejected.entry(place(*line)).or_default().insert(line - messages[place(*line)].before);
        }
        let (mut documents, mut ids, batch) = (Vec::new(), BTreeMap::new(), crate::random() as u32);
        for (at, Added { message, unused, .. }) in messages.iter().enumerate() {
            let Some(mut unused) = unused.clone() else { continue };
            unused.lines.extend(rejected.remove(&at).unwrap_or_default());
            if let Some(kept) =
                (!unused.is_empty()).then(|| KeptMessage::of(origin, message, unused)).flatten()
            {
                let id = format!("{:013}-{batch:08x}-{at:03}", now.0);
                documents.push((KEPT_MESSAGES, id.clone(), Some(stored::text(&kept))));
                ids.insert(at, id);
            }
        }
        let entry = |cause: &str, reason: &str| Entry {
            time: now.to_string(),
            origin: origin.name.clone(),
            cause: cause.to_owned(),
            reason: cut(reason),
            ..Entry::default()
        };
        let (mut entries, mut texts) = (Vec::new(), BTreeMap::new());
        for row in tally.listed() {
            let at = place(row.line);
            let Added { before, message, .. } = &messages[at];
            let text = texts
                .entry(at)
                .or_insert_with(|| message.text().unwrap_or_else(|_| eventloom_text::head(message.body)));
            let line = row.line - before;
            let (topic, excerpt) = (message.topic.map(cut), excerpt(text, line, &row.reason));
            let (device, message) = (row.unknown_id.clone(), ids.get(&at).cloned());
            entries.push(Entry {
                topic,
                line: Some(line),
                excerpt,
                device,
                message,
                ..entry(row.topic, &row.reason)
            });
        }
        for (topic, count, _) in tally.topics() {
            let unlisted = count - tally.listed().iter().filter(|row| row.topic == topic).count() as u64;
            let more = || Entry {
                rows: Some(unlisted),
                message: ids.values().last().cloned(),
                ..entry(topic, &format!("{unlisted} more rows of the same batch"))
            };
            entries.extend((unlisted > 0).then(more));
        }
        let mut contents = lock(&self.contents);
        for entry in entries {
            contents.latest += 1;
            let number = contents.latest;
            documents.push((
                SET_ASIDE,
                (number % KEPT).to_string(),
                Some(stored::text(&Entry { number, ..entry })),
            ));
        }
        drop(contents);
        // The readings are on disk by now, and to refuse the call would have them sent again.
        if let Err(error) = self.store(documents) {
            tracing::warn!(origin = origin.name, "rows that were set aside cannot be listed: {error}");
        }
    }

    fn store(&self, mut documents: Vec<Document>) -> Result<(), Unstored> {
        self.driver.commit(|core, _| {
            let mut contents = lock(&self.contents);
            documents.iter().for_each(|(table, key, text)| contents.note(table, key, text.as_deref()));
            documents
                .extend(std::iter::from_fn(|| Some((KEPT_MESSAGES, contents.messages.pop_surplus()?, None))));
            documents.into_iter().for_each(|(table, key, text)| core.keep_text(table, &key, text));
        })
    }

    /// The entries, latest first.
    pub fn entries(&self) -> Vec<Arc<Entry>> {
        let contents = lock(&self.contents);
        let as_it_stands = |entry: &Arc<Entry>| match &entry.message {
            Some(id) if !contents.messages.has(id) => {
                Arc::new(Entry { message: None, ..Entry::clone(entry) })
            }
            _ => entry.clone(),
        };
        let mut entries: Vec<_> = contents.entries.values().map(as_it_stands).collect();
        drop(contents);
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.number));
        entries
    }

    /// The ids of all the messages that are kept, oldest first. Some have no entry.
    pub fn message_ids(&self) -> Vec<String> {
        lock(&self.contents).messages.ids().cloned().collect()
    }

    pub fn message(&self, id: &str) -> Option<KeptMessage> {
        serde_json::from_str(&self.driver.storage().document(KEPT_MESSAGES, id).ok()??).ok()
    }

    /// Drops these messages with their entries, and the entries that `is_meant` selects.
    pub fn remove(&self, messages: &[String], is_meant: impl Fn(&Entry) -> bool) -> Result<(), Unstored> {
        let ids: HashSet<_> = messages.iter().collect();
        let goes =
            |entry: &Entry| is_meant(entry) || entry.message.as_ref().is_some_and(|id| ids.contains(id));
        let entries = lock(&self.contents)
            .entries
            .iter()
            .filter(|(_, entry)| goes(entry))
            .map(|(key, _)| (SET_ASIDE, key.clone(), None))
            .collect();
        self.store(
            [entries, Vec::from_iter(messages.iter().map(|id| (KEPT_MESSAGES, id.clone(), None)))].concat(),
        )
    }
}
