//! `ETag`, `If-Match` and `If-None-Match`, so that one editor does not overwrite another's change.
//!
//! A tag is a digest of a definition, and does not change with the status that a reply shows beside it.

use std::sync::Arc;

use axum::body::{Bytes, to_bytes};
use axum::extract::{FromRef, MatchedPath, Request, State};
use axum::http::header::{CONTENT_TYPE, ETAG, IF_MATCH, IF_NONE_MATCH};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use eventloom_connectors::service_to_json;
use eventloom_model::fingerprint;
use serde_json::json;
use tokio::sync::RwLock;

use super::{Api, Problem, blocking, header};
use crate::caller::Caller;
use crate::documents::{self, Kind};

/// The write lock. A conditional write holds it exclusively, so nothing changes between the check and the write.
#[derive(Clone, Default)]
pub(super) struct Writing(Arc<RwLock<()>>);

/// What a route reads or writes.
#[derive(Clone, Copy, PartialEq)]
enum Resource {
    Service,
    Request,
    /// Those in the body.
    Requests,
    Mapping,
    Source,
    Subscription,
    Broker,
    Site,
    /// It writes to some of the others, and has no tag of its own.
    Other,
}

impl Resource {
    fn of(method: &Method, route: &str) -> Option<Self> {
        Some(match route.strip_prefix("/api/v1/").unwrap_or(route) {
            "services/{id}" => Self::Service,
            "requests/{name}" => Self::Request,
            "mappings/{name}" => Self::Mapping,
            "sources/{name}" => Self::Source,
            "subscriptions/{name}" => Self::Subscription,
            "brokers/{name}" => Self::Broker,
            "site" => Self::Site,
            _ if method.is_safe() => return None,
            "requests" => Self::Requests,
            "services" | "imports" | "/store" | "/store/{*path}" => Self::Other,
            _ => return None,
        })
    }

    /// The resource's ETag. None if it does not exist, or is hidden from the caller. Blocks.
    fn tag(self, api: &Api, caller: &Caller, name: &str) -> Option<String> {
        let (parts, duties) = (&api.0.parts, &api.0.duties);
        let definition = match self {
            Self::Service => {
                let (descriptions, core) = (parts.registry.descriptions(), parts.driver.core());
                let service = core.node().catalog().entry(core.node().catalog().find(name)?).service.as_ref();
                service_to_json(
                    service.filter(|service| caller.may_use_service(&service.id))?,
                    &descriptions.vocabulary,
                )
            }
            Self::Request | Self::Requests => parts
                .driver
                .core()
                .node()
                .request(name)
                .filter(|_| caller.may_use_request(name))?
                .to_string()
                .into(),
            Self::Mapping => parts.inputs.mappings().remove(name)?,
            Self::Source => json!(parts.inputs.definitions().get(name)?),
            Self::Subscription => json!(duties.outbox.definitions().get(name)?),
            Self::Broker => json!(parts.brokers.list().get(name)?),
            Self::Site => json!(duties.site.dump().ok()?.files),
            Self::Other => return None,
        };
        Some(format!("\"{:016x}\"", fingerprint(definition.to_string().as_bytes()) as u64))
    }
}

/// A proxy that compresses a reply marks its tag as weak.
fn listed(headers: &HeaderMap, name: HeaderName) -> Vec<String> {
    let tags = headers.get_all(name).into_iter().flat_map(|value| value.to_str().unwrap_or("?").split(','));
    let quoted = |tag: &str| {
        if tag == "*" {
            tag.to_owned()
        } else {
            format!("\"{}\"", tag.trim_start_matches("W/").trim_matches('"'))
        }
    };
    tags.map(str::trim).map(quoted).collect()
}

/// Checks `If-Match` and `If-None-Match` against `tags`, the ETags of the existing items that the call would replace.
fn require(headers: &HeaderMap, tags: &[String]) -> Result<(), Problem> {
    let (wanted, unwanted) = (listed(headers, IF_MATCH), listed(headers, IF_NONE_MATCH));
    let has = |list: &[String], tag: &String| list.iter().any(|one| one == "*" || one == tag);
    let is_gone = |one: &String| if one == "*" { tags.is_empty() } else { !tags.contains(one) };
    let (detail, remedy) = if tags.iter().any(|tag| has(&unwanted, tag)) {
        ("that name is already in use", "choose another name, or edit that one")
    } else if !wanted.is_empty() && tags.iter().any(|tag| !has(&wanted, tag)) {
        ("this item has been changed since you read it", "read it again, and reapply your change")
    } else if !wanted.is_empty()
        && (tags.is_empty() || (wanted.len() > tags.len() && wanted.iter().any(is_gone)))
    {
        ("this item has been deleted since you read it", "add it as a new one, if it is still wanted")
    } else {
        return Ok(());
    };
    Err(Problem::new(StatusCode::PRECONDITION_FAILED, detail, remedy))
}

fn request_names(headers: &HeaderMap, body: Bytes) -> Result<Vec<String>, Problem> {
    let body = super::mime::as_file(headers, body)?;
    let (requests, _) =
        documents::requests(&body, Kind::of_body(header(headers, CONTENT_TYPE), &body), None)?;
    Ok(requests.iter().map(|request| request.name.to_string()).collect())
}

pub(super) async fn check(State(api): State<Api>, request: Request, next: Next) -> Result<Response, Problem> {
    let route = request.extensions().get::<MatchedPath>();
    let resource = route.and_then(|route| Resource::of(request.method(), route.as_str()));
    let Some((resource, caller)) =
        resource.and_then(|resource| Some((resource, request.extensions().get::<Caller>()?.clone())))
    else {
        return Ok(next.run(request).await);
    };
    let name = request.uri().path().rsplit('/').next().unwrap_or_default();
    let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned();
    let writing = Writing::from_ref(&api);
    let tags = move |names: Vec<String>| {
        let (api, caller) = (api.clone(), caller.clone());
        blocking(move || {
            Ok(Vec::from_iter(names.iter().filter_map(|name| resource.tag(&api, &caller, name))))
        })
    };
    if request.method().is_safe() {
        // First, so that the tag is never newer than what the reply shows.
        let tags = tags(vec![name]).await?;
        return Ok(tagged(next.run(request).await, &tags));
    }
    // A task of its own keeps the lock until the write has ended, even if its caller goes away.
    let write = tokio::spawn(async move {
        let is_conditional =
            [IF_MATCH, IF_NONE_MATCH].iter().any(|name| request.headers().contains_key(name));
        let is_alone = is_conditional || resource == Resource::Site;
        let _held = if is_alone {
            (Some(writing.0.write().await), None)
        } else {
            (None, Some(writing.0.read().await))
        };
        let (parts, body) = request.into_parts();
        let body = to_bytes(body, usize::MAX).await.map_err(|_| Problem::internal())?;
        if is_conditional {
            let names = match resource {
                Resource::Other => Err(eventloom_model::BadInput::new(
                    "this call has no ETag for If-Match or If-None-Match to compare with",
                    "PUT each service separately, by its id",
                ))?,
                Resource::Requests => request_names(&parts.headers, body.clone())?,
                _ => vec![name.clone()],
            };
            require(&parts.headers, &tags(names).await?)?;
        }
        let is_put = parts.method == Method::PUT;
        let response = next.run(Request::from_parts(parts, body.into())).await;
        Ok(if is_put { tagged(response, &tags(vec![name]).await?) } else { response })
    });
    write.await.unwrap_or_else(|_| Err(Problem::internal()))
}

fn tagged(mut response: Response, tags: &[String]) -> Response {
    if let Some(tag) = tags
        .first()
        .filter(|_| response.status().is_success())
        .and_then(|tag| HeaderValue::try_from(tag).ok())
    {
        response.headers_mut().insert(ETAG, tag);
    }
    response
}
