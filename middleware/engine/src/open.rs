//! Opening and closing circuits, and which of them share operators.
//!
//! A circuit is first built from fresh operators and warmed from the log, since an operator that already exists cannot
//! give its past events again. Then each fresh operator that duplicates an existing one is brought to the same instant
//! as that one, and replaced by it.

use std::collections::BTreeSet;

use eventloom_model::{Circuit, EngineKind, Lifetime, Timestamp, push_entry};

use crate::build::{Built, build};
use crate::graph::{Engine, Outlet, Vertex};
use crate::lane::Lane;
use crate::operators::Operator;
use crate::recall::{Recalled, Wanted};

impl Engine {
    /// Opens a circuit that gives every match ending at `from` or later, and may give earlier ones
    /// that are not to be trusted. `recall` must give all the readings that the engine has been handed
    /// within what it is asked for, and no others. `number` comes back from [`Engine::poll_woken`].
    pub fn open(
        &mut self,
        circuit: &Circuit,
        kind: EngineKind,
        (number, lane): (usize, Lane),
        from: Timestamp,
        mut recall: impl FnMut(Wanted<'_>) -> Recalled,
    ) -> Outlet {
        let Built { root, fresh, wanted } = build(self, circuit, kind, lane, from);
        let outlet = self.add(Operator::Outlet(number), &[root]);
        // The first reading of the latest signal. The further members of a combined one come right after it.
        let mut first = Timestamp::MAX;
        for (id, mut wanted) in wanted {
            let watches_silence = matches!(wanted, Wanted::Values(_, need) if need.silence);
            let is_further = matches!(wanted, Wanted::Current(..));
            if let Wanted::Current(_, since) = &mut wanted {
                *since = first.min(*since);
            }
            let mut past = recall(wanted);
            let Recalled { pieced, before, .. } = past;
            if is_further {
                self.limit_value(id, past.lifetime.take());
            } else {
                first = past.readings.first().map_or(Timestamp::MAX, |(_, reading)| reading.time);
                self.skip_rows(id, before);
            }
            self.vertices[id].screen.iter_mut().for_each(|screen| screen.sift(&mut past.readings));
            if let Operator::Inlet(inlet) = &mut self.vertices[id].operator {
                inlet.warm(past, watches_silence, &mut self.yielded);
            }
            self.publish(id);
            if pieced {
                self.vertices[id].shape = None;
            }
        }
        self.advance(outlet, from.previous());
        self.yielded.clear();
        for id in fresh {
            self.vertices[id].pass(from.previous());
            self.share(id);
        }
        Outlet(outlet)
    }

    /// Tells the queries that take a signal how many readings it has had before those that they will get.
    fn skip_rows(&mut self, id: usize, before: u64) {
        for (consumer, port) in self.vertices[id].consumers.clone() {
            match &mut self.vertices[consumer as usize].operator {
                Operator::Query(query) => query.skip(port as usize, before),
                Operator::Median(_) => self.skip_rows(consumer as usize, before),
                _ => {}
            }
        }
    }

    /// Tells the median that takes a member's readings how long each of them counts.
    fn limit_value(&mut self, id: usize, lifetime: Option<Lifetime>) {
        let (consumer, port) = self.vertices[id].consumers[0];
        if let (Operator::Median(median), Some(lifetime)) =
            (&mut self.vertices[consumer as usize].operator, lifetime)
        {
            median.limit(port as usize, lifetime.limit);
        }
    }

    pub fn close(&mut self, outlet: Outlet) {
        self.release(outlet.0);
    }

    /// Moves a circuit to a lane. Does nothing and returns false if another circuit uses any of its operators.
    pub fn move_to_lane(&mut self, outlet: &Outlet, lane: Lane) -> bool {
        let own = self.below(outlet);
        let mut consumers = own.iter().flat_map(|id| &self.vertices[*id].consumers);
        if consumers.any(|(consumer, _)| !own.contains(&(*consumer as usize))) {
            return false;
        }
        self.stop_sharing(outlet);
        for (id, service) in own.iter().filter_map(|id| Some((*id, self.vertices[*id].service?))) {
            let entrances = self.entrances[service.index()].iter_mut();
            entrances
                .filter(|entrance| entrance.vertex as usize == id)
                .for_each(|entrance| entrance.lane = lane);
        }
        true
    }

    /// Prevents circuits that are opened later from sharing this circuit's operators.
    pub fn stop_sharing(&mut self, outlet: &Outlet) {
        self.below(outlet).into_iter().for_each(|id| self.withdraw(id));
    }

    fn below(&self, outlet: &Outlet) -> BTreeSet<usize> {
        let (mut found, mut rest) = (BTreeSet::new(), vec![outlet.0]);
        while let Some(id) = rest.pop() {
            if found.insert(id) {
                rest.extend(self.vertices[id].inputs.iter().map(|input| *input as usize));
            }
        }
        found
    }

    fn share(&mut self, id: usize) {
        if self.vertices[id].inputs.iter().any(|input| self.vertices[*input as usize].shape.is_none()) {
            self.vertices[id].shape = None;
        }
        let Some(shape) = self.vertices[id].shape else { return };
        let twin = *self.shared.entry(shape).or_insert(id);
        if twin == id {
            return;
        }
        let instant = self.vertices[id].done.max(self.vertices[twin].done);
        self.advance(twin, instant);
        self.advance(id, instant);
        if self.vertices[twin].spoiled {
            self.shared.insert(shape, id);
            return;
        }
        for (consumer, port) in std::mem::take(&mut self.vertices[id].consumers) {
            self.vertices[consumer as usize].inputs[port as usize] = twin as u32;
            self.vertices[twin].consumers.push((consumer, port));
            self.wake(consumer as usize, self.vertices[twin].due);
        }
        self.release(id);
    }

    pub(crate) fn add(&mut self, operator: Operator, inputs: &[usize]) -> usize {
        let id = self.vacant.pop().unwrap_or(self.vertices.len());
        if id == self.vertices.len() {
            push_entry(&mut self.vertices, Vertex::new(Operator::Vacant));
        }
        self.vertices[id].operator = operator;
        for (port, input) in inputs.iter().enumerate() {
            self.vertices[id].inputs.push(*input as u32);
            self.vertices[*input].consumers.push((id as u32, port as u32));
        }
        id
    }

    /// Removes an operator that has no consumers, and whatever only it consumed.
    fn release(&mut self, id: usize) {
        self.withdraw(id);
        let mut vertex = std::mem::replace(&mut self.vertices[id], Vertex::new(Operator::Vacant));
        self.vacant.push(id);
        // Its stack does not count as dropped: a successor may be warmed with those readings.
        vertex.screen.iter_mut().for_each(|screen| screen.release(&mut self.ledger, |_, _| ()));
        if let Some(service) = vertex.service {
            self.entrances[service.index()].retain(|entrance| entrance.vertex as usize != id);
        }
        vertex.inputs.sort_unstable();
        vertex.inputs.dedup();
        for input in vertex.inputs {
            let consumers = &mut self.vertices[input as usize].consumers;
            consumers.retain(|(consumer, _)| *consumer as usize != id);
            if consumers.is_empty() {
                self.release(input as usize);
            }
        }
    }
}
