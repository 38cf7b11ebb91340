//! The nodes of a cluster.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;

use super::Problem;
use crate::cluster::{Gateway, View};

/// List the cluster's nodes, and what each one runs
#[utoipa::path(get, path = "/api/v1/cluster", responses((status = 200, body = View)))]
pub(super) async fn show(State(gateway): State<Option<Arc<Gateway>>>) -> Result<Json<View>, Problem> {
    gateway.map(|gateway| Json(gateway.roster().view())).ok_or_else(|| {
        let remedy = "start it with `eventloom serve --cluster nats://…` to make it a node of one";
        Problem::new(StatusCode::NOT_FOUND, "this is a single server, and not part of a cluster", remedy)
    })
}
