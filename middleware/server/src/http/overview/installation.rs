//! What needs attention in the server itself, and in what goes in and out.

use std::collections::BTreeMap;

use eventloom_model::{Duration, Timestamp};

use super::concern::{Concern, ConcernKind};
use crate::caller::{Caller, Role};
use crate::cluster::{NodeState, View};
use crate::delivery::Outbox;
use crate::parts::Parts;
use crate::worker::Driver;

/// The lag behind the journal at which a worker needs attention.
const LAGGING_MS: u64 = 2_000;
/// How long set-aside rows need attention, unless they are retried or dropped.
const RECENT: Duration = Duration::seconds(86_400);

pub(super) fn survey(parts: &Parts, outbox: &Outbox, caller: &Caller, attention: &mut Vec<Concern>) {
    let (driver, now) = (&parts.driver, parts.driver.clock().now());
    let core = driver.core();
    let refusal = core.refusal().map(ToString::to_string);
    attention.extend(
        refusal.map(|why| Concern::new(ConcernKind::Storage, "storage", 1, &why, Some(core.node().now()))),
    );
    drop(core);
    if let Some(gateway) = &parts.gateway {
        survey_cluster(&gateway.roster().view(), caller, attention);
    }
    if caller.is_limited() {
        return;
    }
    survey_connections(parts, outbox, attention);
    survey_retention(driver, now, attention);
    survey_set_aside(parts, caller, now, attention);
    for (fate, count, since) in parts.load.losses() {
        let detail = format!("readings have been {fate} in the last five minutes: about {count}");
        attention.push(Concern::new(ConcernKind::Overload, fate, count, &detail, since));
    }
}

fn survey_connections(parts: &Parts, outbox: &Outbox, attention: &mut Vec<Concern>) {
    for (name, source) in parts.inputs.sources() {
        let live = &source["live"];
        if live["status"] == "down" || live["status"] == "paused" {
            let (count, since) =
                (live["services"].as_u64().unwrap_or(0), live["since"].as_str().and_then(Timestamp::parse));
            attention.push(Concern::new(
                ConcernKind::Source,
                &name,
                count as usize,
                live["detail"].as_str().unwrap_or_default(),
                since,
            ));
        }
    }
    for peer in parts.peers.all() {
        let live = peer.shown().live;
        attention.extend(
            live.is_down()
                .then(|| Concern::new(ConcernKind::Peer, &peer.name, live.services, &live.detail, None)),
        );
    }
    let subscriptions = outbox.list();
    if !parts.switch.is_on() {
        let backlog = subscriptions.iter().map(|status| status.live.backlog as usize).sum();
        attention.push(Concern::new(
            ConcernKind::Outputs,
            "outputs",
            backlog,
            "outputs are off, so no subscription sends anything",
            None,
        ));
    }
    for status in &subscriptions {
        let (name, live) = (&status.name, &status.live);
        attention.extend(
            live.trouble()
                .map(|why| Concern::new(ConcernKind::Subscription, name, live.backlog as usize, &why, None)),
        );
        let refused = || {
            Concern::new(
                ConcernKind::Refused,
                name,
                live.refused,
                "its receiver has refused entries, which are kept",
                None,
            )
        };
        attention.extend((live.refused > 0).then(refused));
    }
}

/// Adds the concerns about set-aside rows. Only operators, who may read that list, see the rows' content.
fn survey_set_aside(parts: &Parts, caller: &Caller, now: Timestamp, attention: &mut Vec<Concern>) {
    let (entries, is_operator) = (parts.ingest.set_aside().entries(), caller.role.includes(Role::Operator));
    let (router, _hold) = parts.routing.router(&Caller::local());
    let mut concerns = BTreeMap::<(ConcernKind, &str), Concern>::new();
    for entry in &entries {
        let Some(time) = Timestamp::parse(&entry.time).filter(|time| *time + RECENT > now) else { break };
        let (kind, subject, detail) =
            match entry.device.as_ref().filter(|id| is_operator && router.find(id).is_none()) {
                Some(id) => (
                    ConcernKind::UnknownDevice,
                    id,
                    format!("it sends readings through {}, but is not registered", entry.origin),
                ),
                None => (
                    ConcernKind::SetAside,
                    &entry.origin,
                    if is_operator { entry.reason.clone() } else { entry.cause.clone() },
                ),
            };
        let concern =
            concerns.entry((kind, subject)).or_insert_with(|| Concern::new(kind, subject, 0, &detail, None));
        (concern.count, concern.since) =
            (concern.count + entry.rows.unwrap_or(1) as usize, Some(time.into()));
    }
    attention.extend(concerns.into_values());
}

fn survey_retention(driver: &Driver, now: Timestamp, attention: &mut Vec<Concern>) {
    // A cluster has no folder, and one that cannot be read is reported where it is written.
    let cuts = driver.storage().folder().and_then(|folder| folder.cut_short(now)).unwrap_or_default();
    let limits = [("log_size", "readings"), ("history_size", "matches, alarms or notices")];
    for ((key, what), time) in limits.into_iter().zip(cuts).filter_map(|(limit, cut)| Some((limit, cut?))) {
        let detail = format!(
            "{what} up to {time} have been dropped at the size limit, sooner than storage.retention says; \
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
            attention.push(Concern { since: node.since.into(), ..concern });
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
