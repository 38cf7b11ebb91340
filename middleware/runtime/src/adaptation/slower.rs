//! Switches back from a slower stand-in once the member that it replaced has recovered.

use eventloom_model::{Feed, ServiceId};
use eventloom_planner::Mode;

use crate::context::Context;
use crate::sources::pairing::longer_period;

/// The members of an instance that replaced a faster service, which has since recovered.
pub(super) fn slower_stand_ins(cx: &Context, id: usize) -> Vec<ServiceId> {
    let instance = &cx.instances[id];
    let period = |feed: &Feed| cx.sources[feed.service].period(feed.column);
    let is_due_back = |former: &Feed, heir: &Feed| {
        let (source, since) =
            (&cx.sources[former.service], instance.since(|epoch| epoch.reads(heir.service)));
        former.signal == heir.signal
            && period(former).is_some_and(|own| longer_period(Some(own), period(heir)).is_some())
            && cx.catalog.can_deliver(&former.signal, former.service, former.column)
            && (source.was_away(since..=since) || source.is_outvoted_at(former.column, since))
    };
    let heirs = if instance.former.is_empty() { Vec::new() } else { instance.plan.circuit.leading_feeds() };
    let heirs = heirs.into_iter().filter(|heir| {
        cx.catalog.mode(heir.service) != Mode::Pinned && instance.plan.members.contains(&heir.service)
    });
    heirs
        .filter(|heir| instance.former.iter().any(|former| is_due_back(former, heir)))
        .map(|heir| heir.service)
        .collect()
}
