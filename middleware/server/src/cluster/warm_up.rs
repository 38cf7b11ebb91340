//! Rebuilds a worker's node from checkpoints and the log, to the state that the partitions' last holder had.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use axum::body::Bytes;
use eventloom_model::{Duration, Name, Reading, ServiceId, Timestamp};
use eventloom_planner::Catalog;
use eventloom_runtime::{Loss, PartitionAssignment};
use eventloom_storage::{Fact, read_facts};
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::mpsc;

use super::Order;
use super::entry::{Deed, Mark, Topic};
use super::following::Follower;
use super::journal::{Journal, fetch_ahead};
use super::marks::Marks;
use super::mode_history::{ModeHistory, read_orders};
use super::probing::Prober;
use super::stalls::Routes;
use super::trail::{Step, Trail, lost};
use super::verdicts::{Address, Run, VerdictIndex};
use crate::clock::Clock;
use crate::durability::{Recovery, Shapes};
use crate::jobs::Jobs;
use crate::worker::Driver;
use crate::worker::LocalStore;
use crate::{Config, Stream as Named, wall_clock};

/// Match numbers only have to rise from one holder to the next, so each position reserves this many bits for them.
const NUMBERING: u32 = 24;

/// Partitions that have all been brought to one position.
pub(super) struct Group {
    pub claim: u64,
    pub partitions: BTreeSet<u16>,
    pub through: u64,
    /// Since when their worker has been in touch with the broker, as far as it knows.
    pub watched_since: Timestamp,
}

pub(super) struct Warm {
    pub follower: Follower,
    pub read: BTreeSet<u16>,
    pub marks: Marks,
    pub routes: Routes,
}

pub(super) type Row = (ServiceId, Reading, Address);

/// A step, with some of its sections.
pub(super) type Delivery = (Arc<Step>, Vec<(Topic, Bytes)>);

pub(super) fn deliver(
    journal: &Journal,
    steps: impl Stream<Item = Arc<Step>> + Send + 'static,
    wanted: impl Fn(&Step, Topic) -> bool + Send + Sync + 'static,
) -> mpsc::Receiver<io::Result<Delivery>> {
    let (journal, wanted) = (journal.clone(), Arc::new(wanted));
    fetch_ahead(steps.map(move |step| {
        let (journal, wanted) = (journal.clone(), wanted.clone());
        async move {
            let sections = journal.load_all(&step.entry, |topic| step.counts && wanted(&step, topic)).await?;
            Ok((step, sections))
        }
    }))
}

/// A batch's readings in the order of their times and then of their arrival, and apart from them those for a service that is gone or has changed.
pub(super) fn readings(
    position: u64,
    sections: &[(Topic, Bytes)],
    catalog: &Catalog,
    shapes: &mut Shapes,
) -> io::Result<(Vec<Row>, Vec<Address>)> {
    let (mut rows, mut strays) = (Vec::new(), Vec::new());
    for (topic, bytes) in sections {
        let Topic::Readings(partition) = *topic else { continue };
        let mut address = Address { position, partition, number: 0 };
        let (mut others, mut rank) = (Vec::new().into_iter(), 0u64);
        read_facts(bytes, |fact| match fact {
            Fact::Interleaving(counts) => others = Vec::from(counts).into_iter(),
            Fact::Reading(logged) => {
                address.number += 1;
                rank = others.next().map_or(rank, |count| rank.saturating_add(count).saturating_add(1));
                match catalog.find(logged.service).filter(|id| shapes.of(catalog, *id) == logged.shape) {
                    Some(id) => rows.push((rank, (id, logged.reading.clone(), address))),
                    None => strays.push(address),
                }
            }
            _ => {}
        })?;
    }
    rows.sort_by_key(|(rank, (_, reading, _))| (reading.time, *rank));
    Ok((rows.into_iter().map(|(_, row)| row).collect(), strays))
}

pub(super) fn orders(sections: &[(Topic, Bytes)]) -> io::Result<Vec<Order>> {
    let section = sections.iter().find(|(topic, _)| *topic == Topic::Orders);
    Ok(section.map(|(_, bytes)| serde_json::from_slice(bytes)).transpose()?.unwrap_or_default())
}

/// Moves every start up to at least `base`. The journal is purged up to there, and the partitions had reached `ends`.
/// Returns the partitions that lack readings as a result. Matches up to `evaluated` have already been emitted.
fn cut_to(base: u64, ends: &[Mark], starts: &mut BTreeMap<u16, Mark>, evaluated: u64) -> BTreeMap<u16, Loss> {
    let mut losses = BTreeMap::new();
    for (partition, start) in starts.iter_mut().filter(|(_, start)| start.after < base) {
        let end = ends[usize::from(*partition)];
        if end.after > start.after {
            start.floor = start.floor.max(end.floor);
            let unseen = end.after > evaluated;
            losses.insert(
                *partition,
                if unseen { Loss::Unseen(Timestamp(end.floor)) } else { Loss::Evaluated },
            );
        }
        start.after = base;
    }
    losses
}

/// Builds the index of verdicts from the commits among these steps, for a worker that holds some partitions and reads
/// others too.
pub(super) async fn verdict_index(
    journal: &Journal,
    steps: &[Arc<Step>],
    held: &BTreeSet<u16>,
    read: &BTreeSet<u16>,
) -> io::Result<VerdictIndex> {
    let is_wanted = |step: &&Arc<Step>| match &step.entry.deed {
        Deed::Commit(commit) => step.counts && commit.partitions.iter().any(|one| read.contains(one)),
        _ => false,
    };
    let steps: Vec<_> = steps.iter().filter(is_wanted).cloned().collect();
    let mut deliveries = deliver(journal, stream::iter(steps), |_, topic| topic == Topic::Verdicts);
    let mut index = VerdictIndex::new(held.clone());
    while let Some((step, sections)) = deliveries.recv().await.transpose()? {
        if let Deed::Commit(commit) = &step.entry.deed {
            let runs = sections.first().map(|(_, bytes)| Run::decode_all(bytes)).transpose()?;
            index.add(commit, runs.unwrap_or_default());
        }
    }
    Ok(index)
}

/// Rebuilds the node from the partitions that it needs, and those in `also`.
pub(super) async fn warm_up(
    journal: &Journal,
    trail: &Trail,
    prober: &Prober,
    config: &Config,
    scratch: Arc<dyn LocalStore>,
    group: &Group,
    also: &BTreeSet<u16>,
) -> io::Result<Warm> {
    // Other workers' state is taken as of that position. Ours has not changed since, but was stored later.
    let (then, latest, base, before) = {
        let trail = trail.lock();
        (trail.as_of(group.through), trail.latest.clone(), trail.base, trail.before.clone())
    };
    let posts = || group.partitions.iter().map(|one| &latest.fences.posts[usize::from(*one)]);
    let skips = posts().any(|post| post.through < group.through);
    // A new cluster's clock begins with its journal. All time before that would count as an outage.
    let founded =
        trail.lock().between(0, 1).next().filter(|_| group.through == 0).map(|step| step.entry.time);
    let clocks = posts().map(|post| post.clock).chain(skips.then_some(before.time));
    let now = Timestamp(clocks.chain(founded.map(|time| time.min(wall_clock().0))).max().unwrap_or(0));
    let share = PartitionAssignment::new(journal.partitions, group.partitions.clone());
    let mut recovery = Recovery::begin(config, Some(share), now, &then.documents, &latest.documents)?;
    recovery.restart.read_also(also);
    let read = recovery.restart.node().assignment().map(|share| share.read().clone()).unwrap_or_default();

    let is_held = |partition: &u16| group.partitions.contains(partition);
    let mark = |one: &u16| {
        if is_held(one) {
            latest.fences.mark(*one)
        } else {
            latest.fences.mark(*one).min(then.fences.mark(*one))
        }
    };
    let mut starts: BTreeMap<u16, Mark> = read.iter().map(|one| (*one, mark(one))).collect();
    let losses = cut_to(base, &before.ends, &mut starts, posts().map(|post| post.through).min().unwrap_or(0));
    // Another partition's checkpoints may lack the orders that came just before this position.
    let obeyed = read
        .iter()
        .filter(|one| !is_held(one))
        .map(|one| (*one, then.fences.posts[usize::from(*one)].through));
    let obeyed: BTreeMap<u16, u64> = obeyed.collect();
    let orders_after = obeyed.values().copied().min().unwrap_or(u64::MAX);
    let first = starts.values().map(|mark| mark.after).fold(group.through.min(orders_after), u64::min);
    let steps: Vec<_> =
        trail.lock().between(first, group.claim.max(latest.fences.position)).cloned().collect();
    if group.through < base || steps.first().is_some_and(|step| step.position > first.max(base) + 1) {
        return Err(lost());
    }

    let mode_history =
        ModeHistory::of(read_orders(journal, &steps, group.through).await?, recovery.restart.catalog());
    let verdicts = verdict_index(journal, &steps, &group.partitions, &read).await?;
    let began = steps.first().map_or(now, |step| Timestamp(step.entry.time));
    let (through, held, from) = (group.through, group.partitions.clone(), starts.clone());
    let mut deliveries =
        deliver(journal, stream::iter(steps), move |step, topic| match (topic, &step.entry.deed) {
            (Topic::Given, Deed::Commit(commit)) => commit.partitions.iter().any(|one| held.contains(one)),
            _ if step.position > through => false,
            (Topic::Readings(one), _) => from.get(&one).is_some_and(|mark| step.position > mark.after),
            (Topic::Orders, _) => step.position > orders_after,
            _ => false,
        });
    let (mut marks, mut owed) = (Marks::new(&starts, journal.partitions), Vec::new());
    let mut routes = Routes::default();
    recovery.restart.expect_backlog(posts().any(|post| post.backlog));
    recovery.restart.begin_log();
    while let Some((step, sections)) = deliveries.recv().await.transpose()? {
        recovery.note_extents(step.position - 1);
        recovery.restart.set_position(step.position);
        let (restart, arrival) = (&mut recovery.restart, Timestamp(step.entry.time).min(now));
        if let Deed::Commit(commit) = &step.entry.deed {
            for (_, bytes) in &sections {
                read_facts(bytes, |fact| {
                    if let Fact::Given(given) = fact
                        && !then
                            .fences
                            .is_outdated(&Named::Matches(given.request.into()).to_string(), commit.through)
                    {
                        restart.given(
                            given.request,
                            &given.key.map(Name::from),
                            crate::worker::mark(&given),
                            given.number,
                        );
                    }
                })?;
            }
        } else if matches!(step.entry.deed, Deed::Restored) {
            marks.note(step.position, &step.entry);
            sections.iter().try_for_each(|(_, facts)| recovery.put_back(facts))?;
        } else if step.position <= through {
            marks.note(step.position, &step.entry);
            let (rows, _) = readings(step.position, &sections, restart.catalog(), &mut recovery.shapes)?;
            routes.note(step.entry.gateway, rows.iter().map(|row| row.0));
            for (id, reading, address) in rows {
                if let Some(mode) = mode_history.mode(step.position, id, restart.catalog()) {
                    restart.sent_reading(arrival, id, reading, mode, verdicts.get(address));
                }
            }
            owed.extend(orders(&sections)?.into_iter().map(|order| (step.position, order)));
        }
    }
    recovery.note_extents(u64::MAX);
    let floor = |partition| Timestamp(starts.get(&partition).map_or(i64::MIN, |mark| mark.floor));
    recovery.restart.end_log(floor);
    if first > 0 {
        recovery.restart.note_unread(began);
    }
    // A gateway that froze before this process started has sent it no heartbeat.
    routes.gateways().for_each(|gateway| prober.stalls().watch(gateway, wall_clock()));
    let stalls = prober.stalls().recent(now);
    for stall in stalls {
        let waiting = routes.services_using(stall.gateway, recovery.restart.node());
        recovery.restart.expect_stalled(&waiting, now + stall.patience);
    }
    recovery.restart.lose(&losses);
    recovery.number_matches_from(through << NUMBERING);

    let outage = (through > 0).then_some(Duration::ZERO);
    let mut recovered = recovery.finish(now, outage, &then.documents)?;
    recovered.checkpoints.set_position(through);
    let registry = recovered.registry.clone();

    let driver =
        Driver::new(scratch, recovered, None, Clock::new(Some(now.min(wall_clock()))), Jobs::default());
    driver.drive(|core, now| {
        core.node_mut()
            .at(now)
            .overload()
            .defer_inherited()
            .into_iter()
            .for_each(|spilled_batch| core.store_spilled_batch(spilled_batch));
        for (position, order) in
            owed.into_iter().filter(|(_, order)| !matches!(order, Order::Acknowledge { .. }))
        {
            order.apply(core, now, |partition| {
                obeyed.get(&partition).is_some_and(|obeyed| position > *obeyed)
            });
        }
    });
    Ok(Warm { follower: Follower::of_worker(driver, registry), read, marks, routes })
}
