//! `eventloom watch`: prints a request's matches live, with no loss or duplicates on reconnection.

use std::io::{self, BufRead, BufReader, Write};
use std::num::NonZeroU64;
use std::time::Duration;

use eventloom_retry::Policy;
use reqwest::Method;
use reqwest::blocking::Response;
use reqwest::header::ACCEPT;

use super::{Connection, json, send, show, with_query};
use crate::failure::Failure;

const RECONNECTING: Policy = Policy { first: Duration::from_millis(100), longest: Duration::from_secs(5) };

#[derive(clap::Args)]
pub struct Arguments {
    /// The request's name
    #[arg(value_name = "NAME")]
    request: String,
    /// Start after this cursor. 0 starts at the oldest stored match
    #[arg(long, value_name = "CURSOR", default_value = "now")]
    after: String,
    /// Stop after this many matches
    #[arg(long, value_name = "N")]
    count: Option<NonZeroU64>,
    #[command(flatten)]
    connection: Connection,
}

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    let client = arguments.connection.open()?;
    let call = || client.call(Method::GET, &["requests", &arguments.request, "matches"]);
    // Resolve "now" to a cursor once, or matches found while disconnected would be skipped.
    let first = json(with_query(with_query(call(), "after", &arguments.after)?, "limit", "1")?)?;
    let mut cursor =
        if arguments.after == "now" { show::text(&first["next"]) } else { arguments.after.clone() };
    eprintln!("watching {} after cursor {cursor}", arguments.request);
    let (mut left, mut backoff) = (arguments.count.map_or(u64::MAX, NonZeroU64::get), RECONNECTING.backoff());
    loop {
        match send(call().header(ACCEPT, "text/event-stream").header("last-event-id", &cursor)) {
            Ok(feed) => {
                print(feed, &mut cursor, &mut left)?;
                if left == 0 {
                    return Ok(());
                }
                eprintln!("warning: the feed has ended; resuming after cursor {cursor}");
                backoff.reset();
            }
            Err(Failure::Io(error)) if error.kind() != io::ErrorKind::PermissionDenied => {}
            Err(failure) => return Err(failure),
        }
        std::thread::sleep(backoff.delay(Duration::ZERO));
    }
}

/// An event counts only once its blank line has come, so one that is cut off is asked for again.
fn print(feed: Response, cursor: &mut String, left: &mut u64) -> io::Result<()> {
    let (mut kind, mut id, mut data) = <(String, String, String)>::default();
    for line in BufReader::new(feed).lines().map_while(Result::ok) {
        match line.split_once(':').map(|(field, value)| (field, value.trim_start().to_owned())) {
            Some(("event", value)) => kind = value,
            Some(("id", value)) => id = value,
            Some(("data", value)) => data = value,
            None if line.is_empty() => {
                if kind == "missed" {
                    eprintln!("warning: {data} matches were missed: the server no longer keeps them");
                } else if !data.is_empty() {
                    writeln!(io::stdout(), "{data}")?;
                    *left -= 1;
                }
                if !id.is_empty() {
                    *cursor = id;
                }
                if *left == 0 {
                    break;
                }
                (kind, id, data) = Default::default();
            }
            _ => {}
        }
    }
    Ok(())
}
