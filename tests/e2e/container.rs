//! The container image's command and the Compose example's settings, run with no container engine.

use std::path::Path;

use reqwest::Method;
use serde_json::json;

use crate::brokers::Broker;
use crate::pages::ROOT;
use crate::program::{Server, folder};
use crate::sources::until;
use crate::town::JSON;

const TOKEN: &str = "0123456789abcdef0123456789abcdef";

fn read(name: &str) -> String {
    std::fs::read_to_string(Path::new(ROOT).join(name)).unwrap()
}

/// With the image's arguments, and these settings in the place where it looks for them.
fn start(settings: &str) -> Server {
    let image = read("Dockerfile");
    let command =
        image.lines().find_map(|line| line.strip_prefix("CMD ")).unwrap().replace("/etc/eventloom/", "");
    let command: Vec<&str> = serde_json::from_str(&command).unwrap();
    let mut server =
        Server::stopped(folder(&[("eventloom.toml", settings)]), command.strip_prefix(&["serve"]).unwrap());
    server.variables.push(("EVENTLOOM_TOKEN".into(), TOKEN.into()));
    server.restart();
    assert_eq!(server.send(Method::GET, "/api/v1/services", JSON, "").0, 401);
    server.use_token(TOKEN);
    server
}

#[test]
fn the_images_settings_ask_for_the_token() {
    let image = read("Dockerfile");
    let copied = image
        .lines()
        .find_map(|line| line.strip_prefix("COPY ")?.strip_suffix(" /etc/eventloom/eventloom.toml"));
    assert_eq!(start(&read(copied.unwrap())).get("/api/v1/services")["services"], json!([]));
}

#[test]
fn the_compose_example_takes_a_reading_through_its_broker() {
    let settings = read("packaging/compose/mosquitto.conf");
    let broker =
        Broker::mosquitto_with(&settings.replace("listener 1883", "").replace("/mosquitto/data/", "./"));
    let server = start(
        &read("packaging/compose/eventloom.toml")
            .replace("mosquitto:1883", &format!("127.0.0.1:{}", broker.port)),
    );
    server.put("/api/v1/services/probe", json!({"observes": ["heat"]}));
    server.put("/api/v1/sources/all", json!({"broker": "local", "topic": "#", "mapping": "zigbee2mqtt"}));
    until(&server, "all", "status", "up");
    broker.client().publish("zigbee2mqtt/probe", r#"{"heat": 1}"#);
    until(&server, "all", "accepted", 1);
}
