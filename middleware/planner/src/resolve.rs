//! Semantic discovery: resolves the names in a request to the signals that the catalog knows.

use std::collections::BTreeSet;

use eventloom_model::{Conversion, Expr, Feature, Name, Pattern, Signal, Unit, Value};

use crate::catalog::{Catalog, Provider};
use crate::constants::{adopt_units, constant, decode, encode};
use crate::diagnosis::unobserved;
use crate::refusal::Reason;
use crate::streams::{check_counts, columns_of, resolve_stream};
use crate::twins::Twins;

/// The features that a pattern's signals have been taken to mean, each with its signal's place in the pattern as it
/// was written. Sorted. Variables and streams are left out. Then come the values of those that were constants.
pub type Meanings = Vec<(u32, Name)>;

/// The place of a pattern's first bare signal, for its value as a constant.
const FIRST_CONSTANT: u32 = 1 << 31;

struct Resolver<'a> {
    catalog: &'a Catalog,
    bound: Option<&'a Name>,
    /// Those that hold in place of what the catalog says now.
    former: Option<&'a [(u32, Name)]>,
    meanings: Meanings,
    place: u32,
    constant_place: u32,
    twins: Twins,
}

/// The canonical pattern with every signal under its chosen names and in a definite unit.
/// `bound` is the feature that the `for each` variable stands for.
pub(crate) fn resolve(catalog: &Catalog, pattern: &Pattern, bound: Option<&Name>) -> Result<Pattern, Reason> {
    spell_out(catalog, pattern, bound).map(|pattern| pattern.canonical())
}

/// Resolves a pattern but keeps its written order, on which the meaning of a label depends.
pub(crate) fn spell_out(
    catalog: &Catalog,
    pattern: &Pattern,
    bound: Option<&Name>,
) -> Result<Pattern, Reason> {
    spell_out_as(catalog, pattern, bound, None).map(|(pattern, _)| pattern)
}

/// Like [`spell_out`], and also returns the meanings that it has found or been given.
pub(crate) fn spell_out_as(
    catalog: &Catalog,
    pattern: &Pattern,
    bound: Option<&Name>,
    former: Option<&[(u32, Name)]>,
) -> Result<(Pattern, Meanings), Reason> {
    let (meanings, twins) = (Vec::new(), Twins::of(catalog, pattern));
    let mut resolver =
        Resolver { catalog, bound, former, meanings, place: 0, constant_place: FIRST_CONSTANT, twins };
    let (mut pattern, mut failure) = (pattern.clone(), None);
    let feature_of = |signal: &Signal, property: &Name| {
        let [feature] = features_meant(catalog, signal, property, bound).ok()?.try_into().ok()?;
        Some(feature)
    };
    pattern.visit_conditions_mut(&mut |condition| {
        failure = failure.take().or_else(|| adopt_units(catalog, condition, feature_of).err());
        condition.visit_terms_mut(&mut |term| {
            // Building an error message is costly: it searches all signals for a likely spelling.
            if failure.is_none() {
                failure = resolver.resolve_term(term).err();
            }
        });
        failure = failure.take().or_else(|| crate::condition::check(condition).err());
        crate::condition::align_units(condition);
    });
    align_units(&mut pattern);
    resolver.meanings.sort_unstable();
    failure.map_or(Ok((pattern, resolver.meanings)), Err)
}

impl Resolver<'_> {
    fn resolve_term(&mut self, term: &mut Expr) -> Result<(), Reason> {
        let catalog = self.catalog;
        // With, for each signal as it was written, where those that it stands for begin.
        let (mut resolved, mut firsts) = (Vec::new(), Vec::new());
        for signal in term.own_signals() {
            firsts.push(resolved.len());
            if let Feature::Stream(name) = &signal.feature {
                let found = resolve_stream(catalog, name, signal)?;
                if found.len() > 1 && !is_pooling(term) {
                    let meanings = found.iter().map(|signal| signal.feature.to_string().into()).collect();
                    return Err(Reason::Ambiguous { name: name.clone(), meanings });
                }
                resolved.extend(found);
                continue;
            }
            let property = catalog.names.terms.resolve(&signal.property);
            let features = self.next_features(signal, &property)?;
            if features.is_empty() {
                return Err(unobserved(catalog, signal));
            }
            if let (Expr::Signal(_), [feature]) = (&*term, &features[..])
                && let Some(value) = self.next_constant(&property, feature)
            {
                *term = Expr::Constant(value);
                return Ok(());
            }
            if let Some(id) = self.twins.service(catalog, signal) {
                resolved.extend(columns_of(catalog, id, signal)?.into_iter().take(1));
                continue;
            }
            resolved.extend(features.into_iter().map(|feature| {
                let key = (property.clone(), feature);
                let unit = signal.unit.clone().or_else(|| catalog.usual_unit(&key).cloned());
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

    fn next_constant(&mut self, property: &Name, feature: &Name) -> Option<Value> {
        let place = self.constant_place;
        self.constant_place += 1;
        let value = match self.former {
            Some(former) => decode(&former[former.binary_search_by_key(&place, |(other, _)| *other).ok()?].1),
            None => constant(self.catalog, property, feature)?.0.clone(),
        };
        self.meanings.push((place, encode(&value)));
        Some(value)
    }

    fn next_features(&mut self, signal: &Signal, property: &Name) -> Result<Vec<Name>, Reason> {
        if matches!(signal.feature, Feature::Variable(_)) {
            return features_meant(self.catalog, signal, property, self.bound);
        }
        let place = self.place;
        self.place += 1;
        let features = match self.former {
            Some(former) => {
                let own = former[former.partition_point(|(other, _)| *other < place)..].iter();
                own.take_while(|(other, _)| *other == place).map(|(_, feature)| feature.clone()).collect()
            }
            None => features_meant(self.catalog, signal, property, self.bound)?,
        };
        self.meanings.extend(features.iter().map(|feature| (place, feature.clone())));
        Ok(features)
    }
}

fn features_meant(
    catalog: &Catalog,
    signal: &Signal,
    property: &Name,
    bound: Option<&Name>,
) -> Result<Vec<Name>, Reason> {
    let observed = |feature: &Name| catalog.is_observed(property, feature);
    Ok(match &signal.feature {
        Feature::Variable(_) => bound.into_iter().cloned().collect(),
        Feature::Stream(_) | Feature::Fixed { .. } | Feature::Matches { .. } => Vec::new(),
        Feature::Among(selection) => {
            catalog.memos.features.get_or(signal, || catalog.pooled(property, selection).cloned().collect())
        }
        Feature::At { place, metres } => catalog.memos.features.get_or(signal, || {
            let is_near = |(feature, distance): &(&Name, f64)| match metres {
                Some(metres) => *distance <= metres.0,
                None => catalog.names.facts[*feature].place.is_some_and(|theirs| theirs.is_same(**place)),
            };
            let near = catalog.nearest(property, **place).into_iter().find(is_near);
            near.map(|(feature, _)| feature.clone()).into_iter().collect()
        }),
        Feature::Named(name) => {
            if let Some(feature) = catalog.names.features.get(name) {
                return Ok(vec![feature.clone()]);
            }
            let mut meanings = catalog.names.features.meanings(name);
            if meanings.is_empty() {
                let service = catalog.find(name).and_then(|id| catalog.entry(id).service.as_deref());
                let features = service.into_iter().flat_map(|service| service.observed());
                let distinct: BTreeSet<Name> =
                    features.map(|o| catalog.names.features.resolve(&o.feature)).collect();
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
