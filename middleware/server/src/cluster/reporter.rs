//! Reports a worker's activity to the other processes, to Prometheus, and in notices.

use std::collections::BTreeMap;
use std::sync::{Arc, MutexGuard};
use std::time::Duration;
use tokio::time::Instant;

use super::pressure::Pressed;
use super::worker::Worker;
use super::{PartitionLoad, Report};
use crate::worker::Driver;
use crate::{Tally, measures};

const REPORT_EVERY: Duration = Duration::from_millis(500);
/// The shortest interval between urgent reports. The gateways accept readings until a report tells them to stop.
const URGENT_EVERY: Duration = Duration::from_millis(20);
/// Readings that are set aside cause at most one notice in this interval.
const COMPLAIN_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Reporter {
    readings: u64,
    bytes: u64,
    /// Since the last report.
    busy: Duration,
    reported: Option<Instant>,
    /// How many streams the last report had as pressed, and whether there are more by now.
    pressed: usize,
    is_urgent: bool,
    /// By topic, how many have been set aside and not yet reported, and why the first was.
    set_aside: BTreeMap<&'static str, (u64, String)>,
    complained: Option<Instant>,
}

impl Worker {
    fn reporter(&self) -> MutexGuard<'_, Reporter> {
        self.reporter.lock().expect("no holder panics")
    }

    pub fn count_time(&self, busy: Duration) {
        self.reporter().busy += busy;
    }

    /// Counts one batch. `pressed` is the number of streams under back-pressure after it.
    pub fn count(&self, readings: u64, bytes: u64, tally: &Tally, pressed: usize) {
        let mut reporter = self.reporter();
        (reporter.readings, reporter.bytes) = (reporter.readings + readings, reporter.bytes + bytes);
        reporter.is_urgent |= pressed > reporter.pressed;
        measures::count_rows("log", tally);
        for (topic, count, examples) in tally.topics() {
            let first = examples.first().cloned().unwrap_or_default();
            reporter.set_aside.entry(topic).or_insert((0, first)).0 += count;
        }
    }

    pub fn report_soon(&self) {
        let mut reporter = self.reporter();
        // The last notice may have been in a commit that did not count.
        (reporter.reported, reporter.complained, reporter.busy) = (None, None, Duration::ZERO);
    }

    pub fn report_idle(&self) {
        self.roster.accounts.reach(u64::MAX);
        let reporter = self.reporter();
        self.roster.report(Report {
            readings: reporter.readings,
            bytes: reporter.bytes,
            ..Report::default()
        });
    }

    /// Publishes a report, if one is due.
    pub fn report(&self, driver: &Arc<Driver>, lag: impl FnOnce() -> Duration) {
        let mut reporter = self.reporter();
        let elapsed = reporter.reported.map_or(REPORT_EVERY, |time| time.elapsed());
        if elapsed < if reporter.is_urgent { URGENT_EVERY } else { REPORT_EVERY } {
            return;
        }
        reporter.reported = Some(Instant::now());
        let (lag_ms, mut core) = (lag().as_millis() as u64, driver.core());
        let seconds = std::mem::take(&mut reporter.busy).as_secs_f64().max(core.node_mut().take_work());
        // A controller keeps time to spare, which would hide that the worker needs help.
        let busy = if core.node().accounts().is_overloaded() {
            1.0
        } else {
            (seconds / elapsed.as_secs_f64()).min(1.0)
        };
        let pressed = Pressed::of(core.node_mut());
        (reporter.pressed, reporter.is_urgent) = (core.node().accounts().pressed_count(), false);
        let (node, holdings) = (core.node(), core.node().accounts().holdings());
        let (work, count) =
            (holdings.values().map(|holding| holding.work).sum::<f64>(), holdings.len() as f64);
        let partitions = holdings.into_iter().map(|(number, holding)| PartitionLoad {
            number,
            instances: holding.instances,
            busy: busy * if work > 0.0 { holding.work / work } else { count.recip() },
            reads: holding.reads.into_iter().collect(),
        });
        let forwarded = node.accounts().partitions_forwarded().into_iter();
        self.roster.report(Report {
            partitions: partitions.collect(),
            reads: node.assignment().iter().flat_map(|share| share.read()).copied().collect(),
            requests: node
                .status()
                .running_here()
                .into_iter()
                .map(|(name, count)| (name.to_string(), count))
                .collect(),
            readings: reporter.readings,
            bytes: reporter.bytes,
            busy,
            lag_ms,
            pressed,
            shed: forwarded.map(|(partition, node)| (partition, node.map(|name| name.to_string()))).collect(),
        });
    }

    /// Emits a notice of the readings that have been set aside, since their senders were told that they had been
    /// accepted. Call it before each commit, so that the first of them is never stored without its notice.
    pub fn complain(&self, driver: &Driver, is_last_commit: bool) {
        let mut reporter = self.reporter();
        let is_due =
            is_last_commit || reporter.complained.is_none_or(|time| time.elapsed() >= COMPLAIN_EVERY);
        if reporter.set_aside.is_empty() || !is_due {
            return;
        }
        reporter.complained = Some(Instant::now());
        for (topic, (count, first)) in std::mem::take(&mut reporter.set_aside) {
            let detail = format!(
                "{count} acknowledged readings have been set aside ({topic}); the first was from {first}"
            );
            driver.announce("set_aside", "cluster", &detail);
        }
    }
}
