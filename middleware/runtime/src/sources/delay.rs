//! How long a source's readings take to arrive, by its own clock.

use eventloom_model::{Duration, Timestamp};

/// What a delay is taken to be until there are samples. One within this of the usual is no outlier.
pub(crate) const ASSUMED_DELAY: Duration = Duration::seconds(1);
/// A backlog is taken to be complete once none of it has come for this long.
pub(crate) const BACKLOG_PAUSE: Duration = Duration::seconds(1);
/// The assumed delay halves with each run of this many samples, down to the margin.
const HALVING: u16 = 4;
const LEAST_MARGIN: Duration = Duration(10);
/// The tail is measured over one to two blocks. These are a block's most samples and longest duration.
const BLOCK_SAMPLES: u16 = 2_048;
const BLOCK_TIME: Duration = Duration::seconds(86_400);
/// The offset follows a drifting clock once per this many samples.
const DRIFT_SAMPLES: u16 = 32;
/// A reading that is later than this belongs to a backlog, and says nothing of the link: in order, and out of order.
const LONGEST_BATCH: Duration = Duration::seconds(900);
const LONGEST_DISORDER: Duration = Duration::seconds(60);
/// A tail is heavy if its second largest sample is this many times the mean, and at least this long.
const HEAVY_RATIO: i64 = 8;
const HEAVY_FROM: Duration = Duration(100);
/// A delay that stays the same for this long is steady.
const STEADY_AFTER: Duration = Duration::seconds(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timeliness {
    InTime,
    /// Later than its source's watermark had allowed for.
    Late,
    /// Dated ahead of the clock, and the reading before it was not.
    Ahead,
}

/// Arrival time less event time: its least value is the clock's *offset*, and the rest is *jitter*.
///
/// Recorded data, which come faster than time passes, have no offset.
#[derive(Clone)]
pub(crate) struct Delay {
    offset: Option<Duration>,
    /// The tail of the samples, with a margin.
    jitter: Duration,
    /// The arrival time of the latest reading.
    arrival: Timestamp,
    /// The least delay since the offset last followed the drift.
    least: Duration,
    samples: u16,
    /// The present block, and the one before.
    tails: [Tail; 2],
    block_began: Timestamp,
    steady_since: Timestamp,
    /// The worst outlier since the last usual reading. It becomes a sample, unless the offset has moved.
    spike: Option<(Duration, bool)>,
    /// The outliers in a row that agree: when the first came, its delay, and their number.
    run: Option<(Timestamp, Duration, u8)>,
    /// The time and the arrival of the latest late reading.
    backlog: Option<(Timestamp, Timestamp)>,
    was_ahead: Option<Timestamp>,
    is_doubted: bool,
}

#[derive(Clone, Copy, Default)]
struct Tail {
    samples: u16,
    has_disorder: bool,
    sum: Duration,
    /// The larger first.
    largest: [Duration; 2],
}

impl Default for Delay {
    fn default() -> Self {
        Self {
            offset: None,
            jitter: Duration::ZERO,
            arrival: Timestamp::MIN,
            least: Duration::MAX,
            samples: 0,
            tails: Default::default(),
            block_began: Timestamp::MIN,
            steady_since: Timestamp::MIN,
            spike: None,
            run: None,
            backlog: None,
            was_ahead: None,
            is_doubted: false,
        }
    }
}

fn magnitude(duration: Duration) -> Duration {
    Duration(duration.0.saturating_abs())
}

fn difference(a: Duration, b: Duration) -> Duration {
    Duration(a.0.saturating_sub(b.0))
}

impl Delay {
    /// The least recent delay. None until that is steady.
    #[inline]
    pub fn offset(&self) -> Option<Duration> {
        self.offset
    }

    #[inline]
    pub fn jitter(&self) -> Duration {
        self.jitter
    }

    /// The delay that nearly all readings stay within. None until it is steady.
    #[inline]
    pub fn bound(&self) -> Option<Duration> {
        Some(self.offset? + self.allowance())
    }

    #[inline]
    fn allowance(&self) -> Duration {
        let assumed = Duration(ASSUMED_DELAY.0 >> (self.samples / HALVING).min(16));
        assumed.max(self.jitter + LEAST_MARGIN)
    }

    /// Whether readings have lately overtaken each other on their way.
    #[inline]
    pub fn has_disorder(&self) -> bool {
        self.offset.is_some() && self.tails.iter().any(|tail| tail.has_disorder)
    }

    /// Whether the node's clock may have been stepped since the offset was last confirmed.
    #[inline]
    pub fn is_doubted(&self) -> bool {
        self.is_doubted
    }

    pub fn doubt(&mut self) {
        self.is_doubted = true;
    }

    /// While a backlog is being uploaded: the time of its latest reading, and when it counts as complete.
    #[inline]
    pub fn backlog(&self, now: Timestamp) -> Option<(Timestamp, Timestamp)> {
        self.backlog.map(|(time, arrival)| (time, arrival + BACKLOG_PAUSE)).filter(|(_, ends)| now < *ends)
    }

    /// Takes a reading of `time`, where the latest before it was of `latest`. If `is_excused`, its delay may be
    /// the node's own.
    #[inline]
    pub fn observe(
        &mut self,
        time: Timestamp,
        latest: Timestamp,
        now: Timestamp,
        is_excused: bool,
    ) -> Timeliness {
        let is_first_of_call = std::mem::replace(&mut self.arrival, now) != now;
        let is_in_order = time > latest || (time == latest && !is_first_of_call);
        let excess = self.offset.map(|offset| difference(now - time, offset));
        let is_late = match excess {
            Some(excess) => excess > self.allowance() || !(is_in_order || self.has_disorder()),
            None => !is_in_order,
        };
        let is_usual =
            |excess: &Duration| (-ASSUMED_DELAY.0..=(self.jitter + ASSUMED_DELAY).0).contains(&excess.0);
        match excess.filter(is_usual) {
            Some(excess) => {
                if is_in_order {
                    (self.run, self.was_ahead, self.is_doubted) = (None, None, false);
                    if let Some((spike, is_disorder)) = self.spike.take() {
                        self.sample(spike, is_disorder);
                    }
                }
                self.least = self.least.min(now - time);
                self.offset = self.offset.min(Some(now - time));
                if !is_excused && (is_first_of_call || !is_in_order) {
                    self.sample(magnitude(excess), !is_in_order);
                }
            }
            None if is_in_order => {
                if self.take_outlier(time, now, is_excused) {
                    return Timeliness::Ahead;
                }
            }
            None => {
                let longest = LONGEST_DISORDER.min(now - self.steady_since);
                self.note_spike(excess.filter(|excess| !is_excused && *excess <= longest), true);
            }
        }
        if is_late {
            self.backlog = Some((time, now));
            return Timeliness::Late;
        }
        // A backlog that came in order has caught up.
        self.backlog.take_if(|(frontier, _)| *frontier == latest);
        Timeliness::InTime
    }

    fn note_spike(&mut self, excess: Option<Duration>, is_disorder: bool) {
        self.spike = self.spike.max(excess.map(|excess| (excess, is_disorder)));
    }

    /// Takes a reading in order whose delay is not the usual. True if it alone is dated ahead.
    #[cold]
    fn take_outlier(&mut self, time: Timestamp, now: Timestamp, is_excused: bool) -> bool {
        let delay = now - time;
        let is_ahead = time > now + ASSUMED_DELAY && self.offset.is_none_or(|offset| delay < offset);
        let is_alone = is_ahead && self.was_ahead.is_none_or(|earlier| earlier >= time);
        self.was_ahead = is_ahead.then_some(time);
        match self.offset.map(|offset| difference(delay, offset)) {
            Some(excess) if excess > Duration::ZERO => {
                self.note_spike(Some(excess).filter(|excess| !is_excused && *excess <= LONGEST_BATCH), false);
            }
            _ if is_alone => {}
            _ => self.offset = None,
        }
        let agrees = |(since, first, _): &(Timestamp, Duration, u8)| {
            magnitude(difference(delay, *first)).0 <= ((now - *since).0 / 4).max(ASSUMED_DELAY.0 / 2)
        };
        let (since, first, count) = self.run.filter(agrees).unwrap_or((now, delay, 0));
        self.run = Some((since, first, count.saturating_add(1)));
        // It takes one reading more to give up an offset than to find one.
        let is_steady = count > u8::from(self.offset.is_some()) && now - since >= STEADY_AFTER;
        if is_steady || (self.offset.is_none() && magnitude(delay) <= ASSUMED_DELAY) {
            (self.offset, self.least) =
                (Some(if is_steady { delay.min(first) } else { delay }), Duration::MAX);
            (self.steady_since, self.run, self.spike, self.is_doubted) = (now, None, None, false);
        }
        is_alone
    }

    #[inline]
    fn sample(&mut self, excess: Duration, is_disorder: bool) {
        let is_over = self.tails[0].samples >= BLOCK_SAMPLES || self.arrival - self.block_began > BLOCK_TIME;
        if is_over {
            (self.tails, self.block_began) = ([Tail::default(), self.tails[0]], self.arrival);
        }
        let tail = &mut self.tails[0];
        (tail.samples, self.samples) = (tail.samples + 1, self.samples.saturating_add(1));
        (tail.has_disorder, tail.sum) = (tail.has_disorder || is_disorder, tail.sum + excess);
        if tail.samples.is_multiple_of(DRIFT_SAMPLES) && self.least != Duration::MAX {
            self.offset = Some(std::mem::replace(&mut self.least, Duration::MAX));
        }
        if is_over || excess > tail.largest[1] {
            tail.largest = [tail.largest[0].max(excess), tail.largest[0].min(excess).max(tail.largest[1])];
            self.jitter = self.tail_with_margin();
        }
    }

    fn tail_with_margin(&self) -> Duration {
        let [new, old] = self.tails;
        let ([a, b], [c, d]) = (new.largest, old.largest);
        let second = a.min(c).max(b).max(d);
        // One outage must not lengthen every wait, so the largest counts only as far as the next supports it.
        let quantile = a.max(c).min(second * 2 + ASSUMED_DELAY);
        let mean = Duration((new.sum + old.sum).0 / i64::from(new.samples + old.samples));
        // Under a heavy tail, the next record is likely to be a multiple of the last.
        let is_heavy = self.has_disorder() && second > HEAVY_FROM.max(mean * HEAVY_RATIO);
        let extra = if is_heavy { (quantile * 2).min(LONGEST_DISORDER) } else { Duration::ZERO };
        quantile + extra.max(Duration(quantile.0 / 2))
    }
}

#[cfg(test)]
mod tests {
    use super::{Delay, Duration, Timeliness, Timestamp};

    /// Takes each reading's time and arrival, and gives the last verdict.
    fn observe(
        delay: &mut Delay,
        latest: &mut i64,
        readings: impl IntoIterator<Item = (i64, i64)>,
    ) -> Timeliness {
        let one = |(time, now)| {
            let verdict = delay.observe(Timestamp(time), Timestamp(*latest), Timestamp(now), false);
            *latest = if verdict == Timeliness::Ahead { *latest } else { time.max(*latest) };
            verdict
        };
        readings.into_iter().map(one).last().unwrap()
    }

    /// A minute of readings, each second, with delays of `least` to 200 ms more.
    fn steady(least: i64) -> (Delay, i64) {
        let (mut delay, mut latest) = (Delay::default(), i64::MIN);
        observe(&mut delay, &mut latest, (0..60).map(|n| (n * 1_000, n * 1_000 + least + n * 50 % 250)));
        (delay, latest)
    }

    #[test]
    fn the_bound_is_the_offset_and_the_jitter_with_a_margin() {
        for least in [200, 5_000, -10_000] {
            let (delay, _) = steady(least);
            assert_eq!((delay.offset(), delay.bound()), (Some(Duration(least)), Some(Duration(least + 310))));
        }
    }

    #[test]
    fn a_heavy_tail_gets_a_wider_margin() {
        let (mut delay, mut latest) = steady(0);
        observe(&mut delay, &mut latest, (60..600).map(|n| (n * 1_000, n * 1_000)));
        let stragglers = [(597_500, 599_500), (600_000, 600_000), (598_500, 600_500), (601_000, 601_000)];
        observe(&mut delay, &mut latest, stragglers);
        assert_eq!(delay.bound(), Some(Duration(6_010)));
    }

    #[test]
    fn recorded_data_have_no_offset() {
        let (mut delay, mut latest) = (Delay::default(), i64::MIN);
        observe(&mut delay, &mut latest, (0..500).map(|n| (n * 1_000, 9_000_000 + n * 10)));
        assert_eq!(delay.bound(), None);
    }

    #[test]
    fn one_backlog_does_not_lengthen_the_wait_but_a_gateway_that_batches_does() {
        let (mut delay, mut latest) = steady(0);
        let batch = |minute: i64| (1..=60).map(move |n| (minute * 60_000 + n * 1_000, (minute + 1) * 60_000));
        observe(&mut delay, &mut latest, batch(1));
        assert!(delay.bound() < Some(Duration::seconds(3)));
        observe(&mut delay, &mut latest, batch(2));
        assert!(delay.bound() > Some(Duration::seconds(60)));
    }

    #[test]
    fn the_offset_follows_a_step_of_either_clock() {
        let (mut delay, mut latest) = steady(0);
        observe(&mut delay, &mut latest, (60..64).map(|n| (n * 1_000, n * 1_000 + 600_000)));
        assert_eq!(delay.bound(), Some(Duration(600_310)));
    }

    #[test]
    fn one_reading_from_the_future_changes_nothing() {
        let (mut delay, mut latest) = steady(0);
        assert_eq!(observe(&mut delay, &mut latest, [(200_000, 60_000)]), Timeliness::Ahead);
        assert_eq!(observe(&mut delay, &mut latest, [(61_000, 61_000)]), Timeliness::InTime);
        assert_eq!(delay.bound(), Some(Duration(310)));
    }
}
