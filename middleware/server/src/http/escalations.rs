//! Starting, pausing, resuming, replacing and stopping escalations.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use eventloom_model::{BadInput, Timestamp};
use eventloom_node::{Declined, Node, Target};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Api, Problem};
use crate::wire::escalations::{Order, WireEscalation};

type Reply = Result<Json<WireEscalation>, Problem>;

#[derive(Serialize, ToSchema)]
pub(super) struct Escalations {
    escalations: Vec<WireEscalation>,
}

impl From<Declined> for Problem {
    fn from(declined: Declined) -> Self {
        match declined {
            Declined::NoTarget(Target::Stream(id)) => Self::not_found("service", &id),
            Declined::NoTarget(Target::Request(name)) => Self::not_found("request", &name),
            Declined::NoEscalation(id) => Self::not_found("escalation", &id.to_string()),
            Declined::Taken(id) => Self::new(
                StatusCode::CONFLICT,
                format!("escalation {id} already has this target"),
                &format!("replace it with PUT /api/v1/escalations/{id}, or stop it"),
            ),
            Declined::Unfit(error) => error.into(),
        }
    }
}

fn number(id: &str) -> Result<u64, Problem> {
    id.parse().map_err(|_| Problem::not_found("escalation", id))
}

fn shown(node: &Node, id: u64) -> Result<Json<WireEscalation>, Declined> {
    Ok(Json(WireEscalation::of(node.escalation(id)?, node)))
}

/// It is on disk when this returns.
async fn change<T: Send + 'static>(
    api: Api,
    act: impl FnOnce(&mut Node, Timestamp) -> Result<T, Declined> + Send + 'static,
) -> Result<T, Problem> {
    api.call(|driver| Ok(driver.commit(|core, now| act(&mut core.node, now))??)).await
}

/// List the escalations in force, oldest first
#[utoipa::path(get, path = "/api/v1/escalations", responses((status = 200, body = Escalations)))]
pub(super) async fn list(State(api): State<Api>) -> Result<Json<Escalations>, Problem> {
    api.call(|driver| Ok(Json(Escalations { escalations: WireEscalation::all(&driver.core().node) }))).await
}

/// Start an escalation on a stream or a request
#[utoipa::path(post, path = "/api/v1/escalations", request_body = Order,
    responses((status = 201, body = WireEscalation)))]
pub(super) async fn start(
    State(api): State<Api>,
    body: Bytes,
) -> Result<(StatusCode, Json<WireEscalation>), Problem> {
    let order = Order::parse(&body)?;
    let (target, measure) = (order.target()?, order.measure()?);
    let reply =
        change(api, move |node, now| node.escalate(now, target, measure).and_then(|id| shown(node, id)));
    Ok((StatusCode::CREATED, reply.await?))
}

/// Show an escalation
#[utoipa::path(get, path = "/api/v1/escalations/{id}", params(("id" = u64, Path)),
    responses((status = 200, body = WireEscalation)))]
pub(super) async fn show(State(api): State<Api>, Path(id): Path<String>) -> Reply {
    api.call(move |driver| Ok(shown(&driver.core().node, number(&id)?)?)).await
}

/// Replace an escalation's strategy. Its target stays, and may be left out
#[utoipa::path(put, path = "/api/v1/escalations/{id}", params(("id" = u64, Path)), request_body = Order,
    responses((status = 200, body = WireEscalation)))]
pub(super) async fn replace(State(api): State<Api>, Path(id): Path<String>, body: Bytes) -> Reply {
    let (id, order) = (number(&id)?, Order::parse(&body)?);
    let (target, measure) = (order.names_a_target().then(|| order.target()).transpose()?, order.measure()?);
    change(api, move |node, now| {
        let own = &node.escalation(id)?.target;
        if target.is_some_and(|target| node.identify(&target).as_ref() != Some(own)) {
            let cause = format!("escalation {id} is on \"{}\"", own.name());
            return Err(Declined::Unfit(BadInput::new(cause, "stop it, and start one on the other target")));
        }
        node.replace_escalation(now, id, measure).and_then(|()| shown(node, id))
    })
    .await
}

/// Stop an escalation. What it has deferred is taken back
#[utoipa::path(delete, path = "/api/v1/escalations/{id}", params(("id" = u64, Path)),
    responses((status = 204, description = "It has stopped")))]
pub(super) async fn stop(State(api): State<Api>, Path(id): Path<String>) -> Result<StatusCode, Problem> {
    let id = number(&id)?;
    change(api, move |node, now| node.stop_escalation(now, id).map(|()| StatusCode::NO_CONTENT)).await
}

/// Pause an escalation
#[utoipa::path(post, path = "/api/v1/escalations/{id}/pause", params(("id" = u64, Path)),
    responses((status = 200, body = WireEscalation)))]
pub(super) async fn pause(State(api): State<Api>, Path(id): Path<String>) -> Reply {
    set_paused(api, number(&id)?, true).await
}

/// Resume a paused escalation
#[utoipa::path(post, path = "/api/v1/escalations/{id}/resume", params(("id" = u64, Path)),
    responses((status = 200, body = WireEscalation)))]
pub(super) async fn resume(State(api): State<Api>, Path(id): Path<String>) -> Reply {
    set_paused(api, number(&id)?, false).await
}

async fn set_paused(api: Api, id: u64, is_paused: bool) -> Reply {
    change(api, move |node, now| node.pause_escalation(now, id, is_paused).and_then(|()| shown(node, id)))
        .await
}
