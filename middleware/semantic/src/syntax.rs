//! RDF documents: bytes to triples, with errors that give their position.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use eventloom_model::BadInput;
use oxigraph::io::{JsonLdProfileSet, RdfFormat, RdfParser, RdfSyntaxError};
use oxigraph::model::{BlankNode, GraphName, NamedOrBlankNode, Quad, Term, Triple};
use rustc_hash::FxHashMap;

use crate::terms::{BASE, BlankNodes, canonical, relabelled};
use crate::view::View;
use crate::{expansion, secrets};

/// The maximum length of an IRI, in bytes. A prefix lets a short document spell a long IRI many times.
const MAX_IRI: usize = 8 << 10;
/// The maximum total size of the IRIs in a document, once expanded.
const MAX_EXPANDED: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// Also N3, as far as it is Turtle.
    Turtle,
    NTriples,
    RdfXml,
    JsonLd,
    TriG,
    NQuads,
}

impl Syntax {
    /// The syntax for a file extension, given without the dot.
    pub fn from_extension(extension: &str) -> Option<Self> {
        Some(match extension.to_ascii_lowercase().as_str() {
            "ttl" | "turtle" | "n3" => Self::Turtle,
            "nt" => Self::NTriples,
            "rdf" | "owl" | "xml" => Self::RdfXml,
            "jsonld" => Self::JsonLd,
            "trig" => Self::TriG,
            "nq" => Self::NQuads,
            _ => return None,
        })
    }

    /// The syntax for a media type. Parameters such as `charset` are ignored. `text/plain` and `application/json` are
    /// not RDF.
    pub fn from_media_type(media_type: &str) -> Option<Self> {
        Some(match media_type.split(';').next()?.trim().to_ascii_lowercase().as_str() {
            "text/turtle" | "application/x-turtle" | "text/n3" | "text/rdf+n3" => Self::Turtle,
            "application/n-triples" => Self::NTriples,
            "application/rdf+xml" => Self::RdfXml,
            "application/ld+json" => Self::JsonLd,
            "application/trig" => Self::TriG,
            "application/n-quads" => Self::NQuads,
            _ => return None,
        })
    }

    pub(crate) fn format(self) -> RdfFormat {
        match self {
            Self::Turtle => RdfFormat::Turtle,
            Self::NTriples => RdfFormat::NTriples,
            Self::RdfXml => RdfFormat::RdfXml,
            Self::JsonLd => RdfFormat::JsonLd { profile: JsonLdProfileSet::empty() },
            Self::TriG => RdfFormat::TriG,
            Self::NQuads => RdfFormat::NQuads,
        }
    }

    /// The parser for this syntax. It has no document loader, so it cannot fetch a JSON-LD context.
    fn parser(self) -> RdfParser {
        RdfParser::from_format(self.format()).with_base_iri(BASE).expect("the base is an IRI")
    }
}

/// A parsed document's triples, before they are stored. They hold no password, and their literals are as the store
/// gives them.
pub struct Document<'a> {
    /// Empty if the triples did not come as text.
    pub text: Cow<'a, str>,
    pub triples: View,
    pub prefixes: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

pub fn admit(quad: Quad, warnings: &mut Vec<String>) -> Quad {
    let (quad, stripped) = secrets::strip_quad(quad);
    if stripped {
        warn_once(warnings, "passwords in descriptions are not kept: the registry is open to queries");
    }
    Quad { object: canonical(quad.object), ..quad }
}

fn warn_once(warnings: &mut Vec<String>, warning: &str) {
    if !warnings.iter().any(|given| given == warning) {
        warnings.push(warning.into());
    }
}

impl<'a> Document<'a> {
    pub fn of(triples: Vec<Triple>) -> Self {
        let (mut view, mut warnings) = (View::new(), Vec::new());
        let quads = triples.into_iter().map(|triple| triple.in_graph(GraphName::DefaultGraph));
        quads.for_each(|quad| view.set(admit(quad, &mut warnings), true));
        Self { text: "".into(), triples: view, prefixes: Vec::new(), warnings }
    }

    pub fn parse(bytes: &'a [u8], syntax: Syntax) -> Result<Self, BadInput> {
        let text = eventloom_text::decode(bytes)?;
        let checked = match syntax {
            Syntax::RdfXml => expansion::check_xml(&text),
            Syntax::JsonLd => expansion::check_json(&text),
            _ => Ok(()),
        };
        checked.map_err(|(error, bytes)| point(error, &text, bytes))?;
        let (mut triples, mut warnings) = (View::new(), Vec::new());
        let (mut blank_nodes, mut labels) = (BlankNodes::of(bytes), FxHashMap::default());
        let mut relabel =
            |node: &BlankNode| labels.entry(node.clone()).or_insert_with(|| blank_nodes.fresh()).clone();
        let mut parser = syntax.parser().for_slice(&*text);
        let mut expanded = 0;
        for quad in parser.by_ref() {
            let mut quad = quad.map_err(|error| syntax_error(&error, &text, syntax))?;
            check_iris(&quad, &mut expanded)?;
            if quad.graph_name.is_blank_node() {
                warn_once(&mut warnings, "a graph that has no IRI is read as if it had no name");
                quad.graph_name = GraphName::DefaultGraph;
            }
            triples.set(admit(relabelled(quad, &mut relabel), &mut warnings), true);
        }
        let prefixes = parser.prefixes().filter(|(_, iri)| secrets::strip(iri) == *iri);
        let prefixes = prefixes.map(|(prefix, iri)| (prefix.into(), iri.into())).collect();
        drop(parser);
        if triples.patch_size() == 0 {
            warnings.push("the document holds no triples".into());
        }
        Ok(Self { text, triples, prefixes, warnings })
    }
}

/// Points at some bytes of a text, and shows none of its passwords.
pub fn point(error: BadInput, text: &str, bytes: Range<usize>) -> BadInput {
    error.at(&secrets::mask(text), bytes)
}

/// `expanded` counts the bytes of the document's IRIs so far.
fn check_iris(quad: &Quad, expanded: &mut usize) -> Result<(), BadInput> {
    let iris = [
        if let NamedOrBlankNode::NamedNode(iri) = &quad.subject { iri.as_str() } else { "" },
        quad.predicate.as_str(),
        match &quad.object {
            Term::NamedNode(iri) => iri.as_str(),
            Term::Literal(literal) => literal.datatype().as_str(),
            _ => "",
        },
        if let GraphName::NamedNode(iri) = &quad.graph_name { iri.as_str() } else { "" },
    ];
    if iris.iter().any(|iri| iri.len() > MAX_IRI) {
        return Err(BadInput::new(format!("an IRI is longer than {MAX_IRI} bytes"), "shorten it"));
    }
    *expanded += iris.iter().map(|iri| iri.len()).sum::<usize>();
    if *expanded > MAX_EXPANDED {
        let cause = "with its prefixes written out, the document is larger than 1 GiB";
        return Err(BadInput::new(cause, "send it in parts"));
    }
    Ok(())
}

fn syntax_error(error: &RdfSyntaxError, text: &str, syntax: Syntax) -> BadInput {
    let message = error.to_string();
    // The parser's message begins with a position, which `BadInput` gives in its own way.
    let message = (message.strip_prefix("Parser error ").and_then(|rest| rest.split_once(": ")))
        .map_or(&*message, |(_, message)| message);
    let remedy = match syntax {
        Syntax::JsonLd if message.contains("LoadDocumentCallback") || message.contains("remote context") => {
            "remote contexts are never fetched: put the context in the document".into()
        }
        Syntax::Turtle | Syntax::TriG if message.contains("prefix") => {
            "declare it before its first use: @prefix name: <http://...> .".into()
        }
        _ => format!("correct it, or check that the document really is {}", syntax.format().name()),
    };
    let bytes = error.location().map(|range| range.start.offset as usize..range.end.offset as usize);
    let line = match &bytes {
        Some(bytes) => text[..text.floor_char_boundary(bytes.start)].matches('\n').count() + 1,
        None => failing_line(text, syntax),
    };
    // A message may quote a piece of a password that is too short to be recognised.
    let is_secret = text.split('\n').nth(line - 1).is_some_and(|line| secrets::mask(line) != line);
    let message = if is_secret { "the syntax is wrong here".into() } else { secrets::strip(message) };
    let error = BadInput::new(format!("not valid {}: {message}", syntax.format().name()), remedy);
    match bytes {
        Some(bytes) => point(error, text, bytes),
        None => error.on_line(line),
    }
}

/// For errors without a position: parses again a line at a time, and sees how far that gets.
fn failing_line(text: &str, syntax: Syntax) -> usize {
    struct Lines<'a>(&'a [u8]);
    impl Read for Lines<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            let line = self.0.iter().take(buffer.len()).position(|byte| *byte == b'\n');
            let length = line.map_or(buffer.len(), |end| end + 1);
            self.0.read(&mut buffer[..length])
        }
    }
    let mut lines = Lines(text.as_bytes());
    syntax.parser().for_reader(&mut lines).find(Result::is_err);
    let read = &text.as_bytes()[..(text.len() - lines.0.len()).saturating_sub(1)];
    read.iter().filter(|byte| **byte == b'\n').count() + 1
}
