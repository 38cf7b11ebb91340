//! Detects whether input is CSV or JSON.

use eventloom_text::Charset;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Csv,
    /// One object, an array of them, or one after another.
    Json,
}

/// How many lines of an unlabelled input are searched for a JSON object.
const SNIFFED_LINES: usize = 3;

impl Format {
    /// From a file's extension, without the dot.
    pub fn from_extension(extension: &str) -> Option<Self> {
        match extension.to_ascii_lowercase().as_str() {
            "csv" | "tsv" | "tab" => Some(Self::Csv),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            _ => None,
        }
    }

    /// From a `Content-Type`, whose parameters are ignored.
    pub fn from_media_type(media_type: &str) -> Option<Self> {
        let essence = media_type.split(';').next()?.trim().to_ascii_lowercase();
        let subtype = essence.strip_prefix("text/").or_else(|| essence.strip_prefix("application/"))?;
        match subtype.trim_start_matches("x-") {
            "csv" | "tab-separated-values" => Some(Self::Csv),
            "json" | "jsonl" | "ndjson" | "jsonlines" | "json-lines" => Some(Self::Json),
            _ => None,
        }
    }

    /// The charset of rows that declare none. With no format, their first bytes give it.
    pub(crate) fn charset(format: Option<Self>, bytes: &[u8]) -> Charset {
        match format.unwrap_or_else(|| Self::sniff(&eventloom_text::head(bytes))) {
            Self::Csv => Charset::DETECTED,
            Self::Json => Charset::UTF_8,
        }
    }

    pub(crate) fn sniff(text: &str) -> Self {
        let text = text.trim_start();
        let array = text.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']']));
        // The first line of a log may be cut off.
        let object = text.lines().take(SNIFFED_LINES).any(|line| line.starts_with('{'));
        if array || object { Self::Json } else { Self::Csv }
    }
}
