//! Suppresses duplicate matches around a takeover: equivalent sensors sample one moment at slightly different times.

use eventloom_engine::Detection;
use eventloom_model::{Duration, Feed, Pattern, Timestamp};

use crate::clearing::cleared_by;
use crate::context::Context;
use crate::instances::{AlarmRole, Epoch};

/// Whether a former member has already matched on the same moment. A clearing match also yields to a raising one.
#[cold]
pub(super) fn is_repeat(cx: &mut Context, id: usize, detection: &Detection) -> bool {
    let (instance, end) = (&cx.instances[id], detection.end);
    let epoch = &instance.epochs[instance.epoch_at(end)];
    let times: Vec<_> =
        instance.former.iter().filter_map(|former| counterpart(cx, epoch, former, detection)).collect();
    let (from, clears) = (epoch.from, instance.alarm_role == Some(AlarmRole::Clears));
    times.into_iter().any(|time| {
        let givers = if clears && time >= from {
            cleared_by(cx, id)
        } else {
            Vec::from_iter((time != end).then_some(id))
        };
        givers
            .into_iter()
            .any(|giver| cx.instances[giver].emitted.within(time..=time).any(|mark| !mark.is_withdrawn()))
    })
}

/// The time of a former member's reading that stands for the same moment as the one that completes a detection, if the
/// former member covered that time.
fn counterpart(cx: &Context, epoch: &Epoch, former: &Feed, detection: &Detection) -> Option<Timestamp> {
    let (source, end) = (&cx.sources[former.service], detection.end);
    let half = |period: Duration| Duration((period.0 - 1) / 2);
    let mut near = half(source.period(former.column)?);
    let outvotes = &source.adjustments(former.column).outvotes;
    let has_answered = |time: Timestamp| {
        time < epoch.from || outvotes.iter().any(|one| (one.times.start..=one.decided).contains(&time))
    };
    if !has_answered(end - near) && !has_answered(end) {
        return None;
    }
    let heir = epoch.circuit.leading_feeds().into_iter().find(|feed| feed.signal == former.signal)?;
    let own = &cx.sources[heir.service];
    near = own.period(heir.column).map_or(near, |period| near.min(half(period)));
    let mut completing = detection.evidence.iter().filter(|one| one.time == end);
    let is_by_heir = heir.service != former.service
        && own.log().columns[heir.column].first_from(end).is_some_and(|(time, _)| *time == end)
        && completing.all(|one| one.service == heir.service)
        && is_timed_by_readings(&epoch.brief.pattern);
    let (time, _) = source.log().columns[former.column].nearest(end, near)?;
    (is_by_heir && has_answered(*time)).then_some(*time)
}

/// Whether a reading sets a match's end. A window that closes by the clock ends at the same time for any sensor.
fn is_timed_by_readings(pattern: &Pattern) -> bool {
    pattern.query().is_none() && pattern.conditions().iter().all(|one| one.closing_window().is_none())
}
