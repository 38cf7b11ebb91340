//! Limits how many SPARQL calls, graph calls and trials run at once. Each has its own bounds, and this bounds them
//! together, so that they never use up the memory or the threads that events need.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::StatusCode;
use axum::http::header::{ACCEPT, CONTENT_TYPE, HOST, VARY};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use eventloom_semantic::{Answer, QueryError, Reader, Registry};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Problem, blocking, header};
use crate::Config;
use crate::caller::Caller;

const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// An answer larger than this many bytes holds its permit until it has been sent.
const LARGE_ANSWER: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Turns {
    reads: Arc<Semaphore>,
    writes: Arc<Semaphore>,
    registry: Arc<Registry>,
    scheme: &'static str,
}

struct Sending {
    body: Vec<u8>,
    _turn: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Sending {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

impl Turns {
    pub fn new(config: &Config, registry: Arc<Registry>) -> Self {
        let reads = Semaphore::new(config.limits.sparql_queries.get() as usize);
        let scheme = if config.tls.is_some() { "https" } else { "http" };
        Self { reads: reads.into(), writes: Semaphore::new(1).into(), registry, scheme }
    }

    /// Lets `work` answer from what the caller may see, in a form that the call accepts.
    pub(super) async fn read(
        &self,
        caller: Caller,
        call: &Parts,
        work: impl FnOnce(&Reader, Option<&str>) -> Result<Answer, Problem> + Send + 'static,
    ) -> Result<Response, Problem> {
        let accept: Vec<_> =
            call.headers.get_all(ACCEPT).iter().filter_map(|line| line.to_str().ok()).collect();
        let accept = accept.join(",");
        // The permit moves into the work, which continues if the client disconnects.
        let turn = take(&self.reads).await?;
        let registry = self.registry.clone();
        blocking(move || {
            let mut reader = registry.reader();
            if caller.is_limited() {
                reader = reader.limited_to(|id| caller.may_use_service(id));
            }
            let Answer { media_type, body } = work(&reader, Some(&accept))?;
            let body =
                Bytes::from_owner(Sending { _turn: (body.len() > LARGE_ANSWER).then_some(turn), body });
            Ok(([(CONTENT_TYPE, media_type), (VARY, "accept")], body).into_response())
        })
        .await
    }

    /// For other costly work that changes nothing.
    pub(super) async fn in_turn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        Self::holding(take(&self.reads).await?, work).await
    }

    pub(super) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        Self::holding(take(&self.writes).await?, work).await
    }

    async fn holding<T: Send + 'static>(
        turn: OwnedSemaphorePermit,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        blocking(move || {
            let _turn = turn;
            work()
        })
        .await
    }

    /// The URL by which this caller reaches a path.
    pub(super) fn address(&self, call: &Parts, path: &str) -> String {
        let host = call.uri.authority().map_or(header(&call.headers, HOST), |authority| authority.as_str());
        format!("{}://{host}{path}", self.scheme)
    }
}

async fn take(turns: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, Problem> {
    let turn = tokio::time::timeout(LONGEST_WAIT, turns.clone().acquire_owned()).await;
    turn.ok().and_then(Result::ok).ok_or_else(|| {
        metrics::counter!("eventloom_sparql_refused_total", "cause" => "busy").increment(1);
        let detail =
            format!("other SPARQL calls and trials kept this one waiting for {} s", LONGEST_WAIT.as_secs());
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail, "try again, with fewer at once")
    })
}

impl From<QueryError> for Problem {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Invalid(error) => error.into(),
            QueryError::NotAcceptable(error) => Self::of_input(StatusCode::NOT_ACCEPTABLE, error),
            QueryError::TooCostly(error) => {
                metrics::counter!("eventloom_sparql_refused_total", "cause" => "cost").increment(1);
                Self::of_input(StatusCode::UNPROCESSABLE_ENTITY, error)
            }
        }
    }
}
