//! The thread that stores batches. Whatever comes during one sync shares the next.

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use eventloom_model::Timestamp;
use eventloom_storage::{Batch, Change};

use crate::cluster::Order;
use crate::{Driver, Unstored, wall_clock};

const CHECKPOINT_EVERY: Duration = Duration::from_secs(5);
/// While the log is over its size, checkpoints come this often, since only they let it shrink.
const HURRIED_CHECKPOINT: Duration = Duration::from_millis(250);
const RETRY_EVERY: Duration = Duration::from_millis(500);
/// So many services are named in a notice.
const MOST_NAMED: usize = 10;

/// Set when a batch has been stored, or has failed.
pub(crate) type Receipt = Arc<OnceLock<Result<(), Unstored>>>;

/// What has happened in memory, and is not yet on disk.
#[derive(Default)]
pub(crate) struct Pending {
    batch: Batch,
    orders: Vec<Order>,
    receipt: Receipt,
    is_wanted: bool,
    bell: Arc<Condvar>,
    /// While this is set the node's time stands still, and it is handed nothing that needs storing.
    pub refusal: Option<Unstored>,
    is_closing: bool,
}

/// What was pending, on its way to a cluster's journal.
pub(crate) struct Outgoing {
    pub facts: Vec<u8>,
    pub changes: Vec<Change>,
    pub orders: Vec<Order>,
    pub receipt: Receipt,
}

impl Pending {
    pub fn is_wanted(&self) -> bool {
        self.is_wanted
    }

    pub fn order(&mut self, order: Order) {
        self.batch();
        self.orders.push(order);
    }

    pub fn take(&mut self) -> Outgoing {
        self.is_wanted = false;
        let (facts, changes) = std::mem::take(&mut self.batch).into_parts();
        let (orders, receipt) = (std::mem::take(&mut self.orders), std::mem::take(&mut self.receipt));
        Outgoing { facts, changes, orders, receipt }
    }

    #[inline]
    pub fn batch(&mut self) -> &mut Batch {
        if !std::mem::replace(&mut self.is_wanted, true) {
            self.bell.notify_one();
        }
        &mut self.batch
    }

    /// For all that is pending, and so for all before it: a batch that fails joins the next.
    pub(super) fn receipt(&mut self) -> Receipt {
        self.batch();
        if let Some(refusal) = self.refusal.as_ref().filter(|_| self.is_closing) {
            return Arc::new(Err(refusal.clone()).into());
        }
        self.receipt.clone()
    }
}

/// Dropping it stores what is left, after which nothing more is taken.
pub(crate) struct Committer {
    driver: Arc<Driver>,
    thread: Option<JoinHandle<()>>,
}

impl Committer {
    pub fn start(driver: &Arc<Driver>) -> io::Result<Self> {
        // Unless it is handled, SIGXFSZ ends a process that reaches its limit on the size of a file.
        #[cfg(any(target_os = "linux", target_os = "macos"))]
        drop(tokio::signal::unix::signal(tokio::signal::unix::SignalKind::from_raw(25))?);
        let own = driver.clone();
        let thread = std::thread::Builder::new().name("committer".into()).spawn(move || {
            // Without this thread every call would wait for ever.
            if catch_unwind(AssertUnwindSafe(|| own.keep_committing())).is_err() {
                Driver::stop_after_fault();
            }
        })?;
        Ok(Self { driver: driver.clone(), thread: Some(thread) })
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        let mut core = self.driver.core();
        core.pending.is_closing = true;
        core.pending.batch();
        drop(core);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Driver {
    /// Waits until something is pending. None once the driver has been retired.
    pub(crate) fn next_outgoing(&self) -> Option<Outgoing> {
        let core = self.core();
        let waited = core.pending.bell.clone().wait_while(core, |core| !core.pending.is_wanted);
        let Ok(mut core) = waited else { Self::stop_after_fault() };
        (!core.pending.is_closing).then(|| core.pending.take())
    }

    /// Nothing more of a cluster's driver is stored, and whoever waits for that is told so.
    pub(crate) fn retire(&self, why: Unstored) {
        let pending = &mut self.core().pending;
        _ = pending.take().receipt.set(Err(why.clone()));
        (pending.refusal, pending.is_closing) = (Some(why), true);
        pending.batch();
    }

    fn keep_committing(&self) {
        let mut checked = Instant::now();
        loop {
            let every = if self.storage.is_oversized() { HURRIED_CHECKPOINT } else { CHECKPOINT_EVERY };
            let core = self.core();
            let (bell, pause) = (core.pending.bell.clone(), every.saturating_sub(checked.elapsed()));
            let waited = bell.wait_timeout_while(core, pause, |core| !core.pending.is_wanted);
            let Ok((mut core, _)) = waited else { Self::stop_after_fault() };
            let is_last = core.pending.is_closing;
            let checkpoints =
                (is_last || checked.elapsed() >= every).then(|| (core.sweep(), core.node.needs()));
            let pending = &mut core.pending;
            let (batch, receipt) = (std::mem::take(&mut pending.batch), std::mem::take(&mut pending.receipt));
            pending.is_wanted = false;
            if is_last {
                pending.refusal = Some(Unstored::Disk("the server is stopping".into()));
            }
            drop(core);

            let (mut outcome, mut owed) = (self.store(&batch), Batch::default());
            if outcome.is_err() {
                owed = batch;
            } else {
                _ = receipt.set(Ok(()));
                outcome = self.storage.health();
            }
            if let Some((documents, needs)) = checkpoints {
                let needs = needs.iter().map(|(service, since)| (&**service, *since)).collect();
                outcome = outcome.and_then(|()| self.check_point(&documents, &needs));
                checked = Instant::now();
                documents.into_iter().filter(|_| outcome.is_err()).for_each(|change| owed.change(change));
            }
            let goes_on = outcome.map_or_else(|error| self.outlast(&error, owed, &receipt), |()| true);
            if is_last || !goes_on {
                return;
            }
        }
    }

    fn store(&self, batch: &Batch) -> io::Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let began = Instant::now();
        self.storage.commit(batch)?;
        metrics::histogram!("eventloom_storage_commit_seconds").record(began.elapsed());
        self.news.send_modify(|count| *count += 1);
        Ok(())
    }

    fn check_point(&self, documents: &[Change], needs: &BTreeMap<&str, Timestamp>) -> io::Result<()> {
        self.storage.checkpoint(wall_clock(), documents)?;
        for damage in self.storage.take_damage() {
            self.announce("storage_damage", "server", &damage.to_string());
        }
        self.expire(needs)
    }

    fn expire(&self, needs: &BTreeMap<&str, Timestamp>) -> io::Result<()> {
        let robbed = self.storage.expire(needs)?;
        metrics::gauge!("eventloom_storage_log_bytes").set(self.storage.log_bytes() as f64);
        if !robbed.is_empty() {
            let named: Vec<_> = robbed.iter().take(MOST_NAMED).map(String::as_str).collect();
            let more = if robbed.len() > MOST_NAMED { ", …" } else { "" };
            let detail = format!(
                "the log is at its size limit, and has dropped readings that a window still needs ({}{more}): \
                 after a restart, matches that rest on them would be missing; raise storage.log_size",
                named.join(", ")
            );
            self.announce("retention", "storage", &detail);
        }
        Ok(())
    }

    /// Refuses all writes until the folder takes them again. False if the server stops first.
    fn outlast(&self, error: &io::Error, mut owed: Batch, receipt: &Receipt) -> bool {
        let refusal = Unstored::Disk(error.to_string());
        metrics::gauge!("eventloom_storage_failing").set(1);
        self.announce("storage_failing", "storage", &format!("{refusal}; calls are refused until it can"));
        self.core().pending.refusal = Some(refusal.clone());
        _ = receipt.set(Err(refusal.clone()));
        loop {
            let mut core = self.core();
            let pending = &mut core.pending;
            // The second step drops the later batch's proposals, whose callers are refused here.
            owed = owed.retry_with(std::mem::take(&mut pending.batch)).retry_with(Batch::default());
            _ = std::mem::take(&mut pending.receipt).set(Err(refusal.clone()));
            if pending.is_closing {
                return false;
            }
            let needs = core.node.needs();
            drop(core);
            std::thread::sleep(RETRY_EVERY);
            // Retention may make room by itself.
            _ = self.expire(&needs.iter().map(|(service, since)| (&**service, *since)).collect());
            if self.storage.recover().and_then(|()| self.store(&owed)).is_ok() {
                break;
            }
        }
        let mut core = self.core();
        core.pending.refusal = None;
        core.node.handle_outage(wall_clock());
        drop(core);
        metrics::gauge!("eventloom_storage_failing").set(0);
        self.announce("storage_recovered", "storage", "the data folder can be written again");
        self.rescheduled.notify_one();
        true
    }
}
