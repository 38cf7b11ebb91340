//! How far in event time a complex service has got.
//!
//! Its matches are rare, so they do not show that time has passed at its engine. One that reports its
//! progress is waited for: an instant closes once it has passed it, has failed, or has had its time.

use eventloom_model::{Duration, ServiceId, Timestamp};

use crate::health::SILENT_PERIODS;
use crate::imports::Import;
use crate::link::PATIENCE;
use crate::node::Node;
use crate::output::Cause;
use crate::source::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Every match that ends up to this instant has been delivered, unless a reading comes late.
    pub through: Timestamp,
    /// Up to this one none will, as each of its sensors has sent something later. After a failure,
    /// the next plan takes over from here.
    pub confirmed: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pacing {
    pub progress: Progress,
    /// None for an engine that posts its progress.
    pub import: Option<Import>,
}

impl Progress {
    pub(crate) const NONE: Self = Self { through: Timestamp::MIN, confirmed: Timestamp::MIN };
}

impl Source {
    /// The last instant about which it has no more to say.
    #[inline]
    pub fn passed(&self) -> Timestamp {
        let spoken = self.latest.previous();
        self.pacing.as_ref().map_or(spoken, |pacing| spoken.max(pacing.progress.through))
    }

    /// The last instant that nobody else need answer for if it fails.
    pub fn answered(&self) -> Timestamp {
        let Some(Pacing { progress, .. }) = self.pacing.as_deref() else { return self.log.last() };
        // A sensor that has long been quiet must not send a takeover beyond our own log.
        progress.confirmed.max(progress.through - Duration(self.retention.lateness.0 / 2))
    }

    /// How long its progress is waited for: twice the time in which its failure shows.
    pub fn patience(&self) -> Option<Duration> {
        let silence = self.health.period.map_or(PATIENCE, |period| period * SILENT_PERIODS);
        Some(self.pacing.as_ref()?.import.map_or(silence, |import| import.timeout) * 2)
    }
}

impl Node {
    /// Hand in the matches that it covers first. A service that is down makes none.
    pub fn handle_progress(&mut self, now: Timestamp, id: ServiceId, progress: Progress) {
        self.move_to(now);
        let source = &mut self.sources[id.index()];
        let is_away = source.health.down || source.health.silent;
        let Some(pacing) = source.pacing.as_mut().filter(|_| !is_away) else { return };
        // An engine whose clock is wrong must not close our future.
        let through = progress.through.min(self.now.max(source.latest)).max(pacing.progress.through);
        let confirmed = progress.confirmed.min(through);
        pacing.progress = Progress { through, confirmed };
        for reader in source.readers.clone() {
            let instance = &mut self.instances[reader];
            if instance.evaluates(id) {
                instance.clock.observe(confirmed, self.now);
                self.make_ready(reader);
            }
        }
    }

    /// From a quality update. It is also a sign of life. A replay needs none, as it has all its input in order.
    pub(crate) fn take_posted_progress(&mut self, id: ServiceId, through: Timestamp) {
        if !self.is_live() {
            return;
        }
        if self.sources[id.index()].pacing.is_none() {
            self.set_pacing(id, Pacing { progress: Progress::NONE, import: None });
            self.sources[id.index()].watchers.clone().into_iter().for_each(|watcher| self.watch(watcher));
            self.review_retention();
        }
        let source = &mut self.sources[id.index()];
        let known = source.pacing.as_ref().map_or(Timestamp::MIN, |pacing| pacing.progress.confirmed);
        source.health.heard = self.now;
        if std::mem::take(&mut source.health.silent) {
            source.health.distrust();
        }
        if source.health.probation > 0 {
            source.health.prove(Duration::ZERO);
        }
        self.restand(id, Cause::Silence, None);
        self.handle_progress(self.now, id, Progress { through, confirmed: through.max(known) });
    }

    pub(crate) fn set_pacing(&mut self, id: ServiceId, pacing: Pacing) {
        let source = &mut self.sources[id.index()];
        (source.pacing, source.health.posts_progress) = (Some(Box::new(pacing)), pacing.import.is_none());
        self.catalog.set_seniority(id, pacing.import.and_then(Import::bar));
        self.counter = self.counter.max(pacing.import.map_or(0, |import| import.seniority));
        source.readers.clone().into_iter().for_each(|reader| self.await_progress(reader, &[id]));
    }

    /// Makes an instance wait for those of these services that report their progress.
    pub(crate) fn await_progress(&mut self, id: usize, services: &[ServiceId]) {
        let instance = &mut self.instances[id];
        let read = instance.epochs.iter().flat_map(|epoch| &epoch.sources).chain(services);
        if let Some(patience) = read.filter_map(|service| self.sources[service.index()].patience()).max() {
            instance.clock.be_patient(patience, self.now);
        }
    }

    pub(crate) fn renew_hold(&mut self, id: usize) {
        let instance = &mut self.instances[id];
        let members = instance.epochs.range(instance.active..).flat_map(|epoch| &epoch.sources);
        let living = members.filter(|service| self.catalog.can_serve(**service, None));
        let paced = living.map(|id| &self.sources[id.index()]).filter(|source| source.pacing.is_some());
        let through = paced.map(Source::passed).min().unwrap_or(Timestamp::MAX);
        instance.clock.hold.iter_mut().for_each(|hold| hold.through = through);
    }
}
