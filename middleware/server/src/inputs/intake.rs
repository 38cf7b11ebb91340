//! Handing routed readings and quality updates to the node.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eventloom_connectors::{Format, IdTemplate, Message, Row, read_updates};
use eventloom_model::{Reading, ServiceId, Timestamp, Timing};
use eventloom_runtime::{Door, Fate};

use crate::caller::Caller;
use crate::cluster::Order;
use crate::{Denied, Driver, Tally, measures};

/// Gives an id to each reading that has neither a time nor an id of its own, so that it is no duplicate of an
/// equal one. The ids count up from a random `first`, and the same `first` gives the same ids again.
pub(super) fn assign_ids(rows: &mut [(ServiceId, Reading, usize)], first: u64) {
    for (number, (_, reading, _)) in (0..).zip(rows) {
        if reading.timing != Timing::Stated && reading.id.is_none() {
            reading.id = NonZeroU64::new(first.wrapping_add(number));
        }
    }
}

impl Driver {
    /// Takes routed readings, each with its line. They are on disk when this returns. Hold the router
    /// from routing them until then.
    pub(crate) fn post_readings(
        self: &Arc<Self>,
        mut rows: Vec<(ServiceId, Reading, usize)>,
        mut cannot_wait: bool,
        tally: &mut Tally,
    ) -> Result<(), Denied> {
        assign_ids(&mut rows, crate::random());
        rows.sort_by_key(|(_, reading, _)| reading.time);
        if let Some(gateway) = self.gateway() {
            return gateway.post_readings(self, rows, cannot_wait, tally);
        }
        while !rows.is_empty() {
            let count = rows.len();
            self.waiting.fetch_add(count, Relaxed);
            let mut leave_line = Some(|| self.waiting.fetch_sub(count, Relaxed) - count);
            let pause = self.commit(|core, now| {
                let waiting = leave_line.take().map_or(0, |leave| leave());
                let rest = rows.split_off(core.node.first_part(&rows));
                let part = std::mem::replace(&mut rows, rest);
                core.admit(now, part, Door { waiting, cannot_wait, is_stored: false }, tally)
            });
            leave_line.map(|leave| leave());
            if let Some(pause) = pause? {
                return Err(Denied::Busy(Duration::from_millis(pause.0 as u64)));
            }
            // A batch that has been begun is not refused while there is room to defer it.
            cannot_wait = true;
        }
        Ok(())
    }

    /// Takes quality updates. With `only`, those for any other service are refused.
    pub fn post_updates(
        self: &Arc<Self>,
        bytes: &[u8],
        format: Option<Format>,
        only: Option<&str>,
    ) -> Result<Tally, Denied> {
        self.post_updates_as(&Caller::local(), bytes, format, only)
    }

    pub(crate) fn post_updates_as(
        self: &Arc<Self>,
        caller: &Caller,
        bytes: &[u8],
        format: Option<Format>,
        only: Option<&str>,
    ) -> Result<Tally, Denied> {
        let router = self.router(caller);
        let (mut tally, mut rows) = (Tally::default(), Vec::new());
        let (template, only) =
            (only.and_then(|id| IdTemplate::parse(id).ok()), only.map(|id| router.find(id)));
        read_updates(bytes, format, &router, template.as_ref(), |row| match row {
            Row::Routed { service, .. } if only.is_some_and(|only| only != Some(service)) => {
                tally.unrouted += 1
            }
            Row::Routed { service, item, .. } => rows.push((service, item)),
            Row::SetAside(row) => tally.set_aside(&row, ""),
        })?;
        rows.sort_by_key(|(_, update)| update.time.unwrap_or(Timestamp::MAX));
        self.commit(|core, now| {
            for (service, update) in rows {
                core.order(|core| Order::update(core.node.catalog().entry(service).id.clone(), &update));
                if core.node.reads(service) {
                    core.node.handle_update(now, service, update);
                    core.checkpoints.touch(service);
                }
                tally.count(&Fate::Accepted, String::new);
            }
        })?;
        self.list_set_aside("qos", &tally, &[(0, Message { body: bytes, ..Message::default() })]);
        measures::count_rows("qos", &tally);
        Ok(tally)
    }
}
