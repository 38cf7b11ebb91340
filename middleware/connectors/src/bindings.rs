//! Facts that a service's description leaves open, and that are fixed (*bound*) by its first readings.
//!
//! A service that declares no unit takes that of its first reading, and one with a plain id stands for the first IRI
//! that ends in it. Without this, two different series could be stored as one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use eventloom_model::Name;
use rustc_hash::FxHashMap;

/// The maximum length of a bound value, in bytes.
const LONGEST: usize = 2_048;

/// One service's bindings, by what each is about.
pub type Bound = BTreeMap<String, String>;

/// The bindings of all services. Clones share their content.
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    state: Arc<Mutex<State>>,
    /// For a trial: the bindings that count first, and are never added to.
    base: Option<Arc<Mutex<State>>>,
}

#[derive(Debug, Default)]
struct State {
    services: FxHashMap<Name, Bound>,
    changed: BTreeSet<Name>,
}

/// What a binding is about. All but the first belong to one field.
#[derive(Clone, Copy)]
pub(crate) enum Aspect<'a> {
    Iri,
    Unit(&'a str),
    Feature(&'a str),
    /// SenML's whole name, or NGSI-LD's `datasetId`.
    Series(&'a str),
}

impl Aspect<'_> {
    fn key(self) -> String {
        match self {
            Self::Iri => "iri".to_owned(),
            Self::Unit(field) => ["unit ", field].concat(),
            Self::Feature(field) => ["feature ", field].concat(),
            Self::Series(field) => ["series ", field].concat(),
        }
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().expect("nothing that holds it panics")
}

impl Bindings {
    /// A copy for a trial. It starts with these bindings, and its new ones do not affect the original.
    pub fn trial(&self) -> Self {
        Self { state: Arc::default(), base: Some(self.state.clone()) }
    }

    /// Takes a service's bindings as they were stored, or with None forgets them. It returns whether the
    /// service had any.
    pub fn restore(&self, service: &str, bound: Option<Bound>) -> bool {
        let services = &mut lock(&self.state).services;
        match bound {
            Some(bound) => services.insert(service.into(), bound).is_some(),
            None => services.remove(service).is_some(),
        }
    }

    /// The bindings of each service that has gained one since the last call.
    pub fn take_changed(&self) -> Vec<(Name, Bound)> {
        let State { services, changed } = &mut *lock(&self.state);
        let changed = std::mem::take(changed).into_iter();
        changed.filter_map(|service| Some((service.clone(), services.get(&service)?.clone()))).collect()
    }

    /// Binds the value unless one is bound already. The error is that one, if it differs.
    pub(crate) fn bind(&self, service: &Name, aspect: Aspect, value: &str) -> Result<(), String> {
        let (key, value) = (aspect.key(), &value[..value.floor_char_boundary(LONGEST)]);
        let compare = |state: &State| {
            let first = state.services.get(service)?.get(&key)?;
            Some(if first == value { Ok(()) } else { Err(first.clone()) })
        };
        let in_base = self.base.as_ref().and_then(|base| compare(&lock(base)));
        let mut state = lock(&self.state);
        compare(&state).or(in_base).unwrap_or_else(|| {
            state.set(service, key, value);
            Ok(())
        })
    }

    /// Binds the value in place of any other.
    pub(crate) fn rebind(&self, service: &Name, aspect: Aspect, value: &str) {
        if self.bind(service, aspect, value).is_err() {
            lock(&self.state).set(service, aspect.key(), value);
        }
    }
}

impl State {
    fn set(&mut self, service: &Name, key: String, value: &str) {
        self.services.entry(service.clone()).or_default().insert(key, value.to_owned());
        self.changed.insert(service.clone());
    }
}
