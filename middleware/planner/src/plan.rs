//! A plan: which service fills which slots, and the circuit that runs it.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_model::{
    Circuit, Feed, Figure, Member, Metrics, Operand, Operation, Origin, Pattern, Quality, Role, ServiceId,
};
use eventloom_search::Part;

use crate::brief::Brief;
use crate::catalog::Catalog;
use crate::choices::{Choices, Found, Way};
use crate::reuse::Placement;

#[derive(Clone)]
pub struct Plan {
    pub brief: Arc<Brief>,
    /// Distinct and sorted.
    pub members: Vec<ServiceId>,
    pub circuit: Arc<Circuit>,
    pub(crate) uses: Vec<Use>,
}

/// One use of a member.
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

    pub fn is_alive(&self, catalog: &Catalog) -> bool {
        match &self.source {
            Source::Feed(feed) => catalog.can_serve(feed.service, Some(feed.column)),
            Source::Member(_, member) => catalog.can_serve(member.service, None),
        }
    }
}

impl Choices {
    /// The catalog must be of the version that gave these choices.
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
                        let own =
                            catalog.feeds(&brief.signals[number].0).filter(|feed| feed.service == service);
                        let best = own.min_by_key(|feed| !catalog.can_serve(service, Some(feed.column)));
                        best.expect("the catalog offered this service for the signal")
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
        let mut members: Vec<_> = uses.iter().map(Use::service).collect();
        members.sort();
        members.dedup();
        Self { brief, members, circuit, uses }
    }

    /// The same plan over the present circuits of the requests that it reuses.
    pub fn rewired(&self, catalog: &Catalog) -> Self {
        Self::new(self.brief.clone(), self.uses.clone(), catalog)
    }

    pub fn quality(&self, catalog: &Catalog) -> Quality {
        Quality::fold(self.members.iter().map(|id| catalog.quality(*id)))
    }

    /// Each metric's fold, with the origin and time of the least certain figure in it.
    pub fn figures(&self, catalog: &Catalog) -> Metrics<Figure> {
        let quality = self.quality(catalog);
        let certainty = |figure: &Figure| match figure.origin {
            Origin::Assumed => (0, None),
            Origin::Declared => (1, None),
            Origin::Reported | Origin::Measured => (2, figure.time),
        };
        Metrics::from_fn(|metric| {
            let weakest =
                self.members.iter().map(|id| catalog.entry(*id).figures[metric]).min_by_key(certainty);
            Figure { value: quality[metric], ..weakest.expect("a plan has a member") }
        })
    }

    /// The members that cannot serve as this plan uses them. Sorted.
    pub fn dead_members(&self, catalog: &Catalog) -> Vec<ServiceId> {
        let mut dead: Vec<_> =
            self.uses.iter().filter(|one| !one.is_alive(catalog)).map(Use::service).collect();
        dead.sort();
        dead.dedup();
        dead
    }

    /// The other services that can serve now for something that this member delivers. Sorted.
    pub fn stand_ins(&self, member: ServiceId, choices: &Choices) -> Vec<ServiceId> {
        let ours: Vec<&Part> =
            self.uses.iter().filter(|one| one.service() == member).map(|one| &one.part).collect();
        let fits: Vec<bool> = (choices.problem.classes.iter())
            .map(|parts| parts.iter().any(|part| ours.iter().any(|own| own.slots == part.slots)))
            .collect();
        let candidates = choices.services.iter().zip(&choices.problem.candidates);
        let mut found: Vec<_> =
            candidates.filter(|(id, c)| **id != member && fits[c.class]).map(|(id, _)| *id).collect();
        found.sort();
        found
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
