//! Processes under load, and the check with which every test ends.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Condvar, Mutex};

use reqwest::Method;
use serde_json::{Value, json};

use super::senders::Senders;
use super::subscriber::Subscriber;
use super::workload::{self, PUSHED};
use crate::program::{Server, eventually};
use crate::receiver::Receiver;

/// A rig has up to eight processes, so more than two rigs would starve a small machine.
static FREE_TURNS: (Mutex<usize>, Condvar) = (Mutex::new(2), Condvar::new());

pub struct Turn;

impl Turn {
    pub fn take() -> Self {
        *FREE_TURNS.1.wait_while(FREE_TURNS.0.lock().unwrap(), |free| *free == 0).unwrap() -= 1;
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *FREE_TURNS.0.lock().unwrap() += 1;
        FREE_TURNS.1.notify_one();
    }
}

pub struct Rig {
    pub senders: Senders,
    processes: BTreeMap<String, Server>,
    /// One for each living gateway.
    subscribers: BTreeMap<String, Subscriber>,
    /// Those whose gateways were killed.
    cut_short: Vec<Subscriber>,
    receiver: Receiver,
}

impl Rig {
    pub fn new() -> Self {
        let (senders, processes, subscribers, cut_short) = Default::default();
        Self { senders, processes, subscribers, cut_short, receiver: Receiver::answering(200) }
    }

    pub fn add_single_server(&mut self) {
        self.add("single", true, &[]);
    }

    pub fn join(&mut self, name: &str, role: &str, brokers: &str) {
        self.add(name, role != "worker", &["--cluster", brokers, "--role", role, "--node", name]);
    }

    fn add(&mut self, name: &str, is_gateway: bool, arguments: &[&str]) {
        let server = Server::start(&[arguments, &["--allow-host", &self.receiver.host]].concat());
        eventually(&format!("{name} to be ready"), || {
            server.call(Method::GET, "/healthz").send().ok()?.error_for_status().ok()
        });
        if is_gateway {
            self.senders.add_gateway(&server.url);
            self.subscribers.insert(name.to_owned(), Subscriber::default());
        }
        self.processes.insert(name.to_owned(), server);
    }

    fn gateways(&self) -> impl Iterator<Item = &Server> {
        self.subscribers.keys().map(|name| &self.processes[name])
    }

    /// Registers the workload, and returns once all of it matches under load.
    pub fn load(&mut self) {
        let subscription = json!({"stream": format!("requests/{PUSHED}"), "url": self.receiver.url()});
        let changes = [
            (Method::POST, "/api/v1/services", "application/json", workload::services()),
            (Method::POST, "/api/v1/requests", "text/plain", workload::requests()),
            (Method::PUT, "/api/v1/subscriptions/pager", "application/json", subscription.to_string()),
        ];
        let gateways: Vec<_> = self.gateways().collect();
        for ((method, path, media_type, body), gateway) in changes.iter().zip(gateways.iter().cycle()) {
            let (status, reply) = eventually("a steward", || {
                Some(gateway.send(method.clone(), path, media_type, body))
                    .filter(|(status, _)| *status != 503)
            });
            assert!(status < 300, "{method} {path} gave {status}: {reply}");
        }
        for gateway in gateways {
            let listed = || gateway.get("/api/v1/requests")["requests"].as_array().unwrap().len();
            eventually("the requests at each gateway", || {
                (listed() == workload::names().count()).then_some(())
            });
        }
        self.senders.start();
        self.await_matches();
    }

    /// Waits until every gateway has a match of every instance, on readings that are yet to be sent.
    pub fn await_matches(&mut self) {
        let begun = self.senders.acknowledged().map(|batches| batches + 1);
        for (name, subscriber) in &mut self.subscribers {
            subscriber.await_matches(&self.processes[name], &begun);
        }
    }

    /// Waits until all partitions are running on just these workers, and each has instances.
    pub fn await_workers(&self, names: &[&str]) {
        eventually(&format!("{names:?} to run all partitions"), || {
            let view = self.view();
            let running = nodes(&view).filter(|node| node["state"] == "up" && node["instances"] != 0);
            let held: BTreeMap<_, _> = running.map(|node| (name_of(node), partitions_of(node))).collect();
            let distinct: BTreeSet<_> = held.values().flatten().collect();
            let whole =
                view["partitions"] == distinct.len() && held.values().flatten().count() == distinct.len();
            let just_these = held.len() == names.len() && names.iter().all(|name| held.contains_key(*name));
            (whole && just_these).then_some(())
        });
    }

    /// Waits until a living gateway is the leader.
    pub fn leader(&self) -> String {
        eventually("a steward", || {
            let view = self.view();
            let mut leaders = nodes(&view).filter(|node| node["steward"] == true).map(name_of);
            leaders.find(|name| self.subscribers.contains_key(name))
        })
    }

    fn view(&self) -> Value {
        self.gateways().next().unwrap().get("/api/v1/cluster")
    }

    /// As `kill -9` does.
    pub fn kill(&mut self, name: &str) {
        self.processes.remove(name).unwrap();
        self.cut_short.extend(self.subscribers.remove(name));
    }

    pub fn terminate(&mut self, name: &str) {
        let mut server = self.processes.remove(name).unwrap();
        server.terminate();
        assert!(server.exit_status().success());
    }

    pub fn signal(&self, name: &str, signal: &str) {
        self.processes[name].signal(signal);
    }

    /// Stops the load. Every gateway must then have exactly what `run` gives, under the same cursors.
    pub fn expect_the_matches_of_run(mut self) {
        let (matches, report) = workload::replay(self.senders.stop());
        for (name, subscriber) in &mut self.subscribers {
            subscriber.expect(&self.processes[name], &matches, &report);
        }
        let whole = self.subscribers.values().next().unwrap();
        self.subscribers.values().chain(&self.cut_short).for_each(|other| other.expect_prefix_of(whole));
        whole.expect_pushed(PUSHED, &self.receiver);

        let served_by = |service: &str| matches.iter().any(|one| one["evidence"][0]["service"] == service);
        assert!(served_by("radar0") && served_by("loop0"), "no stand-in has taken over");
        for gateway in self.gateways() {
            let members = &gateway.get("/api/v1/requests/reusing0")["instances"][0]["members"];
            assert!(members.to_string().contains("request/both0"), "nothing is reused: {members}");
            let notices = gateway.get("/api/v1/notices?limit=10000");
            let gap = notices["notices"].as_array().unwrap().iter().find(|one| one["type"] == "gap");
            assert_eq!(gap, None);
        }
    }
}

fn nodes(view: &Value) -> impl Iterator<Item = &Value> {
    view["nodes"].as_array().unwrap().iter()
}

fn name_of(node: &Value) -> String {
    node["name"].as_str().unwrap().to_owned()
}

fn partitions_of(node: &Value) -> BTreeSet<u64> {
    node["partitions"].as_array().unwrap().iter().map(|number| number.as_u64().unwrap()).collect()
}
