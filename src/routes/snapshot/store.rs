//! The writer's side of the snapshots: edit a draft, publish it, free what it replaced.

use std::sync::Arc;

use arc_swap::ArcSwap;
use hashbrown::HashSet;

use super::Snapshot;
use super::encoded::EncodedPlacements;
use super::placement::Piece;
use super::placement_table::{GroupKey, PlacementTable};
use super::shard::{Key, PlacementId, Record, ShardRewrite};
use crate::routes::store::{Edit, RouteStore};
use crate::wire::registration::TopicTable;

/// A sweep visits the whole table in this many steps.
const SWEEP_STEPS: usize = 128;

pub(in crate::routes) struct SnapshotStore {
    draft: Snapshot,
    placements: PlacementTable,
    /// Topics in the shards, unswept ones included.
    record_count: usize,
    unpublished: bool,
    next_to_sweep: usize,
    scratch: Vec<u8>,
    published: Arc<ArcSwap<Snapshot>>,
    retired: Vec<Arc<Snapshot>>,
}

impl SnapshotStore {
    pub fn new(shard_bits: u32) -> Self {
        let draft = Snapshot::empty(shard_bits);
        Self {
            published: Arc::new(ArcSwap::from_pointee(draft.clone())),
            draft,
            placements: PlacementTable::default(),
            record_count: 0,
            unpublished: false,
            next_to_sweep: 0,
            scratch: Vec::new(),
            retired: Vec::new(),
        }
    }

    pub fn published(&self) -> Arc<ArcSwap<Snapshot>> {
        Arc::clone(&self.published)
    }

    /// Publishes to the readers of another store from now on.
    pub fn take_over(&mut self, readers: Arc<ArcSwap<Snapshot>>) {
        self.draft.generation = readers.load().generation;
        (self.published, self.unpublished) = (readers, true);
    }

    fn apply_one(&mut self, edit: Edit) {
        // Topics often turn out unchanged, so for them `revise` sets this.
        self.unpublished |= !matches!(edit, Edit::PlaceTopics { .. } | Edit::RemoveTopic { .. });
        match edit {
            Edit::PutGroup(group) => {
                Arc::make_mut(&mut self.draft.groups).insert(group.name().to_owned(), Arc::clone(&group));
                self.placements.put_group(group);
            }
            Edit::RemoveGroup(name) => {
                Arc::make_mut(&mut self.draft.groups).remove(&name);
                self.placements.remove_group(&name);
            }
            Edit::PlaceTopics { group, topics, overwrite, remove_others } => {
                let group = self.group_key(&group);
                let placed = self.place_topics(group, &topics, overwrite);
                if remove_others && self.placements.topic_count(group) > placed {
                    self.keep_only(group, &topics);
                }
            }
            Edit::RemoveTopic { topic, groups } => {
                let groups: Vec<_> = groups.iter().map(|name| Some(self.group_key(name))).collect();
                let (shard, key) = self.draft.locate(&topic);
                self.revise(shard, [(key, ())], |table, ids, ()| {
                    table.displace(ids, |held| groups.contains(&held))
                });
            }
            Edit::ChangePerm { group, edit } => self.placements.edit_perm(self.group_key(&group), edit),
            Edit::SetMappings { topic, mappings } => {
                let table = Arc::make_mut(&mut self.draft.mappings);
                if mappings.is_empty() {
                    table.remove(&topic);
                } else {
                    table.insert(topic, Arc::new(Piece::of(&mappings)));
                }
            }
        }
    }

    fn group_key(&self, name: &str) -> GroupKey {
        self.placements.group_key(name).expect("a group is put before an edit names it")
    }

    /// Sorts the topics by shard, so that each shard is copied once at most. Gives the number of distinct names.
    fn place_topics(&mut self, group: GroupKey, topics: &TopicTable, overwrite: bool) -> usize {
        let mut by_shard = vec![Vec::new(); self.draft.shards.len()];
        for (name, queues) in topics.iter() {
            let (shard, key) = self.draft.locate(name);
            by_shard[shard].push((key, queues));
        }
        let mut placed = 0;
        for (shard, mut entries) in
            by_shard.into_iter().enumerate().filter(|(_, entries)| !entries.is_empty())
        {
            entries.sort_by_key(|&(key, _)| key);
            entries.dedup_by(|later, kept| {
                let repeated = later.0 == kept.0;
                if repeated && overwrite {
                    *kept = *later;
                }
                repeated
            });
            placed += entries.len();
            self.revise(shard, entries, |table, ids, queues| table.place(ids, group, queues, overwrite));
        }
        placed
    }

    fn keep_only(&mut self, group: GroupKey, topics: &TopicTable) {
        let kept: HashSet<&[u8]> = topics.iter().map(|(name, _)| name.as_bytes()).collect();
        for shard in 0..self.draft.shards.len() {
            self.displace_where(shard, Some(group), |_, record| !kept.contains(record.key.name));
        }
    }

    fn sweep_step(&mut self) {
        let shard_count = self.draft.shards.len();
        for _ in 0..shard_count.div_ceil(SWEEP_STEPS) {
            self.next_to_sweep = (self.next_to_sweep + 1) % shard_count;
            self.displace_where(self.next_to_sweep, None, |table, record| {
                record.ids().any(|id| table.is_dead(id))
            });
        }
    }

    /// Takes a group, or with `None` only the dead ones, out of the chosen topics of one shard.
    fn displace_where(
        &mut self,
        shard: usize,
        group: Option<GroupKey>,
        chosen: impl Fn(&PlacementTable, Record) -> bool,
    ) {
        let old = self.draft.shards[shard].clone();
        let keys: Vec<_> = old
            .records()
            .filter(|&record| chosen(&self.placements, record))
            .map(|record| (record.key, ()))
            .collect();
        self.revise(shard, keys, |table, ids, ()| table.displace(ids, |held| held == group));
    }

    /// Lets `change` edit the live ids of some topics of one shard, given in key order, and say whether it did.
    fn revise<'k, T>(
        &mut self,
        shard: usize,
        topics: impl IntoIterator<Item = (Key<'k>, T)>,
        mut change: impl FnMut(&mut PlacementTable, &mut Vec<PlacementId>, T) -> bool,
    ) {
        let old = &self.draft.shards[shard];
        let mut rewrite = ShardRewrite::new(old, &mut self.scratch);
        let mut ids = Vec::new();
        for (key, argument) in topics {
            ids.clear();
            if let Some(record) = old.get(key) {
                ids.extend(record.ids());
            }
            let swept =
                self.placements.need_sweep() && self.placements.displace(&mut ids, |held| held.is_none());
            if change(&mut self.placements, &mut ids, argument) || swept {
                rewrite.set(key, &ids);
            }
        }
        self.record_count = self.record_count.strict_add_signed(rewrite.growth);
        if let Some(new) = rewrite.finish() {
            Arc::make_mut(&mut self.draft.shards)[shard] = new;
            self.unpublished = true;
        }
    }
}

impl RouteStore for SnapshotStore {
    fn apply(&mut self, edits: Vec<Edit>) {
        edits.into_iter().for_each(|edit| self.apply_one(edit));
    }

    fn has_topic(&self, topic: &str) -> bool {
        self.draft.record(topic).is_some_and(|record| !record.ids().all(|id| self.placements.is_dead(id)))
    }

    fn entry_count(&self, group: &str) -> usize {
        self.placements.group_key(group).map_or(0, |key| self.placements.topic_count(key))
    }

    fn topic_count(&mut self, exact: bool) -> usize {
        while exact && self.placements.need_sweep() {
            self.sweep_step();
        }
        self.record_count
    }

    fn publish(&mut self) {
        if std::mem::take(&mut self.unpublished) {
            self.draft.generation += 1;
            if !Arc::ptr_eq(&self.draft.placements, &self.placements.encoded) {
                self.draft.placements = Arc::clone(&self.placements.encoded);
                self.draft.encoded = Arc::new(EncodedPlacements::both_forms(&self.draft.placements));
            }
            self.retired.push(self.published.swap(Arc::new(self.draft.clone())));
        }
        // The swap turned every reader's borrow into a count, and no new reader can reach a retired snapshot.
        self.retired.retain(|snapshot| Arc::strong_count(snapshot) > 1);
    }

    fn tidy(&mut self) -> bool {
        if self.placements.need_sweep() {
            self.sweep_step();
        }
        self.publish();
        self.placements.need_sweep() || !self.retired.is_empty()
    }
}
