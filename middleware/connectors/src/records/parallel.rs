//! Parses a long CSV file on all cores.
//!
//! The text ahead is cut into parts at line breaks, on the guess that each begins with a row. A part that ends with a
//! whole row proves the guess for the next. From the first that does not, the text is read in one piece.

use eventloom_model::BadInput;

use super::csv::Table;
use super::{Expected, Interpreter, Record};
use crate::Row;
use crate::window::Window;

/// So that no core waits long for the last part of a round.
const PARTS_PER_THREAD: usize = 3;
const MOST_PARTS: usize = 32;

/// What has been read of one part. The rows' lines count from its start.
struct Part<T> {
    rows: Vec<Row<T>>,
    bytes: usize,
    lines: usize,
}

/// The rows of the last round, which go to the sink while the next is read. Each part has its first line.
type Parsed<T> = Vec<(usize, Vec<Row<T>>)>;

pub(super) fn read<I: Interpreter>(
    mut window: Window,
    expected: &Expected,
    interpreter: impl Fn() -> I + Sync,
    mut sink: impl FnMut(Row<I::Item>),
) -> Result<(), BadInput> {
    let mut own = interpreter();
    let opened = Table::open(&mut window, expected, &mut |record, flaw| sink(own.row(record, flaw)))?;
    let Some(mut table) = opened else { return Ok(()) };
    let count = (rayon::current_num_threads() * PARTS_PER_THREAD).min(MOST_PARTS);
    let mut parsed: Parsed<I::Item> = (0..count).map(|_| (0, Vec::new())).collect();
    let mut results: Vec<_> = (0..count).map(|_| Part { rows: Vec::new(), bytes: 0, lines: 0 }).collect();
    while !window.ahead().inspect_err(|_| drain(&mut parsed, &mut sink))?.is_empty() {
        let (is_damaged, text) = (window.is_damaged(), window.ahead()?);
        let whole_lines = if I::depends_on_order(&table.record) { None } else { text.rfind('\n') };
        let (parts, mut unread) =
            whole_lines.map_or((Vec::new(), text.len()), |end| (cut(&text[..=end], count), end + 1));
        rayon::in_place_scope(|scope| {
            let (table, interpreter) = (&table, &interpreter);
            for (result, text) in results.iter_mut().zip(&parts) {
                // What a thread writes to for each row is allocated by that thread, or it would share cache lines.
                scope.spawn(move |_| {
                    let (mut table, mut interpreter) = (table.clone(), interpreter());
                    let mut rows = std::mem::take(&mut result.rows);
                    rows.clear();
                    table.record.line = 0;
                    let each = |record: &Record, flaw| rows.push(interpreter.row(record, flaw));
                    let bytes = table.read_part(text, is_damaged, expected, each);
                    *result = Part { rows, bytes, lines: table.record.line };
                });
            }
            drain(&mut parsed, &mut sink);
        });
        let ahead = unread;
        for ((result, text), (line, rows)) in results.iter_mut().zip(&parts).zip(&mut parsed) {
            std::mem::swap(rows, &mut result.rows);
            (*line, unread) = (table.record.line, unread - result.bytes);
            table.record.line += result.lines;
            if result.bytes < text.len() {
                break;
            }
        }
        window.advance(ahead - unread);
        if unread > 0 {
            drain(&mut parsed, &mut sink);
            table.read(&mut window, unread, expected, &mut |record, flaw| sink(own.row(record, flaw)))?;
        }
    }
    drain(&mut parsed, &mut sink);
    Ok(())
}

fn drain<T>(parsed: &mut Parsed<T>, sink: &mut impl FnMut(Row<T>)) {
    for (line, rows) in parsed {
        rows.drain(..).for_each(|row| sink(row.below(*line)));
    }
}

/// At most `count` parts of about one size. Like the text, each ends with a line break.
fn cut(mut text: &str, count: usize) -> Vec<&str> {
    let (size, mut parts) = (text.len().div_ceil(count), Vec::new());
    while !text.is_empty() {
        let beyond = text.as_bytes().get(size..).and_then(|rest| memchr::memchr(b'\n', rest));
        let part;
        (part, text) = text.split_at(beyond.map_or(text.len(), |at| size + at + 1));
        parts.push(part);
    }
    parts
}
