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
/// If a request has more instances than this, only the first few are planned.
const MOST_PLANNED: usize = 1_000;
const MATCHES_SHOWN: usize = 100;

pub(crate) struct Prospect {
    /// How many instances it would have.
    pub total: usize,
    /// How many of those have a plan within the bounds. None if they are too many to try.
    pub planned: Option<usize>,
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
    /// The total number of matches.
    count: u64,
    /// False if a work limit cut the replay short, or an evaluation failed.
    complete: bool,
    /// The last 100 matches, oldest first.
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

    pub fn warnings(&self, request: &Request) -> Vec<String> {
        self.control.warnings(request)
    }

    /// Predicts the result of submitting the request together with all the requests of its `text`.
    pub fn foresee(
        &self,
        request: &Request,
        text: &[Request],
        deadline: Instant,
    ) -> Result<Prospect, BadInput> {
        let _changing = self.control.lock();
        Selected::of(&self.registry, request.sparql_selections())?.hand_to(self.driver.core().node_mut());
        let room = self.driver.core().node().check_quota(request);
        room.inspect_err(|_| self.driver.core().node_mut().forget_unused_selections())?;
        let apart =
            (request.names_a_stream() && text.len() > 1).then(|| self.understudy(request, text, deadline));
        let prospect = match apart {
            Some(node) => node.map(|node| {
                let node = std::cell::RefCell::new(node);
                prospect(request, |act| act(&mut node.borrow_mut()))
            }),
            None => Ok(prospect(request, |act| act(self.driver.core().node_mut()))),
        };
        // They are all edited at once, and the readers that this would break are reported on the first edit.
        let is_first = text
            .iter()
            .find(|one| self.driver.has_request(&one.name))
            .is_none_or(|first| first.name == request.name);
        let broken = if is_first { self.control.broken_by(&Vec::from_iter(text)) } else { Ok(Vec::new()) };
        self.driver.core().node_mut().forget_unused_selections();
        Ok(Prospect { broken: broken?, ..prospect? })
    }

    /// Runs the request on a separate node, over the `stretch` before the latest reading that it could use.
    pub fn replay(
        &self,
        request: &Request,
        text: &[Request],
        stretch: Duration,
        deadline: Instant,
    ) -> Result<Replay, BadInput> {
        if Instant::now() > deadline {
            return Ok(Replay::default());
        }
        let mut node = self.understudy(request, text, deadline)?;
        self.start(&mut node, request)?.map_err(|refusal| {
            BadInput::new(format!("the request cannot be replayed: {refusal}"), "try it without `replay`")
        })?;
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

    /// Builds a node like ours that runs only the requests whose matches this one may read. Those that precede it in
    /// its `text` use the definitions given there.
    fn understudy(&self, request: &Request, text: &[Request], deadline: Instant) -> Result<Node, BadInput> {
        let earlier =
            text.iter().take_while(|one| one.name != request.name).filter(|_| request.names_a_stream());
        let (descriptions, core) = (self.registry.descriptions(), self.driver.core());
        let readers = earlier.clone().chain([request]).filter(|one| one.names_a_stream());
        let mut followed: Vec<_> = readers.flat_map(|one| core.node().status().followed(one)).collect();
        followed.sort_by_key(|one| core.node().seniority(&one.name));
        let catalog_snapshot = core.node().status().catalog_snapshot();
        drop(core);
        let mut node = catalog_snapshot.replay(&descriptions);
        node.set_evaluator(Arc::new(Hurried(Continuous::new(self.registry.clone()), deadline)));
        let written = followed.iter().map(|own| text.iter().find(|one| one.name == own.name).unwrap_or(own));
        for other in written.chain(earlier) {
            // If one has no plan, its reader reports it as missing.
            if node.request(&other.name).is_none() {
                _ = self.start(&mut node, other)?;
            }
        }
        Selected::of(&self.registry, request.sparql_selections())?.hand_to(&mut node);
        Ok(node)
    }

    fn start(&self, node: &mut Node, request: &Request) -> Result<Result<(), Refusal>, BadInput> {
        Selected::of(&self.registry, request.sparql_selections())?.hand_to(node);
        let request = request.without_alarms();
        // Its bounds may be met only by reusing a request that does not run here.
        Ok((node.submit(Timestamp::MIN, request.clone()))
            .or_else(|_| node.submit(Timestamp::MIN, Request { bounds: Vec::new(), ..request })))
    }
}

/// Plans a request without starting it. `with_node` borrows the node briefly, so that the search does not hold the
/// lock.
fn prospect(request: &Request, with_node: impl Fn(&mut dyn FnMut(&mut Node))) -> Prospect {
    let attempt = |most| {
        let (mut drafted, mut plans) = (None, Ok(Vec::new()));
        with_node(&mut |node| drafted = Some(node.draft_first(request.clone(), most)));
        let (mut draft, total) = drafted.expect("the node has been lent");
        draft.search(&Options::default());
        with_node(&mut |node| plans = node.foresee(&draft, most.min(MOST_PLANNED)));
        let planned = (total <= most.min(MOST_PLANNED)).then(|| plans.as_ref().map_or(0, Vec::len));
        plans.iter_mut().for_each(|plans| plans.truncate(INSTANCES_SHOWN));
        Prospect { total, planned, plans, broken: Vec::new() }
    };
    match attempt(INSTANCES_SHOWN) {
        // One instance with a plan is enough, and it may be among the rest.
        Prospect { total, plans, .. }
            if total > INSTANCES_SHOWN && (plans.is_err() || total <= MOST_PLANNED) =>
        {
            attempt(total)
        }
        prospect => prospect,
    }
}

/// An evaluator with a deadline. One reading can close very many windows, so a query's evaluations check it too.
struct Hurried(Continuous, Instant);

fn check_time(deadline: Instant) -> Result<(), String> {
    if Instant::now() > deadline { Err("the replay has reached its time limit".to_owned()) } else { Ok(()) }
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
