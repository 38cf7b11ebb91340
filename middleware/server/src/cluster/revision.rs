//! Computes the next lease table: heartbeats go to the placer, and its moves become leases and a description.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use eventloom_runtime::placement::{Partition, Placer, Reason, Standing, Wish, Worker};

use super::attendance::{Attendance, Presence};
use super::leases::{Lease, Table};
use super::report::{Heartbeat, name_of};

#[derive(Default)]
pub(super) struct Reviser {
    placer: Placer,
    /// The last report on each partition, which is kept after its holder has gone.
    partitions: Vec<Partition>,
    /// The placements that operators have asked for, by partition.
    wishes: BTreeMap<usize, Option<String>>,
}

impl Reviser {
    /// Returns the next table, or None if no change is needed.
    pub fn revise(&mut self, table: &Table, attendance: &Attendance, author: &str) -> Option<Table> {
        let mut next = Table { token: table.token + 1, author: author.to_owned(), ..table.clone() };
        let mut clauses = self.move_partitions(&mut next, attendance);
        clauses.extend(appoint_leader(&mut next, attendance));
        (!clauses.is_empty()).then(|| Table { news: clauses.join("; "), ..next })
    }

    fn move_partitions(&mut self, table: &mut Table, attendance: &Attendance) -> Vec<String> {
        let workers = workers(table, attendance);
        self.learn(table, attendance, &workers);
        let moves = self.placer.place(attendance.listened(), &workers, &self.partitions);
        let moves: BTreeMap<_, _> = moves.into_iter().map(|one| (one.partition, one)).collect();
        let mut changes: BTreeMap<(Reason, Option<String>), Vec<Option<&str>>> = BTreeMap::new();
        for (number, lease) in table.leases.partitions.iter_mut().enumerate() {
            let (reason, to) = match moves.get(&number) {
                Some(one) => (one.reason, Some(&*workers[one.to].id)),
                None if lease.is_some() && self.partitions[number].holder.is_none() => {
                    (Reason::Orphaned, None)
                }
                None => continue,
            };
            let next = to.map(|holder| Lease { holder: holder.to_owned(), token: table.token });
            let from = std::mem::replace(lease, next).map(|lease| lease.holder);
            changes.entry((reason, from.filter(|_| reason != Reason::Joined))).or_default().push(to);
        }
        changes.iter().map(|((reason, from), to)| tell(*reason, from.as_deref(), to, attendance)).collect()
    }

    fn learn(&mut self, table: &Table, attendance: &Attendance, workers: &[Worker]) {
        self.partitions.resize(table.leases.partitions.len(), Partition::default());
        for (partition, lease) in self.partitions.iter_mut().zip(&table.leases.partitions) {
            partition.holder =
                lease.as_ref().and_then(|lease| workers.iter().position(|one| one.id == lease.holder));
            partition.is_running = false;
        }
        let reports = workers
            .iter()
            .enumerate()
            .filter_map(|(at, one)| Some((at, &attendance.member(&one.id)?.beat.report)));
        for (worker, report) in reports.clone() {
            for load in &report.partitions {
                let partition = self.partitions.get_mut(usize::from(load.number));
                let Some(partition) = partition.filter(|partition| partition.holder == Some(worker)) else {
                    continue;
                };
                (partition.is_running, partition.instances, partition.busy) =
                    (true, load.instances, load.busy);
                partition.reads.clone_from(&load.reads);
                // Until it runs, its new holder cannot say whether the wish has ended.
                self.wishes.remove(&load.number.into());
            }
        }
        let wishes = reports.flat_map(|(_, report)| &report.shed);
        self.wishes.extend(wishes.map(|(number, node)| (usize::from(*number), node.clone())));
        for (number, partition) in self.partitions.iter_mut().enumerate() {
            let is_named =
                |one: &Worker, node: &str| name_of(&one.id) == node && one.standing == Standing::Ready;
            partition.wish = self.wishes.get(&number).and_then(|node| match node {
                Some(node) => workers.iter().position(|one| is_named(one, node)).map(Wish::On),
                None => Some(Wish::Spread),
            });
        }
    }
}

/// The ready workers, and lease holders that may still send a heartbeat.
fn workers(table: &Table, attendance: &Attendance) -> Vec<Worker> {
    let ready = attendance.live().filter(|member| member.beat.worker == Some(true));
    let holders = table.leases.partitions.iter().flatten().map(|lease| &lease.holder);
    let sessions: BTreeSet<_> = ready.map(|member| &member.beat.session).chain(holders).collect();
    let worker = |session: &String| {
        let beat = attendance.member(session).map(|member| &member.beat);
        let standing = match attendance.presence(session) {
            Presence::Expired | Presence::Left => return None,
            _ if beat.is_some_and(|beat| beat.is_leaving) => Standing::Leaving,
            Presence::Doubtful => Standing::Doubtful,
            Presence::Heard => Standing::Ready,
        };
        let (busy, lag) = beat.map_or((0.0, 0), |beat| (beat.report.busy, beat.lag_ms()));
        Some(Worker { id: session.clone(), standing, busy, lag: Duration::from_millis(lag) })
    };
    sessions.into_iter().filter_map(worker).collect()
}

fn appoint_leader(table: &mut Table, attendance: &Attendance) -> Option<String> {
    let is_fit = |beat: &&Heartbeat| {
        beat.gateway == Some(true)
            && !beat.is_leaving
            && attendance.presence(&beat.session) == Presence::Heard
    };
    let heir = attendance
        .live()
        .map(|member| &member.beat)
        .filter(is_fit)
        .min_by_key(|beat| (beat.is_hindered, beat.since));
    let cause = match table.leases.leader.as_ref().map(|lease| &*lease.holder) {
        None => heir.map(|_| String::new())?,
        Some(holder) => {
            let is_leaving = attendance.member(holder).is_some_and(|member| member.beat.is_leaving);
            if attendance.presence(holder).is_live() && !(is_leaving && heir.is_some()) {
                return None;
            }
            format!("leader {} {}; ", name_of(holder), departure(holder, attendance))
        }
    };
    table.leases.leader = heir.map(|heir| Lease { holder: heir.session.clone(), token: table.token });
    Some(match heir {
        Some(heir) => format!("{cause}gateway {} becomes the leader", heir.name()),
        None => format!("{cause}no gateway can take its place"),
    })
}

fn departure(session: &str, attendance: &Attendance) -> &'static str {
    match attendance.presence(session) {
        Presence::Expired => "has gone silent",
        Presence::Left => "has left",
        Presence::Heard | Presence::Doubtful => "is leaving",
    }
}

/// Describes a move. `to` has the new holder of each partition.
fn tell(reason: Reason, from: Option<&str>, to: &[Option<&str>], attendance: &Attendance) -> String {
    let names: BTreeSet<_> = to.iter().flatten().map(|session| name_of(session)).collect();
    let names = Vec::from_iter(names);
    let takers = match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    };
    let (count, verb) = match to.len() {
        1 => ("1 partition".to_owned(), "moves"),
        count => (format!("{count} partitions"), "move"),
    };
    let Some(session) = from else {
        return match (reason, names.len()) {
            (Reason::Joined, 1) => format!("worker {takers} has joined, and takes {count}"),
            (Reason::Joined, _) => format!("workers {takers} have joined, and take {count}"),
            _ => format!("{count} that had no worker {verb} to {takers}"),
        };
    };
    let (from, departure) = (name_of(session), departure(session, attendance));
    let moved = format!("{count} {verb} from worker {from} to {takers}");
    match reason {
        _ if names.is_empty() => format!("worker {from} {departure}; no worker can take its {count}"),
        Reason::Orphaned | Reason::Leaving => {
            format!("worker {from} {departure}; its {count} {verb} to {takers}")
        }
        Reason::Overloaded => format!("worker {from} is overloaded; {count} {verb} to {takers}"),
        Reason::Wished => format!("{moved}, at an operator's request"),
        Reason::Gathered => format!("{moved}, where the same readings are needed"),
        Reason::Joined | Reason::Evened => format!("{moved}, to balance the instances"),
    }
}
