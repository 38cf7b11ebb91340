//! This process as a member of the cluster: it sends heartbeats, hears the others', and keeps the lease
//! table. No process is appointed to write that table. The senior one does, by compare-and-swap.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use async_nats::connection::State as Connection;
use eventloom_model::Timestamp;
use eventloom_storage::jetstream::Broker;
use futures_util::StreamExt;
use tokio::sync::{Notify, broadcast, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::accounts::Accounts;
use super::attendance::{Attendance, BEATS_PER_LEASE};
use super::leases::{Lease, Leases, Table};
use super::report::{Heartbeat, Report, new_session};
use super::revision::Reviser;
use super::view::View;
use crate::config::Role;
use crate::wall_clock;

pub(super) const SUBJECT: &str = "heartbeats";
const LONGEST_LEAVE: Duration = Duration::from_secs(5);
/// For one round of reading and writing the table.
const LONGEST_ROUND: Duration = Duration::from_secs(2);
const NEWS_KEPT: usize = 64;

pub(crate) struct Roster {
    shared: Arc<Shared>,
    /// This process's own.
    pub(super) accounts: Accounts,
    _tasks: JoinSet<()>,
}

struct Shared {
    broker: Broker,
    session: String,
    lease: Duration,
    state: Mutex<State>,
    leases: watch::Sender<Leases>,
    news: broadcast::Sender<String>,
    /// Signals that a heartbeat should not wait for its time.
    urgent: Notify,
    /// Signals that the table may be out of date.
    stirred: Notify,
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
    /// It is a member until it leaves or is dropped.
    pub async fn join(
        broker: Broker,
        name: String,
        role: Role,
        lease: Duration,
        partitions: u16,
    ) -> Arc<Self> {
        let own = Heartbeat {
            session: new_session(&name),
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
            session: own.session.clone(),
            lease,
            leases: watch::Sender::new(table.leases.clone()),
            state: Mutex::new(State { own, reported: Instant::now(), attendance, table, failed: None }),
            news: broadcast::Sender::new(NEWS_KEPT),
            urgent: Notify::new(),
            stirred: Notify::new(),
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

    /// Changes only when the table does.
    pub fn leases(&self) -> watch::Receiver<Leases> {
        self.shared.leases.subscribe()
    }

    /// A sentence for each change of the table that this process has written.
    pub fn news(&self) -> broadcast::Receiver<String> {
        self.shared.news.subscribe()
    }

    /// It gets no lease in a role before this.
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
        // An average over about a second, however often it is told.
        own.readings_per_second =
            (own.readings_per_second * (1.0 - seconds).max(0.0)) + fetched / seconds.max(1.0);
        let before = std::mem::replace(&mut own.report, report.rounded());
        if before.partitions.len() != runs || before.pressed != own.report.pressed {
            self.shared.urgent.notify_one();
        }
    }

    /// From the last heartbeats of the live processes.
    pub(super) fn gather<T>(&self, pick: impl Fn(&Heartbeat) -> Option<T>) -> Vec<T> {
        self.shared.state().attendance.live().filter_map(|member| pick(&member.beat)).collect()
    }

    /// False once it has been cut off from the broker for so long that its leases may have gone to others.
    pub fn is_heard(&self) -> bool {
        self.shared.state().attendance.is_hearing(Instant::now())
    }

    /// Whether a ready one is being heard.
    pub fn has_gateway(&self) -> bool {
        (self.shared.state().attendance.live()).any(|member| {
            member.beat.gateway == Some(true) && member.last_heard.elapsed() < member.beat.lease
        })
    }

    /// When the oldest live gateway started. Before that, there may have been none.
    pub fn open_since(&self) -> Timestamp {
        let state = self.shared.state();
        let gateways = state.attendance.live().filter(|member| member.beat.gateway.is_some());
        gateways.map(|member| Timestamp(member.beat.since)).fold(wall_clock(), Timestamp::min)
    }

    /// The names of the live ones.
    pub fn workers(&self) -> Vec<String> {
        let state = self.shared.state();
        let workers = state.attendance.live().filter(|member| member.beat.worker.is_some());
        let mut names: Vec<_> = workers.map(|member| member.beat.name().to_owned()).collect();
        names.dedup();
        names
    }

    /// Returns once its leases have gone to others, or nobody can take them, or after a few seconds.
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
            _ = shared.broker.client().flush().await;
        };
        _ = timeout(shared.interval(), farewell).await;
    }

    pub fn view(&self) -> View {
        let state = self.shared.state();
        View::new(&self.shared.broker, &state.own, &state.attendance, &state.table.leases)
    }

    /// The cluster's metrics, as Prometheus text to add to the others.
    pub fn measure(&self) -> String {
        self.view().metrics()
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(|_| crate::Driver::stop_after_fault())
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
                || (beat.gateway == Some(true) && table.leases.steward.iter().any(is_own))
        })
    }

    async fn keep_beating(self: Arc<Self>) {
        while !self.state().own.has_left {
            self.beat().await;
            _ = timeout(self.interval(), self.urgent.notified()).await;
        }
    }

    async fn beat(&self) {
        let beat = {
            let State { own, attendance, table, failed, reported } = &mut *self.state();
            let is_stalled = !own.report.partitions.is_empty() && reported.elapsed() > self.lease;
            own.stalled_ms = if is_stalled { reported.elapsed().as_millis() as u64 } else { 0 };
            own.revision = table.revision;
            own.is_hindered = failed.is_some_and(|(time, _)| time.elapsed() < self.lease);
            if attendance.hear(Instant::now(), own.clone()) {
                self.stirred.notify_one();
            }
            own.clone()
        };
        // The client would keep it, and send it when it is no longer true.
        if self.broker.client().connection_state() == Connection::Connected {
            let bytes = beat.encode(self.broker.largest()).into();
            _ = timeout(self.interval(), self.broker.client().publish(self.broker.subject(SUBJECT), bytes))
                .await;
        }
    }

    async fn keep_listening(self: Arc<Self>) {
        loop {
            if let Ok(mut messages) = self.broker.client().subscribe(self.broker.subject(SUBJECT)).await {
                self.urgent.notify_one();
                while let Some(message) = messages.next().await {
                    match serde_json::from_slice::<Heartbeat>(&message.payload) {
                        Ok(beat) if !beat.session.is_empty() => self.hear(beat),
                        _ => tracing::warn!("a message on {} is not a heartbeat", message.subject),
                    }
                }
            }
            sleep(self.interval()).await;
        }
    }

    fn hear(&self, beat: Heartbeat) {
        let State { attendance, table, .. } = &mut *self.state();
        if beat.session == self.session {
            attendance.hear_echo(Instant::now());
            return self.stirred.notify_one();
        }
        if attendance.member(&beat.session).is_none() {
            self.urgent.notify_one();
        }
        let is_ahead = beat.revision > table.revision;
        if attendance.hear(Instant::now(), beat) || is_ahead {
            self.stirred.notify_one();
        }
    }

    async fn keep_table(self: Arc<Self>) {
        let (mut reviser, mut read) = (Reviser::default(), None);
        loop {
            let round = timeout(LONGEST_ROUND, self.round(&mut reviser, &mut read)).await;
            if let Err(error) = round.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                let mut state = self.state();
                if !state.own.is_hindered {
                    tracing::warn!("the lease table cannot be read or written: {error}");
                }
                state.own.is_hindered = true;
                (state.failed, read) = (Some((Instant::now(), state.attendance.listened())), None);
            }
            _ = timeout(self.interval(), self.stirred.notified()).await;
        }
    }

    /// `read` is when the table was last read, unless it is in doubt.
    async fn round(&self, reviser: &mut Reviser, read: &mut Option<Instant>) -> io::Result<()> {
        let (is_behind, partitions) = {
            let State { attendance, table, .. } = &*self.state();
            (
                attendance.live().any(|member| member.beat.revision > table.revision),
                table.leases.partitions.len(),
            )
        };
        if is_behind || read.is_none_or(|read| read.elapsed() >= self.lease / 2) {
            Table::read(&self.broker, partitions).await?.into_iter().for_each(|table| self.adopt(table));
            *read = Some(Instant::now());
        }
        let next = {
            let State { attendance, table, failed, own, .. } = &*self.state();
            // A server that was cut off from the rest of the broker echoed our heartbeats all the while.
            // So after a failure, as after the start, the others get time to be heard.
            let trusted = failed.map_or(self.interval(), |(_, listened)| listened + 2 * self.interval());
            let may_write = attendance.listened() >= trusted && attendance.senior() == Some(&own.session);
            reviser.revise(table, attendance, &self.session).filter(|_| may_write)
        };
        let Some(next) = next else { return Ok(()) };
        match next.write(&self.broker).await? {
            Some(written) => self.adopt(written),
            None => *read = None,
        }
        Ok(())
    }

    fn adopt(&self, table: Table) {
        let mut state = self.state();
        if table.revision <= state.table.revision {
            return;
        }
        tracing::info!(token = table.token, "{}", table.news);
        table.leases.holders().for_each(|holder| state.attendance.expect(Instant::now(), holder));
        self.leases
            .send_if_modified(|leases| std::mem::replace(leases, table.leases.clone()) != table.leases);
        if table.author == self.session {
            _ = self.news.send(table.news.clone());
            self.urgent.notify_one();
        }
        state.table = table;
    }
}
