//! What needs attention among the requests, the services and the alarms.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use eventloom_model::Name;
use eventloom_runtime::{Alarm, State as RequestState};
use serde::Serialize;
use utoipa::ToSchema;

use super::concern::{Concern, ConcernKind, MOST_OF_A_KIND};
use crate::caller::Caller;
use crate::http::alarms::may_see;
use crate::http::services::awaited_by;
use crate::wire::{ServiceStatus, StateCounts, StatusCounts};
use crate::worker::Driver;

/// Of the active alarms.
#[derive(Clone, Copy, Default, Serialize, ToSchema)]
pub(crate) struct AlarmCounts {
    raised: usize,
    acknowledged: usize,
}

impl AlarmCounts {
    fn count(&mut self, alarm: &Alarm) {
        *(if alarm.acknowledged.is_some() { &mut self.acknowledged } else { &mut self.raised }) += 1;
    }
}

pub(crate) fn alarms_by_request(driver: &Driver) -> BTreeMap<Name, AlarmCounts> {
    let mut counts = BTreeMap::<_, AlarmCounts>::new();
    for alarm in driver.core().node().alarms().filter(|alarm| alarm.cleared.is_none()) {
        counts.entry(alarm.request.clone()).or_default().count(alarm);
    }
    counts
}

pub(super) fn survey_requests(driver: &Driver, caller: &Caller, attention: &mut Vec<Concern>) -> StateCounts {
    let mut counts = StateCounts::default();
    for name in
        driver.requests().iter().map(|request| &request.name).filter(|name| caller.may_use_request(name))
    {
        let states = driver.states(name);
        let (worst, state, mut detail) = crate::http::status::worst(driver, name, &states);
        *counts.at(state) += 1;
        let kind = match state {
            RequestState::Ok => continue,
            RequestState::Degraded => ConcernKind::Degraded,
            RequestState::Blind => ConcernKind::Blind,
        };
        caller.redact_dead(&mut detail);
        let (count, since) =
            (*StateCounts::of(&states).at(state), driver.core().node().status().state_since(name, &worst));
        attention.push(Concern { key: worst, ..Concern::new(kind, name, count, &detail, since) });
    }
    counts
}

/// Adds the concerns about services, and returns how many of each kind were omitted.
pub(super) fn survey_services(
    driver: &Driver,
    caller: &Caller,
    attention: &mut Vec<Concern>,
) -> (StatusCounts, BTreeMap<ConcernKind, usize>) {
    let (mut counts, mut failed, mut omitted) = (StatusCounts::default(), Vec::new(), BTreeMap::new());
    driver.scan_services(|node, id, service| {
        if !caller.may_use_service(&service.id) {
            return;
        }
        let status = ServiceStatus::of(node, id);
        counts.count(status);
        if status <= ServiceStatus::Faulty {
            let users = node.status().users(id).filter(|request| caller.may_use_request(request)).count();
            let awaited_by = awaited_by(node, caller, id);
            failed.push((
                status,
                awaited_by.is_empty(),
                Reverse(users),
                Reverse(node.status().last_reading(id)),
                service.id.clone(),
                awaited_by,
            ));
        }
    });
    failed.sort_unstable();
    for of_a_status in failed.chunk_by(|a, b| a.0 == b.0) {
        let kind =
            if of_a_status[0].0 == ServiceStatus::Faulty { ConcernKind::Faulty } else { ConcernKind::Down };
        omitted
            .extend((of_a_status.len() > MOST_OF_A_KIND).then(|| (kind, of_a_status.len() - MOST_OF_A_KIND)));
        for (status, _, Reverse(users), Reverse(last), id, awaited_by) in
            of_a_status.iter().take(MOST_OF_A_KIND)
        {
            let (detail, since) = match (status, last) {
                (ServiceStatus::Faulty, _) => ("it sends implausible values", None),
                (_, None) => ("it has never sent a reading", None),
                _ => ("it is silent, or reports that it is down", *last),
            };
            attention.push(Concern {
                awaited_by: awaited_by.clone(),
                ..Concern::new(kind, id, *users, detail, since)
            });
        }
    }
    (counts, omitted)
}

pub(super) fn survey_alarms(driver: &Driver, caller: &Caller, attention: &mut Vec<Concern>) -> AlarmCounts {
    let (core, mut counts) = (driver.core(), AlarmCounts::default());
    let mut groups: BTreeMap<(&Name, ConcernKind), (usize, &Alarm)> = BTreeMap::new();
    for alarm in core.node().alarms().filter(|alarm| alarm.cleared.is_none() && may_see(caller, alarm)) {
        counts.count(alarm);
        let kind = if alarm.acknowledged.is_some() { ConcernKind::Acknowledged } else { ConcernKind::Alarm };
        let (count, worst) = groups.entry((&alarm.request, kind)).or_insert((0, alarm));
        (*count, *worst) =
            (*count + 1, std::cmp::max_by_key(*worst, alarm, |one| (one.description.severity, one.raised)));
    }
    for ((request, kind), (count, worst)) in groups {
        let concern = Concern::new(kind, request, count, &worst.description.summary, Some(worst.raised));
        attention.push(Concern {
            key: worst.key.clone(),
            severity: Some(worst.description.severity.name()),
            ..concern
        });
    }
    counts
}
