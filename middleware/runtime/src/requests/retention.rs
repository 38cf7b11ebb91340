//! What the logs must keep, and their columns must hold, for the instances that could use them.

use eventloom_engine::Lookback;
use eventloom_model::ServiceId;
use eventloom_planner::Standing;

use super::RequestManager;
use crate::context::Context;
use crate::sources::log::{LEAST_SHARE, Retention};

/// Sets what each log keeps, and what each column must hold, from the instances that could use it.
pub(crate) fn review_retention(cx: &mut Context, manager: &mut RequestManager) {
    manager.columns = cx.catalog.services().map(|(_, service)| service.observed().len().max(1)).sum();
    let least = Retention { most: log_share(cx, manager), ..Retention::least(&cx.settings) };
    let (ids, mut recalled) = (cx.all_instances(), vec![false; cx.sources.len()]);
    let former = ids.iter().flat_map(|id| &cx.instances[*id].former);
    former.for_each(|feed| recalled[feed.service.index()] = true);
    for (id, recalled) in cx.sources.ids().zip(recalled) {
        cx.sources[id].reset_needs(least);
        if cx.catalog.standing(id) == Standing::Removed && cx.usage.readers(id).is_empty() && !recalled {
            cx.sources[id].clear_log();
        }
    }
    cx.usage.mark_changed();
    manager.ended.forget_before(cx.event_time() - least.lateness);
    manager.signals = 0;
    let followers = cx.requests.values().filter(|running| running.request.names_a_stream());
    manager.youngest_follower = followers.map(|running| running.seniority).max().unwrap_or_default();
    retain_for(cx, manager, &ids);
}

/// The same, when simple services were added, and instances have started or have gained candidates.
pub(super) fn extend_retention(
    cx: &mut Context,
    manager: &mut RequestManager,
    added: &[ServiceId],
    started: &[usize],
    kept: &[usize],
) {
    let most = log_share(cx, manager);
    let services = added.iter().filter_map(|id| cx.catalog.entry(*id).service.as_ref());
    manager.columns += services.map(|service| service.observed().len()).sum::<usize>();
    if log_share(cx, manager) != most {
        return review_retention(cx, manager);
    }
    cx.usage.mark_changed();
    for id in added {
        cx.sources[*id].reset_needs(Retention { most, ..Retention::least(&cx.settings) });
    }
    retain_for(cx, manager, started);
    keep_for(cx, kept);
}

/// In readings for each column. It falls in steps of at most 3%, so that few new services change all logs.
fn log_share(cx: &Context, manager: &RequestManager) -> usize {
    let columns = manager.columns.max(1);
    let step = 1 << columns.ilog2().saturating_sub(5);
    (cx.settings.log_budget / columns.next_multiple_of(step)).max(LEAST_SHARE)
}

/// Adds what these instances need. For a new request that is enough, and spares a look at all the others.
pub(super) fn retain_for(cx: &mut Context, manager: &mut RequestManager, ids: &[usize]) {
    manager.signals += ids.iter().map(|id| cx.instances[*id].plan.brief.breadth()).sum::<usize>();
    cx.usage.mark_changed();
    keep_for(cx, ids);
}

fn keep_for(cx: &mut Context, ids: &[usize]) {
    for instance in ids.iter().map(|id| &cx.instances[*id]) {
        let needed = Lookback { time: instance.lookback.time + instance.silence, ..instance.lookback };
        for service in &instance.candidates {
            cx.sources[*service].need(needed);
        }
        for &(service, column, numbers) in &instance.columns {
            cx.sources[service].need_column(column, numbers);
        }
    }
}
