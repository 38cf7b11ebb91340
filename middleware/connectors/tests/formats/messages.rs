//! Mappings and the standard formats.

use eventloom_connectors::{Mapping, Message, Reader, Router, Row, excerpt, read_services};
use eventloom_model::{BadInput, Reading, ServiceId, Timestamp, Value};

const SERVICES: &str = r#"
{"id": "p1", "observes": {"temperature": {"field": "t", "unit": "Cel"}, "humidity": {"unit": "%"}}}
{"id": "0042", "observes": {"speed": {"unit": "km/h"}}}
{"id": "urn:dev:7", "observes": ["door", "level"], "zone": "+01:00"}
"#;
const IDS: [&str; 3] = ["p1", "0042", "urn:dev:7"];
/// 2026-01-01T00:00:00Z, in seconds.
const NEW_YEAR: i64 = 1_767_225_600;

fn router() -> Router {
    Router::new((0..).map(ServiceId).zip(&read_services(SERVICES.as_bytes(), None).unwrap().0.services))
}

fn mapping(json: &str) -> Result<Mapping, BadInput> {
    Mapping::from_json(&serde_json::from_str(json).unwrap())
}

fn message(body: &str) -> Message<'_> {
    Message {
        body: body.as_bytes(),
        arrival: Some(Timestamp((NEW_YEAR + 999) * 1_000)),
        ..Message::default()
    }
}

fn rows(json: &str, message: Message) -> Result<Vec<Row<Reading>>, BadInput> {
    let mut rows = Vec::new();
    let reader = Reader { router: &router(), mapping: &mapping(json)?, observations: |_, _| Ok(Vec::new()) };
    reader.read(&message, |row| rows.push(row)).map(|()| rows)
}

/// Each reading's service, seconds since the new year, and values by property; or why it is none.
fn outline(json: &str, message: Message) -> String {
    let value = |value: &Value| if value.is_known() { value.to_string() } else { "-".to_owned() };
    let describe = |row| match row {
        Row::Routed { service, item, .. } => {
            let Reading { time, values, .. } = item;
            let values: Vec<_> = values.iter().map(value).collect();
            format!(
                "{} {} {}",
                IDS[service.index()],
                (time.0 - NEW_YEAR * 1_000) as f64 / 1e3,
                values.join(" ")
            )
        }
        Row::SetAside(row) => row.topic.to_owned(),
    };
    rows(json, message)
        .map_or_else(|bad| bad.cause, |rows| rows.into_iter().map(describe).collect::<Vec<_>>().join(" | "))
}

const VENDOR: &str = r#"{"topic": "acme/{device}/up", "service": "p{device}", "records": "data.samples",
    "time": {"path": "at", "format": "%m/%d/%y %H:%M", "zone": "Europe/Copenhagen"},
    "fields": {"temperature": {"path": "raw[0]", "unit": "degF", "scale": 0.1, "offset": -40}, "humidity": "$.data['r.h']"}}"#;
const UPLINK: &str = r#"{"data": {"r.h": 55, "samples": [{"at": "01/01/26 01:01", "raw": [1080, 1]},
    {"at": "soon", "raw": [1]}, {"raw": [1]}, {"at": "01/01/26 01:02", "raw": ["n/a"]}, {"at": "01/02/26 01:00"}]}}"#;

#[test]
fn a_mapping_finds_service_time_and_values() {
    let on = |topic| outline(VENDOR, Message { topic, ..message(UPLINK) });
    assert_eq!(on(Some("acme/1/up")), "p1 60 55 20 | bad time | no time | not a number | p1 86400 55 -");
    assert!(on(Some("acme/2/up")).starts_with("unknown service"));
    assert!(on(Some("acme/1/down")).contains("does not match"));
    assert!(on(None).contains("needs a topic"));
    assert_eq!(
        outline(VENDOR, Message { topic: Some("acme/1/up"), ..message(r#"{"other": 1}"#) }),
        "no records"
    );
}

#[test]
fn a_bare_value_takes_its_names_from_the_topic() {
    let json = r#"{"topic": "home.{room}.{what}", "service": "{room}", "fields": {"{what}": "$"}}"#;
    let on = |topic, body| outline(json, Message { topic: Some(topic), ..message(body) });
    assert_eq!(on("home.p1.humidity", "61.5\n"), "p1 999 61.5 -");
    assert_eq!(on("home.7.door", "open"), r#"urn:dev:7 999 "open" -"#);
    assert_eq!(on("home.7.door", "\"open\""), r#"urn:dev:7 999 "open" -"#);
    assert_eq!(on("home.p1.battery", "3"), "no mapped field");
    assert_eq!(on("home.p1.humidity", ""), "");
    assert_eq!(outline(json, Message { topic: Some("home.p1.t"), arrival: None, ..message("1") }), "no time");
}

#[test]
fn nested_lists_reach_their_parents() {
    let json = r#"{"records": "devices.points", "service": "{^.sn}", "time": {"path": "[0]", "format": "us"},
        "fields": {"speed": {"path": "[1]", "unit": "{^.u}", "scale": 0.1}}}"#;
    let body = r#"{"devices": [{"sn": "0042", "u": "m/s", "points": [[1767225601500000, 100], [1767225602000000, 0]]},
        {"sn": "0042", "u": "km/h", "points": [[1767225603000000, 3]]}, {"sn": "0042", "u": "kg", "points": [[1, 1]]},
        {"sn": 42, "u": "m/s", "points": [[1, 1]]}]}"#;
    assert_eq!(
        outline(json, message(body)),
        "0042 1.5 36 | 0042 2 0 | 0042 3 0.3 | wrong unit | unknown service"
    );
}

#[test]
fn a_mapping_reads_csv_as_people_save_it() {
    let json = r#"{"service": "00{Nr}", "time": {"path": "Tid", "zone": "+01:00"}, "fields": {"speed": {"path": "Fart", "unit": "m/s"}}}"#;
    let body = "Export\n\nNr;Tid;Fart\n42;01.01.2026 01:05;2,5\n42;01.01.2026 01:06;1;1\n";
    assert_eq!(outline(json, message(body)), "0042 300 9 | too many fields");
}

const FEED: &str = r#"<?xml version="1.0"?><f:feed xmlns:f="urn:x"><!-- </a> -->
    <f:site id="p1" at="1767225605"><m n="t" unit="K">293.15</m><m n="rh"><![CDATA[40]]></m></f:site>
    <f:site id="p1" at="1767225606"><m n="rh">1</m><m n="rh">2</m></f:site></f:feed>"#;

#[test]
fn xml_is_read_with_and_without_a_mapping() {
    let json = r#"{"records": "site", "service": "{@id}", "time": "@at", "fields": {"t": "m[@n=t]", "humidity": "m[@n='rh']"}}"#;
    assert_eq!(outline(json, message(FEED)), "p1 5 40 20 | repeated field");
    let plain = r#"<rows><row service="p1"><time>1767225601</time><t unit="degF">212</t></row><row><t>1</t></row></rows>"#;
    assert_eq!(outline("{}", message(plain)), "p1 1 - 100 | no service");
    assert_eq!(outline("{}", message(r#"<r service="0042" speed="5"/>"#)), "0042 999 5");
}

#[test]
fn deep_or_self_expanding_documents_are_refused() {
    for tag in ["<a>", "<a b='/>'>", "<a><!-- </a> -->"] {
        assert!(outline("{}", message(&tag.repeat(100_000))).contains("over the limit"), "{tag}");
    }
    assert!(outline("{}", message(r#"<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>"#)).contains("not valid XML"));
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    assert!(outline(r#"{"time": "t"}"#, message(&deep)).contains("nested more than"));
}

const PACK: &str = r#"[{"bn": "p1:", "bt": 1767225600, "bu": "K", "bv": 273, "n": "temperature", "v": 20.15},
    {"n": "humidity", "u": "/", "bv": 0, "v": 0.07}, {"n": "battery", "u": "V", "v": 3}, {"n": "t", "t": -1.5, "v": 283.15},
    {"bn": "", "n": "urn:dev:7:door", "t": 5, "vb": true}, {"n": "0042", "u": "m/s", "v": 10},
    {"n": "0042", "t": 1, "v": 1}, {"n": "0042", "v": "x"}, {"n": "0042", "v": 1, "new_": 1}, {"n": "0042"}]"#;

#[test]
fn senml_resolves_its_base_fields() {
    let good = "p1 0 7 20 | p1 -1.5 - 10 | urn:dev:7 5 true - | 0042 0 36";
    assert_eq!(
        outline("{}", message(PACK)),
        format!("{good} | wrong unit | broken SenML | broken SenML | broken SenML")
    );
    let relative = message(r#"[{"n": "0042", "v": 1}, {"n": "0042", "t": -60, "v": 2}]"#);
    assert_eq!(outline("{}", relative), "0042 999 1 | 0042 939 2");
    assert_eq!(outline("{}", Message { arrival: None, ..relative }), "no time | no time");
    let unnamed = Message { topic: Some("s/p1"), ..message(r#"[{"n": "humidity", "u": "%RH", "v": 1}]"#) };
    assert_eq!(outline(r#"{"topic": "s/{d}", "service": "{d}"}"#, unnamed), "p1 999 1 -");
}

const EVENTS: &str = r#"[
    {"specversion": "1.0", "id": "1", "source": "/gw", "type": "x", "subject": "p1", "time": "2026-01-01T00:00:07Z", "data": {"t": 1}},
    {"specversion": "1.0", "id": "2", "source": "0042", "type": "x", "data": 17},
    {"specversion": "1.0", "id": "3", "source": "/gw", "type": "x", "datacontenttype": "text/csv",
     "data_base64": "c2VydmljZSx0aW1lLHQKcDEsMTc2NzIyNTYwMSw1CnAxLDE3NjcyMjU2MDIsNgo="},
    {"specversion": "1.0", "source": "p1", "data": {"t": 1}}, {"specversion": "1.0", "id": "5", "source": "p1"}]"#;

#[test]
fn cloudevents_come_in_three_modes() {
    assert_eq!(
        outline("{}", message(EVENTS)),
        "p1 7 - 1 | 0042 999 17 | p1 1 - 5 | p1 2 - 6 | broken CloudEvent | broken CloudEvent"
    );
    let ids = rows("{}", message(EVENTS)).unwrap().into_iter().filter_map(|row| match row {
        Row::Routed { item, .. } => item.id,
        Row::SetAside(_) => None,
    });
    assert_eq!(ids.collect::<std::collections::BTreeSet<_>>().len(), 4);
    let headers = [
        ("specversion", "1.0"),
        ("id", "1"),
        ("source", "urn%3Adev%3A7"),
        ("type", "level"),
        ("time", "2026-01-01T00:00:09Z"),
    ];
    let headers = headers.map(|(name, value)| (format!("ce-{name}"), value.to_owned()));
    let binary = Message { headers: &headers, ..message(r#"{"level": 3, "deep": {"x": 4}}"#) };
    assert_eq!(outline("{}", binary), "urn:dev:7 9 - 3");
    assert_eq!(outline(r#"{"fields": {"{ce-type}": "deep.x"}}"#, binary), "urn:dev:7 9 - 4");
}

const NOTIFICATION: &str = r#"{"id": "urn:ngsi-ld:Notification:1", "type": "Notification", "notifiedAt": "2026-01-01T00:00:30Z", "data": [
    {"id": "urn:ngsi-ld:Probe:p1", "type": "Probe", "name": {"type": "Property", "value": "cellar"},
     "temperature": {"type": "Property", "value": 50, "unitCode": "FAH", "observedAt": "2026-01-01T00:00:10Z"},
     "humidity": [{"type": "Property", "value": 1, "datasetId": "urn:a"}, {"type": "Property", "value": 2, "unitCode": "P1"}]},
    {"id": "urn:dev:7", "type": "Tank", "level": 4, "dateObserved": {"@type": "DateTime", "@value": "2026-01-01T01:00:20"}},
    {"id": "0042", "type": "Loop", "count": 1}, {"id": "urn:ngsi-ld:Probe:p9", "type": "Probe", "t": 1}]}"#;

#[test]
fn ngsi_ld_gives_a_reading_for_each_attribute() {
    let expected = "p1 10 - 10 | p1 30 2 - | urn:dev:7 20 - 4 | no mapped field | unknown service";
    for media_type in ["", "application/json", "application/ld+json"] {
        assert_eq!(outline("{}", Message { media_type, ..message(NOTIFICATION) }), expected);
    }
}

#[test]
fn a_mapping_that_cannot_work_is_refused() {
    for (json, cause) in [
        (r#"{"feilds": {}}"#, "unknown field"),
        (r#"{"fields": {"t": {"path": "a", "unit": "furlongs"}}}"#, "is unknown"),
        (r#"{"fields": {"t": {"path": "a", "scale": 0}}}"#, "scale of 0"),
        (r#"{"fields": {"t": "a..b"}}"#, "empty key"),
        (r#"{"fields": {"t": "a[?(@.n=='x')]"}}"#, "bracket"),
        (r#"{"time": {"path": "a", "format": "dd/MM/yyyy"}}"#, "does not give a date"),
        (r#"{"time": {"path": "a", "zone": "Mars/Olympus"}}"#, "time zone"),
        (r#"{"topic": "acme/+/up"}"#, "wildcard"),
    ] {
        assert!(mapping(json).unwrap_err().cause.contains(cause), "{json}");
    }
}

#[test]
fn an_excerpt_is_short_and_shows_the_spot() {
    assert_eq!(excerpt("a,b\r\n1,\x1b2\r\n3,4", 2, ""), "1, 2");
    let long = format!("[{}{{\"time\": \"soon\"}}]", "{\"time\": 1},".repeat(500));
    let shown = excerpt(&long, 1, "field `time`: `soon` is not a time");
    assert!(shown.contains("soon") && shown.len() <= 200);
}

#[test]
fn damaged_messages_never_panic() {
    let (mut roll, router) = (crate::dice(11), router());
    let mappings = [VENDOR, "{}"].map(|json| mapping(json).unwrap());
    let samples = [UPLINK, FEED, PACK, EVENTS, NOTIFICATION, VENDOR];
    for round in 0..12_000 {
        let mut body = samples[round % samples.len()].as_bytes().to_vec();
        for _ in 0..=roll(3) {
            let at = roll(body.len());
            match roll(3) {
                0 => drop(body.drain(at..body.len().min(at + roll(6)))),
                1 => body[at] = roll(256) as u8,
                _ => body.insert(at, b"\"'{}[]<>/.e-$^=9"[roll(16)]),
            }
        }
        let written = serde_json::from_slice(&body).ok().and_then(|json| Mapping::from_json(&json).ok());
        let body = if written.is_some() { UPLINK.as_bytes() } else { &body };
        let mapping = written.as_ref().unwrap_or(&mappings[roll(2)]);
        let reader = Reader { router: &router, mapping, observations: |_, _| Ok(Vec::new()) };
        _ = reader.read(&Message { body, topic: Some("acme/1/up"), ..message("") }, |row| {
            if let Row::SetAside(row) = row {
                assert!(
                    !row.reason.is_empty()
                        && excerpt(&String::from_utf8_lossy(body), row.line, &row.reason).chars().count()
                            <= 200
                );
            }
        });
    }
}
