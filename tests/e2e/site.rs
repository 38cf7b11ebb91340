//! A site in files, and writes that name the version that they replace.

use std::path::Path;

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::plant::{THAW, alarms, delete, heat};
use crate::program::{Server, folder, run};
use crate::town::{JSON, TEXT};

const HOST: [&str; 2] = ["--allow-host", "127.0.0.1:9"];

fn site() -> TempDir {
    folder(&[
        ("site/services/rooms.csv", "id,feature,observes,unit\nr0,r0,heat,Cel\nr1,r1,heat,Cel"),
        ("site/services/gate.ttl", "<urn:plant:gate> <urn:plant:floor> 2 ."),
        ("site/requests/thaw.loom", THAW),
        ("site/mappings/vendor.json", r#"{"service": "{device}"}"#),
        (
            "site/sources/feed.json",
            r#"{"url": "http://127.0.0.1:9/feed", "every": "1h", "mapping": "vendor"}"#,
        ),
        ("site/subscriptions/pager.json", r#"{"stream": "alarms/*", "url": "http://127.0.0.1:9/hook"}"#),
    ])
}

/// Whether it succeeds, and all that it prints.
fn command(home: impl AsRef<Path>, arguments: &str) -> (bool, String) {
    let output = run(home.as_ref(), arguments);
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn apply(home: &TempDir, server: &Server, arguments: &str) -> String {
    let (is_done, said) = command(home, &format!("apply {arguments} --server {}", server.url));
    assert!(is_done, "{said}");
    said
}

fn write(home: &TempDir, name: &str, text: &str) {
    let path = home.path().join("site").join(name);
    std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, text)).unwrap();
}

fn contents(server: &Server) -> Value {
    server.get("/api/v1/site")["files"].take()
}

#[test]
fn a_folder_is_applied_once_and_its_dump_gives_the_same_server() {
    let (home, server, copy) = (site(), Server::start(&HOST), Server::start(&HOST));
    let empty = contents(&server);
    assert!(apply(&home, &server, "site --dry-run").contains("add     request thaw\n"));
    assert_eq!(contents(&server), empty);
    apply(&home, &server, "site");
    heat(&server, [0], 0, 9);
    let raised = alarms(&server, "", 1);
    assert!(apply(&home, &server, "site --prune").contains("0 added, 0 changed, 0 removed"));
    assert_eq!(alarms(&server, "", 1), raised);
    assert!(command(&home, &format!("dump dumped --server {}", server.url)).0);
    apply(&home, &copy, "dumped");
    let floor = "ASK { { <urn:plant:gate> <urn:plant:floor> 2 } UNION { GRAPH ?g { <urn:plant:gate> <urn:plant:floor> 2 } } }";
    assert_eq!(copy.post("/sparql", "application/sparql-query", floor)["boolean"], true);
    assert!(apply(&home, &copy, "site --dry-run").contains("6 left as they are"));
}

#[test]
fn an_edit_is_shown_as_a_difference_and_only_prune_removes() {
    let (home, server) = (site(), Server::start(&HOST));
    apply(&home, &server, "site");
    server.post("/api/v1/requests", TEXT, "detect extra: heat@r1 > 0");
    write(&home, "requests/thaw.loom", &THAW.replace("> 5", "> 6"));
    let said = apply(&home, &server, "site");
    assert!(
        said.contains("-detect thaw for each $room: heat@$room > 5")
            && said.contains("0 added, 1 changed, 0 removed"),
        "{said}"
    );
    server.get("/api/v1/requests/extra");
    assert!(apply(&home, &server, "site --prune").contains("remove  request extra\n"));
    assert_eq!(server.send(Method::GET, "/api/v1/requests/extra", JSON, "").0, 404);
}

#[test]
fn one_bad_file_changes_nothing_and_is_named() {
    let server = Server::start(&HOST);
    apply(&site(), &server, "site");
    let before = contents(&server);
    for (name, text) in [
        ("requests/bad.loom", "detect bad: heat@r0 >"),
        ("requests/bad.loom", "detect bad: smoke@r0 > 1"),
        ("sources/bad.json", r#"{"url": "http://127.0.0.1:9/x", "every": "1h", "mapping": "none"}"#),
        ("subscriptions/bad.json", r#"{"stream": "requests/none", "url": "http://127.0.0.1:9/hook"}"#),
        ("subscriptions/bad.json", r#"{"stream": "alarms/*", "url": "http://127.0.0.1:10/hook"}"#),
    ] {
        let home = site();
        write(&home, "services/more.json", r#"{"id": "new", "observes": ["flow"]}"#);
        write(&home, "requests/thaw.loom", &THAW.replace("> 5", "> 6"));
        write(&home, name, text);
        let (is_done, said) = command(&home, &format!("apply site --prune --server {}", server.url));
        assert!(!is_done && (said.contains(name) || said.contains("no plan for bad")), "{text}: {said}");
        assert_eq!(contents(&server), before, "{text}");
    }
}

#[test]
fn a_stale_write_neither_overwrites_nor_brings_back() {
    let (home, server) = (site(), Server::start(&HOST));
    apply(&home, &server, "site");
    let object = |json: Value| (JSON, json.to_string());
    for (path, (media_type, body)) in [
        ("subscriptions/pager", object(json!({"stream": "health", "url": "http://127.0.0.1:9/hook"}))),
        (
            "sources/feed",
            object(json!({"url": "http://127.0.0.1:9/feed", "every": "2h", "mapping": "vendor"})),
        ),
        ("mappings/vendor", object(json!({"service": "{id}"}))),
        ("requests/thaw", (TEXT, THAW.replace("> 5", "> 6"))),
        ("services/r1", object(json!({"observes": ["flow"]}))),
    ] {
        let path = format!("/api/v1/{path}");
        let version =
            || server.call(Method::GET, &path).send().unwrap().headers()["etag"].to_str().unwrap().to_owned();
        let put = |header: &str, tag: &str| {
            let call = server.call(Method::PUT, &path).header("content-type", media_type).header(header, tag);
            call.body(body.clone()).send().unwrap().status().as_u16()
        };
        let seen = version();
        assert_eq!(
            [put("if-none-match", "*"), put("if-match", &seen), put("if-match", &seen)],
            [412, 200, 412],
            "{path}"
        );
        let seen = version();
        delete(&server, &path);
        assert_eq!(put("if-match", &seen), 412, "{path}");
    }
}

#[test]
fn a_sites_own_cases_pass_or_fail_with_the_difference() {
    let home = site();
    write(
        &home,
        "tests/warm/readings.csv",
        "service,time,heat\nr0,2026-01-01T00:00:00Z,9\nr1,2026-01-01T00:00:00Z,-9",
    );
    write(&home, "tests/warm/matches.csv", "Key;Heat\n\nr0;9,0\n");
    write(&home, "tests/warm/alarms.csv", "key,severity,summary\nr0,critical,r0 is at 9 °C");
    let (passes, said) = command(&home, "test site");
    assert!(passes && said.starts_with("ok      warm\n") && said.ends_with("1 passed, 0 failed\n"), "{said}");
    write(&home, "tests/warm/matches.csv", "key,heat\nr1,9");
    let (passes, said) = command(&home, "test site");
    let difference = "FAILED  warm\n  - expected, on line 2 of matches.csv: key r1, heat 9\n  + found, and not in matches.csv: key r0, heat 9\n";
    assert!(!passes && said.starts_with(difference), "{said}");
    write(&home, "tests/warm/alarms.csv", "key,raised\nr0,01.01.2026 00:00");
    assert!(
        command(&home, "test site").1.contains("line 2: \"01.01.2026 00:00\" under `raised` is not a time")
    );
    assert!(command(&home, "test site --update").0 && command(&home, "test site").0);
}
