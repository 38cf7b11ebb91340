//! The load of the last few minutes, a sample a second.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use eventloom_model::Timestamp;
use eventloom_runtime::{Ledger, Load};
use serde::Serialize;
use tokio::time::MissedTickBehavior;
use utoipa::ToSchema;

use crate::cluster::{Findings, Gateway, Wanted};
use crate::lock;
use crate::worker::Driver;

const SAMPLES: usize = 300;

/// One sample of the load. Rates are in readings a second.
#[derive(Clone, Serialize, ToSchema)]
#[schema(as = LoadSample)]
pub(crate) struct Sample {
    time: String,
    input_rate: f64,
    #[schema(required)]
    capacity: Option<f64>,
    /// The number of deferred readings on disk.
    backlog: u64,
    processed: f64,
    prefiltered: f64,
    /// The rate at which readings were deferred to disk.
    deferred: f64,
    forwarded: f64,
    shed: f64,
    refused: f64,
}

#[derive(Default)]
struct History {
    samples: VecDeque<Sample>,
    /// The time and the ledger of the last sample, and how many readings had been deferred by then.
    last: Option<(Timestamp, Ledger, u64)>,
}

impl History {
    fn add(&mut self, now: Timestamp, ledger: Ledger, deferred: u64, load: Load) {
        // A rate over a very short interval is meaningless.
        if self.last.is_some_and(|(then, ..)| (0..500).contains(&(now - then).0)) {
            return;
        }
        let Some((then, before, deferred_before)) = self.last.replace((now, ledger, deferred)) else {
            return;
        };
        let rate =
            |old: u64, new: u64| (new.saturating_sub(old) as f64 * 1e3 / (now - then).0.max(1) as f64).ceil();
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

pub(crate) struct LoadHistory {
    driver: Arc<Driver>,
    gateway: Option<Arc<Gateway>>,
    history: Mutex<History>,
}

impl LoadHistory {
    pub fn new(driver: Arc<Driver>, gateway: Option<Arc<Gateway>>) -> Arc<Self> {
        Arc::new(Self { driver, gateway, history: Mutex::default() })
    }

    /// Oldest first.
    pub fn samples(&self) -> Vec<Sample> {
        lock(&self.history).samples.iter().cloned().collect()
    }

    /// The readings that were `shed` or `refused` during the samples: about how many, and since when.
    pub fn losses(&self) -> Vec<(&'static str, usize, Option<Timestamp>)> {
        let samples = self.samples();
        let loss = |fate, rate: fn(&Sample) -> f64| {
            let first = samples.iter().find(|sample| rate(sample) > 0.0)?;
            Some((fate, samples.iter().map(rate).sum::<f64>() as usize, Timestamp::parse(&first.time)))
        };
        [loss("shed", |sample| sample.shed), loss("refused", |sample| sample.refused)]
            .into_iter()
            .flatten()
            .collect()
    }

    /// Takes a sample of a single server's load.
    pub fn sample(&self) {
        let core = self.driver.core();
        let (ledger, deferred, load) = (
            core.node().accounts().ledger(),
            core.deferrals(),
            core.node().accounts().limited(core.node().accounts().load()),
        );
        drop(core);
        lock(&self.history).add(self.driver.clock().now(), ledger, deferred, load);
    }

    /// Takes a sample every second, for ever.
    pub async fn run(self: Arc<Self>) {
        let mut ticks = tokio::time::interval(Duration::from_secs(1));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let Some(gateway) = &self.gateway else {
                tokio::task::block_in_place(|| self.sample());
                continue;
            };
            let Findings { sum, unanswered, .. } = gateway.inquiry().inquire(Wanted::Totals).await;
            // Skip incomplete samples, or the counts of a node that answers again would all seem to fall in one second.
            if unanswered.is_empty() {
                let ledger = Ledger { deferred: sum.total.load.backlog, ..sum.total.ledger };
                let mut history = lock(&self.history);
                history.add(self.driver.clock().now(), ledger, sum.deferrals, sum.total.load);
            }
        }
    }
}
