//! `engine sparql`: each condition and operator of a pattern becomes a SPARQL query over windows, a *stage*. The
//! operator graph keeps the windows and triggers evaluation. The semantic engine runs the query.

use std::collections::VecDeque;

use crate::{Condition, Duration, Expr, Function, Name, Role, Timestamp, Value};

/// Which engine runs a pattern.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum EngineKind {
    #[default]
    Native,
    Sparql,
}

pub enum Stage<'a> {
    /// A window for each of the expression's [terms](Expr::terms). If the condition holds, one row with its label.
    Test {
        condition: &'a Condition,
        /// SPARQL has no median or variance, and rounds a sum at every step. NaN is unknown.
        summarise: fn(Function, &[f64]) -> f64,
    },
    /// `all`, `any` or `atleast` with no `where`, and a window for each operand. For each event of the match,
    /// a row with the match's start and the event's number.
    Quorum { needed: usize, operands: usize, within: Option<Duration> },
    /// Any other operator, with a window for each operand. For a match, one row with its start and its events' numbers.
    Join {
        /// With the label that `filter` can read.
        operands: Vec<(Role, Option<&'a Name>)>,
        needed: usize,
        ordered: bool,
        within: Option<Duration>,
        filter: Option<&'a Expr>,
    },
    /// A window of events and one of blockers. A row with the number of the event that ended `duration` ago,
    /// if no blocker has come after it.
    Absence { duration: Duration, within: Option<Duration> },
}

/// A reading or an event in a stage's window.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Rises in the order in which a stage takes them.
    pub number: u64,
    pub start: Timestamp,
    pub end: Timestamp,
    /// The reading, or the event's label.
    pub value: Value,
}

/// Answers one stage at an instant, from its windows.
pub type StageQuery =
    Box<dyn Fn(Timestamp, &[VecDeque<Entry>]) -> Result<Vec<Vec<Value>>, String> + Send + Sync>;

impl EngineKind {
    pub const ALL: [Self; 2] = [Self::Native, Self::Sparql];

    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Sparql => "sparql",
        }
    }
}
