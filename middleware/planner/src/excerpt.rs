//! An excerpt of the hierarchy that is small enough to display, with the classes that running plans use.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use eventloom_model::{Circuit, ServiceId, Shape};
use petgraph::stable_graph::NodeIndex;

use crate::catalog::Catalog;
use crate::hierarchy::Subject;

pub enum Focus<'a> {
    /// The running plans first, and of those the ones that reuse something.
    Plans,
    /// A class by its shape in hexadecimal, or the classes of a service or of a running request.
    On(&'a str),
    /// The classes whose signal, or one of whose services, has a name that passes.
    Search(&'a dyn Fn(&str) -> bool),
}

pub struct Excerpt {
    /// The classes of the whole hierarchy.
    pub total: usize,
    /// Whether the limit left out some that belong to the focus.
    pub truncated: bool,
    pub classes: Vec<Stack>,
    pub links: Vec<Link>,
}

/// A class, with the equivalent services that deliver it.
pub struct Stack {
    pub shape: Shape,
    pub is_signal: bool,
    pub text: String,
    pub is_hit: bool,
    /// Each with whether it is a running request, or serves one as this class.
    pub services: Vec<(ServiceId, bool)>,
    pub parts: usize,
    pub wholes: usize,
}

pub struct Link {
    pub whole: Shape,
    pub part: Shape,
    pub in_use: bool,
    /// False where a plan reaches past the classes between.
    pub is_direct: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Heading {
    Down,
    Up,
}

/// The classes chosen so far.
struct Walk {
    limit: usize,
    chosen: Vec<NodeIndex>,
    seen: BTreeSet<(NodeIndex, Heading)>,
    truncated: bool,
}

impl Walk {
    /// Adds a class. True if it is new from this direction and within the limit.
    fn admit(&mut self, class: NodeIndex, heading: Heading) -> bool {
        let is_chosen = [Heading::Down, Heading::Up].iter().any(|side| self.seen.contains(&(class, *side)));
        if !is_chosen && self.chosen.len() == self.limit {
            self.truncated = true;
            return false;
        }
        self.chosen.extend((!is_chosen).then_some(class));
        self.seen.insert((class, heading))
    }
}

impl Excerpt {
    /// Builds an excerpt of at most `limit` classes. `is_member` tells whether any running plan has a service.
    pub fn new(
        catalog: &Catalog,
        focus: &Focus,
        limit: usize,
        is_member: impl Fn(ServiceId) -> bool,
    ) -> Self {
        let mut walk = Walk { limit, chosen: Vec::new(), seen: BTreeSet::new(), truncated: false };
        let hits: Vec<_> =
            catalog.hierarchy.classes().filter(|class| is_hit(catalog, *class, focus)).collect();
        if let Focus::Plans = focus {
            for class in by_interest(catalog) {
                spread(catalog, &mut walk, VecDeque::from([(class, Heading::Down)]));
                if walk.truncated {
                    break;
                }
            }
        } else {
            let starts = hits.iter().flat_map(|class| [(*class, Heading::Down), (*class, Heading::Up)]);
            spread(catalog, &mut walk, starts.collect());
        }
        let shown = BTreeSet::from_iter(walk.chosen.iter().copied());
        let stack = |class: &NodeIndex| stack(catalog, *class, hits.binary_search(class).is_ok(), &is_member);
        Self {
            total: catalog.hierarchy.classes().count(),
            truncated: walk.truncated,
            classes: walk.chosen.iter().map(stack).collect(),
            links: walk.chosen.iter().flat_map(|whole| links(catalog, *whole, &shown)).collect(),
        }
    }
}

fn is_hit(catalog: &Catalog, class: NodeIndex, focus: &Focus) -> bool {
    let ids = || deliverers(catalog, class).map(|id| &*catalog.entry(id).id);
    match (focus, catalog.hierarchy.class(class)) {
        (Focus::Plans, _) => false,
        (Focus::On(name), own) => {
            let is_instance = |rest: &str| name.starts_with("request/") && rest.starts_with(['/', '\0']);
            u128::from_str_radix(name, 16) == Ok(own.shape.0)
                || ids()
                    .filter_map(|id| id.strip_prefix(name))
                    .any(|rest| rest.is_empty() || is_instance(rest))
        }
        (Focus::Search(passes), own) => {
            ids().any(passes)
                || matches!(&own.subject, Subject::Signal(signal) if passes(&signal.to_string()))
        }
    }
}

/// The requests take turns, so that the instances of one `for each` do not crowd out the others.
fn by_interest(catalog: &Catalog) -> Vec<NodeIndex> {
    let mut turns: BTreeMap<u32, usize> = BTreeMap::new();
    let mut rank = |class: NodeIndex| {
        let mut services = catalog.hierarchy.class(class).services.iter();
        let Some((id, circuit)) = services.find_map(|id| Some((id, catalog.entry(*id).circuit.as_ref()?)))
        else {
            return (1, false, class);
        };
        let (turn, mut reuses) = (turns.entry(catalog.summaries[id.index()].rank).or_default(), false);
        visit_members(circuit, &mut |leaf| reuses |= matches!(leaf, Circuit::Member(_)));
        *turn += 2;
        (*turn - 2, !reuses, class)
    };
    let patterns = catalog.hierarchy.classes().filter(|class| catalog.hierarchy.pattern(*class).is_some());
    let mut ranked: Vec<_> = patterns.map(&mut rank).collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., class)| class).collect()
}

/// The nearest first.
fn spread(catalog: &Catalog, walk: &mut Walk, mut waiting: VecDeque<(NodeIndex, Heading)>) {
    while let Some((class, heading)) = waiting.pop_front().filter(|_| !walk.truncated) {
        if !walk.admit(class, heading) {
            continue;
        }
        match heading {
            Heading::Up => waiting.extend(catalog.hierarchy.parents(class).map(|whole| (whole, heading))),
            Heading::Down => {
                let used = drawn_on(catalog, class).into_iter().map(|(part, _)| part);
                waiting.extend(used.chain(catalog.hierarchy.children(class)).map(|part| (part, heading)));
            }
        }
    }
}

fn deliverers(catalog: &Catalog, class: NodeIndex) -> impl Iterator<Item = ServiceId> {
    let class = catalog.hierarchy.class(class);
    let sensors = match &class.subject {
        Subject::Signal(signal) => catalog.providers_of(signal),
        Subject::Pattern(..) => &[],
    };
    sensors.iter().map(|provider| provider.service).chain(class.services.iter().copied())
}

/// What the running requests of a class take from other classes, and by which service.
fn drawn_on(catalog: &Catalog, class: NodeIndex) -> BTreeSet<(NodeIndex, ServiceId)> {
    let (mut found, services) = (BTreeSet::new(), &catalog.hierarchy.class(class).services);
    for circuit in services.iter().filter_map(|id| catalog.entry(*id).circuit.as_ref()) {
        visit_members(circuit, &mut |leaf| match leaf {
            Circuit::Condition(_, feeds) => {
                found.extend((feeds.iter()).filter_map(|feed| {
                    Some((catalog.hierarchy.class_of_signal(&feed.signal)?, feed.service))
                }))
            }
            Circuit::Member(member) => {
                let pattern = catalog.entry(member.service).pattern.as_ref();
                let part = pattern.and_then(|pattern| catalog.hierarchy.class_of_pattern(pattern));
                found.extend(part.filter(|part| *part != class).map(|part| (part, member.service)));
            }
            Circuit::Operation(_) => {}
        });
    }
    found
}

fn stack(catalog: &Catalog, class: NodeIndex, is_hit: bool, is_member: impl Fn(ServiceId) -> bool) -> Stack {
    let own = catalog.hierarchy.class(class);
    let (is_signal, text) = match &own.subject {
        Subject::Signal(signal) => (true, signal.to_string()),
        Subject::Pattern(pattern, _) => (false, pattern.to_string()),
    };
    // A sensor may be a member for another of its signals.
    let feeds = |id| own.wholes.iter().any(|whole| drawn_on(catalog, *whole).contains(&(class, id)));
    let in_use = |id| catalog.entry(id).circuit.is_some() || (is_member(id) && (!is_signal || feeds(id)));
    let mut services: Vec<_> = deliverers(catalog, class).map(|id| (id, in_use(id))).collect();
    services.sort_by_key(|(id, in_use)| (!in_use, catalog.summaries[id.index()].rank, *id));
    services.dedup();
    let (parts, wholes) =
        (catalog.hierarchy.children(class).count(), catalog.hierarchy.parents(class).count());
    Stack { shape: own.shape, is_signal, text, is_hit, services, parts, wholes }
}

fn links(catalog: &Catalog, whole: NodeIndex, shown: &BTreeSet<NodeIndex>) -> Vec<Link> {
    let used: BTreeSet<_> = drawn_on(catalog, whole).into_iter().map(|(part, _)| part).collect();
    let direct: BTreeSet<_> = catalog.hierarchy.children(whole).collect();
    let link = |part: &NodeIndex| Link {
        whole: catalog.hierarchy.class(whole).shape,
        part: catalog.hierarchy.class(*part).shape,
        in_use: used.contains(part),
        is_direct: direct.contains(part),
    };
    used.union(&direct).filter(|part| shown.contains(part)).map(link).collect()
}

/// Unlike [`Circuit::visit_leaves`], it does not look into a reused request.
fn visit_members(circuit: &Circuit, visitor: &mut impl FnMut(&Circuit)) {
    match circuit {
        Circuit::Operation(operation) => {
            operation.operands.iter().for_each(|o| visit_members(&o.pattern, visitor))
        }
        leaf => visitor(leaf),
    }
}
