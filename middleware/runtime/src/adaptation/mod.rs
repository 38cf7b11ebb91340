//! Reviews an instance's plan when a service's status or quality changes.

pub(crate) mod bounds;
pub(crate) mod candidates;
mod gap_fill;
mod slower;
pub(crate) mod takeover;

use eventloom_model::{Metric, Name, ServiceId, Strategy, Timestamp, Utility, offer_id};
use eventloom_planner::{Adaptation, Plan, Standing, Verdict};

use self::bounds::{judge, note_stage, note_turn, update_state};
use self::candidates::find_candidates_for;
use self::gap_fill::fill_gaps;
use self::slower::slower_stand_ins;
use self::takeover::{Change, take_over};
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::evaluation::watermark::watermark;
use crate::instances::Trigger;
use crate::instances::offer_pool::{Offer, OfferPool};
use crate::output::{Cause, Output, State};
use crate::sources::log::Retention;
use crate::sources::source::Source;

/// A search to run off the event path.
pub struct Search {
    instance: usize,
    ticket: u64,
    version: (u64, u64),
    trigger: Trigger,
    adaptation: Adaptation,
    started: u64,
}

pub struct Searched(Box<Search>, Verdict);

impl Search {
    pub fn run(self: Box<Self>) -> Searched {
        let verdict = self.verdict();
        self.end(Some(verdict))
    }

    pub fn verdict(&self) -> Verdict {
        self.adaptation.run(None)
    }

    /// Ends the search. None means that it failed, and the instance keeps its current plan.
    pub fn end(self: Box<Self>, verdict: Option<Verdict>) -> Searched {
        Searched(self, verdict.unwrap_or(Verdict::Keep))
    }
}

/// Takes triggers, and gives each instance a new plan or hands out a [`Search`] for one.
#[derive(Default)]
pub(crate) struct Adapter {
    /// The ticket of the latest search.
    last_ticket: u64,
    offer_pool: OfferPool,
}

impl Adapter {
    pub fn review(&mut self, cx: &mut Context, evaluator: &mut Evaluator, id: usize) {
        let Some(instance) = cx.instances.get_mut(id).filter(|instance| instance.searching.is_none()) else {
            return;
        };
        let Some(trigger) = instance.trigger.take() else { return };
        let reconsiders = std::mem::take(&mut instance.reconsiders);
        let searches = std::mem::take(&mut instance.look_at_pins) || reconsiders;
        evaluator.catch_up(cx, id, Timestamp::MAX);
        if cx.is_live() && trigger.cause != Cause::Quality {
            // It may have been waiting for a source that has now failed.
            cx.make_ready(id);
        }
        let (plan, mut unwanted) = (&cx.instances[id].plan, slower_stand_ins(cx, id));
        let is_unheard =
            |one: &&ServiceId| cx.catalog.is_reference(**one) && cx.sources[**one].latest() == Timestamp::MIN;
        unwanted.extend(plan.members.iter().filter(|one| reconsiders && is_unheard(one)));
        let content = judge(cx, id) == State::Ok
            && !plan.watches_failed_member(&cx.catalog)
            && !searches
            && !plan.brief.improves()
            && unwanted.is_empty();
        // The node that runs it will decide. Until then it only needs a plan whose members exist.
        let is_gone = |member: &ServiceId| cx.catalog.standing(*member) == Standing::Removed;
        let follows = cx.instances[id].is_dormant && !plan.members.iter().any(is_gone);
        if content || follows || plan.brief.strategy == Strategy::Never {
            return conclude(cx, evaluator, id, trigger, None);
        }
        let started = (cx.settings.stopwatch)();
        let mut adaptation = Adaptation::new(&cx.catalog, plan, &suspects(cx, id), &unwanted);
        if reconsiders {
            adaptation.reconsider();
        }
        let verdict = adaptation.run(cx.settings.inline_steps);
        self.last_ticket += 1;
        let (ticket, version) = (self.last_ticket, self.choices_version(cx));
        let search = Search { instance: id, ticket, version, trigger, adaptation, started };
        if let Verdict::Undecided = verdict {
            cx.instances[id].searching = Some(ticket);
            return cx.outputs.push_back(Output::Search(Box::new(search)));
        }
        obey(cx, evaluator, search, &verdict);
    }

    /// Applies the result of a plan search, and then any triggers that arrived during it.
    pub fn handle_search(&mut self, cx: &mut Context, evaluator: &mut Evaluator, searched: Searched) {
        let Searched(search, verdict) = searched;
        let id = search.instance;
        let Some(instance) = cx.instances.get_mut(id).filter(|i| i.searching == Some(search.ticket)) else {
            return;
        };
        instance.searching = None;
        if instance.trigger.is_some() {
            cx.agenda.triggered.insert((instance.seniority, id));
        }
        instance.plan.members.clone().into_iter().for_each(|member| cx.wake_readers(member));
        if search.version == self.choices_version(cx) {
            // Updates about its new members arrived before they were members.
            if let Verdict::Change(..) = verdict {
                cx.trigger(id, search.trigger.cause, None);
            }
            obey(cx, evaluator, *search, &verdict);
        } else {
            cx.trigger(id, search.trigger.cause, Some(search.trigger.from));
        }
        // Before the next search, or a steady flow of triggers would hold its matches back for ever.
        evaluator.evaluate(cx, id);
    }

    /// Changes whenever a service number in a search's choices may have come to mean something else.
    fn choices_version(&self, cx: &Context) -> (u64, u64) {
        (cx.catalog.version(), self.offer_pool.collections())
    }

    /// Gives an instance a plan for another pattern, or for other bounds, by the usual takeover.
    pub fn replace(
        &mut self,
        cx: &mut Context,
        evaluator: &mut Evaluator,
        id: usize,
        plan: Plan,
        cause: Cause,
        started: u64,
    ) -> usize {
        let instance = &mut cx.instances[id];
        (instance.searching, instance.trigger) = (None, None);
        if instance.plan.brief.pattern != plan.brief.pattern {
            let (request, key, seniority) =
                (instance.request.clone(), instance.key.clone(), instance.seniority);
            let offered = self.new_offer(cx, evaluator, &request, key.as_ref(), &plan, seniority);
            let old = std::mem::replace(&mut cx.instances[id].offered, offered);
            self.withdraw_offer(cx, old);
        }
        find_candidates_for(cx, id, &plan.brief.clone());
        // The new pattern does not re-evaluate what the old one has already evaluated.
        let from = if cx.is_live() { cx.present(id).max(watermark(cx, id).next()) } else { cx.now };
        let unheard = cx.instances[id].candidates.iter().filter(|_| cx.present(id) == Timestamp::MIN);
        let heard = unheard.map(|service| cx.sources[*service].latest().next()).fold(from, Timestamp::max);
        let trigger =
            Trigger { cause, from: if heard == Timestamp::MIN.next() { Timestamp::MIN } else { heard } };
        conclude(
            cx,
            evaluator,
            id,
            trigger,
            Some(Change { plan, step: None, critical: Vec::new(), started }),
        );
        cx.trigger(id, Cause::Quality, None);
        id
    }

    pub fn new_offer(
        &mut self,
        cx: &mut Context,
        evaluator: &mut Evaluator,
        request: &Name,
        key: Option<&Name>,
        plan: &Plan,
        seniority: u32,
    ) -> Offer {
        let (name, (serial, free)) = (offer_id(request, key.map(|key| &**key)), self.offer_pool.allocate());
        let id = cx.catalog.offer(name.into(), &plan.brief.pattern, seniority, free);
        cx.sources.insert(id, Source::new(None, Retention::least(&cx.settings), cx.now));
        cx.usage.add_service(id);
        evaluator.engine_mut().name_service(id, &cx.catalog.entry(id).id);
        Offer { id, serial }
    }

    pub fn withdraw_offer(&mut self, cx: &mut Context, Offer { id: offered, .. }: Offer) {
        cx.catalog.withdraw(offered);
        self.offer_pool.withdraw(offered);
        cx.spread(offered, Cause::Removal, false, None);
    }

    /// Frees the numbers of withdrawn offers, if there are enough.
    #[inline]
    pub fn collect_offers(&mut self, cx: &Context) {
        // An output may refer to an offer.
        if self.offer_pool.is_due(cx.instances.count()) && cx.outputs.is_empty() {
            self.offer_pool.collect(&cx.instances);
        }
    }
}

fn obey(cx: &mut Context, evaluator: &mut Evaluator, search: Search, verdict: &Verdict) {
    let Search { instance, trigger, adaptation, started, .. } = search;
    let change = match verdict {
        Verdict::Change(step, found) => {
            let plan = adaptation.choices.plan(found, &cx.catalog);
            Some(Change { plan, step: Some(*step), critical: adaptation.critical, started })
        }
        Verdict::Keep | Verdict::Undecided => None,
    };
    conclude(cx, evaluator, instance, trigger, change);
}

/// The members that have worsened on a broken bound since they joined, worst first. If none has, then all that lower
/// the plan's quality on that bound.
fn suspects(cx: &Context, id: usize) -> Vec<ServiceId> {
    let (instance, quality) = (&cx.instances[id], cx.instances[id].plan.quality(&cx.catalog));
    let broken =
        || instance.plan.brief.bounds.iter().filter(|b| !b.holds(quality[b.metric])).map(|b| b.metric);
    let ranked = |since_joining: bool| {
        let harm = |(id, then): &(ServiceId, eventloom_model::Quality)| {
            let lost = |m: Metric| {
                Utility::loss(m, cx.catalog.quality(*id)[m])
                    - f64::from(since_joining) * Utility::loss(m, then[m])
            };
            (broken().map(lost).fold(0.0, f64::max), *id)
        };
        let mut harmful: Vec<_> =
            instance.baseline.iter().map(harm).filter(|(harm, _)| *harm > 0.0).collect();
        harmful.sort_by(|a, b| b.0.total_cmp(&a.0));
        harmful.into_iter().map(|(_, id)| id).collect::<Vec<_>>()
    };
    Some(ranked(true)).filter(|worsened| !worsened.is_empty()).unwrap_or_else(|| ranked(false))
}

/// Puts a decision into effect, and passes the outcome up to the requests that reuse this one.
fn conclude(
    cx: &mut Context,
    evaluator: &mut Evaluator,
    id: usize,
    trigger: Trigger,
    change: Option<Change>,
) {
    let change = change.or_else(|| rewiring(cx, id));
    note_stage(cx, id);
    let old = change.as_ref().map(|_| cx.instances[id].plan.circuit.clone());
    let record = change.map(|change| (change.started, take_over(cx, id, trigger, change)));
    let from = record.as_ref().map_or(trigger.from, |(_, record)| record.takeover.unwrap_or(Timestamp::MIN));
    let has_filled = !cx.instances[id].is_dormant && fill_gaps(cx, id);
    update_state(cx, id, from, record.is_some());
    update_offer(cx, id, trigger, record.is_some());
    if let Some((started, mut record)) = record {
        // The change goes out before the matches that it produces.
        let (place, was_ready) = (cx.outputs.len(), cx.instances[id].is_ready);
        evaluator.evaluate(cx, id);
        cx.instances[id].is_ready = was_ready;
        record.micros = (cx.settings.stopwatch)().saturating_sub(started);
        note_turn(cx, id, &record, old.map(Into::into));
        cx.outputs.insert(place, Output::Plan(Box::new(record)));
    } else if has_filled || !cx.instances[id].held.is_empty() {
        cx.make_ready(id);
    }
}

/// A plan change with the same members, needed if a reused request has changed its own plan.
fn rewiring(cx: &Context, id: usize) -> Option<Change> {
    let plan = &cx.instances[id].plan;
    plan.members.iter().find(|member| cx.catalog.entry(**member).service.is_none())?;
    let started = (cx.settings.stopwatch)();
    let plan = Some(plan.rewired(&cx.catalog)).filter(|rewired| rewired.circuit != plan.circuit)?;
    Some(Change { plan, step: None, critical: Vec::new(), started })
}

/// Brings the complex service that an instance is offered as up to date.
pub(crate) fn update_offer(cx: &mut Context, id: usize, trigger: Trigger, replanned: bool) {
    let instance = &cx.instances[id];
    let (offered, figures) = (instance.offered.id, instance.plan.figures(&cx.catalog));
    let standing = if instance.state() == State::Blind { Standing::Down } else { Standing::Steady };
    let changed = standing != cx.catalog.standing(offered)
        || figures.iter().any(|(metric, figure)| figure.value != cx.catalog.quality(offered)[metric]);
    figures.iter().for_each(|(metric, figure)| cx.catalog.set_figure(offered, metric, *figure));
    cx.catalog.set_standing(offered, standing);
    if replanned {
        cx.catalog.set_circuit(offered, instance.plan.circuit.clone(), instance.plan.brief.engine);
    }
    if changed || replanned {
        cx.spread(offered, Cause::Reuse, standing == Standing::Steady, Some(trigger.from));
    }
}
