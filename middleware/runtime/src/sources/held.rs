//! Votes on the value that a sensor holds between its readings. One that sends on change is silent when it sticks, so
//! it has no readings of its own to vote on.

use eventloom_model::{Duration, ServiceId, Timestamp, Value};
use itertools::Itertools;
use smallvec::SmallVec;

use super::ballots::{GRACE, LAG, awaits_fit, is_uploaded, voter};
use super::compared::Peer;
use super::log::FEWEST_KEPT;
use super::monitor::Monitor;
use super::pairing::longer_period;
use crate::comparison::period::FEWEST_GAPS;
use crate::comparison::vote::Voter;

/// How long a column with too few readings for a period to be measured may be silent: at least, and at most.
const PATIENCE: [Duration; 2] = [Duration::seconds(5_400), Duration::seconds(86_400)];

/// The value of a column that sends on change.
pub(super) struct HeldValue<'m, 'a> {
    monitor: &'m Monitor<'a>,
    id: ServiceId,
    column: usize,
    pub since: Timestamp,
    pub value: &'m Value,
}

/// One round of the vote, for one reading of an equivalent.
pub(super) struct HeldRound {
    /// Halfway from that reading to the next, when all equivalents have reported the change.
    pub time: Timestamp,
    /// Halfway from the reading before it, so that all equivalents' readings of that change come later.
    pub start: Timestamp,
    /// The equivalents' values at `time`.
    pub voters: SmallVec<[Voter; 5]>,
    /// A missed change counts for more than one of many periodic readings.
    pub weight: u32,
}

impl<'m, 'a> HeldValue<'m, 'a> {
    /// None if the column is periodic, has sent nothing or is out of use.
    pub fn of(monitor: &'m Monitor<'a>, id: ServiceId, column: usize) -> Option<Self> {
        let source = &monitor.sources[id];
        let (since, value) = source.log.columns[column].entries.back()?;
        let is_in_use =
            monitor.catalog.can_serve(id, Some(column)) && !source.compared[column].kept.vote.is_outvoted;
        let is_judged = source.period(column).is_none() && !awaits_fit(monitor.sources, id, column);
        (is_in_use && is_judged).then_some(Self { monitor, id, column, since: *since, value })
    }

    /// The least change among the column's latest numbers.
    pub fn step(&self) -> Option<f64> {
        let latest = self.monitor.sources[self.id].log.columns[self.column].entries.iter().rev();
        let numbers = latest.take(FEWEST_KEPT).filter_map(|(_, value)| value.as_number());
        numbers.dedup().tuple_windows().map(|(a, b)| (a - b).abs()).min_by(f64::total_cmp)
    }

    /// How long after the column's last reading the first round is due. Until it has sent enough, it may only be slow.
    pub fn patience(&self) -> Duration {
        let series = &self.monitor.sources[self.id].log.columns[self.column];
        if series.count_before(Timestamp::MAX) > FEWEST_GAPS as u64 {
            return GRACE;
        }
        let gaps = series.entries.iter().tuple_windows().map(|(earlier, later)| later.0 - earlier.0);
        (gaps.max().unwrap_or_default() * 3).clamp(PATIENCE[0], PATIENCE[1])
    }

    /// The first round that has not been voted on, once the column's own reading of that time is overdue.
    pub fn next_round(&self) -> Option<HeldRound> {
        let sources = &*self.monitor.sources;
        let own = &sources[self.id].compared[self.column];
        // The one that has sent last sets the times, since another may have stuck too.
        let peers = own.peers.iter().filter(|peer| self.can_vote(peer));
        let lead = peers.max_by_key(|peer| sources[peer.service].latest)?;
        let series = &sources[lead.service].log.columns[lead.column];
        let after = own.kept.voted.unwrap_or(Timestamp::MIN).max(self.since + LAG);
        let (time, next) =
            series.between(after.next()..Timestamp::MAX).map(|one| one.0).dedup().next_tuple()?;
        let (middle, latest) = (time + Duration((next - time).0 / 2), series.last()?);
        let grace = GRACE + sources[self.id].delay.offset().unwrap_or_default().max(Duration::ZERO);
        if latest - middle < grace
            || latest - self.since < self.patience()
            || is_uploaded(self.monitor, latest)
        {
            return None;
        }
        let before = series.last_before(time).max(self.since);
        let voters = own.peers.iter().filter_map(|peer| self.voter(peer, middle)).collect();
        let weight = if sources[lead.service].period(lead.column).is_some() { 1 } else { 2 };
        Some(HeldRound { time: middle, start: before + Duration((time - before).0 / 2), voters, weight })
    }

    fn can_vote(&self, peer: &Peer) -> bool {
        let Monitor { catalog, sources, .. } = self.monitor;
        // A slow reference sends means.
        let sends_means = peer.is_reference
            && longer_period(Some(GRACE), sources[peer.service].period(peer.column)).is_some();
        catalog.can_serve(peer.service, Some(peer.column))
            && !sends_means
            && !awaits_fit(sources, peer.service, peer.column)
    }

    /// An equivalent's current value at a time.
    fn voter(&self, peer: &Peer, time: Timestamp) -> Option<Voter> {
        let other = &self.monitor.sources[peer.service];
        let (since, value) =
            other.log.columns[peer.column].between(Timestamp::MIN..time.next()).next_back()?;
        let is_current = other.period(peer.column).is_none_or(|period| (time - *since) * 2 <= period * 3);
        let counts = is_current && self.can_vote(peer) && !other.is_outvoted_at(peer.column, time);
        voter(peer, self.value, value, value).filter(|_| counts)
    }
}
