//! Steady load: a sender for each site, which takes the gateways in turn and gives up no batch.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use reqwest::blocking::Client;
use serde_json::Value;

use super::workload::{EVENTS_HEADER, QUALITY_HEADER, SITES, quality, readings};
use crate::program::eventually;

const PAUSE: Duration = Duration::from_millis(60);
/// A fault seldom falls between a batch's storing and its reply, so every so many are repeated anyway.
const REPEAT_EVERY: u64 = 7;

#[derive(Default)]
struct Shared {
    gateways: Mutex<Vec<String>>,
    acknowledged: [AtomicU64; SITES],
    failures: AtomicU64,
    stopping: AtomicBool,
}

#[derive(Default)]
pub struct Senders {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Senders {
    /// They go on trying one that has died.
    pub fn add_gateway(&self, url: &str) {
        self.shared.gateways.lock().unwrap().push(url.to_owned());
    }

    pub fn start(&mut self) {
        for site in 0..SITES {
            let shared = self.shared.clone();
            self.threads.push(std::thread::spawn(move || {
                shared.send(site, (0..).take_while(|_| !shared.stopping.load(SeqCst)))
            }));
        }
    }

    /// How many batches of each site.
    pub fn acknowledged(&self) -> [u64; SITES] {
        assert!(!self.threads.iter().any(JoinHandle::is_finished), "a sender has failed");
        self.shared.acknowledged.each_ref().map(|count| count.load(SeqCst))
    }

    /// How many calls got no acknowledgement.
    pub fn failures(&self) -> u64 {
        self.shared.failures.load(SeqCst)
    }

    /// Brings all sites to one number of batches, and gives it. `run` has a single clock, and would
    /// find absences at a site that ended early.
    pub fn stop(&mut self) -> u64 {
        self.shared.stopping.store(true, SeqCst);
        self.threads.drain(..).for_each(|thread| thread.join().expect("a sender has failed"));
        let reached = self.acknowledged();
        let end = reached.into_iter().max().unwrap();
        (0..SITES).for_each(|site| self.shared.send(site, reached[site]..end));
        end
    }
}

impl Drop for Senders {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
    }
}

impl Shared {
    fn send(&self, site: usize, batches: impl Iterator<Item = u64>) {
        let (client, mut turn) = (Client::builder().no_proxy().build().unwrap(), site);
        let mut deliver = |route: &str, body: &str| {
            eventually("an acknowledgement", || {
                turn += 1;
                self.post(&client, turn, route, body)
            })
        };
        for batch in batches {
            if let Some(updates) = quality(site, batch) {
                deliver("qos", &format!("{QUALITY_HEADER}{updates}"));
            }
            let body = format!("{EVENTS_HEADER}{}", readings(site, batch));
            deliver("events", &body);
            if batch % REPEAT_EVERY == 0 {
                deliver("events", &body);
            }
            self.acknowledged[site].store(batch + 1, SeqCst);
            std::thread::sleep(PAUSE);
        }
    }

    fn post(&self, client: &Client, turn: usize, route: &str, body: &str) -> Option<()> {
        let gateways = self.gateways.lock().unwrap().clone();
        let call = client.post(format!("{}/api/v1/{route}", gateways[turn % gateways.len()]));
        let reply = call.header("content-type", "text/csv").body(body.to_owned()).send();
        match reply.and_then(|reply| Ok((reply.status().as_u16(), reply.json::<Value>()?))) {
            Err(_) | Ok((429 | 503, _)) => {
                self.failures.fetch_add(1, SeqCst);
                None
            }
            Ok((status, counts)) => {
                assert!(status < 300, "POST {route} gave {status}: {counts}");
                assert!(counts["invalid"] == 0 && counts["unrouted"] == 0, "{counts}");
                Some(())
            }
        }
    }
}
