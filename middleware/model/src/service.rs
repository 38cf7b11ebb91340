//! Event services, and what is known about the things that they observe.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Duration, Metrics, Name, Pattern, Place, Unit, local_name};

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    /// Plain text, or the IRI of a service that was described in RDF.
    pub id: Name,
    pub offer: Offer,
    /// The time between readings. Three periods of silence count as failure.
    pub period: Option<Duration>,
    pub declared: Metrics<Option<f64>>,
    /// The field that holds the time, if it is not `time` or `timestamp`.
    pub time_field: Option<Name>,
    /// The zone of times that give none: an IANA name or an offset. UTC by default.
    pub zone: Option<Name>,
    /// Whether the accuracy of its equivalents is measured against it.
    pub reference: bool,
    /// The address of a stream of quality updates for this service.
    pub quality_stream: Option<Name>,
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
    pub unit: Option<Unit>,
    pub validity: Validity,
}

/// What tells a broken sensor from a working one. All in the service's own unit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Validity {
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// Values by which the sensor says that it is broken. Sorted.
    pub faults: Vec<f64>,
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
}

impl Service {
    pub fn new(id: &str, offer: Offer) -> Self {
        Self {
            id: id.into(),
            offer,
            period: None,
            declared: Metrics::default(),
            time_field: None,
            zone: None,
            reference: false,
            quality_stream: None,
        }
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
            Offer::Readings(observed) => (observed.iter())
                .map(|one| one.field.clone().unwrap_or_else(|| local_name(&one.property).into()))
                .collect(),
            Offer::Matches(pattern) => pattern.labels(),
        }
    }
}

impl Observed {
    pub fn new(property: &str, feature: &str) -> Self {
        let validity = Validity::default();
        Self { property: property.into(), feature: feature.into(), field: None, unit: None, validity }
    }
}

impl Descriptions {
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
