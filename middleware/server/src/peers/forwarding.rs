//! Carrying the node's shipments to one host, and the answers back.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use eventloom_runtime::Dispatch;
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::Peer;
use super::link::Link;
use super::shipments::{Answers, Consignment, WireShipment};
use crate::worker::Driver;

/// The pause between dispatches while something is forwarded, and while nothing is.
const BUSY_PAUSE: Duration = Duration::from_millis(5);
const IDLE_PAUSE: Duration = Duration::from_millis(100);
/// A host is called at least this often, which shows each of us that the other is there.
const HEARTBEAT: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(1);

/// A registered host. However its task ends, the forwarded instances return to this server.
struct Host {
    driver: Arc<Driver>,
    peer: Arc<Peer>,
}

impl Host {
    fn give_up(&self) -> usize {
        self.driver.drive(|core, now| core.node_mut().handle_host_lost(now, &self.peer.name))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.give_up();
    }
}

/// Forwards to one peer, in a loop.
pub(super) async fn serve(driver: Arc<Driver>, peer: Arc<Peer>, link: Link) {
    let host = Host { driver, peer };
    loop {
        let Err(why) = carry(&host, &link).await;
        block_in_place(|| match host.give_up() {
            0 => {}
            count => host.peer.announce(
                &host.driver,
                "forwarding",
                &format!("the {count} instances forwarded to this peer run locally again: {why}"),
            ),
        });
        host.peer.live.send_modify(|live| (live.forwarded, live.refusal) = (None, why));
        sleep(AFTER_FAILURE).await;
    }
}

async fn carry(Host { driver, peer }: &Host, link: &Link) -> Result<Infallible, String> {
    let mut random = [0; 16];
    aws_lc_rs::rand::fill(&mut random).map_err(|_| "this machine gives no random numbers")?;
    let owner = format!("{:032x}", u128::from_le_bytes(random));
    let lease_ms = 2 * (peer.definition.timeout().0 as u64 + HEARTBEAT.as_millis() as u64);
    let (mut there, mut called) = (BTreeSet::new(), None::<Instant>);
    loop {
        let (Dispatch { shipments, tickets }, is_busy) = block_in_place(|| {
            driver.drive(|core, now| {
                (core.node_mut().poll_dispatch(now, &peer.name), core.node().is_forwarding())
            })
        });
        let before = std::mem::replace(&mut there, tickets.into_iter().collect());
        let leaving: Vec<u64> = before.difference(&there).copied().collect();
        if !shipments.is_empty()
            || !leaving.is_empty()
            || called.is_none_or(|called| called.elapsed() >= HEARTBEAT)
        {
            let asked: Vec<u64> = shipments.iter().map(|shipment| shipment.ticket).collect();
            let body = block_in_place(|| {
                let shipments = shipments.into_iter().map(WireShipment::of).collect();
                serde_json::to_vec(&Consignment { owner: owner.clone(), lease_ms, leaving, shipments })
            });
            let response = link.post("guests", body.expect("it is plain data")).await;
            let reply = link.whole(response.map_err(|failure| failure.why)?).await?;
            let refused = block_in_place(|| take_answers(driver, peer, link, &asked, &reply))?;
            refused.iter().for_each(|ticket| _ = there.remove(ticket));
            peer.live.send_modify(|live| (live.forwarded, live.refusal) = (Some(there.len()), String::new()));
            called = Some(Instant::now());
        }
        sleep(if is_busy { BUSY_PAUSE } else { IDLE_PAUSE }).await;
    }
}

/// Passes a host's answers to the node, and returns the tickets that were refused.
fn take_answers(
    driver: &Driver,
    peer: &Peer,
    link: &Link,
    asked: &[u64],
    reply: &[u8],
) -> Result<Vec<u64>, String> {
    let answers = serde_json::from_slice(reply).ok().filter(|all: &Answers| all.answers.len() == asked.len());
    let answers = answers.ok_or("its reply cannot be read; run the same version on both servers")?.answers;
    let answers: Vec<_> =
        answers.into_iter().map(|answer| answer.read().map_err(|why| link.quote(&why))).collect();
    let refused =
        asked.iter().zip(&answers).filter(|(_, answer)| answer.is_err()).map(|(ticket, _)| *ticket).collect();
    driver.drive(|core, now| {
        core.node_mut().handle_host(&peer.name);
        asked
            .iter()
            .zip(answers)
            .for_each(|(ticket, answer)| core.node_mut().handle_answer(now, *ticket, answer));
    });
    Ok(refused)
}
