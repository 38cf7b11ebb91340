//! Listing and acknowledging alarms.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use eventloom_model::{BadInput, Name};
use eventloom_runtime::Alarm;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::download::{Download, ListFormat};
use super::words::Words;
use super::{Problem, blocking, times};
use crate::caller::Caller;
use crate::cluster::Order;
use crate::delivery::severity;
use crate::durability::alarms::key;
use crate::health::Health;
use crate::views::{ALL_TIME, AlarmSelection};
use crate::wire::io_schemas;
use crate::worker::Driver;
use crate::{Stream, wire};

const STATES: [&str; 4] = ["active", "raised", "acknowledged", "cleared"];
const USUAL_LIST: usize = 1_000;
const LONGEST_NAME: usize = 200;
const MOST_AT_ONCE: usize = 10_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// `raised`, `acknowledged`, `cleared`, or `active` for the first two.
    state: Option<String>,
    request: Option<String>,
    key: Option<String>,
    id: Option<String>,
    /// This severity or a higher one.
    severity: Option<String>,
    /// Only those whose request, key or summary holds these words.
    q: Option<String>,
    /// Only those that were raised at this time or later.
    from: Option<String>,
    /// Only those that were raised before this time.
    to: Option<String>,
    /// List health alarms (failed sensors, requests and connections) instead of the requests' own alarms.
    health: Option<bool>,
    offset: Option<usize>,
    /// The most alarms to list: by default 1,000. A download includes all.
    limit: Option<usize>,
    #[param(inline)]
    format: Option<ListFormat>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Acknowledgement {
    /// The person who acknowledges. The token's name is always recorded too.
    by: Option<String>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Acknowledgements {
    /// The alarms' ids, at most 10,000.
    ids: Vec<String>,
    by: Option<String>,
}

pub(super) fn may_see(caller: &Caller, alarm: &Alarm) -> bool {
    !caller.is_limited() || caller.may_use(&Stream::Alarms(alarm.request.clone()).to_string())
}

fn shown(caller: &Caller, alarm: &Alarm) -> Value {
    let mut shown = wire::alarm(alarm);
    caller.redact(&mut shown);
    shown
}

/// List alarms, the latest raised first
#[utoipa::path(get, path = "/api/v1/alarms", params(Selection),
    responses((status = 200, content((io_schemas::AlarmList = "application/json"), (String = "text/csv")))))]
pub(super) async fn list(
    State(driver): State<Arc<Driver>>,
    caller: Caller,
    Query(wanted): Query<Selection>,
) -> Result<Response, Problem> {
    if let Some(state) = wanted.state.as_deref().filter(|state| !STATES.contains(state)) {
        let cause = format!("\"{state}\" is not a state of an alarm");
        return Err(BadInput::new(cause, format!("write one of {}", STATES.join(", "))).into());
    }
    let (least, words) =
        (wanted.severity.as_deref().map(severity).transpose()?, Words::new(wanted.q.as_deref())?);
    let raised = times::period(wanted.from.as_deref(), wanted.to.as_deref(), driver.clock().now())?
        .unwrap_or(ALL_TIME);
    let health = wanted.health == Some(true);
    if health && !caller.may_use(&Stream::Health.to_string()) {
        return Err(Problem::beyond_token("health"));
    }
    if let Some(name) =
        wanted.request.as_ref().filter(|name| !health && !driver.has_request(name) && !caller.is_limited())
    {
        return Err(Problem::not_found("request", name));
    }
    let reply = move || -> io::Result<Response> {
        let id = wanted.id.as_deref().map(|id| u128::from_str_radix(id, 16).ok());
        let passes = |alarm: &Alarm| {
            let is_in = |state| state == alarm.state() || (state == "active" && alarm.cleared.is_none());
            let text = || {
                format!(
                    "{} {} {}",
                    alarm.request,
                    alarm.key.as_deref().unwrap_or_default(),
                    alarm.description.summary
                )
            };
            wanted.state.as_deref().is_none_or(is_in)
                && wanted.request.as_deref().is_none_or(|request| *request == *alarm.request)
                && wanted.key.as_deref().is_none_or(|key| Some(key) == alarm.key.as_deref())
                && id.is_none_or(|id| id == Some(alarm.id))
                && Some(alarm.description.severity) >= least
                && (health || may_see(&caller, alarm))
                && (words.is_empty() || words.are_in(&text()))
        };
        let with_cleared = wanted.state.as_deref().is_none_or(|state| state == "cleared");
        let selection = AlarmSelection {
            health,
            request: wanted.request.as_deref().map(Name::from),
            with_cleared,
            raised,
            passes,
        };
        let download = Download::begin(wanted.format.unwrap_or_default(), "alarms", &[])?;
        let offset = wanted.offset.unwrap_or(0);
        let limit = wanted.limit.unwrap_or(if download.is_some() { usize::MAX } else { USUAL_LIST });
        let (alarms, total) = selection.find(&driver, offset.saturating_add(limit))?;
        let (now, silences) = (driver.clock().now(), driver.core().node().silences().clone());
        let mut alarms = alarms.iter().skip(offset).map(|alarm| {
            let (mut shown, until) =
                (shown(&caller, alarm), silences.until(&alarm.request, alarm.key.as_deref(), now));
            if let Some(until) = until.filter(|_| alarm.cleared.is_none()) {
                shown["silenced_until"] = until.to_string().into();
            }
            shown
        });
        let Some(mut download) = download else {
            return Ok(Json(json!({"alarms": Value::from_iter(alarms), "total": total})).into_response());
        };
        alarms.try_for_each(|alarm| download.add(&alarm.to_string()))?;
        download.finish("alarms")
    };
    blocking(|| reply().map_err(Problem::unreadable)).await
}

/// Acknowledge an alarm
#[utoipa::path(post, path = "/api/v1/alarms/{id}/acknowledge", params(("id" = String, Path)),
    request_body = Option<Acknowledgement>,
    responses((status = 200, body = io_schemas::Alarm, description = "The first acknowledgement stands")))]
pub(super) async fn acknowledge(
    State(driver): State<Arc<Driver>>,
    State(health): State<Arc<Health>>,
    caller: Caller,
    Path(id): Path<String>,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    let Acknowledgement { by } = optional_body(&body, r#"send no body, or {"by": "NAME"}"#)?;
    blocking(move || {
        let alarms = acknowledge_all(&driver, &health, &caller, std::slice::from_ref(&id), by)?;
        Ok(Json(shown(&caller, alarms.first().ok_or_else(|| Problem::not_found("alarm", &id))?)))
    })
    .await
}

/// Acknowledge several alarms
#[utoipa::path(post, path = "/api/v1/alarms/acknowledge", request_body = Acknowledgements,
    responses((status = 200, body = io_schemas::AlarmsAcknowledged)))]
pub(super) async fn acknowledge_several(
    State(driver): State<Arc<Driver>>,
    State(health): State<Arc<Health>>,
    caller: Caller,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    const REMEDY: &str = r#"send {"ids": ["ID", …]}"#;
    let Acknowledgements { mut ids, by } = optional_body(&body, REMEDY)?;
    if !(1..=MOST_AT_ONCE).contains(&ids.len()) {
        return Err(BadInput::new(format!("`ids` must name 1 to {MOST_AT_ONCE} alarms"), REMEDY).into());
    }
    blocking(move || {
        let found: HashSet<_> =
            acknowledge_all(&driver, &health, &caller, &ids, by)?.iter().map(key).collect();
        ids.retain(|id| !found.contains(id));
        Ok(Json(json!({"acknowledged": found.len(), "unknown": ids})))
    })
    .await
}

pub(super) fn optional_body<T: Default + DeserializeOwned>(body: &[u8], remedy: &str) -> Result<T, BadInput> {
    match body.trim_ascii() {
        [] => Ok(T::default()),
        body => serde_json::from_slice(body).map_err(|error| BadInput::new(error.to_string(), remedy)),
    }
}

/// The author to record for an action. `person` is unverified, so it never replaces the token's name.
pub(super) fn author(caller: &Caller, person: Option<String>) -> Result<String, BadInput> {
    if person.as_ref().is_some_and(|by| by.trim().is_empty() || by.len() > LONGEST_NAME) {
        return Err(BadInput::new(
            format!("`by` must have 1 to {LONGEST_NAME} bytes"),
            "give a name, or leave it out",
        ));
    }
    Ok(match (person, caller.name.as_deref()) {
        (Some(person), Some(token)) => format!("{person} ({token})"),
        (person, token) => person.as_deref().or(token).unwrap_or("local").to_owned(),
    })
}

/// Acknowledges the alarms, and returns those that were found, in their new state.
fn acknowledge_all(
    driver: &Driver,
    health: &Health,
    caller: &Caller,
    ids: &[String],
    by: Option<String>,
) -> Result<Vec<Alarm>, Problem> {
    let by: Name = author(caller, by)?.into();
    let ids: HashSet<u128> = ids.iter().filter_map(|id| u128::from_str_radix(id, 16).ok()).collect();
    let mut found: Vec<Alarm> = driver.commit(|core, now| {
        let meant = core.node().alarms().filter(|alarm| ids.contains(&alarm.id) && may_see(caller, alarm));
        let meant: Vec<_> = meant.cloned().collect();
        let acknowledge = |alarm: &Alarm| {
            core.order(|_| Order::Acknowledge { alarm: key(alarm), by: by.clone() });
            core.node_mut().acknowledge_found(now, alarm, by.clone())
        };
        meant.iter().filter_map(acknowledge).collect()
    })?;
    if found.len() < ids.len() && caller.may_use(&Stream::Health.to_string()) {
        found.extend(health.acknowledge(|alarm| ids.contains(&alarm.id), &by)?);
    }
    Ok(found)
}
