//! The lifetimes, interruptions and baselines that a circuit needs, besides readings, when it is opened.

use std::collections::BTreeSet;

use eventloom_engine::{Baseline, Marker, Need, Recalled};
use eventloom_model::{Feed, Reading, ServiceId, Timestamp, Value};

use super::lineage::Lineage;
use super::recall::{Sources, converted_value};

/// Adds the lifetimes and the markers that go with a feed's readings.
pub(super) fn annotate(
    sources: &impl Sources,
    lineage: &Lineage,
    feed: &Feed,
    need: Need,
    past: &mut Recalled,
) {
    if need.lapses {
        let others: BTreeSet<_> =
            past.readings.iter().map(|(id, _)| *id).filter(|id| *id != feed.service).collect();
        past.lifetime = sources[feed.service].health().lifetime;
        past.other_lifetimes = others.into_iter().map(|id| (id, sources[id].health().lifetime)).collect();
        past.markers = interruptions(sources, lineage, feed);
        // What happened before its first reading here is over, unless it has never had any.
        let first = past.readings.first().map(|(_, reading)| reading.time);
        let oldest = first
            .or((!need.silence).then_some(need.since))
            .map_or(Timestamp::MIN, |first| first.min(need.since));
        past.markers.retain(|(time, _)| *time >= oldest);
    }
    let is_unheard = |from: &Timestamp| past.readings.first().is_none_or(|(_, first)| first.time > *from);
    if let Some(from) = lineage.watched_from.filter(|from| need.silence && is_unheard(from)) {
        past.markers.insert(0, (from, Marker::Expected));
    }
    if need.baselines {
        past.markers.extend(baselines(sources, lineage, feed, need, past));
    }
    past.markers.sort_by_key(|(time, _)| *time);
}

/// When a feed was down or in maintenance, but for the times that are over and that a stand-in has covered.
fn interruptions(sources: &impl Sources, lineage: &Lineage, feed: &Feed) -> Vec<(Timestamp, Marker)> {
    let mut markers = own_markers(sources, feed);
    let last = sources[feed.service].log().columns[feed.column].last();
    let is_covered = |time| {
        let mut others = lineage.stand_ins.iter().filter(|other| other.service != feed.service);
        Some(time) <= last && others.any(|other| has_value(sources, other, time))
    };
    markers.retain(|(time, marker)| *marker == Marker::Up || !is_covered(*time));
    markers
}

fn own_markers(sources: &impl Sources, feed: &Feed) -> Vec<(Timestamp, Marker)> {
    let source = &sources[feed.service];
    let reports = source.downtimes().of_column(feed.column);
    let reports = reports.map(|report| (report.time, if report.is_down { Marker::Down } else { Marker::Up }));
    let stretches = source.unobserved().stretches().iter();
    let stretches =
        stretches.flat_map(|stretch| [(stretch.start, Marker::Unobserved), (stretch.end, Marker::Up)]);
    let maintenance = source.unobserved().maintenance().map(|stretch| (stretch.start, Marker::Unobserved));
    // A circuit has no instant at the very beginning of time.
    reports.chain(stretches).chain(maintenance).filter(|(time, _)| *time > Timestamp::MIN.next()).collect()
}

fn has_value(sources: &impl Sources, feed: &Feed, time: Timestamp) -> bool {
    let source = &sources[feed.service];
    let last = source.log().columns[feed.column].last_before(time.next());
    let has_ended =
        |(at, marker): &(Timestamp, Marker)| *marker != Marker::Up && (last.next()..=time).contains(at);
    last != Timestamp::MIN
        && source.health().lifetime.is_none_or(|lifetime| time <= last + lifetime.limit)
        && !own_markers(sources, feed).iter().any(has_ended)
}

/// For each run of a stand-in's readings, and for a block, the reading that its first rise counts from.
fn baselines(
    sources: &impl Sources,
    lineage: &Lineage,
    feed: &Feed,
    need: Need,
    past: &Recalled,
) -> Vec<(Timestamp, Marker)> {
    let baseline = |own: &Feed, (time, value): &(Timestamp, Value)| {
        let value = converted_value(own, value).as_number()?;
        Some(Marker::Baseline(Baseline { service: own.service, time: *time, value }))
    };
    if need.block.is_some() && past.readings.is_empty() {
        let last = sources[feed.service].log().columns[feed.column].entries.back();
        return last.and_then(|entry| Some((entry.0, baseline(feed, entry)?))).into_iter().collect();
    }
    let of_run = |(place, run): (usize, &[(ServiceId, Reading)])| {
        let (service, time) = (run[0].0, run[0].1.time);
        let own = [feed].into_iter().chain(&lineage.stand_ins).find(|other| other.service == service)?;
        let series = &sources[service].log().columns[own.column];
        let first = if service != feed.service {
            series.position(time)
        } else if place == 0 && need.block.is_some() {
            // A block may begin between two readings of one instant.
            series.position(time.next()) - run.partition_point(|(_, reading)| reading.time == time)
        } else {
            return None;
        };
        Some((time, baseline(own, series.entries.get(first.checked_sub(1)?)?)?))
    };
    past.readings.chunk_by(|a, b| a.0 == b.0).enumerate().filter_map(of_run).collect()
}
