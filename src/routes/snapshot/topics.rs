//! The topic table: its shards, and which of them has a name.

use std::array;
use std::hash::{BuildHasher, Hash};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::quality::RandomState;

use super::shard::{Key, Shard};

/// With 1,024 shards, a million topics make shards of some 50 kB, which copy in microseconds.
pub(in crate::routes) const SHARD_BITS: u32 = 10;

/// The shards stand in this many rows of this many, so that a change to one clones 64 pointers and not 1,024.
const ROW: usize = 1 << (SHARD_BITS / 2);

#[derive(Clone)]
pub(super) struct Topics {
    /// Randomly keyed, since peers choose the names.
    hasher: RandomState,
    /// A power of two. Only tests use fewer than there are.
    pub shard_count: usize,
    rows: [Arc<[Shard; ROW]>; ROW],
}

impl Default for Topics {
    fn default() -> Self {
        let empty = Shard::empty();
        let row = Arc::new(array::from_fn(|_| empty.clone()));
        let rows = array::from_fn(|_| Arc::clone(&row));
        Self { hasher: RandomState::default(), shard_count: 1 << SHARD_BITS, rows }
    }
}

impl Topics {
    /// The shard comes from one half of the hash, and the place within it from the other.
    #[inline(always)]
    pub fn locate<'a>(&self, topic: &'a str) -> (usize, Key<'a>) {
        let hash = self.hash(topic);
        (self.shard_of(hash), Key::new(hash as u32, topic.as_bytes()))
    }

    #[inline(always)]
    pub fn shard_of(&self, hash: u64) -> usize {
        (hash >> 32) as usize & (self.shard_count - 1)
    }

    #[inline(always)]
    pub fn hash(&self, value: impl Hash) -> u64 {
        self.hasher.hash_one(value)
    }
}

impl Index<usize> for Topics {
    type Output = Shard;

    #[inline]
    fn index(&self, shard: usize) -> &Shard {
        &self.rows[shard / ROW % ROW][shard % ROW]
    }
}

impl IndexMut<usize> for Topics {
    fn index_mut(&mut self, shard: usize) -> &mut Shard {
        &mut Arc::make_mut(&mut self.rows[shard / ROW])[shard % ROW]
    }
}
