//! The writer's table of placements: which group each belongs to, and how many topics have it.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use slab::Slab;

use super::placement::{EncodedGroup, Placement};
use super::shard::PlacementId;
use crate::routes::PermEdit;
use crate::routes::group::Group;
use crate::wire::registration::QueueConfig;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct GroupKey(usize);

struct GroupEntry {
    encoded: Arc<EncodedGroup>,
    ids: HashSet<PlacementId>,
    /// An edit in place can make two placements equal; this then names one of them.
    id_by_queues: HashMap<QueueConfig, PlacementId>,
}

struct Slot {
    /// `None` once the group is dead.
    group: Option<GroupKey>,
    queues: QueueConfig,
    topic_count: usize,
}

#[derive(Default)]
pub(super) struct PlacementTable {
    groups: Slab<GroupEntry>,
    group_keys: HashMap<String, GroupKey>,
    slots: Slab<Slot>,
    dead_slots: usize,
    /// What readers get, by id.
    pub encoded: Arc<Vec<Option<Arc<Placement>>>>,
}

impl PlacementTable {
    pub fn group_key(&self, name: &str) -> Option<GroupKey> {
        self.group_keys.get(name).copied()
    }

    pub fn put_group(&mut self, group: Arc<Group>) {
        let encoded = Arc::new(EncodedGroup::new(group));
        match self.group_key(encoded.group.name()) {
            Some(key) => {
                self.groups[key.0].encoded = encoded;
                self.encode_group(key);
            }
            None => {
                let name = encoded.group.name().to_owned();
                let entry = GroupEntry { encoded, ids: HashSet::new(), id_by_queues: HashMap::new() };
                self.group_keys.insert(name, GroupKey(self.groups.insert(entry)));
            }
        }
    }

    pub fn remove_group(&mut self, name: &str) {
        let Some(key) = self.group_keys.remove(name) else { return };
        for id in self.groups.remove(key.0).ids {
            self.slots[id as usize].group = None;
            self.dead_slots += 1;
            Arc::make_mut(&mut self.encoded)[id as usize] = None;
        }
    }

    pub fn edit_perm(&mut self, key: GroupKey, edit: PermEdit) {
        let GroupEntry { ids, id_by_queues, .. } = &mut self.groups[key.0];
        id_by_queues.clear();
        for &id in &*ids {
            let queues = &mut self.slots[id as usize].queues;
            *queues = edit.apply(*queues);
            id_by_queues.insert(*queues, id);
        }
        self.encode_group(key);
    }

    pub fn topic_count(&self, key: GroupKey) -> usize {
        self.groups[key.0].ids.iter().map(|&id| self.slots[id as usize].topic_count).sum()
    }

    /// Whether some topic still has a placement of a dead group.
    pub fn need_sweep(&self) -> bool {
        self.dead_slots > 0
    }

    pub fn is_dead(&self, id: PlacementId) -> bool {
        self.slots[id as usize].group.is_none()
    }

    /// Puts a group into one topic's live `ids`, and says whether they changed.
    pub fn place(
        &mut self,
        ids: &mut Vec<PlacementId>,
        group: GroupKey,
        queues: QueueConfig,
        overwrite: bool,
    ) -> bool {
        match ids.iter().position(|&id| self.slots[id as usize].group == Some(group)) {
            Some(at) if !overwrite || self.slots[ids[at] as usize].queues == queues => return false,
            Some(at) => {
                self.release(ids[at]);
                ids[at] = self.acquire(group, queues);
            }
            None => {
                let name = |key: GroupKey| self.groups[key.0].encoded.group.name();
                let at =
                    ids.partition_point(|&id| self.slots[id as usize].group.map(name) < Some(name(group)));
                ids.insert(at, self.acquire(group, queues));
            }
        }
        true
    }

    /// Takes groups out of one topic's `ids`, and says whether they changed. A dead group is `None`.
    pub fn displace(
        &mut self,
        ids: &mut Vec<PlacementId>,
        unwanted: impl Fn(Option<GroupKey>) -> bool,
    ) -> bool {
        let before = ids.len();
        ids.retain(|&id| {
            let leaves = unwanted(self.slots[id as usize].group);
            if leaves {
                self.release(id);
            }
            !leaves
        });
        ids.len() < before
    }

    fn acquire(&mut self, group: GroupKey, queues: QueueConfig) -> PlacementId {
        let entry = &mut self.groups[group.0];
        if let Some(&id) = entry.id_by_queues.get(&queues) {
            self.slots[id as usize].topic_count += 1;
            return id;
        }
        let index = self.slots.insert(Slot { group: Some(group), queues, topic_count: 1 });
        let id = PlacementId::try_from(index).expect("memory runs out before ids do");
        entry.ids.insert(id);
        entry.id_by_queues.insert(queues, id);
        let encoded = Arc::make_mut(&mut self.encoded);
        encoded.resize(encoded.len().max(index + 1), None);
        encoded[index] = Some(Arc::new(Placement::new(&entry.encoded, queues)));
        id
    }

    fn release(&mut self, id: PlacementId) {
        let slot = &mut self.slots[id as usize];
        slot.topic_count -= 1;
        if slot.topic_count > 0 {
            return;
        }
        let Slot { group, queues, .. } = self.slots.remove(id as usize);
        let Some(group) = group else {
            self.dead_slots -= 1;
            return;
        };
        let entry = &mut self.groups[group.0];
        entry.ids.remove(&id);
        if entry.id_by_queues.get(&queues) == Some(&id) {
            entry.id_by_queues.remove(&queues);
        }
        Arc::make_mut(&mut self.encoded)[id as usize] = None;
    }

    fn encode_group(&mut self, key: GroupKey) {
        let entry = &self.groups[key.0];
        for &id in &entry.ids {
            let placement = Placement::new(&entry.encoded, self.slots[id as usize].queues);
            Arc::make_mut(&mut self.encoded)[id as usize] = Some(Arc::new(placement));
        }
    }
}
