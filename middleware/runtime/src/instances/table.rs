//! The running instances and requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_model::{Name, Request, push_entry};

use super::Instance;
use super::fan_out::Hop;

pub(crate) struct Running {
    pub request: Arc<Request>,
    pub seniority: u32,
    /// By key.
    pub instances: BTreeMap<Option<Name>, usize>,
}

/// The instances, each under a number that stays its own while it runs.
#[derive(Default)]
pub(crate) struct Instances {
    slots: Vec<Option<Instance>>,
    vacant: Vec<usize>,
    signals: usize,
    /// How many have a hopping window.
    hopping: usize,
}

impl Instances {
    pub fn insert(&mut self, instance: Instance) -> usize {
        let id = self.vacant.pop().unwrap_or(self.slots.len());
        if id == self.slots.len() {
            push_entry(&mut self.slots, None);
        }
        self.slots[id] = Some(instance);
        id
    }

    /// How many signals all instances read.
    pub fn signals(&self) -> usize {
        self.signals
    }

    pub fn set_breadth(&mut self, id: usize, breadth: usize) {
        let before = std::mem::replace(&mut self[id].breadth, breadth);
        self.signals = self.signals - before + breadth;
    }

    pub fn has_hops(&self) -> bool {
        self.hopping > 0
    }

    pub fn set_hop(&mut self, id: usize, hop: Option<Hop>) {
        let before = std::mem::replace(&mut self[id].hop, hop);
        self.hopping = self.hopping - usize::from(before.is_some()) + usize::from(hop.is_some());
    }

    pub fn count(&self) -> usize {
        self.slots.len() - self.vacant.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Instance> {
        self.slots.iter().flatten()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Instance> {
        self.slots.iter_mut().flatten()
    }

    pub fn remove(&mut self, id: usize) -> Instance {
        self.set_breadth(id, 0);
        self.set_hop(id, None);
        self.vacant.push(id);
        self.slots[id].take().expect("the instance is running")
    }

    #[inline]
    pub fn get_mut(&mut self, id: usize) -> Option<&mut Instance> {
        self.slots[id].as_mut()
    }
}

impl std::ops::Index<usize> for Instances {
    type Output = Instance;
    #[inline]
    fn index(&self, id: usize) -> &Instance {
        self.slots[id].as_ref().expect("the instance is running")
    }
}

impl std::ops::IndexMut<usize> for Instances {
    #[inline]
    fn index_mut(&mut self, id: usize) -> &mut Instance {
        self.get_mut(id).expect("the instance is running")
    }
}
