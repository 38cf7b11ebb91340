//! Mirrors and trails that follow a journal on a real nats-server.

use eventloom_storage::jetstream::Broker;

use super::entry::{Commit, Deed, Entry, Section, Topic};
use super::journal::{Journal, PATIENCE};
use super::mirror::Mirror;
use super::trail::Trail;
use crate::Config;
use crate::nats_cluster::NatsCluster;

/// As a worker that has been frozen since it stored the commit's part.
async fn commit_too_late(broker: &Broker, claim: u64) -> u64 {
    let chunks = broker.store("part".into(), PATIENCE).await.unwrap();
    broker.purge(0, u64::MAX).await.unwrap();
    let commit = Commit { claim, partitions: vec![0], ..Commit::default() };
    let sections = vec![Section { chunks, ..Section::new(Topic::Documents, Vec::new()) }];
    let entry = Entry { time: 0, stalled: false, deed: Deed::Commit(commit), sections };
    broker.append(entry.encode(), PATIENCE).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_entry_whose_parts_are_gone_is_passed_over_only_if_it_is_void() {
    let nats = NatsCluster::single();
    let broker = Broker::open(async_nats::connect(nats.url(0)).await.unwrap(), "test", None).await.unwrap();
    let journal = Journal::new(broker.clone(), 1);
    let trail = Trail::start(&journal).await.unwrap();
    let mirror = Mirror::start(&journal, &Config::default()).await.unwrap();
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
