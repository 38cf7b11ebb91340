//! Why a request has no plan, and what to do about it.

use std::fmt;

use eventloom_model::{Bound, Name};

/// How many names a reason lists at most.
pub(crate) const SHOWN: usize = 5;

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
    /// A route selects nothing, and would select these features with `either way`.
    WrongWay {
        selection: String,
        features: Vec<Name>,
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
        /// Whether it is an accuracy that no reference will measure.
        lacks_reference: bool,
    },
    /// With `combine auto`, a plan would meet the bounds.
    Combinable,
    /// With the members of the best plan that cost it most, and their figures.
    OutOfReach {
        bound: Bound,
        best: f64,
        limiting: Vec<(Name, f64)>,
    },
    Conflict {
        bounds: Vec<Bound>,
    },
    /// A stream that is asked for by name cannot be read. `why` continues a sentence that starts with its name.
    Stream {
        name: Name,
        why: String,
    },
    /// A condition cannot be evaluated with the signals that it resolves to. `why` continues a sentence that starts
    /// with its text.
    Condition {
        condition: String,
        why: &'static str,
    },
    Undecided,
}

pub(crate) fn list<T: fmt::Display>(items: &[T]) -> String {
    let shown: Vec<String> = items.iter().take(SHOWN).map(T::to_string).collect();
    let more = if items.len() > SHOWN { format!(" and {} more", items.len() - SHOWN) } else { String::new() };
    shown.join(", ") + &more
}

/// The number of significant digits shown in messages.
const DIGITS: usize = 6;

pub(crate) fn rounded(value: f64) -> f64 {
    format!("{value:.*e}", DIGITS - 1).parse().unwrap_or(value)
}

impl Reason {
    /// A name for programs to tell the reasons apart by.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Unobserved { .. } => "unobserved",
            Self::Ambiguous { .. } => "ambiguous",
            Self::NoFeatures { .. } => "no_features",
            Self::WrongWay { .. } => "wrong_way",
            Self::WrongUnit { .. } => "wrong_unit",
            Self::NotReusable { .. } => "not_reusable",
            Self::Down { .. } => "down",
            Self::UnknownQuality { .. } => "unknown_quality",
            Self::Combinable => "combinable",
            Self::OutOfReach { .. } => "out_of_reach",
            Self::Conflict { .. } => "conflict",
            Self::Stream { .. } => "stream",
            Self::Condition { .. } => "condition",
            Self::Undecided => "undecided",
        }
    }

    /// Whether the request is probably mistaken, as opposed to waiting for services that are yet to come.
    pub fn suggests_a_mistake(&self) -> bool {
        match self {
            Self::Unobserved { spellings, .. } | Self::NoFeatures { spellings, .. } => !spellings.is_empty(),
            Self::WrongWay { .. } => true,
            _ => false,
        }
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
            Self::WrongWay { features, .. } => write!(
                f,
                "No feature runs the way of the route. These lie along it in another direction: {}. \
                 Reverse the route's points, or add `either way` after them.",
                list(features)
            ),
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
                "Every service that delivers {signal} is down, faulty or taken out of use: {}. Bring one \
                 back, or register another.",
                list(services)
            ),
            Self::Combinable => write!(
                f,
                "The median of several equivalent sensors would meet the bounds. Add `combine auto` to the request."
            ),
            Self::UnknownQuality { bound, services, lacks_reference: true } => write!(
                f,
                "{bound} cannot be met, because the accuracy of {} is unknown and counts as {}. \
                 It cannot be measured either, as no other service of the same signal has `\"reference\": true`. \
                 Declare or report their accuracy, register a reference, or drop the bound.",
                list(services),
                bound.show(bound.metric.assumed(), DIGITS)
            ),
            Self::UnknownQuality { bound, services, .. } => write!(
                f,
                "{bound} cannot be met, because the {0} of {1} is unknown and counts as {2}. \
                 Declare or report their {0}, or drop the bound.",
                bound.metric.name(),
                list(services),
                bound.show(bound.metric.assumed(), DIGITS)
            ),
            Self::OutOfReach { bound, best, limiting } => {
                let limiting: Vec<_> = limiting
                    .iter()
                    .map(|(id, value)| format!("{id} ({})", bound.show(*value, DIGITS)))
                    .collect();
                write!(
                    f,
                    "{bound} is out of reach: the best that any plan has is {}",
                    bound.show(*best, DIGITS)
                )?;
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
            Self::Condition { condition, why } => write!(f, "The condition `{condition}` {why}"),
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
