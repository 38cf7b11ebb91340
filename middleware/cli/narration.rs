//! What the node does, as lines for a person to read.

use eventloom_model::{Duration, Name, Timestamp, Value};
use eventloom_planner::Catalog;
use eventloom_runtime::{Cause, Match, Output, PlanChange};

pub fn line(output: &Output, catalog: &Catalog) -> Option<String> {
    let (time, kind, text): (Timestamp, &str, String) = match output {
        Output::Match(found) => (found.end, "match", of_match(found, catalog)),
        Output::Plan(change) => (change.time, "plan", of_plan(change)),
        Output::State(change) => {
            let detail = if change.detail.is_empty() { "back to normal" } else { &change.detail };
            (
                change.time,
                change.state.name(),
                format!("{}: {detail}", instance(&change.request, change.key.as_ref())),
            )
        }
        Output::Notice(notice) => {
            (notice.time, notice.kind.name(), format!("{}: {}", notice.subject, notice.detail))
        }
        Output::Search(_) => return None,
    };
    Some(dated(time, kind, &text))
}

pub fn dated(time: Timestamp, kind: &str, text: &str) -> String {
    format!("{}  {kind:<8}  {text}", time.floor(Duration::seconds(1)))
}

fn instance(request: &Name, key: Option<&Name>) -> String {
    key.map_or_else(|| request.to_string(), |key| format!("{request} at {key}"))
}

/// Without the last digits, which show only how floats are added.
fn rounded(value: &Value) -> Value {
    let number = value.as_number().and_then(|number| format!("{number:.13e}").parse().ok());
    number.map_or_else(|| value.clone(), Value::number)
}

fn of_match(found: &Match, catalog: &Catalog) -> String {
    let values: String =
        found.values.iter().map(|(label, value)| format!("{label} {}, ", rounded(value))).collect();
    let mut sources: Vec<&str> =
        found.evidence.iter().map(|evidence| &*catalog.entry(evidence.service).id).collect();
    sources.sort_unstable();
    sources.dedup();
    if found.is_withdrawn() {
        return format!("{}: withdrawn", instance(&found.request, found.key.as_ref()));
    }
    let recovered = if found.revision > 1 {
        " (corrected)"
    } else if found.recovered {
        " (recovered from the log)"
    } else {
        ""
    };
    format!(
        "{}: {values}from {}{recovered}",
        instance(&found.request, found.key.as_ref()),
        sources.join(", ")
    )
}

fn of_plan(change: &PlanChange) -> String {
    let name = instance(&change.request, change.key.as_ref());
    if change.cause == Cause::Initial {
        return format!("{name}: runs on {}", change.members.join(", "));
    }
    let only_in = |ours: &[Name], theirs: &[Name]| {
        ours.iter().filter(|member| !theirs.contains(member)).cloned().collect::<Vec<_>>().join(", ")
    };
    let swap = if change.before == change.members {
        "keeps its members".to_owned()
    } else {
        format!(
            "{} -> {}",
            only_in(&change.before, &change.members),
            only_in(&change.members, &change.before)
        )
    };
    let step = change.step.map(|step| format!("{} step, ", step.name())).unwrap_or_default();
    format!("{name}: {swap} ({}, {step}{} µs)", change.cause.name(), change.micros)
}
