//! The gains and offsets that a column's values have been corrected by, over time.

use eventloom_model::{Conversion, Timestamp, Value};

use super::regression::Line;
use super::rounded;

/// The most fits kept. A late reading from before the oldest is not calibrated.
const MOST_FITS: usize = 1_024;

/// From an event time on, a value is `gain * raw + offset`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fit {
    pub from: Timestamp,
    pub gain: f64,
    pub offset: f64,
}

/// Oldest first. A reading keeps the fit of its own time, so every evaluation of it agrees.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fits(pub Vec<Fit>);

impl Fit {
    fn conversion(&self) -> Conversion {
        Conversion::linear(self.gain, self.offset)
    }
}

impl Fits {
    /// The fit in force. None if the values are not calibrated.
    pub fn current(&self) -> Option<&Fit> {
        self.0.last().filter(|fit| !fit.conversion().is_none())
    }

    pub(super) fn line(&self) -> Line {
        self.current().map_or(Line::IDENTITY, |fit| Line { slope: fit.gain, intercept: fit.offset })
    }

    fn at(&self, time: Timestamp) -> Option<Conversion> {
        let earlier = &self.0[..self.0.partition_point(|fit| fit.from <= time)];
        earlier.last().map(Fit::conversion).filter(|conversion| !conversion.is_none())
    }

    pub(crate) fn correct(&self, time: Timestamp, value: &mut Value) {
        if let Some((conversion, raw)) = self.at(time).zip(value.as_number()) {
            *value = Value::number(conversion.apply(raw));
        }
    }

    /// The raw value behind a calibrated one. None if no fit was in force.
    pub(crate) fn raw(&self, time: Timestamp, value: f64) -> Option<f64> {
        self.at(time).map(|conversion| conversion.inverse().apply(value))
    }

    /// Adds a fit. `from` must be later than all the values that have been calibrated.
    pub(super) fn adopt(&mut self, from: Timestamp, line: Line) {
        while self.0.pop_if(|fit| fit.from >= from).is_some() {}
        self.0.push(Fit { from, gain: rounded(line.slope, 6), offset: rounded(line.intercept, 6) });
        self.0.drain(..self.0.len().saturating_sub(MOST_FITS));
    }

    /// Makes the first fit apply from an earlier time. Returns false, and does nothing, if there have been others.
    pub(crate) fn backdate(&mut self, from: Timestamp) -> bool {
        let [only] = &mut self.0[..] else { return false };
        only.from = from.min(only.from);
        true
    }

    /// Stops calibrating values from a time on.
    pub(crate) fn end(&mut self, from: Timestamp) {
        if self.current().is_some() {
            self.adopt(from, Line::IDENTITY);
        }
    }
}
