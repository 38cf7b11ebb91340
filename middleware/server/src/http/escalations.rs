//! Starting, pausing, resuming, replacing and stopping escalations.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use eventloom_model::{BadInput, Timestamp};
use eventloom_runtime::{Declined, Escalation, Node, Target};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Api, Problem};
use crate::Unstored;
use crate::cluster::{self, Wanted};
use crate::driver::Core;
use crate::wire::escalations::{Order, WireEscalation};

type Reply = Result<Json<WireEscalation>, Problem>;

#[derive(Serialize, ToSchema)]
pub(super) struct Escalations {
    escalations: Vec<WireEscalation>,
    /// A cluster's nodes that have not answered, and whose controllers' escalations are missing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unanswered: Vec<String>,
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

/// In a cluster, the one with this id if it is the controllers'.
async fn find_at_workers(api: &Api, id: u64) -> Result<Option<Escalation>, Problem> {
    let is_theirs = api.clone().call(move |driver| Ok(driver.core().node.is_for_controllers(id))).await?;
    let Some(gateway) = api.driver.gateway().filter(|_| is_theirs) else { return Ok(None) };
    let findings = gateway.inquire(Wanted::Totals).await;
    match (findings.controllers().find(|one| one.id == id), findings.unanswered.first()) {
        (None, Some(name)) => {
            Err(Unstored::Cluster(format!("{name} has not said which escalations it has")).into())
        }
        (found, _) => Ok(found),
    }
}

async fn shown(api: Api, escalation: Escalation) -> Reply {
    let findings = api.inquire(Wanted::Totals).await;
    api.call(move |driver| Ok(Json(WireEscalation::of(&escalation, &driver.core().node, findings.as_ref()))))
        .await
}

/// Gives what is left of the escalation. That is on disk when this returns.
async fn change(
    api: &Api,
    id: u64,
    act: impl FnOnce(&mut Node, Timestamp) -> Result<(), Declined> + Send + 'static,
) -> Result<Option<Escalation>, Problem> {
    let theirs = find_at_workers(api, id).await?;
    let change = move |core: &mut Core, now| -> Result<_, Declined> {
        let act = |node: &mut Node| act(node, now).map(|()| node.escalation(id).ok().cloned());
        let Some(theirs) = theirs else { return act(&mut core.node) };
        let request = theirs.target.name().clone();
        let left = core.node.with_escalation(theirs, act)?;
        if left.is_none() {
            core.order(|_| cluster::Order::Overrule { request, escalation: id });
        }
        Ok(left)
    };
    api.clone().call(|driver| Ok(driver.commit(change)??)).await
}

/// List the escalations in force, oldest first
#[utoipa::path(get, path = "/api/v1/escalations", responses((status = 200, body = Escalations)))]
pub(super) async fn list(State(api): State<Api>) -> Result<Json<Escalations>, Problem> {
    let findings = api.inquire(Wanted::Totals).await;
    api.call(|driver| {
        let escalations = WireEscalation::all(&driver.core().node, findings.as_ref());
        Ok(Json(Escalations { escalations, unanswered: findings.unwrap_or_default().unanswered }))
    })
    .await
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
    let start = move |core: &mut Core, now| {
        core.node.escalate(now, target, measure).and_then(|id| core.node.escalation(id).cloned())
    };
    let escalation = api.clone().call(|driver| Ok(driver.commit(start)??)).await?;
    Ok((StatusCode::CREATED, shown(api, escalation).await?))
}

/// Show an escalation
#[utoipa::path(get, path = "/api/v1/escalations/{id}", params(("id" = u64, Path)),
    responses((status = 200, body = WireEscalation)))]
pub(super) async fn show(State(api): State<Api>, Path(id): Path<String>) -> Reply {
    let id = number(&id)?;
    let escalation = match find_at_workers(&api, id).await? {
        Some(theirs) => theirs,
        None => api.clone().call(move |driver| Ok(driver.core().node.escalation(id)?.clone())).await?,
    };
    shown(api, escalation).await
}

/// Replace an escalation's strategy. Its target stays, and may be left out
#[utoipa::path(put, path = "/api/v1/escalations/{id}", params(("id" = u64, Path)), request_body = Order,
    responses((status = 200, body = WireEscalation)))]
pub(super) async fn replace(State(api): State<Api>, Path(id): Path<String>, body: Bytes) -> Reply {
    let (id, order) = (number(&id)?, Order::parse(&body)?);
    let (target, measure) = (order.names_a_target().then(|| order.target()).transpose()?, order.measure()?);
    let replaced = change(&api, id, move |node, now| {
        let own = &node.escalation(id)?.target;
        if target.is_some_and(|target| node.identify(&target).as_ref() != Some(own)) {
            let cause = format!("escalation {id} is on \"{}\"", own.name());
            return Err(Declined::Unfit(BadInput::new(cause, "stop it, and start one on the other target")));
        }
        node.replace_escalation(now, id, measure)
    })
    .await?;
    shown(api, replaced.ok_or(Declined::NoEscalation(id))?).await
}

/// Stop an escalation. What it has deferred is taken back
#[utoipa::path(delete, path = "/api/v1/escalations/{id}", params(("id" = u64, Path)),
    responses((status = 204, description = "It has stopped")))]
pub(super) async fn stop(State(api): State<Api>, Path(id): Path<String>) -> Result<StatusCode, Problem> {
    let id = number(&id)?;
    change(&api, id, move |node, now| node.stop_escalation(now, id)).await.map(|_| StatusCode::NO_CONTENT)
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
    let changed = change(&api, id, move |node, now| node.pause_escalation(now, id, is_paused)).await?;
    shown(api, changed.ok_or(Declined::NoEscalation(id))?).await
}
