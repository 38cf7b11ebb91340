//! Translates expressions to another language, with our three-valued logic and our comparisons of mixed values.
//!
//! Unknown is SQL's null and SPARQL's error. Both spread through operators as ours does.

use std::sync::Arc;

use eventloom_model::{Binary, Expr, TRUTH_WORDS, Unary, Value, beside_a_truth};

/// The maximum nesting depth, since other parsers recurse once for each bracket.
const DEEPEST: usize = 30;
const MOST_TERMS: usize = 5_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Number,
    Truth,
    Text(Arc<String>),
    /// A number, a truth or a text, as it turns out.
    Any,
}

#[derive(Clone, Debug)]
pub struct Typed {
    pub text: String,
    pub kind: Kind,
}

/// The syntax of one language. The functions from `is_number` on take a value of any kind.
pub trait Dialect {
    const AND: &str;
    const OR: &str;
    const DIFFERS: &str;
    const NO_NUMBER: &str;
    const NO_TRUTH: &str;

    fn quote(text: &str) -> String;
    fn not(truth: &str) -> String;
    fn choose(truth: &str, then: &str, otherwise: &str) -> String;
    fn divide(dividend: &str, divisor: &str) -> String;
    /// A number or a truth, as a value of any kind.
    fn widen(value: &str) -> String;
    fn is_number(value: &str) -> String;
    fn is_truth(value: &str) -> String;
    /// True, or else unknown.
    fn is_known(value: &str) -> String;
    /// Unknown for what is no number.
    fn number(value: &str) -> String;
    /// Also of a truth, and of a text that spells a number.
    fn as_number(value: &str) -> String;
    fn as_text(value: &str) -> String;
    fn as_lower_text(value: &str) -> String;

    /// Infinities and NaN are unknown.
    fn finite(number: &str) -> String {
        Self::choose(&format!("ABS({number}) <= {}", double(f64::MAX)), number, Self::NO_NUMBER)
    }
}

/// Both languages take a number with an exponent for a double.
pub fn double(number: f64) -> String {
    let plain = format!("{number}E0");
    let text = if plain.len() <= 22 { plain } else { format!("{number:E}") };
    if number.is_sign_negative() { format!("({text})") } else { text }
}

/// Whether it is small enough to be written out. Divisors and compared tests are written more than once.
pub fn fits(expr: &Expr) -> bool {
    fn measure(expr: &Expr) -> (usize, usize) {
        match expr {
            Expr::Unary(_, operand) => {
                let (depth, terms) = measure(operand);
                (depth + 1, terms.saturating_mul(1 + usize::from(operand.is_test() && !expr.is_test())))
            }
            Expr::Binary(operator, left, right) => {
                let connects = matches!(operator, Binary::And | Binary::Or);
                let side = |side: &Expr, is_right: bool| {
                    let (depth, terms) = measure(side);
                    let continues = connects && matches!(side, Expr::Binary(own, ..) if own == operator);
                    let copies = if side.is_test() && !connects {
                        12
                    } else {
                        1 + usize::from(is_right && *operator == Binary::Divide)
                    };
                    (depth + usize::from(!continues), terms.saturating_mul(copies))
                };
                let (left, right) = (side(left, false), side(right, true));
                (left.0.max(right.0), left.1.saturating_add(right.1))
            }
            _ => (0, 1),
        }
    }
    let (depth, terms) = measure(expr);
    depth <= DEEPEST && terms <= MOST_TERMS
}

/// Gives each signal, `prev`, aggregate and label.
pub type Terms<'a> = &'a dyn Fn(&Expr) -> Typed;

impl Typed {
    pub fn new(text: impl Into<String>, kind: Kind) -> Self {
        Self { text: text.into(), kind }
    }

    pub fn widened<D: Dialect>(&self) -> String {
        if matches!(self.kind, Kind::Number | Kind::Truth) { D::widen(&self.text) } else { self.text.clone() }
    }

    pub fn number<D: Dialect>(&self) -> String {
        match self.kind {
            Kind::Number => self.text.clone(),
            Kind::Any => D::number(&self.text),
            Kind::Truth | Kind::Text(_) => D::NO_NUMBER.into(),
        }
    }
}

/// What is not a test is true wherever it has a value.
pub fn truth<D: Dialect>(expr: &Expr, terms: Terms) -> String {
    let Typed { text, kind } = value::<D>(expr, terms);
    if kind == Kind::Truth { text } else { D::is_known(&text) }
}

pub fn value<D: Dialect>(expr: &Expr, terms: Terms) -> Typed {
    match expr {
        Expr::Constant(Value::Number(number)) => Typed::new(double(number.0), Kind::Number),
        Expr::Constant(Value::Text(text)) => Typed::new(D::quote(text), Kind::Text(text.clone())),
        Expr::Constant(Value::Bool(truth)) => Typed::new(truth.to_string(), Kind::Truth),
        Expr::Constant(Value::Unknown) => Typed::new(D::NO_NUMBER, Kind::Number),
        Expr::Unary(Unary::Not, operand) => Typed::new(D::not(&truth::<D>(operand, terms)), Kind::Truth),
        Expr::Binary(operator @ (Binary::And | Binary::Or), ..) => {
            Typed::new(format!("({})", chain::<D>(*operator, expr, terms)), Kind::Truth)
        }
        Expr::Binary(operator, left, right) if operator.is_test() => Typed::new(
            compare::<D>(*operator, value::<D>(left, terms), value::<D>(right, terms)),
            Kind::Truth,
        ),
        Expr::Unary(..) | Expr::Binary(..) => {
            Typed::new(D::finite(&arithmetic::<D>(expr, terms)), Kind::Number)
        }
        term => terms(term),
    }
}

fn chain<D: Dialect>(by: Binary, expr: &Expr, terms: Terms) -> String {
    match expr {
        Expr::Binary(operator, left, right) if *operator == by => {
            let word = if by == Binary::And { D::AND } else { D::OR };
            format!("{} {word} {}", chain::<D>(by, left, terms), chain::<D>(by, right, terms))
        }
        _ => truth::<D>(expr, terms),
    }
}

/// What has overflowed stays infinite or NaN, unless something is divided by it.
fn arithmetic<D: Dialect>(expr: &Expr, terms: Terms) -> String {
    let inner = |operand| arithmetic::<D>(operand, terms);
    match expr {
        Expr::Unary(Unary::Abs, operand) => format!("ABS({})", inner(operand)),
        Expr::Unary(Unary::Negate, operand) => format!("(-{})", inner(operand)),
        Expr::Binary(Binary::Add, left, right) => format!("({} + {})", inner(left), inner(right)),
        Expr::Binary(Binary::Subtract, left, right) => format!("({} - {})", inner(left), inner(right)),
        Expr::Binary(Binary::Multiply, left, right) => format!("({} * {})", inner(left), inner(right)),
        Expr::Binary(Binary::Divide, left, right) => {
            D::divide(&inner(left), &value::<D>(right, terms).number::<D>())
        }
        _ => value::<D>(expr, terms).number::<D>(),
    }
}

fn spelled_number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// As [`beside_a_truth`].
fn truth_name<D: Dialect>(value: &str) -> String {
    let lower = D::as_lower_text(value);
    TRUTH_WORDS.iter().fold(lower.clone(), |otherwise, (name, words)| {
        D::choose(&format!("{lower} IN ({})", words.map(D::quote).join(", ")), &D::quote(name), &otherwise)
    })
}

/// A word differs from every number, but is neither less nor greater. A truth is 1 or 0 beside a
/// number, and its own name beside a text.
fn compare<D: Dialect>(operator: Binary, left: Typed, right: Typed) -> String {
    let rank = |side: &Typed| match side.kind {
        Kind::Any | Kind::Truth => 0,
        Kind::Number => 1,
        Kind::Text(_) => 2,
    };
    let swapped = rank(&left) > rank(&right);
    let (a, b) = if swapped { (right, left) } else { (left, right) };
    let sign = match operator {
        Binary::Less => "<",
        Binary::LessOrEqual => "<=",
        Binary::Greater => ">",
        Binary::GreaterOrEqual => ">=",
        Binary::Equal => "=",
        _ => D::DIFFERS,
    };
    let test =
        |a: &str, b: &str| if swapped { format!("({b} {sign} {a})") } else { format!("({a} {sign} {b})") };
    let is_equality = matches!(operator, Binary::Equal | Binary::NotEqual);
    let both_known = format!("({} {} {})", D::is_known(&a.text), D::AND, D::is_known(&b.text));
    let unlike = match operator {
        Binary::Equal => D::not(&both_known),
        Binary::NotEqual => both_known,
        _ => D::NO_TRUTH.into(),
    };
    let or_unlike = |test: String| if is_equality { format!("COALESCE({test}, {unlike})") } else { test };
    let with_word = |number: &str, word: &str| {
        spelled_number(word).map_or_else(|| unlike.clone(), |spelled| test(number, &double(spelled)))
    };
    let (x, y) = (a.widened::<D>(), b.widened::<D>());
    match (&a.kind, &b.kind) {
        (Kind::Number, Kind::Number) | (Kind::Text(_), _) => test(&a.text, &b.text),
        (Kind::Number, Kind::Text(word)) => with_word(&a.text, word),
        (_, Kind::Number) => or_unlike(test(&D::as_number(&x), &b.text)),
        (_, Kind::Text(word)) => {
            let (lower, as_texts) = (beside_a_truth(word), test(&D::as_text(&x), &y));
            if is_equality && spelled_number(word).is_none() && lower.parse::<bool>().is_err() {
                return as_texts;
            }
            let as_truths = test(&D::as_text(&x), &D::quote(&lower));
            let no_number = D::choose(&D::is_truth(&x), &as_truths, &as_texts);
            D::choose(&D::is_number(&x), &with_word(&D::as_number(&x), word), &no_number)
        }
        _ => {
            let either = |is: fn(&str) -> String| format!("{} {} {}", is(&x), D::OR, is(&y));
            let by = |form: fn(&str) -> String| test(&form(&x), &form(&y));
            let name = |side: &Typed, value: &str| {
                if side.kind == Kind::Truth { D::as_lower_text(value) } else { truth_name::<D>(value) }
            };
            let no_number =
                D::choose(&either(D::is_truth), &test(&name(&a, &x), &name(&b, &y)), &by(D::as_text));
            D::choose(&either(D::is_number), &or_unlike(by(D::as_number)), &no_number)
        }
    }
}
