//! Which instances use each service.

use std::collections::BTreeSet;

use eventloom_model::ServiceId;

/// An index from services to instances, by their numbers.
#[derive(Default)]
pub(crate) struct Usage {
    services: Vec<Users>,
    has_changed: bool,
}

#[derive(Default)]
struct Users {
    readers: Vec<usize>,
    /// Whether a reader waits for the service's next reading.
    is_awaited: bool,
    holders: BTreeSet<usize>,
    watchers: BTreeSet<usize>,
    stands_in_for: Vec<ServiceId>,
}

impl Usage {
    /// Takes a new service, under a new number or a reused one.
    pub fn add_service(&mut self, id: ServiceId) {
        self.services.resize_with(self.services.len().max(id.index() + 1), Users::default);
        self.services[id.index()] = Users::default();
    }

    /// The instances that have, or lately had, a circuit that takes its readings.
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

    /// The members with a period that it is a stand-in for. Some may no longer be read.
    #[inline]
    pub fn stands_in_for(&self, id: ServiceId) -> &[ServiceId] {
        &self.services[id.index()].stands_in_for
    }

    pub fn add_reader(&mut self, instance: usize, services: &[ServiceId]) {
        for service in services {
            let readers = &mut self.services[service.index()].readers;
            if !readers.contains(&instance) {
                readers.push(instance);
            }
        }
    }

    pub fn remove_reader(&mut self, instance: usize, service: ServiceId) {
        self.services[service.index()].readers.retain(|reader| *reader != instance);
        self.has_changed = true;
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

    /// Has the service's next reading wake its readers.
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

    /// Notes that some instance evaluates other services than before.
    pub fn mark_changed(&mut self) {
        self.has_changed = true;
    }

    #[inline]
    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }
}
