//! What the logs must keep, and their columns must hold, for the instances that could use them.

use eventloom_planner::Standing;

use crate::adaptation::candidates::{impose_former_needs, impose_needs};
use crate::context::Context;

/// Lets the logs keep less where instances have let go of their services. What an instance needs is added at once.
pub(crate) fn review_retention(cx: &mut Context) {
    cx.sources.share_log_budget(cx.settings.log_budget);
    for id in cx.usage.take_released() {
        let source = &mut cx.sources[id];
        source.forget_needs();
        for watcher in cx.usage.watchers(id) {
            impose_needs(&cx.instances[*watcher], id, source);
        }
        for reader in cx.usage.readers(id) {
            impose_former_needs(&cx.instances[*reader], id, source);
        }
        if cx.catalog.standing(id) == Standing::Removed && !cx.usage.is_read_or_remembered(id) {
            source.clear_log();
        }
    }
}
