//! Errors, as RFC 9457 problem documents.

use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use axum::response::{IntoResponse, Response};
use eventloom_model::BadInput;
use serde_json::{Value, json};

use crate::{Denied, Unstored, wire};

const MEDIA_TYPE: &str = "application/problem+json";

pub(crate) struct Problem {
    status: StatusCode,
    document: Value,
    /// In seconds.
    retry_after: Option<u64>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>, remedy: &str) -> Self {
        let (title, detail) = (status.canonical_reason(), detail.into());
        let document = json!({"type": "about:blank", "title": title, "status": status.as_u16(), "detail": detail, "remedy": remedy});
        Self { status, document, retry_after: None }
    }

    pub fn of_input(status: StatusCode, error: BadInput) -> Self {
        let mut problem =
            Self::new(status, BadInput { remedy: String::new(), ..error.clone() }.to_string(), &error.remedy);
        if let Some(line) = error.line {
            problem.document["line"] = line.into();
        }
        if let Some(spot) = error.spot {
            problem.document["column"] = spot.column.into();
        }
        problem
    }

    pub fn not_found(what: &str, name: &str) -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            format!("there is no {what} \"{name}\""),
            &format!("list them at /api/v1/{what}s"),
        )
    }

    /// With the `code` and the `message` that InfluxDB's clients show.
    pub fn with_influx_fields(mut self) -> Self {
        let [detail, remedy] =
            ["detail", "remedy"].map(|key| self.document[key].as_str().unwrap_or_default());
        self.document["message"] = format!("{detail}; {remedy}").into();
        self.document["code"] = match self.status {
            StatusCode::NOT_FOUND => "not found",
            StatusCode::UNPROCESSABLE_ENTITY => "unprocessable entity",
            StatusCode::TOO_MANY_REQUESTS => "too many requests",
            StatusCode::BAD_REQUEST => "invalid",
            _ => "unavailable",
        }
        .into();
        self
    }

    /// The error for a stream that the token does not cover. It does not reveal whether the stream exists.
    pub fn beyond_token(stream: &str) -> Self {
        let remedy = "use a token whose `streams` include it";
        Self::new(StatusCode::FORBIDDEN, format!("the token does not cover {stream}"), remedy)
    }

    /// For a failure to read what is stored, or to use a temporary file.
    pub fn unreadable(error: std::io::Error) -> Self {
        let remedy = "try again, and check that the server's data folder and its TMPDIR have free space";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("the reply cannot be made: {error}"), remedy)
    }

    pub fn internal() -> Self {
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "the server failed",
            "report it, with the server's error output",
        )
    }
}

impl From<BadInput> for Problem {
    fn from(error: BadInput) -> Self {
        Self::of_input(StatusCode::BAD_REQUEST, error)
    }
}

impl From<Unstored> for Problem {
    fn from(error: Unstored) -> Self {
        if let Unstored::Cluster(_) = error {
            let remedy =
                "send the same call again, here or to another gateway; /api/v1/cluster shows the nodes";
            return Self {
                retry_after: Some(1),
                ..Self::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string(), remedy)
            };
        }
        let remedy = "free some space on the server's disk, and send the same call again";
        Self::new(StatusCode::INSUFFICIENT_STORAGE, error.to_string(), remedy)
    }
}

impl From<Denied> for Problem {
    fn from(denied: Denied) -> Self {
        match denied {
            Denied::Bad(error) => error.into(),
            Denied::Unstored(error) => error.into(),
            Denied::Busy(pause) => Self {
                retry_after: Some(pause.as_secs_f64().ceil() as u64),
                ..Self::new(
                    StatusCode::TOO_MANY_REQUESTS,
                    "the server is not accepting these readings now; /api/v1/escalations says why",
                    "send the same call again after the seconds in Retry-After",
                )
            },
            Denied::Taken(_) => Self::new(
                StatusCode::CONFLICT,
                denied.to_string(),
                "choose another name, or edit that one with PUT /api/v1/requests/NAME or with `?replace=true`",
            ),
            Denied::Followed(names) => Self::new(
                StatusCode::CONFLICT,
                format!("other requests read this one's matches as a stream: {}", names.join(", ")),
                "stop or edit those first",
            ),
            Denied::Breaks(_) => Self::new(
                StatusCode::CONFLICT,
                denied.to_string(),
                "edit or delete those readers first; requests that read each other can be edited together, \
                 with POST /api/v1/requests?replace=true",
            ),
            Denied::InUse(_) => {
                Self::new(StatusCode::CONFLICT, denied.to_string(), "change or delete that first")
            }
            Denied::Backlogged(..) => Self::new(
                StatusCode::CONFLICT,
                denied.to_string(),
                "try again once the deferred readings are processed: stop any escalation that defers them, \
                 and start `refuse` on the stream if more keep coming",
            ),
            Denied::NoPlan(refusal) => {
                let remedy = "each entry in `reasons` says what would help";
                let mut problem = Self::new(StatusCode::UNPROCESSABLE_ENTITY, refusal.to_string(), remedy);
                if let (Value::Object(document), Value::Object(more)) =
                    (&mut problem.document, wire::refusal(&refusal))
                {
                    document.extend(more);
                }
                problem
            }
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let pause = self.retry_after.map(|seconds| [(RETRY_AFTER, seconds.to_string())]);
        (self.status, [(CONTENT_TYPE, MEDIA_TYPE)], pause, self.document.to_string()).into_response()
    }
}

/// Puts the errors that the framework makes by itself into the same form.
pub(super) async fn for_every_error(response: Response) -> Response {
    let status = response.status();
    if status.as_u16() < 400 || response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == MEDIA_TYPE) {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let said = axum::body::to_bytes(body, 4_096).await.unwrap_or_default();
    let said = String::from_utf8_lossy(&said);
    let (detail, remedy) = match status {
        StatusCode::NOT_FOUND => (
            "there is no such route",
            "/openapi.json lists the routes; percent-encode an id that holds / or #",
        ),
        StatusCode::METHOD_NOT_ALLOWED => {
            ("this route does not take that method", "the Allow header lists its methods")
        }
        _ => (&*said, "correct the call"),
    };
    parts.headers.remove(CONTENT_LENGTH);
    parts.headers.remove(CONTENT_TYPE);
    (parts.headers, Problem::new(status, detail, remedy)).into_response()
}
