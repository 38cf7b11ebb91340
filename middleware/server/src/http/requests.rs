//! Starting, showing, editing and deleting requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use eventloom_model::{BadInput, Name, Request};
use eventloom_planner::{Reason, Refusal};
use serde::Deserialize;
use serde_json::{Value, json};

use super::overview::{AlarmCounts, alarms_by_request};
use super::status::{Selection, details, summary};
use super::{Problem, blocking, header, respond, stored};
use crate::caller::Caller;
use crate::control::Control;
use crate::delivery::Outbox;
use crate::documents::{self, Kind};
use crate::wire::schemas;
use crate::worker::Driver;
use crate::{Denied, Stream};

const BRIEF_MEMBERS: usize = 10;

#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Length {
    /// List only the first 10 members of each request.
    brief: Option<bool>,
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Replacing {
    /// Edit the running requests of the same names, all or none.
    replace: Option<bool>,
}

/// List the requests
#[utoipa::path(
    get,
    path = "/api/v1/requests",
    params(Length),
    responses((status = 200, body = schemas::RequestList)),
)]
pub(super) async fn list(
    State(driver): State<Arc<Driver>>,
    caller: Caller,
    Query(Length { brief }): Query<Length>,
) -> Result<Response, Problem> {
    let most = if brief == Some(true) { BRIEF_MEMBERS } else { usize::MAX };
    respond(move || {
        let requests = driver.requests().into_iter().filter(|request| caller.may_use_request(&request.name));
        let alarms = alarms_by_request(&driver);
        let shown = |request: Arc<Request>| {
            let mut shown = summary(&driver, &caller, &request, most);
            shown["active_alarms"] = active_alarms(&alarms, &caller, &request.name);
            shown
        };
        let requests: Vec<Value> = requests.map(shown).collect();
        Ok(Json(Value::from_iter([("requests", requests)])))
    })
    .await
}

/// Show a request, with its plans and their explanations
#[utoipa::path(
    get,
    path = "/api/v1/requests/{name}",
    params(("name" = String, Path), Selection),
    responses((status = 200, content((schemas::RequestDetails = "application/json"), (String = "text/turtle")))),
)]
pub(super) async fn show(
    State(driver): State<Arc<Driver>>,
    caller: Caller,
    Path(name): Path<String>,
    Query(selection): Query<Selection>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    blocking(move || {
        let request = driver.core().node().request(&name).filter(|_| caller.may_use_request(&name)).cloned();
        let request = &request.ok_or_else(|| Problem::not_found("request", &name))?;
        Ok(if header(&headers, ACCEPT).contains("text/turtle") {
            ([(CONTENT_TYPE, "text/turtle")], eventloom_semantic::write_request(request)).into_response()
        } else {
            let mut reply = details(&driver, &caller, request, &selection)?;
            reply.request["active_alarms"] =
                active_alarms(&alarms_by_request(&driver), &caller, &request.name);
            Json(reply).into_response()
        })
    })
    .await
}

fn active_alarms(counts: &BTreeMap<Name, AlarmCounts>, caller: &Caller, request: &Name) -> Value {
    let may_see = caller.may_use(&Stream::Alarms(request.clone()).to_string());
    json!(may_see.then(|| counts.get(request).copied().unwrap_or_default()))
}

/// Start requests, all or none
#[utoipa::path(
    post,
    path = "/api/v1/requests",
    params(Replacing),
    request_body(content((String = "text/plain"), (String = "application/sparql-query"), (String = "text/turtle"))),
    responses((status = 200, body = schemas::Submitted), (status = 201, body = schemas::Submitted)),
)]
pub(super) async fn submit(
    State(driver): State<Arc<Driver>>,
    State(control): State<Arc<Control>>,
    caller: Caller,
    Query(Replacing { replace }): Query<Replacing>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Problem> {
    accept(driver, control, caller, None, replace == Some(true), headers, body).await
}

/// Start or edit one request
#[utoipa::path(
    put,
    path = "/api/v1/requests/{name}",
    request_body(content((String = "text/plain"), (String = "application/sparql-query"), (String = "text/turtle"))),
    responses((status = 200, body = schemas::RequestDetails), (status = 201, body = schemas::RequestDetails)),
)]
pub(super) async fn replace(
    State(driver): State<Arc<Driver>>,
    State(control): State<Arc<Control>>,
    caller: Caller,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Problem> {
    accept(driver, control, caller, Some(name), true, headers, body).await
}

async fn accept(
    driver: Arc<Driver>,
    control: Arc<Control>,
    caller: Caller,
    name: Option<String>,
    may_edit: bool,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Problem> {
    blocking(move || {
        let body = super::mime::as_file(&headers, body)?;
        let kind = Kind::of_body(header(&headers, CONTENT_TYPE), &body);
        let (requests, mut warnings) = documents::requests(&body, kind, name.as_deref())?;
        if let Some(name) =
            name.as_ref().filter(|name| !matches!(&requests[..], [only] if *only.name == **name))
        {
            let cause = format!("the body must hold just the request \"{name}\"");
            return Err(BadInput::new(cause, "make the names agree, or POST it to /api/v1/requests").into());
        }
        may_submit(&caller, &requests)?;
        let is_new = control.submit(&requests, may_edit).map_err(|denied| screened(denied, &caller))?;
        warnings.extend(requests.iter().flat_map(|request| control.warnings(request)));
        let status = stored(is_new);
        // An equivalent request that was already running keeps its original text.
        let running = |request: Request| {
            driver.core().node().request(&request.name).cloned().unwrap_or_else(|| request.into())
        };
        let requests: Vec<_> = requests.into_iter().map(running).collect();

        if let [only] = &requests[..] {
            let mut reply = details(&driver, &caller, only, &Selection::default())?;
            reply.request["warnings"] = warnings.into();
            return Ok((status, Json(reply)).into_response());
        }
        let summaries: Vec<_> =
            requests.iter().map(|request| summary(&driver, &caller, request, usize::MAX)).collect();
        Ok((status, Json(json!({"requests": summaries, "warnings": warnings}))).into_response())
    })
    .await
}

/// Stop a request
#[utoipa::path(
    delete,
    path = "/api/v1/requests/{name}",
    responses((status = 204)),
)]
pub(super) async fn remove(
    State(control): State<Arc<Control>>,
    State(outbox): State<Arc<Outbox>>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    blocking(move || {
        if caller.may_use_request(&name)
            && control.delete(&name).map_err(|denied| screened(denied, &caller))?
        {
            outbox.rewind(&name);
            Ok(StatusCode::NO_CONTENT)
        } else {
            Err(Problem::not_found("request", &name))
        }
    })
    .await
}

/// Checks that the caller may submit these requests. A request may later read any service, as a member or a stand-in,
/// so the caller needs access to all.
pub(super) fn may_submit(caller: &Caller, requests: &[Request]) -> Result<(), Problem> {
    if !caller.may_use("services/*") {
        return Err(Problem::beyond_token("services/*, which a request may read"));
    }
    if caller.is_limited() && requests.iter().any(|request| !request.sparql_selections().is_empty()) {
        return Err(Problem::beyond_token("the whole registry, which `matching` reads"));
    }
    if caller.is_limited() && requests.iter().any(|request| request.pattern.query().is_some()) {
        return Err(Problem::beyond_token("the whole registry, which a query reads"));
    }
    if !caller.may_use("requests/*") && requests.iter().any(Request::names_a_stream) {
        return Err(Problem::beyond_token("requests/*, which `stream(…)` may read"));
    }
    match requests.iter().find(|request| !caller.may_use_request(&request.name)) {
        Some(request) => Err(Problem::beyond_token(&format!("requests/{}", request.name))),
        None => Ok(()),
    }
}

fn screened(mut denied: Denied, caller: &Caller) -> Denied {
    match &mut denied {
        Denied::NoPlan(refusal) => screen(refusal, caller),
        Denied::Followed(names) => names.retain(|name| caller.may_use_request(name)),
        Denied::Breaks(readers) => readers.retain(|reader| reader.is_visible_to(caller)),
        _ => {}
    }
    denied
}

/// Removes the services and reusable requests that the caller may not see from a refusal.
pub(super) fn screen(refusal: &mut Refusal, caller: &Caller) {
    for reason in &mut refusal.reasons {
        match reason {
            Reason::NotReusable { services, .. }
            | Reason::Down { services, .. }
            | Reason::UnknownQuality { services, .. } => services.retain(|id| caller.may_see_member(id)),
            Reason::OutOfReach { limiting, .. } => limiting.retain(|(id, _)| caller.may_see_member(id)),
            _ => {}
        }
    }
}
