//! Whether a quiet stretch was seen to be quiet.
//!
//! A death shows only after the silence limit, and `clear after` may be shorter than that. So a source
//! that owes a reading at the deadline puts it off.

use eventloom_model::{Duration, Timestamp};

use crate::context::Context;

/// When the instance will have watched for `quiet` after `since`. `Timestamp::MAX` if that
/// depends on a reading that has not come.
pub(super) fn quiet_until(cx: &Context, id: usize, mut since: Timestamp, quiet: Duration) -> Timestamp {
    let instance = &cx.instances[id];
    'afresh: loop {
        let deadline = since + quiet;
        if deadline > instance.watermark {
            return deadline;
        }
        let epoch = instance.epoch_at(deadline);
        let mut until = deadline;
        for source in instance.epochs[epoch].sources.iter().map(|service| &cx.sources[*service]) {
            let columns = || source.log().columns.iter();
            let before = columns().map(|column| column.last_before(deadline.next())).max();
            let Some((period, before)) = source.health().period.zip(before) else { continue };
            if before + period > deadline {
                continue;
            }
            let later = columns().filter_map(|column| column.between(deadline.next()..Timestamp::MAX).next());
            let Some(back) = later.map(|(time, _)| *time).min() else { return Timestamp::MAX };
            if source.health().limit().is_some_and(|limit| back > before + limit) {
                since = back;
                continue 'afresh;
            }
            until = until.max(back);
        }
        return until;
    }
}
