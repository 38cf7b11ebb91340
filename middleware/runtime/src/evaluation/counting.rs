//! Keeps count-based tumbling windows aligned across takeovers.
//!
//! Each log numbers its own readings. A signal's readings come from each plan's member in turn, so after a takeover the
//! two numberings differ by a constant.

use eventloom_model::{Feed, Name, Reading, ServiceId, Timestamp, Value};
use eventloom_planner::Catalog;

use crate::checkpoints::plan_history::signal_key;
use crate::context::Context;
use crate::instances::Instance;
use crate::instances::epoch::counts_blocks;

/// From a time on, how many more readings a signal has had than the service that then delivers it.
#[derive(Clone, Debug, PartialEq)]
pub struct CountShift {
    pub from: Timestamp,
    pub signal: String,
    pub service: Name,
    pub by: i64,
}

/// The count shift of one feed of an epoch.
pub(crate) fn count_shift(catalog: &Catalog, instance: &Instance, epoch: usize, feed: &Feed) -> i64 {
    if instance.count_shifts.is_empty() {
        return 0;
    }
    let (from, signal) = (instance.epochs[epoch].from, signal_key(&feed.signal));
    let latest = instance.count_shifts.iter().rfind(|shift| shift.from <= from && shift.signal == signal);
    latest.filter(|shift| shift.service == catalog.entry(feed.service).id).map_or(0, |shift| shift.by)
}

/// Makes the epoch that has just been added continue the previous one's counts.
pub(crate) fn carry_counts(cx: &mut Context, id: usize) {
    let instance = &cx.instances[id];
    let (new, before) = (instance.last_epoch(), instance.epochs.len().checked_sub(2));
    let count =
        |feed: &Feed| cx.sources[feed.service].log().columns[feed.column].count_before(new.from) as i64;
    let (from, oldest, mut shifts) = (new.from, instance.epochs[0].from, Vec::new());
    if let Some(before) = before.filter(|_| counts_blocks(&new.brief.pattern)) {
        let old = instance.epochs[before].circuit.leading_feeds();
        for feed in new.circuit.leading_feeds() {
            let Some(old) = old.iter().find(|old| old.signal == feed.signal) else { continue };
            let by = count(old) + count_shift(&cx.catalog, instance, before, old) - count(feed);
            let service = cx.catalog.entry(feed.service).id.clone();
            shifts.push(CountShift { from, signal: signal_key(&feed.signal), service, by });
        }
    }
    let own = &mut cx.instances[id].count_shifts;
    own.retain(|shift| (oldest..from).contains(&shift.from));
    own.append(&mut shifts);
}

/// Counts a reading from before a takeover.
pub(super) fn count_late(cx: &mut Context, id: usize, service: ServiceId, reading: &Reading) {
    let mut shifts = std::mem::take(&mut cx.instances[id].count_shifts);
    let instance = &cx.instances[id];
    let counts_at = |time: Timestamp, signal: &str| {
        let mut feeds = instance.epochs[instance.epoch_at(time)].circuit.leading_feeds().into_iter();
        feeds.any(|feed| {
            let has_value = reading.values.get(feed.column).is_some_and(Value::is_known);
            feed.service == service && has_value && signal_key(&feed.signal) == signal
        })
    };
    for shift in shifts.iter_mut().filter(|shift| reading.time < shift.from) {
        shift.by += i64::from(counts_at(reading.time, &shift.signal))
            - i64::from(counts_at(shift.from, &shift.signal));
        cx.stale.instances.insert(id);
    }
    cx.instances[id].count_shifts = shifts;
}
