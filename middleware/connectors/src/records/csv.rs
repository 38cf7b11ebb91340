//! CSV as people save it: finds the header, the separator and the decimal mark, then reads the rows.

use std::io::Read;
use std::ops::ControlFlow;

use eventloom_model::BadInput;
use rustc_hash::FxHashMap;

use super::split::{MAX_LINES, has_curly_quote, line_length, split};
use super::{Cells, Fit, Record, too_long};
use crate::encoding::{MAX_ROW, Window};
use crate::number::{Evidence, Notation, UNSETTLED};
use crate::row::Flaw;
use crate::spelling::composed;
use crate::typography::MINUSES;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows that are not blank are searched for the header.
const MAX_TITLE_ROWS: usize = 50;
const MAX_COLUMNS: usize = 10_000;
/// A row may be a new header if it starts with one of this many column names.
const HEADER_PROBE: usize = 32;
/// How many rows are searched for the decimal mark, and for trailing commas.
const PREVIEW_ROWS: usize = 10_000;

struct Header {
    names: Vec<String>,
    /// With the empty ones at the end.
    cells: usize,
    separator: u8,
    /// Where the rows start.
    end: usize,
    last_line: usize,
}

pub(super) fn read(
    mut window: Window<impl Read>,
    may_state_mark: bool,
    fit: impl Fn(&[String]) -> Fit,
    mut each: impl FnMut(&Record, Option<Flaw>),
) -> Result<(), BadInput> {
    let start = window.ahead()?;
    let Some(header) = find_header(start, &fit)? else { return Ok(()) };
    let notations = notations(&start[header.end..], &header, may_state_mark);
    let trailing = trailing_commas(&start[header.end..], &header);
    let Header { names, cells: mut header_cells, separator, end, last_line } = header;
    let mut record = Record {
        names,
        notations,
        layout: 1,
        header_line: last_line,
        line: last_line + 1,
        ..Record::default()
    };
    window.advance(end);
    loop {
        let text = window.ahead()?;
        if text.is_empty() {
            return Ok(());
        }
        let visible = limited(text);
        let row = split(visible, separator, &mut record.cells);
        if row.bytes > MAX_ROW {
            each(&record, Some(too_long()));
            skip_line(&mut window)?;
            record.line += 1;
            continue;
        }
        let (width, cells) = (record.cells.width(), record.cells.spans.len());
        let may_be_shifted = separator == b','
            && cells > header_cells + trailing
            && may_have_inner_comma(&visible[..row.bytes]);
        window.advance(row.bytes);
        if row.bad_quote {
            let reason = format!(
                "a quote is not closed within {MAX_LINES} lines, or text follows it; \
                 close it, and double any quote inside a field"
            );
            each(&record, Some(Flaw::new("broken CSV", reason)));
        } else if width == 0 {
            // A blank row.
        } else if adopts_header(&mut record, &fit) {
            header_cells = cells;
        } else if width > record.names.len() {
            each(&record, Some(too_many(width, record.names.len(), separator, "")));
        } else if may_be_shifted {
            let otherwise = ", or else end the header and the rows with the same number of commas";
            each(&record, Some(too_many(cells, header_cells, separator, otherwise)));
        } else {
            each(&record, None);
        }
        record.line += row.lines;
    }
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

/// Just enough to tell that a row is too long.
#[inline]
fn limited(text: &str) -> &str {
    &text[..text.ceil_char_boundary(MAX_ROW + 1)]
}

/// Files that were joined repeat their header, perhaps with the columns in another order.
#[inline]
fn adopts_header(record: &mut Record, fit: impl Fn(&[String]) -> Fit) -> bool {
    let first = composed(record.cells.get(0));
    if !record.names.iter().take(HEADER_PROBE).any(|name| **name == *first && !name.is_empty()) {
        return false;
    }
    let names: Vec<String> = record.cells.iter().map(|name| composed(name).into()).collect();
    if names == record.names {
        return true;
    }
    if names.len() > MAX_COLUMNS || !matches!(fit(&names), Fit::Sure) {
        return false;
    }
    let known: FxHashMap<_, _> = record.names.iter().zip(&record.notations).collect();
    record.notations = names.iter().map(|name| known.get(name).map_or(UNSETTLED, |known| **known)).collect();
    (record.names, record.layout, record.header_line) = (names, record.layout + 1, record.line);
    true
}

fn skip_line(window: &mut Window<impl Read>) -> Result<(), BadInput> {
    loop {
        let text = window.ahead()?;
        let (length, all) = (line_length(text), text.len());
        window.advance(length.unwrap_or(all));
        if length.is_some() || all == 0 {
            return Ok(());
        }
    }
}

/// The first row that is sure to be the header; else the widest that may be; else the widest one's fault.
fn find_header(text: &str, fit: impl Fn(&[String]) -> Fit) -> Result<Option<Header>, BadInput> {
    let visible = limited(text);
    let mut cells = Cells::default();
    let mut best: Option<((bool, usize), Result<Header, BadInput>)> = None;
    let (mut at, mut line, mut tried) = (0, 1, 0);
    while at < visible.len() && tried < MAX_TITLE_ROWS {
        let rest = &visible[at..];
        let length = line_length(rest).unwrap_or(rest.len());
        let blank = rest[..length].chars().all(|c| c.is_whitespace() || ",;|\"".contains(c));
        for separator in SEPARATORS.into_iter().filter(|_| !blank) {
            let row = split(rest, separator, &mut cells);
            let names: Vec<String> =
                cells.iter().take(MAX_COLUMNS + 1).map(|name| composed(name).into()).collect();
            let (width, end) = (names.len(), at + row.bytes);
            let verdict = if width > MAX_COLUMNS || end > MAX_ROW {
                let cause =
                    format!("the header is past the limit of {MAX_COLUMNS} columns or {MAX_ROW} bytes");
                Fit::Unfit(BadInput::new(cause, "check that this is CSV, and leave out unused columns"))
            } else {
                fit(&names)
            };
            let header =
                Header { names, cells: cells.spans.len(), separator, end, last_line: line + row.lines - 1 };
            let found = match verdict {
                Fit::Sure => return Ok(Some(header)),
                Fit::Possible => Ok(header),
                Fit::Unfit(fault) => Err(fault.on_line(line)),
            };
            let rank = (found.is_ok(), width);
            if best.as_ref().is_none_or(|(other, _)| rank > *other) {
                best = Some((rank, found));
            }
        }
        (at, line, tried) = (at + length, line + 1, tried + usize::from(!blank));
    }
    if best.is_none() && text.len() > MAX_ROW {
        return Err(BadInput::new(
            format!("the first {MAX_ROW} bytes hold no header"),
            "remove the blank rows",
        ));
    }
    best.map(|(_, found)| found).transpose()
}

/// Shows `look` the first rows, each as its text and its cells.
fn preview(rows: &str, separator: u8, mut look: impl FnMut(&str, &Cells) -> ControlFlow<()>) {
    let (mut rest, mut cells) = (limited(rows), Cells::default());
    for _ in 0..PREVIEW_ROWS {
        let row;
        (row, rest) = rest.split_at(split(rest, separator, &mut cells).bytes);
        let may_be_cut_off = rest.is_empty() && rows.len() > MAX_ROW;
        if may_be_cut_off || look(row, &cells).is_break() || rest.is_empty() {
            break;
        }
    }
}

fn notations(rows: &str, header: &Header, may_state_mark: bool) -> Vec<Notation> {
    let mut columns = vec![Evidence::default(); header.names.len()];
    let visible = limited(rows);
    // Between commas, only a quoted cell can hold one.
    let has_quotes = || memchr::memchr(b'"', visible.as_bytes()).is_some() || has_curly_quote(visible);
    if may_state_mark || header.separator != b',' || has_quotes() {
        preview(rows, header.separator, |_, cells| {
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
    preview(rows, header.separator, |row, cells| {
        if cells.width() > 0
            && let Some(surplus) = cells.spans.len().checked_sub(header.cells)
            && header.names.first().is_none_or(|name| **name != *composed(cells.get(0)))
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
