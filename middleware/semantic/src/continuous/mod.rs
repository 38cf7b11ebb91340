//! The semantic engine: it answers continuous queries about the windows that the core keeps.
//!
//! Items are lifted to RDF (`lift`), the part of a query that no window can change is evaluated once
//! (`hoist`), and oxigraph's evaluator runs the rest over both (`scene`, `program`). All that happens
//! on threads whose stacks no screened query can fill (`worker`).

mod dialect;
mod hoist;
mod lift;
mod nodes;
mod program;
mod recent;
mod rows;
mod scene;
mod share;
mod stages;
mod worker;

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use eventloom_language::{ParsedQuery, parse_queries};
use eventloom_model::{BadInput, Evaluator, Question, Request, Row, Stage, StageQuery};

use crate::sparql::limiter::{self, MAX_TIME, STACK_BYTES};
use crate::syntax::point;
use crate::{Reader, Registry};
use program::Program;
use share::Shares;
use worker::Worker;

const LIVE_TIME: Duration = Duration::from_secs(2);

type Answer = Result<Arc<[Row]>, String>;
/// The channels to and from a worker.
type Line = (SyncSender<Question>, Receiver<Answer>);

/// The evaluator of continuous queries. Each evaluation uses the registry's state at that moment.
pub struct Continuous {
    registry: Arc<Registry>,
    /// None in a replay.
    shares: Option<Mutex<Shares>>,
    /// The idle workers, the last to have answered on top. A question that finds none starts one, so that a slow
    /// answer holds up no other. They end when these are dropped.
    idle: Mutex<Vec<Line>>,
}

impl Continuous {
    /// Creates an evaluator for a replay, where queries get no time quota.
    pub fn new(registry: Arc<Registry>) -> Self {
        Self { registry, shares: None, idle: Mutex::default() }
    }

    /// Creates an evaluator for a live server, where a costly query gets only a share of the time.
    pub fn live(registry: Arc<Registry>) -> Self {
        Self { shares: Some(Mutex::default()), ..Self::new(registry) }
    }

    fn ask_worker(&self, question: Question) -> Answer {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let line = idle().pop();
        let (ask, answers) = match line {
            Some(open) => open,
            None => self.start().map_err(|error| format!("no thread could be started: {error}"))?,
        };
        let answer = ask.send(question).ok().and_then(|()| answers.recv().ok());
        idle().extend(answer.is_some().then_some((ask, answers)));
        answer.unwrap_or_else(|| Err("the SPARQL engine failed on this query".into()))
    }

    fn start(&self) -> std::io::Result<Line> {
        let ((ask, questions), (reply, answers)) = (sync_channel(1), sync_channel(1));
        let (registry, time) =
            (self.registry.clone(), if self.shares.is_some() { LIVE_TIME } else { MAX_TIME });
        std::thread::Builder::new().name("continuous".into()).stack_size(STACK_BYTES).spawn(move || {
            let mut worker = Worker::new(time);
            for question in questions {
                let answer = worker.answer(&registry.reader().0, &question);
                _ = reply.send(answer);
            }
        })?;
        Ok((ask, answers))
    }
}

impl Evaluator for Continuous {
    /// A stage's query is our own, and bounded, so it runs on the caller's thread.
    fn prepare(&self, stage: &Stage) -> StageQuery {
        stages::prepare(stage)
    }

    fn answer(&self, question: Question) -> Answer {
        let Some(shares) = &self.shares else { return self.ask_worker(question) };
        let shares = || shares.lock().unwrap_or_else(PoisonError::into_inner);
        let (query, began) = (question.query.clone(), Instant::now());
        shares().admit(&query)?;
        let answer = self.ask_worker(question);
        shares().charge(&query, began.elapsed(), answer.as_ref().ok().map(|rows| rows.len()));
        answer
    }
}

/// The continuous queries of a text, each checked. One that has no `REGISTER` is called `unnamed`.
pub fn read_queries(text: &str, unnamed: Option<&str>) -> Result<Vec<Request>, BadInput> {
    let text = text.trim_start_matches('\u{feff}');
    let queries = parse_queries(text, unnamed)?;
    let check = |parsed: ParsedQuery| {
        let plain = format!("{}\n{}", parsed.prologue, parsed.body);
        let query = parsed.request.pattern.query().expect("it was read as a query");
        let checked = limiter::run(|limiter| {
            program::parse(&plain)?;
            Program::new(query).map_err(|error| BadInput { line: None, ..error })?.try_out(limiter)
        });
        match checked {
            Ok(()) => Ok(parsed.request),
            Err(error) => Err(relocated(error.into(), &parsed, text)),
        }
    };
    queries.into_iter().map(check).collect()
}

/// Points at the user's own text. A fault that has no spot is shown at the start of its query.
fn relocated(error: BadInput, parsed: &ParsedQuery, text: &str) -> BadInput {
    let place = error.line.zip(error.spot.as_ref()).filter(|(line, _)| *line > 1);
    let (lines, column) = place.map_or((0, 1), |(line, spot)| (line - 2, spot.column));
    let body = &parsed.body;
    let start: usize = body.split_inclusive('\n').take(lines).map(str::len).sum();
    let left: usize = body[start..].chars().take(column - 1).map(char::len_utf8).sum();
    let at = parsed.offset + start + left;
    point(error, text, at..at + 1)
}

impl Reader {
    /// A warning for each graph that a query names and that is not loaded.
    pub fn missing_graphs(&self, request: &Request) -> Vec<String> {
        let graphs = request.pattern.query().into_iter().flat_map(|query| &query.graphs);
        let missing = graphs.filter(|graph| !self.has_graph(Some(graph)).unwrap_or(false));
        let warning = |graph| {
            format!(
                "{} reads the graph <{graph}>, which is not loaded and is never fetched: it is empty",
                request.name
            )
        };
        missing.map(|graph| crate::secrets::strip(&warning(graph)).into()).collect()
    }
}
