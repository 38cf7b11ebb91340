//! What is kept from one evaluation to the next, and the limits that each runs under.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use eventloom_model::{BadInput, NOW, Question, Row, Shape};

use super::Answer;
use super::lift::Lifter;
use super::nodes::{Atom, Nodes};
use super::program::Program;
use super::recent::Recent;
use crate::index::Index;
use crate::registry::Snapshot;
use crate::sparql::limiter;

/// The step limit for one window, or one static part. Unlike time, this ends a run at the same point on every machine.
const MOST_STEPS: u32 = 20_000_000;
// What one generation of each cache holds.
const PROGRAM_ROWS: usize = 500_000;
const ROWS_A_PROGRAM: usize = 1_000;
const ANSWER_ROWS: usize = 10_000;
const ROWS_AN_ANSWER: usize = 20;
const FEWEST_LIFTED: usize = 2_000;

pub struct Worker {
    /// The most for one answer.
    time: Duration,
    /// That of the registry for which the caches hold.
    index: Option<Arc<Index>>,
    caches: Caches,
}

#[derive(Default)]
struct Caches {
    programs: Recent<Shape, Rc<Program>>,
    lifter: Lifter,
    /// The most items that one question has had.
    widest: usize,
    /// Windows with the same contents have the same answer, whichever request asks and whenever.
    answers: Recent<Shape, Arc<[Row]>>,
}

impl Worker {
    pub fn new(time: Duration) -> Self {
        Self { time, index: None, caches: Caches::default() }
    }

    pub fn answer(&mut self, snapshot: &Snapshot, question: &Question) -> Answer {
        if !self
            .index
            .replace(snapshot.index.clone())
            .is_some_and(|known| Arc::ptr_eq(&known, &snapshot.index))
        {
            self.caches = Caches::default();
        }
        let query = &question.query;
        let key = Shape::of(&(&query.sparql, query.windows.iter().map(|w| &w.graph).collect::<Vec<_>>()));
        self.caches.answer(snapshot, key, question, self.time)
    }
}

fn in_words(error: impl Into<BadInput>) -> String {
    let BadInput { cause, remedy, .. } = error.into();
    format!("{cause}; {remedy}")
}

impl Caches {
    fn answer(&mut self, snapshot: &Snapshot, key: Shape, question: &Question, time: Duration) -> Answer {
        let Question { query, now, windows } = question;
        let contents: Vec<Vec<Shape>> =
            windows.iter().map(|items| items.iter().map(|m| m.shape).collect()).collect();
        let asked = Shape::of(&(key, contents, query.sparql.contains(NOW).then_some(now)));
        if let Some(rows) = self.answers.get(&asked) {
            return Ok(rows);
        }
        let program = self.program(snapshot, key, question, time)?;
        let mut graphs: Vec<(Option<Atom>, Nodes)> = Vec::new();
        for (name, items) in program.graphs.iter().zip(windows) {
            let place = graphs.iter().position(|(other, _)| other == name).unwrap_or(graphs.len());
            graphs.extend((place == graphs.len()).then(|| (name.clone(), Nodes::default())));
            for marked in items {
                let nodes = self.lifter.lift(snapshot, &program.dialect, marked);
                nodes.iter().for_each(|node| graphs[place].1.add(node.clone()));
            }
        }
        self.widest = self.widest.max(windows.iter().map(Vec::len).sum());
        self.lifter.lifted.age(FEWEST_LIFTED.max(2 * self.widest));
        let rows =
            limiter::here(time, MOST_STEPS, |limiter| program.run(&snapshot.view, limiter, &graphs, *now));
        let rows: Arc<[Row]> = rows.map_err(in_words)?.into();
        self.answers.age(ANSWER_ROWS);
        self.answers.put(asked, rows.clone(), ROWS_AN_ANSWER + rows.len());
        Ok(rows)
    }

    fn program(
        &mut self,
        snapshot: &Snapshot,
        key: Shape,
        question: &Question,
        time: Duration,
    ) -> Result<Rc<Program>, String> {
        if let Some(program) = self.programs.get(&key) {
            return Ok(program);
        }
        let mut program = Program::new(&question.query).map_err(in_words)?;
        // A static part that is too large by itself may still be cheap to join with a window.
        _ = limiter::here(time, MOST_STEPS, |limiter| {
            program.hoist(&snapshot.view, limiter);
            Ok(())
        });
        let program = Rc::new(program);
        self.programs.age(PROGRAM_ROWS);
        self.programs.put(key, program.clone(), ROWS_A_PROGRAM + program.weight());
        Ok(program)
    }
}
