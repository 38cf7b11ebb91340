//! The server's log, on standard error.

use std::io::{self, Write};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use eventloom_runtime::{Output, State};
use tracing::Level;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::config::{Log, LogFormat, LogLevel};

/// What is logged to this target is written at every level.
pub const ALWAYS: &str = "eventloom::always";
/// How many lines may wait to be written. More are dropped, and counted.
const BACKLOG: usize = 16_384;
/// How long the program waits at exit for queued lines to be written.
const FLUSH: Duration = Duration::from_secs(2);

enum Message {
    Line(Vec<u8>),
    Flush(SyncSender<()>),
}

/// The queue of log lines. They are logged while the node is locked, so a stalled reader must never block the writer.
#[derive(Clone)]
struct Queue(SyncSender<Message>);

/// Writes out the waiting lines when it is dropped.
pub struct Logging(Queue);

/// Starts logging. Call it once. Libraries are not logged: they may print the secrets that they are given.
pub fn start(log: &Log) -> Logging {
    let (sender, messages) = sync_channel(BACKLOG);
    std::thread::spawn(move || {
        for message in messages {
            match message {
                Message::Line(line) => _ = io::stderr().write_all(&line),
                Message::Flush(done) => _ = done.send(()),
            }
        }
    });
    let level = match log.level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let queue = Queue(sender.clone());
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(move || queue.clone());
    let lines = match log.format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let ours = Targets::new().with_target("eventloom", level).with_target(ALWAYS, Level::INFO);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(ours))
        .expect("the log is started once");
    Logging(Queue(sender))
}

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.0.try_send(Message::Line(line.to_vec())).is_err() {
            metrics::counter!("eventloom_log_lines_dropped_total").increment(1);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Logging {
    fn drop(&mut self) {
        let (done, flushed) = sync_channel(1);
        _ = self.0.0.try_send(Message::Flush(done));
        _ = flushed.recv_timeout(FLUSH);
    }
}

/// Logs any output of the node other than a match.
pub(crate) fn record(output: &Output) {
    match output {
        Output::Plan(change) => tracing::info!(
            request = &*change.request,
            key = change.key.as_deref(),
            plan = change.number,
            cause = change.cause.name(),
            step = change.step.map(|step| step.name()),
            members = change.members.join(" "),
            micros = change.micros,
            "plan changed"
        ),
        Output::State(change) => {
            let (request, key, state) = (&*change.request, change.key.as_deref(), change.state.name());
            match change.state {
                State::Ok => tracing::info!(request, key, state, "state changed"),
                _ => tracing::warn!(request, key, state, detail = change.detail, "state changed"),
            }
        }
        Output::Notice(one) => notice(one.kind.name(), &one.subject, &one.detail),
        Output::Match(_) | Output::Search(_) => {}
    }
}

/// Logs a notice, with the fields that it has in the stream.
pub(crate) fn notice(kind: &str, subject: &str, detail: &str) {
    match kind.rsplit('_').next() {
        Some("up" | "recovered") => tracing::info!("type" = kind, subject, detail, "notice"),
        _ => tracing::warn!("type" = kind, subject, detail, "notice"),
    }
}
