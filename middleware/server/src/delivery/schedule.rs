//! The messages that have been read and not yet accepted, and which of them go into the next call.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::encoder::Message;

/// A call ends with the message that takes it past this size.
const LARGEST_CALL_BYTES: usize = 1 << 20;

/// Messages that are sent together, oldest first.
pub(super) type Call = Vec<Arc<Message>>;

/// What has been delivered beyond a subscription's cursor: everything up to `through`, except for the keys in `behind`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Ahead {
    through: u64,
    /// Each key, with the cursor of its first message that has not been accepted. Sorted.
    behind: Vec<(u64, u64)>,
}

impl Ahead {
    pub fn is_empty(&self) -> bool {
        self.through == 0
    }

    fn covers(&self, message: &Message) -> bool {
        let own = self.behind.binary_search_by_key(&message.key, |(key, _)| *key);
        message.cursor <= self.through && own.ok().is_none_or(|at| message.cursor < self.behind[at].1)
    }
}

/// Keeps the messages of one key in order: a key is in one call at a time.
#[derive(Default)]
pub(super) struct Schedule {
    /// The stream has been read up to this cursor.
    read: u64,
    queues: HashMap<u64, VecDeque<Arc<Message>>>,
    /// Each key, under the cursor of its oldest message.
    heads: BTreeMap<u64, u64>,
    /// The subset of `heads` whose keys have no call in flight.
    ready: BTreeMap<u64, u64>,
    /// What an earlier task had delivered.
    inherited: Ahead,
    /// The latest cursor that has been accepted.
    accepted: u64,
    count: usize,
    bytes: usize,
}

impl Schedule {
    pub fn new(cursor: u64, inherited: Ahead) -> Self {
        Self { read: cursor, accepted: inherited.through, inherited, ..Self::default() }
    }

    pub fn read(&self) -> u64 {
        self.read
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.queues.values().flatten().map(Arc::as_ref)
    }

    /// The cursor up to which everything has been accepted, filtered out or missed.
    pub fn cursor(&self) -> u64 {
        self.heads.first_key_value().map_or(self.read, |(first, _)| first - 1)
    }

    pub fn ahead(&self) -> Ahead {
        if self.accepted <= self.cursor() {
            return Ahead::default();
        }
        let held = self.heads.range(..self.accepted).map(|(cursor, key)| (*key, *cursor));
        // These keys have messages that are yet to be read again.
        let unread = self.inherited.behind.iter().filter(|_| self.read < self.inherited.through);
        let unread = unread.map(|(key, cursor)| (*key, (self.read + 1).max(*cursor)));
        let behind: BTreeMap<_, _> = unread.chain(held).collect();
        Ahead { through: self.accepted, behind: behind.into_iter().collect() }
    }

    /// Adds the messages that were read from the stream, up to the cursor `next`.
    pub fn add(&mut self, messages: Vec<Message>, next: u64) {
        for message in messages.into_iter().filter(|message| !self.inherited.covers(message)) {
            let queue = self.queues.entry(message.key).or_default();
            if queue.is_empty() {
                self.heads.insert(message.cursor, message.key);
                self.ready.insert(message.cursor, message.key);
            }
            (self.count, self.bytes) = (self.count + 1, self.bytes + message.size());
            queue.push_back(message.into());
        }
        self.read = next;
    }

    pub fn has_call(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The oldest messages whose keys are in no other call, and at most `most` of them.
    pub fn next_call(&mut self, most: usize) -> Call {
        let (mut call, mut bytes) = (Call::new(), 0);
        // The next message of each key that is in this call: its key and its place in the queue, by cursor.
        let mut following = BTreeMap::<u64, (u64, usize)>::new();
        while call.len() < most && bytes < LARGEST_CALL_BYTES {
            let first_ready = self.ready.first_key_value().map_or(u64::MAX, |(cursor, _)| *cursor);
            let older = following.first_entry().filter(|entry| *entry.key() < first_ready);
            let next = older.map(|entry| entry.remove()).or_else(|| Some((self.ready.pop_first()?.1, 0)));
            let Some((key, place)) = next else { break };
            let queue = &self.queues[&key];
            following.extend(queue.get(place + 1).map(|next| (next.cursor, (key, place + 1))));
            bytes += queue[place].body.len();
            call.push(queue[place].clone());
        }
        call
    }

    pub fn accepted(&mut self, call: &Call) {
        for message in call {
            let queue = self.queues.get_mut(&message.key).expect("a call's messages are held");
            queue.pop_front();
            self.heads.remove(&message.cursor);
            self.ready.remove(&message.cursor);
            if let Some(next) = queue.front() {
                self.heads.insert(next.cursor, next.key);
                self.ready.insert(next.cursor, next.key);
            } else {
                self.queues.remove(&message.key);
            }
            (self.count, self.bytes) = (self.count - 1, self.bytes - message.size());
            self.accepted = self.accepted.max(message.cursor);
        }
    }

    /// Records a failed call, so that its messages are sent again.
    pub fn failed(&mut self, call: &Call) {
        let heads = call.iter().filter(|message| self.heads.contains_key(&message.cursor));
        self.ready.extend(heads.map(|message| (message.cursor, message.key)));
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    /// Adds the next few of a stream with these keys.
    fn read(schedule: &mut Schedule, keys: &[u64], count: usize) {
        let cursors = schedule.read() + 1..=(schedule.read() + count as u64).min(keys.len() as u64);
        let message = |cursor: u64| Message { cursor, key: keys[cursor as usize - 1], ..Message::default() };
        schedule.add(cursors.clone().map(message).collect(), *cursors.end());
    }

    fn cursors(call: &Call) -> Vec<u64> {
        call.iter().map(|message| message.cursor).collect()
    }

    #[test]
    fn a_key_waits_for_its_earlier_call_and_others_pass_it() {
        let mut schedule = Schedule::default();
        read(&mut schedule, &[7, 7, 8, 7, 9, 8], 6);
        let (first, second) = (schedule.next_call(1), schedule.next_call(10));
        assert_eq!((cursors(&first), cursors(&second)), (vec![1], vec![3, 5, 6]));
        assert!(!schedule.has_call());
        schedule.accepted(&first);
        assert_eq!((cursors(&schedule.next_call(10)), schedule.cursor()), (vec![2, 4], 1));
    }

    #[test]
    fn through_failures_and_restarts_each_message_is_accepted_once_and_in_its_keys_order() {
        for seed in 0..200 {
            let mut random = StdRng::seed_from_u64(seed);
            let keys: Vec<u64> = (0..200).map(|_| random.gen_range(0..12u64).saturating_sub(6)).collect();
            let (mut schedule, mut calls, mut accepted) =
                (Schedule::default(), Vec::<Call>::new(), Vec::new());
            while schedule.cursor() < 200 {
                match random.gen_range(0..40) {
                    0 => (schedule, calls) = (Schedule::new(schedule.cursor(), schedule.ahead()), Vec::new()),
                    1..8 => read(&mut schedule, &keys, random.gen_range(1..20)),
                    8..24 if schedule.has_call() => calls.push(schedule.next_call(random.gen_range(1..4))),
                    _ if calls.is_empty() => {}
                    roll => {
                        let call = calls.swap_remove(random.gen_range(0..calls.len()));
                        if roll % 4 == 0 {
                            schedule.failed(&call);
                        } else {
                            schedule.accepted(&call);
                            accepted.extend(cursors(&call));
                        }
                    }
                }
            }
            let mut expected = Vec::from_iter(1..=200);
            let key = |cursor: &u64| keys[*cursor as usize - 1];
            accepted.sort_by_key(key);
            expected.sort_by_key(key);
            assert_eq!(accepted, expected, "seed {seed}");
        }
    }
}
