//! The README's commands, run as they are written.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::pages::{Page, ROOT};
use crate::program::{Server, eventually, json_lines, run};

const README: &str = include_str!("../../README.md");

/// The first block of shell commands under a heading.
fn block(heading: &str) -> &'static str {
    let (_, section) = README.split_once(heading).unwrap();
    section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0
}

#[test]
fn the_walk_through_shows_a_match_and_a_plan_change() {
    let server = Server::start(&[]);
    let script = block("## Try it with curl").replace("localhost:7878", &server.url);
    let steps: Vec<&str> = script.split("\n\n").collect();
    let [insert, request, readings, matches, degrade, status, more, matches_again] = steps[..] else {
        panic!("the walk-through has {} steps", steps.len())
    };
    let call = |step: &str| -> Value {
        let output = Command::new("sh").args(["-c", step]).env("no_proxy", "*").output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{step}\ngave {output:?}"))
    };
    let nth_match = |step, index: usize| eventually("a match", || call(step)["matches"].get(index).cloned());

    assert_eq!(call(insert)["services"].as_array().unwrap().len(), 2);
    let started = call(request);
    assert_eq!((&started["state"], &started["members"]), (&json!("ok"), &json!(["urn:city:radar"])));
    assert_eq!(call(readings)["accepted"], 4);
    let first = nth_match(matches, 0);
    assert_eq!(first["values"], json!({"before": 62, "after": 17}));
    assert_eq!(first["evidence"][0]["service"], "urn:city:radar");

    assert_eq!(call(degrade)["accepted"], 1);
    let adapted = call(status);
    assert_eq!((&adapted["state"], &adapted["members"]), (&json!("ok"), &json!(["urn:city:loop"])));
    assert_eq!(
        (&adapted["plans"][1]["cause"], &adapted["plans"][1]["step"]),
        (&json!("quality"), &json!("local"))
    );

    assert_eq!(call(more)["accepted"], 1);
    let second = nth_match(matches_again, 1);
    assert_eq!(
        (&second["start"], &second["end"]),
        (&json!("2026-01-01T08:00:00Z"), &json!("2026-01-01T08:10:00Z"))
    );
    assert_eq!((&second["plan"], &second["values"]), (&json!(2), &json!({"before": 61, "after": 12})));
    assert_eq!(call(matches_again)["matches"].as_array().unwrap().len(), 2);
}

#[test]
fn the_commands_that_need_no_server_work_on_the_examples() {
    let commands = block("## Without a server")
        .lines()
        .map(|line| line.strip_prefix("cargo run --release -- ").unwrap());
    let outputs: Vec<_> = commands.map(|arguments| run(Path::new(ROOT), arguments)).collect();
    assert!(outputs.iter().all(|output| output.status.success()), "{outputs:?}");
    let plan = String::from_utf8_lossy(&outputs[0].stdout);
    assert!(plan.contains("proven optimal") && plan.contains("stand-ins: east-loop"), "{plan}");
    let matches = json_lines(&outputs[1].stdout);
    let summary: Vec<_> = matches
        .iter()
        .map(|found| json!([found["end"], found["values"]["east"], found["recovered"]]))
        .collect();
    assert_eq!(
        summary,
        [json!(["2026-01-01T08:10:00Z", 17, null]), json!(["2026-01-01T08:15:00Z", 14.484096, true])]
    );
}

#[test]
fn every_page_of_the_manual_is_listed_and_every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in Page::all() {
        let name = &page.name;
        assert!(
            name == "README.md" || README.contains(&format!("]({name})")),
            "the README does not list {name}"
        );
        for link in page.links().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { name.into() } else { Path::new(name).with_file_name(file) };
            let has_anchor = || Page::read(target.to_str().unwrap()).anchors().any(|found| found == anchor);
            if !(Path::new(ROOT).join(&target).exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{name} links to {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
