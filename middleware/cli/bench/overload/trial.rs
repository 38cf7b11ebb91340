//! One run: this very program as a server on a loopback port, and senders that flood it.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use reqwest::StatusCode;
use reqwest::blocking::{Client, Response};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::plant::{MACHINES, Matches, Plant};

const SENDERS: usize = 4;
const BATCH_EVERY: Duration = Duration::from_millis(50);

pub struct Server {
    pub url: String,
    process: Child,
    client: Client,
    _folder: TempDir,
}

pub struct Outcome {
    /// The share of the expected matches that were received.
    pub kept: f64,
    /// How many received matches were unexpected or duplicates.
    pub wrong: usize,
    pub matches: usize,
    /// How long the flood took to send, and until nothing was deferred any more.
    pub sent_in: Duration,
    pub done_in: Duration,
    /// As `/api/v1/load` gave it at the end.
    pub load: Value,
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

impl Server {
    pub fn start(capacity: Option<usize>) -> io::Result<Self> {
        let (folder, mut command) = (tempfile::tempdir()?, Command::new(std::env::current_exe()?));
        let ours = std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("EVENTLOOM_"));
        ours.for_each(|(name, _)| _ = command.env_remove(name));
        command.args(["serve", "--listen", "127.0.0.1:0", "--allow-host", "127.0.0.1"]);
        command.envs(capacity.map(|capacity| ("EVENTLOOM_OVERLOAD_CAPACITY", capacity.to_string())));
        let client = Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(600));
        let client = client.build().map_err(io::Error::other)?;
        let process = command.current_dir(folder.path()).stderr(Stdio::piped()).spawn()?;
        let mut server = Self { url: String::new(), process, client, _folder: folder };
        let log = server.process.stderr.take().expect("it is piped");
        let mut lines = BufReader::new(log).lines().map_while(Result::ok);
        let address = |line: String| Some(line.split_once("listening on ")?.1.trim().to_owned());
        server.url = lines.find_map(address).ok_or_else(|| io::Error::other("the server does not start"))?;
        std::thread::spawn(move || lines.for_each(drop));
        Ok(server)
    }

    /// With the plant's services, and these requests.
    pub fn running(capacity: Option<usize>, requests: String) -> io::Result<Self> {
        let server = Self::start(capacity)?;
        server.post("services", Plant::services())?;
        server.post("requests", requests)?;
        Ok(server)
    }

    /// Another server, which takes this one's instances.
    pub fn start_peer(&self) -> io::Result<Self> {
        let peer = Self::start(None)?;
        let body = json!({"url": peer.url, "import": [], "forward": true});
        let response = self.client.put(format!("{}/api/v1/peers/spare", self.url)).json(&body).send();
        accepted(response.map_err(io::Error::other)?).map(|_| peer)
    }

    /// Posts a body. Returns false if the server answers 429.
    pub fn post(&self, route: &str, body: String) -> io::Result<bool> {
        let response = self.client.post(format!("{}/api/v1/{route}", self.url)).body(body).send();
        match response.map_err(io::Error::other)? {
            response if response.status() == StatusCode::TOO_MANY_REQUESTS => Ok(false),
            response => accepted(response)?.bytes().map(|_| true).map_err(io::Error::other),
        }
    }

    pub fn get(&self, route: &str) -> io::Result<Value> {
        self.open(route, "application/json")?.json().map_err(io::Error::other)
    }

    pub fn open(&self, route: &str, accept: &str) -> io::Result<Response> {
        let call = self.client.get(format!("{}/api/v1/{route}", self.url)).header("accept", accept);
        accepted(call.send().map_err(io::Error::other)?)
    }

    /// In MiB, where the system tells.
    pub fn peak_memory(&self) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).ok()?;
        let kibibytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
        Some(kibibytes.parse::<f64>().ok()? / 1_024.0)
    }

    /// Sends all the plant's readings evenly over a time. Like a sensor, a sender gives up what is refused.
    pub fn flood(&self, plant: &Plant, time: Duration, right: &Matches) -> io::Result<Outcome> {
        let (began, batches) = (Instant::now(), time.div_duration_f64(BATCH_EVERY) as usize);
        let send = |sender: usize| -> io::Result<()> {
            let machines = sender * MACHINES / SENDERS..(sender + 1) * MACHINES / SENDERS;
            for batch in 0..batches {
                let due = began + BATCH_EVERY.mul_f64(batch as f64 + sender as f64 / SENDERS as f64);
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                let numbers = batch * plant.length() / batches..(batch + 1) * plant.length() / batches;
                self.post("events", plant.csv(machines.clone(), numbers))?;
            }
            Ok(())
        };
        side_by_side(0..SENDERS, send)?;
        let sent_in = began.elapsed();
        while self.get("load?limit=0")?["total"]["backlog"] != 0 {
            std::thread::sleep(BATCH_EVERY * 4);
        }
        let (done_in, found) = (began.elapsed(), self.matches()?);
        let kept = found.iter().cloned().collect::<Matches>().intersection(right).count();
        let (wrong, load) = (found.len() - kept, self.get("load")?);
        Ok(Outcome {
            kept: kept as f64 / right.len() as f64,
            wrong,
            matches: right.len(),
            sent_in,
            done_in,
            load,
        })
    }

    /// Collects matches until none has arrived for a second.
    fn matches(&self) -> io::Result<Vec<(String, String)>> {
        let (mut found, mut cursor, mut last) = (Vec::new(), "0".to_owned(), Instant::now());
        while last.elapsed() < Duration::from_secs(1) {
            let page = self.get(&format!("requests/flooded/matches?limit=10000&after={cursor}"))?;
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            match page["matches"].as_array().filter(|matches| !matches.is_empty()) {
                Some(matches) => {
                    found.extend(matches.iter().map(|one| (text(&one["key"]), text(&one["end"]))));
                    last = Instant::now();
                }
                None => std::thread::sleep(BATCH_EVERY * 4),
            }
            cursor = text(&page["next"]);
        }
        Ok(found)
    }
}

impl Outcome {
    /// The share of the plant's readings that went this way, in percent.
    pub fn share(&self, fate: &str) -> f64 {
        let events = |fate| {
            let mut requests = self.load["requests"].as_array().into_iter().flatten();
            requests.find(|one| one["name"] == "flooded").and_then(|one| one["load"]["events"][fate].as_f64())
        };
        100.0 * events(fate).unwrap_or(0.0) / events("received").unwrap_or(1.0)
    }
}

fn accepted(response: Response) -> io::Result<Response> {
    if response.status().is_success() {
        Ok(response)
    } else {
        Err(io::Error::other(format!("the server refuses: {}", response.text().unwrap_or_default())))
    }
}

/// Each on a thread of its own.
pub fn side_by_side<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> io::Result<T> + Sync,
) -> io::Result<Vec<T>> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no thread panics")).collect()
    })
}
