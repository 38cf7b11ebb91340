//! Tracks which instants of an instance must be re-evaluated, and when.

use eventloom_model::{Duration, Timestamp};

use super::spans::{Span, Spans};
use crate::sources::delay::BACKLOG_PAUSE;

/// Late readings that keep coming are gathered for no longer than this.
pub(crate) const LONGEST_WAIT: Duration = Duration::seconds(5);
/// The logs keep all that comes while an instance is paused, so a pause ends after this many readings.
const MOST_READINGS: usize = 200_000;
/// In a millisecond of rest, the engine could go through several times as many readings.
const READINGS_PER_MILLISECOND: usize = 2_000;
const RETRY_AFTER: Duration = Duration::seconds(5);

#[derive(Default)]
pub(crate) struct Corrections {
    due: Spans,
    /// The instants that a late reading affects. Only there does an instance emit matches from before its start.
    reached: Spans,
    wait: Option<Wait>,
    /// The ticket of the job that is under way, and its instants.
    running: Option<(u64, Spans)>,
    /// The ticket of the job that fills its windows from the store.
    backfill: Option<u64>,
    /// Until when a circuit that was costly to open must not be reopened.
    rests_until: Option<Timestamp>,
}

#[derive(Clone, Copy)]
struct Wait {
    since: Timestamp,
    until: Timestamp,
    /// Whether the open instants wait too.
    pauses: bool,
    readings: usize,
}

impl Corrections {
    /// Whether nothing is due, waited for or under way.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.due.is_empty() && self.wait.is_none() && self.running.is_none() && self.backfill.is_none()
    }

    pub fn add(&mut self, span: Span) {
        self.due.add(span);
    }

    /// Adds instants that a late reading affects.
    pub fn add_late(&mut self, span: Span) {
        self.reached.add(span.clone());
        self.due.add(span);
    }

    /// Waits until the late readings pause, so that a backlog is evaluated once.
    pub fn gather(&mut self, now: Timestamp, pauses: bool) {
        let wait = self.wait.get_or_insert(Wait { since: now, until: now, pauses, readings: 0 });
        wait.pauses |= pauses;
        if wait.readings < MOST_READINGS {
            wait.until = wait.until.max((now + BACKLOG_PAUSE).min(wait.since + LONGEST_WAIT));
        }
    }

    #[inline]
    pub fn count_reading(&mut self) {
        if let Some(wait) = &mut self.wait {
            wait.readings += 1;
            if wait.readings >= MOST_READINGS {
                wait.until = wait.since;
            }
        }
    }

    /// Notes how many readings it has taken to open the circuit.
    pub fn note_opening(&mut self, now: Timestamp, readings: usize) {
        self.rests_until = Some(now + Duration((readings / READINGS_PER_MILLISECOND) as i64));
    }

    /// Pauses the instance if its circuit must not be reopened yet.
    pub fn rest(&mut self, now: Timestamp) -> bool {
        let Some(until) = self.rests_until.take().filter(|until| *until > now) else { return false };
        let wait = self.wait.get_or_insert(Wait { since: now, until, pauses: true, readings: 0 });
        (wait.pauses, wait.until) = (true, wait.until.max(until));
        true
    }

    /// Returns the end of the current wait, or clears the wait if it is over.
    #[inline]
    pub fn waits_until(&mut self, now: Timestamp) -> Option<Timestamp> {
        self.wait.take_if(|wait| wait.until <= now);
        self.wait.map(|wait| wait.until)
    }

    /// Whether the open instants wait.
    #[inline]
    pub fn is_paused(&self) -> bool {
        self.backfill.is_some() || self.wait.is_some_and(|wait| wait.pauses)
    }

    pub fn is_backfilling(&self) -> bool {
        self.backfill.is_some()
    }

    /// The first instant that is due or under way.
    #[inline]
    pub fn earliest(&self) -> Option<Timestamp> {
        self.due.first().into_iter().chain(self.running.as_ref().and_then(|(_, spans)| spans.first())).min()
    }

    #[inline]
    pub fn covers(&self, time: Timestamp) -> bool {
        self.due.contains(time) || self.running.as_ref().is_some_and(|(_, spans)| spans.contains(time))
    }

    pub fn is_reached(&self, time: Timestamp) -> bool {
        self.reached.contains(time)
    }

    /// What is due, unless a job is under way.
    #[inline]
    pub fn due(&self) -> Option<&Spans> {
        Some(&self.due).filter(|due| !due.is_empty() && self.running.is_none() && self.wait.is_none())
    }

    /// Gives a job the instants that are due up to one.
    pub fn begin(&mut self, ticket: u64, through: Timestamp) -> Spans {
        self.running.insert((ticket, self.due.take_through(through))).1.clone()
    }

    pub fn is_running(&self, ticket: u64) -> bool {
        self.running.as_ref().is_some_and(|(own, _)| *own == ticket)
    }

    /// Ends the job. Its instants after `through` are due again.
    pub fn end(&mut self, through: Timestamp) {
        if let Some((_, spans)) = self.running.take() {
            self.due.extend(spans.within(through.next()..=Timestamp::MAX));
        }
        self.reached.take_through(
            self.due.first().map_or(Timestamp::MAX, Timestamp::previous).min(Timestamp::MAX.previous()),
        );
    }

    pub fn begin_backfill(&mut self, ticket: u64) {
        self.backfill = Some(ticket);
    }

    /// Ends the backfill. Returns false if the ticket is not that of the running one.
    pub fn end_backfill(&mut self, ticket: u64) -> bool {
        self.backfill.take_if(|own| *own == ticket).is_some()
    }

    /// Schedules a retry of a job that has failed.
    pub fn retry_later(&mut self, now: Timestamp, pauses: bool) {
        let pauses = pauses || self.is_paused();
        self.wait = Some(Wait { since: now, until: now + RETRY_AFTER, pauses, readings: 0 });
    }
}
