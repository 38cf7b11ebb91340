//! `compose --export`.

use std::path::Path;

use serde_json::Value;

use crate::program::{folder, json_lines, run};

const SERVICES: &str = r#"@prefix sosa: <http://www.w3.org/ns/sosa/> . @prefix el: <urn:eventloom:> .
<urn:city:east> a el:Service; el:feature "east"; el:observes <urn:city:speed>, <urn:city:vehicles> .
<urn:city:west> a el:Service; el:feature "west"; el:observes "speed", "vehicles" ."#;
const EVENTS: &str = "service,time,speed,vehicles
east,2026-01-01T08:00:00Z,62,1
west,2026-01-01T08:00:00Z,70,60
east,2026-01-01T08:05:00Z,17,60
west,2026-01-01T08:30:00Z,12,1
west,2026-01-01T08:30:01Z,11,1
west,2026-01-01T09:30:00Z,40,1";
const REQUEST: &str =
    "detect slowdown for each $road: seq(speed@$road > 50 as before, speed@$road < 20 as after) within 30m";

fn output(folder: &Path, arguments: &str) -> Vec<u8> {
    let output = run(folder, &format!("{arguments} --services s.ttl"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[test]
fn each_instance_is_a_query_that_run_takes_and_that_gives_its_matches() {
    let folder = folder(&[("s.ttl", SERVICES), ("r.loom", REQUEST), ("e.csv", EVENTS)]);
    let rows = |request: &str, times: fn(&Value) -> [&Value; 2]| {
        let matches = json_lines(&output(folder.path(), &format!("run --request {request} --events e.csv")));
        let row =
            |one: &Value| format!("{:?} {} {}", times(one), one["values"]["before"], one["values"]["after"]);
        matches.iter().map(row).collect::<Vec<_>>()
    };
    let expected = rows("r.loom", |one| [&one["start"], &one["end"]]);
    assert_eq!(expected.len(), 2);
    for language in ["rspql", "csparql"] {
        let queries = output(folder.path(), &format!("compose --request r.loom --export {language}"));
        std::fs::write(folder.path().join("q.rq"), queries).unwrap();
        assert_eq!(
            rows("q.rq", |one| [&one["values"]["match_start"], &one["values"]["match_end"]]),
            expected
        );
    }
}

#[test]
fn one_refusal_leaves_nothing_written() {
    let requests = "detect plain: speed@east < 20\ndetect held: speed@east < 20 for 5m";
    let folder = folder(&[("s.ttl", SERVICES), ("r.loom", requests)]);
    let output = run(folder.path(), "compose --services s.ttl --request r.loom --export cqels");
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
    assert!(
        message.contains("CQELS cannot express the `for` in") && message.contains("\"held\""),
        "{message}"
    );
}

#[test]
fn a_users_text_stays_in_the_literals_of_flink_sql() {
    let request = r#"detect "x`;\n--": speed@west == "'); DROP TABLE readings; --\n/* \\""#;
    let folder = folder(&[("s.ttl", SERVICES), ("r.loom", request)]);
    let script = String::from_utf8(output(folder.path(), "compose --request r.loom --export flink")).unwrap();
    let code: String = script.lines().filter(|line| !line.starts_with("--")).collect();
    assert!(code.contains(r"U&'\0027)\003B DROP TABLE readings\003B --\000A/* \005C'"), "{script}");
    let outside: String = code.split('\'').step_by(2).flat_map(|part| part.split('`').step_by(2)).collect();
    assert!(
        outside.matches(';').count() == 4 && !outside.contains("DROP") && !outside.contains("--"),
        "{script}"
    );
}

#[test]
fn what_only_a_running_server_can_do_is_refused_with_the_reason() {
    let pair = |more: &str| {
        ["a", "b"]
            .map(|id| format!(r#"{{"id": "{id}", "feature": "f", "observes": {{"v": {{{more}}}}}}}"#))
            .join("\n")
    };
    for (property, request, reason) in [
        ("", "v@f > 1 combine median", "the combined signal"),
        (r#""calibrate": true"#, "v@f > 1", "the calibration of"),
        (r#""fault_values": ["jammed"]"#, r#"v@f == "open""#, "the fault words of"),
    ] {
        let folder = folder(&[("s.json", &pair(property)), ("r.loom", &format!("detect r: {request}"))]);
        for language in ["flink", "rspql", "cqels"] {
            let output = run(
                folder.path(),
                &format!("compose --services s.json --request r.loom --export {language}"),
            );
            let message = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.code() == Some(2) && message.contains(reason), "{language}: {message}");
        }
    }
}
