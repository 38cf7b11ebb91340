//! The stored list of the latest rows that were set aside.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use eventloom_connectors::{Message, excerpt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::worker::Driver;
use crate::{Tally, lock};

pub(crate) const SET_ASIDE: &str = "set_aside";
/// Each entry takes the place of the one that came this many before it.
const KEPT: u64 = 10_000;
/// Of a reason or a broker's topic, in bytes.
const LONGEST: usize = 1_000;

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = SetAside)]
pub(crate) struct Entry {
    /// Counts up from 1.
    pub number: u64,
    time: String,
    /// `http`, `sources/NAME` or `qos`.
    pub origin: String,
    /// The MQTT topic or NATS subject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    line: Option<usize>,
    /// A short phrase by which entries can be grouped.
    pub cause: String,
    reason: String,
    excerpt: String,
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST)].to_owned()
}

pub(crate) struct SetAsideList {
    driver: Arc<Driver>,
    /// The number of the latest entry.
    latest: Mutex<u64>,
}

impl SetAsideList {
    pub fn load(driver: Arc<Driver>) -> Self {
        let list = Self { driver, latest: Mutex::default() };
        *lock(&list.latest) = list.entries().first().map_or(0, |entry| entry.number);
        list
    }

    /// Takes an entry that another gateway has stored.
    pub fn follow(&self, entry: Option<Value>) {
        let mut latest = lock(&self.latest);
        *latest = entry.and_then(|entry| entry["number"].as_u64()).unwrap_or(0).max(*latest);
    }

    /// Each of `messages` comes with the number of lines before it, as the tally has counted them.
    pub fn add(&self, origin: &str, tally: &Tally, messages: &[(usize, Message)]) {
        if tally.topics().next().is_none() {
            return;
        }
        let entry = |cause: &str, reason: &str| Entry {
            number: 0,
            time: self.driver.clock().now().to_string(),
            origin: origin.to_owned(),
            topic: None,
            line: None,
            cause: cause.to_owned(),
            reason: cut(reason),
            excerpt: String::new(),
        };
        let (mut entries, mut texts) = (Vec::new(), BTreeMap::new());
        for row in tally.listed() {
            let at = messages.partition_point(|(before, _)| *before < row.line).saturating_sub(1);
            let ((before, message), text) = (messages[at], texts.entry(at));
            let text =
                text.or_insert_with(|| message.text().unwrap_or_else(|_| eventloom_text::head(message.body)));
            let line = row.line - before;
            let (topic, excerpt) = (message.topic.map(cut), excerpt(text, line, &row.reason));
            entries.push(Entry { topic, line: Some(line), excerpt, ..entry(row.topic, &row.reason) });
        }
        for (topic, count, _) in tally.topics() {
            let unlisted = count - tally.listed().iter().filter(|row| row.topic == topic).count() as u64;
            entries.extend(
                (unlisted > 0).then(|| entry(topic, &format!("{unlisted} more rows of the same batch"))),
            );
        }
        let first = {
            let mut latest = lock(&self.latest);
            let first = *latest + 1;
            *latest += entries.len() as u64;
            first
        };
        let stored = self.driver.commit(|core, _| {
            for (number, entry) in (first..).zip(entries) {
                core.keep(SET_ASIDE, &(number % KEPT).to_string(), Some(&json!(Entry { number, ..entry })));
            }
        });
        // The readings are on disk by now, and to refuse the call would have them sent again.
        if let Err(error) = stored {
            tracing::warn!(origin, "rows that were set aside cannot be listed: {error}");
        }
    }

    /// The latest first.
    pub fn entries(&self) -> Vec<Entry> {
        let mut entries: Vec<Entry> = self
            .driver
            .kept(SET_ASIDE)
            .into_values()
            .filter_map(|json| serde_json::from_value(json).ok())
            .collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.number));
        entries
    }
}
