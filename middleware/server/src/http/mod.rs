//! The routes.

mod feeds;
mod guard;
mod ingest;
mod problem;
mod requests;
mod services;
mod sparql;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, HeaderName};
use axum::routing::{get, post, put};
use axum::{Json, Router, middleware};
use serde_json::json;
use tokio::sync::watch;

use crate::Driver;
use problem::Problem;

const LARGEST_BODY: usize = 64 << 20;

#[derive(Clone)]
struct Api {
    driver: Arc<Driver>,
    stopped: watch::Receiver<bool>,
}

pub(crate) fn routes(driver: Arc<Driver>, stopped: watch::Receiver<bool>) -> Router {
    let index = json!({
        "name": "Eventloom",
        "version": env!("CARGO_PKG_VERSION"),
        "routes": ["/api/v1/services", "/api/v1/requests", "/api/v1/events", "/api/v1/qos", "/api/v1/notices", "/sparql"],
    });
    Router::new()
        .route("/", get(Json(index)))
        .route("/healthz", get("ok\n"))
        .route("/sparql", get(sparql::by_get).post(sparql::by_post))
        .route("/api/v1/services", get(services::list).post(services::register))
        .route("/api/v1/services/{id}", get(services::show).put(services::replace).delete(services::remove))
        .route("/api/v1/services/{id}/mode", put(services::set_mode))
        .route("/api/v1/requests", get(requests::list).post(requests::submit))
        .route("/api/v1/requests/{name}", get(requests::show).put(requests::replace).delete(requests::remove))
        .route("/api/v1/requests/{name}/matches", get(feeds::matches))
        .route("/api/v1/notices", get(feeds::notices))
        .route("/api/v1/events", post(ingest::events))
        .route("/api/v1/qos", post(ingest::updates))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(middleware::map_response(problem::for_every_error))
        .layer(middleware::from_fn(guard::local_callers_only))
        .with_state(Api { driver, stopped })
}

impl Api {
    /// The driver blocks, so it is called off the threads that serve connections.
    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<Driver>) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let driver = self.driver.clone();
        tokio::task::spawn_blocking(move || work(&driver)).await.unwrap_or_else(|_| Err(Problem::internal()))
    }
}

/// Empty if it is missing.
fn header(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
