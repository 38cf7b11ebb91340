//! Puts the parts of a server together. Each is given only the others that it needs.

use std::io;
use std::sync::Arc;

use eventloom_semantic::Registry;

use crate::Config;
use crate::clock::Clock;
use crate::cluster::Gateway;
use crate::control::Control;
use crate::delivery::{Outbox, OutputSwitch};
use crate::durability::recover;
use crate::ingest::{Ingest, Routing};
use crate::inputs::Inputs;
use crate::jobs::Jobs;
use crate::load::LoadHistory;
use crate::peers::Peers;
use crate::quality_streams::QualityStreams;
use crate::trial::Trials;
use crate::views::Streams;
use crate::worker::{Driver, LocalStore, Watcher};

/// A single server has one set for its whole life, and a gateway one for each term.
#[derive(Clone)]
pub(crate) struct Parts {
    pub driver: Arc<Driver>,
    /// None on a single server.
    pub gateway: Option<Arc<Gateway>>,
    pub registry: Arc<Registry>,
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
    /// Goes on from what the store holds. It starts no task.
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
        let inputs = Inputs::load(driver.clone(), gateway.clone(), ingest.clone(), switch.clone());
        let trials = Trials::new(driver.clone(), registry.clone(), control.clone(), streams.clone());
        let peers = Peers::new(driver.clone(), control.clone(), routing.clone(), streams.clone());
        let load = LoadHistory::new(driver.clone(), gateway.clone());
        Ok(Self {
            driver,
            gateway,
            registry,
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

    pub fn outbox(&self, config: Arc<Config>) -> Arc<Outbox> {
        Outbox::new(
            self.driver.clone(),
            self.streams.clone(),
            self.control.clone(),
            self.switch.clone(),
            config,
        )
    }

    pub fn quality_streams(&self, config: Arc<Config>) -> QualityStreams {
        QualityStreams::new(self.driver.clone(), self.control.clone(), self.ingest.clone(), config)
    }
}
