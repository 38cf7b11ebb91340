//! The error type for all invalid user input: its location, its cause and a remedy.

use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BadInput {
    pub file: Option<String>,
    /// From 1.
    pub line: Option<usize>,
    pub spot: Option<Box<Spot>>,
    pub cause: String,
    pub remedy: String,
}

/// The offending part of a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spot {
    /// From 1, in characters.
    pub column: usize,
    /// The line, cut down to the spot's surroundings.
    pub excerpt: String,
    /// The characters of the excerpt to underline.
    pub marked: std::ops::Range<usize>,
}

/// How many characters an excerpt shows on each side of the spot.
const CONTEXT: usize = 60;

impl BadInput {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into(), ..Self::default() }
    }

    /// Builds the error from a message of the form "cause; remedy".
    pub fn of_sentence(sentence: impl AsRef<str>) -> Self {
        let (cause, remedy) = sentence.as_ref().split_once("; ").unwrap_or((sentence.as_ref(), ""));
        Self::new(cause, remedy)
    }

    pub fn in_file(self, file: impl fmt::Display) -> Self {
        Self { file: Some(file.to_string()), ..self }
    }

    pub fn on_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }

    /// Points at some bytes of `text`.
    pub fn at(self, text: &str, bytes: std::ops::Range<usize>) -> Self {
        let (before, after) = text.split_at(text.floor_char_boundary(bytes.start));
        let left: Vec<char> = before.rsplit('\n').next().unwrap_or_default().chars().collect();
        let right = after.lines().next().unwrap_or_default();
        let width = right[..right.floor_char_boundary(bytes.len())].chars().count().clamp(1, CONTEXT);
        let shown = left.len().min(CONTEXT);
        let characters =
            left[left.len() - shown..].iter().copied().chain(right.chars().take(width + CONTEXT));
        let excerpt = characters.map(|c| if c.is_control() { ' ' } else { c }).collect();
        let spot = Spot { column: left.len() + 1, excerpt, marked: shown..shown + width };
        Self { line: Some(before.matches('\n').count() + 1), spot: Some(Box::new(spot)), ..self }
    }
}

impl fmt::Display for BadInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!("line {line}"));
        let column = self.spot.as_ref().map(|spot| format!("column {}", spot.column));
        let place: Vec<String> = [self.file.clone(), line, column].into_iter().flatten().collect();
        if !place.is_empty() {
            write!(f, "{}: ", place.join(", "))?;
        }
        f.write_str(&self.cause)?;
        if let Some(spot) = &self.spot {
            let (indent, marks) = (" ".repeat(spot.marked.start), "^".repeat(spot.marked.len()));
            write!(f, "\n  | {}\n  | {indent}{marks}", spot.excerpt)?;
        }
        if self.remedy.is_empty() { Ok(()) } else { write!(f, "\n  help: {}", self.remedy) }
    }
}

impl std::error::Error for BadInput {}
