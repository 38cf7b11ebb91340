//! Matches and notices going out: a page at a time, or live as server-sent events.

use std::convert::Infallible;

use axum::extract::{Path, Query, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use eventloom_model::BadInput;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::{Api, Problem, header};
use crate::caller::Caller;
use crate::wire::schemas;
use crate::{Page, Stream};

const USUAL_PAGE: usize = 1_000;
const LARGEST_PAGE: usize = 10_000;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// The `next` of an earlier reply, or `now`.
    after: Option<String>,
    /// 1,000 unless given, and at most 10,000.
    limit: Option<usize>,
}

/// Read a request's matches, oldest first
#[utoipa::path(
    get,
    path = "/api/v1/requests/{name}/matches",
    params(Paging, ("Last-Event-ID" = Option<String>, Header)),
    responses((status = 200, content((schemas::MatchPage = "application/json"), (String = "text/event-stream")))),
)]
pub(super) async fn matches(
    State(api): State<Api>,
    caller: Caller,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    if !caller.may_use_request(&name) {
        return Err(Problem::not_found("request", &name));
    }
    reply(api, caller, Some(name), paging, &headers).await
}

/// Read plan changes, state changes and notices, oldest first
#[utoipa::path(
    get,
    path = "/api/v1/notices",
    params(Paging, ("Last-Event-ID" = Option<String>, Header)),
    responses((status = 200, content((schemas::NoticePage = "application/json"), (String = "text/event-stream")))),
)]
pub(super) async fn notices(
    State(api): State<Api>,
    caller: Caller,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    if !caller.may_use("notices") {
        return Err(Problem::beyond_token("notices"));
    }
    reply(api, caller, None, paging, &headers).await
}

/// A page of a request's matches or, with no request, of the notices.
async fn page(api: &Api, request: Option<String>, after: u64, limit: usize) -> Result<Page, Problem> {
    api.call(move |driver| {
        let stream = request.as_deref().map_or(Stream::Notices, |name| Stream::Matches(name.into()));
        driver
            .read(&stream, after, limit)
            .ok_or_else(|| Problem::not_found("request", &request.unwrap_or_default()))
    })
    .await
}

async fn reply(
    api: Api,
    caller: Caller,
    request: Option<String>,
    paging: Paging,
    headers: &HeaderMap,
) -> Result<Response, Problem> {
    let resumed = header(headers, HeaderName::from_static("last-event-id"));
    let after = match if resumed.is_empty() { paging.after.as_deref().unwrap_or_default() } else { resumed } {
        "" => 0,
        "now" => u64::MAX,
        cursor => cursor.parse().map_err(|_| {
            BadInput::new(
                format!("\"{cursor}\" is not a cursor"),
                "pass the `next` of an earlier reply, or `now`",
            )
        })?,
    };
    let first =
        page(&api, request.clone(), after, paging.limit.unwrap_or(USUAL_PAGE).min(LARGEST_PAGE)).await?;
    if header(headers, ACCEPT).contains("text/event-stream") {
        let (sender, receiver) = mpsc::channel(USUAL_PAGE);
        tokio::spawn(follow(api, caller, request, first, sender));
        return Ok(Sse::new(ReceiverStream::new(receiver)).keep_alive(KeepAlive::default()).into_response());
    }
    let (field, Page { next, missed, .. }) = (if request.is_some() { "matches" } else { "notices" }, &first);
    let entries: Vec<_> = first.entries.iter().filter_map(|(_, entry)| caller.screen(field, entry)).collect();
    let body = format!("{{\"{field}\":[{}],\"next\":\"{next}\",\"missed\":{missed}}}\n", entries.join(","));
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

/// Each subscriber reads the feed at its own pace, so a slow one delays nobody else.
async fn follow(
    api: Api,
    caller: Caller,
    request: Option<String>,
    mut current: Page,
    sender: mpsc::Sender<Result<Event, Infallible>>,
) {
    let (mut news, mut stopped) = (api.driver.news.subscribe(), api.stopped.clone());
    let field = if request.is_some() { "matches" } else { "notices" };
    let sending = async {
        // Some clients show nothing until the first byte comes.
        sender.send(Ok(Event::default().comment("open"))).await.ok()?;
        loop {
            if current.missed > 0 {
                sender
                    .send(Ok(Event::default().event("missed").data(current.missed.to_string())))
                    .await
                    .ok()?;
            }
            for (cursor, entry) in current.entries.drain(..) {
                let Some(entry) = caller.screen(field, &entry) else { continue };
                sender.send(Ok(Event::default().id(cursor.to_string()).data(entry))).await.ok()?;
            }
            news.mark_unchanged();
            current = page(&api, request.clone(), current.next, USUAL_PAGE).await.ok()?;
            if current.entries.is_empty() {
                news.changed().await.ok()?;
            }
        }
    };
    tokio::select! {
        None::<()> = sending => {}
        () = sender.closed() => {}
        _ = stopped.wait_for(|stopped| *stopped) => {}
    }
}
