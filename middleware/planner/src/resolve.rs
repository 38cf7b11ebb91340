//! Discovery by meaning: from the words of a request to the signals that the catalog knows.

use std::collections::BTreeSet;

use eventloom_model::{
    Conversion, Expr, Feature, Feed, Name, Observed, Operator, Pattern, Place, Selection, ServiceId, Signal,
    Unit,
};

use crate::catalog::{Catalog, Provider};
use crate::refusal::Reason;
use crate::selection::selects;
use crate::streams::check_counts;

impl Catalog {
    /// The canonical pattern with every signal under its chosen names and in a definite unit.
    /// `bound` is the feature that the `for each` variable stands for.
    pub(crate) fn resolve(&self, pattern: &Pattern, bound: Option<&Name>) -> Result<Pattern, Reason> {
        self.spell_out(pattern, bound).map(|pattern| pattern.canonical())
    }

    /// The same in the order in which it was written, on which the meaning of a label rests.
    pub(crate) fn spell_out(&self, pattern: &Pattern, bound: Option<&Name>) -> Result<Pattern, Reason> {
        let (mut pattern, mut failure) = (pattern.clone(), None);
        pattern.visit_conditions_mut(&mut |condition| {
            condition.visit_terms_mut(&mut |term| {
                // Wording a failure searches all signals for a likely spelling.
                if failure.is_none() {
                    failure = self.resolve_term(term, bound).err();
                }
            });
        });
        align_units(&mut pattern);
        failure.map_or(Ok(pattern), Err)
    }

    fn resolve_term(&self, term: &mut Expr, bound: Option<&Name>) -> Result<(), Reason> {
        // With, for each signal as it was written, where those that it stands for begin.
        let (mut resolved, mut firsts) = (Vec::new(), Vec::new());
        for signal in term.own_signals() {
            firsts.push(resolved.len());
            if let Feature::Stream(name) = &signal.feature {
                let found = self.resolve_stream(name, signal)?;
                if found.len() > 1 && !is_pooling(term) {
                    let meanings = found.iter().map(|signal| signal.feature.to_string().into()).collect();
                    return Err(Reason::Ambiguous { name: name.clone(), meanings });
                }
                resolved.extend(found);
                continue;
            }
            let property = self.names.terms.resolve(&signal.property);
            let features = self.features_meant(signal, &property, bound)?;
            if features.is_empty() {
                return Err(self.unobserved(signal));
            }
            resolved.extend(features.into_iter().map(|feature| {
                let key = (property.clone(), feature);
                let unit = signal.unit.clone().or_else(|| self.usual_unit(&key).cloned());
                Signal { property: key.0, feature: Feature::Named(key.1), unit }
            }));
        }
        match term {
            Expr::Aggregate(aggregate) => {
                // Pooled readings must be in one unit.
                let unit = resolved.iter().find_map(|signal| signal.unit.clone());
                if !aggregate.function.is_paired() {
                    resolved.iter_mut().for_each(|signal| signal.unit = unit.clone());
                }
                aggregate.signals = resolved;
            }
            Expr::Query(query) => {
                firsts.push(resolved.len());
                for window in &mut query.windows {
                    window.signals =
                        window.signals.iter().flat_map(|old| firsts[*old]..firsts[old + 1]).collect();
                }
                query.signals = resolved;
            }
            _ => term.own_signals_mut().swap_with_slice(&mut resolved),
        }
        check_counts(term)
    }

    fn features_meant(
        &self,
        signal: &Signal,
        property: &Name,
        bound: Option<&Name>,
    ) -> Result<Vec<Name>, Reason> {
        let observed = |feature: &Name| self.is_observed(property, feature);
        Ok(match &signal.feature {
            Feature::Variable(_) => bound.into_iter().cloned().collect(),
            Feature::Stream(_) | Feature::Fixed { .. } | Feature::Matches { .. } => Vec::new(),
            Feature::Among(selection) => self.pooled(property, selection).cloned().collect(),
            Feature::At { place, metres } => {
                let near =
                    self.nearest(property, **place).into_iter().find(|(feature, distance)| match metres {
                        Some(metres) => *distance <= metres.0,
                        None => {
                            self.names.facts[*feature].place.is_some_and(|theirs| theirs.is_same(**place))
                        }
                    });
                near.map(|(feature, _)| feature.clone()).into_iter().collect()
            }
            Feature::Named(name) => {
                if let Some(feature) = self.names.features.get(name) {
                    return Ok(vec![feature.clone()]);
                }
                let mut meanings = self.names.features.meanings(name);
                if meanings.is_empty() {
                    let service = self.find(name).and_then(|id| self.entry(id).service.as_deref());
                    let features = service.into_iter().flat_map(|service| service.observed());
                    let distinct: BTreeSet<Name> =
                        features.map(|o| self.names.features.resolve(&o.feature)).collect();
                    meanings.extend(distinct);
                }
                if meanings.iter().any(observed) {
                    meanings.retain(observed);
                }
                match meanings.len() {
                    0 => vec![name.clone()],
                    1 => meanings,
                    _ => return Err(Reason::Ambiguous { name: name.clone(), meanings }),
                }
            }
        })
    }

    /// Whether a simple service delivers the signal, or a complex one is built on it.
    pub(crate) fn is_observed(&self, property: &Name, feature: &Name) -> bool {
        self.providers.contains_key(&(property.clone(), feature.clone()))
            || self.hierarchy.services_above(property, feature).any(|id| self.entry(id).service.is_some())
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
            Some(Feed {
                signal: signal.clone(),
                service: provider.service,
                column: provider.column,
                conversion,
                through: self.output(provider.service),
            })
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
}

impl Provider {
    /// A service that states no unit is taken to use the signal's.
    #[inline]
    pub fn conversion(&self, signal: &Signal) -> Option<Conversion> {
        match (&self.unit, &signal.unit) {
            (Some(theirs), Some(ours)) => theirs.conversion_to(ours),
            _ => Some(Conversion::NONE),
        }
    }
}

/// The labels that a `where` compares are read in one unit. A condition with a number of its own
/// keeps its unit, as that number is meant in it.
fn align_units(pattern: &mut Pattern) {
    let Pattern::Operation(operation) = pattern else { return };
    operation.operands.iter_mut().for_each(|operand| align_units(&mut operand.pattern));
    let Some(filter) = &operation.filter else { return };
    let conditions = operation.operands.iter_mut().filter_map(|operand| match &mut operand.pattern {
        Pattern::Condition(condition) => Some(condition),
        Pattern::Operation(_) => None,
    });
    let tested = conditions.filter(|condition| filter.reads(condition));
    let (fixed, free): (Vec<_>, Vec<_>) =
        tested.partition(|condition| condition.expr.has(|term| matches!(term, Expr::Constant(_))));
    let units: Vec<Unit> =
        fixed.iter().chain(&free).flat_map(|c| c.signals()).filter_map(|s| s.unit.clone()).collect();
    for condition in free {
        condition.visit_terms_mut(&mut |term| {
            for own in term.own_signals_mut().iter_mut().filter_map(|signal| signal.unit.as_mut()) {
                *own = units.iter().find(|unit| own.conversion_to(unit).is_some()).unwrap_or(own).clone();
            }
        });
    }
}

/// Whether one of a term's signals may stand for several.
pub(crate) fn is_pooling(term: &Expr) -> bool {
    matches!(term, Expr::Query(_)) || matches!(term, Expr::Aggregate(one) if !one.function.is_paired())
}

pub(crate) fn variable_signals(pattern: &Pattern) -> impl Iterator<Item = &Signal> {
    pattern.signals().filter(|signal| matches!(signal.feature, Feature::Variable(_)))
}
