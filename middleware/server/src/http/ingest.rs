//! Readings and quality updates coming in.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use eventloom_connectors::{Format, Mapping, Message};
use eventloom_model::BadInput;
use serde::Deserialize;
use serde_json::Value;

use super::mime::as_file;
use super::{Api, Problem, header};
use crate::caller::Caller;
use crate::definitions::document;
use crate::wire::{io_schemas, schemas};
use crate::{Driver, wall_clock};

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Routing {
    /// Builds each row's service from its fields, as in `traffic-{REPORT_ID}`.
    service_id: Option<String>,
    /// A stored mapping's name. A preview also takes a mapping's JSON.
    mapping: Option<String>,
    /// For a mapping that takes a topic apart.
    topic: Option<String>,
}

impl Routing {
    fn mapping(&self, driver: &Driver) -> Result<Arc<Mapping>, BadInput> {
        match (&self.mapping, &self.service_id) {
            (Some(_), Some(_)) => Err(BadInput::new(
                "both `mapping` and `service_id` are given",
                "name the service in the mapping",
            )),
            (Some(name), None) => driver.mapping(name),
            (None, Some(template)) => Mapping::of_service(template).map(Arc::new),
            (None, None) => Ok(Arc::default()),
        }
    }

    fn with_message<T>(&self, headers: &HeaderMap, body: &[u8], act: impl FnOnce(Message) -> T) -> T {
        let attributes = headers.iter().filter(|(name, _)| name.as_str().starts_with("ce-"));
        let attributes = attributes
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        let (media_type, topic) = (header(headers, CONTENT_TYPE), self.topic.as_deref());
        act(Message {
            body,
            media_type,
            topic,
            headers: &attributes.collect::<Vec<_>>(),
            arrival: Some(wall_clock()),
        })
    }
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
        (String = "application/xml"),
        (String = "application/senml+json"),
        (String = "application/cloudevents+json"),
        (String = "application/cloudevents-batch+json"),
        (String = "application/ld+json"),
        (String = "text/turtle"),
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
    api.call(move |driver| {
        let mapping = routing.mapping(driver)?;
        let tally = routing
            .with_message(&headers, &body, |message| driver.post_message(&caller, message, &mapping))?;
        Ok(Json(tally.to_json()))
    })
    .await
}

/// Show the readings that a message would give, or why it gives none, and store nothing
#[utoipa::path(
    post,
    path = "/api/v1/events/preview",
    params(Routing),
    request_body(content((String = "*/*"))),
    responses((status = 200, body = io_schemas::Preview)),
)]
pub(super) async fn preview(
    State(api): State<Api>,
    Query(routing): Query<Routing>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    api.call(move |driver| {
        let mapping = match routing.mapping.as_deref().filter(|text| text.trim_start().starts_with('{')) {
            Some(json) => Mapping::from_json(&document(json.as_bytes())?)?.into(),
            None => routing.mapping(driver)?,
        };
        Ok(Json(routing.with_message(&headers, &body, |message| driver.preview(message, &mapping))?))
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
    let body = as_file(&headers, body)?;
    let format = Format::from_media_type(header(&headers, CONTENT_TYPE));
    api.call(move |driver| Ok(Json(driver.post_updates_as(&caller, &body, format, None)?.to_json()))).await
}
