//! Starting, pausing, resuming, replacing and stopping escalations.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRef, Path, State};
use axum::http::StatusCode;
use eventloom_model::BadInput;
use eventloom_runtime::{Declined, Escalation, Overload, Target};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Api, Problem, blocking};
use crate::Unstored;
use crate::cluster::{self, Gateway, Wanted};
use crate::wire::escalations::{Order, WireEscalation};
use crate::worker::{Core, Driver};

/// Where escalations are: in this process's node and, in a cluster, with the workers.
pub(super) struct Nodes {
    driver: Arc<Driver>,
    gateway: Option<Arc<Gateway>>,
}

impl FromRef<Api> for Nodes {
    fn from_ref(api: &Api) -> Self {
        Self { driver: FromRef::from_ref(api), gateway: FromRef::from_ref(api) }
    }
}

impl Nodes {
    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Driver) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let driver = self.driver.clone();
        blocking(move || work(&driver)).await
    }
}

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
async fn find_at_workers(nodes: &Nodes, id: u64) -> Result<Option<Escalation>, Problem> {
    let is_theirs =
        nodes.call(move |driver| Ok(driver.core().node().accounts().is_for_controllers(id))).await?;
    let Some(gateway) = nodes.gateway.as_ref().filter(|_| is_theirs) else { return Ok(None) };
    let findings = gateway.inquiry().inquire(Wanted::Totals).await;
    match (findings.controllers().find(|one| one.id == id), findings.unanswered.first()) {
        (None, Some(name)) => {
            Err(Unstored::Cluster(format!("{name} has not reported its escalations")).into())
        }
        (found, _) => Ok(found),
    }
}

async fn shown(nodes: Nodes, escalation: Escalation) -> Reply {
    let findings = super::load::inquire(nodes.gateway.as_deref(), Wanted::Totals).await;
    nodes
        .call(move |driver| {
            Ok(Json(WireEscalation::of(&escalation, driver.core().node(), findings.as_ref())))
        })
        .await
}

/// Changes an escalation, and returns it if it still exists. The change is on disk when this returns.
async fn change(
    nodes: &Nodes,
    id: u64,
    act: impl FnOnce(&mut Overload) -> Result<(), Declined> + Send + 'static,
) -> Result<Option<Escalation>, Problem> {
    let theirs = find_at_workers(nodes, id).await?;
    let change = move |core: &mut Core, now| -> Result<_, Declined> {
        let act = |overload: &mut Overload| act(overload).map(|()| overload.escalation(id).ok().cloned());
        let mut overload = core.node_mut().at(now).overload();
        let Some(theirs) = theirs else { return act(&mut overload) };
        let request = theirs.target.name().clone();
        let left = overload.with_escalation(theirs, act)?;
        if left.is_none() {
            core.order(|_| cluster::Order::Overrule { request, escalation: id });
        }
        Ok(left)
    };
    nodes.call(|driver| Ok(driver.commit(change)??)).await
}

/// List the escalations in force, oldest first
#[utoipa::path(get, path = "/api/v1/escalations", responses((status = 200, body = Escalations)))]
pub(super) async fn list(State(nodes): State<Nodes>) -> Result<Json<Escalations>, Problem> {
    let findings = super::load::inquire(nodes.gateway.as_deref(), Wanted::Totals).await;
    nodes
        .call(|driver| {
            let escalations = WireEscalation::all(driver.core().node(), findings.as_ref());
            Ok(Json(Escalations { escalations, unanswered: findings.unwrap_or_default().unanswered }))
        })
        .await
}

/// Start an escalation on a stream or a request
#[utoipa::path(post, path = "/api/v1/escalations", request_body = Order,
    responses((status = 201, body = WireEscalation)))]
pub(super) async fn start(
    State(nodes): State<Nodes>,
    body: Bytes,
) -> Result<(StatusCode, Json<WireEscalation>), Problem> {
    let order = Order::parse(&body)?;
    let (target, measure) = (order.target()?, order.measure()?);
    let start = move |core: &mut Core, now| {
        core.node_mut()
            .at(now)
            .overload()
            .escalate(target, measure)
            .and_then(|id| core.node().accounts().escalation(id).cloned())
    };
    let escalation = nodes.call(|driver| Ok(driver.commit(start)??)).await?;
    Ok((StatusCode::CREATED, shown(nodes, escalation).await?))
}

/// Show an escalation
#[utoipa::path(get, path = "/api/v1/escalations/{id}", params(("id" = u64, Path)),
    responses((status = 200, body = WireEscalation)))]
pub(super) async fn show(State(nodes): State<Nodes>, Path(id): Path<String>) -> Reply {
    let id = number(&id)?;
    let escalation = match find_at_workers(&nodes, id).await? {
        Some(theirs) => theirs,
        None => nodes.call(move |driver| Ok(driver.core().node().accounts().escalation(id)?.clone())).await?,
    };
    shown(nodes, escalation).await
}

/// Replace an escalation's strategy. Its target is unchanged, and may be omitted
#[utoipa::path(put, path = "/api/v1/escalations/{id}", params(("id" = u64, Path)), request_body = Order,
    responses((status = 200, body = WireEscalation)))]
pub(super) async fn replace(State(nodes): State<Nodes>, Path(id): Path<String>, body: Bytes) -> Reply {
    let (id, order) = (number(&id)?, Order::parse(&body)?);
    let (target, measure) = (order.names_a_target().then(|| order.target()).transpose()?, order.measure()?);
    let replaced = change(&nodes, id, move |overload| {
        let own = &overload.escalation(id)?.target;
        if target.is_some_and(|target| overload.identify(&target).as_ref() != Some(own)) {
            let cause = format!("escalation {id} is on \"{}\"", own.name());
            return Err(Declined::Unfit(BadInput::new(cause, "stop it, and start one on the other target")));
        }
        overload.replace_escalation(id, measure)
    })
    .await?;
    shown(nodes, replaced.ok_or(Declined::NoEscalation(id))?).await
}

/// Stop an escalation. Its deferred readings are then processed
#[utoipa::path(delete, path = "/api/v1/escalations/{id}", params(("id" = u64, Path)),
    responses((status = 204, description = "It has stopped")))]
pub(super) async fn stop(State(nodes): State<Nodes>, Path(id): Path<String>) -> Result<StatusCode, Problem> {
    let id = number(&id)?;
    change(&nodes, id, move |overload| overload.stop_escalation(id)).await.map(|_| StatusCode::NO_CONTENT)
}

/// Pause an escalation
#[utoipa::path(post, path = "/api/v1/escalations/{id}/pause", params(("id" = u64, Path)),
    responses((status = 200, body = WireEscalation)))]
pub(super) async fn pause(State(nodes): State<Nodes>, Path(id): Path<String>) -> Reply {
    set_paused(nodes, number(&id)?, true).await
}

/// Resume a paused escalation
#[utoipa::path(post, path = "/api/v1/escalations/{id}/resume", params(("id" = u64, Path)),
    responses((status = 200, body = WireEscalation)))]
pub(super) async fn resume(State(nodes): State<Nodes>, Path(id): Path<String>) -> Reply {
    set_paused(nodes, number(&id)?, false).await
}

async fn set_paused(nodes: Nodes, id: u64, is_paused: bool) -> Reply {
    let changed = change(&nodes, id, move |overload| overload.pause_escalation(id, is_paused)).await?;
    shown(nodes, changed.ok_or(Declined::NoEscalation(id))?).await
}
