//! Backups, and the output switch that keeps a restored copy from sending anything.

use std::io::{self, Write};
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use eventloom_model::BadInput;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use utoipa::ToSchema;

use super::{Problem, blocking};
use crate::delivery::OutputSwitch;
use crate::worker::Driver;

/// How many chunks of a backup may wait for the client.
const CHUNKS_AHEAD: usize = 4;

/// Whether webhooks and brokers are sent anything.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Outputs {
    enabled: bool,
}

struct Chunks(mpsc::Sender<io::Result<Bytes>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Download a snapshot of the data folder, for `eventloom restore`
#[utoipa::path(get, path = "/api/v1/backup",
    responses((status = 200, description = "The backup", content_type = "application/octet-stream")))]
pub(super) async fn backup(State(driver): State<Arc<Driver>>) -> Response {
    let (sender, receiver) = mpsc::channel(CHUNKS_AHEAD);
    tokio::task::spawn_blocking(move || {
        if let Err(error) =
            driver.storage().folder().and_then(|folder| folder.back_up(Chunks(sender.clone())))
        {
            tracing::warn!("a backup was cut short: {error}");
            // An error aborts the connection, so the client cannot mistake a partial backup for a complete one.
            _ = sender.blocking_send(Err(error));
        }
    });
    let headers = [
        (CONTENT_TYPE, "application/octet-stream"),
        (CONTENT_DISPOSITION, "attachment; filename=\"eventloom.backup\""),
    ];
    (headers, Body::from_stream(ReceiverStream::new(receiver))).into_response()
}

/// Show whether subscriptions are being delivered
#[utoipa::path(get, path = "/api/v1/outputs",
    responses((status = 200, description = "The switch", body = Outputs)))]
pub(super) async fn outputs(State(switch): State<Arc<OutputSwitch>>) -> Json<Outputs> {
    Json(Outputs { enabled: switch.is_on() })
}

/// Turn delivery on or off. A restored copy starts with it off
#[utoipa::path(put, path = "/api/v1/outputs", request_body = Outputs,
    responses((status = 200, description = "The switch", body = Outputs)))]
pub(super) async fn switch_outputs(
    State(switch): State<Arc<OutputSwitch>>,
    body: Bytes,
) -> Result<Json<Outputs>, Problem> {
    let wanted: Outputs = serde_json::from_slice(&body).map_err(|_| {
        BadInput::new(
            "the body does not set `enabled` to true or false",
            r#"send {"enabled": true} or {"enabled": false}"#,
        )
    })?;
    blocking(move || Ok(switch.turn(wanted.enabled).map(|()| Json(wanted))?)).await
}
