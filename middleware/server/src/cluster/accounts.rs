//! A process's load and ledger. The counts persist when a change of leases replaces its node.

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::watch;

use super::statement::Statement;
use super::{Roster, Wanted};
use crate::worker::Driver;
use crate::{load_measures, measures, stop_after_fault, timeliness};

#[derive(Default)]
pub(super) struct Accounts {
    books: Mutex<Books>,
    /// The position that its worker has processed. The maximum value while the worker has nothing to run.
    reached: watch::Sender<u64>,
}

#[derive(Default)]
struct Books {
    gateway: Option<Arc<Driver>>,
    worker: Option<Arc<Driver>>,
    former: Statement,
}

impl Accounts {
    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(|_| stop_after_fault())
    }

    pub fn begin_term(&self, gateway: &Arc<Driver>) {
        let books = &mut *self.books();
        books.gateway.replace(gateway.clone()).inspect(|before| books.former.carry(&before.core()));
    }

    pub fn begin_epoch(&self, worker: &Arc<Driver>, position: u64) {
        self.books().worker = Some(worker.clone());
        self.reach(position);
    }

    pub fn end_epoch(&self) {
        self.reach(0);
        let books = &mut *self.books();
        books.worker.take().inspect(|before| books.former.carry(&before.core()));
    }

    pub fn reach(&self, position: u64) {
        self.reached.send_replace(position);
    }

    pub async fn until(&self, position: u64) {
        _ = self.reached.subscribe().wait_for(|reached| *reached >= position).await;
    }

    pub fn statement(&self, wanted: &Wanted) -> Statement {
        let (books, mut statement) = (self.books(), Statement::default());
        statement.add(&books.former, wanted);
        for driver in books.gateway.iter().chain(&books.worker) {
            let own = Statement::of(&driver.core(), wanted);
            statement.add(&own, wanted);
        }
        books.worker.iter().for_each(|driver| statement.note_escalations(driver.core().node()));
        statement
    }
}

impl Roster {
    /// Sets this process's counters, and gives its gauges as text. They add up over the processes. It blocks.
    pub fn survey_load(&self, named: usize) -> String {
        let wanted = if named > 0 { Wanted::Everything } else { Wanted::Totals };
        let Statement { total, streams, requests, intervals, escalations, .. } =
            self.accounts.statement(&wanted);
        measures::survey_overload(total.ledger, escalations.iter().filter(|one| one.is_automatic).count());
        load_measures::count_prefiltered(total.ledger.prefiltered, intervals);
        let [streams, requests] =
            [&streams, &requests].map(|all| all.iter().map(|(name, one)| (&**name, one.load)));
        let worker = self.accounts.books().worker.clone();
        let timeliness = worker.map(|driver| timeliness::render(&driver, named)).unwrap_or_default();
        load_measures::gauges(total.load, streams, requests, named) + &timeliness
    }
}
