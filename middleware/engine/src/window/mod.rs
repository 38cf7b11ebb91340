//! An aggregate over a window: which samples it holds at any time.

mod counter;
mod exact_sum;
mod summary;
mod weighted;

use std::collections::VecDeque;

use eventloom_model::{Function, Timestamp, Window};
pub(crate) use summary::Pair;
use summary::Summary;
pub(crate) use {counter::Counter, weighted::TimeWeighted};

pub(crate) struct Windowed {
    window: Window,
    summary: Summary,
    /// Only for windows that samples leave one by one.
    samples: VecDeque<(Timestamp, Pair)>,
    /// When the current period of `since start of` began, or the time of `since` once it has come.
    landmark: Timestamp,
    period_end: Timestamp,
}

/// An aggregate of these numbers, as a window would give it.
pub(crate) fn summarise(function: Function, numbers: &[f64]) -> f64 {
    let mut summary = Summary::new(function);
    numbers.iter().for_each(|number| summary.add((*number, 0.0), true));
    summary.value()
}

impl Windowed {
    pub fn new(function: Function, window: Window) -> Self {
        Self {
            window,
            summary: Summary::new(function),
            samples: VecDeque::new(),
            landmark: Timestamp::MIN,
            period_end: Timestamp::MIN,
        }
    }

    pub fn window(&self) -> Window {
        self.window
    }

    /// Where a window of time that follows the readings starts, once it has moved to `now`.
    pub fn start(&self, now: Timestamp) -> Option<Timestamp> {
        match self.window {
            Window::Sliding(length) => Some(now - length),
            Window::Since(_) | Window::SinceStartOf(_) => Some(self.landmark),
            _ => None,
        }
    }

    pub fn count(&self) -> u64 {
        self.summary.count()
    }

    #[inline]
    pub fn only_counts(&self) -> bool {
        self.summary.function == Function::Count
    }

    /// Drops what a window that follows the readings no longer covers at `now`.
    #[inline]
    pub fn move_to(&mut self, now: Timestamp) {
        match self.window {
            Window::Sliding(length) => self.drop_before((now - length).next()),
            Window::Since(start) if now >= start => self.landmark = start,
            Window::SinceStartOf(period) if now >= self.period_end => {
                (self.landmark, self.period_end) = (period.start(now), period.end(now));
                self.summary.clear();
            }
            _ => {}
        }
    }

    /// When the window next gains or loses anything, if no sample comes.
    pub fn steady_until(&self) -> Timestamp {
        match self.window {
            Window::Sliding(length) => {
                self.samples.front().map_or(Timestamp::MAX, |(time, _)| *time + length)
            }
            Window::Since(start) if self.landmark < start => start,
            Window::SinceStartOf(_) => self.period_end,
            _ => Timestamp::MAX,
        }
    }

    /// Drops everything before the start of the next window to close.
    #[inline]
    pub fn drop_before(&mut self, start: Timestamp) {
        while let Some((_, sample)) = self.samples.pop_front_if(|(time, _)| *time < start) {
            self.summary.remove_oldest(sample);
        }
        if self.samples.is_empty() && self.summary.count() > 0 {
            self.summary.clear();
        }
    }

    #[inline]
    pub fn add(&mut self, time: Timestamp, sample: Pair) {
        if matches!(self.window, Window::Since(start) if time < start) {
            return;
        }
        let leaves = self.window.slides();
        self.summary.add(sample, !leaves);
        if leaves {
            self.samples.push_back((time, sample));
        }
        if matches!(self.window, Window::Last(count) if self.samples.len() > count as usize)
            && let Some((_, oldest)) = self.samples.pop_front()
        {
            self.summary.remove_oldest(oldest);
        }
    }

    /// The aggregate's value. NaN if unknown.
    #[inline]
    pub fn value(&self) -> f64 {
        match self.window {
            Window::Last(count) if self.count() < u64::from(count) => f64::NAN,
            Window::Since(start) if self.landmark < start => f64::NAN,
            _ => self.summary.value(),
        }
    }
}
