//! The controls of a demo's generated city. No other server has these routes.

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use eventloom_model::BadInput;

use super::{Api, Problem};
use crate::demo::{Action, Scene};

async fn ask(api: Api, action: Option<Action>) -> Result<Json<Scene>, Problem> {
    let demo = api.demo.clone().ok_or_else(Problem::internal)?;
    api.call(move |_| Ok(Json((demo.controls)(action)?))).await
}

/// Tell what is really going on in the demo's city
#[utoipa::path(get, path = "/api/v1/demo", responses((status = 200, body = Scene)))]
pub(super) async fn show(State(api): State<Api>) -> Result<Json<Scene>, Problem> {
    ask(api, None).await
}

/// Degrade, kill or revive a service of the demo's city, or start a burst
#[utoipa::path(post, path = "/api/v1/demo", request_body = Action, responses((status = 200, body = Scene)))]
pub(super) async fn act(State(api): State<Api>, body: Bytes) -> Result<Json<Scene>, Problem> {
    let action = serde_json::from_slice(&body).map_err(|error| {
        BadInput::new(error.to_string(), r#"send {"action": "kill", "service": ID}, or {"action": "burst"}"#)
    })?;
    ask(api, Some(action)).await
}
