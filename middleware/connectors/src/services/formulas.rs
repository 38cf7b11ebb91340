//! Formulas and constants in a description.

use std::sync::Arc;

use eventloom_language::parse_formula;
use eventloom_model::{BadInput, Constants, Formula, Value, constant};

use super::node::{Content, Node};
use crate::number::{self, Notation};
use crate::spelling::{composed, shown};

pub(super) fn formula(node: &Node) -> Result<Arc<Formula>, BadInput> {
    let formula = parse_formula(node.scalar()?.0).map(Arc::new);
    formula
        .map_err(|bad| BadInput { cause: format!("in `formula`: {}", bad.cause), ..bad }.on_line(node.line))
}

/// An object, or text such as `length=511|lanes=2`.
pub(super) fn constants(node: &Node) -> Result<Constants, BadInput> {
    let misfit =
        || node.bad("is not a set of constants", r#"write {"length": 511}, or in CSV length=511|lanes=2"#);
    let pairs = match &node.content {
        Content::Map(members) => members.clone(),
        Content::Text(text, notation) => {
            let pair = |pair: &str| {
                let (key, text) = pair.split_once('=').ok_or_else(misfit)?;
                let content = Content::Text(text.to_owned(), *notation);
                Ok(Node { key: key.trim().to_owned(), line: node.line, content })
            };
            let pairs = text.split(['|', ';']).filter(|pair| !pair.trim().is_empty());
            pairs.map(pair).collect::<Result<_, BadInput>>()?
        }
        _ => return Err(misfit()),
    };
    let mut constants = Constants::new();
    for pair in pairs.iter().filter(|pair| !matches!(pair.content, Content::Null)) {
        let bad = |complaint, remedy: &str| {
            BadInput::new(format!("the constant `{}` {complaint}", shown(&pair.key)), remedy)
                .on_line(pair.line)
        };
        let (key, text, notation) = (composed(&pair.key), pair.name()?, pair.scalar()?.1);
        let mut value =
            constant(&key, &text).map_err(|form| bad("has an invalid name", &format!("give {form}")))?;
        let is_whole = text.bytes().all(|byte| byte.is_ascii_digit());
        if notation != Notation::Plain && !is_whole {
            let local = number::parse(&text, notation).map_err(|complaint| pair.refused(complaint))?;
            value = local.map_or(value, Value::number);
        }
        if constants.insert(key.into(), value).is_some() {
            return Err(bad("is given twice", "remove one of them"));
        }
    }
    Ok(constants)
}
