//! The rows above or below a header's names that give the columns' units or formats.

use eventloom_model::Unit;

use super::header::{Dialect, Header, rows};
use super::heading::unbracketed;
use crate::time;
use crate::window::limited;

/// How many rows are searched for a number below a unit.
const UNIT_PROBE: usize = 20;

/// Takes in the rows around the names that describe the columns. `text` is what `span` refers to.
pub(super) fn add(header: &mut Header, text: &str) {
    if rows(text, header.separator)
        .next()
        .is_some_and(|(_, title)| title.first().is_some_and(|t| t == "TOA5"))
    {
        header.dialect = Dialect::Toa5;
    }
    let mut below = rows(limited(&text[header.span.end..]), header.separator).peekable();
    let is_format = |cell: &String| matches!(cell.trim_start_matches(char::is_numeric), "s" | "d" | "n");
    let has_no_data = |cells: &[String]| cells.iter().all(|cell| !is_data(cell));
    let mut taken = Vec::new();
    if header.separator == b'\t'
        && let Some(formats) = below.next_if(|(_, cells)| cells.len() > 1 && cells.iter().all(is_format))
    {
        header.dialect = Dialect::Rdb;
        taken.push(formats);
    } else if header.dialect == Dialect::Toa5 {
        taken.extend(below.take(2).take_while(|(_, cells)| has_no_data(cells)));
        header.units = taken.first().map(|(_, cells)| cells.clone()).unwrap_or_default();
    } else if let Some((row, cells)) = below.next() {
        // Most files have neither, and should not pay for the search.
        let above = rows(&text[..header.span.start], header.separator).last().map(|(_, cells)| cells);
        let may_be_units = cells.iter().any(|cell| !starts_as_number(cell) && is_unit(cell));
        let probed = if may_be_units || above.is_some() { UNIT_PROBE } else { 0 };
        let mut data: Vec<_> = below.take(probed).map(|(_, cells)| cells).collect();
        if may_be_units && are_units(&cells, &data) {
            header.units = cells.clone();
            taken.push((row, cells));
        } else if let Some(above) = above.filter(|above| above.len() <= header.names.len()) {
            data.insert(0, cells);
            add_row_above(header, above, &data);
        }
    }
    for (row, _) in taken {
        (header.span.end, header.next_line) = (header.span.end + row.bytes, header.next_line + row.lines);
    }
}

/// The row above holds the units, or else the names of the columns whose heading is only a unit.
fn add_row_above(header: &mut Header, above: Vec<String>, data: &[Vec<String>]) {
    let named = || above.iter().zip(&header.names).skip(1).filter(|(above, _)| !above.is_empty());
    let mostly = |count: usize| count * 2 >= named().count();
    if are_units(&header.names, data) && mostly(named().filter(|(_, own)| is_unit(own)).count()) {
        header.units = vec![String::new(); header.names.len()];
        for ((name, unit), above) in header.names.iter_mut().zip(&mut header.units).zip(above) {
            if is_unit(name) && !above.is_empty() {
                *unit = std::mem::replace(name, above);
            }
        }
    } else if are_units(&above, data) && mostly(named().filter(|(above, _)| is_unit(above)).count()) {
        header.units = above;
    }
}

fn starts_as_number(cell: &str) -> bool {
    cell.trim_start_matches(['-', '+', '−', '.']).starts_with(|c: char| c.is_ascii_digit())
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
