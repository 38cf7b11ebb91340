//! An approximate least-recently-used cache.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// It has two generations. When the younger is full, the older is dropped.
pub struct Recent<K, V> {
    young: FxHashMap<K, (V, usize)>,
    old: FxHashMap<K, (V, usize)>,
    weight: usize,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { young: FxHashMap::default(), old: FxHashMap::default(), weight: 0 }
    }
}

impl<K: Eq + Hash + Clone, V: Clone> Recent<K, V> {
    pub fn get(&mut self, key: &K) -> Option<V> {
        if let Some((value, weight)) = self.old.remove(key) {
            self.put(key.clone(), value, weight);
        }
        self.young.get(key).map(|(value, _)| value.clone())
    }

    pub fn put(&mut self, key: K, value: V, weight: usize) {
        self.weight += weight;
        self.weight -= self.young.insert(key, (value, weight)).map_or(0, |(_, before)| before);
    }

    /// Starts a new generation if the younger one is over the weight limit `most`. Call it between uses.
    pub fn age(&mut self, most: usize) {
        if self.weight > most {
            self.old = std::mem::take(&mut self.young);
            self.weight = 0;
        }
    }
}
