//! Opening an instance's circuit on the engine, with its windows filled from the logs.

use eventloom_engine::{ShardedEngine, ShardedOutlet};
use eventloom_model::{Feed, Timestamp};

use super::lineage::Lineages;
use super::recall::recall;
use crate::context::Context;

/// Opens the circuit of the active epoch for the matches from an instant on. Also returns the number of readings
/// replayed.
pub(super) fn open_warm(
    engine: &mut ShardedEngine,
    cx: &Context,
    id: usize,
    from: Timestamp,
) -> (ShardedOutlet, usize) {
    let instance = &cx.instances[id];
    let epoch = &instance.epochs[instance.active];
    let lineages = Lineages::new(&cx.catalog, &cx.sources, instance);
    let lineage = |feed: &Feed| lineages.of(instance.active, feed, from..Timestamp::MAX);
    // Pick its own sensor, not one that all instances of its request read, so that they spread over the shards.
    let anchor = epoch.sources.iter().copied().min_by_key(|service| cx.usage.readers(*service).len());
    let (anchor, mut count) = (anchor.unwrap_or(instance.offered.id), 0);
    let outlet =
        engine.open((&epoch.circuit, anchor), epoch.brief.engine, (id, instance.lane), from, |wanted| {
            let own = wanted.service();
            let mut recalled = recall(&cx.sources, lineage, wanted);
            let readings = &mut recalled.readings;
            // No stand-in covers a time whose readings are only deferred.
            let deferred = cx.awaited.newest_deferred(own);
            if deferred != Timestamp::MIN {
                let awaited = cx.sources[own].log().last().next()..=deferred;
                readings.retain(|(from, reading)| *from == own || !awaited.contains(&reading.time));
            }
            let fed = cx.lags.fed(instance.lane, own);
            readings.truncate(readings.partition_point(|(_, reading)| reading.time <= fed));
            count += readings.len();
            recalled
        });
    (outlet, count)
}
