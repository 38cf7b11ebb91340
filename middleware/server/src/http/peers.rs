//! The other servers that we call, and the routes by which they call us.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use eventloom_model::BadInput;
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use utoipa::ToSchema;

use super::{Problem, blocking, deleted, stored};
use crate::Config;
use crate::caller::Caller;
use crate::definitions::document;
use crate::peers::{Answers, Consignment, Definition, Export, Following, Frame, Peers, Shown};

#[derive(Serialize, ToSchema)]
pub(super) struct PeerList {
    peers: Vec<Shown>,
}

/// Runs a change to completion, even if its caller disconnects.
async fn to_the_end<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T, Problem> {
    tokio::spawn(work).await.map_err(|_| Problem::internal())
}

fn from_a_server<T: DeserializeOwned>(body: &[u8]) -> Result<T, BadInput> {
    serde_json::from_slice(body).map_err(|error| {
        BadInput::new(
            format!("this is not a valid message from a peer: {error}"),
            "run the same version on both servers",
        )
    })
}

/// List the peers and their status
#[utoipa::path(get, path = "/api/v1/peers", responses((status = 200, body = PeerList)))]
pub(super) async fn list(State(peers): State<Arc<Peers>>) -> Json<PeerList> {
    Json(PeerList { peers: peers.all().iter().map(|peer| peer.shown()).collect() })
}

/// Show a peer, with its status under `live`
#[utoipa::path(get, path = "/api/v1/peers/{name}", params(("name" = String, Path)), responses((status = 200, body = Shown)))]
pub(super) async fn show(
    State(peers): State<Arc<Peers>>,
    Path(name): Path<String>,
) -> Result<Json<Shown>, Problem> {
    let peer = peers.get(&name).ok_or_else(|| Problem::not_found("peer", &name))?;
    Ok(Json(peer.shown()))
}

/// Store a peer. The reply comes once its offers are imported, or the first attempt has failed
#[utoipa::path(put, path = "/api/v1/peers/{name}", params(("name" = String, Path)), request_body = Definition, responses((status = 200, body = Shown), (status = 201, body = Shown)))]
pub(super) async fn put(
    State(peers): State<Arc<Peers>>,
    State(config): State<Arc<Config>>,
    Path(name): Path<String>,
    body: Bytes,
) -> Result<(StatusCode, Json<Shown>), Problem> {
    let definition = Definition::from_json(document(&body)?)?;
    let (peer, is_new) = to_the_end(async move { peers.put(&name, definition, &config).await }).await??;
    peer.first_contact().await;
    Ok((stored(is_new), Json(peer.shown())))
}

/// Delete a peer and the services that were imported from it
#[utoipa::path(delete, path = "/api/v1/peers/{name}", params(("name" = String, Path)), responses((status = 204)))]
pub(super) async fn remove(
    State(peers): State<Arc<Peers>>,
    State(config): State<Arc<Config>>,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    to_the_end(async move { deleted(peers.delete(&name, &config).await?, "peer", &name) }).await?
}

/// For a server that imports: follow the running requests, with their matches, quality and progress
#[utoipa::path(post, path = "/api/v1/offers", request_body = Following, responses((status = 200, content((Frame = "text/event-stream")))))]
pub(super) async fn offers(
    State(peers): State<Arc<Peers>>,
    State(mut stopped): State<watch::Receiver<bool>>,
    caller: Caller,
    body: Bytes,
) -> Result<Response, Problem> {
    let following: Following = from_a_server(&body)?;
    following.check()?;
    let (sender, receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        tokio::select! {
            _ = Export::new(caller, following).run(&peers, &sender) => {}
            () = sender.closed() => {}
            _ = stopped.wait_for(|stopped| *stopped) => {}
        }
    });
    // No keep-alive, so that a server whose node has stopped goes silent.
    let events = ReceiverStream::new(receiver).map(|frame| Ok::<_, Infallible>(Event::default().data(frame)));
    Ok(Sse::new(events).into_response())
}

/// For a server that forwards: run its instances on these readings, and return their matches
#[utoipa::path(post, path = "/api/v1/guests", request_body = Consignment, responses((status = 200, body = Answers)))]
pub(super) async fn guests(
    State(peers): State<Arc<Peers>>,
    State(config): State<Arc<Config>>,
    caller: Caller,
    body: Bytes,
) -> Result<Json<Answers>, Problem> {
    let most = config.limits.guests as usize;
    blocking(move || Ok(Json(peers.guests().serve(&caller, from_a_server(&body)?, most)?))).await
}
