//! SPARQL's tokens, as far as they must be told apart to find keywords among them.

use crate::cursor::{Cursor, is_word_character, leading};
use crate::sparql::{iri_length, string_length};

/// A word or a prefixed name. A dot at its end closes a triple.
fn name_length(text: &str) -> usize {
    let prefix = leading(text, |c| is_word_character(c) || ".-".contains(c)).len();
    if !text[prefix..].starts_with(':') {
        return leading(text, is_word_character).len();
    }
    let (mut length, mut characters) = (prefix + 1, text.char_indices().skip_while(|(at, _)| *at <= prefix));
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => length = characters.next().map_or(at + 1, |(at, escaped)| at + escaped.len_utf8()),
            '.' => {}
            _ if is_word_character(character) || "-:%".contains(character) => {
                length = at + character.len_utf8()
            }
            _ => break,
        }
    }
    length
}

pub fn next<'a>(cursor: &Cursor<'a>) -> &'a str {
    let text = cursor.rest();
    let Some(first) = text.chars().next() else { return text };
    let length = match first {
        '"' | '\'' => string_length(text),
        '<' if text.starts_with("<>") => 2,
        '<' => Some(iri_length(&text[1..])).filter(|length| *length > 0).map_or(1, |length| length + 2),
        '?' | '$' | '@' => 1 + leading(&text[1..], is_word_character).len(),
        '0'..='9' => leading(text, |c| c.is_ascii_digit()).len(),
        _ if first == ':' || is_word_character(first) => name_length(text),
        _ => first.len_utf8(),
    };
    &text[..length]
}

pub fn take<'a>(cursor: &mut Cursor<'a>) -> &'a str {
    cursor.take(next(cursor).len())
}

/// Unlike [`Cursor::sees`], it does not take the prefix of `stream:a` for a keyword.
pub fn sees(cursor: &Cursor, keyword: &str) -> bool {
    next(cursor).eq_ignore_ascii_case(keyword) && !cursor.is_at_property()
}

pub fn eat(cursor: &mut Cursor, keyword: &str) -> bool {
    sees(cursor, keyword) && !take(cursor).is_empty()
}

/// In angle brackets, or with a prefix.
pub fn is_at_iri(cursor: &Cursor) -> bool {
    let token = next(cursor);
    (token.starts_with('<') && token.len() > 1) || (token.contains(':') && !token.starts_with(['"', '\'']))
}
