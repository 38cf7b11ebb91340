//! Fencing: which entries are valid. Every process reads the same journal, so all decide alike.
//!
//! A lease only says who should act. A write is valid only if its author's claim is still the latest at the point where
//! the write lands, so a process that was frozen or cut off can do no harm.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_storage::Change;
use serde::{Deserialize, Serialize};

use super::anchors::Anchors;
use super::entry::{Commit, Deed, Entry, Mark};

/// The fencing state as of one position.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Fences {
    pub position: u64,
    #[serde(rename = "steward")]
    pub leader: Tenure,
    /// By partition.
    pub posts: Vec<Post>,
    /// By stream, where it was last cleared.
    cleared: BTreeMap<String, u64>,
    pub anchors: Anchors,
    /// From here on, no entry may name a part before this number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    purged_before: Option<u64>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Tenure {
    token: u64,
    /// The position of its claim.
    pub claim: u64,
}

/// A partition's holder, and its last [`Commit`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Post {
    pub tenure: Tenure,
    pub through: u64,
    pub clock: i64,
    pub backlog: bool,
    pub marks: Arc<BTreeMap<u16, Mark>>,
    pub needed: u64,
}

impl Tenure {
    /// Records a claim. The holder may claim again, which fences off what it has sent before.
    fn claim(&mut self, token: u64, position: u64) -> bool {
        let is_granted = token >= self.token;
        if is_granted {
            *self = Self { token, claim: position };
        }
        is_granted
    }
}

impl Fences {
    pub fn new(partitions: u16) -> Self {
        let posts = vec![Post::default(); partitions.into()];
        Self {
            position: 0,
            leader: Tenure::default(),
            posts,
            cleared: BTreeMap::new(),
            anchors: Anchors::default(),
            purged_before: None,
        }
    }

    /// Applies the next entry. False if it is void.
    pub fn admit(&mut self, position: u64, deed: &Deed, documents: &[Change]) -> bool {
        self.position = position;
        let counts = match deed {
            _ if self.is_superseded(deed) => false,
            Deed::Readings | Deed::Restored | Deed::Write { .. } => true,
            Deed::Expired => false,
            Deed::Purge { before } => {
                self.purged_before = self.purged_before.max(Some(*before));
                true
            }
            Deed::Leader { token } => self.leader.claim(*token, position),
            Deed::Claim { leases } => {
                let mut granted = false;
                for (partition, token) in leases {
                    let post = self.posts.get_mut(usize::from(*partition));
                    granted |= post.is_some_and(|post| post.tenure.claim(*token, position));
                }
                granted
            }
            // A commit from beyond the journal's end rests on entries that the broker has lost.
            Deed::Commit(commit) if commit.through >= position => false,
            Deed::Commit(commit) => {
                self.commit(commit);
                true
            }
        };
        for change in documents.iter().filter(|_| counts) {
            if let Change::Clear { stream } = change {
                self.cleared.insert(stream.clone(), position);
            }
        }
        if counts && !matches!(deed, Deed::Commit(_)) && !documents.is_empty() {
            self.anchors.note(position, documents, self.through());
        }
        counts
    }

    /// Whether an entry was sent under a claim that is no longer the latest, and so is void whatever it holds.
    pub fn is_superseded(&self, deed: &Deed) -> bool {
        match deed {
            Deed::Write { leader: Some(claim) } => *claim != self.leader.claim,
            Deed::Commit(commit) => !self.is_current(commit.claim, commit.partitions.iter().copied()),
            _ => false,
        }
    }

    /// Whether an entry came after the purge of one of its parts was announced, and so is void.
    pub fn is_expired(&self, entry: &Entry) -> bool {
        entry.lowest_chunk().zip(self.purged_before).is_some_and(|(lowest, before)| lowest < before)
    }

    fn commit(&mut self, commit: &Commit) {
        let marks = commit.marks.clone().map(Arc::new);
        for partition in &commit.partitions {
            let post = &mut self.posts[usize::from(*partition)];
            (post.through, post.clock, post.backlog) = (commit.through, commit.clock, commit.backlog);
            marks.iter().for_each(|marks| post.marks = marks.clone());
            post.needed = commit.needed.unwrap_or(post.needed);
        }
    }

    pub fn is_current(&self, claim: u64, mut partitions: impl Iterator<Item = u16>) -> bool {
        partitions.all(|one| self.posts.get(usize::from(one)).is_some_and(|post| post.tenure.claim == claim))
    }

    /// Whether a worker's output for this stream, as of that position, was for a request that has been deleted since.
    pub fn is_outdated(&self, stream: &str, through: u64) -> bool {
        self.cleared.get(stream).is_some_and(|cleared| *cleared > through)
    }

    /// The position that every partition has been brought to.
    pub fn through(&self) -> u64 {
        self.posts.iter().map(|post| post.through).min().unwrap_or(0)
    }

    /// From where a partition's readings are needed, by any of those who read them.
    pub fn mark(&self, partition: u16) -> Mark {
        let own = self.posts[usize::from(partition)].marks.get(&partition).copied().unwrap_or(Mark::START);
        self.posts.iter().filter_map(|post| post.marks.get(&partition).copied()).fold(own, Mark::min)
    }

    /// Every entry up to this position has been evaluated, and no window needs it.
    pub fn needed(&self) -> u64 {
        self.posts.iter().map(|post| post.needed).min().unwrap_or(0)
    }

    /// The position up to which no worker needs any entry.
    pub fn spent(&self) -> u64 {
        (0..self.posts.len() as u16)
            .map(|partition| self.mark(partition).after)
            .fold(self.through(), u64::min)
    }
}

#[cfg(test)]
mod tests {
    use super::{Change, Commit, Deed, Fences};

    fn commit(claim: u64, partitions: &[u16], through: u64) -> Deed {
        Deed::Commit(Commit { claim, partitions: partitions.into(), through, ..Commit::default() })
    }

    fn verdicts(deeds: &[Deed]) -> (Vec<bool>, Fences) {
        let mut fences = Fences::new(2);
        ((1..).zip(deeds).map(|(position, deed)| fences.admit(position, deed, &[])).collect(), fences)
    }

    #[test]
    fn a_worker_that_has_lost_one_partition_can_neither_commit_nor_claim_it_back() {
        let (verdicts, fences) = verdicts(&[
            Deed::Claim { leases: vec![(0, 1), (1, 1)] },
            commit(1, &[0, 1], 1),
            Deed::Claim { leases: vec![(1, 2)] },
            commit(1, &[0, 1], 3),
            Deed::Claim { leases: vec![(0, 1), (1, 1)] },
            commit(5, &[0, 1], 5),
            commit(5, &[0], 6),
        ]);
        assert_eq!(verdicts, [true, true, true, false, true, false, true]);
        assert_eq!(fences.posts.iter().map(|post| post.through).collect::<Vec<_>>(), [6, 1]);
    }

    #[test]
    fn a_new_claim_voids_what_its_own_author_still_had_under_way() {
        let claim = Deed::Claim { leases: vec![(0, 1)] };
        assert_eq!(verdicts(&[claim.clone(), claim, commit(1, &[0], 1)]).0, [true, true, false]);
    }

    #[test]
    fn only_the_latest_leader_changes_anything() {
        let write = |claim| Deed::Write { leader: Some(claim) };
        let deeds = [
            Deed::Leader { token: 4 },
            Deed::Leader { token: 5 },
            write(1),
            Deed::Leader { token: 4 },
            write(2),
        ];
        assert_eq!(verdicts(&deeds).0, [true, true, false, false, true]);
    }

    #[test]
    fn matches_found_before_a_deletion_are_not_those_of_a_later_request() {
        let mut fences = Fences::new(1);
        fences.admit(7, &Deed::Write { leader: None }, &[Change::Clear { stream: "requests/jam".into() }]);
        assert_eq!([6, 7].map(|through| fences.is_outdated("requests/jam", through)), [true, false]);
    }
}
