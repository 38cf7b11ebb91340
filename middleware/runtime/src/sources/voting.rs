//! Checks a column's readings by a vote of its equivalents, and acts on the outcome.

use eventloom_engine::Lookback;
use eventloom_model::{Duration, Name, ServiceId, Timestamp, Value};
use itertools::Itertools;
use smallvec::SmallVec;

use super::SourceTable;
use super::compared::{Compared, Outvote, Peer, keep_latest};
use super::held::{HeldRound, HeldValue, is_uploaded};
use super::monitor::{Monitor, field};
use super::pairing::longer_period;
use crate::comparison::reference::Finding;
use crate::comparison::rounded;
use crate::comparison::vote::{Outcome, Round, Voter};
use crate::instances::spans::Span;
use crate::output::{Cause, NoticeKind};
use crate::settings::Pace;

/// A takeover goes back at most this many of the outvoted sensor's readings.
pub(crate) const LONGEST_EXCURSION: usize = 100;
/// A vote waits for a peer that is at most this many readings behind, as one that sends a day's at a time is.
const LONGEST_WAIT: usize = 1_500;
/// Readings that are sent together can come in any order. After this many more, a vote that is clear goes ahead.
const SHORT_WAIT: usize = 3;

pub(super) struct Voting<'m, 'a> {
    monitor: &'m mut Monitor<'a>,
    id: ServiceId,
    column: usize,
    /// Whether the vote was triggered by a peer's reading rather than the column's own.
    is_by_peer: bool,
}

/// What a peer says about the time of a reading.
enum Ballot<'a> {
    /// The peer has not reached that time, and is behind by this many of the column's readings.
    Pending(usize),
    Abstains,
    /// Its reading of that time twice, or those before and after.
    Between(&'a Value, &'a Value),
}

impl<'m, 'a> Voting<'m, 'a> {
    pub fn new(monitor: &'m mut Monitor<'a>, id: ServiceId, column: usize) -> Self {
        Self { monitor, id, column, is_by_peer: false }
    }

    pub fn by_peer(self, is_by_peer: bool) -> Self {
        Self { is_by_peer, ..self }
    }

    /// Votes on the readings that the peers have caught up with.
    pub fn advance(&mut self) {
        let (id, column) = (self.id, self.column);
        loop {
            let sources = &*self.monitor.sources;
            let (source, own) = (&sources[id], &sources[id].compared[column]);
            let after = own.kept.voted.map_or(Timestamp::MIN, Timestamp::next);
            let Some((time, value)) = source.log.columns[column].first_from(after) else { return };
            let is_confirmed = last_comparison(sources, id, column, *time) == Some(true);
            let Some(voters) = self.voters(*time, value, is_confirmed) else {
                let readings = self.readings_since(*time);
                return self.monitor.sources[id].need(Lookback { readings, ..Lookback::NONE });
            };
            let (time, number, stated_tolerance) = (*time, value.as_number(), stated_tolerance(own, value));
            let is_judged = !awaits_fit(sources, id, column);
            let kept = &mut self.monitor.sources[id].compared[column].kept;
            let elapsed = kept.voted.replace(time).map_or(Duration::ZERO, |before| time - before);
            let outcome = match voters[..] {
                _ if !is_judged => None,
                [] if is_confirmed => kept.vote.count_agreement(),
                _ => kept.vote.judge(&Round {
                    time,
                    elapsed,
                    value: number.unwrap_or(0.0),
                    voters: &voters,
                    stated_tolerance,
                }),
            };
            if let Some(outcome) = outcome {
                self.act(outcome, time, number.is_some());
            }
        }
    }

    /// Votes on the value that a column that sends on change has kept while its peers have sent others.
    pub fn advance_held(&mut self, decided: Timestamp) {
        let (id, column) = (self.id, self.column);
        while let Some(held) = HeldValue::of(self.monitor, id, column)
            && let Some(HeldRound { time, start, voters }) = held.next_round()
        {
            let (number, step) = (held.value.as_number(), held.step());
            let stated_tolerance = stated_tolerance(&self.monitor.sources[id].compared[column], held.value);
            let (value, elapsed) = (number.unwrap_or(0.0), Duration::ZERO);
            let kept = &mut self.monitor.sources[id].compared[column].kept;
            kept.voted = Some(time);
            match kept
                .vote
                .judge_held(&Round { time: start, elapsed, value, voters: &voters, stated_tolerance }, step)
            {
                Some(Outcome::Outvoted { parted, by, difference }) => {
                    self.outvote(parted..=decided, &by, number.map(|_| difference))
                }
                Some(outcome) => self.act(outcome, time, number.is_some()),
                None => {}
            }
        }
    }

    /// The voters on a reading, or None while it is worth waiting for more. Against a sensor that a slow reference has
    /// just confirmed, those that the reference has refuted have no vote.
    fn voters(&self, time: Timestamp, value: &Value, is_confirmed: bool) -> Option<SmallVec<[Voter; 5]>> {
        let sources = &*self.monitor.sources;
        let (mut voters, mut awaited) = (SmallVec::<[Voter; 5]>::new(), SmallVec::<[_; 5]>::new());
        for peer @ &Peer { service, column, .. } in &sources[self.id].compared[self.column].peers {
            let (before, after) = match self.ballot(peer, time) {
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
    fn readings_since(&self, time: Timestamp) -> usize {
        let own = &self.monitor.sources[self.id].log.columns[self.column];
        let unkept = if time <= own.dropped.1 { own.dropped.0 as usize } else { 0 };
        own.entries.len() - own.position(time) + unkept
    }

    fn ballot(&self, peer: &Peer, time: Timestamp) -> Ballot<'_> {
        let Monitor { sources, catalog, .. } = &*self.monitor;
        let (source, other) = (&sources[self.id], &sources[peer.service]);
        let (series, period) = (&other.log.columns[peer.column], other.period(peer.column));
        let own_period = source.period(self.column);
        let is_slower = own_period.is_some() && longer_period(own_period, period).is_some();
        if (is_slower && peer.is_reference) || other.checks[peer.column].is_outvoted_at(time) {
            return Ballot::Abstains;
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
                    && source.latest > time
                    && !self.is_by_peer
                    && !is_uploaded(self.monitor, time) =>
            {
                Ballot::Between(value, value)
            }
            (.., None) if can_serve && before.is_some() => Ballot::Pending(self.readings_since(time)),
            _ => Ballot::Pending(self.readings_since(before.map_or(Timestamp::MIN, |(last, _)| *last))),
        }
    }

    /// Reinstates an outvoted column, whatever its equivalents say.
    pub fn reinstate(&mut self, why: &str) {
        let source = &mut self.monitor.sources[self.id];
        if let Some(own) = source.compared.get_mut(self.column).filter(|own| own.kept.vote.is_outvoted) {
            own.kept.vote.reinstate();
            self.end_outvote(why);
        }
    }

    #[cold]
    fn act(&mut self, outcome: Outcome, time: Timestamp, is_number: bool) {
        let (id, column) = (self.id, self.column);
        let name = |id: ServiceId| self.monitor.catalog.entry(id).id.clone();
        let field = field(self.monitor.catalog, id, column);
        match outcome {
            Outcome::Outvoted { parted, by, difference } => {
                let excursion = self.first_apart(parted..=time, &by)..=self.monitor.sources[id].latest;
                self.outvote(excursion, &by, is_number.then_some(difference));
            }
            Outcome::Returned => self.end_outvote("it agrees with its equivalents again"),
            Outcome::Disagrees { with, difference } => {
                let (own, other) = (name(id), name(with));
                let how = how_far(is_number.then(|| rounded(difference, 3)));
                let detail = format!(
                    "`{field}` has long disagreed with {other}, and at {time} reads {how}; both stay in use, as no \
                     majority or reference decides; check both, or add a third sensor"
                );
                // The other finds the same, and one notice is enough.
                let told = self.monitor.sources[with]
                    .compared
                    .iter()
                    .any(|one| one.kept.disagrees_with.as_ref() == Some(&own));
                self.monitor.sources[id].compared[column].kept.disagrees_with = Some(other);
                if !told {
                    self.monitor.notify(NoticeKind::Disagreement, own, detail);
                }
            }
            Outcome::Agrees => self.monitor.sources[id].compared[column].kept.disagrees_with = None,
        }
        self.monitor.stale.sources.insert(id);
    }

    /// Where an excursion has begun. The vote may have skipped its first readings, as late or as not yet far off.
    fn first_apart(&self, noticed: Span, majority: &[ServiceId]) -> Timestamp {
        let source = &self.monitor.sources[self.id];
        let (series, own) = (&source.log.columns[self.column], &source.compared[self.column]);
        let is_apart = |(time, value): &&(Timestamp, Value)| {
            let voters = self.voters(*time, value, false).unwrap_or_default();
            let limit = own
                .kept
                .vote
                .limit(stated_tolerance(own, value), voters.iter().any(|voter| voter.is_reference));
            let against = voters
                .iter()
                .filter(|voter| voter.difference(value.as_number().unwrap_or(0.0)).abs() > limit);
            against.filter(|voter| majority.contains(&voter.service)).count() >= majority.len().min(2)
        };
        let oldest = (series.position(*noticed.end()) + 1).saturating_sub(LONGEST_EXCURSION);
        let first = series.position(*noticed.start()).clamp(oldest, series.entries.len() - 1);
        let earlier = series.entries.range(oldest..first).rev().take_while(is_apart);
        let first = first - earlier.count();
        // Between two of a peer's readings, one that is like either of them has counted as agreeing.
        let is_unsure = |(time, value): &&(Timestamp, Value)| {
            self.voters(*time, value, false).is_some_and(|voters| voters.iter().any(|one| one.low < one.high))
        };
        series.entries.range(oldest..first).next_back().filter(is_unsure).unwrap_or(&series.entries[first]).0
    }

    /// Outvotes the column. The excursion runs from when it began to diverge to when that is decided.
    fn outvote(&mut self, excursion: Span, by: &[ServiceId], difference: Option<f64>) {
        let (id, column, (parted, decided)) = (self.id, self.column, excursion.into_inner());
        let by: Vec<Name> = by.iter().map(|other| self.monitor.catalog.entry(*other).id.clone()).collect();
        let difference = difference.map(|difference| rounded(difference, 3));
        let source = &mut self.monitor.sources[id];
        let series = &source.log.columns[column];
        // Halfway from its last good reading, so that a stand-in's reading of that moment does not count as well.
        let half = Duration(source.period(column).unwrap_or_default().0 / 2);
        let from = (parted - half).max(series.last_before(parted).next());
        let detail = format!(
            "`{}` is outvoted by {}: it has disagreed with them since {parted}, and reads {}; check the sensor",
            field(self.monitor.catalog, id, column),
            by.iter().join(" and "),
            how_far(difference)
        );
        let outvote = Outvote { times: from..Timestamp::MAX, decided, by, difference };
        keep_latest(source.checks[column].outvotes_mut(), outvote);
        source.compared[column].kept.disagrees_with = None;
        self.monitor.catalog.set_outvoted(id, column, true);
        self.monitor.notify(NoticeKind::Fault, self.monitor.catalog.entry(id).id.clone(), detail);
        self.monitor.sources.note_change(id, Cause::Fault, false, Some(from));
        self.monitor.stale.sources.insert(id);
    }

    fn end_outvote(&mut self, why: &str) {
        let (id, column) = (self.id, self.column);
        let source = &mut self.monitor.sources[id];
        let back = source.latest.next();
        source.checks[column]
            .outvotes_mut()
            .back_mut()
            .into_iter()
            .for_each(|outvote| outvote.times.end = back);
        self.monitor.catalog.set_outvoted(id, column, false);
        let detail = format!("`{}` is no longer outvoted: {why}", field(self.monitor.catalog, id, column));
        self.monitor.notify(NoticeKind::Up, self.monitor.catalog.entry(id).id.clone(), detail);
        self.monitor.sources.note_change(id, Cause::Recovery, true, Some(back));
        self.monitor.stale.sources.insert(id);
    }
}

/// A peer's vote on a value, from its readings before and after. None if only one side has numbers.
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
fn stated_tolerance(own: &Compared, value: &Value) -> Option<f64> {
    if value.as_number().is_some() { own.tolerance } else { Some(0.25) }
}

fn how_far(difference: Option<f64>) -> String {
    match difference {
        Some(difference) => {
            format!("{} {}", difference.abs(), if difference > 0.0 { "more" } else { "less" })
        }
        None => "something else".to_owned(),
    }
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
fn last_comparison(sources: &SourceTable, id: ServiceId, column: usize, time: Timestamp) -> Option<bool> {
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
