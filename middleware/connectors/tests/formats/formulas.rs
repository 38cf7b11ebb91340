//! Derived properties.

use eventloom_connectors::{
    IdleFormulas, Mapping, Message, Reader, Router, Row, import_services, read_services,
};
use eventloom_model::{ServiceId, Timestamp, Value};
use serde_json::json;

fn router(description: &str) -> Router {
    let (described, warnings) = read_services(description.as_bytes(), None).unwrap();
    assert_eq!(warnings, [""; 0]);
    Router::new((0..).map(ServiceId).zip(&described.services))
}

/// The values of each reading by property, or why it is none.
fn outline(description: &str, mapping: &str, body: &str) -> String {
    let mapping = Mapping::from_json(&serde_json::from_str(mapping).unwrap()).unwrap();
    let reader =
        Reader { router: &router(description), mapping: &mapping, observations: |_, _| Ok(Vec::new()) };
    let message = Message { body: body.as_bytes(), arrival: Some(Timestamp(0)), ..Message::default() };
    let (mut rows, value) = (Vec::new(), |value: &Value| value.to_string().replace("unknown", "-"));
    let describe = |row| match row {
        Row::Routed { item, .. } => {
            let eventloom_model::Reading { values, .. } = item;
            values.iter().map(value).collect::<Vec<_>>().join(" ")
        }
        Row::SetAside(row) => row.reason,
    };
    reader.read(&message, |row| rows.push(describe(row))).unwrap();
    rows.join(" | ")
}

const FLAT: &str = r#"{"service": "s"}"#;

#[test]
fn a_formula_has_the_value_of_its_arithmetic_or_none() {
    let row =
        r#"{"a": 7, "B": 2, "zero": 0, "gap": null, "word": "n/a", "on": true, "pm2.5": 4, "Avg speed": 30}"#;
    for (formula, value) in [
        ("a-b-1", "4"),
        ("-a + b * (length - 1) / 4", "-2.5"),
        (r#"pm2.5 + field("Avg speed")"#, "34"),
        ("max(a, b, 9) + min(a, b) + abs(b - a)", "16"),
        ("sqrt(pow(a + 2, b)) + round(a / b) + ln(b - 1)", "13"),
        (r#"if(site == "north" and on, a, b)"#, "7"),
        ("if(zero > 0, a / zero, -1)", "-1"),
        ("a > 5 and not on", "false"),
        ("a > 5 or gap > 5", "true"),
        (r#"a == "7" and word != 7"#, "true"),
        ("a / zero", "-"),
        ("1 / (a / zero)", "-"),
        ("sqrt(-a)", "-"),
        ("max(a, gap)", "-"),
        ("pow(gap, zero)", "-"),
        ("a + absent", "-"),
        ("if(gap > 1, a, b)", "-"),
        ("if(length > 1, 5, gap)", "-"),
        ("a + word", "\"n/a\""),
        ("word > 5", "\"n/a\""),
    ] {
        let constants = json!({"length": 10, "site": "north"});
        let service = json!({"id": "s", "observes": {"v": {"formula": formula}}, "constants": constants});
        assert_eq!(outline(&service.to_string(), FLAT, row), value, "{formula}");
    }
}

const PROBE: &str = r#"{"id": "s", "constants": {"offset": 1}, "observes": {
    "alert": {"formula": "excess > 5"},
    "excess": {"formula": "inside - out - offset"},
    "inside": {"field": "t", "unit": "Cel", "fault_values": [85]}}}"#;

#[test]
fn formulas_read_other_properties_but_not_their_faults() {
    assert_eq!(outline(PROBE, FLAT, "t;out\n20,5;10\n85;10\n12;\n"), "true 9.5 20.5 | - - 85 | - - 12");
}

#[test]
fn a_row_may_bring_the_value_instead_of_the_fields() {
    let rows = r#"{"excess": 9} {"excess": 9, "t": 3, "out": 1} {"values": {"excess": 9}, "t": 3, "out": 1}"#;
    assert_eq!(outline(PROBE, FLAT, rows), "true 9 - | false 1 3 | true 9 3");
    let own_name = r#"{"id": "s", "observes": {"speed": {"formula": "speed * 4"}}}"#;
    assert_eq!(outline(own_name, FLAT, r#"{"speed": 2} {"values.speed": 2}"#), "8 | 2");
    assert!(outline(own_name, FLAT, r#"{"sped": 2}"#).contains("expects `speed`, but"));
}

#[test]
fn every_format_converts_its_fields_before_the_formula_reads_them() {
    let vendor = r#"{"service": "s", "fields": {"inside": {"path": "d.a", "unit": "degF"}, "out": {"path": "d.b", "scale": 0.1}}}"#;
    for (mapping, body) in [
        (vendor, r#"{"d": {"a": 68, "b": 100}}"#),
        ("{}", r#"<r service="s"><t unit="degF">68</t><out>10</out></r>"#),
        ("{}", r#"[{"bn": "s:", "n": "inside", "v": 20}, {"n": "out", "v": 10}]"#),
        (
            "{}",
            r#"{"specversion": "1.0", "id": "1", "type": "t", "source": "s", "data": {"t": 20, "out": 10}}"#,
        ),
    ] {
        assert_eq!(outline(PROBE, mapping, body), "true 9 20", "{body}");
    }
    let entity = r#"{"id": "urn:ngsi-ld:Probe:s", "type": "Probe",
        "inside": {"type": "Property", "value": 68, "unitCode": "FAH"}, "out": {"type": "Property", "value": 10}}"#;
    assert_eq!(outline(PROBE, "{}", entity), "- - 20 | true 9 -");
    let tenths = r#"{"id": "s", "observes": {"level": {"formula": "raw / 10"}}}"#;
    assert_eq!(outline(tenths, r#"{"service": "s", "fields": {"raw": "$"}}"#, "215"), "21.5");
    assert_eq!(outline(tenths, "{}", r#"[{"n": "s", "v": 215}]"#), "21.5");
}

#[test]
fn csv_and_templates_describe_the_same_as_json() {
    let json = r#"{"id": "s", "observes": {"v": {"formula": "n / length"}}, "constants": {"length": 2.5, "at": "x"}}"#;
    let expected = read_services(json.as_bytes(), None).unwrap();
    let csv = "id;observes;formula;constants\ns;v;n / length;length=2,5 | at=x\n";
    assert_eq!(read_services(csv.as_bytes(), None).unwrap(), expected);
    assert_eq!(
        import_services(b"No;Metres\ns;2,5\n", &json.replace("2.5", "\"{Metres}\"")).unwrap(),
        expected
    );
}

#[test]
fn a_faulty_formula_is_refused_with_its_cause() {
    let of = |formula: &str| json!({"observes": {"v": {"formula": formula}}});
    for (mut service, words) in [
        (of("a +"), "expected a field, a constant or a value"),
        (of("maks(a, b)"), "not a function of formulas"),
        (of("pow(a)"), "give it 2"),
        (of("a / 5 km"), "numbers take no unit"),
        (of("speed@ring"), "not signals"),
        (of("1 + 2"), "reads no field"),
        (of(&"(".repeat(200)), "nested deeper"),
        (of(&"ln(".repeat(200)), "nested deeper"),
        (of(&"a+".repeat(600)), "more than 500 operators"),
        (of(&"a".repeat(5_000)), "longer than"),
        (json!({"observes": {"v": {"formula": "w"}, "w": {"formula": "v"}}}), "read each other"),
        (json!({"observes": {"v": {"formula": "a", "field": "b"}}}), "both `field` and `formula`"),
        (json!({"observes": "v", "constants": {"two words": 1}}), "has an invalid name"),
        (json!({"observes": "v", "constants": [1]}), "not a set of constants"),
    ] {
        service["id"] = "s".into();
        let said = read_services(format!("\n{service}").as_bytes(), None).unwrap_err().to_string();
        assert!(said.starts_with("line 2") && said.contains(words) && said.contains("help: "), "{said}");
    }
}

#[test]
fn a_formula_that_never_gives_a_value_is_named() {
    let router =
        router(r#"{"id": "s", "observes": {"v": {"formula": "n / lenght"}, "w": {"formula": "6 / n"}}}"#);
    let mut idle = IdleFormulas::default();
    let note = |row| match row {
        Row::Routed { service, item, .. } => idle.note(&router, service, &item),
        Row::SetAside(row) => panic!("{row:?}"),
    };
    eventloom_connectors::read_events(
        &b"service,time,n\ns,1,0\ns,2,3\n"[..],
        None,
        &router,
        None,
        None,
        note,
    )
    .unwrap();
    let warnings = idle.warnings(&router);
    assert!(
        matches!(&warnings[..], [only] if only.contains("`v` gave no value; it reads `n`, `lenght`")),
        "{warnings:?}"
    );
}
