//! What applying a folder would change, and whether that would be accepted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use eventloom_connectors::{Mapping, service_to_json};
use eventloom_model::{BadInput, Descriptions, Name, Request, Timestamp, fingerprint};
use eventloom_runtime::{Node, State, request_warnings};
use eventloom_semantic::{Continuous, Registry, Written};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::files::Contents;
use super::{APPLIED_RDF, Site};
use crate::control::{Selected, require_none};
use crate::durability::stored::SERVER;
use crate::inputs::built_in_mapping;
use crate::readers::Readers;
use crate::views::Streams;
use crate::{BrokenReader, Denied};

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = SiteKind)]
pub(crate) enum Kind {
    Service,
    /// The triples of the RDF files that describe no service, or are no part of one.
    Rdf,
    Request,
    Mapping,
    Source,
    Subscription,
}

/// One item that is added, edited or removed. A request is shown as its text, and anything else as JSON.
#[derive(Serialize, ToSchema)]
#[schema(as = SiteChange)]
pub(crate) struct Change {
    pub(super) kind: Kind,
    pub(super) name: String,
    /// The definition before the change. Null if it is added.
    pub(super) before: Value,
    /// The definition after the change. Null if it is removed.
    pub(super) after: Value,
}

pub(super) struct Plan<'a> {
    pub contents: Contents<'a>,
    pub changes: Vec<Change>,
    pub unchanged: usize,
    pub warnings: Vec<String>,
    /// The features whose class, place or other names are not those that the files give.
    stale_features: Vec<Name>,
    /// A digest of the service files, if any is RDF.
    pub rdf_digest: Option<String>,
}

pub(super) fn forms(descriptions: &Descriptions) -> BTreeMap<String, Value> {
    let services = descriptions.services.iter();
    services
        .map(|service| (service.id.to_string(), service_to_json(service, &descriptions.vocabulary)))
        .collect()
}

fn as_json<T: Serialize>(all: impl IntoIterator<Item = (String, T)>) -> BTreeMap<String, Value> {
    all.into_iter().map(|(name, one)| (name, json!(one))).collect()
}

fn of_files<T: Serialize>(all: &BTreeMap<String, (&str, T)>) -> BTreeMap<String, Value> {
    as_json(all.iter().map(|(name, (_, one))| (name.clone(), one)))
}

impl<'a> Plan<'a> {
    /// Computes the plan, without changing anything.
    pub fn make(site: &Site, mut contents: Contents<'a>, prune: bool) -> Result<Self, Denied> {
        let (warnings, text) = (std::mem::take(&mut contents.warnings), format!("{:?}", contents.services.0));
        let rdf_digest =
            contents.services.has_rdf().then(|| format!("{:032x}", fingerprint(text.as_bytes())));
        let mut plan = Self {
            contents,
            changes: Vec::new(),
            unchanged: 0,
            warnings,
            stale_features: Vec::new(),
            rdf_digest,
        };
        let (draft, broken) = plan.compare_services(site, prune)?;
        let (parts, texts) =
            (&site.parts, |request: &Request| (request.name.to_string(), request.to_string()));
        let running = as_json(parts.driver.requests().iter().map(|request| texts(request)));
        plan.compare(
            Kind::Request,
            running,
            as_json(plan.contents.requests.iter().map(|(_, request)| texts(request))),
            prune,
        );
        plan.compare(Kind::Mapping, parts.inputs.mappings(), of_files(&plan.contents.mappings), prune);
        plan.compare(
            Kind::Source,
            as_json(parts.inputs.definitions()),
            of_files(&plan.contents.sources),
            prune,
        );
        plan.compare(
            Kind::Subscription,
            as_json(site.outbox.definitions()),
            of_files(&plan.contents.subscriptions),
            prune,
        );
        plan.judge(broken)?;
        plan.check_sources(site, prune)?;
        plan.check_readers(site, draft)?;
        Ok(plan)
    }

    fn compare(
        &mut self,
        kind: Kind,
        mut present: BTreeMap<String, Value>,
        wanted: BTreeMap<String, Value>,
        prune: bool,
    ) {
        for (name, after) in wanted {
            match present.remove(&name).unwrap_or_default() {
                before if before == after => self.unchanged += 1,
                before => self.changes.push(Change { kind, name, before, after }),
            }
        }
        let others = present.into_iter().filter(|_| prune);
        self.changes.extend(others.map(|(name, before)| Change { kind, name, before, after: Value::Null }));
    }

    /// The additions and edits of one kind or, with `removed`, its removals.
    pub fn of(&self, kind: Kind, removed: bool) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(move |change| change.kind == kind && change.after.is_null() == removed)
    }

    /// The requests that are added or edited.
    pub fn changed_requests(&self) -> Vec<Request> {
        let names: BTreeSet<&str> = self.of(Kind::Request, false).map(|change| &*change.name).collect();
        self.contents
            .requests
            .iter()
            .map(|(_, request)| request)
            .filter(|one| names.contains(&*one.name))
            .cloned()
            .collect()
    }

    /// Refuses a change that breaks a reader, unless that reader is itself edited or removed.
    pub fn judge(&self, mut broken: Vec<BrokenReader>) -> Result<(), Denied> {
        broken.retain(|reader| {
            let kind = if reader.is_subscription() { Kind::Subscription } else { Kind::Request };
            !self.changes.iter().any(|change| change.kind == kind && *change.name == **reader.name())
        });
        require_none(broken)
    }

    /// Adds and edits the services of the files.
    pub fn write_services(&self, registry: &Registry) -> Result<Written, BadInput> {
        let mut written = registry.forget_features(&self.stale_features)?;
        let mut more = self.contents.services.register(registry)?;
        let warnings = std::mem::take(&mut more.warnings);
        written.absorb(more, "");
        Ok(Written { warnings, ..written })
    }

    /// Returns the registry as it would be after the apply, and the readers that the edits would break.
    fn compare_services(
        &mut self,
        site: &Site,
        prune: bool,
    ) -> Result<(Registry, Vec<BrokenReader>), Denied> {
        let (driver, live, alone) = (&site.parts.driver, &site.parts.registry, Registry::new());
        self.warnings.extend(self.contents.services.register(&alone)?.warnings);
        let (own, present) = (alone.descriptions(), live.descriptions());
        let features =
            BTreeSet::from_iter(own.services.iter().flat_map(|one| one.observed()).map(|one| &one.feature));
        // The files may lack some of the RDF about a feature, unless they are RDF too.
        let is_whole = self.rdf_digest.is_some() || live.reader().is_plain();
        let differs = |name: &&Name| !own.vocabulary.agrees_on(&present.vocabulary, name);
        self.stale_features = features.into_iter().filter(|_| is_whole).filter(differs).cloned().collect();
        let (draft, revision) = (live.draft(), live.revision());
        let written = self.write_services(&draft)?;
        let broken = Readers::load(driver).broken_by_services(
            driver,
            &written.services,
            &draft.delta_since(&revision),
            || draft.descriptions(),
        );
        let (wanted, before) =
            (BTreeSet::from_iter(own.services.iter().map(|one| &*one.id)), forms(&present));
        if prune {
            let is_spared = site.spared_services(|source| self.contents.sources.contains_key(source));
            let gone =
                present.services.iter().rev().filter(|one| !wanted.contains(&*one.id) && !is_spared(&one.id));
            gone.into_iter().try_for_each(|service| draft.remove(&service.id).map(drop))?;
        }
        let (after, earlier) = (forms(&draft.descriptions()), self.unchanged);
        let untouched = after
            .iter()
            .filter(|(id, form)| !wanted.contains(id.as_str()) && before.get(*id) == Some(form))
            .count();
        self.compare(Kind::Service, before, after, true);
        self.unchanged = earlier.max(self.unchanged - untouched);
        let applied = driver.storage().document(SERVER, APPLIED_RDF).ok().flatten();
        if let Some(digest) = self.rdf_digest.as_ref().filter(|digest| applied.as_ref() != Some(digest)) {
            self.changes.push(Change {
                kind: Kind::Rdf,
                name: "services/".into(),
                before: json!(applied),
                after: json!(digest),
            });
        }
        Ok((draft, broken))
    }

    fn check_sources(&self, site: &Site, prune: bool) -> Result<(), BadInput> {
        let inputs = &site.parts.inputs;
        for (name, (path, _)) in &self.contents.mappings {
            crate::definitions::check_name(name, &inputs.mappings()).map_err(|error| error.in_file(path))?;
        }
        for (name, (path, definition)) in &self.contents.sources {
            let mapping = definition.mapping.as_ref().map(|name| match self.contents.mappings.get(name) {
                Some((_, json)) => Mapping::from_json(json).map(Arc::new),
                None if prune => built_in_mapping(name),
                None => inputs.mapping(name),
            });
            let checked = mapping
                .transpose()
                .and_then(|mapping| inputs.check_source(name, definition, mapping.as_deref(), &site.config));
            checked.map_err(|error| error.in_file(path))?;
        }
        Ok(())
    }

    /// Plans the requests on a node of their own, and checks the subscriptions against that.
    fn check_readers(&mut self, site: &Site, draft: Registry) -> Result<(), Denied> {
        let (driver, changed) = (&site.parts.driver, self.changed_requests());
        let is_same = |kind| self.changes.iter().all(|change| change.kind != kind);
        let mut trial = None;
        if !is_same(Kind::Service) || !is_same(Kind::Rdf) || !is_same(Kind::Request) {
            let broken = {
                let _changing = site.parts.control.lock();
                site.parts
                    .control
                    .broken_by(&Vec::from_iter(changed.iter().filter(|one| driver.has_request(&one.name))))?
            };
            self.judge(broken)?;
            let node = self.plan_requests(site, draft.into(), &changed)?;
            self.warnings
                .extend(changed.iter().flat_map(|request| request_warnings(request, node.catalog())));
            trial = Some(node);
        }
        for (name, (path, subscription)) in &self.contents.subscriptions {
            let fields = match &trial {
                Some(node) => Streams::fields_in(node, &subscription.stream),
                None => Streams::fields_in(driver.core().node(), &subscription.stream),
            };
            // A subscription that is already waiting for its stream to return may keep waiting.
            let is_idle = site.parts.streams.latest(&subscription.stream).is_none()
                && self.of(Kind::Subscription, false).all(|one| one.name != *name);
            if fields.is_some() || !is_idle {
                site.outbox.check(name, subscription, fields).map_err(|error| error.in_file(path))?;
            }
        }
        Ok(())
    }

    fn plan_requests(&self, site: &Site, draft: Arc<Registry>, changed: &[Request]) -> Result<Node, Denied> {
        let (driver, removed) =
            (&site.parts.driver, BTreeSet::from_iter(self.of(Kind::Request, true).map(|one| &*one.name)));
        let snapshot = driver.core().node().status().catalog_snapshot();
        let mut node = snapshot.replay(&draft.descriptions());
        node.set_evaluator(Arc::new(Continuous::new(draft.clone())));
        let mut running = driver.requests();
        running.retain(|request| !removed.contains(&*request.name));
        running.sort_by_cached_key(|request| driver.core().node().seniority(&request.name));
        let as_wanted =
            running.iter().map(|own| changed.iter().find(|one| one.name == own.name).unwrap_or(own));
        for request in as_wanted.chain(changed.iter().filter(|one| !driver.has_request(&one.name))) {
            let path = self
                .contents
                .requests
                .iter()
                .find(|(_, one)| one.name == request.name)
                .map_or("the server", |(path, _)| path);
            Selected::of(&draft, request.sparql_selections())
                .map_err(|error| error.in_file(path))?
                .hand_to(&mut node);
            node.check_quota(request).map_err(|error| error.in_file(path))?;
            // An unchanged request need not meet its bounds, as it may not meet them now. It must only not lose all its
            // plans.
            let stays = !changed.contains(request);
            let bounds = if stays { Vec::new() } else { request.bounds.clone() };
            let is_blind = || driver.states(&request.name).iter().all(|(_, state)| *state == State::Blind);
            if let Err(refusal) = node.submit(Timestamp::MIN, Request { bounds, ..request.unwritten() })
                && !(stays && is_blind())
            {
                return Err(Denied::NoPlan(refusal));
            }
        }
        Ok(node)
    }
}
