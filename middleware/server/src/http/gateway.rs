//! What the routes need in a cluster: fresh state, the leader for changes, and a driver that may be replaced.

use std::sync::Arc;
use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::{MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use futures_util::StreamExt;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::sync::watch;
use tokio::time::timeout;

use super::{Problem, about, guard, header, keys, problem};
use crate::caller::Caller;
use crate::cluster::{Gateway, PATIENCE, Roster};
use crate::{Config, Unstored, measures};

/// How long an overview waits for the leader before it is returned without the leader's part.
const BRIEFLY: Duration = Duration::from_millis(500);

#[derive(PartialEq)]
enum Way {
    /// Answered at once: the route reports no cluster state, or must work while the broker is down.
    AtOnce,
    Here,
    Leader,
    /// Answered by the leader, if there is one.
    Rather,
    Unavailable(&'static str, &'static str),
}

fn way(request: &Request, route: &str) -> Way {
    let reads = matches!(request.method().as_str(), "GET" | "HEAD");
    let is_under = |start| route.starts_with(start);
    match route {
        "/" | "/assets/{file}" | "/healthz" | "/metrics" | "/openapi.json" | "/api/v1/cluster" => Way::AtOnce,
        "/api/v1/guests" => Way::AtOnce,
        "/api/v1/backup" => Way::Unavailable(
            "a cluster's data is stored on its broker, so this server cannot back it up",
            "back up the cluster's streams with the broker's own tools",
        ),
        _ if route == "/api/v1/offers" || (is_under("/api/v1/peers") && !reads) => Way::Unavailable(
            "a cluster neither imports from peers nor offers its requests to them",
            "use a subscription to send matches between the cluster and another server",
        ),
        "/api/v1/overview" => Way::Rather,
        "/api/v1/events" | "/api/v2/write" | "/api/v1/qos" | "/api/v1/events/preview" | "/api/v1/trials" => {
            Way::Here
        }
        "/sparql" if header(request.headers(), CONTENT_TYPE).starts_with("application/sparql-query") => {
            Way::Here
        }
        _ if !reads
            || ["/api/v1/sources", "/api/v1/subscriptions", "/api/v1/brokers", "/api/v1/site"]
                .into_iter()
                .any(is_under) =>
        {
            Way::Leader
        }
        _ => Way::Here,
    }
}

/// Decides where a call is handled: here or on the leader. Runs after the guard, once the body has been received.
pub(super) async fn direct(
    State(gateway): State<Option<Arc<Gateway>>>,
    request: Request,
    next: Next,
) -> Response {
    let route = request.extensions().get::<MatchedPath>();
    let (Some(gateway), Some(route)) = (&gateway, route) else { return next.run(request).await };
    let (way, caller) = (way(&request, route.as_str()), request.extensions().get::<Caller>().cloned());
    match (way, caller) {
        (Way::AtOnce, _) => next.run(request).await,
        (Way::Unavailable(detail, remedy), _) => {
            Problem::new(StatusCode::CONFLICT, detail, remedy).into_response()
        }
        (way @ (Way::Leader | Way::Rather), Some(caller)) if !gateway.is_leader() => {
            let (call, body) = request.into_parts();
            let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
            let reply = gateway.relay().send(&call, caller, body.clone(), PATIENCE);
            if way == Way::Leader {
                let unstored = |error: std::io::Error| Problem::from(Unstored::Cluster(error.to_string()));
                return reply.await.map_err(unstored).into_response();
            }
            match timeout(BRIEFLY, reply).await {
                Ok(Ok(reply)) => reply,
                _ => next.run(Request::from_parts(call, body.into())).await,
            }
        }
        _ => {
            gateway.catch_up().await;
            next.run(request).await
        }
    }
}

/// Passes each call to the current routes. Live feeds end once `closed` is set.
pub(crate) fn changing_routes(
    routes: watch::Receiver<Option<Router>>,
    closed: watch::Receiver<bool>,
) -> Router {
    Router::new().fallback(async move |request: Request| {
        let Some(routes) = routes.borrow().clone() else {
            return Problem::from(Unstored::Cluster("this gateway is still loading the journal".into()))
                .into_response();
        };
        let Ok(response) = TowerToHyperService::new(routes).call(request).await;
        if !header(response.headers(), CONTENT_TYPE).starts_with("text/event-stream") {
            return response;
        }
        let mut closed = closed.clone();
        let end = async move { _ = closed.wait_for(|closed| *closed).await };
        response.map(|body| axum::body::Body::from_stream(body.into_data_stream().take_until(end)))
    })
}

/// The routes of a process that is not a gateway.
pub(crate) fn worker_routes(config: Arc<Config>, roster: Arc<Roster>) -> Router {
    let (viewed, measured) = (roster.clone(), roster);
    let named = config.monitor.named;
    let metrics = async move || {
        let load = tokio::task::block_in_place(|| measured.survey_load(named));
        about::exposition(measures::render() + &load + &measured.measure())
    };
    let elsewhere = async || {
        let detail = "this process is a worker, and answers only /healthz, /metrics and /api/v1/cluster";
        Problem::new(StatusCode::NOT_FOUND, detail, "call one of the cluster's gateways")
    };
    Router::new()
        .route("/healthz", get(about::health))
        .route("/metrics", get(metrics))
        .route("/api/v1/cluster", get(async move || Json(viewed.view())))
        .route_layer(middleware::from_fn(keys::refuse_unknown))
        .fallback(elsewhere)
        .layer(middleware::map_response(problem::for_every_error))
        .layer(middleware::from_fn_with_state(config, guard::admit))
}
