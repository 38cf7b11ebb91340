//! Time zones, and the ways in which a file states one.

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::Parsed;
use super::written::Cursor;

const TWICE: &str = "occurs twice in the service's zone, as the clocks go back; \
    add an offset such as +01:00, or set the service's `zone` to the offset that its clock keeps";
const NEVER: &str = "never occurs in the service's zone, as the clocks go forward; \
    add an offset such as +01:00, or set the service's `zone` to the offset that its clock keeps";
const NO_ZONE: &str = "has no offset, and the service's zone is unknown; \
    set its `zone` to a name such as Europe/Copenhagen";

/// Many of these are used for more than one offset, or for a zone in both its seasons.
const ABBREVIATIONS: &str = "ACDT ACST ADT AEDT AEST AKDT AKST AST AWST BRT BST CAT CDT CEST CET CST EAT EDT \
    EEST EET EST HKT HST IST JST KST MDT MESZ MEZ MSK MST NZDT NZST PDT PST SAST SGT WAT WEST WET";
/// In hours. The US Geological Survey gives each of its codes one offset.
const USGS_CODES: [(&str, i32); 13] = [
    ("AST", -4),
    ("EDT", -4),
    ("EST", -5),
    ("CDT", -5),
    ("CST", -6),
    ("MDT", -6),
    ("MST", -7),
    ("PDT", -7),
    ("PST", -8),
    ("AKDT", -8),
    ("AKST", -9),
    ("HST", -10),
    ("GST", 10),
];

/// Where a time without an offset was taken.
#[derive(Clone, Debug)]
pub(crate) enum Zone {
    /// Seconds east of UTC.
    Fixed(i32),
    Named(TimeZone),
    /// The service names a zone that does not exist here.
    Unknown,
}

/// What a heading or a column says of the zone.
#[derive(Clone, Debug)]
pub(crate) enum StatedZone {
    Exact(Zone),
    /// Such as `CET`. The times are local, and only the service can say where.
    Vague,
}

impl Zone {
    pub(crate) const UTC: Self = Self::Fixed(0);

    /// From an IANA name or an offset.
    pub(crate) fn new(name: &str) -> Self {
        let mut cursor = Cursor(name);
        match cursor.offset() {
            Some(seconds) if cursor.0.is_empty() => Self::Fixed(seconds),
            _ => {
                TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).map_or(Self::Unknown, Self::Named)
            }
        }
    }

    pub(super) fn of_usgs(code: &str) -> Option<Self> {
        USGS_CODES.iter().find(|(name, _)| *name == code).map(|(_, hours)| Self::Fixed(hours * 3_600))
    }

    #[inline]
    pub(super) fn offset_at(&self, local: DateTime) -> Parsed<i32> {
        match self {
            Self::Fixed(seconds) => Ok(*seconds),
            Self::Named(zone) => match zone.to_ambiguous_timestamp(local).offset() {
                AmbiguousOffset::Unambiguous { offset } => Ok(offset.seconds()),
                AmbiguousOffset::Fold { .. } => Err(TWICE),
                AmbiguousOffset::Gap { .. } => Err(NEVER),
            },
            Self::Unknown => Err(NO_ZONE),
        }
    }
}

/// The zone in a text such as `Date Time, GMT-07:00` or `Time (Europe/Berlin)`. `notes` are its parts that
/// may be a zone by themselves.
pub(crate) fn stated_zone<'a>(text: &str, notes: impl IntoIterator<Item = &'a str>) -> Option<StatedZone> {
    let is_utc = |word: &[u8]| word.eq_ignore_ascii_case(b"utc") || word.eq_ignore_ascii_case(b"gmt");
    if let Some(at) = text.as_bytes().windows(3).position(is_utc) {
        return Some(after_utc(&text[at + 3..].replace(' ', "")));
    }
    let is_abbreviation = |word| ABBREVIATIONS.split(' ').any(|known| known == word);
    let could_be_zone = |note: &&str| note.starts_with(['+', '-', '−']) || note.contains('/') || *note == "Z";
    let mut zones = notes.into_iter().filter(could_be_zone).map(Zone::new);
    (zones.find(|zone| !matches!(zone, Zone::Unknown)).map(StatedZone::Exact)).or_else(|| {
        text.split(|c: char| !c.is_alphabetic()).any(is_abbreviation).then_some(StatedZone::Vague)
    })
}

fn after_utc(rest: &str) -> StatedZone {
    let has_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    if !rest.strip_prefix(['+', '-', '−']).is_some_and(has_digit) {
        return StatedZone::Exact(Zone::UTC);
    }
    let mut cursor = Cursor(rest);
    match cursor.offset() {
        Some(seconds) if !has_digit(cursor.0.trim_start_matches(['.', ','])) => {
            StatedZone::Exact(Zone::Fixed(seconds))
        }
        _ => StatedZone::Vague,
    }
}
