//! Input, capacity and backlog, and where each reading went.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use eventloom_runtime::{Ledger, Load, Node};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Problem, blocking};
use crate::cluster::{Account, Findings, Gateway, Wanted};
use crate::load::{LoadHistory, Sample};
use crate::wire::escalations::WireEscalation;
use crate::worker::Driver;
use crate::{Config, wall_clock};

const USUAL_LIST: usize = 100;
const LONGEST_LIST: usize = 1_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// How many of the busiest streams and requests to list: by default 100, and at most 1000.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct LoadReport {
    time: String,
    state: LoadState,
    /// The configured `capacity` under `[overload]`. In a cluster, the sum over the workers.
    #[schema(required)]
    stated_capacity: Option<u32>,
    total: LoadFigures,
    streams: Vec<StreamLoad>,
    stream_count: usize,
    requests: Vec<RequestLoad>,
    request_count: usize,
    /// A sample a second, for five minutes.
    history: Vec<Sample>,
    escalations: Vec<WireEscalation>,
    /// A cluster's nodes that have not answered, and whose figures are missing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unanswered: Vec<String>,
}

/// `overloaded` while the controller has any escalation in force.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum LoadState {
    Calm,
    Overloaded,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Priority {
    Critical,
    High,
    Normal,
    Low,
}

#[derive(Serialize, ToSchema)]
struct StreamLoad {
    id: String,
    /// The highest among the requests that read it.
    priority: Priority,
    load: LoadFigures,
}

#[derive(Serialize, ToSchema)]
struct RequestLoad {
    name: String,
    priority: Priority,
    /// Its `overload` clause.
    #[schema(required)]
    overload: Option<String>,
    load: LoadFigures,
}

/// The rates and the capacity are readings a second.
#[derive(Serialize, ToSchema)]
struct LoadFigures {
    input_rate: f64,
    processed_rate: f64,
    #[schema(required)]
    capacity: Option<f64>,
    /// Input over capacity.
    utilisation: f64,
    /// The number of deferred readings on disk.
    backlog: u64,
    events: Fates,
}

/// Readings since the server started. `received` is the sum of the rest.
#[derive(Serialize, ToSchema)]
struct Fates {
    received: u64,
    processed: u64,
    prefiltered: u64,
    /// Deferred, and still on disk.
    deferred: u64,
    forwarded: u64,
    shed: u64,
    refused: u64,
}

impl From<eventloom_model::Priority> for Priority {
    fn from(priority: eventloom_model::Priority) -> Self {
        match priority {
            eventloom_model::Priority::Critical => Self::Critical,
            eventloom_model::Priority::High => Self::High,
            eventloom_model::Priority::Normal => Self::Normal,
            eventloom_model::Priority::Low => Self::Low,
        }
    }
}

fn figures(Account { load, ledger }: Account) -> LoadFigures {
    let Ledger { received, processed, prefiltered, deferred, forwarded, shed, refused } = ledger;
    LoadFigures {
        input_rate: load.input_rate,
        processed_rate: load.processed_rate,
        capacity: load.capacity().map(f64::round),
        utilisation: load.utilisation(),
        backlog: load.backlog,
        events: Fates { received, processed, prefiltered, deferred, forwarded, shed, refused },
    }
}

/// The first `limit`, and how many there are in all.
fn busiest<T>(mut all: Vec<(T, Account)>, limit: usize) -> (impl Iterator<Item = (T, Account)>, usize) {
    all.sort_by(|(_, Account { load: a, .. }), (_, Account { load: b, .. })| {
        b.backlog.cmp(&a.backlog).then(b.input_rate.total_cmp(&a.input_rate))
    });
    let count = all.len();
    (all.into_iter().take(limit), count)
}

/// In a cluster, the node gives only the names and priorities.
fn report(
    driver: &Driver,
    findings: Option<&Findings>,
    limit: usize,
    stated_capacity: Option<u32>,
    history: Vec<Sample>,
) -> LoadReport {
    let sum = findings.map(|findings| &findings.sum);
    let own = |node: &Node, load, ledger: Ledger| Account {
        load: Load { backlog: ledger.deferred, ..node.accounts().limited(load) },
        ledger,
    };
    let mut streams = Vec::new();
    driver.scan_services(|node, id, service| {
        let account = match sum {
            Some(sum) => sum.streams.get(&service.id).copied().unwrap_or_default(),
            None => own(node, node.accounts().stream_load(id), node.accounts().stream_ledger(id)),
        };
        streams.push(((service.id.clone(), node.accounts().stream_priority(id)), account));
    });
    let (streams, stream_count) = busiest(streams, limit);
    let streams = streams.map(|((id, priority), account)| StreamLoad {
        id: id.to_string(),
        priority: priority.into(),
        load: figures(account),
    });
    let mut requests = Vec::new();
    for request in driver.requests() {
        let account = match sum {
            Some(sum) => sum.requests.get(&request.name).copied().unwrap_or_default(),
            None => {
                let (load, ledger) = driver.request_figures(&request.name);
                own(driver.core().node(), load, ledger)
            }
        };
        requests.push((request, account));
    }
    let (requests, request_count) = busiest(requests, limit);
    let requests = requests.map(|(request, account)| RequestLoad {
        name: request.name.to_string(),
        priority: request.priority.into(),
        overload: request.overload.map(|clause| clause.to_string()),
        load: figures(account),
    });
    let core = driver.core();
    let node = core.node();
    let escalations = WireEscalation::all(node, findings);
    let total =
        sum.map_or_else(|| own(node, node.accounts().load(), node.accounts().ledger()), |sum| sum.total);
    drop(core);
    LoadReport {
        time: wall_clock().to_string(),
        state: if escalations.iter().any(WireEscalation::is_automatic) {
            LoadState::Overloaded
        } else {
            LoadState::Calm
        },
        stated_capacity: findings.map_or(stated_capacity, |findings| findings.stated_capacity),
        total: figures(total),
        streams: streams.collect(),
        stream_count,
        requests: requests.collect(),
        request_count,
        history,
        escalations,
        unanswered: findings.map(|findings| findings.unanswered.clone()).unwrap_or_default(),
    }
}

/// Queries the cluster's nodes. None on a single server.
pub(super) async fn inquire(gateway: Option<&Gateway>, wanted: Wanted) -> Option<Findings> {
    Some(gateway?.inquiry().inquire(wanted).await)
}

/// Show input, capacity and backlog for each stream and request, and where their readings went
#[utoipa::path(get, path = "/api/v1/load", params(Selection), responses((status = 200, body = LoadReport)))]
pub(super) async fn show(
    State(driver): State<Arc<Driver>>,
    State(gateway): State<Option<Arc<Gateway>>>,
    State(load): State<Arc<LoadHistory>>,
    State(config): State<Arc<Config>>,
    Query(Selection { limit }): Query<Selection>,
) -> Result<Json<LoadReport>, Problem> {
    let (limit, stated) = (limit.unwrap_or(USUAL_LIST).min(LONGEST_LIST), config.overload.capacity);
    let findings = inquire(gateway.as_deref(), Wanted::Everything).await;
    blocking(move || {
        let history = load.samples();
        Ok(Json(report(&driver, findings.as_ref(), limit, stated.map(u32::from), history)))
    })
    .await
}
