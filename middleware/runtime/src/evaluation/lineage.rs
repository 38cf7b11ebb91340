//! The other services whose readings are part of a feed's history.

use std::cmp::Reverse;
use std::ops::Range;

use eventloom_model::{Feed, ServiceId, Strategy, Timestamp};
use eventloom_planner::Catalog;

use super::counting::count_shift;
use super::filling::Filling;
use super::namesakes::Namesakes;
use crate::instances::Instance;
use crate::sources::SourceTable;

/// What one feed of one epoch takes over from others.
#[derive(Clone, Default)]
pub(crate) struct Lineage {
    /// The feeds that fill the holes in its history, in order of preference.
    pub stand_ins: Vec<Feed>,
    pub filling: Option<Filling>,
    /// The same sensor before or after an edit.
    pub namesakes: Vec<Feed>,
    /// They replace its own past, each for the stretch in which an earlier plan read it. Oldest first.
    pub predecessors: Vec<(Range<Timestamp>, Feed)>,
    /// How many readings more its signal has had than the feed itself.
    pub shift: i64,
    /// The first instant at which its instance can detect the silence of a service that has never sent anything.
    pub watched_from: Option<Timestamp>,
}

impl Lineage {
    pub fn services(&self) -> impl Iterator<Item = ServiceId> {
        let predecessors = self.predecessors.iter().map(|(_, feed)| feed);
        let fillers = self.filling.iter().flat_map(Filling::stand_ins);
        self.stand_ins
            .iter()
            .chain(&self.namesakes)
            .chain(predecessors)
            .chain(fillers)
            .map(|feed| feed.service)
    }
}

/// Works out the lineages of one instance's feeds.
pub(crate) struct Lineages<'a> {
    catalog: &'a Catalog,
    sources: &'a SourceTable,
    instance: &'a Instance,
    namesakes: Namesakes,
}

impl<'a> Lineages<'a> {
    pub fn new(catalog: &'a Catalog, sources: &'a SourceTable, instance: &'a Instance) -> Self {
        Self { catalog, sources, instance, namesakes: Namesakes::of(catalog, instance) }
    }

    /// A feed's lineage, for the matches of an epoch that end at these times.
    pub fn of(&self, epoch: usize, feed: &Feed, ends: Range<Timestamp>) -> Lineage {
        let Self { catalog, instance, .. } = *self;
        let lookback = instance.epochs[epoch].lookback;
        let since = if lookback.readings > 0 { Timestamp::MIN } else { lookback.since(ends.start) };
        let has_holes = self.sources[feed.service].was_away(since..=ends.end.previous());
        Lineage {
            stand_ins: if has_holes { stand_ins(catalog, instance, epoch, feed) } else { Vec::new() },
            filling: Filling::of(catalog, self.sources, &instance.former, &instance.epochs[epoch], feed),
            namesakes: self.namesakes.others(catalog, feed),
            predecessors: predecessors(instance, epoch, feed, since),
            shift: count_shift(catalog, instance, epoch, feed),
            watched_from: Some(instance.born.max(instance.started.next()))
                .filter(|time| *time > Timestamp::MIN.next()),
        }
    }
}

/// The feeds that may fill the holes in the past of an epoch's feed, the first choice first. Later plans
/// leave the order as it is, or evaluating the epoch again would find matches in another sensor's past.
pub(super) fn stand_ins(catalog: &Catalog, instance: &Instance, epoch: usize, feed: &Feed) -> Vec<Feed> {
    if instance.epochs[epoch].brief.strategy == Strategy::Never {
        return Vec::new();
    }
    let last_read = |feed: &Feed| instance.epochs.range(..=epoch).rposition(|one| one.reads(feed.service));
    let is_later =
        |feed: &Feed| last_read(feed).is_none() && instance.epochs.iter().any(|one| one.reads(feed.service));
    let former = instance.former.iter().rev().filter(|other| other.signal == feed.signal).cloned();
    let (later, mut earlier): (Vec<_>, Vec<_>) = former.partition(is_later);
    earlier.sort_by_key(|feed| Reverse(last_read(feed)));
    earlier.into_iter().chain(catalog.feeds(&feed.signal)).chain(later).collect()
}

/// The feeds that earlier plans read in this one's place. A query that reports changes must continue from the rows that
/// it has emitted, and so from the old plan's windows.
fn predecessors(
    instance: &Instance,
    epoch: usize,
    feed: &Feed,
    since: Timestamp,
) -> Vec<(Range<Timestamp>, Feed)> {
    let own = &instance.epochs[epoch];
    if !own.reports_changes() {
        return Vec::new();
    }
    let member = |index: usize| {
        let (earlier, stretch) = (&instance.epochs[index], instance.stretch(index));
        let read = earlier.circuit.feeds().into_iter().find(|other| other.signal == feed.signal)?;
        (earlier.brief.pattern == own.brief.pattern && stretch.end > since).then(|| (stretch, read.clone()))
    };
    let mut found: Vec<_> = (0..epoch).rev().map_while(member).collect();
    found.reverse();
    // The first plan filled its windows from its own member.
    if let Some((first, _)) = found.first_mut() {
        first.start = Timestamp::MIN;
    }
    if found.iter().all(|(_, other)| other.service == feed.service) { Vec::new() } else { found }
}
