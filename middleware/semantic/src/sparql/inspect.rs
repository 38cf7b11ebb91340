//! Checks a parsed pattern for work that the limiter could not stop, and wires the limiter into the functions that
//! build long texts.

use eventloom_model::BadInput;
use oxigraph::model::vocab::xsd;
use spargebra::algebra::{
    AggregateExpression, AggregateFunction, Expression, Function, GraphPattern, OrderExpression,
    PropertyPathExpression,
};
use spargebra::term::{NamedNodePattern, TermPattern, TriplePattern};

use super::limiter::{MAX_SEPARATOR, REPLACEMENT, TEXT};
use super::live::is_live_term;
use crate::terms::expand;

/// The rows that `VALUES` and `UNION` may multiply to. Empty rows are not counted by the limiter.
const MAX_ROWS: u64 = 1_000_000;
/// Triple patterns, paths and groups. The time to order joins grows with the cube of this.
const MAX_PATTERNS: usize = 300;
/// Parts of expressions, once `a IN (b, c)` is written out as `a = b || a = c`.
const MAX_TERMS: usize = 50_000;
const MAX_SMALL_REGEX: usize = 256;

#[derive(Default)]
struct Inspection {
    sees_live: bool,
    patterns: usize,
    terms: usize,
}

/// Inspects a pattern and prepares it to run. Returns whether it can match a live figure.
pub fn prepare(pattern: &mut GraphPattern) -> Result<bool, BadInput> {
    let mut inspection = Inspection::default();
    inspection.pattern(pattern)?;
    Ok(inspection.sees_live)
}

fn pass_through(function: &str, argument: &mut Expression) {
    let inner = std::mem::replace(argument, Expression::Coalesce(Vec::new()));
    *argument = Expression::FunctionCall(Function::Custom(expand(function)), vec![inner]);
}

/// The optimiser may swap the operands of a sum, and the evaluator cannot add a time to a duration. So a
/// duration is taken away, negated. True if the result has no parts left to inspect.
fn mend_sum(expression: &mut Expression) -> bool {
    use Expression as E;
    let E::Add(a, b) = expression else { return false };
    let is_duration = |operand: &E| {
        let datatype = match operand {
            E::Literal(literal) => literal.datatype(),
            E::FunctionCall(Function::Custom(cast), _) => cast.as_ref(),
            _ => return false,
        };
        [xsd::DURATION, xsd::DAY_TIME_DURATION, xsd::YEAR_MONTH_DURATION].contains(&datatype)
    };
    let is_simple = |operand: &E| {
        matches!(operand, E::Variable(_))
            || matches!(operand, E::FunctionCall(_, arguments) if arguments.is_empty())
    };
    let less = |time: &E, duration: &E| {
        E::Subtract(Box::new(time.clone()), Box::new(E::UnaryMinus(Box::new(duration.clone()))))
    };
    let is_open = is_simple(a) && is_simple(b);
    *expression = match (&**a, &**b) {
        (time, duration) | (duration, time) if is_duration(duration) => less(time, duration),
        _ if is_open => E::Coalesce(vec![E::Add(a.clone(), b.clone()), less(a, b), less(b, a)]),
        _ => return false,
    };
    is_open
}

/// One search cannot be stopped, and its time is the size of the text times that of the automaton.
fn is_small_regex(regex: &Expression) -> bool {
    matches!(regex, Expression::Literal(text) if text.value().len() <= MAX_SMALL_REGEX && !text.value().contains('{'))
}

impl Inspection {
    /// Returns how many rows it has if each triple pattern has one.
    fn pattern(&mut self, pattern: &mut GraphPattern) -> Result<u64, BadInput> {
        use GraphPattern as P;
        self.patterns += 1;
        let rows = match pattern {
            P::Service { .. } => {
                let remedy = "query that endpoint yourself, and pass its answer in VALUES";
                return Err(BadInput::new("SERVICE is refused: a query never opens a connection", remedy));
            }
            P::Bgp { patterns } => {
                self.patterns += patterns.len();
                self.sees_live |= patterns.iter().any(can_match_live);
                1
            }
            P::Path { path, .. } => {
                self.path(path);
                1
            }
            P::Values { bindings, .. } => bindings.len() as u64,
            P::Union { left, right } => self.pattern(left)? + self.pattern(right)?,
            P::Join { left, right } | P::Lateral { left, right } | P::Minus { left, right } => {
                self.pattern(left)? * self.pattern(right)?
            }
            P::LeftJoin { left, right, expression } => {
                self.pattern(left)? * self.pattern(right)? * self.expressions(expression)?
            }
            P::Filter { inner, expr: expression } | P::Extend { inner, expression, .. } => {
                self.pattern(inner)? * self.expressions([expression])?
            }
            P::OrderBy { inner, expression } => {
                let keys =
                    expression.iter_mut().map(|(OrderExpression::Asc(e) | OrderExpression::Desc(e))| e);
                self.pattern(inner)? * self.expressions(keys)?
            }
            P::Group { inner, aggregates, .. } => {
                let arguments = aggregates.iter_mut().map(|(_, aggregate)| argument(aggregate));
                let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
                self.pattern(inner)? * self.expressions(arguments.into_iter().flatten())?
            }
            P::Graph { inner, .. }
            | P::Project { inner, .. }
            | P::Distinct { inner }
            | P::Reduced { inner }
            | P::Slice { inner, .. } => self.pattern(inner)?,
        };
        if rows > MAX_ROWS {
            let cause = format!("its VALUES and UNION blocks multiply to more than {MAX_ROWS} rows");
            return Err(BadInput::new(cause, "list the wanted combinations in one VALUES block"));
        }
        if self.patterns > MAX_PATTERNS {
            let cause = format!("it has more than {MAX_PATTERNS} patterns and groups");
            return Err(BadInput::new(cause, "put long lists in VALUES, or send it in parts"));
        }
        Ok(rows.max(1))
    }

    fn path(&mut self, path: &PropertyPathExpression) {
        use PropertyPathExpression as P;
        self.patterns += 1;
        match path {
            P::NamedNode(iri) => self.sees_live |= is_live_term(iri) || *iri == expand("rdf:type"),
            P::NegatedPropertySet(_) => self.sees_live = true,
            P::Reverse(inner) | P::ZeroOrMore(inner) | P::OneOrMore(inner) | P::ZeroOrOne(inner) => {
                self.path(inner)
            }
            P::Sequence(left, right) | P::Alternative(left, right) => {
                self.path(left);
                self.path(right);
            }
        }
    }

    /// Returns the most rows that an `EXISTS` among them has.
    fn expressions<'a>(
        &mut self,
        all: impl IntoIterator<Item = &'a mut Expression>,
    ) -> Result<u64, BadInput> {
        use Expression as E;
        let (mut rest, mut rows) = (Vec::from_iter(all), 1);
        while let Some(expression) = rest.pop() {
            self.terms += 1;
            if mend_sum(expression) {
                continue;
            }
            match expression {
                E::NamedNode(_) | E::Literal(_) | E::Variable(_) | E::Bound(_) => {}
                E::Exists(pattern) => rows = rows.max(self.pattern(pattern)?),
                E::UnaryPlus(a) | E::UnaryMinus(a) | E::Not(a) => rest.push(a),
                E::Or(a, b)
                | E::And(a, b)
                | E::Equal(a, b)
                | E::SameTerm(a, b)
                | E::Greater(a, b)
                | E::GreaterOrEqual(a, b)
                | E::Less(a, b)
                | E::LessOrEqual(a, b)
                | E::Add(a, b)
                | E::Subtract(a, b)
                | E::Multiply(a, b)
                | E::Divide(a, b) => rest.extend([&mut **a, b]),
                E::If(a, b, c) => rest.extend([&mut **a, b, c]),
                E::In(a, list) => {
                    let (patterns, terms) = (self.patterns, self.terms);
                    rows = rows.max(self.expressions([&mut **a])?);
                    self.patterns += (self.patterns - patterns) * list.len().saturating_sub(1);
                    self.terms += (self.terms - terms) * list.len().saturating_sub(1);
                    rest.extend(list);
                }
                E::Coalesce(list) => rest.extend(list),
                E::FunctionCall(function, arguments) => {
                    match (function, &mut arguments[..]) {
                        (Function::Concat, texts) => {
                            texts.iter_mut().for_each(|text| pass_through(TEXT, text))
                        }
                        (Function::Replace, [text, _, replacement, ..]) => {
                            pass_through(TEXT, text);
                            pass_through(REPLACEMENT, replacement);
                        }
                        (Function::Regex, [text, regex, ..]) if !is_small_regex(regex) => {
                            pass_through(TEXT, text)
                        }
                        _ => {}
                    }
                    rest.extend(arguments);
                }
            }
            if self.terms > MAX_TERMS || self.patterns > MAX_PATTERNS {
                let cause = "its expressions have too many terms or patterns, with each IN list expanded";
                return Err(BadInput::new(cause, "split it into steps with BIND"));
            }
        }
        Ok(rows)
    }
}

fn argument(aggregate: &mut AggregateExpression) -> Result<Option<&mut Expression>, BadInput> {
    let AggregateExpression::FunctionCall { name, expr, .. } = aggregate else { return Ok(None) };
    if let AggregateFunction::GroupConcat { separator } = name {
        if separator.as_ref().is_some_and(|separator| separator.len() > MAX_SEPARATOR) {
            return Err(BadInput::new(
                format!("a separator is longer than {MAX_SEPARATOR} bytes"),
                "shorten it",
            ));
        }
        pass_through(TEXT, expr);
    }
    Ok(Some(expr))
}

fn can_match_live(pattern: &TriplePattern) -> bool {
    match (&pattern.predicate, &pattern.object) {
        (NamedNodePattern::Variable(_), _) => true,
        (NamedNodePattern::NamedNode(predicate), class) if *predicate == expand("rdf:type") => {
            !matches!(class, TermPattern::NamedNode(class) if !is_live_term(class))
        }
        (NamedNodePattern::NamedNode(predicate), _) => is_live_term(predicate),
    }
}
