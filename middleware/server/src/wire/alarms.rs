//! Alarms, and their transitions.

use eventloom_model::{Name, Timestamp, Value as Scalar};
use eventloom_runtime::{Alarm, AlarmChange, Transition};
use serde_json::{Value, json};

pub fn alarm(alarm: &Alarm) -> Value {
    json!({
        "id": format!("{:032x}", alarm.id),
        "request": alarm.request,
        "key": alarm.key,
        "state": alarm.state(),
        "raised": alarm.raised.to_string(),
        "last": alarm.last.to_string(),
        "count": alarm.count,
        "values": labels(&alarm.values),
        "acknowledged": alarm.acknowledged.as_ref().map(|(by, time)| json!({"by": by, "time": time.to_string()})),
        "cleared": alarm.cleared.map(|(time, ending)| json!({"cause": ending.name(), "time": time.to_string()})),
    })
}

/// None for a change that is not an entry of the stream.
pub(crate) fn transition(AlarmChange { transition, alarm: changed }: &AlarmChange) -> Option<Value> {
    let (kind, time): (&str, Timestamp) = match transition {
        Transition::Raised => ("raised", changed.raised),
        Transition::Acknowledged => ("acknowledged", changed.acknowledged.as_ref()?.1),
        Transition::Cleared => ("cleared", changed.cleared?.0),
        Transition::Counted | Transition::Forgotten => return None,
    };
    let mut entry = alarm(changed);
    entry["alarm"] = entry["id"].take();
    entry["id"] = format!("{:032x}-{kind}", changed.id).into();
    (entry["type"], entry["time"]) = (kind.into(), time.to_string().into());
    Some(entry)
}

pub(crate) fn labels(values: &[(Name, Scalar)]) -> Value {
    values.iter().map(|(name, value)| (name.to_string(), super::value(value))).collect()
}

/// The reverse, for one value.
pub(crate) fn scalar(value: &Value) -> Scalar {
    match value {
        Value::Bool(truth) => Scalar::Bool(*truth),
        Value::Number(number) => number.as_f64().map_or(Scalar::Unknown, Scalar::number),
        Value::String(text) => Scalar::text(text),
        _ => Scalar::Unknown,
    }
}
