//! Keeps the matches that an instance emitted before a member was outvoted. They are not withdrawn, as the member may
//! have detected something that the others missed.

use eventloom_model::Timestamp;

use crate::context::Context;
use crate::instances::AlarmRole;
use crate::instances::spans::Span;

/// The ranges from when an instance's former members began to diverge to when they were outvoted.
pub(super) struct Excursions(Vec<Span>);

impl Excursions {
    /// An instance's excursions. There are none for a clearing pattern: a sensor that has failed to see an incident
    /// must not end its alarm.
    pub fn of(cx: &Context, id: usize) -> Self {
        let instance = &cx.instances[id];
        let former = instance.former.iter().filter(|_| instance.alarm_role != Some(AlarmRole::Clears));
        let outvotes = former.flat_map(|feed| &cx.sources[feed.service].adjustments(feed.column).outvotes);
        Self(outvotes.map(|one| one.times.start..=one.decided).collect())
    }

    pub fn contains(&self, end: Timestamp) -> bool {
        self.0.iter().any(|span| span.contains(&end))
    }
}
