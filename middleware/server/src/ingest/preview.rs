//! Showing what a message would give, without storing anything.

use eventloom_connectors::{IdleFormulas, Mapping, Message, Reader, Row};
use eventloom_model::BadInput;
use serde_json::{Map, Value, json};

use super::Ingest;
use crate::caller::Caller;
use crate::documents::observations;
use crate::wire;

/// How many readings, and how many rows that are set aside, a preview shows.
const PREVIEWED: usize = 1_000;

impl Ingest {
    /// What [`Self::post_message`] would make of a message.
    pub fn preview(&self, message: Message, mapping: &Mapping) -> Result<Value, BadInput> {
        let (held, _hold) = self.routing.router(&Caller::local());
        let router = held.clone().with_bindings(held.bindings().trial());
        let (mut routed, mut set_aside, mut read) = (Vec::new(), Vec::new(), 0);
        let refused = |line, topic, reason: &str| json!({"line": line, "cause": topic, "reason": reason});
        Reader { router: &router, mapping, observations }.read(&message, |row| {
            read += 1;
            match row {
                _ if read > PREVIEWED => {}
                Row::Routed { service, item, line } => routed.push((service, item, line)),
                Row::SetAside(row) => set_aside.push(refused(row.line, row.topic, &row.reason)),
            }
        })?;
        let mut idle = IdleFormulas::default();
        routed.iter().for_each(|(service, reading, _)| idle.note(&router, *service, reading));
        let mut readings = Vec::new();
        self.driver.drive(|core, now| {
            for (id, mut reading, line) in routed {
                let verdict = core.node_mut().check(now, id, &mut reading);
                let Some(service) = core.node().catalog().entry(id).service.as_deref() else { continue };
                let values = service.columns().into_iter().zip(&reading.values).filter(|(_, value)| value.is_known());
                let values: Map<_, _> = values.map(|(field, value)| (field.to_string(), wire::value(value))).collect();
                let shown = json!({"line": line, "service": service.id, "time": reading.time.to_string(), "values": values});
                match verdict {
                    Ok(()) => readings.push(shown),
                    Err(rejection) => {
                        let mut row = refused(line, rejection.topic(), &rejection.to_string());
                        row["reading"] = shown;
                        set_aside.push(row);
                    }
                }
            }
        });
        set_aside.sort_by_key(|row| row["line"].as_u64());
        Ok(
            json!({"read": read, "readings": readings, "set_aside": set_aside, "warnings": idle.warnings(&router)}),
        )
    }
}
