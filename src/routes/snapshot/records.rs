//! Topics in one flat buffer, which copies fast and costs little beyond its content.
//!
//! ```text
//! records  hash u16, name length u8, id count u8; name; placement ids      sorted by key
//! index    where each bucket of records starts; a bucket is a range of hashes, a record or two wide
//! ```

use std::cmp::Ordering;
use std::hint::cold_path;
use std::ops::Range;
use std::sync::Arc;

use super::placement::PlacementId;

const HEAD_BYTES: usize = 4;

/// In place of a name's length: that and the id count follow the head, each as an [`Offset`].
const LONG: u8 = u8::MAX;

/// A `u32` that need not be aligned.
type Offset = [u8; 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key<'a> {
    pub hash: u16,
    pub name: &'a [u8],
}

impl<'a> Key<'a> {
    #[inline]
    pub fn new(hash: u64, name: &'a [u8]) -> Self {
        Self { hash: hash as u16, name }
    }

    /// The ids of its record in its [`Records::bucket`].
    #[inline(always)]
    pub fn ids_in(self, bucket: &[u8]) -> Option<&[PlacementId]> {
        RecordIter(bucket).find(|record| record.key == self).map(|record| record.ids)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub key: Key<'a>,
    /// Its list, or the one id that stands for a shared list.
    pub ids: &'a [PlacementId],
}

struct RecordIter<'a>(&'a [u8]);

impl<'a> Iterator for RecordIter<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        let (head, rest) = self.0.split_first_chunk::<HEAD_BYTES>()?;
        let [low, high, name_length, id_count] = *head;
        let ([name_length, id_count], rest) = if name_length == LONG {
            cold_path();
            let (sizes, rest) = rest.split_at(2 * size_of::<Offset>());
            ([0, 1].map(|at| u32::from_ne_bytes(sizes.as_chunks().0[at]) as usize), rest)
        } else {
            ([name_length, id_count].map(usize::from), rest)
        };
        let (name, rest) = rest.split_at(name_length);
        let (ids, rest) = rest.split_at(id_count * size_of::<PlacementId>());
        self.0 = rest;
        Some(Record { key: Key { hash: u16::from_le_bytes([low, high]), name }, ids: ids.as_chunks().0 })
    }
}

#[derive(Clone)]
pub(super) struct Records {
    bytes: Arc<[u8]>,
    index_start: u32,
    count: u32,
}

impl Default for Records {
    fn default() -> Self {
        Self { bytes: Arc::new([0; 2 * size_of::<Offset>()]), index_start: 0, count: 0 }
    }
}

impl Records {
    pub fn count(&self) -> usize {
        self.count as usize
    }

    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        RecordIter(&self.bytes[..self.index_start as usize])
    }

    pub fn get(&self, key: Key) -> Option<&[PlacementId]> {
        key.ids_in(self.bucket(key))
    }

    /// The bytes that hold this key's record, if there is one.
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

    /// The bytes of a key's record, or the empty range where it would stand.
    fn span(&self, key: Key) -> Range<usize> {
        let bucket = self.bucket_range(key);
        let (mut start, mut records) = (bucket.start, RecordIter(&self.bytes[bucket.clone()]));
        while let Some(record) = records.next() {
            let end = bucket.end - records.0.len();
            match record.key.cmp(&key) {
                Ordering::Less => start = end,
                Ordering::Equal => return start..end,
                Ordering::Greater => break,
            }
        }
        start..start
    }

    /// A copy with these records, whose keys must ascend. One without ids is left out, unless it `keeps_empty` ones.
    pub fn merged<'a>(
        &self,
        changes: impl IntoIterator<Item = Record<'a>>,
        keeps_empty: bool,
        new: &mut Scratch,
    ) -> Self {
        let (mut copied, mut count, buckets) = (0, self.count(), self.index().len() - 1);
        new.records.clear();
        new.index.clear();
        for record in changes {
            let span = self.span(record.key);
            new.copy(self, copied..span.start, bucket_of(record.key.hash, buckets) + 1);
            copied = span.end;
            count -= usize::from(!span.is_empty());
            if keeps_empty || !record.ids.is_empty() {
                new.push(record);
                count += 1;
            }
        }
        new.copy(self, copied..self.index_start as usize, buckets + 1);
        let Scratch { records, index } = new;
        if !(count / 2..=count + 1).contains(&buckets) {
            build_index(records, count - count / 4 + 1, index);
        }
        let index_start = u32::try_from(records.len()).expect("memory runs out before a shard has 4 GB");
        records.extend_from_slice(index.as_flattened());
        Self { bytes: records.as_slice().into(), index_start, count: count as u32 }
    }
}

/// Scaling keeps the order of hashes, so records need no new order when the number of buckets changes.
#[inline]
fn bucket_of(hash: u16, buckets: usize) -> usize {
    (usize::from(hash) * buckets) >> u16::BITS
}

/// Where a copy is built. It is kept from one to the next.
#[derive(Default)]
pub(super) struct Scratch {
    records: Vec<u8>,
    index: Vec<Offset>,
}

impl Scratch {
    /// Takes what lies between two changes in one run, and shifts its offsets.
    fn copy(&mut self, old: &Records, run: Range<usize>, index_end: usize) {
        let shift = self.records.len().wrapping_sub(run.start) as u32;
        let offsets = old.index()[self.index.len()..index_end].iter();
        self.index
            .extend(offsets.map(|&offset| u32::from_ne_bytes(offset).wrapping_add(shift).to_ne_bytes()));
        self.records.extend_from_slice(&old.bytes[run]);
    }

    fn push(&mut self, Record { key, ids }: Record) {
        let ([low, high], sizes) = (key.hash.to_le_bytes(), [key.name.len(), ids.len()]);
        if sizes.iter().all(|&size| size < LONG.into()) {
            self.records.extend_from_slice(&[low, high, sizes[0] as u8, sizes[1] as u8]);
        } else {
            self.records.extend_from_slice(&[low, high, LONG, 0]);
            self.records.extend_from_slice(sizes.map(|size| (size as u32).to_ne_bytes()).as_flattened());
        }
        self.records.extend_from_slice(key.name);
        self.records.extend_from_slice(ids.as_flattened());
    }
}

fn build_index(records: &[u8], buckets: usize, index: &mut Vec<Offset>) {
    index.clear();
    index.resize(buckets + 1, [0; 4]);
    let mut rest = RecordIter(records);
    while let Some(record) = rest.next() {
        let end = (records.len() - rest.0.len()) as u32;
        index[bucket_of(record.key.hash, buckets) + 1] = end.to_ne_bytes();
    }
    // An empty bucket ends where the one before it does.
    let mut latest = 0;
    for start in index {
        latest = latest.max(u32::from_ne_bytes(*start));
        *start = latest.to_ne_bytes();
    }
}
