//! Storing the node's alarms, and giving them back to it after a restart.

use eventloom_model::{Name, Timestamp};
use eventloom_runtime::{Alarm, Ending, Node, Transition};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::durability::stored::ALARMS;
use crate::worker::Pending;
use crate::{Stream, wire};

/// Under the alarm's id. Times are milliseconds.
#[derive(Serialize, Deserialize)]
struct Stored {
    request: Name,
    key: Option<Name>,
    raised: i64,
    last: i64,
    count: u64,
    values: Value,
    acknowledged: Option<(Name, i64)>,
    cleared: Option<(i64, String)>,
}

/// Stores the alarms that have changed, in the batch of the matches, so that an alarm is stored together with its cause.
pub(crate) fn store(node: &mut Node, pending: &mut Pending) {
    while let Some(change) = node.poll_alarm() {
        let (alarm, id) = (&change.alarm, format!("{:032x}", change.alarm.id));
        let document = (change.transition != Transition::Forgotten).then(|| json!(Stored::of(alarm)));
        pending.put(ALARMS, &id, document.as_ref().map(Value::to_string));
        let Some(mut entry) = wire::transition(&change) else { continue };
        let kind = entry["type"].as_str().unwrap_or_default().to_owned();
        metrics::counter!("eventloom_alarm_transitions_total", "type" => kind).increment(1);
        if node.request(&alarm.request).is_some() {
            pending.append(&Stream::Alarms(alarm.request.clone()), node.now(), entry.to_string());
        } else {
            // Its own stream has gone with its request.
            entry["type"] = "alarm_removed".into();
            pending.append(&Stream::Notices, node.now(), entry.to_string());
        }
    }
}

/// Takes a stored alarm, once the requests run.
pub(crate) fn restore(node: &mut Node, id: &str, text: &str) {
    let Some(alarm) = serde_json::from_str::<Stored>(text).ok().and_then(|stored| stored.alarm(id)) else {
        return tracing::error!(id, "a stored alarm cannot be read");
    };
    // A worker that is behind may not have come to another's request yet.
    let is_known = node.assignment().is_none() || node.request(&alarm.request).is_some();
    if is_known && node.holds(&alarm.request, &alarm.key) {
        node.restore_alarm(alarm)
    } else {
        node.follow_alarm(alarm)
    }
}

impl Stored {
    fn of(alarm: &Alarm) -> Self {
        Self {
            request: alarm.request.clone(),
            key: alarm.key.clone(),
            raised: alarm.raised.0,
            last: alarm.last.0,
            count: alarm.count,
            values: wire::labels(&alarm.values),
            acknowledged: alarm.acknowledged.clone().map(|(by, time)| (by, time.0)),
            cleared: alarm.cleared.map(|(time, ending)| (time.0, ending.name().to_owned())),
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
        Some(Alarm {
            id: u128::from_str_radix(id, 16).ok()?,
            request: self.request,
            key: self.key,
            raised: Timestamp(self.raised),
            values: values.map(|(name, value)| (name.as_str().into(), wire::scalar(value))).collect(),
            last: Timestamp(self.last),
            count: self.count,
            acknowledged: self.acknowledged.map(|(by, time)| (by, Timestamp(time))),
            cleared,
        })
    }
}
