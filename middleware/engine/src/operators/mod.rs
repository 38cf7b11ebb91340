//! The operators. Each takes the events of one instant, at most one for each operand and in the
//! order of the operands, and yields the match that ends then and starts last.

mod absence;
mod correlated;
mod effort;
mod filter;
mod inlet;
mod median;
pub(crate) mod query;
mod quorum;
mod relay;
mod sequence;
mod translated;

use std::sync::Arc;

pub(crate) use absence::Absence;
pub(crate) use correlated::Correlated;
pub(crate) use effort::{Effort, Tries};
use eventloom_model::{Duration, Timestamp};
pub(crate) use filter::Filter;
pub(crate) use inlet::{Delivered, Inlet, Tap};
pub(crate) use median::Median;
pub(crate) use query::Querying;
pub(crate) use quorum::Quorum;
pub(crate) use relay::Relay;
pub(crate) use sequence::{Sequence, Steps};
pub(crate) use translated::{Joining, Testing, Translated, Waiting, Work};

use crate::detector::Detector;
use crate::event::{Arrival, Event, Renames, Trace, Words};

pub(crate) enum Operator {
    Inlet(Inlet),
    /// A condition on several signals or on current values. Each signal has a tap of its own.
    Pool(Box<Detector>),
    Median(Median),
    Relay(Box<Relay>),
    Query(Box<Querying>),
    Quorum(Quorum),
    Sequence(Sequence),
    Correlated(Box<Correlated>),
    Absence(Absence),
    Translated(Box<Translated>),
    /// Another request's matches, cut down to our window and given our labels.
    Reuse {
        span: Duration,
        renames: Renames,
    },
    /// Where a request collects its matches. The number is the caller's.
    Outlet(usize),
    /// A free place in the graph.
    Vacant,
}

impl Operator {
    /// When it next fires if no event comes.
    #[inline]
    pub fn timer(&self) -> Timestamp {
        match self {
            Self::Inlet(inlet) => inlet.timer(),
            Self::Pool(detector) => detector.timer(),
            Self::Relay(relay) => relay.detector.timer(),
            Self::Query(query) => query.timer(),
            Self::Absence(absence) => absence.timer(),
            Self::Translated(translated) => translated.timer(),
            _ => Timestamp::MAX,
        }
    }

    /// Takes the instant `now`, leaving `arrivals` empty.
    #[inline]
    pub fn step(&mut self, now: Timestamp, arrivals: &mut Vec<Arrival>, words: &Words, out: &mut Vec<Event>) {
        if arrivals.len() > 1 {
            arrivals.sort_by_key(|arrival| arrival.port);
            let takes_all = matches!(self, Self::Pool(_) | Self::Median(_) | Self::Relay(_) | Self::Query(_))
                || matches!(self, Self::Translated(one) if one.takes_readings());
            if !takes_all && !matches!(arrivals[0].event.trace, Trace::Row(_)) {
                keep_latest_starts(arrivals);
            }
        }
        match self {
            Self::Inlet(inlet) => inlet.fire(now, out),
            Self::Pool(detector) => detector.take_instant(now, arrivals, out),
            Self::Median(median) => median.step(now, arrivals, out),
            Self::Relay(relay) => relay.step(now, arrivals, words, out),
            Self::Query(query) => query.step(now, arrivals, words, out),
            Self::Quorum(quorum) => out.extend(quorum.step(now, arrivals)),
            Self::Sequence(sequence) => out.extend(sequence.step(now, arrivals)),
            Self::Correlated(correlated) => out.extend(correlated.step(now, arrivals)),
            Self::Absence(absence) => out.extend(absence.step(now, arrivals)),
            Self::Translated(translated) => translated.step(now, arrivals, out),
            Self::Reuse { span, renames } => {
                let fitting =
                    arrivals.drain(..).map(|arrival| arrival.event).filter(|e| e.end - e.start <= *span);
                out.extend(
                    fitting
                        .map(|e| Event { trace: Trace::Renamed(Arc::new((renames.clone(), e.trace))), ..e }),
                );
            }
            Self::Outlet(_) => out.extend(arrivals.drain(..).map(|arrival| arrival.event)),
            Self::Vacant => {}
        }
        arrivals.clear();
    }
}

/// Of one operand's events at one instant, the one that starts last counts, and of those the last to come.
fn keep_latest_starts(arrivals: &mut Vec<Arrival>) {
    arrivals.dedup_by(|later, kept| {
        if later.port == kept.port && later.event.start >= kept.event.start {
            std::mem::swap(later, kept);
        }
        later.port == kept.port
    });
}
