//! Plan changes, state changes and notices.

use eventloom_model::{Name, Timestamp};
use eventloom_runtime::{Notice, PlanChange, StateChange};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::Time;

/// An entry of the stream `notices`. Its `type` says which.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub(crate) enum News<'a> {
    Plan(WirePlanChange<'a>),
    State(WireStateChange<'a>),
    Notice(WireNotice<'a>),
}

#[derive(Serialize, ToSchema)]
#[schema(as = PlanChange)]
pub(crate) struct WirePlanChange<'a> {
    /// `plan`
    r#type: &'a str,
    request: &'a str,
    #[schema(required)]
    key: Option<&'a str>,
    plan: u32,
    /// When the plan took over. After a sensor failure, this is earlier than `decided`.
    time: Time,
    decided: Time,
    cause: &'a str,
    /// `local`, `recompose`, `parent` or `global`
    #[schema(required)]
    step: Option<&'a str>,
    /// The members that caused the plan change, worst first.
    #[schema(value_type = Vec<String>)]
    critical: &'a [Name],
    #[schema(value_type = Vec<String>)]
    before: &'a [Name],
    #[schema(value_type = Vec<String>)]
    members: &'a [Name],
    micros: u64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = StateChange)]
pub(crate) struct WireStateChange<'a> {
    /// `state`
    r#type: &'a str,
    request: &'a str,
    #[schema(required)]
    key: Option<&'a str>,
    time: Time,
    state: super::WireState,
    /// The previous state.
    #[schema(required = false)]
    was: super::WireState,
    detail: &'a str,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Notice)]
pub(crate) struct WireNotice<'a> {
    /// Such as `down`, `up`, `fault`, `gap` or `no_instance`.
    r#type: &'a str,
    subject: &'a str,
    time: Time,
    detail: &'a str,
}

pub fn plan_change(change: &PlanChange) -> Value {
    json!(News::Plan(WirePlanChange {
        r#type: "plan",
        request: &change.request,
        key: change.key.as_deref(),
        plan: change.number,
        time: Time(change.takeover.unwrap_or(change.time)),
        decided: Time(change.time),
        cause: change.cause.name(),
        step: change.step.map(|step| step.name()),
        critical: &change.critical,
        before: &change.before,
        members: &change.members,
        micros: change.micros,
    }))
}

pub fn state_change(change: &StateChange) -> Value {
    json!(News::State(WireStateChange {
        r#type: "state",
        request: &change.request,
        key: change.key.as_deref(),
        time: Time(change.time),
        state: change.state.into(),
        was: change.was.into(),
        detail: &change.detail,
    }))
}

pub fn notice(notice: &Notice) -> Value {
    announcement(notice.kind.name(), &notice.subject, notice.time, &notice.detail)
}

/// Any notice, be it the node's or the server's own.
pub(crate) fn announcement(kind: &str, subject: &str, time: Timestamp, detail: &str) -> Value {
    json!(News::Notice(WireNotice { r#type: kind, subject, time: Time(time), detail }))
}
