//! What a query has given out, and what it has failed to.

use std::collections::BTreeMap;

use eventloom_model::{Duration, Timestamp};
use rustc_hash::FxHashSet;

/// An instance remembers this many rows. Older windows are not answered again.
const MOST_REMEMBERED: usize = 1_000_000;
/// A failure this long after the one before is told at once.
pub(super) const QUIET: Duration = Duration::seconds(3_600);

#[derive(Default)]
pub(crate) struct Answers {
    /// By end, the number of the plan that answered, and its rows.
    given: BTreeMap<Timestamp, (u32, FxHashSet<u64>)>,
    remembered: usize,
    /// The end of the last window whose rows were forgotten early.
    pub sealed: Option<Timestamp>,
    failures: Option<Failures>,
}

struct Failures {
    count: u64,
    first: Timestamp,
    last: Timestamp,
    why: String,
}

impl Answers {
    /// Notes a row. False if it is not to be given out: it has been, or another plan has answered for its
    /// window, whose rows would then come twice in the words of two sensors.
    pub fn is_first(&mut self, end: Timestamp, row: u64, plan: u32, oldest: Timestamp) -> bool {
        while let Some(entry) = self.given.first_entry()
            && *entry.key() < end
            && (*entry.key() < oldest || self.remembered > MOST_REMEMBERED)
        {
            self.sealed = Some(*entry.key()).filter(|key| *key >= oldest).or(self.sealed);
            self.remembered -= entry.remove().1.len();
        }
        if Some(end) <= self.sealed {
            return false;
        }
        let (answerer, rows) = self.given.entry(end).or_insert((plan, FxHashSet::default()));
        let is_first = *answerer == plan && rows.insert(row);
        self.remembered += usize::from(is_first);
        is_first
    }

    /// Whether a row that has not been given out never will be, as another plan has answered for its window.
    pub fn is_barred(&self, end: Timestamp, row: u64, plan: u32) -> bool {
        self.given.get(&end).is_some_and(|(answerer, rows)| *answerer != plan && !rows.contains(&row))
    }

    /// The end of the last window that has given a row.
    pub fn last(&self) -> Option<Timestamp> {
        self.given.last_key_value().map(|(end, _)| *end)
    }

    /// Notes a window that got no answer. Gives the complaint for the first in a run, the second, the fourth and so on.
    pub fn fail(&mut self, end: Timestamp, why: String) -> Option<String> {
        if self.failures.as_ref().is_some_and(|run| end <= run.last) {
            return None;
        }
        let run = self.failures.take().filter(|run| end - run.last < QUIET);
        let (count, first) = run.map_or((1, end), |run| (run.count + 1, run.first));
        self.failures = Some(Failures { count, first, last: end, why });
        self.complaint().filter(|_| count.is_power_of_two())
    }

    /// Its latest run of failures, in words.
    pub fn complaint(&self) -> Option<String> {
        let Failures { count, first, last, why } = self.failures.as_ref()?;
        Some(match count {
            1 => format!("the window that ends at {last} got no answer: {why}"),
            _ => format!("{count} windows that end from {first} to {last} got no answer: {why}"),
        })
    }
}
