//! Checks a column's readings by a vote of its equivalents, and acts on the outcome.

use eventloom_engine::Lookback;
use eventloom_model::{Duration, Name, ServiceId, Timestamp, Value};
use itertools::Itertools;

use super::ballots::{Ballots, LONGEST_EXCURSION, awaits_fit, last_comparison, stated_tolerance};
use super::compared::{Outvote, keep_latest};
use super::held::{HeldRound, HeldValue};
use super::monitor::{Monitor, field};
use crate::comparison::rounded;
use crate::comparison::vote::{Outcome, Round};
use crate::instances::spans::Span;
use crate::output::{Cause, NoticeKind};

pub(super) struct Voting<'m, 'a> {
    monitor: &'m mut Monitor<'a>,
    id: ServiceId,
    column: usize,
    /// Whether the vote was triggered by a peer's reading rather than the column's own.
    is_by_peer: bool,
}

impl<'m, 'a> Voting<'m, 'a> {
    pub fn new(monitor: &'m mut Monitor<'a>, id: ServiceId, column: usize) -> Self {
        Self { monitor, id, column, is_by_peer: false }
    }

    pub fn by_peer(self, is_by_peer: bool) -> Self {
        Self { is_by_peer, ..self }
    }

    fn ballots(&self) -> Ballots<'_, 'a> {
        Ballots { monitor: self.monitor, id: self.id, column: self.column, is_by_peer: self.is_by_peer }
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
            let Some(voters) = self.ballots().voters(*time, value, is_confirmed) else {
                let readings = self.ballots().readings_since(*time);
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
        if let Some(time) = HeldValue::of(self.monitor, id, column).map(|held| held.patience()) {
            self.keep_peers_readings(time);
        }
        while let Some(held) = HeldValue::of(self.monitor, id, column)
            && let Some(HeldRound { time, start, voters, weight }) = held.next_round()
        {
            let (number, step, since) = (held.value.as_number(), held.step(), held.since);
            let stated_tolerance = stated_tolerance(&self.monitor.sources[id].compared[column], held.value);
            let (value, elapsed) = (number.unwrap_or(0.0), Duration::ZERO);
            let kept = &mut self.monitor.sources[id].compared[column].kept;
            kept.voted = Some(time);
            let round = Round { time: start, elapsed, value, voters: &voters, stated_tolerance };
            let outcome = kept.vote.judge_held(&round, step, weight);
            let parted = kept.vote.parted.map(|parted| parted.max(since.next()));
            self.keep_peers_readings(parted.map_or(Duration::ZERO, |parted| decided - parted));
            match outcome {
                Some(Outcome::Outvoted { by, difference, .. }) => {
                    self.outvote(parted.unwrap_or(start)..=decided, &by, number.map(|_| difference))
                }
                Some(outcome) => self.act(outcome, time, number.is_some()),
                None => {}
            }
        }
    }

    /// With no store, makes the peers' logs reach back to where a takeover would begin.
    fn keep_peers_readings(&mut self, time: Duration) {
        let Monitor { settings, sources, .. } = &mut *self.monitor;
        for place in (0..sources[self.id].compared[self.column].peers.len()).filter(|_| !settings.has_history)
        {
            let peer = sources[self.id].compared[self.column].peers[place].service;
            sources[peer].need(Lookback { time, ..Lookback::NONE });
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
            let voters = self.ballots().voters(*time, value, false).unwrap_or_default();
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
            self.ballots()
                .voters(*time, value, false)
                .is_some_and(|voters| voters.iter().any(|one| one.low < one.high))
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

fn how_far(difference: Option<f64>) -> String {
    match difference {
        Some(difference) => {
            format!("{} {}", difference.abs(), if difference > 0.0 { "more" } else { "less" })
        }
        None => "a different value".to_owned(),
    }
}
