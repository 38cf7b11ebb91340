//! Bodies as their headers describe them: compressed, in a charset, or as a multipart upload.

use std::borrow::Cow;
use std::convert::Infallible;

use axum::body::Bytes;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use eventloom_connectors::gzip;
use eventloom_model::BadInput;
use eventloom_text::Charset;
use futures_util::{FutureExt, stream};

use super::{Problem, header};

const MAX_PARTS: usize = 100;

pub(super) struct Part {
    pub media_type: String,
    pub file_name: String,
    pub body: Bytes,
}

/// A media type without its parameters, in lower case.
pub(super) fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_lowercase()
}

pub(super) fn charset(media_type: &str) -> Result<Charset, BadInput> {
    Ok(Charset::of_media_type(media_type)?.unwrap_or(Charset::UTF_8))
}

/// A body for the readers of files, which know nothing of the charset that it was sent in.
pub(super) fn as_file(headers: &HeaderMap, body: Bytes) -> Result<Bytes, BadInput> {
    in_utf8(header(headers, CONTENT_TYPE), body)
}

/// A body whose media type declares no charset stays as it is.
pub(super) fn in_utf8(media_type: &str, body: Bytes) -> Result<Bytes, BadInput> {
    let Some(charset) = Charset::of_media_type(media_type)? else { return Ok(body) };
    Ok(match charset.decode(&body)? {
        Cow::Borrowed(text) => body.slice_ref(text.as_bytes()),
        Cow::Owned(text) => text.into(),
    })
}

/// The content of a body that is gzip, whether or not a header says so. It stops just past `most` bytes.
pub(super) fn unpacked(headers: &HeaderMap, body: Vec<u8>, most: u64) -> Result<Vec<u8>, Problem> {
    let coding = header(headers, CONTENT_ENCODING).trim().to_ascii_lowercase();
    // Some clients put their charset here.
    if !["", "identity", "gzip", "x-gzip", "utf-8"].contains(&&*coding) {
        let detail = format!("the Content-Encoding \"{coding}\" is not supported");
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail, "use gzip, or none"));
    }
    if !gzip::is_packed(&body) {
        return Ok(body);
    }
    Ok(tokio::task::block_in_place(|| gzip::unpack(&body, most as usize))?)
}

/// The parts of a `multipart/form-data` body.
pub(super) fn parts(body: Bytes, media_type: &str) -> Result<Vec<Part>, BadInput> {
    let broken = |error: multer::Error| {
        BadInput::new(format!("the multipart body is cut off or broken: {error}"), "send it again")
    };
    let boundary = multer::parse_boundary(media_type).map_err(broken)?;
    let mut fields = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(body)]), boundary);
    let read = async {
        let mut parts = Vec::new();
        while let Some(field) = fields.next_field().await.map_err(broken)? {
            if parts.len() == MAX_PARTS {
                return Err(BadInput::new(format!("the body has more than {MAX_PARTS} parts"), "send fewer"));
            }
            let media_type = field.content_type().map(ToString::to_string).unwrap_or_default();
            let file_name = field.file_name().unwrap_or_default().to_owned();
            parts.push(Part { media_type, file_name, body: field.bytes().await.map_err(broken)? });
        }
        Ok(parts)
    };
    // The whole body is there, so the parser waits only if that is cut off.
    read.now_or_never().unwrap_or_else(|| Err(broken(multer::Error::IncompleteStream)))
}
