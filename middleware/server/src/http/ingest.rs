//! Readings and quality updates coming in.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use eventloom_connectors::{Format, IdTemplate};
use serde::Deserialize;
use serde_json::Value;

use super::{Api, Problem, header};
use crate::caller::Caller;
use crate::wire::schemas;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Routing {
    /// Builds each row's service from its fields, as in `traffic-{REPORT_ID}`.
    service_id: Option<String>,
}

/// Post readings
#[utoipa::path(
    post,
    path = "/api/v1/events",
    params(Routing),
    request_body(content(
        (schemas::Rows = "application/json"),
        (String = "application/x-ndjson"),
        (String = "text/csv"),
    )),
    responses((status = 200, body = schemas::Counts)),
)]
pub(super) async fn events(
    State(api): State<Api>,
    caller: Caller,
    Query(routing): Query<Routing>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    let format = Format::from_media_type(header(&headers, CONTENT_TYPE));
    let template = routing.service_id.as_deref().map(IdTemplate::parse).transpose()?;
    api.call(move |driver| {
        Ok(Json(driver.post_events_as(&caller, &body, format, template.as_ref())?.to_json()))
    })
    .await
}

/// Post quality updates
#[utoipa::path(
    post,
    path = "/api/v1/qos",
    request_body(content(
        (schemas::Rows = "application/json"),
        (String = "application/x-ndjson"),
        (String = "text/csv"),
    )),
    responses((status = 200, body = schemas::Counts)),
)]
pub(super) async fn updates(
    State(api): State<Api>,
    caller: Caller,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    let format = Format::from_media_type(header(&headers, CONTENT_TYPE));
    api.call(move |driver| Ok(Json(driver.post_updates_as(&caller, &body, format, None)?.to_json()))).await
}
