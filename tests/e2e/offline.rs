//! `compose`, `run` and `bench`.

use serde_json::{Value, json};

use crate::program::{folder, json_lines, run};

const SERVICES: &str = r#"{"id": "first", "feature": "x", "observes": ["v"], "qos": {"accuracy": 0.99, "price": 5}}
{"id": "twin", "feature": "x", "observes": ["v"], "qos": {"accuracy": 0.95, "price": 1}}"#;
const REQUEST: &str =
    "detect rise: seq(v@x < 10, v@x > 50) within 5s require accuracy >= 90% prefer accuracy 1";

/// The exit status and the message of a command on these files.
fn failure(services: (&str, &str), request: (&str, &str), arguments: &str) -> (i32, String) {
    let folder = folder(&[services, request, ("headless.csv", "1,2,3\n4,5,6\n")]);
    let output =
        run(folder.path(), &format!("{arguments} --services {} --request {}", services.0, request.0));
    (output.status.code().unwrap(), String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
fn a_broken_file_is_named_with_its_line_cause_and_remedy() {
    let (services, request) = (("s.jsonl", SERVICES), ("r.loom", REQUEST));
    let broken = [
        (services, ("r.loom", "detect a:\n  all(v@x > 1,, v@x > 2) within 1s"), "r.loom, line 2, column 15"),
        (services, ("r.loom", "\ndetect a: seq(v@x > 1, v@x > 2)"), "r.loom, line 2"),
        (services, ("r.ttl", "@prefix a: <urn:a:> .\na:b c:d a:e ."), "r.ttl, line 2"),
        (
            (
                "s.jsonl",
                "{\"id\": \"a\", \"observes\": [\"v\"]}\n{\"id\": \"b\", \"observes\": [\"v\"], \"period\": \"soon\"}",
            ),
            request,
            "s.jsonl, line 2",
        ),
        (("s.json", "[\n{\"id\": \"a\",, }]"), request, "s.json, line 2"),
        (("s.ttl", "<urn:a> <urn:b> <urn:c> .\n<urn:a> <urn:b> ."), request, "s.ttl, line 2"),
    ];
    for (services, request, place) in broken {
        let (status, message) = failure(services, request, "compose");
        assert!(
            status == 2 && message.contains(place) && message.contains("help: "),
            "{place}: {status}, {message}"
        );
    }
    for file in ["missing.csv", "headless.csv", "."] {
        let (status, message) = failure(services, request, &format!("run --events {file}"));
        assert!(
            status == 2 && message.contains(file) && message.contains("help: "),
            "{file}: {status}, {message}"
        );
    }
}

#[test]
fn plain_files_have_the_limits_on_a_hierarchy_that_a_registry_has() {
    let related = |property: String, relation: &str, other: String| {
        let observes = json!({&property: {"field": "v", relation: [other]}});
        json!({"id": property, "feature": "x", "observes": observes}).to_string() + "\n"
    };
    let chain = (0..1_001).map(|n| related(format!("p{n}"), "subclass_of", format!("p{}", n + 1)));
    let numbered = ["speed", "count"].into_iter().flat_map(|wide| {
        (0..1_001)
            .map(move |n| related(format!("urn:t:{wide}/{n}"), "equivalent_to", format!("urn:t:{wide}")))
    });
    let cases: [(String, _); 2] =
        [(chain.collect(), "1000 subclass statements"), (numbered.collect(), "1000 local names")];
    for (services, limit) in cases {
        let (status, message) = failure(("s.jsonl", &services), ("r.loom", REQUEST), "compose");
        assert!(status == 2 && message.contains("s.jsonl") && message.contains(limit), "{status}, {message}");
    }
}

#[test]
fn a_request_with_no_plan_says_why() {
    for (request, words) in [
        ("detect a: vv@x > 1", "Did you mean v@x?"),
        ("detect a: v@x require accuracy > 0.99", "first (0.99)"),
    ] {
        for command in ["compose", "run --events headless.csv"] {
            let (status, message) = failure(("s.jsonl", SERVICES), ("r.loom", request), command);
            assert!(status == 3 && message.contains(words), "{request}: {status}, {message}");
        }
    }
}

#[test]
fn a_plan_written_as_rdf_loads_as_a_service_that_the_request_can_reuse() {
    let folder = folder(&[("s.jsonl", SERVICES), ("r.loom", REQUEST)]);
    let written = run(folder.path(), "compose --services s.jsonl --request r.loom --rdf");
    std::fs::write(folder.path().join("plan.ttl"), written.stdout).unwrap();
    let output = run(folder.path(), "compose --services plan.ttl --request plan.ttl --json");
    let plan = json_lines(&output.stdout).pop().unwrap_or_else(|| panic!("{output:?}"));
    assert_eq!(
        (&plan["request"], &plan["optimal"], &plan["qos"]["accuracy"]),
        (&json!("rise"), &json!(true), &json!(0.99))
    );
    assert!(plan["members"][0].as_str().unwrap().contains("rise"), "{plan}");
}

#[test]
fn a_replay_takes_over_in_the_middle_of_a_match_whatever_the_order_of_rows_and_files() {
    let rows = [
        "first,100,1",
        "twin,100,2",
        "first,103,99",
        "twin,103,60",
        "twin,103,60",
        "twin,104,x",
        "nobody,104,1",
    ];
    let csv = |rows: &[&str]| format!("service,time,v\n{}\n", rows.join("\n"));
    let backwards: Vec<&str> = rows.iter().rev().copied().collect();
    let folder = folder(&[
        ("s.jsonl", SERVICES),
        ("r.loom", REQUEST),
        ("qos.csv", "service,time,accuracy\nfirst,102,0.5\n"),
        ("all.csv", &csv(&rows)),
        ("a.csv", &csv(&backwards[..4])),
        ("b.csv", &csv(&backwards[4..])),
    ]);
    let replay = |events| {
        run(
            folder.path(),
            &format!(
                "run --services s.jsonl --request r.loom --qos qos.csv --report out.json --events {events}"
            ),
        )
    };
    let (shuffled, output) = (replay("b.csv a.csv"), replay("all.csv"));
    assert_eq!(shuffled.stdout, output.stdout);
    let [found] = &json_lines(&output.stdout)[..] else { panic!("{output:?}") };
    assert_eq!(
        (&found["start"], &found["evidence"][0]["service"]),
        (&json!("1970-01-01T00:01:40Z"), &json!("twin"))
    );

    let report: Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("out.json")).unwrap()).unwrap();
    let counts = ["read", "accepted", "duplicate", "invalid", "unrouted"]
        .map(|count| report["events"][count].as_u64().unwrap());
    assert_eq!(counts, [7, 4, 1, 1, 1]);
    let (request, warnings) = (&report["requests"][0], String::from_utf8_lossy(&output.stderr));
    assert_eq!(
        (&request["satisfied"], &request["plans"][1]["time"]),
        (&json!(1.0), &json!("1970-01-01T00:01:42Z"))
    );
    assert!(
        warnings.contains("all.csv, line 8") && warnings.contains("where a number is needed"),
        "{warnings}"
    );
}

#[test]
fn two_properties_of_one_class_have_a_field_each_and_a_long_id_is_not_rounded() {
    let services = "@prefix : <urn:plant:> . @prefix sosa: <http://www.w3.org/ns/sosa/> . @prefix ssn: <http://www.w3.org/ns/ssn/> .
        :gate a sosa:Sensor ; sosa:observes :in, :out .
        :in a :Badge ; ssn:isPropertyOf :hall . :out a :Badge ; ssn:isPropertyOf :yard .";
    let events = "service,time,in,out\ngate,1,12345678901234567890,12345678901234567891\ngate,2,1,12345678901234567890\n";
    let request = r#"detect left: Badge@yard == "12345678901234567890""#;
    let folder = folder(&[("s.ttl", services), ("r.loom", request), ("e.csv", events)]);
    let output = run(folder.path(), "run --services s.ttl --request r.loom --events e.csv");
    let ends: Vec<Value> = json_lines(&output.stdout).iter().map(|found| found["end"].clone()).collect();
    assert_eq!(ends, ["1970-01-01T00:00:02Z"], "{output:?}");
}

#[test]
fn the_papers_experiment_loses_no_match_under_any_strategy() {
    let folder = folder(&[]);
    let output = run(folder.path(), "bench adaptation --days 1");
    let table = String::from_utf8_lossy(&output.stdout);
    let rows: Vec<Vec<&str>> =
        table.lines().filter(|line| line.contains("0% | ")).map(|row| row.split(" | ").collect()).collect();
    let rows: Vec<_> = rows.iter().filter(|row| row.len() == 8).collect();
    assert_eq!(rows.len(), 12, "{output:?}");
    assert!(
        rows.iter().all(|row| row[3].starts_with("0 of ") && !row[3].starts_with("0 of 0") && row[4] == "0"),
        "{table}"
    );
    let held = |row: usize| rows[row][2].split('%').next().unwrap().parse::<f64>().unwrap();
    assert!(held(0) < held(1) && held(1) < held(3) && held(3) == held(2), "{table}");
    assert!(std::fs::read_to_string(folder.path().join("adaptation.svg")).unwrap().contains("Bound held"));
}
