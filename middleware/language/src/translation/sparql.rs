//! The SPARQL dialect.

use std::fmt::Display;

use eventloom_model::Duration;

use super::expression::Dialect;

pub const PREFIXES: &str = "PREFIX el: <urn:eventloom:>
PREFIX sosa: <http://www.w3.org/ns/sosa/>
PREFIX xsd: <http://www.w3.org/2001/XMLSchema#>";

pub struct Sparql;

impl Dialect for Sparql {
    const AND: &str = "&&";
    const OR: &str = "||";
    const DIFFERS: &str = "!=";
    /// A variable that is never bound.
    const NO_NUMBER: &str = "?unknown";
    const NO_TRUTH: &str = "?unknown";

    /// Quotes a string. Some parsers replace `\u0022` before they look for quotes, so a backslash never stands before a
    /// `u`.
    fn quote(text: &str) -> String {
        let (mut quoted, mut is_split, mut last) = (String::from('"'), false, ' ');
        for character in text.chars() {
            match character {
                '"' => quoted.push_str("\\\""),
                '\\' => quoted.push_str("\\\\"),
                '\n' => quoted.push_str("\\n"),
                '\r' => quoted.push_str("\\r"),
                'u' | 'U' if last == '\\' => {
                    is_split = true;
                    quoted.extend(['"', ',', ' ', '"', character]);
                }
                _ if character.is_control() => quoted.push_str(&format!("\\u{:04X}", character as u32)),
                _ => quoted.push(character),
            }
            last = character;
        }
        if is_split { format!("CONCAT({quoted}\")") } else { quoted + "\"" }
    }

    /// Negates a boolean. Our parser takes exponential time on nested `!`.
    fn not(truth: &str) -> String {
        format!("({truth} = false)")
    }

    fn choose(truth: &str, then: &str, otherwise: &str) -> String {
        format!("IF({truth}, {then}, {otherwise})")
    }

    fn divide(dividend: &str, divisor: &str) -> String {
        format!("({dividend} / {divisor})")
    }

    fn widen(value: &str) -> String {
        value.into()
    }

    fn is_number(value: &str) -> String {
        format!("isNumeric({value})")
    }

    fn is_truth(value: &str) -> String {
        format!("DATATYPE({value}) = xsd:boolean")
    }

    fn is_known(value: &str) -> String {
        format!("isLiteral({value})")
    }

    fn number(value: &str) -> String {
        format!("IF(isNumeric({value}), xsd:double({value}), ?unknown)")
    }

    fn as_number(value: &str) -> String {
        Self::finite(&format!("xsd:double({value})"))
    }

    fn as_text(value: &str) -> String {
        format!("STR({value})")
    }

    fn as_lower_text(value: &str) -> String {
        format!("LCASE(STR({value}))")
    }
}

/// In ISO 8601.
pub fn seconds(duration: Duration) -> String {
    match (duration.0 / 1_000, duration.0 % 1_000) {
        (whole, 0) => format!("PT{whole}S"),
        (whole, millis) => format!("PT{whole}.{millis:03}S"),
    }
}

/// Only ever to be subtracted: oxigraph, by itself, may swap the operands of `+` and then fail to add them.
pub fn duration(duration: Duration) -> String {
    let sign = if duration < Duration::ZERO { "-" } else { "" };
    format!("\"{sign}{}\"^^xsd:dayTimeDuration", seconds(Duration(duration.0.abs())))
}

/// `head {`, the lines indented, and `} tail`. No literal holds a line break, so none is changed.
pub fn block(head: &str, lines: &[String], tail: &str) -> String {
    let body: String = lines.iter().flat_map(|part| part.lines()).map(|line| format!("  {line}\n")).collect();
    format!("{head} {{\n{body}}} {tail}").trim().to_owned()
}

pub fn subselect(columns: impl Display, lines: &[String], tail: &str) -> String {
    block(&format!("{{ SELECT {columns} WHERE"), lines, format!("{tail} }}").trim_start())
}

pub fn union(branches: Vec<Vec<String>>) -> String {
    branches.iter().map(|lines| block("", lines, "")).collect::<Vec<_>>().join(" UNION ")
}

/// The least (`<=`) or the greatest (`>=`) of some variables.
pub fn extreme(variables: &[String], sign: &str) -> String {
    match variables {
        [first, rest @ ..] if !rest.is_empty() => {
            let tests: Vec<_> = rest.iter().map(|other| format!("{first} {sign} {other}")).collect();
            Sparql::choose(&tests.join(" && "), first, &extreme(rest, sign))
        }
        _ => variables.concat(),
    }
}
