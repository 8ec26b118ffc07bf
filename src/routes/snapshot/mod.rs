//! The route table as immutable snapshots of pre-encoded pieces.
//!
//! ```text
//! shards      topic name -> placement ids, in broker-name order
//! placements  id -> a group and its queues, both as JSON; or nothing, once the group is dead
//! encoded     the JSON of all placements in one buffer for each form
//! ```
//!
//! **A reader** loads the current snapshot, probes one shard, and copies two encoded pieces for each id.
//!
//! **The writer** edits a draft that shares all its parts with the published snapshot, copies a part before it first
//! changes it, and publishes with one pointer swap. A change to a group or to its write permission encodes that
//! group's few placements again and touches no topic. So does its death: its placements are emptied, readers skip
//! them, and a later sweep takes their ids out of the shards. An id is reused only when no topic has it.
//!
//! **Neither waits for the other.** A reader keeps the snapshot that it loaded, whole. The writer keeps each replaced
//! snapshot until no reader has it, so the cost of freeing one never falls to a worker.

mod encoded;
mod placement;
mod placement_table;
mod reply;
mod shard;
mod store;

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::hint::black_box;
use std::sync::Arc;

use arrayvec::ArrayVec;
use foldhash::quality::RandomState;
use hashbrown::HashMap;

use self::encoded::EncodedPlacements;
use self::placement::{Piece, Placement};
use self::shard::{Key, Record, Shard};
pub(super) use self::store::SnapshotStore;
use super::TopicFilter;
use super::group::Group;

/// With 1,024 shards, a million topics make shards of some 50 kB, which copy in microseconds.
pub(super) const SHARD_BITS: u32 = 10;

/// About as many loads as a core can have in flight.
pub const PREFETCH_BATCH: usize = 32;

#[derive(Clone)]
pub struct Snapshot {
    pub(super) generation: u64,
    pub(super) groups: Arc<BTreeMap<String, Arc<Group>>>,
    /// Randomly keyed, since peers choose the names.
    hasher: RandomState,
    /// A power of two of them.
    shards: Arc<[Shard]>,
    placements: Arc<Vec<Option<Arc<Placement>>>>,
    /// By JSON form.
    encoded: Arc<[EncodedPlacements; 2]>,
    /// The `topicQueueMappingByBroker` of static topics.
    mappings: Arc<HashMap<String, Arc<Piece>>>,
}

impl Snapshot {
    fn empty(shard_bits: u32) -> Self {
        Self {
            generation: 0,
            groups: Arc::default(),
            hasher: RandomState::default(),
            shards: vec![Shard::empty(); 1 << shard_bits].into(),
            placements: Arc::default(),
            encoded: Arc::new(EncodedPlacements::both_forms(&[])),
            mappings: Arc::default(),
        }
    }

    /// The shard comes from one half of the hash, and the place within it from the other.
    #[inline]
    fn locate<'a>(&self, topic: &'a str) -> (usize, Key<'a>) {
        let hash = self.hasher.hash_one(topic);
        ((hash >> 32) as usize & (self.shards.len() - 1), Key { hash: hash as u32, name: topic.as_bytes() })
    }

    #[inline]
    fn record(&self, topic: &str) -> Option<Record<'_>> {
        let (shard, key) = self.locate(topic);
        self.shards[shard].get(key)
    }

    #[inline]
    fn live_placements<'a>(&'a self, record: Record<'a>) -> impl Iterator<Item = &'a Placement> + Clone {
        record.ids().filter_map(|id| self.placements[id as usize].as_deref())
    }

    /// Each pass is a run of loads that do not depend on each other, which the processor overlaps by itself.
    pub(super) fn prefetch<'t>(&self, topics: impl Iterator<Item = &'t str>) {
        let keys: ArrayVec<_, PREFETCH_BATCH> =
            topics.take(PREFETCH_BATCH).map(|topic| self.locate(topic)).collect();
        let buckets: ArrayVec<_, PREFETCH_BATCH> =
            keys.iter().map(|&(shard, key)| self.shards[shard].bucket(key)).collect();
        black_box(
            buckets
                .iter()
                .fold(0, |sum, bucket| sum ^ bucket.first().unwrap_or(&0) ^ bucket.last().unwrap_or(&0)),
        );
    }

    pub(super) fn topics(&self, filter: &TopicFilter) -> impl Iterator<Item = &str> {
        let entries = |record| {
            self.live_placements(record).map(|placement| (&*placement.group.group, placement.queues))
        };
        let admitted =
            self.shards.iter().flat_map(Shard::records).filter(move |&record| filter.admits(entries(record)));
        admitted.map(|record| str::from_utf8(record.key.name).expect("names are stored from strings"))
    }
}
