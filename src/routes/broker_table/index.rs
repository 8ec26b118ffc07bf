//! An index from one key to many values.

use std::collections::BTreeSet;
use std::hash::Hash;

use hashbrown::HashMap;

/// Values come in order, so that what follows from them does not depend on a hash.
#[derive(Default)]
pub struct Index<K, V>(HashMap<K, BTreeSet<V>>);

impl<K: Hash + Eq, V: Ord + Clone> Index<K, V> {
    pub fn contains(&self, key: &K) -> bool {
        self.0.contains_key(key)
    }

    pub fn get(&self, key: &K) -> Vec<V> {
        self.0.get(key).into_iter().flatten().cloned().collect()
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.0.entry(key).or_default().insert(value);
    }

    pub fn remove(&mut self, key: &K, value: &V) {
        if self.0.get_mut(key).is_some_and(|values| values.remove(value) && values.is_empty()) {
            self.0.remove(key);
        }
    }
}
