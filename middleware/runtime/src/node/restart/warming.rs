//! Refills the logs from raw readings, up to the point at which the partition's previous holder stopped.
//!
//! Each reading comes with the verdict that was stored for it. Only the recent past is read, and the checkpoints say
//! how much came before it.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Reading, ServiceId, Timestamp, Value};
use eventloom_planner::Mode;

use super::Restart;
use crate::evaluation::watermark::await_stalled;
use crate::node::Node;
use crate::sources::checkpoint::Extent;
use crate::sources::log::Places;
use crate::sources::refill::{count_earlier, follow_latest, places_by_verdict};
use crate::sources::verdict::Verdict;

#[derive(Default)]
pub(crate) struct Warming {
    /// By service and column, how many values came before the first that has been restored.
    earlier: BTreeMap<ServiceId, (Timestamp, Places)>,
    /// When the previous holder last heard from each service that it owned.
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
    /// Returns what is to be deferred again, without the values that have been found faulty.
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

impl Restart {
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Makes the node read these partitions too, besides those that it needs. Call it after the requests.
    pub fn read_also(&mut self, partitions: &BTreeSet<u16>) {
        let (needed, node) = (self.node.status().partitions_needed(), &mut self.node);
        let Some(share) = &mut node.cx.assignment else { return };
        share.read_also(needed.iter().chain(partitions).copied());
        for id in node.cx.sources.ids() {
            let partition = node.cx.sources[id].partition();
            node.cx.sources[id].place(partition, !share.read().contains(&partition));
        }
    }

    /// Records whether the previous holder had deferred any readings. Call it before the readings.
    pub fn expect_backlog(&mut self, had_backlog: bool) {
        self.warming.had_backlog = had_backlog;
    }

    /// Restores a raw reading, with its service's mode at the time and its verdict. Pass them in order of arrival. One
    /// with no verdict is checked here: no worker had read it, or its worker stored no verdicts.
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
        let lateness = self.node.cx.settings.lateness;
        if let Some(places) =
            places_by_verdict(&mut self.node.cx.sources[id], &mut reading, mode, verdict, lateness)
        {
            self.reading(arrival, id, reading, &places);
        }
    }

    /// Applies a log's stored extent. Call it once the readings that arrived before it was taken have been restored.
    pub fn extent(&mut self, id: ServiceId, extent: &Extent) {
        if !self.node.cx.reads(id) {
            return follow_latest(&mut self.node.cx.sources[id], extent.latest, None);
        }
        let counts = extent.counts.iter().zip(self.node.cx.sources[id].places());
        let withheld = self.warming.withheld.get(&id).copied().unwrap_or(0);
        let earlier = counts.map(|(all, here)| all.saturating_sub(here + withheld)).collect();
        self.warming.earlier.insert(id, (extent.latest, earlier));
    }

    /// Ends the restoring of readings. `floor` gives a partition's latest time among the readings that were not put
    /// back.
    pub fn end_log(&mut self, floor: impl Fn(u16) -> Timestamp) {
        // The matches that have been emitted since may show that their readers had got further.
        for sent in std::mem::take(&mut self.warming.unreached) {
            self.put_back_or_withhold(sent);
        }
        let backlog = std::mem::take(&mut self.warming.unreached).into_iter();
        self.node.overload().inherit(backlog.filter_map(SentReading::into_backlog).collect());
        let deferred: BTreeMap<_, _> = self.node.cx.awaited.earliest_deferred().collect();
        for (id, (latest, earlier)) in std::mem::take(&mut self.warming.earlier) {
            let latest = deferred.get(&id).map_or(latest, |earliest| latest.min(earliest.previous()));
            let floor = floor(self.node.cx.sources[id].partition()).min(latest);
            count_earlier(&mut self.node.cx.sources, id, (latest, earlier), floor);
        }
    }

    /// Does what [`Node::handle_stall`] does, before the instances' clocks start. Call it after [`Self::end_log`].
    pub fn expect_stalled(&mut self, services: &[ServiceId], until: Timestamp) {
        for &id in services {
            let source = &self.node.cx.sources[id];
            if !source.health().silent {
                let reached = self.reached(id).unwrap_or(Timestamp::MIN).max(source.latest());
                await_stalled(&mut self.node.cx, id, reached.next(), until);
            }
        }
    }
}
