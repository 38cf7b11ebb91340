//! The nodes of a cluster.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;

use super::{Api, Problem};
use crate::cluster::View;

/// List the cluster's nodes, and what each one runs
#[utoipa::path(get, path = "/api/v1/cluster", responses((status = 200, body = View)))]
pub(super) async fn show(State(api): State<Api>) -> Result<Json<View>, Problem> {
    api.driver.roster().map(|roster| Json(roster.view())).ok_or_else(|| {
        let remedy = "start it with `eventloom serve --cluster nats://…` to make it a node of one";
        Problem::new(StatusCode::NOT_FOUND, "this is a single server, and not part of a cluster", remedy)
    })
}
