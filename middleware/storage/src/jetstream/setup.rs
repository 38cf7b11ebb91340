//! Checking the broker, and creating a cluster's streams or checking those that are there.

use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::stream::{Config, Info, Republish};
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{Client, ServerInfo};
use eventloom_model::BadInput;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::retry::once;
use super::stream::{Answer, Stream};
use super::values::Values;
use super::{DUPLICATE_WINDOW, JetStream, subject};
use crate::broker::Broker;

/// The oldest supported NATS version: the first with direct gets and republishing.
const OLDEST: (u32, u32) = (2, 9);
/// The part of `max_payload` that is reserved for headers.
const HEADROOM: usize = 1 << 10;
const LEAST_PAYLOAD: usize = 64 << 10;
/// Long enough for brokers that have just started to hold two elections.
const PATIENCE: Duration = Duration::from_secs(25);
const ATTEMPT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(100);

impl JetStream {
    /// Opens the cluster's streams, and creates any that are missing. Any number of processes may do this at once.
    /// Without `replicas`, new streams get 3 if the broker is clustered, and else 1.
    pub async fn open(client: Client, name: &str, replicas: Option<usize>) -> Result<Broker, BadInput> {
        check_name(name)?;
        let server = client.server_info();
        check_server(&server)?;
        let stream = |purpose| Stream::new(&client, format!("{name}-{purpose}"), subject(name, purpose));
        let (journal, parts) = (stream("journal"), stream("parts"));
        // The bucket is made as a stream, since the client's call for that fails on 2.9.
        let values = Stream::new(&client, format!("KV_{name}"), format!("$KV.{name}.>"));

        let plain = |stream: &Stream| Config {
            name: stream.name.clone(),
            subjects: vec![stream.subject.to_string()],
            num_replicas: replicas.unwrap_or(if server.cluster.is_some() { 3 } else { 1 }),
            duplicate_window: DUPLICATE_WINDOW,
            allow_direct: true,
            deny_delete: true,
            ..Config::default()
        };
        let (source, destination) = (journal.subject.to_string(), subject(name, "pushed"));
        let republish = Some(Republish { source, destination, headers_only: false });
        let deadline = Instant::now() + PATIENCE;
        let provide = async |stream, wanted| {
            check_stream(&provide(stream, &wanted, deadline).await?, &wanted, replicas)
        };
        tokio::try_join!(
            provide(&journal, Config { republish, ..plain(&journal) }),
            provide(&parts, plain(&parts)),
            provide(&values, Config { max_messages_per_subject: 1, ..plain(&values) }),
        )?;

        let author = client.new_inbox().rsplit('.').next().unwrap_or_default().to_owned();
        let (name, largest) = (name.to_owned(), server.max_payload - HEADROOM);
        let values = Values(values);
        Ok(Arc::new(Self { client, name, journal, parts, values, largest, author, appends: 0.into() }))
    }
}

fn check_name(name: &str) -> Result<(), BadInput> {
    if (1..=64).contains(&name.len()) && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
    {
        return Ok(());
    }
    Err(BadInput::new(
        format!("`{name}` is not a valid cluster name"),
        "use 1 to 64 letters, digits, `-` and `_`",
    ))
}

fn check_server(server: &ServerInfo) -> Result<(), BadInput> {
    let mut numbers = server.version.trim_start_matches('v').split(['.', '-']).map(|part| part.parse().ok());
    if numbers.next().flatten().zip(numbers.next().flatten()).is_none_or(|version| version < OLDEST) {
        return Err(BadInput::new(
            format!("the broker's version is {}, which lacks what a cluster needs", server.version),
            format!("run nats-server {}.{} or later", OLDEST.0, OLDEST.1),
        ));
    }
    if !server.jetstream {
        return Err(BadInput::new("JetStream is off on the broker", "start nats-server with --jetstream"));
    }
    if server.max_payload < LEAST_PAYLOAD {
        return Err(BadInput::new(
            format!("the broker accepts no message over {} bytes", server.max_payload),
            format!("set its `max_payload` to {LEAST_PAYLOAD} or more"),
        ));
    }
    Ok(())
}

/// Returns the stream's settings, once it exists and has a leader.
async fn provide(stream: &Stream, wanted: &Config, deadline: Instant) -> Result<Config, BadInput> {
    let mut complaint = None;
    loop {
        let mut answer: std::io::Result<Answer<Info>> = once(ATTEMPT, stream.call("INFO", &json!({}))).await;
        if matches!(&answer, Ok(Err(error)) if error.error_code() == ErrorCode::STREAM_NOT_FOUND) {
            answer = once(ATTEMPT, stream.call("CREATE", &json!(wanted))).await;
        }
        match answer {
            Ok(Ok(info)) if stream.span().await.is_ok() => return Ok(info.config),
            Ok(Err(error)) if is_lasting(&error) => return Err(refusal(wanted, &error)),
            Ok(Err(error)) if error.error_code() != ErrorCode::CLUSTER_NOT_AVAILABLE => {
                complaint = Some(refusal(wanted, &error));
            }
            _ => {}
        }
        if Instant::now() > deadline {
            return Err(complaint.unwrap_or_else(|| {
                BadInput::new(
                    format!("JetStream gave no answer on the stream {} in {PATIENCE:?}", stream.name),
                    "start a majority of the broker's servers, and let this user call $JS.API.>",
                )
            }));
        }
        sleep(PAUSE).await;
    }
}

/// Whether an error is permanent. Others are transient, as when a server has yet to join, or another process is
/// creating the same stream.
fn is_lasting(error: &jetstream::Error) -> bool {
    [
        ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT,
        ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED,
        ErrorCode::STREAM_INVALID_CONFIG,
        ErrorCode::MAXIMUM_STREAMS_LIMIT,
    ]
    .contains(&error.error_code())
}

fn refusal(wanted: &Config, error: &jetstream::Error) -> BadInput {
    let Config { name, num_replicas, .. } = wanted;
    let remedy = match error.error_code() {
        ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT => "enable JetStream for this user's account".to_owned(),
        ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED
        | ErrorCode::CLUSTER_NO_PEERS
        | ErrorCode::INSUFFICIENT_RESOURCES => {
            format!(
                "run {num_replicas} servers that have JetStream and free space, or lower `replicas` in [cluster]"
            )
        }
        _ => "check the account's limits and its other streams".to_owned(),
    };
    BadInput::new(format!("the broker refuses the stream {name}: {error}"), remedy)
}

/// Checks an existing stream's settings. A limit of the broker's own would drop entries that are still needed.
fn check_stream(found: &Config, wanted: &Config, replicas: Option<usize>) -> Result<(), BadInput> {
    let name = &found.name;
    if let Some(asked) = replicas.filter(|asked| *asked != found.num_replicas) {
        return Err(BadInput::new(
            format!("`replicas` is {asked}, but the stream {name} has {}", found.num_replicas),
            "leave `replicas` out of [cluster], or change the stream with NATS's own tools",
        ));
    }
    let agreements = [
        ("subjects", found.subjects == wanted.subjects),
        ("republish", found.republish == wanted.republish),
        ("allow_direct", found.allow_direct),
        ("retention", found.retention == wanted.retention),
        ("storage", found.storage == wanted.storage),
        ("duplicate_window", found.duplicate_window >= wanted.duplicate_window),
        ("max_age", found.max_age.is_zero()),
        ("max_msgs", found.max_messages <= 0),
        ("max_bytes", found.max_bytes <= 0),
        ("max_msgs_per_subject", found.max_messages_per_subject.max(0) == wanted.max_messages_per_subject),
    ];
    match agreements.iter().find(|(_, agrees)| !agrees) {
        None => Ok(()),
        Some((setting, _)) => Err(BadInput::new(
            format!("the broker has a stream {name} whose `{setting}` is not what a cluster needs"),
            "if a newer version made it, run that one; if it is another program's, set another `name` in \
             [cluster]; otherwise undo the change to that stream",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_before_2_9_is_refused() {
        let check = |version: &str| {
            let version = version.to_owned();
            check_server(&ServerInfo {
                version,
                jetstream: true,
                max_payload: 1 << 20,
                ..ServerInfo::default()
            })
        };
        for version in ["2.9.0", "2.9.10", "2.10.27", "2.12.0-RC.1", "v2.11", "3.0.0"] {
            assert_eq!(check(version), Ok(()), "{version}");
        }
        for version in ["2.8.4", "2.2.0-beta", "1.14.1", "2", "", "unknown"] {
            assert_eq!(check(version).unwrap_err().remedy, "run nats-server 2.9 or later", "{version}");
        }
    }
}
