//! Keeping a peer's feed open.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use eventloom_retry::Policy;
use tokio::task::block_in_place;

use super::import::Session;
use super::link::{LARGEST_MESSAGE, Link};
use super::{Frame, Peer};
use crate::outbound::Failure;
use crate::peers::Peers;

const RECONNECTING: Policy = Policy { first: Duration::from_millis(125), longest: Duration::from_secs(4) };

/// Follows a peer's feed, and reconnects whenever it ends.
pub(super) async fn follow(peers: Arc<Peers>, peer: Arc<Peer>, link: Link) {
    let mut backoff = RECONNECTING.backoff();
    loop {
        let began = Instant::now();
        let Err(Failure { why, retry_after, .. }) = read(&peers, &peer, &link).await;
        block_in_place(|| peer.fail(&peers.driver, why));
        tokio::time::sleep(backoff.reconnect_delay(began.elapsed(), retry_after)).await;
    }
}

async fn read(peers: &Peers, peer: &Peer, link: &Link) -> Result<Infallible, Failure> {
    let (mut session, following) = block_in_place(|| Session::resume(peers, peer));
    let body = serde_json::to_vec(&following).expect("it is plain data");
    let (mut response, mut line) = (link.post("offers", body).await?, Vec::new());
    if response
        .headers()
        .get("content-type")
        .is_none_or(|kind| !kind.as_bytes().starts_with(b"text/event-stream"))
    {
        return Err("its reply is not a feed; check that its address is that of an Eventloom server".into());
    }
    loop {
        let chunk = link.chunk(&mut response).await?.ok_or("it has ended its feed")?;
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if line.len() > LARGEST_MESSAGE {
                return Err(
                    format!("it sends more than {} MiB at once; import less", LARGEST_MESSAGE >> 20).into()
                );
            }
            if line.ends_with(b"\n")
                && let Some(data) = std::mem::take(&mut line).strip_prefix(b"data:")
            {
                let frame: Frame = serde_json::from_slice(data).map_err(|error| {
                    format!("its feed cannot be read: {}", link.quote(&error.to_string()))
                })?;
                block_in_place(|| session.take(frame))?;
            }
        }
    }
}
