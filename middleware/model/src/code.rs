//! The evaluator of conditions, filters and formulas, in SQL's three-valued logic.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::{Binary, Builtin, Expr, Unary, Value};

/// Each boolean, and the words that devices send for it.
pub const TRUTH_WORDS: [(&str, [&str; 2]); 2] = [("true", ["on", "yes"]), ("false", ["off", "no"])];

/// Normalises a text for comparison with a boolean: lower case, and `on` as `true`.
pub fn beside_a_truth(text: &str) -> String {
    let lower = text.to_lowercase();
    TRUTH_WORDS.iter().find(|(_, words)| words.contains(&&*lower)).map_or(lower, |(name, _)| name.to_string())
}

/// An expression whose terms are numbered.
#[derive(Clone, Debug, PartialEq)]
pub enum Code {
    Term(usize),
    /// A term that is true or false, and not just true wherever it has a value.
    Test(usize),
    Constant(Value),
    Unary(Unary, Box<Code>),
    Binary(Binary, Box<Code>, Box<Code>),
    /// With as many arguments as the function takes.
    Call(Builtin, Box<[Code]>),
    /// A term against a number: most conditions are just this.
    Threshold(usize, Binary, f64),
}

/// A value that borrows its text, and so needs no dropping.
#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Scalar<'a> {
    Unknown,
    Bool(bool),
    Number(f64),
    Text(&'a Arc<String>),
}

/// Gives an expression the values of its terms, and says what a value of the wrong type means.
pub trait Terms<'a> {
    fn get(&self, term: usize) -> Scalar<'a>;

    /// Coerces a boolean or a text where a number is needed.
    fn as_number(&self, _value: Scalar<'a>) -> Option<f64> {
        None
    }

    /// Coerces a known, non-boolean value where a boolean is needed.
    fn as_truth(&self, _value: Scalar<'a>) -> Option<bool> {
        Some(true)
    }
}

impl<'a, F: Fn(usize) -> Scalar<'a>> Terms<'a> for F {
    #[inline]
    fn get(&self, term: usize) -> Scalar<'a> {
        self(term)
    }
}

impl<'a> Scalar<'a> {
    #[inline]
    pub fn of(value: &'a Value) -> Self {
        match value {
            Value::Unknown => Self::Unknown,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(value) => Self::Number(value.0),
            Value::Text(value) => Self::Text(value),
        }
    }

    #[inline]
    pub fn number(number: f64) -> Self {
        if number.is_finite() { Self::Number(number) } else { Self::Unknown }
    }

    #[inline]
    pub fn truth(truth: Option<bool>) -> Self {
        truth.map_or(Self::Unknown, Self::Bool)
    }

    #[inline]
    pub fn to_value(self) -> Value {
        match self {
            Self::Unknown => Value::Unknown,
            Self::Bool(value) => Value::Bool(value),
            Self::Number(value) => Value::number(value),
            Self::Text(value) => Value::Text(value.clone()),
        }
    }

    #[inline]
    fn test(self, comparison: Binary, other: Self, terms: &impl Terms<'a>) -> Option<bool> {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => a.partial_cmp(&b).map(|order| comparison.passes(order)),
            _ => self.test_mixed(comparison, other, terms),
        }
    }

    /// A word differs from every number, but is neither less nor greater.
    #[inline(never)]
    fn test_mixed(self, comparison: Binary, other: Self, terms: &impl Terms<'a>) -> Option<bool> {
        match (self.compare(other), comparison) {
            (Some(order), _) => Some(comparison.passes(order)),
            _ if matches!((self, other), (Self::Unknown, _) | (_, Self::Unknown)) => None,
            (None, Binary::Equal | Binary::NotEqual) => Some(comparison == Binary::NotEqual),
            (None, _) => {
                let order = self.to_number(terms)?.partial_cmp(&other.to_number(terms)?);
                order.map(|order| comparison.passes(order))
            }
        }
    }

    /// A reading of `7` was a number once it was read, so text that spells a number compares as one.
    fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => a.partial_cmp(&b),
            (Self::Bool(a), Self::Bool(b)) => Some(a.cmp(&b)),
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            (Self::Number(a), Self::Text(b)) => {
                a.partial_cmp(&b.parse().ok().filter(|b: &f64| b.is_finite())?)
            }
            (Self::Bool(a), Self::Text(b)) => Some(a.to_string().cmp(&beside_a_truth(b))),
            (Self::Bool(a), Self::Number(b)) => f64::from(a).partial_cmp(&b),
            (Self::Unknown, _) | (_, Self::Unknown) => None,
            _ => other.compare(self).map(Ordering::reverse),
        }
    }

    #[inline]
    fn to_number(self, terms: &impl Terms<'a>) -> Option<f64> {
        match self {
            Self::Number(number) => Some(number),
            Self::Unknown => None,
            other => terms.as_number(other),
        }
    }
}

impl Code {
    /// Compiles an expression. `number` assigns each term its index.
    pub fn compile(expr: &Expr, number: &mut dyn FnMut(&Expr) -> usize) -> Self {
        match expr {
            Expr::Constant(value) => Self::Constant(value.clone()),
            Expr::Unary(operator, operand) => {
                Self::Unary(*operator, Box::new(Self::compile(operand, number)))
            }
            Expr::Binary(operator, left, right) => {
                match (Self::compile(left, number), Self::compile(right, number)) {
                    (Self::Term(term), Self::Constant(Value::Number(limit))) if operator.compares() => {
                        Self::Threshold(term, *operator, limit.0)
                    }
                    (left, right) => Self::Binary(*operator, Box::new(left), Box::new(right)),
                }
            }
            Expr::Call(function, arguments) => {
                Self::Call(*function, arguments.iter().map(|one| Self::compile(one, number)).collect())
            }
            term if term.is_test() => Self::Test(number(term)),
            term => Self::Term(number(term)),
        }
    }

    #[inline]
    pub fn holds<'a>(&'a self, terms: &impl Terms<'a>) -> bool {
        match self {
            Self::Threshold(term, comparison, limit) => threshold(*term, *comparison, *limit, terms),
            _ => self.truth(terms),
        }
        .unwrap_or(false)
    }

    pub fn truth<'a>(&'a self, terms: &impl Terms<'a>) -> Option<bool> {
        match self.value(terms) {
            Scalar::Unknown => None,
            Scalar::Bool(truth) if !matches!(self, Self::Term(_)) => Some(truth),
            other => terms.as_truth(other),
        }
    }

    pub fn value<'a>(&'a self, terms: &impl Terms<'a>) -> Scalar<'a> {
        match self {
            Self::Term(term) | Self::Test(term) => terms.get(*term),
            Self::Constant(value) => Scalar::of(value),
            Self::Threshold(term, comparison, limit) => {
                Scalar::truth(threshold(*term, *comparison, *limit, terms))
            }
            Self::Unary(Unary::Not, operand) => Scalar::truth(operand.truth(terms).map(|truth| !truth)),
            Self::Unary(Unary::Abs, operand) => Scalar::number(operand.number(terms).abs()),
            Self::Unary(Unary::Negate, operand) => Scalar::number(-operand.number(terms)),
            Self::Binary(operator, left, right) => match operator {
                Binary::Add => Scalar::number(left.number(terms) + right.number(terms)),
                Binary::Subtract => Scalar::number(left.number(terms) - right.number(terms)),
                Binary::Multiply => Scalar::number(left.number(terms) * right.number(terms)),
                Binary::Divide => Scalar::number(left.number(terms) / right.number(terms)),
                Binary::And | Binary::Or => {
                    let (decisive, left) = (Some(*operator == Binary::Or), left.truth(terms));
                    let right = if left == decisive { decisive } else { right.truth(terms) };
                    Scalar::truth(if right == decisive { decisive } else { left.and(right) })
                }
                _ => Scalar::truth(left.operand(terms).test(*operator, right.operand(terms), terms)),
            },
            Self::Call(function, arguments) => call(*function, arguments, terms),
        }
    }

    /// Evaluates to a number. Unknown is NaN, which propagates through arithmetic.
    #[inline]
    pub fn number<'a>(&'a self, terms: &impl Terms<'a>) -> f64 {
        self.operand(terms).to_number(terms).unwrap_or(f64::NAN)
    }

    /// Its value, with no call for a leaf.
    #[inline(always)]
    fn operand<'a>(&'a self, terms: &impl Terms<'a>) -> Scalar<'a> {
        match self {
            Self::Term(term) => terms.get(*term),
            Self::Constant(value) => Scalar::of(value),
            _ => self.value(terms),
        }
    }
}

#[inline]
fn threshold<'a>(term: usize, comparison: Binary, limit: f64, terms: &impl Terms<'a>) -> Option<bool> {
    terms.get(term).test(comparison, Scalar::Number(limit), terms)
}

#[inline(never)]
fn call<'a>(function: Builtin, arguments: &'a [Code], terms: &impl Terms<'a>) -> Scalar<'a> {
    let number = |place: usize| arguments[place].number(terms);
    // By themselves, `min`, `max` and `powf` can ignore an unknown argument.
    let fold = |join: fn(f64, f64) -> f64| {
        let join = |a: f64, b: f64| if a.is_nan() || b.is_nan() { f64::NAN } else { join(a, b) };
        Scalar::number((1..arguments.len()).fold(number(0), |so_far, place| join(so_far, number(place))))
    };
    match function {
        Builtin::Min => fold(f64::min),
        Builtin::Max => fold(f64::max),
        Builtin::Pow => fold(f64::powf),
        Builtin::Mod => fold(modulo),
        Builtin::Round => Scalar::number(number(0).round()),
        Builtin::Floor => Scalar::number(number(0).floor()),
        Builtin::Sqrt => Scalar::number(number(0).sqrt()),
        Builtin::Ln => Scalar::number(number(0).ln()),
        Builtin::Bit => Scalar::truth(bit(number(0), number(1))),
        Builtin::If => match arguments[0].truth(terms) {
            Some(holds) => arguments[if holds { 1 } else { 2 }].value(terms),
            None => Scalar::Unknown,
        },
    }
}

/// The remainder, with the sign of the divisor, as in a spreadsheet.
fn modulo(dividend: f64, divisor: f64) -> f64 {
    let rest = dividend % divisor;
    rest + if rest != 0.0 && (rest < 0.0) != (divisor < 0.0) { divisor } else { 0.0 }
}

/// Tests a bit of an integer in two's complement. Past 2^53, a float has lost its lowest bits.
fn bit(word: f64, place: f64) -> Option<bool> {
    let is_exact = word.fract() == 0.0 && word.abs() <= 2f64.powi(53);
    (is_exact && place.fract() == 0.0 && (0.0..64.0).contains(&place))
        .then(|| (word as i64 >> place as u32) & 1 == 1)
}
