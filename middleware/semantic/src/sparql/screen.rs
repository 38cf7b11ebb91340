//! Refuses the texts that would overflow the parser's stack or keep it busy, before it sees them.

use eventloom_model::BadInput;

use crate::syntax::point;

const MAX_DEPTH: usize = 32;
/// The maximum number of tokens in each operation, outside `VALUES` and `DATA` blocks. A chain such as `1 + 1 + ...` or
/// `{} UNION {} UNION ...` becomes a tree that is as deep as the chain is long.
const MAX_TOKENS: usize = 4_000;
/// The parser reads the operands of these, and of `!`, twice. Nested, they take exponential time.
const READ_TWICE: [&str; 4] = ["REGEX", "SUBSTR", "REPLACE", "GROUP_CONCAT"];
const MAX_BYTES_READ_AGAIN: u64 = 2 << 20;

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_:%".contains(&byte) || !byte.is_ascii()
}

fn word_length(rest: &[u8]) -> usize {
    let (mut length, mut is_prefixed) = (1, rest[0] == b':');
    while let Some(&byte) = rest.get(length) {
        is_prefixed |= byte == b':';
        match byte {
            b'\\' if is_prefixed => length += 2,
            b'-' | b'.' if is_prefixed && rest[length - 1] != b':' => length += 1,
            _ if is_word_byte(byte) => length += 1,
            _ => break,
        }
    }
    length.min(rest.len())
}

fn string_length(rest: &[u8]) -> usize {
    let long = [rest[0]; 3];
    let quote = if rest.starts_with(&long) { &long[..] } else { &long[..1] };
    let mut length = quote.len();
    while length < rest.len() && !rest[length..].starts_with(quote) {
        length += if rest[length] == b'\\' { 2 } else { 1 };
    }
    (length + quote.len()).min(rest.len())
}

/// The text from `<` to `>`, if it could be an IRI.
fn iri(rest: &[u8]) -> Option<&[u8]> {
    let end = 1 + rest[1..].iter().position(|byte| *byte <= b' ' || b"<>\"{}|^`".contains(byte))?;
    (rest[end] == b'>').then(|| &rest[..=end])
}

/// No expression begins like `http://`.
fn is_url(iri: &[u8]) -> bool {
    let scheme = iri[1..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    iri[1 + scheme..].starts_with(b"://")
}

fn cost(length: usize, doublings: u32) -> u64 {
    length as u64 * ((1 << doublings.min(32)) - 1)
}

/// What the text says and the parser does not keep.
pub struct Screened {
    /// It has an `ADD`, `COPY` or `MOVE` without `SILENT`.
    pub needs_sources: bool,
}

pub fn check(text: &str, max_bytes: usize) -> Result<Screened, BadInput> {
    if text.len() > max_bytes {
        return Err(BadInput::new(format!("this is longer than {max_bytes} bytes"), "send it in parts"));
    }
    let refuse =
        |at: usize, cause: String, remedy: &str| Err(point(BadInput::new(cause, remedy), text, at..at + 1));
    let (mut at, mut tokens, mut open) = (0, 0, Vec::new());
    // The depth of the block of plain data that we are in, and whether the next brace opens one.
    let (mut data, mut data_follows) = (None, false);
    // How often the parser's work doubles at this token, and the bytes that this has cost so far.
    let (mut doublings, mut read_again) = (0u32, 0u64);
    let (mut after_operand, mut after_transfer, mut needs_sources) = (false, false, false);
    while let Some(&byte) = text.as_bytes().get(at) {
        let rest = &text.as_bytes()[at..];
        if byte.is_ascii_whitespace() || byte == b'#' {
            let comment = || rest.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(rest.len());
            let length = if byte == b'#' { comment() } else { 1 };
            read_again += cost(length, doublings);
            at += length;
            continue;
        }
        let may_compare = after_operand && data.is_none() && matches!(open.last(), Some((b'(', _)));
        let enclosing = open.last().map_or(0, |(_, doublings)| *doublings);
        let is_silent = rest.get(..6).is_some_and(|word| word.eq_ignore_ascii_case(b"SILENT"));
        needs_sources |= std::mem::take(&mut after_transfer) && !is_silent;
        let mut length = 1;
        match byte {
            b'"' | b'\'' => length = string_length(rest),
            b'<' => match iri(rest) {
                Some(iri) if !may_compare || is_url(iri) => length = iri.len(),
                // As a comparison it would open a string or a comment, and hide what follows from us.
                Some(iri) if iri.contains(&b'\'') || iri.contains(&b'#') => {
                    let remedy = "put a space after a less-than sign, or write the IRI with a prefix";
                    return refuse(at, "this `<` could be a comparison or begin an IRI".into(), remedy);
                }
                _ => {}
            },
            b'(' | b'[' | b'{' => {
                open.push((byte, doublings));
                if byte == b'{' && std::mem::take(&mut data_follows) {
                    data = data.or(Some(open.len()));
                }
            }
            b')' | b']' | b'}' => {
                data = data.filter(|depth| *depth < open.len());
                open.pop();
                doublings = open.last().map_or(0, |(_, doublings)| *doublings);
            }
            b'!' if !rest.starts_with(b"!=") => doublings += 1,
            b'&' | b'|' | b',' => doublings = enclosing,
            b';' if open.is_empty() => tokens = 0,
            _ if is_word_byte(byte) || b"?$@".contains(&byte) => {
                length = word_length(rest);
                let is_keyword = |word: &[u8]| {
                    rest[..length].eq_ignore_ascii_case(word)
                        && !rest[length..].starts_with(b"-")
                        && !rest[length..].starts_with(b".")
                        && !text.as_bytes()[..at].ends_with(b"-")
                };
                data_follows |= is_keyword(b"VALUES") || is_keyword(b"DATA");
                after_transfer =
                    open.is_empty() && [&b"ADD"[..], b"COPY", b"MOVE"].into_iter().any(is_keyword);
                // A keyword needs no space before it.
                let word = rest[..length].to_ascii_uppercase();
                let is_call = !b"?$".contains(&byte) && data.is_none();
                doublings +=
                    u32::from(is_call && READ_TWICE.iter().any(|name| word.ends_with(name.as_bytes())));
            }
            _ => {}
        }
        after_operand = length > 1 || is_word_byte(byte) || b")}.".contains(&byte);
        tokens += usize::from(data.is_none());
        if open.len() > MAX_DEPTH {
            return refuse(at, format!("this is nested deeper than {MAX_DEPTH}"), "flatten it");
        }
        if tokens > MAX_TOKENS {
            let cause = format!("this has more than {MAX_TOKENS} tokens");
            return refuse(at, cause, "put long lists in VALUES, or send it in parts");
        }
        read_again += cost(length, doublings);
        if read_again > MAX_BYTES_READ_AGAIN {
            let cause = format!("`!` and {} are nested too deeply", READ_TWICE.join(", "));
            return refuse(at, cause, "split it into steps with BIND");
        }
        at += length;
    }
    Ok(Screened { needs_sources })
}
