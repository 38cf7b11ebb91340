//! The types that all other crates share: time, readings, patterns, quality, services and circuits.
//!
//! Pure: no clock, file, socket or randomness.

mod bad_input;
mod calendar;
mod canonical;
mod circuit;
mod code;
mod convention;
mod delta;
mod derivation;
mod expr;
mod formula;
mod function;
mod name;
mod notification;
mod observation;
mod offer_id;
mod overload;
mod pattern;
mod place;
mod quality;
mod query;
mod reading;
mod request;
mod route;
mod service;
mod shape;
mod stage;
mod table;
mod text;
mod time;
mod unit;
mod utility;
mod window;

pub use bad_input::{BadInput, Spot};
pub use calendar::{Period, PeriodLength, Schedule, Zone};
pub use circuit::{Circuit, Feed, Member, MemberLabel, ServiceId};
pub use code::{Code, Scalar, TRUTH_WORDS, Terms, beside_a_truth};
pub use convention::{DateOrder, DecimalMark};
pub use delta::{Delta, Patch, ServiceChange};
pub use derivation::{Constants, Derivation, Input, constant};
pub use expr::{Aggregate, Binary, Expr, Feature, Signal, Unary, Weighted};
pub use formula::{Formula, Variable};
pub use function::{Builtin, Function, Weighting};
pub use name::{composed, is_combining, is_iri, local_name};
pub use notification::{Notification, Severity};
pub use observation::Observation;
pub use offer_id::{offer_id, offered_request};
pub use overload::{Overload, Priority};
pub use pattern::{Condition, Label, Operand, Operation, Operator, Pattern, Role};
pub use place::{Area, Place, Point, Selection};
pub use quality::{Bound, Figure, Metric, Metrics, Notation, Origin, Quality, QualityUpdate, Status};
pub use query::{
    Content, EVERYTHING, Evaluator, Extent, Item, Marked, NOW, Query, Question, Report, Row, StreamWindow,
    VALUE_PREFIX,
};
pub use reading::{Reading, Timing, Value, Values};
pub use request::{Clear, Combine, Each, Request, Strategy};
pub use service::{Descriptions, FeatureFacts, Lifetime, Observed, Offer, Service, Validity, Vocabulary};
pub use shape::{Shape, fingerprint};
pub use stage::{EngineKind, Entry, Stage, StageQuery};
pub use table::push_entry;
pub use text::{quoted, written_term};
pub use time::{Duration, Timestamp};
pub use unit::{Conversion, Unit};
pub use utility::Utility;
pub use window::Window;

/// An identifier: plain text or an IRI. Cheap to clone.
pub type Name = std::sync::Arc<str>;

/// A float that can be compared and hashed, for use inside patterns.
pub type Number = ordered_float::OrderedFloat<f64>;
