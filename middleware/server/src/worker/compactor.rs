//! Compacts the data folder and applies its retention, on a thread of its own so that no commit waits for that.

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::JoinHandle;
use std::time::Duration;

use eventloom_model::{Name, Timestamp};
use eventloom_storage::Storage;

use crate::worker::Driver;
use crate::{stop_after_fault, wall_clock};

const COMPACT_EVERY: Duration = Duration::from_millis(500);
/// At most this many services are named in a notice.
const MOST_NAMED: usize = 10;

/// For each service, the time of the oldest reading that a window still needs.
pub(crate) type WindowNeeds = BTreeMap<Name, Timestamp>;

/// An order to drop the readings that are too old at this time, and not needed.
pub(crate) struct Expiry {
    pub now: Timestamp,
    pub needs: WindowNeeds,
}

/// The compaction thread. It ends once its sender has been dropped, and dropping this waits for that.
pub(crate) struct CompactionThread(Option<JoinHandle<()>>);

struct Compactor {
    driver: Arc<Driver>,
    storage: Arc<Storage>,
    is_failing: bool,
}

impl CompactionThread {
    /// Starts the thread. Readings are dropped only when the sender has just said which are needed.
    pub fn start(driver: Arc<Driver>, storage: Arc<Storage>) -> io::Result<(Self, SyncSender<Expiry>)> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let mut compactor = Compactor { driver, storage, is_failing: false };
        let thread = std::thread::Builder::new().name("compactor".into()).spawn(move || {
            // Without this thread the log would fill the disk.
            if catch_unwind(AssertUnwindSafe(|| compactor.run(&receiver))).is_err() {
                stop_after_fault();
            }
        })?;
        Ok((Self(Some(thread)), sender))
    }
}

impl Drop for CompactionThread {
    fn drop(&mut self) {
        _ = self.0.take().map(JoinHandle::join);
    }
}

impl Compactor {
    fn run(&mut self, orders: &Receiver<Expiry>) {
        let mut latest = None;
        loop {
            self.round(latest);
            latest = match orders.recv_timeout(COMPACT_EVERY) {
                Err(RecvTimeoutError::Disconnected) => return,
                received => received.ok(),
            };
        }
    }

    fn round(&mut self, expiry: Option<Expiry>) {
        // Retention does not wait for compaction to succeed, since it can make room for that.
        let compacted = self.storage.compact(wall_clock());
        let expired = expiry.as_ref().map_or(Ok(()), |Expiry { now, needs }| self.expire(*now, needs));
        match compacted.and(expired) {
            Ok(()) if expiry.is_some() => self.is_failing = false,
            Ok(()) => {}
            Err(error) => self.report(&error),
        }
        let bytes = self.storage.reading_bytes() + self.storage.log_bytes();
        metrics::gauge!("eventloom_storage_log_bytes").set(bytes as f64);
    }

    /// Emits one notice for each run of failures.
    fn report(&mut self, error: &io::Error) {
        if !std::mem::replace(&mut self.is_failing, true) {
            let detail = format!(
                "the data folder cannot be compacted, and grows until compaction works again: {error}"
            );
            self.driver.announce("retention", "storage", &detail);
        }
    }

    fn expire(&self, now: Timestamp, needs: &WindowNeeds) -> io::Result<()> {
        let needs = needs.iter().map(|(service, since)| (&**service, *since)).collect();
        let kept = self.storage.span().start;
        let deprived = self.storage.expire(now, &needs)?;
        if !deprived.is_empty() {
            let named: Vec<_> = deprived.iter().take(MOST_NAMED).map(String::as_str).collect();
            let more = if deprived.len() > MOST_NAMED { ", …" } else { "" };
            let detail = format!(
                "the log is at its size limit, and has dropped readings that a window still needs \
                 ({}{more}): after a restart, matches that depend on them would be missing; raise \
                 storage.log_size",
                named.join(", ")
            );
            self.driver.announce("retention", "storage", &detail);
        }
        if self.storage.span().start > kept {
            self.storage.forget_dropped(|id| self.driver.core().node_mut().catalog().find(id).is_none())?;
        }
        Ok(())
    }
}
