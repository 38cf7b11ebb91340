//! Prepares an instance for forwarding to a peer, with all the history that its matches can depend on.

use std::collections::BTreeMap;
use std::ops::Range;

use eventloom_engine::{Need, Wanted};
use eventloom_model::{Circuit, Feed, Name, Pattern, Signal, Timestamp};
use eventloom_planner::portable_pattern;

use super::shipment::numbered;
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::evaluation::lineage::Lineages;
use crate::evaluation::recall::{converted_value, recall};
use crate::evaluation::remote::MOST_VALUES;
use crate::instances::away::Opening;
use crate::sources::log::Past;

/// This many more values of each signal are sent, so that a slightly late reading does not end the stay.
const SPARE_VALUES: usize = 256;

fn with_numbers(mut pattern: Pattern, signals: &[&Signal]) -> Option<Pattern> {
    let mut is_whole = true;
    pattern.visit_conditions_mut(&mut |condition| {
        condition.visit_terms_mut(&mut |term| {
            for signal in term.own_signals_mut() {
                match signals.binary_search(&&*signal) {
                    Ok(number) => *signal = numbered(number),
                    Err(_) => is_whole = false,
                }
            }
        });
    });
    is_whole.then_some(pattern)
}

/// Moves an instance to a peer. False if that is not possible just now. `room` is the most values for the warm-up.
pub(super) fn depart(
    cx: &mut Context,
    evaluator: &mut Evaluator,
    id: usize,
    host: &Name,
    quota: &mut usize,
) -> Result<bool, &'static str> {
    evaluator.evaluate(cx, id);
    let instance = &cx.instances[id];
    let is_settled = instance.only_drains() && instance.trigger.is_none();
    if !is_settled {
        return Ok(false);
    }
    let (pattern, feeds) = outline_for_host(cx, id)?;
    let (epoch, from) = (instance.last_epoch(), instance.evaluated.next());
    let (since, earlier, lapses) =
        (epoch.lookback.since(from), epoch.lookback.readings, !epoch.lapsing.is_empty());
    let need = Need {
        since,
        earlier,
        block: None,
        lapses,
        silence: epoch.brief.pattern.watches_silence(),
        baselines: false,
    };
    let stretches: Vec<Range<usize>> = feeds.iter().map(|feed| stretch_of(cx, feed, need)).collect();
    let size: usize = stretches.iter().map(Range::len).sum();
    if size > *quota {
        return if size > MOST_VALUES {
            Err("its windows hold too many readings to send")
        } else {
            Ok(false)
        };
    }
    let lineages = Lineages::new(&cx.catalog, &cx.sources, instance);
    let lineage = |feed: &Feed| lineages.of(instance.epochs.len() - 1, feed, from..Timestamp::MAX);
    for past in feeds.iter().map(|feed| recall(&cx.sources, lineage, Wanted::Values(feed, need))) {
        if past.pieced {
            return Err("its windows still hold a stand-in's readings");
        } else if !past.markers.is_empty() {
            return Err(
                "its windows cover a time in which a sensor was down, in maintenance or had not yet reported",
            );
        }
    }
    *quota -= size;
    let pasts = feeds
        .iter()
        .zip(stretches)
        .map(|(feed, stretch)| (past_of(cx, feed, stretch), cx.sources[feed.service].health().lifetime))
        .collect();
    evaluator.begin_stay(cx, id, host, feeds, Opening { pattern, from, pasts });
    Ok(true)
}

/// Its pattern over numbered signals, and the feed of each.
fn outline_for_host(cx: &Context, id: usize) -> Result<(Pattern, Vec<Feed>), &'static str> {
    let (instance, mut is_plain) = (&cx.instances[id], true);
    let epoch = instance.last_epoch();
    epoch.circuit.visit_leaves(&mut |leaf| is_plain &= matches!(leaf, Circuit::Condition(..)));
    if !is_plain {
        return Err("another engine already computes a part of it");
    }
    if epoch.combines {
        return Err("it combines several sensors");
    }
    let signals: Vec<&Signal> = epoch.brief.signals().collect();
    let request = &cx.requests[&instance.request].request;
    let pattern = portable_pattern(&cx.catalog, request, instance.key.as_ref(), &epoch.brief);
    let pattern = pattern.and_then(|pattern| with_numbers(pattern, &signals));
    let pattern = pattern
        .filter(|pattern| Some(pattern.canonical()) == with_numbers(epoch.brief.pattern.clone(), &signals))
        .ok_or("its pattern is not one that a peer can run")?;
    let mut feeds: BTreeMap<&Signal, &Feed> = BTreeMap::new();
    let agree =
        epoch.circuit.feeds().into_iter().all(|feed| *feeds.entry(&feed.signal).or_insert(feed) == feed);
    if agree && feeds.keys().eq(&signals) {
        Ok((pattern, feeds.into_values().cloned().collect()))
    } else {
        Err("the requests that it reuses read one signal from different services")
    }
}

/// The positions in a feed's log that are sent to the host.
fn stretch_of(cx: &Context, feed: &Feed, need: Need) -> Range<usize> {
    let series = &cx.sources[feed.service].log().columns[feed.column];
    let start =
        (0..need.earlier.min(series.entries.len())).fold(need.since, |time, _| series.last_before(time));
    series.position(start).saturating_sub(SPARE_VALUES)..series.entries.len()
}

fn past_of(cx: &Context, feed: &Feed, stretch: Range<usize>) -> Past {
    let series = &cx.sources[feed.service].log().columns[feed.column];
    let last = stretch.start.checked_sub(1).map_or(series.dropped.1, |last| series.entries[last].0);
    let dropped = (series.dropped.0 + stretch.start as u64, last);
    let values = series.entries.range(stretch).map(|(time, value)| (*time, converted_value(feed, value)));
    Past { dropped, values: values.collect() }
}
