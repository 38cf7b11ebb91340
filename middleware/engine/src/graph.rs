//! The graph, and how events and time move through it.

use std::collections::VecDeque;
use std::sync::Arc;

use eventloom_model::{Evaluator, Name, Reading, ServiceId, Shape, Timestamp, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::event::{Arrival, Detection, Event, Trace, Witness, Words};
use crate::gate::Gate;
use crate::lane::{ClosedLanes, Lane};
use crate::operators::{Effort, Operator, Quorum};
use crate::prefilter::{Ledger, Prefilter, Screen};
use crate::threshold::Entrance;

/// Events that cannot complete a match are taken in batches of this many.
const MOST_WAITING: usize = 12;

#[derive(Default)]
pub struct Engine {
    pub(crate) vertices: Vec<Vertex>,
    pub(crate) vacant: Vec<usize>,
    /// The operators that a new circuit may share, by what they compute.
    pub(crate) shared: FxHashMap<Shape, usize>,
    /// By service, the operators that take its readings.
    pub(crate) entrances: Vec<Vec<Entrance>>,
    closed_lanes: ClosedLanes,
    pub(crate) words: Words,
    pub(crate) evaluator: Option<Arc<dyn Evaluator>>,
    pub(crate) prefilter: Prefilter,
    pub(crate) ledger: Ledger,
    woken: Vec<usize>,
    failures: VecDeque<Failure>,
    // Buffers, kept to spare allocations.
    arrivals: Vec<Arrival>,
    pub(crate) yielded: Vec<Event>,
}

/// An operator in the graph. The fields are ordered so that those that every event touches lie together.
#[repr(C)]
pub(crate) struct Vertex {
    /// Each with the number of the operand that we are to it.
    pub consumers: SmallVec<[(u32, u32); 2]>,
    /// A lower bound on the next instant at which this operator, or one below it, can yield.
    pub due: Timestamp,
    /// The last instant that it has processed.
    pub done: Timestamp,
    pub spoiled: bool,
    unsorted: bool,
    /// Whether, of several events of its first operand in a row, only the last can matter.
    pub wants_only_the_latest: bool,
    pub screen: Option<Box<Screen>>,
    /// The end of the event that came last.
    newest: Timestamp,
    inbox: VecDeque<Arrival>,
    pub gate: Gate,
    pub inputs: SmallVec<[u32; 4]>,
    pub operator: Operator,
    pub service: Option<ServiceId>,
    pub shape: Option<Shape>,
}

/// An open circuit.
#[derive(Debug, PartialEq, Eq)]
pub struct Outlet(pub(crate) usize);

/// A reading arrived for an instant that an operator had already processed. Reopen the circuit from this time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spoiled(pub Timestamp);

/// A query or a `where` got no answer for an instant, so an outlet may lack matches.
pub struct Failure {
    /// The number given to [`Engine::open`].
    pub outlet: usize,
    pub end: Timestamp,
    pub why: String,
}

impl Vertex {
    pub fn new(operator: Operator) -> Self {
        Self {
            due: Timestamp::MAX,
            done: Timestamp::MIN,
            spoiled: false,
            unsorted: false,
            wants_only_the_latest: false,
            screen: None,
            newest: Timestamp::MIN,
            inbox: VecDeque::new(),
            gate: Gate::default(),
            consumers: SmallVec::new(),
            inputs: SmallVec::new(),
            operator,
            service: None,
            shape: None,
        }
    }

    /// A copy of the events in its inbox up to an instant, in the order in which it will take them.
    pub fn waiting(&self, until: Timestamp) -> Vec<Arrival> {
        let mut arrivals: Vec<_> =
            self.inbox.iter().filter(|arrival| arrival.event.end <= until).cloned().collect();
        arrivals.sort_by_key(|arrival| arrival.event.end);
        arrivals
    }

    /// Records that it has processed every instant up to `time`.
    #[inline]
    pub fn pass(&mut self, time: Timestamp) {
        match &mut self.operator {
            // An outlet has no state, so an event for a past instant is harmless.
            Operator::Outlet(_) => return,
            Operator::Inlet(inlet) => {
                inlet.pass(time);
                self.screen.iter_mut().for_each(|screen| screen.pass(time));
            }
            _ => {}
        }
        self.done = self.done.max(time);
    }
}

impl Engine {
    pub fn new(prefilter: Prefilter) -> Self {
        Self { prefilter, ..Self::default() }
    }

    pub fn set_evaluator(&mut self, evaluator: Arc<dyn Evaluator>) {
        self.evaluator = Some(evaluator);
    }

    /// Sets the id under which queries see a service.
    pub fn name_service(&mut self, service: ServiceId, id: Name) {
        let services = &mut self.words.services;
        services.resize(services.len().max(service.index() + 1), Name::default());
        services[service.index()] = id;
    }

    /// Forgets every circuit. Their outlets must not be used again.
    pub fn clear(&mut self) {
        let (words, evaluator) = (std::mem::take(&mut self.words), self.evaluator.take());
        *self = Self { words, evaluator, ..Self::new(self.prefilter) };
    }

    #[inline]
    pub fn poll_failure(&mut self) -> Option<Failure> {
        self.failures.pop_front()
    }

    /// Reports a failure to every outlet above an operator.
    fn fail(&mut self, id: usize, end: Timestamp, why: &str) {
        if let Operator::Outlet(outlet) = self.vertices[id].operator {
            self.failures.push_back(Failure { outlet, end, why: why.into() });
        }
        let mut consumers = self.vertices[id].consumers.clone();
        // A repeat has one operator as many of its operands.
        consumers.dedup_by_key(|(consumer, _)| *consumer);
        for (consumer, _) in consumers {
            self.fail(consumer as usize, end, why);
        }
    }

    #[inline]
    pub fn handle_reading(&mut self, service: ServiceId, reading: &Reading) {
        let is_taken = self.offer(service, reading);
        self.ledger.end_reading(service, is_taken);
    }

    /// Handles a reading that other engines get too, so it never counts as dropped here. Returns whether any operator
    /// has taken it, or still may.
    pub(crate) fn share_reading(&mut self, service: ServiceId, reading: &Reading) -> bool {
        let is_kept = self.offer(service, reading) || self.ledger.is_current_stacked();
        self.ledger.end_reading(service, true);
        is_kept
    }

    pub(crate) fn takes(&self, service: ServiceId) -> bool {
        self.entrances.get(service.index()).is_some_and(|entrances| !entrances.is_empty())
    }

    /// Whether any operator takes it.
    #[inline]
    fn offer(&mut self, service: ServiceId, reading: &Reading) -> bool {
        // Moved out temporarily, so that the graph can be mutated during the loop.
        let Some(entrances) = self.entrances.get_mut(service.index()).map(std::mem::take) else {
            return false;
        };
        let (time, values, mut taken) = (reading.time, reading.values.as_slice(), false);
        for Entrance { vertex, lane, threshold } in &entrances {
            if self.is_closed(*lane) {
                continue;
            }
            match threshold.as_ref().map(|threshold| (threshold, values.get(threshold.column as usize))) {
                Some((threshold, Some(&Value::Number(number)))) => {
                    if threshold.holds(number.0) {
                        taken = true;
                        let (signal, label) = (threshold.signal, threshold.label);
                        self.pass_on(*vertex as usize, time, || {
                            Trace::Reading(Witness {
                                signal,
                                service,
                                time,
                                value: Value::Number(number),
                                label,
                            })
                        });
                    }
                }
                _ => taken |= self.take(*vertex as usize, service, reading),
            }
        }
        self.entrances[service.index()] = entrances;
        taken
    }

    /// Delivers a reading to one lane that was closed when the reading arrived.
    pub fn handle_reading_in(&mut self, lane: Lane, service: ServiceId, reading: &Reading) {
        for position in 0..self.entrances.get(service.index()).map_or(0, Vec::len) {
            let entrance = &self.entrances[service.index()][position];
            if entrance.lane == lane {
                self.take(entrance.vertex as usize, service, reading);
            }
        }
        self.ledger.end_reading(service, true);
    }

    /// Stops delivering readings to a lane until the lanes are opened.
    pub fn close_lane(&mut self, lane: Lane) {
        self.closed_lanes.insert(lane);
    }

    pub fn open_lanes(&mut self) {
        self.closed_lanes.clear();
    }

    #[inline]
    pub fn is_closed(&self, lane: Lane) -> bool {
        self.closed_lanes.contains(lane)
    }

    #[inline]
    fn pass_on(&mut self, id: usize, time: Timestamp, trace: impl Fn() -> Trace) {
        let mut position = 0;
        while let Some(&consumer) = self.vertices[id].consumers.get(position) {
            self.deliver(consumer, time, || Event { start: time, end: time, trace: trace() });
            position += 1;
        }
    }

    /// Passes a reading to an operator. False if a pre-filter holds it back.
    pub(crate) fn take(&mut self, id: usize, service: ServiceId, reading: &Reading) -> bool {
        if self.vertices[id].screen.is_some() && !self.admits(id, service, reading) {
            return false;
        }
        let vertex = &mut self.vertices[id];
        let Operator::Inlet(inlet) = &mut vertex.operator else { return false };
        let taken =
            if vertex.spoiled { Err(reading.time) } else { inlet.take(service, reading, &mut self.yielded) };
        if let Err(time) = taken {
            self.spoil(id, time);
        } else if !self.yielded.is_empty() || vertex.operator.timer() < vertex.due {
            self.publish(id);
        }
        true
    }

    /// The number given to [`Engine::open`] for an outlet that has become due, or due earlier.
    #[inline]
    pub fn poll_woken(&mut self) -> Option<usize> {
        self.woken.pop()
    }

    /// The outlet's next due time. Draining it to any earlier instant would do nothing.
    #[inline]
    pub fn due(&self, outlet: &Outlet) -> Timestamp {
        self.vertices[outlet.0].due
    }

    /// Closes the instants up to `until`, and appends the matches that end in them. After a late
    /// reading, those can include instants that were drained before.
    pub fn drain(
        &mut self,
        outlet: &Outlet,
        until: Timestamp,
        into: &mut Vec<Detection>,
    ) -> Result<(), Spoiled> {
        self.advance(outlet.0, until.min(Timestamp::MAX.previous()));
        while let Some(event) = self.yielded.pop() {
            into.push(self.words.spell_out(&event));
        }
        let vertex = &self.vertices[outlet.0];
        if vertex.spoiled { Err(Spoiled(vertex.due)) } else { Ok(()) }
    }

    /// Does all the work of [`Self::drain`] except returning the matches.
    pub(crate) fn prepare(&mut self, outlet: &Outlet, until: Timestamp) {
        if self.due(outlet) <= until {
            self.advance(self.vertices[outlet.0].inputs[0] as usize, until.min(Timestamp::MAX.previous()));
        }
    }

    /// How many operators there are, outlets aside.
    pub fn operators(&self) -> usize {
        self.vertices.iter().filter(|v| !matches!(v.operator, Operator::Outlet(_) | Operator::Vacant)).count()
    }

    /// Advances an operator to `until`. An outlet's events are left in `yielded`, newest first.
    pub(crate) fn advance(&mut self, id: usize, until: Timestamp) {
        if self.vertices[id].due > until {
            return;
        }
        let mut below = Timestamp::MAX;
        for position in 0..self.vertices[id].inputs.len() {
            let input = self.vertices[id].inputs[position] as usize;
            if self.vertices[input].due <= until {
                self.advance(input, until);
            }
            below = below.min(self.vertices[input].due);
        }
        if self.vertices[id].spoiled {
            return;
        }
        if self.vertices[id].screen.is_some() {
            below = below.min(self.unstack(id, until));
        }
        let vertex = &mut self.vertices[id];
        if std::mem::take(&mut vertex.unsorted) {
            vertex.inbox.make_contiguous().sort_by_key(|arrival| arrival.event.end);
            vertex.newest = vertex.inbox.back().map_or(Timestamp::MIN, |last| last.event.end);
        }
        let next = loop {
            if vertex.wants_only_the_latest {
                drop_superseded(&mut vertex.inbox, until);
            }
            let now =
                vertex.inbox.front().map_or(Timestamp::MAX, |a| a.event.end).min(vertex.operator.timer());
            if now > until {
                break now;
            }
            while let Some(arrival) = vertex.inbox.pop_front_if(|arrival| arrival.event.end == now) {
                self.arrivals.push(arrival);
            }
            vertex.operator.step(now, &mut self.arrivals, &self.words, &mut self.yielded);
            vertex.pass(now);
        };
        vertex.due = next.min(below);
        match &mut vertex.operator {
            Operator::Outlet(_) => return self.yielded.reverse(),
            Operator::Query(query) => {
                std::mem::take(&mut query.failures).iter().for_each(|(end, why)| self.fail(id, *end, why));
            }
            Operator::Translated(stage) => {
                std::mem::take(&mut stage.failures).iter().for_each(|(end, why)| self.fail(id, *end, why));
            }
            Operator::Correlated(sequence) => {
                let failures = std::mem::take(&mut sequence.effort.failures);
                failures.into_iter().for_each(|end| self.fail(id, end, Effort::EXCUSE));
            }
            Operator::Quorum(Quorum { effort: Some(effort), .. }) => {
                let failures = std::mem::take(&mut effort.failures);
                failures.into_iter().for_each(|end| self.fail(id, end, Effort::EXCUSE));
            }
            _ => {}
        }
        self.publish(id);
    }

    /// Hands what an operator has just yielded to its consumers, and makes its timer known.
    #[inline]
    pub(crate) fn publish(&mut self, id: usize) {
        if !self.yielded.is_empty() {
            let mut yielded = std::mem::take(&mut self.yielded);
            let last = self.vertices[id].consumers.len() - 1;
            for event in yielded.drain(..) {
                for position in 0..last {
                    self.deliver(self.vertices[id].consumers[position], event.end, || event.clone());
                }
                self.deliver(self.vertices[id].consumers[last], event.end, || event);
            }
            self.yielded = yielded;
        }
        let vertex = &self.vertices[id];
        if vertex.operator.timer() < vertex.due {
            self.wake(id, vertex.operator.timer());
        }
    }

    /// The event is made in its place in the inbox: copying it there would cost as much again.
    #[inline(always)]
    fn deliver(&mut self, (id, port): (u32, u32), end: Timestamp, event: impl FnOnce() -> Event) {
        let vertex = &mut self.vertices[id as usize];
        if end <= vertex.done || vertex.spoiled {
            return self.spoil(id as usize, end);
        }
        vertex.unsorted |= end < vertex.newest;
        vertex.newest = end;
        vertex.inbox.push_back(Arrival { port: port as usize, event: event() });
        let concerns = vertex.gate.opens(port as usize, end) | (vertex.inbox.len() >= MOST_WAITING);
        if concerns && end < vertex.due {
            self.wake(id as usize, end);
        }
    }

    pub(crate) fn wake(&mut self, id: usize, time: Timestamp) {
        let vertex = &mut self.vertices[id];
        if time >= vertex.due {
            return;
        }
        vertex.due = time;
        if let Operator::Outlet(number) = vertex.operator {
            self.woken.push(number);
        }
        for position in 0..vertex.consumers.len() {
            self.wake(self.vertices[id].consumers[position].0 as usize, time);
        }
    }

    pub(crate) fn spoil(&mut self, id: usize, time: Timestamp) {
        self.wake(id, time);
        if !std::mem::replace(&mut self.vertices[id].spoiled, true) {
            self.withdraw(id);
            for position in 0..self.vertices[id].consumers.len() {
                self.spoil(self.vertices[id].consumers[position].0 as usize, time);
            }
        }
    }

    /// Stops offering an operator to new circuits.
    pub(crate) fn withdraw(&mut self, id: usize) {
        if let Some(shape) = self.vertices[id].shape.take()
            && self.shared.get(&shape) == Some(&id)
        {
            self.shared.remove(&shape);
        }
    }
}

/// Of a run of the first operand's events, keeps the last two: another operand's event of the same
/// instant as the last must follow the one before.
#[inline]
fn drop_superseded(inbox: &mut VecDeque<Arrival>, until: Timestamp) {
    let mut run = inbox.iter().take_while(|arrival| arrival.port == 0 && arrival.event.end <= until);
    let (mut superseded, mut count, mut end) = (0, 0, Timestamp::MIN);
    for arrival in &mut run {
        superseded = if arrival.event.end > end { count.max(1) - 1 } else { superseded };
        (count, end) = (count + 1, arrival.event.end);
    }
    inbox.drain(..superseded);
}
