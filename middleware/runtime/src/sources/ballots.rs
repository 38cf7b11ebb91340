//! Collects what a column's equivalents say about one of its readings.

use eventloom_model::{Duration, ServiceId, Timestamp, Value};
use smallvec::SmallVec;

use super::SourceTable;
use super::compared::{Compared, Peer};
use super::monitor::Monitor;
use super::pairing::longer_period;
use crate::comparison::reference::Finding;
use crate::comparison::vote::Voter;
use crate::settings::Pace;

/// A takeover goes back at most this many of the outvoted sensor's readings.
pub(crate) const LONGEST_EXCURSION: usize = 100;
/// A vote waits for a peer that is at most this many readings behind, as one that sends a day's at a time is.
const LONGEST_WAIT: usize = 1_500;
/// Readings that are sent together can come in any order. After this many more, a vote that is clear goes ahead.
const SHORT_WAIT: usize = 3;
/// How long the reading of a sensor that sends on change may be on its way.
pub(super) const GRACE: Duration = Duration::seconds(600);
/// Sensors that send on change may date one change this far apart.
pub(super) const LAG: Duration = Duration::seconds(60);

pub(super) struct Ballots<'m, 'a> {
    pub monitor: &'m Monitor<'a>,
    pub id: ServiceId,
    pub column: usize,
    /// Whether the vote was triggered by a peer's reading rather than the column's own.
    pub is_by_peer: bool,
}

/// What a peer says about the time of a reading.
enum Ballot<'a> {
    /// The peer has not reached that time, and is behind by this many of the column's readings.
    Pending(usize),
    Abstains,
    /// Its reading of that time twice, or those before and after.
    Between(&'a Value, &'a Value),
}

impl Ballots<'_, '_> {
    /// The voters on a reading, or None while it is worth waiting for more. Against a sensor that a slow reference has
    /// just confirmed, those that the reference has refuted have no vote.
    #[inline]
    pub fn voters(&self, time: Timestamp, value: &Value, is_confirmed: bool) -> Option<SmallVec<[Voter; 5]>> {
        let sources = &*self.monitor.sources;
        let (mut voters, mut awaited) = (SmallVec::<[Voter; 5]>::new(), SmallVec::<[_; 5]>::new());
        for peer @ &Peer { service, column, .. } in &sources[self.id].compared[self.column].peers {
            let (before, after) = match self.ballot(peer, time, value) {
                Ballot::Between(before, after) => (before, after),
                Ballot::Abstains => continue,
                Ballot::Pending(behind) => {
                    awaited.push((peer, behind));
                    continue;
                }
            };
            if awaits_fit(sources, service, column)
                || (is_confirmed && last_comparison(sources, service, column, time) == Some(false))
            {
                continue;
            }
            voters.extend(voter(peer, value, before, after));
        }
        let waits =
            |(peer, behind): &(&Peer, usize)| self.is_worth_waiting(peer, *behind, (time, value), &voters);
        (!awaited.iter().any(waits)).then_some(voters)
    }

    /// Whether a peer that has yet to get to a reading may still change the vote on it.
    fn is_worth_waiting(
        &self,
        peer: &Peer,
        behind: usize,
        (time, value): (Timestamp, &Value),
        voters: &[Voter],
    ) -> bool {
        let can_serve = self.monitor.catalog.can_serve(peer.service, Some(peer.column));
        let (source, is_live) = (&self.monitor.sources[self.id], self.monitor.settings.pace == Pace::Live);
        let own = &source.compared[self.column];
        let is_upload = self.monitor.now - source.latest > source.period(self.column).unwrap_or_default() * 3;
        // A peer that is down may yet send its backlog. Only a third sensor can decide anything.
        let is_needed =
            (own.peers.len() > 1 || peer.is_reference) && (can_serve || is_upload || voters.is_empty());
        let patience = match (is_live, can_serve) {
            (true, _) if is_needed => LONGEST_WAIT,
            (true, _) => LONGEST_EXCURSION,
            (false, true) => LONGEST_EXCURSION / 2,
            (false, false) => 0,
        };
        let agrees = |voter: &Voter| {
            voter.difference(value.as_number().unwrap_or(0.0)).abs()
                <= own.kept.vote.limit(stated_tolerance(own, value), false)
        };
        let is_clear = || {
            (voters.len() > 1 || voters.iter().any(agrees))
                && (!can_serve || voters.len() > 2 || self.readings_since(time) > SHORT_WAIT)
        };
        behind <= patience
            && ((peer.is_reference && can_serve)
                || !(voters.iter().any(|voter| voter.is_reference) || is_clear()))
    }

    /// How many readings the column has had at this time or later.
    pub fn readings_since(&self, time: Timestamp) -> usize {
        let own = &self.monitor.sources[self.id].log.columns[self.column];
        let unkept = if time <= own.dropped.1 { own.dropped.0 as usize } else { 0 };
        own.entries.len() - own.position(time) + unkept
    }

    fn ballot(&self, peer: &Peer, time: Timestamp, own: &Value) -> Ballot<'_> {
        let Monitor { sources, catalog, .. } = self.monitor;
        let (source, other) = (&sources[self.id], &sources[peer.service]);
        let (series, period) = (&other.log.columns[peer.column], other.period(peer.column));
        let own_period = source.period(self.column);
        let is_slower = own_period.is_some() && longer_period(own_period, period).is_some();
        if (is_slower && peer.is_reference) || other.checks[peer.column].is_outvoted_at(time) {
            return Ballot::Abstains;
        }
        let both_on_change = own_period.or(period).is_none();
        if both_on_change
            && let Some((_, same)) = series.between(time - LAG..time + LAG).find(|(_, value)| value == own)
        {
            return Ballot::Between(same, same);
        }
        let near = Duration(own_period.into_iter().chain(period).min().unwrap_or_default().0 / 4);
        let place = series.position(time);
        let (before, after) =
            (place.checked_sub(1).map(|place| &series.entries[place]), series.entries.get(place));
        let can_serve = catalog.can_serve(peer.service, Some(peer.column));
        match (before, after, period) {
            (_, Some((at, value)), _) if *at - time <= near => Ballot::Between(value, value),
            (Some((at, value)), ..) if time - *at <= near => Ballot::Between(value, value),
            (Some((from, before)), Some((to, after)), _)
                if period.is_none_or(|period| (*to - *from) * 2 <= period * 3) =>
            {
                Ballot::Between(before, after)
            }
            (_, Some(_), _) => Ballot::Abstains,
            // One that sends on change has kept its value, unless its next reading is on its way or in a later upload.
            (Some((_, value)), None, None)
                if can_serve
                    && source.latest > if both_on_change { time + LAG } else { time }
                    && !self.is_by_peer
                    && !is_uploaded(self.monitor, time) =>
            {
                Ballot::Between(value, value)
            }
            (.., None) if can_serve && before.is_some() => Ballot::Pending(self.readings_since(time)),
            _ => Ballot::Pending(self.readings_since(before.map_or(Timestamp::MIN, |(last, _)| *last))),
        }
    }
}

/// Whether a reading of this time that has just come is from a backlog or a recording, where each sensor may send a
/// batch of its own.
pub(super) fn is_uploaded(monitor: &Monitor, time: Timestamp) -> bool {
    monitor.settings.pace == Pace::Live && monitor.now - time > GRACE
}

/// A peer's vote on a value, from its readings before and after. None if only one side has numbers.
#[inline]
pub(super) fn voter(peer: &Peer, value: &Value, before: &Value, after: &Value) -> Option<Voter> {
    let Peer { service, conversion, is_reference, .. } = *peer;
    let (low, high) = match (value.as_number(), before.as_number().zip(after.as_number())) {
        (Some(_), Some((a, b))) => (conversion.apply(a.min(b)), conversion.apply(a.max(b))),
        (None, None) => {
            let number = if before == value || after == value { 0.0 } else { word_number(before) };
            (number, number)
        }
        _ => return None,
    };
    Some(Voter { service, low, high, is_reference })
}

/// The tolerance to use. Text values are numbered, so with any tolerance below 1 they agree only if equal.
pub(super) fn stated_tolerance(own: &Compared, value: &Value) -> Option<f64> {
    if value.as_number().is_some() { own.tolerance } else { Some(0.25) }
}

/// A whole number from 1 up that stands for a word or a truth value.
fn word_number(value: &Value) -> f64 {
    f64::from(std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, value) as u16) + 1.0
}

/// Whether a column is yet to be calibrated against a reference, so that its values say little.
pub(super) fn awaits_fit(sources: &SourceTable, id: ServiceId, column: usize) -> bool {
    sources[id].compared.get(column).is_some_and(|own| {
        own.calibrates
            && own.kept.pairs.finding() == Finding::Undecided
            && own.peers.first().is_some_and(|peer| peer.is_reference)
    })
}

/// Whether a column agreed with its reference when they were last compared, if that was lately.
pub(super) fn last_comparison(
    sources: &SourceTable,
    id: ServiceId,
    column: usize,
    time: Timestamp,
) -> Option<bool> {
    let own = sources[id].compared.get(column)?;
    let period = own
        .peers
        .first()
        .filter(|peer| peer.is_reference)
        .and_then(|peer| sources[peer.service].period(peer.column))?;
    let (compared, side) =
        own.kept.pairs.sides(sources[id].checks[column].fits(), own.tolerance).next_back()?;
    (time - compared <= period * 3).then_some(side.is_eq())
}
