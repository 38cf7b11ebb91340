//! A webhook's receiver on loopback, whose answers the test chooses.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::program::eventually;

/// In place of a status: take the call, and never answer.
pub const SILENCE: u16 = 0;

#[derive(Clone)]
pub struct Call {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub answer: u16,
}

#[derive(Clone)]
pub struct Receiver {
    pub host: String,
    answer: Arc<AtomicU16>,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Call {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Receiver {
    pub fn answering(status: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let receiver = Self { host, answer: Arc::new(status.into()), calls: Arc::default() };
        let shared = receiver.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let (receiver, mut stream) = (shared.clone(), BufReader::new(stream));
                std::thread::spawn(move || while receiver.serve(&mut stream).is_some() {});
            }
        });
        receiver
    }

    fn serve(&self, stream: &mut BufReader<TcpStream>) -> Option<()> {
        let mut lines = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let path = lines.next()?.split(' ').nth(1)?.to_owned();
        let header =
            |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body).ok()?;
        let answer = self.answer.load(Ordering::SeqCst);
        self.calls.lock().unwrap().push(Call {
            path,
            headers,
            body: String::from_utf8(body).unwrap(),
            answer,
        });
        let reply = format!("HTTP/1.1 {answer} X\r\nlocation: /moved\r\ncontent-length: 0\r\n\r\n");
        if answer == SILENCE { Some(()) } else { stream.get_mut().write_all(reply.as_bytes()).ok() }
    }

    pub fn url(&self) -> String {
        format!("http://{}/hook", self.host)
    }

    pub fn answer(&self, status: u16) {
        self.answer.store(status, Ordering::SeqCst);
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
