//! A copy-on-write hash map: clones share their unchanged shards.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

/// The number of shards. A change copies at most one shard, and a copy of the map one pointer for each shard.
const SHARDS: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct SharedMap<K, V>([Arc<FxHashMap<K, V>>; SHARDS]);

impl<K, V> Default for SharedMap<K, V> {
    fn default() -> Self {
        let empty = Arc::default();
        Self(std::array::from_fn(|_| Arc::clone(&empty)))
    }
}

/// The middle bits, since a shard's own table goes by the lowest and the highest.
#[inline]
fn shard_of(key: &(impl Hash + ?Sized)) -> usize {
    (FxBuildHasher.hash_one(key) >> 32) as usize % SHARDS
}

impl<K: Clone + Eq + Hash, V: Clone> SharedMap<K, V> {
    #[inline]
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.0[shard_of(key)].get(key)
    }

    /// The part of the map that holds this key, if any does. No other key may be put there.
    pub fn shard_mut<Q: Hash + ?Sized>(&mut self, key: &Q) -> &mut FxHashMap<K, V>
    where
        K: Borrow<Q>,
    {
        Arc::make_mut(&mut self.0[shard_of(key)])
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.shard_mut(&key).insert(key, value);
    }

    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.get(key)?;
        self.shard_mut(key).remove(key)
    }
}
