//! A request that is being planned: the choices for its instances, and whether it must be refused.

use std::sync::Arc;

use eventloom_model::{Name, Request, ServiceId};
use eventloom_planner::{
    Brief, Choices, Explanation, Found, Options, Plan, Reader, Reason, Refusal, Schemas, Shortfall,
};

use super::RequestManager;
use crate::clearing::{CLEARING_SENIORITY, clearing_request, owner};
use crate::context::Context;
use crate::output::NoticeKind;

/// A request that is being planned. Its search borrows nothing, so it can run off the event path.
pub struct Draft {
    pub(super) request: Arc<Request>,
    pub(super) seniority: u32,
    pub(super) version: u64,
    stopwatch: fn() -> u64,
    /// Sorted by key.
    pub(super) instances: Vec<Attempt>,
    /// Where the instances that it lacks begin: at the start, or after a key. None if it lacks none.
    rest: Option<Option<Name>>,
    /// The draft of its `clear when` pattern.
    pub(super) clearing: Option<Box<Draft>>,
}

pub(crate) struct Attempt {
    pub key: Option<Name>,
    pub choices: Result<(Arc<Brief>, Choices), Reason>,
    pub outcome: Result<Found, Shortfall>,
    pub micros: u64,
}

pub enum Rejected {
    Refused(Refusal),
    /// The services have changed since the draft was made. Make it again.
    Outdated,
}

impl Draft {
    pub fn search(&mut self, options: &Options) {
        self.clearing.iter_mut().for_each(|clearing| clearing.search(options));
        for attempt in &mut self.instances {
            let started = (self.stopwatch)();
            if let Ok((_, choices)) = &attempt.choices {
                attempt.outcome = choices.search(options);
            }
            attempt.micros += (self.stopwatch)() - started;
        }
    }

    /// Adds the instances among the next `limit` features. True once it has all.
    pub(crate) fn extend(&mut self, cx: &Context, limit: usize) -> bool {
        if let Some(after) = self.rest.take() {
            let page = cx.catalog.instance_page(&self.request, after.as_ref(), limit);
            self.rest = page.next.map(Some);
            self.attempt(cx, page.instances);
        }
        self.clearing.as_mut().is_none_or(|clearing| clearing.extend(cx, limit)) && self.rest.is_none()
    }

    /// Adds only its first `most` instances, and gives the number of all.
    pub(crate) fn sample(&mut self, cx: &Context, most: usize) -> usize {
        if let Some(clearing) = &mut self.clearing {
            clearing.sample(cx, most);
        }
        let mut all = cx.catalog.instances(&self.request);
        let total = all.len();
        all.truncate(most);
        self.attempt(cx, all);
        total
    }

    fn attempt(&mut self, cx: &Context, instances: Vec<(Option<Name>, Option<Name>)>) {
        let running = cx.requests.get(&self.request.name);
        for (key, feature) in instances {
            let started = (self.stopwatch)();
            let instance = running.and_then(|running| running.instances.get(&key));
            let current = instance.map_or(&[][..], |id| &cx.instances[*id].plan.members);
            let brief =
                Brief::new(&cx.catalog, &self.request, feature.as_ref(), self.seniority).map(Arc::new);
            let choices = brief.map(|brief| (brief.clone(), Choices::new(&cx.catalog, &brief, current)));
            let (outcome, micros) = (Err(Shortfall::Undecided), (self.stopwatch)() - started);
            self.instances.push(Attempt { key, choices, outcome, micros });
        }
    }
}

impl RequestManager {
    /// A complete draft whose search is done. `rank` is as for [`Self::begin_draft`].
    pub fn searched(&mut self, cx: &Context, request: Request, rank: Option<u32>) -> Draft {
        let mut draft = self.begin_draft(cx, request, rank);
        draft.extend(cx, usize::MAX);
        draft.search(&Options::default());
        draft
    }

    /// Creates a draft with no instances yet. A request that is new here gets this seniority, or the lowest.
    pub fn begin_draft(&mut self, cx: &Context, request: Request, rank: Option<u32>) -> Draft {
        let clearing =
            clearing_request(&request).map(|clearing| Box::new(self.begin_draft(cx, clearing, None)));
        self.counter = self.counter.max(cx.sources.import_seniority()) + 1;
        let newest =
            if owner(&request.name).is_some() { CLEARING_SENIORITY } else { rank.unwrap_or(self.counter) };
        Draft {
            seniority: cx.requests.get(&request.name).map_or(newest, |running| running.seniority),
            request: Arc::new(request),
            version: cx.catalog.version(),
            stopwatch: cx.settings.stopwatch,
            instances: Vec::new(),
            rest: Some(None),
            clearing,
        }
    }
}

/// Predicts the result of [`Node::install`], with the first `most` plans. The services must not have changed.
pub(crate) fn foresee(
    cx: &Context,
    draft: &Draft,
    most: usize,
) -> Result<Vec<(Option<Name>, Explanation)>, Refusal> {
    approve(cx, draft)?;
    let explained = |attempt: &Attempt| {
        let (brief, choices) = attempt.choices.as_ref().ok()?;
        let plan = match &attempt.outcome {
            Ok(found) => choices.plan(found, &cx.catalog),
            Err(_) => {
                choices.may_meet_bounds(&cx.catalog).then(|| Plan::last_resort(&cx.catalog, brief))??
            }
        };
        Some((attempt.key.clone(), Explanation::new(&cx.catalog, &plan)))
    };
    Ok(draft.instances.iter().filter_map(explained).take(most).collect())
}

pub(super) fn approve(cx: &Context, draft: &Draft) -> Result<(), Refusal> {
    let mut parts = [draft].into_iter().chain(draft.clearing.as_deref());
    let refusal = parts.find_map(|part| refusal(cx, &part.request, &part.instances));
    if let Some(refusal) = refusal {
        return Err(Refusal { request: draft.request.name.clone(), ..refusal });
    }
    Reader::new(&draft.request).check(&Schemas::new(&cx.catalog, |name| cx.request(name).map(Arc::as_ref)))
}

fn refusal(cx: &Context, request: &Request, attempts: &[Attempt]) -> Option<Refusal> {
    // A request with `silent` exists to report that its sensors are down.
    let is_down = |reason: &Reason| matches!(reason, Reason::Down { .. });
    let waits = |attempt| request.pattern.watches_silence() && reasons(cx, attempt).iter().all(is_down);
    let may_heal =
        |attempt: &Attempt| attempt.choices.as_ref().is_ok_and(|(_, one)| one.may_meet_bounds(&cx.catalog));
    let (key, reasons) = match attempts.first() {
        _ if attempts
            .iter()
            .any(|attempt| attempt.outcome.is_ok() || waits(attempt) || may_heal(attempt)) =>
        {
            return None;
        }
        Some(first) => (first.key.clone(), reasons(cx, first)),
        // On a server its features may be registered later, unless it looks mistaken.
        None => match Reason::no_instances(&cx.catalog, request) {
            reason if cx.is_live() && !reason.suggests_a_mistake() => return None,
            reason => (None, vec![reason]),
        },
    };
    Some(Refusal { request: request.name.clone(), key, reasons })
}

pub(crate) fn reasons(cx: &Context, attempt: &Attempt) -> Vec<Reason> {
    match (&attempt.choices, &attempt.outcome) {
        (Err(reason), _) => vec![reason.clone()],
        (Ok((_, choices)), Err(shortfall)) => Reason::all_for(&cx.catalog, choices, shortfall),
        (Ok(_), Ok(_)) => Vec::new(),
    }
}

pub(crate) fn report_no_instance(cx: &mut Context, request: &Name, key: Option<&Name>, reasons: &[Reason]) {
    let reasons: String = reasons.iter().map(|reason| format!(" {reason}")).collect();
    let detail = format!("nothing is detected at {}.{reasons}", key.unwrap_or(request));
    cx.notify(NoticeKind::NoInstance, request.clone(), detail);
}

/// The best plan or, for an instance that must run, the nearest.
pub(crate) fn compose(cx: &Context, brief: &Arc<Brief>, current: &[ServiceId]) -> Result<Plan, Vec<Reason>> {
    let choices = Choices::new(&cx.catalog, brief, current);
    match choices.search(&Options::default()) {
        Ok(found) => Ok(choices.plan(&found, &cx.catalog)),
        Err(shortfall) => Plan::last_resort(&cx.catalog, brief)
            .ok_or_else(|| Reason::all_for(&cx.catalog, &choices, &shortfall)),
    }
}
