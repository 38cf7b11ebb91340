//! Pre-filters: they keep from a condition's operator the readings that cannot matter to it.
//!
//! Each condition has its own, so one request's needs never cost another its saving, and a filter
//! is opened, shared, spoiled and closed with its operator.

mod ledger;
mod screen;
mod stack;

use eventloom_model::{Reading, ServiceId, Timestamp};

pub(crate) use ledger::Ledger;
pub use ledger::Prefiltered;
pub(crate) use screen::Screen;
use screen::Verdict;

use crate::graph::Engine;
use crate::operators::Operator;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Prefilter {
    Off,
    /// Never changes or delays a match.
    #[default]
    Exact,
    /// Judges a condition that must hold for a time by one reading in each half of that time. It
    /// can miss matches, but invents none.
    Sampled,
}

impl Prefilter {
    pub const ALL: [Self; 3] = [Self::Off, Self::Exact, Self::Sampled];

    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Exact => "exact",
            Self::Sampled => "sampled",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|prefilter| prefilter.name() == name)
    }
}

impl Engine {
    /// Starts the count of [`Prefiltered::in_batch`] anew.
    pub fn begin_batch(&mut self) {
        self.ledger.begin_batch();
    }

    pub fn prefiltered(&self) -> Prefiltered {
        if self.prefilter == Prefilter::Off { Prefiltered::default() } else { self.ledger.counts() }
    }

    /// The service's part of [`Prefiltered::dropped`].
    pub fn prefiltered_of(&self, service: ServiceId) -> u64 {
        if self.prefilter == Prefilter::Off { 0 } else { self.ledger.dropped_of(service) }
    }

    /// Whether the reading should be passed to the operator now.
    pub(crate) fn admits(&mut self, id: usize, service: ServiceId, reading: &Reading) -> bool {
        let vertex = &mut self.vertices[id];
        let Some(screen) = vertex.screen.as_mut().filter(|_| !vertex.spoiled) else { return true };
        match screen.judge(service, reading, &mut self.ledger) {
            Verdict::Dropped => return false,
            Verdict::Stacked { until } => {
                self.wake(id, until);
                return false;
            }
            Verdict::Passed => {}
            Verdict::PassedWithStack => self.hand_over(id),
            Verdict::Late => self.spoil(id, reading.time),
        }
        true
    }

    /// Gives the operator its stack, if it needs that to close the instants up to `until`.
    /// Otherwise says when it will.
    pub(crate) fn unstack(&mut self, id: usize, until: Timestamp) -> Timestamp {
        let vertex = &mut self.vertices[id];
        let Some(screen) = &mut vertex.screen else { return Timestamp::MAX };
        // An operator that has woken for a lapse could not take an older stack.
        if screen.timer().min(vertex.operator.timer()) > until || !screen.give_way() {
            return screen.timer();
        }
        self.hand_over(id);
        Timestamp::MAX
    }

    fn hand_over(&mut self, id: usize) {
        let vertex = &mut self.vertices[id];
        let (Some(screen), Operator::Inlet(inlet), Some(service)) =
            (&mut vertex.screen, &mut vertex.operator, vertex.service)
        else {
            return;
        };
        screen.release(&mut self.ledger, |time, value| {
            inlet.take_held(service, time, value, &mut self.yielded)
        });
        self.publish(id);
    }
}
