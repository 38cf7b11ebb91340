//! `PREFIX` and `BASE`, and the IRIs that they stand in.

use std::collections::BTreeMap;
use std::fmt;

use eventloom_model::Name;

use super::token;
use crate::cursor::{Cursor, Parsed};

/// A declaration holds for the queries after it too.
#[derive(Default)]
pub struct Prologue {
    base: Option<String>,
    prefixes: BTreeMap<String, String>,
}

fn bracketed<'a>(cursor: &mut Cursor<'a>) -> Parsed<&'a str> {
    if !cursor.sees("<") || !token::is_at_iri(cursor) {
        return Err(cursor.expected("an IRI", "write it in angle brackets, as in <https://example.org/a>"));
    }
    let token = token::take(cursor);
    Ok(&token[1..token.len() - 1])
}

impl Prologue {
    pub fn read(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        loop {
            if token::eat(cursor, "base") {
                self.base = Some(self.resolve(bracketed(cursor)?));
            } else if token::eat(cursor, "prefix") {
                let Some(prefix) = token::next(cursor).strip_suffix(':') else {
                    return Err(cursor.expected("a prefix", "write PREFIX ex: <https://example.org/>"));
                };
                token::take(cursor);
                self.prefixes.insert(prefix.into(), self.resolve(bracketed(cursor)?));
            } else {
                return Ok(());
            }
        }
    }

    /// Resolves an IRI against the base. With no base, a relative IRI stays as it is: `<radar>` is the plain id
    /// `radar`.
    fn resolve(&self, iri: &str) -> String {
        match &self.base {
            Some(base) if iri.is_empty() || iri.starts_with('#') => {
                format!("{}{iri}", base.split('#').next().unwrap_or_default())
            }
            Some(base) if !iri.contains(':') => {
                format!("{}{iri}", &base[..base.rfind(['/', ':']).map_or(0, |last| last + 1)])
            }
            _ => iri.into(),
        }
    }

    pub fn iri(&self, cursor: &mut Cursor) -> Parsed<Name> {
        if cursor.sees("<") || !token::is_at_iri(cursor) {
            return Ok(self.resolve(bracketed(cursor)?).into());
        }
        let start = cursor.position();
        let (prefix, local) = token::take(cursor).split_once(':').unwrap_or_default();
        let ours = (prefix == "el").then_some("urn:eventloom:");
        match self.prefixes.get(prefix).map(String::as_str).or(ours) {
            Some(namespace) => Ok(format!("{namespace}{}", local.replace('\\', "")).into()),
            None => {
                let remedy = format!("add PREFIX {prefix}: <…>, or write the IRI in angle brackets");
                Err(cursor.refuse(start, format!("the prefix `{prefix}:` is not declared"), &remedy))
            }
        }
    }
}

/// On one line, with a space after each declaration.
impl fmt::Display for Prologue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.base.iter().try_for_each(|base| write!(f, "BASE <{base}> "))?;
        self.prefixes.iter().try_for_each(|(prefix, iri)| write!(f, "PREFIX {prefix}: <{iri}> "))
    }
}
