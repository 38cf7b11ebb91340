//! Stores batches in the data folder. Writes that arrive during one sync are batched into the next.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::thread::JoinHandle;
use std::time::Duration;
use tokio::time::Instant;

use eventloom_model::Timestamp;
use eventloom_storage::{Batch, Change};

use super::sweep::Sweep;
use crate::durability::stored::{ALIVE, RETENTION_CLOCK, SERVER};
use crate::retention_clock::{RetentionClock, STEP_NOTICE, StoredClock};
use crate::worker::Driver;
use crate::worker::compactor::{Expiry, WindowNeeds};
use crate::{Unstored, stop_after_fault, wall_clock};

const CHECKPOINT_EVERY: Duration = Duration::from_secs(5);
/// Limits on the steps and the time that a checkpoint takes with each commit, since the next commit waits for it.
const SWEEP_STEPS: usize = 2_048;
const SWEEP_TIME: Duration = Duration::from_millis(1);
const RETRY_EVERY: Duration = Duration::from_millis(500);

/// The commit thread. Dropping it stores what is left, after which writes are refused.
pub(crate) struct CommitThread {
    driver: Arc<Driver>,
    thread: Option<JoinHandle<()>>,
}

impl CommitThread {
    pub fn start(mut committer: Committer) -> io::Result<Self> {
        // Unless it is handled, SIGXFSZ ends a process that reaches its limit on the size of a file.
        #[cfg(any(target_os = "linux", target_os = "macos"))]
        drop(tokio::signal::unix::signal(tokio::signal::unix::SignalKind::from_raw(25))?);
        let driver = committer.driver.clone();
        let thread = std::thread::Builder::new().name("committer".into()).spawn(move || {
            // Without this thread every call would wait for ever.
            if catch_unwind(AssertUnwindSafe(|| committer.run())).is_err() {
                stop_after_fault();
            }
        })?;
        Ok(Self { driver, thread: Some(thread) })
    }
}

impl Drop for CommitThread {
    fn drop(&mut self) {
        self.driver.close();
        _ = self.thread.take().map(JoinHandle::join);
    }
}

pub(crate) struct Committer {
    driver: Arc<Driver>,
    /// While the folder fails: what has yet to be stored. All writes are refused meanwhile.
    owed: Option<Batch>,
    /// The checkpoint that is under way.
    sweep: Option<Sweep>,
    /// Tells the thread that drops old readings which of them are needed.
    retention: Option<SyncSender<Expiry>>,
    clock: RetentionClock,
    /// When it last took a checkpoint.
    checked: Instant,
    /// After a slice of a checkpoint it only commits, for twice as long as that took, or senders would fall behind.
    next_slice: Instant,
}

impl Committer {
    pub fn new(driver: Arc<Driver>) -> Self {
        Self {
            driver,
            owed: None,
            sweep: None,
            retention: None,
            clock: RetentionClock::new(),
            checked: Instant::now(),
            next_slice: Instant::now(),
        }
    }

    pub fn with_retention(self, retention: SyncSender<Expiry>) -> Self {
        let mut kept = self.driver.kept(SERVER);
        // Format 1 has only the time at which the server last ran.
        let alive = kept
            .get(ALIVE)
            .and_then(|time| time.as_i64())
            .map(|accepted| StoredClock { accepted, waited: None });
        let stored =
            kept.remove(RETENTION_CLOCK).and_then(|stored| serde_json::from_value(stored).ok()).or(alive);
        Self { retention: Some(retention), clock: stored.map_or(self.clock, RetentionClock::resume), ..self }
    }

    fn run(&mut self) {
        while self.round() {
            if self.owed.is_some() {
                std::thread::sleep(RETRY_EVERY);
            } else if self.sweep.is_none() {
                drop(self.driver.until_pending(self.time_to_checkpoint()));
            } else {
                drop(self.driver.until_pending(self.next_slice.saturating_duration_since(Instant::now())));
            }
        }
    }

    fn time_to_checkpoint(&self) -> Duration {
        CHECKPOINT_EVERY.saturating_sub(self.checked.elapsed())
    }

    /// Stores or refuses all that is pending, and takes a checkpoint if one is due. False if it was the last round.
    pub fn round(&mut self) -> bool {
        let is_last = self.driver.core().pending().is_closing();
        if self.retry() {
            let with_checkpoint = is_last || self.time_to_checkpoint().is_zero();
            self.commit(with_checkpoint, is_last);
            if with_checkpoint && self.sweep.is_none() {
                self.checked = Instant::now();
            }
        }
        !is_last
    }

    /// Stores what is pending, and a slice of the checkpoint that is under way or that `with_checkpoint` begins.
    /// After a failure, call [`Self::retry`] instead until that succeeds.
    fn commit(&mut self, with_checkpoint: bool, is_last: bool) {
        if is_last {
            // A notice of what retention drops could no longer be stored.
            self.retention = None;
        }
        if is_last || (with_checkpoint && self.sweep.is_none()) {
            self.sweep = Some(Sweep::default());
        }
        let (mut core, began) = (self.driver.core(), Instant::now());
        let goes_on = |steps| is_last || (steps < SWEEP_STEPS && began.elapsed() < SWEEP_TIME);
        let is_due = is_last || began >= self.next_slice;
        let documents = self.sweep.as_mut().filter(|_| is_due).map(|sweep| core.sweep(sweep, goes_on));
        let swept = began.elapsed();
        let (batch, receipt) = core.pending().take_batch();
        if is_last {
            core.pending().set_refusal(Some(Unstored::Disk("the server is stopping".into())));
        }
        drop(core);

        let (mut outcome, mut owed) = (self.store(&batch), Batch::default());
        if outcome.is_err() {
            owed = batch;
        } else {
            receipt.set(Ok(()));
            outcome = self.driver.storage().health();
        }
        if let Some(documents) = documents {
            let storing = Instant::now();
            outcome = outcome.and_then(|()| self.check_point(&documents));
            self.next_slice = Instant::now() + (swept + storing.elapsed()) * 2;
            if outcome.is_err() {
                documents.into_iter().for_each(|change| owed.change(change));
            }
        }
        if let Err(error) = outcome {
            let refusal = Unstored::Disk(error.to_string());
            metrics::gauge!("eventloom_storage_failing").set(1);
            self.driver.announce(
                "storage_failing",
                "storage",
                &format!("{refusal}; calls are refused until writing works again"),
            );
            self.driver.core().pending().set_refusal(Some(refusal.clone()));
            receipt.set(Err(refusal));
            (self.owed, self.sweep) = (Some(owed), None);
            self.refuse_pending();
        }
    }

    /// Moves what is pending into the batch to be retried, and fails the callers who wait for it.
    fn refuse_pending(&mut self) {
        let mut core = self.driver.core();
        let (batch, receipt) = core.pending().take_batch();
        // The second step drops the later batch's proposals, whose callers are refused here.
        self.owed = self.owed.take().map(|owed| owed.retry_with(batch).retry_with(Batch::default()));
        receipt.set(Err(core.refusal().expect("the folder fails").clone()));
    }

    /// Tries a failing folder again. True if it accepts writes.
    fn retry(&mut self) -> bool {
        if self.owed.is_some() {
            let needs = self.driver.core().node_mut().checkpointer().needs();
            // Retention may make room by itself.
            self.expire(needs.into_iter().collect());
        }
        let Some(owed) = &self.owed else { return true };
        if self.driver.storage().recover().and_then(|()| self.store(owed)).is_err() {
            self.refuse_pending();
            return false;
        }
        self.owed = None;
        let mut core = self.driver.core();
        core.pending().set_refusal(None);
        core.node_mut().handle_outage(wall_clock());
        drop(core);
        metrics::gauge!("eventloom_storage_failing").set(0);
        self.driver.announce("storage_recovered", "storage", "the data folder can be written again");
        self.driver.reschedule();
        true
    }

    fn store(&self, batch: &Batch) -> io::Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let began = Instant::now();
        self.driver.storage().commit(batch)?;
        metrics::histogram!("eventloom_storage_commit_seconds").record(began.elapsed());
        self.driver.signal_commit();
        Ok(())
    }

    /// Stores a slice of the checkpoint. After the last, it syncs them all and lets the log shrink.
    fn check_point(&mut self, documents: &[Change]) -> io::Result<()> {
        let Some(sweep) = self.sweep.take_if(|sweep| sweep.is_done()) else {
            return self.driver.storage().put_unlogged(documents);
        };
        let (now, text) = (self.retention_time(), serde_json::to_string(&self.clock.stored()).ok());
        let clock = Change::Put { table: SERVER.into(), key: RETENTION_CLOCK.into(), text };
        self.driver.storage().checkpoint(now, &[documents, &[clock]].concat())?;
        for damage in self.driver.storage().take_damage() {
            self.driver.announce("storage_damage", "server", &damage.to_string());
        }
        self.expire(sweep.into_needs());
        Ok(())
    }

    fn retention_time(&mut self) -> Timestamp {
        let now = self.clock.now();
        if self.clock.take_step() {
            self.driver.announce("retention", "storage", STEP_NOTICE);
        }
        now
    }

    fn expire(&mut self, needs: WindowNeeds) {
        let now = self.retention_time();
        if let Some(retention) = &self.retention {
            // If it is busy, the next checkpoint tells it.
            _ = retention.try_send(Expiry { now, needs });
        }
    }
}
