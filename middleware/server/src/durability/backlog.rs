//! The stored form of deferred readings.
//!
//! A spilled batch is a document. It is deleted in the same batch that logs its readings and their matches,
//! so a crash can neither lose nor repeat it.

use std::io;

use eventloom_model::Timestamp;
use eventloom_planner::Catalog;
use eventloom_runtime::{Restart, SpilledBatch};
use eventloom_storage::{Fact, unpack};

use super::Shapes;
use super::stored::BACKLOG;
use crate::worker::LocalStore;

pub(crate) fn key(ticket: u64) -> String {
    format!("{ticket:020}")
}

/// Decodes a spilled batch: the queue's number, a space, and the readings. Those of a service that is gone are left
/// out.
pub(crate) fn read(
    ticket: u64,
    text: &str,
    catalog: &Catalog,
    shapes: &mut Shapes,
) -> io::Result<SpilledBatch> {
    let (queue, facts) = text.split_once(' ').unwrap_or_default();
    let queue = queue.parse().map_err(io::Error::other)?;
    let mut spilled_batch = SpilledBatch { ticket, queue, arrival: Timestamp::MIN, readings: Vec::new() };
    unpack(facts, |fact| match fact {
        Fact::Arrival(time) => spilled_batch.arrival = time,
        Fact::Reading(logged) => {
            let id = catalog.find(logged.service).filter(|id| shapes.of(catalog, *id) == logged.shape);
            spilled_batch.readings.extend(id.map(|id| (id, logged.reading.clone())));
        }
        _ => {}
    })?;
    Ok(spilled_batch)
}

pub(super) fn recover(
    storage: &dyn LocalStore,
    restart: &mut Restart,
    shapes: &mut Shapes,
) -> io::Result<()> {
    storage.visit_documents(BACKLOG, &mut |key, text| {
        let spilled_batch = read(key.parse().map_err(io::Error::other)?, text, restart.catalog(), shapes)?;
        restart.spilled_batch(&spilled_batch);
        Ok(())
    })
}
