//! Brokers and streams that a cluster cannot use.

use async_nats::jetstream::stream::Config;
use eventloom_storage::jetstream::JetStream;

use crate::nats_cluster::NatsCluster;
use crate::{PATIENCE, answered, connect, open};

async fn complaint(nats: &NatsCluster, name: &str, replicas: Option<usize>) -> String {
    JetStream::open(connect(&nats.urls()).await, name, replicas)
        .await
        .err()
        .expect("it is refused")
        .to_string()
}

#[tokio::test]
async fn an_unfit_broker_is_refused_with_the_remedy() {
    let no_account = "accounts { a { users: [{ user: a, password: p }] } }\nno_auth_user: a";
    for (settings, name, replicas, remedy) in [
        ("jetstream: disabled", "test", None, "--jetstream"),
        (no_account, "test", None, "enable JetStream for this user's account"),
        ("max_payload: 4KB", "test", None, "`max_payload`"),
        ("", "test", Some(3), "lower `replicas`"),
        ("", "a.b", None, "letters, digits"),
    ] {
        let said = complaint(&NatsCluster::with(1, settings), name, replicas).await;
        assert!(said.contains(remedy), "{said}");
    }
}

#[tokio::test]
async fn streams_that_differ_are_refused() {
    let nats = NatsCluster::single();
    open(&nats.urls()).await;
    let jetstream = async_nats::jetstream::new(connect(&nats.urls()).await);
    assert!(complaint(&nats, "test", Some(3)).await.contains("`replicas` is 3"));
    let parts = jetstream.get_stream("test-parts").await.unwrap().cached_info().config.clone();
    jetstream.update_stream(Config { max_messages: 10, ..parts }).await.unwrap();
    assert!(complaint(&nats, "test", None).await.contains("test-parts whose `max_msgs`"));
}

#[tokio::test]
async fn clusters_of_different_names_share_nothing() {
    let nats = NatsCluster::single();
    let ours = open(&nats.urls()).await;
    let theirs = JetStream::open(connect(&nats.urls()).await, "other", None).await.unwrap();
    for broker in [ours, theirs] {
        broker.publish("journal", "core".into()).await.unwrap();
        assert_eq!(broker.append("first".into(), PATIENCE).await.unwrap(), 1);
        assert_eq!(answered(async || broker.get("key").await).await, None);
        assert_eq!(broker.swap("key", 0, "value".into()).await.unwrap(), Some(1));
    }
}
