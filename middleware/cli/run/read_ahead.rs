//! Runs an iterator on a thread of its own.

use std::sync::mpsc::sync_channel;

/// The number of items in a batch, and the number of batches that may be queued.
const BATCH: usize = 2_048;
const WAITING: usize = 8;

pub fn read_ahead<T: Send + 'static>(
    mut items: impl Iterator<Item = T> + Send + 'static,
) -> impl Iterator<Item = T> {
    let (sender, batches) = sync_channel(WAITING);
    let mut thread = Some(std::thread::spawn(move || {
        loop {
            let mut batch = Vec::with_capacity(BATCH);
            batch.extend(items.by_ref().take(BATCH));
            if batch.is_empty() || sender.send(batch).is_err() {
                return;
            }
        }
    }));
    let next = move || {
        let batch = batches.recv().ok();
        // A panic there must not look like the end of the items.
        if let Some(Err(panic)) = thread.take_if(|_| batch.is_none()).map(|thread| thread.join()) {
            std::panic::resume_unwind(panic);
        }
        batch
    };
    std::iter::from_fn(next).flatten()
}
