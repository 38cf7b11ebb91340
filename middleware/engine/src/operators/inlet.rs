//! The operators that take readings. They do so at once, without waiting for an instant to close.

use eventloom_model::{Conversion, Duration, Lifetime, Reading, ServiceId, Timestamp, Value};

use crate::detector::Detector;
use crate::event::{Event, Trace, Witness, Word};
use crate::presence::{Change, Presence};
use crate::recall::Recalled;

pub(crate) enum Inlet {
    Signal(SignalInlet),
    Delivered(Delivered),
}

/// Takes the readings of one signal.
pub(crate) struct SignalInlet {
    tap: Tap,
    /// No earlier reading can be taken, where their order matters.
    newest: Timestamp,
    /// With none, it passes every reading on to a condition that has several inlets.
    detector: Option<Box<Detector>>,
    /// Present only if the condition needs changes of state as well as readings.
    presence: Option<Box<Presence>>,
}

/// One column of a simple service, as a signal.
pub(crate) struct Tap {
    pub signal: Word,
    pub column: usize,
    pub conversion: Conversion,
}

/// The matches of somebody else's complex service.
pub(crate) struct Delivered {
    pub covers: Word,
    pub span: Duration,
    pub labels: Vec<(Word, usize)>,
}

impl Inlet {
    pub fn signal(tap: Tap, detector: Option<Box<Detector>>) -> Self {
        Self::Signal(SignalInlet { tap, newest: Timestamp::MIN, detector, presence: None })
    }

    /// Takes a reading. If the reading affects an instant already processed, the error is the instant from which the
    /// state is wrong.
    #[inline]
    pub fn take(
        &mut self,
        service: ServiceId,
        reading: &Reading,
        out: &mut Vec<Event>,
    ) -> Result<(), Timestamp> {
        match self {
            Self::Signal(inlet) => return inlet.take(service, reading, out),
            Self::Delivered(delivered) => out.extend(delivered.take(service, reading)),
        }
        Ok(())
    }

    /// Replays history from the log.
    pub fn warm(&mut self, past: Recalled, watches_silence: bool, out: &mut Vec<Event>) {
        let Recalled { readings, lifetime, other_lifetimes, markers, .. } = past;
        if let Self::Signal(inlet) = self
            && (lifetime.is_some() || !other_lifetimes.is_empty() || !markers.is_empty())
        {
            inlet.presence = Some(Presence::new(lifetime, markers, watches_silence).into());
        }
        for (service, mut reading) in readings {
            let other = other_lifetimes.iter().find(|(other, _)| *other == service);
            match self {
                Self::Signal(inlet) => {
                    let (value, lifetime) = (reading.values.pop(), other.map_or(lifetime, |(_, own)| *own));
                    _ = value.map(|value| {
                        inlet.take_value(inlet.tap.witness(service, reading.time, value), lifetime, out)
                    });
                }
                Self::Delivered(delivered) => out.extend(delivered.take(service, &reading)),
            }
        }
    }

    /// Takes a value that a pre-filter has held back, and that is already converted.
    pub fn take_held(&mut self, service: ServiceId, time: Timestamp, value: Value, out: &mut Vec<Event>) {
        if let Self::Signal(inlet) = self {
            // The filter has dropped the readings in between, so a lapse has ended a run that was over anyway.
            inlet.presence.iter_mut().for_each(|presence| presence.keep_lapse());
            _ = inlet.take_value(inlet.tap.witness(service, time, value), inlet.lifetime(), out);
        }
    }

    /// When it next yields if no reading comes. A lapse only keeps its own condition from yielding, and so can wait.
    #[inline]
    pub fn timer(&self) -> Timestamp {
        match self {
            Self::Signal(SignalInlet { detector: Some(detector), .. }) => detector.timer(),
            Self::Signal(SignalInlet { presence: Some(presence), .. }) => presence.timer(),
            _ => Timestamp::MAX,
        }
    }

    pub fn fire(&mut self, now: Timestamp, out: &mut Vec<Event>) {
        let Self::Signal(SignalInlet { detector, presence, .. }) = self else { return };
        if let Some(presence) = presence {
            presence.fire(now, &mut |time, change| give(detector, time, change, out));
        }
        detector.iter_mut().for_each(|detector| detector.fire(now, out));
    }

    /// Notes that its timers have fired up to `time`, so that no reading up to then can be taken.
    pub fn pass(&mut self, time: Timestamp) {
        if let Self::Signal(inlet) = self {
            inlet.newest = time.next().max(inlet.newest);
        }
    }
}

impl SignalInlet {
    #[inline]
    fn lifetime(&self) -> Option<Lifetime> {
        self.presence.as_ref()?.lifetime
    }

    #[inline]
    fn take(&mut self, service: ServiceId, reading: &Reading, out: &mut Vec<Event>) -> Result<(), Timestamp> {
        let (Self { tap, newest, detector, .. }, time) = (&mut *self, reading.time);
        let value = match reading.values.get(tap.column) {
            None | Some(Value::Unknown) => return Ok(()),
            Some(Value::Number(number)) if !tap.conversion.is_none() => {
                Value::number(tap.conversion.apply(number.0))
            }
            Some(&Value::Number(number)) => {
                let witness = || tap.witness(service, time, Value::Number(number));
                if let Some(detector) = detector.as_mut().filter(|_| time >= *newest) {
                    let holds = detector.weigh(time, number.0);
                    if holds == Some(true) {
                        out.push(detector.event(witness()));
                    }
                    if holds.is_some() || detector.gather_number(number.0, witness, time) {
                        *newest = time;
                        return Ok(());
                    }
                }
                Value::Number(number)
            }
            Some(value) => value.clone(),
        };
        self.take_value(self.tap.witness(service, time, value), self.lifetime(), out)
    }

    #[inline]
    fn take_value(
        &mut self,
        witness: Witness,
        lifetime: Option<Lifetime>,
        out: &mut Vec<Event>,
    ) -> Result<(), Timestamp> {
        let (Self { newest, detector, presence, .. }, time) = (self, witness.time);
        if time < *newest && (presence.is_some() || detector.as_ref().is_some_and(|one| !one.is_stateless()))
        {
            return Err(presence
                .as_ref()
                .and_then(|presence| presence.undone_by(time))
                .map_or(time, |lapse| lapse.min(time)));
        }
        *newest = time;
        if let Some(presence) = presence {
            presence.take(time, lifetime, &mut |time, change| give(detector, time, change, out))?;
        }
        match detector {
            Some(detector) => detector.take(time, &[(0, witness)], out),
            None => out.push(Event { start: time, end: time, trace: Trace::Reading(witness) }),
        }
        Ok(())
    }
}

fn give(detector: &mut Option<Box<Detector>>, time: Timestamp, change: Change, out: &mut Vec<Event>) {
    match detector {
        Some(detector) => detector.change(time, &change, out),
        None => out.push(Event { start: time, end: time, trace: Trace::Change(change) }),
    }
}

impl Tap {
    #[inline]
    fn witness(&self, service: ServiceId, time: Timestamp, value: Value) -> Witness {
        Witness { signal: self.signal, service, time, value, label: None }
    }
}

impl Delivered {
    fn take(&self, service: ServiceId, reading: &Reading) -> Option<Event> {
        if reading.time - reading.start > self.span {
            return None;
        }
        let witness =
            Witness { signal: self.covers, service, time: reading.time, value: Value::Unknown, label: None };
        let labels = self.labels.iter().filter_map(|(word, column)| {
            let value = reading.values.get(*column).filter(|value| value.is_known())?;
            Some(Trace::Label(*word, value.clone()))
        });
        let trace = Trace::Joined(labels.chain([Trace::Reading(witness)]).collect());
        Some(Event { start: reading.start, end: reading.time, trace })
    }
}
