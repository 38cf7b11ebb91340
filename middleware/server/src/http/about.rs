//! What the server says about itself.

use axum::Json;
use serde_json::{Value, json};

/// Name the server and its version
#[utoipa::path(get, path = "/", responses((status = 200, body = Object)))]
pub(super) async fn index() -> Json<Value> {
    Json(json!({"name": "Eventloom", "version": env!("CARGO_PKG_VERSION"), "openapi": "/openapi.json"}))
}

/// Answer once the server is ready
#[utoipa::path(get, path = "/healthz", responses((status = 200, body = String)))]
pub(super) async fn health() -> &'static str {
    "ok\n"
}
