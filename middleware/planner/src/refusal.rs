//! Why a request has no plan, and what to do about it.

use std::collections::BTreeSet;
use std::fmt;

use eventloom_model::{
    Bound, Feature, Name, Origin, Quality, Request, ServiceId, Signal, Utility, local_name,
};

use crate::catalog::Catalog;
use crate::choices::Choices;
use crate::resolve::variable_signals;
use crate::shortfall::Shortfall;

/// How many names a reason lists at most.
const SHOWN: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub request: Name,
    pub key: Option<Name>,
    pub reasons: Vec<Reason>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// With signals of similar names, and with the nearest features that have the property, in metres.
    Unobserved {
        signal: String,
        spellings: Vec<String>,
        places: Vec<(Name, f64)>,
    },
    Ambiguous {
        name: Name,
        meanings: Vec<Name>,
    },
    /// No feature passes the tests of `for each`.
    NoFeatures {
        selection: String,
        spellings: Vec<String>,
    },
    WrongUnit {
        signal: String,
        wanted: String,
        offered: Vec<String>,
    },
    /// Only complex services deliver it, and reusing them would change the matches.
    NotReusable {
        signal: Option<String>,
        services: Vec<Name>,
    },
    Down {
        signal: String,
        services: Vec<Name>,
    },
    UnknownQuality {
        bound: Bound,
        services: Vec<Name>,
    },
    /// With the members of the best plan that cost it most, and their figures.
    OutOfReach {
        bound: Bound,
        best: f64,
        limiting: Vec<(Name, f64)>,
    },
    Conflict {
        bounds: Vec<Bound>,
    },
    /// A stream that is asked for by name cannot be read. `why` goes on from its name.
    Stream {
        name: Name,
        why: String,
    },
    Undecided,
}

impl Catalog {
    pub fn reasons(&self, choices: &Choices, shortfall: &Shortfall) -> Vec<Reason> {
        match shortfall {
            Shortfall::Unfilled(slots) => {
                let everything = self.gather(&choices.brief, &[], |_, _| true);
                let mut signals = BTreeSet::new();
                let firsts = slots.iter().filter(|slot| signals.insert(choices.brief.slots[**slot as usize]));
                firsts.take(4 * SHOWN).map(|slot| self.unfilled(*slot, &everything)).collect()
            }
            Shortfall::Misfit => {
                let complex = choices.services.iter().filter(|id| self.entry(**id).pattern.is_some());
                vec![Reason::NotReusable { signal: None, services: self.ids(complex.copied()) }]
            }
            Shortfall::OutOfReach(bounds) => {
                bounds.iter().map(|(bound, best)| self.out_of_reach(*bound, best)).collect()
            }
            Shortfall::Conflict(bounds) => vec![Reason::Conflict { bounds: bounds.clone() }],
            Shortfall::Undecided => vec![Reason::Undecided],
        }
    }

    fn ids(&self, services: impl Iterator<Item = ServiceId>) -> Vec<Name> {
        let ids: BTreeSet<Name> = services.map(|id| self.entry(id).id.clone()).collect();
        ids.into_iter().collect()
    }

    fn unfilled(&self, slot: u32, everything: &Choices) -> Reason {
        let wanted = &everything.brief.signals[everything.brief.slots[slot as usize]].0;
        let signal = self.signal_text(wanted);
        let fills =
            |class: usize| everything.problem.classes[class].iter().any(|part| part.slots.contains(&slot));
        let candidates = everything.services.iter().zip(&everything.problem.candidates);
        let services =
            self.ids(candidates.filter(|(_, candidate)| fills(candidate.class)).map(|(id, _)| *id));
        if !services.is_empty() {
            return Reason::Down { signal, services };
        }
        let units: BTreeSet<_> =
            self.providers_of(wanted).iter().filter_map(|p| Some(p.unit.as_ref()?.to_string())).collect();
        if let Some(unit) = wanted.unit.as_ref().filter(|_| !units.is_empty()) {
            return Reason::WrongUnit {
                signal,
                wanted: unit.to_string(),
                offered: units.into_iter().collect(),
            };
        }
        let Feature::Named(feature) = &wanted.feature else { return self.unobserved(wanted) };
        let above = self.hierarchy.services_above(&wanted.property, feature);
        match self.ids(above.filter(|id| self.entry(*id).service.is_some())) {
            services if services.is_empty() => self.unobserved(wanted),
            services => Reason::NotReusable { signal: Some(signal), services },
        }
    }

    pub(crate) fn signal_text(&self, signal: &Signal) -> String {
        let local = local_name(&signal.property);
        let plain = self.names.terms.get(local) == Some(&signal.property);
        let feature = match &signal.feature {
            Feature::Named(name) => Feature::Named(self.names.short(name)),
            other => other.clone(),
        };
        Signal { property: if plain { local.into() } else { signal.property.clone() }, feature, unit: None }
            .to_string()
    }

    pub(crate) fn unobserved(&self, wanted: &Signal) -> Reason {
        let property = self.names.terms.resolve(&wanted.property);
        let (name, place) = match &wanted.feature {
            Feature::Named(name) => (Some(name), self.names.facts.get(name).and_then(|facts| facts.place)),
            Feature::At { place, .. } => (None, Some(**place)),
            _ => (None, None),
        };
        let mut similar: Vec<(f64, String)> = (self.providers.keys())
            .filter_map(|(theirs, feature)| {
                let (alike, here) =
                    (likeness(&property, theirs), name.map_or(1.0, |name| likeness(name, feature)));
                // Another property of the very feature is worth showing, however it is spelled.
                let worth = if name.is_some() && here == 1.0 { true } else { alike.min(here) >= 0.6 };
                let feature =
                    name.map_or_else(|| wanted.feature.clone(), |_| Feature::Named(feature.clone()));
                worth.then(|| {
                    (
                        alike + here,
                        self.signal_text(&Signal { property: theirs.clone(), feature, unit: None }),
                    )
                })
            })
            .collect();
        similar.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        similar.dedup();
        let signal = self.signal_text(wanted);
        let spellings =
            similar.into_iter().map(|(_, text)| text).filter(|text| *text != signal).take(SHOWN).collect();
        let nearest = place.map(|place| self.nearest(&property, place)).unwrap_or_default();
        let places = nearest
            .into_iter()
            .take(3)
            .map(|(feature, metres)| (self.names.short(feature), metres))
            .collect();
        Reason::Unobserved { signal, spellings, places }
    }

    /// Why a `for each` has no instance.
    pub fn no_instances(&self, request: &Request) -> Reason {
        let known = |signal: &&Signal| {
            let property = self.names.terms.resolve(&signal.property);
            self.providers.keys().any(|(theirs, _)| *theirs == property)
        };
        if let Some(signal) = variable_signals(&request.pattern).find(|signal| !known(signal)) {
            return self.unobserved(signal);
        }
        let selection = request.each.as_ref().map(|each| each.selection.clone()).unwrap_or_default();
        let classes: BTreeSet<&Name> = self.names.facts.values().flat_map(|facts| &facts.classes).collect();
        let unknown =
            selection.class.as_ref().filter(|class| !classes.contains(&self.names.terms.resolve(class)));
        let similar =
            classes.iter().filter(|class| unknown.is_some_and(|asked| likeness(asked, class) >= 0.6));
        let spellings = similar.take(SHOWN).map(|class| local_name(class).to_owned()).collect();
        Reason::NoFeatures { selection: selection.to_string(), spellings }
    }

    fn out_of_reach(&self, bound: Bound, members: &[ServiceId]) -> Reason {
        let metric = bound.metric;
        let unknown = |id: &ServiceId| self.entry(*id).figures[metric].origin == Origin::Assumed;
        if metric.higher_is_better() && members.iter().any(unknown) {
            return Reason::UnknownQuality {
                bound,
                services: self.ids(members.iter().copied().filter(unknown)),
            };
        }
        let best = Quality::fold(members.iter().map(|id| self.quality(*id)))[metric];
        let mut limiting: Vec<_> =
            members.iter().map(|id| (self.entry(*id).id.clone(), self.quality(*id)[metric])).collect();
        limiting.retain(|(_, value)| match metric.is_bottleneck() {
            true => !bound.holds(*value),
            false => Utility::loss(metric, *value) > 0.0,
        });
        limiting.sort_by(|a, b| {
            Utility::loss(metric, b.1).total_cmp(&Utility::loss(metric, a.1)).then(a.0.cmp(&b.0))
        });
        limiting.truncate(SHOWN);
        Reason::OutOfReach { bound, best, limiting }
    }
}

pub(crate) fn likeness(a: &str, b: &str) -> f64 {
    let (a, b) = (local_name(a).to_lowercase(), local_name(b).to_lowercase());
    let contained = a.len().min(b.len()) >= 4 && (a.contains(&b) || b.contains(&a));
    strsim::normalized_damerau_levenshtein(&a, &b).max(if contained { 0.6 } else { 0.0 })
}

fn list<T: fmt::Display>(items: &[T]) -> String {
    let shown: Vec<String> = items.iter().take(SHOWN).map(T::to_string).collect();
    let more = if items.len() > SHOWN { format!(" and {} more", items.len() - SHOWN) } else { String::new() };
    shown.join(", ") + &more
}

/// Six significant digits are all that a reader wants.
pub(crate) fn rounded(value: f64) -> f64 {
    format!("{value:.5e}").parse().unwrap_or(value)
}

impl Reason {
    /// A name for programs to tell the reasons apart by.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Unobserved { .. } => "unobserved",
            Self::Ambiguous { .. } => "ambiguous",
            Self::NoFeatures { .. } => "no_features",
            Self::WrongUnit { .. } => "wrong_unit",
            Self::NotReusable { .. } => "not_reusable",
            Self::Down { .. } => "down",
            Self::UnknownQuality { .. } => "unknown_quality",
            Self::OutOfReach { .. } => "out_of_reach",
            Self::Conflict { .. } => "conflict",
            Self::Stream { .. } => "stream",
            Self::Undecided => "undecided",
        }
    }

    /// Whether a name is so like a known one that it is probably mistyped.
    pub fn suggests_a_spelling(&self) -> bool {
        matches!(self, Self::Unobserved { spellings, .. } | Self::NoFeatures { spellings, .. } if !spellings.is_empty())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let guess = |names: &[String]| {
            if names.is_empty() { String::new() } else { format!(" Did you mean {}?", list(names)) }
        };
        match self {
            Self::Unobserved { signal, spellings, places } => {
                write!(f, "No service observes {signal}.{}", guess(spellings))?;
                let places: Vec<_> =
                    places.iter().map(|(name, metres)| format!("{name} ({metres:.0} m away)")).collect();
                match places.is_empty() {
                    true if spellings.is_empty() => write!(f, " Register one that does."),
                    true => Ok(()),
                    false => write!(f, " The nearest features with that property: {}.", list(&places)),
                }
            }
            Self::Ambiguous { name, meanings } => {
                write!(f, "\"{name}\" could mean {}. Write the one that you mean in full.", list(meanings))
            }
            Self::NoFeatures { selection, spellings } => {
                write!(
                    f,
                    "No feature{selection} has all the signals that `for each` needs.{}",
                    guess(spellings)
                )
            }
            Self::WrongUnit { signal, wanted, offered } => write!(
                f,
                "{signal} is delivered in {}, which cannot be converted to {wanted}. Change the threshold's unit.",
                list(offered)
            ),
            Self::NotReusable { signal: Some(signal), services } => write!(
                f,
                "{signal} is only inside complex services ({}), and reusing them here would change the matches: \
                 their conditions, window, grouping or labels differ. Register a service that delivers its readings.",
                list(services)
            ),
            Self::NotReusable { signal: None, services } => write!(
                f,
                "The complex services ({}) do not fit together into this pattern. \
                 Register services that deliver the readings of the steps between them.",
                list(services)
            ),
            Self::Down { signal, services } => write!(
                f,
                "Every source of {signal} is down, faulty or taken out of use: {}. Bring one back, or register another.",
                list(services)
            ),
            Self::UnknownQuality { bound, services } => write!(
                f,
                "{bound} cannot be met, because the {0} of {1} is unknown and counts as {2}. \
                 Declare or report their {0}, or drop the bound.",
                bound.metric.name(),
                list(services),
                bound.metric.assumed()
            ),
            Self::OutOfReach { bound, best, limiting } => {
                let limiting: Vec<_> =
                    limiting.iter().map(|(id, value)| format!("{id} ({})", rounded(*value))).collect();
                write!(f, "{bound} is out of reach: the best that any plan has is {}", rounded(*best))?;
                if !limiting.is_empty() {
                    write!(f, ", limited by {}", list(&limiting))?;
                }
                write!(f, ". Relax the bound, or register better services.")
            }
            Self::Conflict { bounds } => {
                write!(
                    f,
                    "These bounds conflict: {}. Each can be met, but no plan meets all. Relax one.",
                    list(bounds)
                )
            }
            Self::Stream { name, why } => write!(f, "The stream {name} {why}"),
            Self::Undecided => write!(
                f,
                "The search found no plan within the bounds before its budget ran out. One may still exist: \
                 try the exact search or another seed, or relax a bound."
            ),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let found = if self.reasons == [Reason::Undecided] { " was found" } else { "" };
        write!(f, "no plan{found} for {}", self.request)?;
        if let Some(key) = &self.key {
            write!(f, " at {key}")?;
        }
        self.reasons.iter().try_for_each(|reason| write!(f, "\n  {reason}"))
    }
}
