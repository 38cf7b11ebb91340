//! Admission control: takes, defers or refuses batches, and drains the backlog.
//!
//! A cluster's worker cannot refuse readings, so it reports which streams need back-pressure ("pressed" streams). A
//! worker that takes over another's backlog finds those readings unmarked in the journal, and defers again all that no
//! reader's clock has reached.

use std::collections::BTreeMap;

use eventloom_model::{Duration, Reading, ServiceId, Timestamp};

use super::backlog::{SpilledBatch, note_deferred};
use super::budget::LEAST_SHARE;
use super::gate::{Demand, LONGEST_LINE, Pressure, Way};
use super::lagging::feed_next_slice;
use super::policy::{Order, evaluators};
use super::{Overload, TICK};
use crate::evaluation::watermark::{check_reading, hold_readers, note_refusal};
use crate::holds::queue::QueueId;

pub struct Admission<T> {
    /// The readings to pass to the node now.
    pub taken: Vec<(ServiceId, Reading, T)>,
    /// To be stored before the batch is acknowledged.
    pub deferred: Vec<SpilledBatch>,
    /// If any readings were refused: after how long to send the batch again.
    pub retry_after: Option<Duration>,
}

/// The conditions under which a batch arrives.
#[derive(Clone, Copy, Default)]
pub struct Door {
    /// How many readings of other batches are queued.
    pub waiting: usize,
    /// Whether its sender cannot be paused without harm. It is then deferred for as long as there is room.
    pub cannot_wait: bool,
    /// Whether it has been acknowledged already. None of it is then refused, but its streams may be pressed.
    pub is_stored: bool,
}

/// A queue of fewer readings never counts as too long, in case the measurement is poor.
const SHORT_LINE: usize = 10_000;

/// It takes a moment for a cluster's gateways to hear that they are to refuse.
const SHORTEST_PRESS: Duration = Duration(500);

impl Overload<'_> {
    /// Splits a batch into taken, deferred and refused readings. If any of the rows are refused then all are, except
    /// those that a critical request needs.
    pub fn admit<T>(&mut self, rows: Vec<(ServiceId, Reading, T)>, door: Door) -> Admission<T> {
        self.count_received(&rows);
        let now = self.cx.now;
        let each = self.budget.each();
        let line = if door.waiting < SHORT_LINE { 0.0 } else { door.waiting as f64 * each };
        if !self.budget.is_watchful && self.is_at_rest() && line <= LONGEST_LINE {
            rows.iter().for_each(|row| self.policies.counts[row.0.index()].taken += 1);
            self.budget.take(self.cx.now, rows.len());
            return Admission { taken: rows, deferred: Vec::new(), retry_after: None };
        }
        self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
        let mut counts = BTreeMap::<ServiceId, usize>::new();
        rows.iter().for_each(|row| *counts.entry(row.0).or_default() += 1);
        let demand = Demand { batch: self.note_arrivals(&counts) as f64 * each, line };
        for level in [Pressure::Full, Pressure::Overflowing] {
            let is_news =
                |id: &ServiceId| self.policies.streams[id.index()].pressed[level as usize] + TICK <= now;
            let ids = counts.keys().copied().filter(is_news);
            let pressed: Vec<_> = ids.filter(|id| self.gate().pressure(*id, demand) >= Some(level)).collect();
            if !pressed.is_empty() {
                pressed.iter().for_each(|id| self.policies.streams[id.index()].pressed[level as usize] = now);
                let instances = pressed.iter().flat_map(|id| evaluators(self.cx, *id)).collect();
                self.controller().climb(instances, level);
                self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
            }
        }
        self.budget.foreseen = self.budget.debt(self.cx.now) + demand.batch;
        self.press_outranked(counts.keys().copied());
        // To pause the sender of a critical stream would be to delay that stream.
        let insists = door.cannot_wait || counts.keys().any(|id| self.policies.is_critical_stream(*id));
        let mut ways: BTreeMap<_, _> =
            counts.keys().map(|id| (*id, self.gate().way(*id, demand, insists))).collect();
        let mut retry_after = None;
        if ways.values().any(|way| *way == Way::Refuse) {
            let pauses = ways.iter().filter(|(_, way)| **way == Way::Refuse);
            retry_after = pauses.map(|(id, _)| self.gate().pause_for(*id, demand)).max();
            for (id, way) in &mut ways {
                if door.is_stored && *way == Way::Refuse {
                    let pause = self.gate().pause_for(*id, demand).max(SHORTEST_PRESS);
                    self.state.pressed.insert(*id, self.cx.now + pause);
                }
                *way = match (*way, door.is_stored) {
                    (Way::Refuse, true) => Some(self.gate().way(*id, demand, true))
                        .filter(|way| *way != Way::Refuse)
                        .unwrap_or(Way::Take),
                    (_, false) if !self.policies.is_critical_stream(*id) => Way::Refuse,
                    (way, _) => way,
                };
            }
        }
        self.sort_out(rows, &ways, retry_after)
    }

    /// Counts readings that bypass admission control, as a peer's matches do.
    pub fn wave_through<T>(&mut self, rows: &[(ServiceId, Reading, T)]) {
        self.count_received(rows);
        self.count_taken(rows.iter().map(|row| row.0));
    }

    fn count_received<T>(&mut self, rows: &[(ServiceId, Reading, T)]) {
        self.policies.make_room_for_streams(self.cx);
        self.cx.sources.set_resuming(false);
        for (id, ..) in rows {
            self.policies.counts[id.index()].received += 1;
            self.load.handle_arrivals(*id, 1);
        }
    }

    /// A stream is admitted at the priority of its highest reader, so its lower readers must yield separately.
    fn press_outranked(&mut self, streams: impl Iterator<Item = ServiceId>) {
        let (mut full, mut overflowing) = (Vec::new(), Vec::new());
        for id in streams {
            let stream = &mut self.policies.streams[id.index()];
            let (highest, lowest) = (stream.policy.priority, stream.policy.lowest);
            if lowest == highest || !self.budget.is_tight(lowest) || stream.pressed[2] + TICK > self.cx.now {
                continue;
            }
            stream.pressed[2] = self.cx.now;
            for (instance, request) in
                evaluators(self.cx, id).filter_map(|one| Some((one, self.cx.request_of(one)?)))
            {
                let lag = self.cx.lags.get(self.cx.instances[instance].lane);
                let is_overdue = lag.is_some_and(|lag| lag.age(self.cx.now) > lag.patience);
                match request.overload {
                    _ if request.priority == highest || !self.budget.is_tight(request.priority) => {}
                    Some(eventloom_model::Overload::Shed { .. }) if is_overdue => overflowing.push(instance),
                    _ => full.push(instance),
                }
            }
        }
        self.controller().climb(full, Pressure::Full);
        self.controller().climb(overflowing, Pressure::Overflowing);
        self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
    }

    /// Records arrivals, and returns how many of them would be evaluated.
    fn note_arrivals(&mut self, counts: &BTreeMap<ServiceId, usize>) -> usize {
        let mut evaluated = 0;
        for (id, &count) in counts {
            let stream = &mut self.policies.streams[id.index()];
            stream.arrivals.add(self.cx.now, count);
            if stream.policy.is_read() {
                self.budget.arrivals[stream.policy.priority as usize].add(self.cx.now, count);
                evaluated += count;
            }
        }
        evaluated
    }

    fn sort_out<T>(
        &mut self,
        rows: Vec<(ServiceId, Reading, T)>,
        ways: &BTreeMap<ServiceId, Way>,
        retry_after: Option<Duration>,
    ) -> Admission<T> {
        let (mut taken, mut queues) = (Vec::new(), BTreeMap::<QueueId, Vec<_>>::new());
        let mut refused = BTreeMap::<ServiceId, Timestamp>::new();
        for (id, mut reading, origin) in rows {
            if ways[&id] == Way::Refuse {
                self.policies.counts[id.index()].refused += 1;
                refused.entry(id).and_modify(|time| *time = reading.time.min(*time)).or_insert(reading.time);
                continue;
            }
            self.cx.awaited.note_retry(self.cx.now, id, reading.time);
            // Lateness is checked now. A reading that fails is passed on, to be set aside with its reason. One that its
            // mode keeps from the engine must not be deferred until that mode is over.
            if let Way::Defer(queue) = ways[&id]
                && self.cx.catalog.mode(id).is_evaluated()
                && check_reading(self.cx, id, &mut reading).is_ok()
            {
                queues.entry(queue).or_default().push((id, reading));
            } else {
                taken.push((id, reading, origin));
            }
        }
        self.count_taken(taken.iter().map(|row| row.0));
        let deferred = queues
            .into_iter()
            .flat_map(|(queue, readings)| {
                self.backlog.defer(self.cx, self.load, self.budget, self.policies, queue, readings)
            })
            .collect();
        for (id, oldest) in refused {
            note_refusal(self.cx, id, oldest, retry_after.unwrap_or_default());
        }
        hold_readers(self.cx, ways.iter().filter(|(_, way)| **way != Way::Take).map(|(id, _)| *id));
        Admission { taken, deferred, retry_after }
    }

    fn count_taken(&mut self, readings: impl Iterator<Item = ServiceId>) {
        let mut evaluated = 0;
        for id in readings {
            self.policies.counts[id.index()].taken += 1;
            evaluated += usize::from(self.policies.streams[id.index()].policy.is_read());
        }
        self.budget.take(self.cx.now, evaluated);
    }

    /// Counts readings that this gateway has refused.
    pub fn count_refused(&mut self, readings: impl Iterator<Item = ServiceId>) {
        self.policies.make_room_for_streams(self.cx);
        for id in readings {
            let counts = &mut self.policies.counts[id.index()];
            (counts.received, counts.refused) = (counts.received + 1, counts.refused + 1);
            self.load.handle_arrivals(id, 1);
        }
    }

    /// The streams that the gateways should refuse for now.
    pub fn pressed_streams(&mut self) -> Vec<ServiceId> {
        self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
        let mut pressed = std::mem::take(&mut self.state.pressed);
        pressed.retain(|id, until| *until > self.cx.now || self.gate().is_overflowing(*id));
        self.state.pressed = pressed;
        self.state.pressed.keys().copied().collect()
    }

    /// Takes a spilled batch out of the backlog. Hand in what is left of `readings` next. They are never late.
    pub fn resume(&mut self, ticket: u64, readings: &mut Vec<(ServiceId, Reading)>) {
        self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
        let kept: f64 = readings.iter().map(|(id, _)| self.policies.streams[id.index()].policy.kept).sum();
        let fast = self.budget.time_for(self.budget.work_of(kept) / LEAST_SHARE);
        if !self.backlog.take_out(self.cx, self.load, ticket, readings, fast) {
            return;
        }
        self.count_taken(readings.iter().map(|(id, _)| *id));
        self.cx.sources.set_resuming(true);
        self.cx.awaited.request_review(self.cx.now);
    }

    /// Feeds the slice that [`Due::Slice`] has asked for.
    pub fn catch_up(&mut self) {
        self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
        feed_next_slice(self.cx, self.evaluator, self.budget, self.policies, self.cx.now);
    }

    /// Restores a spilled batch. Pass them in ticket order.
    pub(crate) fn restore_spilled_batch(&mut self, spilled_batch: &SpilledBatch) {
        self.policies.make_room_for_streams(self.cx);
        spilled_batch.readings.iter().for_each(|(id, _)| self.policies.counts[id.index()].received += 1);
        self.backlog.file(self.cx, self.load, self.policies, spilled_batch);
    }

    /// Takes over another worker's backlog, and holds the readers' clocks. The readings' queues are chosen only once
    /// the escalations are known.
    pub(crate) fn inherit(&mut self, readings: Vec<(ServiceId, Reading)>) {
        self.policies.make_room_for_streams(self.cx);
        for (id, reading) in &readings {
            self.policies.counts[id.index()].received += 1;
            note_deferred(
                self.cx,
                self.load,
                *id,
                self.policies.streams[id.index()].policy.queue(),
                0,
                reading.time,
            );
        }
        hold_readers(self.cx, self.cx.awaited.streams().collect::<Vec<_>>().into_iter());
        self.state.inherited = readings;
    }

    /// Defers the inherited readings, and returns the spilled batches to store. Call it after a warm-up, before any
    /// other readings.
    pub fn defer_inherited(&mut self) -> Vec<SpilledBatch> {
        self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
        let mut queues = BTreeMap::<QueueId, Vec<_>>::new();
        for (id, reading) in std::mem::take(&mut self.state.inherited) {
            self.cx.awaited.remove(id);
            let policy = &self.policies.streams[id.index()].policy;
            let queue = if let Some(Order::Defer(own)) = policy.order { own } else { policy.queue() };
            queues.entry(queue).or_default().push((id, reading));
        }
        queues
            .into_iter()
            .flat_map(|(queue, readings)| {
                self.backlog.defer(self.cx, self.load, self.budget, self.policies, queue, readings)
            })
            .collect()
    }
}
