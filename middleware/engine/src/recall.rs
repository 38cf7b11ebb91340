//! How much of the past a pattern depends on, and so what a log must keep and a restart must read.

use eventloom_model::{
    Condition, Duration, Expr, Extent, Feature, Feed, Lifetime, Pattern, Reading, ServiceId, Signal,
    Timestamp, Window,
};

use crate::presence::Marker;

/// What the engine asks of the log when it opens a circuit: all up to the present.
#[derive(Debug)]
pub enum Wanted<'a> {
    /// Each reading is to hold just the feed's value, converted.
    Values(&'a Feed, Need),
    /// The same for a further member of a combined signal: from its last reading before this time on, with its lifetime.
    Current(&'a Feed, Timestamp),
    /// A complex service's matches that end at this time or later.
    Matches(ServiceId, Timestamp),
}

impl Wanted<'_> {
    pub fn service(&self) -> ServiceId {
        match self {
            Self::Values(feed, _) | Self::Current(feed, _) => feed.service,
            Self::Matches(service, _) => *service,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub since: Timestamp,
    /// The number of extra readings needed before that.
    pub earlier: usize,
    /// Go back further, to where the service began a block of this many readings.
    pub block: Option<u32>,
    /// Whether it matters when the signal loses its value, and when it has no live service.
    pub lapses: bool,
    pub silence: bool,
    /// Whether the signal is a counter, whose rises need baselines.
    pub baselines: bool,
}

#[derive(Debug, Default)]
pub struct Recalled {
    /// Oldest first.
    pub readings: Vec<(ServiceId, Reading)>,
    /// Whether some came from another service than the one asked for. What is built on such a past
    /// is not shared with other requests.
    pub pieced: bool,
    /// How many the feed has had before these.
    pub before: u64,
    /// Where lapses matter: that of the feed's service, and of the others among the readings.
    pub lifetime: Option<Lifetime>,
    pub other_lifetimes: Vec<(ServiceId, Option<Lifetime>)>,
    /// Sorted.
    pub markers: Vec<(Timestamp, Marker)>,
}

/// The past that a match ending at any one instant can depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lookback {
    pub time: Duration,
    /// The number of extra readings needed before that.
    pub readings: usize,
    /// And all since this stated time.
    pub landmark: Timestamp,
}

impl Lookback {
    pub const NONE: Self = Self { time: Duration::ZERO, readings: 0, landmark: Timestamp::MAX };

    pub fn of(pattern: &Pattern) -> Self {
        match pattern {
            Pattern::Condition(condition) => {
                let read = condition.signals().into_iter().filter_map(|signal| match &signal.feature {
                    Feature::Matches { pattern, .. } => Some(Self::of(pattern)),
                    _ => None,
                });
                let (own, inner) = (Self::of_condition(condition), read.fold(Self::NONE, Self::with));
                let landmark =
                    if own.landmark == Timestamp::MAX { own.landmark } else { own.landmark - inner.time };
                Self { time: own.time + inner.time, landmark, ..own }.with(inner)
            }
            Pattern::Operation(operation) => {
                let inner =
                    operation.operands.iter().map(|o| Self::of(&o.pattern)).fold(Self::NONE, Self::with);
                let own = if operation.joins() { operation.within } else { operation.trailing() };
                Self { time: inner.time + own.unwrap_or_default(), ..inner }
            }
        }
    }

    /// How far before the start of a match its readings can lie, as those of a sliding window do.
    pub fn before_start(pattern: &Pattern) -> Self {
        let of_one = |condition: &Condition| {
            let whole = Self::of(&Pattern::Condition(condition.clone()));
            let less = |inside: Duration| Duration(whole.time.0 - inside.0);
            // A window that closes, and a `for`, lie within the match.
            match condition.closing_window() {
                Some(window) => {
                    let own = Self::of_condition(condition);
                    let readings = own.readings.saturating_sub(if let Window::Blocks(size) = window {
                        size as usize
                    } else {
                        0
                    });
                    Self { time: less(own.time), readings, ..Self::NONE }
                }
                None => Self { time: less(condition.hold.unwrap_or_default()), ..whole },
            }
        };
        pattern.conditions().into_iter().map(of_one).fold(Self::NONE, Self::with)
    }

    fn of_condition(condition: &Condition) -> Self {
        let (signals, has_current_values) = (condition.signals(), condition.expr.reads_current_values());
        let is_sensor = |signal: &&Signal| !matches!(signal.feature, Feature::Matches { .. });
        // A `for` goes on while any of its signals has a value, however old.
        let is_pooled_hold = condition.hold.is_some() && signals.len() > 1 && signals.iter().all(is_sensor);
        let mut lookback = Self { readings: usize::from(has_current_values || is_pooled_hold), ..Self::NONE };
        condition.expr.visit(&mut |term| {
            let mut own = Self::NONE;
            match term.window() {
                Some(Window::Last(count) | Window::Blocks(count)) => own.readings = count as usize,
                Some(Window::Since(landmark)) => own.landmark = landmark,
                window => own.time = window.and_then(Window::longest).unwrap_or_default(),
            }
            match term {
                Expr::Prev(_, back) => own.readings = *back as usize + usize::from(has_current_values),
                // A pair takes the other signal's value from before the window, and a rise the counter's.
                Expr::Aggregate(one) => {
                    own.readings += usize::from(one.function.is_paired() || one.function.reads_rises())
                }
                // One step more: the window that closed last, and the answer before this one.
                Expr::Query(query) => query.windows.iter().for_each(|window| match window.extent {
                    Extent::Hopping { range, step } => own.time = own.time.max(range + step),
                    Extent::Sliding(range) => own.time = own.time.max(range + Duration(1)),
                    Extent::Rows { size, step } => own.readings = own.readings.max((size + step) as usize),
                }),
                _ => {}
            }
            lookback = lookback.with(own);
        });
        // A test between readings depends on the result of the one before it.
        let more = condition.hold.unwrap_or_default() + condition.test_interval().unwrap_or_default();
        Self { time: lookback.time + more, ..lookback }
    }

    /// A lookback that covers both.
    pub fn with(self, other: Self) -> Self {
        Self {
            time: self.time.max(other.time),
            readings: self.readings.max(other.readings),
            landmark: self.landmark.min(other.landmark),
        }
    }

    /// The oldest time that matters to a match ending at `end`.
    #[inline]
    pub fn since(self, end: Timestamp) -> Timestamp {
        (end - self.time).min(self.landmark)
    }
}

impl Need {
    /// What a condition needs to give all its events that end at `from` or later.
    pub(crate) fn of(condition: &Condition, from: Timestamp) -> Self {
        let lookback = Lookback::of_condition(condition);
        let (since, earlier, block) = match condition.closing_window() {
            Some(Window::Blocks(size)) => (from, 0, Some(size)),
            _ => (lookback.since(from), lookback.readings, None),
        };
        let baselines =
            condition.expr.has(|node| matches!(node, Expr::Aggregate(one) if one.function.reads_rises()));
        Self { since, earlier, block, lapses: condition.sees_lapses(), silence: false, baselines }
    }

    /// The same for one of the condition's signals.
    pub(crate) fn of_signal(self, condition: &Condition, signal: &Signal) -> Self {
        Self {
            silence: condition.expr.has(|node| matches!(node, Expr::Silent(own) if own == signal)),
            ..self
        }
    }
}
