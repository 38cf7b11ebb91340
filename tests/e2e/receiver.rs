//! An HTTP server on loopback, whose answers the test chooses: a webhook's receiver, or an address to poll.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::program::eventually;

/// In place of a status: take the call, and never answer.
pub const SILENCE: u16 = 0;

#[derive(Clone)]
pub struct Call {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub answer: u16,
    pub time: Instant,
}

#[derive(Clone)]
pub struct Receiver {
    pub host: String,
    answer: Arc<AtomicU16>,
    /// How long it takes over an answer, in milliseconds.
    delay: Arc<AtomicU64>,
    /// A call whose body has this text gets 500.
    refused: Arc<Mutex<Option<String>>>,
    /// By path. They count before `answer`.
    replies: Arc<Mutex<BTreeMap<String, Reply>>>,
    calls: Arc<Mutex<Vec<Call>>>,
}

/// A status, lines of headers, and a body.
type Reply = (u16, String, Vec<u8>);

impl Call {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Receiver {
    pub fn answering(status: u16) -> Self {
        Self::start(status, None)
    }

    pub fn with_tls(status: u16, tls: ServerConfig) -> Self {
        Self::start(status, Some(Arc::new(tls)))
    }

    fn start(status: u16, tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let (delay, refused, replies, calls) = Default::default();
        let receiver = Self { host, answer: Arc::new(status.into()), delay, refused, replies, calls };
        let shared = receiver.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let (receiver, tls) = (shared.clone(), tls.clone());
                std::thread::spawn(move || match tls {
                    Some(tls) => {
                        receiver.serve_all(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream))
                    }
                    None => receiver.serve_all(stream),
                });
            }
        });
        receiver
    }

    fn serve_all(&self, stream: impl Read + Write) {
        let mut stream = BufReader::new(stream);
        while self.serve(&mut stream).is_some() {}
    }

    fn serve(&self, stream: &mut BufReader<impl Read + Write>) -> Option<()> {
        let mut lines = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let path = lines.next()?.split(' ').nth(1)?.to_owned();
        let header =
            |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body).ok()?;
        let usual = || (self.answer.load(Ordering::SeqCst), "location: /moved\r\n".to_owned(), Vec::new());
        let (answer, head, content) = self.replies.lock().unwrap().get(&path).cloned().unwrap_or_else(usual);
        let body = String::from_utf8(body).unwrap();
        let is_refused = self.refused.lock().unwrap().as_ref().is_some_and(|text| body.contains(text));
        let answer = if is_refused { 500 } else { answer };
        self.calls.lock().unwrap().push(Call { path, headers, body, answer, time: Instant::now() });
        std::thread::sleep(Duration::from_millis(self.delay.load(Ordering::SeqCst)));
        let reply = format!("HTTP/1.1 {answer} X\r\n{head}content-length: {}\r\n\r\n", content.len());
        let reply = [reply.into_bytes(), content].concat();
        if answer == SILENCE { Some(()) } else { stream.get_mut().write_all(&reply).ok() }
    }

    pub fn url(&self) -> String {
        format!("http://{}/hook", self.host)
    }

    pub fn answer(&self, status: u16) {
        self.answer.store(status, Ordering::SeqCst);
    }

    pub fn delay(&self, milliseconds: u64) {
        self.delay.store(milliseconds, Ordering::SeqCst);
    }

    pub fn refuse(&self, text: Option<&str>) {
        *self.refused.lock().unwrap() = text.map(str::to_owned);
    }

    /// From now on, answers calls to one path in this way.
    pub fn reply(&self, path: &str, status: u16, headers: &[&str], body: impl Into<Vec<u8>>) {
        let head = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
        self.replies.lock().unwrap().insert(path.to_owned(), (status, head, body.into()));
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    /// Waits until at least this many calls have had this answer.
    pub fn answered(&self, status: u16, count: usize) -> Vec<Call> {
        eventually("a webhook", || {
            let calls: Vec<_> = self.calls().into_iter().filter(|call| call.answer == status).collect();
            (calls.len() >= count).then_some(calls)
        })
    }
}
