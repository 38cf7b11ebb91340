//! How a request is doing, and which of its instances to show.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use eventloom_model::{BadInput, Name, Request, Timestamp};
use eventloom_planner::Explanation;
use eventloom_runtime::{HeldBy, State};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa::IntoParams;

use super::encoded;
use super::words::Words;
use crate::caller::Caller;
use crate::timeliness::{cause, least_watermark};
use crate::wire::{StateCounts, WireState};
use crate::worker::{Driver, History};
use crate::{wall_clock, wire};

/// More instances than this are shown without their explanations.
const MOST_EXPLAINED: usize = 100;

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// Only this instance.
    key: Option<String>,
    /// Only those whose key holds these words.
    q: Option<String>,
    #[param(inline)]
    state: Option<WireState>,
    offset: Option<usize>,
    /// The most instances to show. If it is given, the worst come first.
    limit: Option<usize>,
}

/// The keys and the states of a request's instances.
type States = [(Option<Name>, State)];

/// The key, the state and the detail of its worst instance.
pub(super) fn worst(driver: &Driver, request: &str, states: &States) -> (Option<Name>, State, String) {
    let (worst, core) = (states.iter().max_by_key(|(_, state)| *state), driver.core());
    match worst.and_then(|(key, _)| core.node().status().instance(request, key)) {
        Some(instance) => (instance.key, instance.state, instance.detail),
        None => (None, State::Blind, "no feature has its signals yet".to_owned()),
    }
}

/// It names no more than `most` members.
pub(super) fn summary(driver: &Driver, caller: &Caller, request: &Request, most: usize) -> Value {
    summary_of(driver, caller, request, &driver.states(&request.name), most)
}

fn summary_of(driver: &Driver, caller: &Caller, request: &Request, states: &States, most: usize) -> Value {
    let (mut members, mut corrections, mut withdrawn) = (BTreeSet::new(), 0, 0);
    driver.scan(states, |node, (key, _)| {
        corrections += node.status().corrections(&request.name, key);
        withdrawn += node.status().withdrawn(&request.name, key);
        if members.len() < most
            && let Some(instance) = node.status().instance(&request.name, key)
        {
            members.extend(instance.members);
        }
    });
    let (_, state, detail) = worst(driver, &request.name, states);
    let matches = driver.core().history(&request.name).map_or(0, History::matches);
    let mut reply = json!({
        "name": request.name,
        "state": state.name(),
        "detail": detail,
        "members": members.iter().take(most).collect::<Vec<_>>(),
        "matches": matches.saturating_sub(corrections + withdrawn),
        "corrections": corrections,
        "states": StateCounts::of(states),
    });
    caller.redact(&mut reply);
    reply
}

fn watermark(caller: &Caller, watermark: Option<(Timestamp, HeldBy)>) -> Value {
    watermark.map_or(Value::Null, |(time, held_by)| {
        let (held_by, service) = cause(&held_by);
        json!({"time": time.to_string(), "held_by": held_by, "service": service.filter(|id| caller.may_see_member(id))})
    })
}

/// A request with some of its instances.
#[derive(Serialize)]
pub(super) struct Details {
    #[serde(flatten)]
    pub request: Value,
    instances: Vec<Box<RawValue>>,
}

/// Its members are those of the instances that it shows.
pub(super) fn details(
    driver: &Driver,
    caller: &Caller,
    request: &Request,
    wanted: &Selection,
) -> Result<Details, BadInput> {
    let (states, now) = (driver.states(&request.name), wall_clock());
    let keys = wanted.keys(&states)?;
    let page = keys.iter().skip(wanted.offset.unwrap_or(0)).take(wanted.limit.unwrap_or(usize::MAX));
    let (is_explained, mut members, mut instances) =
        (page.len() <= MOST_EXPLAINED, BTreeSet::new(), Vec::new());
    driver.scan(page, |node, key| {
        let Some(instance) = node.status().instance(&request.name, key) else { return };
        let explained =
            is_explained.then(|| wire::explanation(&Explanation::new(node.catalog(), instance.plan), now));
        let mut form = json!({
                            "key": instance.key,
                            "state": instance.state.name(),
                            "detail": instance.detail,
                            "plan": instance.plan_number,
                            "members": instance.members,
                            "qos": wire::quality(&instance.figures),
                            "matches": instance.matches,
                            "corrections": instance.corrections,
                            "watermark": watermark(caller, node.status().watermark(&request.name, key)),
                            "satisfied": instance.satisfied,
                            "explanation": explained,
        });
        caller.redact(&mut form);
        instances.push(encoded(&form));
        members.extend(instance.members);
    });
    let mut reply = summary_of(driver, caller, request, &states, 0);
    reply["members"] = json!(members);
    reply["watermark"] = watermark(caller, least_watermark(driver, &request.name));
    reply["text"] = request.to_string().into();
    let core = driver.core();
    if let Some(only) = core.node().status().instance(&request.name, &None) {
        reply["plan"] = only.plan_number.into();
        reply["qos"] = wire::quality(&only.figures);
    }
    (reply["each"], reply["alarms"]) = (request.each.is_some().into(), request.clear.is_some().into());
    (reply["bounds"], reply["total"]) = (json!(wire::bounds(&request.bounds)), keys.len().into());

    reply["plans"] = core.history(&request.name).into_iter().flat_map(History::plans).cloned().collect();
    drop(core);

    caller.redact(&mut reply);
    Ok(Details { request: reply, instances })
}

impl Selection {
    fn keys<'a>(&self, states: &'a States) -> Result<Vec<&'a Option<Name>>, BadInput> {
        let words = Words::new(self.q.as_deref())?;
        let is_wanted = |(key, state): &(&Option<Name>, State)| {
            self.state.is_none_or(|wanted| wanted == (*state).into())
                && (self.key.is_none() || self.key.as_deref() == key.as_deref())
                && words.are_in(key.as_deref().unwrap_or_default())
        };
        let mut found: Vec<_> = states.iter().map(|(key, state)| (key, *state)).filter(is_wanted).collect();
        if self.limit.is_some() {
            found.sort_by_key(|(_, state)| Reverse(*state));
        }
        Ok(found.into_iter().map(|(key, _)| key).collect())
    }
}
