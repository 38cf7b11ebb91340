//! Fetching an address again and again.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Url};
use tokio::time::MissedTickBehavior;

use super::source::{Received, Source, Trouble};
use crate::{Driver, outbound, wall_clock};

/// For one whole reply.
const PATIENCE: Duration = Duration::from_secs(30);
const LARGEST_REPLY: usize = 16 << 20;

/// Runs for ever. `url` has been checked against the allowed hosts.
pub(super) async fn poll(driver: &Arc<Driver>, source: &Source, url: &Url, every: Duration) {
    let client = match outbound::client(url).timeout(PATIENCE).build() {
        Ok(client) => client,
        Err(error) => return source.fail(driver, failed(error)),
    };
    let mut ticks = tokio::time::interval(every);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        match async { source.store(driver, &[fetch(&client, url).await?], false).await }.await {
            Ok(None) => source.work(driver),
            // Such as an error page that is sent with status 200.
            Ok(Some(cause)) => {
                source.fail(driver, Trouble::Own(format!("its reply cannot be read: {cause}")))
            }
            Err(trouble) => source.fail(driver, trouble),
        }
    }
}

async fn fetch(client: &Client, url: &Url) -> Result<Received, Trouble> {
    let mut response = client.get(url.clone()).send().await.map_err(failed)?;
    let status = response.status();
    if !status.is_success() {
        let hint = if status.is_redirection() {
            "; redirects are not followed, so give the final address"
        } else {
            ""
        };
        return Err(Trouble::Own(format!("it answers {status}{hint}")));
    }
    let media_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let (media_type, mut body) = (media_type.unwrap_or_default().to_owned(), Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > LARGEST_REPLY {
            return Err(Trouble::Own(format!("its reply is larger than {} MiB", LARGEST_REPLY >> 20)));
        }
    }
    Ok(Received { body: body.into(), media_type, arrival: Some(wall_clock()), ..Received::default() })
}

fn failed(error: reqwest::Error) -> Trouble {
    Trouble::Own(outbound::cause(error))
}
