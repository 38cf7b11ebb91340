//! Calls a peer. Error messages contain neither its address nor its token.

use std::time::Duration;

use axum::body::Bytes;
use eventloom_model::BadInput;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Response, Url};

use super::Definition;
use crate::Config;
use crate::config::{OutboundSection, PeerSection, Secret};
use crate::outbound::{self, Failure};

/// The size limit of one frame or reply.
pub(super) const LARGEST_MESSAGE: usize = 64 << 20;
/// How much of a refusal is passed on, in characters.
const LONGEST_COMPLAINT: usize = 300;

#[derive(Clone)]
pub(super) struct Link {
    client: Client,
    base: Url,
    token: Option<Secret>,
    timeout: Duration,
}

impl Link {
    pub fn new(name: &str, definition: &Definition, config: &Config) -> Result<Self, BadInput> {
        let bad = |why: String| {
            let (cause, remedy) = why.split_once("; ").unwrap_or((&why, "correct it"));
            BadInput::new(format!("the peer cannot be called: {cause}"), remedy)
        };
        let written;
        let section = match (config.peers.get(name), &definition.url) {
            (Some(section), None) => section,
            (None, Some(url)) => {
                written = PeerSection::at(url).map_err(bad)?;
                config.server.allow_hosts.check(url).map_err(bad)?;
                &written
            }
            (Some(_), Some(_)) => {
                return Err(bad(format!("[peers.{name}] gives its address already; leave out `url`")));
            }
            (None, None) => {
                return Err(bad(format!("it has no address; give a `url`, or configure [peers.{name}]")));
            }
        };
        let builder = match &section.certificates {
            Some(own) => {
                outbound::client(&section.url, &OutboundSection::default()).tls_certs_only(own.clone())
            }
            None => outbound::client(&section.url, &config.outbound),
        };
        let client =
            builder.build().map_err(|error| bad(format!("{}; give it a `ca`", outbound::cause(error))))?;
        let timeout = Duration::from_millis(definition.timeout().0 as u64);
        Ok(Self { client, base: section.url.clone(), token: section.token.clone(), timeout })
    }

    /// Posts JSON to a route under `/api/v1`.
    pub async fn post(&self, route: &str, body: Vec<u8>) -> Result<Response, Failure> {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an http URL has a path").pop_if_empty().extend(["api", "v1", route]);
        let mut call = self.client.post(url).header(CONTENT_TYPE, "application/json").body(body);
        if let Some(token) = &self.token {
            call = call.bearer_auth(token.expose().trim());
        }
        let response = self.in_time(call.send()).await?;
        if response.status().is_success() { Ok(response) } else { Err(self.refusal(response).await) }
    }

    pub async fn chunk(&self, response: &mut Response) -> Result<Option<Bytes>, String> {
        self.in_time(response.chunk()).await
    }

    pub async fn whole(&self, mut response: Response) -> Result<Vec<u8>, String> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk(&mut response).await? {
            body.extend_from_slice(&chunk);
            if body.len() > LARGEST_MESSAGE {
                return Err(format!("its reply is larger than {} MiB", LARGEST_MESSAGE >> 20));
            }
        }
        Ok(body)
    }

    async fn in_time<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, String> {
        let late = |_| format!("it has sent nothing for {:?}", self.timeout);
        tokio::time::timeout(self.timeout, step).await.map_err(late)?.map_err(outbound::cause)
    }

    async fn refusal(&self, mut response: Response) -> Failure {
        let (status, body) = (response.status(), self.chunk(&mut response).await.ok().flatten());
        let problem: serde_json::Value =
            serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default();
        let detail = problem["detail"].as_str().map(|detail| format!(": {}", self.quote(detail)));
        let remedy = match status.as_u16() {
            401 | 403 => "; check the `token` in its [peers.NAME] section",
            300..=399 => "; redirects are not followed, so give the final address",
            404 | 405 => "; check that its address is that of an Eventloom server",
            _ => "",
        };
        Failure::refused(&response, format!("it answers {status}{}{remedy}", detail.unwrap_or_default()))
    }

    /// Sanitises a peer's message for our log.
    pub fn quote(&self, words: &str) -> String {
        let hidden = self.token.as_ref().map(|token| words.replace(token.expose().trim(), "(hidden)"));
        hidden
            .as_deref()
            .unwrap_or(words)
            .chars()
            .filter(|c| !c.is_control())
            .take(LONGEST_COMPLAINT)
            .collect()
    }
}
