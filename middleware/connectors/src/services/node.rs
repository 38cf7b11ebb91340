//! A value in a description, and its reading as a name, a number or a duration.

use eventloom_language::parse_duration;
use eventloom_model::{BadInput, DecimalMark, Duration, Name};

use super::Notes;
use crate::number::{self, Notation};
use crate::spelling::{composed, shown};
pub(super) use crate::tree::{Content, Node};

/// The longest name, in bytes.
const MAX_NAME: usize = 2_048;

/// The entries of an object that have known keys and are not null.
pub(super) struct Entries<'a>(Vec<&'a Node>);

impl<'a> Entries<'a> {
    pub(super) fn get(&self, key: &str) -> Option<&'a Node> {
        self.0.iter().copied().find(|node| node.key.eq_ignore_ascii_case(key))
    }

    pub(super) fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(&'a Node) -> Result<T, BadInput>,
    ) -> Result<Option<T>, BadInput> {
        self.get(key).map(read).transpose()
    }

    pub(super) fn names(&self, key: &str) -> Result<Vec<Name>, BadInput> {
        self.get(key).map_or(&[][..], Node::items).iter().map(Node::name).collect()
    }
}

impl Node {
    pub(super) fn bad(&self, complaint: &str, remedy: &str) -> BadInput {
        let value = match &self.content {
            Content::Null => "null".to_owned(),
            Content::Text(text, _) => format!("`{}`", shown(text)),
            Content::List(_) => "the list".to_owned(),
            Content::Map(_) => "the object".to_owned(),
        };
        let key = if self.key.is_empty() { String::new() } else { format!("`{}`: ", shown(&self.key)) };
        BadInput::new(format!("{key}{value} {complaint}"), remedy).on_line(self.line)
    }

    /// Builds the error from a message of the form "cause; remedy".
    pub(super) fn refused(&self, complaint: &str) -> BadInput {
        let (complaint, remedy) = complaint.split_once("; ").unwrap_or((complaint, ""));
        self.bad(complaint, remedy)
    }

    pub(super) fn entries(&self, known: &[&str], notes: &mut Notes) -> Result<Entries<'_>, BadInput> {
        let Content::Map(nodes) = &self.content else {
            return Err(
                self.bad("is not an object", &format!("give an object with keys among {}", known.join(", ")))
            );
        };
        let mut entries = Entries(Vec::new());
        for node in nodes.iter().filter(|node| !matches!(node.content, Content::Null)) {
            if !known.iter().any(|key| key.eq_ignore_ascii_case(&node.key)) {
                notes.unknown(node.line, "key", &node.key, known);
            } else if entries.get(&node.key).is_some() {
                let cause = format!("the key `{}` is given twice", node.key);
                return Err(BadInput::new(cause, "remove one of them").on_line(node.line));
            } else {
                entries.0.push(node);
            }
        }
        Ok(entries)
    }

    pub(super) fn scalar(&self) -> Result<(&str, Notation), BadInput> {
        match &self.content {
            Content::Text(text, notation) => Ok((text.trim(), *notation)),
            _ => Err(self.bad("is not a single value", "give one text or number")),
        }
    }

    pub(super) fn name(&self) -> Result<Name, BadInput> {
        self.exact_name().map(|name| composed(name).into())
    }

    /// With its accents as they were written.
    pub(super) fn exact_name(&self) -> Result<&str, BadInput> {
        match self.scalar()?.0 {
            "" => Err(self.bad("is empty", "give a name, or leave the key out")),
            name if name.len() > MAX_NAME => {
                Err(self.bad(&format!("is longer than {MAX_NAME} bytes"), "shorten it"))
            }
            name if name.contains(char::is_control) => {
                Err(self.bad("holds a control character", "remove it"))
            }
            name => Ok(name),
        }
    }

    pub(super) fn number(&self) -> Result<f64, BadInput> {
        let (text, notation) = self.scalar()?;
        let number = number::parse(text, notation).map_err(|complaint| self.refused(complaint))?;
        number.ok_or_else(|| self.bad("is not a number", "write it like 21.5, without a unit"))
    }

    pub(super) fn duration(&self) -> Result<Duration, BadInput> {
        let duration = parse_duration(self.scalar()?.0).ok().filter(|duration| *duration > Duration::ZERO);
        duration.ok_or_else(|| {
            self.bad(
                "is not a duration above zero",
                "write a whole number and one of ms, s, m, h and d, such as 5m",
            )
        })
    }

    /// `named` lists the names if it knows none like this.
    pub(super) fn choice<T>(&self, named: fn(&str) -> Result<T, &'static str>) -> Result<T, BadInput> {
        named(self.scalar()?.0).map_err(|names| self.bad("is unknown", &format!("write {names}")))
    }

    /// With this mark in the numbers that their table left in doubt.
    pub(super) fn settled(self, mark: DecimalMark) -> Self {
        let each = |nodes: Vec<Self>| nodes.into_iter().map(|node| node.settled(mark)).collect();
        let content = match self.content {
            Content::Null => Content::Null,
            Content::Text(text, notation) => Content::Text(text, notation.settled(mark)),
            Content::List(nodes) => Content::List(each(nodes)),
            Content::Map(nodes) => Content::Map(each(nodes)),
        };
        Self { content, ..self }
    }

    pub(super) fn flag(&self) -> Result<bool, BadInput> {
        match self.scalar()?.0.to_ascii_lowercase().as_str() {
            "true" | "yes" | "1" => Ok(true),
            "false" | "no" | "0" => Ok(false),
            _ => Err(self.bad("is neither true nor false", "write true or false")),
        }
    }
}
