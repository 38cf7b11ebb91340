//! What lies past a limit is refused or reported, and the server goes on.

use std::ops::Range;

use reqwest::Method;

use crate::program::{Server, eventually, now};

fn register(server: &Server, roads: Range<usize>) {
    let rows: String = roads.map(|road| format!("s{road},speed,road{road}\n")).collect();
    server.post("/api/v1/services", "text/csv", &format!("id,observes,feature\n{rows}"));
}

fn refusal(server: &Server, path: &str, media_type: &str, body: &str) -> String {
    let (status, problem) = server.send(Method::POST, path, media_type, body);
    assert_eq!(status, 400, "{problem}");
    problem["detail"].to_string()
}

#[test]
fn a_request_that_reads_too_many_signals_is_refused() {
    let server = Server::start(&[]);
    register(&server, 0..101);
    for text in [
        "detect big for each $road: repeat(10, repeat(1000, speed@$road)) within 1h",
        "detect big: repeat(10, repeat(1000, avg(speed@[each] over 5m) > 1)) within 1h",
    ] {
        assert!(refusal(&server, "/api/v1/requests", "text/plain", text).contains("1010000 signals"));
        let trial = server.post("/api/v1/trials", "text/plain", text);
        assert!(trial["error"]["detail"].to_string().contains("1010000 signals"), "{trial}");
    }
}

#[test]
fn a_hopeless_where_gives_a_gap_and_spares_other_requests() {
    let server = Server::start(&[]);
    register(&server, 0..3);
    let operands = ["a", "b", "c", "d", "e", "f"].map(|label| format!("speed@road0 as {label}")).join(", ");
    // Many operands make each try count for more, so the limit is reached sooner.
    for (operator, padding) in [("seq", "repeat(500, speed@road2), "), ("all", "")] {
        let pattern = format!("{operator}({padding}{operands}) within 1h where a+b+c+d+e+f < 0");
        server.post("/api/v1/requests", "text/plain", &format!("detect {operator}-sum: {pattern}"));
    }
    let pair = "detect pair: seq(speed@road1 as a, speed@road1 as b) within 1h where b - a == 29";
    server.post("/api/v1/requests", "text/plain", pair);
    let row = |n: usize| format!("s{},{},{}\n", n % 3, 1_767_225_600 + n / 3, n / 3);
    let rows: String = (0..90).map(row).collect();
    server.post("/api/v1/events", "text/csv", &format!("service,time,speed\n{rows}"));
    assert_eq!(server.matches("pair", 1)[0]["start"], "2026-01-01T00:00:00Z");
    for name in ["seq-sum", "all-sum"] {
        eventually("a gap", || {
            let page = server.get("/api/v1/notices");
            let mut notices = page["notices"].as_array().unwrap().iter().map(ToString::to_string);
            notices.find(|notice| notice.contains(name) && notice.contains("too many rows"))
        });
    }
}

#[test]
fn long_values_and_large_descriptions_are_kept_out() {
    let server = Server::start(&[]);
    register(&server, 0..1);
    let row = |bytes: usize| format!("s0,{},{}\n", 1_767_225_600 + bytes, "x".repeat(bytes));
    let rows = format!("service,time,speed\n{}{}", row(64 << 10), row((64 << 10) + 1));
    let reply = server.post("/api/v1/events", "text/csv", &rows);
    assert!(reply["accepted"] == 1 && reply.to_string().contains("64 KiB"), "{reply}");

    let describe = |id: &str, properties: usize| {
        let properties: Vec<_> = (0..properties).map(|n| format!("'p{n}'")).collect();
        let facts = format!("a el:Service; el:feature 'f'; el:observes {}", properties.join(", "));
        let turtle = format!("@prefix el: <urn:eventloom:> . <urn:{id}> {facts} .");
        refusal(&server, "/api/v1/services", "text/turtle", &turtle)
    };
    assert!(describe(&"x".repeat(2_048), 1).contains("2048 bytes"));
    assert!(describe(&"x".repeat(8_192), 1).contains("8192 bytes"));
    assert!(describe("wide", 1_001).contains("1000 signals"));
}

#[test]
fn quality_updates_do_not_pile_up_in_the_future() {
    let server = Server::start(&[]);
    register(&server, 0..1);
    let rows = "s0,2999-01-01T00:00:00Z,0.5\n".repeat(100_001);
    server.post("/api/v1/qos", "text/csv", &format!("service,time,accuracy\n{rows}"));
    eventually("a notice", || server.get("/api/v1/notices").to_string().find("(1 dropped so far)"));
}

#[test]
fn the_reply_to_an_empty_graph_is_documented() {
    let server = Server::start(&[]);
    let document = server.get("/openapi.json");
    for (path, route) in [("/store?graph=", "/store"), ("/store/0", "/store/{path}")] {
        let (status, _) = server.send(Method::POST, path, "text/turtle", "");
        assert!(document["paths"][route]["post"]["responses"][status.to_string()].is_object(), "{status}");
    }
}

#[test]
fn a_batch_that_is_stored_in_parts_gives_every_window_once() {
    let server = Server::start(&[]);
    register(&server, 0..30);
    server.post(
        "/api/v1/requests",
        "text/plain",
        "detect r for each $road: avg(speed@$road over 1d every 1m)",
    );
    for day in [1, 2] {
        let rows: String = (0..30).map(|n| format!("s{n},2026-01-0{day}T00:00:01Z,1\n")).collect();
        let tally = server.post("/api/v1/events", "text/csv", &format!("service,time,speed\n{rows}"));
        assert_eq!(tally["accepted"], 30);
    }
    let count = || server.get("/api/v1/requests?brief=true")["requests"][0]["matches"].as_u64();
    assert_eq!(eventually("all windows", || count().filter(|count| *count >= 30 * 1_440)), 30 * 1_440);
}

#[test]
fn a_pause_of_the_process_is_no_silence() {
    let server = Server::start(&[]);
    server.post("/api/v1/services", "text/csv", "id,observes,period\nflow,v,1s\n");
    server.post(
        "/api/v1/requests",
        "text/plain",
        "detect silent: seq(v@flow, no v@flow for 3s)\ndetect all: v@flow",
    );
    let send = |time| server.post("/api/v1/events", "text/csv", &format!("service,time,v\nflow,{time},1\n"));
    let start = now();
    send(start);
    server.signal("STOP");
    std::thread::sleep(std::time::Duration::from_secs(4));
    server.signal("CONT");
    (1..=4).for_each(|second| _ = send(start + 1_000 * second));
    server.matches("all", 5);
    assert_eq!((server.matches("silent", 0), server.notices("down")), (vec![], vec![]));
}
