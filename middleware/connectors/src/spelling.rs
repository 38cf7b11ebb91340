//! Comparing names, and showing them in messages.

use std::borrow::Cow;

use eventloom_text::DAMAGE;

/// How many bytes of a value a message shows.
const SHOWN: usize = 80;
/// How many names a message lists.
const LISTED: usize = 12;

/// In Unicode's form NFC. Cheap enough for every row.
#[inline]
pub(crate) fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { eventloom_model::composed(text) }
}

/// Whether two names are equal, ignoring letter case and how their accents are encoded.
pub(crate) fn same_ignoring_case(a: &str, b: &str) -> bool {
    fn lower(text: &str) -> impl Iterator<Item = char> {
        text.chars().flat_map(char::to_lowercase)
    }
    if a.is_ascii() && b.is_ascii() {
        a.eq_ignore_ascii_case(b)
    } else {
        lower(&composed(a)).eq(lower(&composed(b)))
    }
}

/// The most similar candidate, if it is similar enough to be what was meant.
pub(crate) fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = shown(name).to_lowercase();
    let scored =
        candidates.into_iter().map(|one| (strsim::jaro_winkler(&name, &shown(one).to_lowercase()), one));
    scored.filter(|(score, _)| *score >= 0.8).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, one)| one)
}

/// A text for a message: truncated, and free of terminal control characters.
pub(crate) fn shown(text: &str) -> Cow<'_, str> {
    if text.len() <= SHOWN && !text.contains(|c: char| c.is_control() || c == DAMAGE) {
        return text.into();
    }
    let head =
        text[..text.floor_char_boundary(SHOWN)].replace(char::is_control, " ").replace(DAMAGE, "\u{FFFD}");
    (head + if text.len() > SHOWN { "…" } else { "" }).into()
}

pub(crate) fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let head: Vec<_> =
        names.by_ref().take(LISTED).map(|name| format!("`{}`", shown(name.as_ref()))).collect();
    head.join(", ") + if names.next().is_some() { ", …" } else { "" }
}
