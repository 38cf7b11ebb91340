//! Checking requests without starting them.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use eventloom_model::{BadInput, Duration, Name, Request};
use eventloom_planner::{Explanation, Reason, Refusal};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::turns::Turns;
use super::{Problem, header, requests};
use crate::caller::Caller;
use crate::documents::{self, Kind};
use crate::trial::{Replay, Trials};
use crate::wire::{self, WireBound, schemas};
use crate::worker::Driver;
use crate::{BrokenReader, wall_clock};

const MOST_REQUESTS: usize = 20;
/// The time limit for replaying all the requests of one call.
const LONGEST_REPLAY: std::time::Duration = std::time::Duration::from_secs(10);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Extent {
    /// Also run each request over this much of the log, such as `1h`.
    replay: Option<String>,
}

#[derive(Default, Serialize, ToSchema)]
struct Trial {
    /// The error in the text, if any. There are then no `requests`.
    #[schema(required)]
    error: Option<Mistake>,
    warnings: Vec<String>,
    requests: Vec<TriedRequest>,
}

/// An error in a request's text. Its position is 1-based, and counted in characters.
#[derive(Serialize, ToSchema)]
struct Mistake {
    detail: String,
    remedy: String,
    #[schema(required)]
    line: Option<usize>,
    #[schema(required)]
    column: Option<usize>,
    #[schema(required)]
    length: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct TriedRequest {
    #[schema(value_type = String)]
    name: Name,
    /// Whether a running request has the name, so that this would be an edit.
    exists: bool,
    feasible: bool,
    #[schema(value_type = Vec<schemas::Reason>)]
    reasons: Vec<Value>,
    bounds: Vec<WireBound>,
    /// How many instances it would have.
    total: usize,
    /// How many of those have a plan within the bounds. Null if there are over 1,000.
    #[schema(required)]
    planned: Option<usize>,
    /// The first 10 whose bounds can be met.
    instances: Vec<TriedInstance>,
    /// Null unless it is asked for, and there is a plan to run.
    #[schema(required)]
    replay: Option<Replay>,
}

#[derive(Serialize, ToSchema)]
struct TriedInstance {
    #[schema(required, value_type = Option<String>)]
    key: Option<Name>,
    #[schema(value_type = Vec<String>)]
    members: Vec<Name>,
    #[schema(value_type = BTreeMap<String, f64>)]
    qos: Value,
    #[schema(value_type = wire::WireExplanation)]
    explanation: Value,
}

/// Check requests and show their plans, and what they would have fired. Nothing changes
#[utoipa::path(post, path = "/api/v1/trials", params(Extent),
    request_body(content((String = "text/plain"), (String = "application/sparql-query"), (String = "text/turtle"))),
    responses((status = 200, body = Trial, description = "Also for a mistake in the text, or a request with no plan")))]
pub(super) async fn run(
    State(driver): State<Arc<Driver>>,
    State(trials): State<Arc<Trials>>,
    State(turns): State<Turns>,
    caller: Caller,
    Query(Extent { replay }): Query<Extent>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Value>, Problem> {
    let body = super::mime::as_file(&headers, body)?;
    let stretch = replay.as_deref().map(eventloom_language::parse_duration).transpose();
    let stretch = stretch.map_err(|error| error.in_file("replay"))?;
    turns
        .in_turn(move || {
            let deadline = Instant::now() + LONGEST_REPLAY;
            let tried = match read(&body, header(&headers, CONTENT_TYPE)) {
                Ok((requests, mut warnings)) => {
                    requests::may_submit(&caller, &requests)?;
                    warnings.extend(requests.iter().flat_map(|request| trials.warnings(request)));
                    let tried = requests.iter().map(|request| {
                        try_one(&driver, &trials, &caller, (request, &requests), stretch, deadline)
                    });
                    tried.collect::<Result<_, _>>().map(|requests| Trial { error: None, warnings, requests })
                }
                Err(error) => Err(error),
            };
            let mut reply = json!(
                tried.unwrap_or_else(|error| Trial { error: Some(mistake(error)), ..Trial::default() })
            );
            caller.redact(&mut reply);
            Ok(Json(reply))
        })
        .await
}

fn read(body: &[u8], media_type: &str) -> Result<(Vec<Request>, Vec<String>), BadInput> {
    match documents::requests(body, Kind::of_body(media_type, body), None)? {
        (requests, _) if requests.len() > MOST_REQUESTS => {
            Err(BadInput::new(format!("a trial takes at most {MOST_REQUESTS} requests"), "try them in parts"))
        }
        read => Ok(read),
    }
}

fn mistake(BadInput { line, spot, cause, remedy, .. }: BadInput) -> Mistake {
    let (column, length) = spot.map(|spot| (spot.column, spot.marked.len())).unzip();
    Mistake { detail: cause, remedy, line, column, length }
}

fn try_one(
    driver: &Driver,
    trials: &Trials,
    caller: &Caller,
    (request, text): (&Request, &[Request]),
    stretch: Option<Duration>,
    deadline: Instant,
) -> Result<TriedRequest, BadInput> {
    let mut prospect = trials.foresee(request, text, deadline)?;
    if !prospect.broken.is_empty() {
        prospect.broken.retain(|reader| reader.is_visible_to(caller));
        let why = format!(
            "cannot be changed in this way: this would break {}.",
            BrokenReader::listed(&prospect.broken)
        );
        let reasons = vec![Reason::Stream { name: request.name.clone(), why }];
        prospect.plans = Err(Refusal { request: request.name.clone(), key: None, reasons });
    }
    let feasible = prospect.plans.is_ok();
    let (plans, reasons) = match prospect.plans {
        Ok(plans) => (plans, Vec::new()),
        Err(mut refusal) => {
            requests::screen(&mut refusal, caller);
            (Vec::new(), refusal.reasons.iter().map(wire::reason).collect())
        }
    };
    let instance = |(key, explanation): (Option<Name>, Explanation)| TriedInstance {
        key,
        members: explanation.members.iter().map(|member| member.id.clone()).collect(),
        qos: wire::quality(&explanation.figures),
        explanation: wire::explanation(&explanation, wall_clock()),
    };
    let replay = stretch
        .filter(|_| !plans.is_empty())
        .map(|stretch| trials.replay(request, text, stretch, deadline))
        .transpose()?;
    Ok(TriedRequest {
        name: request.name.clone(),
        exists: driver.has_request(&request.name),
        feasible,
        reasons,
        bounds: wire::bounds(&request.bounds),
        total: prospect.total,
        planned: prospect.planned.map(|planned| if feasible { planned } else { 0 }),
        instances: plans.into_iter().map(instance).collect(),
        replay,
    })
}
