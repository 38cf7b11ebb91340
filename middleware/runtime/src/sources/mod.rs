//! The sources: validation, de-duplication, health, measured quality, and each one's recent past.
//!
//! Nothing here knows of instances. What concerns them goes out as a [`SourceEvent`].

pub(crate) mod ballots;
pub(crate) mod check;
pub(crate) mod checkpoint;
pub(crate) mod compared;
pub(crate) mod comparer;
pub(crate) mod delay;
pub(crate) mod downtimes;
pub(crate) mod estimator;
pub(crate) mod excerpt;
mod figures;
pub(crate) mod health;
mod held;
pub(crate) mod intake;
pub(crate) mod log;
pub(crate) mod monitor;
pub(crate) mod pairing;
pub(crate) mod postdated;
pub(crate) mod progress;
pub(crate) mod quality;
pub(crate) mod refill;
pub(crate) mod registration;
pub(crate) mod removed;
pub(crate) mod reports;
pub(crate) mod source;
mod uncertain;
pub(crate) mod unobserved;
pub(crate) mod verdict;
mod voting;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::ops::{Index, IndexMut};

use eventloom_engine::Silence;
use eventloom_model::{Name, QualityUpdate, ServiceId, Timestamp, push_entry};
use eventloom_planner::Catalog;

use self::log::LEAST_SHARE;
use self::postdated::Postdated;
use self::progress::Import;
use self::source::Source;
use crate::output::Cause;
use crate::settings::{Pace, Settings};

/// A change in a source that the instances must be notified of.
pub(crate) enum SourceEvent {
    /// Its status or its quality has changed, from an event time or from now on.
    Changed { service: ServiceId, cause: Cause, is_better: bool, from: Option<Timestamp> },
    /// It has recovered, and an equivalent has sent a reading since its `last` reading.
    Returned { service: ServiceId, last: Timestamp },
    /// From this event time on, its values expire at other times than its readers assume.
    Lapsed { service: ServiceId, from: Timestamp },
    /// Its values from this event time on have been replaced by calibrated ones.
    Revalued { service: ServiceId, from: Timestamp },
    /// It no longer awaits a calibration, and can take over from its reference at this event time.
    Trusted { service: ServiceId, from: Timestamp },
    /// It reports its progress.
    Paced(ServiceId),
    /// The meaning of its silence has changed.
    Relinked(ServiceId),
}

/// A [`Source`] for each service and each offer of the catalog.
pub(crate) struct SourceTable {
    /// By service number.
    sources: Vec<Source>,
    /// Numbers the readings of the logs that keep their order.
    arrivals: u64,
    /// The services that have been removed, by their marks.
    removed: BTreeMap<u64, ServiceId>,
    timers: BinaryHeap<Reverse<(Timestamp, ServiceId)>>,
    /// The sources whose timers have come due in too great a number to be fired at once.
    overdue: VecDeque<ServiceId>,
    postdated: Postdated,
    /// The time of the latest accepted reading.
    latest: Timestamp,
    /// The latest time for which some log can no longer detect duplicates.
    forgotten: Timestamp,
    /// The latest time at which a source has come back. Only older readings can lie in a hole that has ended.
    last_return: Timestamp,
    /// Until when readings that were sent during this node's outage are waited for.
    patient_until: Timestamp,
    /// If that is for stalls: when the first of them ended.
    stalling_since: Option<Timestamp>,
    /// Whether any service is a reference for others.
    has_references: bool,
    /// Whether the readings that are being handed in come from the backlog.
    is_resuming: bool,
    /// The services that the next descriptions will bring from other servers.
    expected: BTreeMap<Name, Import>,
    /// The highest seniority among the imports so far.
    import_seniority: u32,
    /// The number of columns of all registered services. They share the logs' budget.
    columns: usize,
    /// How many readings each column may keep for lateness alone.
    log_share: usize,
    events: VecDeque<SourceEvent>,
}

impl SourceTable {
    pub fn new(sources: Vec<Source>) -> Self {
        Self {
            sources,
            arrivals: 0,
            removed: BTreeMap::new(),
            timers: BinaryHeap::new(),
            overdue: VecDeque::new(),
            postdated: Postdated::default(),
            latest: Timestamp::MIN,
            forgotten: Timestamp::MIN,
            last_return: Timestamp::MIN,
            patient_until: Timestamp::MIN,
            stalling_since: None,
            has_references: false,
            is_resuming: false,
            expected: BTreeMap::new(),
            import_seniority: 0,
            columns: 0,
            log_share: LEAST_SHARE,
            events: VecDeque::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.sources.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = ServiceId> + Clone + use<> {
        (0..self.sources.len() as u32).map(ServiceId)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Source> {
        self.sources.iter()
    }

    /// Adds a source, under the next number or in place of an offer that has been freed.
    pub fn insert(&mut self, id: ServiceId, source: Source) {
        match self.sources.get_mut(id.index()) {
            Some(former) => *former = source,
            None => push_entry(&mut self.sources, source),
        }
    }

    /// Divides a budget of readings among the columns. A share falls in steps of at most 3%, so that few new
    /// services change all logs.
    pub fn share_log_budget(&mut self, budget: usize) {
        let columns = self.columns.max(1);
        let step = 1 << columns.ilog2().saturating_sub(5);
        let share = (budget / columns.next_multiple_of(step)).max(LEAST_SHARE);
        if std::mem::replace(&mut self.log_share, share) != share {
            self.sources.iter_mut().for_each(|source| source.retention.most = share);
        }
    }

    /// The removed service with this mark.
    pub fn removed(&self, mark: u64) -> Option<ServiceId> {
        self.removed.get(&mark).copied()
    }

    pub fn latest(&self) -> Timestamp {
        self.latest
    }

    pub fn forgotten(&self) -> Timestamp {
        self.forgotten
    }

    /// Updates `forgotten`. Call it after a source's log has advanced.
    #[inline]
    pub fn note_forgotten(&mut self, id: ServiceId) {
        self.forgotten = self.forgotten.max(self[id].log.forgotten());
    }

    #[inline]
    pub fn last_return(&self) -> Timestamp {
        self.last_return
    }

    pub fn patient_until(&self) -> Timestamp {
        self.patient_until
    }

    pub fn import_seniority(&self) -> u32 {
        self.import_seniority
    }

    #[inline]
    pub fn is_resuming(&self) -> bool {
        self.is_resuming
    }

    pub fn set_resuming(&mut self, is_resuming: bool) {
        self.is_resuming = is_resuming;
    }

    /// Marks a service that the next descriptions will add as an import.
    pub fn expect_import(&mut self, service: Name, import: Import) {
        self.expected.insert(service, import);
    }

    /// When a source's status may next change, or a postdated update is due.
    #[inline]
    pub fn poll_timeout(&self) -> Option<Timestamp> {
        self.timers.peek().map(|Reverse((time, _))| *time).into_iter().chain(self.postdated.next_time()).min()
    }

    pub fn has_overdue_timers(&self) -> bool {
        !self.overdue.is_empty()
    }

    #[inline]
    pub fn poll_postdated(&mut self, now: Timestamp) -> Option<(ServiceId, QualityUpdate)> {
        self.postdated.pop_due(now)
    }

    #[inline]
    pub fn poll_event(&mut self) -> Option<SourceEvent> {
        self.events.pop_front()
    }

    fn note_change(&mut self, service: ServiceId, cause: Cause, is_better: bool, from: Option<Timestamp>) {
        self.events.push_back(SourceEvent::Changed { service, cause, is_better, from });
    }

    /// The current event time: the node's own clock, unless the data are recorded.
    pub fn event_time(&self, settings: &Settings, now: Timestamp) -> Timestamp {
        let is_current = now - self.latest <= settings.cached();
        if is_current || settings.pace == Pace::Replay { now.max(self.latest) } else { self.latest }
    }

    /// Whether a reading that is on its way may yet break this silence: one that was sent during an outage, or the
    /// next of a backlog. After a stall the waiting connections are read in any order, so a later reading proves nothing.
    #[inline]
    pub fn awaits_backlog(&self, now: Timestamp, Silence { service, through }: Silence) -> bool {
        let (log, backlog) = (&self[service].log, self[service].delay.backlog(now));
        (now < self.patient_until && (self.stalling_since.is_some() || log.last() < through))
            || backlog
                .is_some_and(|(time, _)| time < through && log.last_before(through.next()).max(time) == time)
    }

    /// Whether an equivalent of a service has logged a reading after this time.
    pub fn is_overtaken(&self, catalog: &Catalog, id: ServiceId, time: Timestamp) -> bool {
        let columns = 0..self[id].checks.len();
        let mut others = columns.flat_map(|column| catalog.equivalents(id, column));
        others.any(|other| self[other.service].log.columns[other.column].last() > Some(time))
    }

    /// Whether a property that a stand-in has sent was due from this service by then, and is missing.
    pub fn misses_a_column(&self, catalog: &Catalog, id: ServiceId, through: Timestamp) -> bool {
        self[id].checks.iter().enumerate().any(|(column, check)| {
            !check.faulty
                && check.missing.is_some_and(|since| since <= through)
                && self.is_column_overtaken(catalog, id, column)
        })
    }

    fn is_column_overtaken(&self, catalog: &Catalog, id: ServiceId, column: usize) -> bool {
        let last = |service: ServiceId, column: usize| self[service].log.columns[column].last();
        let since = self[id].checks[column].missing;
        catalog.equivalents(id, column).iter().any(|other| last(other.service, other.column) >= since)
    }
}

impl Index<ServiceId> for SourceTable {
    type Output = Source;

    #[inline]
    fn index(&self, id: ServiceId) -> &Source {
        &self.sources[id.index()]
    }
}

impl IndexMut<ServiceId> for SourceTable {
    #[inline]
    fn index_mut(&mut self, id: ServiceId) -> &mut Source {
        &mut self.sources[id.index()]
    }
}
