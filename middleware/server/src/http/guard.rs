//! Authenticates callers. A server with no token is open to this machine, but not to the web pages that its user
//! visits.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::access::Access;
use super::{Problem, header};
use crate::Config;
use crate::caller::Caller;

pub(super) async fn admit(State(config): State<Arc<Config>>, mut request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>();
    let access = route.map(|route| Access::of(request.method().as_str(), route.as_str()));
    let caller = if config.tokens.is_empty() {
        match refuse_foreign(request.headers()) {
            Ok(()) => Caller::local(),
            Err(problem) => return problem.into_response(),
        }
    } else if matches!(access, Some(Access::Anyone)) {
        return next.run(request).await;
    } else {
        match identify(&config, request.headers()) {
            Ok(caller) => caller,
            Err(problem) => return ([(WWW_AUTHENTICATE, "Bearer")], problem).into_response(),
        }
    };
    request.extensions_mut().insert(caller.clone());
    let mut response = match access.map(|access| access.admit(&caller)) {
        Some(Err(problem)) => problem.into_response(),
        _ => next.run(request).await,
    };
    // For the log.
    response.extensions_mut().insert(caller);
    response
}

pub(super) fn identify(config: &Config, headers: &HeaderMap) -> Result<Caller, Problem> {
    let refusal =
        |detail| Problem::new(StatusCode::UNAUTHORIZED, detail, "send `Authorization: Bearer TOKEN`");
    let presented = header(headers, AUTHORIZATION).split_once(' ');
    // InfluxDB's clients write `Token`.
    let (_, token) = (presented
        .filter(|(scheme, _)| ["bearer", "token"].iter().any(|own| scheme.eq_ignore_ascii_case(own))))
    .ok_or_else(|| refusal("this server needs a token"))?;
    Caller::identify(&config.tokens, token.trim())
        .ok_or_else(|| refusal("the token is not one of this server's"))
}

/// Refuses a foreign Host (DNS rebinding) or a foreign Origin (a call from another site's page).
fn refuse_foreign(headers: &HeaderMap) -> Result<(), Problem> {
    let (host, origin) = (header(headers, HOST), header(headers, ORIGIN));
    let site = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://"));
    let (name, value) = if headers.contains_key(HOST) && !is_loopback(host) {
        ("Host", host)
    } else if headers.contains_key(ORIGIN) && site != Some(host) {
        ("Origin", origin)
    } else {
        return Ok(());
    };
    let detail = format!("this server has no token, so it refuses the foreign {name} \"{value}\"");
    let remedy = "call it as localhost or 127.0.0.1, and not from another site";
    Err(Problem::new(StatusCode::FORBIDDEN, detail, remedy))
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
