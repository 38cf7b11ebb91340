//! Appends a gateway's readings to the log. Readings that arrive during one append are batched into the next.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use eventloom_model::{Reading, ServiceId};
use eventloom_runtime::Fate;
use eventloom_storage::Logged;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::bundle::Bundle;
use super::entry::{Deed, Section, Topic};
use super::journal::Journal;
use super::pressure::{PAUSE, Pressure, refusal, refusal_from};
use super::{Order, Roster};
use crate::worker::{Driver, Receipt, wait_for};
use crate::{Denied, Tally, Unstored, lock};

/// No further call joins a batch of this size.
const LARGEST_BATCH: usize = 4 << 20;
/// An append that has been under way for this long holds up the readings behind it.
const SLOW_APPEND: Duration = Duration::from_millis(100);

struct Posting {
    bundle: Bundle,
    refusals: Vec<Order>,
    receipt: Promise,
}

/// A receipt that fails if it is dropped before being set.
struct Promise(Receipt);

impl Drop for Promise {
    fn drop(&mut self) {
        self.0.set(Err(Unstored::Cluster("this gateway is stopping".into())));
    }
}

pub(crate) struct Intake {
    line: mpsc::UnboundedSender<Posting>,
    roster: Arc<Roster>,
    /// Since when the batch that is being appended has been under way.
    appending: Arc<Mutex<Option<Instant>>>,
}

impl Intake {
    /// Starts the intake. Each posting has a waiting caller, which bounds the queue.
    pub(super) fn start(journal: Journal, roster: Arc<Roster>) -> Self {
        let (sender, mut line) = mpsc::unbounded_channel::<Posting>();
        let appending = Arc::<Mutex<Option<Instant>>>::default();
        let own = appending.clone();
        tokio::spawn(async move {
            while let Some(Posting { mut bundle, mut refusals, receipt }) = line.recv().await {
                let mut receipts = vec![receipt];
                while bundle.bytes() < LARGEST_BATCH
                    && let Ok(next) = line.try_recv()
                {
                    receipts.push(next.receipt);
                    refusals.extend(next.refusals);
                    bundle.append(next.bundle);
                }
                let refusals = (!refusals.is_empty()).then(|| {
                    Section::new(Topic::Orders, serde_json::to_vec(&refusals).expect("it is plain data"))
                });
                *lock(&own) = Some(Instant::now());
                let outcome =
                    journal.append(Deed::Readings, bundle.into_sections().chain(refusals).collect()).await;
                *lock(&own) = None;
                let outcome = outcome.map(drop).map_err(|error| Unstored::Cluster(error.to_string()));
                // Callers that were queued behind a failed append have waited long enough.
                if outcome.is_err() {
                    receipts
                        .extend(std::iter::from_fn(|| line.try_recv().ok()).map(|posting| posting.receipt));
                }
                for receipt in receipts {
                    receipt.0.set(outcome.clone());
                }
            }
        });
        Self { line: sender, roster, appending }
    }

    /// Whether a reading that came now would wait behind an append that is slow to end.
    pub(super) fn is_held_up(&self) -> bool {
        lock(&self.appending).is_some_and(|since| since.elapsed() >= SLOW_APPEND)
    }

    fn post(&self, bundle: Bundle, refusal: Option<Order>) -> Result<(), Unstored> {
        let stored = Receipt::default();
        _ = self.line.send(Posting {
            bundle,
            refusals: refusal.into_iter().collect(),
            receipt: Promise(stored.clone()),
        });
        wait_for(&stored)
    }

    /// Checks what can be checked without a service's past, and returns once the rest is in the log.
    pub(crate) fn post_readings(
        &self,
        driver: &Arc<Driver>,
        mut rows: Vec<(ServiceId, Reading, usize)>,
        cannot_wait: bool,
        tally: &mut Tally,
    ) -> Result<(), Denied> {
        let pressure = Pressure::among(&self.roster);
        let (bundle, refusal) = driver.drive(|core, now| {
            let services = pressure.refuses(core.node(), &rows, cannot_wait);
            let refusal = (!services.is_empty()).then(|| {
                let refused: Vec<_> = rows.extract_if(.., |row| services.contains(&row.0)).collect();
                core.node_mut().at(now).overload().count_refused(refused.iter().map(|row| row.0));
                refusal(core.node(), &refused)
            });
            let mut bundle = Bundle::default();
            for (id, reading, line) in rows {
                // A worker coerces the values by its own requests, so it gets them as they were sent.
                let fate = core
                    .node_mut()
                    .check(now, id, &mut reading.clone())
                    .map_or_else(Fate::SetAside, |()| Fate::Accepted);
                tally.count_line(&fate, line);
                // Text in place of a number indicates a sensor fault, which the worker must see.
                let accepted = fate == Fate::Accepted;
                if !accepted && !fate.is_word() {
                    continue;
                }
                let (node, shapes) = core.node_and_shapes();
                let (catalog, partition) = (node.catalog(), node.partition(id));
                let (service, shape) = (&catalog.entry(id).id, shapes.of(catalog, id));
                let naming = shapes.naming(catalog, id);
                bundle.add(
                    partition,
                    None,
                    Logged { service, shape, naming, accepted, reading: &reading, places: &[] },
                );
            }
            (bundle, refusal)
        });
        let is_refused = refusal.is_some();
        if is_refused || bundle.readings() > 0 {
            self.post(bundle, refusal)?;
        }
        if is_refused { Err(Denied::Busy(PAUSE)) } else { Ok(()) }
    }

    /// Tells the workers that the link by which these services' readings come is not being read.
    pub(crate) fn post_pause(&self, driver: &Driver, services: &[ServiceId]) -> Result<(), Unstored> {
        let refusal = refusal_from(driver.core().node(), services.iter().map(|id| (*id, None)));
        self.post(Bundle::default(), Some(refusal))
    }
}
