//! Detects the kind of document in a file or a request body, and parses it.

use eventloom_connectors::{Format, Mapping, read_services};
use eventloom_model::{BadInput, Observation, Request};
use eventloom_semantic::{Registry, Syntax, Written};
use eventloom_text::decode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Rdf(Syntax),
    /// Rows, or the request language. With no format, the reader works it out.
    Plain(Option<Format>),
    /// Continuous SPARQL.
    Query,
}

impl Kind {
    pub fn of_file(extension: &str, bytes: &[u8]) -> Self {
        if ["rq", "sparql", "rspql", "csparql"].contains(&extension) {
            return Self::Query;
        }
        Self::choose(Syntax::from_extension(extension), Format::from_extension(extension), bytes)
    }

    pub fn of_body(media_type: &str, bytes: &[u8]) -> Self {
        if media_type.trim_start().to_ascii_lowercase().starts_with("application/sparql-query") {
            return Self::Query;
        }
        Self::choose(Syntax::from_media_type(media_type), Format::from_media_type(media_type), bytes)
    }

    /// Chooses the kind from the declared type and the content. The type alone is unreliable: `curl --data` sends a
    /// meaningless one, and JSON-LD is often saved as `.json`.
    fn choose(syntax: Option<Syntax>, format: Option<Format>, bytes: &[u8]) -> Self {
        let head = eventloom_text::head(bytes);
        let first = head.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
        let first = first.unwrap_or_default().to_lowercase();
        let starts = |openings: &[&str]| openings.iter().any(|opening| first.starts_with(opening));
        match syntax {
            Some(syntax) => Self::Rdf(syntax),
            None if starts(&["{", "["])
                && ["\"@context\"", "\"@graph\""].iter().any(|key| head.contains(key)) =>
            {
                Self::Rdf(Syntax::JsonLd)
            }
            None if format.is_some() => Self::Plain(format),
            None if starts(&["<?xml", "<rdf:"]) => Self::Rdf(Syntax::RdfXml),
            None if starts(&["@prefix", "@base", "prefix ", "base ", "<"]) => Self::Rdf(Syntax::Turtle),
            None => Self::Plain(None),
        }
    }
}

/// Stores service descriptions of any kind as RDF.
pub fn register(registry: &Registry, bytes: &[u8], kind: Kind) -> Result<Written, BadInput> {
    match kind {
        Kind::Rdf(syntax) => registry.load(bytes, syntax),
        Kind::Query => {
            Err(BadInput::new("this is a query, not a service description", "submit it as a request"))
        }
        Kind::Plain(format) => {
            let (descriptions, mut warnings) = read_services(bytes, format)?;
            let mut written = registry.put(&descriptions)?;
            warnings.append(&mut written.warnings);
            Ok(Written { warnings, ..written })
        }
    }
}

/// The requests of a document, and any warnings. A query that does not name itself is called `unnamed`.
pub fn requests(
    bytes: &[u8],
    kind: Kind,
    unnamed: Option<&str>,
) -> Result<(Vec<Request>, Vec<String>), BadInput> {
    // A query may come as plain text, and may begin as Turtle does.
    let is_query = decode(bytes).is_ok_and(|text| eventloom_language::is_query(&text));
    match if is_query { Kind::Query } else { kind } {
        Kind::Query => Ok((eventloom_semantic::read_queries(&decode(bytes)?, unnamed)?, Vec::new())),
        Kind::Rdf(syntax) => eventloom_semantic::read_requests(bytes, syntax),
        Kind::Plain(_) => Ok((eventloom_language::parse_requests(&decode(bytes)?)?, Vec::new())),
    }
}

/// The observations of a body with an RDF media type.
pub fn observations(body: &[u8], media_type: &str) -> Result<Vec<Observation>, BadInput> {
    eventloom_semantic::read_observations(body, Syntax::from_media_type(media_type).unwrap_or(Syntax::Turtle))
}

pub fn mapping(bytes: &[u8]) -> Result<Mapping, BadInput> {
    Mapping::from_json(&crate::definitions::document(bytes)?)
}
