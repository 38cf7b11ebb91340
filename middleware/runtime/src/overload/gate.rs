//! Whether a batch of readings is taken, deferred or refused.

use eventloom_model::{Duration, Priority, ServiceId};

use super::backlog::Backlog;
use super::budget::Budget;
use super::policy::{Order, Policies};
use crate::context::Context;
use crate::holds::queue::QueueId;

/// With more work than this queued for admission, in milliseconds, senders are not just kept waiting.
pub(super) const LONGEST_LINE: f64 = 3_000.0;
/// Even the readings of a critical request must not fill the memory.
const LONGEST_CRITICAL_LINE: f64 = 10_000.0;
const SHORTEST_PAUSE: Duration = Duration(50);
const LONGEST_PAUSE: Duration = Duration::seconds(10);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pressure {
    /// The readings cannot be taken now.
    Full,
    /// Nor can they be deferred in time.
    Overflowing,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Way {
    Take,
    Defer(QueueId),
    Refuse,
}

/// In milliseconds of work.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub batch: f64,
    pub line: f64,
}

/// Judges one stream's part of a batch. It changes nothing.
#[derive(Clone, Copy)]
pub(super) struct Gate<'a> {
    pub cx: &'a Context,
    pub budget: &'a Budget,
    pub backlog: &'a Backlog,
    pub policies: &'a Policies,
}

impl<'a> Gate<'a> {
    /// The pressure on a stream. None if the controller may not act on it, or has no reason to.
    pub fn pressure(self, id: ServiceId, demand: Demand) -> Option<Pressure> {
        let (budget, policy) = (&self.budget, &self.policies.streams[id.index()].policy);
        let queue = self.cx.awaited.queue_of(id);
        let fits = || {
            if budget.is_watchful {
                budget.debt(self.cx.now) + demand.batch
                    <= budget.limit(policy.priority, is_modest(self.cx, self.budget, self.policies, id))
            } else {
                demand.line <= LONGEST_LINE
            }
        };
        let is_exempt = !policy.is_read() || policy.priority == Priority::Critical || policy.order.is_some();
        if is_exempt || queue.map_or_else(fits, QueueId::is_an_operators) {
            return None;
        }
        let is_in_time = policy.patience > Duration::ZERO && self.delay(id, demand) <= policy.patience;
        Some(if is_in_time { Pressure::Full } else { Pressure::Overflowing })
    }

    /// How long the batch would wait in the backlog. An empty queue takes one of any size.
    fn delay(self, id: ServiceId, demand: Demand) -> Duration {
        let (budget, policy) = (&self.budget, &self.policies.streams[id.index()].policy);
        let queue = self.cx.awaited.queue_of(id).unwrap_or(policy.queue());
        self.backlog.queue(queue).map_or(Duration::ZERO, |queue| {
            let work =
                (queue.readings as f64 * budget.each() + demand.batch) * self.backlog.rivals(queue) as f64;
            budget.time_for(work / budget.spare(self.cx.now, policy.priority)).max(queue.age(self.cx.now))
        })
    }

    pub fn way(self, id: ServiceId, demand: Demand, insists: bool) -> Way {
        let (policy, queue) = (&self.policies.streams[id.index()].policy, self.cx.awaited.queue_of(id));
        // A stream stays in its queue until that has none of its readings, so none can overtake another.
        let defer = |usual: QueueId| {
            if self.backlog.has_room(self.cx.settings.backlog_size) {
                Way::Defer(queue.unwrap_or(usual))
            } else {
                Way::Refuse
            }
        };
        match (policy.order, self.pressure(id, demand)) {
            (Some(Order::Refuse), _) => Way::Refuse,
            (Some(Order::Defer(own)), _) => defer(own),
            (None, None) if queue.is_some() => defer(policy.queue()),
            (None, None) if demand.line > LONGEST_CRITICAL_LINE => Way::Refuse,
            (None, None) => Way::Take,
            (None, Some(Pressure::Full)) => defer(policy.queue()),
            _ if insists || (policy.grace > Duration::ZERO && self.delay(id, demand) <= policy.grace) => {
                defer(policy.queue())
            }
            // The batch is merely too large, and would be on every retry.
            _ if queue.is_none() && demand.line == 0.0 && self.budget.debt(self.cx.now) == 0.0 => Way::Take,
            _ => Way::Refuse,
        }
    }

    /// Whether it has such a backlog that even one more reading would be refused.
    pub fn is_overflowing(self, id: ServiceId) -> bool {
        self.cx.awaited.queue_of(id).is_some()
            && self.way(id, Demand { batch: 0.0, line: 0.0 }, false) == Way::Refuse
    }

    pub fn pause_for(self, id: ServiceId, demand: Demand) -> Duration {
        let policy = &self.policies.streams[id.index()].policy;
        let pause = match policy.order {
            Some(_) => Duration::seconds(1),
            None if policy.patience > Duration::ZERO => Duration(self.delay(id, demand).0 / 2),
            None => self.budget.time_for(self.budget.debt(self.cx.now).max(demand.line)),
        };
        pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}

/// A stream that asks for less than half of an equal share is not made to wait behind those that flood.
pub(super) fn is_modest(cx: &Context, budget: &Budget, policies: &Policies, id: ServiceId) -> bool {
    let (budget, stream) = (&budget, &policies.streams[id.index()]);
    budget.share_of(stream.arrivals.at(cx.now), budget.each()) * (policies.read_streams as f64) < 0.5
}
