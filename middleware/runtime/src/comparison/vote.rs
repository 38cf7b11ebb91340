//! Whether a sensor has departed from its equivalents, judged one reading at a time by a cumulative sum.

use eventloom_model::{Duration, ServiceId, Timestamp};
use itertools::Itertools;
use smallvec::SmallVec;

use super::median;
use super::spread::{Mean, OF_LEVEL, Spread};

/// A reading that disagrees adds this to a score, and one that agrees takes 1 off. So a sensor that disagrees at over a
/// fifth of its readings is eventually outvoted.
const APART: u32 = 4;
/// The score at which a sensor is outvoted. Ten disagreeing readings in a row reach it.
const OUTVOTED: u32 = 10 * APART;
const DISAGREES: u32 = 30 * APART;
/// This many agreeing readings in a row end an excursion.
const CALM: u32 = 20;
/// An outvoted sensor is back after this many agreeing readings, and after twice as many each further time.
const RETURN: u32 = 40;
const MOST_DOUBLINGS: u32 = 6;
/// A difference of up to this many times the usual one is noise.
const NOISE: f64 = 3.0;
/// Two sensors that are each within the tolerance can be twice that apart. A sensor may deviate that far for some
/// hours, as real ones do in the midday heat, but by at most this many times the usual difference.
const DEPARTURE: f64 = 8.0;
/// That allowance lasts while the sensor's mean difference over about this time is within the tolerance. A slow drift
/// ends it.
const DAY: Duration = Duration::seconds(86_400);
/// No reading is judged until this many have established the usual difference.
const LEARNING: u32 = 5;
/// A difference of one whole step counts, as it is all that a two-state sensor can be off by.
const ALMOST: f64 = 0.99;

/// An equivalent's value at the time of a reading: a number, or the range between two readings around that time.
#[derive(Clone, Copy)]
pub(crate) struct Voter {
    pub service: ServiceId,
    pub low: f64,
    pub high: f64,
    pub is_reference: bool,
}

/// One reading, and the equivalents' values at its time. Text values are numbered, and have a tolerance below 1.
pub(crate) struct Round<'a> {
    pub time: Timestamp,
    /// The time since the previous reading.
    pub elapsed: Duration,
    pub value: f64,
    pub voters: &'a [Voter],
    pub stated_tolerance: Option<f64>,
}

pub(crate) enum Outcome {
    /// Outvoted from the reading of this time on. The sensor reads `difference` more than the others.
    Outvoted {
        parted: Timestamp,
        by: Vec<ServiceId>,
        difference: f64,
    },
    Returned,
    Disagrees {
        with: ServiceId,
        difference: f64,
    },
    Agrees,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Vote {
    /// Of the equivalents' values.
    pub spread: Spread,
    /// The difference between the two nearest equivalents, and the sensor's own from them.
    pub noise: Mean,
    pub usual: Mean,
    /// The sensor's own difference over about the last day, faults included.
    pub daily: f64,
    pub score: u32,
    /// The same where no majority is against it.
    pub dissent: u32,
    /// The first reading of the present excursion.
    pub parted: Option<Timestamp>,
    /// The readings that have agreed since then or, if it is outvoted, towards its return.
    pub agreeing: u32,
    pub times_outvoted: u32,
    pub is_outvoted: bool,
    pub disagrees: bool,
}

impl Voter {
    fn middle(&self) -> f64 {
        self.low.midpoint(self.high)
    }

    /// By how much a value is above it.
    pub fn difference(&self, value: f64) -> f64 {
        value - value.clamp(self.low, self.high)
    }

    fn distance(&self, other: &Self) -> f64 {
        (self.low - other.high).max(other.low - self.high).max(0.0)
    }
}

/// The voters that agree with each other and not with a value, if they outnumber its sensor and its supporters. A
/// reference needs no majority.
#[inline]
fn majority_against(value: f64, voters: &[Voter], limit: f64) -> Option<SmallVec<[&Voter; 4]>> {
    let distance = |voter: &Voter| voter.difference(value).abs();
    voters.iter().find(|voter| distance(voter) > limit)?;
    let (supporters, others): (SmallVec<[&Voter; 4]>, SmallVec<[&Voter; 4]>) =
        voters.iter().partition(|voter| distance(voter) <= limit);
    let agreeing_with = |one: &&Voter| -> SmallVec<[&Voter; 4]> {
        let near = limit.min(distance(one) / 2.0);
        others.iter().copied().filter(|other| one.distance(other) <= near).collect()
    };
    let own_vote = usize::from(!voters.iter().any(|voter| voter.is_reference));
    let majority = others.iter().map(agreeing_with).max_by_key(SmallVec::len)?;
    (majority.len() > supporters.len() + own_vote).then_some(majority)
}

impl Vote {
    /// Scores a round, which must have at least one voter.
    pub(crate) fn judge(&mut self, round: &Round) -> Option<Outcome> {
        let reference = round.voters.iter().find(|voter| voter.is_reference);
        let voters = reference.map_or(round.voters, std::slice::from_ref);
        let distance = |voter: &Voter| voter.difference(round.value).abs();
        let nearest = voters.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        let limit = self.limit(round.stated_tolerance, reference.is_some());
        let is_learning = self.usual.count < LEARNING && round.stated_tolerance.is_none();
        self.learn(voters, distance(nearest), if is_learning { f64::MAX } else { limit });
        let weight = (round.elapsed.0 as f64 / DAY.0 as f64).min(0.05);
        self.daily += weight * (distance(nearest).min(2.0 * limit) - self.daily);
        if let Some(majority) = majority_against(round.value, voters, limit) {
            return self.count_apart(round, &majority, is_learning);
        }
        match distance(nearest) {
            _ if is_learning => None,
            least if least > limit => self.count_dissent(nearest.service, nearest.difference(round.value)),
            // Near the limit, an outvoted sensor would flap.
            least if self.is_outvoted && least > 0.75 * limit => None,
            _ => self.count_agreement(),
        }
    }

    /// Scores a round on the value that a sensor has kept since its last reading, `weight` times. `step` is the least
    /// change that it is known to report. Agreement counts for nothing, since a stuck sensor often agrees.
    pub(crate) fn judge_held(&mut self, round: &Round, step: Option<f64>, weight: u32) -> Option<Outcome> {
        let reference = round.voters.iter().find(|voter| voter.is_reference);
        let voters = reference.map_or(round.voters, std::slice::from_ref);
        let distance = |voter: &Voter| voter.difference(round.value).abs();
        let nearest = voters.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        let is_learnt = self.usual.count >= LEARNING || round.stated_tolerance.is_some();
        let limit = is_learnt.then(|| self.limit(round.stated_tolerance, reference.is_some()));
        let unreported = step.map(|step| (NOISE * self.usual.value).min(step) + step * ALMOST);
        let limit = match limit.into_iter().chain(unreported).max_by(f64::total_cmp) {
            Some(limit) => limit,
            // It has sent only one value, so only the signal itself can tell what a large change is.
            None => {
                self.spread.add(nearest.middle());
                if self.spread.mean.count < LEARNING {
                    return None;
                }
                self.spread.mutual_tolerance().max(OF_LEVEL * self.spread.level())
            }
        };
        match majority_against(round.value, voters, limit) {
            Some(majority) => (0..weight).find_map(|_| self.count_apart(round, &majority, false)),
            None if distance(nearest) > limit => {
                self.count_dissent(nearest.service, nearest.difference(round.value))
            }
            None => None,
        }
    }

    /// How far a reading may be from an equivalent's.
    pub(crate) fn limit(&self, stated: Option<f64>, is_against_reference: bool) -> f64 {
        stated.unwrap_or_else(|| {
            // A sensor's constant error against a reference shows in its measured accuracy instead.
            let most = if is_against_reference { f64::MAX } else { OF_LEVEL * self.spread.level() };
            let tolerance = self.spread.tolerance();
            let narrow = tolerance.max(NOISE * self.noise.value).max(most.min(NOISE * self.usual.value));
            if is_against_reference || self.is_outvoted || self.daily > tolerance {
                return narrow;
            }
            narrow.max(self.spread.mutual_tolerance().min(DEPARTURE * self.usual.value))
        })
    }

    /// Updates the noise estimate. Differences beyond the limit are faults, and teach nothing about the noise.
    fn learn(&mut self, voters: &[Voter], own: f64, limit: f64) {
        self.spread.add(median(&mut SmallVec::<[f64; 4]>::from_iter(voters.iter().map(Voter::middle))));
        let between = voters.iter().array_combinations().map(|[a, b]| a.distance(b)).min_by(f64::total_cmp);
        between
            .into_iter()
            .filter(|between| *between <= 2.0 * limit)
            .for_each(|between| self.noise.add(between));
        if own <= limit && !self.is_outvoted {
            self.usual.add(own);
        }
    }

    fn count_apart(&mut self, round: &Round, majority: &[&Voter], is_learning: bool) -> Option<Outcome> {
        if self.is_outvoted {
            self.agreeing = self.agreeing.saturating_sub(4 * APART);
            return None;
        }
        let parted = *self.parted.get_or_insert(round.time);
        (self.agreeing, self.score) = (0, self.score + if is_learning { 0 } else { APART });
        if self.score < OUTVOTED {
            return None;
        }
        (self.is_outvoted, self.times_outvoted, self.disagrees) =
            (true, self.times_outvoted.saturating_add(1), false);
        let difference =
            median(&mut Vec::from_iter(majority.iter().map(|voter| voter.difference(round.value))));
        Some(Outcome::Outvoted {
            parted,
            by: majority.iter().map(|voter| voter.service).collect(),
            difference,
        })
    }

    fn count_dissent(&mut self, with: ServiceId, difference: f64) -> Option<Outcome> {
        if self.is_outvoted {
            self.agreeing = self.agreeing.saturating_sub(4 * APART);
            return None;
        }
        (self.agreeing, self.dissent) = (0, (self.dissent + APART).min(DISAGREES));
        let is_news = self.dissent == DISAGREES && !std::mem::replace(&mut self.disagrees, true);
        is_news.then_some(Outcome::Disagrees { with, difference })
    }

    /// Counts a reading that agrees with an equivalent, or that a reference vouches for.
    pub(crate) fn count_agreement(&mut self) -> Option<Outcome> {
        self.agreeing = self.agreeing.saturating_add(1);
        if self.is_outvoted {
            let needed = RETURN << self.times_outvoted.saturating_sub(1).min(MOST_DOUBLINGS);
            return (self.agreeing >= needed).then(|| self.reinstate());
        }
        (self.score, self.dissent) = (self.score.saturating_sub(1), self.dissent.saturating_sub(1));
        if self.agreeing >= CALM {
            (self.score, self.parted) = (0, None);
        }
        (self.dissent == 0 && std::mem::take(&mut self.disagrees)).then_some(Outcome::Agrees)
    }

    pub(crate) fn reinstate(&mut self) -> Outcome {
        (self.is_outvoted, self.score, self.dissent, self.parted, self.agreeing) = (false, 0, 0, None, 0);
        Outcome::Returned
    }
}
