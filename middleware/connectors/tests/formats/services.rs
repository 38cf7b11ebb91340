use eventloom_connectors::{read_services, service_to_json};
use eventloom_model::{Descriptions, Duration, Metric, Point, Unit, Validity};

fn described(text: &str) -> Descriptions {
    let (descriptions, warnings) = read_services(text.as_bytes(), None).unwrap();
    assert_eq!(warnings, [""; 0]);
    descriptions
}

const FULL: &str = r#"[
  {"id": "probe", "feature": "hall", "class": ["Room", "Indoors"], "same_as": "lobby", "period": "5m",
   "location": {"lat": 56.125, "lon": 10.5}, "time": "seen", "zone": "+01:00", "reference": true,
   "quality_stream": "mqtt://user@broker.example:1883/q", "qos": {"accuracy": "98%", "latency_ms": 200},
   "observes": {
     "temp": {"field": "t", "unit": "°C", "range": [-40, null], "fault_values": [85, "ERR", -127.5], "stuck": "30m",
              "calibrate": true,
              "tolerance": 0.5, "subclass_of": "temperature", "equivalent_to": ["warmth"]},
     "cars": {"feature": "road", "class": "Road", "location": [[1, 2], [3, 4]]}}},
  {"id": "twin", "observes": [{"property": "v", "feature": "x", "field": "a"}, {"property": "v", "field": "b"}]},
  {"id": "jam", "pattern": "all(v@x < 20, v@twin < 25) within 10m", "qos": {"price": 3}}
]"#;

#[test]
fn every_key_reaches_the_model() {
    let Descriptions { services, vocabulary, .. } = described(FULL);
    let probe = &services[0];
    assert_eq!(probe.columns(), ["cars".into(), "t".into()]);
    assert_eq!((probe.period, probe.declared[Metric::Accuracy]), (Some(Duration(300_000)), Some(0.98)));
    assert_eq!(
        (probe.time_field.as_deref(), probe.zone.as_deref(), probe.reference),
        (Some("seen"), Some("+01:00"), true)
    );
    let temp = &probe.observed()[1];
    assert_eq!((&*temp.feature, &temp.unit), ("hall", &Some(Unit::new("Cel"))));
    let (faults, stuck) = (vec![-127.5, 85.0], Some(Duration(1_800_000)));
    assert_eq!(
        temp.validity,
        Validity {
            min: Some(-40.0),
            max: None,
            faults,
            stuck,
            tolerance: Some(0.5),
            fault_words: vec!["ERR".into()]
        }
    );
    assert!(temp.calibrate);
    assert_eq!(vocabulary.features["hall"].classes.len(), 2);
    assert_eq!(vocabulary.features["road"].place.unwrap().end, Some(Point::new(3.0, 4.0)));
    assert!(vocabulary.same.contains(&("hall".into(), "lobby".into())));
    assert!(vocabulary.subclasses.contains(&("temp".into(), "temperature".into())));
    assert!(vocabulary.equivalent.contains(&("temp".into(), "warmth".into())));
    assert_eq!(&*services[1].observed()[0].feature, "twin");
}

#[test]
fn what_is_written_reads_back_equal() {
    let derived = r#"{"id": "loop", "observes": {"density": {"formula": "n / length"}},
        "constants": {"length": 0.5, "on": true, "at": "x"}}"#;
    for text in [FULL, derived, crate::SERVICES] {
        let original = described(text);
        let written = original.services.iter().map(|service| service_to_json(service, &original.vocabulary));
        assert_eq!(described(&format!("{:#}", written.collect::<serde_json::Value>())), original);
    }
}

#[test]
fn csv_says_the_same_as_json() {
    let text = "Sensors
ID;Feature;observes;field;unit;class;same as;period;lat;lon;end_lat;end_lon;time;zone;reference;quality_stream;\
accuracy;latency_ms;price;min;fault_values;stuck;tolerance;subclass_of;equivalent_to;pattern;calibrate
probe;hall;temp;t;°C;Room, Indoors;lobby;5m;56.125;10,5;;;seen;+01:00;yes;mqtt://user@broker.example:1883/q;\
0,98;200;;-40;85|ERR|-127,5;30m;0,5;temperature;warmth;;yes
twin;;v;b
probe;road;cars;;;Road;;5m;1;2;3;4
twin;x;v;a
jam;;;;;;;;;;;;;;;;;;3;;;;;;;all(v@x < 20, v@twin < 25) within 10m";
    assert_eq!(described(text), described(FULL));
}

#[test]
fn ids_keep_their_spelling_and_a_second_import_changes_nothing() {
    let rows = "0042,v\n42,v\n12E3,v\n90071992547409931,v\n";
    let once = described(&format!("id,observes\n{rows}"));
    let ids: Vec<_> = once.services.iter().map(|service| &*service.id).collect();
    assert_eq!(ids, ["0042", "42", "12E3", "90071992547409931"]);
    assert_eq!(described(&format!("id,observes\n{rows}{rows}")), once);
    let json = ["\"0042\"", "42", "12E3", "90071992547409931"]
        .map(|id| format!(r#"{{"id": {id}, "observes": "v"}}"#));
    assert_eq!(described(&json.concat().repeat(2)), once);
}

#[test]
fn unknown_keys_are_told_once_with_a_near_spelling() {
    let warnings = |text: &str| read_services(text.as_bytes(), None).unwrap().1;
    let json = r#"{"id": "a", "observes": "v", "perod": "5m"}
{"id": "b", "observes": "v", "perod": "5m", "qos": {"latency": 5}}"#;
    assert_eq!(
        warnings(json),
        [
            "line 1: unknown key `perod` is ignored; did you mean `period`?",
            "line 2: unknown key `latency` is ignored; did you mean `latency_ms`?"
        ]
    );
    assert!(warnings("id,observes,featur\na,v,x")[0].ends_with("did you mean `feature`?"));
    assert!(warnings("id,observes,unit\na,v,celcius")[0].ends_with("did you mean `celsius`?"));
    assert_eq!(warnings(""), ["line 1: no service is described"]);
}

#[test]
fn bad_values_are_refused_with_their_line() {
    let deep = format!(r#""class": {}{}"#, "[".repeat(50_000), "]".repeat(50_000));
    for (entry, cause) in [
        (r#""period": 300"#, "not a duration"),
        (r#""zone": "Mars/Olympus""#, "not a known time zone"),
        (r#""qos": {"accuracy": 98}"#, "not a valid accuracy"),
        (r#""location": [100, 0]"#, "not from -90 to 90"),
        (r#""location": [1]"#, "not a location"),
        (r#""reference": "maybe""#, "neither true nor false"),
        (r#""feature": """#, "is empty"),
        (r#""id": "b""#, "given twice"),
        (r#""quality_stream": "queue""#, "not a URL"),
        (r#""quality_stream": "mqtt://me:hunter2@broker.example/q""#, "holds a password"),
        (r#""quality_stream": "mqtt://me:hunter2/x@broker.example/q""#, "holds a password"),
        (r#""quality_stream": "https://example.org/q?password=hunter2""#, "holds a password"),
        ("period: 1", "not valid JSON"),
        (&deep, "nested more than"),
    ] {
        let text = format!("{{\"id\": \"a\",\n \"observes\": \"v\",\n {entry}}}");
        let fault = read_services(text.as_bytes(), None).unwrap_err();
        assert!(fault.cause.contains(cause) && fault.line == Some(3), "{fault}");
        assert!(!fault.to_string().contains("hunter2"));
    }
}

#[test]
fn contradictions_and_gaps_are_refused() {
    for (text, cause) in [
        (
            "{\"id\": 1, \"observes\": \"v\"}\n{\"id\": 1, \"observes\": \"w\"}",
            "line 2: service `1` is described differently on line 1",
        ),
        (r#"{"id": 1, "observe": "v"}"#, "did you mean `observes`?"),
        (r#"{"id": 1, "observes": []}"#, "has 0 properties"),
        (r#"{"id": 1, "observes": "v", "pattern": "v@a > 1"}"#, "has both"),
        (r#"{"id": 1, "observes": {"v": {"range": [2, 1]}}}"#, "above the maximum"),
        ("\n{\"id\": 1, \"pattern\": \"all(\"}", "in `pattern`"),
        ("id,observes,period\na,v,1s\na,w,2s", "line 3: service `a` has another `period` on line 2"),
        ("id,observes,field\na,v,x\na,v,y", "line 3: `v` of `a` is described twice"),
        ("id,observes,field\na,v|w,x", "several properties"),
        ("id,observes,end_lat,end_lon\na,v,1,2", "not a location"),
        ("id,observes\n,v", "line 2: the row has no `id`"),
        ("id,pattern\na,all(v@a > 1, v@b > 1)", "line 2: the row has 3 fields"),
        ("name,observes\na,v", "no column `id`"),
    ] {
        let fault = read_services(text.as_bytes(), None).unwrap_err().to_string();
        assert!(fault.contains(cause), "{fault}");
    }
}
