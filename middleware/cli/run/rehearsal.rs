//! `run --arrival-order`: the rows in the order of their files, through the live path.

use std::io;

use eventloom_model::{QualityUpdate, Reading, ServiceId, Timestamp};
use eventloom_runtime::Node;
use eventloom_server::Tally;

use super::transcript::Transcript;

/// Feeds the rows one by one. Each arrives at the latest timestamp seen so far, so an out-of-order row is late.
pub fn rehearse(
    node: &mut Node,
    rows: Vec<(ServiceId, Reading)>,
    updates: impl Iterator<Item = (Timestamp, ServiceId, QualityUpdate)>,
    (events, transcript): (&mut Tally, &mut Transcript),
) -> io::Result<()> {
    let (mut updates, mut previous) = (updates.peekable(), Timestamp::MIN);
    for (service, reading) in rows {
        let (time, now) = (reading.time, node.now().max(reading.time));
        // The rows of one instant come in one call.
        if std::mem::replace(&mut previous, time) != time {
            node.handle_time(node.now());
        }
        while let Some((when, service, update)) = updates.next_if(|(when, ..)| *when <= now) {
            node.handle_update(when, service, update);
        }
        let fate = node.handle_reading(now, service, reading);
        events.count(&fate, || format!("{} at {time}", node.catalog().entry(service).id));
        transcript.take(node)?;
    }
    node.finish();
    updates.for_each(|(when, service, update)| node.handle_update(when, service, update));
    node.finish();
    Ok(())
}
