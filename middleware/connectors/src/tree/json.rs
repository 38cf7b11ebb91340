//! JSON as a tree that keeps each value's line and each number's spelling.

use std::fmt;

use eventloom_model::BadInput;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Content, Lines, Node};
use crate::number::Notation;
use crate::records::complaint;
use crate::typography::straighten;

const MAX_DEPTH: usize = 16;
/// Enough to see the keys of an object in a list.
const OUTLINE_DEPTH: usize = 3;

/// Calls `each` for every top-level value, or for its items if it is an array.
pub(crate) fn items(text: &str, each: &mut impl FnMut(Node) -> Result<(), BadInput>) -> Result<(), BadInput> {
    let text = straighten(text);
    let source = Source::new(&text);
    for value in source.values() {
        let value = value?;
        let items = if value.get().starts_with('[') { source.parse(value)? } else { vec![value] };
        items.into_iter().try_for_each(|item| each(source.node(String::new(), item, 0)?))?;
    }
    Ok(())
}

/// Every top-level value.
pub(crate) fn read(text: &str) -> Result<Vec<Node>, BadInput> {
    let text = straighten(text);
    let source = Source::new(&text);
    source.values().map(|value| source.node(String::new(), value?, 0)).collect()
}

/// The first top-level object, or the first in an array, with only its upper levels and the first item of
/// each list. None if it is broken, or if its keys are not `wanted`.
pub(crate) fn outline(text: &str, wanted: impl FnOnce(&[&str]) -> bool) -> Option<Node> {
    let mut parser = serde_json::Deserializer::from_str(text.trim_start().trim_start_matches('['));
    let Pairs(pairs) = Pairs::deserialize(&mut parser).ok()?;
    let keys: Vec<_> = pairs.iter().map(|(key, _)| &**key).collect();
    wanted(&keys).then(|| Node { key: String::new(), line: 1, content: upper_members(pairs, OUTLINE_DEPTH) })
}

fn upper_members(pairs: Vec<(String, &RawValue)>, levels: usize) -> Content {
    let node = |(key, value)| Node { key, line: 1, content: upper_levels(value, levels - 1) };
    Content::Map(pairs.into_iter().map(node).collect())
}

fn upper_levels(value: &RawValue, levels: usize) -> Content {
    let text = value.get();
    let first_item = || <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(&text[1..])).ok();
    match text.as_bytes().first() {
        Some(b'{' | b'[') if levels == 0 => Content::Map(Vec::new()),
        Some(b'{') => {
            serde_json::from_str(text).map_or(Content::Null, |Pairs(all)| upper_members(all, levels))
        }
        Some(b'[') => {
            let node = |item| Node { key: String::new(), line: 1, content: upper_levels(item, levels - 1) };
            Content::List(first_item().map(node).into_iter().collect())
        }
        _ => Content::Text(text.trim_matches('"').to_owned(), Notation::Plain),
    }
}

/// Whether a text that starts with `[` is a title such as `[Header]`, and no array.
pub(crate) fn is_bracketed_text(text: &str) -> bool {
    let inside = text[1..].trim_start();
    inside.starts_with(char::is_alphabetic)
        && !["true", "false", "null"].iter().any(|word| inside.starts_with(word))
}

struct Source<'a> {
    text: &'a str,
    lines: Lines,
}

impl<'a> Source<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, lines: Lines::of(text) }
    }

    fn values(&self) -> impl Iterator<Item = Result<&'a RawValue, BadInput>> {
        let values = serde_json::Deserializer::from_str(self.text).into_iter();
        values.map(|value| value.map_err(|error| self.invalid(self.text, &error)))
    }

    /// The line on which a part of the text starts.
    fn line(&self, part: &str) -> usize {
        self.lines.at(part.as_ptr().addr() - self.text.as_ptr().addr())
    }

    fn invalid(&self, part: &str, error: &serde_json::Error) -> BadInput {
        let remedy = "check the commas and brackets, and put keys and text in double quotes";
        BadInput::new(format!("this is not valid JSON: {}", complaint(error)), remedy)
            .on_line(self.line(part) + error.line().saturating_sub(1))
    }

    fn parse<T: Deserialize<'a>>(&self, value: &'a RawValue) -> Result<T, BadInput> {
        serde_json::from_str(value.get()).map_err(|error| self.invalid(value.get(), &error))
    }

    fn node(&self, key: String, value: &'a RawValue, depth: usize) -> Result<Node, BadInput> {
        let line = self.line(value.get());
        if depth > MAX_DEPTH {
            let cause = format!("the JSON is nested more than {MAX_DEPTH} deep");
            return Err(BadInput::new(cause, "leave out the deep parts").on_line(line));
        }
        let children = |pairs: Vec<(String, &'a RawValue)>| {
            pairs.into_iter().map(|(key, value)| self.node(key, value, depth + 1)).collect::<Result<_, _>>()
        };
        let content = match value.get().as_bytes().first() {
            Some(b'{') => Content::Map(children(self.parse::<Pairs>(value)?.0)?),
            Some(b'[') => {
                let items = self.parse::<Vec<&RawValue>>(value)?;
                let label = crate::spelling::shown(&key);
                Content::List(children(items.into_iter().map(|item| (label.to_string(), item)).collect())?)
            }
            Some(b'"') => Content::Text(self.parse(value)?, Notation::Plain),
            Some(b'n') => Content::Null,
            _ => Content::Text(value.get().to_owned(), Notation::Plain),
        };
        Ok(Node { key, line, content })
    }
}

/// An object's entries, repeated keys included.
struct Pairs<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Pairs<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Pairs<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(pair) = map.next_entry()? {
            self.0.push(pair);
        }
        Ok(self)
    }
}
