//! The units in a condition: which signals and numbers each applies to.
//!
//! A comparison has the first unit that is written in it, and comparisons that read one signal share theirs.

use std::ops::Range;

use eventloom_model::{Binary, Conversion, Expr, Function, Signal, Unary, Unit, Weighting};

use crate::cursor::{Cursor, Parsed};

const ONE_UNIT: &str = "use one unit throughout the condition";
const LEAVE_OUT: &str = "leave it out: each signal keeps its own unit";

/// A number that was written with a unit.
struct Quantity {
    number: f64,
    unit: Unit,
    span: Range<usize>,
}

/// Those of one condition. Until it is [settled](Self::settle), a label stands in for each.
#[derive(Default)]
pub struct Quantities(Vec<Quantity>);

impl Quantities {
    pub fn add(&mut self, number: f64, unit: Unit, span: Range<usize>) -> Expr {
        self.0.push(Quantity { number, unit, span });
        Expr::Label((self.0.len() - 1).to_string().into())
    }

    fn get(&self, node: &Expr) -> Option<&Quantity> {
        if let Expr::Label(place) = node { self.0.get(place.parse::<usize>().ok()?) } else { None }
    }

    fn within<'a>(&self, clauses: impl IntoIterator<Item = &'a Expr>) -> Vec<&Quantity> {
        let mut found = Vec::new();
        clauses.into_iter().for_each(|clause| clause.visit(&mut |node| found.extend(self.get(node))));
        found
    }

    /// Converts the numbers, and gives the signals their units.
    pub fn settle(&self, cursor: &Cursor, expr: &mut Expr) -> Parsed<()> {
        let Some(first) = self.0.first() else { return Ok(()) };
        let mut outcome = Ok(());
        expr.visit_mut(&mut |node| {
            if node.derives_a_unit() && outcome.is_ok() {
                outcome =
                    node.operands_mut().into_iter().try_for_each(|inner| self.settle_groups(cursor, inner));
            }
        });
        outcome?;
        // Aggregates of one kind of signal, such as two speeds, have one unit however they are joined.
        let is_uniform = !expr.reads_current_values()
            && !expr.has(Expr::derives_a_unit)
            && self.0.iter().all(|other| other.unit.conversion_to(&first.unit).is_some());
        if is_uniform { self.settle_group(cursor, vec![expr]) } else { self.settle_groups(cursor, expr) }
    }

    fn settle_groups(&self, cursor: &Cursor, expr: &mut Expr) -> Parsed<()> {
        expr.clauses_by_signal().into_iter().try_for_each(|group| self.settle_group(cursor, group))
    }

    fn settle_group(&self, cursor: &Cursor, clauses: Vec<&mut Expr>) -> Parsed<()> {
        let written = self.within(clauses.iter().map(|clause| &**clause));
        let Some(first) = written.first() else { return Ok(()) };
        let has = |passes: &dyn Fn(&Expr) -> bool| clauses.iter().any(|clause| clause.has(passes));
        let fixed = clauses.iter().flat_map(|clause| clause.terms()).find_map(fixed_unit);
        let unit = fixed.unwrap_or_else(|| first.unit.clone());
        check(cursor, &written, &unit, has)?;
        for clause in clauses {
            let mut outcome = Ok(());
            clause.visit_terms_mut(&mut |node| match self.get(node).map(|one| one.in_unit(cursor, &unit)) {
                Some(Ok(number)) => *node = Expr::number(number),
                Some(Err(error)) if outcome.is_ok() => outcome = Err(error),
                _ => {}
            });
            outcome?;
            impose(clause, &unit)
                .map_err(|(cause, remedy)| cursor.refuse_span(first.span.clone(), cause, remedy))?;
        }
        Ok(())
    }
}

impl Quantity {
    fn conversion(&self, target: &Unit) -> Option<Conversion> {
        // Beside a time, `m` is the minute that it is in every duration.
        let is_minute = self.unit.code() == "m" && target.code() == "s";
        if is_minute { Unit::new("min").conversion_to(target) } else { self.unit.conversion_to(target) }
    }

    fn in_unit(&self, cursor: &Cursor, target: &Unit) -> Parsed<f64> {
        let refuse = |cause, remedy| cursor.refuse_span(self.span.clone(), cause, remedy);
        let written = cursor.text(self.span.clone());
        let conversion = self.conversion(target).ok_or_else(|| {
            refuse(
                format!("{written} cannot be converted to {target}, the unit of this comparison"),
                ONE_UNIT,
            )
        })?;
        let number = Some(conversion.apply(self.number)).filter(|number| number.is_finite());
        number.ok_or_else(|| refuse(format!("this is too large in {target}"), "numbers go up to 1e308"))
    }
}

/// That of a term whose value has one unit, whatever it reads.
fn fixed_unit(term: &Expr) -> Option<Unit> {
    match term {
        Expr::Weighted(one) if one.function == Weighting::Duration => Some(Unit::new("s")),
        Expr::Weighted(one) if one.function == Weighting::Coverage => Some(Unit::new("1")),
        _ => None,
    }
}

/// Refuses what one unit cannot be applied to. `has` looks through the clauses.
fn check(
    cursor: &Cursor,
    written: &[&Quantity],
    unit: &Unit,
    has: impl Fn(&dyn Fn(&Expr) -> bool) -> bool,
) -> Parsed<()> {
    let has_function = |passes: fn(Function) -> bool| {
        has(&|node| matches!(node, Expr::Aggregate(aggregate) if passes(aggregate.function)))
    };
    let refuse = |at: &Quantity, cause: &str, remedy| Err(cursor.refuse_span(at.span.clone(), cause, remedy));
    if has_function(Function::is_paired) {
        return refuse(written[0], "a condition with `cov` or `corr` takes no unit", LEAVE_OUT);
    }
    let is_product = |node: &Expr| matches!(node, Expr::Binary(Binary::Multiply | Binary::Divide, a, b) if !a.signals().is_empty() && !b.signals().is_empty());
    if has(&|node| is_product(node) && node.reads_current_values()) {
        return refuse(written[0], "a product or a ratio of signals takes no unit", LEAVE_OUT);
    }
    // A rise of 9 °F is one of 5 °C, and a level of 9 °F is -12.8 °C. A variance is in squared units.
    let calculates = has(&|node| match node {
        Expr::Binary(operator, ..) => !operator.is_test(),
        Expr::Unary(operator, _) => *operator != Unary::Not,
        _ => false,
    });
    let may_be_difference =
        calculates || has_function(|f| matches!(f, Function::Stddev | Function::Sum | Function::Increase));
    let is_squared = has_function(|function| function == Function::Variance);
    let is_doubtful = |conversion: Conversion| {
        (may_be_difference && conversion.apply(0.0) != 0.0) || (is_squared && !conversion.is_none())
    };
    match written.iter().rfind(|one| one.conversion(unit).is_some_and(is_doubtful)) {
        Some(doubtful) => refuse(
            doubtful,
            &format!(
                "this may be an absolute value, a difference or a square, and each converts to {unit} differently"
            ),
            ONE_UNIT,
        ),
        None => Ok(()),
    }
}

/// Makes every term of an expression yield its value in `unit`. Fails with a cause and a remedy.
fn impose(expr: &mut Expr, unit: &Unit) -> Result<(), (String, &'static str)> {
    let set = |signals: &mut [Signal], unit: Option<&Unit>| {
        signals.iter_mut().for_each(|one| one.unit = unit.cloned())
    };
    match expr {
        Expr::Weighted(one) if one.function == Weighting::Integral => {
            let remedy = "write one such as kWh, J or m3, or none for the signal's own unit times seconds";
            let (rate, conversion) =
                unit.as_integral().ok_or((format!("an integral cannot be in {unit}"), remedy))?;
            one.result = Some(Box::new((unit.clone(), conversion)));
            impose(&mut one.operand, &rate)
        }
        Expr::Aggregate(one) if one.function == Function::Rate => {
            let remedy = "write one such as L/min, kW or /h, or none for the signal's own unit per second";
            let (amount, conversion) =
                unit.as_rate().ok_or((format!("a rate cannot be in {unit}"), remedy))?;
            one.result = Some(Box::new((unit.clone(), conversion)));
            set(&mut one.signals, amount.as_ref());
            Ok(())
        }
        _ if expr.derives_a_unit() => Ok(()),
        _ => {
            set(expr.own_signals_mut(), Some(unit));
            expr.operands_mut().into_iter().try_for_each(|operand| impose(operand, unit))
        }
    }
}
