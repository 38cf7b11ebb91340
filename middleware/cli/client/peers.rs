//! `eventloom peers`.

use std::slice;

use reqwest::Method;
use serde_json::json;

use super::{Connection, json, send, show};
use crate::failure::Failure;

const COLUMNS: [(&str, &str); 6] = [
    ("NAME", "/name"),
    ("STATUS", "/live/status"),
    ("SERVICES", "/live/services"),
    ("MATCHES", "/live/matches"),
    ("FORWARDED", "/live/forwarded"),
    ("DETAIL", "/live/detail"),
];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add or replace a peer, and import its running requests as services
    Add {
        /// The peer's name
        name: String,
        /// The peer's URL. Omit it for a peer that has a [peers.NAME] section in the server's configuration
        url: Option<String>,
        /// Import only these requests, or none if no name follows. A name may end in `*`
        #[arg(long, value_name = "REQUEST", num_args = 0..)]
        import: Option<Vec<String>>,
        /// Let the server forward instances and their readings to this peer
        #[arg(long)]
        forward: bool,
        /// How long the peer may be silent before it counts as down [default: 5s]
        #[arg(long, value_name = "DURATION")]
        timeout: Option<String>,
    },
    /// List the peers and their status
    List {
        /// Print the server's whole reply
        #[arg(long)]
        json: bool,
    },
    /// Print a peer as JSON
    Show {
        /// The peer's name
        name: String,
    },
    /// Remove a peer and its services. The requests that use them are planned again
    Remove {
        /// The peer's name
        name: String,
    },
}

pub fn main(arguments: Arguments) -> Result<(), Failure> {
    let client = arguments.connection.open()?;
    match arguments.action {
        Action::Add { name, url, import, forward, timeout } => {
            let mut body = json!({"url": url, "import": import, "forward": forward, "timeout": timeout});
            body.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
            let peer = json(client.call(Method::PUT, &["peers", &name]).json(&body))?;
            for skipped in show::items(&peer["live"]["skipped"]) {
                eprintln!("warning: not imported: {}", show::text(skipped));
            }
            if let Some(refusal) = peer["live"].get("refusal").map(show::text).filter(|why| !why.is_empty()) {
                eprintln!("warning: nothing can be forwarded: {refusal}");
            }
            show::table(slice::from_ref(&peer), &COLUMNS)?;
        }
        Action::List { json: true } => show::document(&client.get(&["peers"])?)?,
        Action::List { json: false } => {
            show::table(show::items(&client.get(&["peers"])?["peers"]), &COLUMNS)?
        }
        Action::Show { name } => show::document(&client.get(&["peers", &name])?)?,
        Action::Remove { name } => _ = send(client.call(Method::DELETE, &["peers", &name]))?,
    }
    Ok(())
}
