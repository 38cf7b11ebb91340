//! A real mosquitto or nats-server on loopback, and just enough of each protocol to talk to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tempfile::TempDir;

use crate::nats_cluster::installed;
use crate::program::{Process, eventually, folder};

/// Below the ports that the system hands out, so that none is taken while its broker is stopped.
const PORTS: std::ops::Range<u32> = 20_000..30_000;

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Mqtt,
    Nats,
}

/// It keeps nothing across a restart: no sessions and no retained messages.
pub struct Broker {
    protocol: Protocol,
    pub port: u16,
    folder: TempDir,
    process: Option<Process>,
}

pub struct Client {
    protocol: Protocol,
    stream: BufReader<TcpStream>,
}

impl Broker {
    pub fn mosquitto() -> Self {
        Self::mosquitto_with("max_queued_messages 0")
    }

    /// With its defaults, and these lines of settings. They may add listeners beside the plain one.
    pub fn mosquitto_with(settings: &str) -> Self {
        Self::new(Protocol::Mqtt, settings)
    }

    pub fn nats() -> Self {
        Self::new(Protocol::Nats, "")
    }

    fn new(protocol: Protocol, settings: &str) -> Self {
        let port = free_port();
        // Started by root, it would change to a user who cannot read the test's files.
        let settings = format!("user root\nlistener {port} 127.0.0.1\nallow_anonymous true\n{settings}\n");
        let mut broker =
            Self { protocol, port, folder: folder(&[("mosquitto.conf", &settings)]), process: None };
        broker.start();
        broker
    }

    /// The section of a server's configuration that names it.
    pub fn config(&self, name: &str) -> String {
        let scheme = if self.protocol == Protocol::Mqtt { "mqtt" } else { "nats" };
        format!("[brokers.{name}]\nurl = \"{scheme}://127.0.0.1:{}\"\n", self.port)
    }

    /// As `kill -9` does.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// On the same port as before.
    pub fn start(&mut self) {
        self.stop();
        let port = self.port.to_string();
        let (name, arguments) = match self.protocol {
            Protocol::Mqtt => ("mosquitto", vec!["-c", "mosquitto.conf"]),
            Protocol::Nats => ("nats-server", vec!["-a", "127.0.0.1", "-p", &port, "-js", "-sd", "."]),
        };
        let mut command = Command::new(installed(name));
        command.args(arguments).current_dir(self.folder.path()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut process = Process(command.spawn().unwrap());
        eventually(name, || {
            assert!(process.0.try_wait().unwrap().is_none(), "{name} has ended");
            TcpStream::connect(("127.0.0.1", self.port)).ok()
        });
        self.process = Some(process);
    }

    pub fn client(&self) -> Client {
        self.client_as("")
    }

    /// With an id, an MQTT client takes over that id's session, and the broker ends its other connection.
    pub fn client_as(&self, id: &str) -> Client {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.set_nodelay(true).unwrap();
        let mut client = Client { protocol: self.protocol, stream: BufReader::new(stream) };
        match self.protocol {
            Protocol::Mqtt => {
                // Version 3.1.1, no keep-alive, and with no id a clean session.
                let is_clean = u8::from(id.is_empty());
                client.send_packet(0x10, &[&text("MQTT"), &[4, is_clean << 1, 0, 0], &text(id)]);
                assert_eq!(client.packet(), (0x20, vec![1 - is_clean, 0]));
            }
            Protocol::Nats => client.send_and_ping(b"CONNECT {\"verbose\":false,\"headers\":true}\r\n"),
        }
        client
    }
}

pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let next = || std::process::id().wrapping_mul(64).wrapping_add(TRIED.fetch_add(1, Ordering::Relaxed));
    let mut ports = std::iter::repeat_with(|| (PORTS.start + next() % PORTS.len() as u32) as u16);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

impl Client {
    /// Returns once the broker has the message.
    pub fn publish(&mut self, topic: &str, payload: &str) {
        match self.protocol {
            Protocol::Mqtt => self.publish_as(0x32, topic, payload),
            Protocol::Nats => {
                self.send_and_ping(format!("PUB {topic} {}\r\n{payload}\r\n", payload.len()).as_bytes())
            }
        }
    }

    /// MQTT only.
    pub fn publish_retained(&mut self, topic: &str, payload: &str) {
        self.publish_as(0x33, topic, payload);
    }

    /// MQTT only. Returns once the broker has them all.
    pub fn publish_at_qos_0(&mut self, topic: &str, payloads: impl Iterator<Item = String>) {
        payloads.for_each(|payload| self.send_packet(0x30, &[&text(topic), payload.as_bytes()]));
        self.send_packet(0xC0, &[]);
        assert_eq!(self.packet().0, 0xD0);
    }

    fn publish_as(&mut self, kind: u8, topic: &str, payload: &str) {
        self.send_packet(kind, &[&text(topic), &[0, 1], payload.as_bytes()]);
        assert_eq!(self.packet().0, 0x40);
    }

    /// Returns once the broker has the subscription.
    pub fn subscribe(mut self, filter: &str) -> Self {
        match self.protocol {
            Protocol::Mqtt => {
                self.send_packet(0x82, &[&[0, 1], &text(filter), &[0]]);
                assert_eq!(self.packet().0, 0x90);
            }
            Protocol::Nats => self.send_and_ping(format!("SUB {filter} 1\r\n").as_bytes()),
        }
        self
    }

    /// NATS only.
    pub fn request(self, subject: &str, payload: &str) -> String {
        let mut client = self.subscribe("answer");
        write!(client.stream.get_mut(), "PUB {subject} answer {}\r\n{payload}\r\n", payload.len()).unwrap();
        client.receive().1
    }

    /// Waits for a message, and gives its topic and payload.
    pub fn receive(&mut self) -> (String, String) {
        let string = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if self.protocol == Protocol::Mqtt {
            let (_, body) = self.packet();
            let (topic, payload) = body[2..].split_at(usize::from(u16::from_be_bytes([body[0], body[1]])));
            return (string(topic), string(payload));
        }
        loop {
            let line = self.line();
            let size = |word: &str| word.parse::<usize>().unwrap();
            let (topic, head, all) = match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["MSG", topic, .., all] => (topic, 0, size(all)),
                ["HMSG", topic, .., head, all] => (topic, size(head), size(all)),
                _ => {
                    self.stream.get_mut().write_all(b"PONG\r\n").unwrap();
                    continue;
                }
            };
            return (topic.to_owned(), string(&self.bytes(all + 2)[head..all]));
        }
    }

    fn send_packet(&mut self, kind: u8, parts: &[&[u8]]) {
        let body = parts.concat();
        let (mut packet, mut length) = (vec![kind], body.len());
        while length > 0x7F {
            packet.push(length as u8 | 0x80);
            length >>= 7;
        }
        packet.push(length as u8);
        packet.extend(body);
        self.stream.get_mut().write_all(&packet).unwrap();
    }

    fn packet(&mut self) -> (u8, Vec<u8>) {
        let (kind, mut length) = (self.bytes(1)[0], 0);
        for shift in [0, 7, 14, 21] {
            let byte = self.bytes(1)[0];
            length |= usize::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                break;
            }
        }
        (kind, self.bytes(length))
    }

    fn send_and_ping(&mut self, command: &[u8]) {
        self.stream.get_mut().write_all(&[command, b"PING\r\n"].concat()).unwrap();
        while self.line() != "PONG\r\n" {}
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.stream.read_line(&mut line).unwrap() > 0, "the broker has closed the connection");
        line
    }

    fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.stream.read_exact(&mut bytes).unwrap();
        bytes
    }
}
