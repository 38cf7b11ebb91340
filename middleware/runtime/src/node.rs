//! The node's state, and how time passes in it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};
use std::num::NonZeroU32;
use std::sync::Arc;

use eventloom_engine::{Detection, Engine, Prefilter};
use eventloom_model::{Duration, Name, Request, ServiceId, Timestamp};
use eventloom_planner::Catalog;

use crate::alarm::{AlarmChange, as_its_owners, clearing_name};
use crate::checkpoint::Stale;
use crate::ended::Ended;
use crate::instance::Instances;
use crate::load_monitor::{LoadMonitor, Sampling};
use crate::offer_pool::OfferPool;
use crate::output::{Notice, NoticeKind, Output};
use crate::overload::OverloadControl;
use crate::postdated::Postdated;
use crate::source::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// The node's clock is the wall clock, and each instance has an event time of its own.
    Live,
    /// Readings and updates come in the order of their times, and the node's clock is that time.
    Replay,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub pace: Pace,
    /// How late a reading may come and still be evaluated.
    pub lateness: Duration,
    /// How many readings all logs together may keep for lateness alone.
    pub log_budget: usize,
    /// How many readings a second may be evaluated. Without it, the driver's effort shows what can be.
    pub capacity: Option<NonZeroU32>,
    /// How many bytes of readings may be deferred.
    pub backlog_size: u64,
    /// An adaptation that takes more search steps than this is handed out as an [`Output::Search`].
    pub inline_steps: Option<u64>,
    /// If more instances than this are due at once, the continuous queries among them are queued for
    /// [`Node::answer_queued_query`].
    pub inline_queries: usize,
    /// Microseconds since any fixed moment. Only ever reported, and never decided on.
    pub stopwatch: fn() -> u64,
    pub prefilter: Prefilter,
    /// None if the load is not to be monitored.
    pub sampling: Option<Sampling>,
}

pub struct Node {
    pub(crate) settings: Settings,
    pub(crate) now: Timestamp,
    pub(crate) catalog: Catalog,
    pub(crate) engine: Engine,
    pub(crate) load_monitor: Option<Box<LoadMonitor>>,
    /// When the monitor next renews its figures.
    pub(crate) slide_ends: Timestamp,
    /// By service number.
    pub(crate) sources: Vec<Source>,
    /// The services that have been removed, by their marks.
    pub(crate) removed: BTreeMap<u64, ServiceId>,
    pub(crate) requests: BTreeMap<Name, Running>,
    pub(crate) instances: Instances,
    /// The instances that may have instants to close.
    pub(crate) ready: Vec<usize>,
    /// Those of them that wait for the driver to have time.
    pub(crate) queued_queries: VecDeque<usize>,
    /// The instances with a trigger, by seniority, so that a reused one is settled before its users.
    pub(crate) triggered: BTreeSet<(u32, usize)>,
    pub(crate) agenda: BinaryHeap<Reverse<(Timestamp, usize)>>,
    pub(crate) alarms: BinaryHeap<Reverse<(Timestamp, ServiceId)>>,
    pub(crate) postdated: Postdated,
    /// The time of the updates that have come since the last review.
    pub(crate) update_time: Option<Timestamp>,
    /// The time of the reading at which instants were last closed within a batch.
    pub(crate) swept: Timestamp,
    /// The time of the batch's last reading so far.
    pub(crate) unswept: Option<Timestamp>,
    /// The readings since instants were last closed, each times the signals of the instances that read it.
    pub(crate) unswept_inputs: usize,
    /// The time of the latest accepted reading.
    pub(crate) latest: Timestamp,
    /// Where a replay's readings ended. Event time goes no further.
    pub(crate) end: Timestamp,
    /// Until when readings that were sent during an outage of ours are waited for.
    pub(crate) patient_until: Timestamp,
    /// If that is for stalls: when the first of them ended.
    pub(crate) stalling_since: Option<Timestamp>,
    /// The highest seniority number so far.
    pub(crate) counter: u32,
    /// That of the latest search.
    pub(crate) last_ticket: u64,
    pub(crate) offer_pool: OfferPool,
    /// No running request that names a stream is junior to this.
    pub(crate) youngest_follower: u32,
    /// How many signals all instances read.
    pub(crate) signals: usize,
    /// Whether any service is a reference for others.
    pub(crate) has_references: bool,
    pub(crate) ended: Ended,
    /// The latest time before which a restart has not put back some instance's plans.
    pub(crate) unknown_before: Timestamp,
    /// Of all services. They share the log's budget.
    pub(crate) columns: usize,
    /// The services that the next descriptions will bring from other servers.
    pub(crate) expected: BTreeMap<Name, crate::Import>,
    pub(crate) overload: OverloadControl,
    pub(crate) forwarding: crate::forwarding::Forwarding,
    /// None for a node that is alone.
    pub(crate) assignment: Option<Box<crate::PartitionAssignment>>,
    pub(crate) outputs: VecDeque<Output>,
    pub(crate) stale: Stale,
    pub(crate) detections: Vec<Detection>,
    /// The instances whose alarms may have changed.
    pub(crate) dirty: Vec<usize>,
    pub(crate) alarm_changes: VecDeque<AlarmChange>,
}

pub(crate) struct Running {
    pub request: Arc<Request>,
    pub seniority: u32,
    /// By key.
    pub instances: BTreeMap<Option<Name>, usize>,
}

impl Settings {
    pub fn new(pace: Pace) -> Self {
        Self {
            pace,
            lateness: Duration::seconds(3_600),
            log_budget: 2_000_000,
            capacity: None,
            backlog_size: 1 << 30,
            inline_steps: None,
            inline_queries: usize::MAX,
            stopwatch: || 0,
            prefilter: Prefilter::default(),
            sampling: None,
        }
    }
}

impl Node {
    pub fn new(settings: Settings, now: Timestamp) -> Self {
        Self {
            settings,
            now,
            catalog: Catalog::default(),
            engine: Engine::new(settings.prefilter),
            load_monitor: settings.sampling.map(|sampling| Box::new(LoadMonitor::new(sampling, now))),
            slide_ends: settings.sampling.map_or(Timestamp::MAX, |sampling| now + sampling.slide),
            sources: Vec::new(),
            removed: BTreeMap::new(),
            requests: BTreeMap::new(),
            instances: Instances::default(),
            ready: Vec::new(),
            queued_queries: VecDeque::new(),
            triggered: BTreeSet::new(),
            agenda: BinaryHeap::new(),
            alarms: BinaryHeap::new(),
            postdated: Postdated::default(),
            update_time: None,
            swept: Timestamp::MIN,
            unswept: None,
            unswept_inputs: 0,
            latest: Timestamp::MIN,
            end: Timestamp::MAX,
            patient_until: Timestamp::MIN,
            stalling_since: None,
            counter: 0,
            last_ticket: 0,
            offer_pool: OfferPool::default(),
            youngest_follower: 0,
            signals: 0,
            has_references: false,
            ended: Ended::default(),
            unknown_before: Timestamp::MIN,
            columns: 0,
            expected: BTreeMap::new(),
            overload: OverloadControl::new(&settings),
            forwarding: Default::default(),
            assignment: None,
            outputs: VecDeque::new(),
            stale: Stale::default(),
            detections: Vec::new(),
            dirty: Vec::new(),
            alarm_changes: VecDeque::new(),
        }
    }

    /// Sets the clock of a replay to its first instant. Its services and requests can so be checked
    /// before any input is read.
    pub fn begin(&mut self, time: Timestamp) {
        self.now = time;
        self.alarms.clear();
        for id in (0..self.sources.len() as u32).map(ServiceId) {
            let source = &mut self.sources[id.index()];
            (source.health.heard, source.alarm) = (time, Timestamp::MAX);
            self.set_alarm(id);
        }
        for id in self.requests.values().flat_map(|running| running.instances.values()) {
            self.instances[*id].begin(time);
        }
    }

    /// Acts on all that has been handed in, and on the timers up to `now`. Call it after each batch,
    /// and at [`Node::poll_timeout`].
    pub fn handle_time(&mut self, now: Timestamp) {
        self.move_to(now);
        (self.unswept, self.unswept_inputs) = (None, 0);
        self.settle(true);
        // An output may name an offer.
        if self.offer_pool.is_due(self.instances.count()) && self.outputs.is_empty() {
            self.offer_pool.collect(&self.instances);
        }
    }

    /// Ends a replay's readings: the clock stops at the latest. Updates may still follow.
    pub fn finish(&mut self) {
        self.give_up_waiting();
        self.settle(true);
        self.end = self.end.min(self.latest);
    }

    /// When [`Node::handle_time`] next has something to do. `Timestamp::MAX` for never.
    #[inline]
    pub fn poll_timeout(&self) -> Timestamp {
        let postdated = self.postdated.next_time();
        let timers =
            [self.agenda.peek().map(|entry| entry.0.0), self.alarms.peek().map(|entry| entry.0.0), postdated];
        timers.into_iter().flatten().fold(self.overload.wakes, Timestamp::min)
    }

    #[inline]
    pub fn poll_output(&mut self) -> Option<Output> {
        loop {
            let output = Some(self.outputs.pop_front()?).filter(|output| self.is_ours_to_say(output));
            if let Some(output) = output.and_then(as_its_owners) {
                return Some(output);
            }
        }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    #[inline]
    pub(crate) fn is_live(&self) -> bool {
        self.settings.pace == Pace::Live
    }

    /// Finishes every instant before `now`. The clock never goes back.
    #[inline]
    pub(crate) fn move_to(&mut self, now: Timestamp) {
        if now <= self.now {
            return;
        }
        loop {
            self.settle(true);
            let next = self.poll_timeout();
            if next >= now {
                break;
            }
            self.now = next.max(self.now.next());
        }
        self.now = now;
        if now >= self.slide_ends {
            self.end_slide();
        }
    }

    /// Reviews plans and closes instants. `timers` are left out while more may come for this very moment.
    pub(crate) fn settle(&mut self, timers: bool) {
        if timers {
            if self.overload.wakes <= self.now {
                self.control_overload();
            }
            self.apply_postdated();
            self.sound_alarms();
            while let Some(&Reverse((time, id))) = self.agenda.peek()
                && time <= self.now
            {
                self.agenda.pop();
                if let Some(instance) =
                    self.instances.get_mut(id).filter(|instance| instance.scheduled == time)
                {
                    instance.scheduled = Timestamp::MAX;
                    self.make_ready(id);
                }
            }
        }
        self.update_time = None;
        while let Some((_, id)) = self.triggered.pop_first() {
            self.review(id);
        }
        loop {
            while let Some(id) = self.engine.poll_woken() {
                self.make_ready(id);
            }
            if self.ready.is_empty() {
                break;
            }
            // The order of the output then does not depend on the order of one instant's input.
            let mut ready = std::mem::take(&mut self.ready);
            ready.sort_unstable();
            if ready.len() > self.settings.inline_queries {
                ready.retain(|id| !self.queue_query(*id));
            }
            self.evaluate_round(&ready);
            ready.clear();
            ready.append(&mut self.ready);
            self.ready = ready;
        }
        while let Some(failure) = self.engine.poll_failure() {
            self.report_failure(failure);
        }
        if !self.dirty.is_empty() {
            self.review_alarms();
        }
    }

    #[inline]
    pub(crate) fn evaluate_round(&mut self, ids: &[usize]) {
        if !ids.is_empty() && self.load_monitor.as_mut().is_some_and(|monitor| monitor.times_round()) {
            self.evaluate_timed(ids);
        } else {
            ids.iter().for_each(|id| self.evaluate(*id));
        }
    }

    #[inline]
    pub(crate) fn make_ready(&mut self, id: usize) {
        if self.instances.get_mut(id).is_some_and(|instance| !std::mem::replace(&mut instance.is_ready, true))
        {
            self.ready.push(id);
        }
    }

    pub(crate) fn wake_readers(&mut self, service: ServiceId) {
        self.sources[service.index()].readers.clone().into_iter().for_each(|reader| self.make_ready(reader));
    }

    /// Puts an instance on the agenda, unless it is there sooner.
    #[inline]
    pub(crate) fn schedule(&mut self, id: usize, when: Timestamp) {
        if when < self.instances[id].scheduled {
            self.instances[id].scheduled = when;
            self.agenda.push(Reverse((when, id)));
        }
    }

    pub(crate) fn notify(&mut self, kind: NoticeKind, subject: Name, detail: String) {
        self.outputs.push_back(Output::Notice(Box::new(Notice { time: self.now, kind, subject, detail })));
    }

    /// By request and key.
    pub(crate) fn all_instances(&self) -> Vec<usize> {
        self.requests.values().flat_map(|running| running.instances.values()).copied().collect()
    }

    /// By key. None if there is no such request.
    pub(crate) fn instances_of(&self, request: &str) -> impl Iterator<Item = usize> + use<'_> {
        self.requests.get(request).into_iter().flat_map(|running| running.instances.values()).copied()
    }

    /// With those of its `clear when` pattern.
    pub(crate) fn instances_serving(&self, request: &str) -> impl Iterator<Item = usize> + use<'_> {
        self.instances_of(request).chain(self.instances_of(&clearing_name(request)))
    }

    pub(crate) fn find_instance(&self, request: &str, key: &Option<Name>) -> Option<usize> {
        self.requests.get(request)?.instances.get(key).copied()
    }

    pub(crate) fn names(&self, services: &[ServiceId]) -> Vec<Name> {
        services.iter().map(|id| self.catalog.entry(*id).id.clone()).collect()
    }
}
