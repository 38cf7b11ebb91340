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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Routing {
    service_id: Option<String>,
}

#[utoipa::path(post, path = "/api/v1/events", request_body = String)]
pub(super) async fn events(
    State(api): State<Api>,
    Query(routing): Query<Routing>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    let format = Format::from_media_type(header(&headers, CONTENT_TYPE));
    let template = routing.service_id.as_deref().map(IdTemplate::parse).transpose()?;
    api.call(move |driver| Ok(Json(driver.post_events(&body, format, template.as_ref())?.to_json()))).await
}

#[utoipa::path(post, path = "/api/v1/qos", request_body = String)]
pub(super) async fn updates(
    State(api): State<Api>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    let format = Format::from_media_type(header(&headers, CONTENT_TYPE));
    api.call(move |driver| Ok(Json(driver.post_updates(&body, format, None)?.to_json()))).await
}
