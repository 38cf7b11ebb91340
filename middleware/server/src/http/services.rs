//! Registering, showing and removing services, and what an operator decides about them.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use eventloom_connectors::{service_to_json, straighten};
use eventloom_model::{
    BadInput, Descriptions, Figure, Metrics, Name, Service, ServiceId, Vocabulary, local_name,
};
use eventloom_planner::Mode;
use eventloom_runtime::Node;
use eventloom_semantic::{Registry, Written};
use serde_json::{Value, json};

use super::mime::as_file;
use super::{Problem, blocking, directory, encoded, header, respond, stored};
use crate::caller::Caller;
use crate::control::Control;
use crate::documents::{self, Kind};
use crate::wire::schemas;
use crate::worker::Driver;
use crate::{Denied, wall_clock, wire};

const MOST_STAND_INS: usize = 100;
const MODES: [(&str, Mode); 4] = [
    ("normal", Mode::Normal),
    ("pinned", Mode::Pinned),
    ("excluded", Mode::Excluded),
    ("maintenance", Mode::Maintenance),
];

/// List the services
#[utoipa::path(
    get,
    path = "/api/v1/services",
    responses((status = 200, body = schemas::ServiceList)),
)]
pub(super) async fn list(
    State(driver): State<Arc<Driver>>,
    State(registry): State<Arc<Registry>>,
    caller: Caller,
) -> Result<Response, Problem> {
    respond(move || {
        let (descriptions, mut summaries) = (registry.descriptions(), Vec::new());
        driver.scan_services(|node, id, service| {
            if caller.may_use_service(&service.id) {
                summaries.extend(Summary::of(node, id));
            }
        });
        let services: Vec<_> =
            summaries.iter().map(|one| encoded(&one.to_json(&descriptions.vocabulary))).collect();
        Ok(Json(BTreeMap::from([("services", services)])))
    })
    .await
}

/// Show a service
#[utoipa::path(
    get,
    path = "/api/v1/services/{id}",
    responses((status = 200, content((schemas::Description = "application/json"), (String = "text/turtle")))),
)]
pub(super) async fn show(
    State(driver): State<Arc<Driver>>,
    State(registry): State<Arc<Registry>>,
    caller: Caller,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    blocking(move || {
        find(driver.core().node(), &caller, &id)?;
        if !header(&headers, ACCEPT).contains("text/turtle") {
            return Ok(details(&driver, &registry, &caller, &id)?.into_response());
        }
        let turtle = registry.describe(&id).ok_or_else(|| Problem::not_found("service", &id))?;
        Ok(([(CONTENT_TYPE, "text/turtle")], turtle).into_response())
    })
    .await
}

/// Add or replace services
#[utoipa::path(
    post,
    path = "/api/v1/services",
    request_body(content(
        (schemas::Descriptions = "application/json"),
        (String = "text/csv"),
        (String = "text/turtle"),
        (String = "application/n-triples"),
        (String = "application/rdf+xml"),
        (Object = "application/ld+json"),
    )),
    responses((status = 200, body = schemas::Changes), (status = 201, body = schemas::Changes)),
)]
pub(super) async fn register(
    State(control): State<Arc<Control>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Problem> {
    let body = as_file(&headers, body)?;
    let kind = Kind::of_body(header(&headers, CONTENT_TYPE), &body);
    respond(move || {
        let written = control.register(&body, kind)?;
        Ok((stored(!written.services.is_empty()), changes(&written)))
    })
    .await
}

/// Add or replace one service
#[utoipa::path(
    put,
    path = "/api/v1/services/{id}",
    request_body(content((schemas::Description = "application/json"), (String = "text/turtle"))),
    responses((status = 200, body = schemas::Changes), (status = 201, body = schemas::Changes)),
)]
pub(super) async fn replace(
    State(driver): State<Arc<Driver>>,
    State(control): State<Arc<Control>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Problem> {
    let body = as_file(&headers, body)?;
    let kind = Kind::of_body(header(&headers, CONTENT_TYPE), &body);
    blocking(move || {
        let (body, trial) = (with_id(body, &id), Registry::new());
        documents::register(&trial, &body, kind)?;
        if !matches!(&trial.descriptions().services[..], [only] if *only.id == id || local_name(&only.id) == id) {
            let cause = format!("the body must describe just the service \"{id}\"");
            return Err(BadInput::new(cause, "make the ids agree, or POST it to /api/v1/services").into());
        }
        let existed = driver.core().node().catalog().find(&id).is_some();
        let written = control.write(|registry| {
            let mut written = registry.forget_features(&own_features(registry, &trial.descriptions()))?;
            let later = documents::register(registry, &body, kind)?;
            written.warnings = later.warnings.clone();
            written.absorb(Written { warnings: Vec::new(), ..later }, "");
            Ok(written)
        })?;
        Ok((stored(!existed), changes(&written)).into_response())
    })
    .await
}

/// The features that only this service observes, and about which the new description omits or changes something.
/// Otherwise a description only adds to what is known of a feature.
fn own_features(registry: &Registry, new: &Descriptions) -> Vec<Name> {
    let (all, service) = (registry.descriptions(), &new.services[0]);
    let has_it =
        |one: &Service, feature: &Name| one.observed().iter().any(|observed| observed.feature == *feature);
    let is_own =
        |feature: &Name| all.services.iter().all(|one| (one.id == service.id) == has_it(one, feature));
    let features = service.observed().iter().map(|observed| &observed.feature);
    let changed = features.filter(|name| !new.vocabulary.agrees_on(&all.vocabulary, name) && is_own(name));
    let mut changed: Vec<_> = changed.cloned().collect();
    // Facts about them that came from RDF are not part of this description.
    if !changed.is_empty() && !registry.reader().is_plain() {
        changed.clear();
    }
    changed
}

/// A JSON description may leave its id to the address, and may be a reply of ours sent back.
fn with_id(body: Bytes, id: &str) -> Bytes {
    let json =
        eventloom_text::decode(&body).ok().and_then(|text| serde_json::from_str(&straighten(&text)).ok());
    let Some(Value::Object(mut description)) = json else { return body };
    let is_ours = description.remove("live").is_some();
    if !is_ours && description.keys().any(|key| key.eq_ignore_ascii_case("id") || key.starts_with('@')) {
        return body;
    }
    description.entry("id").or_insert(id.into());
    Value::Object(description).to_string().into()
}

/// Remove a service
#[utoipa::path(
    delete,
    path = "/api/v1/services/{id}",
    responses((status = 204), (status = 200, body = schemas::Changes, description = "Others changed with it")),
)]
pub(super) async fn remove(
    State(control): State<Arc<Control>>,
    Path(id): Path<String>,
) -> Result<Response, Problem> {
    blocking(move || {
        let mut existed = false;
        let written = control
            .write(|registry| Ok(registry.remove(&id)?.inspect(|_| existed = true).unwrap_or_default()));
        match written {
            Err(Denied::Bad(error)) => Err(Problem::of_input(StatusCode::CONFLICT, error)),
            Err(denied) => Err(denied.into()),
            Ok(_) if !existed => Err(Problem::not_found("service", &id)),
            Ok(written) if written.removed.len() > 1 || !written.services.is_empty() => {
                Ok(changes(&written).into_response())
            }
            Ok(_) => Ok(StatusCode::NO_CONTENT.into_response()),
        }
    })
    .await
}

/// Pin or exclude a service, or put it into maintenance
#[utoipa::path(
    put,
    path = "/api/v1/services/{id}/mode",
    request_body = schemas::ModeChange,
    responses((status = 200, body = schemas::Description)),
)]
pub(super) async fn set_mode(
    State(driver): State<Arc<Driver>>,
    State(registry): State<Arc<Registry>>,
    State(control): State<Arc<Control>>,
    caller: Caller,
    Path(id): Path<String>,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    let asked: Value = serde_json::from_slice(&body).unwrap_or_default();
    let (_, mode) = MODES.into_iter().find(|(name, _)| asked["mode"] == *name).ok_or_else(|| {
        BadInput::new(
            "the body names no mode",
            r#"send {"mode": MODE} with "normal", "pinned", "excluded" or "maintenance""#,
        )
    })?;
    let [length, until] = ["for", "until"].map(|key| {
        asked[key].as_str().map(str::to_owned).or_else(|| Some(asked.get(key)?.as_number()?.to_string()))
    });
    let until = super::times::end(length.as_deref(), until.as_deref(), driver.clock().now())?;
    blocking(move || {
        let core = driver.core();
        let whole = core.node().catalog().entry(find(core.node(), &caller, &id)?).id.clone();
        drop(core);
        control.set_mode(&whole, mode, until)?;
        details(&driver, &registry, &caller, &id)
    })
    .await
}

pub(super) fn changes(written: &Written) -> Json<Value> {
    Json(json!({"services": written.services, "removed": written.removed, "warnings": written.warnings}))
}

pub(super) fn mode_name(mode: Mode) -> &'static str {
    MODES.into_iter().find(|(_, own)| *own == mode).map_or("", |(name, _)| name)
}

/// A service's description, and a copy of its live state, which the JSON form puts under `live`.
struct Summary {
    service: Arc<Service>,
    status: &'static str,
    mode: Mode,
    figures: Metrics<Figure>,
}

impl Summary {
    /// None for a running request.
    fn of(node: &Node, id: ServiceId) -> Option<Self> {
        let (entry, mode) = (node.catalog().entry(id), node.catalog().mode(id));
        Some(Self {
            service: entry.service.clone()?,
            status: node.status().condition(id),
            mode,
            figures: entry.figures,
        })
    }

    fn to_json(&self, vocabulary: &Vocabulary) -> Value {
        let mut form = service_to_json(&self.service, vocabulary);
        let figures = wire::figures(&self.figures, wall_clock());
        form["live"] = json!({"status": self.status, "mode": mode_name(self.mode), "figures": figures});
        form
    }
}

/// The requests that are not `ok` and could use a service that has failed.
pub(super) fn awaited_by(node: &Node, caller: &Caller, id: ServiceId) -> Vec<String> {
    let has_failed = wire::ServiceStatus::of(node, id) <= wire::ServiceStatus::Faulty;
    let names =
        node.status().awaited_by(id).into_iter().filter(|name| has_failed && caller.may_use_request(name));
    names.map(|name| name.to_string()).collect()
}

/// Looks up a service. One that the token does not cover is reported as not found.
fn find(node: &Node, caller: &Caller, name: &str) -> Result<ServiceId, Problem> {
    let found = node.catalog().find(name).filter(|id| caller.may_use_service(&node.catalog().entry(*id).id));
    found.ok_or_else(|| Problem::not_found("service", name))
}

fn details(
    driver: &Driver,
    registry: &Registry,
    caller: &Caller,
    name: &str,
) -> Result<Json<Value>, Problem> {
    let (descriptions, core) = (registry.descriptions(), driver.core());
    let id = find(core.node(), caller, name)?;
    let summary = Summary::of(core.node(), id).ok_or_else(|| Problem::not_found("service", name))?;
    let (mut form, status) = (summary.to_json(&descriptions.vocabulary), core.node().status().service(id));
    form["live"]["last_reading"] = status.last_reading.map(|time| time.to_string()).into();
    let delays = core.node().status().delay(id);
    form["live"]["delay_ms"] = delays.map(|(delay, _)| delay.0).into();
    form["live"]["clock_offset_ms"] = delays.map(|(_, offset)| offset.0).into();
    // The agreement reveals other services' readings.
    form["live"]["agreement"] = status.agreement.filter(|_| caller.may_use("services/*")).into();
    if caller.may_use("services/*") {
        let (reports, now) = (core.node().status().comparisons(id), core.node().now());
        form["live"]["comparisons"] =
            reports.iter().map(|one| json!(crate::wire::WireComparison::of(one, now))).collect();
    }
    let users = status.used_by.iter().filter(|(request, _)| caller.may_use_request(request));
    form["live"]["used_by"] = users.map(|(request, key)| json!({"request": request, "key": key})).collect();
    form["live"]["awaited_by"] = awaited_by(core.node(), caller, id).into();
    let stand_ins = core
        .node()
        .catalog()
        .stand_ins(id)
        .into_iter()
        .map(|other| (other, core.node().status().public_id(other)));
    let stand_ins = stand_ins.filter(|(_, name)| caller.may_see_member(name)).take(MOST_STAND_INS).map(|(other, name)| {
        json!({"id": name, "status": core.node().status().condition(other), "accuracy": directory::accuracy(core.node(), other)})
    });
    form["live"]["stand_ins"] = stand_ins.collect();
    drop(core);
    form["live"]["mode_until"] =
        crate::control::mode_end(driver, &summary.service.id).map(|time| time.to_string()).into();
    Ok(Json(form))
}
