//! Which role each route needs.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::Problem;
use crate::caller::Role::{Admin, Ingest, Operator, Viewer};
use crate::caller::{Caller, Role};
use Access::{Anyone, Screened, Whole};

#[derive(Clone, Copy)]
pub(super) enum Access {
    Anyone,
    /// Open to tokens that are limited to some streams. The handler must check access with the [`Caller`].
    Screened(Role),
    /// Closed to tokens that are limited to some streams.
    Whole(Role),
}

/// A route that is not listed is `Whole(Admin)`.
pub(super) const ROUTES: &[(&str, &str, Access)] = &[
    ("GET", "/", Anyone),
    ("GET", "/assets/{file}", Anyone),
    ("GET", "/healthz", Anyone),
    ("GET", "/openapi.json", Anyone),
    ("GET", "/metrics", Whole(Viewer)),
    // An update needs Admin, which the handler checks.
    ("GET", "/sparql", Screened(Viewer)),
    ("POST", "/sparql", Screened(Viewer)),
    ("GET", "/store", Screened(Viewer)),
    ("PUT", "/store", Whole(Admin)),
    ("POST", "/store", Whole(Admin)),
    ("DELETE", "/store", Whole(Admin)),
    ("GET", "/store/{*path}", Screened(Viewer)),
    ("PUT", "/store/{*path}", Whole(Admin)),
    ("POST", "/store/{*path}", Whole(Admin)),
    ("DELETE", "/store/{*path}", Whole(Admin)),
    ("GET", "/api/v1/overview", Screened(Viewer)),
    ("GET", "/api/v1/directory", Screened(Viewer)),
    ("GET", "/api/v1/vocabulary", Screened(Viewer)),
    // A pattern in it may be that of any request.
    ("GET", "/api/v1/hierarchy", Whole(Viewer)),
    ("POST", "/api/v1/trials", Screened(Operator)),
    ("GET", "/api/v1/requests/{name}/history", Screened(Viewer)),
    ("GET", "/api/v1/demo", Whole(Viewer)),
    ("POST", "/api/v1/demo", Whole(Operator)),
    ("GET", "/api/v1/services", Screened(Viewer)),
    // A description can rename features and stand in for other services.
    ("POST", "/api/v1/services", Whole(Operator)),
    ("GET", "/api/v1/services/{id}", Screened(Viewer)),
    ("PUT", "/api/v1/services/{id}", Whole(Operator)),
    ("DELETE", "/api/v1/services/{id}", Whole(Operator)),
    ("PUT", "/api/v1/services/{id}/mode", Screened(Operator)),
    ("GET", "/api/v1/requests", Screened(Viewer)),
    ("POST", "/api/v1/requests", Screened(Operator)),
    ("GET", "/api/v1/requests/{name}", Screened(Viewer)),
    ("PUT", "/api/v1/requests/{name}", Screened(Operator)),
    ("DELETE", "/api/v1/requests/{name}", Screened(Operator)),
    ("GET", "/api/v1/requests/{name}/matches", Screened(Viewer)),
    ("GET", "/api/v1/notices", Screened(Viewer)),
    ("POST", "/api/v1/events", Screened(Ingest)),
    ("POST", "/api/v1/events/preview", Whole(Operator)),
    ("POST", "/api/v1/imports", Whole(Operator)),
    ("GET", "/api/v1/mappings", Whole(Viewer)),
    ("GET", "/api/v1/mappings/{name}", Whole(Viewer)),
    ("PUT", "/api/v1/mappings/{name}", Whole(Operator)),
    ("DELETE", "/api/v1/mappings/{name}", Whole(Operator)),
    ("GET", "/api/v1/sources", Whole(Operator)),
    ("GET", "/api/v1/sources/{name}", Whole(Operator)),
    ("PUT", "/api/v1/sources/{name}", Whole(Operator)),
    ("DELETE", "/api/v1/sources/{name}", Whole(Operator)),
    ("GET", "/api/v1/set-aside", Whole(Operator)),
    ("DELETE", "/api/v1/set-aside", Whole(Operator)),
    ("GET", "/api/v1/set-aside/messages/{id}", Whole(Operator)),
    ("POST", "/api/v1/set-aside/retry", Whole(Operator)),
    ("POST", "/api/v2/write", Screened(Ingest)),
    ("POST", "/api/v1/qos", Screened(Ingest)),
    ("GET", "/api/v1/peers", Whole(Operator)),
    ("GET", "/api/v1/peers/{name}", Whole(Operator)),
    ("PUT", "/api/v1/peers/{name}", Whole(Operator)),
    ("DELETE", "/api/v1/peers/{name}", Whole(Operator)),
    ("POST", "/api/v1/offers", Screened(Viewer)),
    ("POST", "/api/v1/guests", Whole(Operator)),
    ("GET", "/api/v1/streams", Screened(Viewer)),
    ("GET", "/api/v1/services/{id}/readings", Screened(Viewer)),
    ("GET", "/api/v1/requests/{name}/alarms", Screened(Viewer)),
    ("GET", "/api/v1/alarms", Screened(Viewer)),
    ("POST", "/api/v1/alarms/{id}/acknowledge", Screened(Operator)),
    ("POST", "/api/v1/alarms/acknowledge", Screened(Operator)),
    ("GET", "/api/v1/health", Screened(Viewer)),
    ("GET", "/api/v1/silences", Screened(Viewer)),
    ("POST", "/api/v1/silences", Screened(Operator)),
    ("DELETE", "/api/v1/silences/{id}", Screened(Operator)),
    // A webhook's address may hold a token, so a viewer does not see it.
    ("GET", "/api/v1/subscriptions", Whole(Operator)),
    ("GET", "/api/v1/subscriptions/{name}", Whole(Operator)),
    ("PUT", "/api/v1/subscriptions/{name}", Whole(Operator)),
    ("DELETE", "/api/v1/subscriptions/{name}", Whole(Operator)),
    ("POST", "/api/v1/subscriptions/{name}/test", Whole(Operator)),
    ("GET", "/api/v1/subscriptions/{name}/refused", Whole(Operator)),
    ("DELETE", "/api/v1/subscriptions/{name}/refused", Whole(Operator)),
    ("POST", "/api/v1/subscriptions/{name}/refused/retry", Whole(Operator)),
    ("GET", "/api/v1/brokers", Whole(Operator)),
    ("GET", "/api/v1/brokers/{name}", Whole(Operator)),
    ("PUT", "/api/v1/brokers/{name}", Whole(Admin)),
    ("DELETE", "/api/v1/brokers/{name}", Whole(Admin)),
    ("POST", "/api/v1/brokers/{name}/test", Whole(Operator)),
    ("GET", "/api/v1/site", Whole(Operator)),
    ("POST", "/api/v1/site", Whole(Operator)),
    ("GET", "/api/v1/report", Screened(Viewer)),
    ("GET", "/api/v1/cluster", Whole(Viewer)),
    ("GET", "/api/v1/load", Whole(Viewer)),
    ("GET", "/api/v1/escalations", Whole(Viewer)),
    ("POST", "/api/v1/escalations", Whole(Operator)),
    ("GET", "/api/v1/escalations/{id}", Whole(Viewer)),
    ("PUT", "/api/v1/escalations/{id}", Whole(Operator)),
    ("DELETE", "/api/v1/escalations/{id}", Whole(Operator)),
    ("POST", "/api/v1/escalations/{id}/pause", Whole(Operator)),
    ("POST", "/api/v1/escalations/{id}/resume", Whole(Operator)),
    ("GET", "/api/v1/backup", Whole(Admin)),
    ("GET", "/api/v1/outputs", Whole(Viewer)),
    ("PUT", "/api/v1/outputs", Whole(Operator)),
];

impl Access {
    pub fn of(method: &str, route: &str) -> Self {
        let method = if method == "HEAD" { "GET" } else { method };
        ROUTES.iter().find(|row| (row.0, row.1) == (method, route)).map_or(Whole(Admin), |row| row.2)
    }

    pub fn admit(self, caller: &Caller) -> Result<(), Problem> {
        let (Screened(role) | Whole(role)) = self else { return Ok(()) };
        if !caller.role.includes(role) {
            let detail =
                format!("this needs the role {}, and the token has {}", role.name(), caller.role.name());
            return Err(Problem::new(StatusCode::FORBIDDEN, detail, "use a token that has that role"));
        }
        if matches!(self, Whole(_)) && caller.is_limited() {
            let detail = "this call needs access to every stream, and the token is limited to some";
            return Err(Problem::new(StatusCode::FORBIDDEN, detail, "use a token that has no `streams`"));
        }
        Ok(())
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.extensions.get().cloned().ok_or_else(Problem::internal)
    }
}
