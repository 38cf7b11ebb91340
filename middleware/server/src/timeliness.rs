//! The metrics of sources' delays and requests' watermarks. They are rendered at each scrape, so that deleted sources
//! and requests disappear from them.

use std::cmp::Reverse;
use std::fmt::Write;
use std::sync::Arc;

use eventloom_model::{Duration, Name, Request, Timestamp};
use eventloom_runtime::HeldBy;

use crate::worker::Driver;

/// The least watermark among a request's instances, and what holds it back.
pub(crate) fn least_watermark(driver: &Driver, request: &str) -> Option<(Timestamp, HeldBy)> {
    let mut least: Option<(Timestamp, HeldBy)> = None;
    driver.scan(driver.states(request), |node, (key, _)| {
        let own = node.status().watermark(request, &key);
        least = least.take().into_iter().chain(own).min_by_key(|(time, _)| *time);
    });
    least
}

/// The API's name for what holds a watermark back, and the service if there is one.
pub(crate) fn cause(held_by: &HeldBy) -> (&'static str, Option<&Name>) {
    match held_by {
        HeldBy::Delay(service) => ("delay", Some(service)),
        HeldBy::Overdue(service) => ("overdue", Some(service)),
        HeldBy::LateReadings => ("late_readings", None),
        HeldBy::Backfill => ("backfill", None),
        HeldBy::DeferredReadings => ("deferred_readings", None),
        HeldBy::Nothing => ("nothing", None),
    }
}

/// The inverse of [`cause`].
pub(crate) fn of_cause(name: &str, service: Option<Name>) -> Option<HeldBy> {
    let named = service.into_iter().flat_map(|id| [HeldBy::Delay(id.clone()), HeldBy::Overdue(id)]);
    let others = [HeldBy::LateReadings, HeldBy::Backfill, HeldBy::DeferredReadings, HeldBy::Nothing];
    named.chain(others).find(|one| cause(one).0 == name)
}

/// Formats a string as a label's value.
pub(crate) fn quoted(label: &str) -> String {
    format!("\"{}\"", label.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

/// In Prometheus's text format: the worst of all, and by name the `named` services with the longest delays and as
/// many requests with the oldest watermarks.
pub(crate) fn render(driver: &Driver, named: usize) -> String {
    let (mut services, mut out) = (Vec::<(Name, Duration, Duration)>::new(), String::new());
    driver.scan_services(|node, id, service| {
        services.extend(node.status().delay(id).map(|(delay, offset)| (service.id.clone(), delay, offset)));
    });
    services.sort_by_key(|(_, delay, _)| Reverse(delay.0.abs()));
    let least = |request: Arc<Request>| Some((least_watermark(driver, &request.name)?, request));
    let mut requests: Vec<_> = driver.requests().into_iter().filter_map(least).collect();
    requests.sort_by_key(|((time, _), _)| *time);

    let mut gauge = |name: &str, help: &str, rows: Vec<(String, i64)>| {
        if !rows.is_empty() {
            _ = writeln!(
                out,
                "# HELP eventloom_{name}_seconds {help}\n# TYPE eventloom_{name}_seconds gauge"
            );
        }
        rows.iter().for_each(|(labels, ms)| {
            _ = writeln!(out, "eventloom_{name}_seconds{labels} {}", *ms as f64 / 1e3)
        });
    };
    let worst = |value: Option<i64>| vec![(String::new(), value.unwrap_or(0))];
    gauge(
        "longest_delay",
        "The longest measured delay of any service",
        worst(services.iter().map(|one| one.1.0).max()),
    );
    let offset = services.iter().map(|one| one.2.0).max_by_key(|offset| offset.abs());
    gauge(
        "largest_clock_offset",
        "The clock offset of any service that is furthest from zero",
        worst(offset),
    );
    let oldest = requests
        .first()
        .map(|((time, held_by), _)| (format!("{{held_by=\"{}\"}}", cause(held_by).0), time.0));
    gauge("oldest_watermark", "The oldest watermark of any request", oldest.into_iter().collect());

    services.truncate(named);
    let label = |id: &Name| format!("{{service={}}}", quoted(id));
    let delays = services.iter().map(|(id, delay, _)| (label(id), delay.0));
    gauge(
        "service_delay",
        "The delay within which nearly all of the service's readings arrive",
        delays.collect(),
    );
    let offsets = services.iter().map(|(id, _, offset)| (label(id), offset.0));
    gauge(
        "service_clock_offset",
        "The service's clock offset: the smallest recent delay of its readings",
        offsets.collect(),
    );
    let watermarks = requests.iter().take(named).map(|((time, held_by), request)| {
        let (cause, service) = cause(held_by);
        let service = service.map(|id| format!(",service={}", quoted(id))).unwrap_or_default();
        (format!("{{request={},held_by=\"{cause}\"{service}}}", quoted(&request.name)), time.0)
    });
    gauge(
        "request_watermark",
        "The request's watermark: the event time that all its instances have reached",
        watermarks.collect(),
    );
    out
}
