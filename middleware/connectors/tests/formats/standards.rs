//! What SenML, NGSI and CloudEvents say of a number is kept, or the number is set aside.

use eventloom_connectors::Message;

use crate::site::Site;

const SERVICES: &str = r#"
{"id": "urn:ngsi-ld:Freezer:001", "observes": {"temperature": {"unit": "Cel"}}}
{"id": "probe", "observes": {"temperature": {"unit": "Cel"}}}
{"id": "hum", "observes": {"humidity": {"unit": "%"}}}
{"id": "meter", "observes": {"power": {"unit": "W"}}}
{"id": "node", "observes": {"humidity": {"unit": "%"}, "battery": {"unit": "%"}, "t": {"unit": "Cel"}}}
{"id": "plug", "observes": {"power": {"unit": "W"}, "energy": {"field": "power_sum", "unit": "kWh"}}}
{"id": "tap", "observes": {"water": {"unit": "m3"}}}
{"id": "bare", "observes": "v"}
{"id": "kitchen/lamp", "observes": "v"}
"#;

fn site() -> Site {
    Site::new(SERVICES)
}

fn entity(id: &str, attribute: &str) -> String {
    format!(r#"{{"id": "{id}", "type": "Thing", "temperature": {attribute}}}"#)
}

#[test]
fn two_iris_are_never_one_service() {
    let site = site();
    assert_eq!(site.post(&entity("urn:ngsi-ld:Oven:001", "220")), "unknown service");
    assert_eq!(
        site.post(&entity("urn:ngsi-ld:Freezer:001", "-18")),
        "urn:ngsi-ld:Freezer:001 12:00 temperature=-18"
    );
    // A plain id stands for the first IRI that ends in it.
    let (first, second) = (entity("urn:ngsi-ld:Cellar:probe", "8"), entity("urn:ngsi-ld:Oven:probe", "220"));
    assert_eq!(
        [&first, &second, &first].map(|one| site.post(one)),
        ["probe 12:00 temperature=8", "unknown service", "probe 12:00 temperature=8"]
    );
    assert!(site.reason(&second).contains("already used for `urn:ngsi-ld:Cellar:probe`"));
}

#[test]
fn a_series_keeps_its_first_unit() {
    let site = site();
    let record = |unit: &str, value: f64| format!(r#"[{{"n": "bare", "u": "{unit}", "v": {value}}}]"#);
    assert_eq!(site.post(&record("Cel", 20.0)), "bare 12:00 v=20");
    assert_eq!(site.post(&record("K", 294.15)), "bare 12:00 v=21");
    assert_eq!(site.post(&record("W", 5.0)), "wrong unit");
    assert_eq!(site.post(r#"<r service="bare"><v unit="degF">68</v></r>"#), "bare 12:00 v=20");
    assert_eq!(site.post("service,v (°F)\nbare,212"), "bare 12:00 v=100");
    assert_eq!(site.post(r#"{"service": "bare", "v": 7}"#), "bare 12:00 v=7");
}

#[test]
fn a_senml_unit_tells_unnamed_values_apart() {
    let pack = |name: &str| {
        format!(
            r#"[{{"bn": "{name}", "u": "%EL", "v": 98}}, {{"u": "%RH", "v": 21}}, {{"u": "K", "v": 293.15}}]"#
        )
    };
    assert_eq!(site().post(&pack("node")), "node 12:00 battery=98 humidity=21 t=20");
    assert_eq!(
        site().post(r#"[{"bn": "hum", "u": "%RH", "v": 21}, {"u": "%EL", "v": 98}]"#),
        "hum 12:00 humidity=21 | wrong series"
    );
    assert_eq!(site().post(r#"[{"n": "hum:humidity", "u": "%EL", "v": 98}]"#), "wrong series");
    assert_eq!(
        site().post(r#"[{"bn": "bare", "u": "%RH", "v": 21}, {"u": "lat", "v": 60}]"#),
        "bare 12:00 v=21 | wrong series"
    );
    assert_eq!(
        site().post(r#"[{"n": "hum", "u": "%", "v": 55}, {"n": "hum", "t": 60, "u": "/", "v": 0.5}]"#),
        "hum 12:00 humidity=55 | hum 12:01 humidity=50"
    );
}

#[test]
fn a_senml_sum_is_no_value() {
    let site = site();
    assert_eq!(site.post(r#"[{"n": "meter:power", "u": "W", "s": 3600000}]"#), "no mapped field");
    assert_eq!(site.post(r#"[{"n": "bare", "s": 5}]"#), "no mapped field");
    assert_eq!(site.post(r#"[{"n": "meter:power", "u": "W", "v": 5, "s": 3600000}]"#), "meter 12:00 power=5");
    assert_eq!(
        site.post(r#"[{"n": "plug:power", "u": "kW", "v": 2, "bs": 1800, "s": 1800}]"#),
        "plug 12:00 power_sum=1 power=2000"
    );
    assert_eq!(site.post(r#"[{"n": "tap:water", "u": "l/s", "v": 2, "s": 500}]"#), "tap 12:00 water=0.5");
}

#[test]
fn senml_names_are_not_merged_under_a_topic() {
    let on_topic = || site().mapped(r#"{"topic": "senml/{d}", "service": "{d}"}"#);
    let read = "probe 12:00 temperature=21";
    assert_eq!(
        on_topic().publish(
            "senml/probe",
            r#"[{"bn": "dev1:temperature", "v": 21}, {"bn": "dev1:humidity", "t": 60, "v": 60}]"#
        ),
        format!("{read} | no mapped field")
    );
    for name in [r#""bn": "urn:dev:mac:0024be""#, r#""bn": "dev1:", "n": "temperature""#, r#""u": "Cel""#] {
        assert_eq!(on_topic().publish("senml/probe", &format!(r#"[{{{name}, "v": 21}}]"#)), read, "{name}");
    }
    let site = on_topic();
    let from = |name: &str| site.publish("senml/probe", &format!(r#"[{{"n": "{name}", "v": 21}}]"#));
    assert_eq!(
        ["in/temperature", "out/temperature", "in/temperature"].map(from),
        [read, "wrong series", read]
    );
}

#[test]
fn every_form_of_an_ngsi_entity_is_read() {
    let at = r#""2026-01-31T07:05:00Z""#;
    let normalized = entity(
        "probe",
        &format!(r#"{{"type": "Property", "value": 68, "unitCode": "FAH", "observedAt": {at}}}"#),
    );
    let notification = format!(r#"{{"id": "n", "type": "Notification", "data": [{normalized}]}}"#);
    let metadata = format!(
        r#"{{"unitCode": {{"type": "Text", "value": "FAH"}}, "TimeInstant": {{"type": "DateTime", "value": {at}}}}}"#
    );
    let v2 = entity("probe", &format!(r#"{{"type": "Number", "value": 68, "metadata": {metadata}}}"#));
    for document in [
        entity("probe", &format!(r#"{{"value": 68, "unitCode": "FAH", "observedAt": {at}}}"#)),
        entity(
            "probe",
            &format!(r#"20, "dateObserved": {at}, "@context": ["https://example.org/c.jsonld"]"#),
        ),
        entity("probe", &format!(r#"20, "time": {at}"#)),
        entity("probe", &format!(r#"20, "dateObserved": "2026-01-31T07:00:00Z/{}"#, &at[1..])),
        format!(r#"{{"metadata": {{"Content-Type": "application/json"}}, "body": {notification}}}"#),
        format!(r#"{{"subscriptionId": "5f", "data": [{v2}]}}"#),
        format!(r#"{{"actionType": "append", "entities": [{v2}]}}"#),
        format!(
            r#"{{"specversion": "1.0", "id": "1", "source": "/orion", "type": "x", "data": {normalized}}}"#
        ),
        format!("[{v2}]"),
    ] {
        for media_type in ["", "application/json", "application/ld+json"] {
            let message = Message { body: document.as_bytes(), media_type, ..Message::default() };
            assert_eq!(site().send(message), "probe 07:05 temperature=20", "{media_type}: {document}");
        }
    }
    let deleted = entity("probe", r#"{"type": "Property", "value": "urn:ngsi-ld:null"}"#);
    assert_eq!(site().post(&deleted), "probe 12:00");
}

#[test]
fn a_temporal_entity_gives_every_instance() {
    let instance = |value, minute| {
        format!(r#"{{"type": "Property", "value": {value}, "observedAt": "2026-01-31T07:0{minute}:00Z"}}"#)
    };
    let expected = "probe 07:05 temperature=20 | probe 07:06 temperature=95";
    assert_eq!(
        site().post(&entity("probe", &format!("[{}, {}]", instance(20, 5), instance(95, 6)))),
        expected
    );
    let simplified = r#"{"type": "Property", "values": [[20, "2026-01-31T07:05:00Z"], [95, "2026-01-31T07:06:00Z"], [1]]}"#;
    assert_eq!(site().post(&entity("probe", simplified)), format!("{expected} | nested value"));
}

#[test]
fn ngsi_datasets_are_not_merged() {
    let (site, read) = (site(), "probe 12:00 temperature=1");
    let from = |dataset: &str| {
        site.post(&entity("probe", &format!(r#"{{"type": "Property", "value": 1{dataset}}}"#)))
    };
    let (a, b) = (r#", "datasetId": "urn:a""#, r#", "datasetId": "urn:b""#);
    assert_eq!([a, b, a, "", a].map(from), [read, "wrong series", read, read, "wrong series"]);
    let both = entity("p", r#"[{"value": 1, "datasetId": "urn:a"}, {"value": 2, "datasetId": "urn:b"}]"#);
    let site = Site::new(r#"{"id": "p", "observes": {"inside": "urn:a", "outside": "urn:b"}}"#);
    assert_eq!(site.post(&both), "p 12:00 urn:a=1 | p 12:00 urn:b=2");
}

#[test]
fn a_flat_row_with_an_id_and_a_type_stays_flat_if_its_service_is_given() {
    let site = site().mapped(r#"{"service": "{device}"}"#);
    assert_eq!(
        site.post(r#"{"id": "17", "type": "up", "device": "probe", "temperature": 5}"#),
        "probe 12:00 temperature=5"
    );
}

#[test]
fn a_structured_cloudevent_may_also_have_headers() {
    let headers =
        ["specversion=1.0", "id=1", "source=probe", "type=x"].map(|pair| pair.split_once('=').unwrap());
    let headers = &headers.map(|(name, value)| (format!("ce-{name}"), value.to_owned()));
    let body =
        br#"{"specversion": "1.0", "id": "1", "source": "probe", "type": "x", "data": {"temperature": 5}}"#;
    let message = Message { body, headers, media_type: "application/cloudevents+json", ..Message::default() };
    assert_eq!(site().send(message), "probe 12:00 temperature=5");
}

#[test]
fn every_body_is_read_or_accounted_for() {
    let given = site().mapped(r#"{"service": "probe"}"#);
    for (body, expected) in [
        ("station=mast&temperature=11.5&time=2026-01-31+07%3A05", "probe 07:05 temperature=11.5"),
        ("11.5\n", "probe 12:00 temperature=11.5"),
        ("\"11.5\"", "probe 12:00 temperature=11.5"),
        ("hello there", "no header"),
        ("2026-01-31 07:05,11.5", "no header"),
        ("weather,site=mast temperature=11.5 1769843100", "no header"),
        ("rain=0", "no mapped field"),
        (r#"[{"bn": "probe"}]"#, "no records"),
        ("[]", ""),
        ("time,temperature\n", ""),
    ] {
        assert_eq!(given.post(body), expected, "{body}");
    }
    assert_eq!(site().post("service=probe&temperature=1"), "probe 12:00 temperature=1");
    assert!(site().post("11.5").contains("no field `service`"));
    assert_eq!(site().mapped(r#"{"service": "node"}"#).post("11.5"), "no mapped field");
}

#[test]
fn records_may_stand_under_changing_keys() {
    let tasmota = r#"{"Time": "2026-01-31T07:05:00", "DS18B20-2": {"Id": "probe", "Temperature": 68}, "TempUnit": "F"}"#;
    let by_id = r#"{"records": "*", "service": "{Id}", "time": "$.Time", "fields": {"temperature": {"path": "Temperature", "unit": "{$.TempUnit}"}}}"#;
    assert_eq!(site().mapped(by_id).post(tasmota), "probe 07:05 temperature=20");
    let by_key = site().mapped(r#"{"records": "sensors.*", "service": "{~}"}"#);
    assert_eq!(
        by_key.post(r#"{"sensors": {"probe": {"temperature": 1}, "bare": [{"v": 2}, {"v": 3}]}}"#),
        "probe 12:00 temperature=1 | bare 12:00 v=2 | bare 12:00 v=3"
    );
    assert_eq!(
        by_key.post(r#"{"sensors": {"probe": 1, "ghost": 2}}"#),
        "probe 12:00 temperature=1 | unknown service"
    );
    let by_time = site().mapped(r#"{"records": "*.*", "service": "{^.~}", "time": "~"}"#);
    assert_eq!(
        by_time.post(r#"{"bare": {"1769843100": 1, "2026-01-31 07:06": 2}}"#),
        "bare 07:05 v=1 | bare 07:06 v=2"
    );
}

#[test]
fn a_name_in_a_topic_may_hold_a_slash() {
    let site = site().mapped(
        r#"{"topic": "home/{device}/{what}/state", "service": "{device}", "fields": {"{what}": "$"}}"#,
    );
    assert_eq!(site.publish("home/kitchen/lamp/v/state", "1"), "kitchen/lamp 12:00 v=1");
    assert_eq!(site.publish("home/bare/v/state", "1"), "bare 12:00 v=1");
    assert_eq!(site.publish("home/bare/v/set/state", "1"), "unknown service");
    assert!(site.publish("home/bare/state", "1").contains("does not match"));
}

#[test]
fn a_bad_byte_costs_only_a_row_that_is_read_for_it() {
    let rows = [
        r#"[{"service": "bare", "v": "åben"}, {"service": "bare", "v": "på", "note": "caf?"}, "#,
        r#"{"service": "bare", "v": "caf?"}, {"service": "bare", "v": 1, "?": 2}]"#,
    ];
    let body: &Vec<_> = &rows.concat().bytes().map(|byte| if byte == b'?' { 0xE9 } else { byte }).collect();
    for media_type in ["", "application/json; charset=utf-8"] {
        let expected = r#"bare 12:00 v="åben" | bare 12:00 v="på" | bad encoding | bad encoding"#;
        assert_eq!(site().send(Message { body, media_type, ..Message::default() }), expected);
    }
    let send = |body, media_type| site().send(Message { body, media_type, ..Message::default() });
    assert!(
        send(b"[{\"n\": \"bare\",\n \"vs\": \"caf\xE9\"}]", "")
            .starts_with("line 2: this is not valid UTF-8")
    );
    let read = r#"bare 12:00 v="café""#;
    assert_eq!(
        send(b"{\"service\": \"bare\", \"v\": \"caf\xE9\"}", "application/json; charset=latin1"),
        read
    );
    assert_eq!(send(b"<?xml version='1.0' encoding='ISO-8859-1'?><r service='bare' v='caf\xE9'/>", ""), read);
    assert_eq!(send(b"service=bare&v=caf%E9", "application/x-www-form-urlencoded; charset=latin1"), read);
}
