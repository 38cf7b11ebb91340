//! What the server says about itself.

use std::time::Instant;

use axum::Json;
use axum::extract::{MatchedPath, Request, State};
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Api, Problem, header};
use crate::caller::Caller;
use crate::measures;

const METHODS: [&str; 5] = ["GET", "HEAD", "POST", "PUT", "DELETE"];

#[derive(Serialize, ToSchema)]
pub(super) struct Index {
    name: &'static str,
    version: &'static str,
    /// Where the routes are described.
    openapi: &'static str,
}

/// Name the server and its version. A browser gets a page
#[utoipa::path(get, path = "/", responses((status = 200, content((Index = "application/json"), (String = "text/html")))))]
pub(super) async fn index(headers: HeaderMap) -> Response {
    if header(&headers, ACCEPT).contains("text/html") {
        return Html(include_str!("../../../../web/index.html")).into_response();
    }
    Json(Index { name: "Eventloom", version: env!("CARGO_PKG_VERSION"), openapi: "/openapi.json" })
        .into_response()
}

/// Answer once the server is ready
#[utoipa::path(get, path = "/healthz", responses((status = 200, body = String)))]
pub(super) async fn health() -> &'static str {
    "ok\n"
}

/// Give the metrics, for Prometheus
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String)))]
pub(super) async fn prometheus(State(api): State<Api>) -> Result<Response, Problem> {
    metrics::gauge!("eventloom_live_feeds").set(api.quotas.open_feeds(&api.config.limits));
    api.call(|driver| {
        measures::survey(&driver.core().node);
        Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], measures::render()).into_response())
    })
    .await
}

/// Counts and logs each call by its route. Its address is left out, as that may hold anything.
pub(super) async fn observe(request: Request, next: Next) -> Response {
    let method = METHODS.into_iter().find(|method| request.method() == method).unwrap_or("other");
    let route = request.extensions().get().map_or("other", MatchedPath::as_str).to_owned();
    let began = Instant::now();
    let response = next.run(request).await;
    let (status, seconds) = (response.status().as_u16(), began.elapsed().as_secs_f64());
    let token = response.extensions().get().and_then(|caller: &Caller| caller.name.as_deref());
    let is_data = matches!(&*route, "/api/v1/events" | "/api/v1/qos" | "/sparql");
    match (status, method) {
        (500.., _) => tracing::error!(method, route, status, token, "call failed"),
        (401 | 403, _) => tracing::warn!(method, route, status, token, "call refused"),
        (..300, "POST" | "PUT" | "DELETE") if !is_data => {
            tracing::info!(method, route, status, token, "call")
        }
        _ => tracing::debug!(method, route, status, token, seconds, "call"),
    }
    metrics::histogram!("eventloom_http_call_seconds", "route" => route.clone()).record(seconds);
    let labels = [("method", method.to_owned()), ("route", route), ("status", status.to_string())];
    metrics::counter!("eventloom_http_calls_total", &labels).increment(1);
    response
}
