//! `eventloom export`: a server's history, as a file.

use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use eventloom_connectors::Table;
use eventloom_model::BadInput;
use reqwest::Method;

use super::{Client, Connection, send, show, with_query};
use crate::failure::Failure;
use crate::files::{self, unwritable};
use crate::parquet_file;

#[derive(clap::Args)]
pub struct Arguments {
    /// What to export
    what: What,
    /// The services, for readings; the requests, for matches and alarms [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The start of the period: a time such as 2026-06-01T08:00:00+02:00, a date in UTC, or an age such as 24h
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// The end of the period, exclusive
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The file format [default: from the file's extension, or else csv]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum What {
    Readings,
    Matches,
    Alarms,
    Notices,
    /// Each sensor's uptime and completeness, and each request's time within its bounds
    Report,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Csv,
    #[value(alias = "ndjson")]
    Jsonl,
    Parquet,
}

pub fn main(arguments: &Arguments) -> Result<(), Failure> {
    let (client, output) = (
        arguments.connection.open()?,
        arguments.output.as_deref().filter(|path| !files::is_standard_input(path)),
    );
    let format = match (arguments.format, output.map(files::extension)) {
        (Some(format), _) => format,
        (None, Some(extension)) if !matches!(&*extension, "" | "txt") => Format::from_str(&extension, true)
            .map_err(|_| {
            let cause = format!("the format of a .{extension} file cannot be written");
            BadInput::new(cause, "end the name in .csv, .jsonl or .parquet, or give --format")
        })?,
        _ => Format::Csv,
    };
    let Some(path) = output else { return write(&client, arguments, format, io::stdout()) };
    // An export that fails leaves an earlier one as it was.
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path));
    let file = file.map_err(|error| unwritable(path, &error))?;
    write(&client, arguments, format, file.as_file())?;
    Ok(file.persist(path).map(drop).map_err(|error| unwritable(path, &error.error))?)
}

fn write(
    client: &Client,
    arguments: &Arguments,
    format: Format,
    out: impl Write + Send,
) -> Result<(), Failure> {
    let (mut out, kind) = (BufWriter::new(out), arguments.what.to_possible_value().expect("none is skipped"));
    let mut table = Table::new(kind.get_name(), None::<&str>)?;
    let count = fetch(client, arguments, |entry| match format {
        Format::Jsonl => writeln!(out, "{entry}"),
        Format::Csv | Format::Parquet => table.add(entry),
    })?;
    match format {
        Format::Jsonl => {}
        Format::Csv => table.write_csv(&mut out)?,
        Format::Parquet => parquet_file::write(table, &mut out)?,
    }
    out.flush()?;
    eprintln!("rows: {count}");
    Ok(())
}

/// Shows each entry, and gives their number.
fn fetch(
    client: &Client,
    arguments: &Arguments,
    mut visit: impl FnMut(&str) -> io::Result<()>,
) -> Result<u64, Failure> {
    let all = |list: &str, field: &str| -> Result<Vec<String>, Failure> {
        let name = |one: &serde_json::Value| one[field].as_str().unwrap_or_default().to_owned();
        Ok(show::items(&client.get(&[list])?[list]).iter().map(name).collect())
    };
    let names = match (arguments.what, &arguments.names[..]) {
        (What::Readings, []) => all("services", "id")?,
        (What::Matches, []) => all("requests", "name")?,
        (_, []) => vec![String::new()],
        (What::Notices | What::Report, _) => {
            Err(BadInput::new("notices and the report take no names", "leave them out"))?
        }
        (_, names) => names.to_vec(),
    };
    let mut count = 0;
    for name in &names {
        let mut call = match arguments.what {
            What::Readings => client.call(Method::GET, &["services", name, "readings"]),
            What::Matches => client.call(Method::GET, &["requests", name, "matches"]),
            What::Alarms if name.is_empty() => client.call(Method::GET, &["alarms"]),
            What::Alarms => with_query(client.call(Method::GET, &["alarms"]), "request", name)?,
            What::Notices => client.call(Method::GET, &["notices"]),
            What::Report => client.call(Method::GET, &["report"]),
        };
        for (parameter, value) in
            [("format", Some("jsonl")), ("from", arguments.from.as_deref()), ("to", arguments.to.as_deref())]
        {
            if let Some(value) = value {
                call = with_query(call, parameter, value)?;
            }
        }
        for line in BufReader::with_capacity(1 << 18, send(call)?).lines() {
            visit(&line?)?;
            count += 1;
        }
    }
    Ok(count)
}
