//! Quotas on how much a node runs at once. Memory and planning time scale with the signals that instances read.

use eventloom_model::{BadInput, Clear, Request};

use crate::context::Context;

const MOST_REQUESTS: usize = 100_000;
/// The most signals in all instances of one request, and in those of all requests.
const MOST_SIGNALS_EACH: usize = 1_000_000;
const MOST_SIGNALS: usize = 2_000_000;

/// Checks a request against the quota. Call it before drafting: planning an oversized request would block the node.
pub(crate) fn check_quota(cx: &Context, request: &Request) -> Result<(), BadInput> {
    let name = &request.name;
    if !cx.requests.contains_key(name) && cx.requests.len() >= MOST_REQUESTS {
        let remedy = "stop some, or merge similar requests into one with `for each`";
        return Err(BadInput::new(format!("{MOST_REQUESTS} requests are running already"), remedy));
    }
    let at_most = breadth(cx, request).saturating_mul(cx.catalog.most_instances(request).max(1));
    if at_most <= MOST_SIGNALS_EACH && cx.instances.signals() + at_most <= MOST_SIGNALS {
        return Ok(());
    }
    let instances = cx.catalog.instances(request).len().max(1);
    let signals = breadth(cx, request).saturating_mul(instances);
    if signals > MOST_SIGNALS_EACH {
        let cause = format!(
            "\"{name}\" would read {signals} signals, with its instances, sets and repeats expanded, and \
             the limit is {MOST_SIGNALS_EACH}"
        );
        return Err(BadInput::new(cause, "select fewer features, or shorten the pattern"));
    }
    let freed: usize = cx.instances_serving(name).map(|id| cx.instances[id].plan.brief.breadth()).sum();
    if signals > freed && cx.instances.signals() + (signals - freed) > MOST_SIGNALS {
        let cause = format!("with \"{name}\", the requests would read more than {MOST_SIGNALS} signals");
        return Err(BadInput::new(cause, "stop some requests, or run this one on another server"));
    }
    Ok(())
}

/// How many instances a request may come to have, as features are registered.
pub(crate) fn most_instances(cx: &Context, request: &Request) -> usize {
    match request.each {
        Some(_) => (MOST_SIGNALS_EACH / breadth(cx, request).max(1)).max(1),
        None => 1,
    }
}

pub(super) fn report_over_quota(cx: &mut Context, request: &Request, left_out: usize) {
    let detail = format!(
        "nothing is detected at {left_out} of the request's features, because one request reads at most \
         {MOST_SIGNALS_EACH} signals. Split it by class or by area."
    );
    cx.notify(crate::NoticeKind::NoInstance, request.name.clone(), detail);
}

pub(crate) fn breadth(cx: &Context, request: &Request) -> usize {
    let clearing = match &request.clear {
        Some(Clear::When(pattern)) => cx.catalog.breadth(pattern),
        _ => 0,
    };
    cx.catalog.breadth(&request.pattern).saturating_add(clearing)
}
