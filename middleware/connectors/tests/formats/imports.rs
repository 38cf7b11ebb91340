//! Services from a table, through a template.

use eventloom_connectors::{import_services, service_to_json};
use serde_json::json;

const TEMPLATE: &str = r#"{"id": "loop-{Nr}", "feature": "{nr}", "class": "{Kind}", "location": ["{Lat}", "{Lon}"],
    "observes": {"{What}": {"unit": "{Unit}"}}}"#;

#[test]
fn cells_keep_their_spelling_and_empty_ones_leave_their_keys_out() {
    let csv = "Loops of 2026\n\nNr;Kind;Lat;Lon;What;Unit\n007;\"Road \"\"A\"\"\";56,125;10,5;speed;kph\n7;;;;count;\n";
    let (found, warnings) = import_services(csv.as_bytes(), TEMPLATE).unwrap();
    let forms: Vec<_> =
        found.services.iter().map(|service| service_to_json(service, &found.vocabulary)).collect();
    let first = json!({"id": "loop-007", "feature": "007", "class": "Road \"A\"", "location": [56.125, 10.5],
        "observes": {"speed": {"unit": "km/h"}}});
    assert_eq!(forms, [first, json!({"id": "loop-7", "feature": "7", "observes": ["count"]})]);
    assert_eq!(warnings, [""; 0]);
}

#[test]
fn a_fault_names_its_line_and_cause() {
    let header = "Nr,Kind,Lat,Lon,What,Unit\n1,,,,v,\n";
    for (csv, template, told) in [
        (format!("{header},,,,v,\n"), TEMPLATE, "line 3: column `Nr` is empty"),
        (format!("{header}2,,north,1,v,\n"), TEMPLATE, "line 3: `location`: `north`"),
        (
            format!("{header}1,,,,w,\n"),
            TEMPLATE,
            "line 3: service `loop-1` is described differently on line 2",
        ),
        (header.replace("Unit", "Units"), TEMPLATE, "did you mean `Units`?"),
        (header.to_owned(), r#"{"id": {Nr}}"#, "each placeholder in quotes"),
        (header.to_owned(), r#"{"id": "a", "observes": "v"}"#, "the template: it names no column"),
    ] {
        let said = import_services(csv.as_bytes(), template).unwrap_err().to_string();
        assert!(said.contains(told), "{said}");
    }
}

#[test]
fn every_bad_row_is_told_and_so_are_rows_that_share_an_id() {
    let header = "Nr,Kind,Lat,Lon,What,Unit\n1,,,,v,\n";
    let said = import_services(format!("{header},,,,v,\n2,,,,v,\n3,,north,1,v,\n").as_bytes(), TEMPLATE)
        .unwrap_err();
    assert!(
        said.to_string().starts_with("line 3: column `Nr` is empty")
            && said.cause.contains("\nline 5: `location`"),
        "{said}"
    );
    let (_, warnings) = import_services(format!("{header}1,,,,v,\n2,,,,v,\n").as_bytes(), TEMPLATE).unwrap();
    assert!(warnings[0].contains("3 rows give only 2 services"), "{warnings:?}");
}
