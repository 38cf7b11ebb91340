//! What all of the server's own calls share.

use std::error::Error;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, Response, Url, redirect};

use crate::config::OutboundSection;

/// For connecting, and for each delivery.
const PATIENCE: Duration = Duration::from_secs(15);

/// Why a call or a connection has failed.
pub(crate) struct Failure {
    pub why: String,
    /// How long the other side has asked to be left alone. Zero if it has not.
    pub retry_after: Duration,
    /// The other side objects to what was sent, so that to send the same again is no use.
    pub is_final: bool,
}

impl Failure {
    /// For a reply whose status is not a success.
    pub fn refused(response: &Response, why: String) -> Self {
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        // Other statuses speak of the address, the login or the moment, and hold for whatever is sent.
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

pub(crate) async fn patiently<T, E: From<String>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let outcome = tokio::time::timeout(PATIENCE, work).await;
    outcome.unwrap_or_else(|_| Err(format!("there was no answer in {} s", PATIENCE.as_secs()).into()))
}
