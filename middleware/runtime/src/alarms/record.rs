//! An alarm, and what can happen to it.

use std::sync::Arc;

use eventloom_model::{Duration, Name, Severity, Timestamp, Unit, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct Alarm {
    /// The id of the match that raised it.
    pub id: u128,
    pub request: Name,
    pub key: Option<Name>,
    /// The end of the match that raised it.
    pub raised: Timestamp,
    /// The labels of that match.
    pub values: Vec<(Name, Value)>,
    /// The end of its latest match.
    pub last: Timestamp,
    pub count: u64,
    /// Who acknowledged it, and when by the node's clock.
    pub acknowledged: Option<(Name, Timestamp)>,
    /// When it cleared, in event time, and why.
    pub cleared: Option<(Timestamp, Ending)>,
    pub description: Arc<Description>,
    /// It was raised under a silence, and nobody has been notified yet.
    pub is_silenced: bool,
    /// When it was raised or last repeated, by the node's clock.
    pub notified: Timestamp,
    pub reminders: u32,
}

/// The human-readable details of an alarm.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description {
    pub severity: Severity,
    pub summary: Name,
    /// The units of the labels that have one.
    pub units: Vec<(Name, Unit)>,
    pub evidence: Vec<CitedReading>,
}

/// A reading from the evidence of the match that raised an alarm.
#[derive(Clone, Debug, PartialEq)]
pub struct CitedReading {
    pub signal: Name,
    pub service: Name,
    pub time: Timestamp,
    pub value: Value,
    pub unit: Option<Unit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// By `clear after`.
    Quiet,
    /// By `clear when`.
    Pattern,
    /// The request has lost its `clear` clause.
    Edited,
    /// The request or the instance is gone.
    Removed,
    /// Late readings have withdrawn all its matches.
    Withdrawn,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AlarmChange {
    pub transition: Transition,
    /// The alarm after the change.
    pub alarm: Alarm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transition {
    /// An alarm that outlasts its silence is raised once more, no longer silenced.
    Raised,
    Reminded,
    Acknowledged,
    Cleared,
    /// Its count, its last match or its values have changed.
    Counted,
    /// It is cleared, and the node no longer keeps it.
    Forgotten,
}

impl Alarm {
    /// Creates an alarm with no matches and no description yet.
    pub fn new(id: u128, request: Name, key: Option<Name>, raised: Timestamp, now: Timestamp) -> Self {
        Self {
            id,
            request,
            key,
            raised,
            values: Vec::new(),
            last: raised,
            count: 0,
            acknowledged: None,
            cleared: None,
            description: Arc::default(),
            is_silenced: false,
            notified: now,
            reminders: 0,
        }
    }

    /// Notifies of an active alarm if its silence has ended, or repeats it if that is due. Also returns when to call
    /// again.
    pub fn follow_up(
        &mut self,
        now: Timestamp,
        silenced_until: Option<Timestamp>,
        remind: Option<Duration>,
    ) -> (Option<AlarmChange>, Option<Timestamp>) {
        let remind = remind.filter(|_| self.acknowledged.is_none());
        if silenced_until.is_some() {
            return (None, silenced_until.filter(|_| self.is_silenced || remind.is_some()));
        }
        let transition = if std::mem::take(&mut self.is_silenced) {
            Some(Transition::Raised)
        } else {
            remind.is_some_and(|period| self.notified + period <= now).then_some(Transition::Reminded)
        };
        self.reminders += u32::from(transition == Some(Transition::Reminded));
        self.notified = transition.map_or(self.notified, |_| now);
        (transition.map(|transition| self.after(transition)), remind.map(|period| self.notified + period))
    }

    /// `raised`, `acknowledged` or `cleared`.
    pub fn state(&self) -> &'static str {
        match self {
            Self { cleared: Some(_), .. } => "cleared",
            Self { acknowledged: Some(_), .. } => "acknowledged",
            _ => "raised",
        }
    }

    pub fn after(&self, transition: Transition) -> AlarmChange {
        AlarmChange { transition, alarm: self.clone() }
    }
}

impl Ending {
    pub const ALL: [Self; 5] = [Self::Quiet, Self::Pattern, Self::Edited, Self::Removed, Self::Withdrawn];

    pub fn name(self) -> &'static str {
        match self {
            Self::Quiet => "quiet",
            Self::Pattern => "pattern",
            Self::Edited => "edited",
            Self::Removed => "removed",
            Self::Withdrawn => "withdrawn",
        }
    }
}
