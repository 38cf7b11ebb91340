//! Starting, showing, editing and deleting requests.

use std::collections::BTreeSet;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use eventloom_model::{BadInput, Request};
use eventloom_node::{InstanceStatus, State as RequestState};
use serde_json::{Value, json};

use super::{Api, Problem, header};
use crate::documents::{self, Kind};
use crate::driver::Core;
use crate::{wall_clock, wire};

/// A request with more instances than this shows them without their explanations.
const MOST_EXPLAINED: usize = 100;

#[utoipa::path(get, path = "/api/v1/requests")]
pub(super) async fn list(State(api): State<Api>) -> Result<Json<Value>, Problem> {
    api.call(|driver| {
        let core = driver.core();
        let requests: Vec<Value> = core.node.requests().map(|request| summary(&core, request)).collect();
        Ok(Json(json!({ "requests": requests })))
    })
    .await
}

#[utoipa::path(get, path = "/api/v1/requests/{name}")]
pub(super) async fn show(
    State(api): State<Api>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    api.call(move |driver| {
        let core = driver.core();
        let request = core.node.request(&name).ok_or_else(|| Problem::not_found("request", &name))?;
        Ok(match header(&headers, ACCEPT).contains("text/turtle") {
            true => {
                ([(CONTENT_TYPE, "text/turtle")], eventloom_semantic::write_request(request)).into_response()
            }
            false => Json(details(&core, request)).into_response(),
        })
    })
    .await
}

#[utoipa::path(post, path = "/api/v1/requests", request_body = String)]
pub(super) async fn submit(
    State(api): State<Api>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Problem> {
    accept(api, None, headers, body).await
}

#[utoipa::path(put, path = "/api/v1/requests/{name}", request_body = String)]
pub(super) async fn replace(
    State(api): State<Api>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Problem> {
    accept(api, Some(name), headers, body).await
}

async fn accept(
    api: Api,
    name: Option<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Problem> {
    api.call(move |driver| {
        let (requests, warnings) =
            documents::requests(&body, Kind::of_body(header(&headers, CONTENT_TYPE), &body))?;
        if let Some(name) =
            name.as_ref().filter(|name| !matches!(&requests[..], [only] if *only.name == **name))
        {
            let cause = format!("the body must hold just the request \"{name}\"");
            return Err(BadInput::new(cause, "make the names agree, or POST it to /api/v1/requests").into());
        }
        let status =
            if driver.submit(&requests, name.is_some())? { StatusCode::CREATED } else { StatusCode::OK };
        let core = driver.core();
        let mut reply = match &requests[..] {
            [only] => details(&core, only),
            several => {
                json!({"requests": several.iter().map(|request| summary(&core, request)).collect::<Vec<_>>()})
            }
        };
        reply["warnings"] = warnings.into();
        Ok((status, Json(reply)).into_response())
    })
    .await
}

#[utoipa::path(delete, path = "/api/v1/requests/{name}")]
pub(super) async fn remove(State(api): State<Api>, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    api.call(move |driver| match driver.delete(&name)? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(Problem::not_found("request", &name)),
    })
    .await
}

/// Its state is that of its worst instance, and its members are those of all.
fn summary(core: &Core, request: &Request) -> Value {
    let instances: Vec<InstanceStatus> = core.node.instances(&request.name).collect();
    let worst = instances.iter().max_by_key(|instance| instance.state);
    json!({
        "name": request.name,
        "state": worst.map_or(RequestState::Blind, |instance| instance.state).name(),
        "detail": worst.map_or("no feature has its signals yet", |instance| &instance.detail),
        "members": instances.iter().flat_map(|instance| &instance.members).collect::<BTreeSet<_>>(),
        "matches": core.histories.get(&request.name).map_or(0, |history| history.matches),
    })
}

fn details(core: &Core, request: &Request) -> Value {
    let (catalog, now) = (core.node.catalog(), wall_clock());
    let instances: Vec<InstanceStatus> = core.node.instances(&request.name).collect();
    let form = |instance: &InstanceStatus| {
        let explained = (instances.len() <= MOST_EXPLAINED)
            .then(|| wire::explanation(&catalog.explain(instance.plan), now));
        json!({
            "key": instance.key,
            "state": instance.state.name(),
            "detail": instance.detail,
            "plan": instance.plan_number,
            "members": instance.members,
            "qos": wire::quality(&instance.plan.figures(catalog)),
            "matches": instance.matches,
            "satisfied": instance.satisfied,
            "explanation": explained,
        })
    };
    let mut reply = summary(core, request);
    reply["text"] = request.to_string().into();
    if let ([only], None) = (&instances[..], &request.each) {
        reply["plan"] = only.plan_number.into();
        reply["qos"] = wire::quality(&only.plan.figures(catalog));
    }
    reply["instances"] = instances.iter().map(form).collect();
    reply["plans"] =
        core.histories.get(&request.name).iter().flat_map(|history| history.plans.iter().cloned()).collect();
    reply
}
