//! Logging in to real nats-servers on loopback.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};

use super::ClusterSection;
use crate::nats_cluster::NatsCluster;

/// `@` in the keys stands for the folder.
async fn join(url: &str, folder: &Path, keys: &str) -> Result<u16, String> {
    let text = format!("url = '{url}'\n{}", keys.replace('@', &folder.display().to_string()));
    let section: ClusterSection = toml::from_str(&text).map_err(|error| error.message().to_owned())?;
    let joined = tokio::spawn(async move { section.connect().await }).await.unwrap();
    joined.map(|(_, partitions)| partitions).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(outcome: Result<u16, String>, part: &str) {
    let said = outcome.expect_err(part);
    assert!(said.contains(part) && !said.contains("hunter"), "{said}");
}

#[tokio::test]
async fn a_password_or_a_token_must_be_the_right_one() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    std::fs::write(folder.join("right"), "hunter2\n").unwrap();
    std::fs::write(folder.join("wrong"), "hunter3").unwrap();
    for (settings, keys) in [
        ("authorization { user: me, password: hunter2 }", "username = 'me'\npassword = { file = '@/right' }"),
        ("authorization { token: hunter2 }", "token = { file = '@/right' }"),
    ] {
        let nats = NatsCluster::with(1, settings);
        assert_eq!(join(&nats.url(0), folder, keys).await, Ok(32));
        for keys in ["", &keys.replace("right", "wrong")] {
            assert_refused(join(&nats.url(0), folder, keys).await, "refuses this login");
        }
    }
    let nats = NatsCluster::single();
    for (keys, part) in [
        ("username = 'me'", "go together"),
        ("username = 'me'\ntoken = { file = '@/right' }", "more than one way"),
        ("credentials = '@/right'", "right: cannot be used"),
        ("ca = '@/gone'", "gone: cannot be opened"),
        ("ca = '@/right'", "not a PEM file"),
        ("partitions = 0", "from 1 to 1024"),
        ("node = 'a b'", "not a valid node name"),
    ] {
        assert_refused(join(&nats.url(0), folder, keys).await, part);
    }
    assert_refused(join(&nats.url(0).replace("//", "//me:hunter2@"), folder, "").await, "holds credentials");
    assert_refused(join(&nats.url(0).replace("nats", "mqtt"), folder, "").await, "not a broker's address");
}

#[tokio::test]
async fn tls_checks_both_sides() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let signed =
        "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for (name, more) in [("ca", ""), ("stranger", ""), ("broker", signed), ("node", signed)] {
        let mut openssl = Command::new("openssl");
        openssl.args("req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(' '));
        openssl
            .args(format!("-subj /CN={name} -out {name}.pem -keyout {name}.key {more}").split_whitespace());
        assert!(openssl.current_dir(folder).output().expect("openssl is installed").status.success());
    }
    let tls =
        "tls { cert_file: '@/broker.pem', key_file: '@/broker.key', ca_file: '@/ca.pem', verify: true }";
    let nats = NatsCluster::with(1, &tls.replace('@', &folder.display().to_string()));
    let keys = "ca = '@/ca.pem'\ncertificate = '@/node.pem'\nkey = '@/node.key'";
    for url in [nats.url(0), nats.url(0).replace("nats", "tls")] {
        assert_eq!(join(&url, folder, keys).await, Ok(32));
    }
    for keys in
        ["", "ca = '@/ca.pem'", &keys.replace("ca.pem", "stranger.pem"), &keys.replace("node.key", "ca.key")]
    {
        assert_refused(join(&nats.url(0), folder, keys).await, "check `ca`, `certificate` and `key`");
    }
    let plain = NatsCluster::single();
    assert_refused(join(&plain.url(0), folder, keys).await, "check that the broker has TLS");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_late_broker_is_waited_for_and_the_first_process_fixes_the_partitions() {
    let mut nats = NatsCluster::single();
    let (url, folder) = (nats.url(0), Path::new(""));
    nats.kill(0);
    let starting = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        nats.restart(0);
    };
    let (one, other, ()) =
        tokio::join!(join(&url, folder, "partitions = 4"), join(&url, folder, "partitions = 8"), starting);
    let (winner, loser) = if one.is_ok() { (one, other) } else { (other, one) };
    assert_refused(loser, &format!("was created with {}", winner.clone().unwrap()));
    assert_eq!(join(&url, folder, "").await, winner);
    nats.kill(0);
    assert_refused(join(&url, folder, "").await, "cannot be reached");
}

#[tokio::test]
async fn a_connection_that_hangs_is_replaced() {
    let nats = NatsCluster::single();
    let (relay, port) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), nats.port(0));
    let section = format!("url = 'nats://{}'", relay.local_addr().unwrap());
    let (hang, hung) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        let pair = async || {
            (relay.accept().await.unwrap().0, TcpStream::connect(("127.0.0.1", port)).await.unwrap())
        };
        let (mut near, mut far) = pair().await;
        tokio::select! {
            _ = copy_bidirectional(&mut near, &mut far) => {}
            _ = hung => {}
        }
        // The first pair stays open, and silent.
        let (mut near, mut far) = pair().await;
        _ = copy_bidirectional(&mut near, &mut far).await;
    });
    let (broker, _) = toml::from_str::<ClusterSection>(&section).unwrap().connect().await.unwrap();
    hang.send(()).unwrap();
    assert_eq!(broker.append("entry".into(), Duration::from_secs(60)).await.unwrap(), 1);
}
