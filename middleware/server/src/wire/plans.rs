//! Explanations of a plan, and of why there is none.

use eventloom_model::{Bound, Timestamp};
use eventloom_planner::{Branch, Explanation, Reason, Refusal};
use serde_json::{Value, json};

use super::{by_metric, figures, number};

pub fn explanation(explanation: &Explanation, now: Timestamp) -> Value {
    let members = explanation.members.iter().map(|member| {
        json!({
            "id": member.id,
            "figures": figures(&member.figures, now),
            "shares": by_metric(&member.shares, |share| number(*share)),
            "stand_ins": member.stand_ins,
        })
    });
    json!({
        "tree": branch(&explanation.tree),
        "figures": figures(&explanation.figures, now),
        "members": members.collect::<Vec<_>>(),
    })
}

fn branch(node: &Branch) -> Value {
    json!({"pattern": node.text, "services": node.services, "operands": node.operands.iter().map(branch).collect::<Vec<_>>()})
}

pub fn refusal(refusal: &Refusal) -> Value {
    let reasons: Vec<Value> = refusal.reasons.iter().map(reason).collect();
    json!({"request": refusal.request, "key": refusal.key, "feasible": false, "reasons": reasons})
}

fn reason(reason: &Reason) -> Value {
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
        Reason::WrongUnit { signal, wanted, offered } => {
            json!({"signal": signal, "wanted": wanted, "offered": offered})
        }
        Reason::NotReusable { signal, services } => json!({"signal": signal, "services": services}),
        Reason::Down { signal, services } => json!({"signal": signal, "services": services}),
        Reason::UnknownQuality { bound, services } => json!({"bound": text(bound), "services": services}),
        Reason::OutOfReach { bound, best, limiting } => {
            let limiting = limiting.iter().map(|(id, value)| json!({"id": id, "value": number(*value)}));
            json!({"bound": text(bound), "best": number(*best), "limiting": limiting.collect::<Vec<_>>()})
        }
        Reason::Conflict { bounds } => json!({"bounds": bounds.iter().map(text).collect::<Vec<_>>()}),
        Reason::Undecided => json!({}),
    };
    form["kind"] = reason.kind().into();
    form["message"] = reason.to_string().into();
    form
}
