//! The OpenAPI document, held against the routes and their real replies.

use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::{Map, Value, json};

use crate::program::{Server, folder, run};
use crate::town::{self, slow};

const DETAILED: &str = r#"[
{"id": "loop", "feature": "ring", "class": ["Road", "Bridge"], "location": [[56.1, 10.2], [56.2, 10.2]], "same_as": "r1",
 "period": "1h", "time": "seen", "zone": "+01:00", "date_order": "dmy", "decimal_mark": "comma",
 "reference": true, "qos": {"price": 1.5},
 "observes": {"speed": {"field": "kmh", "unit": "km/h", "range": [0, null], "fault_values": [255], "stuck": "1h",
   "tolerance": 2, "subclass_of": "pace"}, "vehicles": "count", "noise": {}}},
{"id": "logger", "location": [56, 10], "observes": [{"property": "heat"}, {"property": "heat", "feature": "b"}]},
{"id": "jam", "pattern": "speed@ring < 5"}]"#;
const MAPPING: &str = r#"{"service": "acme-{serial}", "time": {"path": "ts", "zone": "UTC"},
 "fields": {"heat": "data.t", "speed": {"path": "data.v", "unit": "mph", "scale": 0.1}}}"#;

/// The part of JSON Schema that the document uses. It is stricter: a field that is not described is an error.
pub fn check(document: &Value, schema: &Value, value: &Value) -> Result<(), String> {
    let schema = resolved(document, schema);
    if schema.as_object().is_some_and(Map::is_empty) {
        return Ok(());
    }
    if let Some(choices) = schema["oneOf"].as_array() {
        let errors: Vec<_> =
            choices.iter().filter_map(|choice| check(document, choice, value).err()).collect();
        return if errors.len() + 1 == choices.len() {
            Ok(())
        } else {
            Err(format!("not just one of {errors:?}"))
        };
    }
    let fits = |kind: &Value| match value {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(number) => kind == "number" || (kind == "integer" && !number.is_f64()),
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
    };
    let parts = schema["allOf"]
        .as_array()
        .map_or(vec![schema], |parts| parts.iter().map(|part| resolved(document, part)).collect());
    let kind = &parts[0]["type"];
    if !kind.as_array().map_or(fits(kind), |kinds| kinds.iter().any(fits))
        || schema["enum"].as_array().is_some_and(|values| !values.contains(value))
    {
        return Err(format!("{value} is not {schema}"));
    }
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| check(document, &schema["items"], item)),
        Value::Object(fields) => check_fields(document, &parts, fields),
        _ => Ok(()),
    }
}

fn check_fields(document: &Value, parts: &[&Value], fields: &Map<String, Value>) -> Result<(), String> {
    let mut required = parts.iter().filter_map(|part| part["required"].as_array()).flatten();
    if let Some(missing) = required.find(|name| !fields.contains_key(name.as_str().unwrap())) {
        return Err(format!("{missing} is missing"));
    }
    fields.iter().try_for_each(|(name, field)| {
        let schema =
            parts.iter().find_map(|part| part["properties"].get(name).or(part.get("additionalProperties")));
        check(document, schema.ok_or(format!("{name} is not described"))?, field)
            .map_err(|why| format!("{name}: {why}"))
    })
}

fn resolved<'a>(document: &'a Value, schema: &'a Value) -> &'a Value {
    schema["$ref"].as_str().map_or(schema, |path| document.pointer(&path[1..]).expect(path))
}

#[test]
fn real_replies_agree_with_their_schemas() {
    let server = town::settle(Server::start(&["--allow-host", "127.0.0.1"]));
    let late = r#"{"service": "north-1", "time": "2001-01-01T00:00:00Z", "speed": 1}"#;
    let document = server.get("/openapi.json");
    let rows = slow("north-1", [1, 2]) + &slow("ghost", [1]);
    let labelled = "detect drop: seq(speed@quay as a, speed@quay as b) within 1m where a >= b";
    for (call, name, body, status) in [
        ("GET /", "", "", 200),
        ("POST /api/v1/services", "", DETAILED, 201),
        ("PUT /api/v1/services/{id}", "new", r#"{"observes": "wind"}"#, 201),
        ("POST /api/v1/requests", "", labelled, 201),
        ("POST /api/v1/requests", "", town::REQUESTS, 200),
        ("PUT /api/v1/requests/{name}", "all", "detect all for each $road in Road: speed@$road < 9", 201),
        ("POST /api/v1/requests", "", "detect x: sped@quay < 1", 422),
        ("POST /api/v1/requests", "", "detect x: speed@quay < 1 require accuracy >= 100%", 422),
        ("POST /api/v1/requests", "", "detect", 400),
        ("POST /api/v1/events", "", &rows, 200),
        ("POST /api/v1/qos", "", "service,status,price\nnorth-1,down,2\nsouth-1,down,", 200),
        ("PUT /api/v1/services/{id}/mode", "south-spare", r#"{"mode": "pinned"}"#, 200),
        ("GET /api/v1/services", "", "", 200),
        ("GET /api/v1/services/{id}", "north-1", "", 200),
        ("GET /api/v1/requests", "", "", 200),
        ("GET /api/v1/requests/{name}", "north-slow", "", 200),
        ("GET /api/v1/requests/{name}/matches", "drop", "", 200),
        ("POST /api/v1/escalations", "", r#"{"request": "drop", "strategy": "defer", "rate": 5}"#, 201),
        ("PUT /api/v1/escalations/{id}", "1", r#"{"strategy": "shed_semantic", "share": 0.5}"#, 200),
        ("POST /api/v1/escalations/{id}/pause", "1", "", 200),
        ("GET /api/v1/escalations", "", "", 200),
        ("GET /api/v1/load", "", "", 200),
        ("GET /api/v1/notices", "", "", 200),
        ("GET /api/v1/peers", "", "", 200),
        ("GET /api/v1/cluster", "", "", 404),
        ("POST /api/v1/requests", "", "detect loud: speed@quay < 9 as speed clear after 1h", 201),
        ("POST /api/v1/events", "", &slow("south-spare", [3, 4]), 200),
        ("GET /api/v1/requests/{name}/matches", "loud", "", 200),
        ("GET /api/v1/alarms", "", "", 200),
        ("GET /api/v1/requests/{name}/alarms", "loud", "", 200),
        ("GET /api/v1/requests/{name}/history", "north-slow", "", 200),
        ("GET /api/v1/services/{id}/readings", "north-1", "", 200),
        ("GET /api/v1/services/{id}/readings?format=cloudevents", "north-1", "", 200),
        ("GET /api/v1/requests/{name}/matches?format=cloudevents", "loud", "", 200),
        ("GET /api/v1/requests/{name}/alarms?format=cloudevents", "loud", "", 200),
        ("GET /api/v1/notices?format=cloudevents", "", "", 200),
        ("GET /api/v1/streams", "", "", 200),
        ("GET /api/v1/overview", "", "", 200),
        ("GET /api/v1/directory", "", "", 200),
        ("GET /api/v1/hierarchy", "", "", 200),
        ("GET /api/v1/vocabulary?kind=property", "", "", 200),
        ("POST /api/v1/trials?replay=1h", "", &format!("{labelled} detect x: sped@quay < 1"), 200),
        ("POST /api/v1/trials", "", "detect", 200),
        ("POST /api/v1/events/preview", "", &(rows.clone() + late), 200),
        (
            r#"POST /api/v1/imports?template={"id":"{name}","observes":"{what}"}"#,
            "",
            "name,what\nnew,rain\nnewer,sun",
            200,
        ),
        ("PUT /api/v1/mappings/{name}", "acme", MAPPING, 201),
        ("GET /api/v1/mappings", "", "", 200),
        (
            "PUT /api/v1/sources/{name}",
            "own",
            &format!(r#"{{"url": "{}/healthz", "every": "1h"}}"#, server.url),
            201,
        ),
        ("GET /api/v1/sources", "", "", 200),
        (
            "PUT /api/v1/subscriptions/{name}",
            "own",
            &format!(r#"{{"stream": "notices", "url": "{}/healthz"}}"#, server.url),
            201,
        ),
        ("GET /api/v1/subscriptions", "", "", 200),
        ("GET /api/v1/set-aside", "", "", 200),
        ("POST /api/v1/set-aside/retry", "", "", 200),
        ("POST /api/v1/subscriptions/{name}/test", "own", "", 200),
        ("GET /api/v1/subscriptions/{name}/refused", "own", "", 200),
        ("POST /api/v1/silences", "", r#"{"request": "loud", "for": "1h"}"#, 201),
        ("GET /api/v1/silences", "", "", 200),
        ("GET /api/v1/alarms?health=true", "", "", 200),
        ("GET /api/v1/health", "", "", 200),
        ("GET /api/v1/report", "", "", 200),
        ("GET /api/v1/site", "", "", 200),
        ("PUT /api/v1/brokers/{name}", "own", r#"{"url": "mqtt://127.0.0.1:9"}"#, 201),
        ("GET /api/v1/brokers", "", "", 200),
        ("DELETE /api/v1/requests/{name}", "ghost", "", 404),
    ] {
        let (method, route) = call.split_once(' ').unwrap();
        if route.ends_with("matches") {
            server.matches(name, 1);
        }
        let (route, query) = route.split_at(route.find('?').unwrap_or(route.len()));
        let path = route.replace("{id}", name).replace("{name}", name) + query;
        let response = server.call(method.parse().unwrap(), &path).body(body.to_owned()).send().unwrap();
        assert_eq!(response.status(), status, "{call}");
        let operation = &document["paths"][route][method.to_lowercase()];
        let described =
            &operation["responses"][if status < 400 { status.to_string() } else { "default".into() }];
        let schema = &described["content"][response.headers()["content-type"].to_str().unwrap()]["schema"];
        assert_eq!(check(&document, schema, &response.json().unwrap()), Ok(()), "{call}");
        if let Ok(sent) = serde_json::from_str(&body.replace(r#"{"observes""#, r#"{"id": "new", "observes""#))
        {
            let schema = &operation["requestBody"]["content"]["application/json"]["schema"];
            assert_eq!(check(&document, schema, &sent), Ok(()), "{call}");
        }
    }
}

#[test]
fn the_document_is_whole_and_lists_every_method_of_every_route() {
    let server = Server::start(&[]);
    let document = server.get("/openapi.json");
    for reference in document.to_string().split(r##""$ref":"#"##).skip(1) {
        let path = reference.split('"').next().unwrap();
        assert!(document.pointer(path).is_some(), "{path} is not defined");
    }
    let mut ids = BTreeSet::new();
    for (route, methods) in document["paths"].as_object().unwrap() {
        let response = server.call(Method::TRACE, &route.replace(['{', '}'], "")).send().unwrap();
        let allowed = response.headers()["allow"].to_str().unwrap().to_lowercase();
        let allowed: BTreeSet<_> = allowed.split(',').filter(|method| *method != "head").collect();
        assert_eq!(allowed, methods.as_object().unwrap().keys().map(String::as_str).collect(), "{route}");
        for operation in methods.as_object().unwrap().values() {
            let replies = operation["responses"].as_object().unwrap();
            for (status, reply) in
                replies.iter().filter(|(status, _)| ["200", "201"].contains(&status.as_str()))
            {
                let is_vague = reply["content"]["application/json"]["schema"] == json!({"type": "object"});
                assert!(!is_vague || route == "/openapi.json", "{route} {status} has no real schema");
            }
            assert!(ids.insert(operation["operationId"].as_str().unwrap()), "{route}");
        }
    }
}

#[test]
fn the_manual_gives_every_route_its_role() {
    let document: Value = serde_json::from_slice(&run(folder(&[]).path(), "openapi").stdout).unwrap();
    let rows: Vec<Vec<_>> =
        include_str!("../../docs/http.md").lines().map(|row| row.split(" | ").collect()).collect();
    for (route, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let names = |cell: &str, word: &str| cell.split(['`', ' ']).any(|found| found == word);
            let mut rows = rows.iter().filter(|row| row.len() > 3);
            let row = rows.find(|row| names(row[0], route) && names(row[0], &method.to_uppercase()));
            let role = operation["security"][0]["token"][0].as_str().unwrap_or("none");
            let limited = if operation["x-limited-tokens"] == false { "no" } else { "yes" };
            assert_eq!(row.and_then(|row| row.get(1..3)), Some(&[role, limited][..]), "{method} {route}");
        }
    }
}
