//! A position in the text. It skips blanks and comments, and records the expected tokens for error messages.

use std::ops::Range;

use eventloom_model::{BadInput, is_combining};

use crate::{hint, limits};

pub type Parsed<T> = Result<T, BadInput>;

/// Word processors put the longer ones in.
const MINUSES: [char; 3] = ['-', '−', '–'];

#[derive(Clone)]
pub struct Cursor<'a> {
    text: &'a str,
    /// Where the next token starts.
    at: usize,
    /// Where the last token ended.
    end: usize,
    /// The keywords and signs that could have stood at `at`.
    tried: Vec<&'static str>,
    depth: usize,
}

/// Combining accents count, as some systems write `å` as two characters.
pub fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || is_combining(c)
}

fn is_name_character(c: char) -> bool {
    is_word_character(c) || c == '.' || c == '-'
}

/// A byte order mark can stand anywhere once files have been joined.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}' || c == '\u{200b}'
}

/// The start of `text` in which every character passes.
pub fn leading(text: &str, passes: impl Fn(char) -> bool) -> &str {
    &text[..text.find(|c| !passes(c)).unwrap_or(text.len())]
}

fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(is_blank);
        if !text.starts_with('#') {
            return text;
        }
        text = text.trim_start_matches(|c| c != '\n' && c != '\r');
    }
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Parsed<Self> {
        if text.len() > limits::TEXT_BYTES {
            let cause = format!("the text is longer than {} MB", limits::TEXT_BYTES >> 20);
            return Err(BadInput::new(cause, "split it, or merge similar requests into one with `for each`"));
        }
        let text = text.trim_start_matches('\u{feff}');
        let mut cursor = Self { text, at: 0, end: 0, tried: Vec::new(), depth: 0 };
        cursor.take(0);
        Ok(cursor)
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn position(&self) -> usize {
        self.at
    }

    /// A cursor at an earlier token.
    pub fn at(&self, position: usize) -> Self {
        Self { at: position, end: position, ..self.clone() }
    }

    /// The text from `start` to the end of the last token.
    pub fn taken(&self, start: usize) -> &'a str {
        &self.text[self.since(start)]
    }

    pub fn text(&self, span: Range<usize>) -> &'a str {
        &self.text[span]
    }

    /// Where the last token ends with the comment on its line. Later comments are the next token's, if there is one.
    pub fn end_of_comment(&self) -> usize {
        let between = &self.text[self.end..self.at];
        if self.is_done() { self.at } else { self.end + between.find(['\n', '\r']).unwrap_or(0) }
    }

    pub fn is_done(&self) -> bool {
        self.at == self.text.len()
    }

    pub fn is_on_same_line(&self) -> bool {
        !self.text[self.end..self.at].contains(['\n', '\r'])
    }

    /// Whether nothing lies between the last token and the next.
    pub fn is_adjacent(&self) -> bool {
        self.end == self.at
    }

    /// Takes a token of this many bytes.
    pub fn take(&mut self, bytes: usize) -> &'a str {
        let token = &self.rest()[..bytes];
        self.end = self.at + bytes;
        self.at = self.text.len() - skip_blanks(&self.text[self.end..]).len();
        self.tried.clear();
        token
    }

    /// The letters, digits and underscores that come next.
    pub fn word(&self) -> &'a str {
        leading(self.rest(), is_word_character)
    }

    /// Like a word, with dots and hyphens too.
    pub fn bare_name(&self) -> &'a str {
        leading(self.rest(), is_name_character)
    }

    /// Whether a bare property comes next. It is never a keyword.
    pub fn is_at_property(&self) -> bool {
        self.rest().starts_with(|c: char| c.is_alphabetic() || c == '_')
            && self.rest()[self.bare_name().len()..].starts_with('@')
    }

    /// The word that comes next, if an opening bracket follows it.
    pub fn called(&self) -> Option<&'a str> {
        let word = self.word();
        (!word.is_empty() && skip_blanks(&self.rest()[word.len()..]).starts_with('(')).then_some(word)
    }

    /// Whether this keyword or sign comes next.
    pub fn sees(&self, token: &str) -> bool {
        self.length_of(token).is_some()
    }

    /// How many bytes this keyword or sign takes, if it comes next.
    fn length_of(&self, token: &str) -> Option<usize> {
        if token == "-" {
            return self.rest().chars().next().filter(|c| MINUSES.contains(c)).map(char::len_utf8);
        }
        let found = if token.starts_with(char::is_alphabetic) {
            self.word().eq_ignore_ascii_case(token) && !self.is_at_property()
        } else {
            self.rest().starts_with(token)
        };
        found.then_some(token.len())
    }

    /// Takes this keyword or sign if it comes next.
    pub fn eat(&mut self, token: &'static str) -> bool {
        let found = self.length_of(token);
        match found {
            Some(length) => _ = self.take(length),
            None => self.note(token),
        }
        found.is_some()
    }

    /// Records a token that would have been valid here, for error messages.
    pub fn note(&mut self, token: &'static str) {
        self.tried.push(token);
    }

    pub fn expect(&mut self, token: &'static str, remedy: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"), remedy)) }
    }

    pub fn finish(&self, remedy: &str) -> Parsed<()> {
        if self.is_done() { Ok(()) } else { Err(self.expected("the end of the text", remedy)) }
    }

    /// Parses something one level further in.
    pub fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == limits::NESTING {
            let cause = format!("this is nested deeper than {} levels", limits::NESTING);
            return Err(self.refuse_next(cause, "flatten it: all(a, all(b, c)) is all(a, b, c)"));
        }
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    /// From `start` to the end of the last token.
    pub fn since(&self, start: usize) -> Range<usize> {
        start..self.end.max(start)
    }

    pub fn refuse_span(&self, span: Range<usize>, cause: impl Into<String>, remedy: &str) -> BadInput {
        BadInput::new(cause, remedy).at(self.text, span)
    }

    /// Refuses what has been taken since `start`.
    pub fn refuse(&self, start: usize, cause: impl Into<String>, remedy: &str) -> BadInput {
        self.refuse_span(self.since(start), cause, remedy)
    }

    /// Refuses the next token. At the end of the text, points just after the last one.
    pub fn refuse_next(&self, cause: impl Into<String>, remedy: &str) -> BadInput {
        let start = if self.is_done() { self.end } else { self.at };
        self.refuse_span(start..start + self.next_token().len(), cause, remedy)
    }

    /// Refuses the next token, with `remedy` unless the mistake is one that we recognise.
    pub fn expected(&self, wanted: &str, remedy: &str) -> BadInput {
        let found =
            if self.is_done() { "the end of the text".into() } else { hint::shown(self.next_token()) };
        let better = hint::for_number(&self.text[..self.at], self.rest())
            .or_else(|| hint::for_mistake(self.rest(), self.word(), &self.tried));
        self.refuse_next(format!("expected {wanted}, found {found}"), better.as_deref().unwrap_or(remedy))
    }

    fn next_token(&self) -> &'a str {
        match self.word() {
            "" => &self.rest()[..self.rest().chars().next().map_or(0, char::len_utf8)],
            word => word,
        }
    }
}
