//! What a write to the registry changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Descriptions, FeatureFacts, Name, Service};

/// The difference between two states of the registry.
#[derive(Clone, Debug, PartialEq)]
pub enum Delta {
    /// The full new state, because a complex service or a relation between names has changed.
    Whole(Arc<Descriptions>),
    Partial(Patch),
}

/// Changes to simple services, and to the classes and places of features.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Patch {
    /// At most one for each id: in the order of registration, and then the removals.
    pub services: Vec<ServiceChange>,
    /// The new facts of each changed feature, or None if it has none left.
    pub features: BTreeMap<Name, Option<FeatureFacts>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ServiceChange {
    /// It comes last in the order of registration, even if its id was registered before.
    Added(Arc<Service>),
    /// It keeps its place in that order.
    Replaced(Arc<Service>),
    Removed(Name),
}

impl ServiceChange {
    pub fn id(&self) -> &Name {
        match self {
            Self::Added(service) | Self::Replaced(service) => &service.id,
            Self::Removed(id) => id,
        }
    }

    /// The new description. None for a removal.
    pub fn service(&self) -> Option<&Arc<Service>> {
        match self {
            Self::Added(service) | Self::Replaced(service) => Some(service),
            Self::Removed(_) => None,
        }
    }
}

impl Delta {
    /// The services that may be new or different.
    pub fn services(&self) -> impl Iterator<Item = &Service> {
        let (all, changed) = match self {
            Self::Whole(all) => (&all.services[..], &[][..]),
            Self::Partial(patch) => (&[][..], &patch.services[..]),
        };
        all.iter().chain(changed.iter().filter_map(|change| change.service().map(Arc::as_ref)))
    }

    /// Divides it into at least one delta, each of at most `size` services or `size` features, to be applied
    /// in order. The facts of a feature go with the first service that observes it. [`Self::Whole`] stays whole.
    pub fn into_slices(self, size: usize) -> Vec<Self> {
        let Self::Partial(Patch { services, mut features }) = self else { return vec![self] };
        let mut slices = Vec::new();
        for changes in services.chunks(size) {
            let observed = changes.iter().filter_map(ServiceChange::service).flat_map(|one| one.observed());
            let features = observed.filter_map(|one| features.remove_entry(&one.feature)).collect();
            slices.push(Patch { services: changes.to_vec(), features });
        }
        let mut rest = features.into_iter().peekable();
        while rest.peek().is_some() || slices.is_empty() {
            slices.push(Patch { services: Vec::new(), features: rest.by_ref().take(size).collect() });
        }
        // A small write is applied in one step, so that no state between its parts is ever seen.
        if let [first, second] = &mut slices[..]
            && second.services.is_empty()
            && first.services.len() + first.features.len() + second.features.len() <= size
        {
            first.features.append(&mut second.features);
            slices.pop();
        }
        slices.into_iter().map(Self::Partial).collect()
    }
}
