//! More [`schemas`](super::schemas), for inputs and outputs.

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
#[serde(rename_all = "lowercase")]
pub enum TransitionType {
    Silenced,
    Raised,
    Reminded,
    Acknowledged,
    Cleared,
}

#[derive(ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
    Major,
    Minor,
    Warning,
    Info,
}

#[derive(ToSchema)]
pub struct CitedReading {
    pub signal: String,
    pub service: String,
    pub time: Time,
    pub value: Scalar,
    #[schema(nullable = false)]
    pub unit: Option<String>,
}

#[derive(ToSchema)]
pub struct AlarmsAcknowledged {
    pub acknowledged: u64,
    /// The ids that match no alarm, or an alarm that cleared long ago.
    pub unknown: Vec<String>,
}

#[derive(ToSchema)]
pub struct Alarm {
    pub id: String,
    pub request: String,
    #[schema(required)]
    pub key: Option<String>,
    pub state: AlarmState,
    pub severity: Severity,
    pub summary: String,
    /// The end of the match that raised it, whose labels are the `values`.
    pub raised: Time,
    /// The end of its latest match.
    pub last: Time,
    pub count: u64,
    pub values: BTreeMap<String, Scalar>,
    /// The UCUM codes of the values that have a unit.
    pub units: BTreeMap<String, String>,
    /// Up to 10 readings behind the match that raised it.
    pub evidence: Vec<CitedReading>,
    /// Whether it was raised during a silence, and no subscriber has been notified of it.
    pub silenced: bool,
    /// Only in the list, while a silence covers it.
    #[schema(nullable = false)]
    pub silenced_until: Option<Time>,
    /// How often `remind` has repeated it.
    pub reminders: u32,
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
    /// The number of matching alarms, before `limit` is applied.
    pub total: u64,
}

/// The alarm as it was after the change. `id` is the change's own, and `alarm` the alarm's.
#[derive(ToSchema)]
pub struct AlarmTransition {
    #[serde(flatten)]
    pub after: Alarm,
    pub alarm: String,
    pub r#type: TransitionType,
    pub time: Time,
}

#[derive(ToSchema)]
pub struct Reading {
    pub service: String,
    pub time: Time,
    /// Only for a complex service's match.
    #[schema(nullable = false)]
    pub start: Option<Time>,
    /// True if the reading had no timestamp and had been queued at a broker.
    #[schema(nullable = false)]
    pub uncertain_time: Option<bool>,
    /// True if it withdraws a complex service's match of this time.
    #[schema(nullable = false)]
    pub withdrawn: Option<bool>,
    /// By field.
    pub values: BTreeMap<String, Scalar>,
    /// By field, the unit at the time of the reading. Only for fields whose unit has since been edited.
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
    /// The fields that a filter can test.
    pub fields: Vec<String>,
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
    pub units: Option<BTreeMap<String, String>>,
    pub only: Option<String>,
    pub ignore: Option<Vec<String>>,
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
    /// The built-in mappings. A stored mapping of the same name takes precedence.
    pub built_in: Vec<NamedMapping>,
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
    #[schema(value_type = Option<Object>)]
    pub template: Option<serde_json::Value>,
    pub limit: Option<u64>,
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
    /// How many services it has delivered data for.
    pub services: u64,
    pub messages: u64,
    pub accepted: u64,
    pub duplicate: u64,
    pub invalid: u64,
    pub unrouted: u64,
}
