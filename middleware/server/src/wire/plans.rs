//! Explanations of a plan, and of why there is none.

use eventloom_model::{Bound, Name, Timestamp};
use eventloom_planner::{Branch, Explanation, Reason, Refusal};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{WireFigure, by_metric, figures, number};

#[derive(Serialize, ToSchema)]
#[schema(as = Explanation)]
pub(crate) struct WireExplanation<'a> {
    tree: WireBranch<'a>,
    #[schema(value_type = BTreeMap<String, WireFigure>)]
    figures: Value,
    members: Vec<WireMember<'a>>,
    /// The signals whose value is the median of several members' values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    combined: Vec<WireCombined<'a>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = CombinedSignal)]
struct WireCombined<'a> {
    signal: &'a str,
    /// The members, the leading one first. The signal has a reading whenever the leading member has one.
    #[schema(value_type = Vec<String>)]
    members: &'a [Name],
    accuracy: WireFigure,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Branch)]
pub(crate) struct WireBranch<'a> {
    pattern: &'a str,
    /// The members that deliver it. Empty for an operator that is left to run.
    #[schema(value_type = Vec<String>)]
    services: &'a [Name],
    #[schema(no_recursion)]
    operands: Vec<WireBranch<'a>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Member)]
struct WireMember<'a> {
    id: &'a str,
    #[schema(value_type = BTreeMap<String, WireFigure>)]
    figures: Value,
    /// Its share of the plan's loss on each metric, from 0 to 1.
    #[schema(value_type = BTreeMap<String, f64>)]
    shares: Value,
    #[schema(value_type = Vec<String>)]
    stand_ins: &'a [Name],
}

#[derive(Serialize, ToSchema)]
#[schema(as = Bound)]
pub(crate) struct WireBound {
    /// Its name among the figures.
    metric: &'static str,
    limit: f64,
    /// True if the limit is a minimum, and false if it is a maximum.
    at_least: bool,
    text: String,
}

pub(crate) fn bounds(bounds: &[Bound]) -> Vec<WireBound> {
    let form = |bound: &Bound| WireBound {
        metric: bound.metric.field(),
        limit: bound.limit,
        at_least: bound.metric.higher_is_better(),
        text: bound.to_string(),
    };
    bounds.iter().map(form).collect()
}

pub fn explanation(explanation: &Explanation, now: Timestamp) -> Value {
    let members = explanation.members.iter().map(|member| WireMember {
        id: &member.id,
        figures: figures(&member.figures, now),
        shares: by_metric(&member.shares, |share| number(*share)),
        stand_ins: &member.stand_ins,
    });
    let combined = explanation.combined.iter().map(|one| WireCombined {
        signal: &one.signal,
        members: &one.members,
        accuracy: WireFigure::of(&one.accuracy, now),
    });
    json!(WireExplanation {
        tree: branch(&explanation.tree),
        figures: figures(&explanation.figures, now),
        members: members.collect(),
        combined: combined.collect(),
    })
}

pub(crate) fn branch(node: &Branch) -> WireBranch<'_> {
    WireBranch {
        pattern: &node.text,
        services: &node.services,
        operands: node.operands.iter().map(branch).collect(),
    }
}

pub fn refusal(refusal: &Refusal) -> Value {
    let reasons: Vec<Value> = refusal.reasons.iter().map(reason).collect();
    json!({"request": refusal.request, "key": refusal.key, "feasible": false, "reasons": reasons})
}

pub(crate) fn reason(reason: &Reason) -> Value {
    let text = Bound::to_string;
    let mut form = match reason {
        Reason::Unobserved { signal, spellings, places } => {
            let places =
                places.iter().map(|(feature, metres)| json!({"feature": feature, "metres": metres.round()}));
            json!({"signal": signal, "spellings": spellings, "places": places.collect::<Vec<_>>()})
        }
        Reason::Ambiguous { name, meanings } => json!({"name": name, "meanings": meanings}),
        Reason::NoFeatures { selection, spellings } => {
            json!({"selection": selection.trim(), "spellings": spellings})
        }
        Reason::WrongWay { selection, .. } => json!({"selection": selection.trim()}),
        Reason::WrongUnit { signal, wanted, offered } => {
            json!({"signal": signal, "wanted": wanted, "offered": offered})
        }
        Reason::NotReusable { signal, services } => json!({"signal": signal, "services": services}),
        Reason::Down { signal, services } => json!({"signal": signal, "services": services}),
        Reason::UnknownQuality { bound, services, .. } => json!({"bound": text(bound), "services": services}),
        Reason::OutOfReach { bound, best, limiting } => {
            let limiting = limiting.iter().map(|(id, value)| json!({"id": id, "value": number(*value)}));
            json!({"bound": text(bound), "best": number(*best), "limiting": limiting.collect::<Vec<_>>()})
        }
        Reason::Conflict { bounds } => json!({"bounds": bounds.iter().map(text).collect::<Vec<_>>()}),
        Reason::Stream { name, .. } => json!({ "name": name }),
        Reason::Condition { condition, .. } => json!({ "condition": condition }),
        Reason::Combinable | Reason::Undecided => json!({}),
    };
    form["kind"] = reason.kind().into();
    form["message"] = reason.to_string().into();
    form
}
