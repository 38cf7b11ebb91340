//! Failure detection: which processes are alive.
//!
//! Silence is timed by a clock that runs only while the broker echoes our own heartbeats. So a process that is cut off,
//! frozen or newly started does not conclude that the others have died.

use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::Instant;

use super::report::Heartbeat;

pub(super) const BEATS_PER_LEASE: u32 = 6;
/// How long a silent process is shown, unless another takes its name.
const REMEMBERED: Duration = Duration::from_secs(3600);

pub(super) struct Attendance {
    lease: Duration,
    /// For how long we have been listening, up to the last echo.
    listened: Duration,
    last_echo: Option<Instant>,
    members: BTreeMap<String, Member>,
    /// Holders of leases that have never been heard, and since when we have known of them.
    unheard: BTreeMap<String, Duration>,
}

pub(super) struct Member {
    pub beat: Heartbeat,
    pub last_heard: Instant,
    /// By the listening clock.
    first: Duration,
    last: Duration,
    has_namesake: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Presence {
    Heard,
    /// It has missed heartbeats, but its leases are still valid.
    Doubtful,
    Expired,
    Left,
}

impl Presence {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Heard | Self::Doubtful)
    }
}

impl Attendance {
    pub fn new(lease: Duration) -> Self {
        let (members, unheard) = Default::default();
        Self { lease, listened: Duration::ZERO, last_echo: None, members, unheard }
    }

    pub fn listened(&self) -> Duration {
        self.listened
    }

    pub fn is_hearing(&self, now: Instant) -> bool {
        self.last_echo.is_some_and(|echo| now < echo + self.lease)
    }

    /// The listening clock at `now`. A gap counts as one interval however long it was, and the burst that ends it as
    /// nothing.
    fn listened_by(&self, now: Instant) -> Duration {
        let gap = self.last_echo.map_or(Duration::ZERO, |echo| now.saturating_duration_since(echo));
        self.listened + gap.min(self.lease / BEATS_PER_LEASE)
    }

    pub fn hear_echo(&mut self, now: Instant) {
        (self.listened, self.last_echo) = (self.listened_by(now), Some(now));
        let is_recent = |time: Duration| self.listened < time + REMEMBERED;
        self.members.retain(|_, member| is_recent(member.last));
        self.unheard.retain(|_, since| is_recent(*since));
    }

    /// Records a heartbeat. True if the process is new, or has reported something that affects the leases.
    pub fn hear(&mut self, now: Instant, beat: Heartbeat) -> bool {
        // A heartbeat can arrive after the process's final one.
        if self.presence(&beat.session) == Presence::Left {
            return false;
        }
        let (last, before) = (self.listened_by(now), self.members.remove(&beat.session));
        let offer = |beat: &Heartbeat| (beat.gateway, beat.worker, beat.is_leaving, beat.has_left);
        let is_news = before.as_ref().is_none_or(|before| offer(&before.beat) != offer(&beat));
        let (first, had_namesake) =
            before.map_or((last, false), |before| (before.first, before.has_namesake));
        // A restart overlaps with its predecessor for a moment at most.
        let has_namesake = self.live().any(|other| {
            other.beat.name() == beat.name() && other.last > first.max(other.first) + self.lease
        });
        if has_namesake && !had_namesake {
            tracing::warn!("two live processes are named {}: give each its own `--node`", beat.name());
        }
        self.members
            .insert(beat.session.clone(), Member { beat, last_heard: now, first, last, has_namesake });
        is_news
    }

    /// Starts to time a holder's silence, in case it is never heard.
    pub fn expect(&mut self, now: Instant, session: &str) {
        if !self.members.contains_key(session) && !self.unheard.contains_key(session) {
            self.unheard.insert(session.to_owned(), self.listened_by(now));
        }
    }

    pub fn member(&self, session: &str) -> Option<&Member> {
        self.members.get(session)
    }

    pub fn presence(&self, session: &str) -> Presence {
        let (last, lease) = match (self.members.get(session), self.unheard.get(session)) {
            (Some(member), _) if member.beat.has_left => return Presence::Left,
            (Some(member), _) => (member.last, self.lease.max(member.beat.lease)),
            (None, Some(since)) if self.listened < *since + self.lease => return Presence::Doubtful,
            (None, _) => return Presence::Expired,
        };
        match self.listened.saturating_sub(last) {
            silence if silence >= lease => Presence::Expired,
            silence if silence >= lease / 2 => Presence::Doubtful,
            _ => Presence::Heard,
        }
    }

    pub fn live(&self) -> impl Iterator<Item = &Member> {
        self.members.values().filter(|member| self.presence(&member.beat.session).is_live())
    }

    /// The live processes, and the silent ones that have not been restarted.
    pub fn shown(&self) -> impl Iterator<Item = &Member> {
        self.members.values().filter(|member| {
            let is_successor =
                |other: &Member| other.beat.name() == member.beat.name() && other.first > member.last;
            !member.beat.has_left && !self.members.values().any(is_successor)
        })
    }

    /// The process that should write the lease table. Two may both claim the role, but only one write can win.
    pub fn senior(&self) -> Option<&str> {
        let beats = self.live().map(|member| &member.beat);
        beats.min_by_key(|beat| (beat.is_hindered, beat.since)).map(|beat| &*beat.session)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEASE: Duration = Duration::from_secs(6);

    fn beat(session: &str, since: i64) -> Heartbeat {
        Heartbeat { session: session.into(), since, ..Heartbeat::default() }
    }

    fn clock() -> impl Fn(u64) -> Instant {
        let start = Instant::now();
        move |second| start + Duration::from_secs(second)
    }

    #[test]
    fn time_without_echoes_does_not_count_as_silence() {
        let (mut attendance, at) = (Attendance::new(LEASE), clock());
        attendance.hear_echo(at(0));
        attendance.hear(at(0), beat("b~1", 0));
        attendance.expect(at(0), "c~1");
        (0..100).for_each(|_| attendance.hear_echo(at(500)));
        assert_eq!(attendance.presence("b~1"), Presence::Heard);
        (501..505).for_each(|second| attendance.hear_echo(at(second)));
        assert_eq!(["b~1", "c~1"].map(|session| attendance.presence(session)), [Presence::Doubtful; 2]);
        attendance.hear_echo(at(505));
        assert_eq!(["b~1", "c~1"].map(|session| attendance.presence(session)), [Presence::Expired; 2]);
    }

    #[test]
    fn a_senior_that_cannot_reach_the_table_gives_way() {
        let (mut attendance, now) = (Attendance::new(LEASE), Instant::now());
        attendance.hear(now, beat("a~1", 2));
        attendance.hear(now, beat("b~1", 1));
        assert_eq!(attendance.senior(), Some("b~1"));
        attendance.hear(now, Heartbeat { is_hindered: true, ..beat("b~1", 1) });
        assert_eq!(attendance.senior(), Some("a~1"));
    }

    #[test]
    fn a_restart_replaces_its_predecessor_and_a_namesake_does_not() {
        for (first_ends, shown) in [(3, 1), (20, 2)] {
            let (mut attendance, at) = (Attendance::new(LEASE), clock());
            for second in 0..20 {
                attendance.hear_echo(at(second));
                (second < first_ends).then(|| attendance.hear(at(second), beat("a~1", 0)));
                (second >= 3).then(|| attendance.hear(at(second), beat("a~2", 3)));
            }
            assert_eq!(attendance.shown().count(), shown);
            assert_eq!(attendance.members["a~2"].has_namesake, shown == 2);
        }
    }
}
