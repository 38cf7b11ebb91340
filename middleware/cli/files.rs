//! The files that a command is given, and what it says of one that it cannot use.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use eventloom_model::BadInput;

const REMEDY: &str = "check the path and its permissions";

pub fn unreadable(path: &Path, error: &io::Error) -> BadInput {
    BadInput::new(format!("cannot be opened: {error}"), REMEDY).in_file(path.display())
}

pub fn unwritable(path: &Path, error: &io::Error) -> BadInput {
    BadInput::new(format!("cannot be written: {error}"), REMEDY).in_file(path.display())
}

/// In lower case. That of `data.csv.gz` is `csv`.
pub fn extension(path: &Path) -> String {
    match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()) {
        Some(last) if last == "gz" => extension(&path.with_extension("")),
        last => last.unwrap_or_default(),
    }
}

pub fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

/// The file's name without its extension. Standard input has none.
pub fn stem(path: &Path) -> Option<String> {
    path.file_stem().filter(|_| !is_standard_input(path)).map(|stem| stem.to_string_lossy().into_owned())
}

pub fn open(path: &Path) -> Result<Box<dyn Read + Send>, BadInput> {
    if is_standard_input(path) {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(|error| unreadable(path, &error))?))
}

pub fn read(path: &Path) -> Result<Vec<u8>, BadInput> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).map_err(|error| unreadable(path, &error))?;
    Ok(bytes)
}

pub fn warn(path: &Path, warnings: impl IntoIterator<Item = String>) {
    warnings.into_iter().for_each(|warning| eprintln!("warning: {}: {warning}", path.display()));
}

/// A file's media type. If the extension does not identify it, the content decides.
pub fn media_type(path: &Path) -> &'static str {
    match extension(path).as_str() {
        "csv" | "tsv" | "tab" => "text/csv",
        "json" | "jsonl" | "ndjson" => "application/json",
        "ttl" | "n3" => "text/turtle",
        "nt" => "application/n-triples",
        "rdf" | "owl" => "application/rdf+xml",
        "lp" => eventloom_connectors::LINE_PROTOCOL,
        "senml" => "application/senml+json",
        "rq" | "sparql" | "rspql" | "csparql" => "application/sparql-query",
        "jsonld" => "application/ld+json",
        _ => "application/octet-stream",
    }
}
