//! Evaluating the static part of a query once.
//!
//! Among the patterns of a join, those that no window can match are grouped by the variables that
//! they share. Each group's solutions become a table, and the group becomes a look-up in that table,
//! so the evaluator can start from a window and fetch just the rows that it joins with. Groups that
//! share nothing are never multiplied out. A static sub-select becomes `VALUES`.

use std::rc::Rc;

use oxigraph::model::{BlankNode, NamedNode, Term, Variable};
use rustc_hash::FxHashSet;
use spareval::QueryResults;
use spargebra::Query;
use spargebra::algebra::{GraphPattern, PropertyPathExpression};
use spargebra::term::{NamedNodePattern, TermPattern, TriplePattern};

use super::dialect::can_say;
use super::nodes::{Atom, LIFTED, Node, Nodes};
use super::scene::{Scene, WINDOWS, column};
use crate::terms::EL;

/// The maximum size of a table. A part with more solutions stays as it is, and is looked up in the graphs.
const MOST_ROWS: usize = 100_000;
/// The maximum size of a `VALUES` block, which is copied for each window.
const MOST_VALUES: usize = 2_000;

pub struct Hoister<'a> {
    /// With no windows.
    pub scene: Scene<'a>,
    /// Whether some window is part of the default graph.
    pub is_mixed: bool,
    /// The whole query, for its base.
    pub frame: &'a Query,
    pub tables: Vec<Nodes>,
}

fn join(parts: impl IntoIterator<Item = GraphPattern>) -> GraphPattern {
    let both = |left, right| GraphPattern::Join { left: Box::new(left), right: Box::new(right) };
    parts.into_iter().reduce(both).unwrap_or_default()
}

/// Into single triple patterns and paths, and whatever else is joined with them.
fn split(pattern: GraphPattern, atoms: &mut Vec<GraphPattern>, others: &mut Vec<GraphPattern>) {
    match pattern {
        GraphPattern::Join { left, right } => {
            [left, right].into_iter().for_each(|side| split(*side, atoms, others))
        }
        GraphPattern::Bgp { patterns } => {
            atoms.extend(patterns.into_iter().map(|one| GraphPattern::Bgp { patterns: vec![one] }));
        }
        path @ GraphPattern::Path { .. } => atoms.push(path),
        other => others.push(other),
    }
}

/// The variables and blank nodes of a single pattern.
fn unknowns(atom: &GraphPattern) -> Vec<TermPattern> {
    let terms = match atom {
        GraphPattern::Path { subject, object, .. } => vec![subject.clone(), object.clone()],
        GraphPattern::Bgp { patterns } => (patterns.iter().cloned())
            .flat_map(|triple| [triple.subject, triple.predicate.into(), triple.object])
            .collect(),
        _ => Vec::new(),
    };
    terms
        .into_iter()
        .filter(|term| matches!(term, TermPattern::Variable(_) | TermPattern::BlankNode(_)))
        .collect()
}

/// A blank node gets a name that no query can give a variable.
fn variable(term: &TermPattern) -> Option<Variable> {
    match term {
        TermPattern::Variable(variable) => Some(variable.clone()),
        TermPattern::BlankNode(node) => Some(Variable::new_unchecked(format!(":{}", node.as_str()))),
        _ => None,
    }
}

fn with_variables(mut atom: GraphPattern) -> GraphPattern {
    let ends = match &mut atom {
        GraphPattern::Path { subject, object, .. } => vec![subject, object],
        GraphPattern::Bgp { patterns } => {
            patterns.iter_mut().flat_map(|t| [&mut t.subject, &mut t.object]).collect()
        }
        _ => Vec::new(),
    };
    ends.into_iter().for_each(|end| *end = variable(end).map_or_else(|| end.clone(), Into::into));
    atom
}

fn avoids_windows(path: &PropertyPathExpression) -> bool {
    use PropertyPathExpression as P;
    match path {
        P::NamedNode(predicate) => !can_say(predicate.as_ref(), None),
        P::NegatedPropertySet(_) => false,
        P::Reverse(inner) | P::ZeroOrMore(inner) | P::OneOrMore(inner) | P::ZeroOrOne(inner) => {
            avoids_windows(inner)
        }
        P::Sequence(left, right) | P::Alternative(left, right) => {
            avoids_windows(left) && avoids_windows(right)
        }
    }
}

/// `described` are the unknowns that stand for something in the loaded graphs, and so for no observation.
fn is_static(atom: &GraphPattern, described: &FxHashSet<TermPattern>) -> bool {
    let GraphPattern::Bgp { patterns } = atom else {
        // With both ends open, a path of no length would match every node of a window.
        return matches!(atom, GraphPattern::Path { path, .. } if avoids_windows(path) && unknowns(atom).len() < 2);
    };
    patterns.iter().all(|TriplePattern { subject, predicate, object }| {
        let class = if let TermPattern::NamedNode(class) = object { Some(class) } else { None };
        described.contains(subject)
            || matches!(subject, TermPattern::NamedNode(iri) if !iri.as_str().starts_with(LIFTED))
            || matches!(predicate, NamedNodePattern::NamedNode(iri) if !can_say(iri.as_ref(), class))
    })
}

impl Hoister<'_> {
    /// True if nothing in the pattern can depend on a window.
    pub fn hoist(&mut self, pattern: &mut GraphPattern) -> bool {
        use GraphPattern as P;
        match pattern {
            P::Bgp { .. } | P::Path { .. } | P::Join { .. } => self.hoist_join(pattern),
            P::Values { .. } => true,
            P::Graph { .. } | P::Service { .. } => false,
            // The right side sees the left side's variables.
            P::Lateral { left, .. } => self.hoist(left) & false,
            P::LeftJoin { left, right, .. } | P::Union { left, right } | P::Minus { left, right } => {
                self.hoist(left) & self.hoist(right)
            }
            P::Filter { inner, .. }
            | P::Extend { inner, .. }
            | P::OrderBy { inner, .. }
            | P::Group { inner, .. } => self.hoist(inner),
            P::Project { inner, .. }
            | P::Distinct { inner }
            | P::Reduced { inner }
            | P::Slice { inner, .. } => {
                let is_static = self.hoist(inner);
                if let Some(values) = is_static.then(|| self.values(pattern)).flatten() {
                    *pattern = values;
                }
                is_static
            }
        }
    }

    fn hoist_join(&mut self, pattern: &mut GraphPattern) -> bool {
        let (mut open, mut others, mut fixed) = (Vec::new(), Vec::new(), Vec::new());
        split(std::mem::take(pattern), &mut open, &mut others);
        let mut described = FxHashSet::default();
        while let Some(place) = open.iter().position(|atom| !self.is_mixed || is_static(atom, &described)) {
            described.extend(unknowns(&open[place]));
            fixed.push(open.remove(place));
        }
        let is_static = others.iter_mut().fold(open.is_empty(), |all, other| self.hoist(other) & all);
        // The windows' patterns come first, so that the evaluator begins with them where it sees no difference.
        let mut parts: Vec<_> = self.confined(open).into_iter().chain(others).collect();
        while !fixed.is_empty() {
            let (mut group, mut columns) = (Vec::new(), Vec::new());
            let joins =
                |atom: &GraphPattern, columns: &[_]| unknowns(atom).iter().any(|own| columns.contains(own));
            while let Some(place) = fixed.iter().position(|atom| group.is_empty() || joins(atom, &columns)) {
                for own in unknowns(&fixed[place]) {
                    columns.extend((!columns.contains(&own)).then_some(own));
                }
                group.push(fixed.remove(place));
            }
            // The look-ups of a single triple pattern are remembered as it is.
            let is_worth = !matches!(group[..], [GraphPattern::Bgp { .. }]) && !columns.is_empty();
            let table = is_worth.then(|| self.table(&group, &columns)).flatten();
            parts.push(table.unwrap_or_else(|| join(group)));
        }
        *pattern = join(parts);
        is_static
    }

    /// A subject with a pattern that the loaded graphs cannot match must be in a window, so its patterns are restricted
    /// to the windows.
    fn confined(&self, atoms: Vec<GraphPattern>) -> Vec<GraphPattern> {
        let subject = |atom: &GraphPattern| match atom {
            GraphPattern::Bgp { patterns } => Some(patterns[0].subject.clone()),
            _ => None,
        };
        let is_unmatched = |atom: &&GraphPattern| {
            // One with no constant would read every graph whole.
            unknowns(atom).len() < 3 && self.solutions((*atom).clone(), &[], 0).is_some()
        };
        let triples = atoms.iter().filter(|atom| subject(atom).is_some());
        let lifted: FxHashSet<_> = triples.filter(is_unmatched).map(subject).collect();
        let confine = |atom: GraphPattern| {
            if lifted.contains(&subject(&atom)) {
                GraphPattern::Graph { name: NamedNode::new_unchecked(WINDOWS).into(), inner: Box::new(atom) }
            } else {
                atom
            }
        };
        atoms.into_iter().map(confine).collect()
    }

    /// A pattern's solutions. None if there are more than `most`.
    fn solutions(
        &self,
        pattern: GraphPattern,
        columns: &[Variable],
        most: usize,
    ) -> Option<Vec<Vec<Option<Term>>>> {
        let query = Query::Select { dataset: None, pattern, base_iri: self.frame.base_iri().cloned() };
        let (evaluator, scene) =
            (self.scene.limiter.evaluator(), Scene { tables: &self.tables, ..self.scene });
        let QueryResults::Solutions(solutions) = evaluator.prepare(&query).execute(scene).ok()? else {
            return None;
        };
        let row =
            |solution: spareval::QuerySolution| columns.iter().map(|c| solution.get(c).cloned()).collect();
        let rows: Vec<_> =
            solutions.take(most + 1).map(|solution| solution.ok().map(row)).collect::<Option<_>>()?;
        (rows.len() <= most).then_some(rows)
    }

    fn table(&mut self, group: &[GraphPattern], columns: &[TermPattern]) -> Option<GraphPattern> {
        let variables: Vec<_> = columns.iter().filter_map(variable).collect();
        let rows = self.solutions(join(group.iter().cloned().map(with_variables)), &variables, MOST_ROWS)?;
        let (number, mut table) = (self.tables.len(), Nodes::default());
        let predicates: Vec<_> = (0..columns.len()).map(|place| Atom::new(column(number, place))).collect();
        for (place, row) in rows.into_iter().enumerate() {
            let cell =
                |(predicate, term): (&Atom, Option<Term>)| Some((predicate.clone(), self.scene.keep(term?)));
            let says = predicates.iter().zip(row).filter_map(cell).collect();
            table.add(Rc::new(Node { subject: Atom::iri(format!("{EL}row:{place}")), says }));
        }
        self.tables.push(table);
        let row = BlankNode::new_unchecked(format!(":row{number}"));
        let cell = |(place, object): (usize, &TermPattern)| TriplePattern {
            subject: row.clone().into(),
            predicate: column(number, place).into(),
            object: object.clone(),
        };
        Some(GraphPattern::Bgp { patterns: columns.iter().enumerate().map(cell).collect() })
    }

    /// `NOW()` is not defined for this evaluator, so a sub-select that calls it stays.
    fn values(&self, select: &GraphPattern) -> Option<GraphPattern> {
        let mut variables = Vec::new();
        select.on_in_scope_variable(|own| variables.extend((!variables.contains(own)).then(|| own.clone())));
        // An EXISTS may look into a window.
        let select = Some(select).filter(|select| !select.to_string().contains("EXISTS"))?;
        let ground = |term: Option<Term>| term.map_or(Some(None), |term| term.try_into().ok().map(Some));
        let rows = self.solutions(select.clone(), &variables, MOST_VALUES)?.into_iter();
        let bindings = rows.map(|row| row.into_iter().map(ground).collect()).collect::<Option<_>>()?;
        Some(GraphPattern::Values { variables, bindings })
    }
}
