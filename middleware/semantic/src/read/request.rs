//! Requests in CES.

use eventloom_language::parse_requests;
use eventloom_model::{BadInput, Request, composed, local_name};

use super::{Flaw, pattern, quality, value};
use crate::aliases::warn_of_unknown;
use crate::syntax::{Document, Syntax};
use crate::walk::{Node, Walk};

/// The requests of a document, or else its composition plans, and warnings about what has no effect.
pub fn read_requests(bytes: &[u8], syntax: Syntax) -> Result<(Vec<Request>, Vec<String>), BadInput> {
    let document = Document::parse(bytes, syntax)?;
    let walk = Walk::new(&document.triples);
    let mut nodes = walk.instances("ces:EventRequest");
    if nodes.is_empty() {
        nodes = walk.instances("ces:CompositionPlan");
    }
    if nodes.is_empty() {
        return Err(BadInput::new(
            "this document holds no request",
            "type the request as a ces:EventRequest",
        ));
    }
    let mut requests: Vec<Request> = Vec::new();
    for node in &nodes {
        let request = read(node).map_err(|flaw| flaw.locate(node, &document.text))?;
        if requests.iter().any(|other| other.name == request.name) {
            let flaw = Flaw::new(format!("another request is called {} too", request.name), "rename one");
            return Err(flaw.locate(node, &document.text));
        }
        requests.push(request);
    }
    let warnings = warn_of_unknown(document.triples.added()).into_iter().chain(walk.take_warnings());
    Ok((requests, warnings.collect::<indexmap::IndexSet<_>>().into_iter().collect()))
}

fn parse_one(what: &str, text: &str) -> Result<Request, Flaw> {
    let requests = parse_requests(text).map_err(|error| Flaw::of_language(what, error))?;
    let one = <[Request; 1]>::try_from(requests).map(|[request]| request);
    one.map_err(|_| Flaw::new(format!("{what} must hold one request"), "give each a node of its own"))
}

fn read(node: &Node) -> Result<Request, Flaw> {
    let mut request = match (node.get("el:request", value::exact_text)?, node.iri()) {
        (Some(text), _) => parse_one("el:request", &text)?,
        (None, Some(iri)) => Request::new(&composed(local_name(iri)), pattern::of_request(node)?),
        (None, None) => return Err(Flaw::new("it has no name", "give it an IRI")),
    };
    // A query is kept as its text, which has its clauses.
    if let Some(text) = request.written.as_ref().filter(|_| request.pattern.query().is_some()) {
        crate::read_queries(text, None).map_err(|error| Flaw::of_language("el:request", error))?;
        return Ok(request);
    }
    let stated = request.clone();
    request.bounds.extend(quality::bounds(node)?);
    quality::weigh(node, &mut request.weights)?;
    if request != stated {
        request.written = None;
    }
    // The language's parser does the final validation of a request.
    parse_one("it", &request.to_string())?;
    Ok(request)
}
