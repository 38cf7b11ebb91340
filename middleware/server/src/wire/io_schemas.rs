//! More [`schemas`](super::schemas): those of the ways in and out.

use std::collections::BTreeMap;

use utoipa::ToSchema;

use super::Time;
use super::schemas::{Description, Scalar};

#[derive(ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum AlarmState {
    Raised,
    Acknowledged,
    Cleared,
}

#[derive(ToSchema)]
pub struct Alarm {
    pub id: String,
    pub request: String,
    #[schema(required)]
    pub key: Option<String>,
    pub state: AlarmState,
    /// The end of the match that raised it, whose labels are the `values`.
    pub raised: Time,
    /// The end of its latest match.
    pub last: Time,
    pub count: u64,
    pub values: BTreeMap<String, Scalar>,
    #[schema(required)]
    pub acknowledged: Option<Acknowledged>,
    #[schema(required)]
    pub cleared: Option<Cleared>,
}

#[derive(ToSchema)]
pub struct Acknowledged {
    pub by: String,
    pub time: Time,
}

#[derive(ToSchema)]
pub struct Cleared {
    /// `quiet`, `pattern`, `withdrawn`, `edited` or `removed`
    pub cause: String,
    pub time: Time,
}

#[derive(ToSchema)]
pub struct AlarmList {
    pub alarms: Vec<Alarm>,
    /// Before the limit.
    pub total: u64,
}

/// The alarm as it was after the change. `id` is the change's own, and `alarm` the alarm's.
#[derive(ToSchema)]
pub struct AlarmTransition {
    #[serde(flatten)]
    pub after: Alarm,
    pub alarm: String,
    pub r#type: AlarmState,
    pub time: Time,
}

#[derive(ToSchema)]
pub struct Reading {
    pub service: String,
    pub time: Time,
    /// Only for a complex service's match.
    #[schema(nullable = false)]
    pub start: Option<Time>,
    /// True if it had no time of its own and had waited at a broker.
    #[schema(nullable = false)]
    pub uncertain_time: Option<bool>,
    /// True if it takes back a complex service's match of this time.
    #[schema(nullable = false)]
    pub withdrawn: Option<bool>,
    /// By field.
    pub values: BTreeMap<String, Scalar>,
    /// By field, the unit that it had then. Only for the fields that an edit has since given another.
    #[schema(nullable = false)]
    pub units: Option<BTreeMap<String, String>>,
}

#[derive(ToSchema)]
pub struct StreamList {
    pub streams: Vec<StreamEntry>,
}

#[derive(ToSchema)]
pub struct StreamEntry {
    pub name: String,
    /// `readings`, `matches`, `alarms` or `notices`
    pub kind: String,
    /// The route that reads it.
    pub path: String,
    /// Those that a filter can test.
    pub fields: Vec<String>,
}

#[derive(ToSchema)]
pub struct SubscriptionList {
    pub subscriptions: Vec<SubscriptionStatus>,
}

#[derive(ToSchema)]
pub struct SubscriptionStatus {
    pub name: String,
    pub stream: String,
    pub filter: Option<String>,
    /// `json` or `cloudevents`
    pub format: String,
    pub url: Option<String>,
    pub signing: Option<String>,
    pub batch: Option<u64>,
    pub concurrency: Option<u64>,
    pub broker: Option<String>,
    pub topic: Option<String>,
    pub jetstream: Option<bool>,
    pub live: SubscriptionLive,
}

#[derive(ToSchema)]
pub struct SubscriptionLive {
    /// `ok`, `lagging`, `failing`, `paused` or `no_stream`
    pub status: String,
    pub cursor: String,
    pub backlog: u64,
    pub missed: u64,
    pub failures: u64,
    #[schema(required)]
    pub last_error: Option<DeliveryError>,
}

#[derive(ToSchema)]
pub struct DeliveryError {
    pub time: Time,
    pub detail: String,
}

#[derive(ToSchema)]
pub struct Preview {
    pub read: u64,
    pub readings: Vec<PreviewedReading>,
    pub set_aside: Vec<PreviewedRefusal>,
    pub warnings: Vec<String>,
}

#[derive(ToSchema)]
pub struct PreviewedReading {
    pub line: u64,
    pub service: String,
    pub time: Time,
    pub values: BTreeMap<String, Scalar>,
}

#[derive(ToSchema)]
pub struct PreviewedRefusal {
    pub line: u64,
    pub cause: String,
    pub reason: String,
    /// If the row could be read.
    #[schema(nullable = false)]
    pub reading: Option<PreviewedReading>,
}

#[derive(ToSchema)]
pub struct ImportReport {
    pub added: Vec<String>,
    pub changed: Vec<ChangedService>,
    pub unchanged: Vec<String>,
    /// The first row's service.
    #[schema(required)]
    pub example: Option<Description>,
    pub dry_run: bool,
    pub warnings: Vec<String>,
}

#[derive(ToSchema)]
pub struct ChangedService {
    pub id: String,
    /// By field of its description.
    pub changes: BTreeMap<String, Difference>,
}

#[derive(ToSchema)]
pub struct Difference {
    pub from: serde_json::Value,
    pub to: serde_json::Value,
}

/// Where a vendor's messages keep the service, the time and the values.
#[derive(ToSchema)]
pub struct Mapping {
    pub topic: Option<String>,
    pub service: Option<String>,
    pub records: Option<String>,
    pub time: Option<TimeRule>,
    pub id: Option<String>,
    pub fields: Option<BTreeMap<String, FieldRule>>,
}

#[derive(ToSchema)]
#[serde(untagged)]
pub enum TimeRule {
    /// A path, or a template of paths such as `{Date} {Clock}`.
    Path(String),
    /// Their values are joined with spaces.
    Paths(Vec<String>),
    Details {
        path: String,
        format: Option<String>,
        zone: Option<String>,
    },
}

#[derive(ToSchema)]
#[serde(untagged)]
pub enum FieldRule {
    Path(String),
    Details { path: String, unit: Option<String>, scale: Option<f64>, offset: Option<f64> },
}

#[derive(ToSchema)]
pub struct MappingList {
    pub mappings: Vec<NamedMapping>,
}

#[derive(ToSchema)]
pub struct NamedMapping {
    pub name: String,
    #[serde(flatten)]
    pub mapping: Mapping,
}

#[derive(ToSchema)]
pub struct SourceList {
    pub sources: Vec<SourceStatus>,
}

/// A source as it was stored, with its status.
#[derive(ToSchema)]
pub struct SourceStatus {
    pub name: String,
    pub broker: Option<String>,
    pub topic: Option<String>,
    pub url: Option<String>,
    pub every: Option<String>,
    pub pages: Option<u32>,
    pub mapping: Option<String>,
    pub content_type: Option<String>,
    pub live: SourceLive,
}

#[derive(ToSchema)]
pub struct SourceLive {
    /// `connecting`, `up`, `down` or `paused`
    pub status: String,
    #[schema(required)]
    pub detail: Option<String>,
    #[schema(required)]
    pub since: Option<Time>,
    #[schema(required)]
    pub last_message: Option<Time>,
    /// How many it has delivered for.
    pub services: u64,
    pub messages: u64,
    pub accepted: u64,
    pub duplicate: u64,
    pub invalid: u64,
    pub unrouted: u64,
}
