//! The writer's side of the snapshots: edit a draft, publish it, free what it replaced.

use std::iter::zip;
use std::sync::Arc;

use arc_swap::ArcSwap;
use hashbrown::HashSet;

use super::Snapshot;
use super::group_table::GroupTable;
use super::placement::{GroupId, PlacementId, group_of};
use super::shard::{Key, Scratch, ShardRewrite};
use super::swept::SweptTopics;
use crate::routes::changes::Changes;
use crate::routes::store::{Edit, RouteStore};
use crate::wire::body::QueueMapping;
use crate::wire::registration::{QueueConfig, TopicTable};

/// One step of a sweep reads about this much of the table.
const SWEEP_STEP_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(in crate::routes) struct SnapshotStore {
    draft: Snapshot,
    groups: GroupTable,
    /// Topics in the shards, unswept ones included.
    record_count: usize,
    unpublished: bool,
    changes: Changes,
    /// The sweep that is under way has yet to visit the shards below this.
    unswept: usize,
    swept: SweptTopics,
    scratch: Scratch,
    pub published: Arc<ArcSwap<Snapshot>>,
    retired: Vec<Arc<Snapshot>>,
}

impl SnapshotStore {
    pub fn with_shard_bits(bits: u32) -> Self {
        let mut store = Self::default();
        store.draft.topics.shard_count = 1 << bits;
        store
    }

    fn apply_one(&mut self, edit: Edit) {
        edit.note_in(&mut self.changes);
        // Topics often turn out unchanged, so for them `rewrite` sets this.
        self.unpublished |= !matches!(edit, Edit::PlaceTopics { .. } | Edit::RemoveTopic { .. });
        if matches!(edit, Edit::PutGroup(_) | Edit::RemoveGroup(_) | Edit::SetAddressMap(_)) {
            self.draft.group_generation = self.draft.generation + 1;
        }
        match edit {
            Edit::PutGroup(group) => {
                if self.groups.is_out_of_ids() {
                    self.sweep_all();
                }
                self.groups.put(group);
            }
            Edit::RemoveGroup(name) => self.groups.remove(&name),
            Edit::PlaceTopics { group, topics, overwrite, remove_others } => {
                let group = self.group_id(&group);
                self.place_topics(group, &topics, overwrite);
                if remove_others {
                    self.keep_only(group, &topics);
                }
            }
            Edit::RemoveTopic { topic, groups } => {
                let groups: HashSet<_> = groups.iter().map(|name| self.group_id(name)).collect();
                let (shard, key) = self.draft.topics.locate(&topic);
                self.displace(shard, [key], |_, group| groups.contains(&group));
            }
            Edit::ChangePerm { group, edit } => self.groups.edit_perm(self.group_id(&group), edit),
            Edit::SetAddressMap(map) => {
                self.draft.address_map = map;
                self.groups.publish_all_again();
            }
            Edit::SetMapping { topic, broker_name, mapping } => {
                self.set_mapping(&topic, &broker_name, mapping.as_deref());
            }
        }
    }

    fn group_id(&self, name: &str) -> GroupId {
        self.groups.id(name).expect("a group is put before an edit names it")
    }

    fn place_topics(&mut self, group: GroupId, topics: &TopicTable, overwrite: bool) {
        let (mut guess, mut placed) = (0, std::mem::take(self.groups.placed(group)));
        let (entries, digests) = self.changing_shards(topics, &placed);
        for entries in entries.chunk_by(|left, right| left.0 == right.0) {
            let (shard, entry) = (entries[0].0 as usize, |&(_, hash, index): &_| {
                let (name, queues) = topics.get(index);
                (Key::new(hash, name.as_bytes()), queues)
            });
            self.draft.topics[shard].read_ahead();
            self.rewrite(shard, |rewrite, table, changes| {
                for repeats in
                    entries.chunk_by(|left, right| left.1 == right.1 && entry(left).0 == entry(right).0)
                {
                    let (key, queues) = entry(&repeats[if overwrite { repeats.len() - 1 } else { 0 }]);
                    rewrite.edit(key, |old, new| {
                        let replaced = match table.position(old, group, &mut guess) {
                            Ok(at) if table.stays(old[at], group, queues, overwrite) => return false,
                            Ok(at) => at..at + 1,
                            Err(at) => at..at,
                        };
                        old[replaced.clone()].iter().for_each(|&id| table.release(id));
                        new.extend_from_slice(&old[..replaced.start]);
                        new.extend(table.acquire(group, queues));
                        new.extend_from_slice(&old[replaced.end..]);
                        changes.note_topic(key.name);
                        true
                    });
                }
            });
        }
        // Few topics are quick to probe, and would not repay the digests' memory.
        if overwrite && topics.count() >= digests.len() {
            placed = digests;
        } else if overwrite {
            zip(&mut placed, digests).filter(|&(_, new)| new != 0).for_each(|(old, new)| *old = new);
        }
        *self.groups.placed(group) = placed;
    }

    /// Gives shard, hash and index of each topic in a shard that may change, in key order and then in the order sent.
    /// With them comes each shard's digest of its topics: where that is the one last `placed`, nothing changes.
    fn changing_shards(&self, topics: &TopicTable, placed: &[u64]) -> (Vec<(u32, u32, usize)>, Vec<u64>) {
        let table = &self.draft.topics;
        let hashes: Vec<_> = topics.iter().map(|(name, _)| table.hash(name)).collect();
        let mut digests = vec![0; table.shard_count];
        for (&hash, (_, queues)) in zip(&hashes, topics.iter()) {
            let digest = &mut digests[table.shard_of(hash)];
            *digest = table.hash((*digest, hash, queues));
        }
        let mut entries: Vec<_> = zip(hashes, 0..)
            .map(|(hash, index)| (table.shard_of(hash) as u32, Key::new(hash as u32, &[]).hash, index))
            .filter(|&(shard, ..)| placed.get(shard as usize) != Some(&digests[shard as usize]))
            .collect();
        let hash = |&(shard, hash, _): &_| u64::from(shard) << 32 | u64::from(hash);
        entries.sort_unstable_by_key(hash);
        for same_hash in entries.chunk_by_mut(|left, right| hash(left) == hash(right)) {
            same_hash.sort_unstable_by_key(|&(.., index)| (topics.get(index).0, index));
        }
        (entries, digests)
    }

    fn keep_only(&mut self, group: GroupId, topics: &TopicTable) {
        let kept: HashSet<&[u8]> = topics.iter().map(|(name, _)| name.as_bytes()).collect();
        let mut guess = 0;
        for shard in 0..self.draft.topics.shard_count {
            if self.groups.topic_count(group) <= kept.len() {
                return;
            }
            let old = self.draft.topics[shard].clone();
            let held = old.records().filter(|record| self.has(record.ids, group, &mut guess));
            let keys: Vec<_> = held.map(|record| record.key).filter(|key| !kept.contains(key.name)).collect();
            keys.iter().for_each(|key| self.changes.note_topic(key.name));
            self.displace(shard, keys, |_, held| held == group);
        }
    }

    fn has(&self, ids: &[PlacementId], group: GroupId, guess: &mut usize) -> bool {
        self.groups.position(ids, group, guess).is_ok_and(|at| group_of(ids[at]) == group)
    }

    fn set_mapping(&mut self, topic: &str, broker_name: &str, mapping: Option<&QueueMapping>) {
        let (shard, _) = self.draft.topics.locate(topic);
        let held = &mut self.draft.topics[shard].mappings;
        let by_topic = Arc::make_mut(held.get_or_insert_default());
        let mappings = by_topic.entry(topic.into()).or_default();
        mappings.set(broker_name, mapping);
        if mappings.is_empty() {
            by_topic.remove(topic);
        }
        held.take_if(|by_topic| by_topic.is_empty());
    }

    fn sweep_all(&mut self) {
        self.unswept = self.draft.topics.shard_count;
        while self.unswept > 0 {
            self.sweep_step();
        }
    }

    fn sweep_step(&mut self) {
        let mut bytes = 0;
        if self.groups.dead_count() == 0 {
            self.unswept = 0;
        }
        while self.unswept > 0 && bytes < SWEEP_STEP_BYTES {
            self.unswept -= 1;
            let old = self.draft.topics[self.unswept].clone();
            let is_dead = |id: &PlacementId| self.groups.is_dead(group_of(*id));
            let keys: Vec<_> =
                old.records().filter(|one| one.ids.iter().any(is_dead)).map(|one| one.key).collect();
            for record in old.records().filter(|one| one.ids.iter().all(is_dead)) {
                self.swept.remember(record.key.name, self.groups.name(group_of(record.ids[0])));
            }
            self.displace(self.unswept, keys, GroupTable::is_dead);
            bytes += old.record_bytes().len();
        }
    }

    /// Takes groups out of some topics of one shard, given in key order.
    fn displace<'k>(
        &mut self,
        shard: usize,
        keys: impl IntoIterator<Item = Key<'k>>,
        unwanted: impl Fn(&GroupTable, GroupId) -> bool,
    ) {
        self.rewrite(shard, |rewrite, table, _| {
            for key in keys {
                rewrite.edit(key, |old, new| {
                    for &id in old {
                        if unwanted(table, group_of(id)) { table.release(id) } else { new.push(id) }
                    }
                    new.len() < old.len()
                });
            }
        });
    }

    fn rewrite(&mut self, shard: usize, edit: impl FnOnce(&mut ShardRewrite, &mut GroupTable, &mut Changes)) {
        let old = &self.draft.topics[shard];
        let mut rewrite = ShardRewrite::new(old, &mut self.scratch);
        edit(&mut rewrite, &mut self.groups, &mut self.changes);
        if let Some(new) = rewrite.finish() {
            self.record_count = self.record_count + new.record_count() - old.record_count();
            self.draft.topics[shard] = new;
            self.unpublished = true;
        }
    }
}

impl RouteStore for SnapshotStore {
    fn apply(&mut self, edits: Vec<Edit>) {
        edits.into_iter().for_each(|edit| self.apply_one(edit));
    }

    fn has_topic(&self, topic: &str) -> bool {
        !self.draft.ids(topic).iter().all(|&id| self.groups.is_dead(group_of(id)))
    }

    fn has_entry(&self, topic: &str, group: &str) -> bool {
        self.groups.id(group).is_some_and(|group| self.has(self.draft.ids(topic), group, &mut 0))
    }

    fn entry_count(&self, group: &str) -> usize {
        self.groups.id(group).map_or(0, |group| self.groups.topic_count(group))
    }

    fn topic_count(&mut self, exact: bool) -> usize {
        if exact {
            self.sweep_all();
        }
        self.record_count
    }

    fn pair_count(&self) -> usize {
        self.groups.live_pairs
    }

    fn placement_count(&self) -> usize {
        self.groups.placement_count
    }

    fn new_placements(&self, group: &str, topics: &TopicTable, exact: bool) -> Option<usize> {
        if !exact {
            return self.groups.has_room(group, topics.count()).then_some(topics.count());
        }
        let mut configs = HashSet::<QueueConfig>::new();
        topics.iter().for_each(|(_, queues)| _ = configs.insert(queues));
        self.groups.has_room(group, configs.len()).then(|| self.groups.new_placements(group, &configs))
    }

    fn last_groups(&self, topic: &str) -> Vec<Arc<str>> {
        let unswept =
            self.draft.ids(topic).iter().map(|&id| group_of(id)).filter(|&group| self.groups.is_dead(group));
        let names: Vec<_> = unswept.map(|group| Arc::clone(self.groups.name(group))).collect();
        if names.is_empty() { self.swept.last_group(topic).into_iter().cloned().collect() } else { names }
    }

    fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    fn publish(&mut self) {
        if std::mem::take(&mut self.unpublished) {
            self.draft.generation += 1;
            self.groups.publish(&mut self.draft.groups, &self.draft.address_map);
            self.retired.push(self.published.swap(Arc::new(self.draft.clone())));
        }
        // The swap turned every reader's borrow into a count, and no new reader can reach a retired snapshot.
        self.retired.retain(|snapshot| Arc::strong_count(snapshot) > 1);
    }

    fn tidy(&mut self) -> bool {
        if self.unswept == 0 && self.groups.is_worth_sweeping() {
            self.unswept = self.draft.topics.shard_count;
        }
        self.sweep_step();
        self.publish();
        self.unswept > 0 || self.groups.is_worth_sweeping() || !self.retired.is_empty()
    }
}
