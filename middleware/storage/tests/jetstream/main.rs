//! A cluster's storage against real nats-servers on loopback. `NATS_SERVER` names another build of it.

mod failover;
#[path = "../../../../tests/e2e/nats_cluster.rs"]
mod nats_cluster;
mod opening;
mod single;

use std::collections::BTreeMap;
use std::time::Duration;

use async_nats::{Client, ConnectOptions};
use eventloom_storage::broker::{Broker, Bytes, Follower};
use eventloom_storage::jetstream::JetStream;
use futures_util::StreamExt;
use futures_util::future::join_all;

const PATIENCE: Duration = Duration::from_secs(60);

type Entries = BTreeMap<u64, Bytes>;

/// To the first of these servers that is up.
async fn connect(urls: &str) -> Client {
    let options =
        ConnectOptions::new().retain_servers_order().reconnect_delay_callback(|_| Duration::from_millis(20));
    options.connect(urls.split(',').collect::<Vec<_>>()).await.unwrap()
}

async fn open(urls: &str) -> Broker {
    JetStream::open(connect(urls).await, "test", None).await.unwrap()
}

/// No two stretches of it are alike, so a chunk out of place shows.
fn filler(seed: u64, size: usize) -> Bytes {
    (0..).flat_map(|at: u64| (seed << 32 | at).to_le_bytes()).take(size).collect()
}

/// Eight writers append `count` entries each.
async fn append_many(broker: &Broker, count: u64, size: usize) -> Entries {
    let write = async |writer: u64| {
        let mut entries = Vec::new();
        for at in 0..count {
            let entry = filler(writer * count + at, size);
            entries.push((broker.append(entry.clone(), PATIENCE).await.unwrap(), entry));
        }
        entries
    };
    let entries: Entries = join_all((0..8).map(write)).await.into_iter().flatten().collect();
    assert_eq!(entries.len() as u64, 8 * count, "two entries got one position");
    entries
}

async fn next(follower: &mut Follower) -> std::io::Result<(u64, Bytes)> {
    tokio::time::timeout(PATIENCE, follower.next()).await.ok().flatten().expect("the follower goes on")
}

async fn expect(follower: &mut Follower, entries: &Entries) {
    for (position, entry) in entries {
        let (found_at, found) = next(follower).await.unwrap();
        assert_eq!(found_at, *position);
        assert!(found == entry, "entry {position} differs");
    }
}

/// For the calls that make only one attempt.
async fn answered<T>(mut attempt: impl AsyncFnMut() -> std::io::Result<T>) -> T {
    let began = std::time::Instant::now();
    loop {
        match attempt().await {
            Ok(answer) => return answer,
            Err(error) => assert!(began.elapsed() < PATIENCE, "{error}"),
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
