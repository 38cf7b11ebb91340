//! Decides whether a source's silence can be trusted as evidence of absence.

use eventloom_engine::Silence;
use eventloom_model::{
    Binary, Duration, Expr, Feed, Function, Pattern, Role, ServiceId, Strategy, Timestamp,
};
use eventloom_planner::{Catalog, Mode};

use super::lineage::stand_ins;
use crate::context::Context;
use crate::instances::Instance;
use crate::sources::SourceTable;

/// Whether a silence lies in the future. A source whose clock is a little fast takes an instance there.
pub(super) fn is_premature(cx: &Context, Silence { service, through }: Silence) -> bool {
    cx.is_live() && through > cx.now.max(cx.sources[service].latest())
}

/// Whether a source has missed a reading that a stand-in has not. It then either sends again or is declared dead,
/// within three periods.
pub(super) fn is_doubtful(cx: &Context, id: usize, Silence { service, through }: Silence) -> bool {
    let source = &cx.sources[service];
    let last = source.log().last();
    // A plan that holds a dead source may be about to change, and with it the plans that reuse it.
    let is_unsettled =
        |id: &usize| cx.instances[*id].searching.is_some() || cx.instances[*id].trigger.is_some();
    let is_being_replaced = || cx.usage.holders(service).iter().chain([&id]).any(is_unsettled);
    let is_overdue =
        source.health().period.or(source.measured_period()).is_some_and(|period| last + period <= through);
    ((is_overdue && cx.sources.is_overtaken(&cx.catalog, service, last))
        || cx.sources.misses_a_column(&cx.catalog, service, through))
        && (cx.catalog.can_serve(service, None) || is_being_replaced())
}

/// Whether a match from `start` on mistakes an unobserved time for this silence.
#[inline]
pub(super) fn is_unobserved(
    catalog: &Catalog,
    sources: &SourceTable,
    instance: &Instance,
    start: Timestamp,
    Silence { service, through }: Silence,
) -> bool {
    let is_in_maintenance = |id: ServiceId| catalog.mode(id) == Mode::Maintenance;
    let has_holes = |id: ServiceId| is_in_maintenance(id) || !sources[id].unobserved().is_empty();
    if !has_holes(service) && !instance.former.iter().any(|feed| has_holes(feed.service)) {
        return false;
    }
    let unobserved =
        |id: ServiceId, times: &[_]| sources[id].unobserved().within(is_in_maintenance(id), times);
    let epoch = &instance.epochs[instance.epoch_at(through)];
    let Some(length) = longest_absence(&epoch.brief.pattern) else { return false };
    let from = if length == Duration::MAX { start } else { start.max(through - length) };
    let mut holes = unobserved(service, &[from.next()..through.next()]);
    let feeds: Vec<_> = epoch.circuit.feeds().into_iter().filter(|feed| feed.service == service).collect();
    // A service that was registered or edited later has the past of the one that it replaced, holes and all.
    let source = &sources[service];
    for feed in &feeds {
        let first =
            source.log().columns[feed.column].entries.front().map_or(Timestamp::MAX, |(time, _)| *time);
        let inherited = [from.next()..through.next().min(source.registered()).min(first)];
        let replaced = instance.former.iter().rfind(|other| other.signal == feed.signal);
        holes.extend(replaced.into_iter().flat_map(|other| unobserved(other.service, &inherited)));
    }
    // Where another plan was in force, its own members covered that time.
    holes.retain(|hole| {
        (instance.epoch_at(hole.start)..=instance.epoch_at(hole.end.previous()))
            .any(|index| instance.epochs[index].reads(service))
    });
    let Some(first) = holes.iter().map(|hole| hole.start).min() else { return false };
    if feeds.is_empty() || epoch.brief.strategy == Strategy::Never {
        return true;
    }
    // A plan that is backdated into a hole has its past pieced together from its stand-ins' logs.
    feeds.into_iter().any(|feed| {
        let was_there = |other: &Feed| {
            let source = &sources[other.service];
            // Until its next reading was due, it had missed nothing.
            let due = source.log().columns[other.column]
                .last()
                .map(|last| last + source.health().period.unwrap_or_default());
            due.is_some_and(|due| due >= first || catalog.can_serve(other.service, Some(other.column)))
        };
        let others = stand_ins(catalog, instance, instance.epoch_at(through), feed).into_iter();
        let others = others.filter(|other| other.service != service && was_there(other));
        !others.fold(holes.clone(), |holes, other| unobserved(other.service, &holes)).is_empty()
    })
}

/// The longest time for which a pattern can claim that nothing came. None if it makes no such claim.
fn longest_absence(pattern: &Pattern) -> Option<Duration> {
    match pattern {
        Pattern::Condition(condition) => {
            let counts_too_few = condition.closing_window().is_some() && condition.expr.has(is_low_count);
            condition.hold.max(counts_too_few.then_some(Duration::MAX))
        }
        Pattern::Operation(operation) => {
            let lengths = operation.operands.iter().map(|operand| match operand.role {
                Role::Present => longest_absence(&operand.pattern),
                Role::Absent => Some(Duration::MAX),
                Role::AbsentFor(length) => Some(length),
            });
            lengths.max().flatten()
        }
    }
}

fn is_low_count(expr: &Expr) -> bool {
    let is_count = |expr: &Expr| matches!(expr, Expr::Aggregate(one) if one.function == Function::Count);
    match expr {
        Expr::Binary(Binary::Less | Binary::LessOrEqual, smaller, _)
        | Expr::Binary(Binary::Greater | Binary::GreaterOrEqual, _, smaller) => is_count(smaller),
        _ => false,
    }
}
