//! Creating, showing and deleting subscriptions.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use eventloom_model::BadInput;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use super::{Problem, blocking, deleted, feeds, stored};
use crate::definitions::document;
use crate::delivery::{Outbox, Subscription};
use crate::wire::io_schemas;

const LARGEST_BODY: usize = 1 << 14;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Start {
    /// Deliver what comes after this cursor: `0` for all that is kept, or `now`.
    after: Option<String>,
}

/// List the subscriptions, each with its status
#[utoipa::path(get, path = "/api/v1/subscriptions",
    responses((status = 200, body = io_schemas::SubscriptionList)))]
pub(super) async fn list(State(outbox): State<Arc<Outbox>>) -> Result<Json<Value>, Problem> {
    blocking(move || Ok(Json(json!({"subscriptions": outbox.list()})))).await
}

/// Show a subscription's cursor, backlog and last error
#[utoipa::path(get, path = "/api/v1/subscriptions/{name}",
    params(("name" = String, Path)), responses((status = 200, body = io_schemas::SubscriptionStatus)))]
pub(super) async fn show(
    State(outbox): State<Arc<Outbox>>,
    Path(name): Path<String>,
) -> Result<Json<Value>, Problem> {
    blocking(move || outbox.show(&name).map(Json).ok_or_else(|| Problem::not_found("subscription", &name)))
        .await
}

/// Create or edit a subscription
#[utoipa::path(put, path = "/api/v1/subscriptions/{name}",
    params(("name" = String, Path), Start), request_body = Subscription,
    responses((status = 201, body = io_schemas::SubscriptionStatus), (status = 200, body = io_schemas::SubscriptionStatus)))]
pub(super) async fn put(
    State(outbox): State<Arc<Outbox>>,
    Path(name): Path<String>,
    Query(start): Query<Start>,
    body: Bytes,
) -> Result<(StatusCode, Json<Value>), Problem> {
    if body.len() > LARGEST_BODY {
        return Err(
            BadInput::new(format!("a subscription has at most {LARGEST_BODY} bytes"), "shorten it").into()
        );
    }
    let subscription = Subscription::from_json(document(&body)?)?;
    let after = start.after.as_deref().map(feeds::cursor).transpose()?;
    blocking(move || {
        let status = stored(outbox.put(&name, subscription, after)?);
        Ok((status, Json(outbox.show(&name).unwrap_or_default())))
    })
    .await
}

/// Delete a subscription
#[utoipa::path(delete, path = "/api/v1/subscriptions/{name}",
    params(("name" = String, Path)), responses((status = 204, description = "Deleted")))]
pub(super) async fn remove(
    State(outbox): State<Arc<Outbox>>,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    blocking(move || deleted(outbox.delete(&name)?, "subscription", &name)).await
}
