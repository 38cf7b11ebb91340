//! What all of the server's own calls share.

use std::error::Error;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, Response, Url, redirect};

use crate::config::OutboundSection;

/// Why a call or a connection has failed.
pub(crate) struct Failure {
    pub why: String,
    /// How long the other side has asked to be left alone. Zero if it has not.
    pub retry_after: Duration,
}

impl Failure {
    /// For a reply whose status is not a success.
    pub fn refused(response: &Response, why: String) -> Self {
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        Self { why, retry_after: eventloom_retry::retry_after(header) }
    }
}

impl<T: Into<String>> From<T> for Failure {
    fn from(why: T) -> Self {
        Self { why: why.into(), retry_after: Duration::ZERO }
    }
}

/// For an address that has been checked. A redirect or a proxy would lead to a host that was never allowed.
pub(crate) fn client(url: &Url, section: &OutboundSection) -> ClientBuilder {
    let builder = Client::builder().redirect(redirect::Policy::none()).no_proxy();
    let builder = builder.user_agent(concat!("eventloom/", env!("CARGO_PKG_VERSION")));
    // Loading the system's certificates is slow, and fails on a system that has none.
    if url.scheme() == "http" {
        builder.tls_certs_only([])
    } else {
        builder.tls_certs_merge(section.ca.clone())
    }
}

/// The innermost cause, which says most. The address may hold a token, so it is left out.
pub(crate) fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    crate::advice::with_advice(cause.unwrap_or(&error))
}
