//! How sensors and requests have done over a period.

use std::io;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use eventloom_model::{Duration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

use super::download::{Download, ListFormat};
use super::words::Words;
use super::{Problem, blocking, times};
use crate::caller::Caller;
use crate::views::{ALL_TIME, Report, RequestReport, ServiceReport, Streams};
use crate::wire::Time;
use crate::worker::Driver;

const USUAL_PERIOD: Duration = Duration::seconds(86_400);
const USUAL_LIST: usize = 1_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// The start of the period: by default a day before `to`.
    from: Option<String>,
    /// The end of the period: by default now.
    to: Option<String>,
    /// Only the services and requests whose names hold these words.
    q: Option<String>,
    offset: Option<usize>,
    /// The most rows in each list: by default 1,000. A download includes all.
    limit: Option<usize>,
    #[param(inline)]
    format: Option<ListFormat>,
}

/// Each list has the worst first.
#[derive(Serialize, ToSchema)]
struct UptimeReport {
    /// The start of the period. It is later than requested if retention has dropped readings.
    from: Time,
    to: Time,
    services: Vec<ServiceReport>,
    total_services: usize,
    requests: Vec<RequestReport>,
    total_requests: usize,
}

/// Report each sensor's uptime and completeness, and each request's time within its bounds
#[utoipa::path(get, path = "/api/v1/report", params(Selection),
    responses((status = 200, content((UptimeReport = "application/json"), (String = "text/csv")))))]
pub(super) async fn show(
    State(driver): State<Arc<Driver>>,
    State(streams): State<Arc<Streams>>,
    caller: Caller,
    Query(wanted): Query<Selection>,
) -> Result<Response, Problem> {
    let now = driver.clock().now();
    let mut period = times::period(wanted.from.as_deref(), wanted.to.as_deref(), now)?.unwrap_or(ALL_TIME);
    if period.start == Timestamp::MIN {
        period.start = period.end.min(now) - USUAL_PERIOD;
    }
    let words = Words::new(wanted.q.as_deref())?;
    let reply = move || -> io::Result<Response> {
        let report = Report::new(&driver, streams.readings(), period)?;
        let services = report.services(|id| caller.may_use_service(id) && words.are_in(id))?;
        let requests = report.requests(|name| caller.may_use_request(name) && words.are_in(name));
        if let Some(mut download) = Download::begin(wanted.format.unwrap_or_default(), "report", &[])? {
            let services = services.iter().map(|one| ("service", json!(one)));
            for (kind, mut row) in services.chain(requests.iter().map(|one| ("request", json!(one)))) {
                row["kind"] = kind.into();
                download.add(&row.to_string())?;
            }
            return download.finish("report");
        }
        let (offset, limit) = (wanted.offset.unwrap_or(0), wanted.limit.unwrap_or(USUAL_LIST));
        let shown = UptimeReport {
            from: report.period.start.into(),
            to: report.period.end.max(report.period.start).into(),
            total_services: services.len(),
            services: services.into_iter().skip(offset).take(limit).collect(),
            total_requests: requests.len(),
            requests: requests.into_iter().skip(offset).take(limit).collect(),
        };
        Ok(Json(shown).into_response())
    };
    blocking(|| reply().map_err(Problem::unreadable)).await
}
