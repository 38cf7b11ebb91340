//! Patterns and requests as text in the request language. What is written here parses back.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use crate::{
    Aggregate, Binary, Condition, EngineKind, Expr, Feature, Function, Operation, Operator, Pattern, Place,
    Point, Request, Role, Selection, Signal, Strategy, Unary, Unit, Value, Window, is_iri,
};

/// Bare where the language allows it, else as an `<IRI>` or in quotes.
fn name(text: &str, bare: bool) -> impl Display {
    fmt::from_fn(move |f| {
        if bare {
            f.write_str(text)
        } else if is_iri(text) && !text.contains(|c: char| c.is_whitespace() || "<>\"".contains(c)) {
            write!(f, "<{text}>")
        } else {
            write!(f, "{}", quoted(text))
        }
    })
}

/// In quotes, as the request language reads it back.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// A property, class or label.
fn word(text: &str) -> impl Display {
    let bare = text.starts_with(char::is_alphabetic) && text.chars().all(|c| c.is_alphanumeric() || c == '_');
    name(text, bare)
}

/// A property or a class, as a request writes it.
pub fn written_term(name: &str) -> String {
    word(name).to_string()
}

/// A feature or a request.
fn handle(text: &str) -> impl Display {
    name(text, !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c)))
}

fn list<T: Display>(items: impl Iterator<Item = T>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Display for Point {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {})", self.latitude, self.longitude)
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.start)?;
        self.end.map_or(Ok(()), |end| write!(f, " to {end}"))
    }
}

/// Writes each test with a space before it.
impl Display for Selection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(class) = &self.class {
            write!(f, " in {}", word(class))?;
        }
        if let Some(area) = &self.area {
            write!(f, " within {} m of {}", area.metres, list(area.path.iter()))?;
            if area.either_way {
                f.write_str(" either way")?;
            }
        }
        self.matching.as_ref().map_or(Ok(()), |pattern| write!(f, " matching {{{pattern}}}"))
    }
}

impl Display for Feature {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(feature) => write!(f, "{}", handle(feature)),
            Self::Variable(variable) => write!(f, "${variable}"),
            Self::At { place, metres: None } => write!(f, "{place}"),
            Self::At { place, metres: Some(metres) } => write!(f, "nearest({place}, {metres} m)"),
            Self::Among(selection) => write!(f, "[each{selection}]"),
            Self::Stream(service) | Self::Fixed { service, .. } | Self::Matches { service, .. } => {
                write!(f, "stream({})", handle(service))
            }
        }
    }
}

/// Omits the unit, which a condition shows on its thresholds.
impl Display for Signal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", word(&self.property), self.feature)
    }
}

impl Display for Window {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sliding(length) => write!(f, "over {length}"),
            Self::Last(count) => write!(f, "over {count}"),
            Self::Since(time) => write!(f, "since \"{time}\""),
            Self::SinceStartOf(period) => write!(f, "since start of {period}"),
            Self::Hopping { length, step } if length == step => write!(f, "per {length}"),
            Self::Hopping { length, step } => write!(f, "over {length} every {step}"),
            Self::Calendar(period) => write!(f, "per {period}"),
            Self::Blocks(count) => write!(f, "per {count}"),
            Self::Fixed { from, to } => write!(f, "from \"{from}\" to \"{to}\""),
        }
    }
}

impl Display for Aggregate {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let rank =
            if let Function::Percentile(rank) = self.function { format!("{rank}, ") } else { String::new() };
        write!(f, "{}({rank}{} {})", self.function.name(), list(self.signals.iter()), self.window)
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("unknown"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Number(value) => write!(f, "{value}"),
            Self::Text(value) => f.write_str(&quoted(value)),
        }
    }
}

const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const TERM: u8 = 7;

fn symbol_and_precedence(operator: Binary) -> (&'static str, u8) {
    match operator {
        Binary::Or => ("or", 1),
        Binary::And => ("and", 2),
        Binary::Less => ("<", COMPARISON),
        Binary::LessOrEqual => ("<=", COMPARISON),
        Binary::Greater => (">", COMPARISON),
        Binary::GreaterOrEqual => (">=", COMPARISON),
        Binary::Equal => ("==", COMPARISON),
        Binary::NotEqual => ("!=", COMPARISON),
        Binary::Add => ("+", 5),
        Binary::Subtract => ("-", 5),
        Binary::Multiply => ("*", 6),
        Binary::Divide => ("/", 6),
    }
}

/// What the numbers of a part are written with.
#[derive(Clone, Copy)]
enum Units<'a> {
    None,
    /// Each clause has that of its own signals.
    ByClause,
    Suffix(Suffix<'a>),
}

/// A unit, and which numbers it is written after.
#[derive(Clone, Copy)]
struct Suffix<'a> {
    unit: &'a Unit,
    /// Where no number is compared, the others must carry the unit.
    on_all: bool,
}

impl<'a> Units<'a> {
    /// That of a clause's signals, if its numbers are in it.
    fn of(clause: &'a Expr) -> Self {
        let mut units = clause.terms().into_iter().flat_map(|term| {
            if term.derives_a_unit() {
                vec![term.result().map(|(unit, _)| unit)]
            } else {
                term.signals().into_iter().map(|signal| signal.unit.as_ref()).collect()
            }
        });
        let first = units.next().flatten();
        match first.filter(|_| units.all(|other| other == first)) {
            Some(unit) => Self::Suffix(Suffix { unit, on_all: !compares_a_number(clause) }),
            None => Self::None,
        }
    }
}

fn expression<'a>(expr: &'a Expr, at_least: u8, unit: Units<'a>) -> Box<dyn Display + 'a> {
    let unit = if matches!(unit, Units::ByClause) && !expr.is_connective() { Units::of(expr) } else { unit };
    let inner = match unit {
        Units::Suffix(suffix) if !suffix.on_all && !expr.is_test() => Units::None,
        _ => unit,
    };
    Box::new(fmt::from_fn(move |f| match expr {
        Expr::Signal(signal) => write!(f, "{signal}"),
        Expr::Prev(signal, 1) => write!(f, "prev({signal})"),
        Expr::Prev(signal, back) => write!(f, "prev({signal}, {back})"),
        Expr::Aggregate(aggregate) => write!(f, "{aggregate}"),
        Expr::Weighted(one) => {
            let unit = if one.operand.is_test() { Units::ByClause } else { Units::None };
            write!(f, "{}({} {})", one.function.name(), expression(&one.operand, 0, unit), one.window)
        }
        Expr::Silent(signal) => write!(f, "silent({signal})"),
        Expr::During(schedule) => write!(f, "during(\"{schedule}\")"),
        Expr::Call(function, arguments) => {
            write!(f, "{}({})", function.name(), list(arguments.iter().map(|one| expression(one, 0, inner))))
        }
        Expr::Label(label) => f.write_str(label),
        Expr::Query(query) => {
            let streams = query.signals.iter().map(|signal| match &signal.feature {
                Feature::Stream(_) | Feature::Fixed { .. } | Feature::Matches { .. } => {
                    signal.feature.to_string()
                }
                _ => signal.to_string(),
            });
            write!(f, "SPARQL on {}", list(streams.collect::<BTreeSet<_>>().iter()))
        }
        Expr::Constant(value) => match (value, unit) {
            (Value::Number(_), Units::Suffix(Suffix { unit, on_all }))
                if on_all || at_least == COMPARISON + 1 =>
            {
                write!(f, "{value} {unit}")
            }
            _ => write!(f, "{value}"),
        },
        Expr::Unary(Unary::Abs, operand) => write!(f, "abs({})", expression(operand, 0, inner)),
        Expr::Unary(Unary::Negate, operand) => write!(f, "-({})", expression(operand, 0, inner)),
        Expr::Unary(Unary::Not, operand) if at_least <= NOT => {
            write!(f, "not {}", expression(operand, TERM, unit))
        }
        Expr::Binary(operator, left, right) if at_least <= symbol_and_precedence(*operator).1 => {
            let (symbol, level) = symbol_and_precedence(*operator);
            let left = expression(left, level + u8::from(level == COMPARISON), inner);
            write!(f, "{left} {symbol} {}", expression(right, level + 1, inner))
        }
        _ => write!(f, "({})", expression(expr, 0, unit)),
    }))
}

fn compares_a_number(expr: &Expr) -> bool {
    match expr {
        Expr::Unary(Unary::Not, operand) => compares_a_number(operand),
        Expr::Binary(operator, left, right) if operator.is_test() => [left, right].iter().any(|side| {
            let is_number = matches!(***side, Expr::Constant(Value::Number(_)));
            (is_number && symbol_and_precedence(*operator).1 == COMPARISON) || compares_a_number(side)
        }),
        _ => false,
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        expression(self, 0, Units::None).fmt(f)
    }
}

impl Display for Condition {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let unit = Some(Units::of(&self.expr)).filter(|_| !self.expr.reads_current_values());
        let unit = unit.filter(|unit| !matches!(unit, Units::None)).unwrap_or(Units::ByClause);
        write!(f, "{}", expression(&self.expr, 0, unit))?;
        if let Some(hold) = self.hold {
            write!(f, " for {hold}")?;
        }
        self.label.as_ref().map_or(Ok(()), |label| write!(f, " as {}", label.name))
    }
}

impl<P> Operation<P> {
    /// The operator with `operands` between its brackets, and its clauses.
    pub fn around(&self, operands: &str) -> String {
        let head = match self.operator {
            Operator::All => "all(".to_owned(),
            Operator::Any => "any(".to_owned(),
            Operator::Seq => "seq(".to_owned(),
            Operator::AtLeast(count) => format!("atleast({count}, "),
            Operator::Repeat(count) => format!("repeat({count}, "),
        };
        let within = self.within.map(|window| format!(" within {window}")).unwrap_or_default();
        let filter = self.filter.as_ref().map(|filter| format!(" where {filter}")).unwrap_or_default();
        format!("{head}{operands}){within}{filter}")
    }
}

impl Role {
    pub fn around(self, operand: impl Display) -> String {
        match self {
            Self::Present => operand.to_string(),
            Self::Absent => format!("no {operand}"),
            Self::AbsentFor(duration) => format!("no {operand} for {duration}"),
        }
    }
}

fn without_zone(pattern: &Pattern) -> String {
    match pattern {
        Pattern::Condition(condition) => condition.to_string(),
        Pattern::Operation(operation) => operation
            .around(&list(operation.operands.iter().map(|o| o.role.around(without_zone(&o.pattern))))),
    }
}

impl Display for Pattern {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&without_zone(self))?;
        self.zone().map_or(Ok(()), |zone| write!(f, " zone {}", quoted(zone.name())))
    }
}

impl Display for Request {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(written) = &self.written {
            return f.write_str(written);
        }
        write!(f, "detect {}", handle(&self.name))?;
        if let Some(each) = &self.each {
            write!(f, " for each ${}{}", each.variable, each.selection)?;
        }
        write!(f, ":\n  {}", without_zone(&self.pattern))?;
        if let Some(zone) = self.patterns().find_map(Pattern::zone) {
            write!(f, "\n  zone {}", quoted(zone.name()))?;
        }
        if !self.bounds.is_empty() {
            write!(f, "\n  require {}", list(self.bounds.iter()))?;
        }
        let weighed = self.weights.iter().filter(|(_, weight)| **weight > 0.0);
        let weights = list(weighed.map(|(metric, weight)| format!("{} {weight}", metric.name())));
        if !weights.is_empty() {
            write!(f, "\n  prefer {weights}")?;
        }
        if self.strategy != Strategy::default() {
            write!(f, "\n  adapt {}", self.strategy.name())?;
        }
        if let Some(combine) = self.combine {
            write!(f, "\n  combine {}", combine.name())?;
        }
        if let Some(margin) = self.margin {
            write!(f, "\n  improve by {}%", (margin * 1e11).round() / 1e9)?;
        }
        if self.engine != EngineKind::default() {
            write!(f, "\n  engine {}", self.engine.name())?;
        }
        if let Some(wait) = self.wait {
            write!(f, "\n  wait {wait}")?;
        }
        if self.priority != crate::Priority::default() {
            write!(f, "\n  priority {}", self.priority.name())?;
        }
        if let Some(overload) = self.overload {
            write!(f, "\n  overload {overload}")?;
        }
        let crate::Notification { severity, summary, remind } = &self.notification;
        if *severity != crate::Severity::default() {
            write!(f, "\n  severity {}", severity.name())?;
        }
        if let Some(summary) = summary {
            write!(f, "\n  summary {}", quoted(summary))?;
        }
        if let Some(period) = remind {
            write!(f, "\n  remind every {period}")?;
        }
        match &self.clear {
            Some(crate::Clear::After(quiet)) => write!(f, "\n  clear after {quiet}"),
            Some(crate::Clear::When(pattern)) => write!(f, "\n  clear when {}", without_zone(pattern)),
            None => Ok(()),
        }
    }
}
