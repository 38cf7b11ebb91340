//! Which services' readings an instance is handed, as its plans come and go.

use std::collections::BTreeSet;

use eventloom_model::ServiceId;

use super::watermark::apply_holds;
use crate::context::Context;

pub(crate) fn start_reading(cx: &mut Context, id: usize, services: &[ServiceId]) {
    if cx.instances[id].is_dormant {
        return;
    }
    cx.usage.add_reader(id, services);
    if cx.is_live() {
        let sources = services.iter().map(|service| &cx.sources[*service]);
        if let Some((latest, heard)) = sources.map(|source| (source.latest(), source.health().heard)).max() {
            cx.instances[id].clock.observe(latest, heard);
        }
        cx.await_progress(id, services);
        cx.usage.reroute(cx.instances[id].sources());
        apply_holds(cx, id);
    }
}

/// Takes the instance off the readers of those of these services that none of its epochs has.
pub(crate) fn stop_reading(cx: &mut Context, id: usize, mut services: BTreeSet<ServiceId>) {
    cx.usage.reroute(cx.instances[id].sources());
    let epochs = &cx.instances[id].epochs;
    services.retain(|service| epochs.iter().all(|epoch| !epoch.reads(*service)));
    for service in services {
        cx.usage.remove_reader(id, service);
    }
}

/// Drops the plans that no late reading can reach any more.
#[inline]
pub(super) fn forget_epochs(cx: &mut Context, id: usize) {
    let oldest = cx.instances[id].watermark - cx.instances[id].horizon;
    while cx.instances[id].active > 0 && cx.instances[id].epochs[1].from <= oldest {
        drop_oldest_epoch(cx, id);
    }
}

pub(crate) fn drop_oldest_epoch(cx: &mut Context, id: usize) {
    let instance = &mut cx.instances[id];
    instance.active = instance.active.saturating_sub(1);
    let Some(gone) = instance.epochs.pop_front() else { return };
    if gone.from < instance.edited {
        gone.sources.iter().for_each(|service| cx.usage.release(*service));
    }
    stop_reading(cx, id, gone.sources.into_iter().collect());
}
