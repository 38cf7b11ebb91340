//! The JSON that Eventloom writes. These forms are public: add fields, and never rename one.

mod alarms;
mod census;
mod comparisons;
pub(crate) mod escalations;
pub mod io_schemas;
mod matches;
mod news;
pub mod page_schemas;
mod plans;
pub mod schemas;

pub use alarms::alarm;
pub(crate) use alarms::{labels, scalar, transition};
pub use census::{ServiceStatus, StateCounts, StatusCounts};
pub(crate) use comparisons::WireComparison;
use eventloom_model::{Figure, Metrics, Timestamp};
use eventloom_runtime::State;
pub use matches::write_match;
pub(crate) use matches::{WireMatch, reading, value};
pub(crate) use news::{WirePlanChange, announcement};
pub use news::{notice, plan_change, state_change};
pub(crate) use plans::{WireBound, WireBranch, WireExplanation, bounds, branch, reason};
pub use plans::{explanation, refusal};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use utoipa::ToSchema;

/// RFC 3339, in UTC.
#[derive(Clone, Copy, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(Timestamp);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = State)]
#[serde(rename_all = "lowercase")]
pub enum WireState {
    Ok,
    Degraded,
    Blind,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Figure)]
pub struct WireFigure {
    #[schema(value_type = f64)]
    value: Value,
    /// `declared`, `reported`, `measured` or `assumed`
    origin: &'static str,
    /// Null unless it was reported or measured.
    #[schema(required)]
    time: Option<Time>,
    #[schema(required)]
    age_ms: Option<i64>,
}

impl WireFigure {
    fn of(figure: &Figure, now: Timestamp) -> Self {
        Self {
            value: number(figure.value),
            origin: figure.origin.name(),
            time: figure.time.map(Time),
            age_ms: figure.time.map(|time| (now - time).0),
        }
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl From<Timestamp> for Time {
    fn from(time: Timestamp) -> Self {
        Self(time)
    }
}

impl From<State> for WireState {
    fn from(state: State) -> Self {
        match state {
            State::Ok => Self::Ok,
            State::Degraded => Self::Degraded,
            State::Blind => Self::Blind,
        }
    }
}

/// Whole numbers are written without a fraction.
pub fn number(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < 9e15 { json!(number as i64) } else { json!(number) }
}

pub(crate) fn by_metric<T>(metrics: &Metrics<T>, form: impl Fn(&T) -> Value) -> Value {
    Value::Object(metrics.iter().map(|(metric, value)| (metric.field().to_owned(), form(value))).collect())
}

pub fn quality(figures: &Metrics<Figure>) -> Value {
    by_metric(figures, |figure| number(figure.value))
}

/// Each value with its origin and, if it was reported or measured, its time and age.
pub fn figures(figures: &Metrics<Figure>, now: Timestamp) -> Value {
    by_metric(figures, |figure| json!(WireFigure::of(figure, now)))
}
