//! Silences: periods in which some alarms send no notifications.

use std::collections::BTreeMap;

use eventloom_model::{Name, Timestamp};

use crate::instances::spans::Span;

#[derive(Clone, Debug, PartialEq)]
pub struct Silence {
    /// None for all requests.
    pub request: Option<Name>,
    /// None for all instances.
    pub key: Option<Name>,
    /// By the node's clock.
    pub from: Timestamp,
    pub until: Timestamp,
    /// No earlier event time is covered.
    pub created: Timestamp,
}

/// By id.
#[derive(Clone, Default)]
pub struct Silences(BTreeMap<Name, Silence>);

impl Silences {
    pub(super) fn set(&mut self, id: Name, silence: Option<Silence>) {
        match silence {
            Some(silence) => self.0.insert(id, silence),
            None => self.0.remove(&id),
        };
    }

    /// The end of the longest silence that covers an instance now. None if none does.
    pub fn until(&self, request: &str, key: Option<&str>, now: Timestamp) -> Option<Timestamp> {
        let current = self.of(request, key).filter(|silence| (silence.from..silence.until).contains(&now));
        current.map(|silence| silence.until).max()
    }

    /// Whether one silence has covered an instance throughout these event times.
    pub(super) fn cover(&self, request: &str, key: Option<&str>, times: Span) -> bool {
        self.of(request, key)
            .any(|one| one.from.max(one.created) <= *times.start() && *times.end() < one.until)
    }

    fn of(&self, request: &str, key: Option<&str>) -> impl Iterator<Item = &Silence> {
        self.0.values().filter(move |silence| {
            silence.request.as_deref().is_none_or(|own| own == request)
                && silence.key.as_deref().is_none_or(|own| Some(own) == key)
        })
    }
}
