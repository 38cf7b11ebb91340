//! The data folder after crashes, damage and the passing of time.

mod history;
mod model;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use eventloom_model::{Reading, Timestamp, Value};
use eventloom_storage::{Batch, Change, Damage, Fact, Logged, Retention, Storage};

const DAY: Duration = Duration::from_secs(86_400);
const ROOMY: Retention = Retention { age: DAY, log_bytes: 1 << 30, stream_bytes: 1 << 30 };

fn now() -> Timestamp {
    Timestamp(SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64)
}

fn batch(time: i64) -> Batch {
    let values = [Value::number(1.5), Value::Unknown, Value::Bool(true), Value::text("é")];
    let reading =
        Reading { start: Timestamp(-1), id: 7.try_into().ok(), ..Reading::at(Timestamp(time), values) };
    let mut batch = Batch::default();
    let places = &[300, 0, 1, 1];
    batch.note(Fact::Reading(Logged {
        service: "a",
        shape: 5,
        naming: 0,
        accepted: true,
        reading: &reading,
        places,
    }));
    batch.change(Change::Append { stream: "s".into(), time: Timestamp(time), text: time.to_string() });
    batch
}

fn times(storage: &Storage, after: u64) -> Vec<i64> {
    let mut times = Vec::new();
    let visit = |_, fact: Fact| {
        if let Fact::Reading(logged) = fact {
            times.push(logged.reading.time.0);
        }
        true
    };
    storage.facts(after, visit).unwrap();
    times
}

fn files(folder: &Path, part: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder.join(part)).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

#[test]
fn the_bytes_of_the_log_stay_as_they_are() {
    let folder = tempfile::tempdir().unwrap();
    Storage::open(folder.path(), ROOMY).unwrap().commit(&batch(2)).unwrap();
    let bytes = fs::read(&files(folder.path(), "log")[0]).unwrap();
    let reading = b"\x03\x01a\x05\x01\x02\x03\x07\x04\x03\0\0\0\0\0\0\xf8\x3f\x00\x02\x04\x02\xc3\xa9\xac\x02\x00\x01\x01";
    assert_eq!((bytes[0] as usize, &bytes[8..8 + reading.len()]), (reading.len(), &reading[..]));
    assert!(bytes.windows(6).any(|entry| entry == b"\x07\x01s\x02\x012"));
    assert!(bytes.ends_with(b"\x09\x01s\x01\x01\0\0\0\x1b\xdf\x05\xa5\x01"));
}

#[test]
fn a_commit_that_is_cut_anywhere_is_left_out_whole() {
    let folder = tempfile::tempdir().unwrap();
    let (state, storage) = (folder.path().join("state.redb"), Storage::open(folder.path(), ROOMY).unwrap());
    let empty_state = fs::read(&state).unwrap();
    storage.commit(&batch(1)).unwrap();
    let first = storage.span().end as usize;
    storage.commit(&batch(2)).unwrap();
    drop(storage);
    let segment = files(folder.path(), "log").remove(0);
    let whole = fs::read(&segment).unwrap();
    for cut in first..whole.len() {
        fs::write(&state, &empty_state).unwrap();
        fs::write(&segment, [&whole[..cut], &vec![0; cut % 2 * 100]].concat()).unwrap();
        let storage = Storage::open(folder.path(), ROOMY).unwrap();
        storage.commit(&batch(3)).unwrap();
        assert_eq!(times(&storage, 0), [1, 3]);
        assert_eq!(storage.entries("s", 0, 9, 9).unwrap(), [(1, "1".into()), (2, "3".into())]);
        assert_eq!(storage.take_damage(), [], "cut at {cut}");
    }
}

fn entries(storage: &Storage) -> Vec<(u64, i64)> {
    let mut found: Vec<(u64, i64)> = Vec::new();
    loop {
        let page =
            storage.entries("s", found.last().map_or(0, |last| last.0), storage.last("s"), 99).unwrap();
        if page.is_empty() {
            return found;
        }
        found.extend(page.iter().map(|(cursor, text)| (*cursor, text.parse().unwrap())));
    }
}

/// The files of a data folder, to be put back after each damage.
struct Image(Vec<(PathBuf, Vec<u8>)>);

impl Image {
    /// As `kill -9` would leave them, if the storage is still open.
    fn of(folder: &Path) -> Self {
        let single = ["format", "state.redb", "snapshot"].map(|name| folder.join(name));
        let paths = single.into_iter().filter(|path| path.exists());
        let paths = paths.chain(files(folder, "log")).chain(files(folder, "history"));
        Self(
            paths
                .map(|path| (path.strip_prefix(folder).unwrap().to_owned(), fs::read(&path).unwrap()))
                .collect(),
        )
    }

    fn bytes(&self, file: &str) -> &[u8] {
        &self.0.iter().find(|(path, _)| path.starts_with(file)).unwrap().1
    }

    fn copy(&self) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for part in ["log", "history"] {
            fs::create_dir(folder.path().join(part)).unwrap();
        }
        for (path, bytes) in &self.0 {
            fs::write(folder.path().join(path), bytes).unwrap();
        }
        folder
    }

    /// Opens a copy in which the first file of this name or folder is damaged.
    fn open(&self, file: &str, damage: impl FnOnce(&mut Vec<u8>)) -> (Storage, tempfile::TempDir) {
        let mut image = Self(self.0.clone());
        damage(&mut image.0.iter_mut().find(|(path, _)| path.starts_with(file)).unwrap().1);
        let folder = image.copy();
        (Storage::open(folder.path(), ROOMY).unwrap(), folder)
    }
}

/// Three commits of one size, of which the database has the first.
fn three_commits() -> Image {
    let folder = tempfile::tempdir().unwrap();
    let storage = Storage::open(folder.path(), ROOMY).unwrap();
    storage.commit(&batch(1)).unwrap();
    storage.checkpoint(Timestamp(1), &[]).unwrap();
    (2..4).for_each(|time| storage.commit(&batch(time)).unwrap());
    Image::of(folder.path())
}

#[test]
fn a_flipped_bit_anywhere_in_the_log_is_corrected_and_reported() {
    let image = three_commits();
    for byte in 0..image.bytes("log").len() {
        let (storage, _folder) = image.open("log", |bytes| bytes[byte] ^= 1 << (byte % 8));
        assert_eq!((times(&storage, 0), entries(&storage)), (vec![1, 2, 3], vec![(1, 1), (2, 2), (3, 3)]));
        assert!(matches!(storage.take_damage()[..], [Damage::Corrected(_)]), "byte {byte}");
    }
}

#[test]
fn a_wrong_byte_anywhere_in_the_log_costs_one_record_and_moves_no_cursor() {
    let image = three_commits();
    for byte in 0..image.bytes("log").len() {
        let (storage, _folder) = image.open("log", |bytes| bytes[byte] ^= 0xff);
        storage.commit(&batch(4)).unwrap();
        let (times, entries) = (times(&storage, 0), entries(&storage));
        assert!(times.len() + entries.len() >= 7, "byte {byte}: {times:?}, {entries:?}");
        assert!(entries.iter().all(|(cursor, time)| *cursor as i64 == *time), "byte {byte}: {entries:?}");
        let damage = storage.take_damage();
        assert!(
            matches!(&damage[..], [Damage::Lost { positions, .. }] if positions.contains(&(byte as u64)))
        );
    }
}

#[test]
fn a_log_that_ends_before_its_database_goes_on_after_the_hole() {
    let image = three_commits();
    let (storage, folder) = image.open("log", |bytes| bytes.truncate(20));
    storage.commit(&batch(4)).unwrap();
    drop(storage);
    let storage = Storage::open(folder.path(), ROOMY).unwrap();
    assert_eq!((times(&storage, 0), entries(&storage)), (vec![4], vec![(1, 1), (2, 4)]));
    assert!(storage.has_lost_records());
}

#[test]
fn a_damaged_database_is_rebuilt_whole_though_compaction_has_dropped_the_start_of_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let storage = Storage::open(folder.path(), Retention { log_bytes: 400, ..ROOMY }).unwrap();
    let mut first = batch(1);
    first.change(Change::Put { table: "t".into(), key: "k".into(), text: Some("document".into()) });
    storage.commit(&first).unwrap();
    (2..9).for_each(|time| storage.commit(&batch(time)).unwrap());
    storage.checkpoint(Timestamp(1), &[]).unwrap();
    storage.compact(now()).unwrap();
    storage.commit(&batch(9)).unwrap();
    assert!(storage.log_bytes() < storage.span().end / 2);
    let killed = Image::of(folder.path());
    drop(storage);
    let mut rebuilt = 0;
    for image in [killed, Image::of(folder.path())] {
        let state = image.bytes("state.redb");
        let used: Vec<_> = (32..state.len()).filter(|byte| !matches!(state[*byte], 0 | 0xff)).collect();
        let bytes = (0..32).chain(used.iter().copied().step_by(used.len() / 60));
        let others = [("snapshot", 12), ("format", 1)];
        for (file, byte) in bytes.map(|byte| ("state.redb", byte)).chain(others) {
            let (storage, _folder) = image.open(file, |bytes| bytes[byte] ^= 1 << ((byte + 5) % 8));
            let damage = storage.take_damage();
            let is_rebuilt = matches!(damage[..], [Damage::Database { .. }]);
            let kept = (1..10).map(|time| (time as u64, time));
            assert_eq!(entries(&storage), Vec::from_iter(kept), "byte {byte} of {file}");
            assert_eq!(storage.document("t", "k").unwrap().as_deref(), Some("document"));
            assert!(file == "state.redb" || damage == [Damage::Rewritten(file)]);
            rebuilt += usize::from(is_rebuilt);
        }
    }
    assert!(rebuilt > 0);
}

#[test]
fn a_position_inside_a_record_reads_on_from_that_record() {
    let folder = tempfile::tempdir().unwrap();
    let storage = Storage::open(folder.path(), ROOMY).unwrap();
    (1..4).for_each(|time| storage.commit(&batch(time)).unwrap());
    assert_eq!(times(&storage, storage.span().end / 3 + 5), [2, 3]);
}
