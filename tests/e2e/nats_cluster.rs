//! Real nats-servers with JetStream on loopback, whose nodes can be killed and restarted.
//!
//! It needs only the standard library, so that any crate's tests can include it by `#[path]`.

#![allow(dead_code, reason = "each crate that includes it uses a part")]

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// Below the ports that the system hands out, so that none is taken while its node is down.
const PORTS: std::ops::Range<u32> = 10_000..20_000;
const PATIENCE: Duration = Duration::from_secs(60);

/// Its nodes are numbered from 0 and named `n0`, `n1`, …. They tell clients of no other node, so a
/// client uses only the addresses that it was given.
pub struct NatsCluster {
    folder: PathBuf,
    nodes: Vec<Node>,
}

struct Node {
    clients: Port,
    routes: Port,
    monitor: Port,
    process: Option<Child>,
}

struct Port {
    number: u16,
    /// Holding the same number for UDP keeps other test processes off it.
    _claim: UdpSocket,
}

impl Port {
    fn free() -> Self {
        static TRIED: AtomicU32 = AtomicU32::new(0);
        let next = || std::process::id().wrapping_mul(64).wrapping_add(TRIED.fetch_add(1, Ordering::Relaxed));
        let claim = |number| {
            let _claim = UdpSocket::bind(("127.0.0.1", number)).ok()?;
            TcpListener::bind(("127.0.0.1", number)).ok().map(|_| Self { number, _claim })
        };
        let mut numbers = PORTS.map(|_| (PORTS.start + next() % PORTS.len() as u32) as u16);
        numbers.find_map(claim).expect("a free port")
    }
}

impl NatsCluster {
    /// Returns once they have chosen a meta leader.
    pub fn of_three() -> Self {
        Self::with(3, "")
    }

    pub fn single() -> Self {
        Self::with(1, "")
    }

    /// `settings` are added to each node's configuration: `authorization { … }`, for example.
    pub fn with(size: usize, settings: &str) -> Self {
        let node =
            |_| Node { clients: Port::free(), routes: Port::free(), monitor: Port::free(), process: None };
        let nodes: Vec<_> = (0..size).map(node).collect();
        let name = format!("eventloom-nats-{}-{}", std::process::id(), nodes[0].clients.number);
        let mut cluster = Self { folder: std::env::temp_dir().join(name), nodes };
        std::fs::create_dir(&cluster.folder).unwrap();
        for node in 0..size {
            let text = cluster.configuration(node) + settings;
            std::fs::write(cluster.folder.join(format!("n{node}.conf")), text).unwrap();
            cluster.restart(node);
        }
        if size > 1 {
            cluster.meta_leader();
        }
        cluster
    }

    fn configuration(&self, node: usize) -> String {
        let Node { clients, routes, monitor, .. } = &self.nodes[node];
        let mut text = format!(
            "server_name: n{node}\nlisten: 127.0.0.1:{}\nhttp: 127.0.0.1:{}\njetstream {{ store_dir: n{node} }}\n",
            clients.number, monitor.number
        );
        if self.nodes.len() > 1 {
            let route = |node: &Node| format!("\"nats://127.0.0.1:{}\"", node.routes.number);
            text += &format!(
                "cluster {{ name: test, listen: 127.0.0.1:{}, no_advertise: true, routes: [{}] }}\n",
                routes.number,
                self.nodes.iter().map(route).collect::<Vec<_>>().join(", ")
            );
        }
        text
    }

    /// Where a node listens for clients.
    pub fn port(&self, node: usize) -> u16 {
        self.nodes[node].clients.number
    }

    pub fn url(&self, node: usize) -> String {
        format!("nats://127.0.0.1:{}", self.port(node))
    }

    /// Of all nodes, with commas between.
    pub fn urls(&self) -> String {
        (0..self.nodes.len()).map(|node| self.url(node)).collect::<Vec<_>>().join(",")
    }

    /// As `kill -9` does.
    pub fn kill(&mut self, node: usize) {
        if let Some(mut process) = self.nodes[node].process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    /// Where a node keeps its streams.
    pub fn store(&self, node: usize) -> PathBuf {
        self.folder.join(format!("n{node}"))
    }

    /// With its ports and its files. Returns once it takes clients, which is before it has caught up.
    pub fn restart(&mut self, node: usize) {
        self.kill(node);
        let log = self.folder.join(format!("n{node}.log"));
        let mut command = Command::new(installed("nats-server"));
        command.args(["-c", &format!("n{node}.conf")]).current_dir(&self.folder);
        command.stderr(File::options().create(true).append(true).open(&log).unwrap());
        let port = self.port(node);
        let process = self.nodes[node].process.insert(command.spawn().expect("nats-server starts"));
        wait_for("nats-server to listen", || {
            let ended = process.try_wait().unwrap().is_some();
            assert!(!ended, "nats-server has ended: {}", std::fs::read_to_string(&log).unwrap());
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
    }

    /// Waits until the living nodes agree on one of them. A single node has none.
    pub fn meta_leader(&self) -> usize {
        wait_for("a meta leader", || {
            let mut votes = self.living().map(|node| leader_after(&self.report(node)?, "\"meta_cluster\":"));
            let leader = votes.next()??;
            (self.nodes[leader].process.is_some() && votes.all(|vote| vote == Some(leader))).then_some(leader)
        })
    }

    /// Waits until a living node says that it leads this stream.
    pub fn leader_of(&self, stream: &str) -> usize {
        let mark = format!("\"name\":\"{stream}\",");
        wait_for(&format!("a leader of {stream}"), || {
            self.living()
                .find(|&node| self.report(node).and_then(|text| leader_after(&text, &mark)) == Some(node))
        })
    }

    fn living(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|&node| self.nodes[node].process.is_some())
    }

    /// A node's JSON about JetStream, without white space.
    fn report(&self, node: usize) -> Option<String> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.nodes[node].monitor.number)).ok()?;
        stream.set_read_timeout(Some(Duration::from_secs(5))).ok()?;
        stream.write_all(b"GET /jsz?accounts=true&streams=true HTTP/1.0\r\n\r\n").ok()?;
        let mut text = String::new();
        stream.read_to_string(&mut text).ok()?;
        Some(text.split_whitespace().collect())
    }
}

impl Drop for NatsCluster {
    fn drop(&mut self) {
        (0..self.nodes.len()).for_each(|node| self.kill(node));
        _ = std::fs::remove_dir_all(&self.folder);
    }
}

/// The leader that the object after `mark` names. A group without one leaves the field out.
fn leader_after(report: &str, mark: &str) -> Option<usize> {
    let group = report.split_once(mark)?.1.split(['[', '}']).next()?;
    group.split_once("\"leader\":\"n")?.1.split('"').next()?.parse().ok()
}

/// A broker's program. `NATS_SERVER` may name that of NATS.
pub fn installed(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let places = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    let found = || places.map(|place| place.join(name)).find(|place| place.is_file());
    let named = std::env::var_os("NATS_SERVER").filter(|_| name == "nats-server").map(PathBuf::from);
    named.or_else(found).unwrap_or_else(|| panic!("{name} is not installed; tests/run installs it"))
}

fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
