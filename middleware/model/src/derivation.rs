//! What the names in a service's formulas stand for, and the order in which to work them out.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{BadInput, Formula, Name, Service, Value, Variable, local_name};

/// The maximum number of formulas in one service.
const MAX_FORMULAS: usize = 100;
const MAX_CONSTANTS: usize = 100;

pub type Constants = BTreeMap<Name, Value>;

/// How one column of a service's readings is computed.
#[derive(Clone, Debug)]
pub struct Derivation {
    pub column: usize,
    pub formula: Arc<Formula>,
    /// One for each of the formula's variables.
    pub inputs: Vec<Input>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Constant(Value),
    /// The value of another property.
    Column(usize),
    /// A field of the row that no property maps.
    Field(Name),
}

/// A constant's value, from its spelling. The error says what the constant must be.
pub fn constant(name: &str, text: &str) -> Result<Value, &'static str> {
    const EXACT_DIGITS: usize = 15;
    let is_word = name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if !is_word || !name.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        return Err("a name that is a letter, and then letters, digits or `_`");
    }
    let is_long_id = text.len() > EXACT_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit());
    Ok(match (text.parse::<f64>(), text.to_ascii_lowercase().parse()) {
        (Ok(number), _) if number.is_finite() && !is_long_id => Value::number(number),
        (_, Ok(truth)) => Value::Bool(truth),
        _ => Value::text(text),
    })
}

impl Service {
    /// Looks up a constant. Letter case matters only where it distinguishes two constants.
    pub fn constant(&self, name: &str) -> Option<&Value> {
        let mut alike = self.constants.iter().filter(|(other, _)| other.eq_ignore_ascii_case(name));
        self.constants.get(name).or_else(|| alike.next().map(|(_, value)| value))
    }

    /// The derived columns in evaluation order: each comes after those that it reads.
    pub fn derivations(&self) -> Result<Vec<Derivation>, BadInput> {
        let formulas = self.observed().iter().enumerate();
        let formulas: Vec<_> = formulas.filter_map(|(at, one)| Some((at, one.formula.clone()?))).collect();
        for (what, count, most) in
            [("formulas", formulas.len(), MAX_FORMULAS), ("constants", self.constants.len(), MAX_CONSTANTS)]
        {
            if count > most {
                return Err(BadInput::new(format!("it has {count} {what}"), format!("give at most {most}")));
            }
        }
        let mut waiting = Vec::new();
        for (column, formula) in formulas {
            let inputs = formula.variables.iter().map(|variable| self.input(variable, column));
            let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
            if inputs.iter().all(|input| matches!(input, Input::Constant(_))) {
                return Err(self.refuse(column, "reads no field", "use a field or another property in it"));
            }
            waiting.push(Derivation { column, formula, inputs });
        }
        let mut ordered = Vec::new();
        while let Some(first) = waiting.first() {
            let reads =
                |one: &Derivation, other: &Derivation| one.inputs.contains(&Input::Column(other.column));
            let ready = waiting.iter().position(|one| !waiting.iter().any(|other| reads(one, other)));
            let remedy = r#"break the circle; field("NAME") reads the row's field, and not the property"#;
            let circle = || self.refuse(first.column, "needs formulas that read each other", remedy);
            let ready = ready.ok_or_else(circle)?;
            ordered.push(waiting.remove(ready));
        }
        Ok(ordered)
    }

    fn input(&self, variable: &Variable, own: usize) -> Result<Input, BadInput> {
        let (Variable::Name(name) | Variable::Field(name)) = variable;
        let (observed, is_name) = (self.observed(), |other: &str| other.eq_ignore_ascii_case(name));
        if matches!(variable, Variable::Name(_)) {
            if let Some(value) = self.constant(name) {
                return Ok(Input::Constant(value.clone()));
            }
            let named =
                (0..observed.len()).filter(|at| *at != own && is_name(local_name(&observed[*at].property)));
            let named: Vec<_> = named.collect();
            let near: Vec<_> =
                named.iter().filter(|at| observed[**at].feature == observed[own].feature).collect();
            match (&named[..], &near[..]) {
                ([at], _) | (_, &[at]) => return Ok(Input::Column(*at)),
                ([], _) => {}
                _ => {
                    let complaint = format!("reads `{name}`, which is the name of several properties");
                    return Err(self.refuse(own, &complaint, "name the field of the one that you mean"));
                }
            }
        }
        let mapped = observed.iter().position(|one| one.formula.is_none() && is_name(one.column()));
        Ok(mapped.map_or_else(|| Input::Field(name.clone()), Input::Column))
    }

    fn refuse(&self, column: usize, complaint: &str, remedy: &str) -> BadInput {
        let property = local_name(&self.observed()[column].property);
        BadInput::new(format!("the formula of `{property}` {complaint}"), remedy)
    }
}
