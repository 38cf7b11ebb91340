//! Covering the stretches of event time in which a source of some plan was away.
//!
//! A death shows only later, and the plan may have changed in between for another reason. And a
//! complex service that has just come has not told us of the events with which our matches began.
//! Such a stretch is evaluated by simple services, whatever the plan.

use std::collections::BTreeSet;
use std::ops::Range;

use eventloom_model::{ServiceId, Strategy, Timestamp};

use crate::instance::Epoch;
use crate::node::Node;

impl Node {
    /// The event time that the world has reached: the node's own, unless the data are recorded.
    pub(crate) fn event_time(&self) -> Timestamp {
        let is_current = self.now - self.latest <= self.settings.lateness;
        if is_current || !self.is_live() { self.now.max(self.latest) } else { self.latest }
    }

    /// A complex service may be quiet for long, so it is back as soon as it can serve.
    pub(crate) fn resume_complex(&mut self, id: ServiceId) {
        let back = self.event_time();
        let source = &mut self.sources[id.index()];
        if source.checks.is_empty() && source.interrupted && self.catalog.can_serve(id, None) {
            source.interrupted = false;
            source.note_return(back);
            self.stale.sources.insert(id);
        }
    }

    /// A simple service is back with a reading. Circuits that ran on it meanwhile get what it missed.
    pub(crate) fn resume_simple(&mut self, id: ServiceId, back: Timestamp) {
        let source = &mut self.sources[id.index()];
        // Its backlog has no holes for having been overtaken by the news.
        if source.health.down && self.overload.is_resuming {
            return;
        }
        // A reading that was under way when its source went down does not end the interruption.
        source.interrupted = source.health.down;
        source.note_return(back);
        self.stale.sources.insert(id);
        let last = source.log.last();
        let readers = source.readers.clone();
        if readers.is_empty() || !self.is_overtaken(id, last) {
            return;
        }
        for reader in readers {
            let instance = &mut self.instances[reader];
            let reading = (0..instance.epochs.len()).filter(|index| instance.epochs[*index].reads(id));
            let missed = reading.map(|index| instance.stretch(index)).find(|times| times.end > last.next());
            if let Some(times) = missed.filter(|_| instance.plan.brief.strategy != Strategy::Never) {
                instance.rewind_to(times.start.max(last.next()).min(instance.watermark.next()));
                self.make_ready(reader);
            }
        }
    }

    /// Whether an equivalent of a service has logged a reading after this time.
    pub(crate) fn is_overtaken(&self, id: ServiceId, time: Timestamp) -> bool {
        let columns = 0..self.sources[id.index()].checks.len();
        let mut others = columns.flat_map(|column| self.catalog.equivalents(id, column));
        others.any(|other| self.sources[other.service.index()].log.columns[other.column].last() > Some(time))
    }

    /// The sources of an epoch that can no longer serve, each with the time of its last good reading.
    pub(crate) fn failures(&self, epoch: &Epoch) -> Vec<(ServiceId, Timestamp)> {
        let log = |service: ServiceId| &self.sources[service.index()].log;
        let away = epoch.sources.iter().filter(|service| !self.catalog.can_serve(**service, None));
        let feeds = epoch.circuit.feeds().into_iter();
        let faulty = feeds
            .filter(|feed| self.catalog.entry(feed.service).faulty[feed.column])
            .map(|feed| (feed.service, log(feed.service).columns[feed.column].last_before(Timestamp::MAX)));
        let last = |id: ServiceId| {
            // A worker's warm-up may have put back none of its readings.
            let answered = self.sources[id.index()].answered().max(log(id).whole_since(0).previous());
            answered.max(self.overload.newest_deferred(id))
        };
        away.map(|service| (*service, last(*service))).chain(faulty).collect()
    }

    /// Gives each stretch that its own circuit cannot answer for to one of simple services. True if there was any.
    pub(crate) fn fill_gaps(&mut self, id: usize) -> bool {
        let (mut index, mut has_filled) = (0, false);
        let is_fit = |node: &Self, service: ServiceId| {
            let source = &node.sources[service.index()];
            source.latest != Timestamp::MIN || source.health.period.is_some()
        };
        while index < self.instances[id].epochs.len() {
            let instance = &self.instances[id];
            let (epoch, whole) = (&instance.epochs[index], instance.stretch(index));
            let cover = self.first_hole(id, index).and_then(|hole| {
                let plan = self.catalog.plain_plan(&epoch.brief, &epoch.sources, |s| is_fit(self, s))?;
                Some((Epoch::new(hole.start, epoch.number, &plan), hole.end))
            });
            let Some((cover, end)) = cover else {
                index += 1;
                continue;
            };
            let instance = &mut self.instances[id];
            let Some(old) = instance.epochs.remove(index) else { break };
            if index <= instance.active {
                instance.active = index;
                instance.rewind_to(cover.from.min(instance.watermark.next()));
            }
            let sources: BTreeSet<_> = old.sources.iter().copied().collect();
            let before = (whole.start < cover.from).then(|| old.clone());
            let after = (end < whole.end).then_some(Epoch { from: end, ..old });
            self.start_reading(id, &cover.sources);
            for epoch in before.into_iter().chain([cover]) {
                self.instances[id].epochs.insert(index, epoch);
                index += 1;
            }
            after.into_iter().for_each(|epoch| self.instances[id].epochs.insert(index, epoch));
            self.stop_reading(id, sources);
            has_filled = true;
        }
        has_filled
    }

    fn first_hole(&self, id: usize, index: usize) -> Option<Range<Timestamp>> {
        let instance = &self.instances[id];
        let (epoch, whole) = (&instance.epochs[index], instance.stretch(index));
        if epoch.brief.strategy == Strategy::Never {
            return None;
        }
        // A failure in the present plan is for the adaptation to deal with.
        let failures = if whole.end == Timestamp::MAX { Vec::new() } else { self.failures(epoch) };
        let mut holes: Vec<_> = failures.into_iter().map(|(_, last)| last.next()..whole.end).collect();
        for source in epoch.sources.iter().map(|service| &self.sources[service.index()]) {
            let absences =
                source.absences.iter().filter(|away| source.checks.is_empty() && away.end > instance.born);
            holes.extend(absences.map(|away| away.start..(away.end + epoch.lookback.time).next()));
        }
        let oldest = whole.start.max(instance.watermark - instance.horizon);
        let within = holes.into_iter().map(|hole| hole.start.max(whole.start)..hole.end.min(whole.end));
        within.filter(|hole| hole.start.max(oldest) < hole.end).min_by_key(|hole| hole.start)
    }
}
