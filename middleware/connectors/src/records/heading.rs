//! What a column's heading says besides its name: a unit, a time zone, or the order of a date.

use eventloom_model::{DateOrder, Unit};

use crate::spelling::same_ignoring_case;
use crate::time::{self, StatedZone};
use crate::units::{Certainty, Stated};

const BRACKETS: [char; 6] = ['(', ')', '[', ']', '（', '）'];

#[derive(Clone, Debug, Default)]
pub(crate) struct Heading {
    /// Another name of the column: `Temp` for `Temp (°C)`.
    pub short: Option<String>,
    pub unit: Option<Stated>,
    pub zone: Option<StatedZone>,
    pub order: Option<DateOrder>,
}

impl Heading {
    /// `below` is the column's cell in a row of units, or else empty.
    pub(crate) fn new(name: &str, below: &str) -> Self {
        let (stem, notes) = split(name);
        let below = unbracketed(below);
        // `min` is more often a minimum than a minute.
        let noted = notes.clone().find(|note| Unit::is_spelling(note) && !note.eq_ignore_ascii_case("min"));
        let (stem, noted) = match (noted.map(Stated::noted), unit_at_end(stem)) {
            (None, Some((stem, unit))) => (stem, Some(unit)),
            (noted, _) => (stem, noted),
        };
        let zone = time::stated_zone(name, notes.clone()).or_else(|| time::stated_zone(below, [below]));
        let order = notes.chain([below]).find_map(time::stated_order);
        let is_explained = noted.is_some() || zone.is_some() || order.is_some();
        let unit = match below {
            "" | "-" => noted,
            spelling => Some(Stated::certain(spelling)),
        };
        let short = (is_explained && !stem.is_empty() && stem != name).then(|| stem.to_owned());
        Self { short, unit, zone, order }
    }
}

/// The name and the unit of `Temp °F`, `Temp - °F` or `Temp in °F`.
fn unit_at_end(text: &str) -> Option<(&str, Stated)> {
    let (name, last) = text.rsplit_once(' ').filter(|(_, last)| Unit::is_spelling(last))?;
    let name = name.trim_end_matches([' ', '-', '–', '/', ':']);
    // A name may end in a word such as `Meter` or `Bar`.
    let is_word = last.len() > 2
        && last.starts_with(char::is_uppercase)
        && last.chars().skip(1).all(char::is_lowercase);
    let unit = Some(Stated::noted(last)).filter(|unit| unit.certainty == Certainty::Likely && !is_word)?;
    Some((name.strip_suffix(" in").unwrap_or(name), unit))
}

/// The text before the first bracket or comma, and the notes that follow.
pub(crate) fn split(name: &str) -> (&str, impl Iterator<Item = &str> + Clone) {
    let mut pieces = name.split(|c| c == ',' || BRACKETS.contains(&c)).map(str::trim);
    (pieces.next().unwrap_or_default(), pieces.filter(|note| !note.is_empty()))
}

pub(super) fn unbracketed(cell: &str) -> &str {
    let inside = cell.strip_prefix(['(', '[', '（']).and_then(|rest| rest.strip_suffix([')', ']', '）']));
    inside.unwrap_or(cell).trim()
}

/// Whether a heading is this name, with or without a unit or a zone.
pub(super) fn is_named(heading: &str, name: &str) -> bool {
    let starts_so = || heading.get(..name.len()).is_some_and(|start| same_ignoring_case(start, name));
    let is_short = || Heading::new(heading, "").short.is_some_and(|short| same_ignoring_case(&short, name));
    same_ignoring_case(heading, name) || (starts_so() && is_short())
}
