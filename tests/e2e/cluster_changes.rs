//! Changes to services and requests that meet a takeover. Each must end as it would on one server.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use reqwest::Method;
use serde_json::{Value, json};

use crate::nats_cluster::NatsCluster;
use crate::program::{Server, eventually, now};
use crate::town::{JSON, TEXT};

const ROOMS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

/// Those whose requests a node runs.
fn rooms_of(node: &Value) -> impl Iterator<Item = &str> {
    let requests = node["requests"].as_array().into_iter().flatten();
    requests.filter_map(|request| request["name"].as_str()).filter(|name| ROOMS.contains(name))
}

struct Cluster {
    gateway: Server,
    workers: [Server; 2],
    _nats: NatsCluster,
}

impl Cluster {
    /// Each room has a service of its name, and a request of its name that raises an alarm above 100.
    fn start(lease: &str) -> Self {
        let (nats, config) = (NatsCluster::single(), format!("[cluster]\nlease = {lease:?}"));
        let node = |name, role| Server::join(&nats, name, role, &config);
        let (gateway, workers) = (node("front", "gateway"), ["0", "1"].map(|name| node(name, "worker")));
        let cluster = Self { gateway, workers, _nats: nats };
        cluster.describe(ROOMS.map(|room| (room, room)));
        let requests = ROOMS.map(|room| format!("detect {room}: heat@{room} > 100 clear after 1h\n"));
        cluster.request(&requests.concat());
        cluster
    }

    /// Services, each with its feature.
    fn describe<'a>(&self, services: impl IntoIterator<Item = (&'a str, &'a str)>) {
        let service = |(id, feature)| json!({"id": id, "feature": feature, "observes": "heat"});
        let services: Value = services.into_iter().map(service).collect();
        self.gateway.post("/api/v1/services", JSON, &services.to_string());
    }

    fn request(&self, text: &str) {
        self.gateway.post("/api/v1/requests", TEXT, text);
    }

    fn delete(&self, path: &str) {
        assert_eq!(self.gateway.send(Method::DELETE, &format!("/api/v1/{path}"), TEXT, "").0, 204);
    }

    fn set_mode(&self, service: &str, mode: &str) {
        self.gateway.put(&format!("/api/v1/services/{service}/mode"), json!({"mode": mode}));
    }

    fn heat(&self, service: &str, minute: u64, heat: u32) {
        let row = json!({"service": service, "time": 1_767_225_600 + minute * 60, "heat": heat});
        assert_eq!(self.gateway.post("/api/v1/events", JSON, &row.to_string())["accepted"], 1);
    }

    /// For each worker, a room whose request it runs.
    fn rooms(&self) -> [String; 2] {
        eventually("requests at both workers", || {
            let nodes = self.gateway.get("/api/v1/cluster")["nodes"].take();
            let room = |name: &str| {
                let node = nodes.as_array()?.iter().find(|node| node["name"] == name)?;
                rooms_of(node).next().map(str::to_owned)
            };
            let [first, second] = [room("0")?, room("1")?];
            let total = nodes.as_array()?.iter().flat_map(rooms_of).count();
            (total == ROOMS.len()).then_some([first, second])
        })
    }

    /// Once they have committed all that has come so far, the workers are replaced.
    fn replace_workers(&mut self) {
        // A change waits for the workers.
        self.set_mode("h", "normal");
        self.workers.iter().for_each(Server::terminate);
        self.workers.iter_mut().for_each(|worker| assert!(worker.exit_status().success()));
        self.workers.iter_mut().for_each(Server::restart);
    }

    fn mode(&self, service: &str) -> String {
        self.gateway.get(&format!("/api/v1/services/{service}"))["live"]["mode"].as_str().unwrap().to_owned()
    }

    fn sums(&self, request: &str, count: usize) -> Value {
        self.gateway.matches(request, count).iter().map(|one| one["values"]["total"].clone()).collect()
    }
}

#[test]
fn a_successor_counts_the_readings_that_counted_when_they_came() {
    let mut cluster = Cluster::start("3s");
    cluster.request("detect back: sum(heat@a over 1h) as total\ndetect away: sum(heat@b over 1h) as total");
    ["a", "b"].into_iter().for_each(|room| cluster.heat(room, 0, 1));
    cluster.set_mode("a", "maintenance");
    ["a", "b"].into_iter().for_each(|room| cluster.heat(room, 1, 2));
    cluster.set_mode("a", "normal");
    cluster.gateway.matches("away", 2);
    cluster.set_mode("b", "excluded");
    cluster.replace_workers();
    cluster.set_mode("b", "normal");
    ["a", "b"].into_iter().for_each(|room| cluster.heat(room, 10, 4));
    assert_eq!([cluster.sums("back", 2), cluster.sums("away", 3)], [json!([1, 5]), json!([1, 3, 7])]);
}

#[test]
fn the_blocks_of_a_service_that_is_registered_again_go_on_at_a_successor() {
    let mut cluster = Cluster::start("3s");
    cluster.request("detect blocks: sum(heat@a per 3) as total");
    [(0, 1), (1, 2)].into_iter().for_each(|(minute, heat)| cluster.heat("a", minute, heat));
    cluster.delete("services/a");
    cluster.describe([("a", "a")]);
    cluster.heat("a", 10, 4);
    cluster.replace_workers();
    [(20, 8), (21, 16), (22, 32)].into_iter().for_each(|(minute, heat)| cluster.heat("a", minute, heat));
    assert_eq!(cluster.sums("blocks", 2), json!([7, 56]));
}

#[test]
fn a_service_that_moves_to_another_workers_feature_stays_excluded() {
    let mut cluster = Cluster::start("3s");
    let [here, there] = cluster.rooms();
    cluster.describe([("rogue", &*here)]);
    cluster.set_mode("rogue", "excluded");
    cluster.describe([("rogue", &*there)]);
    cluster.request(&format!("detect echo: sum(heat@{there} over 1h) as total"));
    cluster.replace_workers();
    cluster.heat(&there, 0, 1);
    cluster.gateway.matches("echo", 1);
    cluster.gateway.restart();
    assert_eq!(cluster.mode("rogue"), "excluded");
}

#[test]
fn a_request_that_is_made_again_while_its_worker_is_dead_keeps_its_alarm() {
    let mut cluster = Cluster::start("10s");
    let [name, there] = cluster.rooms();
    cluster.workers[0].kill();
    cluster.delete(&format!("requests/{name}"));
    cluster.request(&format!("detect {name}: heat@{there} > 30 clear after 1h"));
    cluster.heat(&there, 0, 31);
    eventually("the takeover", || {
        let nodes = cluster.gateway.get("/api/v1/cluster")["nodes"].take();
        nodes.as_array()?.iter().any(|node| node["instances"] == ROOMS.len()).then_some(())
    });
    cluster.heat(&there, 10, 32);
    cluster.gateway.matches(&name, 2);
    let alarms = cluster.gateway.get("/api/v1/alarms")["alarms"].take();
    assert_eq!((&alarms[0]["count"], &alarms[1]), (&json!(2), &Value::Null), "{alarms}");
}

#[test]
fn takeovers_do_not_put_off_the_news_of_a_dead_sensor() {
    let mut cluster = Cluster::start("3s");
    cluster.gateway.post("/api/v1/services", JSON, r#"{"id": "pump", "observes": "flow", "period": "4s"}"#);
    cluster.gateway.post("/api/v1/events", JSON, r#"{"service": "pump", "flow": 1}"#);
    let (url, is_done) = (format!("{}/api/v1/events", cluster.gateway.url), AtomicBool::new(false));
    std::thread::scope(|scope| {
        // These show the workers that the gateway was there all the time.
        scope.spawn(|| {
            let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
            let post = || client.post(&url).body(r#"{"service": "a", "heat": 1}"#).send();
            eventually("the end", || post().ok().filter(|_| is_done.load(Relaxed)));
        });
        eventually("the news", || {
            cluster.replace_workers();
            (cluster.gateway.get("/api/v1/services/pump")["live"]["status"] == "down").then_some(())
        });
        is_done.store(true, Relaxed);
    });
}

#[test]
fn the_time_in_which_every_process_was_away_proves_no_absence() {
    let mut cluster = Cluster::start("1s");
    cluster.request("detect cold: seq(heat@a > 30, no heat@a > 0 for 8s)\ndetect echo: heat@a as total");
    let post = |gateway: &Server, time: u64, heat: u32| {
        gateway.post("/api/v1/events", JSON, &json!({"service": "a", "time": time, "heat": heat}).to_string())
    };
    let began = now();
    post(&cluster.gateway, began, 31);
    cluster.gateway.kill();
    cluster.workers.iter_mut().for_each(Server::kill);
    std::thread::sleep(std::time::Duration::from_secs(9));
    // Others' readings and the sender's backlog are in the log before any worker is back.
    cluster.gateway.restart();
    cluster.heat("b", 0, 1);
    post(&cluster.gateway, began + 1_000, 1);
    cluster.workers.iter_mut().for_each(Server::restart);
    cluster.gateway.matches("echo", 2);

    let again = now();
    post(&cluster.gateway, again, 32);
    let start = eventloom_model::Timestamp(again as i64).to_string();
    assert_eq!(cluster.gateway.matches("cold", 1)[0]["start"], start);
}

#[test]
fn a_pattern_that_clears_every_feature_clears_each_alarm_once() {
    let mut cluster = Cluster::start("3s");
    cluster.request("detect fire for each $room: heat@$room > 60 clear when heat@a < 0");
    ROOMS.into_iter().for_each(|room| cluster.heat(room, 0, 70));
    cluster.gateway.matches("fire", ROOMS.len());
    cluster.replace_workers();
    eventually("partitions at both workers", || {
        let nodes = cluster.gateway.get("/api/v1/cluster")["nodes"].take();
        (nodes.as_array()?.iter().filter(|node| node["reads"][0].is_number()).count() == 2).then_some(())
    });
    ROOMS.into_iter().for_each(|room| cluster.heat(room, 1, 70));
    cluster.gateway.post("/api/v1/events", JSON, r#"{"service": "a", "time": 1767225900, "heat": -1}"#);
    // These come after all that the clearing has caused.
    ROOMS.into_iter().for_each(|room| cluster.heat(room, 10, 70));
    cluster.gateway.matches("fire", 3 * ROOMS.len());
    let transitions = cluster.gateway.get("/api/v1/requests/fire/alarms")["alarms"].take();
    let cleared = transitions.as_array().unwrap().iter().filter(|one| one["type"] == "cleared");
    assert_eq!(
        Value::from_iter(cleared.map(|one| one["count"].clone())),
        json!(vec![2; ROOMS.len()]),
        "{transitions}"
    );
}
