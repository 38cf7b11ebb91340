//! Pre-filters and the load monitor, in `run` and on a server.

use serde_json::Value;

use crate::program::{Server, eventloom, eventually, folder, json_lines, run};
use crate::town::{JSON, configured};

const SERVICES: &str = r#"[{"id": "oven", "feature": "hall", "observes": ["heat"]}]"#;
const REQUEST: &str = "detect fire: heat@hall > 5 for 6s";
/// One reading a second. The second run is 11 s long.
const HEAT: &str = "0099900999999999990000";

fn rows(seconds: std::ops::Range<usize>) -> String {
    let row = |second: usize| format!("oven,{},{}\n", 1_700_000_000 + second, &HEAT[second..=second]);
    format!("service,time,heat\n{}", seconds.map(row).collect::<String>())
}

fn serve(config: &str) -> Server {
    let server = configured(config);
    server.post("/api/v1/services", JSON, SERVICES);
    // No instant closes by waiting, however slow the machine is.
    server.post("/api/v1/requests", "text/plain", &format!("{REQUEST} wait 10m"));
    server
}

fn metric(server: &Server, name: &str) -> Option<f64> {
    server.metrics().lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn a_replay_reports_what_was_kept_from_the_engine_and_what_that_cost() {
    let folder = folder(&[("s.json", SERVICES), ("r.loom", REQUEST), ("e.csv", &rows(0..HEAT.len()))]);
    let replay = |flag: &str| {
        let output = run(
            folder.path(),
            &format!("run --services s.json --request r.loom --events e.csv --report out {flag}"),
        );
        let report: Value =
            serde_json::from_slice(&std::fs::read(folder.path().join("out")).unwrap()).unwrap();
        let figures = (report["events"]["prefiltered"].as_u64().unwrap(), report["recall"].as_f64().unwrap());
        (json_lines(&output.stdout), figures, String::from_utf8(output.stderr).unwrap())
    };
    let (off, exact, sampled) = (replay("--prefilter off"), replay(""), replay("--prefilter sampled"));
    assert_eq!((off.0.len(), off.1), (5, (0, 1.0)));
    assert_eq!((&exact.0, exact.1), (&off.0, (10, 1.0)));
    assert_eq!((&sampled.0[..], sampled.1), (&off.0[2..], (12, 0.6)));
    assert!(sampled.2.contains("found 3 of 5 matches: a recall of 60%"), "{}", sampled.2);
}

#[test]
fn a_stack_outlives_a_kill() {
    let mut server = serve("");
    assert_eq!(server.post("/api/v1/events", "text/csv", &rows(0..10))["prefiltered"], 7);
    assert_eq!(metric(&server, "eventloom_prefiltered_total"), Some(7.0));
    server.restart();
    assert_eq!(server.post("/api/v1/events", "text/csv", &rows(10..HEAT.len()))["prefiltered"], 3);
    let matches = server.matches("fire", 5);
    assert_eq!((matches.len(), &matches[0]["start"]), (5, &"2023-11-14T22:13:27Z".into()));
}

#[test]
fn a_server_measures_what_sampling_misses_and_its_own_load() {
    let server =
        serve("[readings]\nprefilter = \"sampled\"\n[monitor]\nstep = 2\nslide = \"50ms\"\nnamed = 5");
    server.post("/api/v1/events", "text/csv", &rows(0..HEAT.len()));
    let intervals = |fate| metric(&server, &format!("eventloom_sampled_intervals_total{{fate=\"{fate}\"}}"));
    assert_eq!((intervals("found"), intervals("missed")), (Some(3.0), Some(2.0)));
    for name in [
        "eventloom_capacity",
        "eventloom_stream_capacity{stream=\"oven\"}",
        "eventloom_request_capacity{request=\"fire\"}",
    ] {
        assert!(eventually(name, || metric(&server, name)) > 0.0);
    }
    assert_eq!(metric(&server, "eventloom_backlog"), Some(0.0));
}

#[test]
fn bad_settings_are_explained() {
    for (variable, value, words) in [
        ("EVENTLOOM_READINGS_PREFILTER", "fast", r#"write "off", "exact" or "sampled""#),
        ("EVENTLOOM_MONITOR_STEP", "0", "a whole number above 0"),
        ("EVENTLOOM_MONITOR_DEVIATION", "10", "such as 0.1"),
        ("EVENTLOOM_MONITOR_SLIDE", "1m", "monitor.scope (5s) must hold from 1 to 1000 slides of 1m"),
    ] {
        let folder = folder(&[]);
        let mut command = eventloom(folder.path());
        let output =
            command.args(["serve", "--listen", "127.0.0.1:0"]).env(variable, value).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && said.contains(words), "{variable}: {said}");
    }
}

#[test]
fn the_benchmark_finds_every_match_and_draws_its_plots() {
    let folder = folder(&[]);
    let table = |part: &str| {
        let output = run(folder.path(), &format!("bench overload --quick --only {part} --plots plots"));
        let plot = std::fs::read_to_string(folder.path().join(format!("plots/overload-{part}.svg"))).unwrap();
        assert!(output.status.success() && plot.contains("<polyline") && !plot.contains("NaN"));
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(table("monitor").contains("100 of the 100 settings find exactly that many"));
    let table = table("prefilters");
    let exact: Vec<_> = table.lines().filter(|line| line.contains("| exact |")).collect();
    assert!(exact.len() == 2 && exact.iter().all(|line| line.ends_with("| 100.0% | 0 |")), "{table}");
}
