//! Fleets of devices: the built-in mappings, registration as devices appear, retries, and line protocol.
//!
//! The messages are generated, in the forms that each maker documents.

use reqwest::Method;
use serde_json::{Value, json};

use crate::brokers::Broker;
use crate::plant::column;
use crate::program::{Server, eventually, folder, python};
use crate::sources::until;
use crate::town::{JSON, TEXT};

fn connected(broker: &Broker, source: Value) -> Server {
    let server = Server::start(&["--allow-host", &format!("127.0.0.1:{}", broker.port)]);
    server.put("/api/v1/brokers/local", json!({"url": format!("mqtt://127.0.0.1:{}", broker.port)}));
    server.put("/api/v1/sources/fleet", source);
    until(&server, "fleet", "status", "up");
    server
}

fn readings(server: &Server, id: &str, count: usize) -> Vec<Value> {
    eventually(id, || {
        let (_, page) = server.send(Method::GET, &format!("/api/v1/services/{id}/readings"), JSON, "");
        page["readings"].as_array().filter(|readings| readings.len() == count).cloned()
    })
}

#[test]
fn the_built_in_mappings_read_the_readings_and_pass_over_the_other_messages() {
    let time = "2026-01-01T08:00:00.123456789Z";
    let ids = json!({"device_id": "cold-1", "application_ids": {"application_id": "store"}, "dev_eui": "0004A30B001C0530"});
    let info =
        json!({"tenantName": "plant", "deviceName": "cold-1", "devEui": "0101010101010101", "tags": {}});
    let payload = json!({"temperature": 5, "battery": 3.1});
    let uplink = json!({"f_port": 1, "f_cnt": 7, "frm_payload": "AQ==", "decoded_payload": payload, "rx_metadata": [{"rssi": -35}]});
    let tasmota = json!({"Time": "2026-01-01T09:00:00", "DS18B20": {"Id": "01144A0CB2AA", "Temperature": 41.0}, "TempUnit": "F"});
    let cases = [
        ("the-things-stack", "cold-1", [
            ("v3/store@ttn/devices/cold-1/join", json!({"end_device_ids": ids, "received_at": time, "join_accept": {}}).to_string()),
            ("v3/store@ttn/devices/cold-1/up", json!({"end_device_ids": ids, "received_at": time, "uplink_message": uplink}).to_string()),
        ]),
        ("chirpstack", "cold-1", [
            ("application/1/device/01/event/status", json!({"time": time, "deviceInfo": info, "margin": 6}).to_string()),
            ("application/1/device/01/event/up", json!({"time": time, "deviceInfo": info, "fPort": 1, "object": payload, "rxInfo": [{"rssi": -36}]}).to_string()),
        ]),
        ("zigbee2mqtt", "cold-1", [
            ("zigbee2mqtt/cold-1/availability", "online".to_owned()),
            ("zigbee2mqtt/cold-1", json!({"temperature": 5, "linkquality": 90, "update": {"state": "idle"}}).to_string()),
        ]),
        ("tasmota", "cold-1-DS18B20", [("tele/cold-1/LWT", "Online".to_owned()), ("tele/cold-1/SENSOR", tasmota.to_string())]),
    ];
    for (mapping, id, messages) in cases {
        let (broker, template) = (Broker::mosquitto(), json!({"observes": {"temperature": {"unit": "Cel"}}}));
        let server = connected(
            &broker,
            json!({"broker": "local", "topic": "#", "mapping": mapping, "template": template}),
        );
        let mut client = broker.client();
        messages.iter().for_each(|(topic, body)| client.publish(topic, body));
        let reading = &readings(&server, id, 1)[0];
        assert!(
            (reading["values"]["temperature"].as_f64().unwrap() - 5.0).abs() < 1e-9,
            "{mapping}: {reading}"
        );
        assert_eq!(server.get("/api/v1/set-aside")["set_aside"], json!([]), "{mapping}");
    }
}

#[test]
fn new_devices_are_registered_up_to_the_limit_and_the_rest_can_be_tried_again() {
    let (broker, template) = (Broker::mosquitto(), json!({"feature": "{id}", "observes": ["temperature"]}));
    let source = |limit| json!({"broker": "local", "topic": "#", "mapping": "zigbee2mqtt", "template": template, "limit": limit});
    let mut server = connected(&broker, source(2));
    let mut client = broker.client();
    client.publish("zigbee2mqtt/a", r#"{"temperature": 1}"#);
    readings(&server, "a", 1);
    server.post("/api/v1/requests", TEXT, "detect warm for each $room: temperature@$room > 5");
    // Longer than an excerpt.
    let long = json!({"note": "x".repeat(5000), "temperature": 9}).to_string();
    ["b", "c"].iter().for_each(|id| client.publish(&format!("zigbee2mqtt/{id}"), &long));
    assert_eq!(server.matches("warm", 1)[0]["key"], "b");
    let unknown = |server: &Server| {
        let attention = server.get("/api/v1/overview")["attention"].take();
        attention
            .as_array()
            .unwrap()
            .iter()
            .find(|one| one["kind"] == "unknown_device")
            .map(|one| one["subject"].clone())
    };
    assert_eq!(eventually("an unknown device", || unknown(&server)), "c");
    assert_eq!(server.notices("device_refused").len(), 1);

    server.restart();
    server.put("/api/v1/sources/fleet", source(3));
    let delivered_for = || server.get("/api/v1/sources/fleet")["live"]["services"].as_u64().unwrap();
    let before = delivered_for();
    let retry = || server.post("/api/v1/set-aside/retry", JSON, "")["accepted"].take();
    assert_eq!([retry(), retry()], [1, 0]);
    assert_eq!(readings(&server, "c", 1)[0]["values"]["temperature"], 9);
    assert_eq!((unknown(&server), &server.get("/api/v1/set-aside")["total"]), (None, &json!(0)));
    assert_eq!(delivered_for(), before + 1);
}

#[test]
fn a_retry_adds_only_the_rows_that_were_set_aside() {
    let server = Server::start(&[]);
    let describe = |id: &str| server.put(&format!("/api/v1/services/{id}"), json!({"observes": ["heat"]}));
    describe("known");
    // With no time, a second copy could not be told from a new reading by its content.
    server.post("/api/v1/events", "text/csv", "service,heat\nknown,1\nlate,2\nnever,3");
    describe("late");
    assert_eq!(server.post("/api/v1/set-aside/retry", JSON, "")["accepted"], 1);
    assert_eq!(["known", "late"].map(|id| readings(&server, id, 1)[0]["values"]["heat"].clone()), [1, 2]);
    assert_eq!(
        column(server.get("/api/v1/set-aside")["set_aside"].as_array().unwrap(), "device"),
        json!(["never"])
    );
}

#[test]
fn an_added_brokers_password_is_never_shown_and_its_host_must_be_allowed() {
    let broker = Broker::mosquitto();
    let mut server = Server::start(&["--allow-host", &format!("127.0.0.1:{}", broker.port)]);
    let login = |port| json!({"url": format!("mqtt://127.0.0.1:{port}"), "username": "plant", "password": "generated password"});
    server.put("/api/v1/brokers/local", login(broker.port));
    server.restart();
    assert_eq!(server.post("/api/v1/brokers/local/test", JSON, "")["ok"], true);
    let shown = ["brokers", "site", "notices"]
        .map(|path| server.get(&format!("/api/v1/{path}")).to_string())
        .concat();
    assert!(
        shown.contains(r#""has_password":true"#) && !(shown + &server.log()).contains("generated password")
    );
    let (status, reply) = server.send(Method::PUT, "/api/v1/brokers/other", JSON, &login(9).to_string());
    assert!(status >= 400 && reply.to_string().contains("allow"), "{reply}");
}

#[test]
fn influxdbs_own_client_writes_readings() {
    let token = "a generated token of more than thirty-two characters".replace(' ', "-");
    let config = "[tokens.root]\nrole = \"admin\"\nsecret = { file = \"token\" }";
    let mut server =
        Server::start_in(folder(&[("c.toml", config), ("token", &token)]), &["--config", "c.toml"]);
    server.use_token(&token);
    server.put("/api/v1/mappings/plc", json!({"service": "{device}"}));
    server.put("/api/v1/services/pump%201", json!({"observes": ["heat", "starts", "running", "note"]}));
    let output = python("influx_writer.py").args([&server.url, &token]).output().unwrap();
    let statuses: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(statuses, json!([null, null, 422, 400, 404, 401]));
    let stored = readings(&server, "pump%201", 4);
    assert_eq!(
        column(&stored, "time"),
        Value::from_iter((0..4).map(|second| format!("2026-01-01T08:00:0{second}Z")))
    );
    assert_eq!(
        stored[1]["values"],
        json!({"heat": 31.5, "starts": 1, "running": true, "note": "a \"b\", c=d\\"})
    );
}

#[test]
fn a_dead_broker_is_one_alarm_and_its_sensors_are_not_blamed() {
    let (mut broker, template) = (Broker::mosquitto(), json!({"observes": ["temperature"], "period": "1s"}));
    let server = connected(
        &broker,
        json!({"broker": "local", "topic": "#", "mapping": "zigbee2mqtt", "template": template}),
    );
    broker.client().publish("zigbee2mqtt/a", r#"{"temperature": 1}"#);
    readings(&server, "a", 1);
    broker.stop();
    server.post("/api/v1/requests", TEXT, "detect warm: temperature@a > 5");
    crate::plant::alarms(&server, "health=true&request=health/blind", 1);
    assert_eq!(server.get("/api/v1/alarms?health=true&request=health/source")["total"], 1);
    assert_eq!(server.get("/api/v1/alarms?health=true&request=health/sensor")["total"], 0);
}
