//! Cuts CSV and JSON into rows of named text, so that one reader serves both.

mod csv;
mod json;
mod split;

use std::io::Read;

use eventloom_model::{BadInput, DecimalMark};

use crate::Format;
use crate::encoding::{MAX_ROW, Window};
use crate::number::Notation;
use crate::row::Flaw;
use crate::spelling::{same_ignoring_case, shown};

pub(crate) use json::{NESTED_PREFIX, complaint};

/// One row. A reader fills the same record again and again, so rows allocate nothing.
#[derive(Default)]
pub(crate) struct Record {
    pub names: Vec<String>,
    /// Changes whenever `names` does, so that positions found by name can be kept until then.
    pub layout: u64,
    pub line: usize,
    /// In CSV, where `names` stand.
    pub header_line: usize,
    cells: Cells,
    /// For each column of a CSV file.
    notations: Vec<Notation>,
    /// The positions of JSON objects and arrays.
    nested: Vec<usize>,
}

#[derive(Default)]
struct Cells {
    text: String,
    spans: Vec<(usize, usize)>,
}

/// How well a row of a CSV file would do as its header.
pub(crate) enum Fit {
    Sure,
    /// Taken if no row is sure.
    Possible,
    Unfit(BadInput),
}

/// Calls `each` for every row, with the flaw of one that cannot be cut into fields.
///
/// Unless `may_state_mark`, no number will be read by a service's `decimal_mark`, which saves a search.
pub(crate) fn read(
    input: impl Read,
    format: Option<Format>,
    may_state_mark: bool,
    header: impl Fn(&[String]) -> Fit,
    each: impl FnMut(&Record, Option<Flaw>),
) -> Result<(), BadInput> {
    let mut window = Window::open(input)?;
    let start = window.ahead()?;
    match format.unwrap_or_else(|| Format::sniff(start)) {
        Format::Csv => csv::read(window, may_state_mark, header, each),
        Format::Json => json::read(window, each),
    }
}

/// For a CSV file that is taken whole or not at all: the first fault is the error, with its line.
pub(crate) fn read_all(
    csv: &[u8],
    header: impl Fn(&[String]) -> Fit,
    mut each: impl FnMut(&Record) -> Result<(), BadInput>,
) -> Result<(), BadInput> {
    let mut outcome = Ok(());
    read(csv, Some(Format::Csv), true, header, |record, flaw| {
        if outcome.is_ok() {
            let taken = flaw.map_or_else(|| each(record), |flaw| Err(flaw.into()));
            outcome = taken.map_err(|bad| BadInput { line: bad.line.or(Some(record.line)), ..bad });
        }
    })?;
    outcome
}

pub(crate) fn has(names: &[String], name: &str) -> bool {
    names.iter().any(|one| same_ignoring_case(one, name))
}

fn too_long() -> Flaw {
    Flaw::new(
        "row too long",
        format!("the row is longer than the limit of {} MiB; leave out large fields", MAX_ROW >> 20),
    )
}

impl Record {
    /// Adds a field to a record that no reader fills. With no text, it is an object or an array.
    pub(crate) fn push(&mut self, name: &str, text: Option<&str>, notation: Notation) {
        self.nested.extend(text.is_none().then_some(self.names.len()));
        self.names.push(name.to_owned());
        self.notations.push(notation);
        self.cells.push(text.unwrap_or("…"));
    }

    /// How many fields there are up to the last that is not empty.
    pub(crate) fn width(&self) -> usize {
        self.cells.width()
    }

    /// The field of this name or, failing that, of this name in another case.
    pub(crate) fn position(&self, name: &str) -> Result<Option<usize>, Flaw> {
        let tests: [fn(&str, &str) -> bool; 2] = [|a, b| a == b, same_ignoring_case];
        for same in tests {
            let mut found = (0..self.names.len()).filter(|at| same(&self.names[*at], name));
            match (found.next(), found.next()) {
                (None, _) => {}
                (only, None) => return Ok(only),
                _ => {
                    let reason = format!("two fields are named `{}`; rename or remove one", shown(name));
                    return Err(Flaw::new("repeated field", reason));
                }
            }
        }
        Ok(None)
    }

    /// The first of these fields that exists.
    pub(crate) fn first_of<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<Option<usize>, Flaw> {
        names.into_iter().find_map(|name| self.position(name).transpose()).transpose()
    }

    /// Without padding. Empty if the field is missing or null.
    #[inline]
    pub(crate) fn text(&self, at: usize) -> Result<&str, Flaw> {
        if !self.nested.is_empty() && self.nested.contains(&at) {
            return Err(self.flaw("nested value", at, "is an object or an array; give a single value"));
        }
        Ok(self.cells.get(at))
    }

    /// The position, if there is one and the field is not empty.
    #[inline]
    pub(crate) fn filled(&self, at: Option<usize>) -> Option<usize> {
        at.filter(|at| !self.cells.get(*at).is_empty())
    }

    #[inline]
    pub(crate) fn notation(&self, at: usize) -> Notation {
        self.notations.get(at).copied().unwrap_or_default()
    }

    /// The notation of a value of a service with this `decimal_mark`.
    #[inline]
    pub(crate) fn notation_by(&self, at: usize, mark: Option<DecimalMark>) -> Notation {
        let found = self.notation(at);
        mark.map_or(found, |mark| found.stated(mark, self.cells.get(at)))
    }

    #[cold]
    pub(crate) fn flaw(&self, topic: &'static str, at: usize, complaint: &str) -> Flaw {
        let (name, value) = (shown(&self.names[at]), shown(self.cells.get(at)));
        Flaw::new(topic, format!("field `{name}`: `{value}` {complaint}"))
    }
}

impl Cells {
    fn clear(&mut self) {
        self.text.clear();
        self.spans.clear();
    }

    fn push(&mut self, cell: &str) {
        self.spans.push((self.text.len(), self.text.len() + cell.len()));
        self.text.push_str(cell);
    }

    #[inline]
    fn get(&self, at: usize) -> &str {
        let cell = self.spans.get(at).map_or("", |(start, end)| &self.text[*start..*end]);
        match cell.as_bytes() {
            [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] | [] => cell,
            // Joined files have byte-order marks in the middle.
            _ => cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{FEFF}'),
        }
    }

    /// Without the empty cells at the end.
    #[inline]
    fn width(&self) -> usize {
        (0..self.spans.len()).rfind(|at| !self.get(*at).is_empty()).map_or(0, |last| last + 1)
    }

    fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|at| self.get(at))
    }
}
