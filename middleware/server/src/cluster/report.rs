//! The heartbeats and reports that a process sends about itself.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::entry::GatewayId;
use super::pressure::Pressed;

/// What a worker is doing.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Report {
    /// The partitions that it is running.
    pub partitions: Vec<PartitionLoad>,
    /// The partitions whose readings it fetches.
    pub reads: Vec<u16>,
    /// Each with the number of its instances here.
    pub requests: Vec<(String, usize)>,
    /// Fetched since the process started.
    pub readings: u64,
    pub bytes: u64,
    /// The share of its capacity that it has used in the last second.
    pub busy: f64,
    /// How far it is behind the journal.
    pub lag_ms: u64,
    /// The input that it has more of than its requests let it defer or shed.
    pub pressed: Option<Pressed>,
    /// The partitions that an operator wants on the named node, or else spread over the workers.
    pub shed: Vec<(u16, Option<String>)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PartitionLoad {
    pub number: u16,
    pub instances: usize,
    /// This partition's part of the worker's `busy`.
    pub busy: f64,
    /// The other partitions that its instances read.
    pub reads: Vec<u16>,
}

/// None in a role that the process does not have, and otherwise whether it is ready.
type Readiness = Option<bool>;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Heartbeat {
    pub session: String,
    pub version: String,
    /// When it started, in milliseconds by its own clock. It only ranks the processes.
    pub since: i64,
    pub lease: Duration,
    pub gateway: Readiness,
    pub worker: Readiness,
    pub is_leaving: bool,
    /// Set in its last heartbeat, so that nobody waits for its leases to expire.
    pub has_left: bool,
    /// It has lately failed to read or write the lease table, so another should do that.
    pub is_hindered: bool,
    /// Of the newest lease table that it knows. Whoever has an older one reads it again.
    pub revision: u64,
    pub readings_per_second: f64,
    /// The report's age, once that is more than a lease: the heartbeats go on while the work is stuck.
    pub stalled_ms: u64,
    pub report: Report,
}

/// A session is its node's name, then a random suffix.
pub(super) fn name_of(session: &str) -> &str {
    session.rsplit_once('~').map_or(session, |(name, _)| name)
}

/// The random suffix of a session.
pub(super) fn gateway_id(session: &str) -> Option<GatewayId> {
    GatewayId::from_str_radix(session.rsplit_once('~')?.1, 16).ok()
}

pub(super) fn new_session(name: &str) -> String {
    format!("{name}~{:016x}", crate::random())
}

impl Report {
    /// Rounds the figures. JSON has no NaN, and an unreadable heartbeat would make the process look dead.
    pub(super) fn rounded(mut self) -> Self {
        let round = |share: &mut f64| {
            *share = if share.is_nan() { 0.0 } else { (share.clamp(0.0, 1.0) * 1e5).round() / 1e5 };
        };
        round(&mut self.busy);
        self.partitions.iter_mut().for_each(|partition| round(&mut partition.busy));
        self
    }
}

impl Heartbeat {
    pub fn name(&self) -> &str {
        name_of(&self.session)
    }

    pub fn lag_ms(&self) -> u64 {
        self.report.lag_ms.saturating_add(self.stalled_ms)
    }

    /// Encodes the heartbeat. To fit in `largest` bytes, it drops display-only data before data that placement uses.
    pub fn encode(mut self, largest: usize) -> Vec<u8> {
        loop {
            let bytes = serde_json::to_vec(&self).expect("it is plain data");
            let Report { requests, partitions, .. } = &mut self.report;
            let widest = partitions.iter().map(|partition| partition.reads.len()).max().unwrap_or(0);
            let links: usize = partitions.iter().map(|partition| partition.reads.len()).sum();
            if bytes.len() <= largest || (requests.is_empty() && links == 0) {
                return bytes;
            }
            // A link takes up to five bytes.
            if requests.is_empty() || links * 5 > largest / 2 {
                partitions.iter_mut().for_each(|partition| partition.reads.truncate(widest / 2));
            } else {
                requests.sort_by_key(|(_, instances)| Reverse(*instances));
                requests.truncate(requests.len() * 3 / 4);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_report_makes_a_heartbeat_that_fits_and_can_be_read() {
        let load = |number| PartitionLoad { number, instances: 1, busy: f64::NAN, reads: (0..256).collect() };
        let report = Report {
            partitions: (0..256).map(load).collect(),
            requests: (0..10_000).map(|number| (format!("request-{number}"), number)).collect(),
            busy: f64::INFINITY,
            ..Report::default()
        };
        let bytes = Heartbeat { report: report.rounded(), ..Heartbeat::default() }.encode(65_536);
        assert!(bytes.len() <= 65_536);
        let report = serde_json::from_slice::<Heartbeat>(&bytes).unwrap().report;
        assert_eq!((report.partitions.len(), report.busy, report.requests[0].1), (256, 1.0, 9_999));
    }
}
