//! `eventloom apply` and `eventloom dump`.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use eventloom_model::BadInput;
use eventloom_server::SITE_FOLDERS;
use reqwest::Method;
use serde_json::{Value, json};
use similar::TextDiff;

use super::{Connection, json, show, with_query};
use crate::failure::Failure;
use crate::files::unwritable;
use crate::site;

/// The most added or removed services that are listed by name.
const MOST_NAMED: usize = 50;

#[derive(clap::Args)]
pub struct Apply {
    /// The site's folder, with any of the subfolders services, requests, mappings, sources and subscriptions
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Show the difference, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also remove whatever is not in the files. Removing a request deletes its matches and alarms
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Dump {
    /// The folder to write to. It must not contain a site yet
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

pub fn apply(arguments: &Apply) -> Result<(), Failure> {
    let (files, client) = (site::read(&arguments.folder)?, arguments.connection.open()?);
    let call = with_query(client.call(Method::POST, &["site"]), "prune", &arguments.prune.to_string())?;
    let reply =
        json(with_query(call, "dry_run", &arguments.dry_run.to_string())?.json(&json!({"files": files})))?;
    show::warnings(&arguments.folder, &reply);
    let (mut out, mut counts, mut services) = (io::stdout().lock(), [0; 3], 0);
    for change in show::items(&reply["changes"]) {
        let (before, after, kind) = (&change["before"], &change["after"], show::text(&change["kind"]));
        let (place, verb) = match (before, after) {
            (Value::Null, _) => (0, "add   "),
            (_, Value::Null) => (2, "remove"),
            _ => (1, "change"),
        };
        counts[place] += 1;
        services += usize::from(kind == "service" && place != 1);
        if kind != "service" || place == 1 || services <= MOST_NAMED {
            writeln!(out, "{verb}  {kind} {}", show::text(&change["name"]))?;
        }
        if place == 1 && kind != "rdf" {
            write_difference(&mut out, before, after)?;
        }
    }
    if services > MOST_NAMED {
        writeln!(out, "and {} more services are added or removed", services - MOST_NAMED)?;
    }
    let ([added, changed, removed], unchanged) = (counts, &reply["unchanged"]);
    let lead = if arguments.dry_run { "a dry run, so nothing was stored: " } else { "" };
    eprintln!("{lead}{added} added, {changed} changed, {removed} removed, {unchanged} left as they are");
    Ok(())
}

fn write_difference(out: &mut impl Write, before: &Value, after: &Value) -> io::Result<()> {
    let [before, after] =
        [before, after].map(|form| form.as_str().map_or_else(|| format!("{form:#}"), str::to_owned) + "\n");
    let difference = TextDiff::from_lines(&before, &after).unified_diff().context_radius(2).to_string();
    let mut lines = difference.lines().filter(|line| !line.starts_with("@@"));
    lines.try_for_each(|line| writeln!(out, "        {}", show::text(&line.into())))
}

pub fn dump(arguments: &Dump) -> Result<(), Failure> {
    let folder = &arguments.folder;
    for kind in SITE_FOLDERS {
        if let Some(path) = site::files_of(folder, kind)?.first() {
            let remedy = "give a new folder, or remove the old site's folders first";
            return Err(BadInput::new("this folder already holds a site", remedy)
                .in_file(path.display())
                .into());
        }
    }
    let reply = arguments.connection.open()?.get(&["site"])?;
    show::warnings(folder, &reply);
    let files = reply["files"].as_object().cloned().unwrap_or_default();
    for (name, text) in &files {
        if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(
                io::Error::other(format!("the server names a file outside the folder: {name:?}")).into()
            );
        }
        let path = folder.join(name);
        let written = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        written
            .and_then(|()| std::fs::write(&path, text.as_str().unwrap_or_default()))
            .map_err(|error| unwritable(&path, &error))?;
    }
    eprintln!("{} files written to {}", files.len(), folder.display());
    Ok(())
}
