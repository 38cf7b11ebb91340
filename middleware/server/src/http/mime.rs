//! Bodies as their `Content-Type` describes them: text in a charset, forms, and multipart uploads.

use std::borrow::Cow;

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use encoding_rs::{Encoding, UTF_8};
use eventloom_connectors::heed_charset;
use eventloom_model::BadInput;
use memchr::memmem;
use percent_encoding::percent_decode;

use super::{Problem, header};

const MAX_FIELDS: usize = 1_000;
const MAX_PARTS: usize = 100;

/// The value of a `Content-Type` header.
#[derive(Clone, Copy)]
pub(super) struct MediaType<'a>(pub &'a str);

pub(super) struct Part<'a> {
    pub media_type: MediaType<'a>,
    pub file_name: &'a str,
    pub body: &'a [u8],
}

fn parameter<'a>(header: &'a str, wanted: &str) -> Option<&'a str> {
    let mut parameters = header.split(';').filter_map(|parameter| parameter.split_once('='));
    let (_, value) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
    Some(value.trim().trim_matches('"'))
}

impl MediaType<'_> {
    pub fn essence(self) -> String {
        self.0.split(';').next().unwrap_or_default().trim().to_lowercase()
    }

    pub fn charset(&self) -> Option<&str> {
        parameter(self.0, "charset")
    }

    /// What is valid UTF-8 is read as that, because libraries label it ISO-8859-1 unasked.
    pub fn decode(self, bytes: &[u8]) -> Result<String, Problem> {
        let label = self.charset().unwrap_or("utf-8");
        let encoding =
            Encoding::for_label(label.as_bytes()).filter(|encoding| encoding.is_ascii_compatible());
        let encoding = encoding.ok_or_else(|| {
            let detail = format!("the charset \"{label}\" is not supported");
            Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail, "send UTF-8")
        })?;
        let text = [UTF_8, encoding]
            .iter()
            .find_map(|encoding| encoding.decode_without_bom_handling_and_without_replacement(bytes));
        let text = text.ok_or_else(|| {
            BadInput::new(format!("this is not {} text", encoding.name()), "send UTF-8, or name the charset")
        })?;
        Ok(text.trim_start_matches('\u{feff}').into())
    }
}

/// A body for the readers of files, which know nothing of the charset that it was sent in.
pub(super) fn as_file(headers: &HeaderMap, body: Bytes) -> Result<Bytes, BadInput> {
    Ok(match heed_charset(&body, header(headers, CONTENT_TYPE))? {
        Cow::Borrowed(_) => body.clone(),
        Cow::Owned(decoded) => decoded.into(),
    })
}

/// The fields of a form or a query string. Bytes that are no text are refused, not replaced.
pub(super) fn form(bytes: &[u8], media_type: MediaType) -> Result<Vec<(String, String)>, Problem> {
    let decode = |bytes: &[u8]| {
        let spaced: Vec<_> = bytes.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
        media_type.decode(&percent_decode(&spaced).collect::<Vec<_>>())
    };
    let fields = bytes.split(|byte| *byte == b'&').filter(|field| !field.is_empty());
    if fields.clone().count() > MAX_FIELDS {
        return Err(
            BadInput::new(format!("the call has more than {MAX_FIELDS} parameters"), "send fewer").into()
        );
    }
    fields
        .map(|field| {
            let mut halves = field.splitn(2, |byte| *byte == b'=');
            Ok((decode(halves.next().unwrap_or_default())?, decode(halves.next().unwrap_or_default())?))
        })
        .collect()
}

/// The parts of a `multipart/form-data` body.
pub(super) fn parts<'a>(body: &'a [u8], media_type: MediaType) -> Result<Vec<Part<'a>>, BadInput> {
    let broken = || BadInput::new("the multipart body is cut off, or lacks its boundary", "send it again");
    let delimiter = format!("\r\n--{}", parameter(media_type.0, "boundary").ok_or_else(broken)?);
    let split = |bytes: &'a [u8], by: &str| {
        let at = memmem::find(bytes, by.as_bytes()).ok_or_else(broken)?;
        Ok::<_, BadInput>((&bytes[..at], &bytes[at + by.len()..]))
    };
    let (mut parts, (_, mut rest)) = (Vec::new(), split(body, &delimiter[2..])?);
    while !rest.starts_with(b"--") {
        if parts.len() == MAX_PARTS {
            return Err(BadInput::new(format!("the body has more than {MAX_PARTS} parts"), "send fewer"));
        }
        let part;
        (part, rest) = split(rest, &delimiter)?;
        let (head, body) = split(part, "\r\n\r\n")?;
        let header = |wanted: &str| {
            let lines = head.split(|byte| *byte == b'\n').filter_map(|line| str::from_utf8(line).ok());
            let found = lines
                .filter_map(|line| line.split_once(':'))
                .find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map_or("", |(_, value)| value.trim())
        };
        let file_name = parameter(header("content-disposition"), "filename").unwrap_or_default();
        parts.push(Part { media_type: MediaType(header("content-type")), file_name, body });
    }
    Ok(parts)
}
