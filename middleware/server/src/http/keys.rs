//! Refuses the query parameters and JSON keys that a route's entry in the OpenAPI document does not list.

use axum::body::{Bytes, to_bytes};
use axum::extract::{MatchedPath, Request};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use eventloom_language::{near, shown};
use eventloom_model::BadInput;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::schema::Schema;
use super::{Problem, openapi};
use crate::definitions;

/// Other platforms add parameters of their own when they post readings.
const UNCHECKED: [&str; 2] = ["/api/v1/events", "/api/v1/events/preview"];
/// The routes for service descriptions, whose parsers accept more than the schema lists, and warn about the rest.
const DESCRIPTIONS: [&str; 2] = ["/api/v1/services", "/api/v1/services/{id}"];

/// One method of one route.
#[derive(Clone, Copy)]
struct Operation {
    parameters: &'static Value,
    /// The media types of its body, with their schemas. Null if it takes none.
    content: &'static Value,
    /// Only for a PUT: its route.
    replaces: Option<&'static str>,
    takes_descriptions: bool,
}

/// Checks every call under `/api/v1`. The other routes follow protocols whose clients add parameters.
pub(super) async fn refuse_unknown(request: Request, next: Next) -> Result<Response, Problem> {
    let route = request.extensions().get::<MatchedPath>();
    let Some(operation) = route.and_then(|route| Operation::of(request.method(), route.as_str())) else {
        return Ok(next.run(request).await);
    };
    operation.check_query(request.uri().query().unwrap_or_default())?;
    if request.method().is_safe() || !operation.has_closed_body() {
        return Ok(next.run(request).await);
    }
    // The body is already in memory, and within the server's limit.
    let (parts, body) = request.into_parts();
    let body = to_bytes(body, usize::MAX).await.map_err(|_| Problem::internal())?;
    let body =
        spawn_blocking(move || operation.check_body(body)).await.map_err(|_| Problem::internal())??;
    Ok(next.run(Request::from_parts(parts, body.into())).await)
}

impl Operation {
    fn of(method: &Method, route: &str) -> Option<Self> {
        if !route.starts_with("/api/v1/") || UNCHECKED.contains(&route) {
            return None;
        }
        let (route, methods) = openapi::whole()["paths"].as_object()?.get_key_value(route)?;
        let method = if method == Method::HEAD { &Method::GET } else { method };
        let operation = methods.get(method.as_str().to_lowercase())?;
        Some(Self {
            parameters: &operation["parameters"],
            content: &operation["requestBody"]["content"],
            replaces: (method == Method::PUT).then_some(route),
            takes_descriptions: DESCRIPTIONS.contains(&route.as_str()),
        })
    }

    fn check_query(self, query: &str) -> Result<(), BadInput> {
        let parameters = self.parameters.as_array().into_iter().flatten().filter(|one| one["in"] == "query");
        let known: Vec<&str> = parameters.filter_map(|one| one["name"].as_str()).collect();
        match form_urlencoded::parse(query.as_bytes()).find(|(name, _)| !known.contains(&&**name)) {
            Some((name, _)) => Err(unknown(&name, "the query string", &known)),
            None => Ok(()),
        }
    }

    /// Whether it takes no body, or JSON whose keys are all listed.
    fn has_closed_body(self) -> bool {
        let is_json_only =
            |types: &serde_json::Map<_, _>| types.keys().all(|name: &String| name == "application/json");
        self.content.is_null()
            || (!self.takes_descriptions && self.content.as_object().is_some_and(is_json_only))
    }

    /// Gives the body without its read-only keys. One that is no JSON is left for the handler to refuse.
    fn check_body(self, body: Bytes) -> Result<Bytes, BadInput> {
        let json = serde_json::from_slice(&body).ok().or_else(|| definitions::document(&body).ok());
        let Some(Value::Object(mut members)) = json else { return Ok(body) };
        if self.content.is_null() {
            return members.keys().next().map_or(Ok(body), |key| Err(unknown(key, "the body", &[])));
        }
        let schema = Schema::of(&self.content["application/json"]["schema"]);
        let (writable, readable, count) = (schema.keys(), self.readable_keys(), members.len());
        members.retain(|key, _| writable.contains(&key.as_str()) || !readable.contains(&key.as_str()));
        let (is_whole, json) = (members.len() == count, Value::Object(members));
        match schema.find_unknown(&json) {
            Some(found) if found.path.is_empty() => Err(unknown(found.key, "the body", &found.known)),
            Some(found) => {
                let place = format!("{} of the body", shown(&found.path.join(".")));
                Err(unknown(found.key, &place, &found.known))
            }
            None if is_whole => Ok(body),
            None => Ok(json.to_string().into()),
        }
    }

    /// The keys that GET shows of what a PUT replaces, by itself or in its list.
    fn readable_keys(self) -> Vec<&'static str> {
        let reply = |route: &str| {
            let responses = &openapi::whole()["paths"][route]["get"]["responses"];
            Schema::of(&responses["200"]["content"]["application/json"]["schema"])
        };
        let Some(route) = self.replaces else { return Vec::new() };
        let mut keys = reply(route).keys();
        if let Some((list, _)) = route.rsplit_once('/').filter(|_| route.ends_with('}')) {
            keys.extend(reply(list).member(list.trim_start_matches("/api/v1/")).items().keys());
        }
        keys
    }
}

fn unknown(key: &str, place: &str, known: &[&str]) -> BadInput {
    let remedy = match (near(key, known.iter().copied()), known.join(", ")) {
        (_, all) if all.is_empty() => format!("remove it: this call takes nothing in {place}"),
        (Some(guess), all) => format!("{guess} Correct or remove it; the fields here are {all}"),
        (None, all) => format!("remove it, or use one of {all}"),
    };
    BadInput::new(format!("unknown field {} in {place}", shown(key)), remedy)
}
