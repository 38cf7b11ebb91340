//! The metrics of single services. They are written only for a scrape that asks, since there may be very many.

use std::fmt::Write;

use eventloom_model::{Metric, Origin};

use crate::timeliness::quoted;
use crate::wildcard;
use crate::wire::ServiceStatus;
use crate::worker::Driver;

/// Each name and its help.
const GAUGES: [(&str, &str); 4] = [
    ("up", "1 unless the service is down or faulty"),
    ("last_reading_timestamp_seconds", "The time of the service's latest reading"),
    ("quality", "The service's accuracy and completeness, where known"),
    ("value", "The numeric values of the service's latest reading"),
];

/// In Prometheus's text format, for the services whose ids are among the patterns.
pub(crate) fn render(driver: &Driver, patterns: &[String]) -> String {
    let mut families = GAUGES.map(|(name, help)| {
        format!("# HELP eventloom_service_{name} {help}\n# TYPE eventloom_service_{name} gauge\n")
    });
    driver.scan_services(|node, id, service| {
        if !wildcard::is_among(&service.id, patterns) {
            return;
        }
        let mut write = |gauge: usize, more: &str, value: f64| {
            _ = writeln!(
                families[gauge],
                "eventloom_service_{}{{service={}{more}}} {value}",
                GAUGES[gauge].0,
                quoted(&service.id)
            );
        };
        write(0, "", f64::from(ServiceStatus::of(node, id) > ServiceStatus::Faulty));
        if let Some(time) = node.status().last_reading(id) {
            write(1, "", time.0 as f64 / 1e3);
        }
        for metric in [Metric::Accuracy, Metric::Completeness] {
            let figure = node.catalog().entry(id).figures[metric];
            if figure.origin != Origin::Assumed {
                write(2, &format!(",metric={}", quoted(metric.name())), figure.value);
            }
        }
        let latest = node.status().recent_readings(id, 1).pop();
        for (field, value) in
            service.columns().iter().zip(latest.iter().flat_map(|reading| reading.values.iter()))
        {
            if let Some(number) = value.as_number() {
                write(3, &format!(",field={}", quoted(field)), number);
            }
        }
    });
    families.concat()
}
