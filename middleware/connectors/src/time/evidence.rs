//! What the first cells of a time column show about all of its cells.

use jiff::civil::Time;

use super::count::{self, LIKELY_DAYS};
use super::{Conventions, Stamp, Zone};

/// In milliseconds. A count of days is believed if it lies this close to a time that is beyond doubt.
const NEAR: i64 = 366 * 86_400_000;
/// A smaller count of seconds is not a recent time, and so counts from a logger's own start.
const ELAPSED: f64 = 1e8;

#[derive(Clone, Copy, Default)]
pub(crate) struct Evidence {
    cells: usize,
    midnights: usize,
    /// The least and the greatest of the small numbers that cannot be days.
    elapsed: Option<(f64, f64)>,
    /// The earliest and the latest of the times that are beyond doubt.
    times: Option<(i64, i64)>,
    /// Of the numbers that may be days: how many there are, and how many have the long decimals of a time
    /// of day, or other long decimals.
    doubtful: usize,
    day_fractions: usize,
    other_fractions: usize,
}

fn widen<T: PartialOrd + Copy>(range: &mut Option<(T, T)>, value: T) {
    let (low, high) = range.unwrap_or((value, value));
    *range = Some((if value < low { value } else { low }, if value > high { value } else { high }));
}

/// Whether it is a time of day to five decimals, or to the second.
fn is_day_fraction(number: f64, decimals: usize) -> bool {
    let seconds = number.fract() * 86_400.0;
    let slack = 1e-4 + 43_200.0 / 10f64.powi(decimals.min(20) as i32);
    decimals >= 5 && (seconds - seconds.round()).abs() < slack
}

impl Evidence {
    pub(crate) fn note(&mut self, cell: &str) {
        self.cells += usize::from(!cell.is_empty());
        match count::number(cell) {
            Some(number) if LIKELY_DAYS.contains(&number) => {
                let decimals = count::decimals(cell);
                self.doubtful += 1;
                self.day_fractions += usize::from(is_day_fraction(number, decimals));
                self.other_fractions += usize::from(decimals >= 5 && !is_day_fraction(number, decimals));
            }
            // A spreadsheet writes a missing date as 0.
            Some(..1.0) => {}
            Some(number @ ..ELAPSED) => widen(&mut self.elapsed, number),
            _ => {
                let stamp = Conventions::default().stamp(cell).ok();
                let is_midnight =
                    matches!(stamp, Some(Stamp::Local(local)) if local.time() == Time::midnight());
                // The order of day and month may be in doubt, but the clock is not.
                self.midnights += usize::from(is_midnight || (stamp.is_none() && cell.contains("0:00")));
                if let Some(time) = stamp.and_then(|stamp| stamp.in_zone(&Zone::UTC).ok()) {
                    widen(&mut self.times, time.0);
                }
            }
        }
    }

    /// Whether the column holds dates, although they are written with a time of 00:00.
    pub(super) fn has_only_dates(&self) -> bool {
        self.cells > 0 && self.midnights == self.cells
    }

    /// The time of a number that may be days or seconds, if the column shows which.
    pub(super) fn settle(&self, text: &str) -> Option<Stamp> {
        let as_days = Stamp::Local(count::days(text)?.ok()?);
        let time = as_days.in_zone(&Zone::UTC).ok()?.0;
        let is_days = (self.doubtful > 1 && self.day_fractions > 0 && self.other_fractions == 0)
            || self.times.is_some_and(|(first, last)| (first - NEAR..=last + NEAR).contains(&time));
        match (is_days, self.elapsed.is_some_and(|(least, greatest)| least < greatest)) {
            (true, false) => Some(as_days),
            (false, true) => count::in_unit(text, count::unit("s")?)?.ok().map(Stamp::Instant),
            _ => None,
        }
    }
}
