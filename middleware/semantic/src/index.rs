//! The model that the triples amount to, kept up to date by reading again only what a write touches.

use std::sync::Arc;

use eventloom_model::{BadInput, Descriptions, Name, Service, local_name};
use indexmap::{IndexMap, IndexSet};
use oxigraph::model::{NamedOrBlankNode, Quad};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::read::{self, Facts};
use crate::view::View;
use crate::walk::{Walk, marks};
use crate::{Written, aliases};

struct Entry {
    facts: Facts,
    /// What was looked at to read them.
    marks: Box<[u64]>,
    /// Grows with the order of registration, and stays when earlier entries go.
    rank: u64,
}

#[derive(Default)]
pub struct Index {
    /// The nodes that say something, the earliest first.
    entries: IndexMap<Arc<NamedOrBlankNode>, Arc<Entry>, FxBuildHasher>,
    /// The place in `entries` of each service, be it offered or still waiting for its leaves.
    ids: FxHashMap<Name, usize>,
    pub descriptions: Arc<Descriptions>,
}

/// What to do about a description that a write breaks.
#[derive(Clone, Copy)]
pub enum OnFlaw<'a> {
    /// Refuse the write, and look for the line in this text.
    Refuse(&'a str),
    /// For what is stored already, which nobody could correct if it were refused.
    Withdraw,
}

impl Index {
    pub fn new() -> Self {
        let mut index = Self::default();
        index.summarise();
        index
    }

    pub fn node(&self, id: &str) -> Option<&NamedOrBlankNode> {
        self.entries.get_index(*self.ids.get(id)?).map(|(node, _)| &**node)
    }

    pub fn service(&self, id: &str) -> Option<&Service> {
        self.entries[*self.ids.get(id)?].facts.service.as_ref()
    }

    /// The id and node of each, offered or not, the earliest first.
    pub fn services(&self) -> impl Iterator<Item = (&Name, &NamedOrBlankNode)> {
        self.entries.iter().filter_map(|(node, entry)| Some((entry.facts.id.as_ref()?, &**node)))
    }

    pub fn rank(&self, node: &NamedOrBlankNode) -> Option<u64> {
        self.entries.get(node).map(|entry| entry.rank)
    }

    /// Gives an index that was read in the stored order its stored ranks.
    pub fn rank_as(&mut self, ranks: &FxHashMap<NamedOrBlankNode, u64>) {
        for (node, entry) in &mut self.entries {
            let entry = Arc::get_mut(entry).expect("a new index shares no entry");
            entry.rank = ranks.get(&**node).copied().unwrap_or_default();
        }
    }

    pub fn is_service(&self, node: &NamedOrBlankNode) -> bool {
        self.entries.get(node).is_some_and(|entry| entry.facts.id.is_some())
    }

    /// The id that is `name`, or else the only one that has it as its local name.
    pub fn resolve(&self, name: &str) -> Option<&Name> {
        let mut by_local_name = self.ids.keys().filter(|id| local_name(id) == name);
        let exact = self.ids.get_key_value(name).map(|(id, _)| id);
        exact.or_else(|| by_local_name.next().filter(|_| by_local_name.next().is_none()))
    }

    /// The index of `view`, which differs from this one's by `changes`.
    pub fn after(
        &self,
        view: &View,
        changes: &[(&Quad, bool)],
        on_flaw: OnFlaw,
    ) -> Result<(Self, Written), BadInput> {
        let touched: FxHashSet<u64> = changes.iter().flat_map(|(triple, _)| marks(triple)).collect();
        let mut stale: IndexSet<_, FxBuildHasher> =
            changes.iter().map(|(triple, _)| &triple.subject).collect();
        let dependent =
            self.entries.iter().filter(|(_, entry)| entry.marks.iter().any(|m| touched.contains(m)));
        stale.extend(dependent.map(|(node, _)| &**node));

        let mut next = Self { entries: self.entries.clone(), ..Self::default() };
        let (walk, mut gone) = (Walk::new(view), FxHashSet::default());
        let mut last = self.entries.values().map(|entry| entry.rank).max().unwrap_or_default();
        for subject in stale {
            let node = walk.node(subject.clone());
            let facts = read::facts(&node).or_else(|flaw| match on_flaw {
                OnFlaw::Refuse(text) if !flaw.can_wait => Err(flaw.locate(&node, text)),
                _ => {
                    node.warn(format!("{node} is not offered: {flaw}"));
                    Ok(Facts { id: read::service_id(&node).ok(), is_candidate: true, ..Facts::default() })
                }
            })?;
            let marks = walk.take_marks();
            if facts.is_empty() {
                gone.insert(subject);
            } else {
                last += 1;
                let rank = self.rank(subject).unwrap_or(last);
                next.entries.insert(Arc::new(subject.clone()), Arc::new(Entry { facts, marks, rank }));
            }
        }
        next.entries.retain(|node, _| !gone.contains(&**node));

        for (place, (node, entry)) in next.entries.iter().enumerate() {
            if let Some(id) = &entry.facts.id
                && let Some(first) = next.ids.insert(id.clone(), place)
                && matches!(on_flaw, OnFlaw::Refuse(_))
            {
                let (first, _) = next.entries.get_index(first).expect("it was just visited");
                let cause = format!("{first} and {node} both have the id \"{id}\"");
                return Err(BadInput::new(cause, "give one of them another el:id, or remove it"));
            }
        }
        next.summarise();
        let changed = next.descriptions.services.iter().filter(|new| self.service(&new.id) != Some(new));
        let removed = self.descriptions.services.iter().filter(|old| next.service(&old.id).is_none());
        let written = Written {
            services: changed.map(|service| service.id.clone()).collect(),
            removed: removed.map(|service| service.id.clone()).collect(),
            warnings: walk.take_warnings(),
        };
        Ok((next, written))
    }

    fn summarise(&mut self) {
        let mut all = Descriptions::default();
        let vocabulary = &mut all.vocabulary;
        vocabulary.equivalent = aliases::equivalent();
        for Entry { facts, .. } in self.entries.values().map(|entry| &**entry) {
            all.services.extend(facts.service.clone());
            for (name, feature) in &facts.features {
                let known = vocabulary.features.entry(name.clone()).or_default();
                known.classes.extend(feature.classes.iter().cloned());
                known.place = feature.place.or(known.place);
            }
            vocabulary.same.extend(facts.same.iter().cloned());
            vocabulary.equivalent.extend(facts.equivalent.iter().cloned());
            vocabulary.subclasses.extend(facts.subclasses.iter().cloned());
        }
        self.descriptions = Arc::new(all);
    }
}
