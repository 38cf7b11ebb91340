//! Reading streams: the catalog, paged reads, and live feeds of server-sent events.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRef, Path, Query, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use eventloom_model::BadInput;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;

use super::download::{Download, ListFormat};
use super::{Api, Problem, blocking, encoded, header, respond, times};
use crate::caller::Caller;
use crate::delivery::{EntryEncoder, Envelope};
use crate::views::{ALL_TIME, Downsampler, Period, Streams};
use crate::wire::{io_schemas, page_schemas};
use crate::worker::Driver;
use crate::{Page, Stream, wall_clock};

const USUAL_PAGE: usize = 1_000;
const LARGEST_PAGE: usize = 10_000;
const MOST_LATEST: usize = 1_000;

#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// The cursor to start after: the `next` of an earlier reply, or `now`.
    after: Option<String>,
    /// The most entries to return: by default 1,000, and at most 10,000.
    limit: Option<usize>,
    /// Instead of `limit`: return the latest entries that pass the filters, up to this many. At most 1,000.
    last: Option<usize>,
    /// Only the entries of this instance of a `for each`.
    key: Option<String>,
    /// A test on an entry's fields, such as `key == "north"`.
    filter: Option<String>,
    #[param(inline)]
    format: Option<PageFormat>,
    /// Only entries at or after this time. Each match is then in its current revision, and withdrawn ones are omitted.
    from: Option<String>,
    /// Like `from`, for entries before this time.
    to: Option<String>,
    /// Downsamples readings or matches for a chart into up to this many equal time buckets. Each bucket keeps the
    /// entries with the minimum and the maximum of each value, and its last entry.
    points: Option<usize>,
}

/// `csv` and `jsonl` give a download of all the entries, in place of a page.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
enum PageFormat {
    #[default]
    Json,
    CloudEvents,
    Csv,
    Jsonl,
}

impl PageFormat {
    fn parts(self) -> (Envelope, ListFormat) {
        match self {
            Self::Json => (Envelope::Json, ListFormat::Json),
            Self::CloudEvents => (Envelope::CloudEvents, ListFormat::Json),
            Self::Csv => (Envelope::Json, ListFormat::Csv),
            Self::Jsonl => (Envelope::Json, ListFormat::Jsonl),
        }
    }
}

impl Paging {
    /// Refuses the parameters that do not go together.
    fn check(&self, stream: &Stream, is_live: bool) -> Result<(), BadInput> {
        let (envelope, list) = self.format.unwrap_or_default().parts();
        let has_values = matches!(stream, Stream::Readings(_) | Stream::Matches(_));
        let is_of_the_past =
            self.from.is_some() || self.to.is_some() || self.points.is_some() || list != ListFormat::Json;
        let (cause, remedy) = match self.points {
            _ if is_of_the_past && (is_live || self.last.is_some()) => (
                "`from`, `to`, `points` and downloads cannot be combined with `last` or a live feed",
                "leave one of them out",
            ),
            _ if self.last.is_some() && self.limit.is_some() => {
                ("both `last` and `limit` are given", "leave one out")
            }
            Some(_) if !has_values || envelope != Envelope::Json || self.limit.is_some() => (
                "`points` is for readings and matches, without `limit` or CloudEvents",
                "leave one of them out",
            ),
            Some(points) if !(2..=LARGEST_PAGE).contains(&points) => {
                ("`points` is not from 2 to 10000", "give about a chart's width")
            }
            _ => return Ok(()),
        };
        Err(BadInput::new(cause, remedy))
    }
}

/// What a feed needs of the server.
pub(super) struct Feeds {
    streams: Arc<Streams>,
    stopped: watch::Receiver<bool>,
}

impl FromRef<Api> for Feeds {
    fn from_ref(api: &Api) -> Self {
        Self { streams: FromRef::from_ref(api), stopped: FromRef::from_ref(api) }
    }
}

/// One caller's view of one stream.
struct Reader {
    caller: Caller,
    stream: Stream,
    encoder: EntryEncoder,
    key: Option<String>,
    period: Option<Period>,
}

/// List the streams that can be read and subscribed to
#[utoipa::path(get, path = "/api/v1/streams", responses((status = 200, body = io_schemas::StreamList)))]
pub(super) async fn catalog(
    State(streams): State<Arc<Streams>>,
    caller: Caller,
) -> Result<Response, Problem> {
    respond(move || {
        let visible = streams.list().into_iter().filter(|stream| caller.may_use(&stream.to_string()));
        let described = visible.map(|stream| {
            let (name, fields) = (stream.to_string(), streams.fields(&stream));
            encoded(&json!({"name": name, "kind": stream.kind(), "path": stream.path(), "fields": fields}))
        });
        Ok(Json(BTreeMap::from([("streams", described.collect::<Vec<_>>())])))
    })
    .await
}

/// Read a service's accepted readings, in the order of their arrival
#[utoipa::path(
    get,
    path = "/api/v1/services/{id}/readings",
    params(Paging, ("Last-Event-ID" = Option<String>, Header)),
    responses((status = 200, content((page_schemas::ReadingPage = "application/json"), (String = "text/event-stream"), (String = "text/csv")))),
)]
pub(super) async fn readings(
    State(driver): State<Arc<Driver>>,
    State(feeds): State<Feeds>,
    caller: Caller,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    // A token names a service by its full id, but a call may use its local name.
    let whole = blocking(move || {
        let core = driver.core();
        let catalog = core.node().catalog();
        Ok(catalog.find(&id).map_or_else(|| id.into(), |found| catalog.entry(found).id.clone()))
    });
    let stream = Stream::Readings(whole.await?);
    reply(feeds, caller, stream, paging, &headers).await
}

/// Read a request's matches, oldest first
#[utoipa::path(
    get,
    path = "/api/v1/requests/{name}/matches",
    params(Paging, ("Last-Event-ID" = Option<String>, Header)),
    responses((status = 200, content((page_schemas::MatchPage = "application/json"), (String = "text/event-stream"), (String = "text/csv")))),
)]
pub(super) async fn matches(
    State(feeds): State<Feeds>,
    caller: Caller,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    reply(feeds, caller, Stream::Matches(name.into()), paging, &headers).await
}

/// Read the transitions of a request's alarms, oldest first. The name `*` gives those of all requests
#[utoipa::path(
    get,
    path = "/api/v1/requests/{name}/alarms",
    params(Paging, ("Last-Event-ID" = Option<String>, Header)),
    responses((status = 200, content((page_schemas::AlarmPage = "application/json"), (String = "text/event-stream"), (String = "text/csv")))),
)]
pub(super) async fn alarms(
    State(feeds): State<Feeds>,
    caller: Caller,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    reply(feeds, caller, Stream::of_alarms(&name), paging, &headers).await
}

/// Read the transitions of the alarms about sensors, requests and connections that have failed, oldest first
#[utoipa::path(
    get,
    path = "/api/v1/health",
    params(Paging, ("Last-Event-ID" = Option<String>, Header)),
    responses((status = 200, content((page_schemas::AlarmPage = "application/json"), (String = "text/event-stream"), (String = "text/csv")))),
)]
pub(super) async fn health_alarms(
    State(feeds): State<Feeds>,
    caller: Caller,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    reply(feeds, caller, Stream::Health, paging, &headers).await
}

/// Read plan changes, state changes and notices, oldest first
#[utoipa::path(
    get,
    path = "/api/v1/notices",
    params(Paging, ("Last-Event-ID" = Option<String>, Header)),
    responses((status = 200, content((page_schemas::NoticePage = "application/json"), (String = "text/event-stream"), (String = "text/csv")))),
)]
pub(super) async fn notices(
    State(feeds): State<Feeds>,
    caller: Caller,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    reply(feeds, caller, Stream::Notices, paging, &headers).await
}

pub(super) fn cursor(text: &str) -> Result<u64, BadInput> {
    match text {
        "" => Ok(0),
        "now" => Ok(u64::MAX),
        _ => text.parse().map_err(|_| {
            BadInput::new(
                format!("\"{text}\" is not a cursor"),
                "pass the `next` of an earlier reply, or `now`",
            )
        }),
    }
}

/// The error for an unknown stream. It is the same for one that the caller may not know of.
fn unknown(stream: &Stream) -> Problem {
    match stream {
        Stream::Readings(id) => Problem::not_found("service", id),
        Stream::Matches(name) | Stream::Alarms(name) => Problem::not_found("request", name),
        Stream::AllAlarms | Stream::Health | Stream::Notices => Problem::beyond_token(&stream.to_string()),
    }
}

impl Reader {
    async fn page(self: &Arc<Self>, feeds: &Feeds, after: u64, limit: usize) -> Result<Page, Problem> {
        let (reader, streams) = (self.clone(), feeds.streams.clone());
        blocking(move || {
            let page = match &reader.period {
                Some(period) => streams.read_period(&reader.stream, period, after, limit).transpose(),
                None => Ok(streams.read(&reader.stream, after, limit)),
            };
            let page = page.map_err(Problem::unreadable)?;
            let mut page = page.ok_or_else(|| unknown(&reader.stream))?;
            page.entries.retain_mut(|(cursor, entry)| {
                reader.view(*cursor, entry).map(|seen| *entry = seen).is_some()
            });
            Ok(page)
        })
        .await
    }

    async fn latest(self: &Arc<Self>, feeds: &Feeds, after: u64, count: usize) -> Result<Page, Problem> {
        let (reader, streams) = (self.clone(), feeds.streams.clone());
        blocking(move || {
            let page =
                streams.read_latest(&reader.stream, after, count, |cursor, entry| reader.view(cursor, entry));
            page.ok_or_else(|| unknown(&reader.stream))
        })
        .await
    }

    /// Returns all entries of the period, up to `limit`: as a download, downsampled to `points`, or both. Blocks.
    fn whole(&self, streams: &Streams, after: u64, paging: &Paging) -> Option<io::Result<Response>> {
        let fields = streams.fields(&self.stream);
        let labels =
            fields.iter().filter_map(|field| field.strip_prefix("values.")).filter(|label| *label != "*");
        let kind = if self.stream.has_alarms() { "transitions" } else { self.stream.kind() };
        let mut download =
            match Download::begin(paging.format.unwrap_or_default().parts().1, kind, &Vec::from_iter(labels))
            {
                Ok(download) => download,
                Err(error) => return Some(Err(error)),
            };
        let units = super::download::UnitLabels::new(streams.units(&self.stream));
        let (mut chart, mut left, mut written) =
            (paging.points.map(Downsampler::new), paging.limit.unwrap_or(usize::MAX), Ok(()));
        let next = streams.visit(
            &self.stream,
            self.period.as_ref().unwrap_or(&ALL_TIME),
            after,
            |cursor, entry| {
                match (self.seen(cursor, entry).filter(|_| left > 0), &mut chart, &mut download) {
                    (Some(entry), Some(chart), _) => chart.add(cursor, &entry),
                    (Some(entry), None, Some(download)) => {
                        (written, left) = (download.add(&units.add_to(&entry)), left - 1)
                    }
                    _ => {}
                }
                written.is_ok() && left > 0
            },
        )?;
        let (entries, total) = chart.map(Downsampler::finish).unwrap_or_default();
        Some(written.and(next).and_then(|next| match download {
            None => Ok(self.body(&Page { entries, next, missed: 0 }, &format!(",\"total\":{total}"))),
            Some(mut download) => {
                entries.iter().try_for_each(|(_, entry)| download.add(&units.add_to(entry)))?;
                download.finish(&self.stream.to_string())
            }
        }))
    }

    /// Builds the JSON reply for a page. `more` is JSON text with further fields.
    fn body(&self, Page { entries, next, missed }: &Page, more: &str) -> Response {
        let (field, entries) =
            (self.stream.kind(), Vec::from_iter(entries.iter().map(|(_, entry)| &**entry)).join(","));
        let body = format!("{{\"{field}\":[{entries}],\"next\":\"{next}\",\"missed\":{missed}{more}}}\n");
        ([(CONTENT_TYPE, "application/json")], body).into_response()
    }

    fn view(&self, cursor: u64, entry: &Arc<str>) -> Option<Arc<str>> {
        Some(match self.seen(cursor, entry)? {
            Cow::Owned(changed) => changed.into(),
            Cow::Borrowed(_) => entry.clone(),
        })
    }

    /// An entry as this reader sees it. The filter applies after redaction, so it cannot test hidden data.
    fn seen<'a>(&self, cursor: u64, entry: &'a str) -> Option<Cow<'a, str>> {
        // Most entries are ruled out without being parsed.
        let is_of = |key: &String| {
            entry.contains(&Value::from(&**key).to_string())
                && serde_json::from_str::<Value>(entry).is_ok_and(|entry| entry["key"] == **key)
        };
        if !self.key.as_ref().is_none_or(is_of) {
            return None;
        }
        self.encoder.view(cursor, self.caller.screen(self.stream.kind(), entry)?)
    }
}

async fn reply(
    feeds: Feeds,
    caller: Caller,
    stream: Stream,
    paging: Paging,
    headers: &HeaderMap,
) -> Result<Response, Problem> {
    if !caller.may_use(&stream.to_string()) {
        return Err(unknown(&stream));
    }
    let resumed = header(headers, HeaderName::from_static("last-event-id"));
    let after =
        cursor(if resumed.is_empty() { paging.after.as_deref().unwrap_or_default() } else { resumed })?;
    let (envelope, list) = paging.format.unwrap_or_default().parts();
    let encoder = EntryEncoder::new(stream.clone(), paging.filter.as_deref(), envelope)?;
    let (is_live, is_readings) =
        (header(headers, ACCEPT).contains("text/event-stream"), matches!(stream, Stream::Readings(_)));
    paging.check(&stream, is_live)?;
    let period = times::period(paging.from.as_deref(), paging.to.as_deref(), wall_clock())?;
    let reader = Arc::new(Reader { caller, stream, encoder, key: paging.key.clone(), period });
    if paging.filter.is_some() {
        let (reader, streams) = (reader.clone(), feeds.streams.clone());
        blocking(move || {
            streams.latest(&reader.stream).ok_or_else(|| unknown(&reader.stream))?;
            Ok(reader.encoder.check(&streams.fields(&reader.stream))?)
        })
        .await?;
    }
    if paging.points.is_some() || list != ListFormat::Json {
        let whole =
            move || reader.whole(&feeds.streams, after, &paging).ok_or_else(|| unknown(&reader.stream));
        return blocking(whole).await?.map_err(Problem::unreadable);
    }
    // A feed that is resumed has had its latest entries, and must now skip none.
    let last = paging.last.filter(|_| !is_live || resumed.is_empty());
    let first = match last {
        // The latest readings come from memory, where they have no cursors.
        Some(_) if is_readings && (is_live || after != 0) => Err(BadInput::new(
            "for readings, `last` gives one page, and takes no cursor",
            "leave out the cursor, then continue from the reply's `next` without `last`",
        ))?,
        Some(count) => reader.latest(&feeds, after, count.min(MOST_LATEST)).await?,
        None => reader.page(&feeds, after, paging.limit.unwrap_or(USUAL_PAGE).min(LARGEST_PAGE)).await?,
    };
    if is_live {
        let (sender, receiver) = mpsc::channel(USUAL_PAGE);
        let start = match first.entries.first() {
            Some((cursor, _)) if last.is_some() => cursor - 1,
            None if first.missed == 0 => first.next,
            _ => after,
        };
        tokio::spawn(follow(feeds, reader, start, first, sender));
        return Ok(Sse::new(ReceiverStream::new(receiver)).keep_alive(KeepAlive::default()).into_response());
    }
    Ok(reader.body(&first, ""))
}

/// Each subscriber reads the feed at its own pace, so a slow one delays nobody else.
/// `start` is the cursor from which `current` goes on.
async fn follow(
    feeds: Feeds,
    reader: Arc<Reader>,
    start: u64,
    mut current: Page,
    sender: mpsc::Sender<Result<Event, Infallible>>,
) {
    let (mut news, mut stopped) = (feeds.streams.watch(), feeds.stopped.clone());
    let sending = async {
        // An id with no data is no event, but a client that reconnects before the first event resumes from it.
        sender.send(Ok(Event::default().comment("open").id(start.to_string()))).await.ok()?;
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
            let after = current.next;
            // Every commit wakes every feed, and most have nothing for this one.
            while feeds.streams.surely_ends_at(&reader.stream, after) {
                news.changed().await.ok()?;
            }
            current = reader.page(&feeds, after, USUAL_PAGE).await.ok()?;
            if current.next == after {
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
