//! The invariants of a run, checked against a run of the same case with no faults.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::Timestamp;
use serde_json::Value;

use super::case::{ALARM, Act, Case, LONGEST_WINDOW, PERIOD, TICK, Tick, time_of};
use super::clients::Operator;
use super::reader::{Match, Reader};
use crate::Stream;

/// Matches are compared up to here. The sensors send on until all of those have come.
pub(super) const LAST_COMPARED: Tick = 100;

/// What the clients of a run know.
pub(super) struct Outcome {
    pub operator: Operator,
    pub reader: Reader,
}

/// A match: the tick of its end, its key and its values.
type Found = (Tick, Option<String>, String);

fn tick_of(time: &str) -> Tick {
    let time = Timestamp(time.parse::<jiff::Timestamp>().expect("it is a time").as_millisecond());
    ((time - time_of(0)).0 / TICK.as_millis() as i64) as Tick
}

impl Outcome {
    /// A request's matches that have not been withdrawn.
    fn matches(&self, request: &str) -> Vec<Match> {
        self.reader.standing(request).unwrap_or_default().into_values().collect()
    }

    /// The matches that do not depend on when a change to their request took effect in the run `faulty`.
    fn comparable(&self, case: &Case, request: &str, faulty: &Self) -> BTreeSet<Found> {
        let margin = LONGEST_WINDOW + PERIOD + case.clock_steps().div_duration_f64(TICK).ceil() as Tick;
        // An edit takes effect at its instance's own time, which stands still during an outage.
        let is_edit = |notice: &&Value| notice["request"] == request && notice["cause"] == "edit";
        let is_replaced =
            |(_, act): &(_, Act)| matches!(act, Act::Replace(place) if case.request(*place) == request);
        let doubtful = faulty.operator.changes.get(request).map_or(0..0, |change| {
            let notices = faulty.notices();
            let edits =
                notices.iter().filter(is_edit).filter_map(|notice| notice["time"].as_str()).map(tick_of);
            let is_unknown = case.acts.iter().any(is_replaced) || faulty.reader.missed(&Stream::Notices) > 0;
            let since = if is_unknown { 0 } else { edits.fold(change.start, Tick::min) };
            since.saturating_sub(2 * PERIOD)..change.end + margin
        });
        let found =
            self.matches(request).into_iter().map(|one| (tick_of(&one.end), one.key, one.values.to_string()));
        found.filter(|(end, ..)| *end <= LAST_COMPARED && !doubtful.contains(end)).collect()
    }

    /// Liveness: checks for anything that a reader could still be waiting for.
    pub fn check_complete(&self, case: &Case, faultless: &Self) -> Result<(), String> {
        if !self.operator.is_done() {
            return Err("a call of the operator's has never succeeded".into());
        }
        for &request in &case.requests {
            let (expected, found) =
                (faultless.comparable(case, request, self), self.comparable(case, request, self));
            let lost: Vec<_> = expected.difference(&found).collect();
            // The one loss that the manual permits here is of an edit's open instants.
            let is_gap = |notice: &Value| notice["type"] == "gap" && notice["subject"] == request;
            let is_told = || self.operator.changes.contains_key(request) && self.notices().iter().any(is_gap);
            if lost.len() > self.reader.missed(&Stream::Matches(request.into())) && !is_told() {
                return Err(format!("{request} has lost {lost:?}"));
            }
            let invented: Vec<_> = found.difference(&expected).collect();
            if invented.len() > self.reader.missed(&Stream::Matches(request.into())) {
                return Err(format!("{request} has invented {invented:?}"));
            }
        }
        let is_told = || {
            self.notices().iter().any(|notice| notice["type"] == "set_aside")
                || self.reader.missed(&Stream::Notices) > 0
        };
        if self.operator.has_accepted_invalid && !is_told() {
            return Err("an acknowledged reading has been set aside with no notice".into());
        }
        Ok(())
    }

    /// Safety: checks for errors that no further waiting could fix.
    pub fn check_sound(&self, case: &Case) -> Result<(), String> {
        case.requests.iter().try_for_each(|request| self.reader.standing(request).map(drop))?;
        self.check_alarms()
    }

    /// Checks the alarms. Where a run of matches is split depends on when they came. But each match counts in exactly
    /// one alarm.
    fn check_alarms(&self) -> Result<(), String> {
        let mut transitions = BTreeSet::new();
        let stream: Vec<Value> = self.reader.entries(&Stream::Alarms(ALARM.into()));
        if let Some(twice) = stream.iter().find(|one| !transitions.insert(one["id"].to_string())) {
            return Err(format!("an alarm has doubled its transition {twice}"));
        }
        if self.reader.missed(&Stream::Matches(ALARM.into()))
            + self.reader.missed(&Stream::Alarms(ALARM.into()))
            > 0
        {
            return Ok(());
        }
        let matches = self.matches(ALARM);
        let mut uncounted = BTreeMap::<_, i64>::new();
        for one in &matches {
            *uncounted.entry(one.key.clone()).or_default() += 1;
        }
        for (id, alarm) in self.reader.alarms() {
            let entries: Vec<Match> = self.reader.entries(&Stream::Matches(ALARM.into()));
            if !entries.iter().any(|one| one.id == id || one.revision > 2)
                || !transitions.contains(&format!("\"{id}-raised\""))
            {
                return Err(format!("the alarm {alarm} has no match, or was never raised"));
            }
            *uncounted.entry(alarm["key"].as_str().map(Into::into)).or_default() -=
                alarm["count"].as_i64().unwrap_or(0);
        }
        if uncounted.values().any(|count| *count != 0) {
            return Err(format!("so many matches count in no alarm: {uncounted:?}"));
        }
        Ok(())
    }

    /// How many matches it has read.
    pub fn count_matches(&self, case: &Case) -> usize {
        case.requests.iter().map(|request| self.matches(request).len()).sum()
    }

    fn notices(&self) -> Vec<Value> {
        self.reader.entries(&Stream::Notices)
    }
}
