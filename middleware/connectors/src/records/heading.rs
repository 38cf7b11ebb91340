//! What a column's heading says besides its name: a unit, a time zone, or the order of a date.

use eventloom_model::{DateOrder, Unit};

use crate::spelling::same_ignoring_case;
use crate::time::{self, StatedZone};
use crate::units::Stated;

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
        let zone = time::stated_zone(name, notes.clone()).or_else(|| time::stated_zone(below, [below]));
        let order = notes.chain([below]).find_map(time::stated_order);
        let is_explained = noted.is_some() || zone.is_some() || order.is_some();
        let unit = match below {
            "" | "-" => noted.map(|spelling| Stated { spelling: spelling.to_owned(), is_certain: false }),
            spelling => Some(Stated::certain(spelling)),
        };
        let short = (is_explained && !stem.is_empty() && stem != name).then(|| stem.to_owned());
        Self { short, unit, zone, order }
    }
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
    same_ignoring_case(heading, name)
        || (same_ignoring_case(split(heading).0, name) && Heading::new(heading, "").short.is_some())
}
