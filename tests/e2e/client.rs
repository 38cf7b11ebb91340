//! The commands that call a server.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::mpsc;

use serde_json::{Value, json};

use crate::program::{Process, Server, eventloom, folder, json_lines, run};
use crate::town::{self, JSON, each, guarded, secret, slow};

fn command(server: &Server, arguments: &str) -> Command {
    let mut command = eventloom(server.folder.path());
    command
        .args(arguments.split(' '))
        .env("EVENTLOOM_URL", &server.url)
        .env("EVENTLOOM_TOKEN", secret("root"));
    command
}

/// What it prints on standard output and on standard error.
fn ends(status: i32, server: &Server, arguments: &str) -> (String, String) {
    let output = command(server, arguments).output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{arguments}: {error}");
    (out, error)
}

fn printed(server: &Server, arguments: &str) -> Value {
    serde_json::from_str(&ends(0, server, arguments).0).unwrap()
}

fn write(server: &Server, name: &str, text: &str) {
    std::fs::write(server.folder.path().join(name), text).unwrap();
}

#[test]
fn services_and_requests_are_managed_with_the_usual_exit_statuses() {
    let server = guarded(&[("eye", "viewer", &[])], "");
    write(&server, "town.jsonl", town::SERVICES);
    write(&server, "odd.csv", "id,observes\na/b#c,noise\n");
    write(&server, "town.loom", town::REQUESTS);
    assert_eq!(ends(0, &server, "services add town.jsonl odd.csv").0.lines().count(), 4);
    assert!(ends(0, &server, "requests add town.loom").0.contains("north-slow   ok     north-1\n"));
    ends(0, &server, "services mode a/b#c maintenance");
    assert_eq!(printed(&server, "services show a/b#c")["live"]["mode"], "maintenance");
    ends(0, &server, "services remove a/b#c");
    assert_eq!(ends(0, &server, "services list").0.lines().count(), 4);
    write(&server, "edit.loom", "detect north-slow: speed@quay < 7");
    let (_, taken) = ends(2, &server, "requests add edit.loom");
    assert!(taken.contains("a different request") && taken.contains("eventloom requests edit"), "{taken}");
    ends(0, &server, "requests edit north-slow edit.loom");
    assert!(printed(&server, "requests show north-slow")["text"].as_str().unwrap().contains("< 7"));
    ends(0, &server, "requests remove north-slow");
    assert_eq!(each(&printed(&server, "requests list --json")["requests"], "name"), ["south-flood"]);

    write(&server, "broken.loom", "detect x:\n  speed@quay <");
    write(&server, "typo.loom", "detect x: sped@quay < 1");
    write(&server, "nowhere.loom", "detect nowhere for each $road: fog@$road < 1");
    for (status, arguments, said) in [
        (2, "requests add broken.loom", "broken.loom: line 2"),
        (3, "requests add typo.loom", "speed@quay"),
        (2, "requests add gone.loom", "gone.loom: cannot be opened"),
        (2, "requests edit north-slow edit.loom", "there is no request"),
        (2, "publish a.csv --qos q.csv", "cannot be used with"),
        (0, "requests add nowhere.loom", "warning: nowhere is blind: no"),
        (2, "watch ghost", "there is no request"),
        (1, "services remove north-1 --token-file eye", "needs the role operator"),
        (1, "services list --token-file typo.loom", "not one of this server's"),
    ] {
        let (_, error) = ends(status, &server, arguments);
        assert!(error.contains(said), "{arguments}: {error}");
    }
}

#[test]
fn a_server_that_does_not_answer_is_a_failure() {
    let mock = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = mock.local_addr().unwrap();
    std::thread::spawn(move || mock.incoming().for_each(drop));
    let output = run(folder(&[]).path(), &format!("requests list --server {address}"));
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("no answer from http://{address}")));
}

#[test]
fn files_are_published_whole_and_standard_input_as_it_comes() {
    let server = town::open();
    write(&server, "a.csv", "n;time;speed\n1;2026-01-01T00:00:01Z;5,5\n");
    write(&server, "q.json", "[\n{\"service\": \"north-1\", \"price\": 2}]");
    assert_eq!(printed(&server, "publish a.csv --service-id north-{n}")["accepted"], 1);
    assert_eq!(printed(&server, "publish --qos q.json")["accepted"], 1);

    let mut publish = command(&server, "publish");
    let mut child =
        publish.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(slow("north-1", [2, 3]).as_bytes()).unwrap();
    server.matches("north-slow", 3);
    input.write_all((slow("north-1", [3]) + slow("ghost", [4]).trim_end()).as_bytes()).unwrap();
    drop(input);
    let output = child.wait_with_output().unwrap();
    let counts = json!({"read": 4, "accepted": 2, "duplicate": 1, "invalid": 0, "unrouted": 1});
    assert_eq!(json_lines(&output.stdout), [counts]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("line 4: `ghost`"));
}

#[test]
fn a_replay_gives_the_matches_of_run() {
    let server = Server::start(&[]);
    let services = r#"{"id": "loop-1", "time": "seen", "zone": "+01:00", "observes": {"speed": "kmh"}}"#;
    write(&server, "services.json", services);
    write(
        &server,
        "drop.loom",
        "detect drop: seq(speed@loop-1 as a, speed@loop-1 as b) within 1m where a - b > 30",
    );
    // Newest first, and over more time than the server lets a reading be late.
    let row = |hour: u32| {
        format!("1;01.02.2026 {hour:02}:01;20,5\n1;01.02.2026 {hour:02}:00;{},5\n", 40 + hour * 3)
    };
    write(
        &server,
        "day.csv",
        &format!("n;seen;kmh\n{}1;soon;3\n", (0..12).rev().map(row).collect::<String>()),
    );
    write(&server, "qos.csv", "service,seen,price\nloop-1,2026-02-01T05:00:00Z,3\n");
    ends(0, &server, "services add services.json");
    ends(0, &server, "requests add drop.loom");
    let counts = printed(&server, "replay day.csv --qos qos.csv --service-id loop-{n} --speed 400000");
    assert_eq!(
        counts["events"],
        json!({"read": 25, "accepted": 24, "duplicate": 0, "invalid": 1, "unrouted": 0})
    );
    assert_eq!(counts["qos"]["accepted"], 1);
    let offline = "run --services services.json --request drop.loom --events day.csv --service-id loop-{n}";
    let expected = json_lines(ends(0, &server, offline).0.as_bytes());
    assert_eq!(expected.len(), 8);
    assert_eq!(server.matches("drop", 8), expected);
    assert_eq!(printed(&server, "replay day.csv --service-id loop-{n} --speed max")["events"]["accepted"], 0);
}

/// Passes connections on to the server, and hands each over so that it can be cut.
fn relay(server: &Server) -> (String, mpsc::Receiver<TcpStream>) {
    let (listener, (sender, connections)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let (address, target) = (listener.local_addr().unwrap().to_string(), server.url.replace("http://", ""));
    std::thread::spawn(move || {
        for near in listener.incoming().map(Result::unwrap) {
            let far = TcpStream::connect(&target).unwrap();
            _ = sender.send(near.try_clone().unwrap());
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    (address, connections)
}

#[test]
fn a_watch_resumes_where_its_connection_broke() {
    let server = town::open();
    server.post("/api/v1/events", JSON, &slow("north-1", [1]));
    server.matches("north-slow", 1);
    let (address, connections) = relay(&server);
    let mut watch = command(&server, &format!("watch north-slow --count 3 --server {address}"));
    let mut watch = Process(watch.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut told = BufReader::new(watch.0.stderr.take().unwrap()).lines();
    assert!(told.next().unwrap().unwrap().starts_with("watching"));
    let lines = BufReader::new(watch.0.stdout.take().unwrap()).lines();
    let mut seen = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    server.post("/api/v1/events", JSON, &slow("north-1", [2]));
    let first = seen.next().unwrap();
    connections.try_iter().for_each(|connection| _ = connection.shutdown(Shutdown::Both));
    server.post("/api/v1/events", JSON, &slow("north-1", [3, 4]));
    assert_eq!([first].into_iter().chain(seen).collect::<Vec<_>>(), server.matches("north-slow", 4)[1..]);
    assert!(watch.0.wait().unwrap().success());
    assert!(ends(0, &server, "watch north-slow --after 0 --count 1").0.contains("00:00:01Z"));
}
