//! Creating, showing, testing and deleting subscriptions, and what their receivers have refused.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use eventloom_model::BadInput;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::brokers::ConnectionTest;
use super::{Problem, blocking, deleted, feeds, stored};
use crate::definitions::document;
use crate::delivery::{
    Endpoint, Outbox, OutputSwitch, RefusedEntry, Resent, Subscription, SubscriptionStatus,
};

const LARGEST_BODY: usize = 1 << 15;
const USUAL_LIST: usize = 100;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Start {
    /// Deliver the entries after this cursor: `0` for all stored entries, or `now`.
    after: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    offset: Option<usize>,
    /// The most entries to list: by default 100.
    limit: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Only {
    /// Only the entry with this delivery id.
    id: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct SubscriptionList {
    subscriptions: Vec<SubscriptionStatus>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct RefusedList {
    /// Oldest first.
    refused: Vec<RefusedEntry>,
    total: usize,
}

/// List the subscriptions, each with its status
#[utoipa::path(get, path = "/api/v1/subscriptions",
    responses((status = 200, body = SubscriptionList)))]
pub(super) async fn list(State(outbox): State<Arc<Outbox>>) -> Result<Json<SubscriptionList>, Problem> {
    blocking(move || Ok(Json(SubscriptionList { subscriptions: outbox.list() }))).await
}

/// Show a subscription's cursor, backlog and last error
#[utoipa::path(get, path = "/api/v1/subscriptions/{name}",
    params(("name" = String, Path)), responses((status = 200, body = SubscriptionStatus)))]
pub(super) async fn show(
    State(outbox): State<Arc<Outbox>>,
    Path(name): Path<String>,
) -> Result<Json<SubscriptionStatus>, Problem> {
    blocking(move || outbox.show(&name).map(Json).ok_or_else(|| Problem::not_found("subscription", &name)))
        .await
}

/// Create or edit a subscription
#[utoipa::path(put, path = "/api/v1/subscriptions/{name}",
    params(("name" = String, Path), Start), request_body = Subscription,
    responses((status = 201, body = SubscriptionStatus), (status = 200, body = SubscriptionStatus)))]
pub(super) async fn put(
    State(outbox): State<Arc<Outbox>>,
    Path(name): Path<String>,
    Query(start): Query<Start>,
    body: Bytes,
) -> Result<(StatusCode, Json<Option<SubscriptionStatus>>), Problem> {
    if body.len() > LARGEST_BODY {
        return Err(
            BadInput::new(format!("a subscription has at most {LARGEST_BODY} bytes"), "shorten it").into()
        );
    }
    let subscription = Subscription::from_json(document(&body)?)?;
    let after = start.after.as_deref().map(feeds::cursor).transpose()?;
    blocking(move || {
        let status = stored(outbox.put(&name, subscription, after)?);
        Ok((status, Json(outbox.show(&name))))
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

async fn endpoint(outbox: Arc<Outbox>, name: String) -> Result<Arc<Endpoint>, Problem> {
    blocking(move || outbox.endpoint(&name).ok_or_else(|| Problem::not_found("subscription", &name))).await
}

fn require_outputs(switch: &OutputSwitch) -> Result<(), Problem> {
    if switch.is_on() {
        return Ok(());
    }
    Err(Problem::new(
        StatusCode::CONFLICT,
        "outputs are off, so nothing is sent",
        "turn them on with PUT /api/v1/outputs",
    ))
}

/// Send a test message
#[utoipa::path(post, path = "/api/v1/subscriptions/{name}/test", params(("name" = String, Path)),
    responses((status = 200, body = ConnectionTest)))]
pub(super) async fn test(
    State(outbox): State<Arc<Outbox>>,
    State(switch): State<Arc<OutputSwitch>>,
    Path(name): Path<String>,
) -> Result<Json<ConnectionTest>, Problem> {
    require_outputs(&switch)?;
    Ok(Json(endpoint(outbox, name).await?.test().await.into()))
}

/// List the entries that the subscription's receiver has permanently refused
#[utoipa::path(get, path = "/api/v1/subscriptions/{name}/refused", params(("name" = String, Path), Paging),
    responses((status = 200, body = RefusedList)))]
pub(super) async fn refused(
    State(outbox): State<Arc<Outbox>>,
    Path(name): Path<String>,
    Query(Paging { offset, limit }): Query<Paging>,
) -> Result<Json<RefusedList>, Problem> {
    let endpoint = endpoint(outbox, name).await?;
    let all = blocking(move || Ok(endpoint.refused_entries())).await?;
    let total = all.len();
    Ok(Json(RefusedList {
        refused: all.into_iter().skip(offset.unwrap_or(0)).take(limit.unwrap_or(USUAL_LIST)).collect(),
        total,
    }))
}

/// Send the refused entries again
#[utoipa::path(post, path = "/api/v1/subscriptions/{name}/refused/retry", params(("name" = String, Path), Only),
    responses((status = 200, body = Resent)))]
pub(super) async fn resend(
    State(outbox): State<Arc<Outbox>>,
    State(switch): State<Arc<OutputSwitch>>,
    Path(name): Path<String>,
    Query(Only { id }): Query<Only>,
) -> Result<Json<Resent>, Problem> {
    require_outputs(&switch)?;
    Ok(Json(endpoint(outbox, name).await?.resend(id.as_deref()).await))
}

/// Discard the refused entries
#[utoipa::path(delete, path = "/api/v1/subscriptions/{name}/refused", params(("name" = String, Path), Only),
    responses((status = 204)))]
pub(super) async fn discard(
    State(outbox): State<Arc<Outbox>>,
    Path(name): Path<String>,
    Query(Only { id }): Query<Only>,
) -> Result<StatusCode, Problem> {
    let endpoint = endpoint(outbox, name).await?;
    blocking(move || Ok(endpoint.discard(id.as_deref()).map(|()| StatusCode::NO_CONTENT)?)).await
}
