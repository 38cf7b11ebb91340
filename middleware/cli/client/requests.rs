//! `eventloom requests`.

use std::io;
use std::path::{Path, PathBuf};

use eventloom_semantic::read_queries;
use reqwest::Method;
use serde_json::Value;

use super::{Connection, send, show, upload, with_query};
use crate::failure::Failure;
use crate::files;

const COLUMNS: [(&str, &str); 4] =
    [("NAME", "/name"), ("STATE", "/state"), ("MATCHES", "/matches"), ("DETAIL", "/detail")];
const PLAN_COLUMNS: [(&str, &str); 3] = [("NAME", "/name"), ("STATE", "/state"), ("MEMBERS", "/members")];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start the requests in a file, all or none, and print their members
    Add {
        /// The requests, in the request language, continuous SPARQL or RDF. `-` is standard input
        file: PathBuf,
        /// Also edit the running requests of the same names, all or none
        #[arg(long)]
        replace: bool,
    },
    /// List the requests and their states
    List {
        /// Print the server's whole reply
        #[arg(long)]
        json: bool,
    },
    /// Print a request as JSON, with its plans and their explanations
    Show {
        /// The request's name
        name: String,
    },
    /// Replace a running request with the one in a file. It keeps its matches
    Edit {
        /// The request's name
        name: String,
        /// The new request, under the same name
        file: PathBuf,
    },
    /// Stop a request
    Remove {
        /// The request's name
        name: String,
    },
}

pub fn main(arguments: Arguments) -> Result<(), Failure> {
    let client = arguments.connection.open()?;
    match arguments.action {
        Action::Add { file, replace } => {
            let mut call = client.call(Method::POST, &["requests"]);
            if replace {
                call = with_query(call, "replace", "true")?;
            }
            let reply =
                upload(call, &file, |bytes| with_heading(&bytes, &file).map_or(bytes, String::into_bytes))?;
            show_started(reply.get("requests").map_or(std::slice::from_ref(&reply), show::items))?;
        }
        Action::List { json: true } => show::document(&client.get(&["requests"])?)?,
        Action::List { json: false } => {
            show::table(show::items(&client.get(&["requests"])?["requests"]), &COLUMNS)?
        }
        Action::Show { name } => show::document(&client.get(&["requests", &name])?)?,
        Action::Edit { name, file } => {
            // PUT would start a request whose name is mistyped.
            client.get(&["requests", &name])?;
            show_started(&[client.upload(Method::PUT, &["requests", &name], &file)?])?;
        }
        Action::Remove { name } => _ = send(client.call(Method::DELETE, &["requests", &name]))?,
    }
    Ok(())
}

fn show_started(requests: &[Value]) -> io::Result<()> {
    for request in requests.iter().filter(|request| request["state"] != "ok") {
        let [name, state, detail] = ["name", "state", "detail"].map(|field| show::text(&request[field]));
        eprintln!("warning: {name} is {state}: {detail}");
    }
    show::table(requests, &PLAN_COLUMNS)
}

/// Names a query after its file, as `run` does. None if it needs no name, or has an error for the server to report.
fn with_heading(bytes: &[u8], file: &Path) -> Option<String> {
    let stem = files::stem(file)?;
    let text = eventloom_text::decode(bytes).ok().filter(|text| eventloom_language::is_query(text))?;
    let named = read_queries(&text, Some(&*stem)).ok()?;
    (named != read_queries(&text, None).ok()?)
        .then(|| named.iter().map(|query| format!("{query}\n")).collect())
}
