//! A server with no token is open to this machine, but not to the web pages that its user visits.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{Problem, header};

pub(super) async fn local_callers_only(request: Request, next: Next) -> Response {
    let (host, origin) = (header(request.headers(), HOST), header(request.headers(), ORIGIN));
    // A foreign Host is a name that has been pointed at this machine, and a foreign Origin is another site's page.
    let (name, value) = if request.headers().contains_key(HOST) && !is_loopback(host) {
        ("Host", host)
    } else if request.headers().contains_key(ORIGIN) && origin.strip_prefix("http://") != Some(host) {
        ("Origin", origin)
    } else {
        return next.run(request).await;
    };
    let detail = format!("this server has no token, so it refuses the foreign {name} \"{value}\"");
    Problem::new(
        StatusCode::FORBIDDEN,
        detail,
        "call it as localhost or 127.0.0.1, and not from another site",
    )
    .into_response()
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
