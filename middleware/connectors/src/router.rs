//! Finds a service by the name that a row gives it.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use eventloom_model::{
    DecimalMark, Derivation, Input, Name, Observed, Offer, Service, ServiceId, is_iri, local_name,
};

use crate::shared_map::SharedMap;
use crate::spelling::{composed, same_ignoring_case};
use crate::time::{Conventions, Zone};
use crate::{Bindings, IdTemplate};

/// The fields that hold the time, unless a service names another.
const TIME_FIELDS: [&str; 2] = ["time", "timestamp"];

/// What the readers need to know of the registered services. Clones share it, and a change to one copies little.
#[derive(Clone, Debug, Default)]
pub struct Router {
    routes: Arc<Routes>,
    /// For a feature or a property, the name that it shares with all that mean the same.
    synonyms: Arc<SharedMap<Name, Name>>,
    bindings: Bindings,
}

#[derive(Clone, Debug, Default)]
struct Routes {
    by_id: SharedMap<Name, Arc<Route>>,
    /// Those whose ids are IRIs, in the order of their numbers.
    by_local_name: SharedMap<Name, Vec<Arc<Route>>>,
    /// Each with the number of services that name it.
    time_fields: BTreeMap<String, usize>,
    /// The routes that have formulas.
    deriving: SharedMap<ServiceId, Arc<Route>>,
    /// Those whose readings are dated at their arrival.
    unclocked: SharedMap<ServiceId, ()>,
    /// How many services have a `decimal_mark`.
    marks: usize,
}

#[derive(Debug)]
pub(crate) struct Route {
    pub service: ServiceId,
    pub name: Name,
    pub columns: Vec<Name>,
    /// By column. Empty for a complex service.
    pub observed: Vec<Observed>,
    pub derivations: Vec<Derivation>,
    pub complex: bool,
    pub times: Conventions,
    /// Set if the service builds its time from several fields.
    pub time_template: Option<IdTemplate>,
    pub decimal_mark: Option<DecimalMark>,
    /// Whether a reading is dated at its arrival, if it has one.
    pub ignores_clock: bool,
    /// Equal for services whose fields are at the same positions in any row. None if it has formulas.
    pub shape: Option<u64>,
    time_field: Option<Name>,
}

/// The `time` value by which a service or a mapping ignores the device's clock and uses the arrival time.
pub(crate) const ARRIVAL: &str = "arrival";
pub(crate) const NOT_REGISTERED: &str =
    "is not a registered service; describe it, or correct the id, which is case-sensitive";

impl Router {
    pub fn new<'a>(services: impl IntoIterator<Item = (ServiceId, &'a Service)>) -> Self {
        let mut router = Self::default();
        for (id, service) in services {
            router.insert(id, service);
        }
        router
    }

    /// Adds a service, in place of any with its id.
    pub fn insert(&mut self, id: ServiceId, service: &Service) {
        self.remove(&service.id);
        let (routes, route) = (Arc::make_mut(&mut self.routes), Arc::new(Route::new(id, service)));
        let local = local_name(&route.name);
        if local != &*route.name {
            let shard = routes.by_local_name.shard_mut(local);
            let alike = shard.entry(local.into()).or_insert_with(|| Vec::with_capacity(1));
            alike.insert(alike.partition_point(|other| other.service < id), route.clone());
        }
        if let Some(field) = route.own_time_field() {
            *routes.time_fields.entry(field.to_owned()).or_default() += 1;
        }
        if !route.derivations.is_empty() {
            routes.deriving.insert(id, route.clone());
        }
        if route.ignores_clock {
            routes.unclocked.insert(id, ());
        }
        routes.marks += usize::from(route.decimal_mark.is_some());
        routes.by_id.insert(route.name.clone(), route);
    }

    /// Removes the service with this very id, if there is one.
    pub fn remove(&mut self, id: &str) {
        let routes = Arc::make_mut(&mut self.routes);
        let Some(route) = routes.by_id.remove(id) else { return };
        let local = local_name(id);
        if local != id
            && let Some(mut alike) = routes.by_local_name.remove(local)
        {
            alike.remove(alike.partition_point(|other| other.service < route.service));
            if !alike.is_empty() {
                routes.by_local_name.insert(local.into(), alike);
            }
        }
        if let Some(field) = route.own_time_field()
            && let Some(count @ 2..) = routes.time_fields.remove(field)
        {
            routes.time_fields.insert(field.to_owned(), count - 1);
        }
        routes.deriving.remove(&route.service);
        routes.unclocked.remove(&route.service);
        routes.marks -= usize::from(route.decimal_mark.is_some());
    }

    /// Each pair is another name of a feature or a property, and the name that stands for all of them.
    pub fn with_synonyms<'a>(mut self, pairs: impl IntoIterator<Item = (&'a Name, &'a Name)>) -> Self {
        self.update_synonyms([], pairs);
        self
    }

    /// Forgets what some `names` stand for, and then takes `pairs` as [`Self::with_synonyms`] does.
    pub fn update_synonyms<'a>(
        &mut self,
        names: impl IntoIterator<Item = &'a Name>,
        pairs: impl IntoIterator<Item = (&'a Name, &'a Name)>,
    ) {
        let synonyms = Arc::make_mut(&mut self.synonyms);
        for name in names {
            synonyms.remove(name);
        }
        for (name, chosen) in pairs.into_iter().filter(|(name, chosen)| !have_one_spelling(name, chosen)) {
            synonyms.insert(name.clone(), chosen.clone());
        }
    }

    /// Uses these shared bindings. Otherwise the router's bindings last only as long as the router.
    pub fn with_bindings(self, bindings: Bindings) -> Self {
        Self { bindings, ..self }
    }

    pub fn bindings(&self) -> &Bindings {
        &self.bindings
    }

    /// Finds a service by its id, or by its IRI's local name if no other service has that.
    pub fn find(&self, name: &str) -> Option<ServiceId> {
        self.route(name).ok().map(|route| route.service)
    }

    /// Finds a service's route. The error is a cause and its remedy, worded to follow the name.
    pub(crate) fn route(&self, name: &str) -> Result<&Route, &'static str> {
        // A whole id wins over another service's local name.
        let named = |name: &str| {
            let own = self.routes.by_id.get(name).map(std::slice::from_ref);
            own.or_else(|| self.routes.by_local_name.get(name).map(Vec::as_slice))
        };
        match named(name).or_else(|| named(&composed(name))) {
            Some([route]) => Ok(route),
            Some(_) => Err("is the local name of several services; give the full IRI"),
            None => Err(NOT_REGISTERED),
        }
    }

    /// Whether two names mean one feature or one property.
    pub(crate) fn are_synonyms(&self, a: &str, b: &str) -> bool {
        let chosen = |name| {
            let plain = || self.synonyms.get(local_name(name)).filter(|chosen| !is_iri(chosen));
            self.synonyms.get(name).or_else(plain).map_or(name, |chosen| &**chosen)
        };
        have_one_spelling(a, b) || have_one_spelling(chosen(a), chosen(b))
    }

    /// None unless the service has formulas.
    #[inline]
    pub(crate) fn deriving(&self, service: ServiceId) -> Option<&Route> {
        self.routes.deriving.get(&service).map(Arc::as_ref)
    }

    #[inline]
    pub(crate) fn ignores_clock(&self, service: ServiceId) -> bool {
        self.routes.unclocked.get(&service).is_some()
    }

    /// Whether some service has a `decimal_mark`.
    pub(crate) fn states_marks(&self) -> bool {
        self.routes.marks > 0
    }

    /// Every field from which some service takes its time.
    pub(crate) fn time_fields(&self) -> impl Iterator<Item = &str> {
        TIME_FIELDS.into_iter().chain(self.routes.time_fields.keys().map(String::as_str))
    }
}

/// A plain name equals the last part of an IRI, but two IRIs must be equal as a whole.
fn have_one_spelling(a: &str, b: &str) -> bool {
    if is_iri(a) && is_iri(b) { a == b } else { same_ignoring_case(local_name(a), local_name(b)) }
}

impl Route {
    fn new(id: ServiceId, service: &Service) -> Self {
        let time_template = service.time_field.as_deref().and_then(|text| IdTemplate::parse(text).ok());
        let time_template = time_template.filter(|template| !template.parts.is_empty());
        let ignores_clock = service.time_field.as_deref() == Some(ARRIVAL);
        // A description whose formulas have a fault was refused.
        let (columns, derivations) = (service.columns(), service.derivations().unwrap_or_default());
        let complex = matches!(service.offer, Offer::Matches(_));
        let shape =
            BuildHasherDefault::<DefaultHasher>::new().hash_one((&columns, complex, &service.time_field));
        Self {
            ignores_clock,
            shape: derivations.is_empty().then_some(shape),
            service: id,
            name: service.id.clone(),
            columns,
            observed: service.observed().to_vec(),
            derivations,
            complex,
            times: Conventions {
                zone: service.zone.as_deref().map(Zone::new),
                order: service.date_order,
                format: service.time_format.clone(),
            },
            decimal_mark: service.decimal_mark,
            time_field: service.time_field.clone().filter(|_| time_template.is_none() && !ignores_clock),
            time_template,
        }
    }

    /// The fields that only formulas read.
    pub(crate) fn formula_fields(&self) -> impl Iterator<Item = &Name> {
        let inputs = self.derivations.iter().flat_map(|derivation| &derivation.inputs);
        inputs.filter_map(|input| if let Input::Field(name) = input { Some(name) } else { None })
    }

    pub(crate) fn is_derived(&self, column: usize) -> bool {
        self.observed.get(column).is_some_and(|one| one.formula.is_some())
    }

    /// The distinct fields that its values come from.
    pub(crate) fn fields(&self) -> Vec<&Name> {
        let mapped = self.columns.iter().enumerate().filter(|(at, _)| !self.is_derived(*at));
        let mut seen = BTreeSet::new();
        mapped.map(|(_, name)| name).chain(self.formula_fields()).filter(|name| seen.insert(*name)).collect()
    }

    /// The fields that may hold its whole time, in order of preference.
    pub(crate) fn time_fields(&self) -> impl Iterator<Item = &str> {
        self.time_field.as_deref().into_iter().chain(TIME_FIELDS)
    }

    /// The time field that the service names, or the first of several.
    pub(crate) fn own_time_field(&self) -> Option<&str> {
        self.time_field.as_deref().or_else(|| self.time_template.as_ref()?.fields().next())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timed(id: &str, field: &str) -> Service {
        let offer = Offer::Readings(vec![Observed::new("v", "f")]);
        Service { time_field: Some(field.into()), ..Service::new(id, offer) }
    }

    #[test]
    fn a_change_is_complete_and_leaves_clones_alone() {
        let (a, b) = (timed("http://a.example/s", "at"), timed("http://b.example/s", "at"));
        let before = Router::new([(ServiceId(0), &a), (ServiceId(1), &b)]);
        let mut router = before.clone();
        router.remove(&a.id);
        assert_eq!((router.find("s"), router.find(&a.id)), (Some(ServiceId(1)), None));
        assert!(router.time_fields().eq(["time", "timestamp", "at"]));
        router.insert(ServiceId(2), &timed(&b.id, "when"));
        assert_eq!(router.find("s"), Some(ServiceId(2)));
        assert!(router.time_fields().eq(["time", "timestamp", "when"]));
        assert_eq!((before.find("s"), before.find(&a.id)), (None, Some(ServiceId(0))));
    }

    #[test]
    fn synonyms_can_be_withdrawn() {
        let (hall, lobby) = (Name::from("hall"), Name::from("lobby"));
        let mut router = Router::default().with_synonyms([(&lobby, &hall)]);
        assert!(router.are_synonyms("hall", "lobby"));
        router.update_synonyms([&lobby], []);
        assert!(!router.are_synonyms("hall", "lobby"));
    }
}
