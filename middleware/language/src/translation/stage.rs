//! Generates the queries of `engine sparql`, and detects what cannot be translated.
//!
//! A stage's windows are one graph. An entry has its window as `el:operand`, its number as `el:arrival`,
//! `el:startMillis`, `el:millis` and `sosa:hasSimpleResult`. `el:clock` has the instant as its `el:millis`.

use eventloom_model::{
    Aggregate, Condition, Duration, Expr, Feature, Function, Name, Operation, Operator, Pattern, Role, Stage,
    Window,
};

use super::expression::{Kind, Typed, fits, truth, value};
use super::filter;
use super::form::operands_at;
use super::sparql::{PREFIXES, Sparql, block, extreme, subselect};

const CLOCK: &str = "el:clock el:millis ?now .";
/// The maximum number of events under one `where`.
const MOST_EVENTS: usize = 6;

/// What cannot be translated, and why not.
pub type Obstacle = (String, &'static str);

/// The first part of an expression that no other language has a translation of.
pub fn native_only(expr: &Expr) -> Option<Obstacle> {
    let of_node = |node: &Expr| match (node, node.window()) {
        (Expr::Weighted(_) | Expr::Silent(_) | Expr::During(_), _) => {
            Some("a query sees readings, and not the time between them")
        }
        (Expr::Call(..), _) => Some("only the operators and `abs` are translated"),
        (Expr::Aggregate(one), _) if one.function > Function::Correlation => {
            Some("this aggregate is not translated")
        }
        (_, Some(Window::Calendar(period) | Window::SinceStartOf(period)))
            if period.as_duration().is_none() =>
        {
            Some("a query's windows count from the epoch in UTC")
        }
        _ => None,
    };
    let mut found = None;
    expr.visit(&mut |node| {
        found = found.take().or_else(|| of_node(node).map(|why| (format!("`{node}`"), why)))
    });
    let several = || (format!("`{expr}`"), "it reads the current values of several signals");
    found.or_else(|| expr.reads_current_values().then(several))
}

pub fn condition_obstacle(condition: &Condition) -> Option<Obstacle> {
    let of_term = |term: &Expr| {
        let why = match term {
            _ if term.own_signals().iter().any(|signal| matches!(signal.feature, Feature::Stream(_))) => {
                "it reads a stream of matches; write a continuous query on that stream"
            }
            Expr::Aggregate(Aggregate { function, .. }) if function.is_paired() => {
                "a SPARQL aggregate takes one value, and not a pair"
            }
            Expr::Aggregate(Aggregate { window: Window::Since(_), .. }) => {
                "its window would grow without end"
            }
            _ => return None,
        };
        Some((format!("`{term}`"), why))
    };
    let too_deep = || (!fits(&condition.expr)).then(|| ("this condition".into(), "it is nested too deep"));
    native_only(&condition.expr)
        .or_else(|| condition.expr.terms().into_iter().find_map(of_term))
        .or_else(too_deep)
}

/// Why an operator cannot be translated, ignoring its operands.
pub fn operation_obstacle(operation: &Operation<Pattern>) -> Option<Obstacle> {
    let filter = operation.filter.as_ref()?;
    let why = match fits(filter) {
        false => "it is nested too deep",
        true if events(operation) > MOST_EVENTS => "its query would join more than 6 events at once",
        true => return native_only(filter),
    };
    Some(("this operator's `where`".into(), why))
}

/// The most that one of its matches has, once the canonical form has flattened it.
fn events(operation: &Operation<Pattern>) -> usize {
    let is_ordered = |operator| matches!(operator, Operator::Seq | Operator::Repeat(_));
    let each = operation.present().map(|operand| match operand {
        Pattern::Operation(inner) if inner.filter.is_none() => {
            let flattens =
                is_ordered(inner.operator) == is_ordered(operation.operator) || inner.operands.len() == 1;
            if flattens { events(inner) } else { 1 }
        }
        _ => 1,
    });
    match operation.operator {
        Operator::Any | Operator::AtLeast(_) => operation.needed(),
        Operator::Repeat(count) => each.sum::<usize>() * count as usize,
        Operator::All | Operator::Seq => each.sum(),
    }
}

/// The SPARQL for a stage. An aggregate that it lacks is called `el:` and its name.
pub fn stage_query(stage: &Stage) -> String {
    let query = match stage {
        Stage::Test { condition, .. } => test(condition),
        Stage::Quorum { needed, operands, within } => quorum(*needed, *operands, *within),
        Stage::Join { operands, needed, ordered, within, filter } => {
            join(operands, *needed, *ordered, *within, *filter)
        }
        Stage::Absence { duration, within } => absence(*duration, *within),
    };
    format!("{PREFIXES}\n{query}")
}

fn fitting(start: &str, within: Option<Duration>) -> String {
    within.map(|window| format!("FILTER(?now - {start} <= {})", window.0)).unwrap_or_default()
}

fn test(condition: &Condition) -> String {
    let terms = condition.expr.terms();
    let bindings = terms.iter().enumerate().map(|(n, term)| {
        let reading = format!("?reading{n} el:operand {n} ; sosa:hasSimpleResult");
        let lines = match term {
            Expr::Aggregate(Aggregate { function, window, .. }) => {
                let (aggregate, least) = match function {
                    Function::Count => ("xsd:double(COUNT(?value))".to_owned(), 0),
                    Function::Min | Function::Max => {
                        (format!("{}(?value)", function.name().to_uppercase()), 1)
                    }
                    _ => (format!("el:{}(?value)", function.name()), 1),
                };
                let least = if let Window::Last(count) = window { *count } else { least };
                let having = format!("HAVING(COUNT(?value) >= {least})");
                vec![subselect(
                    format!("({aggregate} AS ?term{n})"),
                    &[format!("{reading} ?value .")],
                    &having,
                )]
            }
            Expr::Prev(_, back) => {
                let (all, having) = (
                    format!("?any el:operand {n} ; el:arrival ?number ."),
                    format!("HAVING(COUNT(?number) > {back})"),
                );
                let oldest = subselect(format!("(MIN(?number) AS ?oldest{n})"), &[all], &having);
                vec![oldest, format!("{reading} ?term{n} ; el:arrival ?oldest{n} .")]
            }
            _ => return format!("{reading} ?term{n} ."),
        };
        block("OPTIONAL", &lines, "")
    });
    let term = |term: &Expr| {
        let number = terms.iter().position(|known| *known == term).unwrap_or_default();
        Typed::new(
            format!("?term{number}"),
            if matches!(term, Expr::Aggregate(_)) { Kind::Number } else { Kind::Any },
        )
    };
    let mut lines: Vec<_> = bindings.collect();
    lines.push(format!("FILTER({})", truth::<Sparql>(&condition.expr, &term)));
    let label = condition
        .label
        .as_ref()
        .map(|label| format!("({} AS ?label)", value::<Sparql>(&label.term, &term).text));
    block(&format!("SELECT {} WHERE", label.as_deref().unwrap_or("?label")), &lines, "")
}

/// A match starts no later than the best event that ends now, and than the best event of the last operand that
/// it needs. Each operand then gives its latest event from there on.
fn quorum(needed: usize, operands: usize, within: Option<Duration>) -> String {
    let by_operand = format!("GROUP BY ?own ORDER BY DESC(?reached) OFFSET {} LIMIT 1", needed - 1);
    let bounds = [
        subselect(
            "(MAX(?from) AS ?reached)",
            &["?event el:operand ?own ; el:startMillis ?from .".into()],
            &by_operand,
        ),
        subselect(
            "?now (MAX(?from) AS ?fresh)",
            &[CLOCK.into(), "?event el:millis ?now ; el:startMillis ?from .".into()],
            "GROUP BY ?now",
        ),
        "BIND(IF(?reached < ?fresh, ?reached, ?fresh) AS ?start)".into(),
        fitting("?start", within),
    ];
    let serving = [
        subselect("?start", &bounds, ""),
        "?event el:operand ?operand ; el:startMillis ?from ; el:arrival ?number .".into(),
        "FILTER(?from >= ?start)".into(),
    ];
    let latest = subselect("?start ?operand (MAX(?number) AS ?chosen)", &serving, "GROUP BY ?start ?operand");
    if needed == operands {
        return block("SELECT ?start ?chosen WHERE", &[latest], "");
    }
    // One event must end now, and the newest does. The rest are those of the last operands.
    let lines = [latest, subselect("(MAX(?number) AS ?newest)", &serving, "")];
    let order = format!("ORDER BY DESC(IF(?chosen = ?newest, 1, 0)) DESC(?operand) LIMIT {needed}");
    block("SELECT ?start ?chosen WHERE", &lines, &order)
}

fn join(
    operands: &[(Role, Option<&Name>)],
    needed: usize,
    ordered: bool,
    within: Option<Duration>,
    filter: Option<&Expr>,
) -> String {
    let ports: Vec<usize> = (0..operands.len()).filter(|port| operands[*port].0 == Role::Present).collect();
    let labels: Vec<_> = ports.iter().map(|port| operands[*port].1).collect();
    let each = |name: &str| (0..needed).map(|at| format!("?{name}{at}")).collect::<Vec<_>>();
    let (mut lines, mut rank) = (vec![CLOCK.to_owned()], Vec::new());
    for at in 0..needed {
        let (first, last) = operands_at(at, needed, ports.len()).into_inner();
        let operand = if first == last { ports[at].to_string() } else { format!("?operand{at}") };
        let mut event = vec![format!(
            "?event{at} el:operand {operand} ; el:startMillis ?start{at} ; el:millis ?end{at} ; el:arrival ?number{at} ."
        )];
        event.extend(filter.map(|_| format!("OPTIONAL {{ ?event{at} sosa:hasSimpleResult ?label{at} }}")));
        rank.push(format!("DESC(?end{at})"));
        if first < last {
            event.push(format!("FILTER({operand} >= {first} && {operand} <= {last})"));
            lines.extend(at.checked_sub(1).map(|before| format!("FILTER(?operand{before} < {operand})")));
            rank.push(format!("DESC({operand})"));
        }
        lines.push(block("", &event, ""));
        if let Some(before) = at.checked_sub(1).filter(|_| ordered) {
            lines.push(format!("FILTER(?end{before} < ?start{at})"));
            lines.extend((ports[before] + 1..ports[at]).map(|no| {
                let between = format!("FILTER(?end{before} < ?time && ?time < ?start{at})");
                format!("FILTER NOT EXISTS {{ ?blocker el:operand {no} ; el:millis ?time {between} }}")
            }));
        }
    }
    lines.push(format!(
        "BIND({} AS ?start)",
        if ordered { "?start0".into() } else { extreme(&each("start"), "<=") }
    ));
    lines.push(format!("FILTER({} = ?now)", extreme(&each("end"), ">=")));
    lines.push(fitting("?start", within));
    lines.extend(filter.map(|filter| {
        let (operand, label) =
            (|at| format!("?operand{at}"), |at, _: &Name| Typed::new(format!("?label{at}"), Kind::Any));
        format!("FILTER({})", filter::test::<Sparql>(filter, &labels, needed, operand, label))
    }));
    rank.reverse();
    let head = format!("SELECT ?start {} WHERE", each("number").join(" "));
    block(&head, &lines, &format!("ORDER BY DESC(?start) {} LIMIT 1", rank.join(" ")))
}

fn absence(duration: Duration, within: Option<Duration>) -> String {
    let lines = [
        CLOCK.into(),
        "?event el:operand 0 ; el:startMillis ?start ; el:millis ?end ; el:arrival ?number .".into(),
        subselect(
            "(MAX(?arrival) AS ?blocked)",
            &["?blocker el:operand 1 ; el:arrival ?arrival .".into()],
            "",
        ),
        format!("FILTER(?end + {} = ?now && ?number > COALESCE(?blocked, 0))", duration.0),
        fitting("?start", within),
    ];
    block("SELECT ?number WHERE", &lines, "ORDER BY DESC(?number) LIMIT 1")
}
