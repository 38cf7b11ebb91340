//! One round of placement: the holders as they would be after the moves chosen so far.

use std::collections::{BTreeMap, BTreeSet};

use super::{Move, OVERLOADED, Partition, ROOM, Reason, Standing, Wish, Worker, groups};

/// A cluster with less load than this in all is idle: its measurements are mostly noise.
const IDLE: f64 = 0.2;
/// What all partitions and instances weigh together, beside the load.
const BULK: f64 = 0.1;
/// How many fair shares a worker may have, for the sake of keeping partitions together or in place.
const TOLERANCE: f64 = 1.25;
/// The least load whose move is worth two warm-ups.
const WORTHWHILE: f64 = 0.05;
/// The most links considered per partition. It bounds the time for a round when all partitions read each other.
const LINKS_WEIGHED: usize = 32;

#[derive(Clone)]
pub(super) struct Board<'a> {
    partitions: &'a [Partition],
    ready: Vec<usize>,
    /// Each partition's holder. None for those that need a new one.
    holders: Vec<Option<usize>>,
    reasons: Vec<Option<Reason>>,
    loads: Vec<f64>,
    weights: Vec<f64>,
    links: Vec<BTreeSet<usize>>,
    groups: Vec<Vec<usize>>,
}

fn sum(figures: &[f64], unit: &[usize]) -> f64 {
    unit.iter().map(|&partition| figures[partition]).sum()
}

impl<'a> Board<'a> {
    pub fn new(workers: &[Worker], partitions: &'a [Partition], loads: &[f64]) -> Self {
        let ready: Vec<_> =
            (0..workers.len()).filter(|&at| workers[at].standing == Standing::Ready).collect();
        let stays = |worker: &usize| workers[*worker].standing != Standing::Leaving;
        let is_idle = loads.iter().sum::<f64>() < IDLE;
        // A partition counts as one more instance, so that empty ones are shared out too.
        let size = |partition: &Partition| (partition.instances + 1) as f64;
        let whole: f64 = partitions.iter().map(size).sum();
        let weigh = |(partition, load)| BULK * size(partition) / whole + if is_idle { 0.0 } else { load };
        let links = groups::links(partitions);
        let largest = (TOLERANCE * partitions.len() as f64 / ready.len().max(1) as f64) as usize;
        Self {
            partitions,
            ready,
            holders: partitions.iter().map(|partition| partition.holder.filter(stays)).collect(),
            reasons: vec![None; partitions.len()],
            loads: loads.to_vec(),
            weights: partitions.iter().zip(loads.iter().copied()).map(weigh).collect(),
            groups: groups::groups(&links, loads, largest),
            links,
        }
    }

    pub fn moves(&self) -> Vec<Move> {
        let of = |partition| {
            Some(Move { partition, to: self.holders[partition]?, reason: self.reasons[partition]? })
        };
        (0..self.holders.len()).filter_map(of).collect()
    }

    pub fn has_moves(&self) -> bool {
        self.reasons.iter().any(Option::is_some)
    }

    pub fn empty_handed(&self) -> Vec<usize> {
        self.ready.iter().copied().filter(|&worker| !self.holders.contains(&Some(worker))).collect()
    }

    pub fn adopt_orphans(&mut self) {
        for partition in 0..self.holders.len() {
            if let (None, Some(worker)) = (self.holders[partition], self.pin(partition)) {
                self.give(&[partition], worker, Reason::Orphaned);
            }
        }
        let orphans =
            |group: &Vec<usize>| group.iter().copied().filter(|&at| self.holders[at].is_none()).collect();
        let mut units: Vec<Vec<_>> = self.groups.iter().map(orphans).collect();
        units.retain(|unit| !unit.is_empty());
        units.sort_by(|a, b| sum(&self.weights, b).total_cmp(&sum(&self.weights, a)));
        for unit in units {
            let near =
                self.ready.iter().copied().filter(|&to| self.ties(&unit, to) > 0 && self.fits(&unit, to));
            if let Some(to) = self.lightest(near).or(self.lightest(self.ready.iter().copied())) {
                self.give(&unit, to, Reason::Orphaned);
            }
        }
    }

    pub fn grant_wishes(&mut self) {
        for partition in 0..self.holders.len() {
            self.pin(partition).into_iter().for_each(|to| self.give(&[partition], to, Reason::Wished));
        }
        loop {
            let spread = |&worker: &usize| -> Vec<usize> {
                self.held(worker).filter(|&at| self.partitions[at].wish == Some(Wish::Spread)).collect()
            };
            let Some(most) = self.ready.iter().map(spread).max_by_key(Vec::len) else { return };
            let fewest = self.ready.iter().min_by_key(|worker| spread(worker).len());
            let Some(&to) = fewest.filter(|worker| spread(worker).len() + 1 < most.len()) else { return };
            self.give(&most[..1], to, Reason::Wished);
        }
    }

    /// Moves partitions to the newcomers only.
    pub fn welcome(&mut self, newcomers: &[usize]) {
        self.level(newcomers, Reason::Joined);
    }

    /// Moves load off a worker. Groups are split only if it would otherwise stay overloaded.
    pub fn relieve(&mut self, worker: usize, helpers: &[usize], may_go: impl Fn(usize, usize) -> bool) {
        let (mut after, before) = (self.clone(), self.total(&self.loads, worker));
        let negligible = 0.1 * before / self.held(worker).count() as f64;
        for is_breaking in [false, true] {
            if is_breaking && after.total(&self.loads, worker) < OVERLOADED {
                break;
            }
            let mut units = after.units();
            if is_breaking {
                units = units.concat().into_iter().map(|partition| vec![partition]).collect();
            }
            units
                .retain(|unit| after.holders[unit[0]] == Some(worker) && sum(&self.loads, unit) > negligible);
            loop {
                let offers = helpers.iter().filter(|to| self.ready.contains(to)).filter_map(|&to| {
                    let quota = ROOM - after.total(&self.loads, to);
                    let may = |unit: &[usize]| {
                        sum(&self.loads, unit) <= quota && unit.iter().all(|&at| may_go(at, to))
                    };
                    after.best(&self.loads, &units, to, may).map(|(gain, at)| (gain, at, to))
                });
                let Some((_, at, to)) = offers.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
                after.give(&units.remove(at), to, Reason::Overloaded);
            }
        }
        if before - after.total(&self.loads, worker) >= WORTHWHILE {
            *self = after;
        }
    }

    /// Joins the groups that are split, and evens out an idle cluster.
    pub fn tidy(&mut self) {
        for group in self.groups.clone() {
            let holders: BTreeSet<_> =
                group.iter().filter_map(|&partition| self.holders[partition]).collect();
            if holders.len() > 1 && group.iter().all(|&partition| self.partitions[partition].wish.is_none()) {
                let hosts =
                    holders.into_iter().filter(|to| self.ready.contains(to) && self.fits(&group, *to));
                self.lightest(hosts).into_iter().for_each(|to| self.give(&group, to, Reason::Gathered));
            }
        }
        let is_uneven =
            self.ready.iter().any(|&worker| self.total(&self.weights, worker) > self.most_weight());
        if is_uneven && self.loads.iter().sum::<f64>() < IDLE {
            let is_light =
                |&worker: &usize| self.total(&self.weights, worker) < self.most_weight() / TOLERANCE;
            self.level(&self.ready.iter().copied().filter(is_light).collect::<Vec<_>>(), Reason::Evened);
        }
    }

    /// Moves partitions to `takers` from the other workers, the most effective moves first so that they are few.
    fn level(&mut self, takers: &[usize], reason: Reason) {
        let mut units = self.units();
        units.retain(|unit| self.holders[unit[0]].is_some_and(|from| !takers.contains(&from)));
        while let Some(to) = self.lightest(takers.iter().copied()) {
            let Some((_, at)) = self.best(&self.weights, &units, to, |_| true) else { return };
            self.give(&units.remove(at), to, reason);
        }
    }

    /// The gain and the index of the unit whose move does most to even out the figures. As a move
    /// must lower the sum of their squares, no series of moves can lead back to its start.
    fn best(
        &self,
        figures: &[f64],
        units: &[Vec<usize>],
        to: usize,
        may: impl Fn(&[usize]) -> bool,
    ) -> Option<(f64, usize)> {
        let mut totals = BTreeMap::new();
        let mut total = |worker| *totals.entry(worker).or_insert_with(|| self.total(figures, worker));
        let gains = units.iter().enumerate().filter(|(_, unit)| may(unit)).filter_map(|(at, unit)| {
            let (from, size) = (self.holders[unit[0]]?, sum(figures, unit));
            let left = total(from) - total(to) - size;
            let pull = (1 + self.ties(unit, to)) as f64 / (1 + self.ties(unit, from)) as f64;
            (left > size * 1e-6).then_some((size * left * pull, at))
        });
        gains.max_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// The units that move together: a group's partitions on one worker, except those that an operator has placed.
    fn units(&self) -> Vec<Vec<usize>> {
        let is_free = |&at: &usize| self.pin(at).is_none() && self.partitions[at].wish != Some(Wish::Spread);
        let mut units: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (number, group) in self.groups.iter().enumerate() {
            for partition in group.iter().copied().filter(is_free) {
                units.entry((number, self.holders[partition])).or_default().push(partition);
            }
        }
        units.into_values().collect()
    }

    fn give(&mut self, unit: &[usize], to: usize, reason: Reason) {
        for &partition in unit {
            let before = self.partitions[partition].holder;
            let reason = match self.reasons[partition].unwrap_or(reason) {
                Reason::Orphaned if before.is_some() => Reason::Leaving,
                first => first,
            };
            (self.holders[partition], self.reasons[partition]) =
                (Some(to), (before != Some(to)).then_some(reason));
        }
    }

    fn pin(&self, partition: usize) -> Option<usize> {
        match self.partitions[partition].wish {
            Some(Wish::On(worker)) if self.ready.contains(&worker) => Some(worker),
            _ => None,
        }
    }

    /// How many links lead from the unit to the worker's other partitions.
    fn ties(&self, unit: &[usize], worker: usize) -> usize {
        let linked = unit.iter().flat_map(|&partition| self.links[partition].iter().take(LINKS_WEIGHED));
        linked.filter(|other| self.holders[**other] == Some(worker) && !unit.contains(other)).count()
    }

    fn fits(&self, unit: &[usize], to: usize) -> bool {
        let new: Vec<_> =
            unit.iter().copied().filter(|&partition| self.holders[partition] != Some(to)).collect();
        let after = |figures| self.total(figures, to) + sum(figures, &new);
        after(&self.weights) <= self.most_weight() && after(&self.loads) <= ROOM
    }

    fn most_weight(&self) -> f64 {
        TOLERANCE * self.weights.iter().sum::<f64>() / self.ready.len() as f64
    }

    fn lightest(&self, workers: impl Iterator<Item = usize>) -> Option<usize> {
        let weighed = workers.map(|worker| (self.total(&self.weights, worker), worker));
        weighed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, worker)| worker)
    }

    fn held(&self, worker: usize) -> impl Iterator<Item = usize> {
        (0..self.holders.len()).filter(move |&partition| self.holders[partition] == Some(worker))
    }

    fn total(&self, figures: &[f64], worker: usize) -> f64 {
        self.held(worker).map(|partition| figures[partition]).sum()
    }
}
