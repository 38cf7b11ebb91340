//! `eventloom publish`: readings or quality updates, sent as they are.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::{Client, Connection, json, show, with_query};
use crate::failure::Failure;
use crate::files::{media_type, open, unreadable};

/// JSON Lines go in calls of about this many bytes.
const BATCH: usize = 1 << 20;
const COUNTS: [&str; 5] = ["read", "accepted", "duplicate", "invalid", "unrouted"];
/// The most set-aside rows that are printed individually.
const MOST_WARNINGS: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// Readings: CSV, JSON or JSON Lines. `-` is standard input, from which JSON Lines are sent as they come
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    /// Send these quality updates instead
    #[arg(long, value_name = "FILE", num_args = 0.., default_missing_value = "-", conflicts_with = "files")]
    qos: Option<Vec<PathBuf>>,
    /// A template that builds each row's service id from its fields, such as traffic-{REPORT_ID}
    #[arg(long, value_name = "TEMPLATE", conflicts_with = "qos")]
    service_id: Option<String>,
    /// The name of a mapping that is stored on the server
    #[arg(long, value_name = "NAME", conflicts_with = "qos")]
    mapping: Option<String>,
    /// The message topic, for a mapping that reads fields from it
    #[arg(long, value_name = "TOPIC", requires = "mapping")]
    topic: Option<String>,
    /// Send each file in one call, with this media type
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

/// The sum of a server's replies.
#[derive(Default)]
pub struct Totals {
    counts: [u64; COUNTS.len()],
    warnings: usize,
}

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    let (client, mut totals) = (arguments.connection.open()?, Totals::default());
    let files = arguments.qos.as_ref().unwrap_or(&arguments.files);
    let sent = files.iter().try_for_each(|path| publish(&client, arguments, path, &mut totals));
    // After a failure, the counts say how far it got.
    if sent.is_ok() || totals.counts[0] > 0 {
        writeln!(io::stdout(), "{}", totals.to_json())?;
    }
    sent
}

fn publish(client: &Client, arguments: &Arguments, path: &Path, totals: &mut Totals) -> Result<(), Failure> {
    let post = |body: Vec<u8>, media_type: &str| {
        let mut call = client.call(Method::POST, &[if arguments.qos.is_some() { "qos" } else { "events" }]);
        let Arguments { service_id, mapping, topic, .. } = arguments;
        for (name, value) in [("service_id", service_id), ("mapping", mapping), ("topic", topic)] {
            if let Some(value) = value {
                call = with_query(call, name, value)?;
            }
        }
        json(call.header(CONTENT_TYPE, media_type).body(body)).map_err(|failure| failure.in_file(path))
    };
    let failed = |error| unreadable(path, &error);
    let (mut input, mut batch) = (BufReader::with_capacity(BATCH, open(path)?), Vec::new());
    input.read_until(b'\n', &mut batch).map_err(failed)?;
    let is_row = serde_json::from_slice(&batch).is_ok_and(|row: Value| row.is_object());
    if !is_row || arguments.content_type.is_some() {
        input.read_to_end(&mut batch).map_err(failed)?;
        totals.add(
            &post(batch, arguments.content_type.as_deref().unwrap_or(media_type(path)))?,
            Some((path, 0)),
        );
        return Ok(());
    }
    let mut lines = 0;
    while !batch.is_empty() {
        // Send all complete lines now, since the next line may not arrive for a long time.
        let whole = input.buffer().iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        batch.extend(&input.buffer()[..whole]);
        input.consume(whole);
        let before = lines;
        lines += batch.iter().filter(|byte| **byte == b'\n').count();
        if !batch.trim_ascii().is_empty() {
            totals.add(&post(batch.clone(), "application/json")?, Some((path, before)));
        }
        batch.clear();
        input.read_until(b'\n', &mut batch).map_err(failed)?;
    }
    Ok(())
}

impl Totals {
    /// `origin` is the file that the rows came from, and how many of its lines went in earlier calls.
    pub fn add(&mut self, reply: &Value, origin: Option<(&Path, usize)>) {
        for (count, name) in self.counts.iter_mut().zip(COUNTS) {
            *count += reply[name].as_u64().unwrap_or_default();
        }
        let examples =
            show::items(&reply["set_aside"]).iter().flat_map(|topic| show::items(&topic["examples"]));
        for example in examples.map(show::text).take(MOST_WARNINGS - self.warnings) {
            self.warnings += 1;
            let placed = example.strip_prefix("line ").and_then(|rest| rest.split_once(": "));
            match (placed.and_then(|(line, why)| Some((line.parse::<usize>().ok()?, why))), origin) {
                (Some((line, why)), Some((path, before))) => {
                    eprintln!("warning: {}, line {}: {why}", path.display(), before + line)
                }
                (Some((_, why)), None) => eprintln!("warning: {why}"),
                (None, _) => eprintln!("warning: {example}"),
            }
        }
    }

    pub fn to_json(&self) -> Value {
        COUNTS.into_iter().zip(self.counts.map(|count| json!(count))).collect()
    }
}
