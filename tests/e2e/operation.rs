//! Configuration, TLS, limits, logs, metrics and stopping.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use reqwest::Method;
use serde_json::Value;

use crate::program::{Server, eventloom, eventually, folder, json_lines, run};
use crate::routes::live;
use crate::town::{self, JSON, ask, configured, guarded, secret, slow};

/// What a server that must not start says.
fn complaint(folder: &Path, variables: &[(&str, &str)], listen: &str) -> String {
    let arguments = ["serve", "--config", "eventloom.toml", "--listen", listen];
    let output = eventloom(folder).args(arguments).envs(variables.iter().copied()).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    String::from_utf8(output.stderr).unwrap()
}

fn connect(server: &Server, first: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.split_once("//").unwrap().1).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.write_all(first.as_bytes()).unwrap();
    stream
}

/// All that the server sends until it hangs up.
fn rest(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

/// A call whose headers the server has read, and whose body it waits for.
fn begin_post(server: &Server, length: usize) -> TcpStream {
    let head = "POST /api/v1/events HTTP/1.1\r\nhost: localhost\r\nexpect: 100-continue\r\n";
    let mut stream = connect(server, &format!("{head}content-length: {length}\r\n\r\n"));
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    stream
}

#[test]
fn a_bad_configuration_is_refused_with_its_line_and_no_secret() {
    for (config, said) in [
        ("[server]\nlisen = \"x\"", ["line 2", "no key `lisen`", "`listen`"]),
        ("\n\n[sever]", ["line 3", "no key `sever`", "`server`"]),
        ("[readings]\nlateness = 5", ["line 2", "not a duration", "\"5m\""]),
        ("[limits]\nbody = \"big\"", ["line 2", "not a size", "64MiB"]),
        ("[limits]\nlive_feeds = 0", ["line 2", "not a value", "above 0"]),
        ("[log]\nformat = hunter2", ["line 2", "quote", "TOML"]),
        ("[tokens]\nops = \"hunter2\"", ["line 2", "not a value", "[section]"]),
        ("[tokens.a]\nrole = \"admin\"", ["line 1", "lacks the key", "`secret`"]),
        ("[tokens.a]\nrole = \"boss\"", ["line 2", "not a value", "`operator`"]),
        ("[tokens.a]\nsecret = \"hunter2\"", ["line 2", "cannot be written in the configuration", "env ="]),
        ("[tokens.a]\nsecret = { file = \"short\" }", ["line 2", "16 or more", "openssl"]),
        ("[tokens.a]\nsecret = { file = \"gone\" }", ["line 2", "gone cannot be read", "path"]),
        ("[tokens.a]\nsecret = { env = \"NOT_SET\" }", ["line 2", "NOT_SET is not set", "set it"]),
        ("[tokens.a]\nstreams = [\"north\"]", ["line 2", "not a list of streams", "services/ID"]),
        ("[brokers.b]\nurl = \"mqtt://me:hunter2@broker.example\"", ["line 1", "credentials", "`password`"]),
    ] {
        let error =
            complaint(folder(&[("eventloom.toml", config), ("short", "hunter2")]).path(), &[], "127.0.0.1:0");
        assert!(error.starts_with("error: eventloom.toml, ") && error.contains("help: "), "{error}");
        assert!(said.iter().all(|part| error.contains(part)) && !error.contains("hunter2"), "{error}");
    }
    let empty = folder(&[("eventloom.toml", "")]);
    for (variable, value) in [("EVENTLOOM_LIMITS_LIVE_FEEDS", "many"), ("EVENTLOOM_LOG_COLOUR", "red")] {
        let error = complaint(empty.path(), &[(variable, value)], "127.0.0.1:0");
        assert!(error.starts_with(&format!("error: {variable}: ")), "{error}");
    }
    assert!(complaint(empty.path(), &[], "0.0.0.0:0").contains("no token"));
}

#[test]
fn the_environment_overrides_the_file_and_flags_override_both() {
    let mut server = configured("\u{feff}[limits]\r\nbody = \"1B\"\r\n[readings]\r\nlateness = \"10s\"\r\n");
    let variables = [
        ("EVENTLOOM_LIMITS_BODY", "1MB"),
        ("EVENTLOOM_LIMITS_LIVE_FEEDS", "7"),
        ("EVENTLOOM_SERVER_LISTEN", "0.0.0.0:0"),
        ("EVENTLOOM_SERVER_ALLOW_HOSTS", "a.example, b.example:81"),
        ("EVENTLOOM_TOKENS_NIGHT_SHIFT_ROLE", "operator"),
        ("EVENTLOOM_TOKENS_NIGHT_SHIFT_SECRET", &secret("night")),
        ("EVENTLOOM_SERVICE_HOST", "set by Kubernetes"),
    ];
    server.variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    server.restart();
    assert!(server.url.starts_with("http://127.0.0.1:"));
    assert_eq!(ask(&server, "stranger", "GET /api/v1/services", "").0, 401);
    server.use_token(&secret("night"));
    let server = town::settle(server);
    server.post("/api/v1/events", JSON, &slow("north-1", [30]));
    let late = server.post("/api/v1/events", JSON, &slow("north-1", [1, 29]));
    assert!(late["accepted"] == 1 && late["invalid"] == 1, "{late}");
}

fn certify(folder: &Path, name: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN={name} \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout {name}.key -out {name}.pem"
    );
    let made = Command::new("openssl").current_dir(folder).args(arguments.split_whitespace()).output();
    assert!(made.expect("openssl is installed").status.success());
}

#[test]
fn tls_serves_those_who_trust_it_while_a_handshake_hangs() {
    let tls = |key| {
        format!("[tls]\ncertificate = \"ours.pem\"\nkey = \"{key}\"\n[limits]\nclient_timeout = \"1h\"")
    };
    let folder = folder(&[]);
    ["ours", "other"].into_iter().for_each(|name| certify(folder.path(), name));
    for (key, said) in
        [("other.key", "cannot be used with"), ("ours.pem", "no private key"), ("gone", "opened")]
    {
        std::fs::write(folder.path().join("eventloom.toml"), tls(key)).unwrap();
        assert!(complaint(folder.path(), &[], "127.0.0.1:0").contains(said), "{key}");
    }
    std::fs::write(folder.path().join("eventloom.toml"), tls("ours.key")).unwrap();
    let server = Server::start_in(folder, &["--config", "eventloom.toml"]);
    assert!(server.url.starts_with("https://"));
    let _hanging = connect(&server, "\x16\x03");
    let list =
        |ca| run(server.folder.path(), &format!("services list --server {} --ca-file {ca}", server.url));
    assert_eq!([list("ours.pem"), list("other.pem")].map(|output| output.status.code()), [Some(0), Some(1)]);
}

#[test]
fn a_token_that_calls_too_often_is_told_when_to_come_back() {
    let server = guarded(&[("calm", "viewer", &[])], "[limits]\ncalls_per_second = 1");
    let calls = (0..1_000).map(|_| server.call(Method::GET, "/api/v1/services").send().unwrap());
    let refused = calls.into_iter().find(|response| response.status() == 429).unwrap();
    assert_eq!(refused.headers()["retry-after"], "1");
    assert_eq!(ask(&server, "calm", "GET /api/v1/services", "").0, 200);
    assert_eq!(ask(&server, "root", "GET /healthz", "").0, 200);
    let patient =
        run(server.folder.path(), &format!("services list --server {} --token-file root", server.url));
    assert!(patient.status.success());
}

#[test]
fn a_live_feed_holds_its_place_until_its_reader_leaves() {
    let server = configured("[limits]\nlive_feeds = 1");
    let open =
        || server.call(Method::GET, "/api/v1/notices").header("accept", "text/event-stream").send().unwrap();
    let first = open();
    assert_eq!([first.status(), open().status()], [200, 429]);
    drop(first);
    eventually("the place", || (open().status() == 200).then_some(()));
}

#[test]
fn a_client_that_keeps_the_server_waiting_loses_its_connection() {
    let server = configured("[limits]\nclient_timeout = \"1s\"\nconnections = 2");
    let (silent, stalled) = (connect(&server, "GET /healthz HT"), begin_post(&server, 10));
    let queued = connect(&server, "GET /healthz HTTP/1.0\r\n\r\n");
    assert!(rest(queued).ends_with("ok\n"));
    assert!(!rest(silent).contains("200"));
    assert!(rest(stalled).starts_with("HTTP/1.1 408"));
}

#[test]
fn a_client_that_reads_nothing_loses_its_connection() {
    let server = configured("[limits]\nclient_timeout = \"1s\"\n[log]\nlevel = \"debug\"");
    let _deaf = connect(&server, &"GET /openapi.json HTTP/1.1\r\nhost: localhost\r\n\r\n".repeat(1_000));
    eventually("the drop", || server.log().contains("error writing").then_some(()));
}

#[test]
fn the_log_and_the_metrics_tell_of_an_adaptation() {
    let server = town::settle(configured("[log]\nformat = \"json\""));
    let rows = slow("north-1", [1, 1, 2])
        + &slow("ghost", [3])
        + r#"{"service": "north-1", "time": "soon", "speed": 1}"#;
    server.post("/api/v1/events", JSON, &rows);
    server.matches("north-slow", 2);
    server.post("/api/v1/qos", "text/csv", "service,status\nnorth-1,down\nsouth-1,down");
    let told = |fields: &[(&str, &str)]| {
        let is_it = |line: &Value| fields.iter().all(|(name, value)| line[name] == *value);
        eventually("a log line", || json_lines(server.log().as_bytes()).into_iter().find(is_it));
    };
    told(&[("type", "down"), ("subject", "north-1"), ("level", "WARN")]);
    told(&[
        ("message", "plan changed"),
        ("request", "north-slow"),
        ("cause", "down"),
        ("members", "south-spare"),
    ]);
    told(&[("message", "state changed"), ("request", "south-flood"), ("state", "blind")]);
    let metrics = server.call(Method::GET, "/metrics").send().unwrap().text().unwrap();
    for line in [
        r#"eventloom_rows_total{kind="events",fate="accepted"} 2"#,
        r#"eventloom_rows_total{kind="events",fate="duplicate"} 1"#,
        r#"eventloom_rows_total{kind="events",fate="unrouted"} 1"#,
        r#"eventloom_rows_total{kind="qos",fate="accepted"} 2"#,
        r#"eventloom_rows_set_aside_total{kind="events",cause="bad time"} 1"#,
        "eventloom_matches_total 2",
        r#"eventloom_requests{state="blind"} 1"#,
        r#"eventloom_services{status="down"} 2"#,
        r#"eventloom_adaptations_total{cause="down",step="local"} 1"#,
        r#"eventloom_adaptation_seconds_count{step="local"} 1"#,
        r#"eventloom_http_calls_total{method="POST",route="/api/v1/qos",status="200"} 1"#,
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in\n{metrics}");
    }
    assert!(!metrics.contains("north"), "a label holds a name from the data");
}

#[test]
fn a_stop_finishes_calls_and_ends_feeds() {
    let mut server = town::settle(configured("[server]\nstop_timeout = \"1h\""));
    let row = slow("north-1", [1]);
    let (feed, mut call) = (live(&server, "/api/v1/notices?after=now", ""), begin_post(&server, row.len()));
    server.terminate();
    assert_eq!(feed.count(), 0);
    call.write_all(row.as_bytes()).unwrap();
    assert!(rest(call).contains(r#""accepted":1"#));
    assert!(server.exit_status().success());
}

#[test]
fn a_stop_does_not_wait_for_ever() {
    let config =
        "[server]\nstop_timeout = \"100ms\"\n[limits]\nclient_timeout = \"1h\"\n[log]\nlevel = \"warn\"";
    let mut server = configured(config);
    let _stalled = begin_post(&server, 10);
    server.terminate();
    assert!(server.exit_status().success());
    eventually("the warning", || server.log().contains("closing the calls").then_some(()));
}
