//! Runs continuous queries as jobs off the event path. Only the query's own instance waits for the result.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use eventloom_engine::{Prefetch, Prefetched};
use eventloom_model::Circuit;

use super::Evaluator;
use super::watermark::watermark;
use crate::context::Context;

/// The windows of one instance that are to be answered. Hand the result to
/// [`Node::handle_answers`](crate::Node::handle_answers).
pub struct QueryJob {
    instance: usize,
    circuit: Arc<Circuit>,
    prefetch: Prefetch,
}

pub struct QueryAnswers {
    instance: usize,
    circuit: Arc<Circuit>,
    answers: Prefetched,
}

#[derive(Default)]
pub(super) struct QueryJobs {
    untaken: VecDeque<QueryJob>,
    /// By instance, the circuit for which a job is running.
    running: BTreeMap<usize, Arc<Circuit>>,
}

impl QueryJob {
    pub fn run(self) -> QueryAnswers {
        QueryAnswers { instance: self.instance, circuit: self.circuit, answers: self.prefetch.run() }
    }
}

impl Evaluator {
    /// Whether a ready instance is to wait for a job, which is made if need be.
    pub(super) fn waits_for_job(&mut self, cx: &mut Context, id: usize) -> bool {
        let is_query =
            cx.instances.get_mut(id).is_some_and(|instance| instance.is_query() && instance.only_drains());
        if !is_query || !self.can_wait(cx, id) {
            return false;
        }
        let until = watermark(cx, id).max(cx.instances[id].evaluated);
        let instance = &mut cx.instances[id];
        let circuit = &instance.last_epoch().circuit;
        if !self.jobs.running.get(&id).is_some_and(|running| Arc::ptr_eq(running, circuit)) {
            let Some(prefetch) =
                instance.outlet.as_ref().and_then(|outlet| self.engine.prefetch(outlet, until))
            else {
                return false;
            };
            self.jobs.running.insert(id, circuit.clone());
            self.jobs.untaken.push_back(QueryJob { instance: id, circuit: circuit.clone(), prefetch });
        }
        (instance.is_ready, instance.is_queued) = (false, true);
        true
    }

    pub fn poll_job(&mut self) -> Option<QueryJob> {
        self.jobs.untaken.pop_front()
    }

    /// Evaluates the instance as far as the answers go.
    pub fn take_answers(
        &mut self,
        cx: &mut Context,
        QueryAnswers { instance: id, circuit, answers }: QueryAnswers,
    ) {
        if !self.jobs.running.get(&id).is_some_and(|running| Arc::ptr_eq(running, &circuit)) {
            return;
        }
        self.jobs.running.remove(&id);
        let Some(instance) = cx.instances.get_mut(id) else { return };
        let is_same = instance.only_drains() && Arc::ptr_eq(&instance.last_epoch().circuit, &circuit);
        if let Some(outlet) = instance.outlet.as_ref().filter(|_| is_same) {
            let through = answers.through;
            self.engine.deliver(outlet, answers);
            self.evaluate_through(cx, id, through);
        }
        cx.make_ready(id);
    }
}
