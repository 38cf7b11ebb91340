//! What a node's share needs and costs.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Duration, Name, Priority, ServiceId, Timestamp};

use crate::alarm::owner;
use crate::instance::Instance;
use crate::node::Node;
use crate::overload::{Measure, Target};

/// The checkpoint of an instance that has nothing to do is brought up to date when it is this old.
const STALEST: Duration = Duration::seconds(60);

/// One partition that is held here.
#[derive(Default)]
pub struct Holding {
    pub instances: usize,
    /// In seconds a second, by the load monitor. Only its ratio to the others' means anything.
    pub work: f64,
    /// The other partitions that its instances read.
    pub reads: BTreeSet<u16>,
}

impl Node {
    fn awake(&self) -> impl Iterator<Item = &Instance> {
        let ids = self.requests.values().flat_map(|running| running.instances.values());
        ids.map(|id| &self.instances[*id]).filter(|instance| !instance.is_dormant)
    }

    fn partitions_of<'a>(&'a self, instance: &'a Instance) -> impl Iterator<Item = u16> {
        let services = instance.candidates.iter().chain(&instance.last_epoch().sources);
        services.filter(|id| self.catalog.entry(**id).service.is_some()).map(|id| self.partition(*id))
    }

    /// Those with a service that some instance here could use.
    pub fn partitions_needed(&self) -> BTreeSet<u16> {
        self.awake().flat_map(|instance| self.partitions_of(instance)).collect()
    }

    /// How many instances of each request run here.
    pub fn running_here(&self) -> BTreeMap<Name, usize> {
        let mut counts = BTreeMap::new();
        for instance in self.awake().filter(|instance| owner(&instance.request).is_none()) {
            *counts.entry(instance.request.clone()).or_default() += 1;
        }
        counts
    }

    pub fn holdings(&self) -> BTreeMap<u16, Holding> {
        let Some(share) = &self.assignment else { return BTreeMap::new() };
        let mut all: BTreeMap<_, _> = share.held.iter().map(|one| (*one, Holding::default())).collect();
        for (id, _) in self.catalog.services() {
            all.entry(self.partition(id))
                .and_modify(|holding| holding.work += self.intake_load(id).utilisation());
        }
        for instance in self.awake() {
            let home = share.home(&instance.request, &instance.key);
            let Some(holding) = all.get_mut(&home) else { continue };
            holding.instances += usize::from(owner(&instance.request).is_none());
            holding.work += self.evaluation_work(instance);
            holding.reads.extend(self.partitions_of(instance).filter(|other| *other != home));
        }
        all
    }

    /// The partitions here that an operator has forwarded, each with the node that it is to go to, if one is named.
    pub fn partitions_forwarded(&self) -> BTreeMap<u16, Option<Name>> {
        let mut found = BTreeMap::new();
        for escalation in self.escalations().filter(|one| !one.is_paused) {
            let (Measure::Forward { peer, share: part }, Some(share), Some(running)) =
                (&escalation.measure, &self.assignment, self.requests.get(escalation.target.name()))
            else {
                continue;
            };
            // Every node picks the same ones.
            let homes = running.instances.keys().map(|key| share.home(&running.request.name, key));
            let homes: BTreeSet<u16> = homes.collect();
            let picked = homes.iter().take((homes.len() as f64 * part).ceil() as usize);
            found.extend(picked.filter(|home| share.held.contains(home)).map(|home| (*home, peer.clone())));
        }
        found
    }

    /// By partition, the time of the oldest reading that a successor would need. Take the checkpoints after this.
    pub fn needs_of_successor(&mut self) -> BTreeMap<u16, Timestamp> {
        let mut needs = BTreeMap::new();
        for id in self.all_instances() {
            let instance = &mut self.instances[id];
            if instance.is_dormant || instance.clock.newest == Timestamp::MIN {
                continue;
            }
            if instance.clock.watermark(self.now) - instance.watermark > STALEST {
                instance.catch_up(self.now);
            }
            let instance = &self.instances[id];
            let committed_watermark = self.committed_watermark(id).max(instance.watermark - instance.horizon);
            for service in &instance.candidates {
                let source = &self.sources[service.index()];
                let since =
                    source.log.needed_since(instance.lookback, committed_watermark - instance.silence);
                if since <= source.latest && source.latest != Timestamp::MIN {
                    let need = needs.entry(source.partition).or_insert(since);
                    *need = since.min(*need);
                }
            }
        }
        for (id, since) in self.overload.earliest_deferred() {
            let need = needs.entry(self.partition(id)).or_insert(since);
            *need = since.min(*need);
        }
        needs
    }

    pub fn has_backlog(&self) -> bool {
        self.overload.earliest_deferred().next().is_some()
    }

    /// Whether the readings of a service are for a critical request, wherever that runs.
    pub fn is_vital(&self, id: ServiceId) -> bool {
        self.users(id).filter_map(|name| self.request(name)).any(|one| one.priority == Priority::Critical)
    }

    /// Whether an operator has had the readings of a service refused, wherever they would go.
    pub fn is_barred(&self, id: ServiceId) -> bool {
        let refusals = || self.escalations().filter(|one| one.measure == Measure::Refuse && !one.is_paused);
        let is_refused =
            |name: &str| refusals().any(|one| matches!(&one.target, Target::Request(own) if **own == *name));
        refusals().any(|one| matches!(&one.target, Target::Stream(own) if *own == self.catalog.entry(id).id))
            || (self.users(id).next().is_some() && self.users(id).all(is_refused))
    }
}
