//! Replays the log to warm up a circuit that is being opened.

use std::ops::{Index, Range};

use eventloom_engine::{Need, Recalled, Wanted};
use eventloom_model::{Feed, Reading, ServiceId, Timestamp, Value};

use super::lineage::Lineage;
use super::markers::annotate;
use crate::instances::Epoch;
use crate::sources::log::Series;
use crate::sources::source::Source;

/// The node's own sources, or an excerpt of them.
pub(crate) trait Sources: Index<ServiceId, Output = Source> {}

impl<T: Index<ServiceId, Output = Source>> Sources for T {}

/// The time from which an epoch's logs have every reading, and as many before that as it counts.
pub(super) fn whole_since(sources: &impl Sources, epoch: &Epoch) -> Timestamp {
    let logs =
        epoch.sources.iter().map(|service| sources[*service].log().whole_since(epoch.lookback.readings));
    logs.max().unwrap_or(Timestamp::MIN)
}

/// The first instant, from one on, whose windows are complete. A circuit that lacks some of its past could invent a
/// match, such as an absence.
pub(super) fn warm_from(sources: &impl Sources, epoch: &Epoch, from: Timestamp) -> Timestamp {
    match whole_since(sources, epoch) {
        whole if whole <= epoch.lookback.since(from) => from,
        whole if whole > epoch.lookback.landmark => Timestamp::MAX,
        whole => whole + epoch.lookback.time,
    }
}

pub(crate) fn recall(
    sources: &impl Sources,
    lineage: impl Fn(&Feed) -> Lineage,
    wanted: Wanted<'_>,
) -> Recalled {
    match wanted {
        Wanted::Matches(service, since) => {
            let matches = sources[service].log().matches.between(since..Timestamp::MAX);
            let matches = matches.filter(|(_, reading)| !reading.is_withdrawal());
            Recalled {
                readings: matches.map(|(_, reading)| (service, reading.clone())).collect(),
                ..Recalled::default()
            }
        }
        Wanted::Current(feed, since) => {
            let (source, own) = (&sources[feed.service], series(sources, feed));
            let entries = own.between(own.last_before(since)..Timestamp::MAX);
            let entries = entries.filter(|(time, _)| !source.is_outvoted_at(feed.column, *time));
            let readings = entries.map(|entry| converted(feed, entry)).collect();
            Recalled { readings, lifetime: source.health().lifetime, ..Recalled::default() }
        }
        Wanted::Values(feed, need) => {
            let lineage = lineage(feed);
            let mut past = values(sources, &lineage, feed, need);
            annotate(sources, &lineage, feed, need, &mut past);
            past
        }
    }
}

fn values(sources: &impl Sources, lineage: &Lineage, feed: &Feed, need: Need) -> Recalled {
    let (own, shift) = (series(sources, feed), lineage.shift);
    let count = own.count_before(need.since).saturating_add_signed(shift);
    let Some(size) = need.block.map(u64::from) else {
        let mut recalled = pieced_together(sources, lineage, feed, need);
        recalled.before = count.saturating_sub(recalled.before);
        recalled.pieced |= shift != 0;
        return recalled;
    };
    // Back to the start of the block or, if that is no longer there, on to the next one.
    let (first, begun) = (own.position(need.since), (count % size) as usize);
    let mut readings = Vec::new();
    if first < begun {
        let need = Need { earlier: begun, block: None, ..need };
        let mut earlier = pieced_together(sources, lineage, feed, need);
        earlier.readings.truncate(begun);
        readings = if earlier.before == begun as u64 { earlier.readings } else { readings };
    }
    let start = first
        .checked_sub(begun)
        .unwrap_or(first + (size as usize - begun) * usize::from(readings.is_empty()));
    let pieced = shift != 0 || !readings.is_empty();
    readings.extend(own.entries.iter().skip(start).map(|entry| converted(feed, entry)));
    Recalled { readings, pieced, ..Recalled::default() }
}

fn series<'a>(sources: &'a impl Sources, feed: &Feed) -> &'a Series<Value> {
    &sources[feed.service].log().columns[feed.column]
}

pub(super) fn converted(feed: &Feed, (time, value): &(Timestamp, Value)) -> (ServiceId, Reading) {
    (feed.service, Reading::at(*time, [converted_value(feed, value)]))
}

pub(crate) fn converted_value(feed: &Feed, value: &Value) -> Value {
    value.as_number().map_or_else(|| value.clone(), |number| Value::number(feed.conversion.apply(number)))
}

/// A feed's history, pieced together from its own readings and, where it was known to be unavailable, its stand-ins'. A
/// sensor that has just been registered or has just recovered must not lose the matches that began earlier. The
/// result's `before` counts the readings from before the wanted time.
fn pieced_together(sources: &impl Sources, lineage: &Lineage, feed: &Feed, need: Need) -> Recalled {
    let own = series(sources, feed);
    // Goes back by instants, since all the readings of one make a single pair for `cov` and `corr`.
    let start = (0..need.earlier).fold(need.since, |time, _| own.last_before(time));
    let mut readings: Vec<_> =
        own.between(start..Timestamp::MAX).map(|entry| converted(feed, entry)).collect();
    let open = sources[feed.service].interrupted();
    let mut holes = holes_within(sources, feed, start..Timestamp::MAX, open);
    for other in lineage.stand_ins.iter().filter(|other| other.service != feed.service) {
        for hole in std::mem::take(&mut holes) {
            readings
                .extend(series(sources, other).between(hole.clone()).map(|entry| converted(other, entry)));
            holes.extend(holes_within(sources, other, hole, true));
        }
    }
    for (stretch, other) in &lineage.predecessors {
        readings.retain(|(_, reading)| !stretch.contains(&reading.time));
        let theirs = series(sources, other);
        let start = (0..need.earlier).fold(need.since.min(stretch.end), |time, _| theirs.last_before(time));
        let times = start.max(stretch.start)..stretch.end;
        readings.extend(theirs.between(times).map(|entry| converted(other, entry)));
    }
    readings.sort_by_key(|(_, reading)| reading.time);
    for other in &lineage.namesakes {
        // A reading that was sent again after an edit is in both logs.
        let is_new =
            |time: &Timestamp| readings.binary_search_by_key(time, |(_, reading)| reading.time).is_err();
        let entries = series(sources, other).between(start..Timestamp::MAX).filter(|(time, _)| is_new(time));
        let added: Vec<_> = entries.map(|entry| converted(other, entry)).collect();
        readings.extend(added);
        readings.sort_by_key(|(_, reading)| reading.time);
    }
    // A counter loses no information when a reading is lost.
    if let Some(filling) = lineage.filling.as_ref().filter(|_| !need.baselines) {
        filling.fill(sources, feed, (own.last_before(start), start), &mut readings);
    }
    let older = &readings[..readings.partition_point(|(_, r)| r.time < need.since)];
    let spare: usize =
        older.chunk_by(|a, b| a.1.time == b.1.time).rev().skip(need.earlier).map(<[_]>::len).sum();
    readings.drain(..spare);
    let before = readings.partition_point(|(_, reading)| reading.time < need.since) as u64;
    Recalled {
        before,
        pieced: readings.iter().any(|(service, _)| *service != feed.service),
        readings,
        ..Recalled::default()
    }
}

/// The ranges in which a feed was unavailable. If `open`, the time since its last reading is one.
fn holes_within(
    sources: &impl Sources,
    feed: &Feed,
    times: Range<Timestamp>,
    open: bool,
) -> Vec<Range<Timestamp>> {
    let returns =
        sources[feed.service].absences().iter().map(|away| away.end).chain(open.then_some(Timestamp::MAX));
    let mut holes: Vec<Range<Timestamp>> = Vec::new();
    // A late reading from before a standby's first one does not cover all the time before it.
    let own = series(sources, feed);
    if sources[feed.service].absences().front().is_some_and(|away| away.start <= Timestamp::MIN.next())
        && let Some((first, _)) = own.entries.front().filter(|_| own.dropped.1 == Timestamp::MIN)
    {
        holes.extend(Some(times.start..times.end.min(*first)).filter(|hole| !hole.is_empty()));
    }
    for back in returns {
        let covered = holes.last().map_or(times.start, |hole| hole.end);
        let hole = series(sources, feed).last_before(back).next().max(covered)..back.min(times.end);
        holes.extend(Some(hole).filter(|hole| !hole.is_empty()));
    }
    holes
}
