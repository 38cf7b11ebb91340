//! Mirrors the state of sources and instances that other nodes run.

use std::collections::BTreeSet;

use eventloom_model::{ServiceId, Timestamp};
use eventloom_planner::{Catalog, Plan};

use super::InstanceCheckpoint;
use crate::adaptation::bounds::{complaint, note_stage, note_turn, update_state};
use crate::adaptation::takeover::{Change, take_over};
use crate::adaptation::update_offer;
use crate::clearing::owner;
use crate::context::Context;
use crate::instances::Trigger;
use crate::output::{Cause, StateChange};
use crate::sources::checkpoint::SourceCheckpoint;
use crate::sources::refill::follow_latest;

/// Records the partitions that no worker runs, and returns the state changes that users will see. Their instances are
/// shown as blind. No plan changes, since another plan would not help.
pub(crate) fn follow_unassigned(cx: &mut Context, partitions: BTreeSet<u16>) -> Vec<StateChange> {
    let ids = cx.all_instances().into_iter().filter(|id| owner(&cx.instances[*id].request).is_none());
    let before: Vec<_> = ids.map(|id| (id, cx.shown_state(id))).collect();
    if let Some(share) = &mut cx.assignment {
        share.set_unassigned(partitions);
    }
    let mut changes = Vec::new();
    for (id, before) in before {
        let state = cx.shown_state(id);
        if state != before {
            note_stage(cx, id);
            let (request, key) = (cx.instances[id].request.clone(), cx.instances[id].key.clone());
            changes.push(StateChange {
                request,
                key,
                time: cx.now,
                was: before,
                state,
                detail: complaint(cx, id),
            });
        }
    }
    changes
}

/// Applies another node's checkpoint of a source. Does nothing if the source is monitored here.
pub(crate) fn follow_source(cx: &mut Context, id: ServiceId, stored: SourceCheckpoint) {
    if cx.reads(id) {
        return;
    }
    let view = |catalog: &Catalog| {
        (
            catalog.standing(id),
            catalog.mode(id),
            catalog.entry(id).faulty.clone(),
            Vec::from_iter(catalog.outvoted(id)),
        )
    };
    let before = view(&cx.catalog);
    if let Some(extent) = &stored.extent {
        follow_latest(&mut cx.sources[id], extent.latest, stored.delay);
    }
    // The node that owns the source applies its postdated updates when they are due.
    cx.monitor(|monitor| monitor.restore(id, SourceCheckpoint { postdated: Vec::new(), ..stored }));
    if view(&cx.catalog) != before {
        cx.spread(id, Cause::Quality, true, None);
    }
}

/// Applies another node's checkpoint of an instance. Does nothing if the instance runs here.
pub(crate) fn follow_instance(cx: &mut Context, stored: InstanceCheckpoint) {
    let id = cx.find_instance(&stored.request, &stored.key);
    let Some(id) = id.filter(|id| cx.instances[*id].is_dormant) else { return };
    (cx.instances[id].matches, cx.instances[id].revisions) = (stored.matches, stored.revisions);
    cx.instances[id].withdrawn = stored.withdrawn;
    cx.instances[id].followed_watermark = stored.watermark.map(Box::new);
    let instance = &cx.instances[id];
    let has_moved = cx.sorted_names(&instance.plan.members) != stored.members;
    if !has_moved && instance.last_epoch().number == stored.plan {
        return;
    }
    let cause = stored.turn.as_ref().map_or(Cause::Quality, |turn| turn.cause);
    let plan =
        has_moved.then(|| Plan::of_members(&cx.catalog, &instance.plan.brief, &stored.members)).flatten();
    let (old, started) = (instance.plan.circuit.clone(), (cx.settings.stopwatch)());
    let (trigger, is_new) = (Trigger { cause, from: Timestamp::MIN }, plan.is_some());
    note_stage(cx, id);
    if let Some(plan) = plan {
        take_over(cx, id, trigger, Change { plan, step: None, critical: Vec::new(), started });
    }
    cx.instances[id].epochs[0].number = stored.plan;
    update_state(cx, id, Timestamp::MIN, is_new);
    update_offer(cx, id, trigger, is_new);
    if let Some(turn) = stored.turn {
        // It replaces any plan change that was computed here, as for an edit.
        let turns = &mut cx.instances[id].timeline.turns;
        let mut own = None;
        while let Some(last) = turns.pop_back_if(|last| last.change.number >= turn.number) {
            own = Some(last.old);
        }
        note_turn(cx, id, &turn, own.unwrap_or(Some(old.into())));
    }
}
