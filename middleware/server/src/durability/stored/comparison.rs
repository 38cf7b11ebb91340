//! What comparing a column with its equivalents has shown, as it is stored.

use eventloom_model::{Duration, Name, Timestamp};
use eventloom_runtime::{
    Adjustments, Assessment, Comparison, Fill, FillRule, Finding, Fit, Fits, Mean, Outvote, Pair, Pairs,
    Spread, Vote,
};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredComparison {
    /// Each a time, a gain and an offset.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fits: Vec<(i64, f64, f64)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    outvotes: Vec<StoredOutvote>,
    #[serde(skip_serializing_if = "Option::is_none")]
    period: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    vote: Option<StoredVote>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pairs: Option<StoredPairs>,
    filled: u64,
    /// Each a stand-in, the times of its first and its last reading, and their number.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fills: Vec<(Name, i64, i64, u32)>,
    /// Each a time, a period and the stand-ins.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fill_rules: Vec<(i64, Option<i64>, Vec<Name>)>,
}

#[derive(Serialize, Deserialize)]
struct StoredOutvote {
    times: (i64, i64),
    decided: i64,
    by: Vec<Name>,
    difference: Option<f64>,
}

/// A count, a mean and a variance.
type StoredSpread = (u32, f64, f64);

#[derive(Serialize, Deserialize)]
struct StoredVote {
    through: i64,
    spread: StoredSpread,
    noise: (u32, f64),
    usual: (u32, f64),
    daily: f64,
    /// The score, the dissent, the agreeing readings, and how often it has been outvoted.
    counts: [u32; 4],
    parted: Option<i64>,
    outvoted: bool,
    disagrees_with: Option<Name>,
}

/// A pair is a time, a raw value and the reference's.
#[derive(Serialize, Deserialize)]
struct StoredPairs {
    through: i64,
    reference: Option<Name>,
    recent: Vec<(i64, f64, f64)>,
    sample: Vec<(i64, f64, f64)>,
    thinning: u32,
    count: u32,
    spread: StoredSpread,
    /// Whether it follows the reference, if that is decided, the time, the pairs, the correlation and the error.
    assessment: Option<(Option<bool>, i64, usize, f64, f64)>,
}

fn stored_spread(Spread { mean, variance }: Spread) -> StoredSpread {
    (mean.count, mean.value, variance)
}

fn spread((count, value, variance): StoredSpread) -> Spread {
    Spread { mean: Mean { count, value }, variance }
}

impl StoredComparison {
    pub fn of((adjustments, comparison): (Adjustments, Comparison)) -> Self {
        let Comparison {
            period,
            vote,
            voted,
            paired,
            disagrees_with,
            reference,
            pairs,
            filled,
            fills,
            fill_rules,
        } = comparison;
        let outvote = |Outvote { times, decided, by, difference }| StoredOutvote {
            times: (times.start.0, times.end.0),
            decided: decided.0,
            by,
            difference,
        };
        Self {
            fits: adjustments.fits.0.iter().map(|fit| (fit.from.0, fit.gain, fit.offset)).collect(),
            outvotes: adjustments.outvotes.into_iter().map(outvote).collect(),
            period: period.map(|period| period.0),
            vote: voted.map(|through| StoredVote::of(vote, through, disagrees_with)),
            pairs: paired.map(|through| StoredPairs::of(pairs, through, reference)),
            filled,
            fills: fills
                .into_iter()
                .map(|one| (one.service, one.first.0, one.last.0, one.readings))
                .collect(),
            fill_rules: fill_rules
                .into_iter()
                .map(|one| (one.from.0, one.period.map(|period| period.0), one.stand_ins))
                .collect(),
        }
    }

    pub fn restored(self) -> (Adjustments, Comparison) {
        let fit = |(from, gain, offset)| Fit { from: Timestamp(from), gain, offset };
        let outvote = |StoredOutvote { times, decided, by, difference }| Outvote {
            times: Timestamp(times.0)..Timestamp(times.1),
            decided: Timestamp(decided),
            by,
            difference,
        };
        let fill = |(service, first, last, readings)| Fill {
            service,
            first: Timestamp(first),
            last: Timestamp(last),
            readings,
        };
        let adjustments = Adjustments {
            fits: Fits(self.fits.into_iter().map(fit).collect()),
            outvotes: self.outvotes.into_iter().map(outvote).collect(),
        };
        let rule = |(from, period, stand_ins): (_, Option<_>, _)| FillRule {
            from: Timestamp(from),
            period: period.map(Duration),
            stand_ins,
        };
        let comparison = Comparison {
            period: self.period.map(Duration),
            vote: self.vote.as_ref().map(StoredVote::vote).unwrap_or_default(),
            voted: self.vote.as_ref().map(|vote| Timestamp(vote.through)),
            disagrees_with: self.vote.and_then(|vote| vote.disagrees_with),
            pairs: self.pairs.as_ref().map(StoredPairs::pairs).unwrap_or_default(),
            paired: self.pairs.as_ref().map(|pairs| Timestamp(pairs.through)),
            reference: self.pairs.and_then(|pairs| pairs.reference),
            filled: self.filled,
            fills: self.fills.into_iter().map(fill).collect(),
            fill_rules: self.fill_rules.into_iter().map(rule).collect(),
        };
        (adjustments, comparison)
    }
}

impl StoredVote {
    fn of(vote: Vote, through: Timestamp, disagrees_with: Option<Name>) -> Self {
        Self {
            through: through.0,
            spread: stored_spread(vote.spread),
            noise: (vote.noise.count, vote.noise.value),
            usual: (vote.usual.count, vote.usual.value),
            daily: vote.daily,
            counts: [vote.score, vote.dissent, vote.agreeing, vote.times_outvoted],
            parted: vote.parted.map(|time| time.0),
            outvoted: vote.is_outvoted,
            disagrees_with,
        }
    }

    fn vote(&self) -> Vote {
        let ([score, dissent, agreeing, times_outvoted], mean) =
            (self.counts, |(count, value)| Mean { count, value });
        Vote {
            spread: spread(self.spread),
            noise: mean(self.noise),
            usual: mean(self.usual),
            daily: self.daily,
            score,
            dissent,
            parted: self.parted.map(Timestamp),
            agreeing,
            times_outvoted,
            is_outvoted: self.outvoted,
            disagrees: self.disagrees_with.is_some(),
        }
    }
}

impl StoredPairs {
    fn of(pairs: Pairs, through: Timestamp, reference: Option<Name>) -> Self {
        let stored = |pair: &Pair| (pair.time.0, pair.raw, pair.reference);
        let assessment = pairs.assessment.map(|Assessment { finding, time, pairs, correlation, error }| {
            let follows = (finding != Finding::Undecided).then_some(finding == Finding::Follows);
            (follows, time.0, pairs, correlation, error)
        });
        Self {
            through: through.0,
            reference,
            recent: pairs.recent.iter().map(stored).collect(),
            sample: pairs.sample.iter().map(stored).collect(),
            thinning: pairs.thinning,
            count: pairs.count,
            spread: stored_spread(pairs.spread),
            assessment,
        }
    }

    fn pairs(&self) -> Pairs {
        let pair = |&(time, raw, reference): &(i64, f64, f64)| Pair { time: Timestamp(time), raw, reference };
        let assessment =
            self.assessment.map(|(follows, time, pairs, correlation, error)| {
                let finding = follows.map_or(Finding::Undecided, |follows| {
                    if follows { Finding::Follows } else { Finding::Useless }
                });
                Assessment { finding, time: Timestamp(time), pairs, correlation, error }
            });
        Pairs {
            recent: self.recent.iter().map(pair).collect(),
            sample: self.sample.iter().map(pair).collect(),
            thinning: self.thinning,
            count: self.count,
            spread: spread(self.spread),
            assessment,
        }
    }
}
