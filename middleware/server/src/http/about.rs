//! The server's index, health check and metrics.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::{MatchedPath, Query, Request, State};
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, VARY};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use super::limits::Quotas;
use super::{Dashboard, Problem, blocking, guard, header};
use crate::caller::{Caller, Role};
use crate::cluster::Gateway;
use crate::demo::Demo;
use crate::inputs::Inputs;
use crate::wire::Time;
use crate::worker::Driver;
use crate::{Config, load_measures, measures, service_measures, wall_clock};

const METHODS: [&str; 5] = ["GET", "HEAD", "POST", "PUT", "DELETE"];

#[derive(Serialize, ToSchema)]
pub(super) struct Index {
    name: &'static str,
    version: &'static str,
    /// Where the routes are described.
    openapi: &'static str,
    time: Time,
    /// Whether it is `eventloom demo`.
    demo: bool,
    /// Whether it is a node of a cluster.
    cluster: bool,
    /// Null if the server has tokens and the call presents none of them.
    #[schema(required)]
    caller: Option<Identity>,
}

#[derive(Serialize, ToSchema)]
struct Identity {
    /// The token's name. Null on a server with no tokens.
    #[schema(required, value_type = Option<String>)]
    name: Option<Arc<str>>,
    role: Role,
    /// Whether the token is limited to some streams.
    limited: bool,
    /// The streams that the token is limited to. Each may end in `*`.
    #[schema(required, value_type = Option<Vec<String>>)]
    streams: Option<Arc<[String]>>,
}

/// Name the server, its version and the caller. A browser gets the dashboard
#[utoipa::path(get, path = "/", responses((status = 200, content((Index = "application/json"), (String = "text/html")))))]
pub(super) async fn index(
    State(gateway): State<Option<Arc<Gateway>>>,
    State(config): State<Arc<Config>>,
    State(dashboard): State<Arc<Dashboard>>,
    State(demo): State<Option<Arc<Demo>>>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    if header(&headers, ACCEPT).contains("text/html") {
        return super::dashboard::file(dashboard, "index.html".into(), headers).await;
    }
    let caller = if config.tokens.is_empty() {
        Some(Caller::local())
    } else {
        guard::identify(&config, &headers).ok()
    };
    let index = Index {
        name: "Eventloom",
        version: env!("CARGO_PKG_VERSION"),
        openapi: "/openapi.json",
        time: wall_clock().into(),
        demo: demo.is_some(),
        cluster: gateway.is_some(),
        caller: caller.map(|caller| Identity {
            limited: caller.is_limited(),
            streams: caller.streams(),
            name: caller.name,
            role: caller.role,
        }),
    };
    // A browser must not take this for the page, which has the same address.
    Ok(([(CACHE_CONTROL, "no-store"), (VARY, "accept")], Json(index)).into_response())
}

/// Check that the server is ready
#[utoipa::path(get, path = "/healthz", responses((status = 200, body = String)))]
pub(super) async fn health() -> &'static str {
    "ok\n"
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Detail {
    /// Adds the metrics of these services: ids with commas between them, each of which may end in `*`.
    services: Option<String>,
}

/// Get the metrics in Prometheus format
#[utoipa::path(get, path = "/metrics", params(Detail), responses((status = 200, body = String)))]
pub(super) async fn prometheus(
    State(driver): State<Arc<Driver>>,
    State(gateway): State<Option<Arc<Gateway>>>,
    State(inputs): State<Arc<Inputs>>,
    State(config): State<Arc<Config>>,
    State(quotas): State<Arc<Quotas>>,
    Query(Detail { services }): Query<Detail>,
) -> Result<Response, Problem> {
    metrics::gauge!("eventloom_live_feeds").set(quotas.open_feeds(&config.limits));
    let named = config.monitor.named;
    blocking(move || {
        measures::survey(&driver);
        let roster = gateway.as_ref().map(|gateway| gateway.roster());
        let survey = match roster {
            Some(roster) => roster.survey_load(named),
            None => load_measures::survey(&driver, named) + &crate::timeliness::render(&driver, named),
        };
        let nodes = roster.map(|roster| roster.measure()).unwrap_or_default();
        let patterns = services.map(|text| Vec::from_iter(text.split(',').map(|one| one.trim().to_owned())));
        let services =
            patterns.map(|patterns| service_measures::render(&driver, &patterns)).unwrap_or_default();
        Ok(exposition(measures::render() + &survey + &inputs.survey_sources() + &nodes + &services))
    })
    .await
}

pub(super) fn exposition(text: String) -> Response {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response()
}

/// Counts and logs each call by its route. The URL is omitted, since it may contain anything.
pub(super) async fn observe(request: Request, next: Next) -> Response {
    let method = METHODS.into_iter().find(|method| request.method() == method).unwrap_or("other");
    let route = request.extensions().get().map_or("other", MatchedPath::as_str).to_owned();
    let began = Instant::now();
    let response = next.run(request).await;
    let (status, seconds) = (response.status().as_u16(), began.elapsed().as_secs_f64());
    let token = response.extensions().get().and_then(|caller: &Caller| caller.name.as_deref());
    let is_data =
        matches!(&*route, "/api/v1/events" | "/api/v2/write" | "/api/v1/qos" | "/api/v1/guests" | "/sparql");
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
