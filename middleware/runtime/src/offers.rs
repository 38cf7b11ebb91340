//! Running requests as other servers see them.

use eventloom_model::{Name, Pattern, Quality, Timestamp};

use crate::node::Node;
use crate::output::State;
use crate::progress::Progress;

/// One instance, as of now.
pub struct Offered {
    /// It changes with the pattern.
    pub serial: u32,
    pub key: Option<Name>,
    /// The matches that end before this were those of an earlier pattern.
    pub since: Timestamp,
    pub is_blind: bool,
    pub quality: Quality,
    pub progress: Progress,
}

impl Node {
    /// Sorted by key. Take them only when no output is waiting: their progress covers all that has been given.
    pub fn offers(&mut self, request: &str) -> Vec<Offered> {
        let ids: Vec<usize> = self.instances_of(request).collect();
        let offered = |id| {
            let (progress, instance) = (self.progress(id), &self.instances[id]);
            Offered {
                serial: instance.offered.serial,
                key: instance.key.clone(),
                since: instance.edited,
                is_blind: instance.state() == State::Blind,
                quality: *self.catalog.quality(instance.offered.id),
                progress,
            }
        };
        ids.into_iter().map(offered).collect()
    }

    /// None if it cannot be put into words.
    pub fn offered_pattern(&self, request: &str, key: &Option<Name>) -> Option<Pattern> {
        let running = self.requests.get(request)?;
        let brief = &self.instances[*running.instances.get(key)?].plan.brief;
        self.catalog.portable(&running.request, key.as_ref(), brief)
    }

    fn progress(&mut self, id: usize) -> Progress {
        let (mut watermark, instance) = (self.watermark(id), &self.instances[id]);
        // One that has had no reading has no clock. It keeps its server's time, unless that is a recording's.
        if watermark == Timestamp::MIN && instance.clock.newest == watermark && self.event_time() >= self.now
        {
            watermark =
                if instance.clock.hold.is_some() { watermark } else { self.now - instance.clock.wait };
        }
        let handover = instance.epochs.get(instance.active + 1).map_or(Timestamp::MAX, |next| next.from);
        let through = watermark.min(self.owed(id).min(handover).previous());
        let sources = instance.last_epoch().sources.iter().map(|service| &self.sources[service.index()]);
        let confirmed = sources.map(|source| match &source.pacing {
            Some(pacing) => pacing.progress.confirmed,
            None => source.latest.previous(),
        });
        Progress { through, confirmed: confirmed.fold(through, Timestamp::min) }
    }
}
