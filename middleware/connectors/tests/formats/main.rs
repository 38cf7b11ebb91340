//! The readers, on generated input.

mod accents;
mod csv;
mod events;
mod formulas;
mod imports;
mod json;
mod loggers;
mod long_files;
mod messages;
mod services;
mod site;
mod sorter;
mod standards;
mod times;
mod updates;

use eventloom_connectors::{IdTemplate, Router, Row, SetAside, read_events, read_services};
use eventloom_model::{BadInput, Reading, ServiceId, Value};

const SERVICES: &str = r#"
{"id": "a", "observes": "v"}
{"id": "0042", "observes": {"speed": "avgSpeed", "cars": "n"}, "time": "seen"}
{"id": 90071992547409931, "observes": "v"}
{"id": "kælder", "observes": "v", "zone": "Europe/Copenhagen"}
{"id": "jam", "pattern": "seq(v@a > 5 as before, v@a < 2 as state) within 5m"}
{"id": "http://example.org/north#door", "observes": "id"}
{"id": "http://example.org/north#pump", "observes": "v"}
{"id": "http://example.org/south#pump", "observes": "v"}
{"id": "us", "observes": "v", "date_order": "mdy", "decimal_mark": "point"}
{"id": "eu", "observes": "v", "date_order": "DMY", "decimal_mark": "comma"}
"#;

fn router() -> Router {
    let services = read_services(SERVICES.as_bytes(), None).unwrap().0.services;
    Router::new((0..).map(ServiceId).zip(&services))
}

fn read(input: impl AsRef<[u8]>, template: Option<&str>) -> Result<Vec<Row<Reading>>, BadInput> {
    let template = template.map(|text| IdTemplate::parse(text).unwrap());
    let mut rows = Vec::new();
    read_events(input.as_ref(), None, &router(), template.as_ref(), None, |row| rows.push(row))?;
    Ok(rows)
}

fn readings(input: impl AsRef<[u8]>) -> Vec<(u32, Reading)> {
    let routed = |row| match row {
        Row::Routed { service, item, .. } => (service.0, item),
        Row::SetAside(row) => panic!("{row:?}"),
    };
    read(input, None).unwrap().into_iter().map(routed).collect()
}

/// Each row's line, and its first value or the topic under which it was set aside.
fn outline(input: impl AsRef<[u8]>) -> String {
    let describe = |row: Row<Reading>| match row {
        Row::Routed { item, line, .. } => match &item.values[0] {
            Value::Unknown => format!("{line} unknown"),
            Value::Bool(value) => format!("{line} {value}"),
            Value::Number(value) => format!("{line} {value}"),
            Value::Text(value) => format!("{line} {value:?}"),
        },
        Row::SetAside(SetAside { line, topic, .. }) => format!("{line} {topic}"),
    };
    read(input, None).unwrap().into_iter().map(describe).collect::<Vec<_>>().join(" | ")
}

/// Why the first row was set aside.
fn reason(input: impl AsRef<[u8]>) -> String {
    match read(input, None).unwrap().remove(0) {
        Row::SetAside(row) => row.reason,
        routed => panic!("{routed:?}"),
    }
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

/// Seeded numbers below a bound.
fn dice(mut state: u64) -> impl FnMut(usize) -> usize {
    move |bound| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    }
}

#[test]
fn damaged_input_never_panics() {
    let samples = [
        "Title\nservice;time;v\nkælder;13.01.2026 07:05;\"1.234,5\"\na;Tue, 13 Jan 2026 7:05 pm +01:00;−1 000\n",
        "[{\"service\": \"jam\", \"time\": 5, \"values\": {\"state\": \"æ\\n\"}},\n {\"service\": \"a\", \"v\": [1]}]",
        "id,observes,lat,lon,min,fault_values,accuracy,zone\na,v|w,1,2,3,4|5,90%,+01:00\na,x,,,,,,\n",
        SERVICES,
    ];
    let mut roll = dice(7);
    let router = router();
    for round in 0..20_000 {
        let mut bytes = samples[round % samples.len()].as_bytes().to_vec();
        for _ in 0..=roll(3) {
            let at = roll(bytes.len());
            match roll(3) {
                0 => drop(bytes.drain(at..bytes.len().min(at + roll(6)))),
                1 => bytes[at] = roll(256) as u8,
                _ => bytes.insert(at, b"\"\\{}[],;:.\r\n -=9"[roll(16)]),
            }
        }
        let lines = bytes.iter().filter(|byte| b"\r\n".contains(byte)).count() + 1;
        let outcome = read_events(&bytes[..], None, &router, None, None, |row| {
            let (Row::Routed { line, .. } | Row::SetAside(SetAside { line, .. })) = row;
            assert!((1..=lines).contains(&line));
        });
        for fault in [outcome.err(), read_services(&bytes, None).err()].into_iter().flatten() {
            assert!(!fault.cause.is_empty());
        }
    }
}
