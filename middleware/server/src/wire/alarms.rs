//! Alarms, and their transitions.

use eventloom_model::{Name, Timestamp, Value as Scalar};
use eventloom_runtime::{Alarm, AlarmChange, CitedReading, Description, Transition};
use serde_json::{Value, json};

pub fn alarm(alarm: &Alarm) -> Value {
    let Description { severity, summary, units, evidence } = &*alarm.description;
    json!({
        "id": format!("{:032x}", alarm.id),
        "request": alarm.request,
        "key": alarm.key,
        "state": alarm.state(),
        "severity": severity.name(),
        "summary": summary,
        "raised": alarm.raised.to_string(),
        "last": alarm.last.to_string(),
        "count": alarm.count,
        "values": labels(&alarm.values),
        "units": Value::from_iter(units.iter().map(|(label, unit)| (&**label, unit.code()))),
        "evidence": Value::from_iter(evidence.iter().map(cited)),
        "silenced": alarm.is_silenced,
        "reminders": alarm.reminders,
        "acknowledged": alarm.acknowledged.as_ref().map(|(by, time)| json!({"by": by, "time": time.to_string()})),
        "cleared": alarm.cleared.map(|(time, ending)| json!({"cause": ending.name(), "time": time.to_string()})),
    })
}

fn cited(CitedReading { signal, service, time, value, unit }: &CitedReading) -> Value {
    let mut shown =
        json!({"signal": signal, "service": service, "time": time.to_string(), "value": super::value(value)});
    if let Some(unit) = unit {
        shown["unit"] = unit.code().into();
    }
    shown
}

/// None for a change that is not an entry of the stream.
pub(crate) fn transition(AlarmChange { transition, alarm: changed }: &AlarmChange) -> Option<Value> {
    let (kind, time): (&str, Timestamp) = match transition {
        Transition::Raised if changed.is_silenced => ("silenced", changed.raised),
        Transition::Raised => ("raised", changed.raised),
        Transition::Reminded => ("reminded", changed.notified),
        Transition::Acknowledged => ("acknowledged", changed.acknowledged.as_ref()?.1),
        Transition::Cleared => ("cleared", changed.cleared?.0),
        Transition::Counted | Transition::Forgotten => return None,
    };
    let mut entry = alarm(changed);
    entry["alarm"] = entry["id"].take();
    let number =
        if *transition == Transition::Reminded { format!("-{}", changed.reminders) } else { String::new() };
    entry["id"] = format!("{:032x}-{kind}{number}", changed.id).into();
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
