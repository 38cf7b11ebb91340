//! Listening to the quality streams of the services in use and of their stand-ins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use eventloom_connectors::Format;
use eventloom_model::Name;
use eventloom_retry::Policy;
use reqwest::header::HeaderValue;
use reqwest::{RequestBuilder, Url};
use tokio::task::{AbortHandle, JoinSet, block_in_place};
use tokio::time::Instant;

use crate::caller::Caller;
use crate::control::Control;
use crate::ingest::Ingest;
use crate::outbound::{self, Failure};
use crate::worker::Driver;
use crate::{Config, Denied};

const RECONNECTING: Policy = Policy { first: Duration::from_secs(1), longest: Duration::from_secs(60) };
/// The longest that a change of the services in use goes unnoticed.
const LONGEST_REST: Duration = Duration::from_secs(1);
/// A stream that sends nothing for this long, not even a comment, is opened again.
const QUIET: Duration = Duration::from_secs(300);
const LONGEST_MESSAGE: usize = 1 << 20;

#[derive(Clone)]
pub(crate) struct QualityStreams {
    driver: Arc<Driver>,
    control: Arc<Control>,
    ingest: Arc<Ingest>,
    config: Arc<Config>,
}

impl QualityStreams {
    pub fn new(driver: Arc<Driver>, control: Arc<Control>, ingest: Arc<Ingest>, config: Arc<Config>) -> Self {
        Self { driver, control, ingest, config }
    }

    /// Keeps one listener for each stream that the node wants, for ever.
    pub(crate) async fn run(self) {
        let (mut listeners, mut tasks) = (BTreeMap::<(Name, Name), AbortHandle>::new(), JoinSet::new());
        loop {
            let started = Instant::now();
            let wanted = block_in_place(|| self.wanted());
            let unwanted = listeners.extract_if(.., |stream, _| !wanted.contains(stream));
            unwanted.for_each(|(_, listener)| listener.abort());
            while tasks.try_join_next().is_some() {}
            for stream in wanted {
                listeners.entry(stream).or_insert_with_key(|(service, address)| {
                    tasks.spawn(self.clone().listen(service.clone(), address.clone()))
                });
            }
            // The scan covers every service, so a series of registrations must not trigger one each.
            tokio::time::sleep(started.elapsed().saturating_mul(50).min(LONGEST_REST)).await;
            self.control.until_reconfigured().await;
        }
    }

    /// The services that an instance could use, each with the address of its quality stream.
    fn wanted(&self) -> BTreeSet<(Name, Name)> {
        let mut wanted = BTreeSet::new();
        self.driver.scan_services(|node, id, service| {
            if let Some(address) = service.quality_stream.as_ref().filter(|_| node.status().is_candidate(id))
            {
                wanted.insert((service.id.clone(), address.clone()));
            }
        });
        wanted
    }

    async fn listen(self, service: Name, address: Name) {
        let url = match self.config.server.allow_hosts.check(&address) {
            Ok(url) => url,
            Err(why) => return self.report(&service, &format!("its quality stream is not read: {why}")),
        };
        let (mut backoff, mut trouble, mut last_id) = (RECONNECTING.backoff(), None, Vec::new());
        loop {
            let opened = Instant::now();
            let works = || {
                if trouble.take().is_some() {
                    self.report(&service, "its quality stream works again");
                }
            };
            let reading =
                async { self.read(&service, call(&url, &self.config, &last_id)?, &mut last_id, works).await };
            let (outcome, retry_after) =
                reading.await.err().map(|failure| (failure.why, failure.retry_after)).unzip();
            if outcome.is_none() {
                backoff.reset();
            }
            if let Some(why) = outcome.as_ref().filter(|_| outcome != trouble) {
                self.report(&service, &format!("its quality stream fails: {why}"));
            }
            trouble = outcome;
            tokio::time::sleep(backoff.reconnect_delay(opened.elapsed(), retry_after.unwrap_or_default()))
                .await;
        }
    }

    /// Reads server-sent events or JSON Lines as they arrive, and any other reply as one document. It calls `works`
    /// after each complete message, since a healthy stream never ends.
    async fn read(
        &self,
        service: &str,
        call: RequestBuilder,
        last_id: &mut Vec<u8>,
        mut works: impl FnMut(),
    ) -> Result<(), Failure> {
        let mut response = call.send().await.map_err(outbound::cause)?;
        if !response.status().is_success() {
            return Err(Failure::refused(&response, format!("it answers {}", response.status())));
        }
        let kind =
            response.headers().get("content-type").and_then(|value| value.to_str().ok()).unwrap_or_default();
        let (events, lines) =
            (kind.starts_with("text/event-stream"), kind.contains("ndjson") || kind.contains("jsonl"));
        let format = if events || lines { Some(Format::Json) } else { Format::from_media_type(kind) };
        let (mut unread, mut message, mut id) = (Vec::new(), Vec::new(), last_id.clone());
        // Silence is no failure: the next attempt shows whether the other side is still there.
        let end_if_quiet = |error: reqwest::Error| {
            if error.is_timeout() && (events || lines) { Ok(None) } else { Err(outbound::cause(error)) }
        };
        while let Some(chunk) = response.chunk().await.or_else(end_if_quiet)? {
            unread.extend_from_slice(&chunk);
            let whole = unread
                .iter()
                .rposition(|byte| *byte == b'\n')
                .filter(|_| events || lines)
                .map_or(0, |end| end + 1);
            for line in unread.drain(..whole).as_slice().split_inclusive(|byte| *byte == b'\n') {
                message.extend(if events { line.strip_prefix(b"data:").unwrap_or_default() } else { line });
                if let Some(value) = line.strip_prefix(b"id:").filter(|_| events) {
                    id = value.trim_ascii().to_vec();
                }
                if lines || line.trim_ascii().is_empty() {
                    // Advance even past an unreadable message, which would otherwise be resent for ever.
                    last_id.clone_from(&id);
                    self.apply(service, &std::mem::take(&mut message), format)?;
                    works();
                }
            }
            if unread.len() + message.len() > LONGEST_MESSAGE {
                return Err("it sends a message of more than 1 MiB".into());
            }
        }
        self.apply(service, if events { &message } else { &unread }, format)?;
        works();
        Ok(())
    }

    fn apply(&self, service: &str, message: &[u8], format: Option<Format>) -> Result<(), String> {
        if message.trim_ascii().is_empty() {
            return Ok(());
        }
        let tally =
            block_in_place(|| self.ingest.post_updates(&Caller::local(), message, format, Some(service)))
                .map_err(|denied| match denied {
                    Denied::Bad(error) => error.cause,
                    other => other.to_string(),
                })?;
        // A stream may be shared, so updates for other services are not errors. They are just not accepted from it.
        if let Some((_, _, [why, ..])) = tally.topics().last().filter(|_| tally.invalid > 0) {
            self.report(service, &format!("an update from its quality stream was set aside: {why}"));
        }
        Ok(())
    }

    fn report(&self, service: &str, detail: &str) {
        block_in_place(|| self.driver.announce("quality_stream", service, detail));
    }
}

/// Builds the call, with the id of the last event that was read, so that the other side can resume after it.
fn call(url: &Url, config: &Config, last_id: &[u8]) -> Result<RequestBuilder, String> {
    let client =
        outbound::client(url, &config.outbound).read_timeout(QUIET).build().map_err(outbound::cause)?;
    let call =
        client.get(url.clone()).header("accept", "text/event-stream, application/x-ndjson, application/json");
    Ok(match HeaderValue::from_bytes(last_id) {
        Ok(id) if !id.is_empty() => call.header("last-event-id", id),
        _ => call,
    })
}
