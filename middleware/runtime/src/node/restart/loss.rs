//! Resumes after a warm-up that lacked readings, because retention had dropped them.
//!
//! An incomplete window could show a false absence or sum. So an instance emits no match until its windows are complete
//! again, and reports the gap.

use std::collections::BTreeMap;

use eventloom_model::{ServiceId, Timestamp};

use super::Restart;
use crate::evaluation::readers::drop_oldest_epoch;
use crate::instances::at_key;
use crate::output::NoticeKind;

/// Which of a partition's readings are gone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    /// Only those that the checkpoints have counted.
    Evaluated,
    /// Also some that no node has seen. None of them is later than this.
    Unseen(Timestamp),
}

impl Restart {
    /// Records the readings lost, by partition. Call it after [`Self::end_log`].
    pub fn lose(&mut self, losses: &BTreeMap<u16, Loss>) {
        let node = &mut self.node;
        for id in node.cx.all_instances() {
            if node.cx.instances[id].is_dormant {
                continue;
            }
            let epoch = node.cx.instances[id].last_epoch();
            let whole_since = |service: &ServiceId| {
                let source = &node.cx.sources[*service];
                let unseen = match losses.get(&source.partition())? {
                    Loss::Evaluated => Timestamp::MIN,
                    Loss::Unseen(latest) => latest.next(),
                };
                Some(source.log().whole_since(epoch.lookback.readings).max(unseen))
            };
            let owed = self
                .checkpoints
                .get(&id)
                .map_or(Timestamp::MIN, |(stored, _)| stored.committed_watermark)
                .next();
            let whole = epoch.sources.iter().filter_map(whole_since).max();
            let Some(whole) =
                whole.filter(|whole| *whole > epoch.lookback.since(owed).max(Timestamp::MIN.next()))
            else {
                continue;
            };
            let (from, lasts) = (whole + epoch.lookback.time, epoch.lookback.landmark < whole);
            (0..node.cx.instances[id].epoch_at(from)).for_each(|_| drop_oldest_epoch(&mut node.cx, id));
            let instance = &mut node.cx.instances[id];
            // This is stored with its checkpoint, and so applies for its next holder too.
            instance.edited = instance.edited.max(from);
            instance.epochs[0].from = instance.epochs[0].from.max(from);
            let at = at_key(&instance.key);
            let more = if lasts {
                ", and a window that starts at a fixed time continues without those readings"
            } else {
                ""
            };
            let detail = format!(
                "retention has dropped readings that the request needs{at}: matches before {from} may be \
                 missing{more}"
            );
            let request = instance.request.clone();
            node.cx.notify(NoticeKind::Gap, request, detail);
        }
    }
}
