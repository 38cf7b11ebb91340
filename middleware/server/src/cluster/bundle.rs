//! The readings for one entry, sorted into their partitions.

use std::collections::BTreeMap;

use eventloom_model::Timestamp;
use eventloom_storage::{Fact, Logged};

use super::entry::{Section, Topic};

#[derive(Default)]
pub(super) struct Bundle(BTreeMap<u16, Part>);

struct Part {
    facts: Vec<u8>,
    count: u64,
    oldest: i64,
    newest: i64,
    /// The last that is among the facts.
    arrival: Option<Timestamp>,
}

impl Bundle {
    fn part(&mut self, partition: u16) -> &mut Part {
        self.0.entry(partition).or_insert(Part {
            facts: Vec::new(),
            count: 0,
            oldest: i64::MAX,
            newest: i64::MIN,
            arrival: None,
        })
    }

    /// Gives its number in the partition, from 1. With no `arrival`, it came at the entry's time.
    pub fn add(&mut self, partition: u16, arrival: Option<Timestamp>, logged: Logged) -> u64 {
        let part = self.part(partition);
        if std::mem::replace(&mut part.arrival, arrival) != arrival {
            arrival.into_iter().for_each(|time| Fact::Arrival(time).write(&mut part.facts));
        }
        Fact::Reading(logged).write(&mut part.facts);
        (part.count, part.newest) = (part.count + 1, part.newest.max(logged.reading.time.0));
        part.oldest = part.oldest.min(logged.reading.time.0);
        part.count
    }

    /// Neither may have arrivals.
    pub fn append(&mut self, later: Self) {
        for (partition, more) in later.0 {
            let part = self.part(partition);
            part.facts.extend(more.facts);
            part.oldest = part.oldest.min(more.oldest);
            (part.count, part.newest) = (part.count + more.count, part.newest.max(more.newest));
        }
    }

    pub fn readings(&self) -> u64 {
        self.0.values().map(|part| part.count).sum()
    }

    pub fn bytes(&self) -> usize {
        self.0.values().map(|part| part.facts.len()).sum()
    }

    pub fn into_sections(self) -> impl Iterator<Item = Section> {
        self.0.into_iter().map(|(partition, Part { facts, count, oldest, newest, .. })| Section {
            oldest: Some(oldest),
            rows: Some((count, newest)),
            ..Section::new(Topic::Readings(partition), facts)
        })
    }
}
