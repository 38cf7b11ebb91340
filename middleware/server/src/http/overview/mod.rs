//! The state of everything at a glance, with what needs attention first.

mod concern;
mod detection;
mod installation;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Query, State};
use eventloom_model::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Api, Problem, blocking, times};
use crate::Stream;
use crate::caller::Caller;
use crate::pulse::Sample;
use crate::wire::{StateCounts, StatusCounts, Time};
use concern::{Concern, ConcernKind, MOST_OF_A_KIND};

pub(crate) use detection::{AlarmCounts, alarms_by_request};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Since {
    /// The time of the last sample that the caller has.
    since: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Overview {
    time: Time,
    /// The number of requests in each state. A request has the state of its worst instance.
    requests: StateCounts,
    services: StatusCounts,
    alarms: AlarmCounts,
    /// In the order of their kinds, and at most 20 of each.
    attention: Vec<Concern>,
    /// By kind, how many more there are than `attention` has.
    omitted: BTreeMap<ConcernKind, usize>,
    /// The areas that the token cannot fully see, where problems may thus be missing: `alarms`, `requests`, `services`
    /// or `installation`.
    hidden: Vec<&'static str>,
    /// The last ten minutes. Empty for a limited token.
    history: Vec<Sample>,
}

/// Count the requests, services and alarms by state, and list what needs attention
#[utoipa::path(get, path = "/api/v1/overview", params(Since), responses((status = 200, body = Overview)))]
pub(super) async fn show(
    State(api): State<Api>,
    caller: Caller,
    Query(Since { since }): Query<Since>,
) -> Result<Json<Overview>, Problem> {
    blocking(move || {
        let (parts, driver) = (&api.0.parts, &api.0.parts.driver);
        let (now, mut attention) = (driver.clock().now(), Vec::new());
        let since = since.map_or(Ok(Timestamp::MIN), |since| times::time("since", &since, now))?;
        let requests = detection::survey_requests(driver, &caller, &mut attention);
        let (services, mut omitted) = detection::survey_services(driver, &caller, &mut attention);
        let alarms = detection::survey_alarms(driver, &caller, &mut attention);
        installation::survey(parts, &api.0.duties.outbox, &caller, &mut attention);
        attention.sort_by_key(|concern| (concern.kind, concern.rank(), Reverse(concern.count)));
        let mut shown: BTreeMap<ConcernKind, usize> = BTreeMap::new();
        attention.retain(|concern| {
            *shown.entry(concern.kind).and_modify(|count| *count += 1).or_insert(1) <= MOST_OF_A_KIND
        });
        omitted.extend(
            shown
                .into_iter()
                .filter(|(_, count)| *count > MOST_OF_A_KIND)
                .map(|(kind, count)| (kind, count - MOST_OF_A_KIND)),
        );
        let streams = [
            ("alarms", Stream::AllAlarms.to_string()),
            ("requests", "requests/*".into()),
            ("services", "services/*".into()),
        ];
        let hidden = streams.into_iter().filter(|(_, stream)| !caller.may_use(stream)).map(|(name, _)| name);
        let hidden = hidden.chain(caller.is_limited().then_some("installation")).collect();
        let history = if caller.is_limited() { Vec::new() } else { driver.pulse().samples(since, now) };
        Ok(Json(Overview {
            time: now.into(),
            requests,
            services,
            alarms,
            attention,
            omitted,
            hidden,
            history,
        }))
    })
    .await
}
