//! Answering a continuous query's windows on another thread, before its outlet is drained.
//!
//! The drain then finds each answer ready. One that a late reading has outdated is not found, and is asked anew.

use std::sync::Arc;

use eventloom_model::{Evaluator, Question, Shape, Timestamp};

use crate::operators::Operator;
use crate::operators::query::{Answer, key};
use crate::{Engine, Outlet};

/// The questions that a drain will ask.
pub struct Prefetch {
    evaluator: Arc<dyn Evaluator>,
    questions: Vec<Question>,
    through: Timestamp,
}

pub struct Prefetched {
    answers: Vec<(Shape, Answer)>,
    /// A drain up to this instant asks nothing more.
    pub through: Timestamp,
}

impl Prefetch {
    /// None if the outlet is no query's, or draining it up to `until` would ask nothing.
    pub(crate) fn of(engine: &mut Engine, outlet: &Outlet, until: Timestamp) -> Option<Self> {
        let (root, evaluator) = (engine.vertices[outlet.0].inputs[0] as usize, engine.evaluator.clone()?);
        for input in engine.vertices[root].inputs.clone() {
            engine.advance(input as usize, until);
        }
        let vertex = &mut engine.vertices[root];
        let arrivals = vertex.waiting(until);
        let (Operator::Query(query), false) = (&vertex.operator, vertex.spoiled) else { return None };
        let (questions, through) = query.questions(&arrivals, until, &engine.words);
        (!questions.is_empty()).then_some(Self { evaluator, questions, through })
    }

    pub fn run(self) -> Prefetched {
        let answers =
            self.questions.into_iter().map(|question| (key(&question), self.evaluator.answer(question)));
        Prefetched { answers: answers.collect(), through: self.through }
    }
}

impl Prefetched {
    /// Leaves the answers with the outlet's query.
    pub(crate) fn deliver(self, engine: &mut Engine, outlet: &Outlet) {
        let root = engine.vertices[outlet.0].inputs[0] as usize;
        if let Operator::Query(query) = &mut engine.vertices[root].operator {
            query.prefetched = self.answers.into_iter().collect();
        }
    }
}
