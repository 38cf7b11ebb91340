//! A service's quality stream, served by a mock on loopback.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::program::{Server, eventually};
use crate::town::{JSON, TEXT};

fn mock() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

fn describe(server: &Server, address: &str, id: &str, feature: &str, accuracy: f64) {
    let service = json!({"id": id, "feature": feature, "observes": "speed", "qos": {"accuracy": accuracy},
        "quality_stream": format!("http://{address}/{id}")});
    server.post("/api/v1/services", JSON, &service.to_string());
}

/// The path that was asked for, and the feed.
fn subscriber(listener: &TcpListener) -> (String, TcpStream) {
    let (head, stream) = accept(listener);
    (head[0].split(' ').nth(1).unwrap().to_owned(), stream)
}

/// The lines of the call's head, and the feed.
fn accept(listener: &TcpListener) -> (Vec<String>, TcpStream) {
    let (mut stream, _) = eventually("a subscriber", || listener.accept().ok());
    stream.set_nonblocking(false).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let head: Vec<_> =
        BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n").unwrap();
    (head, stream)
}

#[test]
fn a_stream_that_breaks_is_resumed_after_its_last_whole_event() {
    let (listener, address) = mock();
    let server = Server::start(&["--allow-host", &address]);
    describe(&server, &address, "main", "quay", 0.99);
    server.post("/api/v1/requests", TEXT, "detect slow: speed@quay < 20");
    accept(&listener).1.write_all(b"id: 7\ndata: {\"accuracy\": 0.9}\n\nid: 8\ndata: {").unwrap();
    assert!(accept(&listener).0.contains(&"last-event-id: 7".to_owned()));
}

#[test]
fn only_members_and_stand_ins_are_followed_and_only_while_they_are() {
    let (listener, address) = mock();
    let server = Server::start(&["--allow-host", &address]);
    describe(&server, &address, "idle", "bridge", 0.99);
    describe(&server, &address, "main", "quay", 0.99);
    describe(&server, &address, "spare", "quay", 0.9);
    server.post("/api/v1/requests", TEXT, "detect slow: speed@quay < 20 require accuracy >= 80%");
    let mut feeds = [subscriber(&listener), subscriber(&listener)];
    feeds.sort_by_key(|(path, _)| path.clone());
    assert_eq!([&feeds[0].0, &feeds[1].0], ["/main", "/spare"]);

    feeds[0]
        .1
        .write_all(b"data: {\"service\": \"spare\", \"accuracy\": 0.1}\n\ndata: {\"accuracy\": 0.5}\n\n")
        .unwrap();
    eventually("the stand-in", || {
        (server.get("/api/v1/requests/slow")["members"] == json!(["spare"])).then_some(())
    });
    assert_eq!(server.get("/api/v1/services/spare")["live"]["figures"]["accuracy"]["value"], 0.9);

    server.send(Method::DELETE, "/api/v1/requests/slow", TEXT, "");
    for (_, mut feed) in feeds {
        assert!(matches!(
            feed.read(&mut [0]).map_err(|error| error.kind()),
            Ok(0) | Err(ErrorKind::ConnectionReset)
        ));
    }
    assert!(listener.accept().is_err());
}

#[test]
fn a_host_that_is_not_allowed_gets_no_connection_and_the_operator_a_notice() {
    let ((listener, address), (_other, allowed)) = (mock(), mock());
    let server = Server::start(&["--allow-host", &allowed]);
    describe(&server, &address, "main", "quay", 0.99);
    server.post("/api/v1/requests", TEXT, "detect slow: speed@quay < 20");
    let remedy = format!("--allow-host {address}");
    eventually("the notice", || server.get("/api/v1/notices").to_string().contains(&remedy).then_some(()));
    assert!(listener.accept().is_err());
}

#[test]
fn each_failure_of_a_stream_is_told_and_so_is_its_return() {
    let (listener, address) = mock();
    let server = Server::start(&["--allow-host", &address]);
    describe(&server, &address, "main", "quay", 0.99);
    server.post("/api/v1/requests", TEXT, "detect slow: speed@quay < 20");
    let told = |words: &[&str]| {
        let notices = eventually("the notice", || {
            Some(server.notices("quality_stream")).filter(|notices| notices.len() >= words.len())
        });
        let says = |(notice, word): (&Value, &&str)| notice["detail"].as_str().unwrap().contains(word);
        assert!(notices.len() == words.len() && notices.iter().zip(words).all(says), "{notices:?}");
    };
    // The server hangs up on it, perhaps before it is all written.
    let overflow = |feed: &mut TcpStream| _ = feed.write_all(&vec![b'x'; (1 << 20) + 1]);

    let (_, mut first) = subscriber(&listener);
    overflow(&mut first);
    told(&["fails"]);
    let (_, mut second) = subscriber(&listener);
    second.write_all(b"data: {\"accuracy\": 0.95}\n\n").unwrap();
    told(&["fails", "works again"]);
    overflow(&mut second);
    told(&["fails", "works again", "fails"]);
}
