//! Back-pressure: which readings the workers want refused, and telling them of those that were.
//!
//! A refusal goes into the journal where the readings would have gone. So a worker waits for them as a single server
//! does, however far behind it is, and only the instances that could see an absence there are held back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use eventloom_model::{Name, Reading, ServiceId};
use eventloom_runtime::Node;
use serde::{Deserialize, Serialize};

use super::report::Heartbeat;
use super::{Order, Roster};

/// While a worker is further behind than this, the gateways refuse the readings that it would have to read.
const LONGEST_LAG: Duration = Duration::from_secs(10);
/// This many names fit in a heartbeat with ease.
const MOST_NAMED: usize = 200;
pub(super) const PAUSE: Duration = Duration::from_secs(1);

/// What a worker wants refused, among the readings of the partitions that it reads.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Pressed {
    Streams(BTreeSet<Name>),
    /// Everything that these requests read, if the streams are too many to name.
    Requests(BTreeSet<Name>),
    Everything,
}

/// The workers that want something refused, each with the partitions that it reads.
pub(super) struct Pressure(Vec<(Pressed, Vec<u16>)>);

impl Pressed {
    pub(super) fn of(node: &mut Node) -> Option<Self> {
        let streams = node.overload().pressed_streams();
        if streams.len() <= MOST_NAMED {
            let names = streams.iter().map(|id| node.catalog().entry(*id).id.clone());
            return (!streams.is_empty()).then(|| Self::Streams(names.collect()));
        }
        let requests: BTreeSet<&str> = streams.iter().flat_map(|id| node.status().users(*id)).collect();
        Some(match requests.len() {
            ..=MOST_NAMED => Self::Requests(requests.into_iter().map(Name::from).collect()),
            _ => Self::Everything,
        })
    }

    /// What a heartbeat asks to have refused. Lag is no reason if the worker runs nothing.
    pub(super) fn by(Heartbeat { report, .. }: &Heartbeat) -> Option<(Self, Vec<u16>)> {
        let is_behind = Duration::from_millis(report.lag_ms) > LONGEST_LAG;
        let pressed = if is_behind { Self::Everything } else { report.pressed.clone()? };
        Some((pressed, report.reads.clone()))
    }
}

impl Pressure {
    pub fn among(roster: &Roster) -> Self {
        Self(roster.gather(Pressed::by))
    }

    fn is_on(&self, node: &Node, id: ServiceId) -> bool {
        self.0.iter().filter(|(_, reads)| reads.contains(&node.partition(id))).any(|(pressed, _)| {
            match pressed {
                Pressed::Streams(names) => names.contains(&node.catalog().entry(id).id),
                Pressed::Requests(names) => node.status().users(id).any(|name| names.contains(name)),
                Pressed::Everything => true,
            }
        })
    }

    /// The services whose rows are refused: none, or all but those that a critical request needs.
    pub fn refuses<T>(
        &self,
        node: &Node,
        rows: &[(ServiceId, Reading, T)],
        cannot_wait: bool,
    ) -> BTreeSet<ServiceId> {
        let has_orders = node.accounts().escalations().next().is_some();
        if !has_orders && self.0.is_empty() {
            return BTreeSet::new();
        }
        let mut services: BTreeSet<_> = rows.iter().map(|row| row.0).collect();
        let any = |holds: &dyn Fn(ServiceId) -> bool| services.iter().any(|id| holds(*id));
        let is_refused = (has_orders && any(&|id| node.accounts().is_barred(id)))
            || (!cannot_wait && any(&|id| self.is_on(node, id)) && !any(&|id| node.accounts().is_vital(id)));
        services
            .retain(|id| is_refused && (!node.accounts().is_vital(*id) || node.accounts().is_barred(*id)));
        services
    }
}

/// The order that records the refusal of these rows, which are in time order.
pub(super) fn refusal<T>(node: &Node, rows: &[(ServiceId, Reading, T)]) -> Order {
    let oldest: BTreeMap<_, _> = rows.iter().rev().map(|row| (row.0, Some(row.1.time.0))).collect();
    refusal_from(node, oldest.into_iter())
}

pub(super) fn refusal_from(node: &Node, oldest: impl Iterator<Item = (ServiceId, Option<i64>)>) -> Order {
    let services = oldest.map(|(id, time)| (node.catalog().entry(id).id.clone(), time)).collect();
    Order::Refused { services, pause: PAUSE.as_millis() as i64 }
}
