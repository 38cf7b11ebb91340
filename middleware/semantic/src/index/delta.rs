//! The difference between two indexes, found in the chunks that they do not share.

use std::collections::BTreeSet;
use std::sync::Arc;

use eventloom_model::{Delta, FeatureFacts, Name, Patch, ServiceChange};

use super::{Clue, Index, Place, merge};
use crate::read::Facts;

/// What turns the descriptions of `old` into those of `new`.
pub fn between(old: &Index, new: &Index) -> Delta {
    patch(old, new).map_or_else(|| Delta::Whole(new.descriptions().clone()), Delta::Partial)
}

/// None if a patch cannot say it.
fn patch(old: &Index, new: &Index) -> Option<Patch> {
    let (mut patch, mut removed, mut features) = (Patch::default(), Vec::new(), BTreeSet::new());
    let nothing = Facts::default();
    for place in old.entries.differences(&new.entries, Arc::ptr_eq) {
        let [was, is] = [old, new].map(|index| index.entries.get(place).map_or(&nothing, |one| &one.facts));
        if (&was.same, &was.equivalent, &was.subclasses) != (&is.same, &is.equivalent, &is.subclasses) {
            return None;
        }
        if was.features != is.features {
            features.extend(was.features.iter().chain(&is.features).map(|(name, _)| name));
        }
        if was.service == is.service {
            continue;
        }
        for service in was.service.iter().chain(&is.service) {
            let is_doubled = |index: &Index| index.find(Clue::Id(&service.id)).nth(1).is_some();
            if service.observed().is_empty() || is_doubled(old) || is_doubled(new) {
                return None;
            }
        }
        let gone = was.service.as_ref().filter(|service| new.service(&service.id).is_none());
        removed.extend(gone.map(|service| ServiceChange::Removed(service.id.clone())));
        let Some(service) = is.service.clone() else { continue };
        if was.service.as_ref().is_some_and(|was| was.id == service.id) {
            patch.services.push(ServiceChange::Replaced(service));
        } else if is_after_all_services(old, place) {
            patch.services.push(ServiceChange::Added(service));
        } else {
            return None;
        }
    }
    patch.services.append(&mut removed);
    for name in features {
        let facts = facts_of(new, name);
        if facts != facts_of(old, name) {
            patch.features.insert(name.clone(), facts);
        }
    }
    Some(patch)
}

fn is_after_all_services(index: &Index, place: Place) -> bool {
    index.entries.iter_from(place).all(|(_, entry)| entry.facts.service.is_none())
}

fn facts_of(index: &Index, feature: &Name) -> Option<FeatureFacts> {
    let mut all = None;
    let stated = index.find(Clue::Feature(feature)).flat_map(|(_, entry)| &entry.facts.features);
    for (_, facts) in stated.filter(|(name, _)| name == feature) {
        merge(all.get_or_insert_default(), facts);
    }
    all
}
