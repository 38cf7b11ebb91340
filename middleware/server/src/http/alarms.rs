//! Listing and acknowledging alarms.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use eventloom_model::BadInput;
use eventloom_runtime::Alarm;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::{Problem, blocking};
use crate::caller::Caller;
use crate::cluster::Order;
use crate::wire::io_schemas;
use crate::worker::Driver;
use crate::{Stream, wire};

const STATES: [&str; 4] = ["active", "raised", "acknowledged", "cleared"];
const USUAL_LIST: usize = 1_000;
const LONGEST_NAME: usize = 200;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// `raised`, `acknowledged`, `cleared`, or `active` for the first two.
    state: Option<String>,
    request: Option<String>,
    limit: Option<usize>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Acknowledgement {
    /// The person. The token's name is recorded in any case.
    by: Option<String>,
}

pub(super) fn may_see(caller: &Caller, alarm: &Alarm) -> bool {
    !caller.is_limited() || caller.may_use(&Stream::Alarms(alarm.request.clone()).to_string())
}

/// List alarms, the latest raised first
#[utoipa::path(get, path = "/api/v1/alarms", params(Selection),
    responses((status = 200, body = io_schemas::AlarmList)))]
pub(super) async fn list(
    State(driver): State<Arc<Driver>>,
    caller: Caller,
    Query(Selection { state, request, limit }): Query<Selection>,
) -> Result<Json<Value>, Problem> {
    if let Some(state) = state.as_deref().filter(|state| !STATES.contains(state)) {
        let cause = format!("\"{state}\" is not a state of an alarm");
        return Err(BadInput::new(cause, format!("write one of {}", STATES.join(", "))).into());
    }
    blocking(move || {
        let core = driver.core();
        let is_unknown = |name: &&String| core.node().request(name).is_none() && !caller.is_limited();
        if let Some(name) = request.as_ref().filter(is_unknown) {
            return Err(Problem::not_found("request", name));
        }
        let is_wanted = |alarm: &&Alarm| {
            let is_in = |state| state == alarm.state() || (state == "active" && alarm.cleared.is_none());
            state.as_deref().is_none_or(is_in)
                && request.as_deref().is_none_or(|request| *request == *alarm.request)
                && may_see(&caller, alarm)
        };
        let mut alarms: Vec<_> = core.node().alarms().filter(is_wanted).cloned().collect();
        drop(core);
        alarms.sort_by_key(|alarm| std::cmp::Reverse(alarm.raised));
        let shown: Vec<_> = alarms.iter().take(limit.unwrap_or(USUAL_LIST)).map(wire::alarm).collect();
        Ok(Json(json!({"alarms": shown, "total": alarms.len()})))
    })
    .await
}

/// Acknowledge an alarm
#[utoipa::path(post, path = "/api/v1/alarms/{id}/acknowledge", params(("id" = String, Path)),
    request_body = Option<Acknowledgement>,
    responses((status = 200, body = io_schemas::Alarm, description = "The first acknowledgement stands")))]
pub(super) async fn acknowledge(
    State(driver): State<Arc<Driver>>,
    caller: Caller,
    Path(id): Path<String>,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    let refuse = |cause: String| BadInput::new(cause, r#"send no body, or {"by": "NAME"}"#);
    let Acknowledgement { by } = match body.trim_ascii() {
        [] => Acknowledgement::default(),
        body => serde_json::from_slice(body).map_err(|error| refuse(error.to_string()))?,
    };
    if by.as_ref().is_some_and(|by| by.trim().is_empty() || by.len() > LONGEST_NAME) {
        return Err(refuse(format!("`by` must have 1 to {LONGEST_NAME} bytes")).into());
    }
    // `by` is anybody's word, so it never replaces the token's name.
    let by = match (by, caller.name.as_deref()) {
        (Some(person), Some(token)) => format!("{person} ({token})"),
        (person, token) => person.as_deref().or(token).unwrap_or("local").to_owned(),
    };
    blocking(move || {
        let alarm = driver.commit(|core, now| {
            let number = u128::from_str_radix(&id, 16).ok()?;
            core.node().alarms().find(|alarm| alarm.id == number && may_see(&caller, alarm))?;
            core.order(|_| Order::Acknowledge { alarm: id.clone(), by: by.as_str().into() });
            core.node_mut().acknowledge(now, number, by.into())
        })?;
        Ok(Json(wire::alarm(&alarm.ok_or_else(|| Problem::not_found("alarm", &id))?)))
    })
    .await
}
