//! Whether a batch of readings is taken, deferred or refused.

use std::collections::BTreeMap;

use eventloom_model::{Duration, Overload, Priority, Reading, ServiceId, Timestamp};

use super::TICK;
use super::backlog::{QueueId, SpilledBatch};
use super::policy::Order;
use crate::node::Node;

/// With more work than this in line at the door, in milliseconds, senders are not just kept waiting.
const LONGEST_LINE: f64 = 3_000.0;
/// Even the readings of a critical request must not fill the memory.
const LONGEST_CRITICAL_LINE: f64 = 10_000.0;
/// A line of fewer readings is never too long, whatever a poor measurement says.
const SHORT_LINE: usize = 10_000;
const SHORTEST_PAUSE: Duration = Duration(50);
const LONGEST_PAUSE: Duration = Duration::seconds(10);
/// It takes a moment for a cluster's gateways to hear that they are to refuse.
const SHORTEST_PRESS: Duration = Duration(500);

/// How a batch comes.
#[derive(Clone, Copy, Default)]
pub struct Door {
    /// How many readings of other batches are in line.
    pub waiting: usize,
    /// Whether its sender cannot be paused without harm. It is then deferred for as long as there is room.
    pub cannot_wait: bool,
    /// Whether it has been acknowledged already. None of it is then refused, but its streams may be pressed.
    pub is_stored: bool,
}

pub struct Admission<T> {
    /// To be handed in now.
    pub taken: Vec<(ServiceId, Reading, T)>,
    /// To be stored before the batch is acknowledged.
    pub deferred: Vec<SpilledBatch>,
    /// If any readings were refused: after how long to send the batch again.
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pressure {
    /// The readings cannot be taken now.
    Full,
    /// Nor can they be deferred in time.
    Overflowing,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Take,
    Defer(QueueId),
    Refuse,
}

/// In milliseconds of work.
#[derive(Clone, Copy)]
struct Demand {
    batch: f64,
    line: f64,
}

impl Node {
    /// If any of the rows are refused then all are, except those that a critical request needs.
    pub fn admit<T>(
        &mut self,
        now: Timestamp,
        rows: Vec<(ServiceId, Reading, T)>,
        door: Door,
    ) -> Admission<T> {
        self.count_received(now, &rows);
        let each = self.overload.budget.each();
        let line = if door.waiting < SHORT_LINE { 0.0 } else { door.waiting as f64 * each };
        if !self.overload.budget.is_watchful && self.overload.is_at_rest() && line <= LONGEST_LINE {
            rows.iter().for_each(|row| self.overload.counts[row.0.index()].taken += 1);
            self.overload.budget.take(self.now, rows.len());
            return Admission { taken: rows, deferred: Vec::new(), retry_after: None };
        }
        self.review_policies();
        let mut counts = BTreeMap::<ServiceId, usize>::new();
        rows.iter().for_each(|row| *counts.entry(row.0).or_default() += 1);
        let demand = Demand { batch: self.note_arrivals(&counts) as f64 * each, line };
        for level in [Pressure::Full, Pressure::Overflowing] {
            let is_news =
                |id: &ServiceId| self.overload.streams[id.index()].pressed[level as usize] + TICK <= now;
            let ids = counts.keys().copied().filter(is_news);
            let pressed: Vec<_> = ids.filter(|id| self.pressure(*id, demand) >= Some(level)).collect();
            if !pressed.is_empty() {
                pressed.iter().for_each(|id| self.overload.streams[id.index()].pressed[level as usize] = now);
                self.climb(pressed.iter().flat_map(|id| self.evaluators(*id)).collect(), level);
                self.review_policies();
            }
        }
        self.overload.budget.foreseen = self.overload.budget.debt(self.now) + demand.batch;
        self.press_outranked(counts.keys().copied());
        // To pause the sender of a critical stream would be to delay that stream.
        let insists = door.cannot_wait || counts.keys().any(|id| self.is_critical(*id));
        let mut ways: BTreeMap<_, _> =
            counts.keys().map(|id| (*id, self.way(*id, demand, insists))).collect();
        let mut retry_after = None;
        if ways.values().any(|way| *way == Way::Refuse) {
            let pauses = ways.iter().filter(|(_, way)| **way == Way::Refuse);
            retry_after = pauses.map(|(id, _)| self.pause_for(*id, demand)).max();
            for (id, way) in &mut ways {
                if door.is_stored && *way == Way::Refuse {
                    let pause = self.pause_for(*id, demand).max(SHORTEST_PRESS);
                    self.overload.pressed.insert(*id, self.now + pause);
                }
                *way = match (*way, door.is_stored) {
                    (Way::Refuse, true) => Some(self.way(*id, demand, true))
                        .filter(|way| *way != Way::Refuse)
                        .unwrap_or(Way::Take),
                    (_, false) if !self.is_critical(*id) => Way::Refuse,
                    (way, _) => way,
                };
            }
        }
        self.sort_out(rows, &ways, retry_after)
    }

    /// Counts readings that are handed in whatever the load, as a peer's matches are.
    pub fn wave_through<T>(&mut self, now: Timestamp, rows: &[(ServiceId, Reading, T)]) {
        self.count_received(now, rows);
        self.count_taken(rows.iter().map(|row| row.0));
    }

    fn count_received<T>(&mut self, now: Timestamp, rows: &[(ServiceId, Reading, T)]) {
        self.move_to(now);
        self.make_room_for_streams();
        self.overload.is_resuming = false;
        for (id, ..) in rows {
            self.overload.counts[id.index()].received += 1;
            self.handle_arrivals(now, *id, 1);
        }
    }

    /// Whether a critical request reads this stream, as of the last batch.
    pub fn is_critical(&self, id: ServiceId) -> bool {
        self.overload
            .streams
            .get(id.index())
            .is_some_and(|stream| stream.policy.priority == Priority::Critical)
    }

    /// A stream comes in at the priority of its highest reader. The lower ones give way by themselves.
    fn press_outranked(&mut self, streams: impl Iterator<Item = ServiceId>) {
        let (mut full, mut overflowing) = (Vec::new(), Vec::new());
        for id in streams {
            let stream = &mut self.overload.streams[id.index()];
            let (highest, lowest) = (stream.policy.priority, stream.policy.lowest);
            if lowest == highest
                || !self.overload.budget.is_tight(lowest)
                || stream.pressed[2] + TICK > self.now
            {
                continue;
            }
            stream.pressed[2] = self.now;
            for (instance, request) in
                self.evaluators(id).filter_map(|one| Some((one, self.request_of(one)?)))
            {
                let lag = self.overload.lags.get(&self.instances[instance].lane);
                let is_overdue = lag.is_some_and(|lag| lag.age(self.now) > lag.patience);
                match request.overload {
                    _ if request.priority == highest || !self.overload.budget.is_tight(request.priority) => {}
                    Some(Overload::Shed { .. }) if is_overdue => overflowing.push(instance),
                    _ => full.push(instance),
                }
            }
        }
        self.climb(full, Pressure::Full);
        self.climb(overflowing, Pressure::Overflowing);
        self.review_policies();
    }

    /// How many of them would be evaluated.
    fn note_arrivals(&mut self, counts: &BTreeMap<ServiceId, usize>) -> usize {
        let mut evaluated = 0;
        for (id, &count) in counts {
            let stream = &mut self.overload.streams[id.index()];
            stream.arrivals.add(self.now, count);
            if stream.policy.is_read() {
                self.overload.budget.arrivals[stream.policy.priority as usize].add(self.now, count);
                evaluated += count;
            }
        }
        evaluated
    }

    /// A stream that asks for less than half of an equal share is not made to wait behind those that flood.
    pub(super) fn is_modest(&self, id: ServiceId) -> bool {
        let (budget, stream) = (&self.overload.budget, &self.overload.streams[id.index()]);
        budget.share_of(stream.arrivals.at(self.now), budget.each()) * (self.overload.read_streams as f64)
            < 0.5
    }

    /// None if the controller has no say, or no reason to act.
    fn pressure(&self, id: ServiceId, demand: Demand) -> Option<Pressure> {
        let (budget, policy) = (&self.overload.budget, &self.overload.streams[id.index()].policy);
        let queue = self.overload.queue_of(id);
        let fits = || match budget.is_watchful {
            true => budget.debt(self.now) + demand.batch <= budget.limit(policy.priority, self.is_modest(id)),
            false => demand.line <= LONGEST_LINE,
        };
        let is_exempt = !policy.is_read() || policy.priority == Priority::Critical || policy.order.is_some();
        if is_exempt || queue.map_or_else(fits, QueueId::is_an_operators) {
            return None;
        }
        let is_in_time = policy.patience > Duration::ZERO && self.delay(id, demand) <= policy.patience;
        Some(if is_in_time { Pressure::Full } else { Pressure::Overflowing })
    }

    /// How long the batch would wait in the backlog. An empty queue takes one of any size.
    fn delay(&self, id: ServiceId, demand: Demand) -> Duration {
        let (budget, policy) = (&self.overload.budget, &self.overload.streams[id.index()].policy);
        let queue = self.overload.queue_of(id).unwrap_or(policy.queue());
        self.overload.backlog.queue(queue).map_or(Duration::ZERO, |queue| {
            let work = (queue.readings as f64 * budget.each() + demand.batch)
                * self.overload.backlog.rivals(queue) as f64;
            budget.time_for(work / budget.spare(self.now, policy.priority)).max(queue.age(self.now))
        })
    }

    fn way(&self, id: ServiceId, demand: Demand, insists: bool) -> Way {
        let (policy, queue) = (&self.overload.streams[id.index()].policy, self.overload.queue_of(id));
        // A stream stays in its queue until that has none of its readings, so none can overtake another.
        let defer = |usual: QueueId| match self.overload.backlog.has_room(self.settings.backlog_size) {
            true => Way::Defer(queue.unwrap_or(usual)),
            false => Way::Refuse,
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
            // It is only too large, and would be so every time.
            _ if queue.is_none() && demand.line == 0.0 && self.overload.budget.debt(self.now) == 0.0 => {
                Way::Take
            }
            _ => Way::Refuse,
        }
    }

    /// Whether it has such a backlog that even one more reading would be refused.
    pub(super) fn is_overflowing(&self, id: ServiceId) -> bool {
        self.overload.queue_of(id).is_some()
            && self.way(id, Demand { batch: 0.0, line: 0.0 }, false) == Way::Refuse
    }

    fn pause_for(&self, id: ServiceId, demand: Demand) -> Duration {
        let policy = &self.overload.streams[id.index()].policy;
        let pause = match policy.order {
            Some(_) => Duration::seconds(1),
            None if policy.patience > Duration::ZERO => Duration(self.delay(id, demand).0 / 2),
            None => self.overload.budget.time_for(self.overload.budget.debt(self.now).max(demand.line)),
        };
        pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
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
                self.overload.counts[id.index()].refused += 1;
                refused.entry(id).and_modify(|time| *time = reading.time.min(*time)).or_insert(reading.time);
                continue;
            }
            self.note_retry(id, reading.time);
            // Whether it is late is judged now. One that fails is handed in, to be set aside with its reason.
            // One that its mode keeps from the engine must not wait for a time when that mode is over.
            if let Way::Defer(queue) = ways[&id]
                && self.catalog.mode(id).is_evaluated()
                && self.check(self.now, id, &mut reading).is_ok()
            {
                queues.entry(queue).or_default().push((id, reading));
            } else {
                taken.push((id, reading, origin));
            }
        }
        self.count_taken(taken.iter().map(|row| row.0));
        let deferred = queues.into_iter().flat_map(|(queue, readings)| self.defer(queue, readings)).collect();
        for (id, oldest) in refused {
            self.note_refusal(id, oldest, retry_after.unwrap_or_default());
        }
        self.hold_readers(ways.iter().filter(|(_, way)| **way != Way::Take).map(|(id, _)| *id));
        Admission { taken, deferred, retry_after }
    }

    pub(super) fn count_taken(&mut self, readings: impl Iterator<Item = ServiceId>) {
        let mut evaluated = 0;
        for id in readings {
            self.overload.counts[id.index()].taken += 1;
            evaluated += usize::from(self.overload.streams[id.index()].policy.is_read());
        }
        self.overload.budget.take(self.now, evaluated);
    }
}
