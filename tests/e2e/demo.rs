//! `eventloom demo`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::mpsc;

use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::openapi::check;
use crate::program::{Process, eventloom, eventually, folder};
use crate::town::each;

/// It takes seconds to start, so one test has it all.
#[test]
fn the_demo_starts_with_a_past_and_heals_what_the_user_breaks() {
    let folder = folder(&[]);
    let mut command = eventloom(folder.path());
    let mut demo =
        Process(command.args(["demo", "--listen", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn().unwrap());
    let (output, (sender, lines)) = (BufReader::new(demo.0.stdout.take().unwrap()), mpsc::channel());
    std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    assert!(lines.recv().unwrap().contains("is generated"));
    let url = lines.iter().find_map(|line| Some(line.strip_prefix("Dashboard: ")?.to_owned())).unwrap();
    let client = Client::builder().no_proxy().build().unwrap();
    let fetch = |path: &str| client.get(format!("{url}{path}")).send().unwrap().json::<Value>().unwrap();
    let get = |path: &str| fetch(&format!("api/v1/{path}"));
    let act = |action: Value| client.post(format!("{url}api/v1/demo")).json(&action).send().unwrap();

    let history = get("overview")["history"].take();
    let seconds = |name: &str| history.as_array().unwrap().iter().filter(|sample| sample[name] != 0).count();
    assert!(seconds("readings") >= 290 && seconds("matches") >= 50, "{history}");
    assert!(
        each(&get("requests")["requests"], "name")
            .iter()
            .all(|name| get(&format!("requests/{name}"))["matches"] != 0)
    );
    assert!(get("requests/crossing-jam/history")["changes"].as_array().unwrap().len() > 1);
    assert!(get("alarms")["total"].as_u64() > Some(3));
    assert!(get("requests/gridlock")["members"].as_array().unwrap().contains(&json!("request/crossing-jam")));
    for example in get("demo")["examples"].as_array().unwrap() {
        let trial = client
            .post(format!("{url}api/v1/trials?replay=5m"))
            .body(example["text"].as_str().unwrap().to_owned());
        let tried = trial.send().unwrap().json::<Value>().unwrap()["requests"][0].take();
        let is_meant_to_work = !example["title"].as_str().unwrap().contains("cannot");
        assert_eq!(tried["replay"]["count"].as_u64() > Some(0), is_meant_to_work, "{tried}");
    }

    // From the user's first touch on, the city's own faults keep away from a road.
    let member = || get("requests/slowdown?key=bridge")["members"][0].as_str().unwrap().to_owned();
    let runs_on = |service: &str| eventually(service, || (member() == service).then_some(()));
    act(json!({"action": "revive", "service": "bridge-radar"}));
    runs_on("bridge-radar");
    let scene = act(json!({"action": "kill", "service": "bridge-radar"})).json::<Value>().unwrap();
    assert!(
        scene["faults"]
            .as_array()
            .unwrap()
            .contains(&json!({"service": "bridge-radar", "fault": "dead", "until": null}))
    );
    assert_eq!(
        check(&fetch("openapi.json"), &json!({"$ref": "#/components/schemas/DemoScene"}), &scene),
        Ok(())
    );
    runs_on("bridge-loop");
    act(json!({"action": "degrade", "service": "bridge-loop"}));
    runs_on("bridge-camera");
    act(json!({"action": "revive", "service": "bridge-radar"}));
    runs_on("bridge-radar");
    assert_eq!(act(json!({"action": "kill", "service": "ghost"})).status(), 400);

    let comparison = |service: &str| get(&format!("services/{service}"))["live"]["comparisons"][0].take();
    eventually("a drifting sensor to be outvoted", || {
        (get("requests/ozone")["members"] == json!(["park-ozone-2"])).then_some(())
    });
    assert_eq!(comparison("park-ozone-1")["outvotes"][0]["by"], json!(["park-ozone-2", "park-ozone-3"]));
    assert!((comparison("park-ozone-2")["calibration"]["gain"].as_f64().unwrap() - 2.0).abs() < 0.05);
    assert_eq!(get("requests/ozone")["state"], "ok");

    act(json!({"action": "burst"}));
    eventually("the burst", || {
        let history = get("overview")["history"].take();
        history.as_array().unwrap().iter().any(|sample| sample["readings"].as_u64() > Some(300)).then_some(())
    });
    eventually("the controller to shed for one request and defer for another", || {
        let events = get("load")["total"]["events"].take();
        (events["shed"] != 0 && events["deferred"] != 0).then_some(())
    });
    let told: String = lines.try_iter().collect();
    for words in ["bridge-radar stops sending", "  match  ", "(silence, local step", "(quality, local step"] {
        assert!(told.contains(words), "it never showed {words:?}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "it leaves nothing behind");
}
