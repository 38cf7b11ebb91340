//! Finds the end of a SPARQL group pattern. What is inside is for the catalog to judge.

use eventloom_model::Name;

use crate::cursor::{Cursor, Parsed, is_word_character, leading};

/// The text between a pair of braces. It must use `variable`, which names the features.
pub fn group(cursor: &mut Cursor, variable: &str) -> Parsed<Name> {
    let form = format!("write a SPARQL pattern such as {{ ?{variable} a <https://example.org/Road> }}");
    if !cursor.sees("{") {
        return Err(cursor.expected("`{`", &form));
    }
    let (start, text) = (cursor.position(), cursor.rest());
    let (mut at, mut depth, mut is_used) = (0, 0usize, false);
    while let Some(character) = text[at..].chars().next() {
        let after = &text[at + character.len_utf8()..];
        let mut skipped = 0;
        match character {
            '{' => depth += 1,
            '}' if depth > 1 => depth -= 1,
            '}' => {
                cursor.take(at + 1);
                let unused = || cursor.refuse(start, format!("this pattern does not use ?{variable}"), &form);
                return if is_used { Ok(text[1..at].into()) } else { Err(unused()) };
            }
            '?' | '$' => is_used |= leading(after, is_word_character) == variable,
            '#' => skipped = leading(after, |c| c != '\n' && c != '\r').len(),
            '\\' => skipped = after.chars().next().map_or(0, char::len_utf8),
            '<' => skipped = iri_length(after),
            '"' | '\'' => skipped = string_length(&text[at..]) - 1,
            _ => {}
        }
        at += character.len_utf8() + skipped;
    }
    let remedy = "close it with `}`, and check the quotes inside; `#` hides the rest of its line";
    Err(cursor.refuse_next("this brace is not closed", remedy))
}

/// How much of the text after a `<` is an IRI: nothing, if the `<` compares.
pub fn iri_length(text: &str) -> usize {
    let length = leading(text, |c| c > ' ' && !"<>\"{}|^`\\".contains(c)).len();
    if text[length..].starts_with('>') { length } else { 0 }
}

/// The length of a string literal, with its quotes. An unclosed one takes all the text.
pub fn string_length(text: &str) -> usize {
    let quote = &text[..if text.starts_with("\"\"\"") || text.starts_with("'''") { 3 } else { 1 }];
    let mut characters = text.char_indices().skip(quote.len());
    while let Some((index, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if text[index..].starts_with(quote) {
            return index + quote.len();
        }
    }
    text.len()
}
