//! The rows of CSV as people save it, and the decimal marks of its columns.

use std::ops::ControlFlow;

use eventloom_model::BadInput;
use eventloom_text::require_undamaged;
use rustc_hash::FxHashMap;

use super::header::{Header, MAX_COLUMNS};
use super::preview::{Preview, each_row};
use super::split::{MAX_LINES, Split, has_curly_quote, split};
use super::{Columns, Each, Expected, Fit, Record, too_long, unit_rows};
use crate::number::{Evidence, Notation, UNSETTLED};
use crate::row::Flaw;
use crate::spelling::{composed, listed};
use crate::typography::MINUSES;
use crate::window::{MAX_ROW, Window, limited};

/// A row may be a new header if it starts with one of this many column names.
const HEADER_PROBE: usize = 32;

pub(super) fn read(mut window: Window, expected: &Expected, each: Each) -> Result<(), BadInput> {
    let Some(mut table) = Table::open(&mut window, expected, each)? else { return Ok(()) };
    table.read(&mut window, usize::MAX, expected, each)
}

/// What is known of a CSV file, and its latest row.
#[derive(Clone)]
pub(super) struct Table {
    header: Header,
    /// How many more commas than the header every full row ends in.
    trailing: usize,
    pub record: Record,
}

impl Table {
    /// Moves past the header. None if no rows follow.
    pub fn open(window: &mut Window, expected: &Expected, each: Each) -> Result<Option<Self>, BadInput> {
        let start = window.ahead()?;
        let found = match expected.columns {
            Columns::Named(fit) => Header::find(start, fit)?,
            Columns::Numbered { count, time } => Some(Header::absent(start, count, time)),
        };
        let Some(mut header) = found else { return Ok(None) };
        let mut record = Record::default();
        if expected.has_readings && !header.written.is_empty() {
            unit_rows::add(&mut header, start);
            for line in header.rows_above(start) {
                record.line = line;
                each(&record, Some(Flaw::new("no header", "the row is above the header; move it below")));
            }
        }
        let rows = &start[header.span.end..];
        if !header.is_known && rows.trim().is_empty() {
            record.line = header.line;
            each(&record, Some(no_rows(&header)));
            return Ok(None);
        }
        let trailing = trailing_commas(rows, &header);
        record.notations = notations(rows, &header, expected.may_state_mark);
        record.preview = Preview::new(rows, Some((header.separator, header.names.clone()))).into();
        let mut table = Self { header, trailing, record };
        table.begin(window).map(|()| Some(table))
    }

    /// Reads rows until the input ends, or they have taken up at least this many bytes.
    pub fn read(
        &mut self,
        window: &mut Window,
        mut bytes: usize,
        expected: &Expected,
        each: Each,
    ) -> Result<(), BadInput> {
        while bytes > 0 {
            window.ahead()?;
            self.record.is_damaged = window.is_damaged();
            let text = window.ahead()?;
            if text.is_empty() {
                break;
            }
            let row = split(limited(text), self.header.separator, &mut self.record.cells);
            bytes = bytes.saturating_sub(row.bytes);
            if row.bytes > MAX_ROW {
                each(&self.record, Some(too_long()));
                window.skip_line()?;
                self.record.line += 1;
            } else if let Some(next) =
                repeated_header(&self.record, &self.header, expected, row.bytes, row.lines)
            {
                self.replace_header(next, text, expected);
                self.begin(window)?;
            } else {
                self.take(&text[..row.bytes], &row, &mut *each);
                window.advance(row.bytes);
            }
        }
        Ok(())
    }

    /// Reads a part of a file that begins with a row, and gives the length of what it has read. It stops before
    /// anything that the text after the part could change, or that changes how later rows are read.
    pub fn read_part(
        &mut self,
        part: &str,
        is_damaged: bool,
        expected: &Expected,
        mut each: impl FnMut(&Record, Option<Flaw>),
    ) -> usize {
        let mut rest = part;
        self.record.is_damaged = is_damaged;
        while !rest.is_empty() {
            let row = split(rest, self.header.separator, &mut self.record.cells);
            let is_header =
                || repeated_header(&self.record, &self.header, expected, row.bytes, row.lines).is_some();
            if row.bad_quote || row.bytes > MAX_ROW || is_header() {
                break;
            }
            self.take(&rest[..row.bytes], &row, &mut each);
            rest = &rest[row.bytes..];
        }
        part.len() - rest.len()
    }

    /// Hands over the row that has just been split.
    #[inline]
    fn take(&mut self, text: &str, row: &Split, mut each: impl FnMut(&Record, Option<Flaw>)) {
        let Self { header, trailing, record } = self;
        let (width, cells, separator) = (record.cells.width(), record.cells.spans.len(), header.separator);
        let is_blank = !row.bad_quote && (width == 0 || header.dialect.is_comment(record.cells.get(0)));
        if !is_blank {
            let flaw = if row.bad_quote {
                Some(open_quote())
            } else if width > record.names.len() {
                Some(too_many(width, record.names.len(), separator, ""))
            } else if separator == b',' && cells > header.cells + *trailing && may_have_inner_comma(text) {
                let otherwise = ", or else end the header and the rows with the same number of commas";
                Some(too_many(cells, header.cells, separator, otherwise))
            } else {
                None
            };
            each(record, flaw);
        }
        record.line += row.lines;
    }

    /// `text` starts with the new header.
    fn replace_header(&mut self, mut next: Header, text: &str, expected: &Expected) {
        let Self { header, record, .. } = self;
        if expected.has_readings {
            unit_rows::add(&mut next, text);
        }
        if next.written == header.written && next.units.is_empty() {
            (next.names, next.units) = (std::mem::take(&mut header.names), std::mem::take(&mut header.units));
        }
        let known: FxHashMap<_, _> = record.names.iter().zip(&record.notations).collect();
        let notation = |name| known.get(name).map_or(UNSETTLED, |known| **known);
        record.notations = next.names.iter().map(notation).collect();
        *header = next;
    }

    /// Moves past the header, and gives the record its columns.
    fn begin(&mut self, window: &mut Window) -> Result<(), BadInput> {
        let Self { header, record, .. } = self;
        // A column whose name is damaged would be ignored silently.
        require_undamaged(&header.names.join(" ")).map_err(|bad| bad.on_line(header.line))?;
        (record.names, record.headings) = (header.names.clone(), header.headings());
        (record.layout, record.header_line, record.line) = (record.layout + 1, header.line, header.next_line);
        window.advance(header.span.end);
        Ok(())
    }
}

#[cold]
fn open_quote() -> Flaw {
    let reason = format!(
        "a quote is not closed within {MAX_LINES} lines, or text follows it; \
         close it, and double any quote inside a field"
    );
    Flaw::new("broken CSV", reason)
}

/// Files that were joined repeat their header, perhaps with other units or the columns in another order.
#[inline]
fn repeated_header(
    record: &Record,
    last: &Header,
    expected: &Expected,
    bytes: usize,
    lines: usize,
) -> Option<Header> {
    let Columns::Named(fit) = expected.columns else { return None };
    // The first column may have no name.
    let first =
        composed(Some(record.cells.get(0)).filter(|cell| !cell.is_empty()).unwrap_or(record.cells.get(1)));
    if !last.written.iter().take(HEADER_PROBE).any(|name| **name == *first && !name.is_empty()) {
        return None;
    }
    let next = Header::of(&record.cells, last.separator, 0..bytes, record.line, lines);
    let fits = || next.names.len() <= MAX_COLUMNS && matches!(fit(&next.names), Fit::Sure | Fit::Likely);
    (next.written == last.written || fits()).then_some(Header { dialect: last.dialect, ..next })
}

#[cold]
fn no_rows(header: &Header) -> Flaw {
    let reason = format!(
        "[{}] is not a header followed by rows; send a plain number such as 21.5, JSON, or CSV with a \
         header, or use a mapping",
        listed(&header.names)
    );
    Flaw::new("no header", reason)
}

#[cold]
fn too_many(in_row: usize, in_header: usize, separator: u8, otherwise: &str) -> Flaw {
    let example = if separator == b',' { ", such as a number with a decimal comma" } else { "" };
    let reason = format!(
        "the row has {in_row} fields and the header {in_header}; \
         put quotes around a field that holds `{}`{example}{otherwise}",
        separator.escape_ascii()
    );
    Flaw::new("too many fields", reason)
}

fn notations(rows: &str, header: &Header, may_state_mark: bool) -> Vec<Notation> {
    let mut columns = vec![Evidence::default(); header.names.len()];
    let visible = limited(rows);
    // Between commas, only a quoted cell can hold one.
    let has_quotes = || memchr::memchr(b'"', visible.as_bytes()).is_some() || has_curly_quote(visible);
    if may_state_mark || header.separator != b',' || has_quotes() {
        each_row(rows, header.separator, |_, cells| {
            columns.iter_mut().zip(cells.iter()).for_each(|(column, cell)| column.note(cell));
            ControlFlow::Continue(())
        });
    }
    let file = columns.iter().copied().fold(Evidence::default(), Evidence::with);
    columns.iter().map(|column| column.notation(file, header.separator == b';')).collect()
}

/// How many more commas than the header every full row ends in. A decimal comma before an empty last cell
/// looks the same, so some row must have them and no such number.
fn trailing_commas(rows: &str, header: &Header) -> usize {
    let mut least = None;
    each_row(rows, header.separator, |row, cells| {
        if cells.width() > 0
            && let Some(surplus) = cells.spans.len().checked_sub(header.cells)
            && header.written.first().is_none_or(|name| **name != *composed(cells.get(0)))
        {
            let own = (surplus, surplus > 0 && may_have_decimal_comma(row));
            least = Some(least.map_or(own, |least| own.min(least)));
        }
        if least == Some((0, false)) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    least.map_or(0, |(surplus, is_doubtful)| if is_doubtful { 0 } else { surplus })
}

/// Whether one of its commas looks like part of a number or a sentence.
#[cold]
fn may_have_inner_comma(row: &str) -> bool {
    may_have_decimal_comma(row) || row.trim_end().contains(", ")
}

fn may_have_decimal_comma(row: &str) -> bool {
    let is_half = |text: &str| {
        let is_unix_time = matches!(text.len(), 10 | 13) && text.starts_with('1');
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) && !is_unix_time
    };
    row.split(',').zip(row.split(',').skip(1)).any(|(whole, fraction)| {
        is_half(whole.trim_start().trim_start_matches(MINUSES))
            && is_half(fraction.trim_end().trim_end_matches('%').trim_end())
    })
}
