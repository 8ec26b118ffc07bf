//! One shard of the topic table.
//!
//! A large registration changes a few topics in every shard. So that it need not copy them all, changes gather in a
//! small second buffer, until that has grown or the table is quiet.

use std::sync::Arc;

use hashbrown::HashMap;

use super::mappings::Mappings;
use super::placement::PlacementId;
use super::records::{Key, Record, Records, Scratch};

#[derive(Clone, Default)]
pub(super) struct Shard {
    settled: Records,
    /// These come before the settled ones. A topic that is gone has a record without ids.
    recent: Option<Records>,
    /// Of the static topics whose names fall into this shard.
    pub mappings: Option<Arc<HashMap<Box<[u8]>, Mappings>>>,
}

impl Shard {
    /// In no particular order.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let settled = self.settled.iter().filter(|record| self.recent_ids(record.key).is_none());
        settled.chain(self.recent.iter().flat_map(Records::iter).filter(|record| !record.ids.is_empty()))
    }

    /// The bytes that [`Shard::ids_in`] reads for this key.
    #[inline]
    pub fn bucket(&self, key: Key) -> &[u8] {
        self.settled.bucket(key)
    }

    /// Empty if there is no such topic.
    #[inline(always)]
    pub fn ids_in<'a>(&'a self, bucket: &'a [u8], key: Key) -> &'a [PlacementId] {
        self.recent_ids(key).or_else(|| key.ids_in(bucket)).unwrap_or_default()
    }

    #[inline]
    pub fn ids(&self, key: Key) -> &[PlacementId] {
        self.ids_in(self.bucket(key), key)
    }

    #[inline]
    fn recent_ids(&self, key: Key) -> Option<&[PlacementId]> {
        self.recent.as_ref()?.get(key)
    }

    /// Takes records whose keys ascend. `number` is the shard's own.
    pub fn change<'a>(
        &mut self,
        number: usize,
        changes: impl ExactSizeIterator<Item = Record<'a>>,
        scratch: &mut Scratch,
    ) {
        // About a quarter copies least. It varies, or one registration would copy all shards and double the memory.
        let max_recent = self.settled.count() * (24 - number % 16) / 64;
        if self.recent.is_none() && changes.len() > max_recent {
            self.settled = self.settled.merged(changes, false, scratch);
            return;
        }
        let recent = self.recent.take().unwrap_or_default().merged(changes, true, scratch);
        if self.recent.insert(recent).count() > max_recent {
            self.settle(scratch);
        }
    }

    pub fn is_settled(&self) -> bool {
        self.recent.is_none()
    }

    /// Gives the number of its topics.
    pub fn settle(&mut self, scratch: &mut Scratch) -> usize {
        if let Some(recent) = self.recent.take() {
            self.settled = self.settled.merged(recent.iter(), false, scratch);
        }
        self.settled.count()
    }
}
