//! `eventloom services import`.

use std::io::{self, Write};
use std::path::PathBuf;

use reqwest::Method;

use super::{Client, json, show, with_query};
use crate::failure::Failure;
use crate::files::read;

#[derive(clap::Args)]
pub struct Arguments {
    /// A JSON service description, with {COLUMN} placeholders in its strings
    #[arg(long, value_name = "FILE")]
    template: PathBuf,
    /// Show what would be added, changed or left unchanged, without applying it
    #[arg(long)]
    dry_run: bool,
    /// Print the server's whole reply
    #[arg(long)]
    json: bool,
    /// The CSV file, with a row for each service. `-` is standard input
    csv: PathBuf,
}

pub fn main(client: &Client, arguments: &Arguments) -> Result<(), Failure> {
    let template = read(&arguments.template)?;
    let template =
        eventloom_text::decode(&template).map_err(|bad| bad.in_file(arguments.template.display()))?;
    let call = with_query(client.call(Method::POST, &["imports"]), "template", &template)?;
    let call = with_query(call, "dry_run", &arguments.dry_run.to_string())?;
    let reply = json(call.header("content-type", "text/csv").body(read(&arguments.csv)?))?;
    show::warnings(&arguments.csv, &reply);
    if arguments.json {
        return Ok(show::document(&reply)?);
    }
    let [added, changed, unchanged] = ["added", "changed", "unchanged"].map(|key| show::items(&reply[key]));
    let mut out = io::stdout().lock();
    for id in added {
        writeln!(out, "add     {}", show::text(id))?;
    }
    for service in changed {
        for (key, change) in service["changes"].as_object().into_iter().flatten() {
            writeln!(
                out,
                "change  {}  {key}: {} -> {}",
                show::text(&service["id"]),
                change["from"],
                change["to"]
            )?;
        }
    }
    let counts =
        format!("{} added, {} changed, {} left as they are", added.len(), changed.len(), unchanged.len());
    if arguments.dry_run {
        eprintln!("the first row gives {}\na dry run, so nothing was stored: {counts}", reply["example"])
    } else {
        eprintln!("{counts}")
    }
    Ok(())
}
