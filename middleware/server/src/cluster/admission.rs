//! Handing one entry's readings to a worker's node, and collecting its verdicts on them.

use eventloom_model::{ServiceId, Timestamp};
use eventloom_runtime::{Door, Fate, Node, Rejection, Verdict};

use super::verdicts::Address;
use super::warm_up::Row;
use crate::Tally;
use crate::worker::Core;

/// Passes readings to the node, and returns the verdict on each that was not simply accepted. None can be refused any
/// more.
pub(super) fn admit(
    core: &mut Core,
    now: Timestamp,
    rows: Vec<Row>,
    tally: &mut Tally,
) -> Vec<(Address, Verdict)> {
    // The gate gives back only those that it does not defer.
    let mut verdicts: Vec<_> = rows.iter().map(|(.., address)| (*address, Verdict::Deferred)).collect();
    let rows = rows.into_iter().enumerate().map(|(index, (id, reading, _))| (id, reading, index)).collect();
    let (taken, ..) = core.pass_gate(now, rows, Door { is_stored: true, ..Door::default() });
    let node = core.node_mut();
    node.begin_batch();
    for (id, reading, index) in taken {
        let (fate, verdict) = Verdict::decide(node, now, id, reading);
        // The gateway has already reported text in place of a number.
        if (node.speaks_for(id) && !fate.is_word()) || is_late_only_here(node, id, &fate) {
            tally.count(&fate, || node.catalog().entry(id).id.to_string());
        }
        verdicts[index].1 = verdict;
    }
    verdicts.retain(|(_, verdict)| *verdict != Verdict::Accepted);
    verdicts
}

/// Whether a reading is too late for this node's instances, but not for its own service. The worker that is responsible
/// for the service may then have accepted it, and would report nothing.
fn is_late_only_here(node: &Node, id: ServiceId, fate: &Fate) -> bool {
    let Fate::SetAside(why) = fate else { return false };
    let Rejection::TooLate { time, limit } = **why else { return false };
    node.status().last_reading(id).is_none_or(|latest| time >= latest - limit)
}
