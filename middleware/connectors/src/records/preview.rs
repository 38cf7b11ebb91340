//! The first rows of an input, used to resolve cells that are ambiguous on their own.

use std::ops::ControlFlow;
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::split::split;
use super::{Cells, json};
use crate::time;
use crate::window::{MAX_ROW, Window, limited};

const PREVIEW_ROWS: usize = 10_000;
/// How many columns are searched for times. Each costs a pass over the rows.
const MAX_SEARCHES: usize = 16;

/// A copy of the first rows. They are searched only if a time is in doubt.
#[derive(Default)]
pub(super) struct Preview {
    rows: String,
    /// The separator and the names of CSV. None for JSON.
    table: Option<(u8, Vec<String>)>,
    times: Mutex<FxHashMap<String, time::Evidence>>,
}

impl Preview {
    pub fn new(rows: &str, table: Option<(u8, Vec<String>)>) -> Self {
        Self { rows: limited(rows).to_owned(), table, times: Mutex::default() }
    }

    pub fn times(&self, name: &str) -> time::Evidence {
        let mut known = self.times.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(name) && known.len() < MAX_SEARCHES {
            known.insert(name.to_owned(), self.search(name));
        }
        known.get(name).copied().unwrap_or_default()
    }

    fn search(&self, name: &str) -> time::Evidence {
        let mut evidence = time::Evidence::default();
        match &self.table {
            Some((separator, names)) => {
                let at = names.iter().position(|one| one == name).unwrap_or(usize::MAX);
                each_row(&self.rows, *separator, |_, cells| {
                    evidence.note(cells.get(at));
                    ControlFlow::Continue(())
                });
            }
            None => {
                _ = json::read(Window::of(&self.rows), Self::default(), &mut |record, flaw| {
                    let at = record.names.iter().position(|one| one == name).filter(|_| flaw.is_none());
                    evidence.note(at.map_or("", |at| record.cells.get(at)));
                });
            }
        }
        evidence
    }
}

/// Shows `look` the first rows of CSV, each as its text and its cells.
pub(super) fn each_row(rows: &str, separator: u8, mut look: impl FnMut(&str, &Cells) -> ControlFlow<()>) {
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
