//! Entries of JSON as a table with a column for each of their values, for spreadsheets and analysts.
//!
//! The rows wait in a temporary file, since the last one may bring a new column.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};

use eventloom_model::BadInput;
use eventloom_text::Charset;
use rustc_hash::FxHashMap;
use serde_json::value::RawValue;

use crate::records::{self, Fit};

/// The fields that hold times, unless they are a label's.
const TIMES: [&str; 10] =
    ["time", "start", "end", "raised", "last", "decided", "from", "to", "acknowledged.time", "cleared.time"];
/// The field that is left out, since it has many values in each row.
const LEFT_OUT: &str = "evidence";
const LABELS: &str = "values.";

/// The cells of a column that mixes these are text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CellType {
    Number,
    Bool,
    /// RFC 3339.
    Time,
    Text,
}

pub struct Table {
    /// Each field's path, and the type of its cells if it has any.
    columns: Vec<(String, Option<CellType>)>,
    places: FxHashMap<String, usize>,
    row: Vec<String>,
    spool: csv::Writer<File>,
}

const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Removes the apostrophe that keeps a spreadsheet from running a cell as a formula.
#[inline]
pub(crate) fn from_cell_text(cell: &str) -> &str {
    let text = cell.strip_prefix('\'');
    text.filter(|text| text.trim_start_matches('\'').starts_with(FORMULA_SIGNS)).unwrap_or(cell)
}

/// Puts an apostrophe wherever a spreadsheet would see a formula begin. One that splits at semicolons, tabs or line
/// breaks would also begin a cell inside the text.
pub fn as_cell_text(text: &str) -> String {
    if text.parse::<f64>().is_ok() {
        return text.to_owned();
    }
    let mut cell = String::from(if text.starts_with(['\t', '\r']) { "'" } else { "" });
    for part in text.split_inclusive([';', '\t', '\r', '\n']) {
        let start = part.trim_start_matches(|sign: char| sign.is_whitespace() || sign == '"');
        // An apostrophe of the text's own is escaped too, so that reading the cell gives it back.
        if start.starts_with(FORMULA_SIGNS) || (cell.is_empty() && from_cell_text(part) != part) {
            cell.push('\'');
        }
        cell.push_str(part);
    }
    cell
}

impl Table {
    /// Creates a table that begins with the usual columns of this `kind` of entries, and with those of these labels.
    pub fn new(kind: &str, labels: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<Self> {
        let fixed = match kind {
            "readings" => "service time",
            "matches" => "id request key start end state",
            "transitions" => "id alarm type time request key severity summary state raised",
            "alarms" => {
                "id request key severity summary state raised last count acknowledged.by acknowledged.time cleared.time cleared.cause"
            }
            "notices" => "time type subject request key detail",
            "report" => {
                "kind id name from uptime completeness readings missing outages instances ok degraded blind"
            }
            _ => "",
        };
        let mut table = Self::with_columns(fixed.split_whitespace())?;
        labels.into_iter().for_each(|label| _ = table.place(&format!("{LABELS}{}", label.as_ref())));
        Ok(table)
    }

    /// Creates a table that begins with a column for each of these fields.
    pub fn with_columns<'a>(paths: impl Iterator<Item = &'a str>) -> io::Result<Self> {
        let spool = csv::WriterBuilder::new().flexible(true).from_writer(tempfile::tempfile()?);
        let mut table = Self { columns: Vec::new(), places: FxHashMap::default(), row: Vec::new(), spool };
        paths.for_each(|path| _ = table.place(path));
        Ok(table)
    }

    fn place(&mut self, path: &str) -> usize {
        self.places.get(path).copied().unwrap_or_else(|| {
            self.places.insert(path.to_owned(), self.columns.len());
            self.columns.push((path.to_owned(), None));
            self.row.push(String::new());
            self.columns.len() - 1
        })
    }

    /// Adds a JSON object as a row.
    pub fn add(&mut self, entry: &str) -> io::Result<()> {
        self.row.iter_mut().for_each(String::clear);
        self.fill("", entry)?;
        Ok(self.spool.write_record(&self.row)?)
    }

    fn fill(&mut self, prefix: &str, object: &str) -> io::Result<()> {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(object)?;
        for (name, value) in members {
            let (path, value) =
                (if prefix.is_empty() { name } else { format!("{prefix}.{name}") }, value.get());
            let (kind, text) = match value.as_bytes()[0] {
                _ if path == LEFT_OUT => continue,
                b'n' => continue,
                b'{' => {
                    self.fill(&path, value)?;
                    continue;
                }
                b'"' if TIMES.contains(&&*path) => (CellType::Time, serde_json::from_str(value)?),
                b'"' => (CellType::Text, serde_json::from_str(value)?),
                b'[' => (
                    CellType::Text,
                    serde_json::from_str(value)
                        .map_or_else(|_| value.into(), |names: Vec<String>| names.join(", ")),
                ),
                b't' | b'f' => (CellType::Bool, value.to_owned()),
                _ => (CellType::Number, value.to_owned()),
            };
            let place = self.place(&path);
            let known = &mut self.columns[place].1;
            *known = Some(if known.is_none_or(|known| known == kind) { kind } else { CellType::Text });
            self.row[place] = text;
        }
        Ok(())
    }

    /// Each column's heading and type. A label goes by its own name, unless another field has that.
    pub fn columns(&self) -> Vec<(String, CellType)> {
        let column = |(path, kind): &(String, Option<CellType>)| {
            let label = path.strip_prefix(LABELS).filter(|label| !self.places.contains_key(*label));
            let usual = if TIMES.contains(&&**path) { CellType::Time } else { CellType::Text };
            (label.unwrap_or(path).to_owned(), kind.unwrap_or(usual))
        };
        self.columns.iter().map(column).collect()
    }

    /// Shows each row, with a cell for each column. An empty cell has no value.
    pub fn visit_rows(self, mut visit: impl FnMut(&[&str]) -> io::Result<()>) -> io::Result<()> {
        let mut file = self.spool.into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        let mut rows = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(file);
        let mut row = csv::StringRecord::new();
        while rows.read_record(&mut row)? {
            visit(&Vec::from_iter(row.iter().chain(std::iter::repeat("")).take(self.columns.len())))?;
        }
        Ok(())
    }

    /// Writes the table as CSV. A text that a spreadsheet would take for a formula gets an apostrophe before it.
    pub fn write_csv(self, out: impl Write) -> io::Result<()> {
        let (columns, mut out) = (self.columns(), csv::Writer::from_writer(out));
        // The library's own conversion would hide that a pipe has closed.
        let plain = |error: csv::Error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        };
        out.write_record(columns.iter().map(|(heading, _)| as_cell_text(heading))).map_err(plain)?;
        self.visit_rows(|cells| {
            for (cell, (_, kind)) in cells.iter().zip(&columns) {
                if *kind == CellType::Text {
                    out.write_field(as_cell_text(cell))
                } else {
                    out.write_field(cell)
                }
                .map_err(plain)?;
            }
            out.write_record(None::<&str>).map_err(plain)
        })?;
        out.flush()
    }
}

/// A row's line, and each of its cells under its heading.
pub type WrittenRow = (usize, Vec<(String, String)>);

/// The rows of a CSV file as users save it. Its header is the first row that has one of these headings.
pub fn read_table(csv: &[u8], headings: &[&str]) -> Result<Vec<WrittenRow>, BadInput> {
    let fit = |header: &[String]| {
        if headings.iter().any(|name| records::has(header, name)) {
            return Fit::Sure;
        }
        Fit::Unfit(BadInput::new(
            "no header found",
            format!("begin with a row of headings, such as {}", headings.join(",")),
        ))
    };
    let mut rows = Vec::new();
    records::read_all(&Charset::DETECTED.decode(csv)?, fit, |record| {
        let cells =
            record.names.iter().enumerate().map(|(at, name)| (name.clone(), record.cell(at).to_owned()));
        rows.push((record.line, cells.collect()));
        Ok(())
    })?;
    Ok(rows)
}
