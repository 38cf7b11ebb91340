//! Events for PagerDuty's Events API v2. Each alarm becomes one alert, but a flood of alarms shares a single alert.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use eventloom_model::Severity;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::alert::{Alert, Change, Links, one_line};
use super::digest::Digest;

pub(super) const URL: &str = "https://events.pagerduty.com/v2/enqueue";
/// If one call has more new alarms of a request than this, they share an alert.
const MOST_APART: usize = 5;

/// The state that has been sent to PagerDuty.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Incidents {
    /// The `dedup_key` of each alarm that has been triggered, and has not cleared.
    open: BTreeMap<String, String>,
    /// The open alarms that have been acknowledged.
    #[serde(default)]
    acknowledged: BTreeSet<String>,
    /// The delivery ids that were already handled in a call that failed midway.
    #[serde(skip)]
    done: HashSet<String>,
}

/// One event, and the messages of the call that it covers.
pub(super) struct Step {
    /// The event to send. None if these messages need none.
    pub event: Option<Value>,
    /// The messages' indexes in the call.
    pub messages: Vec<usize>,
    /// Each alarm with the key that it then has, or None if it has cleared.
    outcome: Vec<(String, Option<String>)>,
    /// The alarm that it acknowledges.
    acknowledged: Option<String>,
}

fn severity(severity: Severity) -> &'static str {
    match severity {
        Severity::Critical => "critical",
        Severity::Major => "error",
        Severity::Minor | Severity::Warning => "warning",
        Severity::Info => "info",
    }
}

fn trigger(key: &str, alerts: Vec<Alert>, links: &Links) -> Value {
    let first = &alerts[0];
    let source = first.place.as_ref().filter(|_| alerts.len() == 1).unwrap_or(&first.name);
    let mut payload = json!({
        "summary": one_line(&first.summary),
        "source": one_line(source),
        "severity": severity(alerts.iter().map(|alert| alert.severity).max().unwrap_or_default()),
        "timestamp": first.since,
        "class": one_line(&first.name),
    });
    if alerts.len() > 1 {
        payload["summary"] =
            one_line(&format!("{}: {} alarms, such as {}", first.name, alerts.len(), first.summary)).into();
    }
    let digest = Digest::of(alerts, links);
    payload["custom_details"] = json!({"details": digest.paragraphs.concat()});
    let link = json!({"href": digest.link, "text": "Open in Eventloom"});
    json!({"event_action": "trigger", "dedup_key": key, "payload": payload, "client": "Eventloom", "links": [link]})
}

impl Incidents {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// The events for a call: first those that page somebody. Each alert comes with its delivery id.
    pub fn plan(&self, alerts: Vec<(&str, Alert)>, links: &Links) -> Vec<Step> {
        let alerts = alerts.into_iter().enumerate().filter(|(_, (id, _))| !self.done.contains(*id));
        let (triggers, others): (Vec<_>, Vec<_>) =
            alerts.map(|(at, (_, alert))| (at, alert)).partition(|(_, alert)| alert.change <= Change::Event);
        let (mut open, mut new) = (self.open.clone(), BTreeMap::<&str, Vec<&str>>::new());
        for (_, alert) in triggers.iter().filter(|(_, alert)| !self.open.contains_key(&alert.id)) {
            new.entry(&alert.name).or_default().push(&alert.id);
        }
        for ids in new.values() {
            let shared = (ids.len() > MOST_APART).then(|| format!("{}-group", ids[0]));
            open.extend(
                ids.iter().map(|id| (id.to_string(), shared.clone().unwrap_or_else(|| id.to_string()))),
            );
        }
        let tests = triggers.iter().filter(|(_, alert)| alert.entry["test"] == true);
        let tests: Vec<_> = tests.map(|(at, alert)| (*at, open[&alert.id].clone())).collect();
        let mut by_key = BTreeMap::<&str, (Vec<usize>, Vec<Alert>)>::new();
        for (at, alert) in triggers {
            let (messages, alerts) = by_key.entry(&open[&alert.id]).or_default();
            messages.push(at);
            alerts.push(alert);
        }
        let triggered = by_key.into_iter().map(|(key, (messages, alerts))| {
            let lasting =
                alerts.iter().filter(|alert| alert.change != Change::Event && alert.entry["test"] != true);
            let outcome = lasting.map(|alert| (alert.id.clone(), Some(key.to_owned()))).collect();
            Step {
                event: Some(trigger(key, Alert::latest(alerts), links)),
                messages,
                outcome,
                acknowledged: None,
            }
        });
        let mut steps: Vec<_> = triggered.collect();
        steps.sort_by_key(|step| step.messages[0]);
        for (at, key) in tests {
            let event = Some(json!({"event_action": "resolve", "dedup_key": key}));
            steps.push(Step { event, messages: vec![at], outcome: Vec::new(), acknowledged: None });
        }
        // By key: its alarms that are open, and those of them that are not acknowledged.
        let mut members = HashMap::<&str, [HashSet<&str>; 2]>::new();
        for (alarm, key) in &open {
            let [all, unacknowledged] = members.entry(key).or_default();
            all.insert(alarm);
            unacknowledged.extend((!self.acknowledged.contains(alarm)).then_some(alarm.as_str()));
        }
        for (at, alert) in &others {
            let key = open.get(&alert.id).unwrap_or(&alert.id).as_str();
            let [all, unacknowledged] = members.entry(key).or_default();
            let was_last = unacknowledged.remove(&*alert.id) && unacknowledged.is_empty();
            let is_cleared = alert.change == Change::Cleared;
            if is_cleared {
                all.remove(&*alert.id);
            }
            let action = match (all.is_empty(), is_cleared) {
                (true, true) => Some("resolve"),
                (is_unknown, _) => (was_last || is_unknown).then_some("acknowledge"),
            };
            steps.push(Step {
                event: action.map(|action| json!({"event_action": action, "dedup_key": key})),
                messages: vec![*at],
                outcome: Vec::from_iter(is_cleared.then(|| (alert.id.clone(), None))),
                acknowledged: (!is_cleared).then(|| alert.id.clone()),
            });
        }
        steps
    }

    /// Records a step that PagerDuty has accepted, with the delivery ids of its messages.
    pub fn note(&mut self, step: Step, ids: impl Iterator<Item = String>) {
        self.done.extend(ids);
        for (alarm, key) in step.outcome {
            match key {
                Some(key) => self.open.insert(alarm, key),
                None => {
                    self.acknowledged.remove(&alarm);
                    self.open.remove(&alarm)
                }
            };
        }
        self.acknowledged.extend(step.acknowledged.filter(|alarm| self.open.contains_key(alarm)));
    }

    pub fn end_call(&mut self) {
        self.done.clear();
    }
}
