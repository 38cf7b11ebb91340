//! Log records, backups and a cluster's entries. Mutants get right checksums, or nothing behind those would be tested.

// The module is private to the server, and depends on nothing else of it.
#[allow(dead_code)]
#[path = "../../src/cluster/entry.rs"]
mod entry;

use std::time::Duration;

use eventloom_model::{Reading, Timestamp, Value};
use eventloom_storage::{Batch, Change, Fact, Logged, Retention, Storage, read_facts, restore};

use crate::language::is_taken;
use crate::{corpus, fuzz};

const KEEP_ALL: Retention = Retention { age: Duration::MAX, log_bytes: 1 << 30, stream_bytes: 1 << 30 };

fn batch() -> Batch {
    let values = [Value::number(1.5), Value::Unknown, Value::Bool(true), Value::text("é")];
    let (reading, mut batch) = (Reading::at(Timestamp(5), values), Batch::default());
    batch.note(Fact::Arrival(Timestamp(6)));
    let logged = Logged {
        service: "a",
        shape: 5,
        naming: 9,
        accepted: true,
        reading: &reading,
        places: &[300, 0, 1, 1],
    };
    batch.note(Fact::Reading(logged));
    batch.note(Fact::Given(eventloom_storage::Given {
        request: "r",
        key: Some("k"),
        end: Timestamp(5),
        number: 1,
        row: 7,
        revision: 2,
        digest: 9,
    }));
    batch.note(Fact::Deleted { request: "r" });
    batch.change(Change::Put { table: "t".into(), key: "k".into(), text: Some("v".into()) });
    batch.change(Change::Clear { stream: "s".into() });
    batch.change(Change::Append { stream: "s".into(), time: Timestamp(5), text: "entry".into() });
    batch
}

fn bodies(mut records: &[u8]) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    while let Some((length, rest)) = records.split_first_chunk() {
        let (body, rest) = rest[4..].split_at(u32::from_le_bytes(*length) as usize);
        found.push(body.to_vec());
        records = rest;
    }
    found
}

fn record(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes()[..], &crc32fast::hash(body).to_le_bytes(), body].concat()
}

#[test]
fn log_records() {
    let (mut records, changes) = batch().into_parts();
    changes.iter().for_each(|change| change.write(&mut records));
    fuzz(bodies(&records), 10_000, |body| {
        let facts = read_facts(&record(body), |fact| {
            let mut again = Batch::default();
            again.note(fact);
            read_facts(&again.into_parts().0, |same| assert_eq!(same, fact)).unwrap();
        });
        let changes = Change::read_all(&record(body)).map(|changes| {
            let mut again = Vec::new();
            changes.iter().for_each(|change| change.write(&mut again));
            assert_eq!(Change::read_all(&again).unwrap(), changes);
        });
        facts.is_ok() && changes.is_ok()
    });
}

#[test]
fn backups() {
    let origin = tempfile::tempdir().unwrap();
    let (storage, mut backup) = (Storage::open(origin.path(), KEEP_ALL).unwrap(), Vec::new());
    storage.commit(&batch()).unwrap();
    storage.back_up(&mut backup).unwrap();
    let records = backup.split_off(backup.iter().position(|byte| *byte == b'\n').unwrap() + 1);
    let sound = bodies(&records);
    fuzz(sound.clone(), 40, move |mutant| {
        // It takes the place of the records of its kind, or else comes first.
        let mut parts: Vec<_> = sound.iter().filter(|body| body.first() != mutant.first()).collect();
        let mutant = mutant.to_vec();
        parts.insert(0, &mutant);
        let file: Vec<u8> =
            backup.iter().copied().chain(parts.into_iter().flat_map(|body| record(body))).collect();
        let folder = tempfile::tempdir().unwrap();
        is_taken(restore(&file[..], folder.path(), &[]), |()| {
            let storage = Storage::open(folder.path(), KEEP_ALL).unwrap();
            _ = storage.commit(&batch());
            _ = storage.facts(0, |_, _| true);
            _ = storage.entries("s", 0, storage.last("s"), 10);
        })
    });
}

#[test]
fn cluster_entries() {
    fuzz(corpus::own("entries"), 5_000, |bytes| {
        let Ok(entry) = entry::Entry::decode(&bytes.to_vec().into()) else { return false };
        assert_eq!(entry::Entry::decode(&entry.encode()).unwrap().encode(), entry.encode());
        true
    });
}
