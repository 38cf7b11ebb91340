//! The batch that the next commit will store.

use parking_lot::Condvar;
use std::sync::{Arc, OnceLock};

use eventloom_model::Timestamp;
use eventloom_storage::{Batch, Change};
use tokio::sync::Notify;

use crate::cluster::Order;
use crate::{Unstored, block_in_place};

const MOST_CHANGES: usize = 20_000;

/// Set when a batch has been stored, or has failed.
pub(crate) type Receipt = Arc<Outcome>;

/// The result of storing a batch. It is set once, and threads and tasks can wait for it.
#[derive(Default)]
pub(crate) struct Outcome {
    result: OnceLock<Result<(), Unstored>>,
    is_set: Notify,
}

impl Outcome {
    /// Sets the result, unless it is already set.
    pub fn set(&self, result: Result<(), Unstored>) {
        _ = self.result.set(result);
        self.is_set.notify_waiters();
    }

    pub fn get(&self) -> Option<&Result<(), Unstored>> {
        self.result.get()
    }

    pub async fn stored(&self) -> Result<(), Unstored> {
        loop {
            let is_set = self.is_set.notified();
            match self.get() {
                Some(result) => return result.clone(),
                None => is_set.await,
            }
        }
    }
}

/// Blocks until a receipt is set.
pub(crate) fn wait_for(receipt: &Receipt) -> Result<(), Unstored> {
    #[cfg(test)]
    if let Some(outcome) = crate::simulation::wait_for(receipt) {
        return outcome;
    }
    block_in_place(|| receipt.result.wait().clone())
}

/// What has happened in memory, and is not yet on disk.
#[derive(Default)]
pub(crate) struct Pending {
    batch: Batch,
    orders: Vec<Order>,
    receipt: Receipt,
    is_wanted: bool,
    bell: Arc<Condvar>,
    /// Why writes are refused. While this is set, the node's clock is stopped and it gets no input that needs storing.
    refusal: Option<Unstored>,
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

    /// Whether it should be stored before more is added.
    pub fn is_full(&self) -> bool {
        self.batch.count_changes() >= MOST_CHANGES
    }

    pub fn order(&mut self, order: Order) {
        self.batch();
        self.orders.push(order);
    }

    /// Why nothing can be stored at present.
    pub fn refusal(&self) -> Option<&Unstored> {
        self.refusal.as_ref()
    }

    pub(super) fn set_refusal(&mut self, refusal: Option<Unstored>) {
        self.refusal = refusal;
    }

    pub(super) fn is_closing(&self) -> bool {
        self.is_closing
    }

    /// Makes the next commit the last.
    pub(super) fn close(&mut self) {
        self.is_closing = true;
        self.batch();
    }

    /// A condition variable that is notified when the batch stops being empty.
    pub(super) fn bell(&self) -> Arc<Condvar> {
        self.bell.clone()
    }

    pub(super) fn take_batch(&mut self) -> (Batch, Receipt) {
        self.is_wanted = false;
        (std::mem::take(&mut self.batch), std::mem::take(&mut self.receipt))
    }

    pub(super) fn take(&mut self) -> Outgoing {
        let (batch, receipt) = self.take_batch();
        let (facts, changes) = batch.into_parts();
        Outgoing { facts, changes, orders: std::mem::take(&mut self.orders), receipt }
    }

    pub fn append(&mut self, stream: &impl ToString, time: Timestamp, text: String) {
        self.batch().change(Change::Append { stream: stream.to_string(), time, text });
    }

    /// Stores a document or, with None, deletes it.
    pub fn put(&mut self, table: &str, key: &str, text: Option<String>) {
        self.batch().change(Change::Put { table: table.into(), key: key.into(), text });
    }

    pub(super) fn extend(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            self.batch().change(change);
        }
    }

    #[inline]
    pub fn batch(&mut self) -> &mut Batch {
        if !std::mem::replace(&mut self.is_wanted, true) {
            self.bell.notify_one();
        }
        &mut self.batch
    }

    /// A receipt for all that is pending, and so for all before it: a batch that fails joins the next.
    pub(super) fn receipt(&mut self) -> Receipt {
        self.batch();
        if let Some(refusal) = self.refusal.as_ref().filter(|_| self.is_closing) {
            return Arc::new(Outcome { result: Err(refusal.clone()).into(), ..Outcome::default() });
        }
        self.receipt.clone()
    }
}
