//! Tracks when each gateway could not accept readings, and which services that may have silenced.
//!
//! No I/O. [`probing`](super::probing) detects stalls, and a worker informs its node as its clock passes each one.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use eventloom_model::{Duration, ServiceId, Timestamp};
use eventloom_runtime::Node;

use super::entry::GatewayId;

/// A gateway that has not answered for this long is stalled.
const TOLERANCE: Duration = Duration(300);
/// After this long a stalled gateway's senders should have failed over, so further silence counts against them.
const LONGEST_STALL: Duration = Duration::seconds(60);
/// The same limit for a gateway that has lost its connection. It has probably ended, which its senders notice at once.
const FAILOVER: Duration = Duration::seconds(2);
/// After a stall, the wait for its readings is as long as the stall was, within these limits.
const LEAST_PATIENCE: Duration = Duration::seconds(1);
const MOST_PATIENCE: Duration = Duration::seconds(4);
/// Past stalls are kept for a worker that is behind, with a limit on the stalls per gateway and on the number of
/// gateways.
const MOST_STALLS: usize = 256;
const MOST_GATEWAYS: usize = 256;

/// Each gateway's stalls. Times are wall-clock times, like the journal's.
#[derive(Default)]
pub(super) struct Stalls(BTreeMap<GatewayId, History>);

struct History {
    /// When it last answered or, if it never has, since when it has been watched.
    answered: Timestamp,
    has_answered: bool,
    /// When, after that, the broker first said that it has no connection.
    disconnected: Option<Timestamp>,
    past: VecDeque<Range<Timestamp>>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Stall {
    pub gateway: GatewayId,
    /// How much longer its senders' readings are to be waited for.
    pub patience: Duration,
}

impl History {
    /// The stall that it is in if it does not answer again.
    fn open(&self) -> Range<Timestamp> {
        let longest = self.answered + LONGEST_STALL;
        let end = match self.disconnected {
            None => longest,
            Some(time) if self.has_answered => longest.min(time + FAILOVER),
            Some(_) => self.answered,
        };
        self.answered..end
    }
}

impl Stalls {
    /// Starts tracking a gateway, unless it is already tracked.
    pub fn watch(&mut self, gateway: GatewayId, now: Timestamp) {
        if self.0.contains_key(&gateway) {
            return;
        }
        if self.0.len() >= MOST_GATEWAYS
            && let Some((&oldest, _)) = self.0.iter().min_by_key(|(_, history)| history.answered)
        {
            self.0.remove(&oldest);
        }
        let history =
            History { answered: now, has_answered: false, disconnected: None, past: VecDeque::new() };
        self.0.insert(gateway, history);
    }

    /// The gateways whose answer, or whose end, would still make a difference.
    pub fn watched(&self, now: Timestamp) -> impl Iterator<Item = GatewayId> {
        self.0.iter().filter(move |(_, history)| now < history.open().end).map(|(gateway, _)| *gateway)
    }

    /// Records a gateway's answer. Returns the length of the stall that this ends, if any.
    pub fn note_answer(&mut self, gateway: GatewayId, now: Timestamp) -> Option<Duration> {
        let history = self.0.get_mut(&gateway)?;
        let stall = Some(now - history.answered).filter(|length| *length > TOLERANCE);
        if stall.is_some() {
            history.past.drain(..history.past.len().saturating_sub(MOST_STALLS - 1));
            history.past.push_back(history.answered..history.open().end.min(now));
        }
        (history.answered, history.has_answered, history.disconnected) = (now, true, None);
        stall
    }

    pub fn note_disconnected(&mut self, gateway: GatewayId, now: Timestamp) {
        if let Some(history) = self.0.get_mut(&gateway) {
            history.disconnected.get_or_insert(now);
        }
    }

    /// Whether some gateway is known to have been taking readings until about this time.
    pub fn is_any_answering(&self, time: Timestamp) -> bool {
        self.0.values().any(|history| history.has_answered && time - history.answered <= TOLERANCE)
    }

    /// The stalls that a clock meets as it moves from one time to another, at most one for each gateway.
    pub fn between(&self, from: Timestamp, to: Timestamp) -> Vec<Stall> {
        let stall = |(gateway, history): (&GatewayId, &History)| {
            let first = history.past.partition_point(|stall| stall.end <= from);
            let stalls = history.past.range(first..).cloned().chain([history.open()]);
            let lengths =
                stalls.filter(|stall| stall.end > from).map(|stall| stall.end.min(to) - stall.start);
            let length = lengths.max().filter(|length| *length > TOLERANCE)?;
            Some(Stall { gateway: *gateway, patience: length.clamp(LEAST_PATIENCE, MOST_PATIENCE) })
        };
        self.0.iter().filter_map(stall).collect()
    }

    /// The stalls whose readings a worker may still have been waiting for at this time.
    pub fn recent(&self, time: Timestamp) -> Vec<Stall> {
        self.between(time - MOST_PATIENCE, time)
    }
}

/// The gateways through which each service's readings have come.
#[derive(Default)]
pub(super) struct Routes {
    /// Each has the bit of its index. Any more than there are bits count as all of them.
    gateways: Vec<GatewayId>,
    /// By service number.
    used: Vec<u64>,
}

impl Routes {
    pub fn gateways(&self) -> impl Iterator<Item = GatewayId> {
        self.gateways.iter().copied()
    }

    fn bits(&self, gateway: GatewayId) -> u64 {
        match self.gateways.iter().position(|known| *known == gateway) {
            Some(index) => 1 << index,
            None if self.is_full() => u64::MAX,
            None => 0,
        }
    }

    fn is_full(&self) -> bool {
        self.gateways.len() == u64::BITS as usize
    }

    /// Records that one batch's services came through this gateway.
    pub fn note(&mut self, gateway: Option<GatewayId>, services: impl Iterator<Item = ServiceId>) {
        let Some(gateway) = gateway else { return };
        if self.bits(gateway) == 0 {
            self.gateways.push(gateway);
        }
        let bits = self.bits(gateway);
        for id in services {
            if self.used.len() <= id.index() {
                self.used.resize(id.index() + 1, 0);
            }
            self.used[id.index()] |= bits;
        }
    }

    /// The services that a node reads, and whose readings may be waiting at a gateway.
    pub fn services_using(&self, gateway: GatewayId, node: &Node) -> Vec<ServiceId> {
        let services = node.catalog().services().map(|(id, _)| id);
        services.filter(|id| node.reads(*id) && self.may_use(*id, gateway)).collect()
    }

    /// Whether a service may be using a gateway. One that has sent nothing yet may use any.
    fn may_use(&self, service: ServiceId, gateway: GatewayId) -> bool {
        self.used.get(service.index()).is_none_or(|used| *used == 0 || used & self.bits(gateway) != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::{Duration, Routes, ServiceId, Stall, Stalls, Timestamp};

    /// Gateway 7 has last answered at 1 s.
    fn answered() -> Stalls {
        let mut stalls = Stalls::default();
        stalls.watch(7, Timestamp(900));
        stalls.note_answer(7, Timestamp(1_000));
        stalls
    }

    fn patience(stalls: &Stalls, from: i64, to: i64) -> Option<Duration> {
        stalls.between(Timestamp(from), Timestamp(to)).pop().map(|Stall { patience, .. }| patience)
    }

    #[test]
    fn a_worker_that_is_behind_meets_a_stall_where_one_that_keeps_up_has() {
        let mut stalls = answered();
        let met = |stalls: &Stalls| {
            [(1_000, 1_200), (1_200, 1_400), (1_400, 3_000)].map(|(from, to)| patience(stalls, from, to))
        };
        let live = met(&stalls);
        assert_eq!(live, [None, Some(Duration(1_000)), Some(Duration(2_000))]);
        assert!(!stalls.is_any_answering(Timestamp(1_400)));
        assert_eq!(stalls.note_answer(7, Timestamp(3_500)), Some(Duration(2_500)));
        assert_eq!(met(&stalls), live);
        assert_eq!(patience(&stalls, 3_500, 3_700), None);
        assert!(stalls.is_any_answering(Timestamp(3_700)));
    }

    #[test]
    fn a_frozen_gateway_is_waited_for_longer_than_one_that_has_ended() {
        let mut stalls = answered();
        assert!(patience(&stalls, 60_000, 60_100).is_some() && patience(&stalls, 61_000, 61_100).is_none());
        stalls.note_disconnected(7, Timestamp(1_100));
        assert!(patience(&stalls, 3_000, 3_050).is_some() && patience(&stalls, 3_100, 3_200).is_none());
        assert_eq!(stalls.watched(Timestamp(3_100)).count(), 0);
    }

    #[test]
    fn a_stall_concerns_the_services_that_have_used_that_gateway_or_none() {
        let mut routes = Routes::default();
        routes.note(Some(7), [0, 1].map(ServiceId).into_iter());
        routes.note(Some(8), [1, 3].map(ServiceId).into_iter());
        assert_eq!(
            [0, 1, 2, 3, 4].map(|id| routes.may_use(ServiceId(id), 7)),
            [true, true, true, false, true]
        );
        (100..200).for_each(|gateway| routes.note(Some(gateway), [ServiceId(2)].into_iter()));
        assert!(routes.may_use(ServiceId(2), 199));
    }
}
