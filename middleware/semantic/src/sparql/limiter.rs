//! Bounds the time and memory of an evaluation.
//!
//! The evaluator's own cancellation is not seen inside paths, products and sorts. But whatever it
//! does, it does by copying, hashing and comparing the dataset's terms, so our terms keep the count.
//! Those operations cannot fail, so a run that is over a limit is ended by unwinding its thread.
//!
//! The count misses the empty cells of wide rows and what aggregates keep, so the process's own
//! size is watched as well, where the system tells it.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use eventloom_model::BadInput;
use oxigraph::model::{Quad, Term};
use spareval::QueryEvaluator;

use super::QueryError;
use crate::terms::expand;

pub const MAX_TIME: Duration = Duration::from_secs(10);
/// The memory limit of a run, by the estimate below.
const MAX_MEMORY: usize = 256 << 20;
/// By how much the whole process may grow during a run.
const MAX_GROWTH: usize = 512 << 20;
const TIME_BETWEEN_SIZE_READINGS: Duration = Duration::from_millis(10);
/// What one copy of a term is taken to cost, with its share of a row and a table.
pub const COPY_BYTES: usize = 64;
/// The stack size of a run. Reserved, not used: the most deeply nested text that the screen passes needs a small part
/// of it.
pub const STACK_BYTES: usize = 256 << 20;
const STEPS_BETWEEN_CLOCK_READINGS: u32 = 64;

/// The function through which the arguments of `CONCAT`, `GROUP_CONCAT` and `REPLACE` pass.
pub const TEXT: &str = "el:meteredText";
const MAX_TEXT: usize = 64 << 10;
/// The same for the replacement of `REPLACE`, which may be copied for each character.
pub const REPLACEMENT: &str = "el:meteredReplacement";
const MAX_REPLACEMENT: usize = 256;
pub const MAX_SEPARATOR: usize = 64;

/// What a run is unwound with.
struct Stop(String);

fn stop(cause: String) -> ! {
    resume_unwind(Box::new(Stop(cause)))
}

fn check_time((began, time): (Instant, Duration)) {
    if began.elapsed() >= time {
        stop(format!("it ran for more than {} s", time.as_secs()));
    }
}

pub fn too_costly(cause: impl std::fmt::Display) -> QueryError {
    let remedy = "narrow it: join its patterns by shared variables, or add a LIMIT";
    QueryError::TooCostly(BadInput::new(format!("the SPARQL was stopped: {cause}"), remedy))
}

pub struct Limiter {
    /// When the run began, and how long it may take.
    deadline: (Instant, Duration),
    steps: Cell<u32>,
    most_steps: u32,
    memory: Cell<usize>,
    /// The least size that the process has had during the run, and when to look again.
    watch: Cell<(usize, Instant)>,
}

/// The resident bytes of this process, on Linux.
fn process_size() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: usize = status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}

pub fn run<T: Send>(job: impl FnOnce(&Limiter) -> Result<T, QueryError> + Send) -> Result<T, QueryError> {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().name("sparql".into()).stack_size(STACK_BYTES);
        let thread = builder.spawn_scoped(scope, || here(MAX_TIME, u32::MAX, job));
        thread
            .map_err(|error| too_costly(format!("no thread could be started: {error}")))?
            .join()
            .expect("it catches every panic")
    })
}

/// Runs on this thread, which must have a stack of [`STACK_BYTES`].
pub fn here<T>(
    time: Duration,
    most_steps: u32,
    job: impl FnOnce(&Limiter) -> Result<T, QueryError>,
) -> Result<T, QueryError> {
    let now = Instant::now();
    let watch = Cell::new((usize::MAX, now + TIME_BETWEEN_SIZE_READINGS));
    let limiter =
        Limiter { deadline: (now, time), steps: Cell::new(0), most_steps, memory: Cell::new(0), watch };
    catch_unwind(AssertUnwindSafe(|| job(&limiter))).unwrap_or_else(|payload| {
        match payload.downcast::<Stop>() {
            Ok(stop) => Err(too_costly(stop.0)),
            Err(_) => {
                Err(BadInput::new("the SPARQL engine failed on this text", "write it in another way").into())
            }
        }
    })
}

pub fn size(term: &Term) -> usize {
    match term {
        Term::NamedNode(iri) => iri.as_str().len(),
        Term::BlankNode(_) => 0,
        Term::Literal(literal) => literal.value().len() + literal.datatype().as_str().len(),
    }
}

impl Limiter {
    pub fn step(&self) {
        let steps = self.steps.replace(self.steps.get().wrapping_add(1));
        if steps.is_multiple_of(STEPS_BETWEEN_CLOCK_READINGS) {
            if steps > self.most_steps {
                stop(format!("it takes more than {} steps", self.most_steps));
            }
            self.check();
        }
    }

    pub fn release(&self, bytes: usize) {
        self.memory.set(self.memory.get() - bytes);
    }

    pub fn charge(&self, bytes: usize) {
        self.step();
        self.memory.set(self.memory.get() + bytes);
        if self.memory.get() > MAX_MEMORY {
            stop(format!("it needs more than {} MiB", MAX_MEMORY >> 20));
        }
    }

    pub fn check(&self) {
        check_time(self.deadline);
        let (now, (least, due)) = (Instant::now(), self.watch.get());
        if now >= due {
            let size = process_size().unwrap_or_default();
            if size.saturating_sub(least) > MAX_GROWTH {
                stop(format!("the server's memory grew by more than {} MiB while it ran", MAX_GROWTH >> 20));
            }
            self.watch.set((least.min(size), now + TIME_BETWEEN_SIZE_READINGS));
        }
    }

    /// For a quad that the caller keeps until the run ends.
    pub fn keep_quad(&self, quad: Quad) -> Quad {
        self.keep(&quad.subject.clone().into());
        self.keep(&quad.predicate.clone().into());
        self.keep(&quad.object);
        self.charge(quad.graph_name.to_string().len());
        quad
    }

    fn keep(&self, term: &Term) {
        self.charge(size(term) + 2 * COPY_BYTES);
    }

    pub fn hold(&self, term: Term) -> Held<'_> {
        self.keep(&term);
        Held { term: Rc::new(term), limiter: self }
    }

    pub fn evaluator(&self) -> QueryEvaluator {
        let deadline = self.deadline;
        let bounded = |limit: usize| {
            let total = AtomicUsize::new(0);
            move |arguments: &[Term]| {
                let term = arguments.first()?;
                let length = if let Term::Literal(literal) = term { literal.value().len() } else { 0 };
                check_time(deadline);
                if length > limit || total.fetch_add(length + MAX_SEPARATOR, Ordering::Relaxed) > MAX_MEMORY {
                    stop("it passes too much text to CONCAT, GROUP_CONCAT, REPLACE or REGEX".into());
                }
                Some(term.clone())
            }
        };
        (QueryEvaluator::new().with_custom_function(expand(TEXT), bounded(MAX_TEXT)))
            .with_custom_function(expand(REPLACEMENT), bounded(MAX_REPLACEMENT))
    }
}

/// A term that the evaluator holds.
pub struct Held<'a> {
    term: Rc<Term>,
    limiter: &'a Limiter,
}

impl Held<'_> {
    pub fn term(&self) -> &Term {
        &self.term
    }
}

impl Clone for Held<'_> {
    fn clone(&self) -> Self {
        self.limiter.charge(COPY_BYTES);
        Self { term: self.term.clone(), limiter: self.limiter }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let own = if Rc::strong_count(&self.term) == 1 { size(&self.term) + COPY_BYTES } else { 0 };
        self.limiter.release(own + COPY_BYTES);
    }
}

impl PartialEq for Held<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.limiter.step();
        self.term == other.term
    }
}

impl Eq for Held<'_> {}

impl Hash for Held<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.limiter.step();
        self.term.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_past_its_deadline_is_stopped() {
        let endless = |limiter: &Limiter| -> Result<(), QueryError> {
            loop {
                limiter.step();
            }
        };
        let error = here(Duration::ZERO, u32::MAX, endless).unwrap_err();
        assert!(matches!(error, QueryError::TooCostly(error) if error.cause.contains("ran for more")));
    }
}
