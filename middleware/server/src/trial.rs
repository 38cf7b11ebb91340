//! Trying a request without starting it: its plans, and what it would have fired on the logged readings.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use eventloom_model::{
    BadInput, Duration, Evaluator, Name, Question, Request, Row, Stage, StageQuery, Timestamp,
};
use eventloom_planner::{Explanation, Options, Refusal};
use eventloom_runtime::{FinalMatches, Node, NoticeKind, Output};
use eventloom_semantic::{Continuous, Registry};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::BrokenReader;
use crate::control::{Control, Selected};
use crate::views::Streams;
use crate::wire::{self, Time};
use crate::worker::Driver;

const INSTANCES_SHOWN: usize = 10;
const MATCHES_SHOWN: usize = 100;

pub(crate) struct Prospect {
    /// How many instances it would have.
    pub total: usize,
    /// The plans of the first few.
    pub plans: Result<Vec<(Option<Name>, Explanation)>, Refusal>,
    /// The readers that it would break, as an edit.
    pub broken: Vec<BrokenReader>,
}

/// What a request would have fired.
#[derive(Default, Serialize, ToSchema)]
pub(crate) struct Replay {
    /// The times of the first and the last reading. Null if the log has none that the request could use.
    #[schema(required)]
    from: Option<Time>,
    #[schema(required)]
    to: Option<Time>,
    readings: usize,
    /// Of all its matches.
    count: u64,
    /// False if a bound on the work cut the stretch short, or an evaluation failed.
    complete: bool,
    /// The last 100, oldest first.
    #[schema(value_type = Vec<wire::WireMatch>)]
    matches: Vec<Value>,
}

pub(crate) struct Trials {
    driver: Arc<Driver>,
    registry: Arc<Registry>,
    control: Arc<Control>,
    streams: Arc<Streams>,
}

impl Trials {
    pub fn new(
        driver: Arc<Driver>,
        registry: Arc<Registry>,
        control: Arc<Control>,
        streams: Arc<Streams>,
    ) -> Arc<Self> {
        Arc::new(Self { driver, registry, control, streams })
    }

    /// A warning for each graph that a query names and that is not loaded.
    pub fn missing_graphs(&self, request: &Request) -> Vec<String> {
        self.registry.reader().missing_graphs(request)
    }

    /// The verdict is the one that submitting it would give.
    pub fn foresee(&self, request: &Request) -> Result<Prospect, BadInput> {
        let _changing = self.control.lock();
        Selected::of(&self.registry, request.sparql_selections())?.hand_to(self.driver.core().node_mut());
        let room = self.driver.core().node().check_quota(request);
        room.inspect_err(|_| self.driver.core().node_mut().forget_unused_selections())?;
        let attempt = |most| {
            let (mut draft, total) = self.driver.core().node_mut().draft_first(request.clone(), most);
            draft.search(&Options::default());
            Prospect {
                total,
                plans: self.driver.core().node().foresee(&draft, INSTANCES_SHOWN),
                broken: Vec::new(),
            }
        };
        let prospect = match attempt(INSTANCES_SHOWN) {
            // One instance with a plan is enough, and it may be among the rest.
            Prospect { total, plans: Err(_), .. } if total > INSTANCES_SHOWN => attempt(total),
            prospect => prospect,
        };
        let broken = self.control.broken_by(&[request]);
        self.driver.core().node_mut().forget_unused_selections();
        Ok(Prospect { broken: broken?, ..prospect })
    }

    /// Runs it on a node of its own, over the `stretch` before the latest reading that it could use.
    pub fn replay(
        &self,
        request: &Request,
        stretch: Duration,
        deadline: Instant,
    ) -> Result<Replay, BadInput> {
        if Instant::now() > deadline {
            return Ok(Replay::default());
        }
        let mut node = self.understudy(request, deadline)?;
        let (readings, complete) = self
            .streams
            .readings()
            .logged(&node, stretch)
            .map_err(|error| self.driver.storage().unusable(&error))?;
        let from = readings.first().map(|(_, reading)| reading.time);
        let mut replay = Replay { from: from.map(Time::from), complete, ..Replay::default() };
        let (mut latest, mut has_gaps) = (VecDeque::new(), false);
        let mut outputs = FinalMatches::default();
        let mut collect = |node: &mut Node, now| {
            outputs.take_from(node);
            while let Some(output) = outputs.pop(now) {
                match output {
                    Output::Match(found) if found.request == request.name => {
                        replay.count += 1;
                        latest.drain(..latest.len().saturating_sub(MATCHES_SHOWN - 1));
                        latest.push_back(found);
                    }
                    Output::Notice(notice) if notice.kind == NoticeKind::Gap => has_gaps = true,
                    _ => {}
                }
            }
        };
        node.begin(from.unwrap_or_default());
        for (id, reading) in readings {
            if Instant::now() > deadline {
                replay.complete = false;
                break;
            }
            (replay.readings, replay.to) = (replay.readings + 1, Some(reading.time.into()));
            let time = reading.time;
            node.handle_reading(time, id, reading);
            collect(&mut node, time);
        }
        node.finish();
        collect(&mut node, Timestamp::MAX);
        replay.complete &= !has_gaps;
        for found in latest {
            let mut line = Vec::new();
            wire::write_match(&found, node.catalog(), &mut line);
            replay.matches.push(serde_json::from_slice(&line).expect("it has just been written"));
        }
        Ok(replay)
    }

    /// A node like ours that runs only this request, and those whose matches it reads.
    fn understudy(&self, request: &Request, deadline: Instant) -> Result<Node, BadInput> {
        let (descriptions, core) = (self.registry.descriptions(), self.driver.core());
        let followed =
            if request.names_a_stream() { core.node().status().followed(request) } else { Vec::new() };
        let catalog_snapshot = core.node().status().catalog_snapshot();
        drop(core);
        let mut node = catalog_snapshot.replay(&descriptions);
        node.set_evaluator(Arc::new(Hurried(Continuous::new(self.registry.clone()), deadline)));
        for request in followed.iter().map(Arc::as_ref).chain([request]) {
            Selected::of(&self.registry, request.sparql_selections())?.hand_to(&mut node);
            let request = Request { clear: None, ..request.unwritten() };
            if node.submit(Timestamp::MIN, request.clone()).is_err() {
                // Its bounds may be met only by reusing a request that does not run here.
                node.submit(Timestamp::MIN, Request { bounds: Vec::new(), ..request }).map_err(
                    |refusal| {
                        BadInput::new(format!("it cannot be replayed: {refusal}"), "try it without `replay`")
                    },
                )?;
            }
        }
        Ok(node)
    }
}

/// One reading can close very many windows, so a query's evaluations heed the deadline too.
struct Hurried(Continuous, Instant);

fn check_time(deadline: Instant) -> Result<(), String> {
    if Instant::now() > deadline { Err("the replay is out of time".to_owned()) } else { Ok(()) }
}

impl Evaluator for Hurried {
    fn answer(&self, question: Question) -> Result<Arc<[Row]>, String> {
        check_time(self.1).and_then(|()| self.0.answer(question))
    }

    fn prepare(&self, stage: &Stage) -> StageQuery {
        let (query, deadline) = (self.0.prepare(stage), self.1);
        Box::new(move |now, windows| check_time(deadline).and_then(|()| query(now, windows)))
    }
}
