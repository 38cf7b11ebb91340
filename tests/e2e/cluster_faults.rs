//! A cluster on three real brokers suffers faults under load, and must end with the matches of `run`.

mod relay;
mod rig;
mod senders;
mod subscriber;
mod workload;

use relay::{Cut, Relay};
use rig::{Rig, Turn};

use crate::nats_cluster::NatsCluster;

const JOURNAL: &str = "eventloom-journal";

/// Two gateways and these workers, not yet under load.
fn cluster(workers: &[&str]) -> (Turn, NatsCluster, Rig) {
    let (turn, brokers, mut rig) = (Turn::take(), NatsCluster::of_three(), Rig::new());
    ["g1", "g2"].iter().for_each(|name| rig.join(name, "gateway", &brokers.urls()));
    workers.iter().for_each(|name| rig.join(name, "worker", &brokers.urls()));
    (turn, brokers, rig)
}

/// Otherwise a failure of the others would say nothing about the cluster.
#[test]
fn a_single_server_gives_the_matches_of_run_on_this_load() {
    let (_turn, mut rig) = (Turn::take(), Rig::new());
    rig.add_single_server();
    rig.load();
    rig.signal("single", "STOP");
    std::thread::sleep(std::time::Duration::from_secs(1));
    rig.signal("single", "CONT");
    rig.await_matches();
    rig.expect_the_matches_of_run();
}

#[test]
fn a_worker_is_killed() {
    let (_turn, brokers, mut rig) = cluster(&["w1", "w2"]);
    rig.load();
    rig.await_workers(&["w1", "w2"]);
    rig.await_matches();
    rig.kill("w1");
    rig.await_workers(&["w2"]);
    rig.await_matches();

    // No process is left that has any window in memory.
    rig.kill("w2");
    rig.join("w3", "worker", &brokers.urls());
    rig.await_workers(&["w3"]);
    rig.await_matches();
    rig.expect_the_matches_of_run();
}

#[test]
fn a_gateway_is_killed_and_then_the_leader() {
    let (_turn, brokers, mut rig) = cluster(&["w1", "w2"]);
    rig.load();
    let (leader, failures) = (rig.leader(), rig.senders.failures());
    rig.kill(if leader == "g1" { "g2" } else { "g1" });
    rig.await_matches();
    assert!(rig.senders.failures() > failures, "no sender has met the dead gateway");

    rig.join("g3", "gateway", &brokers.urls());
    rig.await_matches();
    assert_eq!(rig.leader(), leader);
    rig.kill(&leader);
    rig.await_matches();
    assert_eq!(rig.leader(), "g3");
    rig.await_matches();
    rig.expect_the_matches_of_run();
}

#[test]
fn a_leader_that_is_also_a_worker_is_killed() {
    let (_turn, brokers, mut rig) = (Turn::take(), NatsCluster::of_three(), Rig::new());
    let mut names = vec!["a", "b", "c"];
    names.iter().for_each(|name| rig.join(name, "both", &brokers.urls()));
    rig.load();
    rig.await_workers(&names);
    rig.await_matches();
    let leader = rig.leader();
    rig.kill(&leader);
    names.retain(|name| *name != leader);
    rig.await_workers(&names);
    assert_ne!(rig.leader(), leader);
    rig.await_matches();
    rig.expect_the_matches_of_run();
}

#[test]
fn the_leader_of_the_journal_is_killed() {
    let (_turn, mut brokers, mut rig) = cluster(&["w1", "w2"]);
    rig.load();
    rig.await_workers(&["w1", "w2"]);
    let leader = brokers.leader_of(JOURNAL);
    brokers.kill(leader);
    assert_ne!(brokers.leader_of(JOURNAL), leader);
    rig.await_matches();

    // It comes back behind the others, and must not be believed.
    brokers.restart(leader);
    rig.await_workers(&["w1", "w2"]);
    rig.await_matches();
    rig.expect_the_matches_of_run();
}

/// `w1` lives on without its lease, and comes back with work that `w2` has done meanwhile.
fn lose_and_regain_a_worker(mut rig: Rig, lose: impl Fn(&Rig), regain: impl Fn(&Rig)) {
    rig.load();
    rig.await_workers(&["w1", "w2"]);
    rig.await_matches();
    lose(&rig);
    rig.await_workers(&["w2"]);
    rig.await_matches();
    regain(&rig);
    rig.await_workers(&["w1", "w2"]);
    rig.await_matches();
    rig.expect_the_matches_of_run();
}

#[test]
fn a_worker_is_frozen_past_its_lease_and_resumed() {
    let (_turn, _brokers, rig) = cluster(&["w1", "w2"]);
    lose_and_regain_a_worker(rig, |rig| rig.signal("w1", "STOP"), |rig| rig.signal("w1", "CONT"));
}

fn cut_a_worker_off(cut: Cut) {
    let (_turn, brokers, mut rig) = cluster(&["w2"]);
    let relay = Relay::to(brokers.port(0));
    rig.join("w1", "worker", &format!("nats://127.0.0.1:{}", relay.port));
    lose_and_regain_a_worker(rig, |_| relay.cut(cut), |_| relay.mend());
}

#[test]
fn a_worker_is_cut_off_by_a_reset() {
    cut_a_worker_off(Cut::Reset);
}

#[test]
fn a_worker_is_cut_off_by_a_black_hole() {
    cut_a_worker_off(Cut::BlackHole);
}

#[test]
fn a_worker_is_added_and_another_removed() {
    let (_turn, brokers, mut rig) = cluster(&["w1"]);
    rig.load();
    rig.await_workers(&["w1"]);
    rig.join("w2", "worker", &brokers.urls());
    rig.await_workers(&["w1", "w2"]);
    rig.await_matches();
    rig.terminate("w1");
    rig.await_workers(&["w2"]);
    rig.await_matches();
    rig.expect_the_matches_of_run();
}
