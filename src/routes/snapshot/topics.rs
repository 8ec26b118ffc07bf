//! The topic table: its shards, and which of them has a name.

use std::hash::{BuildHasher, Hash};
use std::hint::black_box;

use arrayvec::ArrayVec;
use foldhash::quality::RandomState;

use super::grid::Grid;
use super::placement::PlacementId;
use super::records::Key;
use super::shard::Shard;

/// With 1,024 shards, a million topics make shards of some 30 kB, which copy in microseconds.
pub(in crate::routes) const SHARD_BITS: u32 = 10;

/// About as many loads as a core can have in flight.
pub const FIND_BATCH: usize = 32;

#[derive(Clone)]
pub(super) struct Topics {
    /// Randomly keyed, since peers choose the names.
    hasher: RandomState,
    /// A power of two. Only tests use fewer than there are.
    pub shard_count: usize,
    pub shards: Grid<Shard, { 1 << (SHARD_BITS / 2) }>,
}

impl Default for Topics {
    fn default() -> Self {
        Self { hasher: RandomState::default(), shard_count: 1 << SHARD_BITS, shards: Grid::default() }
    }
}

impl Topics {
    /// The shard comes from one half of the hash, and the place within it from the other.
    #[inline(always)]
    pub fn locate<'a>(&self, topic: &'a str) -> (usize, Key<'a>) {
        let hash = self.hash(topic);
        (self.shard_of(hash), Key::new(hash, topic.as_bytes()))
    }

    #[inline(always)]
    pub fn shard_of(&self, hash: u64) -> usize {
        (hash >> 32) as usize & (self.shard_count - 1)
    }

    #[inline(always)]
    pub fn hash(&self, value: impl Hash) -> u64 {
        self.hasher.hash_one(value)
    }

    /// Finds up to [`FIND_BATCH`] topics. Each pass is a run of loads that do not depend on each other, which the
    /// processor overlaps by itself.
    #[inline(always)]
    pub fn find_all<'a, 'k>(
        &'a self,
        keys: impl Iterator<Item = (usize, Key<'k>)>,
        mut found: impl FnMut(&'a Shard, Key<'k>, &'a [PlacementId]),
    ) {
        let mut probes = ArrayVec::<_, FIND_BATCH>::new();
        for (shard, key) in keys {
            probes.push((&self.shards[shard], key, &[][..]));
        }
        probes.iter_mut().for_each(|(shard, key, bucket)| *bucket = shard.bucket(*key));
        let ends =
            probes.iter().map(|(.., bucket)| bucket.first().unwrap_or(&0) ^ bucket.last().unwrap_or(&0));
        black_box(ends.fold(0, |sum, ends| sum ^ ends));
        for &(shard, key, bucket) in &probes {
            found(shard, key, shard.ids_in(bucket, key));
        }
    }
}
