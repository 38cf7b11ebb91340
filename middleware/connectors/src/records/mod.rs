//! Cuts CSV and JSON into rows of named text, so that one reader serves both.

mod csv;
mod header;
pub(crate) mod heading;
mod json;
mod parallel;
mod preview;
mod split;
mod unit_rows;

use std::sync::Arc;

use eventloom_model::{BadInput, DecimalMark};
use eventloom_text::DAMAGE;

use crate::faults::Faults;
use crate::number::Notation;
use crate::row::Flaw;
use crate::spelling::{same_ignoring_case, shown};
use crate::window::{MAX_ROW, Window};
use crate::{Format, Row, time};
use heading::Heading;
use preview::Preview;

pub(crate) use json::{NESTED_PREFIX, complaint};

const BAD_BYTE: &str =
    "is not valid UTF-8, or not in the declared charset; correct the encoding or the charset";

/// One row. A reader fills the same record again and again, so rows allocate nothing.
#[derive(Clone, Default)]
pub(crate) struct Record {
    pub names: Vec<String>,
    /// Changes whenever `names` does, so that positions found by name can be kept until then.
    pub layout: u64,
    pub line: usize,
    /// In CSV, where `names` stand.
    pub header_line: usize,
    /// For each column of a CSV file. Empty for any other input.
    pub headings: Vec<Heading>,
    cells: Cells,
    /// For each column of a CSV file.
    notations: Vec<Notation>,
    /// The positions of JSON objects and arrays.
    nested: Vec<usize>,
    /// Whether a cell may hold a bad byte.
    is_damaged: bool,
    preview: Arc<Preview>,
}

#[derive(Clone, Default)]
struct Cells {
    text: String,
    spans: Vec<(usize, usize)>,
}

/// How well a row of a CSV file would do as its header.
pub(crate) enum Fit {
    Sure,
    /// Taken if no row is sure.
    Likely,
    /// Taken if no row is likely. It may be data that lacks a header.
    Possible,
    Unfit(BadInput),
}

/// How the columns of a CSV file are known.
#[derive(Clone, Copy)]
pub(crate) enum Columns<'a> {
    /// By a header, which is the row that fits best.
    Named(&'a (dyn Fn(&[String]) -> Fit + Sync)),
    /// By position. There are at least `count`, and `time` is that of the time.
    Numbered { count: usize, time: Option<usize> },
}

/// What a reader expects of a CSV file.
pub(crate) struct Expected<'a> {
    pub columns: Columns<'a>,
    /// Whether its rows have times, and its header may have a row of units.
    pub has_readings: bool,
    /// False saves a search, if no number will be read by a service's `decimal_mark`.
    pub may_state_mark: bool,
}

/// Is given every row, with the flaw of one that cannot be cut into fields.
pub(crate) type Each<'a> = &'a mut dyn FnMut(&Record, Option<Flaw>);

pub(crate) fn read(
    mut window: Window,
    format: Option<Format>,
    expected: &Expected,
    each: Each,
) -> Result<(), BadInput> {
    let start = window.ahead()?;
    match format.unwrap_or_else(|| Format::sniff(start)) {
        Format::Csv => csv::read(window, expected, each),
        Format::Json => {
            let preview = Preview::new(start, None);
            json::read(window, preview, each)
        }
    }
}

/// Makes a row of each record.
pub(crate) trait Interpreter {
    type Item: Send;

    fn row(&mut self, record: &Record, flaw: Option<Flaw>) -> Row<Self::Item>;
    /// Whether a row of this layout can change what a later one means.
    fn depends_on_order(record: &Record) -> bool;
}

/// As [`read`], with the records of a long CSV file interpreted on all cores. `sink` gets the rows in order.
pub(crate) fn interpret<I: Interpreter>(
    mut window: Window,
    format: Option<Format>,
    expected: &Expected,
    interpreter: impl Fn() -> I + Sync,
    mut sink: impl FnMut(Row<I::Item>),
) -> Result<(), BadInput> {
    let start = window.ahead()?;
    let format = format.unwrap_or_else(|| Format::sniff(start));
    if format == Format::Csv && window.has_more() {
        return parallel::read(window, expected, interpreter, sink);
    }
    let mut interpreter = interpreter();
    read(window, Some(format), expected, &mut |record, flaw| sink(interpreter.row(record, flaw)))
}

/// Reads a CSV file that is accepted or rejected as a whole. The error lists its faults, each with its line.
pub(crate) fn read_all(
    csv: &str,
    header: impl Fn(&[String]) -> Fit + Sync,
    mut each: impl FnMut(&Record) -> Result<(), BadInput>,
) -> Result<(), BadInput> {
    let mut faults = Faults::default();
    let expected = Expected { columns: Columns::Named(&header), has_readings: false, may_state_mark: true };
    csv::read(Window::of(csv), &expected, &mut |record, flaw| {
        let taken = flaw.map_or_else(|| each(record), |flaw| Err(flaw.into()));
        faults.note(taken.map_err(|bad| BadInput { line: bad.line.or(Some(record.line)), ..bad }));
    })?;
    faults.finish()
}

/// Whether [`Record::position`] would find this field among these.
pub(crate) fn has(names: &[String], name: &str) -> bool {
    let any = |name| names.iter().any(|one| heading::is_named(one, name));
    any(name) || numbered(name).is_some_and(|(name, _)| any(name))
}

/// The name and the number of `Temp[1]`, which is the second field of that name.
fn numbered(name: &str) -> Option<(&str, usize)> {
    let (name, number) = name.strip_suffix(']')?.rsplit_once('[')?;
    Some((name, number.parse().ok()?))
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
        self.is_damaged |= text.is_some_and(|text| text.contains(DAMAGE));
        self.cells.push(text.unwrap_or("…"));
    }

    /// The field of this name; else of this name in another case; else the column whose heading is this
    /// name with a unit or a zone. `Temp[1]` is the second of several.
    pub(crate) fn position(&self, name: &str) -> Result<Option<usize>, Flaw> {
        let all = || 0..self.names.len();
        let is_alike = |at: &usize, name: &str| same_ignoring_case(&self.names[*at], name);
        let is_short = |at: &usize, name: &str| {
            let short = self.headings.get(*at).and_then(|heading| heading.short.as_deref());
            short.is_some_and(|short| same_ignoring_case(short, name))
        };
        let only = |fits: &dyn Fn(&usize) -> bool| {
            let mut found = all().filter(fits);
            match (found.next(), found.next()) {
                (Some(first), Some(second)) => Err(self.repeated(name, first, second)),
                (only, _) => Ok(only),
            }
        };
        if let Some(at) = only(&|at| self.names[*at] == name)? {
            Ok(Some(at))
        } else if let Some(at) = only(&|at| is_alike(at, name))? {
            Ok(Some(at))
        } else if let Some((name, number)) = numbered(name) {
            Ok(all().filter(|at| is_alike(at, name) || is_short(at, name)).nth(number))
        } else if all().any(|at| is_short(&at, name)) {
            // `Flow (IN)` beside `Flow (OUT)` is not a flow in inches.
            only(&|at| is_short(at, name) || same_ignoring_case(heading::split(&self.names[*at]).0, name))
        } else {
            Ok(None)
        }
    }

    #[cold]
    fn repeated(&self, name: &str, first: usize, second: usize) -> Flaw {
        let (name, first, second) = (shown(name), shown(&self.names[first]), shown(&self.names[second]));
        let reason = if first == second {
            format!(
                "two fields are named `{name}`; read the first as `{name}[0]`, or the second as `{name}[1]`"
            )
        } else {
            format!("both `{first}` and `{second}` may be `{name}`; give the full name of one in the service")
        };
        Flaw::new("repeated field", reason)
    }

    /// The error for a field whose name has a bad byte, which would otherwise be ignored silently.
    #[inline]
    fn damaged_name(&self) -> Option<Flaw> {
        let name = self.is_damaged.then(|| self.names.iter().find(|name| name.contains(DAMAGE)))??;
        Some(Flaw::new("bad encoding", format!("the name `{}` {BAD_BYTE}", shown(name))))
    }

    /// What the first rows of the input have under this field's name.
    pub(crate) fn times_in_column(&self, at: usize) -> time::Evidence {
        self.preview.times(&self.names[at])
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
        if self.is_nested(at) {
            return Err(self.flaw("nested value", at, "is an object or an array; give a single value"));
        }
        let text = self.cells.get(at);
        if self.is_damaged && text.contains(DAMAGE) {
            return Err(self.flaw("bad encoding", at, BAD_BYTE));
        }
        let is_escaped = text.starts_with('\'') && self.notation(at) != Notation::Plain;
        Ok(if is_escaped { crate::table::from_cell_text(text) } else { text })
    }

    /// Whether the field is an object or an array.
    #[inline]
    pub(crate) fn is_nested(&self, at: usize) -> bool {
        !self.nested.is_empty() && self.nested.contains(&at)
    }

    /// As [`Self::text`], whatever the field holds.
    pub(crate) fn cell(&self, at: usize) -> &str {
        self.cells.get(at)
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
