//! Finds a service by the name that a row gives it.

use std::collections::BTreeSet;
use std::sync::Arc;

use eventloom_model::{
    DateOrder, DecimalMark, Derivation, Input, Name, Observed, Offer, Service, ServiceId, local_name,
};
use rustc_hash::FxHashMap;

use crate::spelling::composed;
use crate::time::Zone;

/// The fields that hold the time, unless a service names another.
const TIME_FIELDS: [&str; 2] = ["time", "timestamp"];

/// What the readers need to know of the registered services. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Router(Arc<Routes>);

#[derive(Debug, Default)]
struct Routes {
    routes: Vec<Route>,
    /// None for a local name that several services have.
    by_name: FxHashMap<Name, Option<usize>>,
    time_fields: BTreeSet<Name>,
    /// The routes that have formulas.
    deriving: FxHashMap<ServiceId, usize>,
    states_marks: bool,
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
    pub zone: Zone,
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<DecimalMark>,
    time_field: Option<Name>,
}

impl Router {
    pub fn new<'a>(services: impl IntoIterator<Item = (ServiceId, &'a Service)>) -> Self {
        let routes: Vec<Route> = services.into_iter().map(|(id, service)| Route::new(id, service)).collect();
        let mut by_name = FxHashMap::default();
        for (at, route) in routes.iter().enumerate() {
            let local = local_name(&route.name);
            if local != &*route.name {
                by_name.entry(local.into()).and_modify(|found| *found = None).or_insert(Some(at));
            }
        }
        // A whole id wins over another service's local name.
        by_name.extend(routes.iter().enumerate().map(|(at, route)| (route.name.clone(), Some(at))));
        let time_fields = routes.iter().filter_map(|route| route.time_field.clone()).collect();
        let deriving = routes.iter().enumerate().filter(|(_, route)| !route.derivations.is_empty());
        let deriving = deriving.map(|(at, route)| (route.service, at)).collect();
        let states_marks = routes.iter().any(|route| route.decimal_mark.is_some());
        Self(Arc::new(Routes { routes, by_name, time_fields, deriving, states_marks }))
    }

    /// By its id, or by its IRI's local name if no other service has that.
    pub fn find(&self, name: &str) -> Option<ServiceId> {
        self.route(name).ok().map(|route| route.service)
    }

    /// The error is a cause and its remedy, worded to follow the name.
    pub(crate) fn route(&self, name: &str) -> Result<&Route, &'static str> {
        match self.0.by_name.get(name).or_else(|| self.0.by_name.get(&*composed(name))) {
            Some(Some(at)) => Ok(&self.0.routes[*at]),
            Some(None) => Err("is the local name of several services; give the whole IRI"),
            None => Err(
                "is not a registered service; describe it, or correct the id, in which letter case counts",
            ),
        }
    }

    /// None unless the service has formulas.
    #[inline]
    pub(crate) fn deriving(&self, service: ServiceId) -> Option<&Route> {
        self.0.deriving.get(&service).map(|at| &self.0.routes[*at])
    }

    /// Whether some service has a `decimal_mark`.
    pub(crate) fn states_marks(&self) -> bool {
        self.0.states_marks
    }

    /// Every field from which some service takes its time.
    pub(crate) fn time_fields(&self) -> impl Iterator<Item = &str> {
        TIME_FIELDS.into_iter().chain(self.0.time_fields.iter().map(|field| &**field))
    }
}

impl Route {
    fn new(id: ServiceId, service: &Service) -> Self {
        Self {
            service: id,
            name: service.id.clone(),
            columns: service.columns(),
            observed: service.observed().to_vec(),
            // A description whose formulas have a fault was refused.
            derivations: service.derivations().unwrap_or_default(),
            complex: matches!(service.offer, Offer::Matches(_)),
            zone: service.zone.as_deref().map_or(Zone::UTC, Zone::new),
            date_order: service.date_order,
            decimal_mark: service.decimal_mark,
            time_field: service.time_field.clone(),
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

    /// In order of preference.
    pub(crate) fn time_fields(&self) -> impl Iterator<Item = &str> {
        self.time_field.as_deref().into_iter().chain(TIME_FIELDS)
    }
}
