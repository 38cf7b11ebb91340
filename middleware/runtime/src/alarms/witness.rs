//! Checks that the sensors were working during the quiet period of a `clear after`.
//!
//! A failure is detected only after the silence limit, and `clear after` may be shorter than that. So a source whose
//! reading is overdue at the deadline postpones the clearing. A failed source does so only if the pattern could not
//! match without it.

use eventloom_model::{Duration, Timestamp};
use eventloom_planner::Coverage;

use crate::context::Context;

/// When the instance will have observed its sources for `quiet` after `since`. `Timestamp::MAX` if that depends on a
/// reading that has not come.
pub(super) fn quiet_until(cx: &Context, id: usize, mut since: Timestamp, quiet: Duration) -> Timestamp {
    let instance = &cx.instances[id];
    loop {
        let deadline = since + quiet;
        if deadline > instance.watermark {
            return deadline;
        }
        let epoch = &instance.epochs[instance.epoch_at(deadline)];
        // Those that had failed at the deadline, and when the first of them was back.
        let (mut until, mut failed, mut first_back) = (deadline, Vec::new(), Timestamp::MAX);
        for &service in &epoch.sources {
            let source = &cx.sources[service];
            let columns = || source.log().columns.iter();
            let before = columns().map(|column| column.last_before(deadline.next())).max();
            let Some((period, before)) = source.health().period.zip(before) else { continue };
            if before + period > deadline {
                continue;
            }
            let later = columns().filter_map(|column| column.first_from(deadline.next()));
            let back = later.map(|(time, _)| *time).min().unwrap_or(Timestamp::MAX);
            let is_undecided = back == Timestamp::MAX
                && cx.catalog.can_serve(service, None)
                && !cx.catalog.entry(service).faulty.contains(&true);
            if is_undecided || source.health().limit().is_none_or(|limit| back <= before + limit) {
                until = until.max(back);
            } else {
                failed.push(service);
                first_back = first_back.min(back);
            }
        }
        if failed.is_empty() || Coverage::without(&failed, &epoch.circuit) != Coverage::None {
            return until;
        }
        if first_back == Timestamp::MAX {
            return first_back;
        }
        since = first_back;
    }
}
