//! One subscription's delivery task. It keeps each key in order, and retries until a message is accepted or permanently
//! refused.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use eventloom_model::Timestamp;
use eventloom_retry::Policy;
use metrics::counter;
use tokio::task::{block_in_place, spawn_blocking};
use tokio::time::{Instant, sleep_until};

use super::calls::{Answer, Calls};
use super::destination::group_wait;
use super::endpoint::Endpoint;
use super::grouping::GroupWait;
use super::refused::MOST_REFUSED;
use super::schedule::{Ahead, Schedule};
use super::sink::Refusal;
use super::subscription::Format;
use super::{EntryEncoder, OutputSwitch, alertmanager};
use crate::outbound::Failure;
use crate::{lock, wall_clock};

const PAGE: usize = 1_024;
/// The most messages to read ahead in search of other keys, while all buffered messages wait for a busy key.
const MOST_IN_HAND: usize = 16 * PAGE;
const MOST_BYTES_IN_HAND: usize = 8 << 20;
const RETRYING: Policy = Policy { first: Duration::from_millis(200), longest: Duration::from_secs(30) };
/// The number of consecutive failures that causes a notice.
pub(super) const TOLERATED: u32 = 5;
pub(super) const FAILING: &str = "subscription_failing";

#[derive(Clone, Default)]
pub(super) struct Progress {
    /// Everything up to this cursor has been delivered, filtered out or missed.
    pub cursor: u64,
    pub ahead: Ahead,
    /// The stream has been read up to here.
    pub read: u64,
    /// How many entries retention dropped before they could be delivered.
    pub missed: u64,
    /// How many of the messages that have been read are still to be accepted.
    pub waiting: usize,
    /// Whether anything has been sent since the cursor was last stored.
    pub has_sent: bool,
    /// The number of consecutive failures.
    pub failures: u32,
    pub last_error: Option<(Timestamp, String)>,
}

pub(super) struct DeliveryTask {
    pub endpoint: Arc<Endpoint>,
    pub switch: Arc<OutputSwitch>,
    pub progress: Arc<Mutex<Progress>>,
}

/// The problems that have been announced since the last delivery, so that each is announced once.
#[derive(Default)]
struct Told {
    failing: bool,
    behind: bool,
    no_stream: bool,
}

impl DeliveryTask {
    pub async fn run(self) {
        let encoder = match block_in_place(|| self.endpoint.encoder()) {
            Ok(encoder) => Arc::new(encoder),
            Err(error) => return self.announce(FAILING, &format!("nothing is sent: {error}")),
        };
        let Progress { cursor, ahead, .. } = self.progress().clone();
        let (mut schedule, mut told) = (Schedule::new(cursor, ahead), Told::default());
        loop {
            if let Some(failure) = self.deliver(&encoder, &mut schedule, &mut told).await {
                tokio::time::sleep(self.fail(&schedule, failure, &mut told)).await;
            }
        }
    }

    /// Delivers over one connection, until that fails or the stream is gone.
    async fn deliver(
        &self,
        encoder: &Arc<EntryEncoder>,
        schedule: &mut Schedule,
        told: &mut Told,
    ) -> Option<Failure> {
        let (mut news, mut calls, mut may_have_more) =
            (self.endpoint.server.streams.watch(), None::<Calls>, true);
        let subscription = &self.endpoint.subscription;
        let mut group = GroupWait::new(group_wait(subscription).unwrap_or_default());
        let repeats = subscription.format == Format::Alertmanager && subscription.stream.has_alarms();
        let mut next_repeat = Instant::now();
        loop {
            let is_on = self.switch.is_on();
            let is_full = schedule.count() >= MOST_IN_HAND || schedule.bytes() >= MOST_BYTES_IN_HAND;
            if is_full {
                group.end();
            }
            if is_on && schedule.has_call() && group.until().is_none() {
                let calls = match &mut calls {
                    Some(calls) => calls,
                    None => match self.endpoint.connect().await {
                        Ok((sink, pacing)) => calls.insert(Calls::new(sink, pacing)),
                        Err(why) => return Some(why.into()),
                    },
                };
                calls.begin(schedule);
            }
            let is_idle = !schedule.has_call() && calls.as_ref().is_some_and(Calls::has_room);
            let wants_more = schedule.count()
                < if is_idle || subscription.format.is_worded() { MOST_IN_HAND } else { PAGE };
            tokio::select! {
                biased;
                Some(answer) = async { calls.as_mut()?.next_answer().await } => {
                    if let Some(failure) = self.take(answer, schedule, told) {
                        return Some(self.wind_down(calls, failure, schedule, told).await);
                    }
                }
                () = async {}, if is_on && may_have_more && wants_more && schedule.bytes() < MOST_BYTES_IN_HAND => {
                    news.mark_unchanged();
                    let (before, in_hand) = (schedule.read(), schedule.count());
                    let has_stream = self.fetch(encoder, schedule, told).await;
                    // A later request of this name restarts its cursors. Readings' cursors are log positions, and never
                    // restart.
                    if !has_stream && before > 0 && subscription.stream.request().is_some() {
                        *schedule = Schedule::default();
                        self.publish(schedule);
                        return None;
                    }
                    may_have_more = schedule.read() != before;
                    if schedule.count() > in_hand {
                        group.note_entries(Instant::now());
                    }
                }
                () = async { sleep_until(group.until().unwrap_or(next_repeat)).await }, if group.until().is_some() => group.end(),
                () = async { sleep_until(next_repeat).await }, if repeats && is_on && schedule.count() == 0 => {
                    next_repeat = Instant::now() + alertmanager::RESEND;
                    if let Err(failure) = self.repeat_active(encoder, told).await {
                        return Some(failure);
                    }
                }
                _ = news.changed() => may_have_more = true,
            }
        }
    }

    /// Sends the active alarms again.
    async fn repeat_active(&self, encoder: &EntryEncoder, told: &mut Told) -> Result<(), Failure> {
        let active = block_in_place(|| self.endpoint.active(encoder));
        if !active.is_empty() {
            let (sink, pacing) = self.endpoint.connect().await?;
            for call in active.chunks(pacing.batch) {
                // An alarm that the receiver refuses was already stored at its first refusal.
                sink.send(&call.to_vec()).await?;
            }
        }
        self.recover(told);
        Ok(())
    }

    /// Waits for the calls that were in flight at a failure, and returns the failure that asks for the longest pause.
    async fn wind_down(
        &self,
        calls: Option<Calls>,
        mut failure: Failure,
        schedule: &mut Schedule,
        told: &mut Told,
    ) -> Failure {
        let Some(mut calls) = calls else { return failure };
        while let Some(answer) = calls.next_answer().await {
            let other = self.take(answer, schedule, told);
            failure = other.filter(|other| other.retry_after > failure.retry_after).unwrap_or(failure);
        }
        failure
    }

    fn publish(&self, schedule: &Schedule) {
        let mut progress = self.progress();
        (progress.cursor, progress.ahead) = (schedule.cursor(), schedule.ahead());
        (progress.read, progress.waiting) = (schedule.read(), schedule.count());
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        lock(&self.progress)
    }

    fn announce(&self, kind: &str, detail: &str) {
        block_in_place(|| self.endpoint.server.driver.announce(kind, &self.endpoint.name, detail));
    }

    /// Reads the next page. False if the stream is gone.
    async fn fetch(&self, encoder: &Arc<EntryEncoder>, schedule: &mut Schedule, told: &mut Told) -> bool {
        let (streams, encoder, stream, after) = (
            self.endpoint.server.streams.clone(),
            encoder.clone(),
            self.endpoint.subscription.stream.clone(),
            schedule.read(),
        );
        let read = spawn_blocking(move || {
            let page = streams.read(&stream, after, PAGE)?;
            let messages = page.entries.iter().filter_map(|(cursor, entry)| encoder.message(*cursor, entry));
            Some((messages.collect(), page.next, page.missed))
        });
        let stream = &self.endpoint.subscription.stream;
        let Ok(page) = read.await else { return true };
        let Some((messages, next, missed)) = page else {
            if !std::mem::replace(&mut told.no_stream, true) {
                self.announce(
                    "subscription_idle",
                    &format!("its stream {stream} no longer exists; delivery resumes if the stream returns"),
                );
            }
            return false;
        };
        told.no_stream = false;
        schedule.add(messages, next);
        self.progress().missed += missed;
        self.publish(schedule);
        if missed > 0 {
            counter!("eventloom_deliveries_missed_total").increment(missed);
            if !std::mem::replace(&mut told.behind, true) {
                let detail = format!("retention has dropped entries of {stream} before they were sent");
                self.announce("subscription_behind", &detail);
            }
        }
        true
    }

    fn take(&self, (call, outcome): Answer, schedule: &mut Schedule, told: &mut Told) -> Option<Failure> {
        let refusals =
            match outcome.and_then(|refusals| self.keep_refused(&refusals).map(|()| refusals.len())) {
                Ok(count) => count,
                Err(failure) => {
                    schedule.failed(&call);
                    return Some(failure);
                }
            };
        let before = schedule.cursor();
        schedule.accepted(&call);
        counter!("eventloom_deliveries_total").increment((call.len() - refusals) as u64);
        // The subscription is failing while its oldest entry fails, even if other keys succeed.
        if schedule.cursor() > before {
            self.recover(told);
        }
        self.publish(schedule);
        self.progress().has_sent = true;
        None
    }

    fn recover(&self, told: &mut Told) {
        self.progress().failures = 0;
        if std::mem::take(told).failing {
            self.announce("subscription_recovered", "its receiver answers again");
        }
    }

    /// Stores refused entries. They are on disk before the cursor passes them.
    fn keep_refused(&self, refusals: &[Refusal]) -> Result<(), Failure> {
        let (Some((_, why)), kept) = (refusals.last(), &self.endpoint.refused) else { return Ok(()) };
        let before = kept.count();
        if before >= MOST_REFUSED {
            return Err(format!(
                "{why}; {before} refused entries are kept already, so send them again or discard them"
            )
            .into());
        }
        block_in_place(|| kept.add(refusals)).map_err(|error| error.to_string())?;
        self.progress().last_error = Some((wall_clock(), why.clone()));
        counter!("eventloom_deliveries_refused_total").increment(refusals.len() as u64);
        // Announce only the first stored refusal, or refused notices would cause more notices in a loop.
        if before == 0 {
            self.announce(
                "subscription_refused",
                &format!(
                    "the receiver has rejected an entry, which is kept so that you can send it again: {why}"
                ),
            );
        }
        Ok(())
    }

    /// Records a failure, and returns the pause before the next attempt.
    fn fail(
        &self,
        schedule: &Schedule,
        Failure { why, retry_after, .. }: Failure,
        told: &mut Told,
    ) -> Duration {
        let mut progress = self.progress();
        progress.failures = progress.failures.saturating_add(1);
        progress.last_error = Some((wall_clock(), why.clone()));
        let failures = progress.failures;
        drop(progress);
        counter!("eventloom_delivery_failures_total").increment(1);
        tracing::debug!(subscription = self.endpoint.name, failures, "a delivery failed: {why}");
        // A notice about a subscription never causes another, which prevents a feedback loop.
        let waits = schedule.messages().any(|message| !message.is_about_a_subscription);
        let is_put_off = retry_after > RETRYING.longest;
        if (failures >= TOLERATED || is_put_off) && waits && !std::mem::replace(&mut told.failing, true) {
            let detail = if is_put_off {
                format!("the receiver has asked for a wait of {} s: {why}", retry_after.as_secs())
            } else {
                format!("{failures} deliveries in a row have failed, and retries continue: {why}")
            };
            self.announce(FAILING, &detail);
        }
        RETRYING.delay_after(failures as usize).max(retry_after)
    }
}
