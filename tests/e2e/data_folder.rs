//! The data folder: its lock, its format, a full disk, retention and backups.

use std::path::PathBuf;
use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::program::{Server, eventually, folder, run};
use crate::restarts::{post, row, server_with};

fn refusal(server: &Server, arguments: &str) -> String {
    let output = run(server.folder.path(), arguments);
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn rows(times: std::ops::Range<u64>, x: u64) -> String {
    times.map(|time| row("a", time, x) + "\n").collect()
}

#[test]
fn a_second_server_and_a_newer_format_are_refused() {
    let mut server = Server::start(&[]);
    assert!(refusal(&server, "serve --listen 127.0.0.1:0").contains("in use by another server"));
    server.kill();
    std::fs::write(server.folder.path().join("eventloom-data/format"), "3\n").unwrap();
    assert!(refusal(&server, "serve --listen 127.0.0.1:0").contains("has format 3"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_refused_and_loses_nothing() {
    let limit_files = |server: &Server, size: &str| {
        let arguments = [format!("--pid={}", server.id()), format!("--fsize={size}:")];
        assert!(Command::new("prlimit").args(arguments).status().unwrap().success());
    };
    let mut server = server_with(&[], "detect r: x@a > 0");
    let mut sent = 0;
    // The first limit stops the log in the middle of a write. The others leave room for the log, but
    // not for the database. The last time, the server is killed before there is room again.
    for (size, is_killed) in [("20000", false), ("200000", false), ("400000", true)] {
        limit_files(&server, size);
        let (status, problem) = loop {
            let reply =
                server.send(Method::POST, "/api/v1/events", "application/json", &rows(sent..sent + 20, 1));
            if reply.0 != 200 {
                break reply;
            }
            sent += 20;
        };
        assert_eq!(status, 507, "{problem}");
        assert_eq!(
            server.send(Method::POST, "/api/v1/events", "application/json", &row("a", sent, 1)).0,
            507
        );
        assert_eq!(server.send(Method::POST, "/api/v1/requests", "text/plain", "detect no: x@b > 0").0, 507);
        assert_eq!(server.send(Method::DELETE, "/api/v1/requests/r", "", "").0, 507);
        assert_eq!(server.send(Method::DELETE, "/api/v1/services/b", "", "").0, 507);
        assert!(server.matches("r", 0).len() as u64 <= sent, "a match is shown that is not stored");
        if is_killed {
            server.restart()
        } else {
            limit_files(&server, "unlimited")
        }
        eventually("room", || {
            let reply =
                server.send(Method::POST, "/api/v1/events", "application/json", &rows(sent..sent + 20, 1));
            (reply.0 == 200).then_some(())
        });
        sent += 20;
        server.restart();
        assert_eq!(server.matches("r", sent as usize).len() as u64, sent);
    }
    assert_eq!(server.notices("storage_failing").len(), 2);
    assert_eq!(server.get("/api/v1/requests")["requests"].as_array().unwrap().len(), 1);
    assert_eq!(server.get("/api/v1/services")["services"].as_array().unwrap().len(), 2);
}

/// With both limits at this size, and the services `a` and `b`.
fn limited_server(size: &str) -> Server {
    let config = format!("[storage]\nlog_size = \"{size}\"\nhistory_size = \"{size}\"");
    let server = Server::start_in(folder(&[("c.toml", &config)]), &["--config", "c.toml"]);
    for id in ["a", "b"] {
        server.put(&format!("/api/v1/services/{id}"), json!({"feature": id, "observes": ["x"]}));
    }
    server
}

/// Readings of `a` that compress badly.
fn noisy_rows(times: std::ops::Range<u64>) -> String {
    times.map(|time| row("a", time, 1 + (time.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 12)) + "\n").collect()
}

fn history_files(server: &Server) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(server.folder.path().join("eventloom-data/history")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_flood_of_matches_evicts_no_reading() {
    let mut server = limited_server("64KiB");
    let floods: String = (0..20).map(|number| format!("detect flood{number}: x@a > {number}\n")).collect();
    server.post("/api/v1/requests", "text/plain", &(floods + "detect long: count(x@b over 1d) == 2"));
    post(&server, &row("b", 0, 1));
    // The matches take about a hundred times `log_size`.
    for batch in 0..20 {
        post(&server, &rows(batch * 50..batch * 50 + 50, 99));
    }
    eventually("trimmed matches and a short log", || {
        let is_trimmed = server.get("/api/v1/requests/flood0/matches?limit=1")["missed"] != 0;
        (is_trimmed && !server.folder.path().join("eventloom-data").join(SEGMENT).exists()).then_some(())
    });
    server.restart();
    post(&server, &[row("a", 1000, 99), row("b", 1000, 1)].join("\n"));
    assert_eq!(server.matches("long", 1).len(), 1);
    let page = server.get("/api/v1/services/a/readings?limit=10000");
    assert_eq!((page["readings"].as_array().unwrap().len(), &page["missed"]), (1001, &json!(0)));
    assert_eq!(server.get("/api/v1/requests/flood0")["matches"], 1001);
    assert_eq!([server.notices("retention"), server.notices("gap")].concat(), Vec::<Value>::new());
}

#[test]
fn compacted_readings_keep_their_cursors_and_serve_last_and_trials() {
    let mut server = limited_server("64KiB");
    // The latest by time is not the last to come.
    for (time, x) in [(50, 3), (10, 1), (20, 2)] {
        post(&server, &row("b", time, x));
    }
    let answers = |server: &Server| {
        let trial = server.post("/api/v1/trials?replay=35s", "text/plain", "detect t: x@b > 0");
        let list = |query: &str| server.get(&format!("/api/v1/services/b/readings?{query}"));
        let (first, replay) = (list("limit=1"), &trial["requests"][0]["replay"]);
        let rest = list(&format!("after={}", first["next"].as_str().unwrap()));
        json!([first, rest["readings"], list("last=2")["readings"], [replay["count"], replay["complete"]]])
    };
    let before = answers(&server);
    let values = |list: &Value| {
        Value::from_iter(list.as_array().unwrap().iter().map(|one| one["values"]["x"].clone()))
    };
    assert_eq!(
        [values(&before[1]), values(&before[2]), before[3].clone()],
        [json!([1, 2]), json!([2, 3]), json!([2, true])]
    );
    for batch in 0..3 {
        post(&server, &rows(batch * 500..batch * 500 + 500, 1));
    }
    eventually("a short log", || {
        (!server.folder.path().join("eventloom-data").join(SEGMENT).exists()).then_some(())
    });
    assert_eq!(answers(&server), before);
    server.restart();
    assert_eq!(answers(&server), before);
}

#[test]
fn a_lost_block_of_the_history_is_named_and_doubles_no_match() {
    let mut server = limited_server("1MiB");
    server.post("/api/v1/requests", "text/plain", "detect r: x@b > 0");
    post(&server, &noisy_rows(0..4_096));
    post(&server, &row("b", 0, 1));
    server.matches("r", 1);
    let path = eventually("a file", || {
        let is_compacted = !server.folder.path().join("eventloom-data").join(SEGMENT).exists();
        history_files(&server).pop().filter(|_| is_compacted)
    });
    server.kill();
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[1_000] ^= 0xff;
    std::fs::write(path, bytes).unwrap();
    server.restart();
    post(&server, &row("b", 1, 1));
    assert_eq!((server.matches("r", 2).len(), readings(&server)), (2, 0));
    let notices = server.notices("storage_damage");
    assert!(
        notices[0]["detail"].as_str().unwrap().contains(r#"4096 readings of the service "a""#),
        "{notices:?}"
    );
}

#[test]
fn the_size_limits_hold_and_say_what_they_cost() {
    let mut server = limited_server("4KiB");
    server.post(
        "/api/v1/requests",
        "text/plain",
        "detect all: x@a > 0\ndetect long: count(x@a over 1d) < 900",
    );
    (0..20).for_each(|batch| _ = post(&server, &noisy_rows(batch * 50..batch * 50 + 50)));
    let notice = eventually("a notice", || server.notices("retention").pop());
    assert!(notice["detail"].as_str().unwrap().contains("a window still needs (a)"), "{notice}");
    let page = eventually("a trimmed history", || {
        let page = server.get("/api/v1/requests/all/matches");
        (page["next"] == "1000" && page["missed"] != 0).then_some(page)
    });
    assert_eq!(page["missed"].as_u64().unwrap() + page["matches"].as_array().unwrap().len() as u64, 1000);
    // A count of what is left must not pass for one over the whole window.
    server.restart();
    post(&server, &row("a", 1000, 1));
    eventually("a gap", || server.notices("gap").pop().filter(|gap| gap["subject"] == "long"));
    let count =
        |request: &str| server.get(&format!("/api/v1/requests/{request}/matches?after=now"))["next"].take();
    eventually("the next match", || (count("all") == "1001").then_some(()));
    assert_eq!(count("long"), "899");
}

#[test]
fn a_backup_restores_with_its_outputs_off() {
    let server = server_with(&[], "detect r: seq(x@a > 0, x@b > 0) within 10m");
    post(&server, &[row("a", 0, 1), row("b", 10, 1), row("a", 20, 1)].join("\n"));
    let (before, copy) = (server.matches("r", 1), folder(&[]));
    assert!(run(copy.path(), &format!("backup whole --server {}", server.url)).status.success());
    let backup = std::fs::read(copy.path().join("whole")).unwrap();
    std::fs::write(copy.path().join("cut"), &backup[..backup.len() - 9]).unwrap();
    let restore = |file| run(copy.path(), &format!("restore {file} --data eventloom-data"));
    assert!(String::from_utf8_lossy(&restore("cut").stderr).contains("the backup is damaged"));
    assert!(restore("whole").status.success());
    assert!(String::from_utf8_lossy(&restore("whole").stderr).contains("already holds data"));

    let mut copy = Server::start_in(copy, &[]);
    post(&copy, &row("b", 30, 1));
    let after = copy.matches("r", 2);
    assert_eq!((&after[0], &after[1]["start"]), (&before[0], &json!("2001-09-09T01:47:00Z")));
    copy.restart();
    assert_eq!(copy.get("/api/v1/outputs")["enabled"], false);
    assert_eq!(copy.send(Method::PUT, "/api/v1/outputs", "application/json", r#"{"enabled": true}"#).0, 200);
    copy.restart();
    assert_eq!(copy.get("/api/v1/outputs")["enabled"], true);
}

/// Starts a server on a copy of a stopped one's data folder, with one file changed.
fn start_damaged(origin: &Server, file: &str, bytes: &[u8]) -> Server {
    let copy = folder(&[]);
    let data = origin.folder.path().join("eventloom-data");
    assert!(Command::new("cp").arg("-r").args([&data, copy.path()]).status().unwrap().success());
    std::fs::write(copy.path().join("eventloom-data").join(file), bytes).unwrap();
    Server::start_in(copy, &[])
}

fn stored(server: &Server, file: &str) -> Vec<u8> {
    std::fs::read(server.folder.path().join("eventloom-data").join(file)).unwrap()
}

fn readings(server: &Server) -> usize {
    server.get("/api/v1/services/a/readings")["readings"].as_array().unwrap().len()
}

const SEGMENT: &str = "log/00000000000000000000.log";

#[test]
fn a_flipped_bit_anywhere_in_the_folder_loses_nothing() {
    let mut origin = server_with(&[], "detect r: x@a > 0");
    (0..3).for_each(|time| _ = post(&origin, &row("a", time, 1)));
    origin.restart();
    (3..6).for_each(|time| _ = post(&origin, &row("a", time, 1)));
    let matches = origin.matches("r", 6);
    origin.kill();
    for file in [SEGMENT, "state.redb"] {
        let sound = stored(&origin, file);
        let used: Vec<_> = (0..sound.len()).filter(|byte| !matches!(sound[*byte], 0 | 0xff)).collect();
        for &byte in used.iter().rev().step_by(used.len() / 10) {
            let mut bytes = sound.clone();
            bytes[byte] ^= 1 << (byte % 8);
            let server = start_damaged(&origin, file, &bytes);
            post(&server, &row("a", 6, 1));
            let after = server.matches("r", 7);
            assert_eq!(
                (&after[..6], after.len(), readings(&server)),
                (&matches[..], 7, 7),
                "{file}, byte {byte}"
            );
            assert!(file != SEGMENT || server.notices("storage_damage").len() == 1, "byte {byte}");
        }
    }
}

#[test]
fn a_lost_record_is_named_and_neither_invents_nor_doubles_a_match() {
    let mut origin = server_with(&[], "detect r: x@a > 0\ndetect silent: seq(x@a, no x@a for 90s)");
    [(0, 1), (60, 77), (120, 1)].into_iter().for_each(|(time, x)| _ = post(&origin, &row("a", time, x)));
    origin.matches("r", 3);
    origin.kill();
    let mut bytes = stored(&origin, SEGMENT);
    // The second reading's value, and the request's name in the mark of the last match.
    let value = bytes.windows(8).position(|word| word == 77f64.to_le_bytes()).unwrap();
    let mark = bytes.windows(4).rposition(|start| start == b"\x04\x01r\0").unwrap();
    [value, mark + 2].into_iter().for_each(|byte| bytes[byte] ^= 0xff);
    let server = start_damaged(&origin, SEGMENT, &bytes);
    post(&server, &row("a", 180, 1));
    assert_eq!(server.matches("r", 4)[3]["end"], "2001-09-09T01:49:40Z");
    assert_eq!((server.matches("silent", 0).len(), readings(&server)), (0, 3));
    let notices = server.notices("storage_damage");
    assert!(
        notices[0]["detail"].as_str().unwrap().contains(r#"a reading of the service "a""#),
        "{notices:?}"
    );
    assert_eq!(notices.len(), 2);
}

#[test]
fn a_lost_match_is_missed_and_the_others_keep_their_cursors() {
    let mut origin = server_with(&[], "detect r: x@a > 0");
    for time in 0..3 {
        post(&origin, &row("a", time, 1));
        origin.matches("r", time as usize + 1);
    }
    let matches = origin.matches("r", 3);
    origin.kill();
    let (mut bytes, id) = (stored(&origin, SEGMENT), matches[1]["id"].as_str().unwrap().as_bytes());
    let place = bytes.windows(id.len()).position(|text| text == id).unwrap();
    bytes[place] ^= 0xff;
    // Or the database might have its own copy.
    std::fs::remove_file(origin.folder.path().join("eventloom-data/state.redb")).unwrap();
    let page = start_damaged(&origin, SEGMENT, &bytes).get("/api/v1/requests/r/matches");
    assert_eq!(page, json!({"matches": [matches[0], matches[2]], "next": "3", "missed": 1}));
}
