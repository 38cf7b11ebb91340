//! Finds the header of a CSV file and its separator.

use std::collections::BTreeMap;

use eventloom_model::BadInput;

use super::heading::Heading;
use super::split::{Split, split};
use super::{Cells, Fit};
use crate::spelling::composed;
use crate::time;
use crate::window::{MAX_ROW, limited, line_length};

/// Of two that fit equally well, the later is taken: headings and numbers often hold a comma.
const SEPARATORS: [u8; 4] = *b",|\t;";
/// How many rows that are neither blank nor comments are searched for the header.
const MAX_TITLE_ROWS: usize = 50;
pub(super) const MAX_COLUMNS: usize = 10_000;

#[derive(Clone, Default)]
pub(super) struct Header {
    pub names: Vec<String>,
    /// For each name, its cell in a row of units. Empty if there is no such row.
    pub units: Vec<String>,
    /// The header's own cells, by which it is known when it comes again.
    pub written: Vec<String>,
    /// With the empty ones at the end.
    pub cells: usize,
    pub separator: u8,
    pub dialect: Dialect,
    /// False if the row may as well be data.
    pub is_known: bool,
    /// Where its row starts, and where the rows after it do.
    pub span: std::ops::Range<usize>,
    /// Of the names, and of the first row after the header.
    pub line: usize,
    pub next_line: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Dialect {
    #[default]
    Plain,
    /// Campbell Scientific's: a title, the names, the units, and how each value was processed.
    Toa5,
    /// The US Geological Survey's: comments, the names, and each column's width and type.
    Rdb,
}

impl Dialect {
    /// Whether a row that starts with this cell describes the file.
    #[inline]
    pub fn is_comment(self, first: &str) -> bool {
        match self {
            // InfluxDB puts these before each of its tables.
            Self::Plain => matches!(first, "#group" | "#datatype" | "#default"),
            Self::Toa5 => first == "TOA5",
            Self::Rdb => first.starts_with('#'),
        }
    }
}

/// The rows of a text, each with its cells.
pub(super) fn rows(text: &str, separator: u8) -> impl Iterator<Item = (Split, Vec<String>)> {
    let (mut rest, mut cells) = (text, Cells::default());
    std::iter::from_fn(move || {
        let row = (!rest.is_empty()).then(|| split(rest, separator, &mut cells))?;
        rest = &rest[row.bytes..];
        Some((row, cells.names()))
    })
}

/// One row, cut by one separator.
struct Candidate {
    fit: Fit,
    header: Header,
}

impl Candidate {
    fn is_sure(&self) -> bool {
        matches!(self.fit, Fit::Sure)
    }

    fn rank(&self) -> (u8, bool, usize) {
        let fit = match self.fit {
            Fit::Sure => 3,
            Fit::Likely => 2,
            Fit::Possible => 1,
            Fit::Unfit(_) => 0,
        };
        // A lone `#` heads a column of row numbers.
        let is_comment =
            self.header.names.first().is_some_and(|first| first.starts_with('#') && first != "#");
        (fit, !is_comment, self.header.names.len())
    }

    /// In a tie the earlier row wins, and within a row the later separator.
    fn beats(&self, earlier: &Self) -> bool {
        let is_same_row = self.header.line == earlier.header.line && self.header.names.len() > 1;
        self.rank() > earlier.rank() || (is_same_row && self.rank() == earlier.rank())
    }

    fn into_header(self) -> Result<Header, BadInput> {
        match self.fit {
            Fit::Sure | Fit::Likely => Ok(self.header),
            Fit::Possible => Ok(Header { is_known: false, ..self.header }),
            Fit::Unfit(fault) => Err(fault.on_line(self.header.line)),
        }
    }
}

impl Header {
    /// The first row that is sure to be the header; else the widest of those that fit best.
    pub fn find(text: &str, fit: &dyn Fn(&[String]) -> Fit) -> Result<Option<Self>, BadInput> {
        let (visible, mut cells) = (limited(text), Cells::default());
        let mut best: Option<Candidate> = None;
        let (mut at, mut line, mut tried) = (0, 1, 0);
        while at < visible.len() && tried < MAX_TITLE_ROWS && !best.as_ref().is_some_and(Candidate::is_sure) {
            let rest = &visible[at..];
            let length = line_length(rest).unwrap_or(rest.len());
            let is_blank = rest[..length].chars().all(|c| c.is_whitespace() || ",;|\"".contains(c));
            for separator in SEPARATORS.into_iter().filter(|_| !is_blank) {
                let row = split(rest, separator, &mut cells);
                let header = Self::of(&cells, separator, at..at + row.bytes, line, row.lines);
                let verdict = if header.names.len() > MAX_COLUMNS || header.span.end > MAX_ROW {
                    let cause =
                        format!("the header is over the limit of {MAX_COLUMNS} columns or {MAX_ROW} bytes");
                    Fit::Unfit(BadInput::new(cause, "check that this is CSV, and leave out unused columns"))
                } else {
                    fit(&header.names)
                };
                let candidate = Candidate { fit: verdict, header };
                if best.as_ref().is_none_or(|other| candidate.beats(other)) {
                    best = Some(candidate);
                }
            }
            (at, line) = (at + length, line + 1);
            tried += usize::from(!is_blank && !rest.starts_with('#'));
        }
        if best.is_none() && text.len() > MAX_ROW {
            let cause = format!("the first {MAX_ROW} bytes hold no header");
            return Err(BadInput::new(cause, "remove the blank rows"));
        }
        best.map(Candidate::into_header).transpose()
    }

    pub fn of(cells: &Cells, separator: u8, span: std::ops::Range<usize>, line: usize, lines: usize) -> Self {
        let names = cells.names();
        Self {
            written: names.clone(),
            names,
            cells: cells.spans.len(),
            separator,
            is_known: true,
            span,
            line,
            next_line: line + lines,
            ..Self::default()
        }
    }

    /// For a file whose columns are read by position. It has at least `columns`, and rows at its start that
    /// have no digit in the column `time` are titles.
    pub fn absent(text: &str, columns: usize, time: Option<usize>) -> Self {
        let visible = limited(text);
        let usual = |separator| {
            let mut counts = BTreeMap::new();
            for (_, cells) in rows(visible, separator).take(2 * MAX_TITLE_ROWS) {
                *counts.entry(cells.len()).or_insert(0) += usize::from(cells.len() >= columns.max(2));
            }
            counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or_default()
        };
        let separator = SEPARATORS.into_iter().max_by_key(|separator| usual(*separator).0).unwrap_or(b',');
        let has_time = |cells: &[String]| {
            time.is_none_or(|at| {
                cells.get(at).is_some_and(|cell| cell.contains(|c: char| c.is_ascii_digit()))
            })
        };
        let titles = rows(visible, separator).take(MAX_TITLE_ROWS).position(|(_, cells)| has_time(&cells));
        let titles = rows(visible, separator).take(titles.unwrap_or(0));
        let (end, lines) = titles.fold((0, 0), |(end, lines), (row, _)| (end + row.bytes, lines + row.lines));
        let width = usual(separator).1.max(columns).min(MAX_COLUMNS);
        let names = (0..width).map(|at| format!("[{at}]")).collect();
        let (span, next_line) = (0..end, lines + 1);
        Self { names, cells: width, separator, is_known: true, span, next_line, ..Self::default() }
    }

    pub fn headings(&self) -> Vec<Heading> {
        let heading = |(at, name): (usize, &String)| {
            let mut heading = Heading::new(name, self.units.get(at).map_or("", String::as_str));
            // Its name came from the row above, which may have been a title after all.
            heading.short = self.written.get(at).filter(|own| *own != name).cloned().or(heading.short);
            heading
        };
        self.names.iter().enumerate().map(heading).collect()
    }

    /// The lines above the header that hold data, as in a file that was cut off and joined to another.
    pub fn rows_above(&self, text: &str) -> Vec<usize> {
        let dated = |cells: &[String]| cells.iter().position(|cell| time::has_date(cell));
        let (mut line, mut lines) = (1, Vec::new());
        for (row, cells) in rows(&text[..self.span.start], self.separator) {
            let first = || rows(limited(&text[self.span.end..]), self.separator).next();
            if cells.len() == self.names.len()
                && dated(&cells).is_some_and(|at| first().is_some_and(|(_, first)| dated(&first) == Some(at)))
            {
                lines.push(line);
            }
            line += row.lines;
        }
        lines
    }
}

impl Cells {
    fn names(&self) -> Vec<String> {
        self.iter().take(MAX_COLUMNS + 1).map(|name| composed(name).into()).collect()
    }
}
