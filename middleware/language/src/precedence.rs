//! The operators that conditions, filters and formulas share, parsed by precedence climbing.

use eventloom_model::{Binary, Builtin, Unary};

use crate::cursor::{Cursor, Parsed};
use crate::{limits, quantity};

const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const NEGATION: u8 = 7;

/// With their precedence. A sign comes before any shorter one that it starts with.
const BINARY: [(&str, Binary, u8); 12] = [
    ("or", Binary::Or, 1),
    ("and", Binary::And, 2),
    ("<=", Binary::LessOrEqual, COMPARISON),
    (">=", Binary::GreaterOrEqual, COMPARISON),
    ("<", Binary::Less, COMPARISON),
    (">", Binary::Greater, COMPARISON),
    ("==", Binary::Equal, COMPARISON),
    ("!=", Binary::NotEqual, COMPARISON),
    ("+", Binary::Add, 5),
    ("-", Binary::Subtract, 5),
    ("*", Binary::Multiply, 6),
    ("/", Binary::Divide, 6),
];

/// What differs between the kinds of expression: their terms, and the tree that they give.
pub trait Grammar {
    type Tree;
    /// The remedy for too many operators.
    const TOO_LONG: &str;

    /// How many there have been.
    fn operators(&mut self) -> &mut usize;
    fn apply(operator: Unary, operand: Self::Tree) -> Self::Tree;
    fn join(operator: Binary, left: Self::Tree, right: Self::Tree) -> Self::Tree;
    fn call(function: Builtin, arguments: Vec<Self::Tree>) -> Self::Tree;
    /// Parses a number. The cursor is after its sign, and `start` before it.
    fn number(&mut self, cursor: &mut Cursor, start: usize, sign: f64) -> Parsed<Self::Tree>;
    /// Any other term.
    fn word(&mut self, cursor: &mut Cursor) -> Parsed<Self::Tree>;

    /// Takes operators with a precedence of `at_least` or more.
    fn binary(&mut self, cursor: &mut Cursor, at_least: u8) -> Parsed<Self::Tree> {
        let mut left = self.unary(cursor, at_least)?;
        let mut last_level = 0;
        loop {
            let start = cursor.position();
            if cursor.sees("<>") || cursor.sees("->") {
                return Err(cursor.expected("an operator", "write `!=`"));
            }
            let next = BINARY.into_iter().find(|(sign, _, level)| *level >= at_least && cursor.eat(sign));
            let Some((_, operator, level)) = next else { return Ok(left) };
            if level == COMPARISON && last_level == COMPARISON {
                let remedy = "join them with `and`, as in 10 < speed@ring and speed@ring < 20";
                return Err(cursor.refuse(start, "comparisons cannot be chained", remedy));
            }
            self.count_operator(cursor, start)?;
            left = Self::join(operator, left, self.binary(cursor, level + 1)?);
            last_level = level;
        }
    }

    fn count_operator(&mut self, cursor: &Cursor, start: usize) -> Parsed<()> {
        *self.operators() += 1;
        if *self.operators() > limits::OPERATORS {
            let cause = format!("this expression has more than {} operators", limits::OPERATORS);
            return Err(cursor.refuse(start, cause, Self::TOO_LONG));
        }
        Ok(())
    }

    fn unary(&mut self, cursor: &mut Cursor, at_least: u8) -> Parsed<Self::Tree> {
        let start = cursor.position();
        let (operator, level) = if at_least <= NOT && cursor.eat("not") {
            (Unary::Not, NOT)
        } else if cursor.eat("-") {
            (Unary::Negate, NEGATION)
        } else {
            return self.term(cursor);
        };
        if operator == Unary::Negate && quantity::is_at_number(cursor) {
            return self.number(cursor, start, -1.0);
        }
        self.count_operator(cursor, start)?;
        // `not (a)` is one level, as `not a` is, so that printing a pattern does not deepen it.
        let operand = if cursor.sees("(") {
            self.binary(cursor, level)?
        } else {
            cursor.nested(|cursor| self.binary(cursor, level))?
        };
        Ok(Self::apply(operator, operand))
    }

    fn term(&mut self, cursor: &mut Cursor) -> Parsed<Self::Tree> {
        if cursor.sees("(") {
            return self.bracketed(cursor);
        }
        let start = cursor.position();
        if cursor.called().is_some() && cursor.eat("abs") {
            self.count_operator(cursor, start)?;
            return Ok(Self::apply(Unary::Abs, self.bracketed(cursor)?));
        }
        if quantity::is_at_number(cursor) {
            return self.number(cursor, start, 1.0);
        }
        if cursor.sees("not") {
            return Err(cursor.refuse_next("`not` needs brackets here", "write (not ...)"));
        }
        self.word(cursor)
    }

    /// Takes a call of a function of values, if one comes next.
    fn builtin(&mut self, cursor: &mut Cursor) -> Parsed<Option<Self::Tree>> {
        let (start, called) = (cursor.position(), cursor.called());
        let known = Builtin::ALL.into_iter().find(|(name, ..)| called.is_some() && cursor.sees(name));
        let Some((name, function, fewest, most)) = known else { return Ok(None) };
        cursor.take(name.len());
        cursor.take(1);
        let mut arguments = Vec::new();
        while arguments.is_empty() || cursor.eat(",") {
            self.count_operator(cursor, start)?;
            arguments.push(cursor.nested(|cursor| self.binary(cursor, 0))?);
        }
        cursor.expect(")", "close the bracket")?;
        if !(fewest..=most).contains(&arguments.len()) {
            let remedy = format!("give it {fewest}{}", if most > fewest { " or more" } else { "" });
            return Err(cursor.refuse(start, format!("`{name}` has the wrong number of arguments"), &remedy));
        }
        Ok(Some(Self::call(function, arguments)))
    }

    fn bracketed(&mut self, cursor: &mut Cursor) -> Parsed<Self::Tree> {
        cursor.nested(|cursor| {
            cursor.take(1);
            let inner = self.binary(cursor, 0)?;
            cursor.expect(")", "close the bracket")?;
            Ok(inner)
        })
    }
}
