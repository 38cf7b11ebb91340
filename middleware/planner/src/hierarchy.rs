//! The reusability hierarchy: classes of equivalent patterns, with signals at the bottom.
//!
//! An edge says "can be built from". Each class also lists *all* its parts and wholes, and an edge is
//! there exactly where no longer path leads to the part. So the graph depends only on which classes exist,
//! and not on the order in which they came and went.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{
    Condition, Expr, Feature, Name, Operand, Operation, Operator, Pattern, ServiceId, Shape, Signal,
};
use petgraph::Direction;
use petgraph::stable_graph::{NodeIndex, StableDiGraph};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::outline::Outline;
use crate::reuse::placements;

#[derive(Default)]
pub struct Hierarchy {
    graph: StableDiGraph<Class, ()>,
    /// Not a hash map, which would grow in one long step.
    classes: BTreeMap<Shape, NodeIndex>,
    /// By condition, the classes that hold it. A whole holds every condition of its part.
    holding: BTreeMap<Shape, SmallVec<[Posting; 1]>>,
    /// The same, but each class under one of its conditions only.
    led_by: BTreeMap<Shape, SmallVec<[Posting; 1]>>,
}

/// A class, with a bit set for each of its conditions. The bits rule out most classes unseen.
type Posting = (Bits, NodeIndex);
type Bits = [u64; 4];

pub(crate) struct Class {
    pub shape: Shape,
    pub subject: Subject,
    /// The complex services that deliver it.
    pub services: Vec<ServiceId>,
    parts: Vec<NodeIndex>,
    pub wholes: Vec<NodeIndex>,
}

pub(crate) enum Subject {
    Signal(Signal),
    Pattern(Pattern, Outline),
}

fn bits(atoms: &[Shape]) -> Bits {
    let mut bits = Bits::default();
    atoms.iter().for_each(|atom| bits[(atom.0 >> 6) as usize % 4] |= 1 << (atom.0 % 64));
    bits
}

#[inline]
fn is_within(few: &Bits, many: &Bits) -> bool {
    few.iter().zip(many).fold(0, |extra, (few, many)| extra | (few & !many)) == 0
}

fn signal_shape(property: &Name, feature: &Feature) -> Shape {
    Shape::of(&("signal", property, feature))
}

/// Two patterns can serve each other, if one shrinks to the other under a narrow window. Edges lead only
/// to smaller patterns, or to wider ones of the same size, so that there is no cycle.
fn height(outline: &Outline) -> (usize, i128, Shape) {
    let width: i128 = outline.nodes.iter().map(|node| i128::from(node.span.0)).sum();
    (outline.nodes.len(), -width, outline.root().shape)
}

/// Keeps only the labels that a `where` reads, and sorts the operands that labels had kept in order.
fn without_labels(pattern: &Pattern, filter: Option<&Expr>) -> Pattern {
    let operation = match pattern {
        Pattern::Operation(operation) => operation,
        Pattern::Condition(condition) => {
            let label = condition.label.clone().filter(|_| filter.is_some_and(|f| f.reads(condition)));
            return Pattern::Condition(Condition { label, ..condition.clone() });
        }
    };
    let Operation { operator, operands, within, filter } = operation;
    let mut operands: Vec<_> = (operands.iter())
        .map(|o| Operand { role: o.role, pattern: without_labels(&o.pattern, filter.as_ref()) })
        .collect();
    if *operator != Operator::Seq && filter.is_none() {
        operands.sort();
    }
    Pattern::Operation(Operation { operator: *operator, operands, within: *within, filter: filter.clone() })
}

impl Hierarchy {
    pub(crate) fn insert(&mut self, service: ServiceId, pattern: &Pattern) {
        let shape = pattern.shape();
        if let Some(class) = self.classes.get(&shape) {
            return self.graph[*class].services.push(service);
        }
        // The services of a class differ in their labels, and the first to come must not decide its edges.
        let pattern = &without_labels(pattern, None);
        let mut outline = Outline::new(pattern);
        outline.nodes.iter_mut().for_each(|node| node.labelled = false);
        let atoms = outline.atoms();
        let serves = |part: (&Pattern, &Outline), whole: &Outline| {
            height(part.1) < height(whole) && !placements(part.0, part.1, whole).is_empty()
        };
        let mut parts: Vec<NodeIndex> = (self.made_of(&atoms))
            .filter(|class| self.pattern(*class).is_some_and(|part| serves(part, &outline)))
            .collect();
        let rarest = atoms
            .iter()
            .map(|atom| self.holding.get(atom).map_or(&[][..], SmallVec::as_slice))
            .min_by_key(|l| l.len());
        let ours = bits(&atoms);
        let wholes: Vec<NodeIndex> = (rarest.unwrap_or_default().iter())
            .filter(|(theirs, _)| is_within(&ours, theirs))
            .map(|(_, class)| *class)
            .filter(|class| self.pattern(*class).is_some_and(|(_, whole)| serves((pattern, &outline), whole)))
            .collect();
        let signals: BTreeSet<_> = pattern.signals().collect();
        parts.extend(signals.into_iter().map(|signal| self.signal_class(signal)));
        parts.sort();
        parts.dedup();

        let subject = Subject::Pattern(pattern.clone(), outline);
        let class = self.graph.add_node(Class { shape, subject, services: vec![service], parts, wholes });
        self.classes.insert(shape, class);
        atoms.iter().for_each(|atom| self.holding.entry(*atom).or_default().push((ours, class)));
        let leader = atoms.iter().min_by_key(|atom| self.led_by.get(atom).map_or(0, SmallVec::len));
        self.led_by.entry(*leader.expect("a pattern has a condition")).or_default().push((ours, class));
        self.link(class);
    }

    fn signal_class(&mut self, signal: &Signal) -> NodeIndex {
        let shape = signal_shape(&signal.property, &signal.feature);
        *self.classes.entry(shape).or_insert_with(|| {
            let subject = Subject::Signal(Signal { unit: None, ..signal.clone() });
            self.graph.add_node(Class {
                shape,
                subject,
                services: Vec::new(),
                parts: Vec::new(),
                wholes: Vec::new(),
            })
        })
    }

    fn link(&mut self, class: NodeIndex) {
        let (parts, wholes) = (self.graph[class].parts.clone(), self.graph[class].wholes.clone());
        for &part in &parts {
            self.graph[part].wholes.push(class);
        }
        let mut below = self.connect(class);
        below.extend(parts);
        for &whole in &wholes {
            let theirs = &mut self.graph[whole].parts;
            theirs.insert(theirs.partition_point(|part| *part < class), class);
        }
        let (above, is_above) = self.with_all_above(&wholes);
        for (position, whole) in above.into_iter().enumerate() {
            let bypassing = self.graph.neighbors(whole).filter(|part| below.contains(part));
            for part in bypassing.collect::<Vec<_>>() {
                self.graph.find_edge(whole, part).map(|edge| self.graph.remove_edge(edge));
            }
            if position < wholes.len() && !self.graph.neighbors(whole).any(|part| is_above.contains(&part)) {
                self.graph.add_edge(whole, class, ());
            }
        }
    }

    /// These classes and then all that are built on them, as a list and as a set.
    fn with_all_above(&self, classes: &[NodeIndex]) -> (Vec<NodeIndex>, FxHashSet<NodeIndex>) {
        let (mut found, mut seen) = (classes.to_vec(), FxHashSet::from_iter(classes.iter().copied()));
        let mut next = 0;
        while let Some(&class) = found.get(next) {
            found.extend(self.parents(class).filter(|whole| seen.insert(*whole)));
            next += 1;
        }
        (found, seen)
    }

    /// Adds the missing edges from a class to the parts that have nothing between. Gives all that lies
    /// below its parts: a part's part need not serve the whole.
    fn connect(&mut self, class: NodeIndex) -> FxHashSet<NodeIndex> {
        let parts = &self.graph[class].parts;
        let (mut below, mut rest) = (FxHashSet::default(), parts.clone());
        while let Some(part) = rest.pop() {
            let fresh = self.graph[part].parts.iter().filter(|deeper| below.insert(**deeper));
            rest.extend(fresh.filter(|deeper| parts.binary_search(deeper).is_err()));
        }
        let direct: Vec<_> = parts.iter().filter(|part| !below.contains(part)).copied().collect();
        direct.into_iter().for_each(|part| _ = self.graph.update_edge(class, part, ()));
        below
    }

    pub(crate) fn remove(&mut self, service: ServiceId, pattern: &Pattern) {
        let Some(&class) = self.classes.get(&pattern.shape()) else { return };
        self.graph[class].services.retain(|other| *other != service);
        if !self.graph[class].services.is_empty() {
            return;
        }
        let (above, _) = self.with_all_above(&self.graph[class].wholes);
        let gone = self.discard(class);
        for atom in Outline::new(pattern).atoms() {
            for index in [&mut self.holding, &mut self.led_by] {
                let Some(postings) = index.get_mut(&atom) else { continue };
                postings.retain(|(_, other)| *other != class);
                if postings.is_empty() {
                    index.remove(&atom);
                }
            }
        }
        for part in gone.parts {
            self.graph[part].wholes.retain(|whole| *whole != class);
            if self.graph[part].wholes.is_empty() && self.pattern(part).is_none() {
                self.discard(part);
            }
        }
        gone.wholes.iter().for_each(|whole| self.graph[*whole].parts.retain(|part| *part != class));
        above.into_iter().for_each(|whole| _ = self.connect(whole));
    }

    fn discard(&mut self, class: NodeIndex) -> Class {
        let gone = self.graph.remove_node(class).expect("the class is in the graph");
        self.classes.remove(&gone.shape);
        gone
    }

    /// The classes that may have no condition but these.
    pub(crate) fn made_of<'a>(&'a self, atoms: &'a [Shape]) -> impl Iterator<Item = NodeIndex> + 'a {
        let ours = bits(atoms);
        let postings = atoms.iter().filter_map(|atom| self.led_by.get(atom)).flatten();
        postings.filter(move |(theirs, _)| is_within(theirs, &ours)).map(|(_, class)| *class)
    }

    pub(crate) fn class(&self, class: NodeIndex) -> &Class {
        &self.graph[class]
    }

    pub(crate) fn pattern(&self, class: NodeIndex) -> Option<(&Pattern, &Outline)> {
        match &self.graph[class].subject {
            Subject::Pattern(pattern, outline) => Some((pattern, outline)),
            Subject::Signal(_) => None,
        }
    }

    pub(crate) fn class_of_signal(&self, signal: &Signal) -> Option<NodeIndex> {
        self.classes.get(&signal_shape(&signal.property, &signal.feature)).copied()
    }

    pub(crate) fn class_of_pattern(&self, pattern: &Pattern) -> Option<NodeIndex> {
        self.classes.get(&pattern.shape()).copied()
    }

    /// All classes, sorted.
    pub(crate) fn classes(&self) -> impl Iterator<Item = NodeIndex> + '_ {
        self.graph.node_indices()
    }

    /// The classes just below this one.
    pub(crate) fn children(&self, class: NodeIndex) -> impl Iterator<Item = NodeIndex> + '_ {
        self.graph.neighbors(class)
    }

    /// The classes just above this one.
    pub(crate) fn parents(&self, class: NodeIndex) -> impl Iterator<Item = NodeIndex> + '_ {
        self.graph.neighbors_directed(class, Direction::Incoming)
    }

    /// The complex services that are built on a signal.
    pub(crate) fn services_above(
        &self,
        property: &Name,
        feature: &Name,
    ) -> impl Iterator<Item = ServiceId> + '_ {
        let class = self.classes.get(&signal_shape(property, &Feature::Named(feature.clone())));
        let wholes = class.into_iter().flat_map(|class| &self.graph[*class].wholes);
        wholes.flat_map(|whole| self.graph[*whole].services.iter().copied())
    }

    /// Every class with its complex services and the classes that it is directly built from, sorted.
    /// A class goes by its signal or, without labels, by its pattern.
    pub fn listing(&self) -> Vec<(String, Vec<ServiceId>, Vec<String>)> {
        let text = |class: NodeIndex| match &self.graph[class].subject {
            Subject::Signal(signal) => format!("signal {signal}"),
            Subject::Pattern(pattern, _) => pattern.to_string(),
        };
        let describe = |class| {
            let parts: BTreeSet<_> = self.graph.neighbors(class).map(text).collect();
            (text(class), self.graph[class].services.clone(), parts.into_iter().collect())
        };
        let mut listing: Vec<_> = self.graph.node_indices().map(describe).collect();
        listing.sort();
        listing
    }
}
