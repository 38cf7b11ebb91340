//! Rosters that talk through a real nats-server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use eventloom_storage::broker::Broker;
use eventloom_storage::jetstream::JetStream;

use crate::cluster::leases::Table;
use crate::cluster::{Leases, NodeState, PartitionLoad, Report, Roster};
use crate::config::{ClusterSection, Role};
use crate::nats_cluster::NatsCluster;

const PARTITIONS: u16 = 12;
const SHORT: Duration = Duration::from_millis(1500);
/// For tests in which nothing should expire.
const LONG: Duration = Duration::from_secs(6);

async fn broker(url: &str) -> Broker {
    JetStream::open(async_nats::connect(url).await.unwrap(), "test", None).await.unwrap()
}

async fn join(url: &str, name: &str, role: Role, lease: Duration) -> Arc<Roster> {
    Roster::join(
        broker(url).await,
        name,
        &ClusterSection { role, lease, ..ClusterSection::default() },
        PARTITIONS,
    )
}

async fn ready(url: &str, name: &str, role: Role, lease: Duration) -> Arc<Roster> {
    let roster = join(url, name, role, lease).await;
    roster.set_ready(role);
    roster
}

async fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !is_so() {
        assert!(Instant::now() < deadline, "it never came true that {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn table(roster: &Roster) -> Leases {
    roster.leases().borrow().clone()
}

fn held(roster: &Roster) -> Vec<u16> {
    let leases = table(roster).partitions;
    let is_own =
        |&at: &u16| leases[usize::from(at)].as_ref().is_some_and(|lease| lease.holder == roster.session());
    (0..PARTITIONS).filter(is_own).collect()
}

fn is_leader(roster: &Roster) -> bool {
    table(roster).leader.is_some_and(|lease| lease.holder == roster.session())
}

fn running(roster: &Roster) -> Report {
    let load = |number| PartitionLoad { number, instances: 2, ..PartitionLoad::default() };
    Report { partitions: held(roster).into_iter().map(load).collect(), ..Report::default() }
}

fn states(roster: &Roster) -> Vec<NodeState> {
    roster.view().nodes.iter().map(|node| node.state).collect()
}

#[tokio::test]
async fn a_dead_process_loses_its_leases_and_its_successor_gets_greater_tokens() {
    let nats = NatsCluster::single();
    let b = ready(&nats.urls(), "b", Role::Both, SHORT).await;
    until("b has all", || held(&b).len() == 12 && is_leader(&b)).await;
    let a = ready(&nats.urls(), "a", Role::Both, SHORT).await;
    until("a has half", || held(&a).len() == 6).await;
    b.report(Report { lag_ms: 700, ..running(&b) });
    a.report(running(&a));
    until("all run", || a.view().unassigned.is_empty()).await;
    assert_eq!(
        (a.gather(|beat| Some(beat.report.lag_ms)).into_iter().max().unwrap(), a.workers()),
        (700, vec!["a".into(), "b".into()])
    );
    assert!(a.measure().contains("eventloom_cluster_node_instances{node=\"b\"} 12\n"));
    until("b's stale report counts as lag", || a.view().nodes[1].lag_ms > 2_000).await;

    let (before, lost, mut news) = (table(&a), held(&b), a.news());
    drop(b);
    assert_eq!(
        news.recv().await.unwrap(),
        "worker b has gone silent; its 6 partitions move to a; leader b has gone silent; gateway a becomes the leader"
    );
    assert_eq!((states(&a), a.view().unassigned), (vec![NodeState::Up, NodeState::Silent], lost.clone()));
    for (number, (old, new)) in
        before.partitions.iter().flatten().zip(table(&a).partitions.iter().flatten()).enumerate()
    {
        assert!(if lost.contains(&(number as u16)) { new.token > old.token } else { new == old });
    }

    let b = ready(&nats.urls(), "b", Role::Both, SHORT).await;
    until("b is back", || held(&b).len() == 6).await;
    assert!(states(&a) == [NodeState::Up; 2] && is_leader(&a));
}

#[tokio::test]
async fn leases_wait_for_readiness_and_are_passed_on_before_leaving() {
    let nats = NatsCluster::single();
    let a = ready(&nats.urls(), "a", Role::Worker, LONG).await;
    let b = join(&nats.urls(), "b", Role::Both, LONG).await;
    until("a has all", || held(&a).len() == 12 && states(&a) == [NodeState::Up, NodeState::Starting]).await;
    assert!(a.gateways().is_empty() && table(&a).leader.is_none());
    b.set_ready(Role::Gateway);
    until("b is the steward", || is_leader(&b) && a.gateways().len() == 1).await;
    assert!(held(&b).is_empty());
    b.set_ready(Role::Worker);
    until("a has half", || held(&a).len() == 6).await;

    let c = ready(&nats.urls(), "c", Role::Gateway, LONG).await;
    until("b hears c", || states(&b) == [NodeState::Up; 3]).await;
    b.leave().await;
    assert!(held(&b).is_empty() && !is_leader(&b));
    until("b is gone", || is_leader(&c) && held(&a).len() == 12 && states(&c).len() == 2).await;

    let token = table(&a).partitions.iter().flatten().map(|lease| lease.token).max();
    a.leave().await;
    until("all are vacant", || table(&c).partitions.iter().all(Option::is_none)).await;
    let d = ready(&nats.urls(), "d", Role::Worker, LONG).await;
    until("d has all", || held(&d).len() == 12).await;
    assert!(table(&d).partitions.iter().flatten().all(|lease| Some(lease.token) > token));
}

#[tokio::test]
async fn a_wish_sends_partitions_to_the_named_worker() {
    let nats = NatsCluster::single();
    let a = ready(&nats.urls(), "a", Role::Worker, LONG).await;
    let b = ready(&nats.urls(), "b", Role::Worker, LONG).await;
    until("a has half", || held(&a).len() == 6).await;
    let own = held(&a);
    let shed = vec![(own[0], Some("b".into())), (own[1], Some("nobody".into())), (999, None)];
    a.report(Report { shed, ..running(&a) });
    until("b has one more", || held(&b).len() == 7).await;
    assert!(held(&b).contains(&own[0]));
}

#[tokio::test]
async fn an_outage_of_the_broker_costs_nobody_a_lease() {
    let mut nats = NatsCluster::single();
    let lease = Duration::from_secs(3);
    let a = ready(&nats.urls(), "a", Role::Both, lease).await;
    let b = ready(&nats.urls(), "b", Role::Both, lease).await;
    until("they agree", || held(&a).len() == 6 && table(&a) == table(&b)).await;
    let before = table(&a);
    nats.kill(0);
    tokio::time::sleep(2 * lease).await;
    assert!(!a.view().broker.connected && states(&a) == [NodeState::Up; 2]);
    nats.restart(0);
    until("they are back", || a.view().broker.connected && b.view().broker.connected).await;
    tokio::time::sleep(lease).await;
    assert_eq!([table(&a), table(&b)], [before.clone(), before]);
}

#[tokio::test]
async fn leases_move_when_a_machine_takes_the_senior_and_the_tables_leader_with_it() {
    let mut nats = NatsCluster::of_three();
    let store = broker(&nats.url(0)).await;
    let leader = nats.leader_of("KV_test");
    let a = ready(&nats.url(leader), "a", Role::Both, SHORT).await;
    until("a has all", || held(&a).len() == 12).await;
    let b = ready(&nats.url((leader + 1) % 3), "b", Role::Both, SHORT).await;
    until("b has half", || held(&b).len() == 6).await;

    let stale = Table::vacant(PARTITIONS);
    assert!(stale.write(&store).await.unwrap().is_none());
    nats.kill(leader);
    until("b has all", || held(&b).len() == 12 && is_leader(&b)).await;
    assert_eq!(states(&a), [NodeState::Up; 2]);
    nats.restart(leader);
    until("a is given a share anew", || table(&a) == table(&b) && held(&a).len() == 6).await;
    assert!(is_leader(&b));
}
