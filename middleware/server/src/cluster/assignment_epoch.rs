//! One node's work on a fixed set of partitions: it processes the journal and commits the results.
//!
//! An epoch can be dropped at any moment. The next resumes from its last valid commit.

use std::collections::BTreeSet;
use std::future::pending;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use eventloom_model::Timestamp;
use eventloom_runtime::Verdict;
use eventloom_storage::broker::{Bytes, Span};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep};

use super::entry::{Commit, Deed, Topic};
use super::following::{Follower, concerns_workers};
use super::history::{History, StoredCopies};
use super::marks::Marks;
use super::pacing::{Pacing, Tick};
use super::stalls::Routes;
use super::trail::{Step, Trail, lost};
use super::verdicts::PendingVerdicts;
use super::warm_up::{Delivery, Group, Warm, deliver, orders, readings};
use super::worker::Worker;
use super::{Order, admission, commit};
use crate::worker::{Driver, Loads, Placed, Resumer, finish};
use crate::{Tally, Unstored, block_in_place, wall_clock};

/// All checkpoints are brought up to date this often. A successor repeats at most this much work.
const SWEEP_EVERY: Duration = Duration::from_secs(2);
/// Every process reads every commit, so a busy worker batches its matches for this long.
const COMMIT_GAP: Duration = Duration::from_millis(4);
/// Searches and deferred readings give their outputs on other threads.
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// While a gateway is stalled, the node is reminded this often. It is well within a stall's patience.
const RENEW_STALLS_EVERY: eventloom_model::Duration = eventloom_model::Duration(250);

pub(super) enum Ending {
    /// All that it has done is committed.
    Finished,
    /// Its claim no longer holds, or may not.
    Fenced,
    /// A change has made it need the readings of these partitions.
    Needs(BTreeSet<u16>),
}

pub(super) struct AssignmentEpoch<'a> {
    worker: &'a Worker,
    trail: &'a Arc<Trail>,
    group: &'a Group,
    driver: Arc<Driver>,
    follower: Follower,
    read: BTreeSet<u16>,
    marks: Marks,
    verdicts: PendingVerdicts,
    history: History,
    copies: StoredCopies,
    /// The jobs on the node's past that wait for the commit under way, and those that are running.
    jobs: Vec<Placed>,
    job_runner: JoinSet<()>,
    pacing: Pacing,
    routes: Routes,
    /// By the node's clock, when it was last informed of stalled gateways.
    told_of_stalls: Timestamp,
    position: u64,
    /// Whether a gateway is waiting to see what has become of an entry.
    is_awaited: bool,
    /// Whether any gateway has appended since the last sweep, and whether that must not wait.
    is_unswept: bool,
    is_sweep_urgent: bool,
    /// Whether the scratch file has been written since the last sweep.
    has_spilled: bool,
    began: Instant,
    swept: Instant,
    committed: Instant,
}

async fn finished<T>(task: &mut Option<JoinHandle<io::Result<T>>>) -> io::Result<T> {
    let Some(handle) = task else { return pending().await };
    let outcome = handle.await;
    *task = None;
    outcome?
}

impl<'a> AssignmentEpoch<'a> {
    pub fn new(worker: &'a Worker, trail: &'a Arc<Trail>, group: &'a Group, warm: Warm) -> Self {
        let Warm { follower, read, marks, routes } = warm;
        let driver = follower.driver().clone();
        worker.roster.accounts.begin_epoch(&driver, group.through);
        let (pacing, position, now) = (
            Pacing::new(driver.clock().now(), group.watched_since).open_since(worker.roster.open_since()),
            group.through,
            Instant::now(),
        );
        Self {
            worker,
            trail,
            group,
            driver,
            follower,
            read,
            marks,
            verdicts: PendingVerdicts::after(position),
            history: History {
                journal: worker.journal.clone(),
                trail: trail.clone(),
                held: group.partitions.clone(),
            },
            copies: StoredCopies::default(),
            jobs: Vec::new(),
            job_runner: JoinSet::new(),
            pacing,
            routes,
            told_of_stalls: Timestamp::MIN,
            position,
            is_awaited: false,
            is_unswept: false,
            is_sweep_urgent: false,
            has_spilled: false,
            began: now,
            swept: now,
            committed: now,
        }
    }

    /// Works until it has processed the entry at `until`, or is `called_off`. It blocks its thread meanwhile.
    pub async fn run(mut self, until: u64, called_off: impl Future<Output = ()>) -> io::Result<Ending> {
        let (journal, read) = (&self.worker.journal, self.read.clone());
        let mut deliveries = deliver(journal, self.trail.clone().after(self.position), move |_, topic| {
            topic == Topic::Orders || matches!(topic, Topic::Readings(partition) if read.contains(&partition))
        });
        let (mut chores, mut called_off) = (JoinSet::new(), pin!(called_off));
        chores.spawn(Resumer::new(self.driver.clone()).run());
        let (mut committing, mut asking) = (None, None::<JoinHandle<io::Result<(Span, Timestamp)>>>);
        while self.position < until {
            if self.is_fenced() {
                return Ok(Ending::Fenced);
            }
            self.worker.report(&self.driver, || self.lag());
            let (due, has_news, is_full) = {
                let mut core = self.driver.core();
                if committing.is_none()
                    && self.jobs.is_empty()
                    && self.job_runner.is_empty()
                    && core.has_history_jobs()
                {
                    (self.jobs, self.is_awaited) = (core.take_history_jobs().unwrap_or_default().0, true);
                }
                (core.node().poll_timeout(), core.has_pending(), core.is_pending_full())
            };
            let mut pause = LOOK_EVERY;
            let is_wanted = has_news || self.is_awaited || self.verdicts.is_full();
            if committing.is_none() && (is_wanted || self.is_sweep_due()) {
                match COMMIT_GAP.saturating_sub(self.committed.elapsed()) {
                    Duration::ZERO => committing = self.commit(false)?,
                    rest => pause = rest,
                }
            }
            if asking.is_none() && deliveries.is_empty() {
                match self.pacing.time_to_ask(due) {
                    Duration::ZERO => asking = Some(self.ask()),
                    rest => pause = pause.min(rest),
                }
            }
            tokio::select! {
                biased;
                () = &mut called_off => break,
                stored = finished(&mut committing) => match stored {
                    Ok(position) => self.start_jobs(position),
                    Err(_) => return Ok(Ending::Fenced),
                },
                Some(_) = self.job_runner.join_next() => {}
                answer = finished(&mut asking) => self.take_answer(answer),
                delivery = deliveries.recv(), if !is_full && !self.verdicts.is_full() => {
                    let delivery = delivery.ok_or_else(lost)??;
                    self.look_up(&delivery).await?;
                    if let Some(needed) = self.take(delivery)? {
                        return Ok(Ending::Needs(needed));
                    }
                }
                () = sleep(pause) => {}
            }
        }
        chores.abort_all();
        self.job_runner.abort_all();
        self.finish(committing).await
    }

    async fn finish(&mut self, mut committing: Option<JoinHandle<io::Result<u64>>>) -> io::Result<Ending> {
        if committing.is_some() && finished(&mut committing).await.is_err() {
            return Ok(Ending::Fenced);
        }
        let Ok(position) = finished(&mut self.commit(true)?).await else { return Ok(Ending::Fenced) };
        self.trail.reach(position).await?;
        let counts = self.trail.lock().between(position - 1, position).all(|step| step.counts);
        Ok(if counts { Ending::Finished } else { Ending::Fenced })
    }

    /// Runs the waiting jobs, now that all that the node did before them has been committed at this position.
    fn start_jobs(&mut self, position: u64) {
        let (mut jobs, history, driver) =
            (std::mem::take(&mut self.jobs), self.history.clone(), self.driver.clone());
        if !jobs.is_empty() {
            self.job_runner.spawn(async move {
                let loaded = history.load(&driver, &mut Loads::of(&mut jobs), position).await;
                block_in_place(|| finish(&driver, jobs, loaded));
            });
        }
    }

    /// Loads the identities needed to detect duplicates among an entry's readings, if those are older than the node
    /// remembers.
    async fn look_up(&mut self, (step, sections): &Delivery) -> io::Result<()> {
        let oldest = step.entry.sections.iter().filter_map(|section| section.oldest).min();
        let wanted: Vec<_> = {
            let mut core = self.driver.core();
            let (node, shapes) = core.node_and_shapes();
            if sections.is_empty()
                || oldest.is_none_or(|oldest| Timestamp(oldest) > node.status().forgotten())
            {
                return Ok(());
            }
            let (rows, _) = readings(step.position, sections, node.catalog(), shapes)?;
            let forgotten =
                rows.iter().filter(|(id, reading, _)| node.status().has_forgotten(*id, reading.time));
            forgotten.map(|(_, reading, address)| (address.partition, reading.time)).collect()
        };
        if wanted.is_empty() {
            Ok(())
        } else {
            self.copies.load(&self.history, &wanted, step.position - 1).await
        }
    }

    fn is_fenced(&self) -> bool {
        let Group { claim, partitions, .. } = self.group;
        !self.trail.lock().latest.fences.is_current(*claim, partitions.iter().copied())
    }

    /// For how long the next entry has been waiting for this epoch.
    fn lag(&self) -> Duration {
        let next = self.trail.lock().between(self.position, u64::MAX).next().map(|step| step.seen);
        next.map_or(Duration::ZERO, |seen| seen.max(self.began).elapsed())
    }

    fn ask(&mut self) -> JoinHandle<io::Result<(Span, Timestamp)>> {
        let (broker, time) = (self.worker.journal.broker.clone(), self.pacing.ask());
        tokio::spawn(async move { Ok((broker.span().await?, time)) })
    }

    fn take_answer(&mut self, answer: io::Result<(Span, Timestamp)>) {
        // While no gateway takes readings, a silence says nothing of the sensors.
        if let Ok((span, time)) = answer
            && self.worker.prober.stalls().is_any_answering(time)
        {
            self.pacing.hear();
            self.pacing.promise(span.last, time);
            self.redeem();
            self.pacing.rest();
        }
    }

    fn redeem(&mut self) {
        if let Some(tick) = self.pacing.redeem(self.position) {
            self.advance(tick);
            self.driver.drive(|_, _| ());
        }
    }

    fn advance(&mut self, Tick { now, ends_outage }: Tick) {
        let mut core = self.driver.core();
        if now - self.told_of_stalls >= RENEW_STALLS_EVERY {
            let stalls = self.worker.prober.stalls().between(core.node().now(), now);
            for stall in stalls {
                let waiting = self.routes.services_using(stall.gateway, core.node());
                core.node_mut().handle_stall(now, &waiting, now + stall.patience);
                self.told_of_stalls = now;
            }
        }
        if ends_outage {
            core.node_mut().handle_outage(now);
            // Otherwise a successor would count the outage as sensor silence.
            self.is_sweep_urgent = true;
        }
        self.driver.clock().hold(Some(now));
    }

    /// Passes one entry to the node. Returns the partitions that it needs from then on, if they are more than it reads.
    fn take(&mut self, (step, sections): Delivery) -> io::Result<Option<BTreeSet<u16>>> {
        let (began, is_gateways) =
            (Instant::now(), matches!(step.entry.deed, Deed::Readings | Deed::Write { .. }));
        self.position = step.position;
        if is_gateways && step.counts {
            self.pacing.hear();
            if step.entry.is_input() {
                let tick = self.pacing.arrive(&step.entry);
                self.advance(tick);
            }
            self.is_unswept = true;
        }
        let is_own = matches!(&step.entry.deed, Deed::Commit(commit) if commit.claim == self.group.claim);
        if step.counts && !is_own {
            self.follower.follow(&step.documents)?;
        }
        if !sections.is_empty() {
            self.feed(&step, &sections)?;
        }
        if step.counts && step.documents.iter().any(concerns_workers) {
            (self.is_awaited, self.is_sweep_urgent) = (true, true);
            let needed = self.driver.core().node().status().partitions_needed();
            if !needed.is_subset(&self.read) {
                return Ok(Some(needed));
            }
        }
        self.redeem();
        if is_gateways {
            self.pacing.rest();
        }
        self.worker.roster.accounts.reach(self.position);
        self.worker.count_time(began.elapsed());
        Ok(None)
    }

    /// Applies an entry's orders to the node, and then its readings.
    fn feed(&mut self, step: &Step, sections: &[(Topic, Bytes)]) -> io::Result<()> {
        let orders = orders(sections)?;
        self.is_awaited |= orders.iter().any(|order| !matches!(order, Order::Refused { .. }));
        let (mut tally, count) = (Tally::default(), self.marks.note(step.position, &step.entry));
        let (verdicts, pressed) = self.driver.drive(|core, now| {
            core.set_position(step.position);
            orders.into_iter().for_each(|order| order.apply(core, now, |_| true));
            let (node, shapes) = core.node_and_shapes();
            let (mut rows, strays) = readings(step.position, sections, node.catalog(), shapes)?;
            let mut copies = Vec::new();
            if self.copies.is_in_use() {
                copies.extend(rows.extract_if(.., |(id, reading, address)| {
                    let is_first =
                        self.copies.is_first(address.partition, &node.catalog().entry(*id).id, reading);
                    !is_first && node.status().has_forgotten(*id, reading.time)
                }));
                tally.duplicate = copies.iter().filter(|(id, ..)| node.speaks_for(*id)).count() as u64;
            }
            self.routes.note(step.entry.gateway, rows.iter().map(|row| row.0));
            tally.unrouted = strays.len() as u64;
            let mut verdicts = admission::admit(core, now, rows, &mut tally);
            verdicts.extend(strays.into_iter().map(|address| (address, Verdict::SetAside)));
            verdicts.extend(copies.into_iter().map(|(.., address)| (address, Verdict::Duplicate)));
            io::Result::Ok((verdicts, core.node().accounts().pressed_count()))
        })?;
        // The gateways show a rejected reading until they hear of it.
        self.is_awaited |= verdicts.iter().any(|(_, verdict)| verdict.is_rejection());
        self.verdicts.record(verdicts);
        let bytes = sections.iter().map(|(_, bytes)| bytes.len() as u64).sum();
        self.worker.count(count, bytes, &tally, pressed);
        Ok(())
    }

    fn is_sweep_due(&self) -> bool {
        self.is_sweep_urgent || self.swept.elapsed() >= SWEEP_EVERY
    }

    /// Starts a commit. None if there is nothing to commit, which is never so for the `last` of an epoch.
    fn commit(&mut self, last: bool) -> io::Result<Option<JoinHandle<io::Result<u64>>>> {
        let (began, sweeps) = (Instant::now(), last || self.is_sweep_due());
        self.worker.complain(&self.driver, last);
        let mut is_owed = last | std::mem::take(&mut self.is_awaited);
        let mut core = self.driver.core();
        core.set_position(self.position);
        let mut needed = None;
        let marks = sweeps.then(|| {
            let needs = core.node_mut().checkpointer().needs_of_successor();
            core.store_sweep();
            (self.swept, self.is_sweep_urgent) = (began, false);
            is_owed |= std::mem::take(&mut self.is_unswept);
            needed = Some(self.marks.needed(self.position, &needs));
            self.marks.advance(self.position, &needs, core.node().settings().cached())
        });
        let (outgoing, clock, backlog) =
            (core.take_pending(), core.node().now().0, core.node().accounts().has_backlog());
        drop(core);
        self.has_spilled |= outgoing.changes.iter().any(commit::is_backlog);
        let mut sections = commit::sections(outgoing, self.driver.storage())?;
        if sweeps && std::mem::take(&mut self.has_spilled) {
            // Only a checkpoint lets the scratch file use its space again.
            self.driver.storage().checkpoint(wall_clock(), &[])?;
        }
        self.worker.count_time(began.elapsed());
        if sections.is_empty() && self.verdicts.is_empty() && !is_owed {
            return Ok(None);
        }
        self.committed = began;
        let (claim, partitions) = (self.group.claim, self.group.partitions.iter().copied().collect());
        let (through, foreign) = (self.position, self.read.difference(&self.group.partitions).copied());
        let (judged, verdicts) = self.verdicts.take(through, foreign.collect());
        sections.extend(verdicts);
        let judged = Some(judged);
        let deed = Deed::Commit(Commit { claim, partitions, through, clock, backlog, marks, needed, judged });
        let journal = self.worker.journal.clone();
        Ok(Some(tokio::spawn(async move {
            let stored = journal.append(deed, sections).await;
            stored.inspect_err(|error| tracing::warn!("a commit has failed, and will be recomputed: {error}"))
        })))
    }
}

impl Drop for AssignmentEpoch<'_> {
    fn drop(&mut self) {
        self.worker.roster.accounts.end_epoch();
        self.driver.retire(Unstored::Cluster("the assignment epoch has ended".into()));
    }
}
