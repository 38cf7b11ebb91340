//! Which partitions belong together because they read each other.

use std::collections::BTreeSet;

use super::{Partition, ROOM};

/// For each partition, those that it reads or that read it.
pub(super) fn links(partitions: &[Partition]) -> Vec<BTreeSet<usize>> {
    let mut links = vec![BTreeSet::new(); partitions.len()];
    for (reader, partition) in partitions.iter().enumerate() {
        let reads = partition.reads.iter().map(|&read| usize::from(read));
        for read in reads.filter(|&read| read != reader && read < partitions.len()) {
            links[reader].insert(read);
            links[read].insert(reader);
        }
    }
    links
}

/// Groups the linked partitions. Each partition is in one group. Linked ones that would overload a worker, or that
/// number more than `largest`, are left ungrouped: a few stray links can chain the whole cluster together.
pub(super) fn groups(links: &[BTreeSet<usize>], loads: &[f64], largest: usize) -> Vec<Vec<usize>> {
    let (mut groups, mut is_seen) = (Vec::new(), vec![false; links.len()]);
    for first in 0..links.len() {
        let (mut group, mut open) = (Vec::new(), vec![first]);
        while let Some(partition) = open.pop() {
            if !std::mem::replace(&mut is_seen[partition], true) {
                group.push(partition);
                open.extend(&links[partition]);
            }
        }
        if group.len() > largest || group.iter().map(|&partition| loads[partition]).sum::<f64>() > ROOM {
            groups.extend(group.into_iter().map(|partition| vec![partition]));
        } else if !group.is_empty() {
            groups.push(group);
        }
    }
    groups
}
