//! Literals and quantities. An error of a literal says what it should have been.

use eventloom_language::parse_duration;
use eventloom_model::{Duration, Name, Unit, composed};

use super::Flaw;
use crate::walk::Node;

/// How many nodes may lie between a quantity and its number.
const MAX_WRAPPERS: usize = 4;

/// Whatever its datatype: some descriptions give numbers as plain text.
pub fn number(node: &Node) -> Result<f64, &'static str> {
    let number = node.text().and_then(|text| text.trim().parse::<f64>().ok());
    number.filter(|number| number.is_finite()).ok_or("a number, such as 12.5")
}

pub fn boolean(node: &Node) -> Result<bool, &'static str> {
    node.text().and_then(|text| text.parse().ok()).ok_or("true or false")
}

pub fn text(node: &Node) -> Result<Name, &'static str> {
    exact_text(node).map(|text| composed(&text).into())
}

/// With its accents as they were written: for an address, and for what may hold SPARQL.
pub fn exact_text(node: &Node) -> Result<Name, &'static str> {
    node.text().or(node.iri()).filter(|text| !text.is_empty()).map(Name::from).ok_or("text in quotes")
}

pub fn name(node: &Node) -> Result<Name, &'static str> {
    node.name().filter(|name| !name.is_empty()).ok_or("a name in quotes, or an IRI")
}

/// `5m` or `PT5M`.
pub fn duration_of(text: &str) -> Option<Duration> {
    if !text.starts_with('P') {
        return parse_duration(text).ok();
    }
    let length =
        text.parse::<jiff::Span>().ok()?.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
    let milliseconds = i64::try_from(length.as_millis()).ok()?;
    (length.subsec_nanos() % 1_000_000 == 0).then_some(Duration(milliseconds))
}

pub fn duration(node: &Node) -> Result<Duration, &'static str> {
    (node.text().and_then(|text| duration_of(text.trim())).filter(|duration| *duration > Duration::ZERO))
        .ok_or("a duration above zero with its unit, such as \"5m\" or \"PT5M\"^^xsd:duration")
}

pub fn unit(node: &Node) -> Result<Unit, &'static str> {
    let alias = node.key().and_then(|key| Unit::known(key.strip_prefix("unit:")?));
    alias.map_or_else(|| text(node).map(|text| Unit::new(&text)), Ok)
}

/// A value with the unit that stands on the way to it.
pub struct Quantity<'a> {
    pub value: Node<'a>,
    pub unit: Option<Node<'a>>,
}

impl<'a> Quantity<'a> {
    pub fn read(node: &Node<'a>) -> Result<Self, Flaw> {
        let mut found = Self { value: node.clone(), unit: None };
        for _ in 0..MAX_WRAPPERS {
            found.unit = found.value.one("el:unit")?.or(found.unit);
            let Some(inner) = found.value.one("rdf:value")? else { break };
            found.value = inner;
        }
        Ok(found)
    }

    /// None unless it is a number in a unit that converts to the one with this code.
    pub fn in_unit(&self, code: &str) -> Option<f64> {
        let conversion = unit(self.unit.as_ref()?).ok()?.conversion_to(&Unit::new(code))?;
        Some(conversion.apply(number(&self.value).ok()?))
    }

    /// None unless it says its unit, and that is one of time.
    pub fn milliseconds(&self) -> Option<f64> {
        self.in_unit("ms").or_else(|| Some(duration_of(self.value.text()?.trim())?.0 as f64))
    }
}
