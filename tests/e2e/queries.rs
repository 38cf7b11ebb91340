//! Continuous SPARQL, in `run` and on a server.

use reqwest::Method;
use serde_json::{Value, json};

use crate::program::{Server, eventually, folder, json_lines, run};
use crate::regions::await_members;
use crate::restarts::{post, row, server_with};
use crate::town::{self, ask, guarded};

const SPARQL: &str = "application/sparql-query";
const SERVICES: &str = r#"{"id": "a", "feature": "a", "observes": ["x"]}"#;
const OVER: &str = "SELECT ?v ?limit FROM <http://city.example/limits.rdf> FROM STREAM <a> [RANGE 10s STEP 5s]
    WHERE { ?o sosa:hasSimpleResult ?v; el:feature ?f . [] <urn:t:road> ?f; <urn:t:limit> ?limit FILTER(?v > ?limit) }";
const LIMITS: &str = "[] <urn:t:road> 'a'; <urn:t:limit> 50 .";

fn rows(times: &[(u64, u64)]) -> String {
    times.iter().map(|(time, x)| row("a", *time, *x) + "\n").collect()
}

fn ids(matches: &[Value]) -> Vec<&str> {
    let mut ids: Vec<_> = matches.iter().map(|found| found["id"].as_str().unwrap()).collect();
    ids.sort_unstable();
    ids
}

#[test]
fn run_and_a_server_that_is_killed_give_the_same_rows() {
    // Two equal rows in one window, and a late reading whose rows equal those that are out already.
    let (early, late, last) =
        (rows(&[(1, 60), (2, 60), (3, 40), (12, 70)]), rows(&[(4, 60)]), rows(&[(40, 0)]));
    let events = [&*early, &late, &last].concat();
    let files =
        folder(&[("s.json", SERVICES), ("over.rq", OVER), ("limits.ttl", LIMITS), ("e.jsonl", &events)]);
    let command = "run --request over.rq --events e.jsonl --services s.json";
    let expected = json_lines(&run(files.path(), &format!("{command} limits.ttl")).stdout);
    let named = run(files.path(), &format!("{command} --graph http://city.example/limits.rdf=limits.ttl"));
    assert_eq!((expected.len(), &json_lines(&named.stdout)), (8, &expected));
    let first = json!(["2001-09-09T01:46:35Z", "2001-09-09T01:46:45Z", {"v": 60, "limit": 50}]);
    assert_eq!(json!([expected[0]["start"], expected[0]["end"], expected[0]["values"]]), first);
    let unloaded = run(files.path(), command);
    assert!(
        unloaded.stdout.is_empty() && String::from_utf8_lossy(&unloaded.stderr).contains("is not loaded")
    );

    let mut server = Server::start(&[]);
    server.post("/api/v1/services", "application/json", SERVICES);
    let (status, reply) = server.send(Method::PUT, "/api/v1/requests/over", SPARQL, OVER);
    assert!(status == 201 && reply["warnings"][0].as_str().unwrap().contains("is not loaded"), "{reply}");
    server.post("/store?graph=http://city.example/limits.rdf", "text/turtle", LIMITS);
    post(&server, &early);
    server.matches("over", 4);
    for (rows, count) in [(late, 6), (last, 8)] {
        server.restart();
        post(&server, &rows);
        server.matches("over", count);
    }
    server.restart();
    assert_eq!(server.send(Method::PUT, "/api/v1/requests/over", SPARQL, OVER).0, 200);
    assert_eq!(ids(&server.matches("over", 8)), ids(&expected));
}

#[test]
fn a_chain_of_both_engines_survives_a_kill_and_keeps_its_source() {
    let mut server = server_with(&[], "detect high: x@a > 5 as x");
    let total = "REGISTER ISTREAM <total> AS SELECT (SUM(?x) AS ?sum)
        FROM NAMED WINDOW <w> ON <high> [RANGE 1m] { WINDOW <w> { ?match el:value:x ?x } }";
    assert_eq!(server.post("/api/v1/requests", SPARQL, total)["members"], json!(["request/high"]));
    server.post("/api/v1/requests", "text/plain", "detect much: sum@stream(total) > 20 as sum");
    post(&server, &rows(&[(0, 10), (1, 1), (2, 10)]));
    server.matches("total", 2);
    server.restart();
    post(&server, &rows(&[(3, 7)]));
    assert_eq!(server.matches("much", 1)[0]["values"], json!({"sum": 27}));
    let sums: Vec<_> =
        server.matches("total", 3).iter().map(|found| found["values"]["sum"].clone()).collect();
    assert_eq!(sums[..3], [10, 20, 27]);
    let delete =
        |name: &str| server.send(Method::DELETE, &format!("/api/v1/requests/{name}"), "text/plain", "").0;
    assert_eq!(["total", "much", "total"].map(delete), [409, 204, 204]);
}

#[test]
fn a_query_that_explodes_says_so_and_the_server_goes_on() {
    let server = server_with(&[], "detect last: x@a == 99");
    let product: String = (0..8).map(|n| format!("?o{n} sosa:hasSimpleResult ?v{n} . ")).collect();
    let reply = server.post(
        "/api/v1/requests",
        SPARQL,
        &format!("SELECT ?v0 FROM STREAM <a> [ROWS 30] {{ {product} }}"),
    );
    post(&server, &rows(&(0..30).map(|time| (time, time + 70)).collect::<Vec<_>>()));
    server.matches("last", 1);
    let notice = eventually("a notice", || server.notices("gap").pop());
    assert!(
        notice["subject"] == reply["name"] && notice["detail"].as_str().unwrap().contains("got no answer"),
        "{notice}"
    );
}

#[test]
fn a_broken_query_is_refused_with_its_place() {
    let (status, problem) =
        Server::start(&[]).send(Method::POST, "/api/v1/requests", SPARQL, "\n  SELCT ?v {}");
    assert_eq!((status, &problem["line"], &problem["column"]), (400, &json!(2), &json!(3)));
}

#[test]
fn a_limited_token_reads_no_more_through_a_query() {
    let server = town::settle(guarded(&[("some", "operator", &["services/*", "requests/mine"])], ""));
    let query = "REGISTER QUERY mine AS SELECT * FROM STREAM <north-1> [NOW] { ?s ?p ?o }";
    for text in [query, "detect mine: count(\"*\"@stream(north-slow) over 1m) > 0"] {
        assert_eq!(ask(&server, "some", "POST /api/v1/requests", text).0, 403, "{text}");
    }
    assert_eq!(ask(&server, "root", "POST /api/v1/requests", query).0, 201);
}

#[test]
fn the_manuals_query_and_the_pattern_that_reads_it_run_on_the_examples() {
    let blocks: Vec<_> = include_str!("../../docs/queries.md").split("```").skip(1).step_by(2).collect();
    let files = folder(&[
        ("mean-speed.rq", blocks[0].trim_start_matches("sparql")),
        ("crawl.loom", blocks[2].trim_start_matches("loom")),
        ("ring.jsonl", include_str!("../../services/ring.jsonl")),
        ("ring.csv", include_str!("../../datasets/ring.csv")),
    ]);
    let output =
        run(files.path(), "run --services ring.jsonl --request mean-speed.rq crawl.loom --events ring.csv");
    let matches = json_lines(&output.stdout);
    for request in ["mean-speed", "crawl"] {
        assert!(matches.iter().any(|found| found["request"] == request), "{request}: {output:?}");
    }
}

#[test]
fn a_kill_after_a_write_to_a_graph_answers_no_window_again() {
    let mut server = server_with(&[], "detect unused: x@b > 0");
    let store = |server: &Server, limits: &str| {
        let path = "/store?graph=http://city.example/limits.rdf";
        assert!(server.send(Method::PUT, path, "text/turtle", limits).0 < 300);
    };
    store(&server, LIMITS);
    server.send(Method::PUT, "/api/v1/requests/over", SPARQL, &OVER.replace("STEP 5s", "TUMBLING"));
    post(&server, &rows(&[(1, 60), (11, 61), (21, 0)]));
    server.matches("over", 2);
    store(&server, &LIMITS.replace("50", "40"));
    server.restart();
    post(&server, &rows(&[(31, 62), (41, 0)]));
    let values: Vec<_> = server.matches("over", 3).iter().map(|found| found["values"].clone()).collect();
    assert_eq!(values, [(60, 50), (61, 50), (62, 40)].map(|(v, limit)| json!({"v": v, "limit": limit})));
}

#[test]
fn a_late_reading_adds_its_row_to_a_window_from_before_a_takeover() {
    for restarts in [false, true] {
        let mut server = server_with(&[], "detect unused: x@b > 99");
        let twin = r#"{"id": "twin", "feature": "a", "observes": ["x"]}"#;
        let query = "REGISTER QUERY both AS SELECT ?v FROM STREAM x@a [RANGE 10s TUMBLING]
            FROM STREAM x@b [RANGE 10s TUMBLING] { ?o sosa:hasSimpleResult ?v }";
        server.post("/api/v1/requests", SPARQL, query);
        server.post("/api/v1/services", "application/json", twin);
        post(&server, &[row("a", 1, 1), row("twin", 1, 2), row("b", 2, 3), row("b", 11, 4)].join("\n"));
        server.matches("both", 2);
        server.post("/api/v1/qos", "application/json", r#"{"service": "a", "status": "down"}"#);
        await_members(&server, "both", &["b", "twin"]);
        post(&server, &row("b", 21, 5));
        server.matches("both", 3);
        restarts.then(|| server.restart());
        post(&server, &row("b", 5, 6));
        let is_added = |entry: &Value| entry["values"]["v"] == 6;
        eventually("its row", || server.matches("both", 0).into_iter().find(is_added));
        assert!(server.notices("gap").is_empty());
    }
}

#[test]
fn a_query_with_no_heading_is_added_under_the_name_of_its_file() {
    let (server, files) = (server_with(&[], "detect unused: x@b > 0"), folder(&[("Q1.txt", OVER)]));
    let output = run(files.path(), &format!("requests add Q1.txt --server {}", server.url));
    assert!(output.status.success(), "{output:?}");
    assert_eq!(server.get("/api/v1/requests/Q1")["members"], json!(["a"]));
}

#[test]
fn instances_that_wait_for_their_turn_give_each_row_once_across_a_kill() {
    let mut server = Server::start(&[]);
    let for_all = |line: &dyn Fn(u32) -> String| String::from_iter((0..300).map(line));
    let services = for_all(&|n| format!("s{n},S,v\n"));
    server.post("/api/v1/services", "text/csv", &format!("id,class,observes\n{services}"));
    let query = "REGISTER RSTREAM <q> FOR EACH $s IN S AS SELECT ?v FROM NAMED WINDOW <w> ON v@$s [RANGE PT1M STEP PT1M]
        WHERE { WINDOW <w> { ?o sosa:hasSimpleResult ?v } }";
    server.post("/api/v1/requests", SPARQL, query);
    for minute in 0..4 {
        let rows = for_all(&|n| format!("s{n},2026-01-01T00:0{minute}:01Z,{n}\n"));
        server.post("/api/v1/events", "text/csv", &format!("service,time,v\n{rows}"));
        if minute == 2 {
            server.kill();
            server.restart();
        }
    }
    let matches = server.matches("q", 900);
    let mut distinct = ids(&matches);
    distinct.dedup();
    assert_eq!((matches.len(), distinct.len()), (900, 900));
}
