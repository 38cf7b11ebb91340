//! Results in the form that the client asks for.

use std::io::{self, Write};

use eventloom_model::BadInput;
use oxigraph::io::RdfSerializer;
use oxigraph::model::{GraphName, Quad};
use oxigraph::sparql::results::{QueryResultsFormat, QueryResultsSerializer};
use spareval::QueryResults;

use super::QueryError;
use super::limiter::too_costly;
use crate::Syntax;

const MAX_ANSWER_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The value for `Content-Type`.
    pub media_type: &'static str,
    pub body: Vec<u8>,
}

/// In the order of our preference. The general types come last, for clients that know no other.
const TABLES: [(&str, QueryResultsFormat); 6] = [
    ("application/sparql-results+json", QueryResultsFormat::Json),
    ("application/sparql-results+xml", QueryResultsFormat::Xml),
    ("text/csv; charset=utf-8", QueryResultsFormat::Csv),
    ("text/tab-separated-values; charset=utf-8", QueryResultsFormat::Tsv),
    ("application/json", QueryResultsFormat::Json),
    ("application/xml", QueryResultsFormat::Xml),
];
const GRAPHS: [(&str, Syntax); 10] = [
    ("text/turtle; charset=utf-8", Syntax::Turtle),
    ("application/n-triples", Syntax::NTriples),
    ("application/rdf+xml", Syntax::RdfXml),
    ("application/ld+json", Syntax::JsonLd),
    ("text/n3; charset=utf-8", Syntax::Turtle),
    ("application/trig", Syntax::TriG),
    ("application/n-quads", Syntax::NQuads),
    ("application/json", Syntax::JsonLd),
    ("application/xml", Syntax::RdfXml),
    // The earlier type of N-Triples, which rdflib still asks for.
    ("text/plain; charset=utf-8", Syntax::NTriples),
];
const DATASETS: [(&str, Syntax); 3] = [
    ("application/trig", Syntax::TriG),
    ("application/n-quads", Syntax::NQuads),
    ("application/ld+json", Syntax::JsonLd),
];

fn essence(media_type: &str) -> &str {
    media_type.split(';').next().unwrap_or_default().trim()
}

/// In thousandths, from the most specific range that covers the type, and that range's specificity.
fn quality(accept: &str, offer: &str) -> Option<(u32, u8)> {
    let ranges = accept.split(',').filter_map(|range| {
        let specificity = match essence(range).to_ascii_lowercase().as_str() {
            "*/*" | "*" => 0,
            family if family.strip_suffix('*').is_some_and(|start| offer.starts_with(start)) => 1,
            exact if exact == essence(offer) => 2,
            _ => return None,
        };
        let weight = range.split(';').find_map(|part| part.trim().strip_prefix("q=")?.parse::<f64>().ok());
        Some((specificity, (weight.unwrap_or(1.0) * 1_000.0) as u32))
    });
    ranges.max().filter(|(_, weight)| *weight > 0).map(|(specificity, weight)| (weight, specificity))
}

fn negotiate<F: Copy>(
    accept: Option<&str>,
    offers: &[(&'static str, F)],
) -> Result<(&'static str, F), QueryError> {
    let accept = accept.filter(|accept| !accept.trim().is_empty()).unwrap_or("*/*");
    let rated = offers.iter().rev().filter_map(|offer| Some((quality(accept, offer.0)?, *offer)));
    rated.max_by_key(|(quality, _)| *quality).map(|(_, offer)| offer).ok_or_else(|| {
        let types: Vec<_> = offers.iter().map(|offer| essence(offer.0)).collect();
        let remedy = format!("accept one of {}", types.join(", "));
        QueryError::NotAcceptable(BadInput::new(
            "this result is not available in any format that the Accept header allows",
            remedy,
        ))
    })
}

struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_ANSWER_BYTES {
            let cause = format!("its answer is larger than {} MiB", MAX_ANSWER_BYTES >> 20);
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, cause));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn failure(error: io::Error) -> QueryError {
    match error.kind() {
        io::ErrorKind::QuotaExceeded => too_costly(error),
        _ => QueryError::NotAcceptable(BadInput::new(
            error.to_string(),
            "ask for another format in the Accept header",
        )),
    }
}

pub fn graph(quads: impl Iterator<Item = Quad>, accept: Option<&str>) -> Result<Answer, QueryError> {
    document(negotiate(accept, &GRAPHS)?, grouped(quads))
}

pub fn dataset(quads: impl Iterator<Item = Quad>, accept: Option<&str>) -> Result<Answer, QueryError> {
    document(negotiate(accept, &DATASETS)?, grouped(quads))
}

/// Sorted, so that each graph and each subject is written once, and always in the same way.
fn grouped(quads: impl Iterator<Item = Quad>) -> impl Iterator<Item = Result<Quad, QueryError>> {
    let mut quads: Vec<_> = quads.collect();
    quads.sort_by_cached_key(|quad| format!("{} {quad}", quad.graph_name));
    quads.into_iter().map(Ok)
}

fn document(
    (media_type, syntax): (&'static str, Syntax),
    quads: impl Iterator<Item = Result<Quad, QueryError>>,
) -> Result<Answer, QueryError> {
    let mut writer = RdfSerializer::from_format(syntax.format()).for_writer(Bounded(Vec::new()));
    for quad in quads {
        writer.serialize_quad(&quad?).map_err(failure)?;
    }
    Ok(Answer { media_type, body: writer.finish().map_err(failure)?.0 })
}

pub fn write(results: QueryResults, accept: Option<&str>) -> Result<Answer, QueryError> {
    let body = Bounded(Vec::new());
    let (media_type, body) = match results {
        QueryResults::Boolean(value) => {
            let (media_type, format) = negotiate(accept, &TABLES)?;
            (media_type, QueryResultsSerializer::from_format(format).serialize_boolean_to_writer(body, value))
        }
        QueryResults::Solutions(solutions) => {
            let (media_type, format) = negotiate(accept, &TABLES)?;
            let mut writer = QueryResultsSerializer::from_format(format)
                .serialize_solutions_to_writer(body, solutions.variables().to_vec())
                .map_err(failure)?;
            for solution in solutions {
                writer.serialize(&solution?).map_err(failure)?;
            }
            (media_type, writer.finish())
        }
        QueryResults::Graph(triples) => {
            let quads = triples.map(|triple| Ok(triple?.in_graph(GraphName::DefaultGraph)));
            return document(negotiate(accept, &GRAPHS)?, quads);
        }
    };
    Ok(Answer { media_type, body: body.map_err(failure)?.0 })
}
