//! The formulas of derived properties: expressions over a row's fields and a service's constants.

use eventloom_model::{Binary, Builtin, Code, Formula, Unary, Value, Variable};

use crate::cursor::{Cursor, Parsed, is_word_character, leading};
use crate::precedence::Grammar;
use crate::{hint, name, quantity};

#[derive(Default)]
struct Terms {
    variables: Vec<Variable>,
    operators: usize,
}

pub fn formula(cursor: &mut Cursor, text: &str) -> Parsed<Formula> {
    let mut terms = Terms::default();
    let code = terms.binary(cursor, 0)?;
    Ok(Formula { text: text.into(), variables: terms.variables, code })
}

impl Grammar for Terms {
    type Tree = Code;
    const TOO_LONG: &str = "move a part of the formula into a property of its own, and use that property";

    fn operators(&mut self) -> &mut usize {
        &mut self.operators
    }

    fn apply(operator: Unary, operand: Code) -> Code {
        Code::Unary(operator, Box::new(operand))
    }

    fn join(operator: Binary, left: Code, right: Code) -> Code {
        Code::Binary(operator, Box::new(left), Box::new(right))
    }

    fn call(function: Builtin, arguments: Vec<Code>) -> Code {
        Code::Call(function, arguments.into())
    }

    fn word(&mut self, cursor: &mut Cursor) -> Parsed<Code> {
        if let Some(truth) = [true, false].into_iter().find(|truth| cursor.sees(&truth.to_string())) {
            cursor.take(cursor.word().len());
            return Ok(Code::Constant(Value::Bool(truth)));
        }
        if name::is_at_quote(cursor) {
            return Ok(Code::Constant(Value::text(name::quoted(cursor)?)));
        }
        if cursor.is_at_property() {
            return Err(cursor
                .refuse_next("a formula reads fields, and not signals", "leave out `@` and the feature"));
        }
        if cursor.called().is_some() {
            return self.function(cursor);
        }
        if cursor.word().is_empty() {
            return Err(
                cursor.expected("a field, a constant or a value", "write a formula such as count / length")
            );
        }
        // A hyphen is a minus here.
        let length = leading(cursor.rest(), |c| is_word_character(c) || c == '.').len();
        Ok(self.variable(Variable::Name(name::take(cursor, length))))
    }

    fn number(&mut self, cursor: &mut Cursor, _start: usize, sign: f64) -> Parsed<Code> {
        Ok(Code::Constant(Value::number(sign * quantity::number(cursor, "write a number such as 12.5")?)))
    }
}

impl Terms {
    fn variable(&mut self, variable: Variable) -> Code {
        Code::Term(self.variables.iter().position(|known| *known == variable).unwrap_or_else(|| {
            self.variables.push(variable);
            self.variables.len() - 1
        }))
    }

    fn function(&mut self, cursor: &mut Cursor) -> Parsed<Code> {
        if let Some(call) = self.builtin(cursor)? {
            return Ok(call);
        }
        let word = cursor.word();
        if !cursor.eat("field") {
            let known = [&Builtin::ALL.map(|(name, ..)| name)[..], &["abs", "field"]].concat();
            let cause = format!("{} is not a function of formulas", hint::shown(word));
            return Err(cursor.refuse_next(cause, &hint::near_or_all(word, &known)));
        }
        cursor.take(1);
        let field = name::name(cursor, "a field's name", r#"write it like field("Avg speed")"#)?;
        cursor.expect(")", "put the name in double quotes, and close the bracket")?;
        Ok(self.variable(Variable::Field(field)))
    }
}
