//! A time-weighted aggregate: each value counts for as long as it has lasted.

use std::collections::VecDeque;

use eventloom_model::{Conversion, Timestamp, Weighted, Weighting, Window};

use super::exact_sum::ExactSum;
use super::summary::LARGEST;

pub(crate) struct TimeWeighted {
    function: Weighting,
    window: Window,
    result: Conversion,
    /// The value since `reached`.
    current: Option<f64>,
    /// It covers the time from `start` to `reached`.
    start: Timestamp,
    reached: Timestamp,
    /// Of each value times its milliseconds, and of those alone.
    sum: ExactSum,
    known: i64,
    /// Only for a window that slides.
    segments: VecDeque<Segment>,
    /// The times of the readings in a window that counts them.
    readings: VecDeque<Timestamp>,
    /// When the present period of `since start of` ends.
    period_end: Timestamp,
}

struct Segment {
    start: Timestamp,
    end: Timestamp,
    value: f64,
}

impl TimeWeighted {
    pub fn new(Weighted { function, window, result, .. }: &Weighted) -> Self {
        let start = if let Window::Since(start) = window { *start } else { Timestamp::MIN };
        Self {
            function: *function,
            window: *window,
            result: result.as_deref().map_or(Conversion::NONE, |(_, conversion)| *conversion),
            current: None,
            start,
            reached: start,
            sum: ExactSum::default(),
            known: 0,
            segments: VecDeque::new(),
            readings: VecDeque::new(),
            period_end: Timestamp::MIN,
        }
    }

    pub fn function(&self) -> Weighting {
        self.function
    }

    /// Counts the current value up to `now`.
    pub fn move_to(&mut self, now: Timestamp) {
        match self.window {
            Window::Sliding(length) => self.drop_before(now - length),
            Window::SinceStartOf(period) if now >= self.period_end => {
                self.period_end = period.end(now);
                self.drop_before(period.start(now));
            }
            _ => {}
        }
        let start = self.reached;
        self.reached = start.max(now);
        let Some(value) = self.current.filter(|_| now > start) else { return };
        self.count(value, (now - start).0);
        match self.segments.back_mut() {
            Some(last) if (last.end, last.value) == (start, value) => last.end = now,
            _ if self.window.slides() => self.segments.push_back(Segment { start, end: now, value }),
            _ => {}
        }
    }

    /// Sets the value from the instant that it has reached. NaN is unknown.
    pub fn set(&mut self, value: f64) {
        self.current = Some(value).filter(|value| value.abs() <= LARGEST);
    }

    pub fn note_reading(&mut self, now: Timestamp) {
        let (Window::Last(most) | Window::Blocks(most)) = self.window else { return };
        if self.readings.len() == most as usize {
            self.readings.drain(..if self.window.slides() { 1 } else { most as usize });
        }
        self.readings.push_back(now);
        self.drop_before(self.readings[0]);
    }

    /// Whether a window that counts readings has all of them.
    pub fn is_full(&self) -> bool {
        matches!(self.window, Window::Last(most) | Window::Blocks(most) if self.readings.len() == most as usize)
    }

    pub fn drop_before(&mut self, start: Timestamp) {
        if start <= self.start {
            return;
        }
        (self.start, self.reached) = (start, self.reached.max(start));
        while let Some(first) = self.segments.pop_front_if(|first| first.start < start) {
            self.count(first.value, -(first.end.min(start) - first.start).0);
            if first.end > start {
                self.segments.push_front(Segment { start, ..first });
            }
        }
        if self.segments.is_empty() {
            (self.sum, self.known) = (ExactSum::default(), 0);
        }
    }

    fn count(&mut self, value: f64, millis: i64) {
        self.sum.add_product(value, millis as f64);
        self.known += millis;
    }

    /// Whether the value has been known at any time in the window.
    pub fn has_past(&self) -> bool {
        self.known > 0
    }

    pub fn is_known(&self) -> bool {
        self.current.is_some()
    }

    /// The time before which the aggregate keeps its value, unless its operand changes.
    pub fn steady_until(&self) -> Timestamp {
        let adds_nothing = match (self.function, self.current) {
            (Weighting::Coverage, _) => false,
            (Weighting::Average, current) => current.is_none(),
            (_, current) => current.is_none_or(|value| value == 0.0 && self.known > 0),
        };
        let is_level = match (self.segments.front(), self.current) {
            (Some(only), Some(value)) => {
                (only.start, only.end, only.value) == (self.start, self.reached, value)
            }
            (first, current) => first.is_none() && current.is_none(),
        };
        match self.window {
            Window::Sliding(_) if is_level => Timestamp::MAX,
            Window::SinceStartOf(_) if adds_nothing => self.period_end,
            Window::Since(_) if adds_nothing => Timestamp::MAX,
            _ => self.reached,
        }
    }

    /// The aggregate's value. NaN if unknown.
    pub fn value(&self) -> f64 {
        match self.function {
            _ if matches!(self.window, Window::Last(_)) && !self.is_full() => f64::NAN,
            Weighting::Coverage => self.known as f64 / (self.reached - self.start).0 as f64,
            _ if self.known == 0 => f64::NAN,
            Weighting::Average => self.sum.value() / self.known as f64,
            Weighting::Integral | Weighting::Duration => self.result.apply(self.sum.value() / 1e3),
        }
    }
}
