//! Warnings about requests that will probably not do what their author expects.

use std::collections::BTreeSet;

use eventloom_model::{Binary, Expr, Function, Name, Request, Value, Weighting, local_name};
use eventloom_planner::Catalog;

use crate::alarms::subject::summary_warnings;

/// The most features that a warning names.
const MOST_NAMED: usize = 3;

/// The warnings for a request that is being registered.
pub fn request_warnings(request: &Request, catalog: &Catalog) -> Vec<String> {
    let name = &request.name;
    let left_out = lacking_constants(request, catalog, None).map(|text| format!("in \"{name}\", {text}"));
    let counts =
        request.pattern.conditions().iter().any(|condition| waits_for_an_empty_window(&condition.expr));
    let counts = counts.then(|| {
        format!(
            "in \"{name}\", a window with no reading is not tested, so a full outage gives no match; \
             to detect one, use `silent(SIGNAL)`"
        )
    });
    left_out.chain(counts).chain(summary_warnings(request, catalog)).collect()
}

/// A sentence for each constant that keeps some features from having an instance.
pub(super) fn lacking_constants(
    request: &Request,
    catalog: &Catalog,
    only: Option<&BTreeSet<Name>>,
) -> impl Iterator<Item = String> + use<> {
    catalog.lacking_constants(request, only).into_iter().map(|(constant, keys)| {
        let mut named = Vec::from_iter(keys.iter().take(MOST_NAMED).map(|key| local_name(key))).join(", ");
        named.extend((keys.len() > MOST_NAMED).then(|| format!(" and {} more", keys.len() - MOST_NAMED)));
        format!(
            "nothing is detected at {named}, because the constant `{}` is missing; add it to the \
             `constants` of a service there",
            local_name(&constant)
        )
    })
}

/// Whether an expression is a single test that a window with no reading would pass, if it were tested.
fn waits_for_an_empty_window(expr: &Expr) -> bool {
    let Expr::Binary(comparison @ (Binary::Equal | Binary::Less | Binary::LessOrEqual), left, right) = expr
    else {
        return false;
    };
    let is_zero_if_empty = match &**left {
        Expr::Aggregate(one) => one.function == Function::Count,
        Expr::Weighted(one) => one.function == Weighting::Coverage && one.window.closes(),
        _ => false,
    };
    is_zero_if_empty
        && matches!(&**right, Expr::Constant(Value::Number(limit)) if comparison.passes(0f64.total_cmp(&limit.0)))
}
