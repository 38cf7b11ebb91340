//! `all`, `any`, `atleast` and `seq`, with a window of time on each operand.

use eventloom_model::{
    Circuit, Duration, Evaluator, Name, Operation, Operator, Role, ServiceId, Stage, Timestamp,
};

use super::{Failures, Windows};
use crate::event::{Arrival, Event, Trace};

/// A `where` is tried on every row of events. Past this many, an instant gets no answer.
const MOST_ROWS: usize = 1_000_000;

pub(crate) struct Joining {
    windows: Windows,
    ports: Vec<Port>,
    /// How many events make a row, if there is a `where`.
    row: Option<usize>,
    /// With no order and no `where`, an event hides its operand's earlier ones that start no later.
    supersedes: bool,
}

struct Port {
    role: Role,
    range: Duration,
    /// Whether a match can end with its event.
    ends: bool,
    /// The services behind the `no`s just before it.
    silent: Vec<ServiceId>,
}

impl Joining {
    /// Each operand comes with its circuit, unless it is the steps of `operation` so far.
    pub fn new(
        evaluator: Option<&dyn Evaluator>,
        operation: &Operation<Circuit>,
        operands: &[(Role, Option<&Circuit>)],
    ) -> Self {
        let (ordered, within, filter) =
            (operation.operator == Operator::Seq, operation.within, operation.filter.as_ref());
        let steps = operands.iter().filter(|(role, _)| *role == Role::Present).count();
        let needed = operation.needed().min(steps);
        let labelled: Vec<(Role, Option<&Name>)> =
            operands.iter().map(|(role, circuit)| (*role, circuit.and_then(Circuit::label))).collect();
        let stage = if ordered || filter.is_some() {
            Stage::Join { operands: labelled, needed, ordered, within, filter }
        } else {
            Stage::Quorum { needed, operands: steps, within }
        };
        let mut silent = Vec::new();
        let ports = operands.iter().enumerate().map(|(port, (role, circuit))| {
            let is_last = port + 1 == operands.len();
            let range = if needed == 1 || (ordered && is_last) {
                Duration::ZERO
            } else {
                within.unwrap_or(Duration::MAX)
            };
            if *role != Role::Present {
                silent.extend(circuit.iter().flat_map(|circuit| circuit.sources()));
                return Port { role: *role, range, ends: false, silent: Vec::new() };
            }
            Port { role: *role, range, ends: is_last || !ordered, silent: std::mem::take(&mut silent) }
        });
        Self {
            windows: Windows::new(evaluator, &stage, operands.len()),
            ports: ports.collect(),
            row: filter.map(|_| needed),
            supersedes: matches!(stage, Stage::Quorum { .. }),
        }
    }

    pub(super) fn step(
        &mut self,
        now: Timestamp,
        arrivals: &mut Vec<Arrival>,
        failures: &mut Failures,
    ) -> Option<Event> {
        let can_end = arrivals.iter().any(|arrival| self.ports[arrival.port].ends);
        for (window, port) in self.ports.iter().enumerate() {
            self.windows.drop_before(window, now - port.range);
        }
        for Arrival { port, event } in arrivals.drain(..) {
            let Windows { entries, traces, .. } = &mut self.windows;
            while self.supersedes && entries[port].pop_back_if(|old| old.start <= event.start).is_some() {
                traces[port].pop_back();
            }
            let label = event.trace.label().cloned().unwrap_or_default();
            self.windows.push(port, event.start, now, label, Some(event.trace));
        }
        if !can_end {
            return None;
        }
        if self.rows() > MOST_ROWS {
            failures
                .push((now, "a `where` has over a million rows of events to try; narrow its window".into()));
            return None;
        }
        let rows = self.windows.ask(now, failures);
        let start = Timestamp(rows.first()?[0].as_number()? as i64);
        let mut events: Vec<_> =
            rows.iter().flat_map(|row| &row[1..]).filter_map(|n| self.windows.event(n)).collect();
        events.sort_by_key(|(port, _)| *port);
        let parts = events
            .into_iter()
            .map(|(port, e)| e.trace.with_silence(&self.ports[port].silent, e.start.previous()));
        Some(Event { start, end: now, trace: Trace::Joined(parts.collect()) })
    }

    /// How many rows of events the query goes through, if that grows faster than its windows.
    fn rows(&self) -> usize {
        let Some(needed) = self.row else { return 0 };
        let steps =
            self.ports.iter().zip(&self.windows.entries).filter(|(port, _)| port.role == Role::Present);
        let sizes: Vec<usize> = steps.map(|(_, entries)| entries.len()).collect();
        sizes.windows(sizes.len() - needed + 1).map(|place| place.iter().sum()).fold(1, usize::saturating_mul)
    }
}
