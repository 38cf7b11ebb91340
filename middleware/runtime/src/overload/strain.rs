//! What overload control costs in quality: shedding lowers completeness, and deferral adds to latency.

use std::collections::BTreeSet;

use eventloom_engine::Lane;
use eventloom_model::ServiceId;

use super::backlog::Backlog;
use super::policy::Policies;
use crate::adaptation::bounds::update_state;
use crate::context::Context;
use crate::instances::Strain;

/// A share that moves by less is not worth a review of any plan.
const NOTICEABLE: f64 = 0.005;

/// Updates what overload control costs each instance in quality. `strained` are the instances that are affected.
pub(super) fn review_strain(
    cx: &mut Context,
    backlog: &Backlog,
    policies: &mut Policies,
    strained: &mut BTreeSet<usize>,
) {
    let mut instances = std::mem::take(strained);
    instances.extend(cx.awaited.streams().flat_map(|id| cx.usage.readers(id)));
    for &id in &policies.treated {
        let lost = 1.0 - kept(policies, id, Lane::SHARED);
        let (stream, before) = (&policies.streams[id.index()], cx.sources[id].shed());
        let is_relieved = !stream.valves.is_empty() || !stream.lagging.is_empty();
        if (lost - before).abs() >= NOTICEABLE || (lost == 0.0) != (before == 0.0) {
            cx.monitor(|monitor| monitor.quality().set_shed(id, lost));
        }
        if is_relieved {
            instances.extend(cx.usage.readers(id));
        }
    }

    for id in instances {
        if cx.instances.get_mut(id).is_none() {
            continue;
        }
        let strain = strain(cx, backlog, policies, id);
        if std::mem::replace(&mut cx.instances[id].strain, strain) != strain {
            update_state(cx, id, cx.present(id), false);
        }
        strained.extend((strain != Strain::default()).then_some(id));
    }

    policies.has_losses = policies.treated.iter().any(|id| cx.sources[*id].shed() > 0.0);
}

fn kept(policies: &Policies, id: ServiceId, lane: Lane) -> f64 {
    let valves = &policies.streams[id.index()].valves;
    valves.binary_search_by_key(&lane, |valve| valve.lane).map_or(1.0, |place| valves[place].kept())
}

fn strain(cx: &Context, backlog: &Backlog, policies: &Policies, id: usize) -> Strain {
    let instance = &cx.instances[id];
    let sources = || instance.last_epoch().sources.iter().copied();
    let own = sources().filter(|_| instance.lane != Lane::SHARED);
    let queues = sources().filter_map(|source| backlog.queue(cx.awaited.queue_of(source)?));
    let lags = sources().filter_map(|source| Some(cx.now - cx.lags.behind(instance.lane, source)?.since));
    Strain {
        lost: 1.0 - own.map(|source| kept(policies, source, instance.lane)).product::<f64>(),
        delay: queues.map(|queue| queue.age(cx.now)).chain(lags).max().unwrap_or_default(),
    }
}
