//! The work budget. Its debt is the work that the node has accepted, less the time that has passed. Work is in
//! milliseconds.
//!
//! Under a stated capacity a reading is a fixed piece of work. Otherwise work is the time that the driver has spent in
//! the node.

use std::num::NonZeroU32;

use eventloom_model::{Duration, Metric, Priority, Request, Timestamp};

use crate::context::Context;
use crate::load::figures::Load;

/// The debt up to which readings of normal priority are taken at once.
const ALLOWANCE: f64 = 1_000.0;
/// The allowance while a critical request runs. It is lower, since a critical reading may have to wait for the debt.
const CRITICAL_ALLOWANCE: f64 = 50.0;
/// The node's target utilisation: if some request states a priority, and if one is critical.
const BUSY: f64 = 0.9;
const BUSY_BESIDE_CRITICAL: f64 = 0.75;
/// The share of the capacity that a backlog gets even if higher priorities could use it all.
pub(crate) const LEAST_SHARE: f64 = 0.1;
const LARGEST_DEBT: f64 = 10_000.0;
/// The work of one reading is averaged over at least this many readings.
const SAMPLE: f64 = 256.0;
/// The work of one reading, until it has been measured.
const ASSUMED_WORK: f64 = 0.005;
/// The work of one spilled batch, in which the node does nothing else.
const SPILLED_BATCH: f64 = 5.0;

pub(super) struct Budget {
    /// The work of one reading, by the stated capacity.
    stated: Option<f64>,
    /// Whether the debt counts. If nobody has stated a capacity or a rank, senders just wait for their replies.
    pub is_watchful: bool,
    busy: f64,
    allowance: f64,
    debt: f64,
    as_of: Timestamp,
    /// The debt that the present batch would leave.
    pub foreseen: f64,
    each: f64,
    /// The work and the readings that `each` does not yet reflect.
    sample: (f64, f64),
    /// Whether readings have been taken since the driver last reported its effort.
    has_taken: bool,
    /// Since the driver last asked: the work by the stated capacity, and the time that it has spent.
    done: (f64, f64),
    /// By priority, of the streams that are evaluated.
    pub arrivals: [Rate; 4],
}

/// Readings a millisecond, over about the last second.
#[derive(Clone, Copy, Default)]
pub(super) struct Rate {
    value: f64,
    as_of: Timestamp,
}

impl Rate {
    const SPAN: f64 = 1_000.0;

    pub fn at(self, now: Timestamp) -> f64 {
        self.value * (-(now - self.as_of).0.max(0) as f64 / Self::SPAN).exp()
    }

    pub fn add(&mut self, now: Timestamp, count: usize) {
        *self = Self { value: self.at(now) + count as f64 / Self::SPAN, as_of: now };
    }
}

pub(super) fn latency_bound(request: &Request) -> Option<f64> {
    let bounds = request.bounds.iter().filter(|bound| bound.metric == Metric::Latency);
    bounds.map(|bound| bound.limit).reduce(f64::min)
}

impl Budget {
    pub fn new(capacity: Option<NonZeroU32>) -> Self {
        let stated = capacity.map(|capacity| 1e3 / f64::from(capacity.get()));
        Self {
            stated,
            is_watchful: stated.is_some(),
            busy: 1.0,
            allowance: ALLOWANCE,
            debt: 0.0,
            as_of: Timestamp::MIN,
            foreseen: 0.0,
            each: stated.unwrap_or(ASSUMED_WORK),
            sample: (0.0, 0.0),
            has_taken: false,
            done: (0.0, 0.0),
            arrivals: Default::default(),
        }
    }

    pub fn serve<'a>(&mut self, ranked: impl Iterator<Item = &'a Request>) {
        if self.stated.is_some() {
            return;
        }
        (self.is_watchful, self.busy, self.allowance) = (false, 1.0, ALLOWANCE);

        for request in ranked {
            (self.is_watchful, self.busy) = (true, self.busy.min(BUSY));
            if request.priority == Priority::Critical {
                let own = latency_bound(request)
                    .map_or(CRITICAL_ALLOWANCE, |bound| (bound / 5.0).max(SPILLED_BATCH));
                (self.busy, self.allowance) =
                    (BUSY_BESIDE_CRITICAL, self.allowance.min(own).min(CRITICAL_ALLOWANCE));
            }
        }
    }

    /// The recent work of one reading.
    pub fn each(&self) -> f64 {
        self.each
    }

    pub fn debt(&self, now: Timestamp) -> f64 {
        (self.debt - (now - self.as_of).0 as f64 * self.busy).max(0.0)
    }

    /// The debt up to which readings are taken at once. Each rank yields to those above it by stopping sooner.
    pub fn limit(&self, priority: Priority, is_modest: bool) -> f64 {
        self.allowance
            * ([0.6, 1.0, 1.4, f64::INFINITY][priority as usize] + if is_modest { 0.3 } else { 0.0 })
    }

    /// Whether the present batch is too much for this priority.
    #[inline]
    pub fn is_tight(&self, priority: Priority) -> bool {
        self.is_watchful && self.foreseen > self.limit(priority, false)
    }

    /// How long until the backlog's next spilled batch may be taken. It goes before new readings of its rank.
    pub fn wait_for_spilled_batch(&self, now: Timestamp, priority: Priority) -> Duration {
        self.time_for(self.debt(now) - self.limit(priority, false) - self.allowance * 0.1)
    }

    pub fn time_for(&self, work: f64) -> Duration {
        Duration((work.max(0.0) / self.busy).ceil() as i64)
    }

    /// The work of this many readings, if all are evaluated.
    pub fn work_of(&self, readings: f64) -> f64 {
        readings * self.stated.unwrap_or(self.each)
    }

    /// The size of a spilled batch, in readings.
    pub fn spilled_batch_size(&self) -> usize {
        let work = if self.stated.is_some() { self.allowance * 0.05 } else { SPILLED_BATCH };
        ((work / self.work_of(1.0)) as usize).clamp(4, 1_024)
    }

    /// The share of the capacity that the input of this priority and above asks for.
    pub fn load(&self, now: Timestamp, priority: Priority) -> f64 {
        self.load_from(now, priority as usize)
    }

    /// The share of the capacity that the higher priorities leave.
    pub fn spare(&self, now: Timestamp, priority: Priority) -> f64 {
        (1.0 - self.load_from(now, priority as usize + 1)).max(LEAST_SHARE)
    }

    fn load_from(&self, now: Timestamp, rank: usize) -> f64 {
        self.share_of(self.arrivals[rank..].iter().map(|rate| rate.at(now)).sum(), self.each)
    }

    pub fn share_of(&self, rate: f64, each: f64) -> f64 {
        rate * each / self.busy
    }

    /// Charges the budget for readings that are about to be evaluated.
    pub fn take(&mut self, now: Timestamp, readings: usize) {
        if self.sample.1 >= SAMPLE {
            let (work, count) = std::mem::take(&mut self.sample);
            self.each += (work / count - self.each) * (count / (4.0 * SAMPLE)).clamp(0.5, 1.0);
        }
        self.sample.1 += readings as f64;
        self.spend(now, readings as f64);
    }

    /// Charges the budget for readings that have already been counted.
    pub fn spend(&mut self, now: Timestamp, readings: f64) {
        let work = self.stated.unwrap_or(0.0) * readings;
        (self.sample.0, self.has_taken) = (self.sample.0 + work, self.has_taken || readings > 0.0);
        self.done.0 += work;
        self.charge(now, work);
    }

    /// Refunds the work for a reading that this share of its requests did not evaluate.
    #[inline]
    pub fn refund(&mut self, share: f64) {
        let work = self.stated.unwrap_or(0.0) * share;
        (self.debt, self.sample.0) = ((self.debt - work).max(0.0), (self.sample.0 - work).max(0.0));
        self.done.0 -= work;
    }

    fn charge(&mut self, now: Timestamp, work: f64) {
        (self.debt, self.as_of) = ((self.debt(now) + work).min(LARGEST_DEBT), now);
    }
}

impl Budget {
    /// The monitor's figures, with no more capacity than is stated.
    pub fn limited(&self, load: Load) -> Load {
        let stated = self.stated.map(|work| work / 1e3);
        Load { seconds_each: load.seconds_each.into_iter().chain(stated).reduce(f64::max), ..load }
    }

    /// The seconds of work since the last call: the greater of the measured time and that implied by the stated
    /// capacity.
    pub fn take_work(&mut self) -> f64 {
        let (stated, measured) = std::mem::take(&mut self.done);
        stated.max(measured) / 1e3
    }

    /// Records the time that the driver has spent on the node and its outputs since it last read the clock.
    pub fn handle_effort(&mut self, cx: &Context, micros: u64) {
        let work = micros as f64 / 1e3;
        self.done.1 += work;
        if self.stated.is_none() {
            self.sample.0 += if std::mem::take(&mut self.has_taken) { work } else { 0.0 };
            self.charge(cx.now, work);
        }
    }
}
