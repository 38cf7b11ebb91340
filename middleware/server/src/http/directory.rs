//! A short row for each service, to search and to put on a map.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::response::Response;
use eventloom_model::{
    BadInput, Metric, Name, Offer, Origin, Service, ServiceId, Timestamp, Vocabulary, local_name,
};
use eventloom_planner::Mode;
use eventloom_runtime::Node;
use eventloom_semantic::Registry;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::words::Words;
use super::{Problem, respond, services};
use crate::caller::Caller;
use crate::wire::{ServiceStatus, StatusCounts, Time, schemas};
use crate::worker::Driver;

const USUAL_PAGE: usize = 100;
const LARGEST_PAGE: usize = 20_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// Words, each of which is part of the id, a feature, a class, a property or the pattern.
    q: Option<String>,
    /// One or more statuses, separated by commas.
    status: Option<String>,
    /// Whether a running plan has it as a member.
    used: Option<bool>,
    #[param(inline)]
    sort: Option<Order>,
    offset: Option<usize>,
    /// The most services to list: by default 100, and at most 20,000.
    limit: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Order {
    Id,
    /// The worst first.
    Status,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Directory {
    /// How many are selected.
    total: usize,
    /// How many services each value of `status` would select.
    counts: StatusCounts,
    services: Vec<DirectoryRow>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum ServiceKind {
    Sensor,
    Complex,
    /// A running request, which others can reuse.
    Request,
}

#[derive(Serialize, ToSchema)]
struct DirectoryRow {
    #[schema(value_type = String)]
    id: Name,
    kind: ServiceKind,
    /// The first feature that the service observes.
    #[schema(required, value_type = Option<String>)]
    feature: Option<Name>,
    properties: Vec<String>,
    status: ServiceStatus,
    #[schema(value_type = schemas::ServiceMode)]
    mode: &'static str,
    /// Null if it is not known.
    #[schema(required)]
    accuracy: Option<f64>,
    #[schema(required)]
    last_reading: Option<Time>,
    /// The instances that have it as a member.
    users: usize,
    /// Latitude and longitude of a point, or of both ends of a segment.
    #[schema(required, value_type = Option<Vec<Vec<f64>>>)]
    location: Option<Vec<[f64; 2]>>,
}

/// The data that is copied while the node is locked.
struct Glance {
    service: Arc<Service>,
    status: ServiceStatus,
    mode: Mode,
    accuracy: Option<f64>,
    last_reading: Option<Timestamp>,
    users: usize,
}

impl ServiceKind {
    pub fn of(service: Option<&Service>) -> Self {
        match service.map(|service| &service.offer) {
            Some(Offer::Readings(_)) => Self::Sensor,
            Some(Offer::Matches(_)) => Self::Complex,
            None => Self::Request,
        }
    }
}

/// Search the services, with a short row for each
#[utoipa::path(get, path = "/api/v1/directory", params(Selection), responses((status = 200, body = Directory)))]
pub(super) async fn list(
    State(driver): State<Arc<Driver>>,
    State(registry): State<Arc<Registry>>,
    caller: Caller,
    Query(wanted): Query<Selection>,
) -> Result<Response, Problem> {
    let (words, statuses) = (Words::new(wanted.q.as_deref())?, statuses(wanted.status.as_deref())?);
    respond(move || {
        let (descriptions, mut found) = (registry.descriptions(), glances(&driver, &caller));
        let (vocabulary, mut counts) = (&descriptions.vocabulary, StatusCounts::default());
        found.retain(|one| {
            wanted.used.is_none_or(|used| used == (one.users > 0))
                && (words.is_empty() || words.are_in(&searched(&one.service, vocabulary)))
        });
        found.iter().for_each(|one| counts.count(one.status));
        found.retain(|one| statuses.is_empty() || statuses.contains(&one.status));
        let rank = |one: &Glance| (wanted.sort == Some(Order::Status)).then_some(one.status);
        found.sort_by(|a, b| (rank(a), &a.service.id).cmp(&(rank(b), &b.service.id)));
        let page = found
            .iter()
            .skip(wanted.offset.unwrap_or(0))
            .take(wanted.limit.unwrap_or(USUAL_PAGE).min(LARGEST_PAGE));
        Ok(Json(Directory {
            total: found.len(),
            counts,
            services: page.map(|one| row(one, vocabulary)).collect(),
        }))
    })
    .await
}

fn statuses(list: Option<&str>) -> Result<Vec<ServiceStatus>, BadInput> {
    let status = |name| {
        ServiceStatus::parse(name).ok_or_else(|| {
            BadInput::new(
                format!("\"{name}\" is not a status"),
                "write up, recovering, faulty, down or maintenance",
            )
        })
    };
    list.unwrap_or_default().split(',').filter(|name| !name.is_empty()).map(status).collect()
}

pub(super) fn accuracy(node: &Node, id: ServiceId) -> Option<f64> {
    let figure = node.catalog().entry(id).figures[Metric::Accuracy];
    (figure.origin != Origin::Assumed).then_some(figure.value)
}

fn glances(driver: &Driver, caller: &Caller) -> Vec<Glance> {
    let mut glances = Vec::new();
    driver.scan_services(|node, id, service| {
        if caller.may_use_service(&service.id) {
            glances.push(Glance {
                service: service.clone(),
                status: ServiceStatus::of(node, id),
                mode: node.catalog().mode(id),
                accuracy: accuracy(node, id),
                last_reading: node.status().last_reading(id),
                users: node.status().users(id).filter(|request| caller.may_use_request(request)).count(),
            });
        }
    });
    glances
}

fn searched(service: &Service, vocabulary: &Vocabulary) -> String {
    let mut names = vec![&*service.id];
    for observed in service.observed() {
        let classes = vocabulary.features.get(&observed.feature).into_iter().flat_map(|facts| &facts.classes);
        names.extend([&observed.property, &observed.feature].into_iter().chain(classes).map(|name| &**name));
    }
    match &service.offer {
        Offer::Readings(_) => names.join(" "),
        Offer::Matches(pattern) => format!("{} {pattern}", service.id),
    }
}

fn row(glance: &Glance, vocabulary: &Vocabulary) -> DirectoryRow {
    let observed = glance.service.observed();
    let mut properties: Vec<_> = observed.iter().map(|one| local_name(&one.property).to_owned()).collect();
    properties.dedup();
    let place = observed.iter().find_map(|one| vocabulary.features.get(&one.feature)?.place);
    let ends = place.map(|place| [place.start].into_iter().chain(place.end));
    DirectoryRow {
        id: glance.service.id.clone(),
        kind: ServiceKind::of(Some(&glance.service)),
        feature: observed.first().map(|one| one.feature.clone()),
        properties,
        status: glance.status,
        mode: services::mode_name(glance.mode),
        accuracy: glance.accuracy,
        last_reading: glance.last_reading.map(Time::from),
        users: glance.users,
        location: ends.map(|ends| ends.map(|point| [point.latitude.0, point.longitude.0]).collect()),
    }
}
