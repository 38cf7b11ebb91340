//! Taking over another worker's backlog. Its readings are in the cluster's log, with nothing to say which they are.
//!
//! Its instances stopped their clocks before them. So all readings that no reader's clock has reached are kept out
//! of the warm-up, and deferred anew.

use std::collections::BTreeMap;

use eventloom_model::{Reading, ServiceId, Timestamp};

use super::backlog::{QueueId, SpilledBatch};
use super::policy::Order;
use crate::node::Node;

impl Node {
    /// Stops the readers' clocks. Which queues the readings go to is known only once the escalations are.
    pub(crate) fn inherit(&mut self, readings: Vec<(ServiceId, Reading)>) {
        self.make_room_for_streams();
        for (id, reading) in &readings {
            self.overload.counts[id.index()].received += 1;
            self.note_deferred(*id, self.overload.streams[id.index()].policy.queue(), 0, reading.time);
        }
        self.hold_readers(self.overload.owing.keys().copied().collect::<Vec<_>>().into_iter());
        self.overload.inherited = readings;
    }

    /// Call it after a warm-up, before any other readings come. The spilled batches are to be stored.
    pub fn defer_inherited(&mut self, now: Timestamp) -> Vec<SpilledBatch> {
        self.move_to(now);
        self.review_policies();
        let mut queues = BTreeMap::<QueueId, Vec<_>>::new();
        for (id, reading) in std::mem::take(&mut self.overload.inherited) {
            self.overload.owing.remove(&id);
            let policy = &self.overload.streams[id.index()].policy;
            let queue = if let Some(Order::Defer(own)) = policy.order { own } else { policy.queue() };
            queues.entry(queue).or_default().push((id, reading));
        }
        queues.into_iter().flat_map(|(queue, readings)| self.defer(queue, readings)).collect()
    }
}
