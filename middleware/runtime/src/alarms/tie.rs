//! Breaks the tie between a raising and a clearing match that end at one instant: the last reading to arrive wins.

use eventloom_engine::Test;
use eventloom_model::{Circuit, Timestamp, Value};

use crate::context::Context;
use crate::evaluation::recall::converted_value;

/// Whether the clearing match's reading arrived last. False if one reading serves both matches, or neither has a
/// reading at that instant.
pub(super) fn clears_last(cx: &Context, raiser: usize, clearer: usize, time: Timestamp) -> bool {
    last_reading(cx, clearer, time) > last_reading(cx, raiser, time)
}

/// Of an instant's readings that pass any of an instance's conditions: when its service last sent one among all
/// services, and its place among that service's.
fn last_reading(cx: &Context, id: usize, time: Timestamp) -> Option<(u64, usize)> {
    let (instance, mut last) = (&cx.instances[id], None);
    instance.epochs[instance.epoch_at(time)].circuit.visit_leaves(&mut |leaf| {
        let Circuit::Condition(condition, feeds) = leaf else { return };
        let test = Test::of(&condition.expr);
        for feed in feeds.iter().filter(|feed| feed.through.is_none()) {
            let log = cx.sources[feed.service].log();
            let passes =
                |value: &Value| test.as_ref().is_none_or(|test| test.holds(&converted_value(feed, value)));
            let readings = log.columns[feed.column].between(time..time.next()).enumerate();
            let place = readings.filter(|(_, (_, value))| passes(value)).map(|(place, _)| place).last();
            last = last.max(place.map(|place| (log.arrival_number(time), place)));
        }
    });
    last
}
