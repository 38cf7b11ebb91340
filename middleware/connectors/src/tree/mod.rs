//! JSON and XML as one kind of tree, which keeps each value's line and each number's spelling.

pub(crate) mod json;
pub(crate) mod path;
pub(crate) mod xml;

use crate::number::Notation;

/// The key of the text of an XML element that also has attributes or elements.
pub(crate) const TEXT: &str = "#text";

#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// The key or column under which it stands.
    pub key: String,
    pub line: usize,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Null,
    /// Numbers and truth values too, as they were spelled.
    Text(String, Notation),
    List(Vec<Node>),
    Map(Vec<Node>),
}

impl Node {
    /// One value on the first line.
    pub(crate) fn text(key: String, text: String) -> Self {
        Self { key, line: 1, content: Content::Text(text, Notation::Plain) }
    }

    /// A single value counts as a list of one.
    pub(crate) fn items(&self) -> &[Self] {
        match &self.content {
            Content::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// Empty unless it is an object.
    pub(crate) fn members(&self) -> &[Self] {
        match &self.content {
            Content::Map(members) => members,
            _ => &[],
        }
    }

    pub(crate) fn member(&self, key: &str) -> Option<&Self> {
        self.members().iter().find(|member| member.key == key)
    }

    /// Null is empty. Nothing for an object or an array.
    pub(crate) fn value(&self) -> Option<(&str, Notation)> {
        match &self.content {
            Content::Null => Some(("", Notation::Plain)),
            Content::Text(text, notation) => Some((text.trim(), *notation)),
            _ => self.member(TEXT)?.value(),
        }
    }

    /// The text of a member, unless it is empty.
    pub(crate) fn text_of(&self, key: &str) -> Option<&str> {
        Some(self.member(key)?.value()?.0).filter(|text| !text.is_empty())
    }
}

struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &str) -> Self {
        Self(memchr::memchr_iter(b'\n', text.as_bytes()).collect())
    }

    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|at| *at < offset) + 1
    }
}
