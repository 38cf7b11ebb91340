//! A server's replies, for a person to read.

use std::io::{self, Write};
use std::path::Path;

use serde_json::Value;

use crate::files;

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Text without its quotes, and a list with commas. Control characters could steer a terminal.
pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.replace(char::is_control, " "),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// Prints the server's warnings about a file.
pub fn warnings(path: &Path, reply: &Value) {
    files::warn(path, items(&reply["warnings"]).iter().map(text));
}

pub fn document(value: &Value) -> io::Result<()> {
    writeln!(io::stdout(), "{value:#}")
}

/// Each column is a heading and a JSON pointer into a row.
pub fn table(rows: &[Value], columns: &[(&str, &str)]) -> io::Result<()> {
    let cells = |row: &Value| {
        columns.iter().map(|(_, pointer)| row.pointer(pointer).map(text).unwrap_or_default()).collect()
    };
    let headings = columns.iter().map(|(heading, _)| heading.to_string()).collect();
    let lines: Vec<Vec<String>> = [headings].into_iter().chain(rows.iter().map(cells)).collect();
    let width =
        |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or_default();
    let widths: Vec<usize> = (0..columns.len()).map(width).collect();
    let mut out = io::stdout().lock();
    for line in &lines {
        let padded = line
            .iter()
            .zip(&widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.chars().count()));
        writeln!(out, "{}", padded.collect::<String>().trim_end())?;
    }
    Ok(())
}
