//! The dashboard's files.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Arc, OnceLock};

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::header::{
    ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG,
    IF_NONE_MATCH, REFERRER_POLICY, VARY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use eventloom_model::fingerprint;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::{Problem, blocking, header};

/// The editor and the charts set styles of their own. Nothing else is inline, and nothing comes from elsewhere.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; \
                      font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
/// For a file whose name holds a hash of its content.
const FOR_EVER: &str = "public, max-age=31536000, immutable";
const ASK_AGAIN: &str = "no-cache";
/// By extension: the media type, how it is cached, and whether compressing it pays.
const KINDS: [(&str, &str, &str, bool); 7] = [
    ("html", "text/html; charset=utf-8", ASK_AGAIN, true),
    ("txt", "text/plain; charset=utf-8", ASK_AGAIN, true),
    ("js", "text/javascript; charset=utf-8", FOR_EVER, true),
    ("css", "text/css; charset=utf-8", FOR_EVER, true),
    ("svg", "image/svg+xml", FOR_EVER, true),
    ("png", "image/png", FOR_EVER, false),
    ("woff2", "font/woff2", FOR_EVER, false),
];

/// `index.html` and `assets/*`, by path.
#[derive(Default)]
pub struct Dashboard(BTreeMap<String, File>);

struct File {
    bytes: &'static [u8],
    tag: OnceLock<String>,
    gzipped: OnceLock<Bytes>,
}

impl FromIterator<(String, &'static [u8])> for Dashboard {
    fn from_iter<T: IntoIterator<Item = (String, &'static [u8])>>(files: T) -> Self {
        let file = |(path, bytes)| (path, File { bytes, tag: OnceLock::new(), gzipped: OnceLock::new() });
        Self(files.into_iter().map(file).collect())
    }
}

impl Dashboard {
    fn reply(&self, path: &str, headers: &HeaderMap) -> Option<Response> {
        let (file, extension) = (self.0.get(path)?, path.rsplit('.').next());
        let other = ("", "application/octet-stream", ASK_AGAIN, false);
        let (_, media_type, caching, shrinks) =
            KINDS.into_iter().find(|kind| Some(kind.0) == extension).unwrap_or(other);
        // The ETag is weak, since both encodings share it.
        let tag = file.tag.get_or_init(|| format!("W/\"{:032x}\"", fingerprint(file.bytes)));
        let always = [
            (ETAG, tag.as_str()),
            (CACHE_CONTROL, caching),
            (VARY, "accept, accept-encoding"),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (REFERRER_POLICY, "no-referrer"),
        ];
        Some(if header(headers, IF_NONE_MATCH).split(',').any(|known| known.trim() == tag) {
            (StatusCode::NOT_MODIFIED, always).into_response()
        } else if shrinks && takes_gzip(header(headers, ACCEPT_ENCODING)) {
            let body = file.gzipped.get_or_init(|| gzip(file.bytes)).clone();
            (always, [(CONTENT_TYPE, media_type), (CONTENT_ENCODING, "gzip")], body).into_response()
        } else {
            (always, [(CONTENT_TYPE, media_type)], file.bytes).into_response()
        })
    }
}

fn takes_gzip(accepted: &str) -> bool {
    accepted.split(',').any(|coding| {
        let (name, weight) = coding.split_once(';').unwrap_or((coding, ""));
        let weight = weight.trim().strip_prefix("q=").and_then(|weight| weight.parse::<f32>().ok());
        name.trim().eq_ignore_ascii_case("gzip") && weight != Some(0.0)
    })
}

fn gzip(bytes: &[u8]) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("memory takes any write").into()
}

pub(super) async fn file(
    dashboard: Arc<Dashboard>,
    path: String,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let missing =
        || Problem::new(StatusCode::NOT_FOUND, "the dashboard has no such file", "load the page again");
    blocking(move || dashboard.reply(&path, &headers).ok_or_else(missing)).await
}

/// Get one of the dashboard's files
#[utoipa::path(get, path = "/assets/{file}", params(("file" = String, Path)),
    responses((status = 200, content((String = "*/*"))), (status = 304)))]
pub(super) async fn asset(
    State(dashboard): State<Arc<Dashboard>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    file(dashboard, format!("assets/{name}"), headers).await
}
