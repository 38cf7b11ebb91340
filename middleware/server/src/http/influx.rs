//! InfluxDB's write API, for Telegraf and other clients of it.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use eventloom_connectors::{LINE_PROTOCOL, Message, check_precision};
use eventloom_model::BadInput;
use serde::Deserialize;

use super::{Problem, blocking};
use crate::caller::Caller;
use crate::ingest::{Ingest, Origin};
use crate::inputs::Inputs;
use crate::wall_clock;

/// The query parameters. Others, such as `org`, are ignored.
#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Target {
    /// A mapping's name.
    bucket: Option<String>,
    /// `ns`, `us`, `ms` or `s`. The default is `ns`.
    precision: Option<String>,
}

/// Post readings in InfluxDB's line protocol
#[utoipa::path(post, path = "/api/v2/write", params(Target), request_body(content((String = "text/plain"))), responses((status = 204)))]
pub(super) async fn write(
    State(ingest): State<Arc<Ingest>>,
    State(inputs): State<Arc<Inputs>>,
    caller: Caller,
    Query(Target { bucket, precision }): Query<Target>,
    body: Bytes,
) -> Response {
    let outcome = blocking(move || {
        let bucket =
            bucket.ok_or_else(|| BadInput::new("`bucket` is missing", "set it to a mapping's name"))?;
        let mapping =
            inputs.mapping(&bucket).map_err(|error| Problem::of_input(StatusCode::NOT_FOUND, error))?;
        let precision = precision.unwrap_or_else(|| "ns".into());
        check_precision(&precision)?;
        let media_type = &format!("{LINE_PROTOCOL}; precision={precision}");
        let message = Message { body: &body, media_type, arrival: Some(wall_clock()), ..Message::default() };
        let origin = Origin { mapping: Some(bucket), ..Origin::new("http", caller) };
        let tally = ingest.post_message(&origin, message, &mapping)?.wait()?;
        let Some((_, _, [first, ..])) = tally.topics().next() else { return Ok(StatusCode::NO_CONTENT) };
        // As InfluxDB does. Its clients report this status, and do not send the rest again.
        let (lost, all) = (tally.invalid + tally.unrouted, tally.read());
        let detail = format!("partial write: {lost} of {all} lines are set aside, such as {first}");
        let is_broken = tally.topics().any(|(topic, ..)| topic == "broken line protocol");
        let status = if is_broken { StatusCode::BAD_REQUEST } else { StatusCode::UNPROCESSABLE_ENTITY };
        Err(Problem::new(
            status,
            detail,
            "the other lines are stored; /api/v1/set-aside lists those set aside",
        ))
    });
    outcome.await.map_err(Problem::with_influx_fields).into_response()
}
