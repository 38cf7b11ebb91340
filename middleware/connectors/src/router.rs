//! Finds a service by the name that a row gives it.

use std::collections::BTreeSet;
use std::sync::Arc;

use eventloom_model::{
    DecimalMark, Derivation, Input, Name, Observed, Offer, Service, ServiceId, is_iri, local_name,
};
use rustc_hash::FxHashMap;

use crate::spelling::{composed, same_ignoring_case};
use crate::time::{Conventions, Zone};
use crate::{Bindings, IdTemplate};

/// The fields that hold the time, unless a service names another.
const TIME_FIELDS: [&str; 2] = ["time", "timestamp"];

/// What the readers need to know of the registered services. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Router {
    routes: Arc<Routes>,
    /// For a feature or a property, the name that it shares with all that mean the same.
    synonyms: Arc<FxHashMap<Name, Name>>,
    bindings: Bindings,
}

#[derive(Debug, Default)]
struct Routes {
    routes: Vec<Route>,
    /// None for a local name that several services have.
    by_name: FxHashMap<Name, Option<usize>>,
    time_fields: BTreeSet<String>,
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
    pub times: Conventions,
    /// Set if the service builds its time from several fields.
    pub time_template: Option<IdTemplate>,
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
        let time_fields = routes.iter().filter_map(Route::own_time_field).map(str::to_owned).collect();
        let deriving = routes.iter().enumerate().filter(|(_, route)| !route.derivations.is_empty());
        let deriving = deriving.map(|(at, route)| (route.service, at)).collect();
        let states_marks = routes.iter().any(|route| route.decimal_mark.is_some());
        let routes = Arc::new(Routes { routes, by_name, time_fields, deriving, states_marks });
        Self { routes, ..Self::default() }
    }

    /// Each pair is another name of a feature or a property, and the name that stands for all of them.
    pub fn with_synonyms<'a>(self, pairs: impl IntoIterator<Item = (&'a Name, &'a Name)>) -> Self {
        let pairs = pairs.into_iter().filter(|(name, chosen)| !have_one_spelling(name, chosen));
        let synonyms = pairs.map(|(name, chosen)| (name.clone(), chosen.clone())).collect();
        Self { synonyms: Arc::new(synonyms), ..self }
    }

    /// Without this, its bindings last only as long as it does.
    pub fn with_bindings(self, bindings: Bindings) -> Self {
        Self { bindings, ..self }
    }

    pub fn bindings(&self) -> &Bindings {
        &self.bindings
    }

    /// By its id, or by its IRI's local name if no other service has that.
    pub fn find(&self, name: &str) -> Option<ServiceId> {
        self.route(name).ok().map(|route| route.service)
    }

    /// The error is a cause and its remedy, worded to follow the name.
    pub(crate) fn route(&self, name: &str) -> Result<&Route, &'static str> {
        let by_name = &self.routes.by_name;
        match by_name.get(name).or_else(|| by_name.get(&*composed(name))) {
            Some(Some(at)) => Ok(&self.routes.routes[*at]),
            Some(None) => Err("is the local name of several services; give the whole IRI"),
            None => Err(
                "is not a registered service; describe it, or correct the id, in which letter case counts",
            ),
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
        self.routes.deriving.get(&service).map(|at| &self.routes.routes[*at])
    }

    /// Whether some service has a `decimal_mark`.
    pub(crate) fn states_marks(&self) -> bool {
        self.routes.states_marks
    }

    /// Every field from which some service takes its time.
    pub(crate) fn time_fields(&self) -> impl Iterator<Item = &str> {
        TIME_FIELDS.into_iter().chain(self.routes.time_fields.iter().map(String::as_str))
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
        Self {
            service: id,
            name: service.id.clone(),
            columns: service.columns(),
            observed: service.observed().to_vec(),
            // A description whose formulas have a fault was refused.
            derivations: service.derivations().unwrap_or_default(),
            complex: matches!(service.offer, Offer::Matches(_)),
            times: Conventions {
                zone: service.zone.as_deref().map(Zone::new),
                order: service.date_order,
                format: service.time_format.clone(),
            },
            decimal_mark: service.decimal_mark,
            time_field: service.time_field.clone().filter(|_| time_template.is_none()),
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
