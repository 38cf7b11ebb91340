use eventloom_connectors::{IdTemplate, Row, read_updates};
use eventloom_model::{Metric, QualityUpdate, Status, Timestamp};

/// With a template that is meant for events, which must not get in the way.
fn updates(text: &str) -> Vec<Result<QualityUpdate, &'static str>> {
    let template = IdTemplate::parse("elsewhere").unwrap();
    let mut found = Vec::new();
    read_updates(text.as_bytes(), None, &crate::router(), Some(&template), |row| {
        found.push(match row {
            Row::Routed { item, .. } => Ok(item),
            Row::SetAside(row) => Err(row.topic),
        });
    })
    .unwrap();
    found
}

#[test]
fn metrics_and_status_are_read() {
    let mut update = QualityUpdate { time: Some(Timestamp(5_000)), ..Default::default() };
    (update.figures[Metric::Accuracy], update.figures[Metric::Latency]) = (Some(0.999), Some(20.0));
    let expected = [Ok(update), Ok(QualityUpdate { status: Some(Status::Down), ..Default::default() })];
    assert_eq!(updates("Service;Time;Accuracy;latency_ms;status\na;5;99,9 %;20;\na;;;;DOWN"), expected);
    let json = r#"[{"service": "a", "time": 5, "accuracy": 0.999, "latency_ms": "20"}, {"service": "a", "status": "down"}]"#;
    assert_eq!(updates(json), expected);
}

#[test]
fn a_doubtful_update_is_set_aside_whole() {
    for (fields, topic) in [
        (r#""accuracy": 90"#, "bad metric"),
        (r#""accuracy": "NaN%""#, "bad metric"),
        (r#""price": "5%""#, "bad metric"),
        (r#""security": 6, "price": 1"#, "bad metric"),
        (r#""status": "tired""#, "bad status"),
        (r#""latency": 5, "price": 1"#, "unknown metric"),
        (r#""acuracy": 0.5, "price": 1"#, "unknown metric"),
        (r#""accuracy": null, "note": 1"#, "nothing reported"),
        (r#""Accuracy (%)": 60, "price": 1"#, "unknown metric"),
        (r#""time": "soon", "price": 1"#, "bad time"),
    ] {
        assert_eq!(updates(&format!(r#"{{"service": "a", {fields}}}"#)), [Err(topic)], "{fields}");
    }
}
