//! Comparing a source's readings with its equivalents' as they come.

use eventloom_model::{Duration, ServiceId, Timestamp};

use super::ballots::GRACE;
use super::compared::{Compared, Peer};
use super::monitor::Monitor;
use super::pairing::Pairing;
use super::voting::Voting;
use crate::comparison::period::{READINGS, renewed_period};

/// A column is compared with this many equivalents, beside a reference.
const MOST_PEERS: usize = 4;
/// Of the equivalents of a signal, only this many of the earliest registered are looked at, and its references.
pub(crate) const MOST_CONSIDERED: usize = 64;
/// The peers are chosen again after this many readings, as some may have failed.
const CHOOSE_EVERY: u64 = 32;
const MEASURE_EVERY: u64 = 8;

pub(crate) struct Comparer<'m, 'a> {
    pub(super) monitor: &'m mut Monitor<'a>,
}

impl Comparer<'_, '_> {
    /// Finds out which of a source's columns have equivalents.
    #[cold]
    pub fn choose_peers(&mut self, id: ServiceId) {
        let Monitor { catalog, sources, .. } = &mut *self.monitor;
        sources[id].described = catalog.version();
        let Some(service) = catalog.entry(id).service.clone() else { return };
        for (column, observed) in service.observed().iter().enumerate() {
            let peers = self.peers(id, column);
            let compared = &mut self.monitor.sources[id].compared;
            if compared.is_empty() && !peers.is_empty() {
                *compared = vec![Compared::default(); service.observed().len()].into();
            }
            let Some(own) = compared.get_mut(column) else { continue };
            (own.peers, own.tolerance, own.calibrates) =
                (peers, observed.validity.tolerance, observed.calibrate);
            if own.peers.is_empty() {
                Voting::new(self.monitor, id, column).reinstate("it has no equivalents any more");
            }
        }
        self.keep_for_pairs(id);
    }

    /// A column's equivalents, the usable ones first.
    fn peers(&self, id: ServiceId, column: usize) -> Vec<Peer> {
        let Monitor { catalog, sources, .. } = &*self.monitor;
        let Some(service) = &catalog.entry(id).service else { return Vec::new() };
        let signal = catalog.signal_of(&service.observed()[column]);
        let considered = if sources.has_references { usize::MAX } else { MOST_CONSIDERED };
        let feeds = catalog.feeds(&signal).filter(|feed| feed.service != id).take(considered);
        let mut peers: Vec<_> = feeds
            .map(|feed| Peer {
                service: feed.service,
                column: feed.column,
                conversion: feed.conversion,
                is_reference: catalog.is_reference(feed.service),
            })
            .collect();
        peers.sort_by_key(|peer| {
            (!peer.is_reference, !catalog.can_deliver(&signal, peer.service, peer.column))
        });
        let references = peers.partition_point(|peer| peer.is_reference);
        peers.drain(references.min(1)..references);
        peers.truncate(references.min(1) + MOST_PEERS);
        peers
    }

    /// Makes a log keep the readings that a slow reference's next one will be compared with.
    fn keep_for_pairs(&mut self, id: ServiceId) {
        let sources = &mut *self.monitor.sources;
        let references =
            sources[id].compared.iter().filter_map(|one| one.peers.first().filter(|peer| peer.is_reference));
        let period = references.filter_map(|peer| sources[peer.service].period(peer.column)).max();
        sources[id].keep_for_pairs(period.unwrap_or_default() * 2);
    }

    /// Takes a reading that has just been logged. True if the source's measured period has changed.
    pub fn compare(&mut self, id: ServiceId, time: Timestamp) -> bool {
        let mut has_new_period = false;
        for column in 0..self.monitor.sources[id].compared.len() {
            let source = &self.monitor.sources[id];
            let series = &source.log.columns[column];
            if source.compared[column].peers.is_empty() || series.last() != Some(time) {
                continue;
            }
            let count = series.count_before(Timestamp::MAX);
            if count.is_multiple_of(CHOOSE_EVERY) {
                self.monitor.sources[id].compared[column].peers = self.peers(id, column);
                self.keep_for_pairs(id);
            }
            if count <= READINGS as u64 || count.is_multiple_of(MEASURE_EVERY) {
                has_new_period |= self.measure_period(id, column);
            }
            self.judge(id, column, false);
            // Where each sensor's readings come in batches, a peer's have been waiting for this one.
            for place in 0..self.monitor.sources[id].compared[column].peers.len() {
                let peer = self.monitor.sources[id].compared[column].peers[place];
                let other = &self.monitor.sources[peer.service];
                if other.compared.is_empty() {
                    continue;
                }
                if other.latest > time {
                    self.judge(peer.service, peer.column, true);
                } else if time - other.latest >= GRACE && !peer.is_reference {
                    Voting::new(self.monitor, peer.service, peer.column).advance_held(time);
                }
            }
        }
        self.outlive(id, time);
        has_new_period
    }

    /// Judges a column against its equivalents, unless it is a reference.
    fn judge(&mut self, id: ServiceId, column: usize, is_by_peer: bool) {
        if !self.monitor.catalog.is_reference(id) {
            Pairing::new(self.monitor, id, column).advance();
            Voting::new(self.monitor, id, column).by_peer(is_by_peer).advance();
        }
    }

    /// Measures a column's period. Returns true if it has changed.
    fn measure_period(&mut self, id: ServiceId, column: usize) -> bool {
        let source = &mut self.monitor.sources[id];
        let (own, entries) = (&mut source.compared[column], &source.log.columns[column].entries);
        if source.health.period.is_some() {
            return false;
        }
        let period = renewed_period(own.kept.period, entries.iter().rev().map(|(time, _)| *time));
        let is_same = period == own.kept.period;
        if !is_same {
            own.kept.period = period;
            self.monitor.stale.sources.insert(id);
        }
        !is_same
    }

    /// Declares dead the members with a measured period that have stopped while this stand-in has kept sending.
    fn outlive(&mut self, stand_in: ServiceId, time: Timestamp) {
        for &id in self.monitor.usage.stands_in_for(stand_in) {
            let Monitor { catalog, sources, usage, awaited, .. } = &*self.monitor;
            let (source, other) = (&sources[id], &sources[stand_in]);
            let Some(period) = source.measured_period().filter(|_| source.health.lifetime.is_none()) else {
                continue;
            };
            let offset = |id: ServiceId| sources[id].delay.offset().unwrap_or_default();
            // One reading may be the first of a change that both send.
            let has_gone_on = || other.log.last_before(time) > source.last_word() + Duration(period.0 / 2);
            if time + offset(stand_in) > self.monitor.overdue(id) + offset(id) + source.health.slack
                && has_gone_on()
                && !usage.holders(id).is_empty()
                && catalog.can_serve(id, None)
                && !awaited.contains(id)
            {
                self.monitor.give_up(id);
            }
        }
    }
}
