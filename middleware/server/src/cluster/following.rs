//! Applies the document changes of other processes to a driver.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use eventloom_model::Name;
use eventloom_semantic::Registry;
use eventloom_storage::Change;

use crate::Stream;
use crate::control::Control;
use crate::delivery::OutputSwitch;
use crate::durability::stored::{
    ALARMS, ESCALATIONS, INSTANCES, OUTPUTS_OFF, REGISTRY, REQUESTS, SERVER, SILENCES, SOURCES,
    StoredInstance, StoredSource, split_instance_key,
};
use crate::durability::{alarms, escalations, silences};
use crate::ingest::Routing;
use crate::inputs::Inputs;
use crate::parts::Parts;
use crate::worker::{Core, Driver};

/// A document's key and, unless it has been deleted, its text.
type Put<'a> = (&'a str, Option<&'a str>);

/// Whether the workers have to act on it.
pub(super) fn concerns_workers(change: &Change) -> bool {
    matches!(change, Change::Put { table, .. } if [REGISTRY, REQUESTS, ESCALATIONS, SILENCES].contains(&&**table))
}

/// Whether the workers write this table. The gateways write all others.
pub(super) fn is_workers(table: &str) -> bool {
    [SOURCES, INSTANCES, ALARMS].contains(&table)
}

pub(super) struct Follower {
    driver: Arc<Driver>,
    control: Arc<Control>,
    /// None in a worker.
    gateway: Option<(Arc<Inputs>, Arc<OutputSwitch>)>,
}

impl Follower {
    pub fn of_gateway(parts: &Parts) -> Self {
        let gateway = Some((parts.inputs.clone(), parts.switch.clone()));
        Self { driver: parts.driver.clone(), control: parts.control.clone(), gateway }
    }

    pub fn of_worker(driver: Arc<Driver>, registry: Arc<Registry>) -> Self {
        let control = Control::new(driver.clone(), None, registry, Routing::new(driver.clone()));
        Self { driver, control, gateway: None }
    }

    pub fn driver(&self) -> &Arc<Driver> {
        &self.driver
    }

    /// Applies changes. After an error the driver is out of sync with the other processes.
    pub(super) fn follow(&self, changes: &[Change]) -> io::Result<()> {
        let puts = changes.iter().filter_map(|change| match change {
            Change::Put { table, key, text } => Some((&**table, (&**key, text.as_deref()))),
            _ => None,
        });
        for run in puts.collect::<Vec<_>>().chunk_by(|a, b| a.0 == b.0) {
            let mut puts = run.iter().map(|(_, put)| *put);
            match run[0].0 {
                REGISTRY => self.control.follow_registry(
                    puts.map(|(key, text)| (key.to_owned(), text.map(str::to_owned))).collect(),
                )?,
                REQUESTS => self.control.follow_requests(&Vec::from_iter(puts))?,
                ESCALATIONS => self
                    .driver
                    .drive(|core, _| puts.try_for_each(|put| escalations::follow(core.node_mut(), put)))?,
                SILENCES => self
                    .driver
                    .drive(|core, _| puts.try_for_each(|put| silences::follow(core.node_mut(), put)))?,
                // A worker watches every source that its instances could use on its own.
                SOURCES if self.gateway.is_none() => {}
                SOURCES => self.driver.drive(|core, _| puts.try_for_each(|put| follow_source(core, put)))?,
                INSTANCES => {
                    self.driver.drive(|core, _| puts.try_for_each(|put| follow_instance(core, put)))?
                }
                table => {
                    // What is left is only ever shown or delivered.
                    let Some((inputs, switch)) = &self.gateway else { continue };
                    match table {
                        ALARMS => self.driver.drive(|core, _| follow_alarms(core, puts)),
                        SERVER => puts
                            .filter(|put| put.0 == OUTPUTS_OFF)
                            .for_each(|(_, off)| switch.follow(off.is_none())),
                        _ => puts.for_each(|(key, text)| inputs.follow(table, key, text)),
                    }
                }
            }
        }
        Ok(())
    }

    /// Applies what has been appended to the streams. Returns the number of matches.
    pub(super) fn follow_streams(&self, appends: &[Change]) -> u64 {
        let (mut core, mut matches) = (self.driver.core(), 0);
        for change in appends {
            let Change::Append { stream, text, .. } = change else { continue };
            let Some((kind, name)) = stream.split_once('/') else { continue };
            let Some(history) = core.history_mut(name) else { continue };
            if kind == "plans" {
                if let Ok(change) = serde_json::from_str(text) {
                    history.add_plan(change);
                }
            } else if kind == Stream::MATCHES {
                history.add_match();
                matches += 1;
            }
        }
        matches
    }
}

fn follow_source(core: &mut Core, (key, text): Put) -> io::Result<()> {
    let name = key.rsplit_once('\n').map_or(key, |(name, _)| name);
    let id = core.node().catalog().find(name).filter(|id| !core.node().reads(*id));
    let Some((id, text)) = id.zip(text) else { return Ok(()) };
    let (source, _) = StoredSource::parse(name, text)?;
    let (node, shapes) = core.node_and_shapes();
    if source.shape == shapes.of(node.catalog(), id) {
        core.node_mut().follow_source(id, source.checkpoint());
    }
    Ok(())
}

fn follow_instance(core: &mut Core, (address, text): Put) -> io::Result<()> {
    let (request, key): (Name, _) = split_instance_key(address);
    if let Some(text) = text.filter(|_| !core.node().holds(&request, &key)) {
        core.node_mut().follow_instance(StoredInstance::parse(address, text)?.0.checkpoint(&request, &key));
    }
    Ok(())
}

fn follow_alarms<'a>(core: &mut Core, puts: impl Iterator<Item = Put<'a>>) {
    let mut gone = BTreeSet::new();
    for (id, text) in puts {
        match text {
            Some(text) => alarms::restore(core.node_mut(), id, text),
            None => gone.extend(u128::from_str_radix(id, 16)),
        }
    }
    if !gone.is_empty() {
        core.node_mut().forget_alarms(&gone);
    }
}
