//! Finding the reasons for a refusal, and the names that may have been meant.

use std::collections::BTreeSet;
use std::sync::Arc;

use eventloom_model::{
    Area, Bound, Each, Feature, Metric, Name, Origin, Request, Selection, ServiceId, Signal, Utility,
    local_name,
};
use eventloom_search::{Options, solve};

use crate::catalog::Catalog;
use crate::choices::{Choices, gather};
use crate::member_figures::MemberFigures;
use crate::refusal::{Reason, SHOWN};
use crate::resolve::variable_signals;
use crate::shortfall::Shortfall;

/// The minimum [`similarity`] at which a name is suggested as a correction.
pub(crate) const ALIKE: f64 = 0.6;

impl Reason {
    /// Why a search of these choices found no plan.
    pub fn all_for(catalog: &Catalog, choices: &Choices, shortfall: &Shortfall) -> Vec<Reason> {
        match shortfall {
            Shortfall::Unfilled(slots) => {
                let everything = gather(catalog, &choices.brief, &[], |_, _| true);
                let mut signals = BTreeSet::new();
                let firsts = slots.iter().filter(|slot| signals.insert(choices.brief.slots[**slot as usize]));
                firsts.take(4 * SHOWN).map(|slot| unfilled(catalog, *slot, &everything)).collect()
            }
            Shortfall::Misfit => {
                let complex = choices.services.iter().filter(|id| catalog.entry(**id).pattern.is_some());
                vec![Reason::NotReusable { signal: None, services: sorted_ids(catalog, complex.copied()) }]
            }
            Shortfall::OutOfReach(bounds) => {
                let each = bounds.iter().map(|(bound, best, members)| {
                    out_of_reach(&MemberFigures::of(catalog, &choices.brief), *bound, *best, members)
                });
                each.chain(combinable(catalog, choices)).collect()
            }
            Shortfall::Conflict(bounds) => [Reason::Conflict { bounds: bounds.clone() }]
                .into_iter()
                .chain(combinable(catalog, choices))
                .collect(),
            Shortfall::Undecided => vec![Reason::Undecided],
        }
    }

    /// Why a `for each` has no instance.
    pub fn no_instances(catalog: &Catalog, request: &Request) -> Reason {
        let known = |signal: &&Signal| {
            let property = catalog.names.terms.resolve(&signal.property);
            catalog.providers.keys().any(|(theirs, _)| *theirs == property)
                || catalog.services().any(|(_, service)| service.constant(local_name(&property)).is_some())
        };
        if let Some(signal) = variable_signals(&request.pattern).find(|signal| !known(signal)) {
            return unobserved(catalog, signal);
        }
        let selection = request.each.as_ref().map(|each| each.selection.clone()).unwrap_or_default();
        let keys = |selection| {
            let each = request.each.clone().map(|each| Each { selection, ..each });
            catalog
                .instances(&Request { each, ..request.clone() })
                .into_iter()
                .filter_map(|(key, _)| key)
                .collect()
        };
        if let Some(reason) = wrong_way(&selection, keys) {
            return reason;
        }
        let classes: BTreeSet<&Name> =
            catalog.names.facts.values().flat_map(|facts| &facts.classes).collect();
        let unknown =
            selection.class.as_ref().filter(|class| !classes.contains(&catalog.names.terms.resolve(class)));
        let similar =
            classes.iter().filter(|class| unknown.is_some_and(|asked| similarity(asked, class) >= ALIKE));
        let spellings = similar.take(SHOWN).map(|class| local_name(class).to_owned()).collect();
        Reason::NoFeatures { selection: selection.to_string(), spellings }
    }
}

fn sorted_ids(catalog: &Catalog, services: impl Iterator<Item = ServiceId>) -> Vec<Name> {
    let ids: BTreeSet<Name> = services.map(|id| catalog.entry(id).id.clone()).collect();
    ids.into_iter().collect()
}

fn unfilled(catalog: &Catalog, slot: u32, everything: &Choices) -> Reason {
    let wanted = &everything.brief.signals[everything.brief.slots[slot as usize]].0;
    let signal = signal_text(catalog, wanted);
    let fills =
        |class: usize| everything.problem.classes[class].iter().any(|part| part.slots.contains(&slot));
    let candidates = everything.services.iter().zip(&everything.problem.candidates);
    let services =
        sorted_ids(catalog, candidates.filter(|(_, candidate)| fills(candidate.class)).map(|(id, _)| *id));
    if !services.is_empty() {
        return Reason::Down { signal, services };
    }
    let units: BTreeSet<_> =
        catalog.providers_of(wanted).iter().filter_map(|p| Some(p.unit.as_ref()?.to_string())).collect();
    if let Some(unit) = wanted.unit.as_ref().filter(|_| !units.is_empty()) {
        return Reason::WrongUnit { signal, wanted: unit.to_string(), offered: units.into_iter().collect() };
    }
    let Feature::Named(feature) = &wanted.feature else { return unobserved(catalog, wanted) };
    let above = catalog.hierarchy.services_above(&wanted.property, feature);
    match sorted_ids(catalog, above.filter(|id| catalog.entry(*id).service.is_some())) {
        services if services.is_empty() => unobserved(catalog, wanted),
        services => Reason::NotReusable { signal: Some(signal), services },
    }
}

pub(crate) fn signal_text(catalog: &Catalog, signal: &Signal) -> String {
    let feature = match &signal.feature {
        Feature::Named(name) => Feature::Named(catalog.names.features.short(name)),
        other => other.clone(),
    };
    Signal { property: catalog.names.terms.short(&signal.property), feature, unit: None }.to_string()
}

/// The reason for a signal that nothing delivers, with the signals that may have been meant.
pub(crate) fn unobserved(catalog: &Catalog, wanted: &Signal) -> Reason {
    catalog.memos.unobserved.get_or(wanted, || search_alternatives(catalog, wanted))
}

fn search_alternatives(catalog: &Catalog, wanted: &Signal) -> Reason {
    let property = catalog.names.terms.resolve(&wanted.property);
    if let Feature::Among(selection) = &wanted.feature
        && let Some(reason) = wrong_way(selection, |either| {
            catalog.pooled(&property, &either).map(|feature| catalog.names.features.short(feature)).collect()
        })
    {
        return reason;
    }
    let (name, place) = match &wanted.feature {
        Feature::Named(name) => (Some(name), catalog.names.facts.get(name).and_then(|facts| facts.place)),
        Feature::At { place, .. } => (None, Some(**place)),
        _ => (None, None),
    };
    let mut similar: Vec<(f64, String)> = (catalog.providers.keys())
        .filter_map(|(theirs, feature)| {
            let (alike, here) =
                (similarity(&property, theirs), name.map_or(1.0, |name| similarity(name, feature)));
            // Another property of the very feature is worth showing, however it is spelled.
            let worth = (name.is_some() && here == 1.0) || alike.min(here) >= ALIKE;
            let feature = name.map_or_else(|| wanted.feature.clone(), |_| Feature::Named(feature.clone()));
            worth.then(|| {
                (
                    alike + here,
                    signal_text(catalog, &Signal { property: theirs.clone(), feature, unit: None }),
                )
            })
        })
        .collect();
    similar.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    similar.dedup();
    let signal = signal_text(catalog, wanted);
    let spellings =
        similar.into_iter().map(|(_, text)| text).filter(|text| *text != signal).take(SHOWN).collect();
    let nearest = place.map(|place| catalog.nearest(&property, place)).unwrap_or_default();
    let places = nearest
        .into_iter()
        .take(3)
        .map(|(feature, metres)| (catalog.names.features.short(feature), metres))
        .collect();
    Reason::Unobserved { signal, spellings, places }
}

/// The reason to give if the same request with `combine auto` would have a plan.
fn combinable(catalog: &Catalog, choices: &Choices) -> Option<Reason> {
    let brief = &choices.brief;
    let could_help =
        brief.combine.is_none() && brief.bounds.iter().any(|bound| bound.metric == Metric::Accuracy);
    let combined = could_help.then(|| Choices::new(catalog, &Arc::new(brief.combining()), &[]))?;
    solve(&combined.problem, &Options::default()).picks.map(|_| Reason::Combinable)
}

fn out_of_reach(figures: &MemberFigures, bound: Bound, best: f64, members: &[ServiceId]) -> Reason {
    let (catalog, metric) = (figures.catalog, bound.metric);
    let unknown = |id: &ServiceId| figures.figure(*id, metric).origin == Origin::Assumed;
    if metric.higher_is_better() && members.iter().any(unknown) {
        return Reason::UnknownQuality {
            bound,
            services: sorted_ids(catalog, members.iter().copied().filter(unknown)),
            lacks_reference: metric == Metric::Accuracy
                && members.iter().any(|id| unknown(id) && !catalog.is_measurable(*id)),
        };
    }
    let mut limiting: Vec<_> =
        members.iter().map(|id| (catalog.entry(*id).id.clone(), figures.figure(*id, metric).value)).collect();
    limiting.retain(|(_, value)| {
        if metric.is_bottleneck() { !bound.holds(*value) } else { Utility::loss(metric, *value) > 0.0 }
    });
    limiting.sort_by(|a, b| {
        Utility::loss(metric, b.1).total_cmp(&Utility::loss(metric, a.1)).then(a.0.cmp(&b.0))
    });
    limiting.truncate(SHOWN);
    Reason::OutOfReach { bound, best, limiting }
}

/// For a selection that finds nothing: the reason, if that is only for the direction of its route.
fn wrong_way(selection: &Selection, select: impl FnOnce(Selection) -> Vec<Name>) -> Option<Reason> {
    let area = selection.area.clone().map(|area| Area { either_way: true, ..area })?;
    let features = select(Selection { area: Some(area), ..selection.clone() });
    (!features.is_empty()).then(|| Reason::WrongWay { selection: selection.to_string(), features })
}

/// How alike the local names of two names are spelt, from 0 to 1.
pub(crate) fn similarity(a: &str, b: &str) -> f64 {
    let (a, b) = (local_name(a).to_lowercase(), local_name(b).to_lowercase());
    let contained = a.len().min(b.len()) >= 4 && (a.contains(&b) || b.contains(&a));
    strsim::normalized_damerau_levenshtein(&a, &b).max(if contained { ALIKE } else { 0.0 })
}
