//! Running the binary: once, or as a server on a free loopback port.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::AUTHORIZATION;
use serde_json::Value;
use tempfile::TempDir;

use crate::nats_cluster::NatsCluster;

/// How long a test waits for something that should happen at once, on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn eventloom(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_eventloom"));
    command.current_dir(folder);
    command
}

/// A temporary folder that holds these files.
pub fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, text)).unwrap();
    }
    folder
}

/// A script in `tests/clients`, with the Python that has its packages.
pub fn python(script: &str) -> Command {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let python =
        std::env::var_os("EVENTLOOM_TEST_PYTHON").map_or(root.join("target/venv/bin/python"), Into::into);
    assert!(python.exists(), "{} is missing; run tests/run, or set EVENTLOOM_TEST_PYTHON", python.display());
    let mut command = Command::new(python);
    command.arg(root.join("tests/clients").join(script)).env("no_proxy", "*");
    command
}

/// Runs a command whose arguments hold no spaces.
pub fn run(folder: &Path, arguments: &str) -> Output {
    eventloom(folder).args(arguments.split_whitespace()).output().unwrap()
}

pub fn json_lines(bytes: &[u8]) -> Vec<Value> {
    String::from_utf8_lossy(bytes).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// In Unix milliseconds.
pub fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A process that is killed when the test ends.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub struct Server {
    pub url: String,
    /// Its working directory.
    pub folder: TempDir,
    /// Its environment from the next start on.
    pub variables: Vec<(String, String)>,
    log: Arc<Mutex<String>>,
    client: Client,
    process: Option<Process>,
    arguments: Vec<String>,
}

impl Server {
    pub fn start(arguments: &[&str]) -> Self {
        Self::start_in(folder(&[]), arguments)
    }

    pub fn start_in(folder: TempDir, arguments: &[&str]) -> Self {
        let mut server = Self::stopped(folder, arguments);
        server.restart();
        server
    }

    /// A node of the cluster on these brokers. The first gateway to join is the leader.
    pub fn join(nats: &NatsCluster, name: &str, role: &str, config: &str) -> Self {
        let arguments = ["--cluster", &nats.urls(), "--role", role, "--node", name, "--config", "node.toml"];
        Self::start_in(folder(&[("node.toml", config)]), &arguments)
    }

    /// One that `restart` will start.
    pub fn stopped(folder: TempDir, arguments: &[&str]) -> Self {
        let client = Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
        let arguments = arguments.iter().map(|argument| argument.to_string()).collect();
        let (url, variables, log) = Default::default();
        Self { url, folder, variables, log, client, process: None, arguments }
    }

    /// Of its process.
    pub fn id(&self) -> u32 {
        self.process.as_ref().expect("it is running").0.id()
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts it in the same folder, on a new port.
    pub fn restart(&mut self) {
        self.kill();
        let mut command = eventloom(self.folder.path());
        command.args(["serve", "--listen", "127.0.0.1:0"]).args(&self.arguments).stderr(Stdio::piped());
        command.envs(self.variables.clone());
        let mut process = Process(command.spawn().unwrap());
        let log = self.log.clone();
        let lines = BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let mut lines = lines.inspect(move |line| log.lock().unwrap().extend([line, "\n"]));
        let address =
            |line: String| Some(line.split_once("listening on ")?.1.split([' ', '"']).next()?.to_owned());
        self.url =
            lines.by_ref().inspect(|line| eprintln!("{line}")).find_map(address).expect("the server starts");
        std::thread::spawn(move || lines.for_each(|line| eprintln!("{line}")));
        self.process = Some(process);
    }

    /// Asks it to stop, as a service manager does.
    pub fn terminate(&self) {
        self.signal("TERM");
    }

    /// `STOP` makes it hang, and `CONT` ends that.
    pub fn signal(&self, name: &str) {
        let signal = format!("kill -{name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &signal]).status().unwrap().success());
    }

    pub fn exit_status(&mut self) -> ExitStatus {
        eventually("the server to end", || self.process.as_mut().unwrap().0.try_wait().unwrap())
    }

    /// What it has written to standard error so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// For the calls that name no other.
    pub fn use_token(&mut self, secret: &str) {
        let headers = [(AUTHORIZATION, format!("Bearer {secret}").parse().unwrap())].into_iter().collect();
        self.client =
            Client::builder().no_proxy().timeout(PATIENCE).default_headers(headers).build().unwrap();
    }

    pub fn call(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    /// The status, and the reply if that is JSON.
    pub fn send(&self, method: Method, path: &str, media_type: &str, body: &str) -> (u16, Value) {
        let response =
            self.call(method, path).header("content-type", media_type).body(body.to_owned()).send().unwrap();
        (response.status().as_u16(), response.json().unwrap_or_default())
    }

    /// Posts what must be accepted.
    pub fn post(&self, path: &str, media_type: &str, body: &str) -> Value {
        let (status, reply) = self.send(Method::POST, path, media_type, body);
        assert!(status < 300, "POST {path} gave {status}: {reply}");
        reply
    }

    /// Puts what must be accepted.
    pub fn put(&self, path: &str, body: Value) {
        let (status, reply) = self.send(Method::PUT, path, "application/json", &body.to_string());
        assert!(status < 300, "PUT {path} gave {status}: {reply}");
    }

    pub fn get(&self, path: &str) -> Value {
        self.call(Method::GET, path).send().unwrap().error_for_status().unwrap().json().unwrap()
    }

    pub fn metrics(&self) -> String {
        self.call(Method::GET, "/metrics").send().unwrap().text().unwrap()
    }

    /// Those of one type, so far.
    pub fn notices(&self, kind: &str) -> Vec<Value> {
        let page = self.get("/api/v1/notices?limit=10000");
        page["notices"].as_array().unwrap().iter().filter(|notice| notice["type"] == kind).cloned().collect()
    }

    /// Waits until a request has at least this many matches.
    pub fn matches(&self, request: &str, count: usize) -> Vec<Value> {
        eventually("matches", || {
            let page = self.get(&format!("/api/v1/requests/{request}/matches?limit=10000"));
            page["matches"].as_array().filter(|matches| matches.len() >= count).cloned()
        })
    }
}
