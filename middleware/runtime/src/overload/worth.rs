//! Learning which readings are least likely to complete a match.
//!
//! Readings fall into kinds, by the conditions that they pass and by how far their value is from the usual. A kind's
//! worth is the number of matches that its readings were evidence for, per reading kept.

use std::collections::BTreeMap;

/// How many standard deviations a band of values spans, and how many bands lie on each side of the mean.
const BAND: f64 = 0.5;
const BANDS: f64 = 8.0;
const MOST_KINDS: usize = 512;
/// After this many readings all counts are halved, so that it follows a stream that changes.
const MEMORY: f64 = 16_384.0;
const RANK_EVERY: u32 = 128;
/// A little of every kind that could match is kept, or it could never prove its worth.
const MOST_SHED: f64 = 0.98;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// It passes no condition.
    Useless,
    Candidate {
        passed: u64,
        band: i8,
    },
}

#[derive(Default)]
pub(super) struct Worth {
    kinds: BTreeMap<Kind, Record>,
    /// Includes the readings that may not be shed.
    seen: f64,
    count: u32,
}

#[derive(Default)]
struct Record {
    seen: f64,
    kept: f64,
    matches: f64,
    /// The chance of being shed.
    chance: f64,
}

/// A stream's usual values.
#[derive(Clone, Copy, Default)]
pub(super) struct Spread {
    count: f64,
    mean: f64,
    variance: f64,
}

impl Spread {
    #[inline]
    pub fn add(&mut self, value: f64) {
        self.count = (self.count + 1.0).min(MEMORY);
        let step = value - self.mean;
        self.mean += step / self.count;
        self.variance += (step * (value - self.mean) - self.variance) / self.count;
        if !self.variance.is_finite() {
            *self = Self::default();
        }
    }

    #[inline]
    pub fn band(&self, value: f64) -> i8 {
        ((value - self.mean) / (self.variance.sqrt() * BAND)).round().clamp(-BANDS, BANDS) as i8
    }
}

impl Worth {
    /// Whether to shed a reading, if `share` of all are to be. `kind` is None for one that may not be,
    /// and `draw` is a random number from 0 to 1.
    #[inline]
    pub fn sheds(&mut self, kind: Option<Kind>, share: f64, draw: f64) -> bool {
        (self.seen, self.count) = (self.seen + 1.0, self.count.wrapping_add(1));
        if self.count.is_multiple_of(RANK_EVERY) || self.count.is_power_of_two() {
            self.rank(share);
        }
        let has_room = |kind: &Kind| self.kinds.len() < MOST_KINDS || self.kinds.contains_key(kind);
        let Some(kind) = kind.filter(has_room) else { return false };
        let record = self.kinds.entry(kind).or_default();
        let sheds = draw < record.chance;
        (record.seen, record.kept) = (record.seen + 1.0, record.kept + f64::from(!sheds));
        sheds
    }

    pub fn credit(&mut self, kind: Kind) {
        self.kinds.get_mut(&kind).into_iter().for_each(|record| record.matches += 1.0);
    }

    fn rank(&mut self, share: f64) {
        // One match is presumed, so a rare kind is kept until it has shown itself to be worthless.
        let worth = |kind: &Kind, record: &Record| match kind {
            Kind::Useless => 0.0,
            Kind::Candidate { .. } => (record.matches + 1.0) / (record.kept + 2.0),
        };
        let mut ranked: Vec<_> = self.kinds.iter_mut().collect();
        ranked.sort_by(|a, b| worth(a.0, a.1).total_cmp(&worth(b.0, b.1)));
        let mut left = share * self.seen;
        for (kind, record) in ranked {
            let most = if *kind == Kind::Useless { 1.0 } else { MOST_SHED.max(share) };
            record.chance = (left / record.seen).clamp(0.0, most);
            left -= record.chance * record.seen;
        }
        if self.seen >= MEMORY {
            self.seen /= 2.0;
            self.kinds.retain(|_, one| {
                (one.seen, one.kept, one.matches) = (one.seen / 2.0, one.kept / 2.0, one.matches / 2.0);
                one.seen > 0.1
            });
        }
    }
}
