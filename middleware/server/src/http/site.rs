//! A site in files: writing one, and applying one.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::response::Response;
use eventloom_model::BadInput;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{Problem, respond};
use crate::site::{Applied, Dump, Site};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Options {
    /// Also remove whatever is not in the files.
    prune: Option<bool>,
    /// Report what would change, without applying it.
    dry_run: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
struct SiteFiles {
    /// Each file's text by its path, such as `requests/cold.loom`.
    files: BTreeMap<String, String>,
}

/// Export the services, requests, mappings, sources and subscriptions as files
#[utoipa::path(get, path = "/api/v1/site", responses((status = 200, body = Dump)))]
pub(super) async fn show(State(site): State<Arc<Site>>) -> Result<Response, Problem> {
    respond(move || Ok(Json(site.dump()?))).await
}

/// Update the server to match the files, all or nothing
#[utoipa::path(post, path = "/api/v1/site", params(Options), request_body = SiteFiles, responses((status = 200, body = Applied)))]
pub(super) async fn apply(
    State(site): State<Arc<Site>>,
    Query(options): Query<Options>,
    body: Bytes,
) -> Result<Response, Problem> {
    respond(move || {
        let SiteFiles { files } = serde_json::from_slice(&body).map_err(|error| {
            BadInput::new(
                format!("in the site: {error}"),
                r#"send {"files": {"requests/cold.loom": "TEXT"}}"#,
            )
        })?;
        Ok(Json(site.apply(files, options.prune == Some(true), options.dry_run == Some(true))?))
    })
    .await
}
