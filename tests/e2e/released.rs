//! What is stable: the stored format, the HTTP API, the command line and the vocabulary. And how it is installed.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::nats_cluster::NatsCluster;
use crate::program::{Server, eventloom, eventually, folder, json_lines, run};
use crate::town::{JSON, TEXT};

/// The longest there is, since the archives are older than the usual one.
const KEEP_ALL: &str = "[storage]\nretention = \"3660d\"";

const ARCHIVES: [&str; 2] = ["format-1", "format-2"];

fn root() -> PathBuf {
    env!("CARGO_MANIFEST_DIR").into()
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn format_1() -> TempDir {
    unpack("format-1")
}

fn unpack(archive: &str) -> TempDir {
    let folder = folder(&[("keep.toml", KEEP_ALL)]);
    succeed(
        Command::new("tar")
            .arg("-xzf")
            .arg(root().join(format!("tests/released/{archive}.tar.gz")))
            .current_dir(&folder),
    );
    folder
}

/// All that `tests/released/write` has stored is there, and goes on.
fn expect_the_plant(server: &Server) {
    let names = |list: &str, key: &str| -> Value {
        let mut reply = server.get(&format!("/api/v1/{list}"));
        reply[list].as_array_mut().unwrap().iter_mut().map(|one| one[key].take()).collect()
    };
    assert_eq!(names("services", "id"), json!(["probe", "spare", "0042", "meter", "gauge"]));
    assert_eq!(names("requests", "name"), json!(["flood", "hot", "visit", "wet"]));
    let kept = ["mappings", "sources", "subscriptions"].map(|list| names(list, "name"));
    assert_eq!(kept, [json!(["vendor"]), json!(["feed"]), json!(["pager"])]);
    let probe = server.get("/api/v1/services/probe")["live"].take();
    assert_eq!(
        [&probe["mode"], &probe["figures"]["accuracy"]["value"]],
        [&json!("maintenance"), &json!(0.5)]
    );
    let hot = server.get("/api/v1/requests/hot");
    assert_eq!(
        [&hot["members"], &hot["plan"], &hot["plans"][1]["cause"]],
        [&json!(["spare"]), &json!(2), &json!("quality")]
    );
    let alarm = server.get("/api/v1/alarms")["alarms"][0].take();
    assert_eq!(
        [&alarm["acknowledged"]["by"], &alarm["id"]],
        [&json!("night shift"), &server.matches("hot", 1)[0]["id"]]
    );
    assert_eq!(
        server.get("/api/v1/services/0042/readings")["readings"][0]["values"],
        json!({"door": "open"})
    );
    assert_eq!(server.get("/api/v1/set-aside")["set_aside"][0]["cause"], "unknown service");
    let query = "SELECT ?floor { GRAPH <urn:plant:rooms> { ?room <urn:plant:floor> ?floor } }";
    let answer = server.post("/sparql", "application/sparql-query", query);
    assert_eq!(answer["results"]["bindings"][0]["floor"]["value"], "2");

    // A sequence that was half seen completes, a deferred reading is evaluated, and a repeated one is not.
    let rows = "service,time,heat,door\n0042,2026-01-01T08:01:00Z,,shut\nspare,2026-01-01T08:00:00Z,31,\nspare,2026-01-01T08:01:00Z,32,";
    server.post("/api/v1/events", "text/csv", rows);
    assert_eq!(server.matches("visit", 1)[0]["start"], "2026-01-01T08:00:00Z");
    assert_eq!(
        Value::from_iter(server.matches("hot", 2).iter().map(|one| one["values"]["heat"].clone())),
        json!([31, 32])
    );
    assert_eq!(server.get("/api/v1/requests/flood")["matches"], 0);
    assert_eq!(server.send(Method::DELETE, "/api/v1/escalations/1", JSON, "").0, 204);
    assert_eq!(server.matches("flood", 1)[0]["evidence"][0]["value"], 7);

    // A window reaches back to a service that has been removed.
    server.post("/api/v1/events", "text/csv", "service,time,rain\ngauge,2026-01-01T08:01:00Z,5");
    assert_eq!(server.matches("wet", 1)[0]["values"]["total"], 12);
    server.post("/api/v1/requests", TEXT, "detect warm: heat@lab > 20");
}

#[test]
fn a_data_folder_of_format_1_opens_whole() {
    let mut server = Server::start_in(format_1(), &["--config", "keep.toml", "--data", "folder"]);
    assert_eq!(std::fs::read_to_string(server.folder.path().join("folder/format")).unwrap(), "2\n");
    assert!(!server.folder.path().join("folder/log/00000000000000000000.log").exists());
    server.restart();
    expect_the_plant(&server);
}

#[test]
fn a_migration_that_fails_or_is_killed_can_be_run_again() {
    let folder = format_1();
    let serve = ["serve", "--listen", "127.0.0.1:0", "--config", "keep.toml", "--data", "folder"];
    // A folder in the place of the new mark's draft stops it at the last step of format 1.
    let obstacle = folder.path().join("folder/format.new");
    std::fs::create_dir(&obstacle).unwrap();
    assert!(!run(folder.path(), &serve.join(" ")).status.success());
    assert_eq!(std::fs::read_to_string(folder.path().join("folder/format")).unwrap(), "1\n");
    assert_eq!(std::fs::read_dir(folder.path().join("folder/history")).unwrap().count(), 1);
    std::fs::remove_dir(obstacle).unwrap();
    for millis in (0..40).step_by(2) {
        let mut server = eventloom(folder.path()).args(serve).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(millis));
        server.kill().and_then(|()| server.wait()).unwrap();
    }
    let server = Server::start_in(folder, &serve[3..]);
    assert_eq!(server.notices("storage_damage"), Vec::<Value>::new());
    expect_the_plant(&server);
}

#[test]
fn a_data_folder_of_format_2_opens_whole() {
    expect_all_of(
        "format-2",
        &Server::start_in(unpack("format-2"), &["--config", "keep.toml", "--data", "folder"]),
    );
}

/// The plant, and what the archives from format 2 on have besides.
fn expect_all_of(archive: &str, server: &Server) {
    expect_the_plant(server);
    if archive != "format-1" {
        assert_eq!(server.get("/api/v1/brokers/local")["has_password"], true);
        assert_eq!(server.get("/api/v1/silences")["silences"][0]["comment"], "building work");
        assert_eq!(server.get("/api/v1/alarms?request=hot")["alarms"][0]["evidence"][0]["value"], 31);
    }
}

fn in_a_cluster(folder: TempDir, nats: &NatsCluster) -> Server {
    let server = Server::start_in(folder, &["--config", "keep.toml", "--cluster", &nats.urls()]);
    eventually("a worker", || (server.get("/api/v1/cluster")["unassigned"] == json!([])).then_some(()));
    server
}

#[test]
fn a_backup_of_each_format_moves_into_a_cluster_whole() {
    for archive in ARCHIVES {
        let (folder, nats) = (unpack(archive), NatsCluster::single());
        let restore =
            run(folder.path(), &format!("restore backup --config keep.toml --cluster {}", nats.urls()));
        assert!(restore.status.success(), "{restore:?}");
        expect_all_of(archive, &in_a_cluster(folder, &nats));
    }
}

#[test]
fn a_backup_of_each_format_is_restored_whole() {
    for archive in ARCHIVES {
        let folder = unpack(archive);
        assert!(run(folder.path(), "restore backup --data copy").status.success());
        expect_all_of(archive, &Server::start_in(folder, &["--config", "keep.toml", "--data", "copy"]));
    }
}

#[test]
fn a_cluster_of_each_format_opens_whole() {
    for archive in ARCHIVES {
        let (folder, mut nats) = (unpack(archive), NatsCluster::single());
        nats.kill(0);
        std::fs::remove_dir_all(nats.store(0)).unwrap();
        succeed(Command::new("cp").arg("-R").args([folder.path().join("cluster"), nats.store(0)]));
        nats.restart(0);
        expect_all_of(archive, &in_a_cluster(folder, &nats));
    }
}

/// With `RENEW` set, it writes the snapshot instead.
fn expect_snapshot(name: &str, text: &str) {
    let path = root().join("tests/released").join(name);
    if std::env::var_os("RENEW").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    let kept = std::fs::read_to_string(&path).unwrap();
    let change = kept.lines().zip(text.lines()).zip(1..).find(|((kept, new), _)| kept != new);
    assert!(
        kept == text,
        "{name} has changed: {change:?}\nIf that only adds, renew it with `RENEW=1 tests/run released`."
    );
}

#[test]
fn the_http_api_is_as_it_was_released() {
    let mut document: Value = serde_json::from_slice(&run(&root(), "openapi").stdout).unwrap();
    assert_eq!(document["info"]["version"].take(), env!("CARGO_PKG_VERSION"));
    expect_snapshot("openapi.json", &format!("{document:#}\n"));
}

/// Of a command and all below it.
fn help(command: &str) -> String {
    let own = String::from_utf8(run(&root(), &format!("{command} --help")).stdout).unwrap();
    let listed =
        own.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let below = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let below: String = below.map(|name| help(&format!("{command} {name}"))).collect();
    format!("$ eventloom{command} --help\n{own}\n{below}")
}

#[test]
fn the_command_line_is_as_it_was_released() {
    expect_snapshot("help.txt", &help(""));
}

#[test]
fn the_vocabulary_is_as_it_was_released() {
    let ontology = std::fs::read_to_string(root().join("ontology/eventloom.ttl")).unwrap();
    let terms: BTreeSet<_> = ontology
        .lines()
        .filter(|line| line.starts_with("el:"))
        .filter_map(|line| line.split(' ').next())
        .collect();
    expect_snapshot("vocabulary.txt", &(Vec::from_iter(terms).join("\n") + "\n"));
}

#[test]
fn the_release_archive_works_away_from_the_checkout() {
    let (out, version) = (folder(&[]), env!("CARGO_PKG_VERSION"));
    let archive = succeed(
        Command::new(root().join("packaging/archive")).arg(env!("CARGO_BIN_EXE_eventloom")).arg(out.path()),
    );
    succeed(Command::new("tar").args(["-xzf", archive.trim(), "--strip-components=1"]).current_dir(&out));
    let shell = |script: &str| succeed(Command::new("bash").args(["-ec", script]).current_dir(&out));
    assert_eq!(shell("./eventloom --version"), format!("eventloom {version}\n"));
    let replay = "./eventloom run --services services/ring.jsonl --request services/ring.loom --events datasets/ring.csv";
    assert_eq!(json_lines(shell(replay).as_bytes()).len(), 2);
    let complete = "source completions/eventloom.bash; COMP_WORDS=(eventloom serve --clu); COMP_CWORD=2
        _eventloom eventloom --clu serve; echo ${COMPREPLY[@]}";
    assert_eq!(shell(complete), "--cluster\n");

    // The unit's own command, on the settings that come with it.
    let unit = std::fs::read_to_string(out.path().join("eventloom.service")).unwrap();
    let start =
        unit.lines().find_map(|line| line.strip_prefix("ExecStart=/usr/local/bin/eventloom serve ")).unwrap();
    let arguments = start.replace("/etc/eventloom/", "");
    let server = Server::start_in(out, &arguments.split(' ').collect::<Vec<_>>());
    assert_eq!(server.get("/")["version"], version);
    assert!(server.folder.path().join("eventloom-data/format").exists());
}

#[test]
fn readings_of_format_1_outlast_an_edit() {
    let mut server = Server::start_in(format_1(), &["--config", "keep.toml", "--data", "folder"]);
    let before = server.get("/api/v1/services/0042/readings")["readings"].take();
    assert_eq!(before[0]["values"], json!({"door": "open"}));
    let mut service = server.get("/api/v1/services/0042");
    service =
        json!({"feature": service["feature"], "observes": ["latch", {"property": "door", "field": "state"}]});
    server.put("/api/v1/services/0042", service);
    server.restart();
    assert_eq!(server.get("/api/v1/services/0042/readings")["readings"], before);
}

#[test]
fn data_that_look_expired_at_a_start_are_kept_until_the_clock_has_proved_right() {
    let files = format_1();
    std::fs::write(files.path().join("short.toml"), "[storage]\nretention = \"1h\"").unwrap();
    let mut server = Server::start_in(files, &["--data", "folder", "--config", "short.toml"]);
    for starts in 1..=2 {
        eventually("a notice", || (server.notices("retention").len() == starts).then_some(()));
        assert_eq!(server.get("/api/v1/requests/hot/matches")["matches"][0]["values"]["heat"], 31);
        server.restart();
    }
}
