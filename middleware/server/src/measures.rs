//! The Prometheus metrics. A label's values come from the code and never from the data, so they are few.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use eventloom_model::Severity;
use eventloom_runtime::{Cause, Ledger, Output, State};
use metrics::{Counter, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use crate::views::active_alarms;
use crate::worker::Driver;
use crate::{Stream, Tally};

const BUCKETS: [f64; 12] = [0.0001, 0.00025, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0];
/// How often histogram samples are sorted into buckets. Each sample stays in memory until then.
const UPKEEP: Duration = Duration::from_secs(5);
const STEPS: [&str; 5] = ["none", "local", "recompose", "parent", "global"];
const NOTICE_TYPES: &str = "down fault up clock disagreement calibration useless gap no_instance clearing escalation forwarding \
    quality_stream source_down source_up source_loss mapping device_registered device_refused subscription_failing \
    subscription_recovered subscription_lagging subscription_caught_up subscription_behind subscription_idle \
    subscription_refused broken_reader peer_down peer_up restart outputs site storage_damage retention storage_failing \
    storage_recovered set_aside";
const STATUSES: [&str; 5] = ["up", "recovering", "faulty", "down", "maintenance"];

static RECORDER: LazyLock<PrometheusHandle> = LazyLock::new(|| {
    let recorder =
        PrometheusBuilder::new().set_buckets(&BUCKETS).and_then(PrometheusBuilder::install_recorder);
    let recorder = recorder.expect("there are buckets, and no other recorder");
    describe_counter!("eventloom_rows_total", "Rows of readings and quality updates, by outcome");
    describe_counter!("eventloom_rows_set_aside_total", "Invalid and unrouted rows, by cause");
    describe_counter!("eventloom_readings_received_total", "Routed readings, including resends");
    describe_counter!("eventloom_readings_total", "Routed readings that are not deferred, by outcome");
    describe_gauge!("eventloom_readings_deferred", "Deferred readings that wait on disk");
    describe_gauge!("eventloom_escalations", "Active escalations, by who started them");
    describe_counter!("eventloom_matches_total", "Matches of all requests");
    describe_counter!("eventloom_corrections_total", "Revisions and withdrawals of matches");
    describe_counter!("eventloom_notices_total", "Notices, except changes of plan and state");
    describe_counter!(
        "eventloom_adaptations_total",
        "Plan changes, by cause and by the step that found the plan"
    );
    describe_histogram!("eventloom_adaptation_seconds", "The time for a plan's search and takeover");
    describe_gauge!("eventloom_requests", "Requests, by the state of their worst instance");
    describe_gauge!("eventloom_services", "Services, by status");
    describe_counter!("eventloom_http_calls_total", "HTTP calls");
    describe_histogram!(
        "eventloom_http_call_seconds",
        "The time from receiving a call's headers to sending the reply's headers"
    );
    describe_gauge!("eventloom_http_connections", "Open connections");
    describe_histogram!("eventloom_storage_commit_seconds", "The time to store one batch");
    describe_gauge!("eventloom_storage_log_bytes", "The size of the stored readings and the log");
    describe_gauge!("eventloom_storage_failing", "1 while the data folder cannot be written");
    describe_counter!(
        "eventloom_sparql_refused_total",
        "SPARQL calls and trials that were refused, by cause"
    );
    describe_counter!("eventloom_source_messages_total", "Messages that each source has received");
    describe_gauge!("eventloom_guests", "Other servers' instances that run here");
    describe_gauge!("eventloom_live_feeds", "Open feeds of server-sent events");
    describe_counter!(
        "eventloom_log_lines_dropped_total",
        "Log lines lost because nobody read standard error"
    );
    describe_counter!("eventloom_alarm_transitions_total", "Transitions of alarms");
    describe_gauge!("eventloom_alarms", "Active alarms, by severity and state");
    describe_gauge!("eventloom_health_alarms", "Active alarms about sensors, requests and connections");
    describe_counter!(
        "eventloom_deliveries_refused_total",
        "Entries that receivers have permanently rejected"
    );
    describe_counter!("eventloom_deliveries_total", "Entries that receivers have accepted");
    describe_counter!("eventloom_delivery_failures_total", "Attempts to deliver that have failed");
    describe_counter!(
        "eventloom_deliveries_missed_total",
        "Entries dropped by retention before they were sent"
    );
    recorder
});

static MATCHES: LazyLock<Counter> = LazyLock::new(|| counter!("eventloom_matches_total"));

/// Installs the metrics recorder. Anything counted before this is lost.
pub(crate) fn start() {
    LazyLock::force(&RECORDER);
    LazyLock::force(&MATCHES);
    // Prometheus sees no increase in a counter that appears with its first count.
    let plain =
        "prefiltered log_lines_dropped deliveries delivery_failures deliveries_missed deliveries_refused";
    for name in plain.split(' ') {
        counter!(format!("eventloom_{name}_total")).increment(0);
    }
    for (name, label, values) in [
        ("corrections", "kind", "revision withdrawal"),
        ("alarm_transitions", "type", "silenced raised reminded acknowledged cleared"),
        ("sparql_refused", "cause", "busy cost"),
        ("sampled_intervals", "fate", "found missed"),
        ("notices", "type", NOTICE_TYPES),
    ] {
        values
            .split_whitespace()
            .for_each(|value| counter!(format!("eventloom_{name}_total"), label => value).increment(0));
    }
    for kind in ["events", "qos"] {
        count_rows(kind, &Tally::default());
        counter!("eventloom_rows_set_aside_total", "kind" => kind, "cause" => "unknown service").increment(0);
    }
    for (cause, step) in Cause::ALL.iter().flat_map(|cause| STEPS.map(|step| (cause.name(), step))) {
        counter!("eventloom_adaptations_total", "cause" => cause, "step" => step).increment(0);
    }
}

/// Runs the recorder's periodic upkeep, and never returns.
pub(crate) async fn keep_up() {
    loop {
        tokio::time::sleep(UPKEEP).await;
        RECORDER.run_upkeep();
    }
}

pub(crate) fn record(output: &Output) {
    match output {
        Output::Match(found) if found.revision == 1 => MATCHES.increment(1),
        Output::Match(found) => {
            let kind = if found.is_withdrawn() { "withdrawal" } else { "revision" };
            counter!("eventloom_corrections_total", "kind" => kind).increment(1);
        }
        Output::Plan(change) => {
            let (cause, step) = (change.cause.name(), change.step.map_or("none", |step| step.name()));
            counter!("eventloom_adaptations_total", "cause" => cause, "step" => step).increment(1);
            histogram!("eventloom_adaptation_seconds", "step" => step).record(change.micros as f64 / 1e6);
        }
        Output::Notice(notice) => count_notice(notice.kind.name()),
        Output::State(_) | Output::Search(_) => {}
    }
}

pub(crate) fn count_notice(kind: &str) {
    counter!("eventloom_notices_total", "type" => kind.to_owned()).increment(1);
}

/// Adds a tally to the row counters. `kind` is `events` or `qos`.
pub(crate) fn count_rows(kind: &'static str, tally: &Tally) {
    let Tally { accepted, duplicate, invalid, unrouted, .. } = *tally;
    let fates =
        [("accepted", accepted), ("duplicate", duplicate), ("invalid", invalid), ("unrouted", unrouted)];
    for (fate, count) in fates {
        counter!("eventloom_rows_total", "kind" => kind, "fate" => fate).increment(count);
    }
    for (topic, count, _) in tally.topics() {
        counter!("eventloom_rows_set_aside_total", "kind" => kind, "cause" => topic).increment(count);
    }
}

/// Sets the overload metrics. `escalations` is the number of the controller's escalations.
pub(crate) fn survey_overload(ledger: Ledger, escalations: usize) {
    let Ledger { received, processed, prefiltered, deferred, forwarded, shed, refused } = ledger;
    counter!("eventloom_readings_received_total").absolute(received);
    gauge!("eventloom_readings_deferred").set(deferred as f64);
    let fates = ["processed", "prefiltered", "forwarded", "shed", "refused"];
    for (fate, count) in fates.into_iter().zip([processed, prefiltered, forwarded, shed, refused]) {
        counter!("eventloom_readings_total", "fate" => fate).absolute(count);
    }
    gauge!("eventloom_escalations", "by" => "controller").set(escalations as f64);
}

/// Sets the gauges that describe the node. They are the same on all of a cluster's gateways.
pub(crate) fn survey(driver: &Driver) {
    let active = driver
        .core()
        .node()
        .accounts()
        .escalations()
        .filter(|one| !one.is_paused && !one.is_automatic)
        .count();
    gauge!("eventloom_escalations", "by" => "operator").set(active as f64);
    let mut states = BTreeMap::from([State::Ok, State::Degraded, State::Blind].map(|state| (state, 0)));
    for request in driver.requests() {
        let worst = driver.states(&request.name).into_iter().map(|(_, state)| state).max();
        *states.entry(worst.unwrap_or(State::Blind)).or_default() += 1;
    }
    states
        .into_iter()
        .for_each(|(state, count)| gauge!("eventloom_requests", "state" => state.name()).set(count));
    survey_alarms(driver);
    let mut statuses = BTreeMap::from(STATUSES.map(|status| (status, 0)));
    driver.scan_services(|node, id, _| *statuses.entry(node.status().condition(id)).or_default() += 1);
    statuses
        .into_iter()
        .for_each(|(status, count)| gauge!("eventloom_services", "status" => status).set(count));
}

fn survey_alarms(driver: &Driver) {
    let labels = Severity::ALL
        .into_iter()
        .flat_map(|severity| ["raised", "acknowledged"].map(|state| ((severity, state), 0)));
    let mut counts = BTreeMap::from_iter(labels);
    for alarm in driver.core().node().alarms().filter(|alarm| alarm.cleared.is_none()) {
        *counts.entry((alarm.description.severity, alarm.state())).or_default() += 1;
    }
    for ((severity, state), count) in counts {
        gauge!("eventloom_alarms", "severity" => severity.name(), "state" => state).set(count);
    }
    let health = active_alarms(driver, &Stream::Health);
    for kind in crate::health::KINDS {
        let count = health.iter().filter(|alarm| *alarm.request == *kind).count();
        gauge!("eventloom_health_alarms", "kind" => kind.trim_start_matches("health/")).set(count as f64);
    }
}

pub(crate) fn render() -> String {
    RECORDER.render()
}
