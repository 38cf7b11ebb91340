//! Refuses the small documents that would exhaust a parser's time, stack or memory.

use std::ops::Range;

use eventloom_model::BadInput;
use quick_xml::events::Event;

/// The maximum nesting depth of JSON, since JSON-LD contexts are processed by recursion.
const MAX_JSON_DEPTH: usize = 64;
/// The longest declaration of an XML entity, in bytes.
const MAX_ENTITY: usize = 512;
/// How many XML entities may be built from another.
const MAX_NESTED_ENTITIES: usize = 16;
/// The maximum number of attributes in one tag. The RDF/XML parser compares each with every other (RUSTSEC-2026-0194).
const MAX_ATTRIBUTES: usize = 1000;
/// The maximum number of namespaces in force at once. The parser keeps them all, and searches them for each name
/// (RUSTSEC-2026-0195).
const MAX_NAMESPACES: usize = 1000;

/// With the bytes that it is about.
pub type Refusal = (BadInput, Range<usize>);

pub fn check_xml(text: &str) -> Result<(), Refusal> {
    check_entities(text)?;
    check_tags(text)
}

fn check_entities(text: &str) -> Result<(), Refusal> {
    let mut nested = 0;
    for (at, word) in text.match_indices("!ENTITY") {
        let declaration = text[at..].split('<').next().unwrap_or_default();
        let declaration = declaration.split("]>").next().unwrap_or_default().trim_end();
        let references = declaration.matches('&').count();
        nested += references;
        if references > 1 || nested > MAX_NESTED_ENTITIES || declaration.len() > MAX_ENTITY {
            let cause = "this XML entity is too long, or is built from too many others";
            return Err((BadInput::new(cause, "write its text out"), at..at + word.len()));
        }
    }
    Ok(())
}

/// Bad syntax is left to the parser, which has the same tokenizer and so stops there too.
fn check_tags(text: &str) -> Result<(), Refusal> {
    let mut reader = quick_xml::Reader::from_str(text);
    let mut in_force = Vec::new();
    loop {
        let start = reader.buffer_position() as usize;
        let (tag, is_open) = match reader.read_event() {
            Ok(Event::Start(tag)) => (tag, true),
            Ok(Event::Empty(tag)) => (tag, false),
            Ok(Event::End(_)) => {
                in_force.pop();
                continue;
            }
            Ok(Event::Eof) | Err(_) => return Ok(()),
            Ok(_) => continue,
        };
        let mut namespaces = in_force.last().copied().unwrap_or(0);
        for (before, attribute) in tag.attributes().with_checks(false).map_while(Result::ok).enumerate() {
            namespaces += usize::from(attribute.key.as_namespace_binding().is_some());
            let error = if namespaces > MAX_NAMESPACES {
                let cause = format!("more than {MAX_NAMESPACES} namespaces are declared here and above");
                BadInput::new(cause, "declare each once, in the root element")
            } else if before == MAX_ATTRIBUTES {
                let cause = format!("this tag has more than {MAX_ATTRIBUTES} attributes");
                BadInput::new(cause, "write the properties as elements")
            } else {
                continue;
            };
            return Err((error, start..start + 1));
        }
        in_force.extend(is_open.then_some(namespaces));
    }
}

pub fn check_json(text: &str) -> Result<(), Refusal> {
    let (mut depth, mut quoted, mut escaped) = (0usize, false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b'{' | b'[' if !quoted => depth += 1,
            b'}' | b']' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_JSON_DEPTH {
            let cause = format!("this is nested deeper than {MAX_JSON_DEPTH}");
            return Err((BadInput::new(cause, "list the nodes under @graph"), at..at + 1));
        }
    }
    Ok(())
}
