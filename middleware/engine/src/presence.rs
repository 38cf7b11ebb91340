//! Tracks when a signal's value expires (a *lapse*), and when the signal has no live service.
//!
//! Whether a value outlasts its period is known only once the next reading has come, or its limit has passed. So the
//! caller must not close an instant in between: see [`Lifetime`].

use std::collections::VecDeque;

use eventloom_model::{Lifetime, ServiceId, Timestamp};

/// What is known of a signal at an instant, beside its readings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marker {
    /// Its service has said that it is down, or has shown a fault.
    Down,
    /// Its service has said that it is up, or its maintenance has ended.
    Up,
    /// Its maintenance has begun.
    Unobserved,
    /// From here on, a service that has never sent anything counts as missing.
    Expected,
    Baseline(Baseline),
}

/// A counter's reading that is not among those handed in, and that its next rise counts from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Baseline {
    pub service: ServiceId,
    pub time: Timestamp,
    pub value: f64,
}

/// A change in a signal's state that is passed to a condition, other than a reading.
#[derive(Clone, Debug)]
pub(crate) enum Change {
    Lapse(Onset),
    /// None if that is unknown.
    Silent(Option<bool>, Onset),
    Baseline(Box<Baseline>),
    /// Whether the readings from here on come from a service with a period. Until this is first given, they do not.
    Periodic(bool),
}

/// Where a change lies on a continuous axis of time, by which time-weighted aggregates measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Onset {
    AtInstant,
    /// Right after the instant before, which was the last of a period or a limit.
    AfterPrevious,
}

impl Change {
    pub fn onset(&self) -> Onset {
        match self {
            Self::Lapse(onset) | Self::Silent(_, onset) => *onset,
            Self::Baseline(_) | Self::Periodic(_) => Onset::AtInstant,
        }
    }
}

/// Turns one signal's readings and markers into changes.
pub(crate) struct Presence {
    /// That of the service whose readings come live.
    pub lifetime: Option<Lifetime>,
    watches_silence: bool,
    /// Those that are yet to take effect. Sorted.
    markers: VecDeque<(Timestamp, Marker)>,
    /// The first instants with no value and with no live service, unless a reading comes.
    lapses_at: Timestamp,
    silent_at: Timestamp,
    /// A reading up to this instant lets the last one's value last until then.
    bridged_through: Timestamp,
    /// The time of the lapse already emitted for the last reading's value.
    lapsed: Option<Timestamp>,
    has_spoken: bool,
    is_periodic: bool,
}

impl Presence {
    pub fn new(lifetime: Option<Lifetime>, markers: Vec<(Timestamp, Marker)>, watches_silence: bool) -> Self {
        Self {
            lifetime,
            watches_silence,
            markers: markers.into(),
            lapses_at: Timestamp::MAX,
            silent_at: Timestamp::MAX,
            bridged_through: Timestamp::MIN,
            lapsed: None,
            has_spoken: false,
            is_periodic: false,
        }
    }

    /// When it next has a change, if no reading comes.
    #[inline]
    pub fn timer(&self) -> Timestamp {
        let marker = self.markers.front().map_or(Timestamp::MAX, |(time, _)| *time);
        marker.min(self.lapses_at).min(self.silent_at)
    }

    /// The instant of an emitted lapse that a reading at `time` would invalidate.
    #[inline]
    pub fn undone_by(&self, time: Timestamp) -> Option<Timestamp> {
        self.lapsed.filter(|_| time <= self.bridged_through)
    }

    /// Makes an emitted lapse final, whenever the next reading comes.
    pub fn keep_lapse(&mut self) {
        self.lapsed = None;
    }

    /// Emits the changes that precede a reading. The error is the instant of a lapse that the reading invalidates.
    #[inline]
    pub fn take(
        &mut self,
        time: Timestamp,
        lifetime: Option<Lifetime>,
        give: &mut impl FnMut(Timestamp, Change),
    ) -> Result<(), Timestamp> {
        self.undone_by(time).map_or(Ok(()), Err)?;
        if time <= self.bridged_through {
            self.lapses_at = Timestamp::MAX;
        }
        if self.timer() <= time {
            self.fire(time.previous(), give);
            // The reading overrides all else that happens to the signal at its instant.
            while let Some((_, marker)) = self.markers.pop_front_if(|(own, _)| *own == time) {
                if let Marker::Baseline(baseline) = marker {
                    give(time, Change::Baseline(baseline.into()));
                }
            }
        }
        let is_periodic = lifetime.is_some_and(|lifetime| lifetime.period < lifetime.limit);
        if std::mem::replace(&mut self.is_periodic, is_periodic) != is_periodic {
            give(time, Change::Periodic(is_periodic));
        }
        self.lapses_at = lifetime.map_or(Timestamp::MAX, |lifetime| (time + lifetime.period).next());
        self.bridged_through = lifetime.map_or(Timestamp::MIN, |lifetime| time + lifetime.limit);
        (self.lapsed, self.has_spoken) = (None, true);
        self.await_reading(time, lifetime);
        Ok(())
    }

    /// Gives the changes up to and including `until`.
    pub fn fire(&mut self, until: Timestamp, give: &mut impl FnMut(Timestamp, Change)) {
        while let Some(now) = Some(self.timer()).filter(|now| *now <= until && *now != Timestamp::MAX) {
            if self.lapses_at == now {
                (self.lapses_at, self.lapsed) = (Timestamp::MAX, Some(now));
                give(now, Change::Lapse(Onset::AfterPrevious));
            } else if self.silent_at == now {
                self.silent_at = Timestamp::MAX;
                give(now, Change::Silent(Some(true), Onset::AfterPrevious));
            } else if let Some((_, marker)) = self.markers.pop_front() {
                self.mark(now, marker, give);
            }
        }
    }

    fn mark(&mut self, now: Timestamp, marker: Marker, give: &mut impl FnMut(Timestamp, Change)) {
        match marker {
            Marker::Down => {
                if self.bridged_through == Timestamp::MIN {
                    give(now, Change::Lapse(Onset::AtInstant));
                }
                self.set_silent(now, Some(true), give);
            }
            Marker::Unobserved => {
                self.lapses_at = Timestamp::MAX;
                give(now, Change::Lapse(Onset::AtInstant));
                self.set_silent(now, None, give);
            }
            Marker::Expected if self.has_spoken => {}
            Marker::Up | Marker::Expected => {
                self.set_silent(now, Some(self.lifetime.is_none() && !self.has_spoken), give);
                self.await_reading(now, self.lifetime);
            }
            Marker::Baseline(baseline) => give(now, Change::Baseline(baseline.into())),
        }
    }

    fn set_silent(
        &mut self,
        now: Timestamp,
        is_silent: Option<bool>,
        give: &mut impl FnMut(Timestamp, Change),
    ) {
        self.silent_at = Timestamp::MAX;
        if self.watches_silence {
            give(now, Change::Silent(is_silent, Onset::AtInstant));
        }
    }

    #[inline]
    fn await_reading(&mut self, since: Timestamp, lifetime: Option<Lifetime>) {
        let limit = lifetime.filter(|_| self.watches_silence).map(|lifetime| lifetime.limit);
        self.silent_at = limit.map_or(Timestamp::MAX, |limit| (since + limit).next());
    }
}

/// Which of a condition's signals have a value.
#[derive(Default)]
pub(crate) struct Known {
    /// By port.
    ports: Vec<bool>,
    count: usize,
}

impl Known {
    pub fn new(ports: usize) -> Self {
        Self { ports: vec![false; ports], count: 0 }
    }

    /// Records whether a signal has a value. True if that is a change.
    #[inline]
    pub fn set(&mut self, port: usize, is_known: bool) -> bool {
        let was_known = std::mem::replace(&mut self.ports[port], is_known);
        self.count = self.count + usize::from(is_known) - usize::from(was_known);
        was_known != is_known
    }

    #[inline]
    pub fn has(&self, port: usize) -> bool {
        self.ports[port]
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }
}
