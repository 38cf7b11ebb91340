//! A cluster in the simulator: each process runs its real roles, on a broker and scratch stores in memory.
//!
//! Only a gateway's frontend is the simulator's own. It relays nothing, so a client finds the leader by trying.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use eventloom_storage::broker::Broker;
use eventloom_storage::broker::memory::{Connection, Link, MemoryBroker};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::leases::Table;
use super::membership::Membership;
use super::serving::Frontend;
use super::writer::Writer;
use crate::config::Role;
use crate::parts::Parts;
use crate::simulation::{Calls, Deployment, Machine, MemoryStore, TICK, Tick, accept};
use crate::worker::{Driver, Receipt};
use crate::{Config, lock};

/// With this many, the simulator's two features are in different partitions.
const PARTITIONS: u16 = 3;
const LEASE: Duration = Duration::from_millis(1_200);
const SHORT_RETENTION: Duration = Duration::from_secs(2);

pub(crate) struct SimulatedCluster {
    broker: MemoryBroker,
    has_short_retention: bool,
    hosts: Vec<Host>,
}

struct Host {
    role: Role,
    /// One for each process that it has run, since a stalled link outlasts its process.
    connections: Vec<Connection>,
    link: Link,
    frontend: SimulatedFrontend,
}

/// Those of one term, and a signal to their writer.
type TermParts = (Parts, Arc<Notify>);

#[derive(Clone, Default)]
struct SimulatedFrontend {
    parts: Arc<Mutex<Option<TermParts>>>,
}

impl SimulatedCluster {
    pub fn new(roles: &[Role], has_short_retention: bool) -> Self {
        let host = |role: &Role| Host {
            role: *role,
            connections: Vec::new(),
            link: Link::Up,
            frontend: Default::default(),
        };
        Self { broker: MemoryBroker::default(), has_short_retention, hosts: roles.iter().map(host).collect() }
    }
}

impl Deployment for SimulatedCluster {
    fn listeners(&self) -> Vec<bool> {
        self.hosts.iter().map(|host| host.role.is_gateway()).collect()
    }

    fn start(&mut self, number: usize, calls: Calls) {
        let (host, connection, mut config) =
            (&mut self.hosts[number], self.broker.connect(), Config::default());
        (config.cluster.role, config.cluster.lease) = (host.role, LEASE);
        if self.has_short_retention {
            config.storage.retention = SHORT_RETENTION;
        }
        connection.set_link(host.link);
        host.connections.push(connection.clone());
        host.frontend = SimulatedFrontend::default();
        let membership = Membership::join(
            Arc::new(connection),
            PARTITIONS,
            &format!("host{number}"),
            config.into(),
            |_| Ok(Arc::new(MemoryStore::default())),
        );
        if let Some(worker) = membership.worker() {
            tokio::spawn(async move { worker.run(watch::Sender::new(false)).await });
        }
        if host.role.is_gateway() {
            tokio::spawn(membership.serving(host.frontend.clone()).run());
        }
        let frontend = host.frontend.clone();
        tokio::spawn(async move {
            frontend.answer(calls).await;
            membership.roster().leave().await;
            membership.stop();
        });
    }

    fn crash(&mut self, _: usize, _: u8) -> bool {
        true
    }

    fn disturb(&mut self, number: usize, link: Link, _: bool) {
        let host = &mut self.hosts[number];
        if std::mem::replace(&mut host.link, link) != link {
            for connection in &host.connections {
                connection.set_link(link);
            }
        }
    }

    /// Gives each partition to one of the workers that hold any, or that hold the leader's lease.
    fn deal_leases(&mut self, now: Tick, bits: u8) {
        let broker: Broker = Arc::new(self.broker.connect());
        Machine::start(now, 0).block_on(now, async {
            let Ok(Some(mut table)) = Table::read(&broker, PARTITIONS.into()).await else { return };
            let is_worker =
                |session: &&str| self.hosts[usize::from(session.as_bytes()[4] - b'0')].role.is_worker();
            let mut workers: Vec<_> = table.leases.holders().filter(is_worker).map(str::to_owned).collect();
            workers.sort();
            workers.dedup();
            table.token += 1;
            for (number, lease) in table.leases.partitions.iter_mut().flatten().enumerate() {
                (lease.holder, lease.token) =
                    (workers[usize::from(bits >> number) % workers.len()].clone(), table.token);
            }
            table.author.clear();
            table.write(&broker).await.expect("the link is up");
        });
    }

    fn driver(&self, number: usize) -> Option<Arc<Driver>> {
        lock(&self.hosts[number].frontend.parts).as_ref().map(|(parts, _)| parts.driver.clone())
    }
}

impl SimulatedFrontend {
    /// A handler goes on as if its writes had been stored, and its reply is held back until they have. A leader whose
    /// write fails gives up its driver in any case, and so loses what the handler did afterwards.
    async fn answer(&self, mut calls: Calls) {
        while let Some((call, reply)) = accept(&mut calls).await {
            let Some((parts, wake_writer)) = lock(&self.parts).clone() else { continue };
            if call.is_change() && !parts.gateway.as_ref().is_some_and(|gateway| gateway.is_leader()) {
                continue;
            }
            let receipts = Rc::<RefCell<Vec<Receipt>>>::default();
            let noted = receipts.clone();
            let taken = call.handle(&parts, move |receipt| {
                noted.borrow_mut().push(receipt.clone());
                receipt.get().cloned().unwrap_or(Ok(()))
            });
            let (Some(taken), receipts) = (taken, receipts.take()) else { continue };
            wake_writer.notify_one();
            tokio::spawn(async move {
                while receipts.iter().any(|receipt| receipt.get().is_none()) {
                    sleep(TICK / 2).await;
                }
                if receipts.iter().all(|receipt| matches!(receipt.get(), Some(Ok(())))) {
                    _ = reply.send(taken);
                }
            });
        }
    }
}

impl Frontend for SimulatedFrontend {
    type Term = ();

    fn open(&self, parts: &Parts, writer: Arc<Writer>, _: Option<u64>) -> io::Result<()> {
        let (driver, woken) = (parts.driver.clone(), Arc::new(Notify::new()));
        *lock(&self.parts) = Some((parts.clone(), woken.clone()));
        // It ends when the driver is retired.
        tokio::spawn(async move {
            loop {
                _ = timeout(TICK * 5, woken.notified()).await;
                while driver.core().has_pending() {
                    let Some(outgoing) = driver.next_outgoing() else { return };
                    writer.store(&driver, outgoing).await;
                }
            }
        });
        Ok(())
    }

    async fn close(&self, (): (), _: bool) {}

    fn withdraw(&self) {
        *lock(&self.parts) = None;
    }
}
