//! The topic table: its shards, and which of them has a name.

use std::array;
use std::hash::BuildHasher;
use std::hint::black_box;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use arrayvec::ArrayVec;
use foldhash::quality::RandomState;

use super::shard::{Key, Shard};

/// With 1,024 shards, a million topics make shards of some 50 kB, which copy in microseconds.
pub(in crate::routes) const SHARD_BITS: u32 = 10;

/// The shards stand in this many rows of this many, so that a change to one clones 64 pointers and not 1,024.
const ROW: usize = 1 << (SHARD_BITS / 2);

/// About as many loads as a core can have in flight.
pub const PREFETCH_BATCH: usize = 32;

#[derive(Clone)]
pub(super) struct Topics {
    /// Randomly keyed, since peers choose the names.
    hasher: RandomState,
    /// A power of two. Only tests use fewer than there are.
    pub shard_count: usize,
    rows: [Arc<[Shard; ROW]>; ROW],
}

impl Topics {
    pub fn new(shard_bits: u32) -> Self {
        let empty = Shard::empty();
        let row = Arc::new(array::from_fn(|_| empty.clone()));
        let rows = array::from_fn(|_| Arc::clone(&row));
        Self { hasher: RandomState::default(), shard_count: 1 << shard_bits, rows }
    }

    pub fn shards(&self) -> impl Iterator<Item = &Shard> {
        (0..self.shard_count).map(|shard| &self[shard])
    }

    /// The shard comes from one half of the hash, and the place within it from the other.
    #[inline]
    pub fn locate<'a>(&self, topic: &'a str) -> (usize, Key<'a>) {
        let hash = self.hasher.hash_one(topic);
        ((hash >> 32) as usize & (self.shard_count - 1), Key::new(hash as u32, topic.as_bytes()))
    }

    /// Each pass is a run of loads that do not depend on each other, which the processor overlaps by itself.
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = (usize, Key<'a>)>) {
        let keys: ArrayVec<_, PREFETCH_BATCH> = keys.take(PREFETCH_BATCH).collect();
        let buckets: ArrayVec<_, PREFETCH_BATCH> =
            keys.iter().map(|&(shard, key)| self[shard].bucket(key)).collect();
        black_box(
            buckets
                .iter()
                .fold(0, |sum, bucket| sum ^ bucket.first().unwrap_or(&0) ^ bucket.last().unwrap_or(&0)),
        );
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
