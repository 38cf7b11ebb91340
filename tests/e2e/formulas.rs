//! Derived properties, from their description to a match.

use serde_json::{Value, json};

use crate::program::{Server, folder, json_lines, run};

const PREFIXES: &str = "@prefix : <http://roads.example/#> . @prefix el: <urn:eventloom:> .
    @prefix ssn: <http://purl.oclc.org/NET/ssnx/ssn#> .";
const SENSORS: &str =
    ":loop1 ssn:observes [ a :Density; ssn:isPropertyOf :quay ], [ a :Speed; ssn:isPropertyOf :quay ] .
    :loop2 ssn:observes [ a :Density; ssn:isPropertyOf :bridge ] .";
const MAPPING: &str = r#":Density el:formula "cars / length" . :Speed el:formula "speed * 3.6" ."#;
const LENGTHS: &str = r#"{"id": "loop{No}", "constants": {"length": "{Metres}"}}"#;
const REQUEST: &str = "detect dense: all(Density@quay > 0 as density, Speed@quay as speed) within 0s";

fn files() -> tempfile::TempDir {
    folder(&[
        ("sensors.ttl", &format!("{PREFIXES}{SENSORS}")),
        ("mapping.ttl", &format!("{PREFIXES}{MAPPING}")),
        ("lengths.json", LENGTHS),
        ("roads.csv", "No,Metres\n1,200\n2,0\n"),
        ("dense.loom", REQUEST),
        ("quay.csv", "time,cars,speed\n2026-01-01T08:00:00Z,50,10\n2026-01-01T08:05:00Z,,10\n"),
    ])
}

fn values(matches: &[Value]) -> Vec<&Value> {
    matches.iter().map(|found| &found["values"]).collect()
}

#[test]
fn run_joins_a_repository_a_mapping_a_table_of_constants_and_a_raw_file() {
    let folder = files();
    let command = "run --services sensors.ttl mapping.ttl --request dense.loom --events loop1=quay.csv";
    let output = run(folder.path(), &format!("{command} --import lengths.json roads.csv"));
    assert_eq!(values(&json_lines(&output.stdout)), [&json!({"density": 0.25, "speed": 36})]);

    let output = run(folder.path(), command);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains("`Density` gave no value; it reads `cars`, `length`"), "{said}");

    std::fs::write(folder.path().join("roads.csv"), "No,Metres\n3,200\n").unwrap();
    let output = run(folder.path(), &format!("{command} --import lengths.json roads.csv"));
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(2) && said.contains("roads.csv: constants are given for `loop3`"),
        "{said}"
    );
}

#[test]
fn run_imports_whole_descriptions_too() {
    let folder = files();
    let template = r#"{"id": "loop{No}", "feature": "quay", "constants": {"length": "{Metres}"},
        "observes": {"Density": {"formula": "cars / length"}, "Speed": "speed"}}"#;
    std::fs::write(folder.path().join("loops.json"), template).unwrap();
    std::fs::write(folder.path().join("first.csv"), "No,Metres\n1,5\n2,5\n").unwrap();
    let imports = "--import loops.json first.csv --import lengths.json roads.csv";
    let output = run(folder.path(), &format!("run {imports} --request dense.loom --events loop1=quay.csv"));
    assert_eq!(values(&json_lines(&output.stdout)), [&json!({"density": 0.25, "speed": 10})]);
}

#[test]
fn a_server_keeps_formulas_and_constants_through_a_kill() {
    let mut server = Server::start_in(files(), &[]);
    let client = |server: &Server, arguments: &str| {
        let output = run(server.folder.path(), &format!("{arguments} --server {}", server.url));
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    };
    let preview = |server: &Server, service: &str| {
        server.post("/api/v1/events/preview", "text/csv", &format!("service,cars\n{service},50\n"))
    };
    for turtle in [SENSORS, MAPPING] {
        server.post("/api/v1/services", "text/turtle", &format!("{PREFIXES}{turtle}"));
    }
    assert!(preview(&server, "loop2")["warnings"][0].as_str().unwrap().contains("`length`"));
    server.post(
        "/api/v1/services",
        "application/json",
        r#"{"id": "loop1", "constants": {"length": 1, "lanes": 2}}"#,
    );
    let import = "services import --template lengths.json --json roads.csv";
    assert_eq!(client(&server, import)["changed"].as_array().unwrap().len(), 2);
    assert_eq!(client(&server, import)["unchanged"].as_array().unwrap().len(), 2);
    server.post("/api/v1/requests", "text/plain", REQUEST);

    server.restart();
    let shown = server.get("/api/v1/services/loop1");
    assert_eq!(shown["constants"], json!({"lanes": 2, "length": 200}));
    assert_eq!(shown["observes"]["http://roads.example/#Density"], json!({"formula": "cars / length"}));
    assert_eq!(preview(&server, "loop1")["readings"][0]["values"], json!({"Density": 0.25}));
    assert_eq!(preview(&server, "loop2")["readings"][0]["values"], json!({}), "its length is zero");
    // `replay` sends values that it has computed, and the server must not compute them again.
    client(&server, "replay --speed max loop1=quay.csv");
    assert_eq!(values(&server.matches("dense", 1)), [&json!({"density": 0.25, "speed": 36})]);

    let broken = format!("{PREFIXES}\n:Density el:formula \"cars /\" .");
    let (status, problem) = server.send(reqwest::Method::POST, "/api/v1/services", "text/turtle", &broken);
    assert!(status == 400 && problem.to_string().contains("el:formula"), "{status} {problem}");
}
