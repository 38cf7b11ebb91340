//! Filling the logs again after a restart or a takeover, without judging or evaluating anything.

use eventloom_model::{Duration, Reading, ServiceId, Timestamp, Value};
use eventloom_planner::Mode;

use super::SourceTable;
use super::delay::Timeliness;
use super::log::{Log, Places, Series};
use super::monitor::Monitor;
use super::source::Source;
use super::verdict::Verdict;

/// Restores a stored reading, with the places that its values were given. Whatever retention has dropped came no later
/// than `dropped_until`. False if none of its values counted.
pub(crate) fn put_back_reading(
    sources: &mut SourceTable,
    id: ServiceId,
    mut reading: Reading,
    places: &[u64],
    (arrival, dropped_until): (Timestamp, Timestamp),
) -> bool {
    let (time, counts) = (reading.time, sources[id].places());
    let began_anew = counts.iter().zip(places).any(|(count, place)| (1..=*count).contains(place));
    let source = &mut sources.sources[id.index()];
    for ((column, count), place) in source.log.columns.iter_mut().zip(counts).zip(places) {
        if let Some(last) = column.last().filter(|_| *place > count + 1) {
            // Damage has cost the values in between. They still count, and their time was no silence.
            column.dropped.0 += place - count - 1;
            source.unobserved.add(last.next()..time);
        }
    }
    if began_anew {
        // The service had been deleted, and was registered again.
        (source.log, source.latest) = (Log::new(source.checks.len()), Timestamp::MIN);
    }
    for (check, value) in source.checks.iter_mut().zip(&mut reading.values) {
        check.coerce(value);
        // Called only to update the detection of stuck values. The places record what was decided.
        check.fault(value, time);
    }
    source.log.first_sight(&reading);
    source.checks.iter().zip(&mut reading.values).for_each(|(check, value)| check.calibrate(value, time));
    let is_heard = source.checks.is_empty() || reading.values.iter().any(Value::is_known);
    let is_ahead = is_heard && source.delay.observe(time, source.latest, arrival, false) == Timeliness::Ahead;
    source.told_offset = source.delay.offset().unwrap_or(source.told_offset);
    if time >= source.latest && is_heard && !is_ahead {
        (source.latest, source.health.heard) = (time, arrival);
        sources.latest = sources.latest.max(time);
    }
    if places.iter().all(|place| *place == 0) {
        source.log.forget(time, source.latest, &source.retention);
        return false;
    }
    if source.checks.is_empty() {
        count_from(&mut source.log.matches, places[0], dropped_until);
    }
    for ((column, value), place) in source.log.columns.iter_mut().zip(&mut reading.values).zip(places) {
        match place {
            0 => *value = Value::Unknown,
            _ => count_from(column, *place, dropped_until),
        }
    }
    source.log.note_order(time, &mut sources.arrivals);
    source.log.append(reading, source.latest, &source.retention);
    true
}

/// The places that a reading from a cluster's journal was given, by its verdict. One that has none is judged here.
/// None if it left no trace.
pub(crate) fn places_by_verdict(
    source: &mut Source,
    reading: &mut Reading,
    mode: Mode,
    verdict: Option<Verdict>,
    lateness: Duration,
) -> Option<Places> {
    let (mut places, time) = (source.places(), reading.time);
    source.checks.iter().zip(&mut reading.values).for_each(|(check, value)| check.coerce(value));
    let is_in_time = time >= source.latest - lateness;
    let is_taken = match verdict {
        None => is_in_time && source.log.first_sight(reading),
        Some(Verdict::Deferred) => source.log.first_sight(reading),
        Some(_) => true,
    };
    if !is_taken {
        return None;
    }
    for (column, place) in places.iter_mut().enumerate() {
        let decided = verdict.as_ref().and_then(|verdict| verdict.keeps(column));
        let is_sound = source.checks.get_mut(column).is_none_or(|check| {
            let value = reading.values.get(column).filter(|value| value.is_known());
            value.is_some_and(|value| decided.unwrap_or_else(|| check.fault(value, time).is_none()))
        });
        *place = if mode.is_evaluated() && is_sound { *place + 1 } else { 0 };
    }
    Some(places)
}

/// Notes how many values of each column came before those that have been restored, and no later than `floor`.
pub(crate) fn count_earlier(
    sources: &mut SourceTable,
    id: ServiceId,
    (latest, earlier): (Timestamp, Places),
    floor: Timestamp,
) {
    sources.latest = sources.latest.max(latest);
    let source = &mut sources[id];
    source.latest = source.latest.max(latest);
    let log = &mut source.log;
    let columns = log.columns.iter_mut().zip(&earlier);
    let mut unread = columns.map(|(column, count)| put_before(column, *count, floor)).max();
    if log.columns.is_empty() {
        unread = earlier.first().map(|count| put_before(&mut log.matches, *count, floor));
    }
    log.forget_through(unread.unwrap_or(Timestamp::MIN));
}

/// Records the latest time and the delay of a source whose readings go to another node.
pub(crate) fn follow_latest(source: &mut Source, latest: Timestamp, delay: Option<(Duration, Duration)>) {
    (source.latest, source.followed_delay) = (latest, delay);
}

/// Sets when a source was last heard, by the node's clock.
pub(crate) fn restore_heard(monitor: &mut Monitor, id: ServiceId, heard: Timestamp) {
    monitor.sources[id].health.heard = heard;
    monitor.set_timer(id);
}

/// Caps every source's registration time at `now`.
pub(crate) fn cap_registrations(sources: &mut SourceTable, now: Timestamp) {
    for source in &mut sources.sources {
        source.registered = source.registered.min(now);
    }
}

/// Notes that retention has dropped the values before the first that is restored.
fn count_from<T>(series: &mut Series<T>, place: u64, dropped_until: Timestamp) {
    if series.entries.is_empty() && place > 1 {
        series.dropped = (place - 1, dropped_until);
    }
}

/// Returns the latest time that those values can have had.
fn put_before<T>(series: &mut Series<T>, count: u64, floor: Timestamp) -> Timestamp {
    if count == 0 {
        return Timestamp::MIN;
    }
    // The first that has been restored bounds nothing, as it may have come late.
    series.dropped = (series.dropped.0 + count, series.dropped.1.max(floor));
    floor
}

/// Records that the store may have readings up to this time for a log into which nothing was restored.
pub(crate) fn note_unread(source: &mut Source, through: Timestamp) {
    let log = &mut source.log;
    if log.size() == 0 && source.mark.is_none() && source.registered <= through {
        log.columns.iter_mut().for_each(|column| column.dropped.1 = column.dropped.1.max(through));
        if log.columns.is_empty() {
            log.matches.dropped.1 = log.matches.dropped.1.max(through);
        }
    }
    log.forget_through(log.whole_since(0).previous());
}
