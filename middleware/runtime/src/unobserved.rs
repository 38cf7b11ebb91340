//! Stretches of event time in which a service's silence proves nothing: it was in maintenance, or a stored
//! reading of it was lost.

use std::ops::Range;

use eventloom_engine::Silence;
use eventloom_model::{
    Binary, Duration, Expr, Feed, Function, Pattern, Role, ServiceId, Strategy, Timestamp,
};
use eventloom_planner::{Catalog, Mode};

use crate::instance::Instance;
use crate::source::Source;
use crate::warm_up::stand_ins;

/// Beyond this, the two oldest stretches of a service are joined.
const MOST_STRETCHES: usize = 64;

/// One service's unobserved stretches, sorted by their starts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unobserved {
    stretches: Vec<Range<Timestamp>>,
    /// Of the maintenance that is under way: from its start to just after its latest reading.
    maintenance: Option<Range<Timestamp>>,
}

impl Unobserved {
    pub fn new(stretches: Vec<Range<Timestamp>>, maintenance: Option<Range<Timestamp>>) -> Self {
        Self { stretches, maintenance }
    }

    pub fn stretches(&self) -> &[Range<Timestamp>] {
        &self.stretches
    }

    pub fn maintenance(&self) -> Option<&Range<Timestamp>> {
        self.maintenance.as_ref()
    }

    pub(crate) fn begin_maintenance(&mut self, time: Timestamp) {
        self.maintenance = Some(time..time);
    }

    /// Extends the maintenance over a reading that came during it.
    pub(crate) fn note_reading(&mut self, time: Timestamp) {
        let maintenance = self.maintenance.get_or_insert(Timestamp::MIN..time);
        maintenance.end = maintenance.end.max(time.next());
    }

    /// Ends the maintenance, and forgets the stretches that ended more than `kept` before it began.
    pub(crate) fn end_maintenance(&mut self, time: Timestamp, kept: Duration) {
        // A service that was edited during its maintenance has known nothing else.
        let Range { start, end } = self.maintenance.take().unwrap_or(Timestamp::MIN..time);
        self.stretches.retain(|old| old.end + kept >= start);
        self.add(start..end.max(time));
    }

    pub(crate) fn add(&mut self, stretch: Range<Timestamp>) {
        if stretch.is_empty() || self.stretches.contains(&stretch) {
            return;
        }
        self.stretches.insert(self.stretches.partition_point(|old| old.start <= stretch.start), stretch);
        if self.stretches.len() > MOST_STRETCHES {
            let second = self.stretches.remove(1);
            self.stretches[0].end = self.stretches[0].end.max(second.end);
        }
    }

    /// Whether any stretch that is over ended after this time.
    pub(crate) fn ends_after(&self, time: Timestamp) -> bool {
        self.stretches.iter().any(|stretch| stretch.end > time)
    }

    /// The parts of these times that it has not observed.
    fn within(&self, is_in_maintenance: bool, times: &[Range<Timestamp>]) -> Vec<Range<Timestamp>> {
        let began = self.maintenance.as_ref().map_or(Timestamp::MIN, |maintenance| maintenance.start);
        let open = is_in_maintenance.then_some(began..Timestamp::MAX);
        let overlaps = self
            .stretches
            .iter()
            .chain(&open)
            .flat_map(|own| times.iter().map(|other| own.start.max(other.start)..own.end.min(other.end)));
        overlaps.filter(|overlap| !overlap.is_empty()).collect()
    }
}

/// Whether an instance's match from `start` on takes a time that nobody observed for this silence.
#[inline]
pub(crate) fn is_unobserved(
    catalog: &Catalog,
    sources: &[Source],
    instance: &Instance,
    start: Timestamp,
    Silence { service, through }: Silence,
) -> bool {
    let is_in_maintenance = |id: ServiceId| catalog.mode(id) == Mode::Maintenance;
    let has_holes =
        |id: ServiceId| is_in_maintenance(id) || !sources[id.index()].unobserved.stretches.is_empty();
    if !has_holes(service) && !instance.former.iter().any(|feed| has_holes(feed.service)) {
        return false;
    }
    let unobserved =
        |id: ServiceId, times: &[_]| sources[id.index()].unobserved.within(is_in_maintenance(id), times);
    let epoch = &instance.epochs[instance.epoch_at(through)];
    let Some(length) = longest_absence(&epoch.brief.pattern) else { return false };
    let from = if length == Duration::MAX { start } else { start.max(through - length) };
    let mut holes = unobserved(service, &[from.next()..through.next()]);
    let feeds: Vec<_> = epoch.circuit.feeds().into_iter().filter(|feed| feed.service == service).collect();
    // A service that was registered or edited later has the past of the one that it replaced, holes and all.
    let source = &sources[service.index()];
    for feed in &feeds {
        let first = source.log.columns[feed.column].entries.front().map_or(Timestamp::MAX, |(time, _)| *time);
        let inherited = [from.next()..through.next().min(source.registered).min(first)];
        let replaced = instance.former.iter().rfind(|other| other.signal == feed.signal);
        holes.extend(replaced.into_iter().flat_map(|other| unobserved(other.service, &inherited)));
    }
    // Where another plan was in force, its own members have answered for the time.
    holes.retain(|hole| {
        (instance.epoch_at(hole.start)..=instance.epoch_at(hole.end.previous()))
            .any(|index| instance.epochs[index].reads(service))
    });
    let Some(first) = holes.iter().map(|hole| hole.start).min() else { return false };
    if feeds.is_empty() || epoch.brief.strategy == Strategy::Never {
        return true;
    }
    // A plan that is dated back into a hole has its past pieced together from its stand-ins' logs.
    feeds.into_iter().any(|feed| {
        let was_there = |other: &Feed| {
            let source = &sources[other.service.index()];
            // Until its next reading was due, it had missed nothing.
            let due = source.log.columns[other.column]
                .last()
                .map(|last| last + source.health.period.unwrap_or_default());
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
