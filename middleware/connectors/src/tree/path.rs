//! Paths into a tree, such as `data.samples[0].value` or `param[@name=no2]`.

use std::borrow::Cow;
use std::rc::Rc;

use eventloom_model::BadInput;

use super::{Content, Node};
use crate::spelling::{composed, same_ignoring_case, shown};

const MAX_STEPS: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Path {
    pub text: String,
    steps: Vec<Step>,
    /// Whether it ends in `~`, and so gives the key of what it finds.
    gives_key: bool,
}

#[derive(Clone, Debug)]
enum Step {
    Root,
    /// The object around this one.
    Parent,
    Key(String),
    Index(usize),
    Each,
    /// The members of an object, whatever their keys.
    Any,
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
        let whole = text.trim();
        let before_key = if whole == "~" { Some("") } else { whole.strip_suffix(".~") };
        let (mut steps, mut rest) = (Vec::new(), before_key.unwrap_or(whole));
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
                        ("*", after) => (Step::Any, after),
                        (key, after) => (Step::Key(key.to_owned()), after),
                    }
                }
            };
            steps.push(step);
        }
        match steps.len() {
            0 if before_key.is_none() => Err(bad("is empty")),
            0..=MAX_STEPS => Ok(Self { text: text.to_owned(), steps, gives_key: before_key.is_some() }),
            _ => Err(bad(&format!("has more than {MAX_STEPS} steps"))),
        }
    }

    pub(crate) fn key(key: &str) -> Self {
        Self { text: key.to_owned(), steps: vec![Step::Key(key.to_owned())], gives_key: false }
    }

    pub(crate) fn gives_key(&self) -> bool {
        self.gives_key
    }

    /// Whether it is just this key.
    pub(crate) fn is_key(&self, name: &str) -> bool {
        matches!(&self.steps[..], [Step::Key(key)] if key == name && !self.gives_key)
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

    /// In CSV, the column of a path such as `[2]`.
    pub(crate) fn position(&self) -> Option<usize> {
        if let [Step::Index(at)] = self.steps[..] { Some(at) } else { None }
    }

    /// In CSV, what its column may be called. A dot there is part of the name.
    pub(crate) fn column_names(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let unquoted = match &self.steps[..] {
            [Step::Key(key)] | [Step::Root, Step::Key(key)] => Some(Cow::from(key)),
            [Step::Key(key), Step::Index(number)] => Some(format!("{key}[{number}]").into()),
            _ => None,
        };
        [Cow::from(self.text.trim())].into_iter().chain(unquoted.filter(|name| *name != self.text))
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
                Step::Any => items().flat_map(|place| place.any_members()).collect(),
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

    /// Single values beside objects or lists describe the whole, and are left out.
    fn any_members(&self) -> Vec<Self> {
        let (members, parent) = (self.node.members(), Rc::new(self.clone()));
        let is_nested = |node: &&Node| matches!(node.content, Content::Map(_) | Content::List(_));
        let has_nested = members.iter().any(|node| is_nested(&node));
        let chosen = members.iter().filter(|node| !has_nested || is_nested(node));
        chosen.map(|node| Self { node, parent: Some(parent.clone()) }).collect()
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
