//! What the entries of a named stream hold, now or after a change that is yet to be made.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use eventloom_model::{
    EVERYTHING, Feature, Name, Offer, Pattern, Request, ServiceChange, ServiceId, Signal, composed,
    local_name,
};

use crate::catalog::Catalog;
use crate::resolve::spell_out;
use crate::streams::{Named, columns_of, stream_named};
use crate::value_type::ValueType;

/// By name, in Unicode's form NFC.
type Values = BTreeMap<Name, ValueType>;
/// The values of each instance of a request, with its key.
type Instances = Rc<[(Option<Name>, Values)]>;
type Requests<'a> = Box<dyn Fn(&str) -> Option<&'a Request> + 'a>;

/// The values and keys of one stream's entries.
pub struct Schema {
    values: Values,
    keys: Option<BTreeSet<Name>>,
    /// How many instances or columns it pools.
    sources: usize,
}

/// The schemas of a catalog's services and of some requests, which need not be running.
pub struct Schemas<'a> {
    catalog: &'a Catalog,
    requests: Requests<'a>,
    cache: RefCell<BTreeMap<Name, Instances>>,
}

/// What delivers a stream.
pub(crate) enum Producer<'a> {
    Simple(ServiceId),
    Complex(&'a Pattern),
    /// With the key, if only one instance is meant.
    Request(&'a Request, Option<Name>),
}

impl Schema {
    /// The features of a `for each`. None for any other stream.
    pub fn keys(&self) -> Option<&BTreeSet<Name>> {
        self.keys.as_ref()
    }

    pub(crate) fn sources(&self) -> usize {
        self.sources
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        self.values.keys()
    }

    pub(crate) fn has(&self, value: &str) -> bool {
        self.values.contains_key(&*composed(value))
    }

    /// How a value differs here from the `old` schema, such as "would be gone". With no old one, the stream is new.
    pub fn change_of(&self, value: &str, old: Option<&Self>) -> Option<String> {
        let value = composed(value);
        let was = match old {
            Some(old) => Some(old.values.get(&*value)?),
            None => None,
        };
        match self.values.get(&*value) {
            None => Some("would be gone".into()),
            Some(new) => was?.change_to(new).map(|change| format!("would change {change}")),
        }
    }

    fn single(values: Values) -> Self {
        Self { values, keys: None, sources: 1 }
    }
}

impl<'a> Schemas<'a> {
    /// Creates the schemas. `requests` finds a request by its name.
    pub fn new(catalog: &'a Catalog, requests: impl Fn(&str) -> Option<&'a Request> + 'a) -> Self {
        Self { catalog, requests: Box::new(requests), cache: RefCell::default() }
    }

    pub fn request(&self, name: &str) -> Option<&'a Request> {
        (self.requests)(name)
    }

    /// The schema of a request's matches and alarms.
    pub fn of_request(&self, name: &str) -> Option<Schema> {
        Some(self.of_instances(self.request(name)?, None))
    }

    /// The schema of a service's readings, whose values are named after their fields.
    pub fn of_service(&self, id: &str) -> Option<Schema> {
        let service = self.catalog.entry(self.catalog.find(id)?).service.as_deref()?;
        Some(Schema::single(match &service.offer {
            Offer::Readings(observed) => {
                let types = observed.iter().map(|one| ValueType::in_unit(one.unit.as_ref()));
                service.columns().iter().map(|column| composed(column).into()).zip(types).collect()
            }
            Offer::Matches(pattern) => self.values(pattern, None),
        }))
    }

    /// Whether a change certainly leaves a service's schema as it is, as an edit of its quality does.
    pub fn is_kept_by(&self, change: &ServiceChange) -> bool {
        let ServiceChange::Replaced(new) = change else { return false };
        let old = self.catalog.find(&new.id).map(|id| self.catalog.entry(id));
        old.is_some_and(|old| {
            old.delivers_the_same(new) && old.service.iter().all(|old| old.columns() == new.columns())
        })
    }

    pub(crate) fn producer(&self, stream: &str) -> Option<Producer<'a>> {
        match stream_named(self.catalog, stream) {
            Named::Service(id) => Some(match &self.catalog.entry(id).service.as_deref()?.offer {
                Offer::Readings(_) => Producer::Simple(id),
                Offer::Matches(pattern) => Producer::Complex(pattern),
            }),
            Named::Request(name) => {
                let keyed = name.match_indices('/').map(|(at, _)| (&name[..at], Some(&name[at + 1..])));
                let mut meanings = [(&*name, None)].into_iter().chain(keyed);
                meanings
                    .find_map(|(name, key)| Some(Producer::Request(self.request(name)?, key.map(Name::from))))
            }
            Named::Nothing => None,
        }
    }

    /// As this signal reads it.
    pub(crate) fn of(&self, producer: &Producer, signal: &Signal) -> Schema {
        match producer {
            Producer::Simple(id) => self.of_properties(*id, signal),
            Producer::Complex(pattern) => Schema::single(self.values(pattern, None)),
            Producer::Request(request, key) => self.of_instances(request, key.as_ref()),
        }
    }

    /// The signal's own property may be a wider one than the service's, and its readings are converted to its unit.
    fn of_properties(&self, id: ServiceId, signal: &Signal) -> Schema {
        let observed = self.catalog.entry(id).service.as_deref().map_or(&[][..], |one| one.observed());
        let mut values: Values = (observed.iter())
            .map(|one| (local_name(&one.property).into(), ValueType::in_unit(one.unit.as_ref())))
            .collect();
        let columns =
            columns_of(self.catalog, id, &Signal { unit: None, ..signal.clone() }).unwrap_or_default();
        if !columns.is_empty() && *signal.property != *EVERYTHING {
            let mut read = ValueType::default();
            for own in columns.iter().map(|column| column.unit.as_ref()) {
                let converted = signal
                    .unit
                    .as_ref()
                    .filter(|unit| own.is_none_or(|own| own.conversion_to(unit).is_some()));
                read.merge(&ValueType::in_unit(converted.or(own)));
            }
            values.insert(signal.property.clone(), read);
        }
        Schema { values, keys: None, sources: columns.len() }
    }

    fn of_instances(&self, request: &Request, only: Option<&Name>) -> Schema {
        let instances = self.instances(request);
        let chosen: Vec<_> =
            instances.iter().filter(|(key, _)| only.is_none() || key.as_ref() == only).collect();
        let mut values = untyped(&request.pattern);
        for (name, own) in chosen.iter().flat_map(|(_, values)| values) {
            values.entry(name.clone()).or_default().merge(own);
        }
        let keys = request.each.as_ref().map(|_| chosen.iter().filter_map(|(key, _)| key.clone()).collect());
        Schema { values, keys, sources: chosen.len() }
    }

    fn instances(&self, request: &Request) -> Instances {
        if let Some(known) = self.cache.borrow().get(&request.name) {
            return known.clone();
        }
        // An edit that has not been judged yet may read its own matches.
        self.cache.borrow_mut().insert(request.name.clone(), Rc::new([]));
        let instances = self.catalog.instances(request).into_iter();
        let found: Instances =
            instances.map(|(key, feature)| (key, self.values(&request.pattern, feature.as_ref()))).collect();
        self.cache.borrow_mut().insert(request.name.clone(), found.clone());
        found
    }

    /// `bound` is the feature that the `for each` variable stands for.
    fn values(&self, written: &Pattern, bound: Option<&Name>) -> Values {
        let mut values = untyped(written);
        if !written.has_labels() {
            return values;
        }
        let resolved = spell_out(self.catalog, written, bound).unwrap_or_else(|_| written.clone());
        for (written, resolved) in written.conditions().into_iter().zip(resolved.conditions()) {
            let Some(label) = &written.label else { continue };
            let own = values.entry(composed(&label.name).into()).or_default();
            // The catalog knows the units of readings, but not what an edited request would deliver.
            own.merge(&ValueType::of_label(written, &|signal| self.streamed(signal).unwrap_or_default()));
            own.merge(&ValueType::of_label(resolved, &|signal| ValueType::in_unit(signal.unit.as_ref())));
        }
        values
    }

    /// The type of a signal that reads a stream.
    fn streamed(&self, signal: &Signal) -> Option<ValueType> {
        let Feature::Stream(name) = &signal.feature else { return None };
        self.of(&self.producer(name)?, signal).values.remove(&signal.property)
    }
}

fn untyped(pattern: &Pattern) -> Values {
    pattern.values().iter().map(|name| (composed(name).into(), ValueType::default())).collect()
}
