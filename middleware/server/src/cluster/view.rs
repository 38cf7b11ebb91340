//! This process's view of the cluster, for the API and for Prometheus.

use std::collections::BTreeSet;
use std::fmt::Write;

use eventloom_model::Timestamp;
use eventloom_storage::broker::Broker;
use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::attendance::{Attendance, Member};
use super::leases::Leases;
use super::report::{Heartbeat, Report};
use crate::wall_clock;
use crate::wire::Time;

#[derive(Serialize, ToSchema)]
#[schema(as = Cluster)]
pub(crate) struct View {
    pub name: String,
    /// The name of the node that answered this call.
    pub node: String,
    pub partitions: usize,
    /// The partitions that no live worker runs.
    pub unassigned: Vec<u16>,
    pub broker: BrokerView,
    /// In the order of their names.
    pub nodes: Vec<NodeView>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ClusterBroker)]
pub(crate) struct BrokerView {
    /// The NATS server that this node last connected to.
    pub server: String,
    pub version: String,
    /// Whether this node is connected to NATS. While it is not, the data on other nodes is out of date.
    pub connected: bool,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ClusterNode)]
pub(crate) struct NodeView {
    pub name: String,
    pub role: NodeRole,
    pub state: NodeState,
    /// Whether the node is the gateway that makes all changes, and runs the sources and subscriptions.
    #[serde(rename = "steward")]
    pub leader: bool,
    pub version: String,
    /// When the node started or, if it is silent, its last heartbeat.
    pub since: Time,
    /// The partitions that the node runs.
    pub partitions: Vec<u16>,
    /// The partitions whose readings it fetches.
    pub reads: Vec<u16>,
    pub instances: usize,
    pub requests: Vec<RequestShare>,
    /// The number of readings fetched since the node started.
    pub readings: u64,
    pub bytes: u64,
    pub readings_per_second: f64,
    /// The share of the last second that it spent working.
    pub busy: f64,
    /// How far it is behind the journal.
    pub lag_ms: u64,
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum NodeRole {
    Gateway,
    Worker,
    Both,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum NodeState {
    Starting,
    Up,
    Leaving,
    Silent,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct RequestShare {
    name: String,
    instances: usize,
}

type Figure = fn(&NodeView) -> f64;

const OF_A_NODE: [(&str, &str, Figure); 8] = [
    ("up", "1 while the node sends heartbeats and is ready", |node| {
        u8::from(node.state == NodeState::Up).into()
    }),
    ("steward", "1 for the gateway that is the leader", |node| u8::from(node.leader).into()),
    ("partitions", "Partitions that the node runs", |node| node.partitions.len() as f64),
    ("instances", "Instances that the node runs", |node| node.instances as f64),
    ("readings_total", "Readings that the node has fetched", |node| node.readings as f64),
    ("bytes_total", "Bytes of readings that the node has fetched", |node| node.bytes as f64),
    ("busy", "The share of the last second that the node spent working", |node| node.busy),
    ("lag_seconds", "How far the node is behind the journal", |node| node.lag_ms as f64 / 1e3),
];

impl View {
    pub(super) fn new(
        cluster: &str,
        broker: &Broker,
        own: &Heartbeat,
        attendance: &Attendance,
        leases: &Leases,
    ) -> Self {
        let mut nodes: Vec<_> =
            attendance.shown().map(|member| NodeView::new(member, attendance, leases)).collect();
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        let running: BTreeSet<_> = nodes.iter().flat_map(|node| &node.partitions).collect();
        let partitions = leases.partitions.len();
        let connected = broker.is_connected() && attendance.is_hearing(Instant::now());
        let (server, version) = broker.server();
        Self {
            name: cluster.to_owned(),
            node: own.name().to_owned(),
            partitions,
            unassigned: (0..partitions as u16).filter(|number| !running.contains(number)).collect(),
            broker: BrokerView { server, version, connected },
            nodes,
        }
    }

    /// The metrics as Prometheus text, since the recorder would keep the series of a node that has gone.
    pub(super) fn metrics(&self) -> String {
        let mut text = String::new();
        let mut write = |name: &str, help: &str, samples: &[(String, f64)]| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            _ = writeln!(
                text,
                "# HELP eventloom_cluster_{name} {help}\n# TYPE eventloom_cluster_{name} {kind}"
            );
            samples
                .iter()
                .for_each(|(label, value)| _ = writeln!(text, "eventloom_cluster_{name}{label} {value}"));
        };
        let (unassigned, connected) = (self.unassigned.len() as f64, u8::from(self.broker.connected).into());
        write("unassigned_partitions", "Partitions that no live worker runs", &[(String::new(), unassigned)]);
        write(
            "broker_connected",
            "1 while this process is connected to the broker",
            &[(String::new(), connected)],
        );
        // Prometheus refuses a series that comes twice.
        let nodes = self.nodes.chunk_by(|a, b| a.name == b.name).map(|namesakes| &namesakes[0]);
        let label = |node: &NodeView| format!("{{node=\"{}\"}}", crate::load_measures::escaped(&node.name));
        for (name, help, figure) in OF_A_NODE {
            let samples: Vec<_> = nodes.clone().map(|node| (label(node), figure(node))).collect();
            write(&format!("node_{name}"), help, &samples);
        }
        text
    }
}

impl NodeView {
    fn new(member: &Member, attendance: &Attendance, leases: &Leases) -> Self {
        let (beat, is_live) = (&member.beat, attendance.presence(&member.beat.session).is_live());
        let nothing = Report::default();
        let report = if is_live { &beat.report } else { &nothing };
        let silent_since = wall_clock().0 - member.last_heard.elapsed().as_millis() as i64;
        let share =
            |(name, instances): &(String, usize)| RequestShare { name: name.clone(), instances: *instances };
        Self {
            name: beat.name().to_owned(),
            role: match (beat.gateway, beat.worker) {
                (Some(_), Some(_)) => NodeRole::Both,
                (Some(_), None) => NodeRole::Gateway,
                (None, _) => NodeRole::Worker,
            },
            state: match [beat.gateway, beat.worker] {
                _ if !is_live => NodeState::Silent,
                _ if beat.is_leaving => NodeState::Leaving,
                [Some(false), _] | [_, Some(false)] => NodeState::Starting,
                _ => NodeState::Up,
            },
            leader: leases.leader.as_ref().is_some_and(|lease| lease.holder == beat.session),
            version: beat.version.clone(),
            since: Timestamp(if is_live { beat.since } else { silent_since }).into(),
            partitions: report.partitions.iter().map(|partition| partition.number).collect(),
            reads: report.reads.clone(),
            instances: report.partitions.iter().map(|partition| partition.instances).sum(),
            requests: report.requests.iter().map(share).collect(),
            readings: beat.report.readings,
            bytes: beat.report.bytes,
            readings_per_second: if is_live && beat.stalled_ms == 0 {
                (beat.readings_per_second * 10.0).round() / 10.0
            } else {
                0.0
            },
            busy: report.busy,
            lag_ms: if is_live { beat.lag_ms() } else { 0 },
        }
    }
}
