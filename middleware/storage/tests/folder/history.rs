//! Compaction, retention and migration.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use eventloom_model::{Duration, Timestamp, Value};
use eventloom_storage::{Batch, Change, Fact, Retention, Selection, Storage, restore};

use crate::{Image, ROOMY, batch, entries, files, now, times};

/// Every commit fills a segment, and every reading a file.
const TIGHT: Retention = Retention { log_bytes: 400, ..ROOMY };
const TWO_DAYS: Duration = Duration(2 * 86_400_000);

fn settle(storage: &Storage) {
    storage.checkpoint(Timestamp(0), &[]).unwrap();
    storage.compact(now()).unwrap();
}

fn filled(folder: &Path, retention: Retention, times: std::ops::Range<i64>) -> Storage {
    let storage = Storage::open(folder, retention).unwrap();
    for time in times {
        storage.commit(&batch(time)).unwrap();
    }
    storage
}

#[test]
fn what_a_window_needs_outlives_the_age_limit_and_is_named_at_the_size_limit() {
    let folder = tempfile::tempdir().unwrap();
    let storage = filled(folder.path(), TIGHT, 1..5);
    settle(&storage);
    let needs = BTreeMap::from([("a", Timestamp(3))]);
    assert!(storage.expire(now(), &needs).unwrap().is_empty());
    assert_eq!(times(&storage, 0), [1, 2, 3, 4]);
    assert!(storage.expire(now() + TWO_DAYS, &needs).unwrap().is_empty());
    assert_eq!(times(&storage, 0), [3, 4]);

    for time in 5..20 {
        storage.commit(&batch(time)).unwrap();
    }
    settle(&storage);
    assert_eq!(Vec::from_iter(storage.expire(now(), &needs).unwrap()), ["a"]);
    assert!((300..=400).contains(&storage.reading_bytes()));
}

#[test]
fn an_idle_folder_expires_whole_and_brings_nothing_back() {
    let folder = tempfile::tempdir().unwrap();
    let (storage, later) = (filled(folder.path(), ROOMY, 1..5), now() + TWO_DAYS);
    let end = storage.span().end;
    storage.checkpoint(later, &[]).unwrap();
    storage.compact(later).unwrap();
    storage.expire(later, &BTreeMap::new()).unwrap();
    drop(storage);
    let storage = Storage::open(folder.path(), ROOMY).unwrap();
    assert_eq!((storage.span(), entries(&storage), storage.last("s")), (end..end, vec![], 4));
    assert_eq!((files(folder.path(), "history").len(), storage.take_damage()), (0, vec![]));
}

#[test]
fn a_flood_of_entries_and_marks_evicts_neither_readings_nor_a_small_stream() {
    let folder = tempfile::tempdir().unwrap();
    let storage = filled(folder.path(), Retention { log_bytes: 4_000, stream_bytes: 16_000, ..ROOMY }, 1..4);
    let mut noise = 1_u64;
    for _ in 0..40 {
        let mut flood = Batch::default();
        for _ in 0..100 {
            noise = noise.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            flood.note(Fact::Given(eventloom_storage::Given {
                request: "r",
                key: None,
                end: Timestamp(1),
                number: noise,
                row: 7,
                revision: 2,
                digest: 9,
            }));
            flood.change(Change::Append { stream: "flood".into(), time: now(), text: format!("{noise:64}") });
        }
        storage.commit(&flood).unwrap();
        storage.compact(now()).unwrap();
        settle(&storage);
        assert!(storage.expire(now(), &BTreeMap::from([("a", Timestamp(1))])).unwrap().is_empty());
    }
    assert_eq!((times(&storage, 0), entries(&storage).len()), (vec![1, 2, 3], 3));
    let kept: Vec<u64> = storage.entries("flood", 0, 4_000, 4_000).unwrap().iter().map(|one| one.0).collect();
    assert!(kept[0] > 1 && kept.len() > 16_000 / 64, "{} from {}", kept.len(), kept[0]);
    assert_eq!(kept, Vec::from_iter(kept[0]..=4_000));
    let files = files(folder.path(), "history");
    let (streams, readings): (Vec<_>, Vec<_>) =
        files.iter().partition(|path| path.extension().unwrap() == "entries");
    assert!(streams.iter().map(|path| fs::metadata(path).unwrap().len()).sum::<u64>() <= 16_000);
    assert!(readings.len() < 8, "small files are merged");
    assert!(storage.log_bytes() < 30_000, "the log stays short");
}

#[test]
fn a_restart_skips_only_old_readings_that_no_window_needs() {
    let folder = tempfile::tempdir().unwrap();
    // A restart reads back at least 500 readings. With no age, files are not merged.
    let retention = Retention { log_bytes: 16_000, age: std::time::Duration::ZERO, ..ROOMY };
    let mut storage = filled(folder.path(), retention, 1..2_000);
    settle(&storage);
    for (since, first) in [(1_999, 1_001..=1_500), (1_000, 2..=1_000)] {
        assert!(storage.expire(Timestamp(0), &BTreeMap::from([("a", Timestamp(since))])).unwrap().is_empty());
        settle(&storage);
        drop(storage);
        storage = Storage::open(folder.path(), retention).unwrap();
        let replayed = times(&storage, storage.first_needed());
        assert!(first.contains(&replayed[0]) && times(&storage, 0)[0] < replayed[0], "from {}", replayed[0]);
    }
}

#[test]
fn a_loss_in_the_log_is_still_named_once_it_is_compacted() {
    let origin = tempfile::tempdir().unwrap();
    let _running = filled(origin.path(), TIGHT, 1..4);
    let (storage, folder) = Image::of(origin.path()).open("log", |bytes| bytes[20] ^= 0xff);
    settle(&storage);
    assert!(!folder.path().join("log/00000000000000000000.log").exists());
    drop(storage);
    let storage = Storage::open(folder.path(), ROOMY).unwrap();
    assert_eq!((times(&storage, 0), storage.has_lost_records()), (vec![2, 3], true));
    let damage = storage.take_damage();
    assert!(matches!(&damage[..], [one] if one.to_string().contains(r#"a reading of the service "a""#)));
}

#[test]
fn a_file_that_vanishes_is_named_and_holds_up_neither_retention_nor_a_backup() {
    let folder = tempfile::tempdir().unwrap();
    let storage = filled(folder.path(), TIGHT, 1..5);
    settle(&storage);
    fs::remove_file(&files(folder.path(), "history")[0]).unwrap();
    assert_eq!(times(&storage, 0), [2, 3, 4]);
    assert!(matches!(&storage.take_damage()[..], [one] if one.to_string().contains("missing")));
    storage.back_up(Vec::new()).unwrap();
    storage.expire(now() + TWO_DAYS, &BTreeMap::from([("a", Timestamp(3))])).unwrap();
    assert_eq!(times(&storage, 0), [3, 4]);
}

#[test]
fn a_failed_compaction_loses_nothing_and_is_made_up_for() {
    let folder = tempfile::tempdir().unwrap();
    let storage = filled(folder.path(), Retention { stream_bytes: 32, ..TIGHT }, 1..10);
    let (history, expected) = (folder.path().join("history"), (times(&storage, 0), entries(&storage)));
    fs::remove_dir(&history).unwrap();
    storage.checkpoint(Timestamp(0), &[]).unwrap();
    assert!(storage.compact(now()).is_err());
    assert_eq!((times(&storage, 0), entries(&storage)), expected);
    fs::create_dir(history).unwrap();
    storage.compact(now()).unwrap();
    assert_eq!((times(&storage, 0), entries(&storage)), expected);
    assert_eq!(files(folder.path(), "log").len(), 1);
}

#[test]
fn commits_readers_and_backups_go_on_during_compaction() {
    let folder = tempfile::tempdir().unwrap();
    let storage = Storage::open(folder.path(), Retention { log_bytes: 4_000, ..ROOMY }).unwrap();
    let expect_whole = |storage: &Storage| {
        let (least, mut selected) = (storage.last("s") as usize, Vec::new());
        let visit = |one: eventloom_storage::Stored| {
            selected.push(one.logged.reading.time.0);
            true
        };
        storage.readings(&["a"].into(), &Selection::ALL, visit).unwrap();
        for found in [selected, times(storage, 0), entries(storage).iter().map(|one| one.1).collect()] {
            assert!(found.len() >= least && found.iter().copied().eq(1..=found.len() as i64), "{found:?}");
        }
    };
    std::thread::scope(|scope| {
        let committer = scope.spawn(|| {
            for time in 1..300 {
                storage.commit(&batch(time)).unwrap();
            }
        });
        let compactor = scope.spawn(|| {
            let committer = committer;
            while !committer.is_finished() {
                storage.compact(now()).unwrap();
            }
        });
        while !compactor.is_finished() {
            expect_whole(&storage);
            let (mut backup, copy) = (Vec::new(), tempfile::tempdir().unwrap());
            storage.back_up(&mut backup).unwrap();
            restore(&backup[..], copy.path(), &[]).unwrap();
            expect_whole(&Storage::open(copy.path(), ROOMY).unwrap());
        }
    });
    assert_eq!(storage.take_damage(), []);
}

#[test]
fn a_migration_can_be_interrupted_after_any_file() {
    let origin = tempfile::tempdir().unwrap();
    drop(filled(origin.path(), TIGHT, 1..7));
    fs::write(origin.path().join("format"), "1\n").unwrap();
    let mut interrupted = Image::of(origin.path());
    drop(Storage::open(origin.path(), TIGHT).unwrap());
    let mut steps = Image::of(origin.path()).0;
    steps.retain(|(path, _)| !path.ends_with("state.redb"));
    let order = ["log", "history", "format", "snapshot"];
    steps.sort_by_key(|(path, _)| order.iter().position(|part| path.starts_with(part)));
    assert_eq!(steps.len(), 1 + 6 + 2);
    for step in steps {
        interrupted.0.push(step);
        let folder = interrupted.copy();
        let storage = Storage::open(folder.path(), TIGHT).unwrap();
        storage.compact(now()).unwrap();
        assert_eq!((times(&storage, 0), entries(&storage).len()), (vec![1, 2, 3, 4, 5, 6], 6));
        assert_eq!((storage.log_bytes(), storage.take_damage()), (0, vec![]));
        assert_eq!(fs::read_to_string(folder.path().join("format")).unwrap(), "2\n");
    }
}

#[test]
fn the_latest_dropped_value_of_each_column_is_kept_whatever_the_order_of_arrival() {
    let folder = tempfile::tempdir().unwrap();
    let storage = Storage::open(folder.path(), TIGHT).unwrap();
    for time in [1, 9, 2, 3] {
        storage.commit(&batch(time)).unwrap();
    }
    settle(&storage);
    let last = |storage: &Storage, service| {
        let columns = storage.last_dropped(service, 5).unwrap().unwrap();
        Vec::from_iter(columns.into_iter().map(|one| one.map(|one| (one.time.0, one.value))))
    };
    assert_eq!(last(&storage, "a"), []);
    storage.expire(now() + TWO_DAYS, &BTreeMap::new()).unwrap();
    assert_eq!(times(&storage, 0), [3]);
    drop(storage);

    let storage = Storage::open(folder.path(), TIGHT).unwrap();
    let kept =
        [Some((9, Value::number(1.5))), None, Some((9, Value::Bool(true))), Some((9, Value::text("é")))];
    assert_eq!((last(&storage, "a"), last(&storage, "b")), (kept.to_vec(), vec![]));
    storage.forget_dropped(|service| service == "a").unwrap();
    assert_eq!(last(&storage, "a"), []);
}
