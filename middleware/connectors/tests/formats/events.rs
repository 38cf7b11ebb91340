use eventloom_connectors::{IdTemplate, Row, SetAsideKind, read_events};
use eventloom_model::{Reading, ServiceId, Timestamp, Value};

use crate::{outline, read, readings, reason, router};

#[test]
fn nothing_becomes_a_number_unless_it_is_one() {
    let values = [
        "31", "\"31.5\"", "\"9\"", "\"3N.2\"", "\"NaN\"", "\"inf\"", "1e999", "\"1,5\"", "true", "null",
        "\"\"", "{}",
    ];
    let text = values.map(|value| format!(r#"{{"service": "a", "time": 1, "v": {value}}}"#)).join("\n");
    assert_eq!(
        outline(text),
        r#"1 31 | 2 31.5 | 3 9 | 4 "3N.2" | 5 "NaN" | 6 "inf" | 7 "1e999" | 8 "1,5" | 9 true | 10 unknown | 11 unknown | 12 nested value"#
    );
    assert_eq!(
        outline("service,time,v\na,1,FALSE\na,1,NULL\na,1,-inf\n"),
        "2 false | 3 unknown | 4 \"-inf\""
    );
}

#[test]
fn values_follow_the_columns_of_the_service() {
    let expected = Reading::at(Timestamp(5_000), [Value::Unknown, Value::number(17.0)]);
    assert_eq!(readings("AVGSPEED,time,Seen,service\n17,1,5,0042"), [(1, expected)]);
    assert_eq!(
        reason("service,time,avg_speed\n0042,1,17"),
        "service `0042` expects `n`, `avgSpeed`, but the row has only `service`, `time`, `avg_speed` \
         (the nearest is `avg_speed`); rename the field, or map it under `observes`"
    );
}

#[test]
fn services_are_found_by_exact_id_or_unique_local_name() {
    let names = ["0042", "42", "door", "pump", "http://example.org/south#pump"];
    assert_eq!(names.map(|name| router().find(name).map(|id| id.0)), [Some(1), None, Some(5), None, Some(7)]);
    assert_eq!(readings(r#"{"service": 90071992547409931, "time": 1, "v": 1}"#)[0].0, 2);
    let rows = read("service,time,v\npump,1,1", None).unwrap();
    assert!(
        matches!(&rows[0], Row::SetAside(row) if row.kind == SetAsideKind::Unrouted && row.reason.contains("full IRI"))
    );
}

#[test]
fn a_template_builds_the_id() {
    let service = |text, template| match &read(text, Some(template)).unwrap()[0] {
        Row::Routed { service, item, .. } => (service.0, item.id),
        other => panic!("{other:?}"),
    };
    assert_eq!(service("X,id,time,n,service\n0,2,1,1,a", "0{x}4{id}"), (1, None));
    assert_eq!(service("Title\ntime,v\n1,1", "a"), (0, None));
    assert_eq!(service("service,time,v\na,1,1", "road-{number}"), (0, None));
    for bad in ["", "a{", "a}", "{}", "{a{b}}"] {
        assert!(IdTemplate::parse(bad).is_err(), "{bad}");
    }
}

#[test]
fn the_id_field_is_fingerprinted_unless_it_is_a_value() {
    let rows = readings("service,time,v,id\na,1,1,7\na,2,2,7\na,1,1,07\na,1,1,\ndoor,1,1,7");
    let ids: Vec<_> = rows.iter().map(|(_, reading)| reading.id).collect();
    assert!(ids[0].is_some() && ids[0] == ids[1] && ids[0] != ids[2]);
    assert_eq!(ids[3..], [None, None]);
    assert_eq!(readings(r#"{"service": "a", "time": 1, "v": 1, "id": 7}"#)[0].1.id, ids[0]);
}

#[test]
fn a_complex_service_sends_spans_and_labels() {
    let text = r#"{"service": "jam", "start": 1, "end": 2, "state": "ok", "values": {"before": 6, "state": 1}, "evidence": []}
{"service": "jam", "start": 1, "end": 2, "before": 6, "state": 1}"#;
    let span =
        Reading { start: Timestamp(1_000), ..Reading::at(Timestamp(2_000), [6.0, 1.0].map(Value::number)) };
    assert_eq!(readings(text), [(4, span.clone()), (4, span)]);
    let instant = Reading::at(Timestamp(3_000), [Value::Unknown, Value::Unknown]);
    assert_eq!(readings("service,time,start,end\njam,3,,"), [(4, instant)]);
    assert!(reason("service,start,end\njam,3,2").contains("`3` is after the end"));
}

#[test]
fn the_arrival_time_stands_in_only_for_a_missing_time() {
    for (text, expected) in [
        ("Title\nservice,v\na,1", Some(9)),
        ("service,time,v\na,2,1", Some(2_000)),
        ("service,time,v\na,soon,1", None),
    ] {
        let mut times = Vec::new();
        read_events(text.as_bytes(), None, &router(), None, Some(Timestamp(9)), |row| match row {
            Row::Routed { service: ServiceId(0), item, .. } => times.push(Some(item.time.0)),
            _ => times.push(None),
        })
        .unwrap();
        assert_eq!(times, [expected]);
    }
}
