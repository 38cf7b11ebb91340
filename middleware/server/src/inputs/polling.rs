//! Polls a URL, and follows its pagination.

use std::collections::HashSet;
use std::time::Duration;

use eventloom_connectors::gzip;
use eventloom_model::fingerprint;
use eventloom_text::Charset;
use reqwest::header::{ACCEPT_ENCODING, CONTENT_TYPE, LINK};
use reqwest::{Client, Url};
use tokio::task::block_in_place;
use tokio::time::{MissedTickBehavior, sleep};

use super::pagination::{Continuation, continuation};
use super::received::Received;
use super::source::{Source, Trouble};
use crate::inputs::Inputs;
use crate::outbound::{self, Failure};
use crate::{Config, wall_clock};

/// The timeout for one page.
const PATIENCE: Duration = Duration::from_secs(30);
/// The size limit of one page, both as it is sent and unpacked.
const LARGEST_REPLY: usize = 16 << 20;
/// How often in a row a page is asked for again after a `Retry-After`, before the poll is given up.
const MOST_DEFERRALS: u32 = 5;

pub(super) struct Polled {
    /// It has been checked against the allowed hosts.
    pub url: Url,
    pub every: Duration,
    /// The most pages that one poll reads.
    pub pages: u32,
}

struct Poller<'a> {
    inputs: &'a Inputs,
    source: &'a Source,
    polled: &'a Polled,
    client: Client,
}

/// Polls a source in a loop.
pub(super) async fn poll(inputs: &Inputs, source: &Source, polled: &Polled, config: &Config) {
    let client = match outbound::client(&polled.url, &config.outbound).timeout(PATIENCE).build() {
        Ok(client) => client,
        Err(error) => return source.fail(inputs, Trouble::Own(outbound::cause(error))),
    };
    let (poller, mut announced) = (Poller { inputs, source, polled, client }, None);
    let mut ticks = tokio::time::interval(polled.every);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        match poller.read_pages().await {
            Ok(unread) => {
                if let Some(detail) = unread.as_ref().filter(|_| unread != announced) {
                    block_in_place(|| source.continuity.announce_loss(&inputs.driver, detail));
                }
                source.work(inputs, unread.as_deref());
                announced = unread;
            }
            Err(trouble) => source.fail(inputs, trouble),
        }
    }
}

impl Poller<'_> {
    /// Stores one page after another. Returns the reason if any are left unread.
    async fn read_pages(&self) -> Result<Option<String>, Trouble> {
        let (mut url, mut visited, mut unread) = (self.polled.url.clone(), HashSet::new(), None);
        loop {
            visited.insert(fingerprint(url.as_str().as_bytes()));
            let on_page = |why: String| match visited.len() {
                1 => Trouble::Own(why),
                number => Trouble::Own(format!("on page {number}, {why}")),
            };
            let (page, Continuation { next, unreachable, count }) =
                self.fetch_patiently(&url, on_page).await?;
            // Such as an error page that is sent with status 200.
            if let Some(cause) = self.source.store(self.inputs, &[page], false).await? {
                return Err(on_page(format!("its reply cannot be read: {cause}")));
            }
            // The last of the pages that links have led to still shows the count.
            let unlinked = count.filter(|_| visited.len() == 1 && next.is_none()).map(str::to_owned);
            unread = unread.or(unreachable.or(unlinked).map(|key| {
                format!(
                    "`{key:.100}` indicates more data, which is not fetched; ask for all of it in one reply"
                )
            }));
            let Some(next) = next else { return Ok(unread) };
            // An address is never quoted, as it may hold a token.
            let why = match url.join(&next) {
                Err(_) => "its link is not a valid URL; ask for all the data in one reply".to_owned(),
                Ok(next) if next.origin() != url.origin() || next.authority().contains('@') => format!(
                    "its link leads to another origin, {:.200}, or holds credentials; poll the origin that the links name",
                    next.origin().ascii_serialization()
                ),
                Ok(next) if visited.contains(&fingerprint(next.as_str().as_bytes())) => {
                    "its link leads back to a page that has been read; check the other server's paging"
                        .to_owned()
                }
                Ok(_) if visited.len() >= self.polled.pages as usize => {
                    format!("a poll reads no more than {}; raise `pages`, or ask for less", self.polled.pages)
                }
                Ok(next) => {
                    url = next;
                    continue;
                }
            };
            return Ok(Some(format!("a next page is not read, as {why}")));
        }
    }

    /// Fetches a page. If rate-limited, it waits as long as `Retry-After` says, and then goes on with the same page:
    /// under a rate limit, a poll that began again would never reach the last.
    async fn fetch_patiently(
        &self,
        url: &Url,
        trouble: impl Fn(String) -> Trouble,
    ) -> Result<(Received, Continuation), Trouble> {
        let mut deferrals = 0;
        loop {
            let Failure { why, retry_after, .. } = match self.fetch(url).await {
                Ok(page) => return Ok(page),
                Err(failure) => failure,
            };
            if !retry_after.is_zero() {
                self.source.fail(self.inputs, trouble(why.clone()));
                sleep(retry_after).await;
                deferrals += 1;
            }
            if retry_after.is_zero() || *url == self.polled.url || deferrals > MOST_DEFERRALS {
                return Err(trouble(why));
            }
        }
    }

    async fn fetch(&self, url: &Url) -> Result<(Received, Continuation), Failure> {
        let call = self.client.get(url.clone()).header(ACCEPT_ENCODING, "gzip");
        let mut response = call.send().await.map_err(outbound::cause)?;
        let status = response.status();
        if !status.is_success() {
            let hint = if status.is_redirection() {
                "; redirects are not followed, so give the final address"
            } else {
                ""
            };
            return Err(Failure::refused(&response, format!("it answers {status}{hint}")));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(outbound::cause)? {
            body.extend_from_slice(&chunk);
            check_size(&body)?;
        }
        let values =
            |name| response.headers().get_all(name).into_iter().filter_map(|value| value.to_str().ok());
        block_in_place(|| {
            // The link to the next page may be inside, so this cannot be left to the reader of messages.
            if gzip::is_packed(&body) {
                body = gzip::unpack(&body, LARGEST_REPLY).map_err(|error| error.cause)?;
                check_size(&body)?;
            }
            let media_type = values(CONTENT_TYPE).next().unwrap_or_default().to_owned();
            // The reader reports a body that is no text.
            let charset = Charset::of_media_type(&media_type).ok().flatten().unwrap_or(Charset::UTF_8);
            let continuation =
                continuation(values(LINK), &charset.decode_marking_damage(&body).unwrap_or_default());
            let page = Received {
                body: body.into(),
                media_type,
                arrival: Some(wall_clock()),
                ..Received::default()
            };
            Ok((page, continuation))
        })
    }
}

fn check_size(body: &[u8]) -> Result<(), String> {
    if body.len() > LARGEST_REPLY {
        return Err(format!("its reply is larger than {} MiB", LARGEST_REPLY >> 20));
    }
    Ok(())
}
