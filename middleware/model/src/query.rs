//! Continuous SPARQL: a query as a leaf of a pattern, and what passes between its windows and its evaluator.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::{Duration, Name, Shape, Signal, Stage, StageQuery, Timestamp, Value};

/// The property of a signal that stands for all that a stream delivers.
pub const EVERYTHING: &str = "*";

/// What comes before the name of a match's value, in the predicate by which a query reads it.
pub const VALUE_PREFIX: &str = "urn:eventloom:value:";

/// The function that stands for `NOW()` in [`Query::sparql`]. The evaluator gives it [`Question::now`].
pub const NOW: &str = "urn:eventloom:now";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    /// Plain SPARQL, in which a named window is a `GRAPH`. Comments and layout are gone, so copies are equal.
    pub sparql: Name,
    pub signals: Vec<Signal>,
    pub windows: Vec<StreamWindow>,
    pub report: Report,
    /// The names that its rows can have values for. Sorted.
    pub variables: Vec<Name>,
    /// The values of matches that it reads, each as `el:value:NAME`.
    pub values_read: BTreeSet<Name>,
    /// The graphs that it names with `FROM` and `FROM NAMED`.
    pub graphs: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamWindow {
    /// None if it is part of the default graph.
    pub graph: Option<Name>,
    /// Places in [`Query::signals`].
    pub signals: Vec<usize>,
    pub extent: Extent,
}

/// What a window holds, and when it closes. Lengths and counts are never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Extent {
    /// `[k·step, k·step + range)`, at its end.
    Hopping { range: Duration, step: Duration },
    /// `(t - range, t]`, at each instant with a reading.
    Sliding(Duration),
    /// Of each property, the readings numbered `[k·step, k·step + size)`, at the last of them.
    Rows { size: u32, step: u32 },
}

/// Which rows become matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Report {
    /// `RSTREAM`.
    All,
    /// `ISTREAM`: those that the answer before did not have.
    Inserted,
    /// `DSTREAM`: those of the answer before that are gone.
    Deleted,
}

/// One thing in a window.
#[derive(Debug, Hash)]
pub struct Item {
    /// The id of the service that delivered it.
    pub service: Name,
    pub signal: Signal,
    pub time: Timestamp,
    /// Its place among the items of its signal at this instant, from 0.
    pub arrival: u32,
    pub content: Content,
}

#[derive(Debug, Hash)]
pub enum Content {
    /// The column is unknown for a reading that a stand-in has filled in.
    Value {
        column: Option<usize>,
        value: Value,
    },
    Match {
        start: Timestamp,
        values: Vec<(Name, Value)>,
    },
}

/// An item, with a fingerprint by which an evaluator recognises it.
#[derive(Debug)]
pub struct Marked {
    pub item: Item,
    pub shape: Shape,
}

/// A request to evaluate a query once, over the current contents of its windows.
#[derive(Clone)]
pub struct Question {
    pub query: Arc<Query>,
    /// What `NOW()` gives.
    pub now: Timestamp,
    /// What each of [`Query::windows`] holds.
    pub windows: Vec<Vec<Arc<Marked>>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Equal for equal rows, on every machine and in every release.
    pub fingerprint: u64,
    pub values: Arc<[(Name, Value)]>,
}

/// Evaluates SPARQL for the core, which has no SPARQL engine. The driver supplies the implementation.
pub trait Evaluator: Send + Sync {
    /// The rows, or why there is no answer. The same question about the same graphs gets the same rows.
    fn answer(&self, question: Question) -> Result<Arc<[Row]>, String>;

    /// Translates one stage of a pattern that runs with `engine sparql`.
    fn prepare(&self, stage: &Stage) -> StageQuery;
}

impl Marked {
    pub fn new(item: Item) -> Self {
        Self { shape: Shape::of(&item), item }
    }
}

impl Query {
    /// The longest that the interval of one of its rows can be.
    pub fn span(&self) -> Duration {
        let span = |window: &StreamWindow| match window.extent {
            Extent::Hopping { range, step } => range + step,
            Extent::Sliding(range) => range,
            Extent::Rows { .. } => Duration::MAX,
        };
        self.windows.iter().map(span).max().unwrap_or_default()
    }
}
