//! Changing services and requests: the slow work is done first, and the node is held only to install it.

use std::sync::Arc;

use eventloom_connectors::Router;
use eventloom_model::{BadInput, Name, Request};
use eventloom_node::Rejected;
use eventloom_planner::{Options, Refusal};
use eventloom_semantic::{Registry, Written};

use crate::documents::{self, Kind};
use crate::{Driver, Stream, Unstored};

#[derive(Debug)]
pub enum Denied {
    Bad(BadInput),
    NoPlan(Refusal),
    /// A different request has this name.
    Taken(Name),
    Unstored(Unstored),
}

impl From<BadInput> for Denied {
    fn from(error: BadInput) -> Self {
        Self::Bad(error)
    }
}

impl From<Unstored> for Denied {
    fn from(error: Unstored) -> Self {
        Self::Unstored(error)
    }
}

impl std::fmt::Display for Denied {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Bad(error) => error.fmt(f),
            Self::NoPlan(refusal) => refusal.fmt(f),
            Self::Taken(name) => write!(f, "a different request is running as \"{name}\""),
            Self::Unstored(error) => error.fmt(f),
        }
    }
}

type Selected = Vec<(Name, Name, Vec<Name>)>;

impl Driver {
    pub fn register(self: &Arc<Self>, bytes: &[u8], kind: Kind) -> Result<Written, Denied> {
        self.write(|registry| documents::register(registry, bytes, kind))
    }

    /// Every way of writing to the registry goes through here, and plans again what it affects.
    pub(crate) fn write(
        self: &Arc<Self>,
        change: impl FnOnce(&Registry) -> Result<Written, BadInput>,
    ) -> Result<Written, Denied> {
        let _changing = self.changing.lock().expect("no change panics");
        let before = self.registry.descriptions();
        let mut written = change(&self.registry)?;
        let descriptions = self.registry.descriptions();
        if Arc::ptr_eq(&before, &descriptions) {
            return Ok(written);
        }
        let (wanted, mut selected) = (self.core().node.selections(), Selected::new());
        for selection in wanted {
            match self.select(vec![selection]) {
                Ok(features) => selected.extend(features),
                Err(error) => {
                    written.warnings.push(format!("a request keeps its features as they were: {error}"))
                }
            }
        }
        let mut router = self.router.write().expect("no reader panics");
        self.drive(|core, now| {
            selected
                .into_iter()
                .for_each(|(variable, text, features)| core.node.handle_selection(variable, text, features));
            core.node.handle_descriptions(now, &descriptions);
            *router = Router::new(core.node.catalog().services());
        });
        self.reconfigured.notify_one();
        Ok(written)
    }

    fn select(&self, selections: Vec<(Name, Name)>) -> Result<Selected, BadInput> {
        let features = |(variable, text): (Name, Name)| {
            self.registry.select_features(&variable, &text).map(|features| (variable, text, features))
        };
        selections.into_iter().map(features).collect()
    }

    /// Starts all the requests or none. One that is running just as given is left alone. Another of the
    /// same name is edited if `edit` is set. True if any was new.
    pub fn submit(self: &Arc<Self>, requests: &[Request], edit: bool) -> Result<bool, Denied> {
        let _changing = self.changing.lock().expect("no change panics");
        let mut started = Vec::new();
        let outcome = requests.iter().try_for_each(|request| {
            let running = self.core().node.request(&request.name).cloned();
            match running {
                Some(running) if *running == *request => return Ok(()),
                Some(_) if !edit => return Err(Denied::Taken(request.name.clone())),
                _ => self.install(request)?,
            }
            started.extend(running.is_none().then_some(&request.name));
            Ok(())
        });
        if outcome.is_err() {
            started.iter().rev().for_each(|name| _ = self.stop(name));
        }
        self.reconfigured.notify_one();
        outcome.map(|()| !started.is_empty())
    }

    fn install(self: &Arc<Self>, request: &Request) -> Result<(), Denied> {
        let selected = self.select(request.sparql_selections())?;
        let mut draft = self.drive(|core, _| {
            selected
                .into_iter()
                .for_each(|(variable, text, features)| core.node.handle_selection(variable, text, features));
            core.node.draft(request.clone())
        });
        draft.search(&Options::default());
        self.drive(|core, now| match core.node.install(now, draft) {
            Ok(()) => {
                core.histories.entry(request.name.clone()).or_default();
                Ok(())
            }
            Err(Rejected::Refused(refusal)) => Err(Denied::NoPlan(refusal)),
            Err(Rejected::Outdated) => unreachable!("nothing else changes services or requests meanwhile"),
        })
    }

    /// False if there is no such request.
    pub(crate) fn delete(self: &Arc<Self>, name: &str) -> Result<bool, Unstored> {
        let _changing = self.changing.lock().expect("no change panics");
        let existed = self.stop(name);
        self.reconfigured.notify_one();
        // Wakes the live feeds, so that those of this request end.
        self.news.send_modify(|_| ());
        Ok(existed)
    }

    fn stop(self: &Arc<Self>, name: &str) -> bool {
        self.drive(|core, now| {
            core.histories.remove(name);
            core.streams.remove(&Stream::Matches(name.into()));
            core.streams.remove(&Stream::Alarms(name.into()));
            core.node.delete(now, name)
        })
    }
}
