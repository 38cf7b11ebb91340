//! An entry of any stream, described for a person to read.

use std::collections::HashMap;

use eventloom_model::{Severity, Unit};
use eventloom_runtime::quantity;
use serde_json::Value;

use super::schedule::Call;
use crate::{Stream, wire};

/// The longest line, in bytes. With the digest's limit on lines, it keeps a message within each receiver's limit.
const LONGEST_LINE: usize = 400;
/// The notices that report a recovery, or are only informational.
const HARMLESS: [&str; 9] = [
    "plan",
    "up",
    "source_up",
    "peer_up",
    "subscription_recovered",
    "subscription_caught_up",
    "storage_recovered",
    "calibration",
    "restart",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    Raised,
    Reminded,
    /// An entry that is not an alarm transition, so nothing resolves it.
    Event,
    Acknowledged,
    Cleared,
}

pub(super) struct Alert {
    /// The alarm's id or, for an event, the delivery id.
    pub id: String,
    /// The request, the service, or the type of a notice.
    pub name: String,
    pub place: Option<String>,
    pub change: Change,
    pub severity: Severity,
    pub summary: String,
    /// RFC 3339.
    pub since: String,
    /// The evidence, each item as text.
    pub evidence: Vec<String>,
    pub link: String,
    pub entry: Value,
}

/// The addresses of the dashboard's pages.
#[derive(Clone)]
pub(super) struct Links {
    pub base: String,
    pub stream: Stream,
}

pub(super) fn one_line(text: &str) -> String {
    let line = text.replace(char::is_control, " ");
    if line.len() <= LONGEST_LINE {
        line
    } else {
        format!("{}…", &line[..line.floor_char_boundary(LONGEST_LINE - 3)])
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn shown(value: &Value, unit: &Value) -> String {
    quantity(&wire::scalar(value), unit.as_str().map(Unit::new).as_ref())
}

impl Links {
    /// The page that lists the stream.
    pub fn all(&self) -> String {
        let encoded = |name: &str| {
            percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC).to_string()
        };
        let page = match &self.stream {
            Stream::Readings(id) => format!("services/{}", encoded(id)),
            Stream::Matches(name) => format!("requests/{}", encoded(name)),
            Stream::Alarms(_) | Stream::AllAlarms => "alarms".to_owned(),
            Stream::Health => "alarms?health=true".to_owned(),
            Stream::Notices => String::new(),
        };
        format!("{}/#/{page}", self.base)
    }

    /// The page of an entry's alarm, or else of its stream.
    pub fn of(&self, entry: &Value) -> String {
        match entry["alarm"].as_str().filter(|_| self.stream.has_alarms()) {
            Some(id) => {
                format!("{}{}alarm={id}", self.all(), if self.stream == Stream::Health { '&' } else { '?' })
            }
            None => self.all(),
        }
    }
}

impl Alert {
    /// Builds an alert for each message of a call, in order.
    pub fn of_call(call: &Call, links: &Links) -> Vec<Self> {
        call.iter()
            .map(|message| {
                Self::of(&message.id, serde_json::from_str(&message.entry).unwrap_or_default(), links)
            })
            .collect()
    }

    fn of(delivery: &str, entry: Value, links: &Links) -> Self {
        let field = |names: &[&str]| names.iter().find_map(|name| text(&entry[name]));
        let kind = field(&["type"]).unwrap_or_default();
        let change = match &*kind {
            _ if !links.stream.has_alarms() => Change::Event,
            "reminded" => Change::Reminded,
            "acknowledged" => Change::Acknowledged,
            "cleared" => Change::Cleared,
            _ => Change::Raised,
        };
        let (name, place) = if links.stream == Stream::Notices {
            let instance = field(&["request"])
                .map(|name| field(&["key"]).map_or(name.clone(), |key| format!("{name}/{key}")));
            (kind.clone(), field(&["subject"]).or(instance))
        } else {
            (field(&["request", "service"]).unwrap_or_default(), field(&["key"]))
        };
        let is_trouble =
            links.stream == Stream::Notices && !HARMLESS.contains(&&*kind) && entry["state"] != "ok";
        let usual = if is_trouble { Severity::Warning } else { Severity::Info };
        let cited = |one: &Value| {
            let [signal, service, time] =
                ["signal", "service", "time"].map(|name| one[name].as_str().unwrap_or_default());
            format!("{signal} = {}, from {service} at {time}", shown(&one["value"], &one["unit"]))
        };
        let mut alert = Self {
            id: field(&["alarm"]).filter(|_| change != Change::Event).unwrap_or_else(|| delivery.to_owned()),
            change,
            severity: entry["severity"].as_str().and_then(Severity::named).unwrap_or(usual),
            summary: field(&["summary"]).unwrap_or_default(),
            since: field(&["raised", "end", "time"]).unwrap_or_default(),
            evidence: entry["evidence"].as_array().into_iter().flatten().map(cited).collect(),
            link: links.of(&entry),
            name,
            place,
            entry,
        };
        if alert.summary.is_empty() {
            alert.summary = alert.plain_summary();
        }
        if alert.entry["test"] == true {
            alert.summary = "This is a test message from Eventloom".to_owned();
        }
        alert
    }

    fn plain_summary(&self) -> String {
        let entry = &self.entry;
        let values = entry["values"].as_object().into_iter().flatten();
        let values =
            values.map(|(label, value)| format!("{label} = {}", shown(value, &entry["units"][label])));
        let said = ["state", "cause", "detail"].into_iter().filter(|_| entry["values"].is_null());
        let withdrawn = (entry["withdrawn"] == true).then(|| "withdrawn".to_owned());
        let parts: Vec<_> =
            values.chain(said.filter_map(|name| text(&entry[name]))).chain(withdrawn).collect();
        if parts.is_empty() { self.subject() } else { format!("{}: {}", self.subject(), parts.join(", ")) }
    }

    /// What and where, such as `thaw at north`.
    pub fn subject(&self) -> String {
        self.place.as_ref().map_or_else(|| self.name.clone(), |place| format!("{} at {place}", self.name))
    }

    /// Keeps the last of each alarm's alerts.
    pub fn latest(alerts: Vec<Self>) -> Vec<Self> {
        let last: HashMap<String, usize> =
            alerts.iter().enumerate().map(|(at, alert)| (alert.id.clone(), at)).collect();
        alerts
            .into_iter()
            .enumerate()
            .filter(|(at, alert)| last[&alert.id] == *at)
            .map(|(_, alert)| alert)
            .collect()
    }
}
