//! The SPARQL 1.1 Graph Store Protocol.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::{CONTENT_TYPE, LOCATION};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use eventloom_model::BadInput;
use eventloom_semantic::{Registry, Syntax, Written};

use super::mime::{self, Part};
use super::turns::Turns;
use super::{Problem, header, services, sparql, stored};
use crate::caller::Caller;
use crate::control::Control;
use crate::documents::Kind;
use crate::wall_clock;

/// What a client sends when it has not been told the type.
const UNTYPED: [&str; 4] =
    ["", "application/x-www-form-urlencoded", "application/octet-stream", "text/plain"];

enum Target {
    /// With no name, the unnamed one.
    Graph(Option<String>),
    Store,
}

type Document = (Bytes, Syntax);

/// Read a graph, or with no parameter every graph
#[utoipa::path(get, path = "/store", tag = "registry",
    params(("graph" = Option<String>, Query), ("default" = Option<String>, Query)),
    responses((status = 200, description = "RDF, in the syntax that `Accept` chooses"), (status = 404)))]
pub(super) async fn read(
    State(turns): State<Turns>,
    caller: Caller,
    call: Parts,
) -> Result<Response, Problem> {
    let target = target(&turns, &call)?;
    turns
        .read(caller, &call, move |reader, accept| match target {
            Target::Store => Ok(reader.dataset(accept)?),
            Target::Graph(name) if reader.has_graph(name.as_deref())? => {
                Ok(reader.graph(name.as_deref(), accept)?)
            }
            Target::Graph(_) => Err(no_such_graph()),
        })
        .await
}

/// Replace a graph (PUT), or add to it (POST)
#[utoipa::path(method(put, post), path = "/store", tag = "registry",
    params(("graph" = Option<String>, Query), ("default" = Option<String>, Query)),
    request_body(content = String, content_type = "text/turtle"),
    responses((status = 200, description = "The services that it changed"), (status = 201, description = "The graph is new"),
        (status = 204, description = "The body of a POST was empty")))]
pub(super) async fn write(
    State(control): State<Arc<Control>>,
    State(turns): State<Turns>,
    call: Parts,
    body: Bytes,
) -> Result<Response, Problem> {
    let (target, store) = (target(&turns, &call)?, turns.address(&call, "/store"));
    let replaces = call.method == Method::PUT;
    if replaces && matches!(target, Target::Store) {
        return Err(needs_graph());
    }
    if !replaces && body.is_empty() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    turns
        .write(move || {
            let documents = documents(body, header(&call.headers, CONTENT_TYPE))?;
            let documents: Vec<_> = documents.iter().map(|(bytes, syntax)| (&**bytes, *syntax)).collect();
            let (mut is_new, mut location) = (false, None);
            let written = control.write(|draft| {
                let name = match target {
                    Target::Graph(name) => name,
                    Target::Store => match documents[..] {
                        [(bytes, syntax @ (Syntax::TriG | Syntax::NQuads))] => {
                            return draft.load(bytes, syntax);
                        }
                        _ => Some(location.insert(unused_name(draft, &store)?).clone()),
                    },
                };
                is_new = !draft.reader().has_graph(name.as_deref())?;
                let fill = if replaces { Registry::replace_graph } else { Registry::add_to_graph };
                fill(draft, name.as_deref(), &documents)
            })?;
            let status = stored(is_new);
            Ok((status, location.map(|name| [(LOCATION, name)]), services::changes(&written)).into_response())
        })
        .await
}

/// Remove a graph, or empty the unnamed one
#[utoipa::path(delete, path = "/store", tag = "registry",
    params(("graph" = Option<String>, Query), ("default" = Option<String>, Query)),
    responses((status = 200, description = "The services that it removed"), (status = 404)))]
pub(super) async fn remove(
    State(control): State<Arc<Control>>,
    State(turns): State<Turns>,
    call: Parts,
) -> Result<Response, Problem> {
    let Target::Graph(name) = target(&turns, &call)? else { return Err(needs_graph()) };
    turns
        .write(move || {
            let mut existed = false;
            let written = control.write(|draft| {
                existed = draft.reader().has_graph(name.as_deref())?;
                if existed { draft.drop_graph(name.as_deref()) } else { Ok(Written::default()) }
            })?;
            existed.then(|| services::changes(&written).into_response()).ok_or_else(no_such_graph)
        })
        .await
}

/// Read the graph whose name is this URL
#[utoipa::path(get, path = "/store/{*path}", tag = "registry", params(("*path" = String, Path)),
    responses((status = 200, description = "RDF, in the syntax that `Accept` chooses"), (status = 404)))]
pub(super) async fn read_here(
    State(turns): State<Turns>,
    caller: Caller,
    call: Parts,
) -> Result<Response, Problem> {
    read(State(turns), caller, call).await
}

/// Replace (PUT) or add to (POST) the graph whose name is this URL
#[utoipa::path(method(put, post), path = "/store/{*path}", tag = "registry", params(("*path" = String, Path)),
    request_body(content = String, content_type = "text/turtle"),
    responses((status = 200, description = "The services that it changed"), (status = 201, description = "The graph is new"),
        (status = 204, description = "The body of a POST was empty")))]
pub(super) async fn write_here(
    State(control): State<Arc<Control>>,
    State(turns): State<Turns>,
    call: Parts,
    body: Bytes,
) -> Result<Response, Problem> {
    write(State(control), State(turns), call, body).await
}

/// Remove the graph whose name is this URL
#[utoipa::path(delete, path = "/store/{*path}", tag = "registry", params(("*path" = String, Path)),
    responses((status = 200, description = "The services that it removed"), (status = 404)))]
pub(super) async fn remove_here(
    State(control): State<Arc<Control>>,
    State(turns): State<Turns>,
    call: Parts,
) -> Result<Response, Problem> {
    remove(State(control), State(turns), call).await
}

/// A misspelt parameter is refused, or the call would go to another graph.
fn target(turns: &Turns, call: &Parts) -> Result<Target, Problem> {
    match (call.uri.path(), &sparql::parameters(&call.uri)?[..]) {
        ("/store", []) => Ok(Target::Store),
        ("/store", [(key, name)]) if key == "graph" => Ok(Target::Graph(Some(name.clone()))),
        ("/store", [(key, value)]) if key == "default" && ["", "true"].contains(&&**value) => {
            Ok(Target::Graph(None))
        }
        (path, []) => Ok(Target::Graph(Some(turns.address(call, path)))),
        _ => Err(needs_graph()),
    }
}

fn needs_graph() -> Problem {
    BadInput::new("the call must name one graph", "use /store?graph=IRI, /store?default, or /store/NAME")
        .into()
}

fn no_such_graph() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "there is no such graph", "GET /sparql lists the graphs")
}

fn unused_name(registry: &Registry, store: &str) -> Result<String, BadInput> {
    let (reader, mut number) = (registry.reader(), wall_clock().0);
    while reader.has_graph(Some(&format!("{store}/{number}")))? {
        number += 1;
    }
    Ok(format!("{store}/{number}"))
}

fn documents(body: Bytes, media_type: &str) -> Result<Vec<Document>, Problem> {
    if mime::essence(media_type) == "multipart/form-data" {
        mime::parts(body, media_type)?.into_iter().map(document).collect()
    } else {
        Ok(vec![document(Part { media_type: media_type.to_owned(), file_name: String::new(), body })?])
    }
}

fn document(Part { media_type, file_name, body }: Part) -> Result<Document, Problem> {
    let (essence, body) = (mime::essence(&media_type), mime::in_utf8(&media_type, body)?);
    let extension = file_name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let syntax = match (Syntax::from_media_type(&essence), Kind::of_file(extension, &body)) {
        (Some(syntax), _) => syntax,
        (_, Kind::Rdf(syntax)) if UNTYPED.contains(&&*essence) || !extension.is_empty() => syntax,
        (_, Kind::Rdf(syntax @ Syntax::JsonLd)) if essence == "application/json" => syntax,
        (_, Kind::Rdf(syntax @ Syntax::RdfXml)) if essence.ends_with("/xml") => syntax,
        _ => {
            let remedy = "send text/turtle, application/n-triples, application/rdf+xml, application/ld+json, \
                          application/trig or application/n-quads; JSON and CSV go to /api/v1/services";
            let detail = format!("\"{essence}\" is not an RDF syntax");
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail, remedy));
        }
    };
    Ok((body, syntax))
}
