//! Listening to the quality streams of the services in use and of their stand-ins.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use eventloom_connectors::Format;
use eventloom_model::Name;
use reqwest::Url;
use tokio::task::{AbortHandle, JoinSet, block_in_place};
use tokio::time::Instant;

use crate::config::AllowedHosts;
use crate::{Denied, Driver, outbound};

/// The pause before connecting again. It doubles with each early failure in a row, up to the longest.
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A stream that sends nothing for this long, not even a comment, is opened again.
const QUIET: Duration = Duration::from_secs(300);
const LONGEST_MESSAGE: usize = 1 << 20;

/// Keeps one listener for each stream that the node wants, for ever.
pub(crate) async fn follow(driver: Arc<Driver>, allowed: AllowedHosts) {
    let (mut listeners, mut tasks) = (BTreeMap::<(Name, Name), AbortHandle>::new(), JoinSet::new());
    loop {
        let started = Instant::now();
        let wanted = block_in_place(|| driver.core().node.quality_streams());
        let unwanted = listeners.extract_if(.., |stream, _| !wanted.contains(stream));
        unwanted.for_each(|(_, listener)| listener.abort());
        while tasks.try_join_next().is_some() {}
        for stream in wanted {
            listeners.entry(stream).or_insert_with_key(|(service, address)| {
                tasks.spawn(listen(driver.clone(), service.clone(), allowed.check(address)))
            });
        }
        // It looks at every service, so a run of registrations must not have it do that for each.
        tokio::time::sleep(started.elapsed().saturating_mul(50).min(PAUSE)).await;
        driver.reconfigured.notified().await;
    }
}

async fn listen(driver: Arc<Driver>, service: Name, url: Result<Url, String>) {
    let url = match url {
        Ok(url) => url,
        Err(why) => return report(&driver, &service, &format!("its quality stream is not read: {why}")),
    };
    let (mut pause, mut trouble) = (PAUSE, None);
    loop {
        let opened = Instant::now();
        let works = || {
            if trouble.take().is_some() {
                report(&driver, &service, "its quality stream works again");
            }
        };
        let outcome = read(&driver, &service, url.clone(), works).await.err();
        let is_futile = outcome.is_some() && opened.elapsed() < LONGEST_PAUSE;
        pause = if is_futile { LONGEST_PAUSE.min(pause * 2) } else { PAUSE };
        if let Some(why) = outcome.as_ref().filter(|_| outcome != trouble) {
            report(&driver, &service, &format!("its quality stream fails: {why}"));
        }
        trouble = outcome;
        tokio::time::sleep(pause).await;
    }
}

/// Reads server-sent events or JSON Lines as they come, and any other reply as one document.
/// It calls `works` after each whole message, as a stream that is well never ends.
async fn read(driver: &Arc<Driver>, service: &str, url: Url, mut works: impl FnMut()) -> Result<(), String> {
    let client = outbound::client(&url).read_timeout(QUIET).build();
    let request = client
        .map_err(outbound::cause)?
        .get(url)
        .header("accept", "text/event-stream, application/x-ndjson, application/json");
    let mut response = request.send().await.map_err(outbound::cause)?;
    if !response.status().is_success() {
        return Err(format!("it answers {}", response.status()));
    }
    let kind =
        response.headers().get("content-type").and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (events, lines) =
        (kind.starts_with("text/event-stream"), kind.contains("ndjson") || kind.contains("jsonl"));
    let format = if events || lines { Some(Format::Json) } else { Format::from_media_type(kind) };
    let (mut unread, mut message) = (Vec::new(), Vec::new());
    // Silence is no failure: the next attempt shows whether the other side is still there.
    let end_if_quiet = |error: reqwest::Error| match error.is_timeout() && (events || lines) {
        true => Ok(None),
        false => Err(outbound::cause(error)),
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
            if lines || line.trim_ascii().is_empty() {
                apply(driver, service, &std::mem::take(&mut message), format)?;
                works();
            }
        }
        if unread.len() + message.len() > LONGEST_MESSAGE {
            return Err("it sends a message of more than 1 MiB".to_owned());
        }
    }
    apply(driver, service, if events { &message } else { &unread }, format).map(|()| works())
}

fn apply(driver: &Arc<Driver>, service: &str, message: &[u8], format: Option<Format>) -> Result<(), String> {
    if message.trim_ascii().is_empty() {
        return Ok(());
    }
    let tally =
        block_in_place(|| driver.post_updates(message, format, Some(service))).map_err(
            |denied| match denied {
                Denied::Bad(error) => error.cause,
                other => other.to_string(),
            },
        )?;
    // A stream may be shared, so updates for other services are no fault. They are just not its to give.
    if let Some((_, _, [why, ..])) = tally.topics().last().filter(|_| tally.invalid > 0) {
        report(driver, service, &format!("an update from its quality stream was set aside: {why}"));
    }
    Ok(())
}

fn report(driver: &Driver, service: &str, detail: &str) {
    block_in_place(|| driver.announce("quality_stream", service, detail));
}
