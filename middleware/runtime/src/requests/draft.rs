//! A request on its way in: its instances' choices, and whether it is to be refused.

use std::sync::Arc;

use eventloom_model::{Name, Request, ServiceId};
use eventloom_planner::{
    Brief, Choices, Explanation, Found, Options, Plan, Reader, Reason, Refusal, Schemas, Shortfall,
};

use super::RequestManager;
use crate::clearing::{CLEARING_SENIORITY, clearing_request, owner};
use crate::context::Context;
use crate::output::NoticeKind;

/// A request on its way in. Its search borrows nothing, so it can run away from the event path.
pub struct Draft {
    pub(super) request: Arc<Request>,
    pub(super) seniority: u32,
    pub(super) version: u64,
    stopwatch: fn() -> u64,
    pub(super) instances: Vec<Attempt>,
    /// Of its `clear when` pattern.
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
}

impl RequestManager {
    /// A draft whose search is done. `rank` is as for [`Self::draft_as`].
    pub fn searched(&mut self, cx: &Context, request: Request, rank: Option<u32>) -> Draft {
        let mut draft = self.draft_as(cx, request, usize::MAX, rank).0;
        draft.search(&Options::default());
        draft
    }

    /// For no more than `most` of its instances, and so not to be installed. With it, how many it has.
    pub fn draft_first(&mut self, cx: &Context, request: Request, most: usize) -> (Draft, usize) {
        self.draft_as(cx, request, most, None)
    }

    /// A request that is new here gets this seniority, or the lowest.
    fn draft_as(&mut self, cx: &Context, request: Request, most: usize, rank: Option<u32>) -> (Draft, usize) {
        let clearing =
            clearing_request(&request).map(|clearing| Box::new(self.draft_first(cx, clearing, most).0));
        self.counter = self.counter.max(cx.sources.import_seniority()) + 1;
        let running = cx.requests.get(&request.name);
        let newest =
            if owner(&request.name).is_some() { CLEARING_SENIORITY } else { rank.unwrap_or(self.counter) };
        let seniority = running.map_or(newest, |running| running.seniority);
        let attempt = |(key, feature): (Option<Name>, Option<Name>)| {
            let started = (cx.settings.stopwatch)();
            let instance = running.and_then(|running| running.instances.get(&key));
            let current = instance.map_or(&[][..], |id| &cx.instances[*id].plan.members);
            let brief = cx.catalog.brief(&request, feature.as_ref(), seniority).map(Arc::new);
            let choices = brief.map(|brief| (brief.clone(), cx.catalog.choices(&brief, current)));
            Attempt {
                key,
                choices,
                outcome: Err(Shortfall::Undecided),
                micros: (cx.settings.stopwatch)() - started,
            }
        };
        let all = cx.catalog.instances(&request);
        let (total, instances) = (all.len(), all.into_iter().take(most).map(attempt).collect());
        let (version, stopwatch) = (cx.catalog.version(), cx.settings.stopwatch);
        (Draft { request: Arc::new(request), seniority, version, stopwatch, instances, clearing }, total)
    }
}

/// What [`Node::install`] would say, with the first `most` plans. The services must be as they were.
pub(crate) fn foresee(
    cx: &Context,
    draft: &Draft,
    most: usize,
) -> Result<Vec<(Option<Name>, Explanation)>, Refusal> {
    approve(cx, draft)?;
    let explained = |attempt: &Attempt| {
        let ((_, choices), found) = (attempt.choices.as_ref().ok()?, attempt.outcome.as_ref().ok()?);
        Some((attempt.key.clone(), cx.catalog.explain(&choices.plan(found, &cx.catalog))))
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
    let (key, reasons) = match attempts.first() {
        _ if attempts.iter().any(|attempt| attempt.outcome.is_ok()) => return None,
        Some(first) => (first.key.clone(), reasons(cx, first)),
        // On a server its features may be registered later, unless it looks mistaken.
        None => match cx.catalog.no_instances(request) {
            reason if cx.is_live() && !reason.suggests_a_mistake() => return None,
            reason => (None, vec![reason]),
        },
    };
    Some(Refusal { request: request.name.clone(), key, reasons })
}

pub(crate) fn reasons(cx: &Context, attempt: &Attempt) -> Vec<Reason> {
    match (&attempt.choices, &attempt.outcome) {
        (Err(reason), _) => vec![reason.clone()],
        (Ok((_, choices)), Err(shortfall)) => cx.catalog.reasons(choices, shortfall),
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
    let choices = cx.catalog.choices(brief, current);
    match choices.search(&Options::default()) {
        Ok(found) => Ok(choices.plan(&found, &cx.catalog)),
        Err(shortfall) => {
            cx.catalog.last_resort(brief).ok_or_else(|| cx.catalog.reasons(&choices, &shortfall))
        }
    }
}
