//! The rows that were set aside: listing them, trying them again, and dropping them.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::{Problem, blocking};
use crate::ingest::{Entry, Ingest};
use crate::inputs::{self, Inputs};
use crate::wire::schemas;

const USUAL_LIST: usize = 100;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    origin: Option<String>,
    cause: Option<String>,
    /// Only the rows that name this unknown id.
    device: Option<String>,
    /// Only this entry.
    number: Option<u64>,
    /// Only entries with a lower number.
    before: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Length {
    /// The most entries to list: by default 100.
    limit: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Rereading {
    /// The name of a mapping to use instead of the one that the rows came with.
    mapping: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct SetAsideList {
    #[schema(value_type = Vec<Entry>)]
    set_aside: Vec<Arc<Entry>>,
    /// The number of matching entries, before `limit` is applied.
    total: usize,
}

impl Selection {
    fn passes(&self, entry: &Entry) -> bool {
        self.origin.as_ref().is_none_or(|origin| *origin == entry.origin)
            && self.cause.as_ref().is_none_or(|cause| *cause == entry.cause)
            && (self.device.is_none() || self.device == entry.device)
            && self.number.is_none_or(|number| entry.number == number)
            && self.before.is_none_or(|before| entry.number < before)
    }

    /// The message ids of the selected entries, oldest first. With no filter, all messages, even unlisted ones.
    fn messages(&self, ingest: &Ingest) -> Vec<String> {
        if matches!(self, Self { origin: None, cause: None, device: None, number: None, before: None }) {
            return ingest.set_aside().message_ids();
        }
        let entries = ingest.set_aside().entries().into_iter().filter(|entry| self.passes(entry));
        BTreeSet::from_iter(entries.filter_map(|entry| entry.message.clone())).into_iter().collect()
    }
}

/// List what was set aside, the latest first
#[utoipa::path(get, path = "/api/v1/set-aside", params(Selection, Length), responses((status = 200, body = SetAsideList)))]
pub(super) async fn list(
    State(ingest): State<Arc<Ingest>>,
    Query(wanted): Query<Selection>,
    Query(Length { limit }): Query<Length>,
) -> Result<Json<SetAsideList>, Problem> {
    blocking(move || {
        let mut entries = ingest.set_aside().entries();
        entries.retain(|entry| wanted.passes(entry));
        let total = entries.len();
        entries.truncate(limit.unwrap_or(USUAL_LIST));
        Ok(Json(SetAsideList { set_aside: entries, total }))
    })
    .await
}

/// Download the original message from which rows were set aside
#[utoipa::path(get, path = "/api/v1/set-aside/messages/{id}", params(("id" = String, Path)),
    responses((status = 200, content((String = "application/octet-stream")))))]
pub(super) async fn message(
    State(ingest): State<Arc<Ingest>>,
    Path(id): Path<String>,
) -> Result<Response, Problem> {
    let gone = || {
        Problem::new(
            StatusCode::NOT_FOUND,
            "no such message is kept",
            "take its id from an entry's `message`",
        )
    };
    let body =
        blocking(move || ingest.set_aside().message(&id).map(|kept| kept.body()).ok_or_else(gone)).await?;
    // Never as its own type, which a browser might run.
    Ok(([(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, "attachment")], body)
        .into_response())
}

/// Try the rows that were set aside again. Those that fail again are listed anew
#[utoipa::path(post, path = "/api/v1/set-aside/retry", params(Selection, Rereading), responses((status = 200, body = schemas::Counts)))]
pub(super) async fn retry(
    State(ingest): State<Arc<Ingest>>,
    State(inputs): State<Arc<Inputs>>,
    Query(wanted): Query<Selection>,
    Query(Rereading { mapping }): Query<Rereading>,
) -> Result<Json<Value>, Problem> {
    blocking(move || {
        Ok(Json(inputs::retry(&inputs, wanted.messages(&ingest), mapping.as_deref())?.to_json()))
    })
    .await
}

/// Drop entries, and any messages that no other entry refers to
#[utoipa::path(delete, path = "/api/v1/set-aside", params(Selection), responses((status = 204)))]
pub(super) async fn discard(
    State(ingest): State<Arc<Ingest>>,
    Query(wanted): Query<Selection>,
) -> Result<StatusCode, Problem> {
    blocking(move || {
        let others = ingest.set_aside().entries().into_iter().filter(|entry| !wanted.passes(entry));
        let (needed, mut messages) =
            (BTreeSet::from_iter(others.filter_map(|entry| entry.message.clone())), wanted.messages(&ingest));
        messages.retain(|id| !needed.contains(id));
        ingest.set_aside().remove(&messages, |entry| wanted.passes(entry))?;
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
