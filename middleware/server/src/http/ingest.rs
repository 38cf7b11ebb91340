//! Readings and quality updates coming in.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{RawQuery, State};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use eventloom_connectors::{Format, Mapping, Message};
use eventloom_model::BadInput;
use eventloom_text::{Charset, form_fields};
use serde_json::Value;
use tokio::runtime::Handle;

use super::mime::as_file;
use super::small_calls::SmallCalls;
use super::{Problem, blocking, header};
use crate::caller::Caller;
use crate::ingest::{Ingest, Origin};
use crate::inputs::Inputs;
use crate::wire::{io_schemas, schemas};
use crate::{documents, wall_clock};

/// The largest body, in bytes, that counts as small. A larger one takes longer to parse than a thread takes to wake.
const LARGEST_SMALL_BODY: usize = 1 << 10;
const PARAMETERS: [&str; 3] = ["service_id", "mapping", "topic"];

/// Senders such as Orion-LD and ChirpStack append parameters of their own, so others are ignored.
#[derive(Default, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Routing {
    /// A template that builds each row's service id from its fields, such as `traffic-{REPORT_ID}`.
    service_id: Option<String>,
    /// A stored mapping's name. A preview also takes a mapping's JSON.
    mapping: Option<String>,
    /// The message topic, for a mapping that reads fields from it.
    topic: Option<String>,
}

impl Routing {
    /// Parses the query string. A misspelling of a known parameter is refused, since the body would be misread.
    fn of(query: Option<String>) -> Result<Self, BadInput> {
        let mut routing = Self::default();
        for (name, value) in form_fields(query.unwrap_or_default().as_bytes(), Charset::UTF_8)? {
            let parameter = match &*name {
                "service_id" => &mut routing.service_id,
                "mapping" => &mut routing.mapping,
                "topic" => &mut routing.topic,
                _ => {
                    let is_near =
                        |own: &&str| name.len() < 20 && strsim::osa_distance(own, &name.to_lowercase()) < 2;
                    let Some(meant) = PARAMETERS.into_iter().find(is_near) else { continue };
                    let cause = format!("the parameter `{name}` is unknown");
                    return Err(BadInput::new(cause, format!("did you mean `{meant}`?")));
                }
            };
            if parameter.replace(value).is_some() {
                return Err(BadInput::new(format!("the parameter `{name}` is given twice"), "remove one"));
            }
        }
        Ok(routing)
    }

    /// `is_preview` lets `mapping` be a mapping's JSON.
    fn mapping(&self, inputs: &Inputs, is_preview: bool) -> Result<Arc<Mapping>, BadInput> {
        let mapping = match self.mapping.as_deref() {
            Some(json) if is_preview && json.trim_start().starts_with('{') => {
                documents::mapping(json.as_bytes())?.into()
            }
            Some(name) => inputs.mapping(name)?,
            None => Arc::default(),
        };
        match &self.service_id {
            Some(template) => Arc::unwrap_or_clone(mapping).with_service(template).map(Arc::new),
            None => Ok(mapping),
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
        (String = "application/x-www-form-urlencoded"),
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
    State(ingest): State<Arc<Ingest>>,
    State(inputs): State<Arc<Inputs>>,
    State(small_calls): State<Option<Arc<SmallCalls>>>,
    caller: Caller,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    let small_calls = small_calls.filter(|_| body.len() <= LARGEST_SMALL_BODY);
    let in_line = ingest.join_line(1);
    let call = async move {
        drop(in_line);
        let routing = Routing::of(query)?;
        let mapping = routing.mapping(&inputs, false)?;
        let origin = Origin {
            mapping: routing.mapping.clone(),
            service_id: routing.service_id.clone(),
            ..Origin::new("http", caller)
        };
        let posted = routing
            .with_message(&headers, &body, |message| ingest.post_message(&origin, message, &mapping))?;
        Ok(Json(posted.stored().await?.to_json()))
    };
    match small_calls {
        Some(small_calls) => small_calls.run(call).await,
        None => blocking(|| Handle::current().block_on(call)).await,
    }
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
    State(ingest): State<Arc<Ingest>>,
    State(inputs): State<Arc<Inputs>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    blocking(move || {
        let routing = Routing::of(query)?;
        let mapping = routing.mapping(&inputs, true)?;
        Ok(Json(routing.with_message(&headers, &body, |message| ingest.preview(message, &mapping))?))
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
    State(ingest): State<Arc<Ingest>>,
    caller: Caller,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    let body = as_file(&headers, body)?;
    let format = Format::from_media_type(header(&headers, CONTENT_TYPE));
    blocking(move || Ok(Json(ingest.post_updates(&caller, &body, format, None)?.to_json()))).await
}
