//! `eventloom services`.

use std::io::{self, Write};
use std::path::PathBuf;

use reqwest::Method;
use serde_json::json;

use super::{Connection, import, send, show};
use crate::failure::Failure;

const COLUMNS: [(&str, &str); 5] = [
    ("ID", "/id"),
    ("STATUS", "/live/status"),
    ("MODE", "/live/mode"),
    ("FEATURE", "/feature"),
    ("PATTERN", "/pattern"),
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
    /// Register or replace the services in files of RDF, CSV or JSON, and print the ids of those that changed
    Add {
        /// Files of service descriptions. `-` is standard input
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
    /// Register a service for each row of any CSV, through a template
    Import(import::Arguments),
    /// List the services and their status
    List {
        /// Print the server's whole reply
        #[arg(long)]
        json: bool,
    },
    /// Print a service as JSON
    Show {
        /// The service's id
        id: String,
    },
    /// Remove a service. The requests that use it are planned again
    Remove {
        /// The service's id
        id: String,
    },
    /// Pin or exclude a service, or put it into maintenance
    Mode {
        /// The service's id
        id: String,
        /// How the planner treats the service
        #[arg(value_parser = ["normal", "pinned", "excluded", "maintenance"])]
        mode: String,
        /// Restore the previous mode after this duration, such as 2h
        #[arg(long = "for", value_name = "DURATION", conflicts_with = "until")]
        length: Option<String>,
        /// Restore the previous mode at this time, such as 2026-06-01T08:00:00+02:00
        #[arg(long, value_name = "TIME")]
        until: Option<String>,
    },
}

pub fn main(arguments: Arguments) -> Result<(), Failure> {
    let client = arguments.connection.open()?;
    match arguments.action {
        Action::Add { files } => {
            for path in files {
                for id in show::items(&client.upload(Method::POST, &["services"], &path)?["services"]) {
                    writeln!(io::stdout(), "{}", show::text(id))?;
                }
            }
        }
        Action::Import(arguments) => import::main(&client, &arguments)?,
        Action::List { json: true } => show::document(&client.get(&["services"])?)?,
        Action::List { json: false } => {
            show::table(show::items(&client.get(&["services"])?["services"]), &COLUMNS)?
        }
        Action::Show { id } => show::document(&client.get(&["services", &id])?)?,
        Action::Remove { id } => _ = send(client.call(Method::DELETE, &["services", &id]))?,
        Action::Mode { id, mode, length, until } => {
            let body = json!({"mode": mode, "for": length, "until": until});
            send(client.call(Method::PUT, &["services", &id, "mode"]).json(&body))?;
        }
    }
    Ok(())
}
