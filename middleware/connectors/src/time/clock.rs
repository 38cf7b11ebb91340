//! Finds the other half of a time that a logger has split into a date and a time of day.

use crate::records::{Record, heading};
use crate::row::Flaw;
use crate::spelling::shown;

use super::{has_date, is_time_of_day, time_of_day_cell};

/// What loggers and spreadsheets call the time of day.
const NAMES: &str = "time clock hour hr hrmn hhmm hhmmss zeit uhrzeit tid tidspunkt klokken klokkeslæt kl klockan \
    tijd heure hora ora orario godzina czas čas aika время 时间 時間 時刻";
/// Words that may stand beside one of those without changing its meaning.
const QUALIFIERS: &str = "of day local standard utc gmt lst";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

fn words(name: &str) -> Vec<String> {
    let words = heading::split(name).0.split(|c: char| !c.is_alphabetic());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// The field that holds the time of day for the date at `date`, if the row has one. `is_value` tells the
/// fields that have another role.
pub(super) fn beside_date(
    record: &Record,
    date: usize,
    is_value: &dyn Fn(usize) -> bool,
) -> Result<Option<usize>, Flaw> {
    let free = || (0..record.names.len()).filter(|at| *at != date && !is_value(*at));
    let shows_a_clock = |at: &usize| record.text(*at).is_ok_and(is_time_of_day);
    let mentions_time = |at: &usize| words(&record.names[*at]).iter().any(|word| is_among(NAMES, word));
    let is_named_time = |at: &usize| {
        let is_plain = |word: &String| is_among(NAMES, word) || is_among(QUALIFIERS, word);
        mentions_time(at) && words(&record.names[*at]).iter().all(is_plain)
    };
    let is_whole_time = |at: &usize| {
        record
            .text(*at)
            .is_ok_and(|text| (has_date(text) || text.len() > 9) && time_of_day_cell(text).is_none())
    };
    let is_clock = |at: &usize| is_named_time(at) && (shows_a_clock(at) || !is_whole_time(at));
    let neighbours = [date + 1, date.wrapping_sub(1)].into_iter().filter(|at| free().any(|one| one == *at));
    let mut named = free().filter(is_clock);
    let found = (neighbours.clone().find(is_clock))
        .or_else(|| named.next().filter(|_| named.next().is_none()))
        .or_else(|| neighbours.filter(shows_a_clock).find(mentions_time));
    match free().find(shows_a_clock).filter(|_| found.is_none()) {
        None => Ok(found),
        Some(other) => {
            let (own, other) = (shown(&record.names[date]), shown(&record.names[other]));
            let complaint = format!(
                "is a date, and `{other}` may be its time of day; \
                 set `time` to \"{{{own}}} {{{other}}}\" if it is, and to \"{{{own}}} 00:00\" if not"
            );
            Err(record.flaw("bad time", date, &complaint))
        }
    }
}

/// The field that holds the date for the time of day at `clock`: the one named `date`, or else a neighbour.
pub(super) fn beside_clock(record: &Record, clock: usize) -> Option<usize> {
    let is_date = |at: &usize| record.text(*at).is_ok_and(|text| has_date(text) && !text.contains(':'));
    let neighbours = [clock.wrapping_sub(1), clock + 1].into_iter().filter(|at| *at < record.names.len());
    let named = record.filled(record.position("date").unwrap_or_default()).filter(|date| *date != clock);
    named.or_else(|| neighbours.into_iter().find(is_date))
}
