//! A site in files: applying a folder of services, requests, mappings, sources and subscriptions, and writing one.
//!
//! Everything is first validated on copies. The folder is then stored, so that a restart can finish an apply that a
//! crash interrupted. Additions and edits are rolled back if any of them is still refused. Removals come last, since
//! they lose data.

mod files;
mod plan;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use eventloom_model::{BadInput, Request};
use eventloom_semantic::{Reader, Written};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::delivery::{Outbox, Subscription};
use crate::durability::stored::{self, SERVER};
use crate::inputs::Definition;
use crate::parts::Parts;
use crate::peers::prefix_of_imports;
use crate::{Config, Denied, lock};
use files::{Contents, request_path};
use plan::{Change, Kind, Plan, forms};

pub(crate) use files::Files;
pub use files::{FOLDERS, readers_last, table_of_template};

/// Its one document is the [`Intent`] that is being carried out.
const INTENTS: &str = "site";
const INTENT: &str = "applying";
/// In [`SERVER`]: a digest of the service files that were last applied, if any of them was RDF.
const APPLIED_RDF: &str = "applied rdf";

#[derive(Serialize, Deserialize)]
struct Intent {
    files: Files,
    prune: bool,
}

#[derive(Serialize, ToSchema)]
#[schema(as = SiteReport)]
pub(crate) struct Applied {
    changes: Vec<Change>,
    /// How many definitions in the files already match the server.
    unchanged: usize,
    dry_run: bool,
    warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = SiteDump)]
pub(crate) struct Dump {
    /// Each text by its path.
    pub files: BTreeMap<String, String>,
    warnings: Vec<String>,
}

/// Applies and dumps sites. Its methods block.
pub(crate) struct Site {
    parts: Parts,
    outbox: Arc<Outbox>,
    config: Arc<Config>,
    applying: Mutex<()>,
}

/// The previous state, for rolling back an apply.
struct Earlier {
    registry: Reader,
    requests: Vec<Arc<Request>>,
}

impl Site {
    pub fn new(parts: &Parts, outbox: Arc<Outbox>, config: Arc<Config>) -> Arc<Self> {
        Arc::new(Self { parts: parts.clone(), outbox, config, applying: Mutex::default() })
    }

    /// Updates the server to match the files. With `prune`, it also removes whatever is not in them.
    pub fn apply(&self, files: Files, prune: bool, dry_run: bool) -> Result<Applied, Denied> {
        let _applying = lock(&self.applying);
        if files.is_empty() {
            return Err(BadInput::new(
                "the site has no files",
                format!("put them in the folders {}", FOLDERS.join(", ")),
            )
            .into());
        }
        let intent = Intent { files, prune };
        let plan = Plan::make(self, Contents::read(&intent.files)?, prune)?;
        if !dry_run && !plan.changes.is_empty() {
            self.parts.driver.put(INTENTS, [(INTENT.to_owned(), Some(stored::text(&intent)))])?;
            self.carry_out(&plan)?;
        }
        Ok(Applied { changes: plan.changes, unchanged: plan.unchanged, dry_run, warnings: plan.warnings })
    }

    /// Finishes the apply that was under way when the server last stopped, if one was.
    pub fn resume(&self) {
        let (_applying, driver) = (lock(&self.applying), &self.parts.driver);
        let Some(Ok(Intent { files, prune })) =
            driver.kept(INTENTS).remove(INTENT).map(serde_json::from_value)
        else {
            return;
        };
        let plan = Contents::read(&files)
            .map_err(Denied::from)
            .and_then(|contents| Plan::make(self, contents, prune));
        let detail = match plan.and_then(|plan| self.carry_out(&plan)) {
            Ok(()) => "an interrupted apply has been completed".to_owned(),
            Err(error) => {
                _ = driver.keep(INTENTS, INTENT, None);
                format!(
                    "an apply was interrupted and cannot be completed, so apply the folder again: {error}"
                )
            }
        };
        driver.announce("site", "server", &detail);
    }

    fn carry_out(&self, plan: &Plan) -> Result<(), Denied> {
        let driver = &self.parts.driver;
        let earlier = Earlier { registry: self.parts.registry.reader(), requests: driver.requests() };
        let added = self.add_and_edit(plan);
        let outcome = match &added {
            Ok(()) => self.remove(plan),
            Err(_) => self.undo(plan, &earlier),
        };
        driver.drive(|core, _| {
            core.keep(INTENTS, INTENT, None);
            if added.is_ok() && plan.rdf_digest.is_some() {
                core.keep_text(SERVER, APPLIED_RDF, plan.rdf_digest.clone());
            }
        });
        if let Err(error) = &outcome {
            driver.announce(
                "site",
                "server",
                &format!("an apply was only partly completed, so apply the folder again: {error}"),
            );
        }
        added.and(outcome).and(Ok(driver.flush()?))
    }

    fn add_and_edit(&self, plan: &Plan) -> Result<(), Denied> {
        let (Parts { control, streams, .. }, subscriptions) = (&self.parts, &plan.contents.subscriptions);
        // Now, so that a new subscription gets the alarms that its new requests raise at once.
        let present = self.outbox.definitions();
        let start = |name: &String| {
            let stream = &subscriptions[name].1.stream;
            present
                .get(name)
                .is_none_or(|old| old.stream != *stream)
                .then(|| streams.latest(stream).unwrap_or(0))
        };
        let starts: Vec<_> = plan.of(Kind::Subscription, false).map(|change| start(&change.name)).collect();
        if plan.of(Kind::Service, false).chain(plan.of(Kind::Rdf, false)).next().is_some() {
            control.write_with(|draft| plan.write_services(draft), |broken| plan.judge(broken))?;
        }
        control.submit_with(&plan.changed_requests(), true, |broken| plan.judge(broken))?;
        plan.of(Kind::Mapping, false)
            .chain(plan.of(Kind::Source, false))
            .try_for_each(|change| self.set(change, &change.after, None))?;
        plan.of(Kind::Subscription, false)
            .zip(starts)
            .try_for_each(|(change, start)| self.set(change, &change.after, start))
    }

    /// Sets the definition of a mapping, a source or a subscription, or removes it if the value is null.
    fn set(
        &self,
        Change { kind, name, .. }: &Change,
        form: &Value,
        start: Option<u64>,
    ) -> Result<(), Denied> {
        let inputs = &self.parts.inputs;
        match (kind, form) {
            (Kind::Mapping, Value::Null) => inputs.delete_mapping(name),
            (Kind::Mapping, _) => inputs.put_mapping(name, form.clone()),
            (Kind::Source, Value::Null) => inputs.delete_source(name),
            (Kind::Source, _) => inputs.put_source(name, Definition::from_json(form.clone())?, &self.config),
            (_, Value::Null) => Ok(self.outbox.delete(name)?),
            _ => self.outbox.put(name, Subscription::from_json(form.clone())?, start),
        }
        .map(drop)
    }

    /// Removes requests, each before those whose matches it reads.
    fn remove_requests<'a>(&self, changes: impl Iterator<Item = &'a Change>) -> Result<(), Denied> {
        let mut names: Vec<_> = changes.map(|change| &change.name).collect();
        names.sort_by_cached_key(|name| std::cmp::Reverse(self.parts.driver.core().node().seniority(name)));
        names
            .into_iter()
            .try_for_each(|name| self.parts.control.delete(name).map(|_| self.outbox.rewind(name)))
    }

    fn remove(&self, plan: &Plan) -> Result<(), Denied> {
        let mut connections = [Kind::Subscription, Kind::Source, Kind::Mapping]
            .into_iter()
            .flat_map(|kind| plan.of(kind, true));
        connections.try_for_each(|change| self.set(change, &Value::Null, None))?;
        self.remove_requests(plan.of(Kind::Request, true))?;
        let gone: BTreeSet<&str> = plan.of(Kind::Service, true).map(|change| &*change.name).collect();
        let remove_all = |draft: &eventloom_semantic::Registry| {
            let mut all = Written::default();
            // Remove complex services before their parts.
            for service in draft.descriptions().services.iter().rev().filter(|one| gone.contains(&*one.id)) {
                let written = draft.remove(&service.id)?.unwrap_or_default();
                all.services.extend(written.services);
                all.removed.extend(written.removed);
            }
            all.services.retain(|id| !gone.contains(&**id));
            Ok(all)
        };
        if gone.is_empty() { Ok(()) } else { self.parts.control.write_with(remove_all, |_| Ok(())).map(drop) }
    }

    /// Rolls back what [`Self::add_and_edit`] has changed, however far it got.
    fn undo(&self, plan: &Plan, earlier: &Earlier) -> Result<(), Denied> {
        let (control, edits) =
            (&self.parts.control, |kind| plan.of(kind, false).filter(|change| !change.before.is_null()));
        let additions = |kind| plan.of(kind, false).filter(|change| change.before.is_null());
        additions(Kind::Subscription)
            .chain(additions(Kind::Source))
            .try_for_each(|change| self.set(change, &Value::Null, None))?;
        control.write_with(|draft| draft.revert(&earlier.registry), |_| Ok(()))?;
        let formers = earlier
            .requests
            .iter()
            .filter(|request| edits(Kind::Request).any(|change| *change.name == *request.name));
        control
            .submit_with(&Vec::from_iter(formers.map(|request| Request::clone(request))), true, |_| Ok(()))?;
        self.remove_requests(additions(Kind::Request))?;
        let mut rest = edits(Kind::Mapping)
            .chain(edits(Kind::Source))
            .chain(edits(Kind::Subscription))
            .chain(additions(Kind::Mapping));
        rest.try_for_each(|change| self.set(change, &change.before, None))
    }

    /// Returns a predicate for the services that no file is meant to describe: a peer's, and those that one of these
    /// sources has registered.
    fn spared_services(&self, is_source: impl Fn(&str) -> bool) -> impl Fn(&str) -> bool {
        let devices = self.parts.inputs.devices().registered_by(is_source);
        let prefixes: Vec<_> =
            self.parts.peers.all().iter().map(|peer| prefix_of_imports(&peer.name)).collect();
        move |id| devices.contains(id) || prefixes.iter().any(|prefix| id.starts_with(prefix))
    }

    /// Returns the files that would recreate this server's definitions on a new one.
    pub fn dump(&self) -> Result<Dump, BadInput> {
        let (_applying, Parts { registry, inputs, driver, .. }) = (lock(&self.applying), &self.parts);
        let (mut files, mut warnings, reader) = (Files::new(), Vec::new(), registry.reader());
        if reader.is_plain() {
            let (descriptions, is_imported) = (registry.descriptions(), self.spared_services(|_| false));
            let mut forms = forms(&descriptions);
            let own = descriptions.services.iter().filter(|service| !is_imported(&service.id));
            let lines: Vec<_> =
                own.filter_map(|service| Some(format!("  {}", forms.remove(&*service.id)?))).collect();
            files.extend(
                (!lines.is_empty())
                    .then(|| ("services/services.json".into(), format!("[\n{}\n]\n", lines.join(",\n")))),
            );
        } else {
            let answer = reader.dataset(Some("application/trig"));
            let answer = answer.map_err(|error| {
                BadInput::new(format!("the registry cannot be written as TriG: {error}"), "take a backup")
            })?;
            files.insert("services/registry.trig".into(), String::from_utf8_lossy(&answer.body).into_owned());
        }
        for request in driver.requests() {
            files.insert(request_path(&request, &files), format!("{request}\n"));
        }
        let mut add = |folder: &str, name: &str, json: Value| {
            files.insert(format!("{folder}/{name}.json"), format!("{json:#}\n"))
        };
        inputs.mappings().into_iter().for_each(|(name, json)| _ = add("mappings", &name, json));
        inputs.definitions().iter().for_each(|(name, source)| _ = add("sources", name, json!(source)));
        for (name, subscription) in self.outbox.definitions() {
            add("subscriptions", &name, json!(subscription));
            warnings.extend(subscription.shows_a_credential().then(|| {
                format!(r#"subscriptions/{name}.json holds a credential; before you share the folder, replace it with {{"secret": "NAME"}}"#)
            }));
        }
        Ok(Dump { files, warnings })
    }
}
