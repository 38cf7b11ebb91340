//! A copy-on-write sorted map: clones share their unchanged chunks.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashSet;

/// The maximum size of a chunk. A change copies one chunk, and a copy of the map one pointer for each chunk.
const MAX_CHUNK: usize = 512;
/// A full chunk grows by this many entries.
const GROWTH: usize = 64;

#[derive(Clone)]
pub struct ChunkedMap<K, V> {
    /// None is empty.
    chunks: Vec<Arc<Vec<(K, V)>>>,
    /// For each chunk but the first, a key that parts it from the one before. A search reads no other chunk.
    bounds: Vec<K>,
}

impl<K, V> Default for ChunkedMap<K, V> {
    fn default() -> Self {
        Self { chunks: Vec::new(), bounds: Vec::new() }
    }
}

impl<K: Ord + Copy, V: Clone> ChunkedMap<K, V> {
    /// The chunk in which a key belongs, and where in it the key is or would be.
    fn find(&self, key: K) -> (usize, Result<usize, usize>) {
        let number = self.bounds.partition_point(|bound| *bound <= key);
        let chunk = self.chunks.get(number);
        (number, chunk.map_or(Err(0), |chunk| chunk.binary_search_by_key(&key, |(own, _)| *own)))
    }

    pub fn get(&self, key: K) -> Option<&V> {
        let (number, at) = self.find(key);
        at.ok().map(|at| &self.chunks[number][at].1)
    }

    pub fn insert(&mut self, key: K, value: V) {
        let (number, at) = self.find(key);
        if self.chunks.is_empty() {
            self.chunks.push(Arc::default());
        }
        let chunk = Arc::make_mut(&mut self.chunks[number]);
        match at {
            Ok(at) => chunk[at].1 = value,
            Err(at) => {
                // Doubling would leave a third of the memory unused.
                if chunk.len() == chunk.capacity() {
                    chunk.reserve_exact(GROWTH);
                }
                chunk.insert(at, (key, value));
            }
        }
        if chunk.len() >= MAX_CHUNK {
            let upper = chunk.split_off(MAX_CHUNK / 2);
            chunk.shrink_to_fit();
            self.bounds.insert(number, upper[0].0);
            self.chunks.insert(number + 1, upper.into());
        }
    }

    pub fn remove(&mut self, key: K) {
        match self.find(key) {
            (number, Ok(_)) if self.chunks[number].len() == 1 => {
                self.chunks.remove(number);
                if !self.bounds.is_empty() {
                    self.bounds.remove(number.saturating_sub(1));
                }
            }
            (number, Ok(at)) => _ = Arc::make_mut(&mut self.chunks[number]).remove(at),
            (_, Err(_)) => {}
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &(K, V)> {
        self.chunks.iter().flat_map(|chunk| chunk.iter())
    }

    /// From the first key that is not below this one.
    pub fn iter_from(&self, key: K) -> impl Iterator<Item = &(K, V)> {
        let (number, Ok(at) | Err(at)) = self.find(key);
        let mut chunks = self.chunks[number..].iter();
        let first = chunks.next().map_or(&[][..], |chunk| &chunk[at..]);
        first.iter().chain(chunks.flat_map(|chunk| chunk.iter()))
    }

    /// The keys that only one of two maps has, or whose values are not the `same`. Sorted. It looks into no
    /// chunk that they share.
    pub fn differences(&self, other: &Self, same: impl Fn(&V, &V) -> bool) -> BTreeSet<K> {
        let mut keys = BTreeSet::new();
        for (one, other) in [(self, other), (other, self)] {
            let shared: FxHashSet<_> = other.chunks.iter().map(Arc::as_ptr).collect();
            let own = one.chunks.iter().filter(|chunk| !shared.contains(&Arc::as_ptr(chunk)));
            for (key, value) in own.flat_map(|chunk| chunk.iter()) {
                if !other.get(*key).is_some_and(|theirs| same(value, theirs)) {
                    keys.insert(*key);
                }
            }
        }
        keys
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_and_leaves_its_copies_alone() {
        let (mut map, mut plain, mut copies) = (ChunkedMap::default(), BTreeMap::new(), Vec::new());
        let mut random = StdRng::seed_from_u64(1);
        // It grows to several chunks, and is then emptied.
        for step in 0..40_000 {
            let key = if step < 37_000 { random.gen_range(0..3_000) } else { step - 37_000 };
            if step < 20_000 && random.gen_bool(0.8) {
                map.insert(key, step);
                plain.insert(key, step);
            } else {
                map.remove(key);
                plain.remove(&key);
            }
            let key = random.gen_range(0..3_001);
            assert_eq!(map.get(key), plain.get(&key));
            assert!(map.iter_from(key).map(|(k, v)| (k, v)).take(3).eq(plain.range(key..).take(3)));
            copies.extend((step % 1_000 == 0).then(|| (map.clone(), plain.clone())));
        }
        assert!(map.chunks.is_empty());
        assert!(copies.into_iter().all(|(map, plain)| map.iter().copied().eq(plain)));
    }

    #[test]
    fn a_change_copies_one_chunk() {
        let mut map = ChunkedMap::default();
        (0..10_000).for_each(|key| map.insert(key, 0));
        let mut copy = map.clone();
        copy.insert(5_000, 1);
        assert_eq!(map.chunks.iter().zip(&copy.chunks).filter(|(a, b)| !Arc::ptr_eq(a, b)).count(), 1);
    }
}
