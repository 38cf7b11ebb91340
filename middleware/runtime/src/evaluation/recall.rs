//! Reading the log back for a circuit that is being opened.

use std::cmp::Reverse;
use std::ops::Range;

use eventloom_engine::{Need, Recalled, Wanted};
use eventloom_model::{Feed, Reading, ServiceId, Timestamp, Value};
use eventloom_planner::Catalog;

use crate::instances::Instance;
use crate::sources::SourceTable;
use crate::sources::log::Series;

/// The feeds that may fill the holes in the past of an epoch's feed, the first choice first. Later plans
/// leave the order as it is, or evaluating the epoch again would find matches in another sensor's past.
pub(crate) fn stand_ins(catalog: &Catalog, instance: &Instance, epoch: usize, feed: &Feed) -> Vec<Feed> {
    let last_read = |feed: &Feed| instance.epochs.range(..=epoch).rposition(|one| one.reads(feed.service));
    let is_later =
        |feed: &Feed| last_read(feed).is_none() && instance.epochs.iter().any(|one| one.reads(feed.service));
    let former = instance.former.iter().rev().filter(|other| other.signal == feed.signal).cloned();
    let (later, mut earlier): (Vec<_>, Vec<_>) = former.partition(is_later);
    earlier.sort_by_key(|feed| Reverse(last_read(feed)));
    earlier.into_iter().chain(catalog.feeds(&feed.signal)).chain(later).collect()
}

pub(crate) fn recall(
    sources: &SourceTable,
    stand_ins: impl Fn(&Feed) -> Vec<Feed>,
    namesakes: impl Fn(&Feed) -> Vec<Feed>,
    wanted: Wanted<'_>,
) -> Recalled {
    match wanted {
        Wanted::Matches(service, since) => {
            let matches = sources[service].log().matches.between(since..Timestamp::MAX);
            Recalled {
                readings: matches.map(|(_, reading)| (service, reading.clone())).collect(),
                ..Recalled::default()
            }
        }
        Wanted::Values(feed, need @ Need { block: None, .. }) => {
            pieced_together(sources, stand_ins, &namesakes(feed), feed, need)
        }
        Wanted::Values(feed, Need { since, block: Some(size), .. }) => {
            let (series, size) = (series(sources, feed), u64::from(size));
            let (dropped, first) = (series.dropped.0, series.position(since) as u64);
            // Back to the start of the block or, if that is no longer there, on to the next one.
            let start = ((dropped + first) / size * size).max(dropped.next_multiple_of(size)) - dropped;
            let entries = series.entries.iter().skip(start as usize);
            Recalled {
                readings: entries.map(|entry| converted(feed, entry)).collect(),
                ..Recalled::default()
            }
        }
    }
}

fn series<'a>(sources: &'a SourceTable, feed: &Feed) -> &'a Series<Value> {
    &sources[feed.service].log().columns[feed.column]
}

fn converted(feed: &Feed, (time, value): &(Timestamp, Value)) -> (ServiceId, Reading) {
    (feed.service, Reading::at(*time, [converted_value(feed, value)]))
}

pub(crate) fn converted_value(feed: &Feed, value: &Value) -> Value {
    value.as_number().map_or_else(|| value.clone(), |number| Value::number(feed.conversion.apply(number)))
}

/// The feed's own past and, where it is known to have been away, that of its stand-ins: a sensor that
/// has just been registered, or has just come back, must not cost the matches that began before it did.
fn pieced_together(
    sources: &SourceTable,
    stand_ins: impl Fn(&Feed) -> Vec<Feed>,
    namesakes: &[Feed],
    feed: &Feed,
    need: Need,
) -> Recalled {
    let own = series(sources, feed);
    // Goes back by instants, since all the readings of one make a single pair for `cov` and `corr`.
    let start = (0..need.earlier).fold(need.since, |time, _| own.last_before(time));
    let mut readings: Vec<_> =
        own.between(start..Timestamp::MAX).map(|entry| converted(feed, entry)).collect();
    let open = sources[feed.service].interrupted();
    let mut holes = holes_within(sources, feed, start..Timestamp::MAX, open);
    let others = if holes.is_empty() { Vec::new() } else { stand_ins(feed) };
    for other in others.iter().filter(|other| other.service != feed.service) {
        for hole in std::mem::take(&mut holes) {
            readings
                .extend(series(sources, other).between(hole.clone()).map(|entry| converted(other, entry)));
            holes.extend(holes_within(sources, other, hole, true));
        }
    }
    readings.sort_by_key(|(_, reading)| reading.time);
    for other in namesakes {
        // A reading that was sent again after an edit is in both logs.
        let is_new =
            |time: &Timestamp| readings.binary_search_by_key(time, |(_, reading)| reading.time).is_err();
        let entries = series(sources, other).between(start..Timestamp::MAX).filter(|(time, _)| is_new(time));
        let added: Vec<_> = entries.map(|entry| converted(other, entry)).collect();
        readings.extend(added);
        readings.sort_by_key(|(_, reading)| reading.time);
    }
    let older = &readings[..readings.partition_point(|(_, r)| r.time < need.since)];
    let spare: usize =
        older.chunk_by(|a, b| a.1.time == b.1.time).rev().skip(need.earlier).map(<[_]>::len).sum();
    readings.drain(..spare);
    let kept = readings.partition_point(|(_, reading)| reading.time < need.since);
    let before = (own.dropped.0 + own.position(need.since) as u64).saturating_sub(kept as u64);
    Recalled { before, pieced: readings.iter().any(|(service, _)| *service != feed.service), readings }
}

/// The stretches in which a feed was away. If `open`, the time since its last reading is one.
fn holes_within(
    sources: &SourceTable,
    feed: &Feed,
    times: Range<Timestamp>,
    open: bool,
) -> Vec<Range<Timestamp>> {
    let returns =
        sources[feed.service].absences().iter().map(|away| away.end).chain(open.then_some(Timestamp::MAX));
    let mut holes: Vec<Range<Timestamp>> = Vec::new();
    for back in returns {
        let covered = holes.last().map_or(times.start, |hole| hole.end);
        let hole = series(sources, feed).last_before(back).next().max(covered)..back.min(times.end);
        holes.extend(Some(hole).filter(|hole| !hole.is_empty()));
    }
    holes
}
