//! Finds the header of a CSV file, its separator, and the rows of units that loggers add to it.

use std::collections::BTreeMap;

use eventloom_model::{BadInput, Unit};

use super::heading::{Heading, unbracketed};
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
/// How many rows are searched for a number below a unit.
const UNIT_PROBE: usize = 20;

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
            Self::Plain => false,
            Self::Toa5 => first == "TOA5",
            Self::Rdb => first.starts_with('#'),
        }
    }
}

/// The rows of a text, each with its cells.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = (Split, Vec<String>)> {
    let (mut rest, mut cells) = (text, Cells::default());
    std::iter::from_fn(move || {
        let row = (!rest.is_empty()).then(|| split(rest, separator, &mut cells))?;
        rest = &rest[row.bytes..];
        Some((row, cells.names()))
    })
}

fn starts_as_number(cell: &str) -> bool {
    cell.trim_start_matches(['-', '+', '−', '.']).starts_with(|c: char| c.is_ascii_digit())
}

impl Header {
    /// The first row that is sure to be the header; else the widest of those that fit best.
    pub fn find(text: &str, fit: &dyn Fn(&[String]) -> Fit) -> Result<Option<Self>, BadInput> {
        let (visible, mut cells) = (limited(text), Cells::default());
        let mut best: Option<((u8, usize), usize, Result<Self, BadInput>)> = None;
        let (mut at, mut line, mut tried) = (0, 1, 0);
        while at < visible.len() && tried < MAX_TITLE_ROWS && !matches!(best, Some(((3, _), ..))) {
            let rest = &visible[at..];
            let length = line_length(rest).unwrap_or(rest.len());
            let is_blank = rest[..length].chars().all(|c| c.is_whitespace() || ",;|\"".contains(c));
            for separator in SEPARATORS.into_iter().filter(|_| !is_blank) {
                let row = split(rest, separator, &mut cells);
                let header = Self::of(&cells, separator, at..at + row.bytes, line, row.lines);
                let width = header.names.len();
                let verdict = if width > MAX_COLUMNS || header.span.end > MAX_ROW {
                    let cause =
                        format!("the header is past the limit of {MAX_COLUMNS} columns or {MAX_ROW} bytes");
                    Fit::Unfit(BadInput::new(cause, "check that this is CSV, and leave out unused columns"))
                } else {
                    fit(&header.names)
                };
                let (rank, found) = match verdict {
                    Fit::Sure => (3, Ok(header)),
                    Fit::Likely => (2, Ok(header)),
                    Fit::Possible => (1, Ok(Self { is_known: false, ..header })),
                    Fit::Unfit(fault) => (0, Err(fault.on_line(line))),
                };
                let rank = (rank, width);
                let is_better = |(other, its_line, _): &(_, _, _)| {
                    rank > *other || (rank == *other && *its_line == line && width > 1)
                };
                if best.as_ref().is_none_or(is_better) {
                    best = Some((rank, line, found));
                }
            }
            (at, line) = (at + length, line + 1);
            tried += usize::from(!is_blank && !rest.starts_with('#'));
        }
        if best.is_none() && text.len() > MAX_ROW {
            let cause = format!("the first {MAX_ROW} bytes hold no header");
            return Err(BadInput::new(cause, "remove the blank rows"));
        }
        best.map(|(.., found)| found).transpose()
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

    /// Takes in the rows around the names that describe the columns. `text` is what `span` refers to.
    pub fn add_units(&mut self, text: &str) {
        if rows(text, self.separator)
            .next()
            .is_some_and(|(_, title)| title.first().is_some_and(|t| t == "TOA5"))
        {
            self.dialect = Dialect::Toa5;
        }
        let mut below = rows(limited(&text[self.span.end..]), self.separator).peekable();
        let is_format = |cell: &String| matches!(cell.trim_start_matches(char::is_numeric), "s" | "d" | "n");
        let has_no_data = |cells: &[String]| cells.iter().all(|cell| !is_data(cell));
        let mut taken = Vec::new();
        if self.separator == b'\t'
            && let Some(formats) = below.next_if(|(_, cells)| cells.len() > 1 && cells.iter().all(is_format))
        {
            self.dialect = Dialect::Rdb;
            taken.push(formats);
        } else if self.dialect == Dialect::Toa5 {
            taken.extend(below.take(2).take_while(|(_, cells)| has_no_data(cells)));
            self.units = taken.first().map(|(_, cells)| cells.clone()).unwrap_or_default();
        } else if let Some((row, cells)) = below.next() {
            // Most files have neither, and should not pay for the search.
            let above = rows(&text[..self.span.start], self.separator).last().map(|(_, cells)| cells);
            let may_be_units = cells.iter().any(|cell| !starts_as_number(cell) && is_unit(cell));
            let probed = if may_be_units || above.is_some() { UNIT_PROBE } else { 0 };
            let mut data: Vec<_> = below.take(probed).map(|(_, cells)| cells).collect();
            if may_be_units && are_units(&cells, &data) {
                self.units = cells.clone();
                taken.push((row, cells));
            } else if let Some(above) = above.filter(|above| above.len() <= self.names.len()) {
                data.insert(0, cells);
                self.add_row_above(above, &data);
            }
        }
        for (row, _) in taken {
            (self.span.end, self.next_line) = (self.span.end + row.bytes, self.next_line + row.lines);
        }
    }

    /// The row above holds the units, or else the names of the columns whose heading is only a unit.
    fn add_row_above(&mut self, above: Vec<String>, data: &[Vec<String>]) {
        let named = || above.iter().zip(&self.names).skip(1).filter(|(above, _)| !above.is_empty());
        let mostly = |count: usize| count * 2 >= named().count();
        if are_units(&self.names, data) && mostly(named().filter(|(_, own)| is_unit(own)).count()) {
            self.units = vec![String::new(); self.names.len()];
            for ((name, unit), above) in self.names.iter_mut().zip(&mut self.units).zip(above) {
                if is_unit(name) && !above.is_empty() {
                    *unit = std::mem::replace(name, above);
                }
            }
        } else if are_units(&above, data) && mostly(named().filter(|(above, _)| is_unit(above)).count()) {
            self.units = above;
        }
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

fn is_unit(cell: &str) -> bool {
    Unit::is_spelling(unbracketed(cell))
}

fn is_data(cell: &str) -> bool {
    starts_as_number(cell) && !is_unit(cell)
}

/// Whether some cell is a unit with a number below it, in a row that cannot be data: it lacks the time that
/// the next row has, or else it has no number and nothing in common with that row.
fn are_units(cells: &[String], data: &[Vec<String>]) -> bool {
    let below = |at: usize| data.iter().filter_map(move |row| row.get(at));
    let filled = || cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
    let lacks_time = |(at, time): (usize, &String)| {
        time::has_date(time) && cells.get(at).is_none_or(|cell| !cell.contains(|c: char| c.is_ascii_digit()))
    };
    filled().any(|(at, cell)| is_unit(cell) && below(at).any(|value| starts_as_number(value)))
        && (data.first().is_some_and(|next| next.iter().enumerate().any(lacks_time))
            || filled().all(|(at, cell)| !is_data(cell) && below(at).next() != Some(cell)))
}

impl Cells {
    fn names(&self) -> Vec<String> {
        self.iter().take(MAX_COLUMNS + 1).map(|name| composed(name).into()).collect()
    }
}
