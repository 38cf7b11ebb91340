//! Time zones.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Mutex, PoisonError};

use jiff::tz::TimeZone;

use crate::{Duration, Timestamp};

/// A zone's rules under its IANA name, or a fixed offset.
#[derive(Clone, Copy, Debug)]
pub struct Zone(&'static (&'static str, TimeZone));

static UTC: (&str, TimeZone) = ("UTC", TimeZone::UTC);
/// Interned zones. Their number is bounded, so they are never freed, which lets windows be `Copy`.
static NAMED: Mutex<BTreeMap<&str, Zone>> = Mutex::new(BTreeMap::new());

impl Zone {
    pub fn utc() -> Self {
        Self(&UTC)
    }

    /// Wraps a named zone or a fixed offset. None for any other rules.
    pub fn new(rules: TimeZone) -> Option<Self> {
        let name = rules
            .iana_name()
            .map(str::to_owned)
            .or_else(|| Some(rules.to_fixed_offset().ok()?.to_string()))?;
        if matches!(&*name, "UTC" | "Etc/UTC" | "+00") {
            return Some(Self::utc());
        }
        let mut named = NAMED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = named.get(&*name) {
            return Some(*known);
        }
        let name: &'static str = name.leak();
        Some(*named.entry(name).or_insert(Self(Box::leak(Box::new((name, rules))))))
    }

    pub fn name(self) -> &'static str {
        self.0.0
    }

    pub fn is_utc(self) -> bool {
        std::ptr::eq(self.0, &UTC)
    }

    /// How far its clocks are ahead of UTC at an instant.
    pub fn offset(self, time: Timestamp) -> Duration {
        Duration::seconds(self.0.1.to_offset(instant(time)).seconds().into())
    }

    pub(super) fn local(self, time: Timestamp) -> Timestamp {
        time + self.offset(time)
    }

    /// The latest change of its clocks at an instant or before it.
    pub(super) fn last_change(self, time: Timestamp) -> Timestamp {
        let mut changes = self.0.1.preceding(instant(time.next()));
        changes.next().map_or(Timestamp::MIN, |change| Timestamp(change.timestamp().as_millisecond()))
    }

    /// The first instant after `time` at which its clocks show the local time that `next` gives for the present one,
    /// or at which they change and `is_mark` says so.
    pub(super) fn next_mark(
        self,
        mut time: Timestamp,
        next: impl Fn(Timestamp) -> Timestamp,
        is_mark: impl Fn(Timestamp) -> bool,
    ) -> Timestamp {
        loop {
            let mark = next(self.local(time)) - self.offset(time);
            let change = self.0.1.following(instant(time)).next();
            match change.map(|change| Timestamp(change.timestamp().as_millisecond())) {
                Some(change) if change <= mark && is_mark(change) => return change,
                Some(change) if change <= mark => time = change,
                _ => return mark,
            }
        }
    }
}

/// Converts a timestamp. A time outside the calendar's range is clamped to the nearer end.
fn instant(time: Timestamp) -> jiff::Timestamp {
    let beyond = if time.0 < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
    jiff::Timestamp::from_millisecond(time.0).unwrap_or(beyond)
}

impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Zone {}

impl PartialOrd for Zone {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Zone {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name().cmp(other.name())
    }
}

impl Hash for Zone {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
