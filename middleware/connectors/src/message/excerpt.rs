//! The piece of a message that is shown beside the reason why it was set aside.

use eventloom_text::DAMAGE;

/// The length of an excerpt, in bytes.
const LENGTH: usize = 200;

/// A short piece of a text, from a line on. In a long line it shows a value that `reason` quotes.
pub fn excerpt(text: &str, line: usize, reason: &str) -> String {
    let start =
        line.checked_sub(2).and_then(|breaks| memchr::memchr_iter(b'\n', text.as_bytes()).nth(breaks));
    let rest = &text[start.map_or(0, |at| at + 1)..];
    let own = rest.split('\n').next().unwrap_or_default();
    // Most reasons quote the field and then its value.
    let quoted: Vec<_> = reason.split('`').skip(1).step_by(2).take(2).collect();
    let piece = match quoted.iter().rev().find_map(|value| own.find(value)) {
        Some(at) if own.len() > LENGTH => &own[own.floor_char_boundary(at.saturating_sub(LENGTH / 2))..],
        _ if own.trim_end().ends_with(['{', '[']) => rest,
        _ => own,
    };
    let piece = piece[..piece.floor_char_boundary(LENGTH)].replace(DAMAGE, "\u{FFFD}");
    piece.replace(char::is_control, " ").split_whitespace().collect::<Vec<_>>().join(" ")
}
