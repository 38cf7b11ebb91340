//! Evaluates the stages of `engine sparql`. Their windows are read as triples in place, without copying.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;

use eventloom_language::stage_query;
use eventloom_model::{Entry, Function, Stage, StageQuery, Timestamp, Value};
use oxigraph::model::{BlankNode, Literal, NamedNode, Term};
use spareval::{
    AggregateFunctionAccumulator, ExpressionTerm, InternalQuad, QueryEvaluator, QueryResults,
    QueryableDataset,
};
use spargebra::SparqlParser;

use crate::terms::EL;

const PROPERTIES: [(Property, &str); 5] = [
    (Property::Operand, "urn:eventloom:operand"),
    (Property::Arrival, "urn:eventloom:arrival"),
    (Property::Start, "urn:eventloom:startMillis"),
    (Property::End, "urn:eventloom:millis"),
    (Property::Result, "http://www.w3.org/ns/sosa/hasSimpleResult"),
];
const CLOCK: &str = "urn:eventloom:clock";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Property {
    Operand,
    Arrival,
    Start,
    End,
    Result,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Node {
    Clock,
    /// Its window, and its place there.
    Entry(usize, usize),
    Property(Property),
    Integer(i64),
    /// By its bits.
    Double(u64),
    Other(Rc<ExpressionTerm>),
}

#[derive(Clone, Copy)]
struct Windows<'a> {
    now: Timestamp,
    entries: &'a [VecDeque<Entry>],
}

struct Summary {
    numbers: Vec<f64>,
    function: Function,
    summarise: fn(Function, &[f64]) -> f64,
}

pub fn prepare(stage: &Stage) -> StageQuery {
    let (mut parser, mut evaluator) = (SparqlParser::new(), QueryEvaluator::new());
    if let Stage::Test { summarise, .. } = *stage {
        for (name, function) in Function::ALL {
            let iri = NamedNode::new_unchecked(format!("{EL}{name}"));
            parser = parser.with_custom_aggregate_function(iri.clone());
            let summary = move || Box::new(Summary { numbers: Vec::new(), function, summarise }) as _;
            evaluator = evaluator.with_custom_aggregate_function(iri, summary);
        }
    }
    let query = parser.parse_query(&stage_query(stage)).map_err(|error| error.to_string());
    Box::new(move |now, entries| {
        let results = evaluator.prepare(query.as_ref()?).execute(Windows { now, entries });
        let QueryResults::Solutions(rows) = results.map_err(|error| error.to_string())? else {
            unreachable!("a stage's query selects")
        };
        let values = |row: spareval::QuerySolution| row.values().iter().cloned().map(value).collect();
        rows.map(|row| row.map(values).map_err(|error| error.to_string())).collect()
    })
}

fn value(term: Option<Term>) -> Value {
    match term.map(ExpressionTerm::from) {
        Some(ExpressionTerm::DoubleLiteral(number)) => Value::number(number.into()),
        Some(ExpressionTerm::IntegerLiteral(number)) => Value::number(i64::from(number) as f64),
        Some(ExpressionTerm::BooleanLiteral(truth)) => Value::Bool(truth.into()),
        Some(ExpressionTerm::StringLiteral(text)) => Value::text(text),
        _ => Value::Unknown,
    }
}

impl AggregateFunctionAccumulator for Summary {
    fn accumulate(&mut self, element: Term) {
        self.numbers.extend(value(Some(element)).as_number());
    }

    fn finish(&mut self) -> Option<Term> {
        Some((self.summarise)(self.function, &self.numbers))
            .filter(|n| n.is_finite())
            .map(|n| Literal::from(n).into())
    }
}

impl Windows<'_> {
    fn object(self, subject: &Node, property: Property) -> Option<Node> {
        let (window, entry) = match subject {
            Node::Entry(window, at) => (*window, &self.entries[*window][*at]),
            _ => {
                return (*subject == Node::Clock && property == Property::End)
                    .then_some(Node::Integer(self.now.0));
            }
        };
        Some(match (property, &entry.value) {
            (Property::Operand, _) => Node::Integer(window as i64),
            (Property::Arrival, _) => Node::Integer(entry.number as i64),
            (Property::Start, _) => Node::Integer(entry.start.0),
            (Property::End, _) => Node::Integer(entry.end.0),
            (Property::Result, Value::Unknown) => return None,
            (Property::Result, Value::Number(number)) => Node::Double(number.0.to_bits()),
            (Property::Result, Value::Bool(truth)) => Node::Other(ExpressionTerm::from(*truth).into()),
            (Property::Result, Value::Text(text)) => {
                Node::Other(ExpressionTerm::StringLiteral(text.to_string()).into())
            }
        })
    }
}

impl<'a> QueryableDataset<'a> for Windows<'a> {
    type InternalTerm = Node;
    type Error = Infallible;

    /// Every pattern in a stage's query names its predicate, and none names a graph.
    fn internal_quads_for_pattern(
        &self,
        subject: Option<&Node>,
        predicate: Option<&Node>,
        object: Option<&Node>,
        _: Option<Option<&Node>>,
    ) -> impl Iterator<Item = Result<InternalQuad<Node>, Infallible>> + use<'a> {
        let property = if let Some(Node::Property(property)) = predicate { Some(*property) } else { None };
        let (windows, wanted) = (*self, object.cloned());
        let scanned = match (subject, property, object) {
            (Some(_), ..) => 0..0,
            (None, Some(Property::Operand), Some(Node::Integer(window))) => {
                *window as usize..*window as usize + 1
            }
            _ => 0..self.entries.len(),
        };
        let entries = scanned.flat_map(move |window| {
            (0..windows.entries[window].len()).map(move |at| Node::Entry(window, at))
        });
        entries.chain([subject.cloned().unwrap_or(Node::Clock)]).filter_map(move |subject| {
            let object = windows
                .object(&subject, property?)
                .filter(|found| wanted.as_ref().is_none_or(|w| w == found))?;
            Some(Ok(InternalQuad { subject, predicate: Node::Property(property?), object, graph_name: None }))
        })
    }

    fn internalize_term(&self, term: Term) -> Result<Node, Infallible> {
        self.internalize_expression_term(term.into())
    }

    fn externalize_term(&self, node: Node) -> Result<Term, Infallible> {
        self.externalize_expression_term(node).map(Term::from)
    }

    fn internalize_expression_term(&self, term: ExpressionTerm) -> Result<Node, Infallible> {
        let known = match &term {
            ExpressionTerm::IntegerLiteral(number) => Some(Node::Integer((*number).into())),
            ExpressionTerm::DoubleLiteral(number) => Some(Node::Double(f64::from(*number).to_bits())),
            ExpressionTerm::NamedNode(iri) if iri.as_str() == CLOCK => Some(Node::Clock),
            ExpressionTerm::NamedNode(iri) => PROPERTIES
                .iter()
                .find(|(_, own)| *own == iri.as_str())
                .map(|(property, _)| Node::Property(*property)),
            _ => None,
        };
        Ok(known.unwrap_or_else(|| Node::Other(term.into())))
    }

    fn externalize_expression_term(&self, node: Node) -> Result<ExpressionTerm, Infallible> {
        let named = |iri: &str| ExpressionTerm::NamedNode(NamedNode::new_unchecked(iri));
        Ok(match node {
            Node::Clock => named(CLOCK),
            Node::Entry(window, at) => ExpressionTerm::BlankNode(BlankNode::new_from_unique_id(
                self.entries[window][at].number.into(),
            )),
            Node::Property(property) => named(PROPERTIES[property as usize].1),
            Node::Integer(number) => ExpressionTerm::IntegerLiteral(number.into()),
            Node::Double(bits) => ExpressionTerm::DoubleLiteral(f64::from_bits(bits).into()),
            Node::Other(term) => Rc::unwrap_or_clone(term),
        })
    }
}
