//! The load of the last few minutes, a sample a second.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use eventloom_model::Timestamp;
use eventloom_runtime::{Ledger, Load};
use serde::Serialize;
use tokio::time::MissedTickBehavior;
use utoipa::ToSchema;

use crate::Driver;
use crate::cluster::{Findings, Wanted};

const SAMPLES: usize = 300;

/// The rates are readings a second.
#[derive(Clone, Serialize, ToSchema)]
#[schema(as = LoadSample)]
pub(crate) struct Sample {
    time: String,
    input_rate: f64,
    #[schema(required)]
    capacity: Option<f64>,
    /// Readings on disk.
    backlog: u64,
    processed: f64,
    prefiltered: f64,
    /// Put on disk.
    deferred: f64,
    forwarded: f64,
    shed: f64,
    refused: f64,
}

#[derive(Default)]
pub(crate) struct History {
    pub samples: VecDeque<Sample>,
    /// With how many readings had been deferred by then.
    last: Option<(Timestamp, Ledger, u64)>,
}

impl History {
    fn add(&mut self, now: Timestamp, ledger: Ledger, deferred: u64, load: Load) {
        // A rate over a moment means nothing.
        if self.last.is_some_and(|(then, ..)| (0..500).contains(&(now - then).0)) {
            return;
        }
        let Some((then, before, deferred_before)) = self.last.replace((now, ledger, deferred)) else {
            return;
        };
        let rate = |old: u64, new: u64| {
            (new.saturating_sub(old) as f64 * 1e3 / (now - then).0.max(1) as f64).round()
        };
        self.samples.drain(..self.samples.len().saturating_sub(SAMPLES - 1));
        self.samples.push_back(Sample {
            time: now.to_string(),
            input_rate: rate(before.received, ledger.received),
            capacity: load.capacity().map(f64::round),
            backlog: ledger.deferred,
            processed: rate(before.processed, ledger.processed),
            prefiltered: rate(before.prefiltered, ledger.prefiltered),
            deferred: rate(deferred_before, deferred),
            forwarded: rate(before.forwarded, ledger.forwarded),
            shed: rate(before.shed, ledger.shed),
            refused: rate(before.refused, ledger.refused),
        });
    }
}

impl Driver {
    pub(crate) fn sample_load(&self) {
        let core = self.core();
        let (ledger, deferred, load) =
            (core.node.ledger(), core.at_hand.total, core.node.limited(core.node.load()));
        drop(core);
        self.load.lock().expect("nothing here panics").add(self.clock.now(), ledger, deferred, load);
    }
}

/// Runs for ever.
pub(crate) async fn keep_history(driver: Arc<Driver>) {
    let mut ticks = tokio::time::interval(Duration::from_secs(1));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let Some(gateway) = driver.gateway() else {
            tokio::task::block_in_place(|| driver.sample_load());
            continue;
        };
        let Findings { sum, unanswered, .. } = gateway.inquire(Wanted::Totals).await;
        // Or the counts of one that answers again would seem to be all of one second.
        if unanswered.is_empty() {
            let ledger = Ledger { deferred: sum.total.load.backlog, ..sum.total.ledger };
            let mut history = driver.load.lock().expect("nothing here panics");
            history.add(driver.clock.now(), ledger, sum.deferrals, sum.total.load);
        }
    }
}
