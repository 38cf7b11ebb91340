//! Some services, and what becomes of the messages that they are sent one after another.

use eventloom_connectors::{Mapping, Message, Reader, Router, Row, read_services};
use eventloom_model::{Reading, Service, ServiceId, Timestamp};

/// 2026-01-31T12:00:00Z.
const ARRIVAL: Timestamp = Timestamp(1_769_860_800_000);

pub struct Site {
    services: Vec<Service>,
    router: Router,
    mapping: Mapping,
}

impl Site {
    pub fn new(services: &str) -> Self {
        let services = read_services(services.as_bytes(), None).unwrap().0.services;
        let router = Router::new((0..).map(ServiceId).zip(&services));
        Self { services, router, mapping: Mapping::default() }
    }

    /// One service `a` with these keys, which gets every row.
    pub fn logger(keys: &str) -> Self {
        Self::new(&format!(r#"{{"id": "a", {keys}}}"#)).mapped(r#"{"service": "a"}"#)
    }

    pub fn mapped(self, json: &str) -> Self {
        Self { mapping: Mapping::from_json(&serde_json::from_str(json).unwrap()).unwrap(), ..self }
    }

    fn reader(&self) -> Reader<'_> {
        Reader { router: &self.router, mapping: &self.mapping, observations: |_, _| Ok(Vec::new()) }
    }

    /// Each reading's service, time and known values, or the cause for which it was set aside. The date
    /// 2026-01-31 is left out.
    fn outline(&self, rows: Vec<Row<Reading>>) -> String {
        let describe = |row| match row {
            Row::Routed { service, item: Reading { time, values, .. }, .. } => {
                let service = &self.services[ServiceId::index(service)];
                let known = service.columns().into_iter().zip(values).filter(|(_, value)| value.is_known());
                let values: String = known.map(|(name, value)| format!(" {name}={value}")).collect();
                format!(
                    "{} {}{values}",
                    service.id,
                    time.to_string().replace("2026-01-31T", "").replace(":00Z", "")
                )
            }
            Row::SetAside(row) => row.topic.to_owned(),
        };
        rows.into_iter().map(describe).collect::<Vec<_>>().join(" | ")
    }

    fn rows(&self, message: Message) -> Result<Vec<Row<Reading>>, String> {
        let (mut rows, message) = (Vec::new(), Message { arrival: Some(ARRIVAL), ..message });
        self.reader().read(&message, |row| rows.push(row)).map(|()| rows).map_err(|bad| bad.to_string())
    }

    pub fn send(&self, message: Message) -> String {
        self.rows(message).map_or_else(|error| error, |rows| self.outline(rows))
    }

    pub fn post(&self, body: &str) -> String {
        self.send(Message { body: body.as_bytes(), ..Message::default() })
    }

    pub fn publish(&self, topic: &str, body: &str) -> String {
        self.send(Message { body: body.as_bytes(), topic: Some(topic), ..Message::default() })
    }

    pub fn file(&self, bytes: impl AsRef<[u8]>) -> String {
        let mut rows = Vec::new();
        let outcome = self.reader().read_file(bytes.as_ref(), "", None, |row| rows.push(row));
        outcome.map_or_else(|bad| bad.to_string(), |()| self.outline(rows))
    }

    /// Why the first row that is set aside was.
    pub fn reason(&self, body: &str) -> String {
        let rows = self.rows(Message { body: body.as_bytes(), ..Message::default() }).unwrap();
        rows.into_iter()
            .find_map(|row| if let Row::SetAside(row) = row { Some(row.reason) } else { None })
            .unwrap()
    }
}
