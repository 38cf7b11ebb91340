//! What a query has given out, and what it has failed to.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_engine::Failure;
use eventloom_model::{Duration, Evaluator, Name, Timestamp};
use eventloom_planner::{Changes, Reader, Schemas};
use rustc_hash::FxHashSet;

use crate::instance::at_key;
use crate::node::Node;
use crate::output::NoticeKind;

/// An instance remembers this many rows. Older windows are not answered again.
const MOST_REMEMBERED: usize = 1_000_000;
/// A failure this long after the one before is told at once.
pub(crate) const QUIET: Duration = Duration::seconds(3_600);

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

    /// Its latest run of failures, in words.
    pub fn complaint(&self) -> Option<String> {
        let Failures { count, first, last, why } = self.failures.as_ref()?;
        Some(match count {
            1 => format!("the window that ends at {last} got no answer: {why}"),
            _ => format!("{count} windows that end from {first} to {last} got no answer: {why}"),
        })
    }
}

impl Node {
    /// Lends the node what answers continuous queries. Call it before any is started.
    pub fn set_evaluator(&mut self, evaluator: Arc<dyn Evaluator>) {
        self.engine.set_evaluator(evaluator);
    }

    /// Tells of the first failure in a run, the second, the fourth and so on.
    pub(crate) fn report_failure(&mut self, Failure { outlet, end, why }: Failure) {
        let Some(instance) = self.instances.get_mut(outlet) else { return };
        let run = &mut instance.answers.failures;
        if run.as_ref().is_some_and(|run| end <= run.last) {
            return;
        }
        let (count, first) = run
            .take()
            .filter(|run| end - run.last < QUIET)
            .map_or((1, end), |run| (run.count + 1, run.first));
        *run = Some(Failures { count, first, last: end, why });
        if let Some(complaint) = instance.answers.complaint().filter(|_| count.is_power_of_two()) {
            let at = at_key(&instance.key);
            let request = instance.request.clone();
            self.notify(NoticeKind::Gap, request, format!("rows are missing{at}: {complaint}"));
        }
    }

    /// What the streams of the services and the running requests hold.
    pub fn schemas(&self) -> Schemas<'_> {
        Schemas::new(&self.catalog, |name| self.request(name).map(Arc::as_ref))
    }

    /// The other requests that read this one's matches as a stream, whether or not they have an instance yet.
    pub fn followers(&self, request: &str) -> Vec<Name> {
        let schemas = self.schemas();
        let others = self.requests().filter(|other| *other.name != *request);
        let readers =
            others.filter(|other| Reader::new(other).reads_request(&schemas, |name| name == request));
        readers.map(|reader| reader.name.clone()).collect()
    }

    /// A request that names a stream follows that stream's edits and instances. Oldest first, as one may read another.
    pub(crate) fn refresh_followers(&mut self, after: u32) {
        let junior = self.requests.iter().filter(|(_, running)| running.seniority > after);
        let mut followers: Vec<(u32, Name)> = junior
            .filter(|(_, running)| running.request.names_a_stream())
            .map(|(name, running)| (running.seniority, name.clone()))
            .collect();
        followers.sort();
        followers.iter().for_each(|(_, name)| _ = self.refresh(name, &Changes::default()));
    }
}
