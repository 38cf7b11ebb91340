//! Undoing what word processors do to typed text.

use std::borrow::Cow;

/// Which of them opens and which closes depends on the writer's language.
pub(crate) const DOUBLE_QUOTES: [char; 5] = ['“', '”', '„', '«', '»'];
const SINGLE_QUOTES: [char; 3] = ['‘', '’', '‚'];
/// The hyphen-minus, and what is put in its place.
pub(crate) const MINUSES: [char; 4] = ['-', '−', '–', '‑'];

/// The space or the hyphen-minus that a character stands for, or else itself.
pub(crate) fn plain(character: char) -> char {
    match character {
        _ if character.is_ascii() => character,
        _ if character.is_whitespace() || character == '\u{FEFF}' => ' ',
        _ if MINUSES.contains(&character) => '-',
        _ => character,
    }
}

/// JSON or TOML with plain quotes, spaces and minus signs. What stands in quotes stays as it is, so valid
/// JSON is never changed, and neither is the number of a line.
pub fn straighten(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let (mut straight, mut characters) = (String::with_capacity(text.len()), text.chars());
    while let Some(first) = characters.next() {
        let (opening, closing, curly): (_, _, &[char]) = match first {
            '"' | '\'' => (first, first, &[]),
            '#' => (first, '\n', &[]),
            _ if DOUBLE_QUOTES.contains(&first) => ('"', '"', &DOUBLE_QUOTES),
            _ if SINGLE_QUOTES.contains(&first) => ('\'', '\'', &SINGLE_QUOTES),
            _ => {
                straight.push(plain(first));
                continue;
            }
        };
        straight.push(opening);
        while let Some(inside) = characters.next() {
            let inside = if curly.contains(&inside) { closing } else { inside };
            straight.push(inside);
            if inside == closing || inside == '\n' {
                break;
            }
            if inside == '\\' && opening == '"' {
                straight.extend(characters.next().map(|next| if curly.contains(&next) { '"' } else { next }));
            }
        }
    }
    straight.into()
}

#[cfg(test)]
mod tests {
    use super::straighten;

    #[test]
    fn only_what_stands_outside_text_is_changed() {
        for (typed, meant) in [
            ("{“a”:\u{A0}−1, „b“: «it’s – so»}", r#"{"a": -1, "b": "it’s – so"}"#),
            (r#"{"a": "\"“−”\\", “b”: “\””}"#, r#"{"a": "\"“−”\\", "b": "\""}"#),
            ("# it's “so”\npath = ‘C:\\’\nname = “x”", "# it's “so”\npath = 'C:\\'\nname = \"x\""),
        ] {
            assert_eq!(straighten(typed), meant);
            assert_eq!(straighten(meant), meant);
        }
    }
}
