//! Listing, adding, testing and removing brokers.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use eventloom_model::BadInput;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Problem, blocking, deleted, stored};
use crate::brokers::{BrokerDefinition, BrokerStatus, Brokers, try_out};
use crate::definitions::document;
use crate::delivery::Outbox;
use crate::inputs::Inputs;

#[derive(Serialize, ToSchema)]
pub(super) struct BrokerList {
    brokers: Vec<BrokerStatus>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct ConnectionTest {
    ok: bool,
    /// Why it has failed.
    #[schema(required)]
    detail: Option<String>,
}

impl From<Result<(), String>> for ConnectionTest {
    fn from(outcome: Result<(), String>) -> Self {
        Self { ok: outcome.is_ok(), detail: outcome.err() }
    }
}

/// List the brokers
#[utoipa::path(get, path = "/api/v1/brokers", responses((status = 200, body = BrokerList)))]
pub(super) async fn list(State(brokers): State<Arc<Brokers>>) -> Result<Json<BrokerList>, Problem> {
    blocking(move || Ok(Json(BrokerList { brokers: brokers.list().into_values().collect() }))).await
}

/// Show a broker, without its password
#[utoipa::path(get, path = "/api/v1/brokers/{name}", params(("name" = String, Path)), responses((status = 200, body = BrokerStatus)))]
pub(super) async fn show(
    State(brokers): State<Arc<Brokers>>,
    Path(name): Path<String>,
) -> Result<Json<BrokerStatus>, Problem> {
    blocking(move || {
        brokers.list().remove(&name).map(Json).ok_or_else(|| Problem::not_found("broker", &name))
    })
    .await
}

/// Add or edit a broker on an allowed host
#[utoipa::path(put, path = "/api/v1/brokers/{name}", params(("name" = String, Path)), request_body = BrokerDefinition,
    responses((status = 200, body = BrokerStatus), (status = 201, body = BrokerStatus)))]
pub(super) async fn put(
    State(brokers): State<Arc<Brokers>>,
    State(inputs): State<Arc<Inputs>>,
    State(outbox): State<Arc<Outbox>>,
    Path(name): Path<String>,
    body: Bytes,
) -> Result<(StatusCode, Json<Option<BrokerStatus>>), Problem> {
    // Serde's own error could quote the password.
    let definition = serde_json::from_value(document(&body)?).map_err(|_| {
        BadInput::new(
            "this is not a valid broker definition",
            r#"send JSON such as {"url": "mqtt://HOST:1883", "username": "NAME", "password": "TEXT"}"#,
        )
    })?;
    blocking(move || {
        let status = stored(brokers.put(&name, definition)?);
        inputs.reconnect(&name);
        outbox.reconnect(&name);
        Ok((status, Json(brokers.list().remove(&name))))
    })
    .await
}

/// Remove a broker that nothing uses
#[utoipa::path(delete, path = "/api/v1/brokers/{name}", params(("name" = String, Path)), responses((status = 204)))]
pub(super) async fn remove(
    State(brokers): State<Arc<Brokers>>,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    blocking(move || deleted(brokers.delete(&name)?, "broker", &name)).await
}

/// Connect to a broker and log in
#[utoipa::path(post, path = "/api/v1/brokers/{name}/test", params(("name" = String, Path)), responses((status = 200, body = ConnectionTest)))]
pub(super) async fn test(
    State(brokers): State<Arc<Brokers>>,
    Path(name): Path<String>,
) -> Result<Json<ConnectionTest>, Problem> {
    let broker = blocking(move || Ok(brokers.get(&name)?)).await?;
    Ok(Json(try_out(&broker).await.into()))
}
