//! Where a row has a property's value: in a field, or by a formula over fields and constants.

use std::sync::Arc;

use eventloom_language::parse_formula;
use eventloom_model::{Constants, Formula, Name, constant};

use super::feature::specific_classes;
use super::{Flaw, value};
use crate::walk::Node;

/// The field and the formula of an observed property. Its class gives them if it has neither, so that one
/// line maps all the sensors of a repository.
pub fn source(property: &Node, name: &Name) -> Result<(Option<Name>, Option<Arc<Formula>>), Flaw> {
    let class =
        || specific_classes(property).into_iter().find(|(class, _)| class == name).map(|(_, node)| node);
    let has_own = property.has("el:field") || property.has("el:formula");
    let node = if has_own { None } else { class() }.unwrap_or_else(|| property.clone());
    let formula = node.get("el:formula", value::text)?.map(|text| {
        let flawed = |error| Flaw::of_language(&format!("the el:formula of {name}"), error);
        parse_formula(&text)
            .map(Arc::new)
            .map_err(|error| Flaw { token: Some(text.to_string()), ..flawed(error) })
    });
    match (node.get("el:field", value::text)?, formula.transpose()?) {
        (Some(_), Some(_)) => Err(Flaw::new(format!("{name} has both el:field and el:formula"), "keep one")),
        source => Ok(source),
    }
}

pub fn constants(service: &Node) -> Result<Constants, Flaw> {
    let mut constants = Constants::new();
    for node in service.all("el:constant") {
        let name = node.get("el:name", value::text)?;
        let (Some(name), Some(text)) = (name, node.get("rdf:value", value::text)?) else {
            let remedy = r#"write el:constant [ el:name "length"; rdf:value 511 ]"#;
            return Err(Flaw::new("a constant lacks its name or its value", remedy).about(&node));
        };
        let value = constant(&name, &text).map_err(|form| {
            Flaw::new(format!("a constant cannot be named \"{name}\""), format!("give {form}"))
        })?;
        if constants.insert(name.clone(), value.clone()).is_some_and(|other| other != value) {
            let cause = format!("the constant {name} has two values");
            return Err(Flaw::new(cause, "keep one; in an update, DELETE the old value"));
        }
    }
    Ok(constants)
}
