//! The data folder after crashes, damage and the passing of time.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use eventloom_model::{Reading, Timestamp, Value};
use eventloom_storage::{Batch, Change, Fact, Logged, Retention, Storage};

const DAY: Duration = Duration::from_secs(86_400);
const ROOMY: Retention = Retention { age: DAY, log_bytes: 1 << 30, stream_bytes: 1 << 30 };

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
        let Fact::Reading(logged) = fact else { panic!("only readings were stored") };
        times.push(logged.reading.time.0);
        true
    };
    storage.facts(after, visit).unwrap();
    times
}

fn segments(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder.join("log")).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

#[test]
fn the_bytes_of_format_1_stay_as_they_are() {
    let folder = tempfile::tempdir().unwrap();
    Storage::open(folder.path(), ROOMY).unwrap().commit(&batch(2)).unwrap();
    let bytes = fs::read(&segments(folder.path())[0]).unwrap();
    let reading = b"\x03\x01a\x05\x01\x02\x03\x07\x04\x03\0\0\0\0\0\0\xf8\x3f\x00\x02\x04\x02\xc3\xa9\xac\x02\x00\x01\x01";
    assert_eq!((bytes[0] as usize, &bytes[8..8 + reading.len()]), (reading.len(), &reading[..]));
    assert!(bytes.ends_with(b"\x07\x01s\x02\x012\x01\0\0\0\x1b\xdf\x05\xa5\x01"));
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
    let segment = segments(folder.path()).remove(0);
    let whole = fs::read(&segment).unwrap();
    for cut in first..whole.len() {
        fs::write(&state, &empty_state).unwrap();
        fs::write(&segment, [&whole[..cut], &vec![0; cut % 2 * 100]].concat()).unwrap();
        let storage = Storage::open(folder.path(), ROOMY).unwrap();
        storage.commit(&batch(3)).unwrap();
        assert_eq!(times(&storage, 0), [1, 3]);
        assert_eq!(storage.entries("s", 0, 9, 9).unwrap(), [(1, "1".into()), (2, "3".into())]);
    }
}

#[test]
fn damage_to_what_was_checkpointed_is_refused_and_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let storage = Storage::open(folder.path(), ROOMY).unwrap();
    storage.commit(&batch(1)).unwrap();
    storage.checkpoint(Timestamp(1), &[]).unwrap();
    drop(storage);
    let segment = segments(folder.path()).remove(0);
    let mut bytes = fs::read(&segment).unwrap();
    bytes[12] ^= 1;
    fs::write(&segment, &bytes).unwrap();
    assert!(Storage::open(folder.path(), ROOMY).err().unwrap().cause.contains("is damaged"));
    assert_eq!(fs::read(&segment).unwrap(), bytes);
}

#[test]
fn a_position_inside_a_record_reads_on_from_that_record() {
    let folder = tempfile::tempdir().unwrap();
    let storage = Storage::open(folder.path(), ROOMY).unwrap();
    (1..4).for_each(|time| storage.commit(&batch(time)).unwrap());
    assert_eq!(times(&storage, storage.span().end / 3 + 5), [2, 3]);
}

#[test]
fn what_a_window_needs_outlives_the_age_limit_and_is_named_at_the_size_limit() {
    let folder = tempfile::tempdir().unwrap();
    // Every commit fills a segment.
    let storage = Storage::open(folder.path(), Retention { log_bytes: 400, ..ROOMY }).unwrap();
    (1..5).for_each(|time| storage.commit(&batch(time)).unwrap());
    for segment in segments(folder.path()) {
        fs::File::options()
            .write(true)
            .open(segment)
            .unwrap()
            .set_modified(SystemTime::now() - DAY * 2)
            .unwrap();
    }
    let needs = BTreeMap::from([("a", Timestamp(3))]);
    storage.expire(&needs).unwrap();
    assert_eq!(times(&storage, 0), [1, 2, 3, 4], "the database still depends on them");
    storage.checkpoint(Timestamp(DAY.as_millis() as i64 + 2), &[]).unwrap();
    assert!(storage.expire(&needs).unwrap().is_empty());
    assert_eq!((times(&storage, 0), storage.entries("s", 0, 9, 1).unwrap()[0].0), (vec![3, 4], 2));

    (5..12).for_each(|time| storage.commit(&batch(time)).unwrap());
    storage.checkpoint(Timestamp(0), &[]).unwrap();
    assert_eq!(Vec::from_iter(storage.expire(&needs).unwrap()), ["a"]);
    assert!(storage.log_bytes() <= 400);
}
