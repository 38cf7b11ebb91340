//! Alerts as Prometheus Alertmanager's `POST /api/v2/alerts` takes them.

use std::time::Duration;

use eventloom_model::Timestamp;
use serde_json::{Value, json};

use super::alert::{Alert, Change};

pub(super) const PATH: &str = "/api/v2/alerts";
/// Alertmanager keeps alerts only in memory, so its clients send the active ones again and again.
pub(super) const RESEND: Duration = Duration::from_secs(60);
/// How long after it was last sent an alert expires. A short time would report an outage of this server as "resolved".
const LIFETIME: eventloom_model::Duration = eventloom_model::Duration::seconds(86_400);

pub(super) fn body(alerts: Vec<Alert>, now: Timestamp) -> Value {
    Alert::latest(alerts).iter().map(|alert| one(alert, now)).collect()
}

fn one(alert: &Alert, now: Timestamp) -> Value {
    // A sensor's clock may be ahead.
    let past = |text: &str| Timestamp::parse(text).map_or(now, |time| time.min(now));
    let starts = past(&alert.since);
    let mut shown = json!({
        "labels": {"alertname": alert.name, "severity": alert.severity.name(), "alarm": alert.id},
        "annotations": {"summary": alert.summary, "description": alert.evidence.join("\n")},
        "startsAt": starts.to_string(),
        "generatorURL": alert.link,
    });
    if let Some(place) = &alert.place {
        shown["labels"]["key"] = place.as_str().into();
    }
    if let Some(by) = alert.entry["acknowledged"]["by"].as_str() {
        shown["annotations"]["acknowledged_by"] = by.into();
    }
    // With no end, Alertmanager ends it by its `resolve_timeout`.
    match alert.entry["cleared"]["time"].as_str() {
        Some(cleared) => shown["endsAt"] = past(cleared).max(starts).to_string().into(),
        None if alert.change == Change::Event || alert.entry["test"] == true => {}
        None => shown["endsAt"] = (now + LIFETIME).to_string().into(),
    }
    shown
}
