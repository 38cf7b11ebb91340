//! Communication between servers.
//!
//! An importer opens one feed for each peer (`following`). Its frames bring offers, matches and progress together, so
//! that no progress is ever ahead of the matches that it covers (`export`, `import`, `roster`). An owner calls each
//! host with its instances' readings, and gets their matches in the reply (`forwarding`, `hosting`).

mod definition;
mod export;
mod following;
mod forwarding;
mod frames;
mod hosting;
mod import;
mod link;
mod peer;
mod roster;
mod shipments;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use eventloom_model::BadInput;
use serde_json::json;
use tokio::task::{JoinSet, block_in_place};

use crate::control::Control;
use crate::definitions::check_name;
use crate::ingest::Routing;
use crate::views::Streams;
use crate::worker::Driver;
use crate::{Config, Denied, lock};
use hosting::Guests;
use link::Link;

pub(crate) use definition::Definition;
pub(crate) use export::Export;
pub(crate) use frames::{Following, Frame};
pub(crate) use import::CURSORS as PEER_CURSORS;
pub(crate) use peer::{Peer, Shown, prefix_of_imports};
pub(crate) use shipments::{Answers, Consignment};

/// [`Definition`], by name.
pub(crate) const PEERS: &str = "peers";
const MOST_PEERS: usize = 64;

pub(crate) struct Peers {
    driver: Arc<Driver>,
    control: Arc<Control>,
    routing: Arc<Routing>,
    streams: Arc<Streams>,
    known: Mutex<BTreeMap<String, Arc<Peer>>>,
    /// By peer. Held while one is being changed.
    tasks: tokio::sync::Mutex<BTreeMap<String, JoinSet<()>>>,
    guests: Guests,
}

impl Peers {
    pub fn new(
        driver: Arc<Driver>,
        control: Arc<Control>,
        routing: Arc<Routing>,
        streams: Arc<Streams>,
    ) -> Arc<Self> {
        let (known, tasks, guests) = Default::default();
        Arc::new(Self { driver, control, routing, streams, known, tasks, guests })
    }

    pub fn guests(&self) -> &Guests {
        &self.guests
    }

    pub fn all(&self) -> Vec<Arc<Peer>> {
        lock(&self.known).values().cloned().collect()
    }

    pub fn get(&self, name: &str) -> Option<Arc<Peer>> {
        lock(&self.known).get(name).cloned()
    }

    fn are_imported_from(&self) -> bool {
        lock(&self.known).values().any(|peer| !peer.definition.import.is_empty())
    }

    pub async fn start(self: &Arc<Self>, config: &Config) {
        let mut tasks = self.tasks.lock().await;
        for (name, json) in block_in_place(|| self.driver.kept(PEERS)) {
            match Definition::from_json(json) {
                Ok(definition) => {
                    let peer = Peer::new(&name, definition, None);
                    tasks.insert(name, self.run_peer(&peer, config));
                }
                Err(error) => block_in_place(|| {
                    let detail = format!("its stored form cannot be read: {}", error.cause);
                    self.driver.announce("peer_down", &format!("peers/{name}"), &detail);
                }),
            }
        }
    }

    pub async fn stop(&self) {
        for tasks in self.tasks.lock().await.values_mut() {
            tasks.shutdown().await;
        }
    }

    /// Adds or replaces a peer. True if it is new. An unchanged peer keeps its connection.
    pub async fn put(
        self: &Arc<Self>,
        name: &str,
        definition: Definition,
        config: &Config,
    ) -> Result<(Arc<Peer>, bool), Denied> {
        let mut tasks = self.tasks.lock().await;
        check_name(name, &tasks)?;
        Link::new(name, &definition, config)?;
        let earlier = self.get(name);
        if let Some(same) = earlier.as_ref().filter(|earlier| earlier.definition == definition) {
            return Ok((same.clone(), false));
        }
        let peer = Peer::new(name, definition, earlier.as_deref());
        if earlier.is_none() {
            block_in_place(|| self.check_quota_for(&peer, tasks.len()))?;
        }
        block_in_place(|| self.driver.keep(PEERS, name, Some(&json!(peer.definition))))?;
        if let Some(mut running) = tasks.remove(name) {
            running.shutdown().await;
        }
        tasks.insert(name.to_owned(), self.run_peer(&peer, config));
        Ok((peer, earlier.is_none()))
    }

    fn check_quota_for(&self, peer: &Peer, others: usize) -> Result<(), BadInput> {
        if others >= MOST_PEERS {
            return Err(BadInput::new(format!("there are already {MOST_PEERS} peers"), "delete one"));
        }
        match peer.services(self.driver.core().node().catalog()).first() {
            Some((_, id)) => Err(BadInput::new(
                format!("the service \"{id}\" has an id that is reserved for this peer's offers"),
                "remove that service, or give the peer another name",
            )),
            None => Ok(()),
        }
    }

    /// Deletes a peer. False if there is none.
    pub async fn delete(self: &Arc<Self>, name: &str, config: &Config) -> Result<bool, Denied> {
        let mut tasks = self.tasks.lock().await;
        let Some((peer, mut running)) = self.get(name).zip(tasks.remove(name)) else {
            return Ok(false);
        };
        running.shutdown().await;
        // In this order, a crash leaves no service that nobody follows.
        let erased = block_in_place(|| {
            let services = peer.services(self.driver.core().node().catalog());
            roster::unregister(&self.control, services.into_iter().map(|(_, id)| id).collect())?;
            import::forget_cursors(&self.driver, &peer)?;
            Ok(self.driver.keep(PEERS, name, None)?)
        });
        match erased {
            Ok(()) => _ = lock(&self.known).remove(name),
            Err(_) => _ = tasks.insert(name.to_owned(), self.run_peer(&peer, config)),
        }
        erased.map(|()| true)
    }

    fn run_peer(self: &Arc<Self>, peer: &Arc<Peer>, config: &Config) -> JoinSet<()> {
        lock(&self.known).insert(peer.name.to_string(), peer.clone());
        let mut tasks = JoinSet::new();
        // Checked again at every start, since the configuration may have changed.
        match Link::new(&peer.name, &peer.definition, config) {
            Ok(link) => {
                if peer.definition.forward {
                    tasks.spawn(forwarding::serve(self.driver.clone(), peer.clone(), link.clone()));
                }
                tasks.spawn(following::follow(self.clone(), peer.clone(), link));
            }
            Err(error) => {
                block_in_place(|| peer.fail(&self.driver, format!("{}; {}", error.cause, error.remedy)))
            }
        }
        tasks
    }
}
