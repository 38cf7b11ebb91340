//! Event services, and what is known about the things that they observe.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{
    BadInput, Constants, DateOrder, DecimalMark, Duration, Formula, Metrics, Name, Pattern, Place, Unit,
    Value, local_name,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    /// Plain text, or the IRI of a service that was described in RDF.
    pub id: Name,
    pub offer: Offer,
    /// The time between readings.
    pub period: Option<Duration>,
    /// How long a silence counts as failure, if not three periods. No shorter than the period.
    pub silent_after: Option<Duration>,
    pub declared: Metrics<Option<f64>>,
    /// The field that holds the time, if it is not `time` or `timestamp`; or a template of several, such as
    /// `{Date} {Clock}`.
    pub time_field: Option<Name>,
    /// How its times are written: a pattern of `strptime`, or the unit of a count.
    pub time_format: Option<Name>,
    /// The zone of times that give none: an IANA name or an offset. UTC by default.
    pub zone: Option<Name>,
    /// Disambiguates dates such as `03/04/26`.
    pub date_order: Option<DateOrder>,
    /// Disambiguates numbers such as `1,234`.
    pub decimal_mark: Option<DecimalMark>,
    /// Whether the accuracy of its equivalents is measured against it.
    pub reference: bool,
    /// The address of a stream of quality updates for this service.
    pub quality_stream: Option<Name>,
    /// For its formulas.
    pub constants: Constants,
}

/// How long a service's reading gives its signal's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetime {
    /// The value lasts until the next reading, if that comes within this time.
    pub limit: Duration,
    /// Otherwise it lasts this long, inclusive.
    pub period: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Offer {
    /// A simple service. Never empty, and sorted by property and then by feature.
    Readings(Vec<Observed>),
    /// A complex service.
    Matches(Pattern),
}

/// One property that a simple service delivers.
#[derive(Clone, Debug, PartialEq)]
pub struct Observed {
    pub property: Name,
    pub feature: Name,
    /// The field that holds it, if that is not named like the property.
    pub field: Option<Name>,
    /// How it is computed from the row, if no field holds it.
    pub formula: Option<Arc<Formula>>,
    pub unit: Option<Unit>,
    pub validity: Validity,
    /// Whether its values are corrected by a gain and an offset, which are learnt against a reference.
    pub calibrate: bool,
}

/// The checks that detect a broken sensor. All values are in the service's own unit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Validity {
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// Values by which the sensor says that it is broken. Sorted.
    pub faults: Vec<f64>,
    /// Words by which it says so, in any letter case. Sorted.
    pub fault_words: Vec<Name>,
    /// A value that has not changed for this long is stuck.
    pub stuck: Option<Duration>,
    /// How far a reading may be from an equivalent's and still agree with it.
    pub tolerance: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FeatureFacts {
    pub classes: BTreeSet<Name>,
    pub place: Option<Place>,
}

/// Facts that decide which service can stand in for which signal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vocabulary {
    pub features: BTreeMap<Name, FeatureFacts>,
    /// Pairs of features that are declared to be the same.
    pub same: BTreeSet<(Name, Name)>,
    /// Pairs of properties, or of feature classes, that are declared to be equivalent.
    pub equivalent: BTreeSet<(Name, Name)>,
    /// Pairs of a property or feature class and a wider one.
    pub subclasses: BTreeSet<(Name, Name)>,
}

/// Everything that is registered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Descriptions {
    /// With distinct ids, the earliest registered first.
    pub services: Vec<Service>,
    pub vocabulary: Vocabulary,
    /// Constants to add to services that were described before, each by its id or local name.
    pub amendments: Vec<(Name, Constants)>,
}

impl Vocabulary {
    /// Whether both give a feature the same classes, place and other names.
    pub fn agrees_on(&self, other: &Self, feature: &Name) -> bool {
        let names = |one: &Self| {
            let pairs = one.same.range((feature.clone(), Name::default())..);
            Vec::from_iter(pairs.take_while(|(first, _)| first == feature).cloned())
        };
        let facts = |one: &Self| one.features.get(feature).cloned().unwrap_or_default();
        facts(self) == facts(other) && names(self) == names(other)
    }
}

impl Service {
    pub fn new(id: &str, offer: Offer) -> Self {
        Self {
            id: id.into(),
            offer,
            period: None,
            silent_after: None,
            declared: Metrics::default(),
            time_field: None,
            time_format: None,
            zone: None,
            date_order: None,
            decimal_mark: None,
            reference: false,
            quality_stream: None,
            constants: Constants::new(),
        }
    }

    /// Refuses a description whose parts do not fit together.
    pub fn check(&self) -> Result<(), BadInput> {
        if let Some((limit, period)) =
            self.silent_after.zip(self.period).filter(|(limit, period)| limit < period)
        {
            let cause = format!("it would count as silent after {limit}, and sends only every {period}");
            return Err(BadInput::new(cause, "make `silent_after` longer than `period`, or leave it out"));
        }
        self.derivations().map(drop)
    }

    /// How long a reading stays valid. None if its values last until it reports a fault or is reported down.
    pub fn lifetime(&self) -> Option<Lifetime> {
        let limit = self.silent_after.or(self.period.map(|period| period * Lifetime::SILENT_PERIODS))?;
        Some(Lifetime { limit, period: self.period.unwrap_or(limit) })
    }

    /// Empty for a complex service.
    pub fn observed(&self) -> &[Observed] {
        match &self.offer {
            Offer::Readings(observed) => observed,
            Offer::Matches(_) => &[],
        }
    }

    /// The field behind each value of a reading: one for each property, or for each label.
    pub fn columns(&self) -> Vec<Name> {
        match &self.offer {
            Offer::Readings(observed) => {
                let column = |one: &Observed| {
                    let is_alike = |other: &&Observed| other.column().eq_ignore_ascii_case(one.column());
                    // Its value is not that of the field or the other formula with this name.
                    if one.formula.is_some() && observed.iter().filter(is_alike).count() > 1 {
                        format!("{}@{}", one.property, one.feature).into()
                    } else {
                        one.column().into()
                    }
                };
                observed.iter().map(column).collect()
            }
            Offer::Matches(pattern) => pattern.labels(),
        }
    }
}

impl Lifetime {
    /// A service that states no `silent_after` has failed once it has been silent for this many periods.
    pub const SILENT_PERIODS: i64 = 3;
}

impl Validity {
    /// Whether this text may be a fault word. `85 C` is a mistyped number, and no sensor sends it.
    pub fn is_word(text: &str) -> bool {
        let text = text.trim();
        !text.is_empty()
            && !text.trim_start_matches(['-', '+', '.']).starts_with(|c: char| c.is_ascii_digit())
    }

    /// Whether the sensor says by this value that it is broken.
    pub fn is_fault_value(&self, value: &Value) -> bool {
        match value {
            Value::Number(number) => self.faults.contains(&number.0),
            Value::Text(text) => self.fault_words.iter().any(|word| word.eq_ignore_ascii_case(text.trim())),
            _ => false,
        }
    }

    pub fn is_out_of_range(&self, number: f64) -> bool {
        self.min.is_some_and(|min| number < min) || self.max.is_some_and(|max| number > max)
    }
}

impl Observed {
    pub fn new(property: &str, feature: &str) -> Self {
        let validity = Validity::default();
        Self {
            property: property.into(),
            feature: feature.into(),
            field: None,
            formula: None,
            unit: None,
            validity,
            calibrate: false,
        }
    }

    pub(crate) fn column(&self) -> &str {
        self.field.as_deref().unwrap_or_else(|| local_name(&self.property))
    }
}

impl Descriptions {
    /// Our services that the amendments of `other` name, as these leave them.
    pub fn amended(&self, other: &Self) -> Result<Vec<Service>, BadInput> {
        if other.amendments.is_empty() {
            return Ok(Vec::new());
        }
        let mut by_name = BTreeMap::new();
        for service in &self.services {
            by_name.entry(local_name(&service.id)).and_modify(|one| *one = None).or_insert(Some(service));
        }
        by_name.extend(self.services.iter().map(|service| (&*service.id, Some(service))));
        let mut amended = BTreeMap::new();
        for (id, constants) in &other.amendments {
            let service = by_name.get(&**id).copied().flatten().ok_or_else(|| {
                let cause =
                    format!("constants are given for `{id}`, which does not identify exactly one service");
                BadInput::new(cause, "describe the service first, give its full id, or add `observes`")
            })?;
            let service = amended.entry(&service.id).or_insert_with(|| service.clone());
            service.constants.extend(constants.clone());
            let named = |bad: BadInput| BadInput { cause: format!("service `{id}`: {}", bad.cause), ..bad };
            service.derivations().map_err(named)?;
        }
        Ok(amended.into_values().collect())
    }

    /// Adds what `other` says. Its services replace those of ours that have the same id.
    pub fn extend(&mut self, other: Self) {
        let replaced: BTreeSet<&Name> = other.services.iter().map(|service| &service.id).collect();
        self.services.retain(|service| !replaced.contains(&service.id));
        self.services.extend(other.services);
        let ours = &mut self.vocabulary;
        for (name, facts) in other.vocabulary.features {
            let known = ours.features.entry(name).or_default();
            known.classes.extend(facts.classes);
            known.place = facts.place.or(known.place);
        }
        ours.same.extend(other.vocabulary.same);
        ours.equivalent.extend(other.vocabulary.equivalent);
        ours.subclasses.extend(other.vocabulary.subclasses);
    }
}
