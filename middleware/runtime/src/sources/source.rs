//! What the node keeps for each service.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};

use eventloom_engine::Lookback;
use eventloom_model::{Duration, Lifetime, Reading, Service, Timestamp};
use eventloom_planner::{Catalog, FEWEST_COMPARED};
use smallvec::SmallVec;

use super::check::{Adjustments, Check};
use super::compared::{Compared, Comparison, Fill, FillRule};
use super::delay::Delay;
use super::downtimes::Downtimes;
use super::estimator::QualityEstimator;
use super::figures::Figures;
use super::health::{Health, PATIENCE};
use super::log::{Log, Past, Places, Retention};
use super::progress::{Pacing, Progress};
use super::unobserved::Unobserved;
use crate::comparison::reference::Finding;

/// The accuracy at which raw values count as calibrated, while the signal has changed too little for a fit.
const NEEDS_NO_FIT: f64 = 0.9;
/// The one down to which they go on counting, so that no plan flaps.
const STILL_NEEDS_NO_FIT: f64 = 0.7;

/// However old they are, this many absences stay. A correction fills their holes from the stand-ins again.
const FEWEST_ABSENCES: usize = 256;

/// A service's run-time state. The fields are ordered so that those that every reading touches lie together.
#[repr(C)]
pub(crate) struct Source {
    /// The time of its latest reading, valid or not.
    pub(super) latest: Timestamp,
    /// For a complex service that reports its progress.
    pub(super) pacing: Option<Box<Pacing>>,
    /// Up to this event time, any silence may have been caused by this node's outage.
    pub(super) excused: Timestamp,
    /// Whether its next good reading comes after a stretch in which it was known to be unavailable.
    pub(super) interrupted: bool,

    /// Whether its readings go only to other nodes.
    pub(super) is_remote: bool,
    pub(super) partition: u16,
    /// The version of the catalog by which its peers were chosen.
    pub(super) described: u64,
    /// By column. Empty until one has an equivalent.
    pub(super) compared: Box<[Compared]>,
    pub(super) health: Health,
    pub(super) delay: Delay,
    /// By column. Empty for a complex service.
    pub(super) checks: SmallVec<[Check; 1]>,
    pub(super) estimator: QualityEstimator,
    pub(super) log: Log,
    pub(super) retention: Retention,

    /// Its interruptions, oldest first: from just after its last sign of life to its return.
    pub(super) absences: VecDeque<Range<Timestamp>>,
    /// [`Self::shown_delay`] as its holder has it, if its readings go to another node.
    pub(super) followed_delay: Option<(Duration, Duration)>,
    pub(super) unobserved: Unobserved,
    pub(super) downtimes: Downtimes,
    /// The clock offset that users were last told of.
    pub(super) told_offset: Duration,
    /// When its timer is set for.
    pub(super) timer: Timestamp,
    /// The time of the last update that gave a status.
    pub(super) status_time: Timestamp,
    pub(super) reported: Figures,
    pub(super) measured: Figures,
    /// How much of its past the next pair with a reference needs.
    pub(super) kept_for_pairs: Duration,
    /// The share of its readings that is shed for all its readers.
    pub(super) shed: f64,
    /// Any reading under its name that came before this was another service's.
    pub(super) registered: Timestamp,
    /// Once it has been removed, the mark of its [`RemovedLog`](crate::RemovedLog).
    pub(super) mark: Option<u64>,
}

impl Source {
    pub fn new(service: Option<&Service>, retention: Retention, now: Timestamp) -> Self {
        let observed = service.map_or(&[][..], Service::observed);
        Self {
            latest: Timestamp::MIN,
            pacing: None,
            excused: Timestamp::MIN,
            health: Health::new(service, now),
            delay: Delay::default(),
            told_offset: Duration::ZERO,
            log: Log::new(observed.len()),
            retention,
            estimator: QualityEstimator::default(),
            checks: observed.iter().map(Check::new).collect(),
            interrupted: false,

            is_remote: false,
            partition: 0,
            described: u64::MAX,
            compared: Box::default(),
            kept_for_pairs: Duration::ZERO,

            absences: VecDeque::new(),
            followed_delay: None,
            unobserved: Unobserved::default(),
            downtimes: Downtimes::default(),
            timer: Timestamp::MAX,
            status_time: Timestamp::MIN,
            reported: Figures::default(),
            measured: Figures::default(),
            shed: 0.0,
            registered: Timestamp::MIN,
            mark: None,
        }
    }

    /// The time from which silence is attributed to the source itself.
    #[inline]
    pub fn last_word(&self) -> Timestamp {
        self.latest.max(self.excused)
    }

    /// Records that a standby that sent nothing before taking over was unavailable until then, so that other sources'
    /// readings warm it up. Returns false if that was already known.
    pub fn note_cold_start(&mut self, column: usize, from: Timestamp) -> bool {
        let last = self.log.columns[column].last_before(from);
        let is_cold = last == Timestamp::MIN && last < from && self.absences.is_empty() && !self.interrupted;
        self.absences.extend(is_cold.then_some(Timestamp::MIN..from));
        is_cold
    }

    pub(super) fn note_return(&mut self, back: Timestamp) {
        let oldest = back - self.retention.lookback.time - self.retention.lateness;
        while self.absences.len() > FEWEST_ABSENCES
            && self.absences.pop_front_if(|old| old.end < oldest).is_some()
        {}
        self.absences.push_back(self.answered().next()..back);
    }

    #[inline]
    pub fn latest(&self) -> Timestamp {
        self.latest
    }

    #[inline]
    pub fn health(&self) -> &Health {
        &self.health
    }

    #[inline]
    pub fn delay(&self) -> &Delay {
        &self.delay
    }

    /// The delay that nearly all its readings stay within, and the least delay. None until they are steady.
    pub fn shown_delay(&self) -> Option<(Duration, Duration)> {
        self.followed_delay.or(self.delay.bound().zip(self.delay.offset()))
    }

    /// The event time of a periodic sensor's next reading.
    #[inline]
    pub fn next_due(&self) -> Timestamp {
        self.health
            .period
            .filter(|_| !self.is_complex())
            .map_or(Timestamp::MAX, |period| self.latest + period)
    }

    /// The time between a column's readings: as declared, or as measured if it has equivalents.
    #[inline]
    pub fn period(&self, column: usize) -> Option<Duration> {
        self.health.period.or_else(|| self.compared.get(column)?.kept.period)
    }

    /// The measured period of the column that is sent most often, if the service declares none.
    #[inline]
    pub fn measured_period(&self) -> Option<Duration> {
        self.compared.iter().filter_map(|one| one.kept.period).min().filter(|_| self.health.period.is_none())
    }

    /// Its declared lifetime, or else one derived from its measured period.
    pub fn expected_lifetime(&self) -> Option<Lifetime> {
        let measured = |period| Lifetime { period, limit: period * Lifetime::SILENT_PERIODS };
        self.health.lifetime.or_else(|| self.measured_period().map(measured))
    }

    /// Whether its readings are to be compared, or it has yet to be found out if they are.
    #[inline]
    pub fn may_have_peers(&self, catalog: &Catalog) -> bool {
        !self.compared.is_empty() || self.described != catalog.version()
    }

    /// What is stored of its columns' comparisons. Empty if none has had an equivalent.
    pub(super) fn comparisons(&self) -> Vec<(Adjustments, Comparison)> {
        let columns = self.checks.iter().zip(&self.compared);
        columns.map(|(check, one)| (check.adjustments().clone(), one.kept.clone())).collect()
    }

    pub(super) fn restore_comparisons(&mut self, stored: Vec<(Adjustments, Comparison)>) {
        let restore = |(check, (adjustments, kept)): (&mut Check, _)| {
            check.restore(adjustments);
            Compared { kept, ..Compared::default() }
        };
        self.compared = self.checks.iter_mut().zip(stored).map(restore).collect();
    }

    pub fn comparison(&self, column: usize) -> Option<&Comparison> {
        self.compared.get(column).map(|one| &one.kept)
    }

    #[inline]
    pub fn adjustments(&self, column: usize) -> &Adjustments {
        self.checks[column].adjustments()
    }

    /// Whether any of its values have been calibrated.
    #[inline]
    pub fn has_fits(&self) -> bool {
        !self.compared.is_empty() && self.checks.iter().any(|check| !check.fits().0.is_empty())
    }

    /// The share of a column's recent pairs in which it agrees with its reference. None if there are too few.
    pub fn measured_accuracy(&self, column: usize) -> Option<f64> {
        let own = self.compared.get(column).filter(|own| own.kept.pairs.recent.len() >= FEWEST_COMPARED)?;
        let sides = own.kept.pairs.sides(self.checks[column].fits(), own.tolerance);
        Some(sides.filter(|(_, side)| side.is_eq()).count() as f64 / own.kept.pairs.recent.len() as f64)
    }

    /// Whether a column has a fit, or a reference has shown that it needs none.
    pub fn is_calibrated(&self, column: usize, was_calibrated: bool) -> bool {
        let least = if was_calibrated { STILL_NEEDS_NO_FIT } else { NEEDS_NO_FIT };
        self.checks[column].fits().current().is_some()
            || match self.compared.get(column).map(|own| own.kept.pairs.finding()) {
                Some(Finding::Follows) => true,
                Some(Finding::Undecided) => self.measured_accuracy(column) >= Some(least),
                _ => false,
            }
    }

    pub fn has_useless_column(&self) -> bool {
        self.compared.iter().any(|one| one.kept.pairs.finding() == Finding::Useless)
    }

    pub fn is_outvoted_at(&self, column: usize, time: Timestamp) -> bool {
        self.checks.get(column).is_some_and(|check| check.is_outvoted_at(time))
    }

    pub fn add_fill(&mut self, column: usize, fill: Fill) {
        let near = Duration(self.period(column).unwrap_or_default().0 * 3 / 2);
        if let Some(one) = self.compared.get_mut(column) {
            one.kept.add_fill(fill, near);
        }
    }

    #[inline]
    pub fn fill_rules(&self, column: usize) -> &VecDeque<FillRule> {
        static NONE: VecDeque<FillRule> = VecDeque::new();
        self.comparison(column).map_or(&NONE, |kept| &kept.fill_rules)
    }

    /// Adds a fill rule to a column. Returns false if nothing has changed.
    pub fn add_fill_rule(&mut self, column: usize, rule: FillRule) -> bool {
        self.compared.get_mut(column).is_some_and(|one| one.kept.add_fill_rule(rule))
    }

    pub(super) fn keep_for_pairs(&mut self, time: Duration) {
        self.kept_for_pairs = time;
        self.need(Lookback { time, ..Lookback::NONE });
    }

    /// Whether it is known to have been unavailable at any of these times.
    pub fn was_away(&self, times: RangeInclusive<Timestamp>) -> bool {
        self.absences.iter().any(|away| away.start <= *times.end() && *times.start() < away.end)
            || (self.interrupted && self.log.last() < *times.end())
    }

    /// A copy with this log, and only the state needed to read it.
    pub(super) fn with_log(&self, log: Log) -> Self {
        let Self { interrupted, partition, registered, .. } = *self;
        let (checks, absences) = (self.checks.clone(), self.absences.clone());
        let (unobserved, downtimes) = (self.unobserved.clone(), self.downtimes.clone());
        let mut blank = Self::new(None, self.retention, Timestamp::MIN);
        blank.health.lifetime = self.health.lifetime;
        Self { log, checks, absences, unobserved, downtimes, interrupted, partition, registered, ..blank }
    }

    #[inline]
    pub fn log(&self) -> &Log {
        &self.log
    }

    #[inline]
    pub fn retention(&self) -> &Retention {
        &self.retention
    }

    #[inline]
    pub fn is_complex(&self) -> bool {
        self.checks.is_empty()
    }

    #[inline]
    pub fn pacing(&self) -> Option<&Pacing> {
        self.pacing.as_deref()
    }

    #[inline]
    pub fn interrupted(&self) -> bool {
        self.interrupted
    }

    #[inline]
    pub fn absences(&self) -> &VecDeque<Range<Timestamp>> {
        &self.absences
    }

    #[inline]
    pub fn unobserved(&self) -> &Unobserved {
        &self.unobserved
    }

    pub fn downtimes(&self) -> &Downtimes {
        &self.downtimes
    }

    #[inline]
    pub fn registered(&self) -> Timestamp {
        self.registered
    }

    #[inline]
    pub fn mark(&self) -> Option<u64> {
        self.mark
    }

    #[inline]
    pub fn partition(&self) -> u16 {
        self.partition
    }

    #[inline]
    pub fn is_remote(&self) -> bool {
        self.is_remote
    }

    pub fn shed(&self) -> f64 {
        self.shed
    }

    /// By column, how many values its log has ever taken.
    #[inline]
    pub fn places(&self) -> Places {
        let Log { columns, matches, .. } = &self.log;
        if columns.is_empty() {
            Places::from_elem(matches.dropped.0 + matches.entries.len() as u64, 1)
        } else {
            columns.iter().map(|column| column.dropped.0 + column.entries.len() as u64).collect()
        }
    }

    pub fn place(&mut self, partition: u16, is_remote: bool) {
        (self.partition, self.is_remote) = (partition, is_remote);
    }

    /// Forgets what instances need of it, but for those that are on a peer.
    pub fn forget_needs(&mut self) {
        self.retention.lookback = Lookback { time: self.kept_for_pairs, ..Lookback::NONE };
        for check in &mut self.checks {
            (check.calculated, check.worded) = (false, false);
        }
    }

    /// Makes its log keep at least this much.
    pub fn need(&mut self, lookback: Lookback) {
        self.retention.lookback = self.retention.lookback.with(lookback);
    }

    /// Notes that some request calculates with a column, or else compares it with text.
    pub fn need_column(&mut self, column: usize, as_numbers: bool) {
        let check = &mut self.checks[column];
        *(if as_numbers { &mut check.calculated } else { &mut check.worded }) = true;
    }

    /// Makes its log record, from now on, the arrival order of its readings among those of other services.
    pub fn need_order(&mut self) {
        self.log.keep_order();
    }

    /// Makes its log keep everything from this time on.
    pub fn pin(&mut self, time: Timestamp) {
        self.retention.pinned = time;
    }

    pub fn clear_log(&mut self) {
        self.log = Log::new(self.checks.len());
    }

    /// A source of one column with this past.
    pub fn with_past(
        Past { dropped, values }: Past,
        lifetime: Option<Lifetime>,
        retention: Retention,
        now: Timestamp,
    ) -> Self {
        let mut source = Self { log: Log::new(1), ..Self::new(None, retention, now) };
        (source.log.columns[0].dropped, source.health.lifetime) = (dropped, lifetime);
        for (time, value) in values {
            source.append_unchecked(Reading::at(time, [value]));
        }
        source
    }

    /// Logs a reading that another server has checked.
    pub fn append_unchecked(&mut self, reading: Reading) {
        let time = reading.time;
        self.log.append(reading, time, &self.retention);
    }

    /// Excludes its silence up to `now` from its measured quality.
    pub fn excuse(&mut self, now: Timestamp) {
        if self.latest != Timestamp::MIN {
            self.excused = self.excused.max(self.latest + (now - self.health.heard));
        }
    }

    /// Takes a report of its progress, and gives the instant that is confirmed. None if it is down, or reports none.
    pub fn advance(&mut self, now: Timestamp, progress: Progress) -> Option<Timestamp> {
        let pacing = self.pacing.as_mut().filter(|_| !self.health.down && !self.health.silent)?;
        // An engine whose clock is wrong must not close instants that are still in the future.
        let through = progress.through.min(now.max(self.latest)).max(pacing.progress.through);
        pacing.progress = Progress { through, confirmed: progress.confirmed.min(through) };
        Some(pacing.progress.confirmed)
    }

    /// The last instant for which it will send nothing more.
    #[inline]
    pub fn passed(&self) -> Timestamp {
        let spoken = self.latest.previous();
        self.pacing.as_ref().map_or(spoken, |pacing| spoken.max(pacing.progress.through))
    }

    /// The last instant that no stand-in needs to cover if it fails.
    pub fn answered(&self) -> Timestamp {
        let Some(Pacing { progress, .. }) = self.pacing.as_deref() else { return self.log.last() };
        // A sensor that has long been quiet must not send a takeover beyond our own log.
        progress.confirmed.max(progress.through - Duration(self.retention.lateness.0 / 2))
    }

    /// How long its progress is waited for: twice the time in which its failure shows.
    pub fn patience(&self) -> Option<Duration> {
        let silence = self.health.limit().unwrap_or(PATIENCE);
        Some(self.pacing.as_ref()?.import.map_or(silence, |import| import.timeout) * 2)
    }
}
