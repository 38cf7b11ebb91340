//! XML as a tree. Namespaces are dropped, and an attribute's key starts with `@`.

use eventloom_model::BadInput;

use super::{Content, Lines, Node, TEXT};
use crate::number::Notation;
use crate::spelling::shown;

const MAX_DEPTH: usize = 64;
/// The maximum length of a tag, in bytes. The parser compares each of a tag's attributes with every other.
const MAX_TAG: usize = 16 << 10;

/// The root element. A DTD is refused, so no entity is expanded or fetched.
pub(crate) fn read(text: &str) -> Result<Node, BadInput> {
    let lines = Lines::of(text);
    check_size(text, &lines)?;
    let document = roxmltree::Document::parse(text).map_err(|error| {
        let cause = format!("this is not valid XML: {}", shown(&error.to_string()));
        BadInput::new(cause, "close every tag, write & as &amp;, and leave out any DOCTYPE")
            .on_line(error.pos().row as usize)
    })?;
    Ok(node(document.root_element(), &lines))
}

fn node(element: roxmltree::Node, lines: &Lines) -> Node {
    let (key, line) = (element.tag_name().name().to_owned(), lines.at(element.range().start));
    let leaf = |key, text: &str| Node { key, line, content: Content::Text(text.to_owned(), Notation::Plain) };
    let text: String =
        element.children().filter(|child| child.is_text()).filter_map(|child| child.text()).collect();
    let attributes = element.attributes().map(|one| leaf(format!("@{}", one.name()), one.value()));
    let elements = element.children().filter(|child| child.is_element()).map(|child| node(child, lines));
    let mut members: Vec<_> = attributes.chain(elements).collect();
    if members.is_empty() {
        return leaf(key, &text);
    }
    if !text.trim().is_empty() || element.first_element_child().is_none() {
        members.push(leaf(TEXT.to_owned(), &text));
    }
    Node { key, line, content: Content::Map(members) }
}

/// The parser recurses, so the depth is measured before it runs.
fn check_size(text: &str, lines: &Lines) -> Result<(), BadInput> {
    let (mut at, mut depth) = (0, 0usize);
    while let Some(start) = text[at..].find('<').map(|found| at + found) {
        let rest = &text[start..];
        let opaque = [("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", "?>")];
        if let Some((open, close)) = opaque.iter().find(|(open, _)| rest.starts_with(open)) {
            at = start + rest[open.len()..].find(close).map_or(rest.len(), |end| open.len() + end);
            continue;
        }
        let tag = &rest[..tag_length(rest)];
        if tag.starts_with("</") {
            depth = depth.saturating_sub(1);
        } else if !tag.ends_with("/>") {
            depth += 1;
        }
        if depth > MAX_DEPTH || tag.len() > MAX_TAG {
            let cause =
                format!("the XML is over the limit of {MAX_DEPTH} levels or {MAX_TAG} bytes in a tag");
            return Err(BadInput::new(cause, "leave out the deep or long parts").on_line(lines.at(start)));
        }
        at = start + tag.len();
    }
    Ok(())
}

fn tag_length(text: &str) -> usize {
    let mut quote = None;
    for (at, byte) in text.bytes().enumerate() {
        match (quote, byte) {
            (None, b'>') => return at + 1,
            (None, b'"' | b'\'') => quote = Some(byte),
            (Some(open), _) if open == byte => quote = None,
            _ => {}
        }
    }
    text.len()
}
