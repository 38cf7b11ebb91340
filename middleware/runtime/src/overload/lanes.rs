//! Which instances run apart from the shared operators, since their request sheds or lags.

use std::collections::BTreeMap;

use eventloom_engine::Lane;
use eventloom_model::{Name, ServiceId};

use super::measure::{Measure, Target};
use super::policy::{Policies, Wish, streams_of};
use eventloom_model::Timestamp;

use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::instances::sensitivity::needs_whole_past;

/// Marks a lane that is never closed. It only keeps later requests from sharing the gaps of a stream that is shed for all.
const THINNED: u32 = 1 << 31;

fn can_close(lane: Lane) -> bool {
    lane != Lane::SHARED && lane.0 & THINNED == 0
}

/// A request lags on the streams that cannot be deferred for its sake.
pub(super) fn review_lags<'a>(
    cx: &mut Context,
    policies: &mut Policies,
    wishes: impl Iterator<Item = (&'a Name, &'a Wish)>,
) {
    let mut former = std::mem::take(&mut cx.lags);
    for (name, wish) in wishes {
        let mut lag = former.remove(wish.lane).unwrap_or_default();
        let mut streams: BTreeMap<ServiceId, bool> = lag.behind.keys().map(|id| (*id, false)).collect();
        (lag.request, lag.priority, lag.patience, lag.rate) =
            (name.clone(), wish.priority, wish.patience, None);
        if let Some(escalation) = &wish.escalation {
            for id in streams_of(cx, &Target::Request(name.clone())) {
                let policy = &policies.streams[id.index()].policy;
                let lags = match escalation.measure {
                    _ if escalation.is_automatic => policy.priority > wish.priority,
                    Measure::Defer { rate, .. } => {
                        lag.rate = rate;
                        policy.order.is_none()
                    }
                    _ => false,
                };
                streams.extend(lags.then_some((id, true)));
            }
        }
        for (id, may_begin) in &streams {
            policies.streams[id.index()].lagging.push((wish.lane, *may_begin));
            policies.treated.insert(*id);
        }
        if !streams.is_empty() {
            cx.lags.insert(wish.lane, lag);
        }
    }
}

pub(super) fn assign_lane(
    cx: &mut Context,
    evaluator: &mut Evaluator,
    policies: &Policies,
    id: usize,
    wish: &Wish,
) {
    let instance = &cx.instances[id];
    let streams = || instance.last_epoch().sources.iter().map(|id| &policies.streams[id.index()]);
    let lane = if wish.shedder.is_some() || cx.lags.get(wish.lane).is_some() {
        wish.lane
    } else if !streams().any(|one| one.valves.first().is_some_and(|valve| valve.lane == Lane::SHARED)) {
        Lane::SHARED
    } else if needs_whole_past(instance) {
        Lane(THINNED | wish.lane.0)
    } else {
        Lane(THINNED)
    };
    if lane != instance.lane {
        let has_company = streams().any(|one| one.policy.requests > 1);
        change_lane(cx, evaluator, id, lane, has_company);
    }
}

/// Moves an instance to another lane. Reopening a circuit re-evaluates its windows, so the operators are kept if
/// possible.
fn change_lane(cx: &mut Context, evaluator: &mut Evaluator, id: usize, lane: Lane, has_company: bool) {
    let instance = &mut cx.instances[id];
    let former = std::mem::replace(&mut instance.lane, lane);
    let Some(outlet) = &instance.outlet else { return };
    let keeps_operators = match (can_close(former), can_close(lane)) {
        (_, true) => !cx.lags.is_lagging(lane) && evaluator.engine_mut().move_to_lane(outlet, lane),
        (true, false) => !has_company,
        (false, false) => {
            evaluator.engine_mut().stop_sharing(outlet);
            true
        }
    };
    if !keeps_operators {
        evaluator.catch_up(cx, id, Timestamp::MAX);
        cx.instances[id].reopen_at(Timestamp::MIN);
        cx.make_ready(id);
    }
}
