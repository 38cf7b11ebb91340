//! Paths into a tree, such as `data.samples[0].value` or `param[@name=no2]`.

use std::rc::Rc;

use eventloom_model::BadInput;

use super::{Content, Node};
use crate::spelling::{composed, same_ignoring_case, shown};

const MAX_STEPS: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Path {
    pub text: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug)]
enum Step {
    Root,
    /// The object around this one.
    Parent,
    Key(String),
    Index(usize),
    Each,
    /// The items whose key has this value.
    Where(String, String),
}

/// A node, and the way by which it was reached.
#[derive(Clone)]
pub(crate) struct Place<'a> {
    pub node: &'a Node,
    parent: Option<Rc<Place<'a>>>,
}

impl Path {
    pub(crate) fn parse(text: &str) -> Result<Self, BadInput> {
        let bad = |cause: &str| {
            let remedy =
                "write it like data.samples[0].value, and a key with dots or brackets like ['pm2.5']";
            BadInput::new(format!("the path `{}` {cause}", shown(text)), remedy)
        };
        let (mut steps, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let step;
            (step, rest) = match rest.strip_prefix('[') {
                Some(inside) => bracket(inside).ok_or_else(|| bad("has a bracket that cannot be read"))?,
                None => {
                    let from = if steps.is_empty() { Some(rest) } else { rest.strip_prefix('.') };
                    let from = from.ok_or_else(|| bad("lacks a dot after a bracket"))?;
                    match from.split_at(from.find(['.', '[']).unwrap_or(from.len())) {
                        ("", _) => return Err(bad("has an empty key")),
                        ("$", after) => (Step::Root, after),
                        ("^", after) => (Step::Parent, after),
                        (key, after) => (Step::Key(key.to_owned()), after),
                    }
                }
            };
            steps.push(step);
        }
        match steps.len() {
            0 => Err(bad("is empty")),
            1..=MAX_STEPS => Ok(Self { text: text.to_owned(), steps }),
            _ => Err(bad(&format!("has more than {MAX_STEPS} steps"))),
        }
    }

    pub(crate) fn key(key: &str) -> Self {
        Self { text: key.to_owned(), steps: vec![Step::Key(key.to_owned())] }
    }

    /// The node above `from` that decides what it finds, if it starts by going up.
    pub(crate) fn anchor<'a>(&self, from: &Place<'a>) -> Option<&'a Node> {
        let mut place = None;
        for step in &self.steps {
            place = match step {
                Step::Root => Some(from.root()),
                Step::Parent => Some(place.as_ref().unwrap_or(from).parent.as_deref()?.clone()),
                _ => break,
            };
        }
        place.map(|place| place.node)
    }

    /// The key that it starts with, which in CSV is a column.
    pub(crate) fn column(&self) -> Option<&str> {
        match &self.steps[0] {
            Step::Key(key) => Some(key),
            _ => None,
        }
    }

    pub(crate) fn select<'a>(&self, from: &Place<'a>) -> Vec<Place<'a>> {
        let mut places = vec![from.clone()];
        for step in &self.steps {
            let items = || places.iter().flat_map(Place::items);
            places = match step {
                Step::Root => places.first().map(Place::root).into_iter().collect(),
                Step::Parent => {
                    let mut parents: Vec<_> =
                        places.iter().filter_map(|place| place.parent.as_deref()).collect();
                    parents.dedup_by(|a, b| std::ptr::eq(a.node, b.node));
                    parents.into_iter().cloned().collect()
                }
                Step::Key(key) => items().flat_map(|place| place.members(key)).collect(),
                Step::Index(index) => items().nth(*index).into_iter().collect(),
                Step::Each => items().collect(),
                Step::Where(key, wanted) => {
                    let is_wanted = |member: &Place| {
                        member.node.value().is_some_and(|(text, _)| composed(text) == composed(wanted))
                    };
                    items().filter(|place| place.members(key).iter().any(is_wanted)).collect()
                }
            };
        }
        places
    }
}

/// The step that follows a `[`, and what comes after its `]`.
fn bracket(text: &str) -> Option<(Step, &str)> {
    const QUOTES: [char; 2] = ['\'', '"'];
    if let Some(quote) = text.chars().next().filter(|first| QUOTES.contains(first)) {
        let (key, after) = text[1..].split_once(quote)?;
        return Some((Step::Key(key.to_owned()), after.strip_prefix(']')?));
    }
    let (inside, after) = text.split_once(']')?;
    let step = match inside.split_once('=') {
        Some((key, _)) if key.contains(['?', '(']) => return None,
        Some((key, value)) => {
            Step::Where(key.trim().to_owned(), value.trim().trim_matches(QUOTES).to_owned())
        }
        None if inside == "*" => Step::Each,
        None => Step::Index(inside.parse().ok()?),
    };
    Some((step, after))
}

impl<'a> Place<'a> {
    pub(crate) fn new(node: &'a Node) -> Self {
        Self { node, parent: None }
    }

    fn root(&self) -> Self {
        self.parent.as_ref().map_or_else(|| self.clone(), |parent| parent.root())
    }

    /// The items of a list have the list's parent, as XML's repeated elements do.
    pub(crate) fn items(&self) -> impl Iterator<Item = Self> + use<'a> {
        let parent = self.parent.clone();
        self.node.items().iter().map(move |node| Self { node, parent: parent.clone() })
    }

    /// The exact spelling wins over another letter case.
    fn members(&self, key: &str) -> Vec<Self> {
        let Content::Map(members) = &self.node.content else { return Vec::new() };
        let exact = members.iter().any(|member| member.key == key);
        let fits = |node: &&Node| if exact { node.key == key } else { same_ignoring_case(&node.key, key) };
        let parent = Rc::new(self.clone());
        members.iter().filter(fits).map(|node| Self { node, parent: Some(parent.clone()) }).collect()
    }
}
