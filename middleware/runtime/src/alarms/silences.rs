//! Silences: periods in which some alarms send no notifications.

use std::collections::BTreeMap;

use eventloom_model::{Name, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub struct Silence {
    /// None for all requests.
    pub request: Option<Name>,
    /// None for all instances.
    pub key: Option<Name>,
    /// By the node's clock.
    pub from: Timestamp,
    pub until: Timestamp,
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
        let covers = |silence: &&Silence| {
            (silence.from..silence.until).contains(&now)
                && silence.request.as_deref().is_none_or(|own| own == request)
                && silence.key.as_deref().is_none_or(|own| Some(own) == key)
        };
        self.0.values().filter(covers).map(|silence| silence.until).max()
    }
}
