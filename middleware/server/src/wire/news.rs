//! Plan changes, state changes and notices.

use eventloom_node::{Notice, PlanChange, StateChange};
use serde_json::{Value, json};

/// `time` is when the plan took over, which after a death is earlier than when that was `decided`.
pub fn plan_change(change: &PlanChange) -> Value {
    json!({
        "type": "plan",
        "request": change.request,
        "key": change.key,
        "plan": change.number,
        "time": change.takeover.unwrap_or(change.time).to_string(),
        "decided": change.time.to_string(),
        "cause": change.cause.name(),
        "step": change.step.map(|step| step.name()),
        "critical": change.critical,
        "before": change.before,
        "members": change.members,
        "micros": change.micros,
    })
}

pub fn state_change(change: &StateChange) -> Value {
    json!({
        "type": "state",
        "request": change.request,
        "key": change.key,
        "time": change.time.to_string(),
        "state": change.state.name(),
        "detail": change.detail,
    })
}

pub fn notice(notice: &Notice) -> Value {
    json!({"type": notice.kind.name(), "subject": notice.subject, "time": notice.time.to_string(), "detail": notice.detail})
}
