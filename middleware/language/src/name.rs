//! Names and quoted text. Each is normalised to NFC after it has been cut out, so positions stay those of the user's
//! text.

use eventloom_model::{Name, composed};

use crate::cursor::{Cursor, Parsed, leading};
use crate::limits;

/// Word processors and chat programs put the curly ones in.
const QUOTES: [char; 6] = ['"', '“', '”', '„', '«', '»'];

pub fn is_at_quote(cursor: &Cursor) -> bool {
    cursor.rest().starts_with(QUOTES)
}

/// Text in quotes, on one line. The cursor is at the opening quote.
pub fn quoted(cursor: &mut Cursor) -> Parsed<String> {
    let is_straight = cursor.sees("\"");
    let mut characters = cursor.rest().char_indices().skip(1).take_while(|(_, c)| *c != '\n');
    let mut text = String::new();
    while let Some((index, character)) = characters.next() {
        if character == '"' || (!is_straight && QUOTES.contains(&character)) {
            cursor.take(index + character.len_utf8());
            return Ok(composed(&text).into_owned());
        }
        if character != '\\' {
            text.push(character);
            continue;
        }
        text.push(match characters.next() {
            Some((_, 'n')) => '\n',
            Some((_, 't')) => '\t',
            Some((_, escaped @ ('"' | '\\'))) => escaped,
            _ => {
                let start = cursor.position() + index;
                let remedy = r#"the escapes are \", \\, \n and \t"#;
                return Err(cursor.refuse_span(start..start + 2, "this escape is unknown", remedy));
            }
        });
    }
    Err(cursor.refuse_next("this quote is not closed", "close it with \" on the same line"))
}

fn iri<'a>(cursor: &mut Cursor<'a>) -> Parsed<&'a str> {
    let inside = &cursor.rest()[1..];
    let iri = leading(inside, |c| !c.is_whitespace() && !"<>\"".contains(c));
    if !inside[iri.len()..].starts_with('>') {
        let remedy = "write it with no spaces, as in <https://example.org/speed>";
        return Err(cursor.refuse_next("`<` opens an IRI here, and no `>` closes it", remedy));
    }
    cursor.take(iri.len() + 2);
    Ok(iri)
}

/// Takes a name of this many bytes.
pub fn take(cursor: &mut Cursor, bytes: usize) -> Name {
    composed(cursor.take(bytes)).into()
}

/// A bare name, a `"quoted name"` or an `<IRI>`.
pub fn name(cursor: &mut Cursor, wanted: &str, remedy: &str) -> Parsed<Name> {
    let start = cursor.position();
    let name: Name = if is_at_quote(cursor) {
        quoted(cursor)?.into()
    } else if cursor.sees("<") {
        composed(iri(cursor)?).into()
    } else if cursor.bare_name().is_empty() {
        return Err(cursor.expected(wanted, remedy));
    } else {
        take(cursor, cursor.bare_name().len())
    };
    if name.is_empty() {
        return Err(cursor.refuse(start, "this name is empty", remedy));
    }
    short(cursor, start, name)
}

/// A name that has been taken since `start`, unless it is too long. Every match carries a copy.
pub fn short(cursor: &Cursor, start: usize, name: Name) -> Parsed<Name> {
    if name.len() > limits::NAME_BYTES {
        let cause = format!("this name is longer than {} bytes", limits::NAME_BYTES);
        return Err(cursor.refuse(start, cause, "shorten it"));
    }
    Ok(name)
}

/// `$name`, without the `$`. It is not normalised to NFC, since the SPARQL of `matching` must spell it alike.
pub fn variable(cursor: &mut Cursor) -> Parsed<Name> {
    if !cursor.eat("$") || !cursor.is_adjacent() || cursor.word().is_empty() {
        return Err(cursor.expected("a variable", "write `$` and a name, as in $road"));
    }
    let (start, word) = (cursor.position(), cursor.take(cursor.word().len()));
    short(cursor, start, word.into())
}

/// The name after `as`.
pub fn label(cursor: &mut Cursor) -> Parsed<Name> {
    let (start, word) = (cursor.position(), cursor.word());
    if !composed(word).starts_with(|c: char| c.is_alphabetic() || c == '_') || word != cursor.bare_name() {
        return Err(cursor.expected("a label", "a label is a letter, and then letters, digits or `_`"));
    }
    if ["and", "or", "not", "true", "false"].iter().any(|keyword| cursor.sees(keyword)) {
        return Err(cursor.refuse_next(format!("`{word}` is a keyword"), "choose another label"));
    }
    let label = take(cursor, word.len());
    short(cursor, start, label)
}
