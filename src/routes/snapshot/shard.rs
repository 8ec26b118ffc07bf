//! One shard of the topic table: two flat arrays, so that it copies fast and costs little beyond its content.
//!
//! ```text
//! records  hash u32, name length u16, id count u16, name, ids u32...   sorted by key
//! index    where each bucket of records starts; a bucket is a range of hashes, about one record wide
//! ```

use std::ops::Range;
use std::sync::Arc;

pub(super) type PlacementId = u32;

const HEAD_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key<'a> {
    pub hash: u32,
    pub name: &'a [u8],
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub key: Key<'a>,
    ids: &'a [[u8; 4]],
}

impl<'a> Record<'a> {
    #[inline]
    pub fn ids(self) -> impl Iterator<Item = PlacementId> + Clone + use<'a> {
        self.ids.iter().map(|&bytes| PlacementId::from_ne_bytes(bytes))
    }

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
        let (name, rest) = rest.split_at(usize::from((head >> 16) as u16));
        let (ids, rest) = rest.split_at(usize::from(head as u16) * size_of::<PlacementId>());
        self.0 = rest;
        Some(Record { key: Key { hash: (head >> 32) as u32, name }, ids: ids.as_chunks().0 })
    }
}

#[derive(Clone)]
pub(super) struct Shard {
    index: Arc<[u32]>,
    records: Arc<[u8]>,
}

impl Shard {
    pub fn empty() -> Self {
        Self { index: Arc::new([0, 0]), records: Arc::new([]) }
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        Records(&self.records)
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<Record<'_>> {
        Records(self.bucket(key)).find(|record| record.key == key)
    }

    /// The bytes that [`Shard::get`] reads for this key.
    #[inline]
    pub fn bucket(&self, key: Key) -> &[u8] {
        &self.records[self.bucket_range(key)]
    }

    #[inline]
    fn bucket_range(&self, key: Key) -> Range<usize> {
        let bucket = bucket_of(key.hash, self.index.len() - 1);
        self.index[bucket] as usize..self.index[bucket + 1] as usize
    }

    /// The bytes of a key's record, or the empty range where it would stand.
    fn span(&self, key: Key) -> Range<usize> {
        let mut start = self.bucket_range(key).start;
        for record in Records(self.bucket(key)).take_while(|record| record.key <= key) {
            if record.key == key {
                return start..start + record.size();
            }
            start += record.size();
        }
        start..start
    }
}

/// Scaling keeps the order of hashes, so records need no new order when the number of buckets changes.
#[inline]
fn bucket_of(hash: u32, buckets: usize) -> usize {
    ((u64::from(hash) * buckets as u64) >> 32) as usize
}

/// Builds the successor of a shard. What lies between two changes is copied in one run.
pub(super) struct ShardRewrite<'a> {
    old: &'a Shard,
    copied: usize,
    records: &'a mut Vec<u8>,
    changed: bool,
    /// Records added, less records removed.
    pub growth: isize,
}

impl<'a> ShardRewrite<'a> {
    pub fn new(old: &'a Shard, scratch: &'a mut Vec<u8>) -> Self {
        scratch.clear();
        Self { old, copied: 0, records: scratch, changed: false, growth: 0 }
    }

    /// Keys must ascend. No ids removes the record.
    pub fn set(&mut self, key: Key, ids: &[PlacementId]) {
        let span = self.old.span(key);
        self.records.extend_from_slice(&self.old.records[self.copied..span.start]);
        self.copied = span.end;
        self.changed = true;
        self.growth += isize::from(!ids.is_empty()) - isize::from(!span.is_empty());
        if !ids.is_empty() {
            let name_length = u16::try_from(key.name.len()).expect("maxNameLength fits 16 bits");
            let id_count = u16::try_from(ids.len()).expect("maxBrokers fits 16 bits");
            let head = u64::from(key.hash) << 32 | u64::from(name_length) << 16 | u64::from(id_count);
            self.records.extend_from_slice(&head.to_ne_bytes());
            self.records.extend_from_slice(key.name);
            self.records.extend(ids.iter().flat_map(|id| id.to_ne_bytes()));
        }
    }

    /// `None` if nothing was set.
    pub fn finish(self) -> Option<Shard> {
        if !self.changed {
            return None;
        }
        self.records.extend_from_slice(&self.old.records[self.copied..]);
        let old_count = if self.old.records.is_empty() { 0 } else { self.old.index.len() - 1 };
        let buckets = old_count.saturating_add_signed(self.growth).max(1);

        let mut index: Arc<[u32]> = std::iter::repeat_n(0, buckets + 1).collect();
        let starts = Arc::make_mut(&mut index);
        let mut end = 0;
        for record in Records(self.records) {
            end += record.size() as u32;
            starts[bucket_of(record.key.hash, buckets) + 1] = end;
        }
        // An empty bucket ends where the one before it does.
        let mut latest = 0;
        for start in starts {
            latest = latest.max(*start);
            *start = latest;
        }
        Some(Shard { index, records: self.records.as_slice().into() })
    }
}
