//! How a request is doing, and which of its instances to show.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use eventloom_model::{BadInput, Name, Request};
use eventloom_runtime::{InstanceStatus, Node, State};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use super::words::Words;
use crate::caller::Caller;
use crate::wire::{StateCounts, WireState};
use crate::worker::{Core, History};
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
    /// With it, the worst come first.
    limit: Option<usize>,
}

/// The key, the state and the detail of its worst instance.
pub(super) fn worst(node: &Node, request: &str) -> (Option<Name>, State, String) {
    let worst = node.status().states(request).max_by_key(|(_, state)| *state);
    match worst.and_then(|(key, _)| node.status().instance(request, key)) {
        Some(instance) => (instance.key, instance.state, instance.detail),
        None => (None, State::Blind, "no feature has its signals yet".to_owned()),
    }
}

/// It names no more than `most` members.
pub(super) fn summary(core: &Core, caller: &Caller, request: &Request, most: usize) -> Value {
    let mut members = BTreeSet::new();
    for instance in core.node().status().instances(&request.name) {
        members.extend(instance.members);
        if members.len() >= most {
            break;
        }
    }
    let (_, state, detail) = worst(core.node(), &request.name);
    let mut reply = json!({
        "name": request.name,
        "state": state.name(),
        "detail": detail,
        "members": members.iter().take(most).collect::<Vec<_>>(),
        "matches": core.history(&request.name).map_or(0, History::matches),
        "states": StateCounts::of(core.node(), &request.name),
    });
    caller.redact(&mut reply);
    reply
}

/// Its members are those of the instances that it shows.
pub(super) fn details(
    core: &Core,
    caller: &Caller,
    request: &Request,
    wanted: &Selection,
) -> Result<Value, BadInput> {
    let (node, catalog, now) = (core.node(), core.node().catalog(), wall_clock());
    let keys = wanted.keys(node, &request.name)?;
    let page = keys.iter().skip(wanted.offset.unwrap_or(0)).take(wanted.limit.unwrap_or(usize::MAX));
    let instances: Vec<InstanceStatus> =
        page.filter_map(|key| node.status().instance(&request.name, key)).collect();
    let form = |instance: &InstanceStatus| {
        let explained = (instances.len() <= MOST_EXPLAINED)
            .then(|| wire::explanation(&catalog.explain(instance.plan), now));
        json!({
            "key": instance.key,
            "state": instance.state.name(),
            "detail": instance.detail,
            "plan": instance.plan_number,
            "members": instance.members,
            "qos": wire::quality(&instance.figures),
            "matches": instance.matches,
            "satisfied": instance.satisfied,
            "explanation": explained,
        })
    };
    let mut reply = summary(core, caller, request, 0);
    reply["members"] =
        json!(instances.iter().flat_map(|instance| &instance.members).collect::<BTreeSet<_>>());
    reply["text"] = request.to_string().into();
    if let Some(only) = node.status().instance(&request.name, &None) {
        reply["plan"] = only.plan_number.into();
        reply["qos"] = wire::quality(&only.figures);
    }
    (reply["each"], reply["alarms"]) = (request.each.is_some().into(), request.clear.is_some().into());
    (reply["bounds"], reply["total"]) = (json!(wire::bounds(&request.bounds)), keys.len().into());
    reply["instances"] = instances.iter().map(form).collect();
    reply["plans"] = core.history(&request.name).into_iter().flat_map(History::plans).cloned().collect();
    caller.redact(&mut reply);
    Ok(reply)
}

impl Selection {
    fn keys<'a>(&self, node: &'a Node, request: &'a str) -> Result<Vec<&'a Option<Name>>, BadInput> {
        let words = Words::new(self.q.as_deref())?;
        let is_wanted = |(key, state): &(&Option<Name>, State)| {
            self.state.is_none_or(|wanted| wanted == (*state).into())
                && (self.key.is_none() || self.key.as_deref() == key.as_deref())
                && words.are_in(key.as_deref().unwrap_or_default())
        };
        let mut found: Vec<_> = node.status().states(request).filter(is_wanted).collect();
        if self.limit.is_some() {
            found.sort_by_key(|(_, state)| Reverse(*state));
        }
        Ok(found.into_iter().map(|(key, _)| key).collect())
    }
}
