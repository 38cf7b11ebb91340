//! The metrics of the load monitor and the pre-filters.

use std::fmt::Write;

use eventloom_runtime::Load;
use metrics::{counter, describe_counter};

use crate::worker::Driver;

type Figure = fn(&Load) -> Option<f64>;

const GAUGES: [(&str, &str, Figure); 4] = [
    ("input_rate", "Readings a second that arrive", |load| Some(load.input_rate)),
    ("capacity", "Readings a second that could be processed", Load::capacity),
    ("backlog", "Readings waiting to be processed", |load| Some(load.backlog as f64)),
    ("utilisation", "The input rate as a share of the capacity", |load| Some(load.utilisation())),
];

/// Sets the counters, and returns the gauges as text, since the recorder would keep a name's series for ever.
pub(crate) fn survey(driver: &Driver, named: usize) -> String {
    let core = driver.core();
    let node = core.node();
    crate::measures::survey_overload(
        node.accounts().ledger(),
        node.accounts().escalations().filter(|one| one.is_automatic).count(),
    );
    let counts = node.accounts().prefilter_counts();
    count_prefiltered(counts.dropped, [counts.intervals_found, counts.intervals_missed]);
    let total = node.accounts().load();
    drop(core);
    let (mut streams, mut requests) = (Vec::new(), Vec::new());
    if named > 0 {
        driver.scan_services(|node, id, service| {
            streams.push((service.id.clone(), node.accounts().stream_load(id)))
        });
        requests.extend(
            driver.requests().iter().map(|one| (one.name.clone(), driver.request_figures(&one.name).0)),
        );
    }
    gauges(
        total,
        streams.iter().map(|(id, load)| (&**id, *load)),
        requests.iter().map(|(name, load)| (&**name, *load)),
        named,
    )
}

pub(crate) fn count_prefiltered(dropped: u64, [found, missed]: [u64; 2]) {
    describe_counter!(
        "eventloom_prefiltered_total",
        "Accepted readings that a pre-filter kept from the engine"
    );
    describe_counter!(
        "eventloom_sampled_intervals_total",
        "Intervals that the `sampled` pre-filter found and missed"
    );
    counter!("eventloom_prefiltered_total").absolute(dropped);
    for (fate, count) in [("found", found), ("missed", missed)] {
        counter!("eventloom_sampled_intervals_total", "fate" => fate).absolute(count);
    }
}

pub(crate) fn gauges<'a>(
    total: Load,
    streams: impl Iterator<Item = (&'a str, Load)>,
    requests: impl Iterator<Item = (&'a str, Load)>,
    named: usize,
) -> String {
    let mut text = String::new();
    write_gauges(&mut text, "eventloom", &[(String::new(), total)]);
    if named > 0 {
        write_gauges(&mut text, "eventloom_stream", &busiest("stream", streams, named));
        write_gauges(&mut text, "eventloom_request", &busiest("request", requests, named));
    }
    text
}

/// The `count` highest loads, each with its formatted label.
fn busiest<'a>(
    label: &str,
    loads: impl Iterator<Item = (&'a str, Load)>,
    count: usize,
) -> Vec<(String, Load)> {
    let mut loads: Vec<_> = loads.collect();
    loads.sort_by(|(_, a), (_, b)| {
        b.utilisation().total_cmp(&a.utilisation()).then(b.backlog.cmp(&a.backlog))
    });
    loads
        .into_iter()
        .take(count)
        .map(|(name, load)| (format!("{{{label}=\"{}\"}}", escaped(name)), load))
        .collect()
}

/// Escapes a name for use as a label's value.
pub(crate) fn escaped(name: &str) -> String {
    name.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

fn write_gauges(text: &mut String, prefix: &str, loads: &[(String, Load)]) {
    for (name, help, figure) in GAUGES {
        _ = writeln!(text, "# HELP {prefix}_{name} {help}\n# TYPE {prefix}_{name} gauge");
        for (label, load) in loads {
            figure(load).into_iter().for_each(|value| _ = writeln!(text, "{prefix}_{name}{label} {value}"));
        }
    }
}
