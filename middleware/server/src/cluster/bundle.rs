//! The readings for one entry, sorted into their partitions.

use std::collections::BTreeMap;

use eventloom_model::Timestamp;
use eventloom_storage::{Fact, Logged};

use super::entry::{Section, Topic};

#[derive(Default)]
pub(super) struct Bundle {
    parts: BTreeMap<u16, Part>,
    readings: u64,
}

struct Part {
    facts: Vec<u8>,
    /// Of each of its readings, how many of all partitions came before it.
    ranks: Vec<u64>,
    oldest: i64,
    newest: i64,
    /// The last that is among the facts.
    arrival: Option<Timestamp>,
}

impl Bundle {
    fn part(&mut self, partition: u16) -> &mut Part {
        self.parts.entry(partition).or_insert(Part {
            facts: Vec::new(),
            ranks: Vec::new(),
            oldest: i64::MAX,
            newest: i64::MIN,
            arrival: None,
        })
    }

    /// Adds a reading, and returns its number in the partition, from 1. With no `arrival`, it came at the entry's time.
    pub fn add(&mut self, partition: u16, arrival: Option<Timestamp>, logged: Logged) -> u64 {
        let rank = self.readings;
        self.readings += 1;
        let part = self.part(partition);
        if std::mem::replace(&mut part.arrival, arrival) != arrival {
            arrival.into_iter().for_each(|time| Fact::Arrival(time).write(&mut part.facts));
        }
        Fact::Reading(logged).write(&mut part.facts);
        part.ranks.push(rank);
        part.newest = part.newest.max(logged.reading.time.0);
        part.oldest = part.oldest.min(logged.reading.time.0);
        part.ranks.len() as u64
    }

    /// Appends a later bundle. Neither may have arrivals.
    pub fn append(&mut self, later: Self) {
        let earlier = self.readings;
        self.readings += later.readings;
        for (partition, more) in later.parts {
            let part = self.part(partition);
            part.facts.extend(more.facts);
            part.oldest = part.oldest.min(more.oldest);
            part.newest = part.newest.max(more.newest);
            part.ranks.extend(more.ranks.into_iter().map(|rank| earlier + rank));
        }
    }

    pub fn readings(&self) -> u64 {
        self.readings
    }

    pub fn bytes(&self) -> usize {
        self.parts.values().map(|part| part.facts.len()).sum()
    }

    pub fn into_sections(self) -> impl Iterator<Item = Section> {
        let is_interleaved = self.parts.len() > 1;
        self.parts.into_iter().map(move |(partition, Part { facts, ranks, oldest, newest, .. })| {
            let mut bytes = Vec::new();
            // An alarm depends on the order of the readings of one instant, also across partitions.
            if is_interleaved {
                let mut next = 0;
                let counts = ranks.iter().map(|rank| rank - std::mem::replace(&mut next, rank + 1));
                Fact::Interleaving(&Vec::from_iter(counts)).write(&mut bytes);
            }
            bytes.extend(facts);
            Section {
                oldest: Some(oldest),
                rows: Some((ranks.len() as u64, newest)),
                ..Section::new(Topic::Readings(partition), bytes)
            }
        })
    }
}
