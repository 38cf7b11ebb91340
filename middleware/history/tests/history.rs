//! The history against a list in memory, and after damage.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use eventloom_history::{
    Entry, FileDamage, FileWriter, Item, Logged, Needs, Order, ReadingHistory, Selection, Stored,
};
use eventloom_model::{Duration, Reading, Timestamp, Timing, Value};
use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::*;
use proptest::sample::select;

const SOURCES: [&str; 5] = ["", "a", "ab", "b", "é"];

#[derive(Clone, Debug, PartialEq)]
struct Row {
    source: String,
    arrival: Timestamp,
    layout: (u32, u32),
    accepted: bool,
    reading: Reading,
    places: Vec<u64>,
    /// `Value` takes -0 for 0.
    bits: Vec<Option<u64>>,
}

#[derive(Clone, Debug, PartialEq)]
enum Kept {
    Reading(Row),
    Entry(Vec<u8>),
}

fn row_of(Stored { arrival, logged, .. }: Stored) -> Kept {
    let Logged { service, shape, naming, accepted, reading, places } = logged;
    let bits = reading.values.iter().map(|value| value.as_number().map(f64::to_bits)).collect();
    let (source, reading, places) = (service.into(), reading.clone(), places.to_vec());
    Kept::Reading(Row { source, arrival, layout: (shape, naming), accepted, reading, places, bits })
}

struct Folder {
    folder: tempfile::TempDir,
    history: ReadingHistory,
    damage: Arc<Mutex<Vec<FileDamage>>>,
    /// What it should hold, each with its cursor.
    model: Vec<(u64, Kept)>,
    end: u64,
}

fn open(folder: &Path, damage: &Arc<Mutex<Vec<FileDamage>>>) -> ReadingHistory {
    let damage = damage.clone();
    ReadingHistory::open(folder.into(), Arc::new(move |one| damage.lock().unwrap().push(one))).unwrap()
}

impl Folder {
    fn new() -> Self {
        let (folder, damage) = (tempfile::tempdir().unwrap(), Arc::default());
        Self { history: open(folder.path(), &damage), folder, damage, model: Vec::new(), end: 0 }
    }

    fn add(&mut self, rows: impl IntoIterator<Item = Kept>) {
        let (start, mut contents) = (self.end, FileWriter::new(ReadingHistory::ENTRIES));
        for kept in rows {
            self.end += 1 + self.end % 3;
            let cursor = self.end;
            match &kept {
                Kept::Entry(bytes) => {
                    contents.add_entry(Entry { cursor, time: Timestamp(0), bytes: bytes.clone() })
                }
                Kept::Reading(Row {
                    source,
                    arrival,
                    layout: (shape, naming),
                    accepted,
                    reading,
                    places,
                    ..
                }) => {
                    let logged = Logged {
                        service: source,
                        shape: *shape,
                        naming: *naming,
                        accepted: *accepted,
                        reading,
                        places,
                    };
                    contents.add_reading(Stored { cursor, arrival: *arrival, logged });
                }
            }
            self.model.push((cursor, kept));
        }
        self.end += self.end % 2 + u64::from(self.end == start);
        self.history.add(start..self.end, Timestamp(0)..=Timestamp(0), contents).unwrap();
    }

    /// Gives the damage that the start has found.
    fn reopen(&mut self) -> Vec<FileDamage> {
        self.damage.lock().unwrap().clear();
        self.history = open(self.folder.path(), &self.damage);
        self.damage.lock().unwrap().clone()
    }

    fn replay(&self, after: u64) -> Vec<(u64, Kept)> {
        let mut found = Vec::new();
        for stretch in self.history.stretches().iter() {
            let visit = |item: Item| {
                found.push(match item {
                    Item::Reading(stored) => (stored.cursor, row_of(stored)),
                    Item::Entry(entry) => (entry.cursor, Kept::Entry(entry.bytes)),
                });
                true
            };
            stretch.replay(after, visit).unwrap();
        }
        found
    }

    fn select(&self, sources: &BTreeSet<&str>, selection: &Selection, limit: usize) -> Vec<(u64, Kept)> {
        let mut found = Vec::new();
        for stretch in selection.order.arrange(self.history.stretches().to_vec()) {
            let visit = |stored: Stored| {
                found.push((stored.cursor, row_of(stored)));
                found.len() < limit
            };
            if !stretch.select(sources, selection, visit).unwrap() {
                break;
            }
        }
        found
    }

    fn files(&self) -> Vec<PathBuf> {
        let paths = fs::read_dir(&self.folder).unwrap().map(|entry| entry.unwrap().path());
        paths.collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn any_value() -> impl Strategy<Value = Value> {
    prop_oneof![
        Just(Value::Unknown),
        any::<bool>().prop_map(Value::Bool),
        any::<u64>().prop_map(|bits| Value::number(f64::from_bits(bits))),
        select(&[-0.0, 0.1 + 0.2, 9.007_199_254_740_993e18, f64::MAX, f64::MIN_POSITIVE][..])
            .prop_map(Value::number),
        (-9_999..9_999, 0..12)
            .prop_map(|(digits, scale)| Value::number(f64::from(digits) / 10f64.powi(scale))),
        ".{0,5}".prop_map(Value::text),
    ]
}

fn any_time() -> impl Strategy<Value = Timestamp> {
    prop_oneof![8 => -20..20_i64, 1 => any::<i64>()].prop_map(Timestamp)
}

fn any_row() -> impl Strategy<Value = Kept> {
    let timing = select(&[Timing::Stated, Timing::Arrival, Timing::Uncertain][..]);
    let reading =
        (any_time(), any_time(), timing, prop_oneof![Just(0), any::<u64>()], vec(any_value(), 0..4));
    let rest = (select(&SOURCES[..]), any_time(), any::<(u32, u32, bool)>(), vec(any::<u64>(), 0..4));
    let reading = (reading, rest).prop_map(|((start, time, timing, id, values), rest)| {
        let (service, arrival, (shape, naming, accepted), places) = rest;
        let reading = Reading { start, timing, id: id.try_into().ok(), ..Reading::at(time, values) };
        let logged = Logged { service, shape, naming, accepted, reading: &reading, places: &places };
        row_of(Stored { cursor: 0, arrival, logged })
    });
    prop_oneof![5 => reading, 1 => vec(any::<u8>(), 0..9).prop_map(Kept::Entry)]
}

/// Some rows, now and then repeated until they fill several blocks.
fn any_stretch() -> impl Strategy<Value = Vec<Kept>> {
    (vec(any_row(), 0..20), prop_oneof![9 => Just(1), 1 => Just(700)])
        .prop_map(|(rows, times)| rows.iter().cycle().take(rows.len() * times).cloned().collect())
}

fn any_selection() -> impl Strategy<Value = Selection> {
    let cursor = || prop_oneof![0..150_u64, 0..30_000_u64];
    let cursors =
        prop_oneof![Just(Selection::ALL.cursors), (cursor(), cursor()).prop_map(|(a, b)| a..=a + b)];
    let times = prop_oneof![Just(Selection::ALL.times), (any_time(), any_time()).prop_map(|(a, b)| a..=b)];
    (cursors, times, select(&[Order::OldestFirst, Order::NewestFirst][..]))
        .prop_map(|(cursors, times, order)| Selection { cursors, times, order })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn it_answers_as_a_list_would(
        stretches in vec((any_stretch(), any::<bool>()), 1..5),
        queries in vec((btree_set(select(&SOURCES[..]), 1..3), any_selection(), prop_oneof![1..9_usize, Just(usize::MAX)]), 12),
        needs in btree_map(select(&SOURCES[..]), any_time(), 0..4),
    ) {
        let mut folder = Folder::new();
        for (rows, merges) in stretches {
            folder.add(rows);
            if merges {
                folder.history.merge(u64::MAX, Duration(0)).unwrap();
            }
        }
        prop_assert_eq!(folder.reopen(), []);
        for (sources, selection, limit) in queries {
            let after = *selection.cursors.start();
            let later: Vec<_> = folder.model.iter().filter(|(cursor, _)| *cursor > after).cloned().collect();
            prop_assert!(folder.replay(after) == later);
            let is_selected = |(cursor, kept): &&(u64, Kept)| {
                matches!(kept, Kept::Reading(row) if sources.contains(&*row.source)
                    && selection.cursors.contains(cursor) && selection.times.contains(&row.reading.time))
            };
            let mut expected = selection.order.arrange(folder.model.iter().filter(is_selected).cloned().collect());
            expected.truncate(limit);
            prop_assert_eq!(folder.select(&sources, &selection, limit), expected);
        }
        let needs: Needs = needs;
        let is_needed = |row: &Row| needs.get(&*row.source).is_some_and(|since| row.reading.time >= *since);
        let expected = folder.model.iter().filter_map(|(_, kept)| match kept {
            Kept::Reading(row) if is_needed(row) => Some(row.source.clone()),
            _ => None,
        });
        let stretches = folder.history.stretches();
        let needed = stretches.iter().flat_map(|stretch| stretch.needed(&needs, usize::MAX).unwrap());
        prop_assert_eq!(needed.collect::<BTreeSet<_>>(), expected.collect::<BTreeSet<_>>());
    }
}

fn plain(source: &str, time: i64) -> Kept {
    let reading = Reading::at(Timestamp(time), [Value::number((time % 97) as f64 / 10.0)]);
    let logged =
        Logged { service: source, shape: 1, naming: 2, accepted: true, reading: &reading, places: &[] };
    row_of(Stored { cursor: 0, arrival: Timestamp(time), logged })
}

/// One file, with a block each for `a` and `b`.
fn two_blocks() -> (Folder, PathBuf, Vec<u8>) {
    let mut folder = Folder::new();
    folder.add((0..4_100).map(|time| plain(if time < 4_096 { "a" } else { "b" }, time)));
    let path = folder.files().remove(0);
    let bytes = fs::read(&path).unwrap();
    (folder, path, bytes)
}

#[test]
fn a_flipped_bit_anywhere_is_reported_and_loses_nothing() {
    let (mut folder, path, sound) = two_blocks();
    for byte in 0..sound.len() {
        let mut bytes = sound.clone();
        bytes[byte] ^= 1 << (byte % 8);
        fs::write(&path, bytes).unwrap();
        assert!(matches!(folder.reopen()[..], [FileDamage::Harmless { .. }]), "byte {byte}");
        assert!(folder.replay(0) == folder.model, "byte {byte}");
    }
}

#[test]
fn a_wrong_byte_anywhere_costs_at_most_the_block_that_is_named() {
    let (mut folder, path, sound) = two_blocks();
    let mut outcomes = BTreeSet::new();
    for byte in 0..sound.len() {
        let mut bytes = sound.clone();
        bytes[byte] ^= 0xff;
        fs::write(&path, bytes).unwrap();
        let kept = match &folder.reopen()[..] {
            [FileDamage::Harmless { .. }] => 0..4_100,
            [FileDamage::Lost { content, .. }]
                if content.starts_with(r#"4096 readings of the service "a""#) =>
            {
                4_096..4_100
            }
            [FileDamage::Lost { content, .. }] if content.starts_with(r#"4 readings of the service "b""#) => {
                0..4_096
            }
            other => panic!("byte {byte}: {other:?}"),
        };
        assert!(folder.replay(0) == folder.model[kept.clone()], "byte {byte}");
        outcomes.insert(kept.len());
    }
    assert_eq!(outcomes.len(), 3);
}

#[test]
fn a_query_reads_no_block_of_another_source_or_time() {
    let (folder, path, mut bytes) = two_blocks();
    let first_block = 8 + u32::from_le_bytes(bytes[..4].try_into().unwrap()) as usize;
    bytes[first_block + 20] ^= 0xff;
    fs::write(path, bytes).unwrap();
    let late = Selection { times: Timestamp(4_096)..=Timestamp::MAX, ..Selection::ALL };
    assert_eq!(folder.select(&["b"].into(), &Selection::ALL, 9).len(), 4);
    assert_eq!(folder.select(&["a", "b"].into(), &late, 9).len(), 4);
    assert_eq!(*folder.damage.lock().unwrap(), []);
    assert_eq!(folder.select(&["a"].into(), &Selection::ALL, 9), []);
    assert_eq!(folder.damage.lock().unwrap().len(), 1);
}

#[test]
fn a_file_that_is_cut_short_or_missing_is_named() {
    let (mut folder, path, sound) = two_blocks();
    folder.add([plain("c", 1)]);
    folder.add([plain("d", 1)]);
    let index = 8 + u32::from_le_bytes(sound[..4].try_into().unwrap()) as usize;
    fs::remove_file(&folder.files()[1]).unwrap();
    fs::write(path, &sound[..sound.len() - index - 10]).unwrap();
    let damage = format!("{:?}", folder.reopen());
    assert!(damage.contains(r#"4 readings of the service \"b\""#) && damage.contains("missing"), "{damage}");
    assert_eq!(folder.replay(0).len(), 4_096 + 1);
}

#[test]
fn an_interrupted_merge_doubles_nothing_and_a_reader_outlives_a_drop() {
    let mut folder = Folder::new();
    folder.add([plain("a", 1)]);
    folder.add([plain("a", 2)]);
    let parts: Vec<_> = folder.files().into_iter().map(|path| (fs::read(&path).unwrap(), path)).collect();
    folder.history.merge(u64::MAX, Duration(0)).unwrap();
    for (bytes, path) in parts {
        fs::write(path, bytes).unwrap();
    }
    assert_eq!((folder.reopen(), folder.files().len()), (vec![], 1));
    assert_eq!(folder.replay(0), folder.model);

    let held = folder.history.stretches();
    folder.history.drop_oldest().unwrap();
    assert!(!held[0].replay(0, |_| false).unwrap(), "it still has a reading to show");
    drop(held);
    assert_eq!(folder.files().len(), 0);
}
