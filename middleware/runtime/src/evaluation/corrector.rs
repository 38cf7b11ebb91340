//! Corrects the matches that an instance has emitted, and backfills its windows from the store.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use eventloom_engine::Lookback;
use eventloom_model::{Duration, Evaluator, Timestamp};

use super::correction::{Corrected, Correction};
use super::emission::{accept, report_failure, report_gap, withdraw};
use super::jobs::{HistoryAnswer, HistoryJob, MarkLoad, Outcome, Ticket};
use super::outvotes::Excursions;
use super::readers::pin_sources;
use crate::context::Context;
use crate::instances::at_key;
use crate::instances::emitted::Mark;
use crate::instances::spans::Spans;
use crate::output::NoticeKind;
use crate::sources::excerpt::{Excerpt, Stretch};

/// A correction with more readings than this runs as a job.
const INLINE_READINGS: usize = 20_000;
/// This many corrections of one instance are made in one step.
const INLINE_CORRECTIONS: usize = 16;
/// One correction's instants have about this many readings, unless one window has more.
const READINGS_PER_JOB: usize = 100_000;
/// Spans in memory that are nearer than this share a correction.
const NEAR: Duration = Duration::seconds(60);

#[derive(Default)]
pub(super) struct Corrector {
    tickets: u64,
    jobs: VecDeque<HistoryJob>,
    evaluator: Option<Arc<dyn Evaluator>>,
}

impl Corrector {
    pub fn set_evaluator(&mut self, evaluator: Arc<dyn Evaluator>) {
        self.evaluator = Some(evaluator);
    }

    #[inline]
    pub fn poll_job(&mut self) -> Option<HistoryJob> {
        self.jobs.pop_front()
    }

    fn ticket(&mut self, instance: usize) -> Ticket {
        self.tickets += 1;
        Ticket { instance, number: self.tickets }
    }

    /// Evaluates the instants that are due, or has a job do that. Matches that end before `on_time` are marked
    /// as recovered.
    pub fn correct(&mut self, cx: &mut Context, id: usize, on_time: Timestamp) {
        for count in 0.. {
            if count == INLINE_CORRECTIONS && cx.settings.has_history {
                return cx.schedule(id, cx.now.next());
            }
            let Some((job, is_quick)) = self.next_job(cx, id) else { return };
            if cx.settings.has_history && !is_quick {
                return self.jobs.push_back(job);
            }
            take_answer(cx, job.run(), on_time);
        }
    }

    /// The next correction job, and whether it is quick enough for the event path.
    fn next_job(&mut self, cx: &mut Context, id: usize) -> Option<(HistoryJob, bool)> {
        let instance = &cx.instances[id];
        let due = instance.corrections.due()?;
        let (first, lookback) = (due.first()?, instance.longest_lookback());
        let members = &instance.epochs[instance.epoch_at(first)].sources;
        let rate: f64 = members.iter().map(|id| cx.sources[*id].log().rate()).sum();
        let is_cached = |cx: &Context, service, lookback| {
            !cx.settings.has_history || !cx.sources[service].log().needs_store(lookback, first)
        };
        let through = if members.iter().all(|service| is_cached(cx, *service, lookback)) {
            end_of_group(due, lookback.time.max(NEAR))
        } else if first < instance.evaluated - instance.retention - instance.retention {
            // Nearer to the moving edge of retention, the store reports what it has dropped.
            let last = (instance.evaluated - instance.retention).previous();
            cx.instances[id].corrections.begin(0, last);
            cx.instances[id].corrections.end(Timestamp::MAX);
            // A checkpoint from before the first reading causes all time to be re-evaluated.
            if first > Timestamp::MIN.next() {
                report_gap(cx, id, first, last);
            }
            return self.next_job(cx, id);
        } else {
            first + Duration((READINGS_PER_JOB as f64 / rate) as i64).max(lookback.time)
        };

        let ticket = self.ticket(id);
        let spans = cx.instances[id].corrections.begin(ticket.number, through);
        let last = *spans.iter().last()?.end();
        let (correction, instance) =
            (Correction::new(cx, id, spans, self.evaluator.clone()), &cx.instances[id]);
        let lookback = correction.epochs().map(|epoch| epoch.lookback).fold(Lookback::NONE, Lookback::with);
        // A hole among a member's earlier readings is filled from its stand-ins, so they reach as far back.
        let members = correction.epochs().flat_map(|epoch| &epoch.sources);
        let needed = members.map(|service| cx.sources[*service].log().needed_since(lookback, first));
        let since = needed.fold(lookback.since(first), Timestamp::min);
        // A little more, which shows whether a silence at either end was a hole.
        let since = if correction.fills() { since - instance.silence } else { since };
        let stretch = Stretch { since, earlier: lookback.readings, until: last + instance.silence };
        let mut excerpt = Excerpt::default();
        for service in correction.services() {
            if is_cached(cx, service, lookback) {
                excerpt.copy(&cx.sources, service, stretch);
            } else {
                excerpt.load(&cx.sources, &cx.catalog, service, stretch);
            }
        }
        let marks = (cx.settings.has_history && first <= instance.emitted.forgotten()).then(|| MarkLoad {
            request: instance.request.clone(),
            key: instance.key.clone(),
            ends: first..=last,
            marks: Vec::new(),
        });
        let loaded = if excerpt.has_loads() { rate * (last - stretch.since).0 as f64 } else { 0.0 };
        let size = excerpt.size().saturating_add(loaded as usize);
        let is_slow = size > INLINE_READINGS || correction.has_queries();
        let job = HistoryJob { ticket, excerpt, correction: Some(correction), marks, size };
        let is_quick = !is_slow && !job.has_loads();
        Some((job, is_quick))
    }

    /// Requests a backfill of the logs that lack what an epoch needs from an instant on. False if the store has no
    /// more.
    pub fn backfill(&mut self, cx: &mut Context, id: usize, epoch: usize, from: Timestamp) -> bool {
        let (epoch, mut excerpt, mut size) = (&cx.instances[id].epochs[epoch], Excerpt::default(), 0.0);
        for &service in epoch.sources.iter().filter(|_| cx.settings.has_history) {
            let log = cx.sources[service].log();
            if log.needs_store(epoch.lookback, from) {
                let (until, earlier) = (log.whole_since(0).previous(), epoch.lookback.readings);
                let since = epoch.lookback.since(from).min(until.next());
                excerpt.load(&cx.sources, &cx.catalog, service, Stretch { since, earlier, until });
                size += log.rate() * (until - since).0 as f64;
            }
        }
        if !excerpt.has_loads() {
            return false;
        }
        let ticket = self.ticket(id);
        cx.instances[id].corrections.begin_backfill(ticket.number);
        self.jobs.push_back(HistoryJob {
            ticket,
            excerpt,
            correction: None,
            marks: None,
            size: size as usize,
        });
        pin_sources(cx, id);
        true
    }
}

/// The last instant of the first spans, as far as each is near the one before.
fn end_of_group(spans: &Spans, near: Duration) -> Timestamp {
    let mut end = spans.first().unwrap_or(Timestamp::MIN);
    for span in spans.iter() {
        if *span.start() > end + near {
            break;
        }
        end = *span.end();
    }
    end
}

/// Applies a history job's result. It is ignored if the instance has ended.
pub(super) fn take_answer(
    cx: &mut Context,
    HistoryAnswer { ticket, outcome }: HistoryAnswer,
    on_time: Timestamp,
) {
    let id = ticket.instance;
    let Some(instance) = cx.instances.get_mut(id) else { return };
    let is_backfill = instance.corrections.end_backfill(ticket.number);
    if !is_backfill && !instance.corrections.is_running(ticket.number) {
        return;
    }
    match outcome {
        Outcome::Loaded(excerpt) => excerpt.prepend_to(&mut cx.sources),
        // A change of plan has made other instants due, and these with them.
        Outcome::Corrected(corrected, _) if corrected.timeline != instance.version() => {
            instance.corrections.end(Timestamp::MIN);
        }
        Outcome::Corrected(corrected, stored) => apply(cx, id, corrected, stored, on_time),
        Outcome::Failed(why) => {
            if !is_backfill {
                instance.corrections.end(Timestamp::MIN);
            }
            instance.corrections.retry_later(cx.now, is_backfill);
            let detail = format!(
                "matches are delayed{}, as stored readings cannot be read: {why}",
                at_key(&instance.key)
            );
            let request = instance.request.clone();
            cx.notify(NoticeKind::Gap, request, detail);
        }
    }
}

/// Emits the difference between what an evaluation has found and what has been emitted before.
fn apply(cx: &mut Context, id: usize, corrected: Corrected, stored: Vec<Mark>, on_time: Timestamp) {
    let Corrected { through, mut covered, detections, mut gaps, failures, .. } = corrected;
    let excursions = Excursions::of(cx, id);
    let instance = &mut cx.instances[id];
    if !cx.settings.has_history {
        gaps.extend(covered.take_through(instance.emitted.forgotten()).iter());
    }
    let remembered: Vec<_> =
        covered.iter().flat_map(|span| Vec::from_iter(instance.emitted.within(span))).collect();
    let marks = stored.into_iter().chain(remembered).filter(|mark| covered.contains(mark.end));
    let stands = |mark: &Mark| {
        mark.end <= instance.inherited || (!mark.is_withdrawn() && excursions.contains(mark.end))
    };
    let marks = marks.map(|mark| if stands(&mark) { Mark { revision: 0, ..mark } } else { mark });
    let mut given: BTreeMap<_, _> = marks.map(|mark| ((mark.end, mark.row), mark)).collect();
    instance.held.retain(|held| !covered.contains(held.found.end));
    for detection in detections.into_iter().filter(|one| covered.contains(one.end)) {
        let (instance, before) = (&cx.instances[id], given.remove(&(detection.end, detection.row)));
        if before.is_some()
            || detection.end > instance.started
            || instance.corrections.is_reached(detection.end)
        {
            accept(cx, id, detection, before, on_time);
        }
    }
    // After the new ones, so that an alarm outlasts a match that has only moved.
    let is_unanswered = |end| failures.iter().any(|failure| failure.end == end);
    given.into_values().filter(|mark| !is_unanswered(mark.end)).for_each(|mark| withdraw(cx, id, mark));
    failures.into_iter().for_each(|failure| report_failure(cx, id, failure));
    if let Some((first, last)) =
        gaps.iter().map(|gap| *gap.start()).min().zip(gaps.iter().map(|gap| *gap.end()).max())
    {
        report_gap(cx, id, first, last);
    }
    cx.instances[id].corrections.end(through);
    // An alarm may have waited for this, even if nothing has changed.
    cx.mark_dirty(id);
}
