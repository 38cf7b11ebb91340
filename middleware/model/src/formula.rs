//! The formula of a derived property, and its value.

use std::cell::Cell;

use crate::{Code, Name, Scalar, Terms, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    /// As it was written.
    pub text: Name,
    /// Distinct. The code's terms are their places.
    pub variables: Vec<Variable>,
    pub code: Code,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Variable {
    /// A constant, a property or a field.
    Name(Name),
    /// `field("…")`, which is never a constant or a property.
    Field(Name),
}

impl Formula {
    /// Evaluates the formula. Text found where a number is needed is returned as the value, so that it is reported as
    /// in any other field.
    pub fn value(&self, variables: &[Value]) -> Value {
        let fields = Fields { values: variables, unusable: Cell::new(None) };
        let value = self.code.value(&fields);
        match fields.unusable.get().unwrap_or(value) {
            // Adding zero makes -0 a plain 0.
            Scalar::Number(number) => Value::number(number + 0.0),
            other => other.to_value(),
        }
    }
}

/// A row's fields are untyped: a truth or a text may stand for a number, and a number for a truth.
struct Fields<'a> {
    values: &'a [Value],
    /// The first text that stood where it could not be used.
    unusable: Cell<Option<Scalar<'a>>>,
}

impl<'a> Terms<'a> for Fields<'a> {
    fn get(&self, term: usize) -> Scalar<'a> {
        Scalar::of(&self.values[term])
    }

    fn as_number(&self, value: Scalar<'a>) -> Option<f64> {
        let number = match value {
            Scalar::Unknown => return None,
            Scalar::Bool(truth) => Some(f64::from(truth)),
            Scalar::Number(number) => Some(number),
            Scalar::Text(text) => text.parse().ok().filter(|number: &f64| number.is_finite()),
        };
        self.unusable.set(self.unusable.get().or(number.is_none().then_some(value)));
        number
    }

    fn as_truth(&self, value: Scalar<'a>) -> Option<bool> {
        self.as_number(value).map(|number| number != 0.0)
    }
}
