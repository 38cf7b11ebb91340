//! The JSON that Eventloom writes. These forms are public: add fields, and never rename one.

mod matches;
mod news;
mod plans;

use eventloom_model::{Figure, Metrics, Timestamp};
pub use matches::write_match;
pub use news::{notice, plan_change, state_change};
pub use plans::{explanation, refusal};
use serde_json::{Value, json};

/// Whole numbers are written without a fraction.
pub fn number(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < 9e15 { json!(number as i64) } else { json!(number) }
}

fn by_metric<T>(metrics: &Metrics<T>, form: impl Fn(&T) -> Value) -> Value {
    Value::Object(metrics.iter().map(|(metric, value)| (metric.field().to_owned(), form(value))).collect())
}

pub fn quality(figures: &Metrics<Figure>) -> Value {
    by_metric(figures, |figure| number(figure.value))
}

/// Each value with its origin and, if it was reported or measured, its time and age.
pub fn figures(figures: &Metrics<Figure>, now: Timestamp) -> Value {
    by_metric(figures, |figure| {
        json!({
            "value": number(figure.value),
            "origin": figure.origin.name(),
            "time": figure.time.map(|time| time.to_string()),
            "age_ms": figure.time.map(|time| (now - time).0),
        })
    })
}
