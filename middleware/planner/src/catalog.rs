//! The services that plans can be made of, with their present quality.

mod directory;
mod scope;
mod signals;
#[cfg(test)]
mod tests;
mod update;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use eventloom_model::{
    Circuit, Delta, Descriptions, EngineKind, Feature, Figure, Metric, Metrics, Name, Offer, Origin, Pattern,
    Quality, Request, Service, ServiceId, Signal, Unit,
};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use self::directory::Directory;
pub use self::scope::Scope;
pub use self::update::Changes;
use self::update::{UNREGISTERED, Update};
use crate::combination::Deviation;
use crate::constants::ConstantIndex;
use crate::hierarchy::Hierarchy;
use crate::memo::Memos;
use crate::names::Names;
use crate::selection::{self, Instance, InstancePage, Selections};

#[derive(Default)]
pub struct Catalog {
    entries: Vec<Entry>,
    /// What a search reads of each entry, packed so that ten thousand fit in the cache.
    pub(crate) summaries: Vec<Summary>,
    directory: Directory,
    /// The complex services, the earliest registered first.
    pub(crate) complex: Vec<ServiceId>,
    /// The features that their patterns name.
    pub(crate) complex_features: BTreeSet<Name>,
    /// While their patterns are resolved, only simple services count as observers. Otherwise a pattern's meaning
    /// would depend on the one that it had before.
    is_classifying: bool,
    pub(crate) names: Names,
    /// By property and feature, the earliest registered first.
    pub(crate) providers: BTreeMap<(Name, Name), SmallVec<[Provider; 1]>>,
    /// By id, the complex services and running requests, as providers of their own matches.
    pub(crate) outputs: BTreeMap<Name, Provider>,
    /// A signal keeps its first unit, so that removing a service never changes what a threshold means.
    pub(crate) units: IndexMap<(Name, Name), Unit, FxBuildHasher>,
    /// The units in which complex services have the signals that no simple one delivers.
    pub(crate) borrowed_units: FxHashMap<(Name, Name), Unit>,
    pub(crate) constants: ConstantIndex,
    pub(crate) selections: Selections,
    pub(crate) hierarchy: Hierarchy,
    pub(crate) memos: Memos,
    /// Of the services that have been compared with a reference.
    deviations: FxHashMap<ServiceId, Vec<Deviation>>,
    /// Of those among them that have several columns.
    column_accuracies: FxHashMap<ServiceId, Vec<Figure>>,
    outvoted: BTreeSet<(ServiceId, usize)>,
    /// The columns with `calibrate` whose raw values are not yet known to be right.
    uncalibrated: BTreeSet<(ServiceId, usize)>,
    version: u64,
}

pub struct Entry {
    pub id: Name,
    /// None for one of our own running requests.
    pub service: Option<Arc<Service>>,
    pub figures: Metrics<Figure>,
    /// By column, whether the service is sending values that cannot be true.
    pub faulty: Vec<bool>,
    /// A complex service's pattern, resolved and canonical.
    pub(crate) pattern: Option<Pattern>,
    pub(crate) circuit: Option<Arc<Circuit>>,
    pub(crate) engine: EngineKind,
    /// That of another server's request, if that could in turn reuse one of ours.
    pub(crate) seniority: Option<u32>,
    /// Its place in the order of registration.
    pub(crate) order: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Summary {
    pub quality: Quality,
    pub standing: Standing,
    pub mode: Mode,
    pub has_faults: bool,
    pub has_one_column: bool,
    /// It grows with the ids. Running requests come after all others, oldest first.
    pub rank: u32,
}

pub(crate) struct Provider {
    pub service: ServiceId,
    pub column: usize,
    pub unit: Option<Unit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Steady,
    /// Reported up again only recently. No plan moves to it by choice.
    Recovered,
    /// Sending again, but not yet steadily. Used only where no other service can be.
    Probation,
    Down,
    Removed,
}

/// What an operator has decided about a service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Normal,
    /// While it lives, it is the only choice for what it can deliver.
    Pinned,
    /// Never used, but still watched.
    Excluded,
    /// Never used, and neither its readings nor its silence mean anything.
    Maintenance,
}

pub(crate) const FIRST_REQUEST_RANK: u32 = 1 << 31;

impl Summary {
    pub fn is_usable(&self) -> bool {
        !matches!(self.standing, Standing::Down | Standing::Removed) && self.mode.is_evaluated()
    }
}

impl Mode {
    /// Whether the readings of a service in this mode count.
    #[inline]
    pub fn is_evaluated(self) -> bool {
        matches!(self, Self::Normal | Self::Pinned)
    }
}

impl Entry {
    /// What the description says of a metric, or else what is assumed.
    pub fn declared(service: &Service, metric: Metric) -> Figure {
        let by_period = service.period.filter(|_| metric == Metric::Bandwidth).map(|p| 1e3 / p.0 as f64);
        match service.declared[metric].or(by_period) {
            Some(value) => Figure { value, origin: Origin::Declared, time: None },
            None => Figure { value: metric.assumed(), origin: Origin::Assumed, time: None },
        }
    }

    pub(crate) fn delivers_the_same(&self, service: &Service) -> bool {
        match (self.service.as_deref().map(|old| &old.offer), &service.offer) {
            (Some(Offer::Readings(old)), Offer::Readings(new)) => {
                (old.iter().map(|o| (&o.property, &o.feature, &o.unit)))
                    .eq(new.iter().map(|o| (&o.property, &o.feature, &o.unit)))
            }
            (old, new) => old == Some(new),
        }
    }
}

impl Catalog {
    /// Replaces all registered services. Running requests stay.
    pub fn describe(&mut self, descriptions: &Descriptions) -> Changes {
        self.version += 1;
        Update::new(self).describe(descriptions)
    }

    /// Does what [`Self::describe`] would with the descriptions that a delta leads to from the present ones.
    /// A patch costs what it changes, unless a property or a class comes to mean something else by it.
    pub fn apply(&mut self, delta: &Delta) -> Changes {
        match delta {
            Delta::Whole(descriptions) => self.describe(descriptions),
            Delta::Partial(patch) => {
                self.version += 1;
                Update::new(self).patch(patch)
            }
        }
    }

    /// A catalog with these services in place of ours, and with no running requests.
    pub fn with_descriptions(&self, descriptions: &Descriptions) -> Self {
        let mut other =
            Self { units: self.units.clone(), selections: self.selections.clone(), ..Self::default() };
        other.describe(descriptions);
        other
    }

    /// Plans as if some removed services were still there, for the plans that used them before a restart. `registered`
    /// is what was last described.
    pub fn with_removed<T>(
        &mut self,
        removed: &[ServiceId],
        registered: &Descriptions,
        plan: impl FnOnce(&Self) -> T,
    ) -> T {
        let mut all = registered.clone();
        all.services.extend(removed.iter().filter_map(|id| self.entry(*id).service.as_deref().cloned()));
        let names = std::mem::replace(&mut self.names, Names::new(&all));
        let (directory, selections) = (self.directory.clone(), self.selections.clone());
        self.selections.forget_meanings();
        Update::new(self).revive(removed);
        let planned = plan(self);
        self.memos = Memos::default();
        (self.names, self.directory, self.selections) = (names, directory, selections);
        self.constants.0.retain(|(_, id)| !removed.contains(id));
        self.providers.retain(|_, providers| {
            providers.retain(|provider| !removed.contains(&provider.service));
            !providers.is_empty()
        });
        planned
    }

    /// The services that these would replace under a new number, since they would deliver something else.
    pub fn reshaped_by<'a>(&self, services: impl IntoIterator<Item = &'a Service>) -> Vec<ServiceId> {
        let reshaped = |service: &Service| {
            let (id, _) = self.directory.get(&service.id)?;
            (!self.entry(id).delivers_the_same(service)).then_some(id)
        };
        services.into_iter().filter_map(reshaped).collect()
    }

    /// A request's instances, sorted by key.
    pub fn instances(&self, request: &Request) -> Vec<Instance> {
        self.instance_page(request, None, usize::MAX).instances
    }

    /// One page of instances: those whose keys come `after` this one, among the next `limit` features.
    pub fn instance_page(&self, request: &Request, after: Option<&Name>, limit: usize) -> InstancePage {
        selection::page(self, request, after, limit)
    }

    /// A request's instances at the features in a scope.
    pub fn instances_in(&self, request: &Request, scope: &Scope) -> Vec<Instance> {
        selection::within(self, request, scope)
    }

    /// By constant, the features that have no instance only because they lack it: among all, or `only` among these.
    pub fn lacking_constants(
        &self,
        request: &Request,
        only: Option<&BTreeSet<Name>>,
    ) -> BTreeMap<Name, Vec<Name>> {
        selection::lacking_constants(self, request, only)
    }

    /// An upper bound on the number of instances, which costs nothing.
    pub fn most_instances(&self, request: &Request) -> usize {
        if request.each.is_some() { self.names.keys.len() + self.complex_features.len() } else { 1 }
    }

    /// The complex services with their patterns as written, the earliest registered first.
    pub(crate) fn complex_offers(&self) -> impl Iterator<Item = (ServiceId, &Pattern)> {
        self.complex.iter().filter_map(|id| match &self.entry(*id).service.as_deref()?.offer {
            Offer::Matches(pattern) => Some((*id, pattern)),
            Offer::Readings(_) => None,
        })
    }

    fn add(&mut self, id: Name, rank: u32) -> ServiceId {
        let figures =
            Metrics::from_fn(|m| Figure { value: m.assumed(), origin: Origin::Assumed, time: None });
        eventloom_model::push_entry(
            &mut self.entries,
            Entry {
                id,
                service: None,
                figures,
                faulty: Vec::new(),
                pattern: None,
                circuit: None,
                engine: EngineKind::default(),
                seniority: None,
                order: UNREGISTERED,
            },
        );
        eventloom_model::push_entry(
            &mut self.summaries,
            Summary {
                quality: Metrics::from_fn(Metric::assumed),
                standing: Standing::Steady,
                mode: Mode::Normal,
                has_faults: false,
                has_one_column: false,
                rank,
            },
        );
        ServiceId(self.entries.len() as u32 - 1)
    }

    fn classify(&mut self, id: ServiceId, pattern: Option<Pattern>) {
        let entry = &mut self.entries[id.index()];
        if let Some(old) = std::mem::replace(&mut entry.pattern, pattern).filter(is_reusable) {
            self.hierarchy.remove(id, &old);
        }
        if let Some(new) = entry.pattern.as_ref().filter(|new| is_reusable(new)) {
            self.hierarchy.insert(id, new);
        }
        if entry.pattern.is_some() {
            self.outputs.insert(entry.id.clone(), Provider { service: id, column: 0, unit: None });
        } else if self.outputs.get(&entry.id).is_some_and(|provider| provider.service == id) {
            self.outputs.remove(&entry.id);
        }
    }

    /// Offers a running request as a complex service, to the requests of a later `seniority`. It takes the
    /// number of `free`, a withdrawn offer that nothing names any more.
    pub fn offer(
        &mut self,
        name: Name,
        pattern: &Pattern,
        seniority: u32,
        free: Option<ServiceId>,
    ) -> ServiceId {
        let added = self.add(name, FIRST_REQUEST_RANK + seniority);
        if let Some(free) = free {
            self.entries.swap_remove(free.index());
            self.summaries.swap_remove(free.index());
        }
        let id = free.unwrap_or(added);
        self.classify(id, Some(pattern.clone()));
        id
    }

    pub fn set_circuit(&mut self, id: ServiceId, circuit: Arc<Circuit>, engine: EngineKind) {
        let entry = &mut self.entries[id.index()];
        (entry.circuit, entry.engine) = (Some(circuit), engine);
    }

    /// Withdraws an offer. Its entry stays, so that old plans and matches can still name it.
    pub fn withdraw(&mut self, id: ServiceId) {
        self.classify(id, None);
        self.entries[id.index()].circuit = None;
        self.set_standing(id, Standing::Removed);
    }

    /// The unit of each signal that has ever had one, by property and feature, the earliest first.
    pub fn units(&self) -> impl ExactSizeIterator<Item = (&(Name, Name), &Unit)> {
        self.units.iter()
    }

    /// Takes the [`Self::units`] of an earlier catalog, before any description.
    pub fn restore_units(&mut self, units: impl IntoIterator<Item = ((Name, Name), Unit)>) {
        self.units.extend(units);
    }

    /// Records which features a SPARQL pattern has chosen.
    pub fn select(&mut self, variable: Name, pattern: Name, features: Vec<Name>) {
        self.memos = Memos::default();
        self.selections.insert(variable, pattern, features);
    }

    /// Forgets what any other pattern has chosen.
    pub fn keep_selections(&mut self, kept: &[(Name, Name)]) {
        self.memos = Memos::default();
        self.selections.keep(kept);
    }

    /// Each name of a feature or a property, with the one that stands for all that mean the same.
    pub fn synonyms(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.names.features.pairs().chain(self.names.terms.pairs())
    }

    /// Those of [`Self::synonyms`] that are among the names in a scope.
    pub fn synonyms_in<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = (&'a Name, &'a Name)> {
        let kinds = [&self.names.features, &self.names.terms].into_iter();
        kinds.flat_map(|synonyms| scope.names().filter_map(|name| Some((name, synonyms.get(name)?))))
    }

    /// The catalog's version. It changes whenever the descriptions do, which invalidates any
    /// [`Choices`](crate::Choices).
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The constants that are stated at a feature. Of two with one name, the later counts.
    pub fn constants_at(&self, feature: &Name) -> impl Iterator<Item = (&Name, &eventloom_model::Value)> {
        crate::constants::stating_at(self, feature).into_iter().flat_map(|service| &service.constants)
    }

    pub fn hierarchy(&self) -> &Hierarchy {
        &self.hierarchy
    }

    /// A registered service, by its id or by its IRI's local name where that is unique.
    pub fn find(&self, id: &str) -> Option<ServiceId> {
        self.directory.find(id)
    }

    pub fn services(&self) -> impl Iterator<Item = (ServiceId, &Service)> {
        self.services_from(ServiceId(0))
    }

    /// Those of the services whose numbers are at least this, in order.
    pub fn services_from(&self, first: ServiceId) -> impl Iterator<Item = (ServiceId, &Service)> {
        let numbered = self.entries.iter().skip(first.index()).zip((first.0..).map(ServiceId));
        let present = numbered.filter(|(_, id)| self.standing(*id) != Standing::Removed);
        present.filter_map(|(entry, id)| Some((id, entry.service.as_deref()?)))
    }

    #[inline]
    pub fn entry(&self, id: ServiceId) -> &Entry {
        &self.entries[id.index()]
    }

    #[inline]
    pub fn quality(&self, id: ServiceId) -> &Quality {
        &self.summaries[id.index()].quality
    }

    #[inline]
    pub fn standing(&self, id: ServiceId) -> Standing {
        self.summaries[id.index()].standing
    }

    #[inline]
    pub fn mode(&self, id: ServiceId) -> Mode {
        self.summaries[id.index()].mode
    }

    /// Whether a plan may take this column's readings, or a complex service's matches.
    #[inline]
    pub fn can_serve(&self, id: ServiceId, column: Option<usize>) -> bool {
        let summary = &self.summaries[id.index()];
        summary.is_usable()
            && !(summary.has_faults && column.is_some_and(|column| self.entry(id).faulty[column]))
    }

    /// Whether a plan may take this column for a signal. An outvoted one still serves a request that names its service.
    #[inline]
    pub fn can_deliver(&self, signal: &Signal, id: ServiceId, column: usize) -> bool {
        self.can_serve(id, Some(column)) && !self.is_outvoted_for(signal, id, column)
    }

    #[inline]
    pub fn is_outvoted_for(&self, signal: &Signal, id: ServiceId, column: usize) -> bool {
        self.outvoted.contains(&(id, column)) && !matches!(signal.feature, Feature::Fixed { .. })
    }

    /// The columns of a service that are outvoted.
    pub fn outvoted(&self, id: ServiceId) -> impl Iterator<Item = usize> {
        self.outvoted.range((id, 0)..(id, usize::MAX)).map(|(_, column)| *column)
    }

    pub fn set_outvoted(&mut self, id: ServiceId, column: usize, is_outvoted: bool) {
        _ = if is_outvoted {
            self.outvoted.insert((id, column))
        } else {
            self.outvoted.remove(&(id, column))
        };
    }

    /// Whether a column needs a calibration, whether or not it has a reference.
    #[inline]
    pub fn is_uncalibrated(&self, id: ServiceId, column: usize) -> bool {
        self.uncalibrated.contains(&(id, column))
    }

    /// Whether a column still needs the calibration that a reference of this signal can give it.
    #[inline]
    pub fn is_uncalibrated_for(&self, signal: &Signal, id: ServiceId, column: usize) -> bool {
        let is_other_reference = |one: &Provider| one.service != id && self.is_reference(one.service);
        self.is_uncalibrated(id, column)
            && !matches!(signal.feature, Feature::Fixed { .. })
            && self.providers_of(signal).iter().any(is_other_reference)
    }

    /// Whether any service of a signal still needs a calibration.
    #[inline]
    pub fn awaits_calibration(&self, signal: &Signal) -> bool {
        !self.uncalibrated.is_empty()
            && self
                .providers_of(signal)
                .iter()
                .any(|one| self.is_uncalibrated_for(signal, one.service, one.column))
    }

    /// Returns true if this is a change.
    pub fn set_uncalibrated(&mut self, id: ServiceId, column: usize, is_uncalibrated: bool) -> bool {
        if is_uncalibrated {
            self.uncalibrated.insert((id, column))
        } else {
            self.uncalibrated.remove(&(id, column))
        }
    }

    pub fn set_figure(&mut self, id: ServiceId, metric: Metric, figure: Figure) {
        self.entries[id.index()].figures[metric] = figure;
        self.summaries[id.index()].quality[metric] = figure.value;
    }

    /// The latest comparisons of a service with its references.
    pub(crate) fn deviations(&self, id: ServiceId) -> &[Deviation] {
        self.deviations.get(&id).map_or(&[], Vec::as_slice)
    }

    /// By column. Empty if the service's accuracy holds for all.
    pub fn column_accuracies(&self, id: ServiceId) -> &[Figure] {
        self.column_accuracies.get(&id).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn has_column_accuracies(&self) -> bool {
        !self.column_accuracies.is_empty()
    }

    pub fn set_column_accuracies(&mut self, id: ServiceId, accuracies: Vec<Figure>) {
        self.column_accuracies.insert(id, accuracies);
    }

    pub fn set_deviations(&mut self, id: ServiceId, deviations: Vec<Deviation>) {
        self.deviations.insert(id, deviations);
    }

    pub fn set_standing(&mut self, id: ServiceId, standing: Standing) {
        self.summaries[id.index()].standing = standing;
    }

    /// Marks a complex service as a request of this seniority on a server that may reuse ours.
    pub fn set_seniority(&mut self, id: ServiceId, seniority: Option<u32>) {
        self.entries[id.index()].seniority = seniority;
    }

    pub fn set_mode(&mut self, id: ServiceId, mode: Mode) {
        self.summaries[id.index()].mode = mode;
    }

    pub fn set_faulty(&mut self, id: ServiceId, column: usize, faulty: bool) {
        let columns = &mut self.entries[id.index()].faulty;
        columns[column] = faulty;
        self.summaries[id.index()].has_faults = columns.contains(&true);
    }
}

/// Whether other requests may reuse this pattern. A query has many rows where a pattern has one match, so it can only
/// be read by its name.
fn is_reusable(pattern: &Pattern) -> bool {
    pattern.query().is_none()
        && pattern.signals().all(|signal| !matches!(signal.feature, Feature::Matches { .. }))
}

pub(crate) fn features_of(pattern: &Pattern) -> impl Iterator<Item = Name> {
    pattern.signals().filter_map(|signal| signal.feature.name().cloned())
}
