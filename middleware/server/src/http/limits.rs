//! Resource limits, for each caller and for all callers together.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::{Problem, header, mime};
use crate::Config;
use crate::caller::Caller;
use crate::config::Limits;

/// In bytes a second. Beyond the client timeout, a body must come at least this fast.
const SLOWEST_UPLOAD: f64 = 1_024.0;

pub(super) struct Quotas {
    /// By token: how many calls it has left, and when that was worked out.
    calls: Mutex<BTreeMap<Arc<str>, (f64, Instant)>>,
    feeds: Arc<Semaphore>,
}

impl Quotas {
    pub fn new(limits: &Limits) -> Self {
        Self { calls: Mutex::default(), feeds: Arc::new(Semaphore::new(limits.live_feeds.get() as usize)) }
    }

    /// Takes one call from the token's rate limit, which allows a burst of one second's calls.
    fn take_call(&self, token: Arc<str>, rate: f64, now: Instant) -> bool {
        let mut calls = self.calls.lock().expect("nothing here panics");
        let (left, then) = calls.entry(token).or_insert((rate, now));
        *left = rate.min(*left + now.duration_since(*then).as_secs_f64() * rate);
        *then = now.max(*then);
        let granted = *left >= 1.0;
        *left -= f64::from(granted);
        granted
    }

    pub fn open_feeds(&self, limits: &Limits) -> u32 {
        limits.live_feeds.get() - self.feeds.available_permits() as u32
    }
}

pub(super) async fn enforce(
    State(config): State<Arc<Config>>,
    State(quotas): State<Arc<Quotas>>,
    request: Request,
    next: Next,
) -> Response {
    let limits = &config.limits;
    let (parts, body) = request.into_parts();
    let caller = parts.extensions.get::<Caller>();
    if let Some(token) = caller.and_then(|caller| caller.name.clone())
        && !quotas.take_call(token, limits.calls_per_second.get().into(), Instant::now())
    {
        return busy(
            format!("a token may make {} calls a second", limits.calls_per_second),
            "calls_per_second",
        );
    }
    // A route that is open to anyone takes no body, so strangers cannot fill the memory.
    let body =
        match receive(if caller.is_some() { body } else { Body::empty() }, &parts.headers, limits).await {
            Ok(body) => body,
            Err(problem) => return problem.into_response(),
        };
    let response = next.run(Request::from_parts(parts, body)).await;
    if header(response.headers(), CONTENT_TYPE).starts_with("text/event-stream") {
        feed(&config, &quotas, response)
    } else {
        response
    }
}

/// Sets `Connection: close` on a refusal that may leave the body unread. The connection then ends, and the client would
/// otherwise send its next call on it.
pub(super) async fn close_if_unread(request: Request, next: Next) -> Response {
    let has_body = !request.body().is_end_stream();
    let response = next.run(request).await;
    match response.status().as_u16() {
        401 | 403 | 408 | 413 | 429 if has_body => ([(CONNECTION, "close")], response).into_response(),
        _ => response,
    }
}

async fn receive(body: Body, headers: &HeaderMap, limits: &Limits) -> Result<Body, Problem> {
    let too_large = || {
        let detail = format!("the body is larger than {} bytes", limits.body);
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            detail,
            "send it in parts, or raise `body` under [limits]",
        )
    };
    if body.size_hint().lower() > limits.body {
        return Err(too_large());
    }
    let (began, mut chunks, mut bytes) = (Instant::now(), body.into_data_stream(), Vec::new());
    loop {
        let earned = limits.client_timeout + Duration::from_secs_f64(bytes.len() as f64 / SLOWEST_UPLOAD);
        match timeout(earned.saturating_sub(began.elapsed()).min(limits.client_timeout), chunks.next()).await
        {
            Ok(None) => {
                let content = mime::unpacked(headers, bytes, limits.body)?;
                return if content.len() as u64 > limits.body {
                    Err(too_large())
                } else {
                    Ok(content.into())
                };
            }
            Ok(Some(Ok(chunk))) if (bytes.len() + chunk.len()) as u64 > limits.body => {
                return Err(too_large());
            }
            Ok(Some(Ok(chunk))) => bytes.extend_from_slice(&chunk),
            Ok(Some(Err(_))) => {
                return Err(Problem::new(StatusCode::BAD_REQUEST, "the body was cut off", "send it again"));
            }
            Err(_) => {
                let remedy = "send it faster, or raise `client_timeout` under [limits]";
                return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly", remedy));
            }
        }
    }
}

fn feed(config: &Config, quotas: &Quotas, response: Response) -> Response {
    let Ok(place) = quotas.feeds.clone().try_acquire_owned() else {
        return busy(format!("{} live feeds are open", config.limits.live_feeds), "live_feeds");
    };
    response.map(|body| Body::from_stream(body.into_data_stream().inspect(move |_| _ = &place)))
}

fn busy(detail: String, key: &str) -> Response {
    let remedy = format!("try again in a second, or raise `{key}` under [limits]");
    ([(RETRY_AFTER, "1")], Problem::new(StatusCode::TOO_MANY_REQUESTS, detail, &remedy)).into_response()
}

#[cfg(test)]
mod tests {
    use super::{Duration, Instant, Limits, Quotas};

    #[test]
    fn a_token_earns_calls_at_its_rate_and_saves_up_one_second() {
        let (quotas, start) = (Quotas::new(&Limits::default()), Instant::now());
        let granted = |token: &str, millis| {
            let now = start + Duration::from_millis(millis);
            (0..100).filter(|_| quotas.take_call(token.into(), 8.0, now)).count()
        };
        assert_eq!([granted("a", 0), granted("b", 0), granted("a", 500), granted("a", 60_000)], [8, 8, 4, 8]);
    }
}
