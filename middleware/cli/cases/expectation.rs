//! A file of the matches or alarms that a test case expects, and its comparison with the results.
//!
//! Only the columns that the file has are compared. An empty cell expects no value.

use std::fs::File;
use std::io;
use std::path::Path;

use eventloom_connectors::{Table, WrittenRow, as_cell_text, read_table};
use eventloom_model::{BadInput, Timestamp, composed};
use serde_json::{Map, Value};

use crate::files;
use crate::inputs::Inputs;

/// The most differing rows that are shown for one file.
const MOST_SHOWN: usize = 20;

pub(super) struct Kind {
    pub name: &'static str,
    /// Those that `--update` writes, besides the labels.
    written: &'static [&'static str],
    /// The others that a file may have.
    optional: &'static [&'static str],
}

pub(super) const KINDS: [Kind; 2] = [
    Kind {
        name: "matches",
        written: &["request", "key", "end"],
        optional: &["id", "start", "state", "plan"],
    },
    Kind {
        name: "alarms",
        written: &["request", "key", "raised", "cleared.time", "severity", "summary"],
        optional: &["id", "state", "last", "count", "cleared.cause"],
    },
];

pub(super) struct Expectation {
    file: String,
    /// Each heading, and the path of its field.
    columns: Vec<(String, Vec<String>)>,
    rows: Vec<WrittenRow>,
    usual: &'static [&'static str],
}

const TIMES: [&str; 5] = ["start", "end", "raised", "last", "cleared.time"];

/// With no offset, it is in UTC.
fn time(written: &str) -> Option<Timestamp> {
    Timestamp::parse(written).or_else(|| Timestamp::parse(&format!("{written}Z")))
}

fn field<'a>(entry: &'a Value, path: &[impl AsRef<str>]) -> &'a Value {
    path.iter().fold(entry, |value, key| &value[key.as_ref()])
}

/// Numbers agree to the digits that are written, and times as instants.
fn agrees(written: &str, value: &Value) -> bool {
    match value {
        Value::Null => written.is_empty(),
        Value::Bool(truth) => written.eq_ignore_ascii_case(&truth.to_string()),
        Value::Number(number) => {
            let (written, found) =
                (written.replace(',', ".").replace('−', "-"), number.as_f64().unwrap_or(f64::NAN));
            // A whole number is exact, or 0 would pass for 0.4.
            let margin = match written.split_once('.').filter(|_| !written.contains(['e', 'E'])) {
                Some((_, decimals)) => 0.5 * 10f64.powi(-(decimals.len() as i32)),
                None => 0.0,
            };
            written.parse::<f64>().is_ok_and(|wanted| (wanted - found).abs() <= margin + found.abs() * 1e-12)
        }
        Value::String(text) => {
            let (written, text) = (&*composed(written), &composed(text));
            written == text.trim()
                || written == as_cell_text(text.trim())
                || time(written).is_some_and(|time| Timestamp::parse(text) == Some(time))
        }
        _ => false,
    }
}

impl Kind {
    pub fn write(&self, found: &[Value], path: &Path) -> io::Result<()> {
        let mut table = Table::with_columns(self.written.iter().copied())?;
        for entry in found {
            let cells = self
                .written
                .iter()
                .map(|name| (name.to_string(), field(entry, &Vec::from_iter(name.split('.'))).clone()));
            let labels = (self.name == "matches").then(|| ("values".to_owned(), entry["values"].clone()));
            table.add(&Value::Object(Map::from_iter(cells.chain(labels))).to_string())?;
        }
        table.write_csv(File::create(path)?)
    }
}

impl Expectation {
    pub fn read(kind: &Kind, path: &Path, inputs: &Inputs) -> Result<Self, BadInput> {
        let labels: Vec<_> = inputs.requests.iter().flat_map(|request| request.pattern.values()).collect();
        let fields = || kind.written.iter().chain(kind.optional).copied();
        let known: Vec<&str> = fields().chain(labels.iter().map(|label| &**label)).collect();
        let rows = read_table(&files::read(path)?, &known)?;
        let column = |(heading, _): &(String, String)| {
            let name = if heading.eq_ignore_ascii_case("cleared") { "cleared.time" } else { heading };
            let fixed = fields()
                .find(|one| one.eq_ignore_ascii_case(name))
                .map(|one| one.split('.').map(str::to_owned).collect());
            let name = name.strip_prefix("values.").unwrap_or(name);
            let label = labels
                .iter()
                .find(|label| ***label == *name)
                .or(labels.iter().find(|label| label.eq_ignore_ascii_case(name)));
            let path = fixed.or(label.map(|label| vec!["values".to_owned(), label.to_string()]));
            let unknown = || {
                BadInput::new(
                    format!("{} have no `{heading}`", kind.name),
                    format!("head the columns with any of {}", known.join(", ")),
                )
            };
            Ok((heading.clone(), path.ok_or_else(unknown)?))
        };
        let columns: Vec<(String, Vec<String>)> = rows
            .first()
            .into_iter()
            .flat_map(|(_, cells)| cells)
            .map(column)
            .collect::<Result<_, BadInput>>()?;
        for (line, cells) in &rows {
            let mut times =
                cells.iter().zip(&columns).filter(|(_, (_, path))| TIMES.contains(&&*path.join(".")));
            if let Some(((heading, cell), _)) =
                times.find(|((_, cell), _)| !cell.is_empty() && time(cell).is_none())
            {
                let cause = format!("\"{cell}\" under `{heading}` is not a time");
                return Err(BadInput::new(cause, "write it like 2026-06-01T08:00:00Z").on_line(*line));
            }
        }
        Ok(Self { file: format!("{}.csv", kind.name), columns, rows, usual: kind.written })
    }

    /// Compares the expected rows with `found`, in any order. Returns lines that describe the differences.
    pub fn compare(&self, found: &[Value]) -> Vec<String> {
        let (mut left, mut lines): (std::collections::VecDeque<_>, _) = (found.iter().collect(), Vec::new());
        for (line, cells) in &self.rows {
            let is_it = |entry: &&Value| {
                cells.iter().zip(&self.columns).all(|((_, cell), (_, path))| agrees(cell, field(entry, path)))
            };
            if left.iter().position(is_it).and_then(|place| left.remove(place)).is_none() {
                let cells = cells.iter().map(|(heading, cell)| (&**heading, cell.clone()));
                lines.push(format!("- expected, on line {line} of {}: {}", self.file, shown(cells)));
            }
        }
        let usual: Vec<_> = self
            .usual
            .iter()
            .map(|name| (name.to_string(), name.split('.').map(str::to_owned).collect()))
            .collect();
        let text = |value: &Value| {
            value.as_str().map_or_else(
                || if value.is_null() { String::new() } else { value.to_string() },
                str::to_owned,
            )
        };
        let surplus = left.iter().map(|entry| {
            let columns = if self.columns.is_empty() { &usual } else { &self.columns };
            format!(
                "+ found, and not in {}: {}",
                self.file,
                shown(columns.iter().map(|(heading, path)| (&**heading, text(field(entry, path)))))
            )
        });
        [lines, surplus.collect()].into_iter().flat_map(shortened).collect()
    }
}

fn shown<'a>(cells: impl Iterator<Item = (&'a str, String)>) -> String {
    Vec::from_iter(
        cells.filter(|(_, cell)| !cell.is_empty()).map(|(heading, cell)| format!("{heading} {cell}")),
    )
    .join(", ")
}

fn shortened(mut lines: Vec<String>) -> Vec<String> {
    let more = lines.len().saturating_sub(MOST_SHOWN);
    lines.truncate(MOST_SHOWN);
    lines.extend((more > 0).then(|| format!("  and {more} more like these")));
    lines
}
