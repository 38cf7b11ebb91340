//! What holds on three servers, also while they die.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use eventloom_storage::broker::{Broker, Bytes};
use futures_util::future::join_all;
use tokio::task::block_in_place;

use crate::nats_cluster::NatsCluster;
use crate::{Entries, PATIENCE, answered, append_many, expect, filler, next, open};

/// All at once. Each begins on the server of its number, counted round, and can move to the others.
async fn open_many(nats: &NatsCluster, count: usize) -> Vec<Broker> {
    let urls = |first: usize| [0, 1, 2].map(|step| nats.url((first + step) % 3)).join(",");
    let opening = (0..count).map(urls).map(|urls| tokio::spawn(async move { open(&urls).await }));
    join_all(opening).await.into_iter().map(Result::unwrap).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn those_who_open_at_once_share_one_journal_and_one_of_them_wins_each_swap() {
    let nats = NatsCluster::of_three();
    let brokers = open_many(&nats, 9).await;
    let written = join_all(brokers.iter().map(|broker| append_many(broker, 10, 16))).await;
    let entries: Entries = written.into_iter().flatten().collect();
    assert!(entries.keys().copied().eq(1..=720));
    for broker in &brokers {
        expect(&mut broker.follow(0), &entries).await;
    }
    for round in 0..100 {
        // Half of the rounds are about a key that does not exist yet.
        let key = format!("key{}", round / 2);
        let revision =
            answered(async || brokers[0].get(&key).await).await.map_or(0, |(revision, _)| revision);
        let value = |rival: usize| Bytes::from(format!("{round} {rival}"));
        let outcomes = join_all((0..3).map(|rival| brokers[rival].swap(&key, revision, value(rival)))).await;
        let winners: Vec<_> =
            (0..3).filter_map(|rival| Some(((*outcomes[rival].as_ref().ok()?)?, value(rival)))).collect();
        let is_known = outcomes.iter().all(Result::is_ok);
        assert!(winners.len() == 1 || (winners.is_empty() && !is_known), "{outcomes:?}");
        if let [winner] = &winners[..] {
            assert_eq!(answered(async || brokers[round % 3].get(&key).await).await.as_ref(), Some(winner));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_or_doubled_when_the_leader_is_killed_and_comes_back() {
    let mut nats = NatsCluster::of_three();
    let brokers = open_many(&nats, 3).await;
    let stop = Arc::new(AtomicBool::new(false));
    // Each entry names a part, as a batch of readings does.
    let write = async |writer: u64, broker: Broker, stop: Arc<AtomicBool>| {
        let mut entries = Entries::new();
        while !stop.load(Ordering::Relaxed) {
            let seed = writer << 24 | entries.len() as u64;
            let chunks = broker.store(filler(seed, 500), PATIENCE).await.unwrap();
            let entry = Bytes::from([seed, chunks[0]].map(u64::to_le_bytes).concat());
            entries.insert(broker.append(entry.clone(), PATIENCE).await.unwrap(), entry);
            // Or the readers, who take one part at a time, would never catch up.
            tokio::time::sleep(Duration::from_millis(15)).await;
        }
        entries
    };
    let writers: Vec<_> = (0..6)
        .map(|writer| tokio::spawn(write(writer, brokers[writer as usize % 3].clone(), stop.clone())))
        .collect();

    let mut followers: Vec<_> =
        brokers.iter().map(|broker| (broker, broker.follow(0), Entries::new())).collect();
    let mut read_on = async || {
        let until = answered(async || brokers[0].span().await).await.last + 200;
        for (broker, follower, seen) in &mut followers {
            for position in seen.len() as u64 + 1..=until {
                let (found_at, entry) = next(follower).await.unwrap();
                let [seed, chunk] =
                    [0, 8].map(|at| u64::from_le_bytes(entry[at..at + 8].try_into().unwrap()));
                assert_eq!(found_at, position);
                if position % 10 == 0 {
                    assert_eq!(broker.load(&[chunk], PATIENCE).await.unwrap(), filler(seed, 500));
                }
                seen.insert(position, entry);
            }
        }
    };
    for stream in ["test-journal", "test-parts"] {
        read_on().await;
        let leader = block_in_place(|| nats.leader_of(stream));
        nats.kill(leader);
        read_on().await;
        let spans = async |broker: &Broker| {
            answered(async || Ok([broker.span().await?.last, broker.parts_span().await?.last])).await
        };
        let [entries, parts] = spans(&brokers[0]).await;
        block_in_place(|| nats.restart(leader));
        // This server's replicas are behind, which must pass neither for the end nor for a purge.
        let returned = open(&nats.url(leader)).await;
        let now = spans(&returned).await;
        assert!(now[0] >= entries && now[1] >= parts, "{now:?} is before {entries} and {parts}");
        assert_eq!(returned.load(&[parts], PATIENCE).await.unwrap().len(), 500);
    }
    read_on().await;
    stop.store(true, Ordering::Relaxed);

    let written = join_all(writers).await.into_iter().flat_map(Result::unwrap).collect::<Vec<_>>();
    let entries: Entries = written.iter().cloned().collect();
    assert!(
        entries.keys().copied().eq(1..=written.len() as u64),
        "each append has one position, and its own"
    );
    assert_eq!(answered(async || brokers[0].span().await).await.last, entries.len() as u64);
    for (broker, mut follower, seen) in followers {
        let mut expected = entries.clone();
        expect(&mut follower, &expected.split_off(&(seen.len() as u64 + 1))).await;
        assert!(seen == expected);
        expect(&mut broker.follow(0), &entries).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_revision_is_swapped_twice_while_other_keys_change_and_the_leader_is_killed() {
    let mut nats = NatsCluster::of_three();
    let brokers = open_many(&nats, 4).await;
    let mut won = BTreeSet::new();
    for round in 0..5 {
        let contend = async |rival: usize| {
            let (broker, key, mut wins) = (&brokers[rival], ["one", "other"][rival % 2], Vec::new());
            let swap = async || {
                let revision = broker.get(key).await?.map_or(0, |(revision, _)| revision);
                Ok(broker.swap(key, revision, filler(revision, 8)).await?.map(|_| (key, revision)))
            };
            for _ in 0..30 {
                wins.extend(answered(swap).await);
            }
            wins
        };
        let wins = join_all((0..4).map(contend)).await.concat();
        assert!(!wins.is_empty());
        wins.into_iter().for_each(|win| assert!(won.insert(win), "{win:?} was won twice"));
        if round % 2 == 0 && round < 4 {
            let leader = block_in_place(|| nats.leader_of("KV_test"));
            block_in_place(|| nats.restart(leader));
        }
    }
}
