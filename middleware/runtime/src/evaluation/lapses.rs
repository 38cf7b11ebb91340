//! The instants at which it is not yet known whether a signal still has its value.
//!
//! A value stays valid beyond its period only if the next reading comes within the service's silence limit. No instant
//! in between may close before that reading has come, or the limit has passed.

use std::ops::Range;

use eventloom_model::{ServiceId, Timestamp};

use crate::context::Context;
use crate::instances::Epoch;

/// The range from the end of the period of a column's last reading before `time` to that reading's silence limit.
#[inline]
fn undecided(
    cx: &Context,
    (service, column): (ServiceId, usize),
    time: Timestamp,
) -> Option<Range<Timestamp>> {
    let source = &cx.sources[service];
    let (lifetime, series) = (source.health().lifetime?, &source.log().columns[column]);
    let last = series.last().filter(|last| *last < time).unwrap_or_else(|| series.last_before(time));
    (last != Timestamp::MIN).then(|| (last + lifetime.period).next()..last + lifetime.limit)
}

/// The undecided ranges of an instance's signals that contain an instant, each with its service.
#[inline]
fn holding(cx: &Context, id: usize, time: Timestamp) -> impl Iterator<Item = (ServiceId, Range<Timestamp>)> {
    let instance = &cx.instances[id];
    let columns = instance.epochs.range(instance.active..).flat_map(|epoch| &epoch.lapsing);
    let stretches = columns.filter_map(|column| Some((column.0, undecided(cx, *column, Timestamp::MAX)?)));
    stretches.filter(move |(_, stretch)| stretch.contains(&time))
}

/// The last instant that may close, if all readings up to a watermark have come.
#[inline]
pub(super) fn decided_through(cx: &Context, id: usize, watermark: Timestamp) -> Timestamp {
    holding(cx, id, watermark).map(|(_, stretch)| stretch.start.previous()).fold(watermark, Timestamp::min)
}

/// The watermark at which an instant may close. A reading that would let it close sooner is awaited.
#[inline]
pub(super) fn decided_at(cx: &mut Context, id: usize, time: Timestamp) -> Timestamp {
    let stretches: Vec<_> = holding(cx, id, time).collect();
    stretches.iter().for_each(|(service, _)| cx.usage.await_reading(*service));
    stretches.into_iter().map(|(_, stretch)| stretch.end).fold(time, Timestamp::max)
}

/// The first instant at which a value would have lapsed but for this reading, which is not in the log yet.
#[inline]
pub(super) fn bridged_from(
    cx: &Context,
    epoch: &Epoch,
    service: ServiceId,
    time: Timestamp,
) -> Option<Timestamp> {
    let columns = epoch.lapsing.iter().filter(|column| column.0 == service);
    let stretches = columns.filter_map(|column| undecided(cx, *column, time));
    stretches.filter(|stretch| stretch.start < time && time <= stretch.end).map(|stretch| stretch.start).min()
}
