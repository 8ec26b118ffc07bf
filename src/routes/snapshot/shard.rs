//! One shard of the topic table: one flat buffer, so that it copies fast and costs little beyond its content.
//!
//! ```text
//! records  hash 30 bits, name length 16, id count 18; name; placement ids   sorted by key
//! index    where each bucket of records starts; a bucket is a range of hashes, about one record wide
//! ```

use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;

use super::mappings::Mappings;
use super::placement::{MAX_GROUPS, PlacementId};

const HEAD_BYTES: usize = 8;
const COUNT_BITS: u32 = MAX_GROUPS.count_ones();
const HASH_MASK: u32 = u32::MAX << (COUNT_BITS + u16::BITS - u32::BITS);

/// A `u32` that need not be aligned.
type Offset = [u8; 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key<'a> {
    pub hash: u32,
    pub name: &'a [u8],
}

impl<'a> Key<'a> {
    #[inline]
    pub fn new(hash: u32, name: &'a [u8]) -> Self {
        Self { hash: hash & HASH_MASK, name }
    }

    /// The ids of its record in its [`Shard::bucket`]. Empty if there is none.
    #[inline(always)]
    pub fn ids_in(self, bucket: &[u8]) -> &[PlacementId] {
        Records(bucket).find(|record| record.key == self).map_or(&[], |record| record.ids)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub key: Key<'a>,
    /// In the order of their groups' names.
    pub ids: &'a [PlacementId],
}

impl Record<'_> {
    fn size(self) -> usize {
        HEAD_BYTES + self.key.name.len() + size_of_val(self.ids)
    }
}

struct Records<'a>(&'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        let (head, rest) = self.0.split_first_chunk::<HEAD_BYTES>()?;
        let head = u64::from_ne_bytes(*head);
        let (name, rest) = rest.split_at(usize::from((head >> COUNT_BITS) as u16));
        let (ids, rest) = rest.split_at((head as usize & MAX_GROUPS) * size_of::<PlacementId>());
        self.0 = rest;
        Some(Record { key: Key::new((head >> 32) as u32, name), ids: ids.as_chunks().0 })
    }
}

#[derive(Clone)]
pub(super) struct Shard {
    bytes: Arc<[u8]>,
    index_start: u32,
    record_count: u32,
    /// Of the static topics whose names fall into this shard.
    pub mappings: Option<Arc<HashMap<Arc<str>, Mappings>>>,
}

impl Shard {
    pub fn empty() -> Self {
        Self {
            bytes: Arc::new([0; 2 * size_of::<Offset>()]),
            index_start: 0,
            record_count: 0,
            mappings: None,
        }
    }

    pub fn record_count(&self) -> usize {
        self.record_count as usize
    }

    pub fn record_bytes(&self) -> &[u8] {
        &self.bytes[..self.index_start as usize]
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        Records(self.record_bytes())
    }

    /// Brings it into the cache in one sequential read, which is quicker than the misses of many probes.
    pub fn read_ahead(&self) {
        black_box(self.bytes.iter().step_by(64).fold(0, |sum, byte| sum ^ byte));
    }

    /// Empty if there is no such record.
    #[inline]
    pub fn ids(&self, key: Key) -> &[PlacementId] {
        key.ids_in(self.bucket(key))
    }

    /// The bytes that [`Shard::ids`] reads for this key.
    #[inline]
    pub fn bucket(&self, key: Key) -> &[u8] {
        &self.bytes[self.bucket_range(key)]
    }

    #[inline]
    fn index(&self) -> &[Offset] {
        self.bytes[self.index_start as usize..].as_chunks().0
    }

    #[inline]
    fn bucket_range(&self, key: Key) -> Range<usize> {
        let index = self.index();
        let bucket = bucket_of(key.hash, index.len() - 1);
        u32::from_ne_bytes(index[bucket]) as usize..u32::from_ne_bytes(index[bucket + 1]) as usize
    }

    /// The bytes and the ids of a key's record, or the empty range where it would stand.
    fn find(&self, key: Key) -> (Range<usize>, &[PlacementId]) {
        let bucket = self.bucket_range(key);
        let mut start = bucket.start;
        for record in Records(&self.bytes[bucket]).take_while(|record| record.key.hash <= key.hash) {
            if record.key == key {
                return (start..start + record.size(), record.ids);
            } else if record.key > key {
                break;
            }
            start += record.size();
        }
        (start..start, &[])
    }
}

/// Scaling keeps the order of hashes, so records need no new order when the number of buckets changes.
#[inline]
fn bucket_of(hash: u32, buckets: usize) -> usize {
    ((u64::from(hash) * buckets as u64) >> 32) as usize
}

/// Kept from one rewrite to the next.
#[derive(Default)]
pub(super) struct Scratch {
    records: Vec<u8>,
    index: Vec<Offset>,
    ids: Vec<PlacementId>,
}

/// Builds the successor of a shard. What lies between two changes is copied in one run, and its offsets are shifted.
pub(super) struct ShardRewrite<'a> {
    old: &'a Shard,
    copied: usize,
    record_count: u32,
    new: &'a mut Scratch,
}

impl<'a> ShardRewrite<'a> {
    pub fn new(old: &'a Shard, scratch: &'a mut Scratch) -> Self {
        scratch.records.clear();
        scratch.index.clear();
        Self { old, copied: 0, record_count: old.record_count, new: scratch }
    }

    /// `change` gets a record's ids, and gives `true` once it has put others into the empty list. If it leaves the
    /// list empty, the record goes. Keys must ascend.
    pub fn edit(&mut self, key: Key, change: impl FnOnce(&[PlacementId], &mut Vec<PlacementId>) -> bool) {
        let (span, ids) = self.old.find(key);
        self.new.ids.clear();
        if !change(ids, &mut self.new.ids) {
            return;
        }
        self.copy_up_to(span.start, bucket_of(key.hash, self.old.index().len() - 1) + 1);
        self.copied = span.end;
        self.record_count -= u32::from(!span.is_empty());
        let Scratch { records, ids, .. } = &mut *self.new;
        if !ids.is_empty() {
            let name_length = u16::try_from(key.name.len()).expect("maxNameLength fits 16 bits");
            let head = u64::from(key.hash) << 32 | u64::from(name_length) << COUNT_BITS | ids.len() as u64;
            records.extend_from_slice(&head.to_ne_bytes());
            records.extend_from_slice(key.name);
            records.extend_from_slice(ids.as_flattened());
            self.record_count += 1;
        }
    }

    fn copy_up_to(&mut self, record_end: usize, index_end: usize) {
        let Scratch { records, index, .. } = &mut *self.new;
        let shift = records.len().wrapping_sub(self.copied) as u32;
        let offsets = &self.old.index()[index.len()..index_end];
        index.extend(
            offsets.iter().map(|&offset| u32::from_ne_bytes(offset).wrapping_add(shift).to_ne_bytes()),
        );
        records.extend_from_slice(&self.old.bytes[self.copied..record_end]);
    }

    /// `None` if nothing changed.
    pub fn finish(mut self) -> Option<Shard> {
        if self.new.index.is_empty() {
            return None;
        }
        self.copy_up_to(self.old.index_start as usize, self.old.index().len());
        let (Scratch { records, index, .. }, count) = (self.new, self.record_count as usize);
        if !(count..=2 * count + 1).contains(&(index.len() - 1)) {
            build_index(records, count + count / 8 + 1, index);
        }
        let index_start = u32::try_from(records.len()).expect("memory runs out before a shard has 4 GB");
        records.extend_from_slice(index.as_flattened());
        let (record_count, mappings) = (self.record_count, self.old.mappings.clone());
        Some(Shard { bytes: records.as_slice().into(), index_start, record_count, mappings })
    }
}

fn build_index(records: &[u8], buckets: usize, index: &mut Vec<Offset>) {
    index.clear();
    index.resize(buckets + 1, [0; 4]);
    let mut end = 0;
    for record in Records(records) {
        end += record.size() as u32;
        index[bucket_of(record.key.hash, buckets) + 1] = end.to_ne_bytes();
    }
    // An empty bucket ends where the one before it does.
    let mut latest = 0;
    for start in index {
        latest = latest.max(u32::from_ne_bytes(*start));
        *start = latest.to_ne_bytes();
    }
}
