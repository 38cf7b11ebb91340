//! The operators that take readings. They do so at once, without waiting for an instant to close.

use eventloom_model::{Conversion, Duration, Reading, ServiceId, Timestamp, Value};

use crate::detector::Detector;
use crate::event::{Event, Trace, Witness, Word};

pub(crate) enum Inlet {
    Condition {
        tap: Tap,
        newest: Timestamp,
        detector: Box<Detector>,
    },
    /// Passes every reading on, to a condition on several signals.
    Tap(Tap),
    Delivered(Delivered),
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
    /// False if it has already passed the reading's time, and its state is now wrong.
    #[inline]
    pub fn take(&mut self, service: ServiceId, reading: &Reading, out: &mut Vec<Event>) -> bool {
        if let Self::Condition { tap, newest, detector } = self
            && let Some(&Value::Number(number)) = reading.values.get(tap.column)
            && reading.time >= *newest
            && tap.conversion.is_none()
            && let Some(holds) = detector.weigh(reading.time, number.0)
        {
            *newest = reading.time;
            if holds {
                out.push(detector.event(tap.witness(service, reading.time, Value::Number(number))));
            }
            return true;
        }
        let tap = match self {
            Self::Condition { tap, .. } | Self::Tap(tap) => tap,
            Self::Delivered(delivered) => {
                out.extend(delivered.take(service, reading));
                return true;
            }
        };
        let value = match reading.values.get(tap.column) {
            None | Some(Value::Unknown) => return true,
            Some(Value::Number(number)) if !tap.conversion.is_none() => {
                Value::number(tap.conversion.apply(number.0))
            }
            Some(value) => value.clone(),
        };
        self.take_value(service, reading.time, value, out)
    }

    /// Takes a reading from the log, where a signal's value stands alone and is already converted.
    pub fn recall(&mut self, service: ServiceId, mut reading: Reading, out: &mut Vec<Event>) {
        if let Self::Delivered(delivered) = self {
            out.extend(delivered.take(service, &reading));
        } else if let Some(value) = reading.values.pop() {
            self.take_value(service, reading.time, value, out);
        }
    }

    #[inline]
    fn take_value(
        &mut self,
        service: ServiceId,
        time: Timestamp,
        value: Value,
        out: &mut Vec<Event>,
    ) -> bool {
        let witness = |tap: &Tap| tap.witness(service, time, value);
        match self {
            Self::Condition { newest, detector, .. } if time < *newest && !detector.is_stateless() => {
                return false;
            }
            Self::Condition { tap, newest, detector } => {
                *newest = time;
                detector.take(time, &[(0, witness(tap))], out);
            }
            Self::Tap(tap) => out.push(Event { start: time, end: time, trace: Trace::Reading(witness(tap)) }),
            Self::Delivered(_) => {}
        }
        true
    }

    /// Notes that its timers have fired up to `time`, so that no reading up to then can be taken.
    pub fn pass(&mut self, time: Timestamp) {
        if let Self::Condition { newest, .. } = self {
            *newest = time.next().max(*newest);
        }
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
