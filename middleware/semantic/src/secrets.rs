//! Finds passwords in addresses, to strip them from what is stored and mask them in what is shown.

use std::borrow::Cow;
use std::ops::Range;

use eventloom_model::local_name;
use oxigraph::model::{GraphName, Literal, NamedNode, NamedOrBlankNode, Quad, Term};

use crate::terms::BASE;

const SECRET_PARAMETERS: [&str; 8] =
    ["password", "passwd", "pwd", "secret", "token", "access_token", "api_key", "apikey"];

/// How far an address is searched, in bytes.
const MAX_ADDRESS: usize = 4096;

/// `:password` in what follows `://`. People do not escape passwords, so one may hold `/` or `@`.
fn password(address: &str) -> Option<Range<usize>> {
    let colon = address.find([':', '/', '?', '#', '[', ' ']).filter(|&at| address[at..].starts_with(':'))?;
    let after_digits = address[colon + 1..].trim_start_matches(|c: char| c.is_ascii_digit());
    if after_digits.starts_with(['/', '?', ' ', ',']) && address.len() - after_digits.len() > colon + 1 {
        return None;
    }
    let first = colon + address[colon..].find('@')?;
    let host_end = address[first..].find(['/', '?', ' ']).map_or(address.len(), |at| first + at);
    Some(colon..address[..host_end].rfind('@')?)
}

/// The bytes to hide, in order and apart.
fn secrets(text: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for (at, _) in text.match_indices("://") {
        let start = at + 3;
        if found.last().is_some_and(|last| last.end > start) {
            continue;
        }
        let address = &text[start..text.floor_char_boundary(start + MAX_ADDRESS)];
        let address = address.split(['"', '<', '>', '\n']).next().unwrap_or_default();
        let password = password(address);
        let mut offset = start + password.as_ref().map_or(0, |range| range.end);
        found.extend(password.map(|range| start + range.start..start + range.end));
        let rest = text[offset..start + address.len()].split(' ').next().unwrap_or_default();
        for part in rest.split(['?', '&', ';']) {
            if let Some((name, _)) = part.split_once('=')
                && SECRET_PARAMETERS.iter().any(|secret| name.eq_ignore_ascii_case(secret))
            {
                found.push(offset + name.len() + 1..offset + part.len());
            }
            offset += part.len() + 1;
        }
    }
    found
}

fn replace(text: &str, with: impl Fn(usize) -> String) -> Cow<'_, str> {
    let found = secrets(text);
    if found.is_empty() {
        return text.into();
    }
    let (mut clean, mut done) = (String::new(), 0);
    for range in found {
        clean += &text[done..range.start];
        clean += &with(range.len());
        done = range.end;
    }
    (clean + &text[done..]).into()
}

pub fn strip(text: &str) -> Cow<'_, str> {
    replace(text, |_| String::new())
}

/// Masks the passwords in a text. Keeps every byte offset, so that error positions stay valid.
pub fn mask(text: &str) -> String {
    let masked = replace(text, |length| "*".repeat(length));
    // The value of a property that is called a password: all the rest of its line.
    let mask_value = |line: &str| match line.to_ascii_lowercase().find("password") {
        Some(at) => {
            let (kept, value) = line.split_at(at + "password".len());
            let hidden = value.trim_end_matches(['\r', '\n']);
            format!("{kept}{}{}", "*".repeat(hidden.len()), &value[hidden.len()..])
        }
        None => line.into(),
    };
    masked.split_inclusive('\n').map(mask_value).collect()
}

fn strip_iri(iri: NamedNode) -> NamedNode {
    match strip(iri.as_str()) {
        Cow::Borrowed(_) => iri,
        Cow::Owned(clean) => NamedNode::new(clean).unwrap_or_else(|_| NamedNode::new_unchecked(BASE)),
    }
}

pub fn strip_graph(graph: GraphName) -> GraphName {
    if let GraphName::NamedNode(name) = graph { strip_iri(name).into() } else { graph }
}

/// The quad without its passwords, and whether it had any.
pub fn strip_quad(quad: Quad) -> (Quad, bool) {
    let has = |text: &str| text.contains(['@', '=']) && !secrets(text).is_empty();
    let Quad { mut subject, mut predicate, mut object, mut graph_name } = quad;
    let mut found = false;
    if matches!(&graph_name, GraphName::NamedNode(name) if has(name.as_str())) {
        (graph_name, found) = (strip_graph(graph_name), true);
    }
    if let NamedOrBlankNode::NamedNode(iri) = &subject
        && has(iri.as_str())
    {
        (subject, found) = (strip_iri(iri.clone()).into(), true);
    }
    if has(predicate.as_str()) {
        (predicate, found) = (strip_iri(predicate), true);
    }
    let names_password = || local_name(predicate.as_str()).to_ascii_lowercase().ends_with("password");
    let clean = match &object {
        Term::NamedNode(iri) if has(iri.as_str()) => Some(strip_iri(iri.clone()).into()),
        Term::Literal(text) if !text.value().is_empty() && names_password() => Some(Literal::from("").into()),
        Term::Literal(text) if has(text.value()) => Some(Literal::from(&*strip(text.value())).into()),
        _ => None,
    };
    if let Some(clean) = clean {
        (object, found) = (clean, true);
    }
    (Quad { subject, predicate, object, graph_name }, found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_passwords_and_nothing_else() {
        for (given, kept) in [
            ("amqp://ann:s3cret@bus.example:5672/v", "amqp://ann@bus.example:5672/v"),
            ("amqp://ann:p@ss@bus.example", "amqp://ann@bus.example"),
            ("amqp://ann:a/b#ø c@bus.example/x@y", "amqp://ann@bus.example/x@y"),
            ("mqtt://ann@mail.example:1234@bus.example", "mqtt://ann@mail.example@bus.example"),
            ("redis://:1234@bus.example", "redis://@bus.example"),
            ("https://x.example/?a=1&Token=abc&b=2", "https://x.example/?a=1&Token=&b=2"),
            ("a://u:1@h b://u:2@h", "a://u@h b://u@h"),
        ] {
            assert_eq!(strip(given), kept);
            assert_eq!(mask(given).len(), given.len());
        }
        for plain in ["http://x.example:80/a@b", "http://[::1]/a@b", "<http://x.example/p>@<urn:f>", "://"] {
            assert_eq!(strip(plain), plain);
        }
    }
}
