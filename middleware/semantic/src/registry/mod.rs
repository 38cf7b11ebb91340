//! The registry: immutable snapshots for readers, and one writer at a time, which publishes the next snapshot.

mod edits;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use eventloom_model::{BadInput, Delta, Descriptions, Name};
use rustc_hash::FxHashSet;

use crate::index::{Index, Revision};
use crate::reader::Reader;
use crate::records::{self, Record};
use crate::terms::PREFIXES;
use crate::view::View;
use crate::{aliases, replace, sparql, write};

/// The store is rebuilt once it holds this many deleted triples, and more of them than live ones.
const MIN_DELETED: usize = 20_000;
/// The maximum number of triples: a million sensors with a dozen each.
const MAX_TRIPLES: usize = 12_000_000;
const MAX_PREFIXES: usize = 1_000;
/// After this many, a warning may be given again.
const MAX_REMEMBERED_WARNINGS: usize = 10_000;

/// What a write did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Written {
    /// The ids of the services that it added or changed, the earliest registered first.
    pub services: Vec<Name>,
    /// The ids of the services that are no longer offered.
    pub removed: Vec<Name>,
    /// Only those that no earlier write gave, unless it removed a service.
    pub warnings: Vec<String>,
}

impl Written {
    /// Adds what a later write of the same transaction did. `origin` goes before its warnings.
    pub fn absorb(&mut self, later: Self, origin: &str) {
        let touched: FxHashSet<_> = later.services.iter().chain(&later.removed).collect();
        self.services.retain(|id| !touched.contains(id));
        self.removed.retain(|id| !touched.contains(id));
        self.services.extend(later.services);
        self.removed.extend(later.removed);
        self.warnings.extend(later.warnings.iter().map(|warning| format!("{origin}: {warning}")));
    }
}

#[derive(Clone)]
pub(crate) struct Snapshot {
    pub view: Arc<View>,
    pub index: Arc<Index>,
    /// Those of loaded documents. The first meaning of each stays, so that no query's changes again.
    pub prefixes: Arc<BTreeMap<String, String>>,
}

#[derive(Clone, Default)]
struct Writer {
    /// That of a transaction, whose writes must stay out of the store.
    is_draft: bool,
    live: usize,
    deleted: usize,
    warned: FxHashSet<String>,
}

/// Service descriptions as RDF. Every write is validated, and is atomic. A reader never waits for a writer, nor a
/// writer for a reader.
pub struct Registry {
    current: Mutex<Snapshot>,
    writer: Mutex<Writer>,
}

/// Locks a mutex and ignores poisoning, since nothing that these locks guard is ever left half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Snapshot {
    /// A later entry overrides an earlier one: files differ on what `ssn:` and `geo:` mean.
    pub fn prefixes(&self) -> impl Iterator<Item = (&str, &str)> {
        let loaded = self.prefixes.iter().filter(|(prefix, _)| *prefix != "el");
        PREFIXES.into_iter().chain(loaded.map(|(prefix, iri)| (prefix.as_str(), iri.as_str())))
    }
}

impl Default for Registry {
    fn default() -> Self {
        Self::new()
    }
}

impl Registry {
    pub fn new() -> Self {
        let empty = Snapshot { view: View::new().into(), index: Arc::default(), prefixes: Arc::default() };
        Self { current: empty.into(), writer: Mutex::default() }
    }

    /// Rebuilds the registry from these records, in any order. A description that this version finds invalid is kept
    /// but not offered, and gets a warning.
    pub fn restore(
        records: impl IntoIterator<Item = (String, String)>,
    ) -> Result<(Self, Vec<String>), BadInput> {
        let records::Contents { view, triples, subjects, prefixes } = records::read(records)?;
        let (index, written) = Index::restore(&view, &subjects)?;
        let all = Snapshot { view: view.into(), index: index.into(), prefixes: prefixes.into() };
        let writer = Writer { live: triples, ..Writer::default() };
        Ok((Self { current: all.into(), writer: writer.into() }, written.warnings))
    }

    /// Replays a write from the records that it changed in another registry with the same contents.
    pub fn follow(&self, changed: Vec<Record>) -> Result<Written, BadInput> {
        let keys: Vec<String> = changed.iter().map(|(key, _)| key.clone()).collect();
        let contents = records::read(changed.into_iter().filter_map(|(key, text)| Some((key, text?))))?;
        self.write("", &Vec::from_iter(contents.prefixes.clone()), |_, draft| {
            records::replace(draft, &keys, &contents).map(|()| Vec::new())
        })
    }

    /// Lets `change` write to a draft, and hands `store` the records that this changes, if any.
    /// Readers see all of it once both have succeeded, and otherwise none of it.
    pub fn transact<T, E>(
        &self,
        change: impl FnOnce(&Self) -> Result<T, E>,
        store: impl FnOnce(Vec<Record>) -> Result<(), E>,
    ) -> Result<T, E> {
        let mut writer = lock(&self.writer);
        let draft = Self {
            current: self.snapshot().into(),
            writer: Writer { is_draft: true, ..writer.clone() }.into(),
        };
        let result = change(&draft)?;
        let (next, drafted) = (draft.snapshot(), std::mem::take(&mut *lock(&draft.writer)));
        drop(draft);
        let records = records::between(&self.snapshot(), &next);
        let is_changed = !records.is_empty();
        if is_changed {
            store(records)?;
        }
        *writer = Writer { is_draft: writer.is_draft, ..drafted };
        if is_changed {
            self.publish(&mut writer, next);
        }
        Ok(result)
    }

    /// A registry like this one, for trying writes. It shares what does not change.
    pub fn draft(&self) -> Self {
        let writer = lock(&self.writer);
        Self { current: self.snapshot().into(), writer: Writer { is_draft: true, ..writer.clone() }.into() }
    }

    fn snapshot(&self) -> Snapshot {
        lock(&self.current).clone()
    }

    /// Everything that is registered. The same `Arc` until a write changes a triple.
    pub fn descriptions(&self) -> Arc<Descriptions> {
        let index = lock(&self.current).index.clone();
        index.descriptions().clone()
    }

    /// The current revision, which changes with every write that changes a triple.
    pub fn revision(&self) -> Revision {
        Revision(lock(&self.current).index.clone())
    }

    /// What has changed since an earlier revision of this registry, or of the one that it is a draft of.
    pub fn delta_since(&self, earlier: &Revision) -> Delta {
        self.snapshot().index.delta_since(&earlier.0)
    }

    /// Returns as Turtle the service with this id or unique local name, its properties and its features.
    pub fn describe(&self, id: &str) -> Option<String> {
        let now = self.snapshot();
        let quads = replace::description(&now.view, &now.index, now.index.resolve(id)?, |_| false);
        Some(write::turtle(&now.view.merged(quads.into_iter()).collect::<Vec<_>>(), now.prefixes()))
    }

    pub fn reader(&self) -> Reader {
        Reader(self.snapshot())
    }

    /// The sorted names of the features that a group pattern, without its braces, binds to `variable`.
    pub fn select_features(&self, variable: &str, group_pattern: &str) -> Result<Vec<Name>, BadInput> {
        sparql::select_features(&self.snapshot(), variable, group_pattern)
    }

    /// Every write goes through here. `edit` changes a draft and returns its warnings. A flaw is
    /// looked for in `text`.
    fn write(
        &self,
        text: &str,
        prefixes: &[(String, String)],
        edit: impl FnOnce(&Snapshot, &mut View) -> Result<Vec<String>, BadInput>,
    ) -> Result<Written, BadInput> {
        let mut writer = lock(&self.writer);
        let mut next = self.snapshot();
        let mut draft = View::clone(&next.view);
        let mut warnings = edit(&next, &mut draft)?;
        let changes = draft.changes_since(&next.view);
        let added = || changes.iter().filter(|(_, added)| *added).map(|(quad, _)| *quad);
        added().try_for_each(sparql::refuse_live)?;
        let deleted = changes.len() - added().count();
        let live = writer.live + added().count() - deleted;
        if live > MAX_TRIPLES.max(writer.live) {
            let cause = format!("the registry would hold more than {MAX_TRIPLES} triples");
            return Err(BadInput::new(cause, "store only descriptions here, and send readings as events"));
        }
        let mut written = Written::default();
        if !changes.is_empty() {
            let index;
            (index, written) = next.index.after(&draft, &changes, text)?;
            next.index = index.into();
        }
        warnings.extend(aliases::warn_of_unknown(added()));
        warnings.append(&mut written.warnings);
        if writer.warned.len() > MAX_REMEMBERED_WARNINGS {
            writer.warned.clear();
        }
        // A warning that explains a service's removal is repeated every time.
        let mut said = FxHashSet::default();
        warnings.retain(|warning| said.insert(warning.clone()));
        warnings.retain(|warning| writer.warned.insert(warning.clone()) || !written.removed.is_empty());

        writer.live = live;
        writer.deleted += deleted;
        for (prefix, iri) in prefixes {
            if next.prefixes.len() < MAX_PREFIXES && !next.prefixes.contains_key(prefix) {
                Arc::make_mut(&mut next.prefixes).insert(prefix.clone(), iri.clone());
            }
        }
        next.view = draft.into();
        self.publish(&mut writer, next);
        Ok(Written { warnings, ..written })
    }

    /// Commits a valid draft to the store, and makes it visible to new readers.
    fn publish(&self, writer: &mut Writer, mut next: Snapshot) {
        if !writer.is_draft {
            let is_worn = writer.deleted >= MIN_DELETED.max(writer.live);
            next.view = if is_worn { next.view.rebuilt() } else { next.view.settled() }.into();
            if is_worn {
                writer.deleted = 0;
            }
        }
        // The old one is freed without the lock.
        let previous = std::mem::replace(&mut *lock(&self.current), next);
        drop(previous);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn priced(registry: &Registry, price: usize, notes: usize) {
        let notes: String = (0..notes).map(|note| format!("; rdfs:comment '{price} {note}'")).collect();
        let service = format!("<urn:t:a> el:observes 'p'; el:feature 'f'; el:price {price} {notes}");
        registry.update(&format!("CLEAR ALL; INSERT DATA {{ {service} }}")).unwrap();
    }

    fn triples(snapshot: &Snapshot) -> Vec<String> {
        let mut triples: Vec<_> =
            snapshot.view.quads(None, None, None, None).map(|t| t.to_string()).collect();
        triples.sort();
        triples
    }

    #[test]
    fn a_reader_keeps_its_snapshot_while_writes_go_on() {
        let registry = Registry::new();
        priced(&registry, 1, 0);
        let held = registry.snapshot();
        let before = triples(&held);
        priced(&registry, 2, 0);
        priced(&registry, 3, 1);
        assert_eq!(triples(&held), before);
        assert_eq!(triples(&registry.snapshot()).len(), 4);
        assert_eq!(registry.snapshot().view.patch_size(), 0);
    }

    #[test]
    fn the_store_is_rebuilt_after_many_deletions() {
        let registry = Registry::new();
        priced(&registry, 1, MIN_DELETED / 2);
        priced(&registry, 2, MIN_DELETED / 2);
        assert!(lock(&registry.writer).deleted > 0);
        priced(&registry, 3, 1);
        assert_eq!(lock(&registry.writer).deleted, 0);
        assert_eq!(triples(&registry.snapshot()).len(), 4);
    }
}
