//! Puts the parts of a server together. Each is given only the others that it needs.

use std::io;
use std::sync::Arc;

use eventloom_semantic::Registry;
use tokio::task::JoinSet;

use crate::Config;
use crate::brokers::Brokers;
use crate::clock::Clock;
use crate::cluster::Gateway;
use crate::control::{Control, end_modes};
use crate::delivery::{Outbox, OutputSwitch};
use crate::durability::recover;
use crate::health::Health;
use crate::ingest::{Ingest, Routing};
use crate::inputs::Inputs;
use crate::jobs::Jobs;
use crate::load::LoadHistory;
use crate::peers::Peers;
use crate::quality_streams::QualityStreams;
use crate::site::Site;
use crate::trial::Trials;
use crate::views::Streams;
use crate::worker::{Driver, LocalStore, Watcher};

/// A server's components. A single server has one set for its lifetime, and a gateway one for each term.
#[derive(Clone)]
pub(crate) struct Parts {
    pub driver: Arc<Driver>,
    /// None on a single server.
    pub gateway: Option<Arc<Gateway>>,
    pub registry: Arc<Registry>,
    pub brokers: Arc<Brokers>,
    pub routing: Arc<Routing>,
    pub ingest: Arc<Ingest>,
    pub inputs: Arc<Inputs>,
    pub control: Arc<Control>,
    pub streams: Arc<Streams>,
    pub switch: Arc<OutputSwitch>,
    pub trials: Arc<Trials>,
    pub peers: Arc<Peers>,
    pub load: Arc<LoadHistory>,
}

impl Parts {
    /// Builds the parts from the stored state. Starts no task.
    pub fn recover(
        storage: Arc<dyn LocalStore>,
        config: &Config,
        watcher: Option<Watcher>,
        clock: Clock,
        gateway: Option<Arc<Gateway>>,
    ) -> io::Result<Self> {
        let recovered =
            recover(&*storage, config, gateway.as_ref().map(|gateway| gateway.assignment()), &clock)?;
        let (registry, outputs_enabled) = (recovered.registry.clone(), recovered.outputs_enabled);
        let driver = Driver::new(storage, recovered, watcher, clock, Jobs::default());
        let routing = Routing::new(driver.clone());
        let ingest = Ingest::new(driver.clone(), gateway.clone(), routing.clone());
        let control = Control::new(driver.clone(), gateway.clone(), registry.clone(), routing.clone());
        let streams = Streams::new(driver.clone(), gateway.clone());
        let switch = OutputSwitch::new(driver.clone(), outputs_enabled);
        let brokers = Brokers::load(driver.clone(), config);
        let inputs = Inputs::load(
            driver.clone(),
            gateway.clone(),
            ingest.clone(),
            switch.clone(),
            (brokers.clone(), control.clone()),
        );
        let trials = Trials::new(driver.clone(), registry.clone(), control.clone(), streams.clone());
        let peers = Peers::new(driver.clone(), control.clone(), routing.clone(), streams.clone());
        let load = LoadHistory::new(driver.clone(), gateway.clone());
        Ok(Self {
            driver,
            gateway,
            registry,
            brokers,
            routing,
            ingest,
            inputs,
            control,
            streams,
            switch,
            trials,
            peers,
            load,
        })
    }
}

/// The parts that work only in a single server, or in a cluster's leader.
#[derive(Clone)]
pub(crate) struct Duties {
    pub outbox: Arc<Outbox>,
    pub health: Arc<Health>,
    pub site: Arc<Site>,
}

impl Duties {
    /// Builds the parts without starting any task.
    pub fn new(parts: &Parts, config: &Arc<Config>) -> Self {
        let outbox = Outbox::new(parts, config.clone());
        Self {
            health: Health::new(parts, outbox.clone()),
            site: Site::new(parts, outbox.clone(), config.clone()),
            outbox,
        }
    }

    /// Starts the tasks, which run until `tasks` is dropped. Blocks.
    pub fn start(&self, parts: &Parts, config: &Arc<Config>, tasks: &mut JoinSet<()>) {
        self.outbox.start();
        tasks.spawn(self.outbox.clone().keep_saving());
        tasks.spawn(self.health.clone().run());
        tasks.spawn(end_modes(parts.control.clone()));
        tasks.spawn(
            QualityStreams::new(
                parts.driver.clone(),
                parts.control.clone(),
                parts.ingest.clone(),
                config.clone(),
            )
            .run(),
        );
        let site = self.site.clone();
        tasks.spawn_blocking(move || site.resume());
    }
}
