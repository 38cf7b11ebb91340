//! Any mix of commits, compactions, crashes and restores leaves what lists in memory would hold.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use eventloom_model::{Reading, Timestamp, Value};
use eventloom_storage::{Batch, Change, Damage, Fact, Logged, Order, Retention, Selection, Storage, restore};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tempfile::TempDir;

use crate::{DAY, Image, now};

/// A few commits fill a segment or a stream's file. Nothing here calls `expire`.
const SMALL: Retention = Retention { age: DAY, log_bytes: 4_000, stream_bytes: 80_000 };
const NAMES: [&str; 3] = ["a", "ab", "b"];

#[derive(Clone, Debug)]
enum Write {
    Reading(&'static str, i64),
    Given(u64),
    Append(&'static str, usize),
    Clear(&'static str),
    Put(&'static str, Option<u8>),
}

#[derive(Clone, Debug)]
enum Step {
    Commit(Vec<Write>),
    Checkpoint,
    Compact,
    Kill,
    /// A kill during a compaction. Each bit says whether one more of the files that it adds is there.
    KillInCompaction(u32),
    LoseDatabase,
    Restore,
}

fn any_step() -> impl Strategy<Value = Step> {
    let name = || select(&NAMES[..]);
    let write = prop_oneof![
        12 => (name(), 0..20_i64).prop_map(|(name, time)| Write::Reading(name, time)),
        2 => any::<u64>().prop_map(Write::Given),
        10 => (name(), 0..6_000_usize).prop_map(|(name, size)| Write::Append(name, size)),
        1 => name().prop_map(Write::Clear),
        2 => (name(), any::<Option<u8>>()).prop_map(|(name, text)| Write::Put(name, text)),
    ];
    prop_oneof![
        8 => vec(write, 1..8).prop_map(Step::Commit),
        3 => Just(Step::Checkpoint),
        4 => Just(Step::Compact),
        1 => Just(Step::Kill),
        2 => any::<u32>().prop_map(Step::KillInCompaction),
        1 => Just(Step::LoseDatabase),
        1 => Just(Step::Restore),
    ]
}

#[derive(Default)]
struct Model {
    /// Each with its cursor as the log first gave it, its arrival and its debug form.
    facts: Vec<(u64, Timestamp, String)>,
    /// Each with its service, its cursor, its time and its arrival.
    readings: Vec<(String, u64, Timestamp, Timestamp)>,
    streams: BTreeMap<&'static str, Vec<String>>,
    documents: BTreeMap<String, String>,
}

/// Those after a position, each reading with its arrival.
fn facts(storage: &Storage, after: u64) -> Vec<(u64, Timestamp, String)> {
    let (mut found, mut arrival) = (Vec::new(), Timestamp::MIN);
    let visit = |cursor, fact: Fact| {
        match fact {
            Fact::Arrival(time) => arrival = time,
            Fact::Reading(_) => found.push((cursor, arrival, format!("{fact:?}"))),
            _ => found.push((cursor, Timestamp::MIN, format!("{fact:?}"))),
        }
        true
    };
    storage.facts(after, visit).unwrap();
    found
}

impl Model {
    fn commit(&mut self, storage: &Storage, writes: Vec<Write>) {
        let (mut batch, start) = (Batch::default(), storage.span().end);
        let (arrival, mut noted) = (Timestamp(start as i64), Vec::new());
        batch.note(Fact::Arrival(arrival));
        for write in writes {
            match write {
                Write::Reading(service, time) => {
                    let reading = Reading::at(Timestamp(time), [Value::number(start as f64)]);
                    let fact = Fact::Reading(Logged {
                        service,
                        shape: 1,
                        naming: 2,
                        accepted: true,
                        reading: &reading,
                        places: &[3],
                    });
                    batch.note(fact);
                    noted.push((format!("{fact:?}"), Some((service, reading.time))));
                }
                Write::Given(number) => {
                    let fact = Fact::Given(eventloom_storage::Given {
                        request: "r",
                        key: None,
                        end: arrival,
                        number,
                        row: 7,
                        revision: 2,
                        digest: 9,
                    });
                    batch.note(fact);
                    noted.push((format!("{fact:?}"), None));
                }
                Write::Append(stream, size) => {
                    let text = format!("{start:size$}");
                    self.streams.entry(stream).or_default().push(text.clone());
                    batch.change(Change::Append { stream: stream.into(), time: now(), text });
                }
                Write::Clear(stream) => {
                    self.streams.remove(stream);
                    batch.change(Change::Clear { stream: stream.into() });
                }
                Write::Put(key, text) => {
                    let text = text.map(|text| text.to_string());
                    self.documents.remove(key);
                    self.documents.extend(text.clone().map(|text| (key.into(), text)));
                    batch.change(Change::Put { table: "t".into(), key: key.into(), text });
                }
            }
        }
        storage.commit(&batch).unwrap();
        let logged = facts(storage, start);
        assert_eq!(logged.len(), noted.len());
        for ((cursor, ..), (text, reading)) in logged.into_iter().zip(noted) {
            self.facts.push((cursor, if reading.is_some() { arrival } else { Timestamp::MIN }, text));
            self.readings.extend(reading.map(|(service, time)| (service.into(), cursor, time, arrival)));
        }
    }

    /// `seed` picks the ranges that are asked for.
    fn expect(&self, storage: &Storage, seed: u64) {
        assert_eq!(facts(storage, 0), self.facts);
        assert_eq!(storage.documents("t").unwrap(), Vec::from_iter(self.documents.clone()));
        let (order, end) = ([Order::OldestFirst, Order::NewestFirst][seed as usize % 2], storage.span().end);
        let times = Timestamp(seed as i64 % 7)..=Timestamp(12 + seed as i64 % 11);
        let part = Selection { cursors: end * (seed % 3) / 4..=end * (2 + seed % 5) / 5, times, order };
        for (services, selection) in
            [(BTreeSet::from(NAMES), Selection::ALL), ([NAMES[seed as usize % 3]].into(), part)]
        {
            let mut found = Vec::new();
            let visit = |one: eventloom_storage::Stored| {
                found.push((one.logged.service.to_owned(), one.cursor, one.logged.reading.time, one.arrival));
                true
            };
            storage.readings(&services, &selection, visit).unwrap();
            let mut expected = self.readings.clone();
            expected.retain(|(service, cursor, time, _)| {
                services.contains(&**service) && selection.contains(*cursor, *time)
            });
            assert_eq!(found, selection.order.arrange(expected));
        }
        for stream in NAMES {
            let all: Vec<(u64, String)> =
                (1..).zip(self.streams.get(stream).cloned().unwrap_or_default()).collect();
            assert_eq!(storage.last(stream), all.len() as u64);
            for cursors in [Selection::ALL.cursors, seed % 5..=seed % 13] {
                let (selection, mut found) = (Selection { cursors, order, ..Selection::ALL }, Vec::new());
                let visit = |cursor, _, text: &str| {
                    found.push((cursor, text.to_owned()));
                    true
                };
                storage.select_entries(stream, &selection, visit).unwrap();
                let expected = all.iter().filter(|(cursor, _)| selection.cursors.contains(cursor)).cloned();
                assert!(found == order.arrange(expected.collect()), "{stream}, {selection:?}");
            }
        }
    }
}

/// Gives the folder to go on from, unless it is the same.
fn take_step(step: Step, storage: &Storage, folder: &TempDir, model: &mut Model) -> Option<TempDir> {
    match step {
        Step::Commit(writes) => model.commit(storage, writes),
        Step::Checkpoint => {
            // Uncompressed, they would be over their limit, and the checkpoint would rightly trim them.
            if model.streams.values().flatten().map(|text| text.len() as u64).sum::<u64>()
                > SMALL.stream_bytes
            {
                storage.compact(now()).unwrap();
            }
            storage.checkpoint(now(), &[]).unwrap();
        }
        Step::Compact => storage.compact(now()).unwrap(),
        Step::Kill => return Some(Image::of(folder.path()).copy()),
        Step::KillInCompaction(bits) => {
            let mut before = Image::of(folder.path());
            storage.compact(now()).unwrap();
            let mut added = Image::of(folder.path()).0;
            added
                .retain(|(path, _)| path.starts_with("history") && before.0.iter().all(|old| old.0 != *path));
            added.truncate(bits.trailing_ones() as usize);
            before.0.append(&mut added);
            before.0.push(("history/00000000000000000001.new".into(), vec![1]));
            return Some(before.copy());
        }
        Step::LoseDatabase => {
            // A restored folder has no snapshot until its first compaction.
            storage.compact(now()).unwrap();
            let copy = Image::of(folder.path()).copy();
            fs::remove_file(copy.path().join("state.redb")).unwrap();
            return Some(copy);
        }
        Step::Restore => {
            let (mut backup, copy) = (Vec::new(), tempfile::tempdir().unwrap());
            storage.back_up(&mut backup).unwrap();
            restore(&backup[..], copy.path(), &[]).unwrap();
            return Some(copy);
        }
    }
    None
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn the_folder_holds_what_lists_would(steps in vec((any_step(), 0..30_030_u64), 1..40)) {
        let (mut folder, mut model) = (tempfile::tempdir().unwrap(), Model::default());
        let mut storage = Storage::open(folder.path(), SMALL).unwrap();
        for (step, seed) in steps {
            let loses_database = matches!(step, Step::LoseDatabase);
            if let Some(next) = take_step(step, &storage, &folder, &mut model) {
                storage = Storage::open(next.path(), SMALL).unwrap();
                folder = next;
            }
            model.expect(&storage, seed);
            let damage = storage.take_damage();
            prop_assert!(damage.iter().all(|one| loses_database && matches!(one, Damage::Database { .. })), "{damage:?}");
        }
    }
}
