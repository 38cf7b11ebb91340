//! One peer and its status.

use std::sync::Arc;

use eventloom_model::{Name, ServiceId, Status};
use eventloom_planner::Catalog;
use serde::Serialize;
use tokio::sync::watch;
use utoipa::ToSchema;

use super::Definition;
use crate::worker::Driver;

pub(crate) struct Peer {
    pub name: Name,
    pub definition: Definition,
    pub(super) live: watch::Sender<Live>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = PeerStatus)]
pub(crate) enum Contact {
    #[default]
    Connecting,
    Up,
    Down,
}

#[derive(Clone, Default, Serialize, ToSchema)]
#[schema(as = PeerLive)]
pub(crate) struct Live {
    pub status: Contact,
    /// Why the peer is down. Empty otherwise.
    pub detail: String,
    /// How many of the peer's offers are registered as services here.
    pub services: usize,
    /// How many of its matches have been imported since this server started.
    pub matches: u64,
    /// The first of the offers that cannot be imported, each with the reason.
    pub skipped: Vec<String>,
    /// How many of this server's instances the peer is running. Null while it accepts none.
    #[schema(required)]
    pub forwarded: Option<usize>,
    /// Why the peer accepts no instances, if forwarding to it is enabled.
    pub refusal: String,
    /// Whether a `peer_down` notice has been emitted without a `peer_up` since.
    #[serde(skip)]
    is_reported: bool,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Peer)]
pub(crate) struct Shown {
    name: String,
    #[serde(flatten)]
    definition: Definition,
    pub live: Live,
}

impl Live {
    pub fn is_down(&self) -> bool {
        self.status == Contact::Down
    }
}

/// The id prefix of the services that are imported from this peer.
pub(crate) fn prefix_of_imports(peer: &str) -> String {
    format!("peer/{peer}/")
}

impl Peer {
    pub(super) fn new(name: &str, definition: Definition, earlier: Option<&Self>) -> Arc<Self> {
        let live = earlier.map(|earlier| earlier.live.borrow().clone()).unwrap_or_default();
        let live = watch::Sender::new(Live {
            status: Contact::Connecting,
            detail: String::new(),
            forwarded: None,
            refusal: String::new(),
            ..live
        });
        Arc::new(Self { name: name.into(), definition, live })
    }

    pub fn shown(&self) -> Shown {
        let live = self.live.borrow().clone();
        Shown { name: self.name.to_string(), definition: self.definition.clone(), live }
    }

    /// Waits until the peer is known to be up or down, for at most three times its timeout.
    pub async fn first_contact(&self) {
        let patience = std::time::Duration::from_millis(3 * self.definition.timeout().0 as u64);
        let mut live = self.live.subscribe();
        let is_known = |live: &Live| {
            live.status != Contact::Connecting
                && (!self.definition.forward || live.forwarded.is_some() || !live.refusal.is_empty())
        };
        _ = tokio::time::timeout(patience, live.wait_for(is_known)).await;
    }

    /// The local id prefix of the peer's offers.
    pub(super) fn prefix(&self) -> String {
        prefix_of_imports(&self.name)
    }

    pub(super) fn services(&self, catalog: &Catalog) -> Vec<(ServiceId, Name)> {
        let prefix = self.prefix();
        let ours = catalog.services().filter(|(_, service)| service.id.starts_with(&prefix));
        ours.map(|(id, service)| (id, service.id.clone())).collect()
    }

    pub(super) fn announce(&self, driver: &Driver, kind: &str, detail: &str) {
        driver.announce(kind, &format!("peers/{}", self.name), detail);
    }

    pub(super) fn work(&self, driver: &Driver) {
        if self.enter(Contact::Up, String::new()) {
            self.announce(driver, "peer_up", "it answers again");
        }
    }

    /// Marks the peer as down. Its services fail with it, in one incident, and the requests that use them are
    /// replanned.
    pub(super) fn fail(&self, driver: &Driver, why: String) {
        if !self.live.borrow().is_reported {
            self.announce(driver, "peer_down", &why);
        }
        driver.drive(|core, now| {
            for (id, _) in self.services(core.node().catalog()) {
                core.node_mut().handle_import_status(now, id, Status::Down, false);
                core.touch(id);
            }
        });
        self.enter(Contact::Down, why);
    }

    /// Sets the status. True if the peer had been reported down.
    fn enter(&self, status: Contact, detail: String) -> bool {
        let mut was_reported = false;
        self.live.send_modify(|live| {
            was_reported = std::mem::replace(&mut live.is_reported, status == Contact::Down);
            (live.status, live.detail) = (status, detail);
        });
        was_reported
    }
}
