//! A plan: which service fills which slots, and the circuit that runs it.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_model::{
    Circuit, Feed, Figure, Member, Metrics, Operand, Operation, Pattern, Quality, Role, ServiceId,
};
use eventloom_search::Part;
use itertools::Itertools;

use crate::brief::Brief;
use crate::catalog::Catalog;
use crate::choices::{Choices, Found, Way};
use crate::combination::{Combination, least_certain};
use crate::member_figures::MemberFigures;
use crate::reuse::Placement;

#[derive(Clone)]
pub struct Plan {
    pub brief: Arc<Brief>,
    /// Distinct and sorted.
    pub members: Vec<ServiceId>,
    pub circuit: Arc<Circuit>,
    pub(crate) uses: Vec<Use>,
    /// None if no signal is combined.
    units: Option<Arc<Units>>,
}

/// What a plan's quality is a fold over. Each is distinct.
struct Units {
    alone: Vec<ServiceId>,
    combinations: Vec<Combination>,
}

/// One use of a member, or of a combination.
#[derive(Clone)]
pub(crate) struct Use {
    pub part: Part,
    pub source: Source,
}

#[derive(Clone)]
pub(crate) enum Source {
    Feed(Feed),
    Member(Placement, Member),
}

impl Use {
    pub fn service(&self) -> ServiceId {
        match &self.source {
            Source::Feed(feed) => feed.service,
            Source::Member(_, member) => member.service,
        }
    }

    /// The leading one first.
    pub fn services(&self) -> impl Iterator<Item = ServiceId> {
        let others = self.others().iter().map(|other| other.service);
        std::iter::once(self.service()).chain(others)
    }

    fn others(&self) -> &[Feed] {
        match &self.source {
            Source::Feed(Feed { others: Some(others), .. }) => others,
            _ => &[],
        }
    }

    /// Those of its services that cannot serve as it uses them.
    pub fn dead(&self, catalog: &Catalog) -> impl Iterator<Item = ServiceId> {
        let (feed, member) = match &self.source {
            Source::Feed(feed) => (Some(feed), None),
            Source::Member(_, member) => (None, Some(member.service)),
        };
        let feeds = feed.into_iter().flat_map(Feed::members);
        let feeds = feeds.filter(|feed| !catalog.can_deliver(&feed.signal, feed.service, feed.column));
        feeds.map(|feed| feed.service).chain(member.filter(|id| !catalog.can_serve(*id, None)))
    }

    /// Its service, if that is read alone and has yet to be calibrated.
    pub fn uncalibrated(&self, catalog: &Catalog) -> Option<ServiceId> {
        let Source::Feed(feed @ Feed { others: None, .. }) = &self.source else { return None };
        catalog.is_uncalibrated_for(&feed.signal, feed.service, feed.column).then_some(feed.service)
    }
}

impl Choices {
    /// Builds the plan for a search result. The catalog must be of the version that gave these choices.
    pub fn plan(&self, found: &Found, catalog: &Catalog) -> Plan {
        let brief = &self.brief;
        // All the slots of a signal get the same service, so that a pattern never compares two sensors by accident.
        let mut feeds: BTreeMap<usize, Feed> = BTreeMap::new();
        let uses = found.picks.iter().map(|pick| {
            let (class, service) =
                (self.problem.candidates[pick.candidate].class, self.services[pick.candidate]);
            let part = self.problem.classes[class][pick.part].clone();
            let source = match &self.ways[class][pick.part] {
                Way::Kept(kept) => kept.source.clone(),
                Way::Feed => {
                    let number = brief.slots[part.slots[0] as usize];
                    let feed = feeds.entry(number).or_insert_with(|| {
                        let feed_of = |id: &ServiceId| {
                            let own =
                                catalog.feeds(&brief.signals[number].0).filter(|feed| feed.service == *id);
                            let best =
                                own.min_by_key(|feed| !catalog.can_deliver(&feed.signal, *id, feed.column));
                            best.expect("the catalog offered this service for the signal")
                        };
                        let others = &self.members(pick.candidate)[1..];
                        let others = (!others.is_empty()).then(|| others.iter().map(feed_of).collect());
                        Feed { others, ..feed_of(&service) }
                    });
                    Source::Feed(feed.clone())
                }
                Way::Placed(place, labels) => {
                    let covers = place.pattern(&brief.pattern, &brief.outline).to_string().into();
                    let (labels, engine) = (labels.clone(), catalog.entry(service).engine);
                    let member = Member { service, covers, span: place.span, labels, inner: None, engine };
                    Source::Member(place.clone(), member)
                }
            };
            Use { part, source }
        });
        Plan::new(brief.clone(), uses.collect(), catalog)
    }
}

impl Plan {
    fn new(brief: Arc<Brief>, mut uses: Vec<Use>, catalog: &Catalog) -> Self {
        uses.sort_by(|a, b| a.part.cmp(&b.part));
        uses.shrink_to_fit();
        let mut wiring =
            Wiring { brief: &brief, feeds: vec![None; brief.slots.len()], members: BTreeMap::new() };
        for one in &mut uses {
            match &mut one.source {
                Source::Feed(feed) => {
                    feed.through = catalog.output(feed.service).or(feed.through.take());
                    wiring.feeds[one.part.slots[0] as usize] = Some(feed);
                }
                Source::Member(place, member) => {
                    if let Some(circuit) = &catalog.entry(member.service).circuit {
                        member.inner = Some(Box::new((**circuit).clone()));
                        member.engine = catalog.entry(member.service).engine;
                    }
                    wiring.members.entry(place.node).or_default().push((place, member));
                }
            }
        }
        let circuit = Arc::new(wiring.circuit(&brief.pattern, 0));
        let members = uses.iter().flat_map(Use::services).sorted().dedup().collect();
        let units = uses.iter().any(|one| !one.others().is_empty()).then(|| {
            let (alone, combined): (Vec<&Use>, Vec<_>) = uses.iter().partition(|one| one.others().is_empty());
            let combinations = combined.iter().map(|one| Combination::of(one.services()));
            let alone = alone.iter().map(|one| one.service()).sorted().dedup().collect();
            Arc::new(Units { alone, combinations: combinations.sorted().dedup().collect() })
        });
        Self { brief, members, circuit, uses, units }
    }

    /// The same plan over the present circuits of the requests that it reuses.
    pub fn rewired(&self, catalog: &Catalog) -> Self {
        Self::new(self.brief.clone(), self.uses.clone(), catalog)
    }

    pub fn quality(&self, catalog: &Catalog) -> Quality {
        if self.units.is_none() && !catalog.has_column_accuracies() {
            return Quality::fold(self.members.iter().map(|id| catalog.quality(*id)));
        }
        let figures = self.figures(catalog);
        Metrics::from_fn(|metric| figures[metric].value)
    }

    /// Each metric's fold, with the origin and time of the least certain figure in it.
    pub fn figures(&self, catalog: &Catalog) -> Metrics<Figure> {
        let (members, units) = (MemberFigures::of(catalog, &self.brief), self.units.as_deref());
        let alone = units.map_or(&self.members, |units| &units.alone).iter().map(|id| members.figures(*id));
        let combined =
            units.into_iter().flat_map(|units| &units.combinations).map(|one| one.figures(&members));
        let all: Vec<_> = alone.chain(combined).collect();
        let values: Vec<_> =
            all.iter().map(|figures| Metrics::from_fn(|metric| figures[metric].value)).collect();
        let quality = Quality::fold(&values);
        Metrics::from_fn(|metric| Figure {
            value: quality[metric],
            ..least_certain(all.iter().map(|figures| figures[metric]))
        })
    }

    /// The members that cannot serve as this plan uses them. Sorted.
    pub fn dead_members(&self, catalog: &Catalog) -> Vec<ServiceId> {
        self.uses.iter().flat_map(|one| one.dead(catalog)).sorted().dedup().collect()
    }

    /// Whether it uses `silent` and has a failed member. It can still match then, but a stand-in would be better.
    pub fn watches_failed_member(&self, catalog: &Catalog) -> bool {
        self.uses.iter().any(|one| one.dead(catalog).next().is_some()) && self.brief.pattern.watches_silence()
    }

    /// The other services that can serve now for something that this member delivers. Sorted.
    pub fn stand_ins(&self, member: ServiceId, choices: &Choices) -> Vec<ServiceId> {
        let ours: Vec<&Use> = self.uses.iter().filter(|one| one.services().contains(&member)).collect();
        let fits: Vec<bool> = (choices.problem.classes.iter())
            .map(|parts| parts.iter().any(|part| ours.iter().any(|own| own.part.slots == part.slots)))
            .collect();
        let fitting = choices.problem.candidates.iter().positions(|candidate| fits[candidate.class]);
        let services = fitting.flat_map(|candidate| choices.members(candidate)).copied();
        services.filter(|id| !ours.iter().all(|one| one.services().contains(id))).sorted().dedup().collect()
    }
}

struct Wiring<'a> {
    brief: &'a Brief,
    /// By slot.
    feeds: Vec<Option<&'a Feed>>,
    /// By node.
    members: BTreeMap<usize, Vec<(&'a Placement, &'a Member)>>,
}

impl Wiring<'_> {
    fn circuit(&self, pattern: &Pattern, index: usize) -> Circuit {
        let node = &self.brief.outline.nodes[index];
        let members = self.members.get(&index).map_or(&[][..], Vec::as_slice);
        if let Some((_, member)) = members.iter().find(|(place, _)| place.operands.is_empty()) {
            return Circuit::Member((*member).clone());
        }
        let operation = match pattern {
            Pattern::Operation(operation) => operation,
            Pattern::Condition(condition) => {
                let feed = |slot| self.feeds[slot as usize].expect("a cover fills every slot").clone();
                return Circuit::Condition(condition.clone(), node.slots.clone().map(feed).collect());
            }
        };
        let mut operands = Vec::new();
        for ((operand, below), position) in operation.operands.iter().zip(&node.operands).zip(0..) {
            let starting = members.iter().filter(|(place, _)| place.operands[0] == position);
            operands.extend(
                starting
                    .map(|(_, m)| Operand { role: Role::Present, pattern: Circuit::Member((*m).clone()) }),
            );
            if !members.iter().any(|(place, _)| place.operands.binary_search(&position).is_ok()) {
                operands
                    .push(Operand { role: operand.role, pattern: self.circuit(&operand.pattern, *below) });
            }
        }
        let (operator, within, filter) = (operation.operator, operation.within, operation.filter.clone());
        Circuit::Operation(Operation { operator, operands, within, filter })
    }
}
