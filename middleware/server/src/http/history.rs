//! An instance's quality against its bounds over time, with each change of plan.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use eventloom_model::Name;
use eventloom_runtime::{PlanTree, Stage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::{Problem, blocking};
use crate::caller::Caller;
use crate::wire::{self, Time, WireBound, WireState};
use crate::worker::Driver;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Instance {
    /// Which instance of a `for each`.
    key: Option<String>,
}

/// Oldest first.
#[derive(Serialize, ToSchema)]
struct History {
    bounds: Vec<WireBound>,
    /// Each point holds until the next. The last is the current quality.
    points: Vec<QualityPoint>,
    changes: Vec<Adaptation>,
}

#[derive(Serialize, ToSchema)]
struct QualityPoint {
    time: Time,
    plan: u32,
    state: WireState,
    #[schema(value_type = BTreeMap<String, f64>)]
    qos: Value,
}

#[derive(Serialize, ToSchema)]
struct Adaptation {
    #[schema(value_type = wire::WirePlanChange)]
    change: Value,
    #[schema(required, value_type = Option<wire::WireBranch>)]
    old: Option<Value>,
    #[schema(value_type = wire::WireBranch)]
    new: Value,
}

/// Show an instance's quality over time, and its plans before and after each change
#[utoipa::path(get, path = "/api/v1/requests/{name}/history", params(("name" = String, Path), Instance),
    responses((status = 200, body = History)))]
pub(super) async fn show(
    State(driver): State<Arc<Driver>>,
    caller: Caller,
    Path(name): Path<String>,
    Query(Instance { key }): Query<Instance>,
) -> Result<Json<Value>, Problem> {
    blocking(move || {
        let (core, key) = (driver.core(), key.map(Name::from));
        let request = core.node().request(&name).filter(|_| caller.may_use_request(&name)).cloned();
        let request = request.ok_or_else(|| Problem::not_found("request", &name))?;
        let timeline = core.node().status().timeline(&name, &key).ok_or_else(|| {
            let detail = match &key {
                Some(key) => format!("the request has no instance \"{key}\""),
                None => "the request has an instance for each feature".to_owned(),
            };
            Problem::new(StatusCode::NOT_FOUND, detail, "pass the `key` of one of its `instances`")
        })?;
        let tree = |tree: &PlanTree| tree.branch(core.node().catalog());
        let trees: Vec<_> =
            timeline.turns.iter().map(|turn| (turn.old.as_ref().map(tree), tree(&turn.new))).collect();
        drop(core);
        let changes = timeline.turns.iter().zip(trees).map(|(turn, (old, new))| Adaptation {
            change: wire::plan_change(&turn.change),
            old: old.map(|old| json!(wire::branch(&old))),
            new: json!(wire::branch(&new)),
        });
        let (bounds, points) = (wire::bounds(&request.bounds), timeline.stages.iter().map(point).collect());
        let mut reply = json!(History { bounds, points, changes: changes.collect() });
        caller.redact(&mut reply);
        Ok(Json(reply))
    })
    .await
}

fn point(stage: &Stage) -> QualityPoint {
    let qos = wire::by_metric(&stage.quality, |value| wire::number(*value));
    QualityPoint { time: stage.time.into(), plan: stage.plan, state: stage.state.into(), qos }
}
