//! Storing the node's alarms, and giving them back to it after a restart.

use eventloom_model::{Name, Timestamp};
use eventloom_node::{Alarm, Ending, Transition};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::driver::Core;
use crate::{Stream, wire};

pub(crate) const TABLE: &str = "alarms";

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

impl Core {
    /// Under the same hold as the matches, so that an alarm is stored together with its cause.
    pub fn publish_alarms(&mut self) {
        while let Some(change) = self.node.poll_alarm() {
            let (alarm, id) = (&change.alarm, format!("{:032x}", change.alarm.id));
            let document = (change.transition != Transition::Forgotten).then(|| json!(Stored::of(alarm)));
            self.keep(TABLE, &id, document.as_ref());
            let Some(mut entry) = wire::transition(&change) else { continue };
            let kind = entry["type"].as_str().unwrap_or_default().to_owned();
            metrics::counter!("eventloom_alarm_transitions_total", "type" => kind).increment(1);
            if self.node.request(&alarm.request).is_some() {
                self.append(&Stream::Alarms(alarm.request.clone()), entry.to_string());
            } else {
                // Its own stream has gone with its request.
                entry["type"] = "alarm_removed".into();
                self.append(&Stream::Notices, entry.to_string());
            }
        }
    }

    /// Takes the documents of [`TABLE`], once the requests run.
    pub fn restore_alarms(&mut self, documents: impl IntoIterator<Item = (String, Value)>) {
        for (id, document) in documents {
            match serde_json::from_value::<Stored>(document).ok().and_then(|stored| stored.alarm(&id)) {
                Some(alarm) => self.node.restore_alarm(alarm),
                None => tracing::error!(id, "a stored alarm cannot be read"),
            }
        }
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
