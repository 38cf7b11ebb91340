//! Imports, mappings and sources.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use super::mime::as_file;
use super::{Problem, blocking, deleted, respond, stored};
use crate::Config;
use crate::control::Control;
use crate::definitions::document;
use crate::inputs::{Definition, Inputs, built_in_mappings};
use crate::wire::io_schemas::{ImportReport, Mapping, MappingList, SourceList, SourceStatus};

type Reply = Result<Json<Value>, Problem>;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Import {
    /// A JSON service description, with `{COLUMN}` placeholders in its strings.
    template: String,
    /// Report what would change, without applying it.
    dry_run: Option<bool>,
}

/// Import services from any CSV through a template
#[utoipa::path(post, path = "/api/v1/imports", params(Import), request_body(content((String = "text/csv"))), responses((status = 200, body = ImportReport)))]
pub(super) async fn import(
    State(control): State<Arc<Control>>,
    Query(import): Query<Import>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Problem> {
    let body = as_file(&headers, body)?;
    respond(move || {
        Ok(Json(crate::control::import(&control, &body, &import.template, import.dry_run == Some(true))?))
    })
    .await
}

/// List the mappings
#[utoipa::path(get, path = "/api/v1/mappings", responses((status = 200, body = MappingList)))]
pub(super) async fn mappings(State(inputs): State<Arc<Inputs>>) -> Reply {
    let named = |(name, mut mapping): (String, Value)| {
        mapping["name"] = name.into();
        mapping
    };
    blocking(move || {
        let stored = Value::from_iter(inputs.mappings().into_iter().map(named));
        Ok(Json(json!({"mappings": stored, "built_in": Value::from_iter(built_in_mappings().map(named))})))
    })
    .await
}

/// Show a mapping
#[utoipa::path(get, path = "/api/v1/mappings/{name}", params(("name" = String, Path)), responses((status = 200, body = Mapping)))]
pub(super) async fn mapping(State(inputs): State<Arc<Inputs>>, Path(name): Path<String>) -> Reply {
    blocking(move || {
        let mut all = std::collections::BTreeMap::from_iter(built_in_mappings().chain(inputs.mappings()));
        all.remove(&name).map(Json).ok_or_else(|| Problem::not_found("mapping", &name))
    })
    .await
}

/// Store a mapping
#[utoipa::path(put, path = "/api/v1/mappings/{name}", params(("name" = String, Path)), request_body = Mapping, responses((status = 200, body = Mapping), (status = 201, body = Mapping)))]
pub(super) async fn put_mapping(
    State(inputs): State<Arc<Inputs>>,
    Path(name): Path<String>,
    body: Bytes,
) -> Result<(StatusCode, Json<Value>), Problem> {
    let json = document(&body)?;
    blocking(move || Ok((stored(inputs.put_mapping(&name, json.clone())?), Json(json)))).await
}

/// Delete a mapping that no source uses
#[utoipa::path(delete, path = "/api/v1/mappings/{name}", params(("name" = String, Path)), responses((status = 204)))]
pub(super) async fn delete_mapping(
    State(inputs): State<Arc<Inputs>>,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    blocking(move || deleted(inputs.delete_mapping(&name)?, "mapping", &name)).await
}

/// List the sources and their status
#[utoipa::path(get, path = "/api/v1/sources", responses((status = 200, body = SourceList)))]
pub(super) async fn sources(State(inputs): State<Arc<Inputs>>) -> Reply {
    blocking(move || Ok(Json(json!({"sources": Value::from_iter(inputs.sources().into_values())})))).await
}

/// Show a source, with its status under `live`
#[utoipa::path(get, path = "/api/v1/sources/{name}", params(("name" = String, Path)), responses((status = 200, body = SourceStatus)))]
pub(super) async fn source(State(inputs): State<Arc<Inputs>>, Path(name): Path<String>) -> Reply {
    blocking(move || {
        inputs.sources().remove(&name).map(Json).ok_or_else(|| Problem::not_found("source", &name))
    })
    .await
}

/// Store a source, and start it
#[utoipa::path(put, path = "/api/v1/sources/{name}", params(("name" = String, Path)), request_body = Definition, responses((status = 200, body = SourceStatus), (status = 201, body = SourceStatus)))]
pub(super) async fn put_source(
    State(inputs): State<Arc<Inputs>>,
    State(config): State<Arc<Config>>,
    Path(name): Path<String>,
    body: Bytes,
) -> Result<(StatusCode, Json<Value>), Problem> {
    let definition = Definition::from_json(document(&body)?)?;
    blocking(move || {
        let status = stored(inputs.put_source(&name, definition, &config)?);
        Ok((status, Json(inputs.sources().remove(&name).unwrap_or_default())))
    })
    .await
}

/// Stop and delete a source
#[utoipa::path(delete, path = "/api/v1/sources/{name}", params(("name" = String, Path)), responses((status = 204)))]
pub(super) async fn delete_source(
    State(inputs): State<Arc<Inputs>>,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    blocking(move || deleted(inputs.delete_source(&name)?, "source", &name)).await
}
