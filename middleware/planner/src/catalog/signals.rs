//! What delivers a signal, where it is observed, and in which unit.

use std::sync::Arc;

use eventloom_model::{
    Circuit, Duration, Feature, Feed, Member, MemberLabel, Name, Observed, Operator, Pattern, Place,
    Selection, ServiceId, Signal, Unit,
};
use smallvec::SmallVec;

use super::{Catalog, Provider};
use crate::selection::selects;

impl Catalog {
    pub(crate) fn providers_of(&self, signal: &Signal) -> &[Provider] {
        let all =
            signal.feature.name().and_then(|at| self.providers.get(&(signal.property.clone(), at.clone())));
        let only = match &signal.feature {
            Feature::Fixed { service, column, .. } => (all.into_iter().flatten())
                .find(|provider| provider.column == *column && self.entry(provider.service).id == *service),
            Feature::Matches { service, .. } => self.outputs.get(service),
            _ => return all.map_or(&[], SmallVec::as_slice),
        };
        only.map_or(&[], std::slice::from_ref)
    }

    /// Whether a simple service delivers the signal, or a complex one is built on it.
    pub(crate) fn is_observed(&self, property: &Name, feature: &Name) -> bool {
        self.providers.contains_key(&(property.clone(), feature.clone()))
            || (!self.is_classifying
                && self
                    .hierarchy
                    .services_above(property, feature)
                    .any(|id| self.entry(id).service.is_some()))
    }

    /// The features at which a property is observed, with their distance from a place, nearest first.
    pub(crate) fn nearest(&self, property: &Name, place: Place) -> Vec<(&Name, f64)> {
        let located = self.names.facts.iter().filter_map(|(feature, facts)| Some((feature, facts.place?)));
        let mut found: Vec<_> = (located.filter(|(feature, _)| self.is_observed(property, feature)))
            .map(|(feature, theirs)| (feature, theirs.metres_to(place)))
            .collect();
        found.sort_by(|a, b| a.1.total_cmp(&b.1));
        found
    }

    /// The features that `property@[each …]` stands for.
    pub(crate) fn pooled<'a>(
        &'a self,
        property: &'a Name,
        selection: &'a Selection,
    ) -> impl Iterator<Item = &'a Name> {
        let selects = selects(self, selection, "feature");
        let selected = self.names.facts.iter().filter(move |(feature, facts)| selects(feature, facts));
        selected.map(|(feature, _)| feature).filter(|feature| self.is_observed(property, feature))
    }

    /// How many signals a pattern reads, at most, with its sets and repeats written out.
    pub fn breadth(&self, pattern: &Pattern) -> usize {
        match pattern {
            Pattern::Condition(condition) => {
                let size = |signal: &Signal| match &signal.feature {
                    Feature::Among(selection) => {
                        self.pooled(&self.names.terms.resolve(&signal.property), selection).count()
                    }
                    _ => 1,
                };
                condition.signals().into_iter().map(size).sum()
            }
            Pattern::Operation(operation) => {
                let copies =
                    if let Operator::Repeat(count) = operation.operator { count as usize } else { 1 };
                copies * operation.operands.iter().map(|one| self.breadth(&one.pattern)).sum::<usize>()
            }
        }
    }

    /// Every column that can stand in for a resolved signal, whatever state its service is in.
    pub fn feeds<'a>(&'a self, signal: &'a Signal) -> impl Iterator<Item = Feed> + 'a {
        self.providers_of(signal).iter().filter_map(|provider| {
            let conversion = provider.conversion(signal)?;
            let feed = Feed::new(signal.clone(), provider.service, provider.column, conversion);
            Some(Feed { through: self.output(provider.service), ..feed })
        })
    }

    /// The signal that a service's column delivers, under the names that stand for their equivalents.
    pub fn signal_of(&self, observed: &Observed) -> Signal {
        Signal {
            property: self.names.terms.resolve(&observed.property),
            feature: Feature::Named(self.names.features.resolve(&observed.feature)),
            unit: observed.unit.clone(),
        }
    }

    /// The other columns that deliver what this one does, with conversions to its unit.
    pub fn equivalents(&self, id: ServiceId, column: usize) -> Vec<Feed> {
        let Some(observed) = self.entry(id).service.as_ref().and_then(|s| s.observed().get(column)) else {
            return Vec::new();
        };
        self.feeds(&self.signal_of(observed)).filter(|feed| feed.service != id).collect()
    }

    pub fn is_reference(&self, id: ServiceId) -> bool {
        self.entry(id).service.as_ref().is_some_and(|service| service.reference)
    }

    /// Whether a reference delivers one of a service's signals, so that its accuracy will be measured.
    pub(crate) fn is_measurable(&self, id: ServiceId) -> bool {
        let mut others = (0..self.entry(id).faulty.len()).flat_map(|column| self.equivalents(id, column));
        !self.is_reference(id) && others.any(|other| self.is_reference(other.service))
    }

    /// The unit in which a complex service's signal is taken here.
    pub fn unit_of(&self, signal: &Signal) -> Option<Unit> {
        signal.unit.clone().or_else(|| self.usual_unit(&self.key_of(signal)?).cloned())
    }

    pub(crate) fn usual_unit(&self, key: &(Name, Name)) -> Option<&Unit> {
        self.units.get(key).or_else(|| self.borrowed_units.get(key))
    }

    pub(super) fn key_of(&self, signal: &Signal) -> Option<(Name, Name)> {
        let Feature::Named(feature) = &signal.feature else { return None };
        Some((self.names.terms.resolve(&signal.property), self.names.features.resolve(feature)))
    }

    /// What gives the matches of a complex service or a running request, with all their values.
    pub(crate) fn output(&self, id: ServiceId) -> Option<Arc<Circuit>> {
        let entry = self.entry(id);
        let label = |(name, column): (Name, usize)| MemberLabel { ours: name.clone(), theirs: name, column };
        let columns = entry.service.iter().flat_map(|service| service.columns());
        let inner = entry.circuit.as_ref().map(|circuit| Box::new((**circuit).clone()));
        let labels = columns.zip(0..).map(label).collect();
        let member = Member {
            service: id,
            covers: entry.id.clone(),
            span: Duration::MAX,
            labels,
            inner,
            engine: entry.engine,
        };
        entry.pattern.is_some().then(|| Arc::new(Circuit::Member(member)))
    }

    /// The other sensors that deliver any of this one's signals, or the complex services and running
    /// requests that deliver its pattern. Sorted by id.
    pub fn stand_ins(&self, id: ServiceId) -> Vec<ServiceId> {
        let entry = self.entry(id);
        let feeds = (0..entry.faulty.len()).flat_map(|column| self.equivalents(id, column));
        let class = entry.pattern.as_ref().and_then(|pattern| self.hierarchy.class_of_pattern(pattern));
        let stacked =
            class.into_iter().flat_map(|class| self.hierarchy.class(class).services.iter().copied());
        let mut found: Vec<_> =
            feeds.map(|feed| feed.service).chain(stacked).filter(|other| *other != id).collect();
        found.sort_by_key(|other| (&self.entry(*other).id, *other));
        found.dedup();
        found
    }
}
