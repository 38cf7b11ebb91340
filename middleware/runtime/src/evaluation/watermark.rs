//! Advances an instance's watermark, and applies the holds on it.

use std::collections::BTreeSet;

use eventloom_model::{Duration, Reading, ServiceId, Timestamp};

use super::lapses::{decided_at, decided_through};
use super::progress::Watermarks;
use crate::context::Context;
use crate::holds::awaited::Expected;
use crate::instances::sensitivity::{is_monotone, is_order_free};
use crate::sources::delay::ASSUMED_DELAY;
use crate::sources::intake::{MOST_AHEAD, Rejection, check_values};
use crate::sources::progress::Progress;
use crate::sources::source::Source;

/// A refused sender is waited for this much longer than it was asked to pause.
const GRACE: Duration = Duration::seconds(4);

/// The last closed instant of an instance.
#[inline]
pub(crate) fn watermark(cx: &mut Context, id: usize) -> Timestamp {
    if cx.end != Timestamp::MAX {
        return cx.now.min(cx.end);
    }
    if !cx.is_live() {
        return decided_through(cx, id, cx.now).max(cx.instances[id].watermark.min(cx.now));
    }
    if cx.instances[id].clock.hold.is_some() {
        renew_hold(cx, id);
    }
    let watermarks = Watermarks::of(cx, id);
    let ((least, _), has_unmeasured) = (watermarks.least(), watermarks.has_unmeasured());
    let least = decided_through(cx, id, least);
    let instance = &mut cx.instances[id];
    let assumed = if has_unmeasured { ASSUMED_DELAY } else { Duration::ZERO };
    instance.clock.wait = instance.stated_wait.unwrap_or(instance.least_wait.max(assumed));
    instance.watermark.max(least)
}

/// When an instant of an instance will close if no more readings come. If that takes a reading, it is awaited.
#[inline]
pub(crate) fn closes(cx: &mut Context, id: usize, time: Timestamp) -> Timestamp {
    let time = if cx.end == Timestamp::MAX { decided_at(cx, id, time) } else { time };
    if !cx.is_live() || time == Timestamp::MAX {
        return time.max(cx.now.next());
    }
    let closes = Watermarks::of(cx, id).closes(time).inspect_err(|service| cx.usage.await_reading(*service));
    closes.unwrap_or(Timestamp::MAX).max(cx.now.next())
}

fn renew_hold(cx: &mut Context, id: usize) {
    let instance = &mut cx.instances[id];
    let members = instance.epochs.range(instance.active..).flat_map(|epoch| &epoch.sources);
    let living = members.filter(|service| cx.catalog.can_serve(**service, None));
    let paced = living.map(|id| &cx.sources[*id]).filter(|source| source.pacing().is_some());
    let through = paced.map(Source::passed).min().unwrap_or(Timestamp::MAX);
    instance.clock.hold.iter_mut().for_each(|hold| hold.through = through);
}

/// Records a service's progress. Pass in the matches that it covers first. Ignored if the service is down.
pub(crate) fn handle_progress(cx: &mut Context, id: ServiceId, progress: Progress) {
    let Some(confirmed) = cx.sources[id].advance(cx.now, progress) else { return };
    for reader in cx.usage.readers(id).to_vec() {
        let instance = &mut cx.instances[reader];
        if instance.evaluates(id) {
            instance.clock.observe(confirmed, cx.now);
            cx.make_ready(reader);
        }
    }
}

fn check_time(cx: &mut Context, id: ServiceId, time: Timestamp) -> Result<(), Box<Rejection>> {
    if time > cx.now + cx.setback + MOST_AHEAD {
        return Err(Box::new(Rejection::Ahead { time, by: time - cx.now }));
    }
    let source = &cx.sources[id];
    // A stand-in that has never sent a reading has no time of its own to compare with.
    let others =
        cx.usage.watchers(id).iter().take(if source.latest() == Timestamp::MIN { usize::MAX } else { 0 });
    let mut reached = source.latest();
    for instance in cx.usage.readers(id).iter().chain(others) {
        let instance = &cx.instances[*instance];
        reached =
            reached.max(instance.clock.newest).max(instance.watermark).max(instance.clock.watermark(cx.now));
    }
    let limit = cx.settings.lateness;
    if time >= reached - limit && (cx.settings.has_history || source.log().reaches(time)) {
        Ok(())
    } else {
        Err(Box::new(Rejection::TooLate { time, limit }))
    }
}

/// The earliest and the latest event time that this moment has for a source and its readers. Neither is
/// the node's own time if the data are delayed or recorded.
pub(crate) fn event_times(cx: &mut Context, id: ServiceId) -> (Timestamp, Timestamp) {
    let source = &cx.sources[id];
    if !cx.is_live() {
        return (cx.now, cx.now);
    }
    let own = if source.latest() == Timestamp::MIN {
        cx.event_time()
    } else {
        source.last_word() + (cx.now - source.health().heard)
    };
    let (mut earliest, mut latest) = (own, own);
    for reader in cx.usage.readers(id) {
        let instance = &cx.instances[*reader];
        let closed = instance.clock.watermark(cx.now).max(instance.watermark);
        if closed.max(instance.clock.newest) != Timestamp::MIN {
            earliest = earliest.min(closed.max(instance.clock.newest));
            latest = latest
                .max(instance.clock.newest)
                .max(closed + instance.stated_wait.unwrap_or(instance.least_wait));
        }
    }
    (earliest.max(source.latest()), latest)
}

/// Records that a stream's readings from the time `oldest` on may still arrive.
fn await_readings(cx: &mut Context, id: ServiceId, oldest: Timestamp, expected: Expected) {
    let oldest = oldest.max(cx.sources[id].latest() - cx.settings.cached());
    cx.awaited.expect(cx.now, id, oldest, expected);
}

pub(crate) fn note_refusal(cx: &mut Context, id: ServiceId, oldest: Timestamp, pause: Duration) {
    await_readings(cx, id, oldest, Expected { until: cx.now + pause + GRACE, is_stalled: false });
}

/// Records that a gateway has refused these services' readings, each from the given time or else from its next reading.
pub(crate) fn handle_refusal(cx: &mut Context, refused: &[(ServiceId, Option<Timestamp>)], pause: Duration) {
    for &(id, oldest) in refused {
        note_refusal(cx, id, oldest.unwrap_or(cx.sources[id].latest().next()), pause);
    }
    hold_readers(cx, refused.iter().map(|one| one.0));
}

/// Awaits the readings that may be waiting at a stalled gateway.
pub(crate) fn await_stalled(cx: &mut Context, id: ServiceId, oldest: Timestamp, until: Timestamp) {
    cx.awaited.extend_stall(until);
    await_readings(cx, id, oldest, Expected { until, is_stalled: true });
}

/// Readings of these services may be waiting at a gateway that has stalled. Call it before the clock moves on to `now`.
/// Up to `until` their silence proves no absence, and does not count as a failure.
pub(crate) fn handle_stall(cx: &mut Context, now: Timestamp, services: &[ServiceId], until: Timestamp) {
    // A source that was declared dead before must not keep its stand-ins' readers waiting.
    let live = services.iter().copied().filter(|id| !cx.sources[*id].health().silent);
    let live: Vec<_> = live.collect();
    for &id in &live {
        cx.sources[id].excuse(now);
        // The silence before the stall was real, so no clock is set back.
        let mut reached = cx.sources[id].latest();
        for reader in cx.usage.readers(id) {
            reached = reached.max(cx.instances[*reader].clock.watermark(cx.now));
        }
        await_stalled(cx, id, reached.next(), until);
    }
    hold_readers(cx, live.into_iter());
}

/// The earliest instant that a stall may keep open, if there is one. Recorded data can run far ahead through
/// another gateway, and a worker that takes over evaluates only as far back as a late reading can reach.
#[inline]
fn stall_floor(cx: &Context, newest: Timestamp) -> Timestamp {
    if cx.awaited.is_stalled(cx.now) { newest - Duration(cx.settings.cached().0 / 2) } else { Timestamp::MIN }
}

/// Schedules a review of the holds if a stall keeps this instance too far behind.
#[inline]
pub(super) fn limit_stall(cx: &mut Context, id: usize) {
    let clock = &cx.instances[id].clock;
    if clock.watermark_cap < stall_floor(cx, clock.newest).previous() {
        cx.awaited.request_review(cx.now);
    }
}

pub(crate) fn hold_readers(cx: &mut Context, streams: impl Iterator<Item = ServiceId>) {
    let readers: BTreeSet<usize> = streams.flat_map(|id| cx.usage.readers(id)).copied().collect();
    readers.into_iter().for_each(|id| apply_holds(cx, id));
}

/// Applies new holds to an instance's watermark. Holds are only released once the readings of this moment are in.
pub(super) fn apply_holds(cx: &mut Context, id: usize) {
    if !cx.awaited.is_empty() || !cx.lags.is_empty() {
        let ((watermark_cap, owed), clock) = (holds_on(cx, id), &mut cx.instances[id].clock);
        (clock.watermark_cap, clock.owed) = (clock.watermark_cap.min(watermark_cap), clock.owed.min(owed));
        cx.agenda.held.insert(id);
    }
}

pub(crate) fn review_holds(cx: &mut Context) {
    for id in std::mem::take(&mut cx.agenda.held) {
        if cx.instances.get_mut(id).is_none() {
            continue;
        }
        let ((watermark_cap, owed), clock) = (holds_on(cx, id), &mut cx.instances[id].clock);
        clock.owed = owed;
        if std::mem::replace(&mut clock.watermark_cap, watermark_cap) < watermark_cap {
            cx.make_ready(id);
        }
        cx.agenda.held.extend((watermark_cap.min(owed) != Timestamp::MAX).then_some(id));
    }
}

/// Its clock's `watermark_cap` and `owed`.
fn holds_on(cx: &Context, id: usize) -> (Timestamp, Timestamp) {
    let instance = &cx.instances[id];
    let (mut earliest, mut owed) = (Timestamp::MAX, Timestamp::MAX);
    let sources = instance.epochs.range(instance.active..).flat_map(|epoch| &epoch.sources);
    let fed = sources.clone().map(|service| cx.lags.fed(instance.lane, *service)).min();
    earliest = earliest.min(fed.unwrap_or(Timestamp::MAX).next());
    for &service in sources {
        match cx.awaited.deferred(service) {
            Some(one) if one.queue.is_newest_first() && is_order_free(instance) => {
                owed = owed.min(one.oldest)
            }
            Some(one) => earliest = earliest.min(one.earliest()),
            None => {}
        }
        // A refused sender may never try again, so nothing waits for it that could do without.
        let refused = cx.awaited.oldest_refused(service).filter(|_| !is_monotone(instance));
        earliest = earliest
            .min(refused.map_or(Timestamp::MAX, |oldest| stall_floor(cx, instance.clock.newest).max(oldest)));
    }
    (if earliest == Timestamp::MAX { earliest } else { earliest.previous() }, owed)
}

/// Validates a reading's values and time, without counting it as a sign of life.
#[inline]
pub(crate) fn check_reading(
    cx: &mut Context,
    id: ServiceId,
    reading: &mut Reading,
) -> Result<(), Box<Rejection>> {
    check_values(&mut cx.sources, &cx.catalog, id, reading)?;
    // The time of a deferred reading was judged when it came.
    if cx.is_live() && !cx.sources.is_resuming() { check_time(cx, id, reading.time) } else { Ok(()) }
}
