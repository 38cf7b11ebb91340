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
use crate::{Page, Stream};

const USUAL_PAGE: usize = 1_000;
const LARGEST_PAGE: usize = 10_000;

#[derive(Deserialize)]
pub(super) struct Paging {
    after: Option<String>,
    limit: Option<usize>,
}

#[utoipa::path(get, path = "/api/v1/requests/{name}/matches")]
pub(super) async fn matches(
    State(api): State<Api>,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    reply(api, Some(name), paging, &headers).await
}

#[utoipa::path(get, path = "/api/v1/notices")]
pub(super) async fn notices(
    State(api): State<Api>,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    reply(api, None, paging, &headers).await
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
        tokio::spawn(follow(api, request, first, sender));
        return Ok(Sse::new(ReceiverStream::new(receiver)).keep_alive(KeepAlive::default()).into_response());
    }
    let entries: Vec<&str> = first.entries.iter().map(|(_, entry)| &**entry).collect();
    let (field, Page { next, missed, .. }) = (if request.is_some() { "matches" } else { "notices" }, &first);
    let body = format!("{{\"{field}\":[{}],\"next\":\"{next}\",\"missed\":{missed}}}\n", entries.join(","));
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

/// Each subscriber reads the feed at its own pace, so a slow one delays nobody else.
async fn follow(
    api: Api,
    request: Option<String>,
    mut current: Page,
    sender: mpsc::Sender<Result<Event, Infallible>>,
) {
    let (mut news, mut stopped) = (api.driver.news.subscribe(), api.stopped.clone());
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
