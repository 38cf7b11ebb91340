//! The stored documents. Times are milliseconds since 1970.
//!
//! Every name here is part of that format. To change one, raise the folder's format.

mod comparison;
mod instance;
mod source;

use std::io;

use eventloom_model::{BadInput, Name, Request, ServiceId};
use eventloom_runtime::Node;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use instance::{Stamp, StoredInstance};
pub(super) use instance::{StoredQuality, StoredTurn, quality, quality_of};
pub(crate) use source::{StoredMode, StoredSource, StoredUpdate};

/// The registry's own records.
pub(crate) const REGISTRY: &str = "registry";
/// [`StoredRequest`], by name.
pub(crate) const REQUESTS: &str = "requests";
/// [`StoredInstance`] with its [`Stamp`] on a second line, by [`instance_key`].
pub(crate) const INSTANCES: &str = "instances";
/// [`StoredSource`], by [`source_key`]. In a cluster, a second line has the journal's position at which it was taken.
/// That of a removed service is keyed by [`removed_log_key`].
pub(crate) const SOURCES: &str = "sources";
/// The prefix of a removed log's key.
const REMOVED_LOGS: &str = "\nremains ";
/// A unit's code, by the JSON array of property and feature.
pub(crate) const UNITS: &str = "units";
/// The former [`Layout`](super::Layout)s of a service, oldest first, by its id.
pub(crate) const LAYOUTS: &str = "layouts";
/// Alarms, by id.
pub(crate) const ALARMS: &str = "alarms";
/// The active alarms about the server's own health, by id.
pub(crate) const HEALTH_ALARMS: &str = "health_alarms";
/// The stream of health alarms that have cleared.
pub(crate) const CLEARED_HEALTH_ALARMS: &str = "cleared health alarms";
/// Silences, by id.
pub(crate) const SILENCES: &str = "silences";
/// Deferred readings, by ticket.
pub(crate) const BACKLOG: &str = "backlog";
/// The operators' escalations, by id.
pub(crate) const ESCALATIONS: &str = "escalations";
/// In [`SERVER`]: the highest id that an escalation has had.
pub(crate) const LAST_ESCALATION: &str = "last escalation";
/// The parts of a large write, until they are in their places.
pub(crate) const STAGED: &str = "staged";
pub(crate) const SERVER: &str = "server";
/// In [`SERVER`]: a time at which it was still running.
pub(crate) const ALIVE: &str = "alive";
/// In [`SERVER`]: the time that retention goes by.
pub(crate) const RETENTION_CLOCK: &str = "retention clock";
/// In [`SERVER`]: present while its outputs are off.
pub(crate) const OUTPUTS_OFF: &str = "outputs off";

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredRequest {
    pub text: String,
    pub seniority: u32,
    /// In a cluster, the feature that places it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub anchor: Option<Name>,
}

/// The name of the stream of a request's plan changes. It is not a [`Stream`](crate::Stream), since the notices have
/// them too.
pub(crate) fn plans_stream(request: &str) -> String {
    format!("plans/{request}")
}

/// The name of the stream of a request's cleared alarms that the node no longer keeps.
pub(crate) fn cleared_stream(request: &str) -> String {
    format!("cleared/{request}")
}

/// The key of a source's checkpoint. In a cluster it names the partition too. A service that is given another feature
/// has two workers for a time.
pub(crate) fn source_key(node: &Node, id: ServiceId) -> String {
    let name = &node.catalog().entry(id).id;
    node.assignment().map_or_else(|| name.to_string(), |_| format!("{name}\n{}", node.partition(id)))
}

/// The key of a removed service's log. In a cluster, each partition whose instances need the log has its own copy, and
/// deletes that by itself.
pub(crate) fn removed_log_key(mark: u64, partition: Option<u16>) -> String {
    partition.map_or_else(
        || format!("{REMOVED_LOGS}{mark}"),
        |partition| format!("{REMOVED_LOGS}{mark}\n{partition}"),
    )
}

/// The reverse of [`removed_log_key`]. None for any other key.
pub(crate) fn split_removed_log_key(key: &str) -> Option<(u64, Option<u16>)> {
    let mut parts = key.strip_prefix(REMOVED_LOGS)?.split('\n');
    Some((parts.next()?.parse().ok()?, parts.next().and_then(|partition| partition.parse().ok())))
}

/// The key of an instance's checkpoint. No request's name holds a line break.
pub(crate) fn instance_key(request: &str, key: &Option<Name>) -> String {
    key.as_ref().map_or_else(|| request.to_owned(), |key| format!("{request}\n{key}"))
}

pub(crate) fn split_instance_key(address: &str) -> (Name, Option<Name>) {
    address
        .split_once('\n')
        .map_or((address.into(), None), |(request, key)| (request.into(), Some(key.into())))
}

pub(crate) fn damaged(key: &str, why: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the record of \"{key}\" cannot be read: {why}"))
}

pub(crate) fn parse<T: DeserializeOwned>(key: &str, text: &str) -> io::Result<T> {
    serde_json::from_str(text).map_err(|error| damaged(key, error))
}

/// A request's stored text. Refuses a request that could not be read back, as one from RDF might be.
pub(crate) fn request_text(request: &Request) -> Result<String, BadInput> {
    let text = request.to_string();
    eventloom_language::parse_requests(&text).map(|_| text).map_err(|error| {
        let cause = format!("\"{}\" cannot be stored in the request language: {}", request.name, error.cause);
        BadInput::new(cause, error.remedy)
    })
}

pub(crate) fn text(document: &impl Serialize) -> String {
    serde_json::to_string(document).expect("a stored document is plain data")
}
