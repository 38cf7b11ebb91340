//! Gives the node the wall clock, and carries its outputs to where they are read.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, RwLock};
use std::time::{Duration, Instant, SystemTime};

use eventloom_model::{BadInput, Name, Timestamp};
use eventloom_planner::Catalog;
use eventloom_runtime::{Due, LONGEST_GAP, Node, Output, Search};
use eventloom_semantic::Registry;
use eventloom_storage::{Change, Fact, Storage};
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};

use crate::clock::Clock;
use crate::cluster::{Gateway, Roster};
use crate::durability::{AtHand, Checkpoints, Pending, Recovered, Shapes, plans_stream, recover};
use crate::inputs::Inputs;
use crate::pulse::Pulse;
use crate::routing::Routing;
use crate::{Config, Stream, logs, measures, wire};

/// About a millisecond of search. A longer one runs on another thread, while events go on.
pub const INLINE_STEPS: u64 = 600_000;
/// If more instances are due at once, those of continuous queries take turns with other work.
pub(crate) const INLINE_QUERIES: usize = 8;
/// How long such a turn is, to within one answer.
const QUERY_TURN: Duration = Duration::from_millis(10);
/// How many plan changes a request's status shows.
pub(crate) const PLANS_KEPT: usize = 100;
/// The timer looks at the clock at least this often, so that the node can tell a stall from a quiet time.
const LONGEST_SLEEP: Duration = Duration::from_millis(LONGEST_GAP.0 as u64 / 2);

/// Sees every output as it happens. It must not block.
pub type Watcher = Box<dyn Fn(&Output, &Catalog) + Send + Sync>;

/// Its methods block, some for as long as a search takes.
pub struct Driver {
    core: Mutex<Core>,
    pub(crate) registry: Arc<Registry>,
    pub(crate) storage: Arc<Storage>,
    /// The names of the requests, so that their readers need not wait for the core.
    pub(crate) requests: RwLock<BTreeSet<Name>>,
    pub(crate) outputs_enabled: AtomicBool,
    pub(crate) routing: Routing,
    /// Held while services or requests are being changed.
    pub(crate) changing: Mutex<()>,
    /// Counts the commits, each of which may have added to any stream.
    pub(crate) news: watch::Sender<u64>,
    /// Signals that the services in use may have changed.
    pub(crate) reconfigured: Notify,
    pub(crate) inputs: OnceLock<Inputs>,
    gateway: Option<Arc<Gateway>>,
    pub(crate) peers: crate::peers::Peers,
    pub(crate) rescheduled: Notify,
    pub(crate) clock: Clock,
    pub(crate) pulse: Pulse,
    /// Signals that deferred readings can be taken back.
    pub(crate) backlogged: Notify,
    /// How many readings are in line for the core.
    pub(crate) waiting: AtomicUsize,
    pub(crate) load: Mutex<crate::load::History>,
    watcher: Option<Watcher>,
    runtime: Handle,
}

pub(crate) struct Core {
    pub node: Node,
    pub histories: BTreeMap<Name, History>,
    pub pending: Pending,
    pub checkpoints: Checkpoints,
    pub shapes: Shapes,
    pub at_hand: AtHand,
    /// Of the last entry of a cluster's journal that the node has been handed.
    pub position: u64,
    /// When the timer will next wake.
    wakes: Timestamp,
}

#[derive(Default)]
pub(crate) struct History {
    pub matches: u64,
    pub plans: VecDeque<Value>,
}

impl History {
    pub fn add_plan(&mut self, change: Value) {
        self.plans.drain(..self.plans.len().saturating_sub(PLANS_KEPT - 1));
        self.plans.push_back(change);
    }
}

pub fn wall_clock() -> Timestamp {
    Timestamp(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64))
}

/// Microseconds since it was first read.
pub fn stopwatch() -> u64 {
    fine_stopwatch() / 1_000
}

/// In nanoseconds.
pub fn fine_stopwatch() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

impl Driver {
    /// Goes on from whatever the data folder holds.
    pub(crate) fn open(
        config: &Config,
        watcher: Option<Watcher>,
        clock: Clock,
    ) -> Result<Arc<Self>, BadInput> {
        let storage = Storage::open(&config.storage.data, config.storage.limits())?;
        let recovered = recover(&storage, config, &clock).map_err(|error| storage.unusable(&error))?;
        Ok(Self::assemble(storage.into(), recovered, watcher, clock, None))
    }

    pub(crate) fn assemble(
        storage: Arc<Storage>,
        recovered: Recovered,
        watcher: Option<Watcher>,
        clock: Clock,
        gateway: Option<Arc<Gateway>>,
    ) -> Arc<Self> {
        let Recovered { registry, node, histories, checkpoints, outputs_enabled, alarms, news, position } =
            recovered;
        let (pending, shapes, at_hand) = Default::default();
        let driver = Arc::new(Self {
            registry,
            storage,
            requests: RwLock::new(histories.keys().cloned().collect()),
            outputs_enabled: outputs_enabled.into(),
            routing: Routing::default(),
            core: Mutex::new(Core {
                node,
                histories,
                pending,
                checkpoints,
                shapes,
                at_hand,
                position,
                wakes: Timestamp::MAX,
            }),
            changing: Mutex::default(),
            news: watch::Sender::default(),
            reconfigured: Notify::new(),
            inputs: OnceLock::new(),
            gateway,
            peers: Default::default(),
            rescheduled: Notify::new(),
            clock,
            pulse: Pulse::default(),
            backlogged: Notify::new(),
            waiting: AtomicUsize::new(0),
            load: Mutex::default(),
            watcher,
            runtime: Handle::current(),
        });
        news.iter().for_each(|(kind, detail)| driver.announce(kind, "server", detail));
        driver.drive(|core, _| {
            // Before the node is asked for the matches that it owes.
            alarms.iter().for_each(|(id, text)| core.restore_alarm(id, text));
            core.store_services(std::iter::empty());
        });
        driver
    }

    pub(crate) fn gateway(&self) -> Option<&Arc<Gateway>> {
        self.gateway.as_ref()
    }

    /// None unless it is a gateway's.
    pub(crate) fn roster(&self) -> Option<&Arc<Roster>> {
        self.gateway.as_ref().map(|gateway| &gateway.roster)
    }

    /// After a broken invariant the node cannot be trusted, and to go on would be to fail in silence.
    pub(crate) fn core(&self) -> MutexGuard<'_, Core> {
        self.core.lock().unwrap_or_else(|_| Self::stop_after_fault())
    }

    pub(crate) fn stop_after_fault() -> ! {
        eprintln!("error: stopping after an internal fault");
        std::process::exit(1)
    }

    /// Lets `act` hand something to the node, then carries out what the node decides.
    pub(crate) fn drive<T>(self: &Arc<Self>, act: impl FnOnce(&mut Core, Timestamp) -> T) -> T {
        let mut core = self.core();
        let now = if core.pending.refusal.is_some() { core.node.now() } else { self.clock.now() };
        let (began, mut matches) = (Instant::now(), 0);
        // In a cluster, the journal tells the time.
        if self.gateway.is_none() && self.clock.is_running() {
            core.node.handle_wakeup(now);
        }
        let due = core.node.poll_spilled_batch(now);
        let result = act(&mut core, now);
        core.node.handle_time(now);
        let (mut buffer, timer) = (Vec::new(), core.node.time_outputs());
        while let Some(output) = core.node.poll_output() {
            self.watcher.iter().for_each(|watcher| watcher(&output, core.node.catalog()));
            logs::record(&output);
            measures::record(&output);
            matches += u64::from(matches!(output, Output::Match(_)));
            match output {
                Output::Search(search) => self.search(search),
                output => core.publish(&output, &mut buffer),
            }
        }
        core.node.handle_timer(timer);
        core.publish_alarms();
        core.store_escalations();
        core.store_stale();
        core.node.handle_effort(began.elapsed().as_micros() as u64);
        if matches!(due, Due::At(_)) && core.node.poll_spilled_batch(now) < due {
            self.backlogged.notify_one();
        }
        if core.timeout() < core.wakes {
            self.rescheduled.notify_one();
        }
        self.pulse.count_work(now, matches, began.elapsed());
        result
    }

    fn search(self: &Arc<Self>, search: Box<Search>) {
        let driver = self.clone();
        self.runtime.spawn_blocking(move || {
            let verdict = catch_unwind(AssertUnwindSafe(|| search.verdict()));
            let searched = search.end(verdict.inspect_err(|_| tracing::error!("a search has failed")).ok());
            driver.drive(|core, now| core.node.handle_search(now, searched));
        });
    }

    /// Fires the node's timers, for ever.
    pub(crate) async fn keep_time(self: Arc<Self>) {
        loop {
            let wakes = tokio::task::block_in_place(|| {
                self.drive(|core, now| {
                    core.node.handle_time(now);
                    let began = Instant::now();
                    while core.node.has_queued_queries()
                        && core.pending.refusal.is_none()
                        && began.elapsed() < QUERY_TURN
                    {
                        core.node.answer_queued_query();
                    }
                    core.wakes = core.timeout();
                    if core.pending.refusal.is_some() { Timestamp::MAX } else { core.wakes }
                })
            });
            let pause = Duration::from_millis((wakes - wall_clock()).0.max(0) as u64).min(LONGEST_SLEEP);
            _ = tokio::time::timeout(pause, self.rescheduled.notified()).await;
        }
    }
}

impl Core {
    /// When the timer next has work. It pauses between two turns of queries, so that waiting calls get the core.
    fn timeout(&self) -> Timestamp {
        let next_turn = self.node.has_queued_queries().then(|| wall_clock().next());
        self.node.poll_timeout().min(next_turn.unwrap_or(Timestamp::MAX))
    }

    fn publish(&mut self, output: &Output, buffer: &mut Vec<u8>) {
        self.heed(output);
        let news = match output {
            Output::Match(found) => {
                buffer.clear();
                wire::write_match(found, self.node.catalog(), buffer);
                if let Some(history) = self.histories.get_mut(&found.request) {
                    history.matches += 1;
                    let (request, key, end) = (&*found.request, found.key.as_deref(), found.end);
                    let row = (found.row != 0).then_some((found.row, found.plan));
                    self.pending.batch().note(Fact::Given {
                        request,
                        key,
                        end,
                        number: history.matches,
                        row,
                    });
                    self.append(
                        &Stream::Matches(found.request.clone()),
                        String::from_utf8_lossy(buffer).into(),
                    );
                }
                return;
            }
            Output::Plan(change) => {
                let news = wire::plan_change(change);
                if let Some(history) = self.histories.get_mut(&change.request) {
                    history.add_plan(news.clone());
                    let (stream, text) = (plans_stream(&change.request), news.to_string());
                    self.pending.batch().change(Change::Append { stream, time: change.time, text });
                }
                news
            }
            Output::State(change) => wire::state_change(change),
            Output::Notice(notice) => wire::notice(notice),
            Output::Search(_) => return,
        };
        self.append(&Stream::Notices, news.to_string());
    }
}
