//! Sources that are added, edited and removed.

use std::hash::BuildHasher;

use eventloom_model::{Metric, ServiceId, Timestamp};
use eventloom_planner::Entry;
use rustc_hash::FxBuildHasher;

use super::SourceEvent;
use super::checkpoint::SourceCheckpoint;
use super::log::Retention;
use super::monitor::Monitor;
use super::source::Source;
use super::voting::Voting;
use crate::output::Cause;

impl Monitor<'_> {
    /// Adds the source for a service that the catalog has just added. `now` is the driver's time.
    pub fn add(&mut self, now: Timestamp, id: ServiceId) {
        let retention = Retention { most: self.sources.log_share, ..Retention::least(self.settings) };
        let entry = self.catalog.entry(id);
        let mut source = Source::new(entry.service.as_deref(), retention, self.now);
        // It was not there for whatever has been read so far.
        source.interrupted = self.sources.latest != Timestamp::MIN;
        source.registered = if source.interrupted { now } else { Timestamp::MIN };
        self.sources.columns += source.checks.len().max(1);
        self.sources.insert(id, source);
        self.sources.has_references |= entry.service.as_ref().is_some_and(|service| service.reference);
        if let Some(import) = self.sources.expected.remove(&entry.id) {
            self.set_import(id, import);
        }
        self.set_timer(id);
        self.resume_complex(id);
        self.note_uncalibrated(id);
    }

    /// Tells the catalog which of a source's columns await a calibration.
    fn note_uncalibrated(&mut self, id: ServiceId) {
        let Some(service) = self.catalog.entry(id).service.clone() else { return };
        for (column, observed) in service.observed().iter().enumerate() {
            let source = &self.sources[id];
            // One that has been sending with no reading of a reference beside it is marked again at its first pair.
            let is_unpaired = source.compared.get(column).is_some_and(|own| own.kept.reference.is_none());
            let is_uncalibrated = observed.calibrate && !is_unpaired && !source.is_calibrated(column, true);
            self.catalog.set_uncalibrated(id, column, is_uncalibrated);
        }
    }

    /// Updates a source after its service's description has been edited.
    pub fn redescribe(&mut self, id: ServiceId) {
        let Some(service) = self.catalog.entry(id).service.clone() else { return };
        self.sources.has_references |= service.reference;
        let source = &mut self.sources[id];
        let from = source.log.last().max(source.latest).next();
        for (check, observed) in source.checks.iter_mut().zip(service.observed()) {
            check.redescribe(observed);
            if !observed.calibrate && check.fits().current().is_some() {
                check.fits_mut().end(from);
            }
        }
        for column in 0..service.observed().len() {
            Voting::new(self, id, column).reinstate("its description has been edited");
        }
        let source = &mut self.sources[id];
        if (source.health.period, source.health.lifetime) != (service.period, service.lifetime()) {
            source.health.lifetime = service.lifetime();
            (source.health.period, source.health.heard, source.health.silent) =
                (service.period, self.now, false);
            (source.estimator, source.measured) = Default::default();
            self.update_standing(id, Cause::Silence, None);
            self.sources.events.push_back(SourceEvent::Lapsed { service: id, from: Timestamp::MAX });
        }
        for metric in Metric::ALL {
            // The catalog has taken up a changed declaration, which is newer than any report.
            if self.catalog.entry(id).figures[metric] == Entry::declared(&service, metric) {
                self.sources[id].reported.set(metric, None);
            }
            self.quality().publish(id, metric, None);
        }
        self.note_uncalibrated(id);
        self.sources.note_change(id, Cause::Quality, true, None);
    }

    /// Gives a service that has just been removed the mark of its log.
    pub fn mark_removed(&mut self, id: ServiceId) {
        let source = &mut self.sources[id];
        // A cluster's workers may have kept more or less of it.
        let kept: Vec<_> = source.log.columns.iter().map(|one| (one.dropped.0, one.entries.len())).collect();
        let mark = FxBuildHasher.hash_one((&self.catalog.entry(id).id, self.now.0, source.latest.0, kept));
        source.mark = Some(mark);
        self.sources.columns -= self.sources[id].checks.len().max(1);
        self.sources.removed.insert(mark, id);
    }

    pub fn restore(&mut self, id: ServiceId, stored: SourceCheckpoint) {
        stored.pacing.into_iter().for_each(|pacing| self.set_pacing(id, pacing));
        let source = &mut self.sources[id];
        (source.reported, source.measured) = (stored.reported.into(), stored.measured.into());
        (source.health.down, source.status_time) = (stored.down, stored.status_time);
        (source.health.silent, source.health.probation) = (stored.silent, stored.probation);
        (source.interrupted, source.absences) = (stored.interrupted, stored.absences);
        (source.unobserved, source.downtimes) = (stored.unobserved, stored.downtimes);
        source.estimator.restore(stored.blocks);
        source.health.steady_at = stored.steady_at;
        source.registered = stored.registered.unwrap_or(Timestamp::MIN);
        source.health.cut_off = stored.cut_off.map(|since| since.max(source.health.heard));
        for (column, (check, faulty)) in source.checks.iter_mut().zip(stored.faulty).enumerate() {
            check.faulty = faulty;
            self.catalog.set_faulty(id, column, faulty);
        }
        for column in stored.regular {
            if let Some(check) = source.checks.get_mut(column) {
                check.streak = check.streak.max(super::monitor::REGULAR);
            }
        }
        source.restore_comparisons(stored.compared);
        for (column, check) in source.checks.iter().enumerate() {
            self.catalog.set_outvoted(id, column, check.is_outvoted_at(Timestamp::MAX.previous()));
        }
        self.catalog.set_standing(id, source.health.standing());
        if !source.compared.is_empty() {
            self.comparer().choose_peers(id);
            self.quality().note_deviations(id);
        }
        self.note_uncalibrated(id);
        self.catalog.set_mode(id, stored.mode);
        self.set_timer(id);
        Metric::ALL.into_iter().for_each(|metric| self.quality().publish(id, metric, None));
        for update in stored.postdated {
            self.postpone(update.time.unwrap_or(self.now), id, update);
        }
    }
}
