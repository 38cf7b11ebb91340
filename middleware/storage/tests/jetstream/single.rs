//! What holds on one server, and on the broker in memory that stands for one.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use async_nats::ConnectOptions;
use eventloom_storage::broker::memory::{Link, MemoryBroker};
use eventloom_storage::broker::{Broker, Bytes, Span, Store};
use eventloom_storage::jetstream::JetStream;
use futures_util::StreamExt;

use crate::nats_cluster::NatsCluster;
use crate::{Entries, PATIENCE, answered, append_many, expect, filler, next, open};

#[tokio::test]
async fn every_follower_sees_one_order_whether_it_keeps_up_dawdles_or_starts_late() {
    let nats = NatsCluster::single();
    let (broker, other) = (open(&nats.urls()).await, open(&nats.urls()).await);
    let (mut keen, mut slow) = (broker.follow(0), other.follow(0));
    // More entries, and then more bytes, than a follower has room for.
    let keeping_up = async {
        let mut seen = Entries::new();
        for position in 1..=8_200 {
            let (found_at, entry) = next(&mut keen).await.unwrap();
            assert_eq!(found_at, position);
            seen.insert(position, entry);
        }
        seen
    };
    let writing = async {
        let (mut entries, more) = tokio::join!(append_many(&broker, 500, 40), append_many(&other, 500, 48));
        entries.extend(more.into_iter().chain(append_many(&broker, 25, 100_000).await));
        entries
    };
    let (seen, entries) = tokio::join!(keeping_up, writing);
    assert!(seen == entries);
    expect(&mut slow, &entries).await;
    expect(&mut other.follow(0), &entries).await;
    expect(&mut other.follow(7_000), &entries.clone().split_off(&7_001)).await;
}

#[tokio::test]
async fn a_follower_that_gets_no_push_still_finds_each_entry() {
    let users =
        r#"authorization { users: [{ user: deaf, password: p, permissions: { subscribe: "_INBOX.>" } }] }"#;
    let nats = NatsCluster::with(1, users);
    let client = ConnectOptions::with_user_and_password("deaf".into(), "p".into()).connect(nats.url(0));
    let broker = JetStream::open(client.await.unwrap(), "test", None).await.unwrap();
    let mut follower = broker.follow(0);
    for position in 1..=3 {
        broker.append(filler(position, 8), PATIENCE).await.unwrap();
        assert_eq!(next(&mut follower).await.unwrap(), (position, filler(position, 8)));
    }
}

#[tokio::test]
async fn a_follower_outlasts_a_restart_and_an_append_does_not_outlast_its_patience() {
    let mut nats = NatsCluster::single();
    let broker = open(&nats.urls()).await;
    let mut follower = broker.follow(0);
    expect(&mut follower, &append_many(&broker, 1, 8).await).await;
    nats.kill(0);
    while broker.is_connected() {
        tokio::task::yield_now().await;
    }
    let error = broker.append("lost".into(), Duration::from_millis(200)).await.unwrap_err();
    assert_eq!(
        (error.kind(), &*error.to_string()),
        (ErrorKind::TimedOut, "there is no connection to the broker")
    );
    assert_eq!(broker.entry(1, Duration::from_millis(200)).await.unwrap_err().kind(), ErrorKind::TimedOut);
    nats.restart(0);
    expect(&mut follower, &append_many(&broker, 5, 8).await).await;
}

#[tokio::test]
async fn any_size_is_stored_within_the_brokers_limit_on_a_message() {
    for settings in ["", "max_payload: 64KB"] {
        let nats = NatsCluster::with(1, settings);
        let broker = open(&nats.urls()).await;
        let largest = broker.largest();
        for size in [0, 1, largest, largest + 1, (24 << 20) + 3] {
            let part = filler(size as u64, size);
            let chunks = broker.store(part.clone(), PATIENCE).await.unwrap();
            assert!(broker.load(&chunks, PATIENCE).await.unwrap() == part, "{size} bytes");
        }
        let (mut follower, full) = (broker.follow(0), filler(1, largest));
        for entry in [Bytes::new(), full.clone()] {
            let position = broker.append(entry.clone(), PATIENCE).await.unwrap();
            assert!(broker.entry(position, PATIENCE).await.unwrap() == entry);
            assert!(next(&mut follower).await.unwrap() == (position, entry));
        }
        assert_eq!(broker.swap("key", 0, full.clone()).await.unwrap(), Some(1));
        assert!(answered(async || broker.get("key").await).await == Some((1, full)));
        let error = broker.append(filler(1, largest + 1), PATIENCE).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
}

#[tokio::test]
async fn a_purge_drops_only_what_lies_before_it() {
    let nats = NatsCluster::single();
    check_purges(open(&nats.urls()).await).await;
    check_purges(Arc::new(MemoryBroker::default().connect())).await;
}

async fn check_purges(broker: Broker) {
    let spans = async || {
        let both = answered(async || Ok([broker.span().await?, broker.parts_span().await?])).await;
        both.map(|Span { first, last, bytes }| (first, last, bytes > 0))
    };
    assert_eq!(spans().await, [(1, 0, false); 2]);
    let mut entries = append_many(&broker, 2, 8).await;
    for seed in 1..=4 {
        assert_eq!(broker.store(filler(seed, 8), PATIENCE).await.unwrap(), [seed]);
    }
    broker.purge(1, 0).await.unwrap();
    assert_eq!(spans().await, [(1, 16, true), (1, 4, true)]);

    broker.purge(10, 3).await.unwrap();
    assert_eq!(spans().await, [(10, 16, true), (3, 4, true)]);
    assert_eq!(broker.entry(9, PATIENCE).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(broker.load(&[3, 2], PATIENCE).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(broker.load(&[3], PATIENCE).await.unwrap(), filler(3, 8));
    expect(&mut broker.follow(9), &entries.split_off(&10)).await;
    let mut late = broker.follow(8);
    for _ in 0..2 {
        assert_eq!(next(&mut late).await.unwrap_err().kind(), ErrorKind::NotFound);
    }

    broker.purge(1_000, 1_000).await.unwrap();
    assert_eq!(spans().await, [(17, 16, false), (5, 4, false)]);
    assert_eq!(next(&mut broker.follow(15)).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(broker.entry(17, Duration::from_millis(200)).await.unwrap_err().kind(), ErrorKind::TimedOut);
    let (early, position) = tokio::join!(broker.entry(17, PATIENCE), broker.append("next".into(), PATIENCE));
    assert_eq!((position.unwrap(), early.unwrap()), (17, "next".into()));
}

#[tokio::test]
async fn values_and_messages_behave_alike_on_both_back_ends() {
    let nats = NatsCluster::single();
    for broker in [open(&nats.urls()).await, Arc::new(MemoryBroker::default().connect())] {
        assert_eq!(broker.swap("key", 0, "first".into()).await.unwrap(), Some(1));
        assert_eq!(broker.swap("key", 0, "rival".into()).await.unwrap(), None);
        assert_eq!(broker.swap("key", 1, "second".into()).await.unwrap(), Some(2));
        assert_eq!(answered(async || broker.get("key").await).await, Some((2, "second".into())));

        let ask = || broker.request("topic", "question".into(), PATIENCE);
        assert_eq!(ask().await.unwrap_err().kind(), ErrorKind::NotFound);
        let mut messages = broker.subscribe("topic").await.unwrap();
        let answer = async {
            let message = messages.next().await.unwrap();
            assert_eq!(message.payload, "question");
            broker.reply(message, "answer".into()).await.unwrap();
        };
        assert_eq!(tokio::join!(ask(), answer).0.unwrap(), "answer");
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_append_is_stored_at_once_later_or_never_as_its_link_has_failed() {
    for (link, stored) in [(Link::LosingReplies, [1, 1]), (Link::Stalled, [0, 1]), (Link::Cut, [0, 0])] {
        let memory = MemoryBroker::default();
        let (writer, reader): (_, Broker) = (memory.connect(), Arc::new(memory.connect()));
        writer.set_link(link);
        assert!(Store::append(&writer, "entry".into(), PATIENCE).await.is_err());
        let during = reader.span().await.unwrap().last;
        writer.set_link(Link::Up);
        assert_eq!([during, reader.span().await.unwrap().last], stored, "{link:?}");
    }
}
