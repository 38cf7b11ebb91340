//! The node's outputs: matches, plan changes and notices.

use std::sync::Arc;

use eventloom_engine::Evidence;
use eventloom_model::{Name, Timestamp, Unit, Value, fingerprint};
use eventloom_planner::Step;

use crate::adaptation::Search;
use crate::instances::emitted::Mark;

pub enum Output {
    Match(Match),
    Plan(Box<PlanChange>),
    State(Box<StateChange>),
    Notice(Box<Notice>),
    /// A search too long for the event path. Its instance waits until [`Node::handle_search`](Node::handle_search).
    Search(Box<Search>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    pub request: Name,
    pub key: Option<Name>,
    pub start: Timestamp,
    pub end: Timestamp,
    /// Distinguishes a query's row from the others of its instant. Zero for a pattern's match.
    pub row: u64,
    /// The revision, from 1. A later revision replaces the earlier one with the same id.
    pub revision: u32,
    /// A hash of its start and its values. Zero for a withdrawal, which has neither.
    pub digest: u32,
    pub values: Vec<(Name, Value)>,
    /// The units of the labels that have one, sorted.
    pub units: Option<Arc<[(Name, Unit)]>>,
    pub evidence: Vec<Evidence>,
    /// How many further readings of its evidence are omitted.
    pub evidence_omitted: u32,
    pub state: State,
    /// The number of the plan that found it.
    pub plan: u32,
    /// Found after its instant had closed: from a late reading, or in a dead source's silent stretch.
    pub recovered: bool,
    /// It depends on a reading that had no time of its own and had waited at a broker.
    pub uncertain_time: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Ok,
    /// Running, with a bound broken or without one of its alternatives.
    Degraded,
    /// It cannot match, as some signal has no live source.
    Blind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    // When several come together, the one listed first is named.
    Initial,
    Edit,
    /// A member said that it is down.
    Down,
    Silence,
    /// A member sent a value that cannot be true, or is outvoted.
    Fault,
    /// A member was deleted or now delivers something else.
    Removal,
    Operator,
    /// To a plan with less bandwidth, or back.
    Overload,
    Quality,
    /// A request that this one reuses has changed.
    Reuse,
    Recovery,
    Registration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlanChange {
    pub request: Name,
    pub key: Option<Name>,
    /// The plan's number, from 1.
    pub number: u32,
    /// The new plan gives the matches that end at this event time or later. None if it gives all.
    pub takeover: Option<Timestamp>,
    /// When it was decided.
    pub time: Timestamp,
    pub cause: Cause,
    pub step: Option<Step>,
    /// The members suspected of breaking a bound, worst first.
    pub critical: Vec<Name>,
    pub before: Vec<Name>,
    pub members: Vec<Name>,
    /// The time that the search and the takeover took together.
    pub micros: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StateChange {
    pub request: Name,
    pub key: Option<Name>,
    pub time: Timestamp,
    pub was: State,
    pub state: State,
    /// The dead members or the broken bounds, in words.
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub time: Timestamp,
    pub kind: NoticeKind,
    /// A service's id or, for a gap or a missing instance, a request's name.
    pub subject: Name,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    Down,
    Fault,
    Up,
    /// A source's clock is steadily off, or no longer is.
    Clock,
    /// Two equivalents have long been apart, and nothing decides between them.
    Disagreement,
    /// A source has been calibrated, or follows its reference again.
    Calibration,
    /// A source does not follow its reference.
    Useless,
    /// The log did not reach far enough back, or a query hit a limit, so matches in a stated stretch may be missing.
    Gap,
    /// A feature of a `for each` has no instance, or no longer has one.
    NoInstance,
    /// A change in the plan that runs a request's `clear when` pattern.
    Clearing,
    /// An escalation has begun, changed or ended, on a service or a request.
    Escalation,
    /// Instances that were to run on a peer run here.
    Forwarding,
}

impl Match {
    pub fn is_withdrawn(&self) -> bool {
        self.digest == 0
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { end: self.end, row: self.row, revision: self.revision, digest: self.digest }
    }

    /// The match's id. It depends only on request, key, end and row, so a match that is found twice has one id.
    pub fn id(&self) -> u128 {
        let key = self.key.as_deref().map(str::as_bytes);
        let lengths = [self.request.len() as i64, key.map_or(-1, |key| key.len() as i64), self.end.0];
        let mut bytes = lengths.map(i64::to_le_bytes).concat();
        bytes.extend(self.request.as_bytes().iter().chain(key.unwrap_or_default()));
        bytes.extend(self.row.to_le_bytes().iter().filter(|_| self.row != 0));
        fingerprint(&bytes)
    }
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Degraded => "degraded",
            Self::Blind => "blind",
        }
    }
}

impl Cause {
    pub const ALL: [Self; 12] = {
        use Cause::*;
        [
            Initial,
            Edit,
            Down,
            Silence,
            Fault,
            Removal,
            Operator,
            Overload,
            Quality,
            Reuse,
            Recovery,
            Registration,
        ]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Initial => "initial",
            Self::Edit => "edit",
            Self::Down => "down",
            Self::Silence => "silence",
            Self::Fault => "fault",
            Self::Removal => "removal",
            Self::Operator => "operator",
            Self::Overload => "overload",
            Self::Quality => "quality",
            Self::Reuse => "reuse",
            Self::Recovery => "recovery",
            Self::Registration => "registration",
        }
    }
}

impl NoticeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Down => "down",
            Self::Fault => "fault",
            Self::Up => "up",
            Self::Clock => "clock",
            Self::Disagreement => "disagreement",
            Self::Calibration => "calibration",
            Self::Useless => "useless",
            Self::Gap => "gap",
            Self::NoInstance => "no_instance",
            Self::Clearing => "clearing",
            Self::Escalation => "escalation",
            Self::Forwarding => "forwarding",
        }
    }
}

impl Output {
    pub(crate) fn notice(time: Timestamp, kind: NoticeKind, subject: Name, detail: String) -> Self {
        Self::Notice(Box::new(Notice { time, kind, subject, detail }))
    }
}
