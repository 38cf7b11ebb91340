//! One instance's event time on a live server.
//!
//! An instant closes `wait` after it was first seen. When nothing newer is waiting, time runs on
//! from the newest reading at the speed of the wall clock, so that absence fires in silence.
//!
//! Members that report their progress hold it back, but only for so long. The sources' measured delays can hold the
//! instance's [watermark](crate::evaluation::progress) further back.

use std::collections::VecDeque;

use eventloom_model::{Duration, Timestamp};

pub(crate) struct Clock {
    pub wait: Duration,
    /// The latest event time seen.
    pub newest: Timestamp,
    /// No later instant closes, since readings for it are on their way.
    pub watermark_cap: Timestamp,
    /// Readings from this time on are on their way, and will not be late, though instants go on closing.
    pub owed: Timestamp,
    /// The instants seen that are still open, oldest first.
    open: VecDeque<Instant>,
    /// The last instant to have closed.
    base: Option<Instant>,
    pub hold: Option<Box<Hold>>,
}

pub(crate) struct Hold {
    /// The instant that all the members that report their progress have passed.
    pub through: Timestamp,
    /// The same clock with a longer wait. Instants that it has closed are no longer held.
    patient: Clock,
}

#[derive(Clone, Copy)]
struct Instant {
    time: Timestamp,
    /// When it closes, by the wall clock.
    closes: Timestamp,
}

impl Clock {
    pub fn new() -> Self {
        let (watermark_cap, owed) = (Timestamp::MAX, Timestamp::MAX);
        Self {
            wait: Duration::ZERO,
            newest: Timestamp::MIN,
            watermark_cap,
            owed,
            open: VecDeque::new(),
            base: None,
            hold: None,
        }
    }

    #[inline]
    pub fn observe(&mut self, time: Timestamp, arrival: Timestamp) {
        if time <= self.newest {
            return;
        }
        self.newest = time;
        while let Some(instant) = self.open.pop_front_if(|instant| instant.closes <= arrival) {
            self.base = Some(instant);
        }
        if let Some(hold) = &mut self.hold {
            hold.patient.observe(time, arrival);
        }
        let closes = arrival + self.wait;
        match self.open.back_mut() {
            Some(last) if last.closes >= closes => last.time = time,
            _ => self.open.push_back(Instant { time, closes }),
        }
    }

    /// Takes a reading of a backlog, which never sets the clock back.
    pub fn observe_late(&mut self, time: Timestamp, arrival: Timestamp) {
        if time > self.watermark(arrival) {
            self.observe(time, arrival)
        } else {
            self.newest = self.newest.max(time)
        }
    }

    /// From now on an instant stays open for up to `patience` longer, until [`Hold::through`] passes it.
    pub fn be_patient(&mut self, patience: Duration, now: Timestamp) {
        let (wait, reached) = (self.wait + patience, self.watermark(now).max(self.newest));
        let hold =
            self.hold.get_or_insert_with(|| Box::new(Hold { through: Timestamp::MIN, patient: Self::new() }));
        hold.patient.wait = wait;
        hold.patient.observe(reached, now);
    }

    /// Resumes from `reached`, as if no time had passed since. An instant that was open is waited for again.
    pub fn resume(&mut self, reached: Timestamp, now: Timestamp) {
        self.base = (reached != Timestamp::MIN).then_some(Instant { time: reached, closes: now });
        self.open.clear();
        self.open.extend(
            (self.newest > reached).then_some(Instant { time: self.newest, closes: now + self.wait }),
        );
        if let Some(Hold { patient, .. }) = self.hold.as_deref_mut() {
            *patient = Self { wait: patient.wait, ..Self::new() };
            patient.observe(self.newest.max(reached), now);
        }
    }

    /// Delays the closing of every instant by this much.
    pub fn postpone(&mut self, delay: Duration) {
        self.open
            .iter_mut()
            .chain(&mut self.base)
            .for_each(|instant| instant.closes = instant.closes + delay);
        self.hold.iter_mut().for_each(|hold| hold.patient.postpone(delay));
    }

    /// The last instant that has closed by waiting.
    #[inline]
    pub fn watermark(&self, now: Timestamp) -> Timestamp {
        let has_closed = |instant: &Instant| instant.closes <= now;
        // Each reading removes the instants that have closed, so a search would usually read memory for nothing.
        let closed =
            if self.open.front().is_some_and(has_closed) { self.open.partition_point(has_closed) } else { 0 };
        let waited = match closed.checked_sub(1).map(|last| self.open[last]).or(self.base) {
            Some(base) if closed == self.open.len() => base.time + (now - base.closes),
            Some(base) => base.time,
            None => Timestamp::MIN,
        }
        .min(self.watermark_cap);
        self.hold.as_ref().map_or(waited, |hold| waited.min(hold.through.max(hold.patient.watermark(now))))
    }

    /// When by the wall clock an instant will close, if no more readings come.
    pub fn closes(&self, time: Timestamp) -> Timestamp {
        let hold = self.hold.as_ref().filter(|hold| hold.through < time);
        self.waits_until(time).max(hold.map_or(Timestamp::MIN, |hold| hold.patient.waits_until(time)))
    }

    fn waits_until(&self, time: Timestamp) -> Timestamp {
        let first = self.open.partition_point(|instant| instant.time < time);
        match (self.open.get(first), self.open.back().or(self.base.as_ref())) {
            _ if time > self.watermark_cap => Timestamp::MAX,
            (Some(instant), _) => instant.closes,
            (None, Some(last)) if time != Timestamp::MAX => last.closes + (time - last.time),
            _ => Timestamp::MAX,
        }
    }
}
