//! A peer's offers, and the services that represent them in our registry.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_language::parse_pattern;
use eventloom_model::{Descriptions, Metrics, Name, Offer as Kind, Pattern, Service, ServiceId, Unit};
use eventloom_planner::Catalog;
use eventloom_runtime::{Import, Node};
use eventloom_semantic::{Registry, Written};

use super::Peer;
use super::frames::{self, Frame, Offer};
use crate::Denied;
use crate::control::Control;
use crate::worker::Driver;

const MOST_IMPORTED: usize = 10_000;
/// The most offers that are listed. Skipped offers take memory too.
const MOST_LISTED: usize = 100_000;
const MOST_SHOWN: usize = 20;
const LONGEST_ID: usize = 2_048;
/// The highest seniority accepted from a peer. Ours continues from a peer's, and must stay far from its own limit.
const HIGHEST_SENIORITY: u32 = 1 << 30;

#[derive(Default)]
pub(super) struct Roster {
    /// By the peer's numbers.
    listed: BTreeMap<u32, Listed>,
    imports: bool,
    /// The catalog's version when it last agreed with the offers.
    pub version: Option<u64>,
}

pub(super) struct Listed {
    pub offer: Offer,
    id: Name,
    pattern: Result<Pattern, String>,
    pub labels: Vec<Name>,
    /// None if it is skipped.
    pub service: Option<ServiceId>,
    /// Whether it has been reported on in this feed.
    pub is_current: bool,
}

impl Roster {
    pub fn get_mut(&mut self, number: u32) -> Option<&mut Listed> {
        self.listed.get_mut(&number)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Listed> {
        self.listed.values()
    }

    /// Takes the offers out of a frame.
    pub fn note(&mut self, peer: &Peer, frame: &mut Frame) -> Result<(), String> {
        if frame.imports != self.imports || !frame.offers.is_empty() || !frame.withdrawn.is_empty() {
            (self.imports, self.version) = (frame.imports, None);
        }
        frame.withdrawn.iter().for_each(|number| _ = self.listed.remove(number));
        if self.listed.len() + frame.offers.len() > MOST_LISTED {
            return Err(format!("it offers more than {MOST_LISTED} instances; name fewer in `import`"));
        }
        for offer in frame.offers.drain(..) {
            let key = offer.key.as_ref().map(|key| format!("/{key}")).unwrap_or_default();
            let id: Name = format!("{}{}{key}", peer.prefix(), offer.request).into();
            let pattern = match &offer.pattern {
                _ if id.len() > LONGEST_ID => Err("its name is too long".to_owned()),
                _ if offer.seniority > HIGHEST_SENIORITY => Err("its seniority is out of range".to_owned()),
                Some(text) => {
                    parse_pattern(text).map_err(|bad| format!("its pattern cannot be read: {}", bad.cause))
                }
                None => Err("its pattern cannot be written in the request language".to_owned()),
            };
            let labels = pattern.as_ref().map(Pattern::labels).unwrap_or_default();
            self.listed.insert(
                offer.number,
                Listed { offer, id, pattern, labels, service: None, is_current: false },
            );
        }
        Ok(())
    }

    /// Updates the registry to match the offers.
    pub fn reconcile(&mut self, driver: &Driver, control: &Control, peer: &Peer) -> Result<(), Denied> {
        let (imports, timeout) = (self.imports, peer.definition.timeout());
        let import = |listed: &Listed| Import { seniority: listed.offer.seniority, imports, timeout };
        let core = driver.core();
        let (node, (wanted, skipped)) = (core.node(), self.choose(core.node().catalog()));
        let present = peer.services(node.catalog());
        let stays = |(id, name): &(ServiceId, Name)| {
            wanted.get(name).is_some_and(|listed| !node.status().could_feed_itself(*id, import(listed)))
        };
        let gone: BTreeSet<Name> =
            present.into_iter().filter(|one| !stays(one)).map(|(_, name)| name).collect();
        let new = wanted.values().filter(|listed| gone.contains(&listed.id) || listed.find(node).is_none());
        let new: Vec<(Service, Import)> =
            new.filter_map(|listed| Some((listed.describe()?, import(listed)))).collect();
        let chosen: BTreeSet<u32> = wanted.values().map(|listed| listed.offer.number).collect();
        let version = node.catalog().version() + u64::from(!gone.is_empty()) + u64::from(!new.is_empty());
        drop(core);

        unregister(control, gone)?;
        register(driver, control, new)?;
        driver.drive(|core, _| {
            for listed in self.listed.values_mut() {
                let before = listed.service;
                listed.service = listed.find(core.node()).filter(|_| chosen.contains(&listed.offer.number));
                if let Some(id) =
                    listed.service.filter(|_| self.version.is_none() || listed.service != before)
                {
                    core.node_mut().handle_import(id, import(listed));
                    core.touch(id);
                }
            }
            // If another writer has changed the catalog meanwhile, its version is past this one, and everything is
            // checked again.
            self.version = Some(version);
        });
        let services = self.iter().filter(|listed| listed.service.is_some()).count();
        peer.live.send_modify(|live| (live.services, live.skipped) = (services, skipped));
        Ok(())
    }

    /// The offers that can be imported, by id, and why the first of the others cannot.
    fn choose(&self, catalog: &Catalog) -> (BTreeMap<&Name, &Listed>, Vec<String>) {
        let (mut wanted, mut skipped) = (BTreeMap::new(), Vec::new());
        for listed in self.iter() {
            let hindrance = match &listed.pattern {
                Err(why) => Some(why.clone()),
                _ if wanted.contains_key(&listed.id) => Some("another offer has the same id".to_owned()),
                _ if wanted.len() == MOST_IMPORTED => Some(format!("only {MOST_IMPORTED} are imported")),
                Ok(pattern) => misread_unit(pattern, &listed.offer, catalog),
            };
            match hindrance {
                None => _ = wanted.insert(&listed.id, listed),
                Some(why) if skipped.len() < MOST_SHOWN => {
                    skipped.push(format!("{:.200}: {why:.300}", listed.id))
                }
                Some(_) => {}
            }
        }
        (wanted, skipped)
    }
}

impl Listed {
    /// Its service, if that is registered with its present pattern.
    fn find(&self, node: &Node) -> Option<ServiceId> {
        let id = node.catalog().find(&self.id)?;
        let Kind::Matches(ours) = &node.catalog().entry(id).service.as_ref()?.offer else { return None };
        let theirs = self.pattern.as_ref().ok()?;
        (ours == theirs || ours.to_string() == theirs.to_string()).then_some(id)
    }

    fn describe(&self) -> Option<Service> {
        let figures = frames::figures(&self.offer.qos);
        let declared = Metrics::from_fn(|metric| figures[metric].filter(|value| *value != metric.assumed()));
        Some(Service { declared, ..Service::new(&self.id, Kind::Matches(self.pattern.clone().ok()?)) })
    }
}

/// Finds a unit that would be misread: where the text shows no unit, we would take the values to be in our own.
fn misread_unit(pattern: &Pattern, offer: &Offer, catalog: &Catalog) -> Option<String> {
    pattern.conditions().into_iter().flat_map(|condition| condition.signals()).find_map(|signal| {
        let (ours, text) = (catalog.unit_of(signal)?, signal.to_string());
        let stated =
            offer.units.iter().filter(|(signal, _)| *signal == text).map(|(_, code)| Unit::new(code));
        let stated: Vec<Unit> = stated.collect();
        let theirs = stated.iter().find(|theirs| **theirs != ours)?;
        (signal.unit.is_none() || !stated.contains(&ours))
            .then(|| format!("it gives {text} in {theirs}, which this server would misread as {ours}"))
    })
}

fn register(driver: &Driver, control: &Control, new: Vec<(Service, Import)>) -> Result<(), Denied> {
    if new.is_empty() {
        return Ok(());
    }
    let put = |registry: &Registry| {
        let services = new.iter().map(|(service, _)| service.clone()).collect();
        let written = registry.put(&Descriptions { services, ..Descriptions::default() })?;
        let mut core = driver.core();
        new.into_iter().for_each(|(service, import)| core.node_mut().expect_import(service.id, import));
        Ok(written)
    };
    // An edit on another server cannot be refused.
    control.write_with(put, |broken| {
        for reader in broken {
            driver.announce("broken_reader", reader.name(), &format!("an edit on a peer breaks {reader}"));
        }
        Ok(())
    })?;
    Ok(())
}

pub(super) fn unregister(control: &Control, services: BTreeSet<Name>) -> Result<(), Denied> {
    if services.is_empty() {
        return Ok(());
    }
    control.write(|registry| {
        let mut all = Written::default();
        for id in &services {
            all.removed.extend(registry.remove(id)?.into_iter().flat_map(|written| written.removed));
        }
        Ok(all)
    })?;
    Ok(())
}
