//! The watermarks of a live instance's sources, and of the instance.
//!
//! A source's watermark is the event time up to which all its readings are believed to have come. An instance's is
//! the least of its living sources', and never goes back. A reading at or before it is late, and leads to corrections.

use eventloom_model::{Duration, Name, ServiceId, Timestamp};

use crate::context::Context;
use crate::instances::Instance;
use crate::sources::source::Source;

/// What holds an instance's watermark back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HeldBy {
    /// The usual delay of this service, which is its slowest.
    Delay(Name),
    /// This service's next periodic reading.
    Overdue(Name),
    LateReadings,
    /// Its windows are being filled from the store.
    Backfill,
    /// Readings that overload has deferred or refused.
    DeferredReadings,
    /// It has no living source.
    Nothing,
}

/// An instance's watermark, and what holds it back. For one that another node runs, as of its last checkpoint.
pub(crate) fn shown_watermark(cx: &Context, id: usize) -> Option<(Timestamp, HeldBy)> {
    let instance = &cx.instances[id];
    if instance.is_dormant {
        return instance.followed_watermark.as_deref().cloned();
    }
    let (least, source) = Watermarks::of(cx, id).least();
    let name = |id: ServiceId| cx.catalog.entry(id).id.clone();
    let held_by = match source {
        _ if instance.corrections.is_backfilling() => HeldBy::Backfill,
        _ if instance.corrections.is_paused() => HeldBy::LateReadings,
        Some(id) if cx.sources[id].next_due() == least.next() => HeldBy::Overdue(name(id)),
        Some(id) => HeldBy::Delay(name(id)),
        None if least == instance.clock.watermark_cap => HeldBy::DeferredReadings,
        None => HeldBy::Nothing,
    };
    let time =
        if instance.corrections.is_paused() { instance.watermark } else { least.max(instance.watermark) };
    (time != Timestamp::MIN).then_some((time, held_by))
}

/// What the watermarks of one instance's sources are worked out from.
pub(crate) struct Watermarks<'a> {
    cx: &'a Context,
    instance: &'a Instance,
    /// The least clock offset among its sources.
    least_offset: Duration,
    has_unmeasured: bool,
}

impl<'a> Watermarks<'a> {
    #[inline]
    pub fn of(cx: &'a Context, id: usize) -> Self {
        let mut own =
            Self { cx, instance: &cx.instances[id], least_offset: Duration::MAX, has_unmeasured: false };
        for (_, source) in own.sources().filter(|(_, source)| source.pacing().is_none()) {
            own.least_offset = own.least_offset.min(source.delay().offset().unwrap_or(Duration::MAX));
            own.has_unmeasured |= source.delay().offset().is_none();
        }
        own
    }

    /// Whether the delay of one of its sources is yet to be measured.
    #[inline]
    pub fn has_unmeasured(&self) -> bool {
        self.has_unmeasured
    }

    /// The sources to wait for. No match waits for a member that is known to be dead.
    #[inline]
    fn sources(&self) -> impl Iterator<Item = (ServiceId, &'a Source)> + use<'a> {
        let Self { cx, instance, .. } = *self;
        let members = instance.epochs.range(instance.active..).flat_map(|epoch| &epoch.sources);
        members.filter(move |id| cx.catalog.can_serve(**id, None)).map(move |id| (*id, &cx.sources[*id]))
    }

    /// How long to wait for a source. A request's `wait` overrides the measured delay, and so does a progress report.
    #[inline]
    fn delay(&self, source: &Source) -> Option<Duration> {
        source.delay().bound().filter(|_| self.instance.stated_wait.is_none() && source.pacing().is_none())
    }

    /// The last instant that a source's own readings have closed.
    #[inline]
    fn passed(&self, source: &Source) -> Timestamp {
        match self.instance.stated_wait {
            None if source.pacing().is_none() && source.delay().has_disorder() => Timestamp::MIN,
            // Several matches of a query can end at one instant.
            None if !source.is_complex() => source.latest(),
            _ => source.passed(),
        }
    }

    /// How far a quiet source is behind the instance's clock. That clock stands still in an outage and ignores a
    /// step of the wall clock, so a delay that was measured before either counts from there.
    #[inline]
    fn lag(&self, source: &Source, delay: Duration) -> Duration {
        if source.delay().is_doubted() { Duration(delay.0 - self.least_offset.0) } else { Duration::ZERO }
    }

    /// The instance's watermark, with the source that holds it back. None if that is no source.
    #[inline]
    pub fn least(&self) -> (Timestamp, Option<ServiceId>) {
        let (clock, now) = (&self.instance.clock, self.cx.now);
        let waited = clock.watermark(now);
        // Recorded data can run so far ahead of a quiet source that the logs would not keep what lies between.
        let unmeasured = waited.max(clock.newest - self.cx.settings.cached());
        let of_source = |(id, source): (ServiceId, &Source)| {
            let quiet = self.delay(source).map_or(unmeasured, |delay| {
                (waited - self.lag(source, delay)).min(now - delay).min(source.next_due().previous())
            });
            (self.passed(source).max(quiet), Some(id))
        };
        let (least, source) = self.sources().map(of_source).min().unwrap_or((unmeasured, None));
        (least.min(clock.watermark_cap), source.filter(|_| least <= clock.watermark_cap))
    }

    /// When an instant will close if no more readings come. An error is a source whose next reading it waits for.
    pub fn closes(&self, time: Timestamp) -> Result<Timestamp, ServiceId> {
        let clock = &self.instance.clock;
        let mut latest = clock.closes(time);
        for (id, source) in self.sources().filter(|(_, source)| self.passed(source) < time) {
            let Some(delay) = self.delay(source).filter(|_| latest != Timestamp::MAX) else { continue };
            if time >= source.next_due() {
                return Err(id);
            }
            latest = latest.max(time + delay).max(clock.closes(time + self.lag(source, delay)));
        }
        Ok(latest)
    }
}
