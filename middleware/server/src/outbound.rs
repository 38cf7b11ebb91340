//! What the server's outgoing calls have in common.

use std::error::Error;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, Response, Url, redirect};

use crate::config::OutboundSection;

/// The timeout for connecting, and for each delivery.
const PATIENCE: Duration = Duration::from_secs(15);

/// Why a call or a connection has failed.
pub(crate) struct Failure {
    pub why: String,
    /// The delay before a retry that the other side has asked for. Zero if it has asked for none.
    pub retry_after: Duration,
    /// Whether the other side rejects the content itself, so that a retry is useless.
    pub is_final: bool,
}

impl Failure {
    /// The failure for a reply whose status is not a success.
    pub fn refused(response: &Response, why: String) -> Self {
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        // Other statuses concern the address, the login or a temporary condition, and apply whatever is sent.
        let is_final = matches!(response.status().as_u16(), 400 | 413 | 422);
        Self { why, retry_after: eventloom_retry::retry_after(header), is_final }
    }

    pub fn for_good(why: impl Into<String>) -> Self {
        Self { is_final: true, ..why.into().into() }
    }
}

impl<T: Into<String>> From<T> for Failure {
    fn from(why: T) -> Self {
        Self { why: why.into(), retry_after: Duration::ZERO, is_final: false }
    }
}

/// A client for an address that has been checked. It uses no redirect or proxy, which could lead to a host that was
/// never allowed.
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

/// The innermost cause of an error, which is the most specific. The URL may hold a token, so it is omitted.
pub(crate) fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    crate::advice::with_advice(cause.unwrap_or(&error))
}

pub(crate) async fn patiently<T, E: From<String>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let outcome = tokio::time::timeout(PATIENCE, work).await;
    outcome.unwrap_or_else(|_| Err(format!("there was no answer in {} s", PATIENCE.as_secs()).into()))
}
