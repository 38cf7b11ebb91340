//! Drives the node with the wall clock, and delivers its outputs.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, RwLock, Weak};
use std::time::Duration;

use eventloom_model::{Name, Timestamp};
use eventloom_planner::Catalog;
use eventloom_runtime::{Due, LONGEST_GAP, Node, Output, Search};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::lock::{CoreGuard, CoreLock};
use super::queries::Queries;
use crate::block_in_place;
use crate::clock::{Clock, setback};
use crate::durability::Recovered;
use crate::jobs::Jobs;
use crate::pulse::Pulse;
use crate::worker::LocalStore;
use crate::worker::{Core, Outgoing};
use crate::{Unstored, logs, measures, wall_clock};

/// About a millisecond of search. A longer one runs on another thread, while events go on.
pub const INLINE_STEPS: u64 = 600_000;
/// If more instances are due at once, those of continuous queries take turns with other work.
pub(crate) const INLINE_QUERIES: usize = 8;
/// How long such a turn is, to within one answer.
const QUERY_TURN: Duration = Duration::from_millis(10);
/// The timer looks at the clock at least this often, so that the node can tell a stall from a quiet time.
const LONGEST_SLEEP: Duration = Duration::from_millis(LONGEST_GAP.0 as u64 / 2);

/// Sees every output as it happens. It must not block.
pub type Watcher = Box<dyn Fn(&Output, &Catalog) + Send + Sync>;

/// The lock around the core. Its methods block.
pub(crate) struct Driver {
    core: CoreLock,
    /// For the searches, which hand in their results.
    this: Weak<Self>,
    storage: Arc<dyn LocalStore>,
    requests: Arc<RwLock<BTreeSet<Name>>>,
    /// Counts the commits, each of which may have added to any stream.
    commits: watch::Sender<u64>,
    clock: Clock,
    /// When the timer will next wake.
    wakes: AtomicI64,
    rescheduled: Arc<Notify>,
    /// Signals that deferred readings can be taken back.
    backlogged: Notify,
    /// Signals that the core has jobs on the node's past.
    has_history_jobs: Notify,
    pulse: Pulse,
    watcher: Option<Watcher>,
    jobs: Jobs,
    queries: Queries,
}

impl Driver {
    pub fn new(
        storage: Arc<dyn LocalStore>,
        recovered: Recovered,
        watcher: Option<Watcher>,
        clock: Clock,
        jobs: Jobs,
    ) -> Arc<Self> {
        let Recovered { node, histories, checkpoints, alarms, news, .. } = recovered;
        let core = Core::new(node, histories, checkpoints);
        let rescheduled = Arc::new(Notify::new());
        let driver = Arc::new_cyclic(|this| Self {
            requests: core.request_names(),
            core: CoreLock::new(core),
            this: this.clone(),
            storage,
            commits: watch::Sender::default(),
            clock,
            wakes: Timestamp::MAX.0.into(),
            queries: Queries::new(jobs.clone(), rescheduled.clone()),
            rescheduled,
            backlogged: Notify::new(),
            has_history_jobs: Notify::new(),
            pulse: Pulse::default(),
            watcher,
            jobs,
        });
        for (kind, detail) in news {
            driver.announce(kind, "server", &detail);
        }
        driver.drive(|core, _| {
            // Before the node is asked for its outstanding matches.
            for (id, text) in alarms {
                crate::durability::alarms::restore(core.node_mut(), &id, &text);
            }
            core.store_services(std::iter::empty());
        });
        driver
    }

    pub fn storage(&self) -> &dyn LocalStore {
        &*self.storage
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub fn pulse(&self) -> &Pulse {
        &self.pulse
    }

    /// Whether a request of this name runs. It does not wait for the core.
    pub fn has_request(&self, name: &str) -> bool {
        self.requests.read().expect("no writer panics").contains(name)
    }

    /// A watch that changes whenever a stream may have grown or ended.
    pub fn watch_commits(&self) -> watch::Receiver<u64> {
        self.commits.subscribe()
    }

    /// Wakes those who watch the commits.
    pub fn signal_commit(&self) {
        self.commits.send_modify(|count| *count += 1);
    }

    /// Makes the timer check the node again.
    pub(super) fn reschedule(&self) {
        self.rescheduled.notify_one();
    }

    pub(super) async fn until_backlogged(&self) {
        self.backlogged.notified().await;
    }

    pub(super) async fn until_history_jobs(&self) {
        self.has_history_jobs.notified().await;
    }

    pub fn core(&self) -> CoreGuard<'_> {
        self.core.lock()
    }

    /// Runs one step: `act` passes input to the node, and then the node's decisions are carried out.
    pub fn drive<T>(&self, act: impl FnOnce(&mut Core, Timestamp) -> T) -> T {
        let mut core = self.core();
        let now = if core.refusal().is_some() { core.node().now() } else { self.clock.now() };
        let (began, mut matches) = (Instant::now(), 0);
        // In a cluster, the journal provides the time.
        if core.node().assignment().is_none() && self.clock.is_running() {
            core.node_mut().handle_wakeup(now);
        }
        core.node_mut().handle_setback(setback());
        let due = core.node().accounts().poll_spilled_batch(now);
        let result = act(&mut core, now);
        core.node_mut().handle_time(now);
        if core.refusal().is_none() {
            self.queries.exchange(core.node_mut(), now, QUERY_TURN);
        }
        let (mut buffer, timer) = (Vec::new(), core.node().time_outputs());
        while let Some(output) = core.node_mut().poll_output() {
            self.watcher.iter().for_each(|watcher| watcher(&output, core.node().catalog()));
            logs::record(&output);
            measures::record(&output);
            matches += u64::from(matches!(&output, Output::Match(found) if found.revision == 1));
            match output {
                Output::Search(search) => self.search(search),
                output => core.publish(&output, &mut buffer),
            }
        }
        core.node_mut().handle_timer(timer);
        core.store_decisions();
        if core.queue_history_jobs() {
            self.has_history_jobs.notify_one();
        }
        core.node_mut().handle_effort(began.elapsed().as_micros() as u64);
        if matches!(due, Due::At(_)) && core.node().accounts().poll_spilled_batch(now) < due {
            self.backlogged.notify_one();
        }
        if timeout(core.node()).0 < self.wakes.load(Relaxed) {
            self.rescheduled.notify_one();
        }
        self.pulse.count_work(now, matches, began.elapsed());
        result
    }

    fn search(&self, search: Box<Search>) {
        let driver = self.this.clone();
        self.jobs.spawn_first(move || {
            let Some(driver) = driver.upgrade() else { return };
            let verdict = catch_unwind(AssertUnwindSafe(|| search.verdict()));
            let searched =
                search.end(verdict.inspect_err(|_| tracing::error!("the search for a plan has failed")).ok());
            driver.drive(|core, now| core.node_mut().handle_search(now, searched));
        });
    }

    /// Fires the node's timers that are due, and gives the time of the next.
    pub fn fire_timers(&self) -> Timestamp {
        self.drive(|core, now| {
            core.node_mut().handle_time(now);
            let began = Instant::now();
            while core.node().has_queued() && core.refusal().is_none() && began.elapsed() < QUERY_TURN {
                core.node_mut().run_queued();
            }
            let wakes = timeout(core.node());
            self.wakes.store(wakes.0, Relaxed);
            if core.refusal().is_some() { Timestamp::MAX } else { wakes }
        })
    }

    /// Fires the node's timers, in a loop.
    pub async fn keep_time(self: Arc<Self>) {
        loop {
            let wakes = block_in_place(|| self.fire_timers());
            let pause = Duration::from_millis((wakes - wall_clock()).0.max(0) as u64).min(LONGEST_SLEEP);
            _ = tokio::time::timeout(pause, self.rescheduled.notified()).await;
        }
    }

    /// Waits until something is pending. None once the driver has been retired.
    pub fn next_outgoing(&self) -> Option<Outgoing> {
        let mut core = self.until_pending(Duration::MAX);
        (!core.pending().is_closing()).then(|| core.take_pending())
    }

    pub(super) fn until_pending(&self, longest: Duration) -> CoreGuard<'_> {
        let mut core = self.core();
        core.wait_for_pending(longest);
        core
    }

    /// Makes the next commit the last.
    pub fn close(&self) {
        self.core().pending().close();
    }

    /// Retires a cluster's driver: nothing more is stored, and waiting callers get an error.
    pub fn retire(&self, why: Unstored) {
        let mut core = self.core();
        core.take_pending().receipt.set(Err(why.clone()));
        core.pending().set_refusal(Some(why));
        core.pending().close();
    }
}

/// When the timer next has work. It pauses between two turns of queries, so that waiting calls get the core.
fn timeout(node: &Node) -> Timestamp {
    let next_turn = node.has_queued().then(|| wall_clock().next());
    node.poll_timeout().min(next_turn.unwrap_or(Timestamp::MAX))
}
