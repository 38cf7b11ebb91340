//! What all of the server's own HTTP calls share.

use std::error::Error;

use reqwest::{Client, ClientBuilder, Url, redirect};

/// For an address that has been checked. A redirect or a proxy would lead to a host that was never allowed.
pub(crate) fn client(url: &Url) -> ClientBuilder {
    let builder = Client::builder().redirect(redirect::Policy::none()).no_proxy();
    let builder = builder.user_agent(concat!("eventloom/", env!("CARGO_PKG_VERSION")));
    // Loading the system's certificates is slow, and fails on a system that has none.
    if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder }
}

/// The innermost cause, which says most. The address may hold a token, so it is left out.
pub(crate) fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    cause.map_or_else(|| error.to_string(), ToString::to_string)
}
