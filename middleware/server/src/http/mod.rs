//! The routes.

mod about;
mod access;
mod alarms;
mod brokers;
mod cluster;
mod dashboard;
mod demo;
mod directory;
mod download;
mod escalations;
mod feeds;
mod gateway;
mod guard;
mod hierarchy;
mod history;
mod influx;
mod ingest;
mod inputs;
mod keys;
mod limits;
mod live_figures;
mod load;
mod mime;
mod openapi;
mod overview;
mod peers;
mod preconditions;
mod problem;
mod report;
mod requests;
mod schema;
mod services;
mod set_aside;
mod silences;
mod site;
mod small_calls;
mod sparql;
mod status;
mod storage;
mod store;
mod subscriptions;
mod times;
mod trials;
mod turns;
mod vocabulary;
mod words;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, FromRef};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Router, middleware};
use eventloom_semantic::Registry;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::watch;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Config;
use crate::brokers::Brokers;
use crate::cluster::Gateway;
use crate::control::Control;
use crate::delivery::{Outbox, OutputSwitch};
use crate::demo::Demo;
use crate::health::Health;
use crate::ingest::Ingest;
use crate::inputs::Inputs;
use crate::load::LoadHistory;
use crate::parts::{Duties, Parts};
use crate::peers::Peers;
use crate::site::Site;
use crate::trial::Trials;
use crate::views::Streams;
use crate::worker::Driver;
use problem::Problem;

pub use dashboard::Dashboard;
pub(crate) use gateway::{changing_routes, worker_routes};
pub use openapi::whole as openapi;
pub(crate) use overview::AlarmCounts;

/// The state of the routes. A handler is given only the parts that it names.
/// Each layer of each call clones it.
#[derive(Clone)]
pub(crate) struct Api(Arc<Shared>);

struct Shared {
    parts: Parts,
    config: Arc<Config>,
    duties: Duties,
    writing: preconditions::Writing,
    turns: turns::Turns,
    quotas: Arc<limits::Quotas>,
    small_calls: Option<Arc<small_calls::SmallCalls>>,
    stopped: watch::Receiver<bool>,
    dashboard: Arc<Dashboard>,
    demo: Option<Arc<Demo>>,
}

macro_rules! extractable {
    ($($($field:ident).+: $part:ty,)*) => {$(
        impl FromRef<Api> for $part {
            fn from_ref(api: &Api) -> Self {
                api.0$(.$field)+.clone()
            }
        }
    )*};
}

extractable! {
    parts.driver: Arc<Driver>,
    parts.gateway: Option<Arc<Gateway>>,
    parts.registry: Arc<Registry>,
    parts.ingest: Arc<Ingest>,
    parts.inputs: Arc<Inputs>,
    parts.control: Arc<Control>,
    parts.streams: Arc<Streams>,
    parts.switch: Arc<OutputSwitch>,
    parts.trials: Arc<Trials>,
    parts.peers: Arc<Peers>,
    parts.load: Arc<LoadHistory>,
    parts.brokers: Arc<Brokers>,
    config: Arc<Config>,
    duties.outbox: Arc<Outbox>,
    duties.health: Arc<Health>,
    duties.site: Arc<Site>,
    writing: preconditions::Writing,
    turns: turns::Turns,
    quotas: Arc<limits::Quotas>,
    small_calls: Option<Arc<small_calls::SmallCalls>>,
    stopped: watch::Receiver<bool>,
    dashboard: Arc<Dashboard>,
    demo: Option<Arc<Demo>>,
}

/// Every route is registered here, so that it is in the OpenAPI document, which also decides
/// the keys that it takes. Its role is in `access.rs`.
fn documented(is_demo: bool) -> OpenApiRouter<Api> {
    let own = OpenApiRouter::new();
    (if is_demo { own.routes(routes!(demo::show, demo::act)) } else { own })
        .routes(routes!(about::index))
        .routes(routes!(dashboard::asset))
        .routes(routes!(overview::show))
        .routes(routes!(directory::list))
        .routes(routes!(hierarchy::show))
        .routes(routes!(vocabulary::list))
        .routes(routes!(trials::run))
        .routes(routes!(history::show))
        .routes(routes!(about::health))
        .routes(routes!(about::prometheus))
        .routes(routes!(openapi::document))
        .routes(routes!(sparql::by_get, sparql::by_post))
        .routes(routes!(store::read, store::write, store::remove))
        .routes(routes!(store::read_here, store::write_here, store::remove_here))
        .routes(routes!(services::list, services::register))
        .routes(routes!(services::show, services::replace, services::remove))
        .routes(routes!(services::set_mode))
        .routes(routes!(requests::list, requests::submit))
        .routes(routes!(requests::show, requests::replace, requests::remove))
        .routes(routes!(feeds::matches))
        .routes(routes!(feeds::notices))
        .routes(routes!(feeds::readings))
        .routes(routes!(feeds::alarms))
        .routes(routes!(feeds::catalog))
        .routes(routes!(alarms::list))
        .routes(routes!(alarms::acknowledge))
        .routes(routes!(alarms::acknowledge_several))
        .routes(routes!(feeds::health_alarms))
        .routes(routes!(silences::list, silences::start))
        .routes(routes!(silences::end))
        .routes(routes!(report::show))
        .routes(routes!(site::show, site::apply))
        .routes(routes!(brokers::list))
        .routes(routes!(brokers::show, brokers::put, brokers::remove))
        .routes(routes!(brokers::test))
        .routes(routes!(subscriptions::list))
        .routes(routes!(subscriptions::show, subscriptions::put, subscriptions::remove))
        .routes(routes!(subscriptions::test))
        .routes(routes!(subscriptions::refused, subscriptions::discard))
        .routes(routes!(subscriptions::resend))
        .routes(routes!(ingest::events))
        .routes(routes!(influx::write))
        .routes(routes!(ingest::preview))
        .routes(routes!(inputs::import))
        .routes(routes!(inputs::mappings))
        .routes(routes!(inputs::mapping, inputs::put_mapping, inputs::delete_mapping))
        .routes(routes!(inputs::sources))
        .routes(routes!(inputs::source, inputs::put_source, inputs::delete_source))
        .routes(routes!(set_aside::list, set_aside::discard))
        .routes(routes!(set_aside::message))
        .routes(routes!(set_aside::retry))
        .routes(routes!(ingest::updates))
        .routes(routes!(peers::list))
        .routes(routes!(peers::show, peers::put, peers::remove))
        .routes(routes!(peers::offers))
        .routes(routes!(cluster::show))
        .routes(routes!(load::show))
        .routes(routes!(escalations::list, escalations::start))
        .routes(routes!(escalations::show, escalations::replace, escalations::stop))
        .routes(routes!(escalations::pause))
        .routes(routes!(escalations::resume))
        .routes(routes!(peers::guests))
        .routes(routes!(storage::backup))
        .routes(routes!(storage::outputs, storage::switch_outputs))
}

impl Api {
    pub(crate) fn new(
        parts: Parts,
        config: Arc<Config>,
        duties: Duties,
        stopped: watch::Receiver<bool>,
        dashboard: Arc<Dashboard>,
        demo: Option<Demo>,
    ) -> Self {
        let (turns, quotas) = (
            turns::Turns::new(&config, parts.registry.clone()),
            Arc::new(limits::Quotas::new(&config.limits)),
        );
        // A gateway waits for its broker in every call.
        let started = parts.gateway.is_none().then(small_calls::SmallCalls::start).transpose();
        let warn = |error: &std::io::Error| {
            tracing::warn!("small posts will be slower, as their thread cannot start: {error}")
        };
        let small_calls = started.inspect_err(warn).ok().flatten().map(Arc::new);
        Self(Arc::new(Shared {
            small_calls,
            parts,
            config,
            duties,
            writing: Default::default(),
            turns,
            quotas,
            stopped,
            dashboard,
            demo: demo.map(Arc::new),
        }))
    }

    fn handlers(&self) -> Router<Self> {
        Router::from(documented(self.0.demo.is_some()))
            .layer(middleware::from_fn_with_state(self.clone(), preconditions::check))
            .layer(middleware::from_fn(keys::refuse_unknown))
            .layer(DefaultBodyLimit::disable())
            .layer(middleware::map_response(problem::for_every_error))
    }

    pub(crate) fn routes(self) -> Router {
        // A call passes the layers from the last to the first.
        self.handlers()
            .layer(middleware::from_fn_with_state(self.clone(), gateway::direct))
            .layer(middleware::from_fn_with_state(self.clone(), limits::enforce))
            .layer(middleware::from_fn_with_state(self.0.config.clone(), guard::admit))
            .layer(middleware::from_fn(limits::close_if_unread))
            .layer(middleware::from_fn(about::observe))
            .with_state(self)
    }

    /// The routes for calls that another gateway has admitted and relayed.
    pub(crate) fn relayed_routes(self) -> Router {
        self.handlers().with_state(self)
    }
}

/// Runs work that blocks off the threads that serve connections.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(Problem::internal()))
}

/// Like [`blocking`], and also encodes the reply there, since it may be long.
async fn respond<T: IntoResponse>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<Response, Problem> {
    blocking(|| work().map(IntoResponse::into_response)).await
}

/// Encodes an item of a long list at once. As a tree it takes many times the memory, and freeing a million trees
/// stalls the other threads that use the same part of the allocator.
fn encoded(item: &Value) -> Box<RawValue> {
    serde_json::value::to_raw_value(item).expect("a value is JSON")
}

fn stored(is_new: bool) -> StatusCode {
    if is_new { StatusCode::CREATED } else { StatusCode::OK }
}

fn deleted(existed: bool, what: &str, name: &str) -> Result<StatusCode, Problem> {
    if existed { Ok(StatusCode::NO_CONTENT) } else { Err(Problem::not_found(what, name)) }
}

/// A header's value, or an empty string if it is missing.
fn header(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
