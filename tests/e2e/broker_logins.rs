//! TLS, client certificates, client ids, credentials, MQTT 5 and WebSockets, against real brokers.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nkeys::KeyPair;
use reqwest::Method;
use serde_json::{Value, json};

use crate::brokers::{Broker, free_port};
use crate::certificates::Authority;
use crate::nats_cluster::NatsCluster;
use crate::outputs::{send, server, status, subscribe};
use crate::program::{Server, eventually, folder, run};
use crate::receiver::Receiver;
use crate::sources::until;
use crate::town::JSON;

const CLIENT: &str = "ca = '@/ca.pem'\ncertificate = '@/client.pem'\nkey = '@/client.key'";

fn readings(server: &Server, service: &str, count: usize) -> Value {
    let page = || server.get(&format!("/api/v1/services/{service}/readings"))["readings"].take();
    eventually("readings", || Some(page()).filter(|page| page.as_array().unwrap().len() >= count))
}

/// A reading of `lab` goes out through the broker `b`, and comes back in as one of `hall`.
fn assert_round_trip(section: &str) {
    let server = server(&format!("[brokers.b]\n{section}"), &[]);
    server.put("/api/v1/mappings/back", json!({"service": "hall", "fields": {"heat": "values.heat"}}));
    server.put("/api/v1/sources/in", json!({"broker": "b", "topic": "loop", "mapping": "back"}));
    until(&server, "in", "status", "up");
    subscribe(&server, "out", &json!({"stream": "services/lab", "broker": "b", "topic": "loop"}));
    send(&server, "lab", 0, 21);
    assert_eq!(readings(&server, "hall", 1)[0]["values"]["heat"], 21, "{section}");
}

/// Gives the reason.
fn refusal(section: &str) -> String {
    let server = server(&format!("[brokers.b]\n{section}"), &[]);
    server.put("/api/v1/sources/in", json!({"broker": "b", "topic": "loop"}));
    until(&server, "in", "status", "down")["detail"].as_str().unwrap().to_owned()
}

#[test]
fn mqtt_works_in_both_versions_over_tls_and_websockets() {
    let (authority, [tls, ws, wss]) = (Authority::new(), [(); 3].map(|()| free_port()));
    let secure = "cafile @/ca.pem\ncertfile @/server.pem\nkeyfile @/server.key\nrequire_certificate true";
    let _broker = Broker::mosquitto_with(&authority.fill(&format!(
        "listener {tls} 127.0.0.1\n{secure}\n\
         listener {ws} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4\n\
         listener {wss} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4\n{secure}"
    )));
    for version in ["'3.1.1'", "5"] {
        for section in [
            format!("url = 'mqtts://localhost:{tls}'\n{CLIENT}"),
            format!("url = 'ws://127.0.0.1:{ws}/mqtt'"),
            format!("url = 'wss://127.0.0.1:{wss}/mqtt'\n{CLIENT}"),
        ] {
            assert_round_trip(&authority.fill(&format!("{section}\nversion = {version}")));
        }
    }
    let url = format!("url = 'mqtts://127.0.0.1:{tls}'");
    assert!(refusal(&url).contains("give that authority's certificate as `ca`"));
    assert!(!refusal(&authority.fill(&format!("{url}\nca = '@/ca.pem'"))).contains("UnknownIssuer"));
}

#[test]
fn nats_works_over_tls_and_websockets() {
    let (authority, wss) = (Authority::new(), free_port());
    let tls =
        "tls { cert_file: '@/server.pem', key_file: '@/server.key', ca_file: '@/ca.pem', verify: true }";
    let nats = NatsCluster::with(
        1,
        &authority.fill(&format!("{tls}\nwebsocket {{ listen: '127.0.0.1:{wss}', {tls} }}")),
    );
    let url = format!("url = 'tls://127.0.0.1:{}'", nats.port(0));
    assert_round_trip(&authority.fill(&format!("{url}\n{CLIENT}")));
    assert_round_trip(&authority.fill(&format!("url = 'nats+wss://127.0.0.1:{wss}'\n{CLIENT}")));
    assert!(refusal(&url).contains("UnknownIssuer"));
}

/// A NATS JWT in which `issuer` vouches for `subject`.
fn jwt(issuer: &KeyPair, subject: &KeyPair, claims: Value) -> String {
    let header = json!({"typ": "JWT", "alg": "ed25519-nkey"});
    let body = json!({"iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "nats": claims});
    let signed = [header, body].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
fn nats_takes_a_credentials_file() {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let accounts = [(); 2].map(|()| KeyPair::new_account());
    let limits = json!({"subs": -1, "data": -1, "payload": -1, "conn": -1, "wildcards": true});
    let [system, city] = accounts.each_ref().map(|account| {
        let claims = json!({"type": "account", "version": 2, "limits": limits});
        format!("{}: '{}'", account.public_key(), jwt(&operator, account, claims))
    });
    let nats = NatsCluster::with(
        1,
        &format!(
            "operator: '{}'\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{ {system}, {city} }}",
            jwt(&operator, &operator, json!({"type": "operator", "version": 2})),
            accounts[0].public_key(),
        ),
    );
    let block =
        |kind: &str, text: &str| format!("-----BEGIN {kind}-----\n{text}\n------END {kind}------\n\n");
    let claims = json!({"type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1});
    let credentials = block("NATS USER JWT", &jwt(&accounts[1], &user, claims))
        + &block("USER NKEY SEED", &user.seed().unwrap());
    let files = folder(&[("city.creds", &credentials)]);
    let url = format!("url = '{}'", nats.url(0));
    assert_round_trip(&format!("{url}\ncredentials = '{}/city.creds'", files.path().display()));
    assert!(refusal(&url).contains("authorization"));
}

#[test]
fn a_configured_client_id_is_used_and_never_shared() {
    let files = folder(&[("rules", "pattern readwrite loop\npattern write own/%c\n")]);
    let broker = Broker::mosquitto_with(&format!("acl_file {}/rules", files.path().display()));
    let mut server = server(&format!("{}version = 5\n", broker.config("b")), &[]);
    server.variables = vec![("EVENTLOOM_BROKERS_B_CLIENT_ID".into(), "plant-{name}".into())];
    server.restart();
    for name in ["one", "other"] {
        subscribe(&server, name, &json!({"stream": "services/lab", "broker": "b", "topic": "own/plant-one"}));
    }
    send(&server, "lab", 0, 21);
    // Unlike the older version, MQTT 5 tells a publisher that it is denied.
    let denied = status(&server, "other", |status| status["status"] == "failing");
    assert!(denied["last_error"]["detail"].as_str().unwrap().contains("NotAuthorized"), "{denied}");
    eventually("a delivery", || server.metrics().contains("eventloom_deliveries_total 1\n").then_some(()));
    let (code, problem) =
        server.send(Method::PUT, "/api/v1/sources/one", JSON, r#"{"broker": "b", "topic": "loop"}"#);
    assert!(code == 400 && problem["detail"].as_str().unwrap().contains("subscription one"), "{problem}");
}

#[test]
fn a_source_with_a_fixed_client_id_drops_its_old_topic() {
    let broker = Broker::mosquitto();
    let server = server(&format!("{}client_id = 'plant'\n", broker.config("b")), &[]);
    for topic in ["old", "new"] {
        server.put("/api/v1/sources/in", json!({"broker": "b", "topic": topic}));
        until(&server, "in", "status", "up");
    }
    broker.client().publish("old", r#"{"service": "lab", "heat": 1}"#);
    broker.client().publish("new", r#"{"service": "lab", "heat": 2}"#);
    assert_eq!(readings(&server, "lab", 1)[0]["values"]["heat"], 2);
    assert_eq!(server.notices("source_loss"), [Value::Null; 0]);
}

#[test]
fn mqtt_5_carries_a_cloudevent_in_its_properties() {
    let broker = Broker::mosquitto();
    let server = server(&format!("{}version = 5\n", broker.config("b")), &[]);
    server.put("/api/v1/sources/in", json!({"broker": "b", "topic": "in"}));
    until(&server, "in", "status", "up");
    let mut publish = Command::new("mosquitto_pub");
    publish.args(format!("-h 127.0.0.1 -p {} -V 5 -q 1 -t in -m {{\"heat\":7}}", broker.port).split(' '));
    for attribute in ["specversion 1.0", "id 1", "source lab", "type heat", "time 2026-01-01T00:00:00Z"] {
        publish.args(["-D", "publish", "user-property"]).args(attribute.split(' '));
    }
    assert!(publish.status().expect("mosquitto_pub is installed").success());
    assert_eq!(
        readings(&server, "lab", 1),
        json!([{"service": "lab", "time": "2026-01-01T00:00:00Z", "values": {"heat": 7}}])
    );
}

#[test]
fn webhooks_and_polling_trust_a_private_authority_only_if_told_to() {
    let authority = Authority::new();
    let receiver = Receiver::with_tls(200, authority.server_config());
    receiver.reply("/now", 200, &[], r#"{"service": "lab", "time": 1767225600, "heat": 21}"#);
    let start = |config: &str| {
        let server = server(&authority.fill(config), &[&receiver]);
        let url = |path| format!("https://{}/{path}", receiver.host);
        subscribe(&server, "out", &json!({"stream": "services/lab", "url": url("hook")}));
        server.put("/api/v1/sources/in", json!({"url": url("now"), "every": "1h"}));
        server
    };
    let wary = start("");
    assert!(until(&wary, "in", "status", "down")["detail"].as_str().unwrap().contains("UnknownIssuer"));
    send(&wary, "lab", 0, 20);
    status(&wary, "out", |status| status["status"] == "failing");
    assert!(receiver.calls().is_empty());
    let _trusting = start("[outbound]\nca = '@/ca.pem'");
    assert_eq!(receiver.answered(200, 2)[1].json()["values"]["heat"], 21);
}

#[test]
fn a_broker_section_that_cannot_work_stops_the_server_with_its_reason() {
    let authority = Authority::new();
    for (scheme, keys, told) in [
        ("mqtt", "ca = '@/ca.pem'", "need TLS"),
        ("mqtts", "ca = '@/gone.pem'", "gone.pem cannot be opened"),
        ("mqtts", "ca = '@/ca.key'", "holds no certificate"),
        ("mqtts", "certificate = '@/client.pem'", "go together"),
        ("mqtts", "certificate = '@/client.pem'\nkey = '@/server.key'", "its own key"),
        ("mqtt", "version = 4", "not a supported MQTT version"),
        ("mqtt", "client_id = 'a-{host}'", "not a valid client id"),
        ("mqtt", "credentials = '@/ca.pem'", "is for NATS"),
        ("nats", "client_id = 'a'", "are for MQTT"),
        ("nats", "credentials = '@/ca.pem'", ".creds file"),
    ] {
        let config = authority.fill(&format!("[brokers.b]\nurl = '{scheme}://127.0.0.1:1'\n{keys}"));
        let output = run(folder(&[("c.toml", &config)]).path(), "serve --listen 127.0.0.1:0 --config c.toml");
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(told), "{keys}: {said}");
    }
}
