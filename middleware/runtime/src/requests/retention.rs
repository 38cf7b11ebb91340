//! Sets log retention and column types from the needs of the instances that could use each service.

use eventloom_planner::Standing;

use crate::adaptation::candidates::{impose_former_needs, impose_needs};
use crate::context::Context;

/// Shortens the retention of logs that instances have stopped using. New needs are added at once, not here.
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
