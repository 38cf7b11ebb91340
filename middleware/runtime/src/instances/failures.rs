//! The windows of a query that got no answer.

use eventloom_model::{Duration, Timestamp};

/// A failure this long after the one before is reported at once.
const QUIET: Duration = Duration::seconds(3_600);

/// The latest run of failed windows.
#[derive(Default)]
pub(crate) struct Failures(Option<Box<Run>>);

struct Run {
    count: u64,
    first: Timestamp,
    last: Timestamp,
    why: String,
}

impl Failures {
    /// Records a failed window. Returns a message for the first in a run, the second, the fourth and so on.
    pub fn add(&mut self, end: Timestamp, why: String) -> Option<String> {
        if self.0.as_ref().is_some_and(|run| (run.first..=run.last).contains(&end)) {
            return None;
        }
        let run = self.0.take().filter(|run| end > run.last && end - run.last < QUIET);
        let (count, first) = run.map_or((1, end), |run| (run.count + 1, run.first));
        self.0 = Some(Box::new(Run { count, first, last: end, why }));
        self.complaint().filter(|_| count.is_power_of_two())
    }

    pub fn complaint(&self) -> Option<String> {
        let Run { count, first, last, why } = self.0.as_deref()?;
        Some(match count {
            1 => format!("the window that ends at {last} got no answer: {why}"),
            _ => format!("{count} windows that end from {first} to {last} got no answer: {why}"),
        })
    }
}
