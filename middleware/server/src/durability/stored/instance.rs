//! An instance's checkpoint, as it is stored.

use std::io;

use eventloom_model::{Duration, Metrics, Name, Quality, Timestamp};
use eventloom_planner::{Meanings, Step};
use eventloom_runtime::{
    Cause, Compliance, CountShift, InstanceCheckpoint, PastFeed, PastPattern, PastPlan, PlanChange,
    PlanHistory, Taken,
};
use serde::{Deserialize, Serialize};

use super::parse;
use crate::timeliness::{cause, of_cause};

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredInstance {
    members: Vec<Name>,
    plan: u32,
    born: i64,
    edited: i64,
    replanned: i64,
    #[serde(rename = "settled")]
    committed_watermark: i64,
    reached: i64,
    #[serde(default)]
    started: Option<i64>,
    #[serde(default)]
    evaluated: Option<i64>,
    /// Its time, its cause and its service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    watermark: Option<(i64, String, Option<Name>)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    inherited: Option<i64>,
    matches: u64,
    #[serde(default)]
    revisions: u64,
    #[serde(default)]
    withdrawn: u64,
    /// The latest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    former_plans: Vec<StoredPlan>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    former_feeds: Vec<StoredFeed>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unknown_before: Option<i64>,
    /// The fields of each [`CountShift`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    count_shifts: Vec<(i64, String, Name, i64)>,
    /// In a cluster, how it came to its plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    turn: Option<StoredTurn>,
    /// By member, its quality when it joined.
    #[serde(default)]
    baseline: Vec<StoredQuality>,
    /// As [`Compliance::parts`] gives it.
    #[serde(default)]
    compliance: Option<(i64, bool, i64, i64)>,
}

/// In the order of [`Metric::ALL`]. JSON has no infinity, so that is null.
pub(in crate::durability) type StoredQuality = [Option<f64>; 8];

/// An earlier plan, stored as its difference from the next.
#[derive(Serialize, Deserialize)]
struct StoredPlan {
    from: i64,
    number: u32,
    /// The fields of a [`PastPattern`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pattern: Option<(Option<String>, Meanings)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    members: Vec<Name>,
    feeds: Vec<StoredFeed>,
}

#[derive(Serialize, Deserialize)]
struct StoredFeed {
    signal: String,
    service: Name,
    column: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "remains")]
    removed_log: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    others: Vec<StoredFeed>,
}

#[derive(Serialize, Deserialize)]
pub(in crate::durability) struct StoredTurn {
    time: i64,
    takeover: Option<i64>,
    cause: String,
    step: Option<String>,
    critical: Vec<Name>,
    before: Vec<Name>,
    micros: u64,
}

/// Stored apart from the rest of a checkpoint, since it changes even when nothing has happened to the instance.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub time: i64,
    pub given: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<u64>,
}

pub(in crate::durability) fn quality(quality: &Quality) -> StoredQuality {
    quality.0.map(|value| value.is_finite().then_some(value))
}

pub(in crate::durability) fn quality_of(stored: StoredQuality) -> Quality {
    Metrics(stored.map(|value| value.unwrap_or(f64::INFINITY)))
}

impl StoredInstance {
    pub fn parse(key: &str, text: &str) -> io::Result<(Self, Stamp)> {
        let (instance, stamp) = text.split_once('\n').unwrap_or_default();
        Ok((parse(key, instance)?, parse(key, stamp)?))
    }

    pub fn of(instance: InstanceCheckpoint) -> Self {
        let PlanHistory { plans, feeds, unknown_before } = instance.former;
        let plan = |PastPlan { from, number, pattern, members, feeds }| StoredPlan {
            pattern: pattern.map(|pattern| (pattern.request, pattern.meanings)),
            from: from.0,
            number,
            members,
            feeds: StoredFeed::of(feeds),
        };
        Self {
            members: instance.members,
            plan: instance.plan,
            born: instance.born.0,
            edited: instance.edited.0,
            replanned: instance.replanned.0,
            committed_watermark: instance.committed_watermark.0,
            reached: instance.reached.0,
            started: instance.started.map(|time| time.0),
            evaluated: instance.evaluated.map(|time| time.0),
            watermark: instance.watermark.as_ref().map(|(time, held_by)| {
                let (cause, service) = cause(held_by);
                (time.0, cause.into(), service.cloned())
            }),
            inherited: Some(instance.inherited.0).filter(|time| *time != i64::MIN),
            revisions: instance.revisions,
            withdrawn: instance.withdrawn,
            matches: instance.matches,
            former_plans: plans.into_iter().map(plan).collect(),
            former_feeds: StoredFeed::of(feeds),
            unknown_before: unknown_before.map(|time| time.0),
            count_shifts: instance
                .count_shifts
                .into_iter()
                .map(|one| (one.from.0, one.signal, one.service, one.by))
                .collect(),
            turn: instance.turn.map(StoredTurn::of),
            baseline: instance.baseline.iter().map(quality).collect(),
            compliance: instance
                .compliance
                .map(Compliance::parts)
                .map(|(since, is_ok, life, ok)| (since.0, is_ok, life.0, ok.0)),
        }
    }

    pub fn checkpoint(self, request: &Name, key: &Option<Name>) -> InstanceCheckpoint {
        let plan = |StoredPlan { from, number, pattern, members, feeds }| PastPlan {
            pattern: pattern.map(|(request, meanings)| PastPattern { request, meanings }),
            from: Timestamp(from),
            number,
            members,
            feeds: StoredFeed::feeds(feeds),
        };
        InstanceCheckpoint {
            turn: self.turn.and_then(|turn| turn.change(request, key, self.plan, self.members.clone())),
            baseline: self.baseline.into_iter().map(quality_of).collect(),
            compliance: self.compliance.map(|(since, is_ok, life, ok)| {
                Compliance::from_parts((Timestamp(since), is_ok, Duration(life), Duration(ok)))
            }),
            count_shifts: (self.count_shifts.into_iter())
                .map(|(from, signal, service, by)| CountShift { from: Timestamp(from), signal, service, by })
                .collect(),
            request: request.clone(),
            key: key.clone(),
            members: self.members,
            plan: self.plan,
            born: Timestamp(self.born),
            edited: Timestamp(self.edited),
            replanned: Timestamp(self.replanned),
            committed_watermark: Timestamp(self.committed_watermark),
            reached: Timestamp(self.reached),
            started: self.started.map(Timestamp),
            evaluated: self.evaluated.map(Timestamp),
            watermark: self
                .watermark
                .and_then(|(time, name, service)| Some((Timestamp(time), of_cause(&name, service)?))),
            inherited: self.inherited.map_or(Timestamp::MIN, Timestamp),
            revisions: self.revisions,
            withdrawn: self.withdrawn,
            matches: self.matches,
            former: PlanHistory {
                plans: self.former_plans.into_iter().map(plan).collect(),
                feeds: StoredFeed::feeds(self.former_feeds),
                unknown_before: self.unknown_before.map(Timestamp),
            },
        }
    }
}

impl StoredTurn {
    pub fn of(turn: PlanChange) -> Self {
        Self {
            time: turn.time.0,
            takeover: turn.takeover.map(|time| time.0),
            cause: turn.cause.name().into(),
            step: turn.step.map(|step| step.name().into()),
            critical: turn.critical,
            before: turn.before,
            micros: turn.micros,
        }
    }

    /// `number` and `members` are those of the plan that it led to.
    pub fn change(
        self,
        request: &Name,
        key: &Option<Name>,
        number: u32,
        members: Vec<Name>,
    ) -> Option<PlanChange> {
        let steps = [Step::Local, Step::Recompose, Step::Parent, Step::Global];
        Some(PlanChange {
            request: request.clone(),
            key: key.clone(),
            number,
            takeover: self.takeover.map(Timestamp),
            time: Timestamp(self.time),
            cause: Cause::ALL.into_iter().find(|cause| cause.name() == self.cause)?,
            step: steps.into_iter().find(|step| Some(step.name()) == self.step.as_deref()),
            critical: self.critical,
            before: self.before,
            members,
            micros: self.micros,
        })
    }
}

impl StoredFeed {
    fn of(feeds: Vec<PastFeed>) -> Vec<Self> {
        let stored = |PastFeed { signal, service, column, removed_log, others }| Self {
            signal,
            service,
            column,
            removed_log,
            others: Self::of(others),
        };
        feeds.into_iter().map(stored).collect()
    }

    fn feeds(stored: Vec<Self>) -> Vec<PastFeed> {
        let feed = |Self { signal, service, column, removed_log, others }| PastFeed {
            signal,
            service,
            column,
            removed_log,
            others: Self::feeds(others),
        };
        stored.into_iter().map(feed).collect()
    }
}

impl Stamp {
    pub fn taken(self) -> Taken {
        Taken { time: Timestamp(self.time), given: self.given, position: self.position }
    }
}
