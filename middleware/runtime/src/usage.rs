//! Which instances use each service.

use std::collections::BTreeSet;

use eventloom_model::{Feed, ServiceId};

/// An index from services to instances, by their numbers.
#[derive(Default)]
pub(crate) struct Usage {
    services: Vec<Users>,
    /// The services whose readers, or whose readers' plans, have changed since the overload policies were made.
    rerouted: BTreeSet<ServiceId>,
    /// The services that some instance has stopped using since their logs' retention was set.
    released: BTreeSet<ServiceId>,
}

#[derive(Default)]
struct Users {
    readers: Vec<usize>,
    /// Whether a reader waits for the service's next reading.
    is_awaited: bool,
    holders: BTreeSet<usize>,
    watchers: BTreeSet<usize>,
    stands_in_for: Vec<ServiceId>,
    /// How many replaced feeds of it the instances remember.
    former_feeds: usize,
}

impl Usage {
    /// Takes a new service, under a new number or a reused one.
    pub fn add_service(&mut self, id: ServiceId) {
        while self.services.len() <= id.index() {
            eventloom_model::push_entry(&mut self.services, Users::default());
        }
        self.services[id.index()] = Users::default();
        self.rerouted.insert(id);
    }

    /// The instances that have, or lately had, a circuit that takes its readings. Sorted.
    #[inline]
    pub fn readers(&self, id: ServiceId) -> &[usize] {
        &self.services[id.index()].readers
    }

    /// The instances that have it as a member.
    pub fn holders(&self, id: ServiceId) -> &BTreeSet<usize> {
        &self.services[id.index()].holders
    }

    /// The instances that could use it.
    #[inline]
    pub fn watchers(&self, id: ServiceId) -> &BTreeSet<usize> {
        &self.services[id.index()].watchers
    }

    /// The members that it is a stand-in for. Some may no longer be read.
    #[inline]
    pub fn stands_in_for(&self, id: ServiceId) -> &[ServiceId] {
        &self.services[id.index()].stands_in_for
    }

    pub fn add_reader(&mut self, instance: usize, services: &[ServiceId]) {
        for service in services {
            let readers = &mut self.services[service.index()].readers;
            // A service can have very many readers, and the newest instance usually has the highest number.
            if let Err(place) = readers.binary_search(&instance) {
                readers.insert(place, instance);
            }
        }
    }

    pub fn remove_reader(&mut self, instance: usize, service: ServiceId) {
        let readers = &mut self.services[service.index()].readers;
        if let Ok(place) = readers.binary_search(&instance) {
            readers.remove(place);
        }
        self.rerouted.insert(service);
        self.released.insert(service);
    }

    pub fn replace_members(&mut self, instance: usize, old: &[ServiceId], new: &[ServiceId]) {
        for service in old {
            self.services[service.index()].holders.remove(&instance);
        }
        for service in new {
            self.services[service.index()].holders.insert(instance);
        }
    }

    pub fn replace_candidates(&mut self, instance: usize, old: &[ServiceId], new: &[ServiceId]) {
        for service in old {
            self.services[service.index()].watchers.remove(&instance);
            self.released.insert(*service);
        }
        for service in new {
            self.services[service.index()].watchers.insert(instance);
        }
    }

    pub fn add_stand_in(&mut self, member: ServiceId, stand_in: ServiceId) {
        let mut members = std::mem::take(&mut self.services[stand_in.index()].stands_in_for);
        members.retain(|other| *other != member && !self.readers(*other).is_empty());
        members.push(member);
        self.services[stand_in.index()].stands_in_for = members;
    }

    /// Makes the service's next reading wake its readers.
    pub fn await_reading(&mut self, id: ServiceId) {
        self.services[id.index()].is_awaited = true;
    }

    pub fn is_awaited(&self, id: ServiceId) -> bool {
        self.services[id.index()].is_awaited
    }

    /// Whether the reading that has just come was awaited.
    #[inline]
    pub fn take_awaited(&mut self, id: ServiceId) -> bool {
        std::mem::take(&mut self.services[id.index()].is_awaited)
    }

    pub fn remember_feeds(&mut self, feeds: &[Feed]) {
        for feed in feeds {
            self.services[feed.service.index()].former_feeds += 1;
        }
    }

    pub fn forget_feeds(&mut self, feeds: &[Feed]) {
        for feed in feeds {
            self.services[feed.service.index()].former_feeds -= 1;
            self.released.insert(feed.service);
        }
    }

    /// Whether any instance reads it, or could fill a gap from it as a former member.
    pub fn is_read_or_remembered(&self, id: ServiceId) -> bool {
        let users = &self.services[id.index()];
        !users.readers.is_empty() || users.former_feeds > 0
    }

    /// Marks a service's retention for review.
    pub fn release(&mut self, id: ServiceId) {
        self.released.insert(id);
    }

    pub fn take_released(&mut self) -> BTreeSet<ServiceId> {
        std::mem::take(&mut self.released)
    }

    /// Marks the overload policies of these services for review.
    pub fn reroute(&mut self, services: impl Iterator<Item = ServiceId>) {
        self.rerouted.extend(services);
    }

    #[inline]
    pub fn has_rerouted(&self) -> bool {
        !self.rerouted.is_empty()
    }

    pub fn take_rerouted(&mut self) -> BTreeSet<ServiceId> {
        std::mem::take(&mut self.rerouted)
    }
}
