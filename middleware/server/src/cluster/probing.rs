//! Asking each gateway whether it can take readings.
//!
//! Heartbeats would not do. They are too far apart for a fast sensor, they go on while a gateway's work is stuck, and
//! they cannot tell a frozen gateway from one that has ended.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::body::Bytes;
use eventloom_storage::broker::Broker;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};

use super::entry::GatewayId;
use super::journal::Journal;
use super::stalls::Stalls;
use super::{Gateway, Roster};
use crate::block_in_place;
use crate::ingest::Routing;
use crate::worker::Driver;
use crate::{stop_after_fault, wall_clock};

const PROBE_EVERY: Duration = Duration::from_millis(100);
/// A probe times out after this long, which bounds the number that are under way.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// A worker's probes. They end when it is dropped.
pub(super) struct Prober {
    stalls: Arc<Mutex<Stalls>>,
    _task: JoinSet<()>,
}

fn topic(gateway: GatewayId) -> String {
    format!("probe.{gateway:x}")
}

fn lock(stalls: &Mutex<Stalls>) -> MutexGuard<'_, Stalls> {
    stalls.lock().unwrap_or_else(|_| stop_after_fault())
}

impl Prober {
    pub fn start(broker: Broker, roster: Arc<Roster>) -> Self {
        let (stalls, mut task) = (Arc::<Mutex<Stalls>>::default(), JoinSet::new());
        task.spawn(keep_probing(broker, roster, stalls.clone()));
        Self { stalls, _task: task }
    }

    pub fn stalls(&self) -> MutexGuard<'_, Stalls> {
        lock(&self.stalls)
    }
}

/// Probes the gateways in a loop. A probe does not wait for the one before, so a long round trip is not taken for a
/// stall.
async fn keep_probing(broker: Broker, roster: Arc<Roster>, stalls: Arc<Mutex<Stalls>>) {
    let probe = |gateway| {
        let broker = broker.clone();
        async move { (gateway, broker.request(&topic(gateway), Bytes::new(), PROBE_TIMEOUT).await) }
    };
    let (mut probes, mut rounds) = (FuturesUnordered::new(), interval(PROBE_EVERY));
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            // Without a connection the client would queue them.
            _ = rounds.tick() => if broker.is_connected() {
                let (live, now) = (roster.gateways(), wall_clock());
                let mut stalls = lock(&stalls);
                live.iter().for_each(|gateway| stalls.watch(*gateway, now));
                let due: BTreeSet<_> = live.into_iter().chain(stalls.watched(now)).collect();
                probes.extend(due.into_iter().map(probe));
            },
            Some((gateway, outcome)) = probes.next() => {
                match outcome.map_err(|error| error.kind()) {
                    Ok(_) => {
                        let stall = lock(&stalls).note_answer(gateway, wall_clock());
                        if let Some(length) = stall {
                            tracing::warn!("a gateway did not answer for {length}, so matches may have been delayed");
                        }
                    }
                    Err(ErrorKind::NotFound) => lock(&stalls).note_disconnected(gateway, wall_clock()),
                    Err(_) => {}
                }
            }
        }
    }
}

/// Answers probes in a loop, in a gateway. Each answer first takes the locks that a reading has to pass.
pub(super) async fn answer_probes(
    journal: Journal,
    gateway: Arc<Gateway>,
    driver: Arc<Driver>,
    routing: Arc<Routing>,
) {
    let Some(id) = journal.gateway else { return };
    // It fails only if the client has been closed.
    let Ok(mut probes) = journal.broker.subscribe(&topic(id)).await else { return };
    while let Some(probe) = probes.next().await {
        // Messages may pass while appends do not.
        if gateway.intake().is_held_up() {
            continue;
        }
        block_in_place(|| {
            routing.wait_for_pause();
            drop(driver.core());
        });
        _ = journal.broker.reply(probe, Bytes::new()).await;
    }
}
