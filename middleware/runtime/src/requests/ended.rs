//! Remembers what ended instances emitted, so that a new instance at the same key emits no duplicates.

use std::collections::BTreeMap;

use eventloom_model::{Name, Timestamp};

use crate::instances::emitted::Emitted;

/// By request.
#[derive(Default)]
pub(crate) struct Ended(BTreeMap<Name, OfRequest>);

#[derive(Default)]
struct OfRequest {
    by_key: BTreeMap<Option<Name>, Emitted>,
    /// The end of the latest match among the keys that have been forgotten.
    forgotten: Option<Timestamp>,
}

impl Ended {
    pub fn of(&mut self, request: &str, key: &Option<Name>) -> &mut Emitted {
        self.0.entry(request.into()).or_default().by_key.entry(key.clone()).or_default()
    }

    pub fn take(&mut self, request: &str, key: &Option<Name>) -> Emitted {
        let Some(own) = self.0.get_mut(request) else { return Emitted::default() };
        own.by_key.remove(key).unwrap_or_else(|| {
            let mut emitted = Emitted::default();
            emitted.forget_through(own.forgotten.unwrap_or(Timestamp::MIN));
            emitted
        })
    }

    pub fn forget(&mut self, request: &str) {
        self.0.remove(request);
    }

    pub fn forget_before(&mut self, time: Timestamp) {
        for OfRequest { by_key, forgotten } in self.0.values_mut() {
            for (_, mut emitted) in by_key.extract_if(.., |_, emitted| emitted.latest() < time) {
                *forgotten = (*forgotten).max(Some(emitted.latest().max(emitted.forgotten())));
            }
        }
    }
}
