//! Installs a draft, a bounded number of instances at a time.

use std::iter::Peekable;
use std::ops::Bound;
use std::vec;

use eventloom_model::Name;
use eventloom_planner::Plan;

use super::Lifecycle;
use super::draft::{Attempt, Draft, reasons, report_no_instance};
use crate::clearing::clearing_name;
use crate::output::Cause;

/// A request that has been approved, and some of whose instances are yet to be started, edited or ended.
pub struct Installation {
    seniority: u32,
    /// The request's own pattern, and then that of its `clear when`.
    parts: Vec<Part>,
}

struct Part {
    request: Name,
    attempts: Peekable<vec::IntoIter<Attempt>>,
    /// The running instances up to this key are in line with the draft.
    done: Bound<Option<Name>>,
}

impl Lifecycle<'_> {
    /// Begins to install a draft. `anchor` places a new request in a cluster.
    pub fn begin_installation(&mut self, mut draft: Draft, anchor: Option<Name>) -> Installation {
        let (name, seniority) = (draft.request.name.clone(), draft.seniority);
        if let Some(share) = &mut self.cx.assignment {
            if !self.cx.requests.contains_key(&name) {
                // The anchors of deleted requests were kept until their last outputs had been handled.
                share.retain_anchors(|name| self.cx.requests.contains_key(name));
            }
            share.set_anchor(&draft.request, anchor);
        }
        let clearing = draft.clearing.take().map(|clearing| *clearing);
        if clearing.is_none() {
            self.end_request(&clearing_name(&name));
        }
        let part = |Draft { request, seniority, instances, .. }| {
            let (name, attempts) = (request.name.clone(), instances.into_iter().peekable());
            self.enter_request(request, seniority);
            Part { request: name, attempts, done: Bound::Unbounded }
        };
        let parts = [draft].into_iter().chain(clearing).map(part).collect();
        self.manager.is_installing = true;
        Installation { seniority, parts }
    }

    /// Deals with up to `limit` instances of each pattern. True once it has dealt with all.
    pub fn continue_installation(&mut self, installation: &mut Installation, limit: usize) -> bool {
        installation.parts.retain_mut(|part| (0..limit).all(|_| self.install_next(part)));
        self.manager.is_installing = !installation.parts.is_empty();
        if !self.manager.is_installing {
            self.refresh_followers(installation.seniority);
        }
        !self.manager.is_installing
    }

    /// Installs the next instance. Returns false if none is left.
    fn install_next(&mut self, part: &mut Part) -> bool {
        let Some(running) = self.cx.requests.get_mut(&part.request) else { return false };
        let next =
            running.instances.range((part.done.clone(), Bound::Unbounded)).next().map(|(key, _)| key.clone());
        let attempt = part.attempts.next_if(|attempt| next.as_ref().is_none_or(|next| attempt.key <= *next));
        let Some(key) = attempt.as_ref().map(|attempt| attempt.key.clone()).or(next) else { return false };
        let former = running.instances.remove(&key);
        part.done = Bound::Excluded(key.clone());
        let now = (self.cx.settings.stopwatch)();
        let planned = attempt.and_then(|attempt| {
            let plan = match (&attempt.choices, &attempt.outcome) {
                (Ok((_, choices)), Ok(found)) => Some(choices.plan(found, &self.cx.catalog)),
                (Ok((brief, _)), Err(_)) => Plan::last_resort(&self.cx.catalog, brief),
                (Err(_), _) => None,
            };
            if plan.is_none() {
                report_no_instance(self.cx, &part.request, key.as_ref(), &reasons(self.cx, &attempt));
            }
            Some((plan?, now.saturating_sub(attempt.micros)))
        });
        let id = match (planned, former) {
            (Some((plan, started)), Some(id)) => {
                self.adapter.replace(self.cx, self.evaluator, id, plan, Cause::Edit, started)
            }
            (Some((plan, started)), None) => self.start(&part.request, key.clone(), plan, started),
            (None, former) => {
                if let Some(id) = former {
                    self.retire(id);
                }
                return true;
            }
        };
        self.adopt(&part.request, key, id);
        self.cx.stale.instances.insert(id);
        true
    }
}
