//! This process's membership of the cluster: its own heartbeat, and what it knows of the other processes.

mod heartbeats;
mod table;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use eventloom_model::Timestamp;
use eventloom_storage::broker::Broker;
use tokio::sync::{Notify, broadcast, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::accounts::Accounts;
use super::attendance::{Attendance, BEATS_PER_LEASE};
use super::entry::GatewayId;
use super::leases::{Lease, Leases, Table};
use super::report::{Heartbeat, Report, gateway_id, new_session};
use super::view::View;
use crate::config::{ClusterSection, Role};
use crate::{stop_after_fault, wall_clock};

pub(super) const SUBJECT: &str = "heartbeats";
const LONGEST_LEAVE: Duration = Duration::from_secs(5);
const NEWS_KEPT: usize = 64;

pub(crate) struct Roster {
    shared: Arc<Shared>,
    /// This process's own.
    pub(super) accounts: Accounts,
    _tasks: JoinSet<()>,
}

struct Shared {
    broker: Broker,
    /// The name of the cluster.
    cluster: String,
    session: String,
    lease: Duration,
    state: Mutex<State>,
    leases: watch::Sender<Leases>,
    news: broadcast::Sender<String>,
    /// Signals that a heartbeat should not wait for its time.
    urgent: Notify,
    /// Signals that the table may be out of date.
    dirty: Notify,
}

struct State {
    own: Heartbeat,
    reported: Instant,
    attendance: Attendance,
    table: Table,
    /// When the table could last not be read or written: by the wall, and by the listening clock.
    failed: Option<(Instant, Duration)>,
}

impl Roster {
    /// Joins the cluster. The process is a member until it leaves or this is dropped.
    pub fn join(broker: Broker, name: &str, section: &ClusterSection, partitions: u16) -> Arc<Self> {
        let (role, lease) = (section.role, section.lease);
        let own = Heartbeat {
            session: new_session(name),
            version: env!("CARGO_PKG_VERSION").into(),
            since: wall_clock().0,
            lease,
            gateway: role.is_gateway().then_some(false),
            worker: role.is_worker().then_some(false),
            ..Heartbeat::default()
        };
        let (mut attendance, table) = (Attendance::new(lease), Table::vacant(partitions));
        attendance.hear(Instant::now(), own.clone());
        let shared = Arc::new(Shared {
            broker,
            cluster: section.name.clone(),
            session: own.session.clone(),
            lease,
            leases: watch::Sender::new(table.leases.clone()),
            state: Mutex::new(State { own, reported: Instant::now(), attendance, table, failed: None }),
            news: broadcast::Sender::new(NEWS_KEPT),
            urgent: Notify::new(),
            dirty: Notify::new(),
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(shared.clone().keep_listening());
        tasks.spawn(shared.clone().keep_beating());
        tasks.spawn(shared.clone().keep_table());
        Arc::new(Self { shared, accounts: Accounts::default(), _tasks: tasks })
    }

    pub fn session(&self) -> &str {
        &self.shared.session
    }

    /// Watches the leases, which change only when the table does.
    pub fn leases(&self) -> watch::Receiver<Leases> {
        self.shared.leases.subscribe()
    }

    /// A sentence for each change of the table that this process has written.
    pub fn news(&self) -> broadcast::Receiver<String> {
        self.shared.news.subscribe()
    }

    /// Marks a role as ready. The process gets no lease in that role before this.
    pub fn set_ready(&self, role: Role) {
        let own = &mut self.shared.state().own;
        own.gateway = own.gateway.map(|is_ready| is_ready || role.is_gateway());
        own.worker = own.worker.map(|is_ready| is_ready || role.is_worker());
        self.shared.urgent.notify_one();
    }

    pub fn report(&self, report: Report) {
        let mut state = self.shared.state();
        let seconds = std::mem::replace(&mut state.reported, Instant::now()).elapsed().as_secs_f64();
        let (own, runs) = (&mut state.own, report.partitions.len());
        let fetched = report.readings.saturating_sub(own.report.readings) as f64;
        // An average over about a second, however often it is updated.
        own.readings_per_second =
            (own.readings_per_second * (1.0 - seconds).max(0.0)) + fetched / seconds.max(1.0);
        let before = std::mem::replace(&mut own.report, report.rounded());
        if before.partitions.len() != runs || before.pressed != own.report.pressed {
            self.shared.urgent.notify_one();
        }
    }

    /// Collects values from the last heartbeats of the live processes.
    pub(super) fn gather<T>(&self, pick: impl Fn(&Heartbeat) -> Option<T>) -> Vec<T> {
        self.shared.state().attendance.live().filter_map(|member| pick(&member.beat)).collect()
    }

    /// False once it has been cut off from the broker for so long that its leases may have gone to others.
    pub fn is_heard(&self) -> bool {
        self.shared.state().attendance.is_hearing(Instant::now())
    }

    /// The live gateways that are ready.
    pub(super) fn gateways(&self) -> Vec<GatewayId> {
        self.gather(|beat| gateway_id(&beat.session).filter(|_| beat.gateway == Some(true)))
    }

    /// When the oldest live gateway started. Before that, there may have been none.
    pub fn open_since(&self) -> Timestamp {
        let state = self.shared.state();
        let gateways = state.attendance.live().filter(|member| member.beat.gateway.is_some());
        gateways.map(|member| Timestamp(member.beat.since)).fold(wall_clock(), Timestamp::min)
    }

    /// The names of the live workers.
    pub fn workers(&self) -> Vec<String> {
        let state = self.shared.state();
        let workers = state.attendance.live().filter(|member| member.beat.worker.is_some());
        let mut names: Vec<_> = workers.map(|member| member.beat.name().to_owned()).collect();
        names.dedup();
        names
    }

    /// Leaves the cluster. Returns once its leases have gone to others, or nobody can take them, or after a few
    /// seconds.
    pub async fn leave(&self) {
        let shared = &self.shared;
        shared.state().own.is_leaving = true;
        shared.urgent.notify_one();
        let began = Instant::now();
        while shared.has_leases_to_pass_on() && began.elapsed() < LONGEST_LEAVE {
            sleep(Duration::from_millis(10)).await;
        }
        shared.state().own.has_left = true;
        let farewell = async {
            shared.beat().await;
            _ = shared.broker.flush().await;
        };
        _ = timeout(shared.interval(), farewell).await;
    }

    pub fn view(&self) -> View {
        let state = self.shared.state();
        View::new(
            &self.shared.cluster,
            &self.shared.broker,
            &state.own,
            &state.attendance,
            &state.table.leases,
        )
    }

    /// The cluster's metrics, as Prometheus text to add to the others.
    pub fn measure(&self) -> String {
        self.view().metrics()
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(|_| stop_after_fault())
    }

    fn interval(&self) -> Duration {
        self.lease / BEATS_PER_LEASE
    }

    fn has_leases_to_pass_on(&self) -> bool {
        let State { attendance, table, .. } = &*self.state();
        let is_own = |lease: &Lease| lease.holder == self.session;
        let others = attendance.live().map(|member| &member.beat);
        others.filter(|beat| beat.session != self.session && !beat.is_leaving).any(|beat| {
            (beat.worker == Some(true) && table.leases.partitions.iter().flatten().any(is_own))
                || (beat.gateway == Some(true) && table.leases.leader.iter().any(is_own))
        })
    }
}
