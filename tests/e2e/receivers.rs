//! Messages for people. Alertmanager and the mail server are real. The others are checked by their documented rules.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::brokers::free_port;
use crate::nats_cluster::installed;
use crate::outputs::{put, status, subscribe};
use crate::plant::{KEY, acknowledge, alarms, column, heat, server};
use crate::program::{Process, Server, eventually, folder, python};
use crate::receiver::{Call, Receiver};
use crate::town::{JSON, TEXT};

/// It would be a mention, a link, markup, a JSON member or a mail header if it were not kept as text.
const HOSTILE: &str = "<!channel> [a](b) & \"x\": 1,\r\nBcc: other@example.org";

fn raise_with_hostile_text(server: &Server) {
    server.put("/api/v1/services/door", json!({"observes": ["note"]}));
    let request = r#"detect noted: note@door != "" as note clear after 3660d summary "Door: {{ note }}""#;
    server.post("/api/v1/requests", TEXT, request);
    server.post("/api/v1/events", JSON, &json!({"service": "door", "note": HOSTILE}).to_string());
}

fn subscribed(format: &str, rooms: usize, receiver: &Receiver) -> Server {
    let server = server(rooms, &[&receiver.host], "");
    let mut subscription =
        json!({"stream": "alarms/*", "format": format, "url": receiver.url(), "group_wait": "300ms"});
    if format == "pagerduty" {
        subscription["routing_key"] = json!({"secret": "key"});
    }
    subscribe(&server, "out", &subscription);
    server
}

/// Slack needs `text`, cuts it at 40,000 characters, and takes `<`, `>` and `&` as markup.
fn slack_text(call: &Call) -> String {
    assert_eq!(call.headers["content-type"], JSON);
    let text = call.json()["text"].as_str().unwrap().to_owned();
    let bare = ["&amp;", "&lt;", "&gt;"].iter().fold(text.clone(), |text, entity| text.replace(entity, ""));
    assert!(text.len() < 40_000 && !bare.contains(['<', '>', '&']), "{text}");
    text
}

#[test]
fn slack_is_told_what_where_since_when_and_why() {
    let receiver = Receiver::answering(200);
    let server = subscribed("slack", 1, &receiver);
    heat(&server, [0], 0, 9);
    let id = alarms(&server, "", 1)[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(
        slack_text(&receiver.answered(200, 1)[0]),
        format!(
            "[CRITICAL] r0 is at 9 °C\nthaw at r0, since 2026-01-01T00:00:00Z\n\
             Evidence: heat@r0 = 9 °C, from r0 at 2026-01-01T00:00:00Z\nhttps://plant.example/#/alarms?alarm={id}"
        )
    );
    raise_with_hostile_text(&server);
    assert!(
        slack_text(&receiver.answered(200, 2)[1]).starts_with("[MAJOR] Door: &lt;!channel&gt; [a](b) &amp;")
    );
}

#[test]
fn a_mass_failure_is_one_message() {
    let receiver = Receiver::answering(200);
    let server = subscribed("slack", 300, &receiver);
    heat(&server, 0..300, 0, 9);
    let text = slack_text(&receiver.answered(200, 1)[0]);
    assert!(text.starts_with("[CRITICAL] Alarms: 300 raised\n") && text.contains("and 286 more"), "{text}");
    heat(&server, 0..300, 1, -9);
    assert!(slack_text(&receiver.answered(200, 2)[1]).starts_with("[CLEARED] Alarms: 300 cleared\n"));
}

#[test]
fn teams_gets_a_card_in_which_no_text_is_markdown() {
    let receiver = Receiver::answering(202);
    let server = subscribed("teams", 1, &receiver);
    raise_with_hostile_text(&server);
    let call = &receiver.answered(202, 1)[0];
    let (message, card) = (call.json(), call.json()["attachments"][0]["content"].take());
    assert!(call.body.len() < 28_000);
    assert_eq!(
        [
            &message["type"],
            &message["attachments"][0]["contentType"],
            &card["type"],
            &card["actions"][0]["type"]
        ],
        ["message", "application/vnd.microsoft.card.adaptive", "AdaptiveCard", "Action.OpenUrl"]
    );
    let runs: Vec<_> =
        card["body"].as_array().unwrap().iter().map(|block| block["inlines"][0].clone()).collect();
    assert!(runs.iter().all(|run| run["type"] == "TextRun"), "{card}");
    assert!(runs[0]["text"].as_str().unwrap().starts_with("[MAJOR] Door: <!channel> [a](b)"), "{card}");
}

/// The action and the key of an event that keeps the rules of the Events API v2.
fn pagerduty_event(call: &Call) -> (String, String) {
    let (event, text) = (call.json(), |value: &Value| value.as_str().unwrap().to_owned());
    let (action, key, payload) = (text(&event["event_action"]), text(&event["dedup_key"]), &event["payload"]);
    assert!(event["routing_key"] == KEY && key.len() <= 255 && call.body.len() < 512_000, "{event}");
    if action == "trigger" {
        assert!(
            (1..=1024).contains(&text(&payload["summary"]).len()) && !text(&payload["source"]).is_empty()
        );
        assert!(["critical", "error", "warning", "info"].contains(&&*text(&payload["severity"])), "{event}");
    }
    (action, key)
}

#[test]
fn pagerduty_follows_an_alarm_from_trigger_to_resolve() {
    let receiver = Receiver::answering(202);
    let server = subscribed("pagerduty", 1, &receiver);
    heat(&server, [0], 0, 9);
    receiver.answered(202, 1);
    let raised = alarms(&server, "", 1);
    acknowledge(&server, &raised);
    receiver.answered(202, 2);
    heat(&server, [0], 1, -9);
    let events: Vec<_> = receiver.answered(202, 3).iter().map(pagerduty_event).collect();
    let id = raised[0]["id"].as_str().unwrap();
    assert_eq!(
        events,
        ["trigger", "acknowledge", "resolve"].map(|action| (action.to_owned(), id.to_owned()))
    );
    assert!(!server.get("/api/v1/subscriptions/out").to_string().contains(KEY));
}

#[test]
fn a_flood_is_one_incident_that_lasts_until_its_last_alarm_clears_also_across_a_restart() {
    let receiver = Receiver::answering(202);
    let mut server = subscribed("pagerduty", 50, &receiver);
    heat(&server, 0..50, 0, 9);
    let (_, key) = pagerduty_event(&receiver.answered(202, 1)[0]);
    heat(&server, 1..50, 1, -9);
    status(&server, "out", |live| live["cursor"] == "99");
    server.terminate();
    server.exit_status();
    server.restart();
    assert_eq!(receiver.calls().len(), 1);
    heat(&server, [0], 1, -9);
    assert_eq!(pagerduty_event(&receiver.answered(202, 2)[1]), ("resolve".to_owned(), key));
}

#[test]
fn alertmanager_holds_an_alert_while_the_alarm_lasts() {
    let (address, home) = (
        format!("127.0.0.1:{}", free_port()),
        folder(&[("am.yml", "route: {receiver: none}\nreceivers: [{name: none}]")]),
    );
    // Debian has its own name for it.
    let debian = std::path::Path::new("/usr/bin/prometheus-alertmanager");
    let mut command = Command::new(if debian.exists() { debian.into() } else { installed("alertmanager") });
    command.args([
        "--config.file=am.yml",
        "--storage.path=.",
        "--cluster.listen-address=",
        "--web.listen-address",
        &address,
    ]);
    let _alertmanager = Process(command.current_dir(&home).stderr(Stdio::null()).spawn().unwrap());
    let client = Client::builder().no_proxy().build().unwrap();
    let active = |count| {
        eventually("alerts", || {
            let alerts: Vec<Value> =
                client.get(format!("http://{address}/api/v2/alerts")).send().ok()?.json().ok()?;
            (alerts.len() == count).then_some(alerts)
        })
    };
    active(0);
    let server = server(2, &[&address], "");
    subscribe(
        &server,
        "am",
        &json!({"stream": "alarms/*", "format": "alertmanager", "url": format!("http://{address}")}),
    );
    heat(&server, 0..2, 0, 9);
    active(2);
    heat(&server, [0], 1, -9);
    let alert = &active(1)[0];
    let id = &alarms(&server, "state=raised", 1)[0]["id"];
    assert_eq!(
        alert["labels"],
        json!({"alertname": "thaw", "key": "r1", "severity": "critical", "alarm": id})
    );
    assert_eq!(
        [&alert["annotations"]["summary"], &alert["startsAt"]],
        ["r1 is at 9 °C", "2026-01-01T00:00:00.000Z"]
    );
}

#[test]
fn mail_adds_no_header_from_text_and_a_bad_address_holds_up_no_other() {
    let port = free_port();
    let mut command = python("mail_server.py");
    let mut mail =
        Process(command.arg(port.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(mail.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    let login = "from = \"plant@example.org\"\nusername = \"plant\"\npassword = { file = \"password\" }";
    let server = server(1, &[], &format!("[smtp.office]\nurl = \"smtp://127.0.0.1:{port}\"\n{login}"));
    let to = json!(["shift@example.org", "lead@example.org"]);
    subscribe(
        &server,
        "mail",
        &json!({"stream": "alarms/*", "format": "email", "to": to, "group_wait": "0s"}),
    );
    raise_with_hostile_text(&server);
    status(&server, "mail", |live| live["cursor"] == "1");
    let message: Value = serde_json::from_str(&lines.next().unwrap()).unwrap();
    assert_eq!([&message["to"], &message["headers"]["Bcc"]], [&to, &Value::Null]);
    assert!(
        message["headers"]["Subject"].as_str().unwrap().starts_with("[MAJOR] Door: <!channel>"),
        "{message}"
    );
    assert!(message["body"].as_str().unwrap().contains("https://plant.example/#/alarms?alarm="), "{message}");

    let to = json!(["gone@example.org", "shift@example.org"]);
    subscribe(
        &server,
        "mail",
        &json!({"stream": "alarms/*", "format": "email", "to": to, "group_wait": "0s"}),
    );
    heat(&server, [0], 0, 9);
    status(&server, "mail", |live| live["refused"] == 1 && live["backlog"] == 0);
    assert_eq!(
        serde_json::from_str::<Value>(&lines.next().unwrap()).unwrap()["to"],
        json!(["shift@example.org"])
    );
    assert!(server.get("/api/v1/subscriptions/mail/refused").to_string().contains("for gone@example.org"));
}

#[test]
fn a_body_template_keeps_text_as_text_and_headers_carry_secrets() {
    let receiver = Receiver::answering(200);
    let server = server(1, &[&receiver.host], "");
    let headers = json!({"Authorization": {"secret": "key", "prefix": "Bearer "}, "X-Site": "north"});
    let template = r#"{"say": "{{ values.note }}", "level": "{{ severity }}"}"#;
    subscribe(
        &server,
        "own",
        &json!({"stream": "alarms/*", "url": receiver.url(), "headers": headers, "template": template}),
    );
    raise_with_hostile_text(&server);
    let call = &receiver.answered(200, 1)[0];
    assert_eq!(call.json(), json!({"say": HOSTILE, "level": "major"}));
    assert_eq!(
        [&call.headers["authorization"], &call.headers["x-site"]],
        [&format!("Bearer {KEY}"), "north"]
    );
    let shown = ["subscriptions", "site"].map(|path| server.get(&format!("/api/v1/{path}")).to_string());
    assert!(!shown.concat().contains(KEY) && !server.log().contains(KEY));
}

#[test]
fn a_subscription_takes_only_its_severities() {
    let receiver = Receiver::answering(200);
    let server = server(1, &[&receiver.host], "");
    subscribe(
        &server,
        "worst",
        &json!({"stream": "alarms/*", "severity": "critical", "url": receiver.url(), "concurrency": 1}),
    );
    raise_with_hostile_text(&server);
    alarms(&server, "severity=major&request=noted", 1);
    heat(&server, [0], 0, 9);
    assert_eq!(column(&[receiver.answered(200, 1)[0].json()], "request"), json!(["thaw"]));
}

#[test]
fn a_subscription_that_cannot_work_is_refused_with_the_cause() {
    let receiver = Receiver::answering(200);
    let server = server(1, &[&receiver.host], "");
    for (part, told) in [
        (json!({"format": "pagerduty"}), "routing_key"),
        (json!({"severity": "bad"}), "not a severity"),
        (json!({"headers": {"X-Key": {"secret": "none"}}}), "[secrets.none]"),
        (json!({"headers": {"X-Key": "a\r\nb: c"}}), "X-Key"),
        (json!({"template": "{{ key"}), "template"),
        (json!({"format": "email", "url": null, "to": "a@example.org"}), "[smtp.NAME]"),
    ] {
        let mut subscription = json!({"stream": "alarms/*", "url": receiver.url()});
        subscription.as_object_mut().unwrap().extend(part.as_object().unwrap().clone());
        let (status, reply) = put(&server, "bad", &subscription);
        assert!((400..500).contains(&status) && reply.to_string().contains(told), "{part}: {reply}");
    }
}

#[test]
fn a_shared_incident_is_acknowledged_with_its_last_alarm_and_a_test_resolves_itself() {
    let receiver = Receiver::answering(202);
    let server = subscribed("pagerduty", 8, &receiver);
    let actions = || Vec::from_iter(receiver.calls().iter().map(|call| pagerduty_event(call).0));
    heat(&server, 0..8, 0, 9);
    receiver.answered(202, 1);
    let raised = alarms(&server, "", 8);
    acknowledge(&server, &raised[1..]);
    status(&server, "out", |live| live["cursor"] == "15");
    assert_eq!(actions(), ["trigger"]);
    acknowledge(&server, &raised[..1]);
    status(&server, "out", |live| live["cursor"] == "16");
    server.post("/api/v1/subscriptions/out/test", JSON, "");
    assert_eq!(actions(), ["trigger", "acknowledge", "trigger", "resolve"]);
}

#[test]
fn a_refused_alarm_that_has_cleared_is_not_sent_again_as_raised() {
    let receiver = Receiver::answering(400);
    let server = subscribed("slack", 1, &receiver);
    heat(&server, [0], 0, 9);
    status(&server, "out", |live| live["refused"] == 1);
    receiver.answer(200);
    heat(&server, [0], 1, -9);
    receiver.answered(200, 1);
    server.post("/api/v1/subscriptions/out/refused/retry", JSON, "");
    assert!(slack_text(&receiver.answered(200, 2)[1]).starts_with("[CLEARED]"));
}
