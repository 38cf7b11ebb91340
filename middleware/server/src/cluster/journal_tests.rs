//! Mirrors and trails that follow a journal.

use std::sync::Arc;

use eventloom_storage::broker::Broker;
use eventloom_storage::broker::memory::MemoryBroker;

use super::entry::{Commit, Deed, Entry, Section, Topic};
use super::journal::{Journal, PATIENCE};
use super::manifest::SnapshotManifest;
use super::mirror::Mirror;
use super::retention::purge_with_parts;
use super::trail::Trail;
use crate::simulation::MemoryStore;

/// As a worker that has been frozen since it stored the commit's part.
async fn commit_too_late(broker: &Broker, claim: u64) -> u64 {
    let chunks = broker.store("part".into(), PATIENCE).await.unwrap();
    broker.purge(0, u64::MAX).await.unwrap();
    let commit = Commit { claim, partitions: vec![0], ..Commit::default() };
    let sections = vec![Section { chunks, ..Section::new(Topic::Documents, Vec::new()) }];
    let entry = Entry { time: 0, stalled: false, gateway: None, deed: Deed::Commit(commit), sections };
    broker.append(entry.encode(), PATIENCE).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_entry_whose_parts_are_gone_is_passed_over_only_if_it_is_void() {
    let broker: Broker = Arc::new(MemoryBroker::default().connect());
    let journal = Journal::new(broker.clone(), 1);
    let trail = Trail::start(&journal).await.unwrap();
    let mirror = Mirror::start(&journal, Arc::new(MemoryStore::default())).await.unwrap();
    let claim =
        async |token| journal.append(Deed::Claim { leases: vec![(0, token)] }, Vec::new()).await.unwrap();
    let is_reached = async |position| {
        let mirrored = mirror.until(|progress| progress.position >= position).await;
        [mirrored.is_ok(), trail.reach(position).await.is_ok()]
    };
    let (former, latest) = (claim(1).await, claim(2).await);
    assert_eq!(is_reached(commit_too_late(&broker, former).await).await, [true; 2]);
    assert!(mirror.snapshot().is_ok());

    commit_too_late(&broker, latest).await;
    assert_eq!(is_reached(claim(3).await).await, [false; 2]);
    assert!(mirror.snapshot().is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_is_overtaken_by_the_purge_of_its_parts_is_void_and_stops_nobody() {
    let broker: Broker = Arc::new(MemoryBroker::default().connect());
    let journal = Journal::new(broker.clone(), 1);
    let trail = Trail::start(&journal).await.unwrap();
    let mirror = Mirror::start(&journal, Arc::new(MemoryStore::default())).await.unwrap();
    let prepare = async |deed, topic| {
        let chunks = broker.store("part".into(), PATIENCE).await.unwrap();
        let sections = vec![Section { chunks, ..Section::new(topic, Vec::new()) }];
        Entry { time: 0, stalled: false, gateway: None, deed, sections }.encode()
    };
    let delayed = [
        prepare(Deed::Readings, Topic::Readings(0)).await,
        prepare(Deed::Write { leader: None }, Topic::Documents).await,
    ];
    let in_time = prepare(Deed::Readings, Topic::Readings(0)).await;
    let first = broker.append(in_time, PATIENCE).await.unwrap();
    let former = SnapshotManifest::open(&broker).await.unwrap();

    purge_with_parts(&journal, &mirror, &mut former.clone(), 0, 4).await.unwrap();
    assert_eq!(broker.parts_span().await.unwrap().first, 3, "the part of a stored entry stays");
    assert!(former.write(&broker).await.unwrap().is_none(), "no earlier snapshot can still be listed");
    let mut last = first;
    for entry in delayed {
        last = broker.append(entry, PATIENCE).await.unwrap();
    }
    mirror.until(|progress| progress.position >= last).await.unwrap();
    assert_eq!(mirror.ledger().lane(0).positions, [first]);
    for trail in [trail, Trail::start(&journal).await.unwrap()] {
        trail.reach(last).await.unwrap();
        let counts: Vec<_> = trail.lock().between(0, last).map(|step| step.counts).collect();
        assert_eq!(counts, [true, true, false, false]);
    }
}
