//! Reading the log back for a circuit that is being opened.

use eventloom_engine::{Need, Recalled, Wanted};
use eventloom_model::{Feed, Reading, ServiceId, Timestamp, Value};

use crate::log::Series;
use crate::source::Source;

/// `former` are the feeds that the instance has replaced, each with when.
pub(crate) fn recall(sources: &[Source], former: &[(Feed, Timestamp)], wanted: Wanted<'_>) -> Recalled {
    match wanted {
        Wanted::Matches(service, since) => {
            let matches = sources[service.index()].log.matches.between(since..Timestamp::MAX);
            Recalled {
                readings: matches.map(|(_, reading)| (service, reading.clone())).collect(),
                pieced: false,
            }
        }
        Wanted::Values(feed, need @ Need { block: None, .. }) => pieced_together(sources, former, feed, need),
        Wanted::Values(feed, Need { since, block: Some(size), .. }) => {
            let (series, size) = (series(sources, feed), u64::from(size));
            let (dropped, first) = (series.dropped.0, series.position(since) as u64);
            // Back to the start of the block or, if that is no longer there, on to the next one.
            let start = ((dropped + first) / size * size).max(dropped.next_multiple_of(size)) - dropped;
            let entries = series.entries.iter().skip(start as usize);
            Recalled { readings: entries.map(|entry| converted(feed, entry)).collect(), pieced: false }
        }
    }
}

fn series<'a>(sources: &'a [Source], feed: &Feed) -> &'a Series<Value> {
    &sources[feed.service.index()].log.columns[feed.column]
}

fn converted(feed: &Feed, (time, value): &(Timestamp, Value)) -> (ServiceId, Reading) {
    let value = value
        .as_number()
        .map_or_else(|| value.clone(), |number| Value::number(feed.conversion.apply(number)));
    (feed.service, Reading::at(*time, [value]))
}

/// The feed's own past, back to when it was last known to be away. Before that, the past of the
/// sources that served in its place: a sensor that has just been registered, or has just come back,
/// must not cost the matches that began before it did.
fn pieced_together(sources: &[Source], former: &[(Feed, Timestamp)], feed: &Feed, need: Need) -> Recalled {
    let others =
        former.iter().filter(|(other, _)| other.signal == feed.signal && other.service != feed.service);
    // Of two with a reading at one instant the later in this list is taken, so the feed itself comes first.
    let choices: Vec<_> =
        std::iter::once((feed, Timestamp::MAX)).chain(others.map(|(f, until)| (f, *until))).collect();
    let (mut recalled, mut earlier, mut before) = (Recalled::default(), need.earlier, Timestamp::MAX);
    let mut next =
        Some(choices[0]).filter(|_| !sources[feed.service.index()].interrupted || choices.len() == 1);
    loop {
        let last = |(feed, until): &(&Feed, Timestamp)| {
            series(sources, feed)
                .between(Timestamp::MIN..before.min(*until))
                .next_back()
                .map(|(time, _)| *time)
        };
        let latest = || choices.iter().copied().max_by_key(last);
        let Some((from, until, time)) = next.take().or_else(latest).and_then(|c| Some((c.0, c.1, last(&c)?)))
        else {
            break;
        };
        let start = if choices.len() == 1 {
            Timestamp::MIN
        } else {
            sources[from.service.index()].unbroken_since(time)
        };
        for entry in series(sources, from).between(start..before.min(until)).rev() {
            if entry.0 < need.since {
                if earlier == 0 {
                    break;
                }
                earlier -= 1;
            }
            recalled.readings.push(converted(from, entry));
            recalled.pieced |= from.service != feed.service;
        }
        if start == Timestamp::MIN || (start <= need.since && earlier == 0) {
            break;
        }
        before = start;
    }
    recalled.readings.reverse();
    recalled
}
