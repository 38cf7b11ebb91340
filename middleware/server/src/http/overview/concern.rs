//! One thing that needs attention.

use std::cmp::Reverse;

use eventloom_model::{Name, Severity, Timestamp};
use serde::Serialize;
use utoipa::ToSchema;

use crate::wire::{Time, io_schemas};

pub(super) const MOST_OF_A_KIND: usize = 20;

/// The kinds of concern, most severe first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum ConcernKind {
    Broker,
    Storage,
    Unassigned,
    Blind,
    Degraded,
    Alarm,
    Outputs,
    Silent,
    Lagging,
    Source,
    Peer,
    Subscription,
    Refused,
    Overload,
    Acknowledged,
    Retention,
    Down,
    Faulty,
    UnknownDevice,
    SetAside,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Concern {
    pub kind: ConcernKind,
    /// The name of a request, a source, a peer, a subscription, a cluster, a node, a setting or an origin, or an id.
    pub subject: String,
    /// The instance that `detail` and `since` refer to.
    #[schema(required, value_type = Option<String>)]
    pub key: Option<Name>,
    /// A count that depends on the kind: instances in that state, alarms, services cut off, entries, readings, a
    /// service's users, or partitions.
    pub count: usize,
    pub detail: String,
    #[schema(required)]
    pub since: Option<Time>,
    /// For alarms: the highest among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = io_schemas::Severity, required = false)]
    pub severity: Option<&'static str>,
    /// For a service: the requests that are not `ok`, and could use it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub awaited_by: Vec<String>,
}

impl Concern {
    pub fn new(
        kind: ConcernKind,
        subject: &str,
        count: usize,
        detail: &str,
        since: Option<Timestamp>,
    ) -> Self {
        let (subject, detail, since) = (subject.to_owned(), detail.to_owned(), since.map(Time::from));
        Self { kind, subject, key: None, count, detail, since, severity: None, awaited_by: Vec::new() }
    }

    /// The sort key among concerns of one kind. The lowest is the most severe.
    pub fn rank(&self) -> impl Ord + use<> {
        (Reverse(self.severity.and_then(Severity::named)), self.awaited_by.is_empty())
    }
}
