//! The history of the workers' reports: which figures can be trusted, and which conditions have persisted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{OVERLOADED, Partition, ROOM, Wish, Worker};

/// A worker's figures are ignored for this long after it has begun to run other partitions.
const COOL_DOWN: Duration = Duration::from_secs(15);
/// How long an overload must last.
const LASTING: Duration = Duration::from_secs(15);
const LAGGING: Duration = Duration::from_secs(2);
/// The time constant of the averages.
const SMOOTHING: Duration = Duration::from_secs(5);
/// How long a placement request is left to settle, since the workers report it at different moments.
const WISH_SETTLES: Duration = Duration::from_secs(2);
/// For this long, load does not send a partition back to an overloaded worker that it has left.
const NO_RETURN: Duration = Duration::from_secs(3600);
/// How long nothing must have changed before moves are made for tidiness alone.
const QUIET: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Record {
    now: Duration,
    workers: BTreeMap<String, Gauge>,
    /// Each partition's average, from the times when its holder's figures could be trusted.
    busy: Vec<Option<f64>>,
    fled: BTreeMap<(usize, String), Duration>,
    /// Whether load has moved a partition since the workers last changed. Tidying would undo that.
    is_shaped_by_load: bool,
    wishes: Lasting<Vec<Option<Wish>>>,
    shape: Lasting<Vec<(usize, Vec<u16>)>>,
}

#[derive(Default)]
struct Lasting<T> {
    value: T,
    since: Duration,
}

impl<T: PartialEq> Lasting<T> {
    fn set(&mut self, now: Duration, value: T) {
        if self.value != value {
            *self = Self { value, since: now };
        }
    }
}

#[derive(Default)]
struct Gauge {
    /// Its partitions, and whether each one runs.
    holds: Lasting<BTreeSet<(usize, bool)>>,
    /// None during the cool-down.
    busy: Option<f64>,
    lag: Duration,
    /// Since when it has been overloaded, and its lag then.
    strain: Option<(Duration, Duration)>,
}

fn smooth(average: &mut Option<f64>, sample: f64, step: Duration) -> f64 {
    let pull = step.as_secs_f64() / (step + SMOOTHING).as_secs_f64();
    *average.insert(average.map_or(sample, |average| average + (sample - average) * pull))
}

impl Gauge {
    fn observe(&mut self, now: Duration, step: Duration, worker: &Worker) {
        self.lag = worker.lag;
        if now < self.holds.since + COOL_DOWN || self.holds.value.iter().any(|(_, is_running)| !is_running) {
            (self.busy, self.strain) = (None, None);
            return;
        }
        let (busy, lag) = (smooth(&mut self.busy, worker.busy, step), worker.lag);
        self.strain = match self.strain {
            Some(_) if busy < ROOM && lag < LAGGING / 2 => None,
            // It is catching up by itself.
            Some((_, before)) if before >= LAGGING && lag < before.mul_f64(0.9) => Some((now, lag)),
            None if busy >= OVERLOADED || lag >= LAGGING => Some((now, lag)),
            strain => strain,
        };
    }
}

impl Record {
    pub fn observe(&mut self, now: Duration, workers: &[Worker], partitions: &[Partition]) {
        let step = now.saturating_sub(std::mem::replace(&mut self.now, now));
        let ids: BTreeSet<_> = workers.iter().map(|worker| &worker.id).collect();
        let are_the_same = self.workers.keys().eq(ids.iter().copied());
        self.is_shaped_by_load &= are_the_same;
        self.workers.retain(|id, _| ids.contains(id));
        self.fled.retain(|_, time| now < *time + NO_RETURN);
        self.busy.resize(partitions.len(), None);
        for (index, worker) in workers.iter().enumerate() {
            let held =
                || partitions.iter().enumerate().filter(|(_, partition)| partition.holder == Some(index));
            let gauge = (self.workers.entry(worker.id.clone()))
                .or_insert(Gauge { holds: Lasting { since: now, ..Lasting::default() }, ..Gauge::default() });
            if gauge.strain.is_some() {
                for &(left, _) in
                    gauge.holds.value.iter().filter(|(at, _)| partitions[*at].holder != Some(index))
                {
                    self.fled.insert((left, worker.id.clone()), now);
                    self.is_shaped_by_load = true;
                }
            }
            gauge.holds.set(now, held().map(|(at, partition)| (at, partition.is_running)).collect());
            gauge.observe(now, step, worker);
            if gauge.busy.is_some() {
                held().for_each(|(at, partition)| _ = smooth(&mut self.busy[at], partition.busy, step));
            }
        }
        self.wishes.set(now, partitions.iter().map(|partition| partition.wish).collect());
        self.shape.set(now, partitions.iter().map(|one| (one.instances, one.reads.clone())).collect());
    }

    /// Each partition's load, scaled so that they add up to their holder's. A worker that lags counts as full, whatever
    /// the cause.
    pub fn loads(&self, workers: &[Worker], partitions: &[Partition]) -> Vec<f64> {
        let mut loads: Vec<_> = self.busy.iter().map(|busy| busy.unwrap_or(0.0)).collect();
        for gauge in workers.iter().map(|worker| &self.workers[&worker.id]) {
            let Some(busy) = gauge.busy else { continue };
            let whole = if gauge.strain.is_some() && gauge.lag >= LAGGING / 2 { 1.0 } else { busy };
            // The small term shares it out by instances if nothing has been measured.
            let part =
                |at: usize| self.busy[at].unwrap_or(0.0) + 1e-9 * (partitions[at].instances + 1) as f64;
            let sum: f64 = gauge.holds.value.iter().map(|&(at, _)| part(at)).sum();
            gauge.holds.value.iter().for_each(|&(at, _)| loads[at] = whole * part(at) / sum);
        }
        loads
    }

    pub fn is_overloaded(&self, worker: &str) -> bool {
        self.workers[worker].strain.is_some_and(|(since, _)| self.now >= since + LASTING)
    }

    pub fn is_at_ease(&self, worker: &str) -> bool {
        let gauge = &self.workers[worker];
        gauge.busy.is_some() && gauge.strain.is_none() && gauge.lag < LAGGING / 2
    }

    pub fn has_fled(&self, partition: usize, worker: &str) -> bool {
        self.fled.contains_key(&(partition, worker.to_owned()))
    }

    pub fn have_wishes_settled(&self) -> bool {
        self.now >= self.wishes.since + WISH_SETTLES
    }

    pub fn may_tidy(&self) -> bool {
        let is_quiet = |since: Duration| self.now >= since + QUIET;
        !self.is_shaped_by_load
            && is_quiet(self.shape.since)
            && self.workers.iter().all(|(id, gauge)| self.is_at_ease(id) && is_quiet(gauge.holds.since))
    }
}
