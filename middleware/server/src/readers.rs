//! Finding the requests and subscriptions that a change to a stream would break.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use eventloom_model::{Delta, Descriptions, Name, Request, local_name};
use eventloom_planner::{Reader, Schema, Schemas};
use eventloom_runtime::Node;
use serde::Deserialize;

use crate::Stream;
use crate::caller::Caller;
use crate::delivery::{Filter, SUBSCRIPTIONS, Subscription};
use crate::worker::Driver;

/// A reader that would stop working, or go on with values of another meaning.
#[derive(Debug)]
pub struct BrokenReader {
    is_subscription: bool,
    name: Name,
    why: String,
}

/// The stored subscriptions. They and a node's requests are all the persistent readers.
pub(crate) struct Readers(Vec<Subscriber>);

struct Subscriber {
    name: Name,
    stream: Stream,
    filter: Option<Filter>,
}

impl BrokenReader {
    pub(crate) fn name(&self) -> &Name {
        &self.name
    }

    pub(crate) fn is_subscription(&self) -> bool {
        self.is_subscription
    }

    pub(crate) fn is_visible_to(&self, caller: &Caller) -> bool {
        if self.is_subscription { !caller.is_limited() } else { caller.may_use_request(&self.name) }
    }

    /// Describes all the readers in one clause. The list may be empty, if the caller may see none of them.
    pub(crate) fn listed(readers: &[Self]) -> String {
        const MOST_LISTED: usize = 10;
        let mut names: Vec<_> = readers.iter().take(MOST_LISTED).map(Self::to_string).collect();
        names.extend(
            (readers.len() > MOST_LISTED).then(|| format!("and {} more", readers.len() - MOST_LISTED)),
        );
        if names.is_empty() { "a reader that the token does not cover".into() } else { names.join("; ") }
    }

    fn request(request: &Request, why: String) -> Self {
        Self { is_subscription: false, name: request.name.clone(), why }
    }
}

impl fmt::Display for BrokenReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_subscription { "subscription" } else { "request" };
        write!(f, "the {kind} \"{}\": {}", self.name, self.why)
    }
}

/// The schemas as they would be once these requests have been started or edited.
pub(crate) fn schemas_with<'a>(node: &'a Node, changed: &[&'a Request]) -> Schemas<'a> {
    let changed: BTreeMap<&str, &Request> =
        changed.iter().map(|request| (&*request.name, *request)).collect();
    Schemas::new(node.catalog(), move |name| {
        changed.get(name).copied().or_else(|| node.request(name).map(Arc::as_ref))
    })
}

impl Readers {
    /// Loads the stored subscriptions. Reads the disk, so the core must not be locked.
    pub fn load(driver: &Driver) -> Self {
        let subscriber = |(name, stored): (String, serde_json::Value)| {
            let Subscription { stream, filter, .. } =
                Subscription::deserialize(&stored["subscription"]).ok()?;
            let filter = filter.and_then(|text| Filter::parse(stream.clone(), &text).ok());
            Some(Subscriber { name: name.into(), stream, filter })
        };
        Self(driver.kept(SUBSCRIPTIONS).into_iter().filter_map(subscriber).collect())
    }

    /// The readers that would break if these requests were started or edited together.
    pub fn broken_by_requests(&self, node: &Node, changed: &[&Request]) -> Vec<BrokenReader> {
        let (old, new) = (node.status().schemas(), schemas_with(node, changed));
        let names: BTreeSet<&str> = changed.iter().map(|request| &*request.name).collect();
        let is_read =
            |reader: &Arc<Request>| Reader::new(reader).reads_request(&old, |name| names.contains(name));
        // If an edited request is read, a new unit may reach further streams through its readers.
        let spreads = names.iter().any(|name| old.request(name).is_some()) && node.requests().any(is_read);
        let mut broken = Vec::new();
        for reader in spreads.then(|| node.requests()).into_iter().flatten() {
            // A reader whose patterns are edited in the same call was written for the new streams.
            if new.request(&reader.name).is_some_and(|new| new.patterns().eq(reader.patterns())) {
                let why = Reader::new(reader).conflict_with_requests(&old, &new);
                broken.extend(why.map(|why| BrokenReader::request(reader, why)));
            }
        }
        broken.extend(self.broken(&old, &new, |stream| match stream {
            Stream::Matches(name) | Stream::Alarms(name) => spreads || names.contains(&**name),
            _ => false,
        }));
        broken
    }

    /// The readers that would break if the services with these ids were added or replaced. `all` returns what would
    /// then be registered.
    pub fn broken_by_services(
        &self,
        driver: &Driver,
        written: &[Name],
        delta: &Delta,
        all: impl FnOnce() -> Arc<Descriptions>,
    ) -> Vec<BrokenReader> {
        let names: BTreeSet<&str> = written.iter().map(|id| local_name(id)).collect();
        let is_written =
            |stream: &Stream| matches!(stream, Stream::Readings(id) if names.contains(local_name(id)));
        let mut requests = driver.requests();
        requests.retain(|one| Reader::new(one).may_read_service(&names));
        if requests.is_empty() && !self.0.iter().any(|one| one.filter.is_some() && is_written(&one.stream)) {
            return Vec::new();
        }
        let is_kept = |change| driver.core().node().status().schemas().is_kept_by(change);
        if matches!(delta, Delta::Partial(patch) if patch.services.iter().all(is_kept)) {
            return Vec::new();
        }
        // Only the units and the selections are copied while the core is held.
        let empty = driver.core().node().catalog().with_descriptions(&Descriptions::default());
        let (catalog, core) = (empty.with_descriptions(&all()), driver.core());
        let node = core.node();
        let (old, new) =
            (node.status().schemas(), Schemas::new(&catalog, |name| node.request(name).map(Arc::as_ref)));
        let broken = requests.iter().filter_map(|request| {
            Some(BrokenReader::request(request, Reader::new(request).conflict_with_services(&old, &new)?))
        });
        broken.chain(self.broken(&old, &new, is_written)).collect()
    }

    fn broken(
        &self,
        old: &Schemas,
        new: &Schemas,
        may_change: impl Fn(&Stream) -> bool,
    ) -> Vec<BrokenReader> {
        let broken = self.0.iter().filter(|one| may_change(&one.stream)).filter_map(|one| {
            Some(BrokenReader { is_subscription: true, name: one.name.clone(), why: one.conflict(old, new)? })
        });
        broken.collect()
    }
}

impl Subscriber {
    fn conflict(&self, old: &Schemas, new: &Schemas) -> Option<String> {
        let stream = &self.stream;
        if let Stream::Alarms(name) = stream
            && new.request(name)?.clear.is_none()
            && old.request(name).is_none_or(|old| old.clear.is_some())
        {
            return Some(format!("it reads {stream}, which needs a `clear` clause"));
        }
        let filter = self.filter.as_ref()?;
        let (old, new) = (self.schema(old), self.schema(new)?);
        for field in filter.fields() {
            let change = match field.strip_prefix("values.") {
                Some(value) => new.change_of(value, old.as_ref()),
                None if &**field == "key" => key_change(filter, old.as_ref(), &new),
                None => None,
            };
            if let Some(change) = change {
                return Some(format!("its filter reads `{field}` of {stream}, which {change}"));
            }
        }
        None
    }

    fn schema(&self, schemas: &Schemas) -> Option<Schema> {
        match &self.stream {
            Stream::Readings(id) => schemas.of_service(id),
            Stream::Matches(name) | Stream::Alarms(name) => schemas.of_request(name),
            Stream::AllAlarms | Stream::Health | Stream::Notices => None,
        }
    }
}

fn key_change(filter: &Filter, old: Option<&Schema>, new: &Schema) -> Option<String> {
    let before = old?.keys()?;
    let Some(after) = new.keys() else { return Some("would be gone".into()) };
    let lost = filter.wanted_keys().into_iter().find(|key| before.contains(*key) && !after.contains(*key))?;
    Some(format!("would no longer be \"{lost}\""))
}
