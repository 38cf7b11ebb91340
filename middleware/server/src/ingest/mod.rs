//! Every reading and quality update comes in here: it is decoded, routed, and handed to the node or to a cluster.

mod bindings;
mod kept_messages;
mod posting;
mod preview;
mod routing;
mod set_aside;
mod stored_copies;

pub(crate) use bindings::BINDINGS;
pub(crate) use kept_messages::{KEPT_MESSAGES, KeptMessage, Origin};
pub(crate) use posting::Posting;
pub(crate) use routing::Routing;
pub(crate) use set_aside::{Entry, SET_ASIDE};
pub(crate) use stored_copies::identity;

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eventloom_connectors::{Format, IdTemplate, Mapping, Message, Router, Row, read_updates};
use eventloom_model::{BadInput, QualityUpdate, Reading, ServiceId, Timestamp, Timing};
use eventloom_runtime::{Door, Fate};
use tokio::time::Instant;

use crate::caller::Caller;
use crate::cluster::{Gateway, Order};
use crate::worker::{Core, Driver, Receipt, wait_for};
use crate::{Denied, Tally, Unstored, block_in_place, measures};
use set_aside::SetAsideList;
use stored_copies::{has_forgotten, remove_stored};

/// Routed readings, each with its line.
type Rows = Vec<(ServiceId, Reading, usize)>;

/// Splits off the first rows, as many as can be evaluated before their matches must be stored.
fn take_part(core: &Core, rows: &mut Rows) -> Rows {
    let rest = rows.split_off(core.node().first_part(rows));
    std::mem::replace(rows, rest)
}

/// Gives an id to each reading that has neither a time nor an id of its own, so that it is no duplicate of an
/// equal one. The ids count up from a random `first`, and the same `first` gives the same ids again.
pub(crate) fn assign_ids(rows: &mut [(ServiceId, Reading, usize)], first: u64) {
    for (number, (_, reading, _)) in (0..).zip(rows) {
        if reading.timing != Timing::Stated && reading.id.is_none() {
            reading.id = NonZeroU64::new(first.wrapping_add(number));
        }
    }
}

pub(crate) struct Ingest {
    driver: Arc<Driver>,
    gateway: Option<Arc<Gateway>>,
    routing: Arc<Routing>,
    set_aside: SetAsideList,
    /// How many readings are queued for the core.
    waiting: Arc<AtomicUsize>,
    /// Held from looking for old readings in the store until they are in it, so that two calls cannot both add one.
    looking_up: parking_lot::Mutex<()>,
}

/// Counts readings as waiting for the core until it is dropped.
pub(crate) struct InLine(Arc<AtomicUsize>, usize);

impl Drop for InLine {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

/// Readings that the node has taken, and that may not be on disk yet.
#[must_use]
pub(crate) struct Posted<'a> {
    ingest: &'a Ingest,
    tally: Tally,
    receipt: Option<Receipt>,
    /// When they were submitted, if there were any.
    began: Option<Instant>,
}

impl Posted<'_> {
    /// Blocks until they are on disk.
    pub fn wait(self) -> Result<Tally, Denied> {
        self.receipt.as_ref().map_or(Ok(()), wait_for)?;
        Ok(self.count())
    }

    pub async fn stored(self) -> Result<Tally, Denied> {
        if let Some(receipt) = &self.receipt {
            receipt.stored().await?;
        }
        Ok(self.count())
    }

    fn count(self) -> Tally {
        let Ingest { driver, gateway, .. } = self.ingest;
        if let Some(began) = self.began {
            // A gateway counts them when it reads them back.
            let accepted = if gateway.is_none() { self.tally.accepted } else { 0 };
            driver.pulse().count_batch(driver.clock().now(), accepted, began.elapsed());
        }
        measures::count_rows("events", &self.tally);
        self.tally
    }
}

impl Ingest {
    pub fn new(driver: Arc<Driver>, gateway: Option<Arc<Gateway>>, routing: Arc<Routing>) -> Arc<Self> {
        // Now, so that the first reading does not wait for it.
        routing.router(&Caller::local());
        let set_aside = SetAsideList::load(driver.clone());
        Arc::new(Self {
            driver,
            gateway,
            routing,
            set_aside,
            waiting: Arc::default(),
            looking_up: Default::default(),
        })
    }

    pub fn join_line(&self, readings: usize) -> InLine {
        self.waiting.fetch_add(readings, Relaxed);
        InLine(self.waiting.clone(), readings)
    }

    pub fn routing(&self) -> &Routing {
        &self.routing
    }

    pub fn set_aside(&self) -> &SetAsideList {
        &self.set_aside
    }

    /// Ingests one message's readings. They arrive together, so their order does not matter.
    pub fn post_message(
        &self,
        origin: &Origin,
        message: Message,
        mapping: &Mapping,
    ) -> Result<Posted<'_>, Denied> {
        self.routing.route(&origin.caller, |router, hold| {
            let mut posting = Posting::new(router, mapping);
            let read = posting.add(message);
            hold.check(posting.rows().iter().map(|row| row.0))?;
            Ok(self.post(posting, origin, false).and_then(|posted| match read {
                Ok(()) => Ok(posted),
                Err(error) => posted.wait().and(Err(error.into())),
            }))
        })
    }

    /// Ingests a posting. Hold the router until this returns. The list of what was set aside is on disk by then.
    pub fn post(&self, posting: Posting, origin: &Origin, cannot_wait: bool) -> Result<Posted<'_>, Denied> {
        let (rows, mut tally, messages) = posting.into_parts();
        self.routing.bindings().store_new();
        let began = (!rows.is_empty()).then(Instant::now);
        let mut receipt = self.post_readings(rows, cannot_wait, &mut tally)?;
        if tally.topics().next().is_some() {
            // A call that fails is made again, and its rows would be listed twice.
            receipt.take().as_ref().map_or(Ok(()), wait_for)?;
            self.set_aside.add(origin, &tally, messages);
        }
        Ok(Posted { ingest: self, tally, receipt, began })
    }

    /// Ingests readings, and returns the receipt for the last of them, unless they are on disk already.
    fn post_readings(
        &self,
        mut rows: Rows,
        mut cannot_wait: bool,
        tally: &mut Tally,
    ) -> Result<Option<Receipt>, Denied> {
        assign_ids(&mut rows, crate::random());
        rows.sort_by_key(|(_, reading, _)| reading.time);
        let mut looked_up = None;
        while !rows.is_empty() {
            if let Some(gateway) = &self.gateway {
                let part = take_part(&self.driver.core(), &mut rows);
                gateway.intake().post_readings(&self.driver, part, cannot_wait, tally)?;
            } else if let Some(receipt) =
                self.admit_part(&mut rows, looked_up.is_some(), cannot_wait, tally)?
            {
                if rows.is_empty() && looked_up.is_none() {
                    return Ok(Some(receipt));
                }
                wait_for(&receipt)?;
            } else {
                looked_up = Some(block_in_place(|| self.looking_up.lock()));
                self.driver.flush()?;
                let count = rows.len();
                block_in_place(|| remove_stored(&self.driver, &mut rows))
                    .map_err(|error| Unstored::Disk(error.to_string()))?;
                tally.duplicate += (count - rows.len()) as u64;
                continue;
            }
            // A batch that has been begun is not refused while there is room to defer it.
            cannot_wait = true;
        }
        Ok(None)
    }

    /// Admits one part of the rows. Returns None and does nothing if they must first be looked up in the store.
    fn admit_part(
        &self,
        rows: &mut Rows,
        is_looked_up: bool,
        cannot_wait: bool,
        tally: &mut Tally,
    ) -> Result<Option<Receipt>, Denied> {
        let in_line = self.join_line(rows.len());
        let admitted = self.driver.begin_commit(|core, now| {
            drop(in_line);
            let waiting = self.waiting.load(Relaxed);
            (is_looked_up || !has_forgotten(core.node(), rows)).then(|| {
                let part = take_part(core, rows);
                core.admit(now, part, Door { waiting, cannot_wait, is_stored: false }, tally)
            })
        });
        match admitted? {
            (None, _) => Ok(None),
            (Some(None), receipt) => Ok(Some(receipt)),
            (Some(Some(pause)), receipt) => {
                wait_for(&receipt)?;
                Err(Denied::Busy(Duration::from_millis(pause.0 as u64)))
            }
        }
    }

    /// Ingests quality updates. With `only`, those for any other service are refused.
    pub fn post_updates(
        &self,
        caller: &Caller,
        bytes: &[u8],
        format: Option<Format>,
        only: Option<&str>,
    ) -> Result<Tally, Denied> {
        let tally =
            self.routing.route(caller, |router, hold| match read_quality(router, bytes, format, only) {
                Ok((rows, tally)) => {
                    hold.check(rows.iter().map(|row| row.0))?;
                    Ok(self.store_updates(rows, tally))
                }
                Err(error) => Ok(Err(error.into())),
            })?;
        let added = posting::Added {
            before: 0,
            message: Message { body: bytes, ..Message::default() },
            unused: None,
        };
        self.set_aside.add(&Origin::new("qos", caller.clone()), &tally, vec![added]);
        measures::count_rows("qos", &tally);
        Ok(tally)
    }

    fn store_updates(&self, rows: Updates, mut tally: Tally) -> Result<Tally, Denied> {
        self.driver.commit(|core, now| {
            for (service, update) in rows {
                core.order(|core| Order::update(core.node().catalog().entry(service).id.clone(), &update));
                if core.node().reads(service) {
                    core.node_mut().handle_update(now, service, update);
                    core.touch(service);
                }
                tally.count(&Fate::Accepted, String::new);
            }
        })?;
        Ok(tally)
    }
}

type Updates = Vec<(ServiceId, QualityUpdate)>;

/// Routes quality updates, and sorts them by time. The tally has the rows that are set aside.
fn read_quality(
    router: &Router,
    bytes: &[u8],
    format: Option<Format>,
    only: Option<&str>,
) -> Result<(Updates, Tally), BadInput> {
    let (mut tally, mut rows) = (Tally::default(), Vec::new());
    let (template, only) = (only.and_then(|id| IdTemplate::parse(id).ok()), only.map(|id| router.find(id)));
    read_updates(bytes, format, router, template.as_ref(), |row| match row {
        Row::Routed { service, .. } if only.is_some_and(|only| only != Some(service)) => tally.unrouted += 1,
        Row::Routed { service, item, .. } => rows.push((service, item)),
        Row::SetAside(row) => tally.set_aside(&row, ""),
    })?;
    rows.sort_by_key(|(_, update)| update.time.unwrap_or(Timestamp::MAX));
    Ok((rows, tally))
}
