//! The controls of a demo's generated city. No other server has these routes.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use eventloom_model::BadInput;

use super::{Problem, blocking};
use crate::demo::{Action, Demo, Scene};

async fn ask(demo: Option<Arc<Demo>>, action: Option<Action>) -> Result<Json<Scene>, Problem> {
    let demo = demo.ok_or_else(Problem::internal)?;
    blocking(move || Ok(Json((demo.controls)(action)?))).await
}

/// Show the ground truth of the demo's city
#[utoipa::path(get, path = "/api/v1/demo", responses((status = 200, body = Scene)))]
pub(super) async fn show(State(demo): State<Option<Arc<Demo>>>) -> Result<Json<Scene>, Problem> {
    ask(demo, None).await
}

/// Degrade, kill or revive a service of the demo's city, or start a burst
#[utoipa::path(post, path = "/api/v1/demo", request_body = Action, responses((status = 200, body = Scene)))]
pub(super) async fn act(State(demo): State<Option<Arc<Demo>>>, body: Bytes) -> Result<Json<Scene>, Problem> {
    let action = serde_json::from_slice(&body).map_err(|error| {
        BadInput::new(error.to_string(), r#"send {"action": "kill", "service": ID}, or {"action": "burst"}"#)
    })?;
    ask(demo, Some(action)).await
}
