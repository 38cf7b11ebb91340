//! The state of everything at a glance, with what needs attention first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use eventloom_model::{BadInput, Name, Timestamp};
use eventloom_runtime::{Alarm, Node, State as RequestState};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::{Problem, alarms, blocking};
use crate::caller::{Caller, Role};
use crate::cluster::{Gateway, NodeState, View};
use crate::delivery::{self, Outbox};
use crate::inputs::Inputs;
use crate::peers::Peers;
use crate::pulse::Sample;
use crate::wire::{ServiceStatus, StateCounts, StatusCounts, Time};
use crate::worker::Driver;

const MOST_OF_A_KIND: usize = 20;
/// From this far behind the journal, a worker needs attention.
const LAGGING_MS: u64 = 2_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Since {
    /// The time of the last sample that the caller has.
    since: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Overview {
    time: Time,
    /// By the state of their worst instance.
    requests: StateCounts,
    services: StatusCounts,
    alarms: AlarmCounts,
    /// In the order of their kinds, and at most 20 of each.
    attention: Vec<Concern>,
    /// The last ten minutes. Empty for a limited token.
    history: Vec<Sample>,
}

#[derive(Default, Serialize, ToSchema)]
struct AlarmCounts {
    raised: usize,
    acknowledged: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum ConcernKind {
    Broker,
    Storage,
    Unassigned,
    Blind,
    Degraded,
    Alarm,
    Silent,
    Lagging,
    Source,
    Peer,
    Subscription,
    Retention,
    Down,
    Faulty,
}

#[derive(Serialize, ToSchema)]
struct Concern {
    kind: ConcernKind,
    /// The name of a request, a source, a peer, a subscription, a cluster, a node or a setting, or a service's id.
    subject: String,
    /// The instance that `detail` and `since` speak of.
    #[schema(required, value_type = Option<String>)]
    key: Option<Name>,
    /// Instances in that state, raised alarms, services cut off, entries waiting, a service's users, or partitions.
    count: usize,
    detail: String,
    #[schema(required, value_type = Option<Time>)]
    since: Value,
}

impl Concern {
    fn new(kind: ConcernKind, subject: &str, count: usize, detail: &str, since: Option<Timestamp>) -> Self {
        let since = since.map(|time| time.to_string()).into();
        Self { kind, subject: subject.to_owned(), key: None, count, detail: detail.to_owned(), since }
    }

    /// From the status of a source or a subscription.
    fn listed(kind: ConcernKind, subject: &str, count: &Value, detail: &Value, since: &Value) -> Self {
        let (count, detail) = (count.as_u64().unwrap_or(0) as usize, detail.as_str().unwrap_or_default());
        Self { since: since.clone(), ..Self::new(kind, subject, count, detail, None) }
    }
}

/// Count the requests, services and alarms by state, and list what needs attention
#[utoipa::path(get, path = "/api/v1/overview", params(Since), responses((status = 200, body = Overview)))]
pub(super) async fn show(
    State(driver): State<Arc<Driver>>,
    State(gateway): State<Option<Arc<Gateway>>>,
    State(inputs): State<Arc<Inputs>>,
    State(peers): State<Arc<Peers>>,
    State(outbox): State<Arc<Outbox>>,
    caller: Caller,
    Query(Since { since }): Query<Since>,
) -> Result<Json<Overview>, Problem> {
    let since = since.as_deref().map_or(Ok(Timestamp::MIN), time)?;

    blocking(move || {
        let (now, mut attention) = (driver.clock().now(), Vec::new());
        let requests = survey_requests(&driver, &caller, &mut attention);
        let services = survey_services(&driver, &caller, &mut attention);
        let core = driver.core();
        let alarms = survey_alarms(core.node(), &caller, &mut attention);
        if let Some(refusal) = core.refusal() {
            let detail = refusal.to_string();
            attention.push(Concern::new(
                ConcernKind::Storage,
                "storage",
                1,
                &detail,
                Some(core.node().now()),
            ));
        }
        drop(core);
        if let Some(gateway) = gateway {
            survey_cluster(&gateway.roster().view(), &caller, &mut attention);
        }
        if caller.role.includes(Role::Operator) && !caller.is_limited() {
            for (name, source) in
                inputs.sources().iter().filter(|(_, source)| source["live"]["status"] == "down")
            {
                let (kind, live) = (ConcernKind::Source, &source["live"]);
                attention.push(Concern::listed(
                    kind,
                    name,
                    &live["services"],
                    &live["detail"],
                    &live["since"],
                ));
            }
            survey_retention(&driver, now, &mut attention);
            for peer in peers.all() {
                let live = peer.shown().live;
                let concern =
                    || Concern::new(ConcernKind::Peer, &peer.name, live.services, &live.detail, None);
                attention.extend(live.is_down().then(concern));
            }
            for status in outbox.list() {
                let (name, live) = (status["name"].as_str().unwrap_or_default(), &status["live"]);
                let detail = match live["status"].as_str() {
                    Some("failing") => live["last_error"]["detail"].clone(),
                    Some("lagging") => delivery::lagging().into(),
                    _ => continue,
                };
                let kind = ConcernKind::Subscription;
                attention.push(Concern::listed(kind, name, &live["backlog"], &detail, &Value::Null));
            }
        }
        attention.sort_by_key(|concern| (concern.kind, Reverse(concern.count)));
        let mut shown: BTreeMap<ConcernKind, usize> = BTreeMap::new();
        attention.retain(|concern| {
            *shown.entry(concern.kind).and_modify(|count| *count += 1).or_insert(1) <= MOST_OF_A_KIND
        });
        let history = if caller.is_limited() { Vec::new() } else { driver.pulse().samples(since, now) };
        Ok(Json(Overview { time: now.into(), requests, services, alarms, attention, history }))
    })
    .await
}

fn time(text: &str) -> Result<Timestamp, BadInput> {
    let time = text.parse::<jiff::Timestamp>().map(|time| Timestamp(time.as_millisecond()));
    time.map_err(|_| {
        BadInput::new("`since` is not a time", "pass the `time` of a sample, such as 2026-01-01T08:00:00Z")
    })
}

fn survey_retention(driver: &Driver, now: Timestamp, attention: &mut Vec<Concern>) {
    // A cluster has no folder, and one that cannot be read is reported where it is written.
    let cuts = driver.storage().folder().and_then(|folder| folder.cut_short(now)).unwrap_or_default();
    let limits = [("log_size", "readings"), ("history_size", "matches, alarms or notices")];
    for ((key, what), time) in limits.into_iter().zip(cuts).filter_map(|(limit, cut)| Some((limit, cut?))) {
        let detail = format!(
            "{what} from up to {time} have been dropped for lack of room, sooner than storage.retention says; \
             raise storage.{key}"
        );
        attention.push(Concern::new(ConcernKind::Retention, key, 1, &detail, None));
    }
}

/// A limited token learns that its matches may be held up, but nothing of the nodes.
fn survey_cluster(cluster: &View, caller: &Caller, attention: &mut Vec<Concern>) {
    if !cluster.broker.connected {
        let detail = "this node cannot reach the broker, so it stores nothing and what it shows may be old";
        return attention.push(Concern::new(ConcernKind::Broker, &cluster.name, 1, detail, None));
    }
    if let count @ 1.. = cluster.unassigned.len() {
        let detail =
            format!("no worker runs {count} of its {} partitions, so their matches wait", cluster.partitions);
        attention.push(Concern::new(ConcernKind::Unassigned, &cluster.name, count, &detail, None));
    }
    for node in cluster.nodes.iter().filter(|_| !caller.is_limited()) {
        if node.state == NodeState::Silent {
            let concern =
                Concern::new(ConcernKind::Silent, &node.name, 1, "its heartbeats have stopped", None);
            attention.push(Concern { since: json!(node.since), ..concern });
        } else if node.lag_ms >= LAGGING_MS && !node.partitions.is_empty() {
            let detail = format!("it is {} s behind the readings", node.lag_ms / 1000);
            attention.push(Concern::new(
                ConcernKind::Lagging,
                &node.name,
                node.partitions.len(),
                &detail,
                None,
            ));
        }
    }
}

fn survey_requests(driver: &Driver, caller: &Caller, attention: &mut Vec<Concern>) -> StateCounts {
    let mut counts = StateCounts::default();
    for name in
        driver.requests().iter().map(|request| &request.name).filter(|name| caller.may_use_request(name))
    {
        let states = driver.states(name);
        let (worst, state, mut detail) = super::status::worst(driver, name, &states);
        *counts.at(state) += 1;
        let kind = match state {
            RequestState::Ok => continue,
            RequestState::Degraded => ConcernKind::Degraded,
            RequestState::Blind => ConcernKind::Blind,
        };
        caller.redact_dead(&mut detail);
        let (count, since) =
            (*StateCounts::of(&states).at(state), driver.core().node().status().state_since(name, &worst));
        attention.push(Concern { key: worst, ..Concern::new(kind, name, count, &detail, since) });
    }
    counts
}

fn survey_services(driver: &Driver, caller: &Caller, attention: &mut Vec<Concern>) -> StatusCounts {
    let (mut counts, mut failed) = (StatusCounts::default(), Vec::new());
    driver.scan_services(|node, id, service| {
        if !caller.may_use_service(&service.id) {
            return;
        }
        let status = ServiceStatus::of(node, id);
        counts.count(status);
        if status <= ServiceStatus::Faulty {
            let users = node.status().users(id).filter(|request| caller.may_use_request(request)).count();
            failed.push((
                status,
                Reverse(users),
                Reverse(node.status().last_reading(id)),
                service.id.clone(),
            ));
        }
    });
    failed.sort_unstable();
    for of_a_status in failed.chunk_by(|a, b| a.0 == b.0) {
        for (status, Reverse(users), Reverse(last), id) in of_a_status.iter().take(MOST_OF_A_KIND) {
            let (kind, detail, since) = match (status, last) {
                (ServiceStatus::Faulty, _) => {
                    (ConcernKind::Faulty, "it sends values that cannot be true", None)
                }
                (_, None) => (ConcernKind::Down, "it has never been heard from", None),
                _ => (ConcernKind::Down, "it is silent, or says that it is down", *last),
            };
            attention.push(Concern::new(kind, id, *users, detail, since));
        }
    }
    counts
}

fn survey_alarms(node: &Node, caller: &Caller, attention: &mut Vec<Concern>) -> AlarmCounts {
    let mut counts = AlarmCounts::default();
    let mut raised: BTreeMap<&Name, (usize, &Alarm)> = BTreeMap::new();
    for alarm in node.alarms().filter(|alarm| alarm.cleared.is_none() && alarms::may_see(caller, alarm)) {
        if alarm.acknowledged.is_some() {
            counts.acknowledged += 1;
            continue;
        }
        counts.raised += 1;
        let (count, latest) = raised.entry(&alarm.request).or_insert((0, alarm));
        (*count, *latest) = (*count + 1, if alarm.raised > latest.raised { alarm } else { *latest });
    }
    for (request, (count, latest)) in raised {
        let values: Vec<_> = latest
            .values
            .iter()
            .map(|(label, value)| match value.as_number() {
                Some(number) => format!("{label} {}", (number * 100.0).round() / 100.0),
                None => format!("{label} {value}"),
            })
            .collect();
        let detail = if values.is_empty() {
            "raised".to_owned()
        } else {
            format!("raised with {}", values.join(", "))
        };
        let concern = Concern::new(ConcernKind::Alarm, request, count, &detail, Some(latest.raised));
        attention.push(Concern { key: latest.key.clone(), ..concern });
    }
    counts
}
