//! Resumes deferred readings when the node has capacity for them.

use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

use eventloom_model::Timestamp;
use eventloom_runtime::Due;

use crate::block_in_place;
use crate::durability::backlog::key;
use crate::durability::stored::BACKLOG;
use crate::worker::Driver;

/// After this long, resuming waits for the disk to catch up with the previous stretch.
const STRETCH: Duration = Duration::from_millis(20);

const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub(crate) struct Resumer {
    driver: Arc<Driver>,
}

impl Resumer {
    pub fn new(driver: Arc<Driver>) -> Self {
        Self { driver }
    }

    /// Resumes deferred readings whenever the node asks for them, in a loop.
    pub async fn run(self) {
        let (mut stretch, mut has_complained) = (None, false);
        loop {
            let pause = block_in_place(|| {
                let pause = self.resume_some().unwrap_or_else(|error| {
                    if !std::mem::replace(&mut has_complained, true) {
                        let detail =
                            format!("deferred readings cannot be read, and stay where they are: {error}");
                        self.driver.announce("storage_failing", "storage", &detail);
                    }
                    LONGEST_SLEEP
                });
                let receipt = pause.is_zero().then(|| self.driver.core().pending().receipt());
                std::mem::replace(&mut stretch, receipt).inspect(|before| _ = super::wait_for(before));
                pause
            });
            if pause.is_zero() {
                tokio::task::yield_now().await
            } else {
                _ = tokio::time::timeout(pause, self.driver.until_backlogged()).await;
            }
        }
    }

    /// Resumes some deferred readings, and returns the time until there is more to do.
    pub fn resume_some(&self) -> io::Result<Duration> {
        let began = Instant::now();
        while began.elapsed() < STRETCH {
            let due = self.driver.drive(|core, now| match core.node().accounts().poll_spilled_batch(now) {
                _ if core.refusal().is_some() => Some(Due::At(Timestamp::MAX)),
                Due::SpilledBatch(ticket) if core.resume_at_hand(now, ticket) => None,
                Due::Slice => {
                    core.node_mut().at(now).overload().catch_up();
                    None
                }
                due => Some(due),
            });
            match due {
                None | Some(Due::Slice) => {}
                Some(Due::SpilledBatch(ticket)) => self.resume_from_disk(ticket)?,
                Some(Due::At(time)) => {
                    return Ok(Duration::from_millis((time - self.driver.clock().now()).0.max(1) as u64)
                        .min(LONGEST_SLEEP));
                }
            }
            // Whoever waits for the core gets it before the next spilled batch.
            std::thread::yield_now();
        }
        Ok(Duration::ZERO)
    }

    fn resume_from_disk(&self, ticket: u64) -> io::Result<()> {
        let mut text = self.driver.storage().document(BACKLOG, &key(ticket))?;
        if text.is_none() {
            // It has only just been deferred.
            if self.driver.commit(|_, _| ()).is_err() || self.driver.storage().health().is_err() {
                return Ok(());
            }
            text = self.driver.storage().document(BACKLOG, &key(ticket))?;
        }
        let text =
            text.ok_or_else(|| io::Error::other(format!("batch {ticket} of deferred readings is missing")))?;
        self.driver.drive(|core, now| {
            if core.refusal().is_some() {
                return Ok(());
            }
            core.resume_stored(now, ticket, &text)
        })
    }
}
