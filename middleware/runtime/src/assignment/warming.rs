//! Filling the logs from readings as they were sent, up to the point at which the last holder left off.
//!
//! Each comes with the verdict that was stored for it. Only the recent past is read, and the checkpoints say
//! how much came before it.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Reading, ServiceId, Timestamp, Value};
use eventloom_planner::Mode;

use super::Verdict;
use crate::checkpoint::Places;
use crate::log::Series;
use crate::node::Node;
use crate::restart::Restart;

/// How far a source's log had got.
#[derive(Clone, Debug, PartialEq)]
pub struct Extent {
    pub latest: Timestamp,
    /// By column, how many values it had ever taken.
    pub counts: Places,
}

#[derive(Default)]
pub(crate) struct Warming {
    /// By service and column, how many values came before the first that has been put back.
    earlier: BTreeMap<ServiceId, (Timestamp, Places)>,
    /// When the last holder had last heard the services that it spoke for.
    pub heard: Vec<(ServiceId, Timestamp)>,
    /// Whether the last holder had deferred readings.
    pub had_backlog: bool,
    /// If so, the readings that may have been among them, and their number by service.
    unreached: Vec<SentReading>,
    withheld: BTreeMap<ServiceId, u64>,
}

struct SentReading {
    arrival: Timestamp,
    id: ServiceId,
    reading: Reading,
    mode: Mode,
    verdict: Option<Verdict>,
}

impl SentReading {
    /// Gives what is to be deferred anew, without the values that have been found faulty.
    fn into_backlog(self) -> Option<(ServiceId, Reading)> {
        let Self { id, mut reading, verdict, .. } = self;
        if let Some(Verdict::Partial(dropped)) = &verdict {
            let values = reading.values.iter_mut().enumerate();
            values
                .filter(|(column, _)| dropped.contains(column))
                .for_each(|(_, value)| *value = Value::Unknown);
        }
        (verdict != Some(Verdict::Faulty)).then_some((id, reading))
    }
}

impl Node {
    /// A deferred reading counts, as it is in the log that a successor reads.
    pub(crate) fn extent(&self, id: ServiceId) -> Extent {
        let deferred = if self.overload.is_owed(id) { self.stream_ledger(id).deferred } else { 0 };
        let counts = self.counts(id).into_iter().map(|count| count + deferred).collect();
        Extent { latest: self.sources[id.index()].latest, counts }
    }
}

impl Restart {
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// After the requests. The node is to be handed the readings of these partitions, beside those that it needs.
    pub fn read_also(&mut self, partitions: &BTreeSet<u16>) {
        let (needed, node) = (self.node.partitions_needed(), &mut self.node);
        let Some(share) = &mut node.assignment else { return };
        share.read.extend(needed.iter().chain(partitions));
        node.sources.iter_mut().for_each(|source| source.is_remote = !share.read.contains(&source.partition));
    }

    /// Before the readings: whether the last holder had deferred any.
    pub fn expect_backlog(&mut self, had_backlog: bool) {
        self.warming.had_backlog = had_backlog;
    }

    /// In the order of their arrival, each with the mode that its service was in then, and with its verdict. One that
    /// has none is judged here: no worker had read it, or one that stored no verdicts.
    pub fn sent_reading(
        &mut self,
        arrival: Timestamp,
        id: ServiceId,
        reading: Reading,
        mode: Mode,
        verdict: Option<Verdict>,
    ) {
        if !matches!(verdict, Some(Verdict::SetAside | Verdict::Duplicate)) {
            self.put_back_or_withhold(SentReading { arrival, id, reading, mode, verdict });
        }
    }

    fn put_back_or_withhold(&mut self, sent: SentReading) {
        if self.warming.had_backlog
            && sent.mode.is_evaluated()
            && self.reached(sent.id).is_some_and(|reached| sent.reading.time > reached)
        {
            let counts = sent.verdict != Some(Verdict::Faulty);
            *self.warming.withheld.entry(sent.id).or_default() += u64::from(counts);
            return self.warming.unreached.push(sent);
        }
        self.put_back(sent);
    }

    fn put_back(&mut self, SentReading { arrival, id, mut reading, mode, verdict }: SentReading) {
        let (mut places, time) = (self.node.counts(id), reading.time);
        let source = &mut self.node.sources[id.index()];
        source.checks.iter().zip(&mut reading.values).for_each(|(check, value)| check.coerce(value));
        let is_in_time = time >= source.latest - self.node.settings.lateness && source.log.reaches(time);
        let is_taken = match verdict {
            None => is_in_time && source.log.first_sight(&reading),
            Some(Verdict::Deferred) => source.log.first_sight(&reading),
            Some(_) => true,
        };
        if !is_taken {
            return;
        }
        for (column, place) in places.iter_mut().enumerate() {
            let decided = verdict.as_ref().and_then(|verdict| verdict.keeps(column));
            let is_sound = source.checks.get_mut(column).is_none_or(|check| {
                let value = reading.values.get(column).filter(|value| value.is_known());
                value.is_some_and(|value| decided.unwrap_or_else(|| check.fault(value, time).is_none()))
            });
            *place = if mode.is_evaluated() && is_sound { *place + 1 } else { 0 };
        }
        self.reading(arrival, id, reading, &places);
    }

    /// Call it when the readings have been put back that had come when this was taken.
    pub fn extent(&mut self, id: ServiceId, extent: &Extent) {
        if !self.node.reads(id) {
            return self.node.sources[id.index()].latest = extent.latest;
        }
        let counts = extent.counts.iter().zip(self.node.counts(id));
        let withheld = self.warming.withheld.get(&id).copied().unwrap_or(0);
        let earlier = counts.map(|(all, here)| all.saturating_sub(here + withheld)).collect();
        self.warming.earlier.insert(id, (extent.latest, earlier));
    }

    /// `floor` gives a partition's latest time among the readings that were not put back.
    pub fn end_log(&mut self, floor: impl Fn(u16) -> Timestamp) {
        // The matches that have been given since may show that their readers had got further.
        for sent in std::mem::take(&mut self.warming.unreached) {
            self.put_back_or_withhold(sent);
        }
        let backlog = std::mem::take(&mut self.warming.unreached).into_iter();
        self.node.inherit(backlog.filter_map(SentReading::into_backlog).collect());
        let deferred: BTreeMap<_, _> = self.node.overload.earliest_deferred().collect();
        for (id, (latest, earlier)) in std::mem::take(&mut self.warming.earlier) {
            let source = &mut self.node.sources[id.index()];
            let latest = deferred.get(&id).map_or(latest, |earliest| latest.min(earliest.previous()));
            let floor = floor(source.partition).min(latest);
            source.latest = source.latest.max(latest);
            self.node.latest = self.node.latest.max(latest);
            let log = &mut source.log;
            let columns = log.columns.iter_mut().zip(&earlier);
            let mut unread = columns.map(|(column, count)| put_before(column, *count, floor)).max();
            if log.columns.is_empty() {
                unread = earlier.first().map(|count| put_before(&mut log.matches, *count, floor));
            }
            log.forget_through(unread.unwrap_or(Timestamp::MIN));
        }
    }

    /// After [`Self::end_log`]. It does what [`Node::handle_stall`] does, before the instances' clocks start.
    pub fn expect_stalled(&mut self, services: &[ServiceId], until: Timestamp) {
        for &id in services {
            let source = &self.node.sources[id.index()];
            if !source.health.silent {
                let reached = self.reached(id).unwrap_or(Timestamp::MIN).max(source.latest);
                self.node.await_stalled(id, reached.next(), until);
            }
        }
    }
}

/// Gives the latest time that those values can have had.
fn put_before<T>(series: &mut Series<T>, count: u64, floor: Timestamp) -> Timestamp {
    if count == 0 {
        return Timestamp::MIN;
    }
    let last = series.entries.front().map_or(floor, |(first, _)| first.previous().min(floor));
    series.dropped = (series.dropped.0 + count, series.dropped.1.max(last));
    last
}
