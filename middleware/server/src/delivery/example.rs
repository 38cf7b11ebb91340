//! A generated entry of each kind of stream, for test messages and for trying a template.

use eventloom_model::{Name, Timestamp, Value as Scalar};
use eventloom_runtime::{Alarm, CitedReading, Description, Transition};
use serde_json::{Value, json};

use crate::{Stream, wire};

/// Generates an entry with the stream's `fields`. Each value is 1.
pub(super) fn example(stream: &Stream, fields: &[String], now: Timestamp) -> Value {
    let labels =
        fields.iter().filter_map(|field| field.strip_prefix("values.")).filter(|label| *label != "*");
    let values: Vec<(Name, Scalar)> = labels.map(|label| (label.into(), Scalar::number(1.0))).collect();
    let (id, time) = (u128::from(crate::random()), now.to_string());
    let mut entry = match stream {
        Stream::Readings(service) => {
            json!({"service": service, "time": time, "values": wire::labels(&values)})
        }
        Stream::Matches(request) => json!({
            "id": format!("{id:032x}"), "request": request, "key": "test", "start": time, "end": time,
            "values": wire::labels(&values), "state": "ok", "plan": 1, "evidence": [],
        }),
        Stream::Notices => wire::announcement("test", "server", now, "this is a test message"),
        Stream::Alarms(_) | Stream::AllAlarms | Stream::Health => {
            let request = stream.request().cloned().unwrap_or_else(|| "test".into());
            let (signal, service) = ("test@test".into(), "test".into());
            let cited = CitedReading { signal, service, time: now, value: Scalar::number(1.0), unit: None };
            let summary = "This is a test message from Eventloom".into();
            let description = Description { summary, evidence: vec![cited], ..Description::default() }.into();
            let alarm = Alarm {
                values,
                count: 1,
                description,
                ..Alarm::new(id, request, Some("test".into()), now, now)
            };
            wire::transition(&alarm.after(Transition::Raised)).unwrap_or_default()
        }
    };
    entry["test"] = true.into();
    entry
}
