//! The schemas of documents that other crates write, or that are assembled from stored text. These types are never
//! instantiated. The end-to-end tests validate real replies against them.

use std::collections::BTreeMap;

use utoipa::ToSchema;

use super::{Time, WireFigure};

/// A service, as it is registered and shown.
#[derive(ToSchema)]
pub struct Description {
    pub id: String,
    pub feature: Option<String>,
    pub class: Option<Names>,
    pub location: Option<Location>,
    pub same_as: Option<Names>,
    /// For a sensor: the properties that it observes.
    pub observes: Option<Observes>,
    /// For a service that sends matches: the pattern that it detects.
    pub pattern: Option<String>,
    /// The expected interval between readings, such as `5m`.
    pub period: Option<String>,
    /// How long the service may be silent before it counts as failed. Three periods by default.
    pub silent_after: Option<String>,
    /// The field that holds a reading's time, or a template such as `{Date} {Clock}`.
    pub time: Option<String>,
    /// A strptime pattern; `s`, `ms`, `us` or `ns` since 1970; or `spreadsheet`.
    pub time_format: Option<String>,
    pub zone: Option<String>,
    /// `dmy`, `mdy` or `ymd`, for dates such as 03/04/26.
    pub date_order: Option<String>,
    /// `point` or `comma`, for numbers such as 1,234.
    pub decimal_mark: Option<String>,
    /// The declared quality, by metric.
    pub qos: Option<BTreeMap<String, f64>>,
    pub reference: Option<bool>,
    pub quality_stream: Option<String>,
    /// Constants for formulas. If `id` is the only other field, they are added to an existing service.
    pub constants: Option<BTreeMap<String, Constant>>,
    /// Only in replies.
    pub live: Option<Live>,
}

#[derive(ToSchema)]
#[serde(untagged)]
pub enum Constant {
    Number(f64),
    Text(String),
    Truth(bool),
}

#[derive(ToSchema)]
#[serde(untagged)]
pub enum Names {
    One(String),
    Several(Vec<String>),
}

/// Latitude and longitude, or the two ends of a segment.
#[derive(ToSchema)]
#[serde(untagged)]
pub enum Location {
    Point(Vec<f64>),
    Segment(Vec<Vec<f64>>),
}

#[derive(ToSchema)]
#[serde(untagged)]
pub enum Observes {
    One(String),
    List(Vec<Observation>),
    ByProperty(BTreeMap<String, Observation>),
}

/// An observed property. A plain string names the property in a list, and the field in an object.
#[derive(ToSchema)]
#[serde(untagged)]
pub enum Observation {
    Name(String),
    Details(Box<ObservationDetails>),
}

#[derive(ToSchema)]
pub struct ObservationDetails {
    pub property: Option<String>,
    pub field: Option<String>,
    /// Computes the value from other fields, such as `count / length`.
    pub formula: Option<String>,
    pub unit: Option<String>,
    /// The least and the greatest valid value. Either may be null.
    pub range: Option<Vec<Option<f64>>>,
    /// The numbers or strings by which the sensor signals a fault.
    pub fault_values: Option<Vec<Scalar>>,
    pub stuck: Option<String>,
    pub tolerance: Option<f64>,
    /// Whether to learn a gain and an offset against a reference.
    pub calibrate: Option<bool>,
    pub subclass_of: Option<Names>,
    pub equivalent_to: Option<Names>,
    pub feature: Option<String>,
    pub class: Option<Names>,
    pub location: Option<Location>,
    pub same_as: Option<Names>,
}

/// A service's live status. A list of services omits `awaited_by`, `mode_until`, `last_reading`, `delay_ms`,
/// `clock_offset_ms`, `agreement`, `comparisons`, `used_by` and `stand_ins`.
#[derive(ToSchema)]
pub struct Live {
    pub status: super::ServiceStatus,
    pub mode: ServiceMode,
    /// If it is down or faulty: the requests that are not `ok`, and could use it.
    pub awaited_by: Option<Vec<String>>,
    /// When its mode ends.
    pub mode_until: Option<Time>,
    /// By metric.
    pub figures: BTreeMap<String, WireFigure>,
    pub last_reading: Option<Time>,
    /// The delay (arrival time minus event time) that nearly all its readings stay within. Null until it is stable.
    pub delay_ms: Option<i64>,
    /// The smallest recent delay. It is negative if the service's clock is ahead.
    pub clock_offset_ms: Option<i64>,
    /// The share of its latest readings that agree with its equivalents'.
    pub agreement: Option<f64>,
    /// One for each property that has equivalents. Only for a token that covers all services.
    pub comparisons: Option<Vec<super::WireComparison<'static>>>,
    pub used_by: Option<Vec<User>>,
    /// At most 100 others that deliver one of its signals, or its pattern.
    pub stand_ins: Option<Vec<StandIn>>,
}

#[derive(ToSchema)]
pub struct StandIn {
    pub id: String,
    pub status: super::ServiceStatus,
    #[schema(required)]
    pub accuracy: Option<f64>,
}

#[derive(ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ServiceMode {
    Normal,
    Pinned,
    Excluded,
    Maintenance,
}

#[derive(ToSchema)]
pub struct ModeChange {
    pub mode: ServiceMode,
    /// A duration, after which the service returns to its previous mode.
    pub r#for: Option<String>,
    /// A time, in place of `for`.
    pub until: Option<String>,
}

#[derive(ToSchema)]
pub struct User {
    pub request: String,
    #[schema(required)]
    pub key: Option<String>,
}

#[derive(ToSchema)]
pub struct ServiceList {
    pub services: Vec<Description>,
}

#[derive(ToSchema)]
#[serde(untagged)]
pub enum Descriptions {
    One(Box<Description>),
    Several(Vec<Description>),
}

/// The ids of the services that a write has added or changed, and of those that it has removed.
#[derive(ToSchema)]
pub struct Changes {
    pub services: Vec<String>,
    pub removed: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(ToSchema)]
#[serde(untagged)]
pub enum Scalar {
    Number(f64),
    Text(String),
    Truth(bool),
    Unknown,
}

/// Readings have `service`, a time and a field for each property. Quality updates have `service`,
/// `time`, and metrics, `status` or `progress`.
#[derive(ToSchema)]
#[serde(untagged)]
pub enum Rows {
    #[schema(value_type = Object)]
    One(serde_json::Value),
    #[schema(value_type = Vec<Object>)]
    Several(Vec<serde_json::Value>),
}

/// What became of the rows of one call. `read` is the sum of the next four.
#[derive(ToSchema)]
pub struct Counts {
    pub read: u64,
    pub accepted: u64,
    pub duplicate: u64,
    pub invalid: u64,
    pub unrouted: u64,
    /// How many of this call's accepted readings a pre-filter had dropped when the call ended.
    pub prefiltered: u64,
    pub set_aside: Vec<SetAsideCount>,
}

#[derive(ToSchema)]
pub struct SetAsideCount {
    pub cause: String,
    pub count: u64,
    /// The first few, each with its line and its reason.
    pub examples: Vec<String>,
}

/// Why there is no plan. Its `kind` says which other fields it has.
#[derive(ToSchema)]
pub struct Reason {
    pub kind: String,
    pub message: String,
    pub signal: Option<String>,
    pub spellings: Option<Vec<String>>,
    pub places: Option<Vec<NearPlace>>,
    pub name: Option<String>,
    pub meanings: Option<Vec<String>>,
    pub selection: Option<String>,
    pub wanted: Option<String>,
    pub offered: Option<Vec<String>>,
    pub services: Option<Vec<String>>,
    pub bound: Option<String>,
    pub bounds: Option<Vec<String>>,
    pub best: Option<f64>,
    pub limiting: Option<Vec<LimitingMember>>,
}

#[derive(ToSchema)]
pub struct NearPlace {
    pub feature: String,
    pub metres: f64,
}

#[derive(ToSchema)]
pub struct LimitingMember {
    pub id: String,
    #[schema(required)]
    pub value: Option<f64>,
}

/// RFC 9457. A request that no plan meets also has `request`, `key`, `feasible` and `reasons`.
#[derive(ToSchema)]
pub struct Problem {
    pub r#type: String,
    pub title: String,
    pub status: u16,
    pub detail: String,
    pub remedy: String,
    pub line: Option<u64>,
    pub column: Option<u64>,
    pub request: Option<String>,
    pub key: Option<String>,
    pub feasible: Option<bool>,
    pub reasons: Option<Vec<Reason>>,
}

/// `detail` and `state` are those of its worst instance, and `members` those of all.
#[derive(ToSchema)]
pub struct RequestSummary {
    pub name: String,
    pub state: super::WireState,
    pub detail: String,
    pub members: Vec<String>,
    /// How many matches it has given, less the withdrawn ones.
    pub matches: u64,
    /// How many revisions and withdrawals of its matches it has emitted.
    pub corrections: u64,
    /// The number of its instances in each state.
    pub states: super::StateCounts,
    /// Null if the token does not cover its alarms. The reply to a write leaves it out.
    #[schema(value_type = Option<crate::http::AlarmCounts>)]
    pub active_alarms: Option<serde_json::Value>,
}

#[derive(ToSchema)]
pub struct RequestList {
    pub requests: Vec<RequestSummary>,
    /// Only after a write.
    pub warnings: Option<Vec<String>>,
}

#[derive(ToSchema)]
pub struct RequestDetails {
    #[serde(flatten)]
    pub summary: RequestSummary,
    /// In the request language.
    pub text: String,
    /// Only without `for each`.
    pub plan: Option<u32>,
    /// By metric. Only without `for each`.
    pub qos: Option<BTreeMap<String, f64>>,
    /// Whether it has `for each`.
    pub each: bool,
    /// Whether it has `clear`.
    pub alarms: bool,
    #[schema(value_type = Vec<super::plans::WireBound>)]
    pub bounds: Vec<serde_json::Value>,
    /// The earliest watermark among its instances.
    #[schema(required)]
    pub watermark: Option<Watermark>,
    /// How many instances are selected, before `offset` and `limit`.
    pub total: u64,
    pub instances: Vec<RequestInstance>,
    /// The latest plan changes, oldest first.
    #[schema(value_type = Vec<super::news::WirePlanChange>)]
    pub plans: Vec<serde_json::Value>,
    /// Only after a write.
    pub warnings: Option<Vec<String>>,
}

/// The event time up to which matches have been evaluated.
#[derive(ToSchema)]
pub struct Watermark {
    pub time: Time,
    /// What holds the watermark back: `delay`, `overdue`, `late_readings`, `backfill`, `deferred_readings` or
    /// `nothing`.
    pub held_by: String,
    /// The service responsible, for `delay` and `overdue`.
    #[schema(required)]
    pub service: Option<String>,
}

#[derive(ToSchema)]
pub struct RequestInstance {
    #[schema(required)]
    pub key: Option<String>,
    pub state: super::WireState,
    pub detail: String,
    pub plan: u32,
    pub members: Vec<String>,
    pub qos: BTreeMap<String, f64>,
    pub matches: u64,
    pub corrections: u64,
    #[schema(required)]
    pub watermark: Option<Watermark>,
    /// The share of its life in which it has been `ok`.
    pub satisfied: f64,
    /// Null if more than 100 instances are shown.
    #[schema(required, value_type = Option<super::plans::WireExplanation>)]
    pub explanation: serde_json::Value,
}

#[derive(ToSchema)]
#[serde(untagged)]
pub enum Submitted {
    One(Box<RequestDetails>),
    Several(RequestList),
}
