//! Times in the filters of pages, feeds and subscriptions.

use std::io::{BufRead, BufReader};

use reqwest::Method;
use serde_json::json;

use crate::outputs::{heats, send, server, status, subscribe};
use crate::receiver::Receiver;
use crate::town::{JSON, each};

#[test]
fn every_way_of_reading_a_stream_compares_instants() {
    let receiver = Receiver::answering(200);
    let server = server("", &[&receiver]);
    let filter = r#"end >= "2026-01-01T02:00:02+02:00" and end != "2025-12-31T19:00:03.000-05:00""#;
    subscribe(&server, "pager", &json!({"stream": "requests/hot", "url": receiver.url(), "filter": filter}));
    (1..=4).for_each(|second| send(&server, "lab", second, 40 + second));
    server.matches("hot", 4);
    status(&server, "pager", |live| live["cursor"] == "4");
    assert_eq!(heats(&receiver.calls()), [42, 44]);

    let (query, passed) = (filter.replace('+', "%2B"), ["2026-01-01T00:00:02Z", "2026-01-01T00:00:04Z"]);
    let path = format!("/api/v1/requests/hot/matches?filter={query}");
    assert_eq!(each(&server.get(&path)["matches"], "end"), passed);
    let readings = format!("/api/v1/services/lab/readings?last=9&filter={}", query.replace("end", "time"));
    assert_eq!(each(&server.get(&readings)["readings"], "time"), passed);
    let feed = server.call(Method::GET, &path).header("accept", "text/event-stream").send().unwrap();
    let data = BufReader::new(feed).lines().map(Result::unwrap).filter(|line| line.starts_with("data:"));
    assert_eq!(data.zip(passed).take(2).map(|(line, end)| line.contains(end)).collect::<Vec<_>>(), [true; 2]);

    let (code, problem) = server.send(Method::GET, &path.replace("%2B", "+"), JSON, "");
    assert!(code == 400 && problem["remedy"].as_str().unwrap().contains("%2B"), "{problem}");
    let vague = json!({"stream": "notices", "url": receiver.url(), "filter": "time > \"noon\""});
    assert_eq!(server.send(Method::PUT, "/api/v1/subscriptions/vague", JSON, &vague.to_string()).0, 400);
}
