//! RDF to model: reads the description at one node of a graph.

mod feature;
mod mapping;
mod observed;
mod pattern;
mod quality;
mod request;
mod service;
mod value;

use std::fmt;
use std::sync::Arc;

use eventloom_model::{BadInput, FeatureFacts, Name, Service, local_name};

pub use feature::feature_name;
pub use observed::observed_nodes;
pub use quality::{CES_METRICS, metric_key};
pub use request::read_requests;
pub use service::{poses_as_service, service_id};

use crate::syntax::point;
use crate::walk::Node;

/// What is wrong with a description.
#[derive(Debug)]
pub struct Flaw {
    cause: String,
    remedy: String,
    /// The text of the offending value.
    token: Option<String>,
    /// The description is kept but not offered, as another document may supply what it lacks.
    pub can_wait: bool,
}

#[derive(Default, PartialEq)]
pub struct Facts {
    pub id: Option<Name>,
    pub service: Option<Arc<Service>>,
    /// Whether a change to another node could make it a service.
    pub is_candidate: bool,
    pub features: Vec<(Name, FeatureFacts)>,
    pub same: Vec<(Name, Name)>,
    pub equivalent: Vec<(Name, Name)>,
    pub subclasses: Vec<(Name, Name)>,
}

impl Facts {
    pub fn is_empty(&self) -> bool {
        !self.is_candidate
            && self.features.is_empty()
            && [&self.same, &self.equivalent, &self.subclasses].iter().all(|pairs| pairs.is_empty())
    }

    /// The properties that its service observes, and the classes of its features.
    pub fn terms(&self) -> impl Iterator<Item = &Name> {
        let properties =
            self.service.iter().flat_map(|one| one.observed()).map(|observed| &observed.property);
        properties.chain(self.features.iter().flat_map(|(_, facts)| &facts.classes))
    }
}

pub fn facts(node: &Node) -> Result<Facts, Flaw> {
    if node.is_a("ces:EventRequest") {
        return Err(Flaw::new("a request is not a service description", "register it as a request"));
    }
    let mut facts = Facts { is_candidate: poses_as_service(node), ..Facts::default() };
    if facts.is_candidate && !service::is_source_of_another(node) {
        let service = service::read(node, &mut facts.features)?;
        (facts.id, facts.service) = (Some(service.id.clone()), Some(service.into()));
    }
    let is_named_place = node.has("el:name") && feature::place(node)?.is_some();
    if node.is_a("el:Feature") || node.has("el:class") || is_named_place {
        let feature = feature::read(node)?;
        facts.features.extend(feature_name(node).map(|name| (name, feature)));
    }
    let pairs = |keys: &[&str]| -> Vec<(Name, Name)> {
        let others = keys.iter().flat_map(|key| node.all(key));
        others.filter_map(|other| Some((node.name()?, other.name()?))).collect()
    };
    facts.features.shrink_to_fit();
    facts.same = pairs(&["el:sameAs", "owl:sameAs"]);
    facts.equivalent = pairs(&["el:equivalentTo", "owl:sameAs"]);
    facts.subclasses = pairs(&["el:kindOf"]);
    Ok(facts)
}

impl Flaw {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into(), token: None, can_wait: false }
    }

    pub fn about(self, value: &Node) -> Self {
        Self { token: value.text().or(value.iri().map(local_name)).map(str::to_owned), ..self }
    }

    fn waiting(self) -> Self {
        Self { can_wait: true, ..self }
    }

    /// Wraps a request-language error in the text of a literal.
    fn of_language(what: &str, error: BadInput) -> Self {
        let near = error.spot.map(|spot| format!(", in `{}`", spot.excerpt.trim())).unwrap_or_default();
        Self::new(format!("{what} is not valid: {}{near}", error.cause), error.remedy)
    }

    /// Names the node. Parsers give no position for a triple, so its spot is searched for: the
    /// place where the node is described, and the offending value from there on.
    pub fn locate(self, node: &Node, text: &str) -> BadInput {
        let id = node.all("el:id").chain(node.all("el:name")).next();
        let shown = id.as_ref().unwrap_or(node);
        let kind = match () {
            () if node.is_a("ces:EventRequest") => "request ",
            () if poses_as_service(node) => "service ",
            () => "",
        };
        let error = BadInput::new(format!("{kind}{shown}: {}", self.cause), self.remedy);
        let name = shown.text().or(shown.iri().map(local_name)).unwrap_or_default();
        let is_subject = |at: &usize| {
            let line = text[text.floor_char_boundary(at.saturating_sub(MAX_LEAD))..*at]
                .rsplit('\n')
                .next()
                .unwrap_or_default();
            !line.contains(char::is_whitespace) || line.contains("about=") || line.contains("@id")
        };
        let start =
            words(text, name).take(MAX_MENTIONS).find(is_subject).or_else(|| words(text, name).next());
        let value = self.token.and_then(|token| {
            let after = start.and_then(|start| Some(start + words(&text[start..], &token).next()?));
            after.or_else(|| words(text, &token).next()).map(|at| at..at + token.len())
        });
        match value.or(start.map(|at| at..at + name.len())) {
            Some(bytes) => point(error, text, bytes),
            None => error,
        }
    }
}

/// How many mentions of a name are tried in the search for its description.
const MAX_MENTIONS: usize = 1_000;
/// How many bytes before a mention decide whether it is a subject.
const MAX_LEAD: usize = 300;

/// Where `word` stands by itself.
fn words<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> {
    let joins = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    text.match_indices(word).map(|(at, _)| at).take_while(|_| !word.is_empty()).filter(move |&at| {
        let (before, after) = (&text[..at], &text[at + word.len()..]);
        let goes_on = after.strip_prefix('.').unwrap_or(after).starts_with(joins) || after.starts_with(':');
        !before.ends_with(joins) && !before.ends_with('.') && !goes_on
    })
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.cause, self.remedy)
    }
}
