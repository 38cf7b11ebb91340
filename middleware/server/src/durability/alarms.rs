//! Storing the node's alarms, and giving them back to it after a restart.

use std::io;

use eventloom_model::{Name, Severity, Timestamp, Unit};
use eventloom_runtime::{
    Alarm, AlarmChange, CitedReading, Description, Ending, Node, Transition, plain_summary,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::durability::stored::{self, ALARMS, cleared_stream};
use crate::worker::{LocalStore, Pending};
use crate::{Stream, wire};

/// How many of a request's archived alarms a restart reads.
const MOST_RESTORED: u64 = 10_000;

/// An alarm, stored under its id. Times are milliseconds. Format 1 has no field after `cleared`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    request: Name,
    key: Option<Name>,
    raised: i64,
    last: i64,
    count: u64,
    values: Value,
    acknowledged: Option<(Name, i64)>,
    cleared: Option<(i64, String)>,
    severity: String,
    summary: Option<Name>,
    units: Vec<(Name, String)>,
    /// Signal, service, time, value and unit.
    evidence: Vec<(Name, Name, i64, Value, Option<String>)>,
    silenced: bool,
    notified: i64,
    reminders: u32,
}

/// Stores the alarms that have changed, in the batch of the matches, so that an alarm is stored together with its cause.
pub(crate) fn store(node: &mut Node, pending: &mut Pending) {
    while let Some(change) = node.poll_alarm() {
        let AlarmChange { transition, alarm } = &change;
        let (is_kept, has_request) =
            (*transition != Transition::Forgotten, node.request(&alarm.request).is_some());
        pending.put(ALARMS, &key(alarm), is_kept.then(|| document(alarm)));
        if !is_kept && has_request {
            pending.append(&cleared_stream(&alarm.request), node.now(), archived(alarm));
        }
        let Some(mut entry) = wire::transition(&change) else { continue };
        let kind = entry["type"].as_str().unwrap_or_default().to_owned();
        metrics::counter!("eventloom_alarm_transitions_total", "type" => kind).increment(1);
        let text = entry.to_string();
        pending.append(&Stream::AllAlarms, node.now(), text.clone());
        if has_request {
            pending.append(&Stream::Alarms(alarm.request.clone()), node.now(), text);
        } else {
            // Its own stream has gone with its request.
            entry["type"] = "alarm_removed".into();
            pending.append(&Stream::Notices, node.now(), entry.to_string());
        }
    }
}

/// Restores a stored alarm, once the requests are running.
pub(crate) fn restore(node: &mut Node, id: &str, text: &str) {
    let Some(alarm) = read(id, text) else { return tracing::error!(id, "a stored alarm cannot be read") };
    // A worker that is behind may not have seen another worker's request yet.
    let is_known = node.assignment().is_none() || node.request(&alarm.request).is_some();
    if is_known && node.holds(&alarm.request, &alarm.key) {
        node.restore_alarm(alarm)
    } else {
        node.follow_alarm(alarm)
    }
}

/// Tells the node of each request's latest archived alarms.
pub(super) fn restore_archived(storage: &dyn LocalStore, node: &mut Node) -> io::Result<()> {
    let streams =
        node.requests().filter(|request| request.clear.is_some()).map(|one| cleared_stream(&one.name));
    for stream in streams.collect::<Vec<_>>() {
        let after = storage.last(&stream).saturating_sub(MOST_RESTORED);
        super::recovery::visit_entries(storage, &stream, after, |entry| {
            if let Some(alarm) = read_archived(entry) {
                node.restore_forgotten_alarm(&alarm);
            }
            Ok(())
        })?;
    }
    Ok(())
}

pub(crate) fn key(alarm: &Alarm) -> String {
    format!("{:032x}", alarm.id)
}

pub(crate) fn document(alarm: &Alarm) -> String {
    stored::text(&Stored::of(alarm))
}

pub(crate) fn read(key: &str, document: &str) -> Option<Alarm> {
    serde_json::from_str::<Stored>(document).ok()?.alarm(key)
}

/// Encodes an alarm as an entry of a stream of cleared alarms.
pub(crate) fn archived(alarm: &Alarm) -> String {
    format!("{} {}", key(alarm), document(alarm))
}

pub(crate) fn read_archived(entry: &str) -> Option<Alarm> {
    entry.split_once(' ').and_then(|(key, document)| read(key, document))
}

impl Stored {
    fn of(alarm: &Alarm) -> Self {
        let Description { severity, summary, units, evidence } = &*alarm.description;
        let cited = |CitedReading { signal, service, time, value, unit }: &CitedReading| {
            (
                signal.clone(),
                service.clone(),
                time.0,
                wire::value(value),
                unit.as_ref().map(|unit| unit.code().into()),
            )
        };
        Self {
            request: alarm.request.clone(),
            key: alarm.key.clone(),
            raised: alarm.raised.0,
            last: alarm.last.0,
            count: alarm.count,
            values: wire::labels(&alarm.values),
            acknowledged: alarm.acknowledged.clone().map(|(by, time)| (by, time.0)),
            cleared: alarm.cleared.map(|(time, ending)| (time.0, ending.name().to_owned())),
            severity: severity.name().to_owned(),
            summary: Some(summary.clone()),
            units: units.iter().map(|(label, unit)| (label.clone(), unit.code().to_owned())).collect(),
            evidence: evidence.iter().map(cited).collect(),
            silenced: alarm.is_silenced,
            notified: alarm.notified.0,
            reminders: alarm.reminders,
        }
    }

    fn alarm(self, id: &str) -> Option<Alarm> {
        let values = self.values.as_object()?.iter();
        let cleared = match self.cleared {
            Some((time, name)) => {
                Some((Timestamp(time), Ending::ALL.into_iter().find(|one| one.name() == name)?))
            }
            None => None,
        };
        let (id, raised) = (u128::from_str_radix(id, 16).ok()?, Timestamp(self.raised));
        let alarm = Alarm {
            values: values.map(|(name, value)| (name.as_str().into(), wire::scalar(value))).collect(),
            last: Timestamp(self.last),
            count: self.count,
            acknowledged: self.acknowledged.map(|(by, time)| (by, Timestamp(time))),
            cleared,
            is_silenced: self.silenced,
            reminders: self.reminders,
            ..Alarm::new(id, self.request, self.key, raised, Timestamp(self.notified))
        };
        let evidence = self.evidence.into_iter().map(|(signal, service, time, value, unit)| CitedReading {
            signal,
            service,
            time: Timestamp(time),
            value: wire::scalar(&value),
            unit: unit.as_deref().map(Unit::new),
        });
        let description = Description {
            severity: Severity::named(&self.severity).unwrap_or_default(),
            summary: self.summary.unwrap_or_else(|| plain_summary(&alarm, &[]).into()),
            units: self.units.into_iter().map(|(label, code)| (label, Unit::new(&code))).collect(),
            evidence: evidence.collect(),
        };
        Some(Alarm { description: description.into(), ..alarm })
    }
}
