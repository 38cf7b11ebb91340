//! One plan of an instance, and the time from which its matches count.

use std::collections::BTreeSet;
use std::sync::Arc;

use eventloom_engine::Lookback;
use eventloom_model::{
    Circuit, Duration, EngineKind, Extent, Operator, Pattern, Report, Request, Role, ServiceId, Timestamp,
    Window,
};
use eventloom_planner::{Brief, Plan};

use super::sensitivity::is_plain;
use crate::sources::log::Log;

#[derive(Clone)]
pub(crate) struct Epoch {
    pub from: Timestamp,
    pub number: u32,
    /// The request as it was when the brief was made.
    pub request: Arc<Request>,
    pub brief: Arc<Brief>,
    pub lookback: Lookback,
    pub circuit: Arc<Circuit>,
    pub sources: Vec<ServiceId>,
    /// The services and columns for which the expiry of a value matters. Sorted.
    pub lapsing: Box<[(ServiceId, usize)]>,
    /// Whether no reading of another instant can change a match, so that a match need not wait.
    pub is_instantaneous: bool,
    /// Whether any of its signals is combined.
    pub combines: bool,
}

impl Epoch {
    pub fn new(from: Timestamp, number: u32, request: Arc<Request>, plan: &Plan) -> Self {
        Self::of_circuit(from, number, request, plan.brief.clone(), plan.circuit.clone())
    }

    pub fn of_circuit(
        from: Timestamp,
        number: u32,
        request: Arc<Request>,
        brief: Arc<Brief>,
        circuit: Arc<Circuit>,
    ) -> Self {
        let (mut lookback, combines) = (Lookback::of(&brief.pattern), circuit.combines());
        // A median takes the other members' values from before its leading member's reading.
        lookback.readings += usize::from(combines);
        Self {
            from,
            number,
            request,
            lookback,
            brief,
            sources: circuit.sources(),
            lapsing: lapsing(&circuit),
            is_instantaneous: is_instantaneous(&circuit),
            combines,
            circuit,
        }
    }

    #[inline]
    pub fn reads(&self, service: ServiceId) -> bool {
        self.sources.binary_search(&service).is_ok()
    }

    /// Whether its circuit is one test of each reading, which takes readings in any order.
    #[inline]
    pub fn is_filter(&self) -> bool {
        matches!(*self.circuit, Circuit::Condition(..))
            && self.brief.engine == EngineKind::Native
            && self.is_instantaneous
    }

    /// Whether it is an `ISTREAM` or a `DSTREAM`.
    pub fn reports_changes(&self) -> bool {
        self.brief.pattern.query().is_some_and(|query| query.report != Report::All)
    }

    /// The last instant at which a match can depend on a reading of this log and time.
    pub fn reach(&self, log: &Log, time: Timestamp) -> Timestamp {
        let Lookback { time: length, readings, landmark } = self.lookback;
        if landmark <= time || (readings > 0 && counts_blocks(&self.brief.pattern)) {
            return Timestamp::MAX;
        }
        if readings > 0 {
            return log.nth_after(time + length, readings) + length;
        }
        time + self.only_window().unwrap_or(length)
    }

    /// The range of a query whose rows depend on one window alone. The graphs may have changed since other windows
    /// were answered, so those must be left as they are.
    fn only_window(&self) -> Option<Duration> {
        let query = self.brief.pattern.query().filter(|query| query.report == Report::All)?;
        match query.windows[..] {
            [ref window] => match window.extent {
                Extent::Hopping { range, step } if range + step == self.lookback.time => Some(range),
                _ => None,
            },
            _ => None,
        }
    }
}

fn lapsing(circuit: &Circuit) -> Box<[(ServiceId, usize)]> {
    let mut found = BTreeSet::new();
    circuit.visit_leaves(&mut |leaf| {
        if let Circuit::Condition(condition, feeds) = leaf
            && condition.sees_lapses()
            && feeds.iter().all(|feed| feed.through.is_none())
        {
            found.extend(feeds.iter().map(|feed| (feed.service, feed.column)));
        }
    });
    found.into_iter().collect()
}

fn is_instantaneous(circuit: &Circuit) -> bool {
    match circuit {
        Circuit::Condition(condition, feeds) => {
            is_plain(condition) && feeds.iter().all(|feed| feed.through.is_none() && feed.others.is_none())
        }
        Circuit::Member(member) => member.inner.as_deref().is_none_or(is_instantaneous),
        Circuit::Operation(operation) => {
            operation.operator == Operator::Any
                && operation
                    .operands
                    .iter()
                    .all(|one| one.role == Role::Present && is_instantaneous(&one.pattern))
        }
    }
}

/// Whether one reading more moves the bounds of all later windows.
pub(crate) fn counts_blocks(pattern: &Pattern) -> bool {
    pattern.conditions().into_iter().any(|condition| {
        let mut windows = condition.query().into_iter().flat_map(|query| &query.windows);
        matches!(condition.closing_window(), Some(Window::Blocks(_)))
            || windows.any(|window| matches!(window.extent, Extent::Rows { step, .. } if step > 1))
    })
}
