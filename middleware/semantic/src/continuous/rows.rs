//! Solutions as rows of values.

use eventloom_model::{Name, Row, Value, fingerprint};
use oxigraph::model::vocab::xsd;
use oxigraph::model::{BlankNode, Term};
use rustc_hash::{FxHashMap, FxHashSet};
use spareval::{ExpressionTerm, QuerySolution};
use spargebra::term::{TermPattern, TriplePattern};

use crate::sparql::limiter::{COPY_BYTES, Limiter, size};

/// Makes each distinct triple of a `CONSTRUCT` a row. The evaluator would name blank nodes at random.
pub struct Builder<'a> {
    template: &'a [TriplePattern],
    names: [Name; 3],
    given: FxHashSet<u64>,
    /// How often each solution has come.
    solutions: FxHashMap<String, usize>,
}

impl<'a> Builder<'a> {
    pub fn new(template: &'a [TriplePattern]) -> Self {
        let names = ["subject", "predicate", "object"].map(Name::from);
        Self { template, names, given: FxHashSet::default(), solutions: FxHashMap::default() }
    }

    pub fn build(&mut self, limiter: &Limiter, solution: &QuerySolution, rows: &mut Vec<Row>) {
        let ends = || self.template.iter().flat_map(|triple| [&triple.subject, &triple.object]);
        let bound =
            |end: &TermPattern| if let TermPattern::Variable(v) = end { solution.get(v) } else { None };
        let key: String = ends().filter_map(bound).map(Term::to_string).collect();
        limiter.charge(key.len());
        let repeat = *self.solutions.entry(key.clone()).and_modify(|count| *count += 1).or_default();
        let term = |end: &TermPattern| match end {
            TermPattern::NamedNode(iri) => Some(iri.clone().into()),
            TermPattern::Literal(literal) => Some(literal.clone().into()),
            TermPattern::BlankNode(_) => {
                let seed = format!("{key} {repeat} {}", ends().position(|other| other == end)?);
                Some(BlankNode::new_from_unique_id(fingerprint(seed.as_bytes())).into())
            }
            _ => bound(end).cloned(),
        };
        for triple in self.template {
            let terms = [&triple.subject, &triple.predicate.clone().into(), &triple.object].map(term);
            if let [Some(subject), Some(predicate @ Term::NamedNode(_)), Some(object)] = &terms
                && !subject.is_literal()
            {
                let row = row(limiter, self.names.iter().zip([subject, predicate, object]));
                rows.extend(self.given.insert(row.fingerprint).then_some(row));
            }
        }
    }
}

pub fn row<'a>(limiter: &Limiter, bound: impl Iterator<Item = (&'a Name, &'a Term)>) -> Row {
    let (mut spelled, mut values) = (Vec::new(), Vec::new());
    for (name, term) in bound {
        limiter.charge(COPY_BYTES + size(term));
        let parts = match term {
            Term::NamedNode(iri) => ["<", iri.as_str(), ""],
            Term::BlankNode(node) => ["_", node.as_str(), ""],
            Term::Literal(literal) => {
                [literal.datatype().as_str(), literal.value(), literal.language().unwrap_or("")]
            }
        };
        // No UTF-8 holds that byte.
        [&**name].iter().chain(&parts).for_each(|part| spelled.extend(part.bytes().chain([0xff])));
        values.push((name.clone(), value(term)));
    }
    Row { fingerprint: fingerprint(&spelled) as u64, values: values.into() }
}

/// An integer that no float holds exactly stays text.
fn value(term: &Term) -> Value {
    let literal = match term {
        Term::NamedNode(iri) => return Value::text(iri.as_str()),
        Term::BlankNode(node) => return Value::text(node.to_string()),
        Term::Literal(literal) if literal.datatype() == xsd::STRING => return Value::text(literal.value()),
        Term::Literal(literal) => literal,
    };
    match ExpressionTerm::from(term.clone()) {
        ExpressionTerm::BooleanLiteral(truth) => Value::Bool(truth.into()),
        ExpressionTerm::IntegerLiteral(whole) if i64::from(whole).unsigned_abs() <= 1 << 53 => {
            Value::number(i64::from(whole) as f64)
        }
        ExpressionTerm::DoubleLiteral(_)
        | ExpressionTerm::FloatLiteral(_)
        | ExpressionTerm::DecimalLiteral(_) => literal.value().parse().map_or(Value::Unknown, Value::number),
        _ => Value::text(literal.value()),
    }
}
