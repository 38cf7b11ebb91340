//! The matches that an instance gave before a member was outvoted. They stand, as the member may have seen what the
//! others have not.

use eventloom_model::{Duration, Timestamp};

use crate::context::Context;
use crate::instances::spans::Span;

/// The stretches from where an instance's former members parted to when they were outvoted.
pub(super) struct Excursions {
    /// Each with half of the member's period.
    stretches: Vec<(Span, Duration)>,
}

impl Excursions {
    pub fn of(cx: &Context, id: usize) -> Self {
        let stretches =
            cx.instances[id].former.iter().filter(|feed| cx.sources[feed.service].mark().is_none());
        let stretches = stretches.flat_map(|feed| {
            let source = &cx.sources[feed.service];
            let half = Duration(source.period(feed.column).unwrap_or_default().0 / 2);
            source
                .adjustments(feed.column)
                .outvotes
                .iter()
                .map(move |one| (one.times.start..=one.decided, half))
        });
        Self { stretches: stretches.collect() }
    }

    pub fn contains(&self, end: Timestamp) -> bool {
        self.stretches.iter().any(|(span, _)| span.contains(&end))
    }

    /// The ends of the matches that a stand-in's match would only repeat, by a reading of the same moment.
    pub fn same_moment(&self, end: Timestamp) -> Option<Span> {
        let (_, half) = self
            .stretches
            .iter()
            .find(|(span, half)| (*span.start()..=*span.end() + *half).contains(&end))?;
        Some((end - *half).next()..=end + *half).filter(|near| !near.is_empty())
    }
}
