use crate::{outline, read, readings};

fn row(value: impl std::fmt::Display) -> String {
    format!(r#"{{"service": "a", "time": 1, "v": {value}}}"#)
}

fn pretty(value: &str) -> String {
    format!("  {{\n    \"service\": \"a\",\n    \"time\": 1,\n    \"v\": {value}\n  }}")
}

#[test]
fn objects_may_be_laid_out_in_any_way() {
    let (one, two) = (row(1), row(2));
    assert_eq!(outline(&one), "1 1");
    assert_eq!(outline(format!("{one}\r\n\r\n{two}")), "1 1 | 3 2");
    assert_eq!(outline(format!("[{one},{two}]")), "1 1 | 1 2");
    assert_eq!(outline(format!("[\n{},\n{}\n]\n", pretty("1"), pretty("2"))), "2 1 | 7 2");
    assert_eq!(outline(r#"{"x": {"a": "}"}, "\u0056": "\u00e6", "TIME": 1, "service": "a" }"#), "1 \"æ\"");
}

#[test]
fn fields_are_found_again_when_they_move() {
    let text = r#"{"service": "a", "time": 1, "v": 1}
{"v": 2, "time": 1, "service": "a"}
{"v": 3, "time": 1}
{"v": 4, "time": 1, "service": "a", "v": 5}
{"V": 0, "time": 1, "service": "a", "v": 6}
{}"#;
    assert_eq!(outline(text), "1 1 | 2 2 | 3 no service | 4 repeated field | 5 6 | 6 no service");
}

#[test]
fn a_broken_line_costs_only_itself() {
    for broken in
        [r#"{"service": "a", "v":"#, r#"{"service": "a"#, "{", "[info] up", "7", "}", "{'v': 1}", "[1]"]
    {
        let text = format!("{}\n{broken}\n{}\n{broken}\n{broken}\n{}", row(1), row(2), row(3));
        assert_eq!(
            outline(text),
            "1 1 | 2 broken JSON | 3 2 | 4 broken JSON | 5 broken JSON | 6 3",
            "{broken}"
        );
    }
}

#[test]
fn a_broken_item_of_an_array_costs_only_itself() {
    assert_eq!(
        outline(format!("[{},{},7,{}]", row(1), row("NaN"), row(3))),
        "1 1 | 1 broken JSON | 1 broken JSON | 1 3"
    );
    for broken in ["\"open", "[1", "{", "1,"] {
        assert_eq!(
            outline(format!("[\n{},\n{}\n]", pretty(broken), pretty("2"))),
            "2 broken JSON | 7 2",
            "{broken}"
        );
    }
    assert_eq!(outline(format!("[{},", row(1))), "1 1 | 1 broken JSON");
}

#[test]
fn huge_and_deep_input_is_read_in_pieces() {
    let items: Vec<_> =
        (0..80_000).map(|n| format!(r#"{{"service":"kælder","time":{n},"v":"æøå€"}}"#)).collect();
    let found = readings(format!("[{}]", items.join(",")));
    assert!(found.iter().map(|(_, reading)| reading.time.0 / 1_000).eq(0..80_000));
    assert!(found.iter().all(|(_, reading)| reading.values[0] == eventloom_model::Value::text("æøå€")));
    let long = row(format!("\"{}\"", "x".repeat(3 << 20)));
    assert_eq!(outline(format!("[{long},{}]", row(2))), "1 row too long | 1 2");
    let deep = row("[".repeat(200_000) + &"]".repeat(200_000));
    assert_eq!(outline(format!("{deep}\n{}", row(2))), "1 nested value | 2 2");
    assert_eq!(read("{\"a\":\n".repeat(100_000), None).unwrap().len(), 100_000);
}
